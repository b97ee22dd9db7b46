"""Scores with integer weights, which are computed exactly on integer inputs."""

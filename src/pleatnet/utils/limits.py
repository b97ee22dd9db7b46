"""Limits that the reader and the classifier share. This module imports nothing."""

MAX_CLASSES = 1_000

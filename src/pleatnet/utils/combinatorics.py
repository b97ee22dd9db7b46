"""Logarithms of counts, from which description lengths are built."""

from math import lgamma


def compute_log_binomial(n: int, k: int) -> float:
    """Return the natural logarithm of the binomial coefficient C(n, k)."""
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

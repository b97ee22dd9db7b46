"""Decimal scales, which turn a table's fractions into integers."""

import math
from collections.abc import Sequence
from fractions import Fraction

# Scaled values are smaller than this in magnitude, so any difference of two fits in int64.
MAGNITUDE_LIMIT = 2**62
_SCALES = [10**exponent for exponent in range(19)]


def list_scales(values: Sequence[Fraction], limit: int = MAGNITUDE_LIMIT) -> list[int]:
    """Return the ascending powers of ten that keep `values`, rounded up, below `limit`."""
    magnitude = max(map(abs, values))
    return [scale for scale in _SCALES if magnitude * scale <= limit - 1]


def find_exact_scale(values: Sequence[Fraction]) -> int | None:
    """Return the smallest of `list_scales(values)` that makes every value an integer, if any."""
    denominator = math.lcm(*{value.denominator for value in values})
    return next((scale for scale in list_scales(values) if scale % denominator == 0), None)

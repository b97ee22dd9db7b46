"""The error model: bounds on the rounding error of a sum, for any order of its terms.

Each operation has a relative error of at most the unit roundoff, plus an absolute error if it
underflows. A fused multiply-add only omits a rounding, so the same bounds cover it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pleatnet.utils.arrays import Floats, Precision
from pleatnet.utils.jit import internal_kernel

# The bounds are themselves computed in float64, and include that rounding error too.
FLOAT64_ROUNDOFF = 2.0**-53
FLOAT64_UNDERFLOW_ERROR = 2.0**-1020  # Exceeds the total underflow error in computing one bound.

# Inlined, so that the loops which call it vectorise.
inline_kernel: Callable[..., Any] = partial(internal_kernel, forceinline=True)


class Arithmetic(NamedTuple):
    """The error constants of one floating-point precision."""

    roundoff: float  # The unit roundoff: the maximum relative error of one operation.
    underflow_error: float  # Exceeds the underflow error of one operation, even with flush-to-zero.
    overflow_limit: (
        float  # A sum cannot overflow if its terms' absolute values total less than this.
    )

    @classmethod
    def from_precision(cls, precision: Precision) -> Arithmetic:
        info = np.finfo(precision)
        return cls(float(info.eps) / 2, 4 * float(info.smallest_normal), float(info.max) / 4)

    def widen_inputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return float64 input bounds that hold both before and after a cast to this precision."""
        low, high = low.astype(np.float64, copy=False), high.astype(np.float64, copy=False)
        if self.roundoff == FLOAT64_ROUNDOFF:
            return low, high

        def widen_bound(bound: Floats, extremum: np.ufunc) -> Floats:
            bound = extremum(bound, bound.astype(np.float32))
            # Some processors read a subnormal number as 0.
            return extremum(bound, 0, out=bound, where=np.abs(bound) < self.underflow_error / 4)

        with np.errstate(over="ignore"):
            return widen_bound(low, np.minimum), widen_bound(high, np.maximum)


def bound_relative_error(n_roundings: int, roundoff: float) -> float:
    """Bound the relative error of `n_roundings` roundings, and of computing the bound itself."""
    total = n_roundings * roundoff + (n_roundings + 4) * FLOAT64_ROUNDOFF
    return total / (1 - total) if total < 0.5 else np.inf


@inline_kernel
def bound_sum_error(
    n_terms: float,
    products: float,
    positive: float,
    negative: float,
    result: float,
    roundoff: float,
) -> float:
    """Bound the absolute error of adding `n_terms` terms to a bias, in any order.

    The error of a rounding is at most `roundoff` times its result, so this totals the rounded
    results. `products` is the total magnitude of the rounded products. No partial sum exceeds
    `positive` or `negative`, the total magnitudes of the terms of each sign. `result` is the
    magnitude of the final sum. The factor `growth` covers higher-order errors, and the last term
    covers the rounding in computing the bounds.
    """
    first_order = roundoff * (products + max(n_terms - 1.0, 0.0) * max(positive, negative) + result)
    relative_error = (n_terms + 4.0) * roundoff + (n_terms + 8.0) * FLOAT64_ROUNDOFF
    # At least 1 / (1 - relative_error).
    growth = 1.0 + relative_error * (1.0 + 2.0 * relative_error) if relative_error < 0.5 else np.inf
    return first_order * growth + (n_terms + 3.0) * FLOAT64_ROUNDOFF * (positive + negative)


@inline_kernel
def relu(value: float) -> float:
    """Return max(value, 0), propagating NaN."""
    return 0.0 if value < 0.0 else value

"""Bounds on a chain of pleats, of which each row visits only a few.

A pleat is a layer of the form r <- relu(r + w p), p <- relu(p - shift), with shift >= 0. The
*entry* is the first unit of a chain's first layer; the *exits* are the two units after its last
pleat. The inputs are the chain's weights and, for each row, an interval for r and one for p.

Invariant: p lies in an interval, and r lies between a lower and an upper line in p over that
interval. An interval for r would lose its dependence on p. Each visited pleat updates the lines,
widens them by its rounding error, and shifts the interval. A part of the interval where p reaches
0 is final, and is merged into the bounds on the exits.

Three facts, all derived from the weights, let a row skip nearly every pleat:

* once p is 0, a pleat is exactly the identity;
* if the shifts lie on a power-of-two grid and p is not too large, p - shift is exact;
* above a threshold on p, a falling line leaves r at exactly 0. This is a *reset*.

The resets are found once, in time linear in the chain's length. Rows are then sorted roughly by p.
Each costs the pleats up to its first r = 0, and those from its last reset until p is 0.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pleatnet.certificate.dense_layers import Bounds, Dense
from pleatnet.certificate.rounding import (
    FLOAT64_ROUNDOFF,
    Arithmetic,
    bound_relative_error,
    bound_sum_error,
    inline_kernel,
    relu,
)
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import nonallocating_kernel
from pleatnet.utils.sorting import argsort_approximately

_ROUND_UP, _ROUND_DOWN = 1 + 8 * FLOAT64_ROUNDOFF, 1 - 8 * FLOAT64_ROUNDOFF
_PLEATS_PER_CALL = 1 << 23  # Python handles Ctrl-C only between kernel calls.
_MIN_WIDTH_FOR_LINES = (
    1024  # In rounding errors of p. On a narrower interval of p, r is bounded by an interval.
)

Unit = tuple[float, float, float]  # The weights on r and p, and the bias.


def find_chains(weights: Floats, biases: Floats, is_input: bool) -> Iterator[tuple[int, int]]:
    """Yield the index in a stack of each chain's first layer, and of its exit layer.

    `weights` is shaped (layers, units, inputs) and `biases` (layers, units). `is_input` means that
    the stack's first layer reads the net's inputs, which may be negative.
    """
    if weights.shape[1:] != (2, 2):
        return
    (r_from_r, r_from_p), (p_from_r, p_from_p) = weights.transpose(1, 2, 0)
    r_bias, p_bias = biases.T
    # A chain's first layer may also scale r and add a bias to it.
    is_entry = (p_from_r == 0) & (p_from_p == 1) & (p_bias <= 0) & (r_from_r >= 0)
    is_entry &= (
        np.isfinite(r_from_r) & np.isfinite(r_from_p) & np.isfinite(r_bias) & np.isfinite(p_bias)
    )
    entries = np.flatnonzero(is_entry[:-1])
    is_pleat = is_entry & (r_from_r == 1) & (r_bias == 0)
    exits = np.append(np.flatnonzero(~is_pleat), len(weights) - 1)
    # A chain needs r and p to be the non-negative values of a ReLU.
    first_available = int(is_input)
    while (index := np.searchsorted(entries, first_available)) < len(entries):
        start = int(entries[index])
        stop = int(exits[np.searchsorted(exits, start + 1)])
        yield start, stop
        first_available = stop + 1


class PleatChain:
    """One chain from `find_chains`: an entry layer, pleats and an exit layer.

    `weights` is shaped (layers, 2, 2) and `biases` (layers, 2). All bounds are shaped (rows, 2).
    """

    width = 2

    def __init__(self, weights: Floats, biases: Floats, arithmetic: Arithmetic) -> None:
        self.weights, self.biases, self.arithmetic = weights, biases, arithmetic
        self.entry, self._first_exit, self._second_exit = (
            (float(weights[index][0]), float(weights[index][1]), float(biases[index]))
            for index in [(0, 0), (-1, 0), (-1, 1)]
        )
        weight, shift = weights[:-1, 0, 1].astype(float), -biases[:-1, 1].astype(float)
        offset = np.append(0.0, np.cumsum(shift))  # The sum of the shifts before each pleat.
        # The grid is the largest power of two that divides every shift.
        fraction, exponent = np.frexp(shift[shift > 0])
        mantissas = np.ldexp(fraction, 53).astype(np.int64)
        grid = float(
            np.ldexp((mantissas & -mantissas).astype(float), exponent - 53).min(initial=np.inf)
        )
        roundoff, length = arithmetic.roundoff, len(weight)
        reset_thresholds, errors = (
            np.full(length, np.nan),
            (bound_relative_error(1, roundoff), bound_relative_error(2, roundoff)),
        )
        if (
            offset[-1] < grid / FLOAT64_ROUNDOFF
        ):  # Else the offsets are inexact, and no pleat is skipped.
            _find_resets(
                weight, shift, offset, errors, arithmetic.underflow_error, reset_thresholds
            )
        # Once a row has had r = 0, it has r = 0 again just before pleat `reset_indices[i]`,
        # provided that its p before any shift is above `reset_thresholds[i]`.
        reset_indices = np.flatnonzero(~np.isnan(reset_thresholds)) + 1
        reset_thresholds = np.maximum.accumulate(reset_thresholds[reset_indices - 1])
        overflow_limit = (
            arithmetic.overflow_limit / 4 / length / (1 + float(np.abs(weight / length).sum()))
        )
        limits = grid / roundoff, overflow_limit, errors[0]
        self._kernel_arguments = (
            weight,
            shift,
            offset,
            reset_thresholds,
            reset_indices,
            limits,
            arithmetic,
        )
        # An estimate, in operations.
        self.cost_per_row = 64 * int(np.diff(reset_indices, prepend=0, append=length).max())

    @cached_property
    def exit_layer(self) -> Dense:
        return Dense(self.weights[-1:], self.biases[-1:], self.arithmetic)

    def __call__(self, low: Floats, high: Floats) -> Bounds:
        """Bound the exit layer's two units, given bounds on (r, p) before the chain."""
        return self.bound_units(low, high, self._first_exit, self._second_exit, 0.0)

    def bound_units(
        self, low: Floats, high: Floats, first: Unit, second: Unit, floor: float
    ) -> Bounds:
        """Bound the units `first` and `second`, which read (r, p) after the last pleat.

        `low` and `high` bound (r, p) before the chain. The results are clipped below at `floor`.
        """
        bounds = np.hstack([low, high])
        order = argsort_approximately(
            bounds[:, 1]
        )  # Sorted rows access the chain's arrays sequentially.
        sorted_bounds, n_processed = bounds.take(order, axis=0), 0
        while n_processed < len(sorted_bounds):
            n_processed += _bound_rows(
                sorted_bounds[n_processed:], self.entry, first, second, *self._kernel_arguments
            )
        inverse_order = np.empty_like(order)
        inverse_order[order] = np.arange(len(low))
        bounds = sorted_bounds.take(inverse_order, axis=0)
        return np.maximum(bounds[:, :2], floor), np.maximum(bounds[:, 2:], floor)


@nonallocating_kernel
def _find_resets(
    weight: Floats,
    shift: Floats,
    offset: Floats,
    errors: tuple[float, float],
    underflow_error: float,
    reset_thresholds: Floats,
) -> None:
    """Propagate the bound r <= slope * p + intercept along the chain, starting from r = 0.

    Where the slope becomes negative, r is 0 for every p above intercept / -slope. Store that
    threshold, in terms of p before any shift, in `reset_thresholds`, shaped (pleats,), and restart.
    `errors` holds the relative errors of one and of two roundings.
    """
    one_rounding, two_roundings = errors
    slope, intercept = 0.0, 0.0
    for pleat in range(1, len(weight)):
        slope += weight[pleat] + two_roundings * (slope + abs(weight[pleat]))
        intercept = intercept * (1.0 + two_roundings) + underflow_error
        if slope < 0.0:
            reset_thresholds[pleat] = (offset[pleat] + intercept / -slope) * _ROUND_UP
            slope, intercept = 0.0, 0.0
        else:  # The same bound in terms of the next p, which may have been rounded down.
            intercept = (intercept + slope * shift[pleat]) * _ROUND_UP
            slope *= 1.0 + one_rounding


@inline_kernel
def _bound_unit(
    r_low: float, r_high: float, p: float, unit: Unit, arithmetic: Arithmetic
) -> tuple[float, float]:
    """Bound a r + w p + b, before its ReLU, at one end of p's interval.

    The bound on the rounding error is convex in p, so a line between its values at the two ends
    lies above it. Lines through the bounds at both ends therefore hold in between.
    """
    a, w, b = unit
    r_term, p_term = a * r_high, w * p
    if not abs(r_term) + abs(p_term) + abs(b) < arithmetic.overflow_limit:
        return np.nan, np.nan
    positive = relu(r_term) + relu(p_term) + relu(b)
    negative = relu(-r_term) + relu(-p_term) + relu(-b)
    lower, upper = min(a * r_low, r_term) + p_term + b, max(a * r_low, r_term) + p_term + b
    products = abs(r_term) * (abs(a) != 1.0) + abs(p_term) * (abs(w) != 1.0)
    n_terms = relu((a != 0.0) - 1.0 + (w != 0.0) + (b != 0.0))
    result = max(abs(lower), abs(upper))
    error = bound_sum_error(n_terms, products, positive, negative, result, arithmetic.roundoff)
    # r_low is not a value of r and may be far below 0, so its rounding is counted separately.
    error += arithmetic.underflow_error + 4 * FLOAT64_ROUNDOFF * abs(a * r_low)
    return lower - error, upper + error


@inline_kernel
def _bound_interpolation(left: float, right: float, fraction: float) -> tuple[float, float]:
    """Bound the value of the line from `left` to `right` at `fraction` of its length."""
    value, error = (
        left + fraction * (right - left),
        16 * FLOAT64_ROUNDOFF * (abs(left) + abs(right)),
    )
    return value - error, value + error


@inline_kernel
def _bound_line_change(left: float, right: float, fraction: float) -> float:
    """Bound the absolute change of the line from `left` to `right` over `fraction` of it."""
    error = 4 * FLOAT64_ROUNDOFF * (abs(left) + abs(right))
    return 0.0 if left == right else fraction * abs(right - left) + error


@inline_kernel
def _extend_bounds(
    bounds: tuple[float, float, float, float],
    r_low: float,
    r_high: float,
    p: float,
    first: Unit,
    second: Unit,
    arithmetic: Arithmetic,
) -> tuple[float, float, float, float]:
    """Return `bounds` extended to cover the units `first` and `second` at one value of `p`.

    `bounds` holds the two lower bounds and then the two upper bounds.
    """
    first_low, first_high = _bound_unit(r_low, r_high, p, first, arithmetic)
    second_low, second_high = _bound_unit(r_low, r_high, p, second, arithmetic)
    if not (first_low <= first_high and second_low <= second_high):
        return -np.inf, -np.inf, np.inf, np.inf
    return (
        min(bounds[0], first_low),
        min(bounds[1], second_low),
        max(bounds[2], first_high),
        max(bounds[3], second_high),
    )


@nonallocating_kernel
def _bound_rows(
    rows: Floats,
    entry: Unit,
    first: Unit,
    second: Unit,
    weight: Floats,
    shifts: Floats,
    offset: Floats,
    reset_thresholds: Floats,
    reset_indices: Ints,
    limits: tuple[float, float, float],
    arithmetic: Arithmetic,
) -> int:
    """Overwrite each row's bounds on (r, p) with bounds on the units `first` and `second`.

    `rows` is shaped (rows, 4): two lower bounds and then two upper bounds. They become NaN where
    overflow is possible. Return the number of rows processed, which is fewer than all once
    `_PLEATS_PER_CALL` pleats have been visited.
    """
    # Subtractions from a p below `exact_limit` are exact; others have `relative_error`.
    # A p below `overflow_limit` causes no overflow anywhere in the chain.
    exact_limit, overflow_limit, relative_error = limits
    length, n_resets, n_visited = len(weight), 0, 0
    for row in range(len(rows)):
        if n_visited > _PLEATS_PER_CALL:
            return row
        # p lies in [left, right]; r lies between the lines through (low_*) and (high_*).
        left, right = rows[row, 1], rows[row, 3]
        low_left = low_right = rows[row, 0]
        high_left = high_right = rows[row, 2]
        first_r = high_left * entry[0] + abs(entry[2])
        is_safe = right < overflow_limit and first_r < arithmetic.overflow_limit / 4
        bounds = np.inf, np.inf, -np.inf, -np.inf
        pleat = 0
        while is_safe and pleat < length and (pleat == 0 or right > 0.0):
            unit = (1.0, weight[pleat], 0.0) if pleat else entry
            low_left, high_left = _bound_unit(low_left, high_left, left, unit, arithmetic)
            low_right, high_right = _bound_unit(low_right, high_right, right, unit, arithmetic)
            # The ReLU is convex, so its chord between the ends is an upper bound. Both the old
            # lower line and 0 are lower bounds: keep whichever is higher on average.
            high_left, high_right = relu(high_left), relu(high_right)
            if low_left + low_right < 0.0:
                low_left = low_right = 0.0

            shift = shifts[pleat]
            pleat, n_visited = pleat + 1, n_visited + 1
            is_rounded = right >= exact_limit
            if right <= shift or (
                is_rounded
                and right - max(left, shift) < _MIN_WIDTH_FOR_LINES * relative_error * right
            ):
                # p becomes 0, or its rounding error dominates: use an interval for r.
                low_left = low_right = relu(min(low_left, low_right))
                high_left = high_right = max(high_left, high_right)
                left, right = relu(left - shift), relu(right - shift)
            elif left < shift:
                # The part of the interval below the shift now has p = 0, so no later pleat changes
                # it. Merge it into the result, and continue with the remainder.
                fraction = (shift - left) / (right - left)
                low_hinge = _bound_interpolation(low_left, low_right, fraction)[0]
                high_hinge = _bound_interpolation(high_left, high_right, fraction)[1]
                r_low, r_high = relu(min(low_left, low_hinge)), max(high_left, high_hinge)
                bounds = _extend_bounds(bounds, r_low, r_high, 0.0, first, second, arithmetic)
                low_left, high_left, left, right = low_hinge, high_hinge, 0.0, right - shift
            else:
                left, right = left - shift, right - shift
            if is_rounded:
                # Rounding moves p, and the interval's ends, by at most `fraction` of the interval.
                left, right = left * (1.0 - relative_error), right * (1.0 + relative_error)
                fraction = 4.0 * relative_error * right / (right - left)
                low_error = _bound_line_change(low_left, low_right, fraction)
                high_error = _bound_line_change(high_left, high_right, fraction)
                low_left, low_right = low_left - low_error, low_right - low_error
                high_left, high_right = high_left + high_error, high_right + high_error

            if high_left == 0.0 and high_right == 0.0 and left > 0.0:
                # r is exactly 0. Skip to the last pleat before which it is certainly 0 again.
                start, drift, low_left, low_right = offset[pleat], 0.0, 0.0, 0.0
                if right >= exact_limit:
                    # The error of a skipped subtraction is at most its shift, or one rounding of p.
                    rounding_drift = (length - pleat) * arithmetic.roundoff * right
                    drift = (
                        min(offset[length] - start, rounding_drift) * _ROUND_UP
                        + 8 * FLOAT64_ROUNDOFF * right
                    )
                # Rows are sorted by p, so the previous row's `n_resets` is a close starting point.
                min_initial_p = (relu(left - drift) + start) * _ROUND_DOWN
                while n_resets and not reset_thresholds[n_resets - 1] < min_initial_p:
                    n_resets -= 1
                while (
                    n_resets < len(reset_thresholds) and reset_thresholds[n_resets] < min_initial_p
                ):
                    n_resets += 1
                if n_resets and reset_indices[n_resets - 1] > pleat:
                    pleat = reset_indices[n_resets - 1]
                    skipped_shift = offset[pleat] - start
                    left = relu(left - skipped_shift - drift)
                    right = relu(right - skipped_shift + drift)
        bounds = _extend_bounds(bounds, low_left, high_left, left, first, second, arithmetic)
        if right > 0.0 or low_left != low_right or high_left != high_right:
            bounds = _extend_bounds(bounds, low_right, high_right, right, first, second, arithmetic)
        first_low, second_low, first_high, second_high = bounds
        if not (is_safe and first_high + second_high - first_low - second_low < np.inf):
            first_low = second_low = first_high = second_high = np.nan
        rows[row, 0] = first_low
        rows[row, 1] = second_low
        rows[row, 2] = first_high
        rows[row, 3] = second_high
    return len(rows)

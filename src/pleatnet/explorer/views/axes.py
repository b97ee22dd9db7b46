"""Axes that keep rows readable despite outliers, and sizes that differ by many powers of ten.

An axis is three numbers: its low end, its high end, and its linear width. It is linear within that
width of 0 and logarithmic beyond (an inverse sinh), or all linear if that is 0. Values are shaped
(rows, quantities), and get an axis for each quantity.
"""

import numpy as np

from pleatnet.utils.arrays import Floats

_OUTLIER_DISTANCE = (
    8  # Values are outliers if they lie this many times the range of the others away.
)
_MAX_LINEAR_RATIO = 25  # An axis turns logarithmic once it is this many times the detail to show.


def compute_deviation(values: Floats) -> Floats:
    """Return each column's standard deviation, without overflow, and exactly 0 for a constant."""
    largest = np.abs(values).max(axis=0).clip(np.finfo(float).tiny)
    return (values / largest).std(axis=0) * largest


def compute_extent(values: Floats) -> tuple[float, float]:
    """Return a range of positive length that holds all of the 1-D `values` except outliers."""
    low, high, _ = compute_linear_axes(values[:, None])[0].tolist()
    return low, high


def compute_linear_axes(values: Floats) -> Floats:
    """Return linear axes, shaped (quantities, 3), that hold all values except outliers."""
    low, high = _compute_inlier_range(np.sort(values.T))
    return _build_axes(low, high, 0.0)


def compute_signed_axis(values: Floats, detail: float = 0.0) -> Floats:
    """Return one axis, shaped (3,), for 1-D `values` whose sign matters.

    `detail` is the smallest magnitude that must be visible. By default it is the smaller of the
    median magnitudes on the two sides of 0.
    """
    low, high = compute_extent(np.append(values, 0.0) if np.ptp(values) == 0 else values)
    inliers = values[(values >= low) & (values <= high)]
    sides = [side for side in (-inliers[inliers < 0], inliers[inliers > 0]) if len(side)]
    detail = detail or min((float(np.median(side)) for side in sides), default=0.0)
    low, high = min(low, 0.0), max(high, 0.0)
    return np.array([low, high, _compute_linear_width(max(-low, high), detail)])


def compute_unit_axes(values: Floats, detail: Floats) -> Floats:
    """Return axes for neurons' values before and after the ReLU, shaped (2, neurons, 3).

    `detail`, shaped (neurons,), is the smallest magnitude that must be visible. Where it is 0, the
    spread of the values decides.
    """
    ordered = np.sort(values.T)
    low, high = _compute_inlier_range(ordered)
    # Two quantiles of the positive values that are not outliers.
    start = np.count_nonzero((ordered <= 0) | (ordered < low[:, None]), axis=1)
    end = np.count_nonzero(ordered <= high[:, None], axis=1)
    quantile_indices = (
        (start + np.outer([0.25, 0.9], end - start)).astype(int).clip(max=len(values) - 1)
    )
    small, large = ordered[np.arange(len(ordered)), quantile_indices].astype(np.float64)
    linear_widths = _compute_linear_width(
        high, np.where(detail > 0, detail, np.maximum(2 * small, large / 12))
    )
    top = np.where(high > 0, high, -low)
    from_origin = [_build_axes(bottom, top, linear_widths) for bottom in (np.minimum(low, 0), 0.0)]
    # The axis of a neuron that is always well above 0 need not include the origin.
    is_always_active = (high > low) & (low > high - low)
    return np.where(is_always_active[:, None], _build_axes(low, high, 0.0), from_origin)


def _compute_inlier_range(ordered: Floats) -> Floats:
    """Return the minimum and maximum, without outliers, of each row of sorted values."""
    max_outlier_count = max(1, ordered.shape[1] // 50) if ordered.shape[1] > 5 else 0
    low, high = ordered[:, [max_outlier_count]], ordered[:, [-1 - max_outlier_count]]
    outlier_distance = np.where(high > low, _OUTLIER_DISTANCE * (high - low), np.inf)
    # At most `max_outlier_count` values at either end count as outliers.
    below = np.count_nonzero(ordered[:, :max_outlier_count] < low - outlier_distance, axis=1)
    above = np.count_nonzero(ordered[:, -1 - max_outlier_count :] > high + outlier_distance, axis=1)
    return ordered[np.arange(len(ordered)), [below, -1 - above]].astype(np.float64)


def _compute_linear_width(size: Floats | float, detail: Floats | float) -> Floats:
    return np.where((detail > 0) & (size > _MAX_LINEAR_RATIO * detail), detail, 0.0)


def _build_axes(low: Floats | float, high: Floats, linear_width: Floats | float) -> Floats:
    """Stack the three numbers of each axis, and widen an axis of length 0."""
    padding = np.where(high > low, 0.0, np.maximum(1.0, np.abs(low)))
    return np.column_stack(
        np.broadcast_arrays(low - padding * (low != 0), high + padding, linear_width)
    )

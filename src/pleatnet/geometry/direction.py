"""The projection of two columns with the fewest alternations, by a sweep over all angles.

As the direction rotates, the order of the labels changes only where a positive and a negative point
swap. The sweep sorts these events by angle and updates the run count in O(1) for each, so n points
take O(n² log n) time and O(n²) memory.
"""

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.errors import PleatnetError
from pleatnet.geometry.coordinates import compute_column_scales
from pleatnet.geometry.paper import build_distinct_rows
from pleatnet.utils.arrays import Floats, Ints, Precision
from pleatnet.utils.jit import nonallocating_kernel

MAX_SWEPT_ROWS = 4000  # Time and memory grow with the square of the distinct rows.
# The minimum gap between scores of different labels, with each column's maximum scaled to [1, 2).
_MIN_GAP: dict[Precision, float] = {"float64": 2.0**-36, "float32": 2.0**-15}


def best_direction(X: ArrayLike, y: ArrayLike, precision: Precision = "float64") -> Floats | None:
    """Return the unit vector v, of shape (2,), for which ``X @ v`` has the fewest alternations.

    `X` has two columns and at most 4,000 distinct rows, and `y` has two labels. Identical rows take
    their majority label. A direction is valid only if it separates different labels enough for a
    pleated tail in `precision`; the result is None if none is valid. Among tied directions, the
    middle of the widest range of angles is returned.

    >>> X, y = np.array([[1, 1], [-1, 1], [-2, -1], [2, -1]]), [2, 1, 2, 1]
    >>> np.array(y)[np.argsort(X @ best_direction(X, y))].tolist()
    [2, 1, 1, 2]
    """
    rows = build_distinct_rows(X, y, precision)
    points, label = rows.points, rows.majority == 1
    if points.shape[1] != 2 or len(points) > MAX_SWEPT_ROWS:
        raise PleatnetError(
            f"`X` must have 2 columns and at most {MAX_SWEPT_ROWS:,} distinct rows, got "
            f"{points.shape[1]:,} columns and {len(points):,} rows. Use `PleatClassifier` to "
            "search other tables."
        )
    if label.all() or not label.any():
        return np.array([1.0, 0.0])
    scale = compute_column_scales(points)
    positives, negatives = points[label] / scale, points[~label] / scale
    angle = _find_best_angle(positives, negatives, _MIN_GAP[precision])
    if angle is None:
        return None
    direction = np.array([np.cos(angle), np.sin(angle)]) * (scale.min() / scale)
    return direction / np.hypot(*direction)


def _find_best_angle(positives: Floats, negatives: Floats, min_gap: float) -> float | None:
    """Return the angle in [0, π] with the fewest alternations, or None if every angle is blocked.

    `positives` and `negatives` have shape (n, 2).
    """
    dx, dy = (
        np.subtract.outer(positives[:, side], negatives[:, side]).ravel() for side in range(2)
    )
    is_above = (dx > 0) | ((dx == 0) & (dy < 0))  # The order just before angle 0.
    swap_angles = np.arctan2(np.abs(dx), np.where(is_above, -dy, dy))
    # Each pair blocks the angles at which its scores are closer than `min_gap`.
    blocked_radius = np.arcsin(min_gap / np.maximum(np.hypot(dx, dy), min_gap))
    order = np.argsort(swap_angles - blocked_radius)
    starts, ends = (
        (swap_angles - blocked_radius)[order],
        np.maximum.accumulate((swap_angles + blocked_radius)[order]),
    )
    # The free range after each pair. Blocked angles wrap around at 0 and π.
    low = np.maximum(ends, ends[-1] - np.pi)
    high = np.minimum(np.append(starts[1:], np.inf), starts[0] + np.pi)
    negatives_below = is_above.reshape(len(positives), len(negatives)).sum(axis=1)
    counts = np.empty(len(order), np.int32)
    run_lengths = np.bincount(negatives_below, minlength=len(negatives) + 1)
    _count_alternations_per_event(
        order // len(negatives),
        np.where(is_above[order], -1, 1),
        negatives_below,
        run_lengths,
        counts,
    )
    if not len(free_indices := np.flatnonzero(low < high)):
        return None
    optimal_indices = free_indices[counts[free_indices] == counts[free_indices].min()]
    best = optimal_indices[np.argmax(high[optimal_indices] - low[optimal_indices])]
    return float(low[best] + high[best]) / 2


@nonallocating_kernel
def _count_alternations_per_event(
    moved_positive: Ints, step: Ints, negatives_below: Ints, run_lengths: Ints, counts: Ints
) -> None:
    """Write to `counts` the alternations after each event, minus twice the initial positive runs.

    ``negatives_below[i]`` counts the negative points below positive point i. Event e adds
    ``step[e]``, ±1, to that count for ``moved_positive[e]``. Positive points with the same count c
    form a run of length ``run_lengths[c]``. Both state arrays are updated in place.
    """
    run_change = 0
    for event in range(len(moved_positive)):
        row = moved_positive[event]
        run_lengths[negatives_below[row]] -= 1
        run_change -= run_lengths[negatives_below[row]] == 0
        negatives_below[row] += step[event]
        run_change += run_lengths[negatives_below[row]] == 0
        run_lengths[negatives_below[row]] += 1
        counts[event] = 2 * run_change - (run_lengths[0] > 0) - (run_lengths[-1] > 0)

"""Positioning each cut within its gap, the empty score range between two adjacent runs."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pleatnet.classifier.tails.layout import find_run_starts
from pleatnet.classifier.tails.tail import TailSpec
from pleatnet.utils.arrays import Floats, Ints

# The fraction of an adjacent gap that an exception covers, where the precision allows.
_EXCEPTION_FRACTION = 0.02
# The same for a log-odds score, where a new row inside an exception is probably misclassified.
_LOG_ODDS_EXCEPTION_FRACTION = 0.001
_MAX_ATTEMPTS = 4
# Bound on a wide tail's rounding error, relative to the distance from a cut to its nearest row.
_WIDE_ROUNDING = np.pi / 1000
_MEDIAN_WINDOW_RADIUS = 4  # Gaps on either side of a cut over which the local median is taken.


def get_exception_fraction(log_odds: bool) -> float:
    """Return the fraction of an adjacent gap that an exception covers by default."""
    return _LOG_ODDS_EXCEPTION_FRACTION if log_odds else _EXCEPTION_FRACTION


def compute_exception_padding(
    gap: Floats, target_padding: Floats, extent: float, eps: float
) -> Floats:
    """Return how far an exception extends into each `gap`, in score units.

    That is `target_padding`, or more if rounding over a score range of length `extent` needs it,
    but at most half of the gap. `eps` is the machine epsilon.
    """
    return np.minimum(gap / 2, np.maximum(target_padding, 16 * eps * extent))


def compute_cut_offset(clearance: Floats, rounding: Floats | float, eps: float) -> Floats:
    """Return a small offset that moves a cut off its computed position, in score units.

    A cut between two round numbers is itself round. A new row could lie exactly on it, and its
    label would then depend on the runtime's rounding. The offset is at most 1/17 of `clearance`,
    the distance to the nearest row, and within that limit at least 5 times the `rounding` error.
    """
    return np.minimum(clearance / 17, np.maximum(np.sqrt(eps / 3) * clearance, 5 * rounding))


def compute_cuts(spec: TailSpec, failures: Sequence[Ints], wide: bool = False) -> Floats | None:
    """Return the ascending cuts for `spec`, or None when no attempt is left.

    A cut lies mid-gap between two runs of the trend, and close to an exception. `failures` holds,
    per earlier attempt, the intervals on which the proof failed. Exceptions near those intervals
    cover more of their gaps.

    In a `wide` tail, one steep line adds rounding error to all others. So an exception in a small
    gap gets the median padding of its neighbours, and each failure doubles every padding. A tail of
    width 2 is the final fallback, so its last attempt cuts every gap in the middle.

    An integer score gets one attempt, in which an exception covers only its own scores.
    """
    if len(failures) >= (1 if spec.integer_score else _MAX_ATTEMPTS - wide):
        return None
    layout, is_exception = spec.layout, spec.layout.label != spec.trend_label
    after = find_run_starts(layout.label)[1:]
    before = after - 1
    left, right = layout.high[before], layout.low[after]
    gap = right - left
    if not len(gap):
        return gap

    target_padding = get_exception_fraction(spec.log_odds) * gap
    if wide:
        windows = sliding_window_view(
            np.pad(target_padding, _MEDIAN_WINDOW_RADIUS, "reflect"), 2 * _MEDIAN_WINDOW_RADIUS + 1
        )
        target_padding = np.maximum(target_padding, np.median(windows, axis=1)) * 2 ** len(failures)
    for failed_indices in failures:
        gap_indices = np.searchsorted(right, layout.low[failed_indices], side="right")
        target_padding[np.clip(gap_indices[:, None] + np.arange(-5, 5), 0, len(gap) - 1)] *= 5
    if len(failures) == _MAX_ATTEMPTS - 1:
        target_padding = gap

    eps, inner_span = float(np.finfo(spec.precision).eps), left[-1] - right[0]
    extent = inner_span + abs(right[0]) if len(gap) > 1 else 0.0
    padding = compute_exception_padding(gap, target_padding, extent, eps)
    near_left, near_right = (
        is_exception[before] > is_exception[after],
        is_exception[before] < is_exception[after],
    )
    default_cuts = np.clip(0, left + padding, right - padding) if spec.log_odds else left + gap / 2
    cuts = np.where(near_left, left + padding, np.where(near_right, right - padding, default_cuts))
    if len(gap) > 1:
        # Keep the outer cuts near the others: halfway to an outlier would waste precision.
        max_distance = inner_span + min(gap[0], gap[-1])
        if len(gap) > 2:
            max_distance = min(max_distance, 1000 * inner_span)
        cuts[0], cuts[-1] = (
            max(cuts[0], right[0] - max_distance),
            min(cuts[-1], left[-1] + max_distance),
        )
    if spec.integer_score:
        cuts = snap_to_half_integers(
            np.select([near_left, near_right], [left, right], cuts), left, right
        )
        cuts, counts = np.unique(cuts, return_counts=True)  # Two equal cuts cancel.
        return cuts[counts == 1]
    clearance = np.minimum(cuts - left, right - cuts)
    rounding = np.minimum(left - layout.low[before], layout.high[after] - right) + 4 * eps * extent
    return cuts + compute_cut_offset(clearance, rounding + wide * _WIDE_ROUNDING * clearance, eps)


def snap_to_half_integers(cuts: Floats, left: Floats, right: Floats) -> Floats:
    """Move each of `cuts` to a half-integer in its gap [`left`, `right`].

    If the gap contains none, move the cut halfway to the gap's middle. Shapes are (n_cuts,).
    """
    first, last = np.floor(left + 0.5) + 0.5, np.ceil(right - 0.5) - 0.5
    snapped = np.clip(np.floor(cuts) + 0.5, first, last)
    return np.where(first <= last, snapped, np.clip(cuts, left, right) / 2 + (left + right) / 4)


def estimate_removed_cuts(cuts: Floats, error_budget: float) -> Floats:
    """Estimate how many of `cuts` (an array of counts) relabelling `error_budget` rows removes.

    Each relabelled run removes two cuts. Single-row runs are relabelled first. They number about a
    third of the cuts, and the next shortest runs have two or three rows.
    """
    single_row_runs = np.minimum(error_budget, cuts / 3)
    return 2 * (single_row_runs + (error_budget - single_row_runs) / 2.5)

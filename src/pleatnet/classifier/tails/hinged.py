"""The hinged tail: a pleated tail for an integer score in float32.

Input: a `TailSpec` whose scores are integers.

Invariant: every hinge is an integer, so float32 computes a row's distance to each hinge exactly.

1. Compute the usual cuts, limit their span to `_MAX_SPAN`, and snap them to half-integers.
2. Move cuts within their gaps until each peak of the zigzag starts and turns at an integer.
3. Build the pleated tail, and round its first layer's biases to integers.

Cost: the pleated tail's, ⌈h/2⌉ layers for h cuts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pleatnet.classifier.tails import pleat
from pleatnet.classifier.tails.cuts import compute_cuts, snap_to_half_integers
from pleatnet.classifier.tails.tail import Tail, TailKind, TailSpec
from pleatnet.utils.arrays import Floats, Ints

_MAX_SPAN = 0.95 * 2**24  # The longest score range on which float32 keeps integers exact.
_BAND_MARGIN = (
    2.0**-26
)  # With the band's lower edge this low, a rising line leaves 0 at its first cut.


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    if (cuts := compute_cuts(replace(spec, log_odds=False, integer_score=False), failures)) is None:
        return None
    left, right = spec.runs.high[:-1], spec.runs.low[1:]
    if len(cuts) > 1:
        max_overhang = max(2, (_MAX_SPAN - (left[-1] - right[0])) / 2)
        cuts = cuts.clip(right[0] - max_overhang, left[-1] + max_overhang)
    cuts, first_positive = snap_to_half_integers(cuts, left, right), bool(spec.runs.label[0])
    gaps = np.column_stack([left, right])
    if len(cuts) == 1:  # An output of exactly 0 predicts the negative class.
        integer_cuts = np.floor(cuts)
        return replace(
            pleat.build_pleated_tail(integer_cuts + first_positive, first_positive, "float32"),
            cuts=integer_cuts,
        )
    if len(cuts) == 2 or len(cuts) % 2:
        _centre_on_integer(cuts[:2], gaps[:2])
    if len(cuts) > 2:
        first = 3 * (len(cuts) % 2)  # With an odd cut count, the first peak starts in the band.
        cuts[first::4] = np.floor(cuts[first::4])
        last = first + (len(cuts) - first) // 4 * 4
        cuts[first:last] = _align_peaks_to_integers(cuts[first:last], gaps[first:last])
    tail = pleat.build_pleated_tail(cuts, first_positive, "float32", _BAND_MARGIN)
    stacks = [(w, b if index else np.rint(b)) for index, (w, b) in enumerate(tail.stacks)]
    return replace(tail, stacks=stacks, cuts=np.floor(cuts))


def _centre_on_integer(cuts: Floats, gaps: Floats) -> None:
    """Move one of two half-integer `cuts` in place, so that their midpoint is an integer.

    The cut with more clearance moves. `gaps` has shape (2, 2): the ends of each cut's gap.
    """
    clearance = np.abs(gaps - cuts[:, None])
    cut, side = np.unravel_index(clearance.argmax(), clearance.shape)
    cuts[cut] += (2 * side - 1) * (cuts.sum() % 2)


def _align_peaks_to_integers(cuts: Floats, gaps: Floats) -> Floats:
    """Return `cuts` with one cut of each peak moved, so that the peak's apex is an integer score.

    A peak has four cuts: it leaves 0, rises through 1, falls through 1 and returns to 0. `cuts` has
    shape (4 * n_peaks,), and `gaps`, the ends of each cut's gap, (4 * n_peaks, 2).
    """
    peak_cuts = cuts.reshape(-1, 4)
    foot, up, down, end = peak_cuts.T
    apex = foot + (end - foot) * (up - foot) / (up - foot + end - down)
    candidates = np.tile(peak_cuts, (2, 3, 1, 1))
    peaks = np.floor(apex), np.floor(apex) + 1
    for peak, (by_up, by_down, by_end) in zip(peaks, candidates, strict=True):
        height = (peak - foot) / (up - foot)
        by_up[:, 1] = foot + (peak - foot) * (end - down) / (end - peak)
        by_down[:, 2] = end - (end - peak) / height
        by_end[:, 3] = (height * down - peak) / (height - 1)
    candidates = candidates.reshape(6, -1, 4)
    left, right = gaps.reshape(-1, 4, 2)[:, 1:].transpose(2, 0, 1)
    moved = candidates[..., 1:]
    # Prefer cuts well inside their gaps, and then cuts far from any integer.
    gap_clearance = np.minimum(moved - left, right - moved).min(axis=2).clip(None, 0.25)
    integer_distance = np.abs(moved - np.rint(moved)).min(axis=2)
    quality = np.nan_to_num(gap_clearance + integer_distance / 10, nan=-np.inf)
    return candidates[quality.argmax(axis=0), np.arange(len(peak_cuts))].ravel()


KIND: TailKind = replace(pleat.KIND, build_tail=_build_tail)

"""Choosing the fewest peaks for one side of a paired tail, by dynamic programming.

On one side of the threshold, most intervals have the default label, and the others are *misses*.
The zigzag's height gives the other label in two or more thin *bands*, and above the *ceiling*.

A line has two parameters, so it can map two misses into two bands. A *peak* is a rising line and a
falling line. It covers up to four misses in the bands, or a run of misses above the ceiling and one
more miss on either side. These alternatives are the `PEAK_PATTERNS`.

The recurrence runs from the last miss to the first: the fewest peaks from miss i on is 1 plus the
minimum, over the feasible patterns that start at i, of the fewest peaks after that pattern. Each
miss tries a constant number of lines, and checks each pair on the intervals under it.
"""

from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.jit import internal_kernel, nonallocating_kernel

# A line through a single miss may have any slope. Candidates span these fractions of its gap.
_GAP_FRACTIONS = (0.8, 0.3, 0.1, 0.03, 0.01, 0.002)
MAX_CANDIDATE_LINES = 6 * len(_GAP_FRACTIONS)


class PeakPattern(NamedTuple):
    """The misses that one peak covers.

    The centre is a complete run above the ceiling if `is_run`, and otherwise two misses in bands.
    `n_before` and `n_after`, each 0 or 1, count additional misses in bands on either side.
    """

    is_run: bool
    n_before: int
    n_after: int
    strict: bool = True  # If False, ignore rounding here and let the certificate decide.


# In order of preference: bands are narrower than runs, so they come first and win ties.
PEAK_PATTERNS = (
    *(PeakPattern(*fields) for fields in product((False, True), (1, 0), (1, 0))),
    PeakPattern(True, 0, 0, strict=False),
)


class Side(NamedTuple):
    """One side of the threshold, as the kernels read it.

    Attributes
    ----------
    low, high, is_miss : arrays of shape (n_intervals,)
        The ends of each score interval, and whether it is a miss.
    miss_indices, centre : arrays of shape (n_misses,)
        Each miss's interval index and score.
    run_start, run_end : arrays of shape (n_misses,)
        The cut to use if a run starts, or ends, at this miss.
    run_last : array of shape (n_misses,)
        The index, among the misses, of the last miss of the same run.
    borders : array of shape (n_misses + 1,)
        A peak over misses i to j stays between the scores ``borders[i]`` and ``borders[j + 1]``.
    label_boundaries : array
        The ascending heights at which the predicted label changes.
    heights : array of shape (n_bands + 1,)
        The ascending heights of the bands, and then of the ceiling.
    relative_error, absolute_error : float
        A height h has a rounding error of at most ``relative_error * h + absolute_error``.
    log_odds : bool
        Whether to prefer bands to runs, even at the cost of more peaks.
    scratch : array of shape (2, MAX_CANDIDATE_LINES, 2)
        A buffer for the candidate rising and falling lines of one peak.
    """

    low: Floats
    high: Floats
    is_miss: Bools
    miss_indices: Ints
    centre: Floats
    run_start: Floats
    run_end: Floats
    run_last: Ints
    borders: Floats
    label_boundaries: Floats
    heights: Floats
    relative_error: float
    absolute_error: float
    log_odds: bool
    scratch: Floats


def choose_peaks(side: Side) -> Floats | None:
    """Return the lines of the fewest peaks that cover all misses, or None if no peaks do.

    The result has shape (2 * n_peaks, 2), with one row of (zero, slope) per line.
    """
    n_misses = len(side.miss_indices)
    peak_counts, next_miss = (
        np.append(np.full(n_misses, n_misses + 1), 0),
        np.zeros(n_misses, np.int64),
    )
    peaks = np.zeros((n_misses, 4))
    _plan_peaks(side, peak_counts, next_miss, peaks)
    if peak_counts[0] > n_misses:
        return None
    first_misses = accumulate(range(peak_counts[0]), lambda first, _: next_miss[first], initial=0)
    return peaks[list(first_misses)[:-1]].reshape(-1, 2)


@nonallocating_kernel
def _plan_peaks(side: Side, peak_counts: Ints, next_miss: Ints, peaks: Floats) -> None:
    """Fill the dynamic programming tables in place.

    For the misses from i on, ``peak_counts[i]`` is the number of peaks (above n_misses if none is
    feasible), ``peaks[i]`` is the first peak and ``next_miss[i]`` is the first miss after it.
    """
    n_misses = len(side.miss_indices)
    for first in range(n_misses - 1, -1, -1):
        for pattern in PEAK_PATTERNS:
            is_run, n_before, n_after, strict = pattern
            first_run = is_run and n_before + n_after == 2  # In the order of `PEAK_PATTERNS`.
            if peak_counts[first] <= n_misses and (not strict or (side.log_odds and first_run)):
                break
            middle = first + n_before
            last = (side.run_last[middle] if is_run and middle < n_misses else middle + 1) + n_after
            if last >= n_misses or peak_counts[last + 1] + 1 >= peak_counts[first]:
                continue
            if _fit_peak(side, first, last, pattern, peaks[first]):
                peak_counts[first], next_miss[first] = peak_counts[last + 1] + 1, last + 1


@internal_kernel
def _write_candidate_lines(
    heights: Floats, outer: float, inner: float, is_run: bool, limit: float, lines: Floats
) -> int:
    """Write the candidates for one line of a peak to `lines` as (zero, slope); return their count.

    The line passes the score `inner` at the ceiling if `is_run`, and otherwise in a band. It passes
    the score `outer` in a lower band; if `outer` is NaN, several slopes are tried. Its zero does
    not lie beyond the score `limit`.
    """
    count, ceiling, is_slope_free = 0, len(heights) - 1, outer != outer
    highest, lowest = (ceiling, ceiling) if is_run else (ceiling - 1, 0)
    for level in range(highest, lowest - 1, -1):
        top = heights[level]
        for option in range(len(_GAP_FRACTIONS) if is_slope_free else level):
            if is_slope_free:
                slope = max(top, 1.0) / ((inner - limit) * _GAP_FRACTIONS[option])
            else:
                slope = (top - heights[option]) / (inner - outer)
            zero = inner - top / slope
            if (zero - limit) * slope >= 0 and (inner - limit) * slope > 0:
                lines[count, 0], lines[count, 1] = zero, slope
                count += 1
    return count


@internal_kernel
def _fit_peak(side: Side, first: int, last: int, pattern: PeakPattern, peak: Floats) -> bool:
    """Return whether a peak of this `pattern` covers misses `first` to `last`, inclusive.

    If so, write (zero, slope) of its rising and falling line to `peak`, of shape (4,). The
    additional misses before and after the centre lie in the lower bands of their lines.
    """
    is_run, n_before, n_after, strict = pattern
    start, end = side.centre[first + n_before], side.centre[last - n_after]
    if is_run:
        start, end = side.run_start[first + n_before], side.run_end[last - n_after]
    rises, falls = side.scratch[0], side.scratch[1]
    left = side.centre[first] if n_before else np.nan
    right = side.centre[last] if n_after else np.nan
    n_rises = _write_candidate_lines(side.heights, left, start, is_run, side.borders[first], rises)
    n_falls = _write_candidate_lines(
        side.heights, right, end, is_run, side.borders[last + 1], falls
    )
    for rise_index in range(n_rises):
        for fall_index in range(n_falls):
            rise, fall = (
                (rises[rise_index, 0], rises[rise_index, 1]),
                (falls[fall_index, 0], falls[fall_index, 1]),
            )
            if _is_peak_valid(
                side, side.miss_indices[first], side.miss_indices[last], rise, fall, strict
            ):
                peak[0], peak[1], peak[2], peak[3] = rise[0], rise[1], fall[0], fall[1]
                return True
    return False


@internal_kernel
def _is_peak_valid(
    side: Side,
    start: int,
    stop: int,
    rise: tuple[float, float],
    fall: tuple[float, float],
    strict: bool,
) -> bool:
    """Return whether intervals `start` to `stop`, and all others under the peak, get their labels.

    `rise` and `fall` are (zero, slope). If `strict`, the result must hold under rounding.
    """
    while start > 0 and side.high[start - 1] > rise[0]:
        start -= 1
    while stop + 1 < len(side.low) and side.low[stop + 1] < fall[0]:
        stop += 1
    for index in range(start, stop + 1):
        low, high = side.low[index], side.high[index]
        rising, falling = rise[1] * (high - rise[0]), fall[1] * (low - fall[0])
        # The network computes the falling line as the rising line minus a larger term.
        error = strict * (side.absolute_error + side.relative_error * abs(rising))
        min_height = min(rise[1] * (low - rise[0]), fall[1] * (high - fall[0])) - error
        max_height = min(rising, falling) + error
        level = 0
        while level < len(side.label_boundaries) and side.label_boundaries[level] < min_height:
            level += 1
        straddles = (
            level < len(side.label_boundaries) and side.label_boundaries[level] <= max_height
        )
        if straddles or level % 2 != side.is_miss[index]:
            return False
    return True


@nonallocating_kernel
def count_quarter_peaks(has_right_label: Bools, left: Ints, right: Ints) -> None:
    """Write a lower bound on the quarter peaks that each side needs, for every threshold index.

    `has_right_label`, of shape (n_intervals,), marks the intervals with the right side's default
    label. The outputs `left` and `right` have shape (n_intervals + 1,).

    A miss takes one quarter of a peak. A run of any length fits in the two middle quarters, so the
    maximum that a run takes depends on the quarter in which it starts.
    """
    count = len(has_right_label)
    quarters = reverse_quarters = 0
    limit = reverse_limit = 3
    left[0] = right[count] = 0
    for index in range(count):
        is_miss, is_reverse_miss = has_right_label[index], not has_right_label[count - 1 - index]
        quarters, reverse_quarters = (
            min(quarters + is_miss, limit),
            min(reverse_quarters + is_reverse_miss, reverse_limit),
        )
        limit = limit if is_miss else ((quarters + 2) | 3)
        reverse_limit = reverse_limit if is_reverse_miss else ((reverse_quarters + 2) | 3)
        left[index + 1], right[count - 1 - index] = quarters, reverse_quarters

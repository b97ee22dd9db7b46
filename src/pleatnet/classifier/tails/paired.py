"""The paired tail: about half a layer of width 2 per miss, for labels near a noisy threshold.

Input: a `TailSpec` whose labels mostly follow one threshold. The threshold splits the score into
two *sides*. Each side has a default label, and its intervals with the other label are *misses*.

Invariant: the height of a zigzag determines the label. From the bottom up, with L and R for the
default labels of the left and right side:

    R, with thin bands of L | L, with thin bands of R | R

1. Choose the threshold that needs the fewest layers (`find_best_threshold`).
2. Choose peaks that map the left side's misses into the bands or above the ceiling (`peaks`). A
   line has two parameters, so it can map two misses into two bands.
3. Lift the whole left side to the middle range of heights, with one layer.
4. Choose the right side's peaks, in the lowest range.
5. Append the *reader*, a small pleated tail that maps the height to the label.

Cost: about e + 10 neurons for e misses. Steps 2 to 5 run once per entry of `HEIGHT_SCALES`, each in
time linear in the intervals for runs of bounded length.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.tails.cuts import (
    compute_cut_offset,
    compute_exception_padding,
    get_exception_fraction,
)
from pleatnet.classifier.tails.layout import find_run_starts
from pleatnet.classifier.tails.peaks import (
    MAX_CANDIDATE_LINES,
    Side,
    choose_peaks,
    count_quarter_peaks,
)
from pleatnet.classifier.tails.pleat import CLOSE_CAPTION, build_pleated_tail, compute_pleat_depth
from pleatnet.classifier.tails.tail import (
    Caption,
    CostModel,
    Steps,
    Tail,
    TailKind,
    TailSpec,
    split_narrow_stacks,
)
from pleatnet.classifier.tails.zigzag import build_narrow_zigzag, estimate_zigzag_error
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision

_READER_LAYERS = 5
_MAX_ATTEMPTS = 6
# From this pleated depth on, pairing costs several times the rest of the fit, so it is tried only
# if it can reduce the depth to this ratio.
_EXPENSIVE_DEPTH, _MAX_DEPTH_RATIO = 50_000, 0.8


class HeightScale(NamedTuple):
    """The heights that encode the labels, in units of the distance between the outer bands."""

    bands: tuple[float, ...]
    half_thickness: float  # Half a band's height.
    ceiling: float  # The top of the default label's range, above the side's floor.
    lift: float  # The left side's floor.

    @property
    def label_boundaries(self) -> Floats:
        """The ascending heights above a side's floor at which the predicted label changes."""
        edges = np.add.outer(self.bands, self.half_thickness * np.array([3, 5]))
        return np.append(edges, self.ceiling)


# The bands' heights, and k such that 2**-k is the largest half thickness to try. The band count is
# even, so that the reader's lines pair thin runs with thin runs.
_FLOAT32_BANDS = [
    ((0, 1), 6),
    ((0, 1 / 12, 1 / 3, 1), 7),
    ((0, 1 / 40, 1 / 6, 1), 8),
    ((0, 1 / 70, 1 / 18, 1 / 6, 1 / 2.3, 1), 9),
]

# A high ceiling admits more peaks and thin bands capture fewer new rows, but both need precision.
# A band's width on the score grows with the distance between its line's two misses. So float32 has
# up to six bands, and a close pair of misses uses two bands that are close in height.
HEIGHT_SCALES: dict[Precision, list[HeightScale]] = {
    "float64": [HeightScale((0, 1), 2.0**-k, 2.0**8, 2.0**16) for k in (12, 17, 22, 26)],
    "float32": [
        HeightScale(bands, 2.0**-k, ceiling, 2 * ceiling)
        for bands, thickest in _FLOAT32_BANDS
        for ceiling in (4.0, 12.0)
        for k in range(thickest, thickest + 3)
    ],
}


class Threshold(NamedTuple):
    """The index of the right side's first interval, and that side's default label."""

    split_index: int
    right_label: bool

    def compute_default_labels(self, n_intervals: int) -> Bools:
        return (np.arange(n_intervals) >= self.split_index) == self.right_label


def find_best_threshold(label: Bools, one_side: bool) -> tuple[Threshold, int]:
    """Return the threshold that needs the fewest layers, and that depth if every peak is feasible.

    `label` has shape (n_intervals,). `one_side` also allows a threshold at index 0, which suits a
    label that is rare everywhere.
    """
    candidates = []
    starts = find_run_starts(label)
    for right_label in (False, True):
        left, right = np.empty((2, len(label) + 1), np.int32)
        count_quarter_peaks(label == right_label, left, right)
        indices = np.append(0, starts[1:][label[starts[1:]] == right_label])
        left, right = left[indices].astype(np.int64), right[indices]
        depths = 2 * (np.maximum(1, (left + 3) // 4) + (right + 3) // 4) + _READER_LAYERS
        # A single side needs no first peak, no lift, and half of the reader's layers.
        depths[0] += -5 if one_side else len(label)
        # Among tied indices, the median generalises best to new rows.
        ranks = len(label) * depths + left + right
        ties = np.flatnonzero(ranks == ranks.min())
        best = ties[len(ties) // 2]
        candidates.append((Threshold(int(indices[best]), right_label), int(depths[best])))
    return min(candidates, key=lambda candidate: candidate[1])


def _choose_threshold(spec: TailSpec) -> tuple[Threshold, int]:
    """Return the threshold for `spec` and a lower bound on the depth (0 if the trend fixes it)."""
    layout = spec.layout
    if spec.weighted and len(starts := find_run_starts(spec.trend_label)) <= 2:
        return Threshold(int(starts[-1]), bool(spec.trend_label[-1])), 0
    if not spec.log_odds:
        return find_best_threshold(
            layout.label, one_side=len(find_run_starts(spec.trend_label)) == 1
        )
    index = int(np.searchsorted(layout.low, 0))
    return Threshold(index % len(layout.low), index < len(layout.low)), 0


def _estimate_size(spec: TailSpec) -> float:
    # Runs of the trend keep their full share of each gap, so only exceptions can be paired.
    if (spec.trend_label == spec.layout.label).all():
        return np.inf
    min_depth, pleated_depth = (
        _choose_threshold(spec)[1],
        compute_pleat_depth(np.asarray(spec.alternations)),
    )
    return (
        np.inf
        if pleated_depth >= _EXPENSIVE_DEPTH and min_depth >= _MAX_DEPTH_RATIO * pleated_depth
        else 2 * min_depth
    )


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    """Return the smallest tail over the height scales, stopping at one of the minimum depth."""
    if len(failures) >= _MAX_ATTEMPTS:
        return None
    layout, trend_label, scales = spec.layout, spec.trend_label, HEIGHT_SCALES[spec.precision]
    if spec.integer_score:
        scales = scales[2:]  # Thinner bands rarely capture an unintended integer score.
        # The score is exact, but the tail's first layer adds it to a non-integer bias.
        layout = layout.widen_intervals(2.0**-49 * max(-layout.low[0], layout.high[-1]))
    for failed_indices in failures:  # Widen the intervals on which the proof failed.
        factor = np.zeros(len(layout.low))
        factor[failed_indices] = 3
        layout = layout.widen_intervals(factor * (layout.high - layout.low))
    threshold, min_depth = _choose_threshold(spec)
    default_labels = threshold.compute_default_labels(len(trend_label))
    if len(find_run_starts(trend_label)) <= 2:
        trend_label = default_labels
    miss_scores = layout.low[layout.label != default_labels]
    if len(miss_scores) < 2:
        return None
    layout = layout.widen_intervals(
        estimate_zigzag_error(layout.low, miss_scores[0], miss_scores[-1], spec.precision)
    )
    spec, best = replace(spec, layout=layout, trend_label=trend_label), None
    for scale in scales:
        tail = _build_paired_tail(spec, threshold, layout.label != default_labels, scale)
        if tail and (best is None or tail.size < best.size):
            best = tail
        if best and best.size <= 2 * min_depth:
            break
    return best


def _build_paired_tail(
    spec: TailSpec, threshold: Threshold, is_miss: Bools, scale: HeightScale
) -> Tail | None:
    """Return the paired tail at `scale`, or None if no peaks cover the intervals in `is_miss`."""
    layout, eps = spec.layout, float(np.finfo(spec.precision).eps)
    label_boundaries = scale.label_boundaries
    # No line begins or ends further than this from the outermost misses.
    extent = layout.high[is_miss][-1] - layout.low[is_miss][0]
    lines, lift, start = [], None, -np.inf
    if threshold.split_index:
        left, right = layout.high[threshold.split_index - 1], layout.low[threshold.split_index]
        # The lifting line crosses the ceiling mid-gap, and is steep enough to stay in the gap.
        slope = -2.5 * max(scale.ceiling, scale.lift - scale.ceiling) / min(right - left, extent)
        cut_offset = compute_cut_offset(
            (right - left) / 2, left - layout.low[threshold.split_index - 1], eps
        )
        start = left / 2 + right / 2 + cut_offset - scale.ceiling / slope
        stop = start + scale.lift / slope
        side = _build_side(
            spec, is_miss, scale, slice(threshold.split_index), (-np.inf, stop), extent
        )
        peaks = choose_peaks(side._replace(absolute_error=2.5 * eps * (scale.lift + 2)))
        if peaks is None:
            return None
        if not len(peaks):  # The lift must follow a peak, so add one too low to reach a band.
            shallow_slope = scale.half_thickness / extent
            peaks = np.array([[stop - extent, shallow_slope], [stop, -shallow_slope]])
        lines += [peaks, [[start, slope]]]
        lift, label_boundaries = (
            (len(peaks), scale.lift),
            np.append(label_boundaries, scale.lift + label_boundaries),
        )
    side = _build_side(
        spec, is_miss, scale, slice(threshold.split_index, None), (start, np.inf), extent
    )
    if (peaks := choose_peaks(side._replace(label_boundaries=label_boundaries))) is None:
        return None
    zeros, slopes = np.concatenate([*lines, peaks]).T
    zigzag = build_narrow_zigzag(zeros, slopes, zeros[-1], spec.precision, lift=lift)

    reader = build_pleated_tail(label_boundaries, threshold.right_label, spec.precision)
    reader_depth = reader.size // 2
    kinds = np.where(slopes[:-1] > 0, "rise", "fall").tolist() + ["comb"] * (reader_depth - 1)
    spans = np.column_stack(
        [zigzag.hinges, np.where(slopes > 0, np.roll(zigzag.hinges, -1), zeros)]
    )
    spans = np.vstack([spans[:-1], np.tile([zigzag.hinges[0], zeros[-1]], (reader_depth, 1))])
    if lift and lift[0] < len(slopes) - 1:
        kinds[lift[0]], spans[lift[0], 0] = "lift", layout.low[0]
    return Tail(
        split_narrow_stacks(zigzag.weights, zigzag.biases)
        + reader.merge_readout(zigzag.readout, zigzag.offset),
        reader.output,
        _compute_crossings(zeros, slopes, label_boundaries, lift),
        threshold.right_label != bool(threshold.split_index),
        Steps([*kinds, "close"], spans),
        spec.trend_label,
    )


def _build_side(
    spec: TailSpec,
    is_miss: Bools,
    scale: HeightScale,
    interval_slice: slice,
    limits: tuple[float, float],
    extent: float,
) -> Side:
    """Return the `Side` for `interval_slice`, whose peaks must stay within the scores `limits`.

    `is_miss` covers all intervals. `extent` is the score distance between the outermost misses.
    """
    layout, eps = spec.layout, float(np.finfo(spec.precision).eps)
    low, high, is_miss = (
        layout.low[interval_slice],
        layout.high[interval_slice],
        is_miss[interval_slice],
    )
    miss_indices = np.flatnonzero(is_miss)
    starts, ends = low[miss_indices], high[miss_indices]
    outer = np.clip([starts[:1] - extent, ends[-1:] + extent], *limits).ravel()
    gaps = np.minimum(extent, np.append(low, limits[1]) - np.append(limits[0], high))
    rounding = np.median(ends - starts) if len(miss_indices) else 0.0
    # A run of the trend covers half of each adjacent gap, and an exception a small fraction.
    adjacent_gaps = gaps[np.stack([miss_indices, miss_indices + 1])]
    exception_padding = compute_exception_padding(
        adjacent_gaps, get_exception_fraction(spec.log_odds) * adjacent_gaps, extent, eps
    )
    padding = np.where(
        (layout.label == spec.trend_label)[interval_slice][miss_indices],
        adjacent_gaps / 2,
        exception_padding,
    )
    before, after = padding + compute_cut_offset(padding, rounding, eps)
    is_run_end = np.diff(miss_indices, append=-1) != 1
    return Side(
        low,
        high,
        is_miss,
        miss_indices,
        centre=starts / 2 + ends / 2,
        run_start=starts - before,
        run_end=ends + after,
        run_last=np.flatnonzero(is_run_end)[np.cumsum(is_run_end) - is_run_end],
        borders=np.concatenate([outer[:1], ends[:-1] / 2 + starts[1:] / 2, outer[1:]]),
        label_boundaries=scale.label_boundaries,
        heights=np.append(np.add(scale.bands, 4 * scale.half_thickness), scale.ceiling),
        relative_error=4 * eps,
        absolute_error=4 * eps,
        log_odds=spec.log_odds,
        scratch=np.empty((2, MAX_CANDIDATE_LINES, 2)),
    )


def _compute_crossings(
    zeros: Floats, slopes: Floats, label_boundaries: Floats, lift: tuple[int, float] | None
) -> Floats:
    """Return every score, ascending, at which a line crosses one of `label_boundaries`.

    This includes crossings between two rows of the same label.
    """
    floor, top = np.zeros(len(slopes)), np.zeros(len(slopes))
    rising = np.flatnonzero(slopes > 0)
    up, down = slopes[rising], -slopes[rising + 1]
    top[rising] = top[rising + 1] = (zeros[rising + 1] - zeros[rising]) * up * down / (up + down)
    if lift:
        floor[: lift[0]], top[lift[0]] = lift[1], lift[1]
    heights = label_boundaries - floor[:, None]
    crossed = (heights > 0) & (heights < top[:, None])
    return np.sort((zeros[:, None] + heights / slopes[:, None])[crossed])


def _estimate_search_size(
    miss_counts: Floats, error_budget: float, max_width: int | None
) -> Floats:
    # Each side rounds up to an integer number of peaks, which wastes 1.5 layers on average.
    return miss_counts - error_budget + 2 * (_READER_LAYERS + 1.5)


_LINE_CAPTION_TEMPLATE = (
    "The zigzag {} past the {{rows}} in the shaded stretch, aimed so that rows which go against "
    "their neighbours land in a thin band."
)
KIND: TailKind = TailKind(
    "paired",
    "paired tail",
    "Then a zigzag picks out the rows that go against the trend, two to a layer.",
    {
        "rise": Caption("A pleat upwards", "zigzag", _LINE_CAPTION_TEMPLATE.format("climbs")),
        "fall": Caption("A pleat downwards", "zigzag", _LINE_CAPTION_TEMPLATE.format("falls")),
        "lift": Caption(
            "Lift the finished rows",
            "zigzag",
            "Raises the {rows} dealt with so far out of the way, so that the bands below can be "
            "used again for the other label.",
        ),
        "comb": Caption(
            "Read the bands",
            "first",
            "A small zigzag over the heights themselves. It gathers the rows that landed in a "
            "band, so that one cut can part them from the rest.",
        ),
        "close": CLOSE_CAPTION,
    },
    _estimate_size,
    _build_tail,
    CostModel("misses", _estimate_search_size),
)

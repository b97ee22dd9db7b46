"""The block tail: about 2√h neurons in three layers for h cuts.

Input: the ascending cuts on a score s, the label below the first cut, and `max_width`.

Invariant: as in the pleated tail, a zigzag lies in a band exactly on every second run. Here one
layer computes many of its lines at once.

1. A layer of 2N - 1 *knots*, relu(s - t), divides the score into N sections.
2. Each of U units in the next layer is a different linear function on each section, and crosses
   zero once in each. Its ReLU therefore makes one corner of the zigzag per section. The units
   switch on along one section and off along the next. None switches on the *join*, the short line
   between two sections whose two corners the knots make, so the network has no additional cut.
3. Two neurons test whether the sum of the units lies in the band.

Cost: N(U + 2) - 1 lines take 2N + U + 2 neurons and O(NU) weights. Where one block would exceed
`max_width` = k, several are chained, for about 2h/k neurons. Large terms cancel in step 2, so the
rounding error grows with the block; `stepped` avoids that.
"""

from collections.abc import Sequence
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.tails.chain import chain_stages
from pleatnet.classifier.tails.cuts import compute_cuts, estimate_removed_cuts
from pleatnet.classifier.tails.pleat import CLOSE_CAPTION, find_inside_runs
from pleatnet.classifier.tails.tail import (
    MAX_PROOF_WORK,
    Caption,
    CostModel,
    Steps,
    Tail,
    TailKind,
    TailSpec,
    wrap_in_stacks,
)
from pleatnet.utils.arrays import Floats, Ints, Layer

_PROOF_WORK_PER_BLOCK = 200  # The overhead of proving one row through a block, in weights.
_MAX_HEIGHT_ERROR = (
    1e-3  # With more rounding error, the layers would disagree with the cuts on new rows.
)
_MAX_CUT_RETRIES, _MAX_WIDTH_RETRIES = 2, 2
_MAX_FAILED_INTERVALS = 30  # If the proof fails on more intervals, moving their cuts rarely helps.


class BlockShape(NamedTuple):
    """The section and unit counts of a block. With no units, the knots make every corner."""

    n_sections: int
    n_units: int  # Even, so that each unit makes only peaks or only valleys.

    @property
    def n_lines(self) -> int:
        return self.n_sections * (self.n_units + 2) - 1

    @property
    def size(self) -> int:
        return 2 * self.n_sections + self.n_units


class Lines(NamedTuple):
    """A zigzag that starts at score `origin`. Line j is ``slopes[j] * (s - centres[j]) + middle``.

    `centres` and `slopes` have shape (n_lines,).
    """

    origin: float
    centres: Floats
    slopes: Floats
    middle: float  # The height of the band's middle above the zigzag's floor.

    def compute_height(self, line: Ints, score: Floats) -> Floats:
        """Return the height at `score` of the lines with indices `line`, with broadcasting."""
        return self.slopes[line] * (score - self.centres[line]) + self.middle

    def compute_corners(self) -> Floats:
        """Return the scores at which consecutive lines intersect, of shape (n_lines - 1,)."""
        abs_slopes = np.abs(self.slopes)
        return self.centres[:-1] + np.diff(self.centres) * (
            abs_slopes[1:] / (abs_slopes[:-1] + abs_slopes[1:])
        )


def build_block_tail(cuts: Floats, first_positive: bool, max_width: int | None) -> Tail:
    """Return the tail whose prediction starts as `first_positive` and changes at each of `cuts`."""
    spans, first_inside, sign = find_inside_runs(cuts, first_positive)
    parts = _divide_into_blocks(len(spans), max_width)
    starts = np.cumsum([0, *(count for count, _ in parts)])
    centres, half_widths = spans.mean(axis=1), np.diff(spans)[:, 0] / 2
    slopes = np.where(np.arange(len(spans)) % 2, -1, 1) / half_widths
    # A block's last line must return to 0 before the next block's first line leaves it.
    later_starts = starts[1:-1]
    clearance = (spans[later_starts, 0] - spans[later_starts - 1, 1]) / (
        half_widths[later_starts] + half_widths[later_starts - 1]
    )
    middle = 1 + min(1.0, clearance.min(initial=2) / 2)

    blocks, kinds, layer_spans = [], [], []
    for start, (count, shape) in zip(starts, parts, strict=False):
        line_slice = slice(start, start + count)
        # If the first run is inside, the zigzag starts in the middle of the band.
        origin = centres[start] - (0 if first_inside and not start else middle * half_widths[start])
        blocks.append(
            _build_block_layers(
                Lines(origin, centres[line_slice], slopes[line_slice], middle), shape
            )
        )
        kinds += ["knots", "lines"] if shape else ["corners"]
        layer_spans += [(spans[start, 0], spans[line_slice][-1, 1])] * (2 if shape else 1)

    *layers, (readout, offset) = chain_stages(blocks)
    layers.append((np.outer([1, -1], readout), np.array([1, -1]) * (offset - middle)))
    steps = Steps([*kinds, "close"], np.array([*layer_spans, (spans[0, 0], spans[-1, 1])]))
    return Tail(
        wrap_in_stacks(layers), (np.array([-sign, -sign]), sign), cuts, first_positive, steps
    )


def build_interpolating_zigzag(
    positions: Floats, heights: Floats, clearance: float, one_layer: bool
) -> list[Layer]:
    """Return layers, the last linear, whose output is `heights` at the ascending `positions`.

    Both have shape (n_lines,), and the heights must be small relative to the spacing. Each position
    has its own line of slope ±1, and the first line starts at height ``-clearance``. With
    `one_layer`, knots make every corner; otherwise the smallest block does.
    """
    slopes = np.where(np.arange(len(positions)) % 2, -1.0, 1.0)
    cuts = positions - heights * slopes
    shape = None if one_layer else _divide_into_blocks(len(cuts), None)[0][1]
    *hidden, (readout, offset) = _build_block_layers(
        Lines(cuts[0] - clearance, cuts, slopes, clearance), shape
    )
    return [*hidden, (readout, offset - clearance)]


def _build_block_layers(lines: Lines, shape: BlockShape | None) -> list[Layer]:
    """Return the knot layer, the unit layer and the linear read-out that compute `lines`.

    If `shape` is None, there is no unit layer, and one knot per line.
    """
    if shape is None:
        first = np.ones((len(lines.slopes), 1)), -np.append(lines.origin, lines.compute_corners())
        start_height = lines.slopes[:1] * (lines.origin - lines.centres[0]) + lines.middle
        return [first, (np.diff(lines.slopes, prepend=0)[None], start_height)]
    n_sections, n_units = shape
    n_lines = len(lines.slopes)
    corners: Floats = np.full(n_sections * (n_units + 2), np.nan)
    corners[: n_lines - 1] = lines.compute_corners()
    if n_sections > 1 and np.isnan(corners[-n_units - 3]):  # The last knot has no corner to make.
        corners[-n_units - 3] = lines.centres[-1]
    bends: Floats = np.zeros(len(corners))
    bends[: n_lines - 1] = np.abs(np.diff(lines.slopes))
    corners, bends = corners.reshape(n_sections, -1), bends.reshape(n_sections, -1)[:, :n_units]
    knots = np.append(lines.origin, corners[:, n_units:].ravel()[:-2])
    ends = np.append(knots, knots[-1]).reshape(n_sections, 2)

    # All units are off after the last section, so no large terms cancel beyond the block.
    # A unit without a corner in that section switches off at the last knot.
    rising = (n_sections - np.arange(n_sections)) % 2 == 0
    hinges = np.where(bends > 0, corners[:, :n_units], knots[-1])
    slopes = np.where(bends > 0, bends, abs(lines.slopes[-1])) * np.where(rising, 1, -1)[:, None]
    values = slopes[:, None] * (ends[:, :, None] - hinges[:, None])
    for section in range(1, n_sections):
        for same_parity in (np.arange(0, n_units, 2), np.arange(1, n_units, 2)):
            # Match units to corners by value, so that they change little across the join.
            order = np.empty_like(same_parity)
            order[np.argsort(values[section - 1, 1, same_parity])] = same_parity[
                np.argsort(values[section, 0, same_parity])
            ]
            values[section][:, same_parity] = values[section][:, order]
            slopes[section, same_parity] = slopes[section, order]

    # The first unit is always on. It computes the line that remains where all others are off.
    base_lines = np.minimum(np.arange(n_sections) * (n_units + 2) + n_units * ~rising, n_lines - 1)
    base = lines.compute_height(base_lines[:, None], ends)
    lift = 2 * np.maximum(0.0, -base.min())
    values = np.dstack([base + lift, values]).reshape(2 * n_sections, -1)[:-1]
    segment_slopes = np.empty_like(values)
    segment_slopes[::2] = np.column_stack([lines.slopes[base_lines], slopes])
    segment_slopes[1::2] = (values[2::2] - values[1::2]) / (knots[2::2] - knots[1::2])[:, None]
    signs = np.where(np.arange(n_units + 1) % 2, -1.0, 1.0)
    return [
        (np.ones((len(knots), 1)), -knots),
        (np.diff(segment_slopes, axis=0, prepend=0).T, values[0]),
        (signs[None], np.array([-lift])),
    ]


def _find_smallest_shape(n_lines: int, max_sections: int, max_units: int) -> BlockShape | None:
    """Return the shape of fewest neurons that holds `n_lines`, or None if the limits allow none."""
    unit_counts = range(0, min(max_units, 4 * isqrt(n_lines) + 2) + 1, 2)
    shapes = [BlockShape(ceil((n_lines + 1) / (units + 2)), units) for units in unit_counts]
    fitting = [shape for shape in shapes if shape.n_sections <= max_sections]
    return min(fitting, key=lambda shape: (shape.size, shape.n_sections), default=None)


def _divide_into_blocks(n_lines: int, max_width: int | None) -> list[tuple[int, BlockShape | None]]:
    """Return each block's line count and shape, or [] if no block fits `max_width`.

    A shape of None means a single layer of knots.
    """
    width = max_width or n_lines + 2
    single = _find_smallest_shape(n_lines, (width + 1) // 2, width - 1)
    if n_lines <= min(width, single.size if single else n_lines):
        return [(n_lines, None)]
    if single or width < 4:
        return [(n_lines, single)] if single else []
    full = BlockShape(width // 2, width // 2 * 2 - 2)
    n_full_blocks, remainder = divmod(
        n_lines - 1, full.n_lines - 1
    )  # All but the last end on a falling line.
    return [(full.n_lines - 1, full)] * n_full_blocks + [
        (remainder + 1, _find_smallest_shape(remainder + 1, *full))
    ]


def _estimate_size(spec: TailSpec) -> float:
    """Return the neuron count; infinity if no block applies or the proof would cost too much."""
    n_lines = (spec.alternations + 1) // 2
    parts = _divide_into_blocks(n_lines, spec.max_width) if n_lines > 2 else []
    if (
        not parts
        or (2 * n_lines + _PROOF_WORK_PER_BLOCK * len(parts)) * spec.n_rows > MAX_PROOF_WORK
    ):
        return np.inf
    return sum(shape.size if shape else count for count, shape in parts) + 2 * len(parts)


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    """Return the next attempt: first moved cuts, then narrower blocks, which round less."""
    cuts, width = compute_cuts(spec, failures[:_MAX_CUT_RETRIES], wide=True), spec.max_width
    if cuts is None or any(
        len(failed_indices) > _MAX_FAILED_INTERVALS for failed_indices in failures
    ):
        return None
    if n_width_retries := len(failures[_MAX_CUT_RETRIES:]):
        width = int((width or 0) * 0.75**n_width_retries)
        if n_width_retries > _MAX_WIDTH_RETRIES or width < 4:
            return None
    tail = build_block_tail(cuts, spec.first_positive, width)
    # For an integer score, the proof covers new rows too.
    is_accurate = (
        spec.integer_score
        or np.finfo(spec.precision).eps * _bound_cancelling_terms(tail) < _MAX_HEIGHT_ERROR
    )
    return tail if is_accurate else None


def _bound_cancelling_terms(tail: Tail) -> float:
    """Bound the total magnitude of the terms that cancel in a block. The band's height is 2."""
    steps = zip(tail.steps.kinds[:-1], tail.steps.spans, tail.stacks[1:], strict=False)
    return max(
        float(np.abs(weights).sum() * (end - start))
        for kind, (start, end), (weights, _) in steps
        if kind != "lines"
    )


def _estimate_search_size(cuts: Floats, error_budget: float, max_width: int | None) -> Floats:
    cuts = np.maximum(cuts - estimate_removed_cuts(cuts, error_budget), 0)
    size = np.minimum(cuts / 2 + 2, 2 * np.sqrt(cuts + 2) + 0.5)
    if max_width is None:
        return size
    width = max_width // 2 * 2
    if width == 2:
        return cuts + np.inf
    chained_size = cuts * (2 * width / (width**2 - 4)) + width / 2  # The last block is rarely full.
    return np.where(cuts < width**2, size, chained_size)


KIND: TailKind = TailKind(
    "block",
    "block tail",
    "Then a few wide layers pleat that line in many places at once.",
    {
        "corners": Caption(
            "Every corner at once",
            "each",
            "Each neuron switches on at one corner of a zigzag. Together they cross the band once "
            "for every second run among these {rows}.",
        ),
        "knots": Caption(
            "Divide the line",
            "each",
            "Each neuron switches on at its own place among these {rows}. That divides the score "
            "into sections, which the next layer can treat differently.",
        ),
        "lines": Caption(
            "A corner in every section",
            "each",
            "Each neuron switches on or off once in every section, and makes one corner of the "
            "zigzag there. Their sum crosses the band once for every second run of these {rows}.",
        ),
        "close": CLOSE_CAPTION,
    },
    _estimate_size,
    _build_tail,
    CostModel("cuts", _estimate_search_size),
)

"""The stepped tail: 2√h + about 3.5·h^¼ neurons in four layers for h cuts, with local rounding.

Input: the ascending cuts on a score, the label below the first cut, and `max_width`.

Invariant: the output is a zigzag of slope ±1 that changes sign at every cut. Unlike in the block
tail, no steep line magnifies the rounding error.

The cuts are divided into sections, which meet at cuts. One gate per section would cost as many
neurons as layer 3, so the sections are grouped into *zones* that share their gates.

1. The first layer measures the distance to each zone border, on both sides.
2. The second gives the distance outside each zone, and the *gates*. Each gate switches once in
   every zone, at the start of a section.
3. The third has one *cell* per section, exactly 0 or 1. Together they identify the row's section.
4. The fourth looks up that section's corners from the cells, and computes the zigzag.

Cost: O(h) weights. Where one stage would exceed `max_width`, several are chained.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.tails.chain import chain_stages
from pleatnet.classifier.tails.cuts import compute_cuts
from pleatnet.classifier.tails.tail import (
    MAX_PROOF_WORK,
    Caption,
    Steps,
    Tail,
    TailKind,
    TailSpec,
    wrap_in_stacks,
)
from pleatnet.utils.arrays import Floats, Ints, Layer, Precision

_MIN_CHAIN_WIDTH = 7  # A narrower chain is no smaller than a pleated tail.
_PROOF_WORK_PER_UNIT = 16  # The cost of proving one row through a unit, in weights.


class SteppedShape(NamedTuple):
    """The dimensions of one stage. Each section has `n_corners` cuts inside it."""

    n_sections: int
    sections_per_zone: int
    n_corners: int  # Odd, so that every section starts with the same label.

    @property
    def n_zones(self) -> int:
        return ceil(self.n_sections / self.sections_per_zone)

    @property
    def widths(self) -> list[int]:
        """The widths of the four layers. The first three include a unit that carries the score."""
        return [
            2 * self.n_zones - 1,
            self.n_zones + self.sections_per_zone,
            self.n_sections + 1,
            self.n_corners,
        ]


def build_stepped_tail(
    cuts: Floats, first_positive: bool, precision: Precision, max_width: int | None
) -> Tail:
    """Return the tail whose prediction starts as `first_positive` and changes at each of `cuts`."""
    counts, shapes = zip(*_divide_into_stages(len(cuts), max_width), strict=True)
    starts = np.cumsum(counts[:-1], dtype=int)
    # A stage's zigzag must return to 0 before the next stage's zigzag leaves it.
    spacing = (np.diff(cuts)[starts - 1] / 2).min(initial=(cuts[-1] - cuts[0]) / len(cuts))
    stage_cuts = np.split(cuts, starts)
    stages = [
        _build_stage_layers(*stage_arguments, spacing, precision)
        for stage_arguments in zip(stage_cuts, shapes, strict=True)
    ]
    *layers, (readout, offset) = chain_stages(stages)
    sign = -1.0 if first_positive else 1.0
    output = sign * readout[0], sign * (offset[0] - spacing)
    spans = np.repeat([part[[0, -1]] for part in stage_cuts], 4, axis=0)
    steps = Steps(["zones", "gates", "cells", "corners"] * len(stage_cuts), spans)
    return Tail(wrap_in_stacks(layers), output, cuts, first_positive, steps)


def build_interpolating_zigzag(
    positions: Floats, heights: Floats, gap: float, precision: Precision
) -> list[Layer]:
    """Return layers, the last linear, whose output is `heights` at the ascending `positions`.

    The arguments are as for `block.build_interpolating_zigzag`. The output jumps between sections,
    less than `gap` above the last position of each section.
    """
    count = len(positions)
    shape = find_smallest_shape(count + isqrt(count), None)
    assert shape
    shape = shape._replace(n_sections=ceil(count / shape.n_corners))
    n_padding = shape.n_sections * shape.n_corners - count
    corner_index = (np.arange(count) + n_padding) % shape.n_corners
    section_starts = np.flatnonzero(corner_index[1:] == 0) + 1
    cuts = positions - heights * np.where((corner_index + n_padding) % 2, -1, 1)
    cuts = np.insert(cuts, section_starts, positions[section_starts - 1] + 0.75 * gap)
    spacing = (cuts[-1] - cuts[0]) / len(cuts)
    *hidden, (readout, offset) = _build_stage_layers(cuts, shape, spacing, precision)
    return [*hidden, (readout, offset - spacing)]


def _build_stage_layers(
    cuts: Floats, shape: SteppedShape, spacing: float, precision: Precision
) -> list[Layer]:
    """Return four layers and a linear read-out that starts at 0 and crosses `spacing` at `cuts`."""
    origin = cuts[0] - spacing
    # Pad the first section with cuts below the origin, which the carried score never reaches.
    n_padding = shape.n_sections * (shape.n_corners + 1) - 1 - len(cuts)
    grouped = np.concatenate([origin - spacing * np.arange(n_padding, 0, -1), cuts, [np.inf]])
    grouped = grouped.reshape(shape.n_sections, -1)
    inner, section_starts = grouped[:, :-1] - origin, np.append(-np.inf, grouped[:-1, -1])
    corners = np.column_stack([inner[:, 0] - spacing, inner[:, :-1] / 2 + inner[:, 1:] / 2])

    borders = section_starts[shape.sections_per_zone :: shape.sections_per_zone]
    sides = np.concatenate([[1.0], np.ones(len(borders)), -np.ones(len(borders))])
    zone_layer = sides[:, None], -sides * np.concatenate([[origin], borders, borders])
    # A cell falls from 1 to 0 within the rounding error of the cut that ends its section.
    cell_slope = 1 / (float(np.finfo(precision).eps) * (cuts[-1] - origin))
    cells, corner_increments = _build_cell_layer(shape, corners, cell_slope)
    corner_layer = (
        np.column_stack([np.ones(shape.n_corners), -corner_increments.T]),
        np.zeros(shape.n_corners),
    )

    sign = -1.0 if n_padding % 2 else 1.0
    readout = sign * np.append(1.0, np.where(np.arange(1, shape.n_corners) % 2, -2, 2))
    offset = np.array([(1 - sign) * spacing])
    return [
        zone_layer,
        _build_gate_layer(shape, section_starts),
        cells,
        corner_layer,
        (readout[None], offset),
    ]


def _get_gate_index(shape: SteppedShape, section: Ints) -> Ints:
    """Return the index of the gate that switches at the start of each `section`.

    Every second zone uses the gates in reverse order; otherwise their slopes would grow from zone
    to zone.
    """
    zone, index_in_zone = np.divmod(section, shape.sections_per_zone)
    return np.where(zone % 2, shape.sections_per_zone - index_in_zone, index_in_zone) - 1


def _build_gate_layer(shape: SteppedShape, section_starts: Floats) -> Layer:
    """Return layer 2, whose units are the score, the distance outside each zone, and the gates.

    `section_starts` has shape (n_sections,) and is in score units.
    """
    n_zones, n_gates = shape.n_zones, shape.sections_per_zone - 1
    borders = section_starts[shape.sections_per_zone :: shape.sections_per_zone]
    gated = np.flatnonzero(np.arange(shape.n_sections) % shape.sections_per_zone)
    zeros = np.full((n_zones, n_gates), np.inf)  # The last zone may leave some gates unused.
    zeros[gated // shape.sections_per_zone, _get_gate_index(shape, gated)] = section_starts[gated]
    slopes = np.ones((n_zones, n_gates))
    for zone, border in enumerate(borders):
        slopes[zone + 1] = slopes[zone] * (zeros[zone] - border) / (zeros[zone + 1] - border)
    slopes /= np.abs(slopes).min(axis=0, where=slopes != 0, initial=1)

    weights, biases = (
        np.zeros((1 + n_zones + n_gates, 2 * n_zones - 1)),
        np.zeros(1 + n_zones + n_gates),
    )
    weights[0, 0] = 1
    weights[1:n_zones, 1:n_zones] = weights[2 : n_zones + 1, n_zones:] = np.eye(n_zones - 1)
    weights[1 + n_zones :, 1:n_zones] = np.diff(slopes[1:], axis=0, prepend=0).T
    weights[1 + n_zones :, n_zones] = -slopes[0]
    biases[1 + n_zones :] = slopes[0] * (borders[0] - zeros[0])
    return weights, biases


def _build_cell_layer(
    shape: SteppedShape, corners: Floats, cell_slope: float
) -> tuple[Layer, Floats]:
    """Return layer 3, and what each cell adds to the corner positions while it is 1.

    `corners` and the increments have shape (n_sections, n_corners). A zone's first cell is 1
    throughout the zone. Every other cell is 1 on one side of its section's start: below it in even
    zones, and above it in odd zones.
    """
    section = np.arange(shape.n_sections)
    zone, index_in_zone = np.divmod(section, shape.sections_per_zone)
    gated = np.flatnonzero(index_in_zone)
    weights = np.zeros((1 + shape.n_sections, shape.n_zones + shape.sections_per_zone))
    weights[0, 0] = 1
    weights[1 + section, 1 + zone] = -cell_slope
    weights[1 + gated, 1 + shape.n_zones + _get_gate_index(shape, gated)] = -cell_slope

    is_even_zone = zone % 2 == 0
    zone_end = np.minimum(section + shape.sections_per_zone, shape.n_sections) - 1
    corner_increments = corners[np.where(is_even_zone, zone_end, section)]
    corner_increments[gated] = (corners[gated] - corners[gated - 1]) * np.where(
        is_even_zone[gated], -1, 1
    )[:, None]
    return (weights, np.append(0.0, np.ones(shape.n_sections))), corner_increments


@lru_cache
def find_smallest_shape(n_cuts: int, max_width: int | None) -> SteppedShape | None:
    """Return the smallest shape of at least two zones for `n_cuts`, or None if none fits."""
    shapes = [
        SteppedShape(sections, ceil(sections / zones), corners)
        for corners in range(isqrt(n_cuts) // 4 * 2 + 1, 2 * isqrt(n_cuts) + 2, 2)
        if (sections := ceil((n_cuts + 1) / (corners + 1))) >= 4
        for zones in range(2, isqrt(sections) + 1)
    ]
    fitting = [shape for shape in shapes if max(shape.widths) <= (max_width or np.inf)]
    return min(fitting, key=lambda shape: sum(shape.widths), default=None)


def _divide_into_stages(n_cuts: int, max_width: int | None) -> list[tuple[int, SteppedShape]]:
    """Return each stage's cut count and shape, or [] if none fits. Only the last can be odd."""
    width = max_width or n_cuts
    if n_cuts < width**2 and (single := find_smallest_shape(n_cuts, max_width)):
        return [(n_cuts, single)]
    if max_width is None or width < _MIN_CHAIN_WIDTH:
        return []
    n_stages = ceil(n_cuts / ((width - 2) * (width // 2 * 2) - 2))
    starts = 2 * (np.arange(n_stages) * ceil(n_cuts / 2) // n_stages)
    counts = np.diff(starts, append=n_cuts).tolist()
    parts = [(count, shape) for count in counts if (shape := find_smallest_shape(count, width - 1))]
    return parts if len(parts) == n_stages else []


def _estimate_size(spec: TailSpec) -> float:
    parts = _divide_into_stages(spec.alternations, spec.max_width)
    size = sum(sum(shape.widths) for _, shape in parts) + 4 * (len(parts) - 1)
    too_slow = len(parts) > 1 and _PROOF_WORK_PER_UNIT * size * spec.n_rows > MAX_PROOF_WORK
    return np.inf if too_slow or not parts else size


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    """Return the next attempt after `failures`, or None if none is left or no stages fit."""
    cuts = compute_cuts(spec, failures, wide=True)
    if cuts is None or not _divide_into_stages(len(cuts), spec.max_width):
        return None
    return build_stepped_tail(cuts, spec.first_positive, spec.precision, spec.max_width)


KIND: TailKind = TailKind(
    "stepped",
    "stepped block tail",
    "Then four wide layers find a row's part of that line and look up its answer.",
    {
        "zones": Caption(
            "Divide the line",
            "each",
            "Each neuron measures how far a row lies beyond one border. That divides the scores of "
            "these {rows} into a few zones.",
        ),
        "gates": Caption(
            "Divide every zone",
            "each",
            "Each gate opens or closes once in every zone, so a few gates mark out many sections.",
        ),
        "cells": Caption(
            "Name the section",
            "each",
            "Each cell is 1 where one zone and one gate agree, and 0 elsewhere. Together they say "
            "which section a row is in.",
        ),
        "corners": Caption(
            "Look up the corners",
            "each",
            "The cells move each neuron's hinge to a place of its own in the row's section. The "
            "neurons add up to a zigzag that crosses zero wherever the label changes.",
        ),
    },
    _estimate_size,
    _build_tail,
)

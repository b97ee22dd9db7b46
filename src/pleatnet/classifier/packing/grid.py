"""Grids: points that fill so much of their ranges that every cell can be evaluated.

`ranges` is shaped (inputs, 2), and holds each input's inclusive minimum and maximum. A cell is one
combination of inputs, and its index is its row-major position.
"""

import math
from collections.abc import Iterator

import numpy as np

from pleatnet.classifier.packing.key_list import MAX_TERM_BITS
from pleatnet.classifier.packing.logits import CHUNK_POINTS, compute_logits
from pleatnet.lookup.encoder.ribbon import SEED_STEP
from pleatnet.network import Network
from pleatnet.tables.integer_ranges import compute_default_ranges
from pleatnet.utils.arrays import Floats, Ints

_MAX_CELLS = SEED_STEP  # With more, two cells would share the seed of a ribbon query.
_MAX_CELLS_PER_POINT = 16
_MIN_POINTS = 256  # Fewer may fill their bounding box by chance.


def count_cells(ranges: Ints) -> int:
    return math.prod(_compute_shape(ranges).tolist())


def compute_strides(ranges: Ints) -> Ints:
    """Return by how much a step of each input changes the cell index, shaped (inputs,)."""
    return count_cells(ranges) // _compute_shape(ranges).cumprod()


def is_grid(n_points: int, ranges: Ints) -> bool:
    """Return whether `n_points` distinct points within `ranges` count as a grid."""
    max_cells = min(_MAX_CELLS, _MAX_CELLS_PER_POINT * n_points)
    if n_points < _MIN_POINTS or count_cells(ranges) > max_cells:
        return False
    # The cell index is the tail's key, whose terms must stay exact.
    return np.abs(ranges).max(axis=1) @ compute_strides(ranges).astype(float) < 2**MAX_TERM_BITS


def choose_input_ranges(X: Floats) -> Ints:
    """Return the ranges that a model of `X` accepts: a grid's bounding box, or else wider ones."""
    bounding_box = np.column_stack([X.min(axis=0), X.max(axis=0)]).astype(np.int64)
    return bounding_box if is_grid(len(X), bounding_box) else compute_default_ranges(X)


def iterate_cell_logits(
    front: Network, ranges: Ints, cell_indices: Ints
) -> Iterator[tuple[slice, Floats]]:
    """Yield each slice of `cell_indices`, and its logits, shaped (cells, classes)."""
    shape, strides = _compute_shape(ranges), compute_strides(ranges)
    for start in range(0, len(cell_indices), CHUNK_POINTS):
        chunk = slice(start, start + CHUNK_POINTS)
        points = cell_indices[chunk, None] // strides % shape + ranges[:, 0]
        yield chunk, compute_logits(front, points)


def _compute_shape(ranges: Ints) -> Ints:
    return ranges[:, 1] - ranges[:, 0] + 1

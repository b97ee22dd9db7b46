"""Locating cells that have no entry but get a label, so that a report can name them.

The proof only counts these cells, and does not depend on this module. Every cell found here is
such a cell, but the search is incomplete in a box of more than `_MAX_CANDIDATES` cells.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.program import Program

_MAX_CANDIDATES = 1 << 26
_CHUNK_CELLS = 1 << 17


def find_extra_cells(
    program: Program, iterate_entries: Callable[[], Iterable[NDArray]], max_count: int
) -> list[tuple[int, ...]]:
    """Return the sorted offsets of up to `max_count` cells without an entry that get a label.

    `iterate_entries` yields chunks of the offsets of the entries in range, shaped (entries, axes).
    A box that is too large to enumerate is searched only in the cells adjacent to an entry.
    """
    sizes = program.layout.axis_sizes
    entry_keys = np.concatenate([_compute_keys(chunk, sizes) for chunk in iterate_entries()])
    entry_keys.sort()
    if math.prod(sizes) <= _MAX_CANDIDATES:
        chunks = _iterate_all_cells(sizes)
    else:
        chunks = _iterate_adjacent_cells(iterate_entries(), len(sizes))
    cells, candidate_count = set[tuple[int, ...]](), 0
    for candidates in chunks:
        keys = _compute_keys(candidates, sizes)
        is_entry = entry_keys.searchsorted(keys, "left") < entry_keys.searchsorted(keys, "right")
        empty_cells = candidates[~is_entry]
        extra_cells = empty_cells[decode_answers(program, empty_cells) >= 0]
        cells.update(map(tuple, extra_cells[:max_count].tolist()))
        candidate_count += len(candidates)
        if len(cells) >= max_count or candidate_count >= _MAX_CANDIDATES:
            break
    return sorted(cells)[:max_count]


def _compute_keys(offsets: NDArray, sizes: tuple[int, ...]) -> NDArray[np.uint64]:
    """Return each cell's mixed-radix index modulo 2**64. A collision can only hide a cell."""
    keys = np.zeros(len(offsets), np.uint64)
    for column, size in zip(offsets.T, sizes, strict=True):
        # An odd radix is invertible modulo 2**64, so no axis is shifted out of the key.
        keys = keys * np.uint64(size | 1) + column.astype(np.uint64)
    return keys


def _iterate_all_cells(sizes: tuple[int, ...]) -> Iterator[NDArray]:
    cell_count = math.prod(sizes)
    for start in range(0, cell_count, _CHUNK_CELLS):
        indices = np.arange(start, min(start + _CHUNK_CELLS, cell_count))
        offsets = np.empty((len(indices), len(sizes)), np.int32)
        # `np.unravel_index` limits the number of axes to 64.
        for axis in reversed(range(len(sizes))):
            indices, offsets[:, axis] = np.divmod(indices, sizes[axis])
        yield offsets


def _iterate_adjacent_cells(entry_chunks: Iterable[NDArray], axis_count: int) -> Iterator[NDArray]:
    """Yield the cells one step from an entry along one axis. Some are out of range."""
    for offsets in entry_chunks:
        for step, sign in product(np.eye(axis_count, dtype=np.int32), (-1, 1)):
            yield offsets + sign * step

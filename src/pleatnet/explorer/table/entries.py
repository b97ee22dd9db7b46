"""Encode what a table holds and its program lacks: the entries' cells and their allowed labels.

Each cell has an *entry code*. `_IMPLIED` means that the program's answer describes the cell: there
is no entry if the answer is -1, and otherwise the answer is the only allowed label. A correct table
of single labels therefore deflates to almost nothing. `_NO_ENTRY` marks an answered cell without an
entry, and `_FIRST_SET + k` an entry that allows the label set k.

A dense table stores a code for every cell, and a sparse one stores its states, each with a code.
Both are row-major, in separately deflated chunks, so a prefix can be kept if the whole is too
large. web/data/entries.js reads the result.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.explorer.page import deflate_bytes
from pleatnet.lookup.chunks import iterate_slices
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.table import LookupTable
from pleatnet.lookup.verification import align_entries, match_labels
from pleatnet.utils.arrays import Bools

_IMPLIED, _NO_ENTRY, _FIRST_SET = range(3)
_CHUNK_LENGTH = 1 << 16
_MAX_CELLS_PER_ENTRY = 64  # Above this ratio, states are listed.
_MAX_INFLATED_BYTES = 1 << 27  # Limits the browser's memory.


class CheckedEntries(NamedTuple):
    """The entries that lie in the program's range, in row-major order of the program's axes."""

    columns: list[NDArray]  # The offsets on each axis, each shaped (entries,).
    codes: NDArray  # The entry codes, shaped (entries,).
    is_wrong: Bools  # Shaped (entries,).

    def get_offsets(self, indices: Any) -> NDArray:
        """Return the offsets of the entries at `indices`, with the axes as the last dimension."""
        return np.stack([column[indices] for column in self.columns], axis=-1).astype(np.int64)


def check_entries(compressed: CompressedTable, table: LookupTable) -> CheckedEntries:
    """Decode every entry of `table` that is in range, and compare its answer with its set."""
    table_labels = np.append(match_labels(compressed.classes_, table.classes), -1)
    is_single_label = table.allowed.sum(axis=1) == 1
    offset_dtypes = [np.min_scalar_type(size - 1) for size in compressed.shape]
    code_dtype = np.min_scalar_type(_FIRST_SET + len(table.allowed))
    chunks = []
    for entries, offsets, is_in_range in align_entries(compressed.axes, table):
        offsets, set_indices = offsets[is_in_range], entries.set_indices[is_in_range]
        labels = table_labels[decode_answers(compressed.program, offsets)]
        is_right = (labels >= 0) & table.allowed[set_indices, labels]
        is_implied = is_right & is_single_label[set_indices]
        codes = np.where(is_implied, _IMPLIED, _FIRST_SET + set_indices).astype(code_dtype)
        chunks.append([*map(np.astype, offsets.T, offset_dtypes, strict=True), codes, ~is_right])
    arrays = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
    if not _is_row_major(arrays[:-2]):  # The table may order its axes or their values differently.
        order = np.lexsort(arrays[:-2][::-1])
        arrays = [array[order] for array in arrays]
    return CheckedEntries(arrays[:-2], arrays[-2], arrays[-1])


def encode_entries(
    entries: CheckedEntries,
    allowed: Bools,
    shape: tuple[int, ...],
    are_empty_cells_implied: bool,
    max_length: int,
) -> dict[str, Any] | None:
    """Return the payload of `entries` in about `max_length` characters, or None if none fits.

    `allowed` is the table's. `are_empty_cells_implied` says that the program answers -1 for every
    cell without an entry. If the whole does not fit, the label sets of correct entries are dropped
    first, and then the last chunks.
    """
    candidates = [(True, entries.codes)]
    if entries.codes[~entries.is_wrong].any():
        candidates.append((False, entries.codes * entries.is_wrong))
    payload = None
    for has_all_sets, codes in candidates:
        is_set_used = np.zeros(_FIRST_SET + len(allowed), bool)
        is_set_used[:_FIRST_SET] = is_set_used[codes] = True
        used_sets = allowed[is_set_used[_FIRST_SET:]]
        code_dtype = np.min_scalar_type(_FIRST_SET + len(used_sets))
        codes = (np.cumsum(is_set_used) - 1).astype(code_dtype)[codes]
        sets = deflate_bytes(np.packbits(used_sets, axis=1, bitorder="little").tobytes())
        max_cell_count = min(_MAX_CELLS_PER_ENTRY * len(codes), _MAX_INFLATED_BYTES)
        is_list = math.prod(shape) > max_cell_count
        if is_list:
            arrays = [codes, *entries.columns]
        else:
            empty_code = _IMPLIED if are_empty_cells_implied else _NO_ENTRY
            arrays = [np.full(math.prod(shape), empty_code, code_dtype)]
            arrays[0][_compute_cell_indices(entries.columns, shape)] = codes
        chunks = list(_iterate_deflated_chunks(arrays, max_length - len(sets)))
        if chunks:
            payload = {
                "isList": is_list,
                "hasAllSets": has_all_sets,
                "sets": sets,
                "itemSizes": [array.itemsize for array in arrays],
                "chunks": chunks,
                "chunkLength": _CHUNK_LENGTH,
                "storedCount": min(len(chunks) * _CHUNK_LENGTH, len(arrays[0])),
                "totalCount": len(arrays[0]),
            }
            if payload["storedCount"] == payload["totalCount"]:
                break
    return payload


def _iterate_deflated_chunks(arrays: list[NDArray], max_length: int) -> Iterator[list[str]]:
    """Yield each chunk of `arrays`, deflated, while the total is within `max_length` characters.

    The arrays after the first are offsets, which are stored as wrapping differences.
    """
    max_count = _MAX_INFLATED_BYTES // sum(array.itemsize for array in arrays)
    max_count -= max_count % _CHUNK_LENGTH
    for chunk in iterate_slices(min(len(arrays[0]), max_count), _CHUNK_LENGTH):
        codes, *columns = (array[chunk] for array in arrays)
        differences = [np.diff(column, prepend=column.dtype.type(0)) for column in columns]
        texts = [
            deflate_bytes(part.astype(part.dtype.newbyteorder("<")).tobytes())
            for part in (codes, *differences)
        ]
        max_length -= sum(len(text) + len('"",') for text in texts)
        if max_length < 0:
            return
        yield texts


def _compute_cell_indices(columns: list[NDArray], shape: tuple[int, ...]) -> NDArray[np.uint32]:
    """Return the row-major index of each state. `np.ravel_multi_index` cannot take 64 axes."""
    indices = np.zeros(len(columns[0]), np.uint32)
    for column, size in zip(columns, shape, strict=True):
        indices = indices * np.uint32(size) + column
    return indices


def _is_row_major(columns: list[NDArray]) -> bool:
    """Return whether the states in `columns` ascend lexicographically."""
    is_tied = np.ones(len(columns[0][1:]), bool)
    for column in columns:
        if (is_tied & (column[1:] < column[:-1])).any():
            return False
        is_tied &= column[1:] == column[:-1]
    return True

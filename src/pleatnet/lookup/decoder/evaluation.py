"""Looking up given cells: one kernel finds their leaves, then each kind of leaf is evaluated."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PleatnetError
from pleatnet.lookup.decoder.blocks import decode_block_codes
from pleatnet.lookup.decoder.kernels import find_leaves
from pleatnet.lookup.decoder.tree import Tree, parse_tree
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Program
from pleatnet.utils.arrays import Ints

_CHUNK_CELLS = 1 << 17


def decode_answers(program: Program, offsets: NDArray) -> Ints:
    """Return what the header answers for each cell: a label index, or -1.

    `offsets` holds integers, shaped (cells, axes), that count from `layout.first_inputs`. A cell
    outside the program's range gets -1.
    """
    answers = np.full(len(offsets), -1)
    tree = parse_tree(program)
    for rows, chunk_offsets in _iterate_valid_cells(tree, offsets):
        answers[rows] = _decode_codes(tree, chunk_offsets) - program.layout.has_empty_code
    return answers


def count_events(program: Program, offsets: NDArray) -> Ints:
    """Return how often each `Event` occurs in each cell's lookup, shaped (cells, len(Event))."""
    events = np.zeros((len(offsets), len(Event)), np.int64)
    tree = parse_tree(program)
    for rows, chunk_offsets in _iterate_valid_cells(tree, offsets):
        chunk_events = np.zeros((len(rows), len(Event)), np.int64)
        _decode_codes(tree, chunk_offsets, chunk_events)
        events[rows] = chunk_events
    events[:, Event.LOOKUP] = 1
    return events


def _iterate_valid_cells(tree: Tree, offsets: NDArray) -> Iterator[tuple[Ints, NDArray[np.int32]]]:
    """Yield the indices of the rows of `offsets` that are in range, and a copy of those rows."""
    offsets, axis_sizes = np.asarray(offsets), tree.reader.layout.axis_sizes
    if offsets.shape[1:] != (len(axis_sizes),) or offsets.dtype.kind not in "iu":
        raise PleatnetError(
            f"`offsets` must be integers of shape (cells, {len(axis_sizes)}), got {offsets.dtype} "
            f"of shape {offsets.shape}."
        )
    for start in range(0, len(offsets), _CHUNK_CELLS):
        chunk = offsets[start : start + _CHUNK_CELLS]
        is_valid = np.ones(len(chunk), bool)
        for column, size in zip(chunk.T, axis_sizes, strict=True):
            is_valid &= (column >= 0) & (column < size)
        rows = np.flatnonzero(is_valid)
        yield start + rows, np.ascontiguousarray(chunk.take(rows, axis=0), np.int32)


def _decode_codes(tree: Tree, offsets: NDArray[np.int32], events: Ints | None = None) -> Ints:
    """Return the codes at `offsets`, which is overwritten, and add to `events` if it is given."""
    axis_sizes = np.array(tree.reader.layout.axis_sizes, np.int64)
    leaves, cell_indices = np.empty(len(offsets), np.int64), np.empty(len(offsets), np.int64)
    path_counts = np.zeros((len(offsets), Event.REFERENCE + 1), np.int32)
    find_leaves(
        tree.nodes, axis_sizes, axis_sizes.copy(), offsets, leaves, cell_indices, path_counts
    )
    leaf_events, leaf_values = tree.nodes[leaves, 0], tree.nodes[leaves, 1]
    codes = leaf_values.astype(np.int64)  # These are final for constants.

    block_rows = np.flatnonzero((leaf_events == Event.BLOCK) | (leaf_events == Event.PALETTE))
    codes[block_rows] = decode_block_codes(
        tree.reader, tree.blocks, leaf_values[block_rows], cell_indices[block_rows]
    )
    if events is not None:
        events[:, : path_counts.shape[1]] = path_counts
        events[block_rows, Event.BLOCK] = 1
        for event in (Event.CONSTANT, Event.PALETTE):
            events[:, event] = leaf_events == event

    for index, rows in _group_rows(leaf_values, np.flatnonzero(leaf_events == Event.STAGED)):
        codes[rows] = tree.staged_tables[index].decode_codes(offsets[rows])
        if events is not None:
            events[rows] += tree.staged_tables[index].count_events()

    for index, rows in _group_rows(leaf_values, np.flatnonzero(leaf_events == Event.NET)):
        net = tree.nets[index]
        for chunk, net_codes, counts in net.evaluate_cells(cell_indices[rows]):
            codes[rows[chunk]] = net_codes
            if events is not None:
                events[rows[chunk]] += net.fixed_events + counts.T @ net.counter_events
    return codes


def _group_rows(keys: NDArray, rows: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct value of `keys[rows]`, and the rows that have it."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(keys[rows], prepend=-1))
    yield from zip(keys[rows[starts]].tolist(), np.split(rows, starts)[1:], strict=True)

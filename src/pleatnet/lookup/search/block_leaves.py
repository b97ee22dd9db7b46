"""Filling and encoding the block leaves of a tree in batches, as a tree may have very many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.encoder.blocks import encode_blocks
from pleatnet.lookup.encoder.nodes import Leaf
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.search.regions import CodeSets
from pleatnet.lookup.table import Entries
from pleatnet.utils.arrays import Bools, Ints

_BATCH_CELLS = 1 << 16  # A batch holds the blocks that start within this many cells.


class Blocks(NamedTuple):
    """Boxes that become blocks. The first axis of each array is the block."""

    lower: Ints  # Shaped (blocks, axes), in the coordinates of the entries' offsets.
    sizes: Ints  # Shaped (blocks, axes).
    starts: Ints  # A block's entries are `order[start:end]`, and there is at least one.
    ends: Ints
    uses_palette: Bools


def build_block_leaves(
    blocks: Blocks, entries: Entries, order: Ints, code_sets: CodeSets, opcodes: Opcodes
) -> Iterator[Leaf]:
    """Yield the leaf of each of `blocks`. `order` holds indices of `entries`."""
    cell_counts = blocks.sizes.prod(axis=1)
    batch_numbers = (cell_counts.cumsum() - cell_counts) // _BATCH_CELLS
    for indices in np.split(
        np.arange(len(cell_counts)), np.flatnonzero(np.diff(batch_numbers)) + 1
    ):
        batch = Blocks._make(array[indices] for array in blocks)
        codes = _fill_cells(batch, entries, order, code_sets)
        yield from encode_blocks(codes, cell_counts[indices], opcodes, batch.uses_palette)


def _fill_cells(blocks: Blocks, entries: Entries, order: Ints, code_sets: CodeSets) -> Ints:
    """Return the code of each cell, in row-major order within one block after another."""
    entry_counts, cell_counts = blocks.ends - blocks.starts, blocks.sizes.prod(axis=1)
    first_entries = entry_counts.cumsum() - entry_counts
    positions = np.arange(entry_counts.sum()) + (blocks.starts - first_entries).repeat(entry_counts)
    members = order[positions]
    set_groups = np.split(entries.set_indices[members], first_entries[1:])
    codes = np.concatenate([code_sets.choose_codes(set_indices) for set_indices in set_groups])

    cell_indices = np.zeros(len(members), np.int64)
    offsets = entries.offsets.take(members, axis=0)
    for column, lower, sizes in zip(offsets.T, blocks.lower.T, blocks.sizes.T, strict=True):
        cell_indices *= sizes.repeat(entry_counts)
        cell_indices += column - lower.repeat(entry_counts)
    cell_indices += (cell_counts.cumsum() - cell_counts).repeat(entry_counts)
    # If any code suits a cell without an entry, it takes one that its block has already.
    default_codes = np.minimum.reduceat(codes, first_entries) * (not code_sets.has_empty_code)
    cells = default_codes.repeat(cell_counts)
    cells[cell_indices] = codes
    return cells

"""Blocks: a bit field for each cell of a box, with a palette where that is smaller."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.lookup.chunks import index_distinct_values
from pleatnet.lookup.encoder.bits import pack_fields
from pleatnet.lookup.encoder.nodes import Leaf
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import NodeKind
from pleatnet.utils.arrays import Bools, Floats, Ints

_DIRECT = frozenset([NodeKind.BLOCK])
_WITH_PALETTE = _DIRECT | {NodeKind.PALETTE}


def compute_block_bytes(
    cell_counts: ArrayLike, distinct_counts: ArrayLike, code_bits: int
) -> tuple[Floats, Floats]:
    """Return the sizes of blocks without a palette, and with one for `distinct_counts` codes."""
    widths = np.ceil(np.log2(distinct_counts))
    palette_bits = np.multiply(cell_counts, widths) + 2**widths * code_bits
    return 1 + np.ceil(np.multiply(cell_counts, code_bits / 8)), 1 + np.ceil(palette_bits / 8)


def encode_block(codes: Ints, opcodes: Opcodes, uses_palette: bool) -> Leaf:
    """Encode the code of each cell of a box, in row-major order."""
    return encode_blocks(codes, np.array([len(codes)]), opcodes, np.array([uses_palette]))[0]


def encode_blocks(
    codes: Ints, cell_counts: Ints, opcodes: Opcodes, uses_palette: Bools
) -> list[Leaf]:
    """Encode many blocks at once. `codes` holds the cells of one block after another.

    `cell_counts` and `uses_palette` are shaped (blocks,).
    """
    code_bits, block_indices = opcodes.code_bits, np.arange(len(cell_counts))
    cell_blocks = block_indices.repeat(cell_counts)
    keys, key_indices = index_distinct_values(cell_blocks << code_bits | codes)
    distinct_counts = np.bincount(keys >> code_bits)
    first_keys = distinct_counts.cumsum() - distinct_counts
    widths = np.where(uses_palette, np.ceil(np.log2(distinct_counts)).astype(int), code_bits)
    has_palette = widths < code_bits
    fields = np.where(has_palette[cell_blocks], key_indices - first_keys[cell_blocks], codes)

    # A palette repeats its codes until it has one for each value of a field.
    palette_sizes = has_palette << widths
    palette_blocks = block_indices.repeat(palette_sizes)
    slots = (
        np.arange(len(palette_blocks)) - (palette_sizes.cumsum() - palette_sizes)[palette_blocks]
    )
    palette_keys = keys[first_keys[palette_blocks] + slots % distinct_counts[palette_blocks]]

    # Each block has four runs of fields: its opcode, its palette, its cells and its padding.
    bit_counts = 8 + palette_sizes * code_bits + cell_counts * widths
    run_lengths = np.stack(np.broadcast_arrays(1, palette_sizes, cell_counts, 1), axis=1).ravel()
    run_widths = np.stack(np.broadcast_arrays(8, code_bits, widths, -bit_counts % 8), axis=1)
    runs = np.tile(np.arange(4, dtype=np.uint8), len(cell_counts)).repeat(run_lengths)
    values = np.zeros(len(runs), np.int32)
    values[runs == 0] = opcodes.block + widths
    values[runs == 1] = palette_keys & (1 << code_bits) - 1
    values[runs == 2] = fields
    data = pack_fields(values, run_widths.astype(np.uint8).ravel().repeat(run_lengths))
    ends = (-(-bit_counts // 8)).cumsum().tolist()
    return [
        Leaf(data[start:end], _WITH_PALETTE if is_indexed else _DIRECT, code_bits)
        for (start, end), is_indexed in zip(pairwise([0, *ends]), has_palette.tolist(), strict=True)
    ]

"""Block leaves. All of a program's blocks are evaluated together, as a tree may have very many."""

from typing import NamedTuple

import numpy as np

from pleatnet.lookup.decoder.reader import ProgramReader
from pleatnet.lookup.program import NodeKind
from pleatnet.utils.arrays import Ints

_CHUNK_FIELDS = 1 << 16


class Block(NamedTuple):
    """A row of the `blocks` arrays below."""

    position: int  # Of the opcode.
    width: int
    field_count: int  # The box's cells, or 1 if `width` is 0.


def parse_block(
    reader: ProgramReader, position: int, width: int, cell_count: int
) -> tuple[Block, int]:
    """Return the block at `position`, and its size in bytes."""
    reader.check_field_width(reader.code_bits, position)
    bit_count = cell_count * width
    if width < reader.code_bits:
        reader.check_kind(NodeKind.PALETTE, position)
        bit_count += reader.code_bits << width
    else:
        reader.check_kind(NodeKind.BLOCK, position)
    byte_count = 1 + (bit_count + 7) // 8
    # The header loads bytes even for a field of 0 bits, unless no field has any.
    reader.check_range(position, max(byte_count, 1 + bool(reader.layout.max_field_bits)))
    return Block(position, width, cell_count if width else 1), byte_count


def decode_block_codes(
    reader: ProgramReader, blocks: Ints, block_indices: Ints, cell_indices: Ints
) -> Ints:
    """Return the code of cell `cell_indices[i]` in row `block_indices[i]` of `blocks`."""
    positions, widths = blocks[block_indices, 0], blocks[block_indices, 1]
    code_bits, starts, has_palette = reader.code_bits, 8 * positions + 8, widths < reader.code_bits
    palette_bits = has_palette * (code_bits << widths)
    codes = reader.read_fields(starts + palette_bits + cell_indices * widths, widths)
    palette_positions = starts[has_palette] + codes[has_palette] * code_bits
    codes[has_palette] = reader.read_fields(palette_positions, code_bits)
    reader.check_codes(codes, positions)
    return codes


def count_answered_fields(reader: ProgramReader, blocks: Ints) -> Ints:
    """Return the number of fields that yield a label, for each row of `blocks`."""
    field_counts, answered_counts = blocks[:, 2], np.zeros(len(blocks), np.int64)
    ends, total_count = np.cumsum(field_counts), int(field_counts.sum())
    first_fields = ends - field_counts
    for start in range(0, total_count, _CHUNK_FIELDS):
        fields = np.arange(start, min(start + _CHUNK_FIELDS, total_count))
        indices = np.searchsorted(ends, fields, side="right")
        codes = decode_block_codes(reader, blocks, indices, fields - first_fields[indices])
        counts = np.bincount(indices[codes >= reader.layout.has_empty_code] - indices[0])
        answered_counts[indices[0] : indices[0] + len(counts)] += counts
    return answered_counts

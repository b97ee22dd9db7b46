"""Staged tables: a chain of lookups, each by bits of the offsets and the previous result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pleatnet.lookup.encoder.assembly import count_padding_bytes
from pleatnet.lookup.encoder.bits import pack_fields
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout, NodeKind, Program
from pleatnet.utils.arrays import Ints

_LAST_STAGE_FLAG = 128
_CHUNK_FIELDS = 1 << 20  # A multiple of 8, so that each chunk fills whole bytes.


class Digit(NamedTuple):
    """Up to 8 consecutive bits of an offset, from bit `shift` up, with a value below `radix`."""

    axis: int
    shift: int
    radix: int


class StageTable(NamedTuple):
    """One table, with a stage for each of its digits."""

    digits: Sequence[Digit]
    next_states: Ints  # In row-major order, by the previous state and then by each digit.


def encode_staged_program(tables: Iterable[StageTable], layout: Layout) -> Program:
    """Return a program of one staged leaf. The last of `tables` holds codes."""
    widths, packed_tables = [], []
    for digits, next_states in tables:
        fields, width = next_states.ravel(), max(1, int(next_states.max()).bit_length())
        starts = range(0, len(fields), _CHUNK_FIELDS)
        chunks = (pack_fields(fields[start : start + _CHUNK_FIELDS], width) for start in starts)
        widths.append(width)
        packed_tables.append((digits, b"".join(chunks)))
    link_size = -(-max(len(packed) for _, packed in packed_tables).bit_length() // 8)
    data = bytearray([Opcodes.from_layout(layout).staged])
    for width, (digits, packed) in zip(widths, packed_tables, strict=True):
        for axis, shift, radix in digits:
            stage_position = len(data)
            data += bytes([axis, shift, (1 << (radix - 1).bit_length()) - 1, radix - 1, 0])
        data[-1] = width
        data += len(packed).to_bytes(link_size, "little")
        data += packed
    data[stage_position] += _LAST_STAGE_FLAG
    layout = replace(
        layout,
        node_kinds=frozenset([NodeKind.STAGED]),
        link_size=link_size,
        max_field_bits=max(widths),
    )
    data += bytes(count_padding_bytes(layout))
    return Program(layout, bytes(data))

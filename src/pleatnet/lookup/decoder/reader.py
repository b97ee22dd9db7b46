"""Bounds-checked access to a program's bytes, and the constants that follow from its layout."""

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import ModelFileError
from pleatnet.lookup.program import Layout, NodeKind, Program
from pleatnet.utils.arrays import Ints

_BRANCH_KINDS = {NodeKind.CONSTANT, NodeKind.REFERENCE, NodeKind.LONG_TEST, NodeKind.SHORT_TEST}
_MAX_PROGRAM_BYTES = 2**29  # Every bit position then fits in 32 bits.


class InvalidProgramError(ModelFileError):
    """A program that violates docs/lookup-format.md."""


def make_error(cause: str, position: int | None = None) -> InvalidProgramError:
    """Return the error for `cause`, which was found at byte `position` or in the layout."""
    location = "" if position is None else f" at byte {position:,}"
    return InvalidProgramError(
        f"The compressed table is damaged{location}: {cause}. "
        "Restore the file, or compress the table again."
    )


class ProgramReader:
    """A program whose layout is valid.

    Attributes
    ----------
    end : int
        The position of the padding. Nodes lie before it, so the header's fixed-size loads of a
        field stay inside the array.
    """

    def __init__(self, program: Program) -> None:
        layout = program.layout
        _check_layout(layout)
        self.layout, self.data = layout, program.data
        self.code_count = int(layout.label_count + layout.has_empty_code)
        self.code_bits = (self.code_count - 1).bit_length()
        self.node_kinds = (
            layout.node_kinds & _BRANCH_KINDS if layout.as_branches else layout.node_kinds
        )
        self.padding_size = (layout.max_field_bits + 6) // 8
        if layout.net_format and layout.net_format.weight_bits == 0:
            self.padding_size = max(self.padding_size, 2 * (NodeKind.NET in layout.node_kinds))
        if len(self.data) > _MAX_PROGRAM_BYTES:
            raise make_error(f"bit positions in {len(self.data):,} bytes overflow 32 bits")
        self.end = len(self.data) - self.padding_size
        # Word i starts at byte i, so one load yields any field of at most 25 bits.
        self._words = np.ndarray(len(self.data) + 1, "<u4", self.data + bytes(4), strides=(1,))

    def check_range(self, position: int, byte_count: int) -> None:
        if position + byte_count > self.end:
            raise make_error(
                f"a read of {byte_count:,} bytes lies outside the array, which has "
                f"{len(self.data):,} bytes including {self.padding_size} of padding",
                position,
            )

    def check_kind(self, kind: NodeKind, position: int) -> None:
        if kind not in self.node_kinds:
            raise make_error(f"the layout has no code for the node kind '{kind}'", position)

    def check_field_width(self, width: int, position: int) -> None:
        if width > self.layout.max_field_bits:
            raise make_error(
                f"a field of {width} bits exceeds max_field_bits={self.layout.max_field_bits}",
                position,
            )

    def check_codes(self, codes: NDArray, positions: Ints | int) -> None:
        """Raise if any of `codes` is no label. `positions` are their nodes, and are broadcast."""
        if len(codes) and codes.max() >= self.code_count:
            index = codes.argmax()
            raise make_error(
                f"code {codes[index]} is no label, as code_count={self.code_count}",
                int(np.broadcast_to(positions, codes.shape)[index]),
            )

    def read_bytes(self, position: int, byte_count: int) -> bytes:
        self.check_range(position, byte_count)
        return self.data[position : position + byte_count]

    def read_array(self, position: int, byte_count: int) -> NDArray[np.uint8]:
        return np.frombuffer(self.read_bytes(position, byte_count), np.uint8)

    def read_integer(self, position: int, byte_count: int) -> int:
        return int.from_bytes(self.read_bytes(position, byte_count), "little")

    def read_fields(self, bit_positions: Ints, widths: Ints | int) -> Ints:
        """Return the fields at `bit_positions`, whose range the caller has checked."""
        return (self._words[bit_positions >> 3] >> (bit_positions & 7)) & ((1 << widths) - 1)


def _check_layout(layout: Layout) -> None:
    if len(layout.first_inputs) != len(layout.axis_sizes):
        raise make_error("first_inputs and axis_sizes differ in length")
    constraints = [
        ("axis_count", len(layout.axis_sizes), range(1, 65)),
        ("label_count", layout.label_count, range(1, 2**31)),
        ("threshold_size", layout.threshold_size, range(1, 5)),
        ("link_size", layout.link_size, range(1, 5)),
        ("max_field_bits", layout.max_field_bits, range(26)),
    ]
    for axis, (first_input, size) in enumerate(
        zip(layout.first_inputs, layout.axis_sizes, strict=True)
    ):
        constraints += [
            (f"axis_sizes[{axis}]", size, range(1, 2**31 + 1)),
            (f"first_inputs[{axis}]", first_input, range(-(2**31), 2**31 - size + 1)),
        ]
    if NodeKind.NET in layout.node_kinds:
        net_format = layout.net_format
        if net_format is None:
            raise make_error("node_kinds includes 'net', but there is no net_format")
        constraints += [
            ("code_count", layout.label_count + layout.has_empty_code, range(1, 257)),
            ("weight_bits", net_format.weight_bits, range(0, 9, 4)),
            ("length_size", net_format.length_size, range(3)),
        ]
        if net_format.length_size:
            constraints += [
                ("window_size", net_format.window_size, range(1, 33)),
                ("sieve_limit", net_format.sieve_limit, range(2**16)),
                ("rank_limit", net_format.rank_limit, range(2**16)),
            ]
    for name, value, valid_values in constraints:
        if int(value) not in valid_values:
            raise make_error(f"the layout's {name}={value} is not in {valid_values}")

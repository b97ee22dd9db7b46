"""The opcodes of a layout, as the encoder derives them."""

from typing import Any, NamedTuple

from pleatnet.lookup.program import Layout

_MAX_INLINE_CODES = 128


class Opcodes(NamedTuple):
    """The first opcode of each kind of node, and the field widths that they depend on."""

    code_count: int
    code_bits: int
    axis_bits: int
    block: int  # Also the number of codes that fit in an opcode.
    net: int
    staged: int
    reference: int
    long_test: int
    short_test: int

    @classmethod
    def from_layout(cls, layout: Layout) -> Opcodes:
        code_count, axis_count = layout.label_count + layout.has_empty_code, len(layout.axis_sizes)
        code_bits, axis_bits = (code_count - 1).bit_length(), (axis_count - 1).bit_length()
        block = min(code_count, _MAX_INLINE_CODES)
        net = block + code_bits + 1
        long_test = net + 3
        short_test = long_test + axis_count
        return cls(
            code_count, code_bits, axis_bits, block, net, net + 1, net + 2, long_test, short_test
        )

    def encode_short_test(self, axis: Any, threshold: Any) -> Any:
        """Return the opcode of a short test, for integers or arrays. Above 255 it has none."""
        return self.short_test + ((threshold - 1) << self.axis_bits) + axis

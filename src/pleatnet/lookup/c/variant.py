"""Which parts of the C template a layout needs. The template and the cost model both read this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pleatnet.lookup.c.range_check import RangeCheck, plan_range_check
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout, NetFormat, NodeKind

_MAX_UNROLLED_INDEX_AXES = 4


@dataclass(frozen=True)
class Variant:
    """The specialisation of `NAME_predict` for one layout."""

    layout: Layout

    def has(self, *kinds: str) -> bool:
        """Return whether the header interprets any of the `NodeKind` values in `kinds`."""
        return not self.layout.as_branches and not self.layout.node_kinds.isdisjoint(kinds)

    @cached_property
    def opcodes(self) -> Opcodes:
        return Opcodes.from_layout(self.layout)

    @property
    def axis_count(self) -> int:
        return len(self.layout.axis_sizes)

    @property
    def has_tests(self) -> bool:
        return self.has(NodeKind.SHORT_TEST, NodeKind.LONG_TEST)

    @property
    def has_blocks(self) -> bool:
        return self.has(NodeKind.BLOCK, NodeKind.PALETTE)

    @property
    def net_format(self) -> NetFormat | None:
        return self.layout.net_format if self.has(NodeKind.NET) else None

    @property
    def has_corrections(self) -> bool:
        return bool(self.net_format and self.net_format.length_size)

    @property
    def has_index(self) -> bool:
        """Whether a leaf needs the cell's index in its box."""
        return self.has_blocks or self.has_corrections

    @property
    def has_index_loop(self) -> bool:
        return self.has_index and self.axis_count > _MAX_UNROLLED_INDEX_AXES

    @property
    def has_offsets(self) -> bool:
        return self.has_tests or self.has_blocks or self.has(NodeKind.NET, NodeKind.STAGED)

    @property
    def has_sizes(self) -> bool:
        """Whether the box's sizes are variables. An index does not depend on the first size."""
        is_index_variable = self.has_index and self.has_tests and self.axis_count > 1
        return self.has(NodeKind.NET) or self.has_index_loop or is_index_variable

    @property
    def box_dtype(self) -> np.dtype:
        """The type of the box's offsets and sizes."""
        max_value = max(self.layout.axis_sizes) - (not self.has_sizes)
        return np.min_scalar_type(min(max_value, 2**32 - 1))

    @property
    def field_read_count(self) -> int:
        """The number of expressions in the code that read a bit field."""
        return self.has_blocks + self.has(NodeKind.PALETTE) + self.has(NodeKind.STAGED)

    @property
    def field_load_size(self) -> int:
        """The bytes that are loaded to read one bit field."""
        max_bits = self.layout.max_field_bits
        if not max_bits:
            return 0
        has_one_width = not self.has(NodeKind.PALETTE, NodeKind.STAGED)
        if has_one_width and self.opcodes.code_bits in (1, 2, 4, 8):
            return 1  # No field crosses a byte boundary.
        return (max_bits + 14) // 8

    @property
    def range_check(self) -> RangeCheck:
        store_count = self.has_offsets + self.has_sizes
        return plan_range_check(self.layout.first_inputs, self.layout.axis_sizes, store_count)

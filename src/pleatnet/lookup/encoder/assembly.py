"""Laying a tree out as a program.

Nodes are written in preorder. Equal subtrees are first given one number, so that a later copy can
be a reference to the first. A test's size depends on the size of its left subtree, so one pass
chooses every node's form and size, and a second writes the bytes. Both take linear time.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from pleatnet.lookup.encoder.blocks import encode_block
from pleatnet.lookup.encoder.nodes import Leaf, Node, Split
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout, NodeKind, Program

_RICE_PADDING = 2  # Bytes.


@dataclass(slots=True)
class _Placement:
    """One occurrence of a node in the program."""

    number: int
    kind: NodeKind | None  # None for a `Leaf`.
    byte_count: int
    left: _Placement | None = None  # None also where a test's link holds a constant.
    right: _Placement | None = None


class Assembler:
    """Assembles programs for one tree.

    Parameters
    ----------
    root : Node
    layout : Layout
        Its axes, labels and any `net_format`. The assembler fills in the rest.
    """

    def __init__(self, root: Node, layout: Layout) -> None:
        self._layout, self._opcodes = layout, Opcodes.from_layout(layout)
        self._numbers: dict[Node, int] = {}
        self._constant_blocks: dict[int, Leaf] = {}  # For the codes that fit in no opcode.
        self._root = self._number_node(root)
        # A `Split` here holds its children's numbers.
        self._nodes = list(self._numbers)

    def _number_node(self, node: Node) -> int:
        """Return a number that `node` shares with every equal subtree."""
        if isinstance(node, Split):
            left, right = self._number_node(node.left), self._number_node(node.right)
            node = Split(node.axis, node.threshold, left, right)
        elif isinstance(node, int) and node >= self._opcodes.block:
            if node not in self._constant_blocks:
                self._constant_blocks[node] = encode_block(np.array([node]), self._opcodes, True)
            node = self._constant_blocks[node]
        return self._numbers.setdefault(node, len(self._numbers))

    def assemble(self, uses_references: bool = True, uses_short_tests: bool = True) -> Program:
        """Return the program. Without a kind of node, it has more data but needs less code."""
        self._uses_references, self._uses_short_tests = uses_references, uses_short_tests
        thresholds = [node.threshold for node in self._nodes if isinstance(node, Split)]
        self._threshold_size = -(-max(thresholds, default=1).bit_length() // 8)
        # Every distinct leaf and test is written at least once, so shorter links cannot suffice.
        leaf_bytes = sum(len(node.data) for node in self._nodes if isinstance(node, Leaf))
        min_link = leaf_bytes + 2 * len(thresholds) + self._opcodes.block
        for self._link_size in count(-(-min_link.bit_length() // 8)):
            self._sizes: dict[int, int] = {}
            placement = self._place_node(self._root)
            if placement.byte_count + self._opcodes.block < 256**self._link_size:
                break
        self._data, self._positions, self._kinds = bytearray(), dict[int, int](), set[NodeKind]()
        self._write_node(placement)
        layout = self._complete_layout()
        return Program(layout, bytes(self._data) + bytes(count_padding_bytes(layout)))

    def _place_node(self, number: int) -> _Placement:
        node, opcodes = self._nodes[number], self._opcodes
        if self._uses_references and self._sizes.get(number, 0) > 1 + self._link_size:
            return _Placement(number, NodeKind.REFERENCE, 1 + self._link_size)
        if isinstance(node, int):
            return _Placement(number, NodeKind.CONSTANT, 1)
        if isinstance(node, Leaf):
            placement = _Placement(number, None, len(node.data))
        else:
            left_number, right_number = _get_child_numbers(node)
            is_left_inline = isinstance(self._nodes[left_number], int)
            left = None if is_left_inline else self._place_node(left_number)
            right, left_size = self._place_node(right_number), left.byte_count if left else 0
            opcode = opcodes.encode_short_test(node.axis, node.threshold)
            if self._uses_short_tests and max(opcode, opcodes.block + left_size) < 256:
                kind, own_size = NodeKind.SHORT_TEST, 2
            else:
                kind, own_size = NodeKind.LONG_TEST, 1 + self._threshold_size + self._link_size
            byte_count = own_size + left_size + right.byte_count
            placement = _Placement(number, kind, byte_count, left, right)
        self._sizes.setdefault(number, placement.byte_count)
        return placement

    def _write_node(self, placement: _Placement) -> None:
        node, opcodes, data = self._nodes[placement.number], self._opcodes, self._data
        position = self._positions.setdefault(placement.number, len(data))
        if placement.kind:
            self._kinds.add(placement.kind)
        if placement.kind is NodeKind.REFERENCE:
            data += bytes([opcodes.reference]) + position.to_bytes(self._link_size, "little")
        elif isinstance(node, int):
            data.append(node)
        elif isinstance(node, Leaf):
            data += node.data
            self._kinds |= node.kinds
        else:
            self._write_test(node, placement)

    def _write_test(self, node: Split, placement: _Placement) -> None:
        opcodes, data = self._opcodes, self._data
        if placement.left:
            link = opcodes.block + placement.left.byte_count
        else:
            code = self._nodes[_get_child_numbers(node)[0]]
            assert isinstance(code, int)
            link = code
            self._kinds.add(NodeKind.CONSTANT)
        if placement.kind is NodeKind.SHORT_TEST:
            data += bytes([opcodes.encode_short_test(node.axis, node.threshold), link])
        else:
            data.append(opcodes.long_test + node.axis)
            data += node.threshold.to_bytes(self._threshold_size, "little")
            data += link.to_bytes(self._link_size, "little")
        for child in filter(None, (placement.left, placement.right)):
            self._write_node(child)

    def _complete_layout(self) -> Layout:
        leaves = [node for node in self._nodes if isinstance(node, Leaf)]
        net_format = self._layout.net_format if NodeKind.NET in self._kinds else None
        if net_format:
            net_format = replace(net_format, max_width=max(leaf.max_width for leaf in leaves))
        return replace(
            self._layout,
            node_kinds=frozenset(self._kinds),
            threshold_size=self._threshold_size,
            link_size=self._link_size,
            max_field_bits=max((leaf.max_field_bits for leaf in leaves), default=0),
            net_format=net_format,
        )


def count_padding_bytes(layout: Layout) -> int:
    """Return the bytes after the last node, which let the header read past any field's end."""
    uses_rice_codes = layout.net_format is not None and not layout.net_format.weight_bits
    return max((layout.max_field_bits + 6) // 8, _RICE_PADDING * uses_rice_codes)


def _get_child_numbers(node: Split) -> tuple[int, int]:
    assert isinstance(node.left, int)
    assert isinstance(node.right, int)
    return node.left, node.right

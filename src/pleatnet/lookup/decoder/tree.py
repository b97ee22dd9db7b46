"""Parsing a program into a validated graph of nodes.

A node of the graph is a position in the array together with the sizes of its box, because the same
bytes mean different things in different boxes. The targets of references are memoised by that pair,
so a shared subtree is parsed once for each distinct box, however many paths lead to it. Parsing is
breadth-first, and its cost is linear in the number of nodes.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.decoder.blocks import Block, parse_block
from pleatnet.lookup.decoder.nets import Net, parse_net
from pleatnet.lookup.decoder.reader import ProgramReader, make_error
from pleatnet.lookup.decoder.stages import StagedTable, parse_staged_table
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import NodeKind, Program
from pleatnet.utils.arrays import Ints

# A tree without sharing has fewer than two nodes for each byte. This many more are allowed.
_MAX_EXTRA_NODES = 1 << 21
# A shared net or staged table is parsed again for each of its boxes. This limits the bytes that
# are parsed again, where each leaf counts as at least `_MIN_LEAF_BYTES`.
_MAX_REPARSED_BYTES = 1 << 24
_MIN_LEAF_BYTES = 256

type _Sizes = tuple[int, ...]
type _Row = tuple[int, int, int, int, int]


@dataclass(frozen=True, eq=False)
class Tree:
    """A program's graph. Node 0 is the root.

    Attributes
    ----------
    nodes : array of shape (nodes, 5)
        Each row starts with the node's `Event`. A test continues with its axis, its threshold and
        its two children. A reference is stored as a test with threshold 0, which always goes right.
        A leaf continues with its code, or its index in `blocks`, `staged_tables` or `nets`, and
        then zeros. `Event.PALETTE` marks a block that has a palette.
    cell_counts : list of int
        The number of cells in each node's box.
    blocks : array of shape (blocks, 3)
        The fields of each `Block`.
    byte_counts : dict
        The bytes of each part of the program. Shared nodes count once, here and below.
    """

    reader: ProgramReader
    nodes: NDArray[np.int32]
    cell_counts: list[int]
    blocks: Ints
    staged_tables: list[StagedTable]
    nets: list[Net]
    byte_counts: dict[str, int]
    test_count: int
    net_count: int


@lru_cache(maxsize=2)  # A program is usually decoded in many chunks, and surveyed as well.
def parse_tree(program: Program) -> Tree:
    """Return the graph of `program`. Only the codes in blocks and stages remain to be checked."""
    return _TreeParser(ProgramReader(program)).parse_nodes()


class _TreeParser:
    def __init__(self, reader: ProgramReader) -> None:
        self.reader, self.layout = reader, reader.layout
        axis_count = len(self.layout.axis_sizes)
        self.inline_count = min(reader.code_count, 128)
        self.axis_bits = (axis_count - 1).bit_length()
        self.net_opcode = self.inline_count + reader.code_bits + 1
        self.reference_opcode = self.net_opcode + 2
        self.short_test_opcode = self.net_opcode + 3 + axis_count
        # Each node's position, sizes, cell count and depth. A constant in a link has the position
        # `~code`, which is negative.
        sizes = tuple(map(int, self.layout.axis_sizes))
        self.queue: list[tuple[int, _Sizes, int, int]] = [(0, sizes, math.prod(sizes), 0)]
        self.shared_nodes: dict[tuple[int, _Sizes], int] = {}
        self.blocks: list[Block] = []
        self.staged_tables: list[StagedTable] = []
        self.nets: list[Net] = []
        self.reparsed_byte_count = 0
        # The size of each stored node, by part and position.
        self.node_sizes: dict[str, dict[int, int]] = {
            part: {}
            for part in (
                "tests",
                "references",
                "constants",
                "blocks",
                "stages",
                "nets",
                "corrections",
            )
        }

    def parse_nodes(self) -> Tree:
        reader = self.reader
        rows: list[_Row] = []
        max_node_count = 2 * len(reader.data) + _MAX_EXTRA_NODES
        for position, sizes, cell_count, depth in self.queue:  # It grows during the iteration.
            if position < 0:
                rows.append((Event.CONSTANT, ~position, 0, 0, 0))
                continue
            reader.check_range(position, 1)
            if depth > len(reader.data):
                raise make_error("references form a cycle", position)
            if len(self.queue) > max_node_count:
                raise make_error(f"shared subtrees expand to more than {max_node_count:,} nodes")
            opcode = reader.data[position]
            if opcode > self.reference_opcode:
                rows.append(self._parse_test(opcode, position, sizes, cell_count, depth))
            elif opcode == self.reference_opcode:
                rows.append(self._parse_reference(position, sizes, cell_count, depth))
            else:
                rows.append(self._parse_leaf(opcode, position, sizes, cell_count))
        byte_counts = {part: sum(sizes.values()) for part, sizes in self.node_sizes.items()}
        return Tree(
            reader,
            np.array(rows, np.int32),
            [node[2] for node in self.queue],
            np.array(self.blocks, np.int64).reshape(-1, len(Block._fields)),
            self.staged_tables,
            self.nets,
            byte_counts | {"padding": reader.padding_size},
            len(self.node_sizes["tests"]),
            len(self.node_sizes["nets"]),
        )

    def _parse_test(
        self, opcode: int, position: int, sizes: _Sizes, cell_count: int, depth: int
    ) -> _Row:
        reader, layout = self.reader, self.layout
        if opcode >= self.short_test_opcode:
            reader.check_kind(NodeKind.SHORT_TEST, position)
            quotient, axis = divmod(opcode - self.short_test_opcode, 1 << self.axis_bits)
            event, threshold, end = Event.SHORT_TEST, quotient + 1, position + 2
            link = reader.read_integer(position + 1, 1)
        else:
            reader.check_kind(NodeKind.LONG_TEST, position)
            event, axis = Event.LONG_TEST, opcode - self.reference_opcode - 1
            threshold = reader.read_integer(position + 1, layout.threshold_size)
            end = position + 1 + layout.threshold_size + layout.link_size
            link = reader.read_integer(end - layout.link_size, layout.link_size)
        if axis >= len(sizes):
            raise make_error(f"a test reads axis {axis}, but axis_count={len(sizes)}", position)
        size = sizes[axis]
        if not 1 <= threshold < size:
            raise make_error(
                f"threshold {threshold:,} is outside its box, of size {size:,} on axis {axis}",
                position,
            )
        self.node_sizes["tests"][position] = end - position
        if link < self.inline_count:
            reader.check_kind(NodeKind.CONSTANT, position)
            left, right = ~link, end
        else:
            left, right = end, end + link - self.inline_count
        before, after, left_count = sizes[:axis], sizes[axis + 1 :], cell_count // size * threshold
        self.queue += (
            (left, (*before, threshold, *after), left_count, depth + 1),
            (right, (*before, size - threshold, *after), cell_count - left_count, depth + 1),
        )
        return event, axis, threshold, len(self.queue) - 2, len(self.queue) - 1

    def _parse_reference(self, position: int, sizes: _Sizes, cell_count: int, depth: int) -> _Row:
        reader = self.reader
        reader.check_kind(NodeKind.REFERENCE, position)
        target = reader.read_integer(position + 1, self.layout.link_size)
        if reader.read_integer(target, 1) == self.reference_opcode:
            raise make_error(
                f"the target of a reference, byte {target:,}, is a reference", position
            )
        self.node_sizes["references"][position] = 1 + self.layout.link_size
        node = self.shared_nodes.setdefault((target, sizes), len(self.queue))
        if node == len(self.queue):
            self.queue.append((target, sizes, cell_count, depth + 1))
        return Event.REFERENCE, 0, 0, node, node

    def _parse_leaf(self, opcode: int, position: int, sizes: _Sizes, cell_count: int) -> _Row:
        reader = self.reader
        if opcode < self.inline_count:
            reader.check_kind(NodeKind.CONSTANT, position)
            self.node_sizes["constants"][position] = 1
            return Event.CONSTANT, opcode, 0, 0, 0
        if opcode < self.net_opcode:
            width, block_sizes = opcode - self.inline_count, self.node_sizes["blocks"]
            block, byte_count = parse_block(reader, position, width, cell_count)
            block_sizes[position] = max(byte_count, block_sizes.get(position, 0))
            self.blocks.append(block)
            event = Event.PALETTE if width < reader.code_bits else Event.BLOCK
            return event, len(self.blocks) - 1, 0, 0, 0
        if opcode == self.net_opcode:
            reader.check_kind(NodeKind.NET, position)
            net = parse_net(reader, position, sizes)
            self.nets.append(net)
            self._record_leaf("nets", position, net.byte_count)
            self.node_sizes["corrections"][position] = net.correction_byte_count
            return Event.NET, len(self.nets) - 1, 0, 0, 0
        reader.check_kind(NodeKind.STAGED, position)
        table = parse_staged_table(reader, position, sizes)
        self.staged_tables.append(table)
        self._record_leaf("stages", position, table.byte_count)
        return Event.STAGED, len(self.staged_tables) - 1, 0, 0, 0

    def _record_leaf(self, part: str, position: int, byte_count: int) -> None:
        if position in self.node_sizes[part]:
            self.reparsed_byte_count += max(byte_count, _MIN_LEAF_BYTES)
        if self.reparsed_byte_count > _MAX_REPARSED_BYTES:
            raise make_error(f"shared leaves expand to more than {_MAX_REPARSED_BYTES:,} bytes")
        self.node_sizes[part][position] = byte_count

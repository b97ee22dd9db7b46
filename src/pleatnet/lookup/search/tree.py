"""A decision tree over one box, and the choice of its subtree within a limit on instructions.

The tree is grown once, until its leaves are constants or tiny blocks. Any node can then be replaced
by a block, or by a net that was trained for its box. A node's path fixes the instructions that are
left for its leaf, so the smallest subtree within a limit takes one pass over the nodes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.encoder.blocks import compute_block_bytes
from pleatnet.lookup.encoder.nodes import Leaf, Node, Split
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.events import Event
from pleatnet.lookup.search import tree_kernels
from pleatnet.lookup.search.block_leaves import Blocks, build_block_leaves
from pleatnet.lookup.search.regions import Box, CodeSets
from pleatnet.lookup.search.tree_kernels import (
    AXIS,
    CODE,
    DISTINCT_COUNT,
    END,
    LEFT,
    START,
    THRESHOLD,
    Int32s,
)
from pleatnet.lookup.table import Entries, LookupTable
from pleatnet.utils.arrays import Bools, Floats, Ints

MAX_LEAF_CELLS = 1 << 22
_MAX_NODES = 1 << 23
# A smaller tree is kept whole, since a header without code for blocks may be the smallest.
_MAX_COMPLETE_NODES = 4096
_MIN_BLOCK_BITS = 24  # A block of this size takes no more than a test with two constants.
_CONSTANT, _BLOCK, _PALETTE, _FIRST_OPTION = range(4)  # The kinds of leaf in a `Selection`.


class LeafOption(NamedTuple):
    """A net that could replace a node. `leaf` is None while its cost is only an estimate."""

    byte_count: float
    instruction_count: float
    leaf: Leaf | None = None


LeafOptions = Mapping[int, Sequence[LeafOption]]  # By node index.


class Constraints(NamedTuple):
    """What a selected subtree may contain."""

    event_costs: Floats
    instruction_budget: float = np.inf  # From the tree's root to the answer.
    uses_blocks: bool = True
    uses_palettes: bool = True


class Selection(NamedTuple):
    """The smallest subtree at each node. All arrays are shaped (nodes,)."""

    byte_counts: Floats  # Infinite where nothing fits.
    is_leaf: Bools
    leaf_kinds: Ints  # From `_FIRST_OPTION` on, an index among the node's options.
    budgets: Floats  # The instructions that are left for a leaf at the node.


@dataclass
class GrownTree:
    box: Box
    opcodes: Opcodes
    nodes: Int32s  # Shaped (nodes, columns); see tree_kernels.py.
    cell_counts: Floats
    order: Int32s  # A node's entries are `order[START:END]`, as indices of the box's entries.
    _blocks: dict[tuple[int, int], Leaf] = field(default_factory=dict)

    def select_subtrees(self, constraints: Constraints, options: LeafOptions) -> Selection:
        """Choose the smallest subtree at each node, given the tests on the way to it."""
        nodes, opcodes, costs = self.nodes, self.opcodes, constraints.event_costs
        is_constant = nodes[:, DISTINCT_COUNT] == 1
        is_inline = is_constant & (nodes[:, CODE] < opcodes.block)
        direct_bytes, palette_bytes = compute_block_bytes(
            np.where(is_constant, 1, self.cell_counts), nodes[:, DISTINCT_COUNT], opcodes.code_bits
        )
        has_block = constraints.uses_blocks & (self.cell_counts <= MAX_LEAF_CELLS)
        has_palette = has_block & constraints.uses_palettes | is_constant
        leaf_bytes = np.array(
            [
                np.where(is_inline, 1, np.inf),
                np.where(has_block & ~is_constant, direct_bytes, np.inf),
                np.where(has_palette, palette_bytes, np.inf),
            ]
        )
        leaf_costs = costs[[Event.CONSTANT, Event.BLOCK, Event.BLOCK]]
        leaf_costs[_PALETTE] += costs[Event.PALETTE]

        thresholds = nodes[:, THRESHOLD].astype(np.int64)
        has_long_threshold = opcodes.encode_short_test(nodes[:, AXIS], thresholds) > 255
        long_test_bytes = 3 + -(-max(self.box.sizes).bit_length() // 8)
        is_long, is_leaf = has_long_threshold, np.empty(len(nodes), bool)
        # Whether a test is long depends on its subtree, which depends on the tests' costs.
        for _ in range(3 if np.isfinite(constraints.instruction_budget) else 1):
            test_costs = np.where(is_long, costs[Event.LONG_TEST], costs[Event.SHORT_TEST])
            path_costs = np.zeros(len(nodes))
            tree_kernels.accumulate_path_costs(nodes, test_costs, path_costs)
            budgets = constraints.instruction_budget - path_costs
            feasible_bytes = np.where(leaf_costs[:, None] <= budgets, leaf_bytes, np.inf)
            byte_counts, leaf_kinds = feasible_bytes.min(axis=0), feasible_bytes.argmin(axis=0)
            for node, node_options in options.items():
                for index, option in enumerate(node_options):
                    is_smaller = option.byte_count < byte_counts[node]
                    if is_smaller and option.instruction_count <= budgets[node]:
                        byte_counts[node] = option.byte_count
                        leaf_kinds[node] = _FIRST_OPTION + index
            is_long = is_long.copy()
            tree_kernels.prune_nodes(
                nodes, 255 - opcodes.block, long_test_bytes, byte_counts, is_long, is_leaf
            )
        return Selection(byte_counts, is_leaf, leaf_kinds, budgets)

    def iterate_nodes(self, is_leaf: Bools) -> Iterator[tuple[int, Box, int]]:
        """Yield each node's index, box and depth, in preorder and not below `is_leaf`."""
        stack = [(0, self.box, 0)]
        while stack:
            yield (current := stack.pop())
            index, box, depth = current
            axis, threshold, left = self.nodes[index, [AXIS, THRESHOLD, LEFT]].tolist()
            if left and not is_leaf[index]:
                left_box, right_box = box.split(axis, threshold)
                stack += [(left + 1, right_box, depth + 1), (left, left_box, depth + 1)]

    def find_chosen_options(self, selection: Selection) -> list[tuple[int, int]]:
        """Return the node and the option's index for each net of the selected subtree."""
        is_option = selection.is_leaf & (selection.leaf_kinds >= _FIRST_OPTION)
        # An ancestor that is a leaf adds 1 to the path's cost.
        leaf_ancestors = np.zeros(len(self.nodes))
        tree_kernels.accumulate_path_costs(self.nodes, 1.0 * selection.is_leaf, leaf_ancestors)
        indices = np.flatnonzero(is_option & (leaf_ancestors == 0)).tolist()
        return [(index, int(selection.leaf_kinds[index]) - _FIRST_OPTION) for index in indices]

    def build_subtree(
        self, selection: Selection, options: LeafOptions, table: LookupTable, code_sets: CodeSets
    ) -> Node:
        """Return the selected subtree, with its leaves encoded."""
        indices, lower, sizes = self._locate_nodes(selection.is_leaf)
        is_leaf, kinds = selection.is_leaf[indices], selection.leaf_kinds[indices]
        is_block = is_leaf & (self.nodes[indices, DISTINCT_COUNT] > 1) & (kinds < _FIRST_OPTION)
        keys = list(zip(indices.tolist(), kinds.tolist(), strict=True))
        if new := [
            row for row in np.flatnonzero(is_block).tolist() if keys[row] not in self._blocks
        ]:
            starts, ends = self.nodes[indices[new]][:, [START, END]].T
            blocks = Blocks(lower[new], sizes[new], starts, ends, kinds[new] == _PALETTE)
            entries = self.box.load_entries(table)
            leaves = build_block_leaves(blocks, entries, self.order, code_sets, self.opcodes)
            self._blocks.update(zip((keys[row] for row in new), leaves, strict=True))

        built: dict[int, Node] = {}
        rows = zip(keys, self.nodes[indices].tolist(), is_leaf.tolist(), strict=True)
        for (index, kind), row, is_node_leaf in reversed(list(rows)):
            if not is_node_leaf:
                children = built.pop(row[LEFT]), built.pop(row[LEFT] + 1)
                built[index] = Split(row[AXIS], row[THRESHOLD], *children)
            elif row[DISTINCT_COUNT] == 1:
                built[index] = row[CODE]
            elif kind >= _FIRST_OPTION:
                leaf = options[index][kind - _FIRST_OPTION].leaf
                assert leaf is not None
                built[index] = leaf
            else:
                built[index] = self._blocks[index, kind]
        return built[0]

    def _locate_nodes(self, is_leaf: Bools) -> tuple[Ints, Ints, Ints]:
        """Return the nodes that are not below `is_leaf` by depth, and their corners and sizes.

        The last two are shaped (nodes, axes), and corners count from that of the tree's box.
        """
        sizes = np.array([self.box.sizes])
        levels: list[tuple[Ints, ...]] = [(np.zeros(1, np.int32), np.zeros_like(sizes), sizes)]
        while (is_split := ~is_leaf[levels[-1][0]]).any():
            indices, lower, sizes = (array[is_split] for array in levels[-1])
            axes, thresholds, lefts = self.nodes[indices][:, [AXIS, THRESHOLD, LEFT]].T
            steps = (axes[:, None] == np.arange(sizes.shape[1])) * thresholds[:, None]
            left_level = lefts, lower, np.where(steps, steps, sizes)
            right_level = lefts + 1, lower + steps, sizes - steps
            levels.append(tuple(map(np.concatenate, zip(left_level, right_level, strict=True))))
        indices, lower, sizes = map(np.concatenate, zip(*levels, strict=True))
        return indices, lower, sizes


def compute_cell_indices(offsets: Ints, sizes: tuple[int, ...]) -> Ints:
    """Return the row-major index of each of `offsets`, shaped (cells, axes)."""
    return offsets @ np.append(np.cumprod(sizes[:0:-1], dtype=np.int64)[::-1], 1)


def grow_tree(
    box: Box, entries: Entries, code_sets: CodeSets, opcodes: Opcodes, balance: float
) -> GrownTree | None:
    """Grow a tree for the `entries` of `box`, or return None if it needs too many nodes.

    A `balance` above 0 favours even splits, which makes the tree shallower.
    """
    entry_count = len(entries.set_indices)
    offsets = np.ascontiguousarray(entries.offsets.T)
    # Sorting 16-bit keys is a radix sort.
    keys = offsets.astype(np.min_scalar_type(max(box.sizes)))
    orders = np.array([np.argsort(row, kind="stable").astype(np.int32) for row in keys])
    x_log_x = np.arange(entry_count + 1.0)
    x_log_x[1:] *= np.log(x_log_x[1:])
    for capacity, min_block_bits in (_MAX_COMPLETE_NODES, 0.0), (_MAX_NODES, _MIN_BLOCK_BITS):
        nodes = np.zeros((capacity, tree_kernels.COLUMN_COUNT), np.int32)
        cell_counts, order = np.empty(capacity), orders.copy()
        node_count = tree_kernels.grow_nodes(
            offsets,
            order,
            entries.set_indices,
            *code_sets.sparse_rows,
            code_sets.code_count,
            np.array(box.sizes),
            code_sets.has_empty_code,
            float(balance),
            float(min_block_bits),
            x_log_x,
            nodes,
            cell_counts,
        )
        if node_count > 0:
            tree = GrownTree(
                box, opcodes, nodes[:node_count], cell_counts[:node_count], order[0].copy()
            )
            return _drop_dominated_nodes(tree, keeps_all=not min_block_bits)
    return None


def _drop_dominated_nodes(tree: GrownTree, keeps_all: bool) -> GrownTree:
    """Return a compact copy. Unless `keeps_all`, drop the subtrees that a block makes needless."""
    nodes = tree.nodes.copy()
    if not keeps_all:
        selection = tree.select_subtrees(Constraints(np.zeros(len(Event))), {})
        nodes[selection.is_leaf, LEFT] = 0
    is_kept = np.zeros(len(nodes))
    is_kept[0] = 1
    tree_kernels.accumulate_path_costs(nodes, np.zeros(len(nodes)), is_kept)
    indices = np.flatnonzero(is_kept)
    nodes = nodes[indices]
    nodes[:, LEFT] = indices.searchsorted(nodes[:, LEFT])
    return GrownTree(tree.box, tree.opcodes, nodes, tree.cell_counts[indices], tree.order)

"""A table's trees, and the programs that are assembled from them.

A large table is first divided into *partitions* by tests that are chosen on a sample, so that a
job holds only one partition's entries. Each partition has one or more grown trees.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from pleatnet.lookup.c.cost_model import estimate_event_costs
from pleatnet.lookup.encoder.nodes import Node, Split
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, NetFormat, NodeKind
from pleatnet.lookup.search.regions import Box, CodeSets
from pleatnet.lookup.search.tree import Constraints, GrownTree, LeafOptions, Selection, grow_tree
from pleatnet.lookup.search.tree_kernels import AXIS, LEFT, THRESHOLD
from pleatnet.lookup.table import Entries, LookupTable
from pleatnet.training.plans import Batch
from pleatnet.utils.arrays import Floats

MAX_PARTITION_ENTRIES = 3 << 20
_SAMPLE_ENTRIES = 1 << 19
# The first tree is usually the smallest, and gets the nets. The second is shallower, which suits a
# tight limit. The third peels off small pure parts, which suits rules.
_BALANCES = (0.3, 1.0, -0.25)
_MAX_ENTRIES_BY_TREE = np.array([np.inf, 2 * MAX_PARTITION_ENTRIES, 500_000])
_TREES_PER_BATCH = 4

ForestOptions = Mapping[int, LeafOptions]  # By index in `Forest.trees`.


class Partition(NamedTuple):
    box: Box
    depth: int  # The tests above it.


class PartitionSplit(NamedTuple):
    axis: int
    threshold: int
    left: Partition | PartitionSplit
    right: Partition | PartitionSplit


class TreeChoice(NamedTuple):
    """The smallest of a partition's trees."""

    tree_index: int
    selection: Selection


@dataclass
class Forest:
    table: LookupTable
    layout: Layout  # Only its axes and labels are set.
    code_sets: CodeSets
    root: Partition | PartitionSplit
    trees: list[GrownTree]
    partitions: list[Partition]  # Of each tree.

    def estimate_event_costs(self, net_format: NetFormat | None = None) -> Floats:
        """Return the instructions of each event, in a header with every usual kind of node."""
        kinds = frozenset(NodeKind) - {NodeKind.STAGED}
        if net_format is None:
            kinds -= {NodeKind.NET}
        max_threshold = max(2, *self.layout.axis_sizes) - 1
        layout = replace(
            self.layout,
            node_kinds=kinds,
            threshold_size=-(-max_threshold.bit_length() // 8),
            link_size=2,
            max_field_bits=self.trees[0].opcodes.code_bits,
            net_format=net_format and replace(net_format, max_width=32),
        )
        return estimate_event_costs(layout)

    def select_tree(self, index: int, constraints: Constraints, options: LeafOptions) -> Selection:
        """Select within one tree. The budget of `constraints` is that of a whole lookup."""
        costs, depth = constraints.event_costs, self.partitions[index].depth
        budget = constraints.instruction_budget - costs[Event.LOOKUP]
        budget -= depth * costs[Event.LONG_TEST]
        constraints = constraints._replace(instruction_budget=budget)
        return self.trees[index].select_subtrees(constraints, options)

    def select_trees(
        self, constraints: Constraints, options: ForestOptions
    ) -> Iterator[TreeChoice]:
        """Yield the smallest tree of each partition, from left to right."""
        for partition in dict.fromkeys(self.partitions):
            choices = [
                TreeChoice(index, self.select_tree(index, constraints, options.get(index, {})))
                for index, own_partition in enumerate(self.partitions)
                if own_partition == partition
            ]
            yield min(choices, key=lambda choice: choice.selection.byte_counts[0])

    def build_root(self, constraints: Constraints, options: ForestOptions) -> Node | None:
        """Return the smallest tree of the whole table, or None if none meets `constraints`."""
        subtrees = []
        for index, selection in self.select_trees(constraints, options):
            if np.isinf(selection.byte_counts[0]):
                return None
            arguments = selection, options.get(index, {}), self.table, self.code_sets
            subtrees.append(self.trees[index].build_subtree(*arguments))
        return _join_subtrees(self.root, iter(subtrees))


def grow_forest(table: LookupTable, layout: Layout) -> Generator[Batch, list[Any], Forest | None]:
    """Grow the trees as a plan. Returns None if a partition needs too many nodes."""
    code_sets = CodeSets.from_table(table, layout.has_empty_code)
    opcodes = Opcodes.from_layout(layout)
    root = _partition_table(table, code_sets, opcodes)
    partitions = list(_iterate_partitions(root))
    balances = _BALANCES[: np.count_nonzero(table.entry_count <= _MAX_ENTRIES_BY_TREE)]
    forest = Forest(table, layout, code_sets, root, [], [])
    for group in batched(partitions, _TREES_PER_BATCH // len(balances), strict=False):
        jobs = []
        for partition in group:
            arguments = partition.box, partition.box.load_entries(table), code_sets, opcodes
            jobs += [partial(grow_tree, *arguments, balance) for balance in balances]
        trees = yield Batch(jobs, len(forest.trees) / len(balances) / len(partitions))
        for partition, own_trees in zip(
            group, batched(trees, len(balances), strict=True), strict=True
        ):
            if not (grown_trees := [tree for tree in own_trees if tree]):
                return None
            forest.trees += grown_trees
            forest.partitions += [partition] * len(grown_trees)
    return forest


def _partition_table(
    table: LookupTable, code_sets: CodeSets, opcodes: Opcodes
) -> Partition | PartitionSplit:
    """Divide the table until each part has about `MAX_PARTITION_ENTRIES` or fewer."""
    table_box, entry_count = Box((0,) * len(table.axes), table.shape), table.entry_count
    if entry_count <= MAX_PARTITION_ENTRIES:
        return Partition(table_box, 0)
    rate, rng, parts = _SAMPLE_ENTRIES / entry_count, np.random.default_rng(0), []
    for offsets, set_indices in table.iterate_entries():
        is_drawn = rng.random(len(offsets), np.float32) < rate
        parts.append((offsets[is_drawn], set_indices[is_drawn]))
    sample = Entries(*map(np.concatenate, zip(*parts, strict=True)))
    # The sample says nothing about which cells are empty.
    sample_sets = replace(code_sets, has_empty_code=False)
    tree = grow_tree(table_box, sample, sample_sets, opcodes, max(_BALANCES))
    assert tree is not None

    def divide_box(
        box: Box, offsets: np.ndarray, node: int, depth: int
    ) -> Partition | PartitionSplit:
        """`offsets` are the sample's within `box`, and `node` is -1 below the sample's tree."""
        if len(offsets) <= rate * MAX_PARTITION_ENTRIES:
            return Partition(box, depth)
        if node >= 0 and (left := tree.nodes[node, LEFT]):
            axis, threshold = tree.nodes[node, [AXIS, THRESHOLD]].tolist()
            children = left, left + 1
        else:
            axis, children = int(np.ptp(offsets, axis=0).argmax()), (-1, -1)
            threshold = (int(offsets[:, axis].min()) + int(offsets[:, axis].max()) + 1) // 2
            threshold -= box.lower[axis]
        boxes, is_left = box.split(axis, threshold), offsets[:, axis] < box.lower[axis] + threshold
        return PartitionSplit(
            axis,
            threshold,
            divide_box(boxes[0], offsets[is_left], children[0], depth + 1),
            divide_box(boxes[1], offsets[~is_left], children[1], depth + 1),
        )

    return divide_box(table_box, sample.offsets, 0, 0)


def _iterate_partitions(node: Partition | PartitionSplit) -> Iterator[Partition]:
    if isinstance(node, Partition):
        yield node
    else:
        yield from _iterate_partitions(node.left)
        yield from _iterate_partitions(node.right)


def _join_subtrees(node: Partition | PartitionSplit, subtrees: Iterator[Node]) -> Node:
    """Replace each partition by the next of `subtrees`, and drop tests between equal constants."""
    if isinstance(node, Partition):
        return next(subtrees)
    left, right = _join_subtrees(node.left, subtrees), _join_subtrees(node.right, subtrees)
    if isinstance(left, int) and left == right:
        return left
    return Split(node.axis, node.threshold, left, right)

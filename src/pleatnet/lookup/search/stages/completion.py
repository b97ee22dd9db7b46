"""Choosing a code for every cell, so that the diagram of the codes is small.

The input is a diagram whose terminals are sets of allowed codes. From the root down, nodes of a
level that one function can satisfy are replaced by their intersection, greedily. Upper levels go
first, because a merge there saves the most. A branch that allows everything becomes its sibling,
and a cell that still has a choice gets the most frequently allowed code.

A terminal's *value* is 0 if it allows everything, and otherwise a bit mask over the 62 most
frequent codes. A set with none of those is reduced to one code, and stored as `-1 - code`.
"""

from collections.abc import Container

import numpy as np

from pleatnet.lookup.search.stages.diagram import Bit, Diagram, Nodes, build_diagram, number_pairs
from pleatnet.lookup.search.stages.kernels import merge_compatible_nodes
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

_MASK_BITS = 62
_SAMPLE_SIZE = 1 << 20
_MAX_NEW_NODES = 1 << 22
_MAX_VISITS = 1 << 20  # Pairs of nodes in one intersection.


class Completer:
    """Completes the diagram of a table, in any order of its bits.

    Attributes
    ----------
    diagram : Diagram
        The table's allowed sets, in row-major order of the bits.
    has_choices : bool
        Whether it has more than one completion.
    """

    def __init__(self, table: LookupTable, has_empty_code: bool) -> None:
        sample = table.set_indices.flat[:: 1 + table.set_indices.size // _SAMPLE_SIZE]
        set_counts = np.bincount(sample[sample >= 0], minlength=len(table.allowed))
        sets, labels = np.nonzero(table.allowed)
        label_counts = np.bincount(labels, set_counts[sets], table.allowed.shape[1])
        ranked_labels = np.argsort(-label_counts, kind="stable")
        # With the empty code, rank 0 is code 0.
        self._ranked_codes = np.append(
            np.zeros(int(has_empty_code), int), ranked_labels + has_empty_code
        )
        ranks = np.argsort(ranked_labels)[labels] + has_empty_code
        masks, is_frequent = np.zeros(len(table.allowed), np.int64), ranks < _MASK_BITS
        np.bitwise_or.at(masks, sets[is_frequent], 1 << ranks[is_frequent])
        values = np.where(masks, masks, -1 - has_empty_code - table.allowed.argmax(axis=1))
        # A grid's offsets beyond an axis's size are never looked up, so they allow everything. For
        # a list they yield the empty code, so that its domain can be proven by counting paths.
        is_grid = table.states is None
        first_values = [0, 1] if has_empty_code and is_grid else [int(has_empty_code)]
        self._values = np.append(first_values, values)
        self.diagram = build_diagram(table, first_set_terminal=len(first_values))
        has_free_nodes = first_values[0] == 0 and any(
            not level[1:].all() for level in self.diagram.levels
        )
        self.has_choices = has_free_nodes or len(sets) > len(table.allowed)

    def fill_diagram(self) -> Diagram:
        """Return the diagram of each cell's most frequent code, whatever its neighbours hold."""
        return self._assign_codes(self.diagram, np.where(self._values, self._values, 1), (), 0)

    def complete_diagram(self, diagram: Diagram, merged_bits: Container[Bit], work: int) -> Diagram:
        """Return a diagram of codes that `diagram` allows, without the bits that it ignores.

        Nodes are merged in the levels of `merged_bits`, with about `work` visits to each level.
        """
        return self._assign_codes(diagram, self._values, merged_bits, work)

    def _assign_codes(
        self, diagram: Diagram, values: Ints, merged_bits: Container[Bit], work: int
    ) -> Diagram:
        children, node_count, nodes = _concatenate_levels(diagram, values)
        visits, stack = np.empty((_MAX_VISITS, 6), np.int64), np.empty(_MAX_VISITS, np.int64)
        levels: list[Ints] = []
        for level, bit in enumerate(diagram.bits):
            if level:
                nodes, numbers = np.unique(levels[-1], return_inverse=True)
                if bit in merged_bits:
                    clusters, height = np.empty_like(nodes), len(diagram.bits) - level
                    arguments = nodes, height, 1 + work // len(nodes), visits, stack, clusters
                    count, node_count = merge_compatible_nodes(children, node_count, *arguments)
                    nodes, numbers = nodes[:count], clusters[numbers].astype(np.intp)
                levels[-1] = numbers.astype(np.int32)
            pairs = children[nodes]
            levels.append(np.where(pairs, pairs, pairs[:, ::-1]))
        levels[-1] = self._choose_codes(levels[-1])
        return _reduce_levels(diagram.bits, levels)

    def _choose_codes(self, values: Ints) -> Ints:
        """Return the most frequent code that each of the terminals' `values` allows."""
        ranks = np.bitwise_count((values & -values) - 1) * (values > 0)
        return np.where(values < 0, -1 - values, self._ranked_codes[ranks]).astype(np.int32)


def _concatenate_levels(diagram: Diagram, values: Ints) -> tuple[Ints, int, Ints]:
    """Return the nodes in one array with spare capacity, their count, and the root's index."""
    children = np.zeros((sum(diagram.state_counts) + _MAX_NEW_NODES, 2), np.int64)
    node_count, indices = 1, values
    for level in reversed(diagram.levels):
        pairs = children[node_count : node_count + len(level)]
        pairs[:] = indices[level]
        is_constrained = pairs[:, 0] | pairs[:, 1] != 0
        indices = np.arange(node_count, node_count + len(level)) * is_constrained
        node_count += len(level)
    return children, node_count, indices[-1:]


def _reduce_levels(bits: tuple[Bit, ...], levels: list[Ints]) -> Diagram:
    """Store equal nodes once, and remove each level whose bit changes nothing, but keep one."""
    terminal_count = child_count = int(levels[-1].max()) + 1
    numbers = np.arange(terminal_count, dtype=np.int32)
    reduced: dict[Bit, Nodes] = {}
    for bit, level in zip(reversed(bits), reversed(levels), strict=True):
        pairs = numbers[level]
        if np.array_equal(pairs[:, 0], pairs[:, 1]) and (reduced or bit != bits[0]):
            numbers = pairs[:, 0]
        else:
            column, reduced[bit] = number_pairs(pairs, child_count)
            numbers, child_count = column.ravel(), len(reduced[bit])
    return Diagram(tuple(reversed(reduced)), tuple(reversed(reduced.values())), terminal_count)

"""The Pareto front of staged tables, from the packed array to a decision diagram.

The input is a table of allowed sets, on a grid or as a list of states. Every diagram of codes in
the search is a correct answer for it, so any of them may be encoded.

1. Build the layered diagram of the allowed sets (diagram.py).
2. Choose codes that make it small (completion.py).
3. Group its levels into tables, for each number of steps (grouping.py).
4. Search for a better order of the bits (sifting.py), and repeat from step 2 in that order.

Building takes time linear in a grid's cells, or in a list's states times their bits. The rest works
on diagrams, within a budget of visited nodes that grows with the table, up to a limit.
"""

from itertools import groupby
from operator import itemgetter

import numpy as np

from pleatnet.lookup.encoder.stages import encode_staged_program
from pleatnet.lookup.program import Layout, Program
from pleatnet.lookup.search.stages.completion import Completer
from pleatnet.lookup.search.stages.diagram import Bit, Diagram, WorkBudget
from pleatnet.lookup.search.stages.grouping import Grouping, find_groupings, select_front
from pleatnet.lookup.search.stages.sifting import sift_blocks
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

_MAX_BYTES = 1 << 24  # Of any program but the smallest.
_BASE_WORK, _WORK_PER_CELL, _MAX_WORK = 10_000_000, 2, 40_000_000  # For each round of sifting.
_MERGE_WORK_SHARE = 0.5
# Each round moves axes or single bits, and prices a step as a fraction of the smallest size so far.
_BY_AXIS, _BY_BIT = itemgetter(0), itemgetter(0, 1)
_ROUNDS = ((_BY_AXIS, 0.0), (_BY_BIT, 0.03), (_BY_BIT, 0.0), (_BY_BIT, 0.0))


def search_staged_programs(table: LookupTable, layout: Layout) -> list[Program]:
    """Return programs of one staged leaf that answer `table`, from the fastest to the smallest.

    `layout` needs only its axes, `label_count` and `has_empty_code`.
    """
    axis_sizes = np.array(table.shape, np.int64)
    front = _Search(table, layout.has_empty_code, axis_sizes).find_front()
    programs: list[Program] = []
    for grouping in front:
        if grouping.byte_count <= _MAX_BYTES or grouping is front[-1]:
            program = encode_staged_program(grouping.build_tables(axis_sizes), layout)
            # The estimate does not know the size of a table's length.
            if not programs or len(program.data) < len(programs[-1].data):
                programs.append(program)
    return programs


class _Search:
    """The front of groupings so far, and the steps that improve it."""

    def __init__(self, table: LookupTable, has_empty_code: bool, axis_sizes: Ints) -> None:
        self._completer, self._axis_sizes = Completer(table, has_empty_code), axis_sizes
        self._set_diagram = self._completer.diagram
        self._work = min(_BASE_WORK + _WORK_PER_CELL * table.set_indices.size, _MAX_WORK)
        self._front: list[Grouping] = []

    def find_front(self) -> list[Grouping]:
        """Run the search, and return its front.

        Merging favours the order that it was done in, so the first rounds sift without it.
        """
        self._add_diagram(self._completer.fill_diagram())
        for block_key, step_fraction in _ROUNDS:
            self._sift_smallest(block_key, step_fraction)
        if self._completer.has_choices:
            order = self._front[-1].diagram.bits
            self._add_completions()
            self._complete_in_order(order)
            for block_key, step_fraction in _ROUNDS:
                self._complete_in_order(self._sift_smallest(block_key, step_fraction))
        return self._front

    def _add_diagram(self, diagram: Diagram) -> list[Grouping]:
        """Add the groupings of `diagram` to the front, and return them."""
        groupings = find_groupings(diagram, self._axis_sizes)
        self._front = select_front(self._front + groupings)
        return groupings

    def _sift_smallest(self, block_key: itemgetter, step_fraction: float) -> tuple[Bit, ...]:
        """Sift the diagram of the smallest grouping, and return its new order."""
        _, byte_count, diagram, _ = self._front[-1]
        blocks = [list(run) for _, run in groupby(diagram.bits, block_key)]
        step_cost, budget = step_fraction * byte_count, WorkBudget(self._work)
        sifted = sift_blocks(diagram, blocks, self._axis_sizes, step_cost, budget)
        if sifted is not diagram:
            self._add_diagram(sifted)
        return sifted.bits

    def _complete_in_order(self, bits: tuple[Bit, ...]) -> None:
        """Add the completions in the order of `bits`, if it is new and within the budget."""
        # Bits that the codes ignore go first, where merging removes them again.
        order = (*(bit for bit in self._set_diagram.bits if bit not in bits), *bits)
        reordered = self._set_diagram.reorder_levels(order, WorkBudget(self._work))
        if reordered and order != self._set_diagram.bits:
            self._set_diagram = reordered
            self._add_completions()

    def _add_completions(self) -> None:
        """Add the completions that merge no level, every level, and the levels that start a table.

        A merge inside a group saves nothing by itself, and uses up choices that later ones need.
        """
        all_bits = set(self._set_diagram.bits)
        self._add_completion(set())
        *_, diagram, boundaries = self._add_completion(all_bits)[-1]
        first_bits = {diagram.bits[level] for level in boundaries[:-1]}
        self._add_completion(all_bits - set(diagram.bits) | first_bits)

    def _add_completion(self, merged_bits: set[Bit]) -> list[Grouping]:
        level_work = int(_MERGE_WORK_SHARE * self._work) // max(1, len(merged_bits))
        diagram = self._completer.complete_diagram(self._set_diagram, merged_bits, level_work)
        return self._add_diagram(diagram)

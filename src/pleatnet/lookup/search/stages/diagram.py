"""Layered decision diagrams over the bits of a cell's offsets.

Each level tests one bit, and every path visits every level. Equal nodes of a level are stored once,
so a level's nodes are the states that a staged table needs after reading the bits above it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.search.stages.kernels import hash_pairs
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

type Bit = tuple[int, int]  # An axis, and the position of a bit in its offset.
type Nodes = NDArray[np.int32]

_WORK_PER_SWAP = 1000  # The interpreter's overhead, in nodes.


class WorkBudget:
    """A limit on the number of nodes visited, which bounds the time deterministically."""

    def __init__(self, work: float) -> None:
        self._remaining_work = work

    def spend_work(self, work: float) -> bool:
        """Subtract `work`, and return whether the budget covered it."""
        self._remaining_work -= work
        return self._remaining_work >= 0


class Diagram(NamedTuple):
    """A function from cells to terminals. The root is the last node of the first level."""

    bits: tuple[Bit, ...]
    levels: tuple[Nodes, ...]  # Each is shaped (nodes, 2), and indexes the next or the terminals.
    terminal_count: int

    @property
    def state_counts(self) -> list[int]:
        """The number of nodes in each level, and then of terminals."""
        return [*map(len, self.levels), self.terminal_count]

    def reorder_levels(self, order: Sequence[Bit], budget: WorkBudget) -> Diagram | None:
        """Return the same function with its bits in `order`, or None if `budget` runs out."""
        bits, levels, counts = list(self.bits), list(self.levels), self.state_counts
        for target, bit in enumerate(order):
            for upper in range(bits.index(bit, target) - 1, target - 1, -1):
                if not budget.spend_work(2 * counts[upper] + _WORK_PER_SWAP):
                    return None
                grandchildren = levels[upper + 1].take(levels[upper], axis=0)
                swapped = grandchildren.transpose(0, 2, 1).reshape(-1, 4)
                levels[upper], levels[upper + 1] = number_pairs(swapped, counts[upper + 2])
                counts[upper + 1] = len(levels[upper + 1])
                bits[upper], bits[upper + 1] = bits[upper + 1], bits[upper]
        return Diagram(tuple(bits), tuple(levels), self.terminal_count)


def number_pairs(
    children: Nodes, child_count: int, reserves_zero: bool = False
) -> tuple[Nodes, Nodes]:
    """Return a number for each pair of adjacent columns of `children`, and the distinct pairs.

    The values of `children` are below `child_count`. An odd last column is paired with 0. Pairs are
    numbered by first occurrence, and with `reserves_zero` the pair (0, 0) comes before all.
    """
    numbers = np.empty((len(children), (children.shape[1] + 1) // 2), np.int32)
    capacity = min(numbers.size + 1, child_count**2)
    slots = np.zeros(1 << (3 * capacity // 2).bit_length(), np.int32)
    slots[0] = reserves_zero
    pairs = np.zeros((capacity, 2), np.int32)
    pair_count = hash_pairs(np.ascontiguousarray(children), slots, pairs, slots.item(0), numbers)
    return numbers, pairs[:pair_count].copy()


def build_diagram(table: LookupTable, first_set_terminal: int) -> Diagram:
    """Return the diagram of `table`, in row-major order of the bits.

    Set i of `table.allowed` is terminal `first_set_terminal + i`, and a grid's cells without an
    entry get the terminal before those. All other offsets get terminal 0. Node 0 of each level
    leads only to terminal 0, and still does after reordering.
    """
    bits = tuple(
        (axis, shift)
        for axis, size in enumerate(table.shape)
        for shift in reversed(range(max(1, (size - 1).bit_length())))
    )
    terminal_count = child_count = first_set_terminal + len(table.allowed)
    nodes = np.add(table.set_indices, first_set_terminal, dtype=np.int32, order="C")
    if table.states is not None:
        row_order = np.lexsort(table.states.T[::-1])
        states, nodes = table.states[row_order], nodes[row_order]
        rows, first_differences = np.arange(len(states)), _find_first_differences(states, bits)
    levels = []
    for level, (axis, shift) in reversed(list(enumerate(bits))):
        if table.states is None:
            children = nodes.reshape(-1, (table.shape[axis] - 1 >> shift) + 1)
        else:
            starts_parent = first_differences[rows] < level
            children = np.zeros((np.count_nonzero(starts_parent), 2), np.int32)
            children[np.cumsum(starts_parent) - 1, states[rows, axis] >> shift & 1] = nodes.ravel()
            rows = rows[starts_parent]
        nodes, pairs = number_pairs(children, child_count, reserves_zero=True)
        levels.append(pairs)
        child_count = len(pairs)
    return Diagram(bits, tuple(reversed(levels)), terminal_count)


def _find_first_differences(states: Ints, bits: Sequence[Bit]) -> Ints:
    """Return the first level at which each of `states` differs from the previous one, or -1."""
    levels = np.full(len(states), -1)
    for level, (axis, shift) in reversed(list(enumerate(bits))):
        levels[1:][(states[1:, axis] ^ states[:-1, axis]) >> shift & 1 == 1] = level
    return levels

"""Partitioning a diagram's levels into groups, each of which becomes one table.

A group's table has a row for each node of its first level, and a column for each value of its bits.
Its size does not depend on the other groups, so dynamic programming finds the best partition.
The time of a lookup is measured in *steps*: one for each stage, and one more for each table.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.encoder.stages import Digit, StageTable
from pleatnet.lookup.search.stages.diagram import Bit, Diagram
from pleatnet.lookup.search.stages.kernels import DIGIT_BITS, price_groups
from pleatnet.utils.arrays import Floats, Ints

MAX_GROUP_LEVELS = 40


class Grouping(NamedTuple):
    """A partition of a diagram's levels."""

    step_count: int
    byte_count: float  # An estimate, within a few bytes for each table.
    diagram: Diagram
    boundaries: tuple[int, ...]  # The first level of each group, and then the number of levels.

    def build_tables(self, axis_sizes: Ints) -> Iterator[StageTable]:
        """Yield each group's table."""
        for start, stop in pairwise(self.boundaries):
            yield _build_table(self.diagram, start, stop, axis_sizes)


def compute_min_cost(diagram: Diagram, axis_sizes: Ints, step_cost: float = 0.0) -> float:
    """Return the least bytes of any grouping, if each step adds `step_cost` bytes."""
    return _price_groups(diagram, axis_sizes, step_cost)[0]


def find_groupings(diagram: Diagram, axis_sizes: Ints) -> list[Grouping]:
    """Return the Pareto front of groupings, by ascending steps and descending bytes."""
    prices = _price_groups(diagram, axis_sizes, 0.0)[1].tolist()
    fronts = [[Grouping(0, 0.0, diagram, (0,))]]
    for stop in range(1, len(diagram.bits) + 1):
        best: dict[int, tuple[float, tuple[int, ...]]] = {}
        for start in range(max(0, stop - MAX_GROUP_LEVELS), stop):
            group_bytes, group_steps = prices[start][stop - start - 1]
            for step_count, byte_count, _, boundaries in fronts[start] * (group_bytes < np.inf):
                candidate = byte_count + group_bytes, boundaries
                total_steps = step_count + int(group_steps)
                best[total_steps] = min(best.get(total_steps, candidate), candidate)
        groupings = [
            Grouping(step_count, byte_count, diagram, (*boundaries, stop))
            for step_count, (byte_count, boundaries) in best.items()
        ]
        fronts.append(select_front(groupings))
    return fronts[-1]


def select_front(groupings: list[Grouping]) -> list[Grouping]:
    """Return the groupings that are smaller than all those with no more steps, fastest first."""
    front: list[Grouping] = []
    for grouping in sorted(groupings, key=lambda grouping: grouping[:2]):
        if not front or grouping.byte_count < front[-1].byte_count:
            front.append(grouping)
    return front


def _price_groups(diagram: Diagram, axis_sizes: Ints, step_cost: float) -> tuple[float, Floats]:
    bits, state_counts = np.array(diagram.bits), np.array(diagram.state_counts)
    prices = np.full((len(bits), MAX_GROUP_LEVELS, 2), np.inf)
    totals = np.full(len(state_counts), np.inf)
    totals[0] = 0
    masks = np.zeros_like(axis_sizes)
    return price_groups(bits, state_counts, axis_sizes, step_cost, masks, prices, totals), prices


def _list_digits(bits: tuple[Bit, ...], axis_sizes: Ints) -> list[Digit]:
    """Split `bits` into the fewest digits. An axis's top digit has only the values that occur."""
    runs: list[tuple[int, int, int]] = []  # An axis, and the highest and lowest bit.
    for axis, shift in sorted(bits, key=lambda bit: (bit[0], -bit[1])):
        if runs and runs[-1][::2] == (axis, shift + 1) and runs[-1][1] - shift < DIGIT_BITS:
            runs[-1] = axis, runs[-1][1], shift
        else:
            runs.append((axis, shift, shift))
    return [
        Digit(axis, low, min(2 << high - low, (int(axis_sizes[axis]) - 1 >> low) + 1))
        for axis, high, low in runs
    ]


def _build_table(diagram: Diagram, start: int, stop: int, axis_sizes: Ints) -> StageTable:
    """Follow each node of level `start` down to level `stop`, for each value of the digits.

    The array of states has an axis for each digit, which is broadcast until its first bit is read.
    """
    digits = _list_digits(diagram.bits[start:stop], axis_sizes)
    nodes = np.arange(len(diagram.levels[start]))
    states, *values = np.ix_(nodes, *(np.arange(digit.radix) for digit in digits))
    for level in range(start, stop):
        axis, shift = diagram.bits[level]
        # An axis's digits are in descending order, so the first one at or below the bit holds it.
        index = next(i for i, d in enumerate(digits) if d.axis == axis and d.shift <= shift)
        children = diagram.levels[level]
        children = children.astype(np.min_scalar_type(children.max()))
        states = children[states, values[index] >> shift - digits[index].shift & 1]
    return StageTable(digits, states)

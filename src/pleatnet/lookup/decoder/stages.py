"""Staged-table leaves: parsing, evaluation, and counting the cells that get a label.

Counting follows sets of cells through the stages, so its cost depends on the tables' sizes and not
on the box's. An axis's range is a disjoint union of at most 31 *cubes*, which are sets of offsets
with some bits fixed and the others free. A *group* has a cube for each axis, and a number of paths
for each state. A stage branches on the free bits that it reads, which fixes them. Bits that no
later stage reads are then dropped, and groups that have become equal are merged. The stages may
therefore read bits in any order, more than once, or never.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.decoder.reader import ProgramReader, make_error
from pleatnet.lookup.events import Event
from pleatnet.utils.arrays import Ints

_CHUNK_STATES = 1 << 12
# The budget of one count, in transitions. A group's fixed cost is that of `_GROUP_COST` of them.
_MAX_TRANSITIONS = 1 << 28
_GROUP_COST = 1 << 10
_MAX_STATES_PER_PATH = 8  # Up to this ratio, counting paths in an array is faster than sorting.


class _Stage(NamedTuple):
    position: int
    axis: int
    shift: int
    mask: int
    radix: int
    width: int
    table_start: int
    table_size: int


class _Cube(NamedTuple):
    """The offsets for which `offset & fixed_mask == fixed_bits`."""

    fixed_mask: int
    fixed_bits: int


type _Cubes = tuple[_Cube | None, ...]  # By axis. None until a stage reads the axis.


class _Paths(NamedTuple):
    states: Ints
    counts: NDArray  # Of int64, or of Python integers if the box has 2**63 cells or more.


@dataclass(frozen=True, eq=False)
class StagedTable:
    """A staged table in a box of `sizes`."""

    reader: ProgramReader
    sizes: tuple[int, ...]
    stages: list[_Stage]
    # The exclusive limit of each stage's state, before its table. A state never decreases until
    # the next table, so this is that table's field count, or `code_count` if there is none.
    state_limits: list[int]
    byte_count: int

    def count_events(self) -> Ints:
        """Return the events of any cell, shaped (len(Event),)."""
        events = np.zeros(len(Event), np.int64)
        events[Event.STAGED], events[Event.STAGE] = 1, len(self.stages)
        events[Event.STAGE_TABLE] = sum(stage.width > 0 for stage in self.stages)
        return events

    def decode_codes(self, offsets: NDArray[np.int32]) -> Ints:
        """Return the codes at `offsets`, shaped (cells, axes) and relative to the box."""
        states: Ints = np.zeros(len(offsets), np.int64)
        for index, stage in enumerate(self.stages):
            digits = (offsets[:, stage.axis] >> stage.shift) & stage.mask
            states = self._advance_states(index, states * stage.radix + digits)
        self.reader.check_codes(states, self.stages[-1].position)
        return states

    def count_answered_cells(self) -> int:
        """Return the number of cells in the box that get a label."""
        read_masks, later_masks = [0] * len(self.sizes), []
        for stage in reversed(self.stages):
            later_masks.append(read_masks[stage.axis])
            read_masks[stage.axis] |= stage.mask << stage.shift
        later_masks.reverse()
        unread_count = math.prod(
            size for size, mask in zip(self.sizes, read_masks, strict=True) if not mask
        )
        dtype = np.int64 if math.prod(self.sizes) < 2**63 else object
        groups: dict[_Cubes, _Paths] = {
            (None,) * len(self.sizes): _Paths(
                np.zeros(1, np.int64), np.full(1, unread_count, dtype)
            )
        }
        transition_count = 0
        for index, (stage, later_mask) in enumerate(zip(self.stages, later_masks, strict=True)):
            axis = stage.axis
            successors: dict[_Cubes, list[_Paths]] = defaultdict(list)
            for cubes, paths in groups.items():
                weighted_cubes = {cubes[axis] or _Cube(0, 0): 1}
                if cubes[axis] is None and read_masks[axis]:
                    weighted_cubes = _split_range(self.sizes[axis], read_masks[axis])
                for cube, weight in weighted_cubes.items():
                    for successor, digits in _branch_cube(cube, stage, later_mask).items():
                        transition_count += _GROUP_COST + len(paths.states) * len(digits)
                        if transition_count > _MAX_TRANSITIONS:
                            raise make_error(
                                f"a staged table has more than {_MAX_TRANSITIONS:,} transitions",
                                stage.position,
                            )
                        successors[(*cubes[:axis], successor, *cubes[axis + 1 :])].extend(
                            self._advance_paths(index, paths, np.array(digits), weight)
                        )
            groups = {cubes: _merge_paths(parts) for cubes, parts in successors.items()}
        codes, counts = _merge_paths(list(groups.values()))
        self.reader.check_codes(codes, self.stages[-1].position)
        return int(counts[codes >= self.reader.layout.has_empty_code].sum())

    def _advance_paths(
        self, index: int, paths: _Paths, digits: Ints, weight: int
    ) -> Iterator[_Paths]:
        """Yield, in chunks, `weight` times the successors of `paths` for each of `digits`."""
        for start in range(0, len(paths.states), _CHUNK_STATES):
            chunk = slice(start, start + _CHUNK_STATES)
            states = (paths.states[chunk, None] * self.stages[index].radix + digits).ravel()
            counts = np.repeat(paths.counts[chunk] * weight, len(digits))
            yield _merge_paths([_Paths(self._advance_states(index, states), counts)])

    def _advance_states(self, index: int, states: Ints) -> Ints:
        """Check `states`, which include the digit of stage `index`, and apply its table."""
        stage, limit = self.stages[index], self.state_limits[index]
        if states.max() >= limit:
            raise make_error(
                f"state {states.max():,} of a staged table is outside the {limit:,} fields or "
                "codes that follow",
                stage.position,
            )
        if not stage.width:
            return states
        return self.reader.read_fields(8 * stage.table_start + states * stage.width, stage.width)


def parse_staged_table(reader: ProgramReader, position: int, sizes: tuple[int, ...]) -> StagedTable:
    """Return the staged table whose opcode is at `position`."""
    stages, end, is_last = [], position + 1, 0
    while not is_last:
        start, table_size = end, 0
        axis_byte, shift, mask, max_digit, width = reader.read_bytes(start, 5)
        (is_last, axis), end = divmod(axis_byte, 128), start + 5
        if axis >= len(sizes):
            raise make_error(f"a stage reads axis {axis}, but axis_count={len(sizes)}", start)
        if shift >= 32:
            raise make_error(f"a stage's shift of {shift} overflows 32 bits", start)
        if width:
            reader.check_field_width(width, start)
            table_size = reader.read_integer(end, reader.layout.link_size)
            end += reader.layout.link_size
            reader.check_range(end, table_size)
        stages.append(_Stage(start, axis, shift, mask, max_digit + 1, width, end, table_size))
        end += table_size
    limit, state_limits = reader.code_count, []
    for stage in reversed(stages):
        limit = 8 * stage.table_size // stage.width if stage.width else limit
        state_limits.append(limit)
    return StagedTable(reader, sizes, stages, state_limits[::-1], end - position)


def _split_range(size: int, read_mask: int) -> dict[_Cube, int]:
    """Return `range(size)` as cubes of the bits in `read_mask`.

    Each maps to the number of offsets that have any one assignment of its free bits.
    """
    weights: dict[_Cube, int] = defaultdict(int)
    for bit in range(size.bit_length()):
        if size >> bit & 1:
            free_mask = (1 << bit) - 1
            fixed_mask = read_mask & ~free_mask
            cube = _Cube(fixed_mask, (size ^ 1 << bit) & fixed_mask)
            weights[cube] += 1 << (free_mask & ~read_mask).bit_count()
    return weights


def _branch_cube(cube: _Cube, stage: _Stage, later_mask: int) -> dict[_Cube, list[int]]:
    """Return the digits that `stage` can read in `cube`, by the cube of `later_mask` left over."""
    free_digit_mask = stage.mask & ~(cube.fixed_mask >> stage.shift)
    fixed_digit = (cube.fixed_bits >> stage.shift) & stage.mask
    fixed_mask = (cube.fixed_mask | stage.mask << stage.shift) & later_mask
    digits = defaultdict(list)
    for free_digit in range(free_digit_mask + 1):
        if free_digit & free_digit_mask == free_digit:
            fixed_bits = (cube.fixed_bits | free_digit << stage.shift) & later_mask
            digits[fixed_bits].append(fixed_digit | free_digit)
    return {_Cube(fixed_mask, fixed_bits): values for fixed_bits, values in digits.items()}


def _merge_paths(parts: list[_Paths]) -> _Paths:
    """Return the distinct states of `parts`, with their summed counts."""
    states, part_counts = map(np.concatenate, zip(*parts, strict=True))
    if (state_count := int(states.max()) + 1) <= _MAX_STATES_PER_PATH * len(states):
        candidates, indices = np.arange(state_count), states
    else:
        candidates, indices = np.unique(states, return_inverse=True)
    counts = np.zeros(len(candidates), part_counts.dtype)
    np.add.at(counts, indices, part_counts)
    reached = np.flatnonzero(counts != 0)  # Every path has a count of at least 1.
    return _Paths(candidates[reached], counts[reached])

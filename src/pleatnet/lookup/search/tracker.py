"""The Pareto front of flash against instructions, and the choice of one program on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.c.cost_model import Cost, compute_cost
from pleatnet.lookup.program import Program

_FLASH_TOLERANCE = 1.05  # Within this factor of the least flash, the fastest program is chosen.
_MAX_ALTERNATIVES = 5


class MeasuredProgram(NamedTuple):
    program: Program
    cost: Cost


class ProgramTracker:
    """Collects programs, and reports only those that `is_correct` has accepted.

    Verification reads the whole table, so it is deferred until a program is about to be reported.
    """

    def __init__(self, max_instructions: float, is_correct: Callable[[Program], bool]) -> None:
        self.max_instructions, self._is_correct = max_instructions, is_correct
        self._costs: dict[Program, Cost] = {}
        self._verdicts: dict[Program, bool] = {}

    def submit(self, program: Program) -> Cost:
        if program not in self._costs:
            self._costs[program] = compute_cost(program)
        return self._costs[program]

    @property
    def min_flash_bytes(self) -> float:
        """The least flash within the limit on instructions; infinite if nothing fits."""
        fitting = self._filter_fitting(self.get_front())
        return fitting[-1].cost.flash_bytes if fitting else np.inf

    def get_front(self, only_verified: bool = False) -> list[MeasuredProgram]:
        """Return the programs that no other beats in both flash and instructions, fastest first."""
        measured = [
            MeasuredProgram(program, cost)
            for program, cost in self._costs.items()
            if self._verdicts.get(program, not only_verified)
        ]
        measured.sort(key=lambda item: (item.cost.instruction_count, item.cost.flash_bytes))
        front: list[MeasuredProgram] = []
        for item in measured:
            if not front or item.cost.flash_bytes < front[-1].cost.flash_bytes:
                front.append(item)
        return front

    def choose_best(self, front: list[MeasuredProgram]) -> MeasuredProgram | None:
        """Return the fastest program of `front` that fits and has nearly the least flash."""
        if not (fitting := self._filter_fitting(front)):
            return None
        max_flash = _FLASH_TOLERANCE * fitting[-1].cost.flash_bytes
        return next(item for item in fitting if item.cost.flash_bytes <= max_flash)

    def verify_best(self) -> MeasuredProgram | None:
        """Return the best program that is correct, verifying candidates as needed."""
        while (best := self.choose_best(self.get_front())) and not self._verify(best.program):
            pass
        return best

    def verify_alternatives(self) -> None:
        """Verify a few well-separated points of the front, always including the fastest."""
        front: list[MeasuredProgram] = []
        for item in self.get_front():
            if not front or _FLASH_TOLERANCE * item.cost.flash_bytes < front[-1].cost.flash_bytes:
                front.append(item)
        while len(front) > _MAX_ALTERNATIVES + 1:
            # Drop the point that saves the least flash over its faster neighbour.
            savings = -np.diff(np.log([item.cost.flash_bytes for item in front[:-1]]))
            del front[1 + int(savings.argmin())]
        for item in front:
            self._verify(item.program)

    def _verify(self, program: Program) -> bool:
        if program not in self._verdicts:
            self._verdicts[program] = self._is_correct(program)
        return self._verdicts[program]

    def _filter_fitting(self, front: list[MeasuredProgram]) -> list[MeasuredProgram]:
        return [item for item in front if item.cost.instruction_count <= self.max_instructions]

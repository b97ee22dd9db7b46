"""The data and operations that a worker needs to train and evaluate fronts for one problem."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleatnet.certificate import compute_enclosure
from pleatnet.classifier.problem import Problem
from pleatnet.classifier.search.anneal import (
    AnnealingSchedule,
    EvaluatedFront,
    TailCosts,
    anneal_front,
)
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.classifier.tails import estimate_keyed_size, estimate_zigzag_error
from pleatnet.training.front import Front
from pleatnet.training.gauss_newton import Refinement, refine_front
from pleatnet.training.trainer import Examples, TrainingConfig, train_front
from pleatnet.utils.arrays import Bools, Floats

_MAX_REFINEMENT_STEPS = 80
_UNUSED_RNG = np.random.default_rng(0)  # Annealing for zero steps draws no random numbers.


@dataclass(frozen=True)
class TrainingSet:
    """A problem's points in the search's coordinates, in the layouts that the kernels need."""

    space: SearchSpace
    label: NDArray
    n_outputs: int
    examples: Examples
    weight: Floats  # Of each point, with a mean of 1.
    budget: float  # The total weight that may be misclassified.
    tail_costs: TailCosts | None  # None for several outputs.

    # Pruning may leave this many unfittable points, such as near duplicates, to a tail.
    max_excluded_points: ClassVar[int] = 4

    @classmethod
    def from_problem(
        cls, space: SearchSpace, problem: Problem, max_width: int | None
    ) -> TrainingSet:
        """Select the points of `space`, and scale the weights and error budget to them."""
        label, total = problem.point_labels[space.indices], problem.point_weights.sum() or 1
        budget = float(problem.budget * len(label) / total)
        weight = problem.point_weights[space.indices] * (len(problem.point_weights) / total)
        tail_costs = (
            TailCosts.from_limits(len(label), budget, max_width) if problem.n_outputs == 1 else None
        )
        examples = Examples.from_points(space.points, label)
        return cls(space, label, problem.n_outputs, examples, weight, budget, tail_costs)

    @property
    def points(self) -> Floats:
        return self.space.points

    def compute_margins(self, front: Front) -> Floats:
        """Return each point's label output minus its largest other output, shaped (points,)."""
        return self.examples.compute_margins(front)[: len(self.label)]

    def find_required_points(self, margins: Floats) -> Bools:
        """Return a mask of the points that must be classified correctly.

        The budget exempts misclassified points by ascending weight, and then margin.
        """
        required, misclassified = np.ones(len(margins), bool), np.flatnonzero(~(margins > 0))
        if self.budget:
            misclassified = misclassified[
                np.lexsort((margins[misclassified], self.weight[misclassified]))
            ]
            required[misclassified] = np.cumsum(self.weight[misclassified]) > self.budget * (
                1 + 1e-9
            )
        return required

    def count_errors(self, front: Front) -> int:
        """Count the misclassified points that the budget does not cover."""
        margins = self.compute_margins(front)
        return int(np.count_nonzero(self.find_required_points(margins) & ~(margins > 0)))

    def train_front(
        self, front: Front, weight: Floats, config: TrainingConfig, rng: Generator | None = None
    ) -> Front:
        """Return `front` after gradient descent, with a loss `weight` for each point."""
        return train_front(front, self.examples.with_weights(weight), config, rng=rng)

    def refine_front(self, front: Front, required: Bools, point_weights: Floats) -> Refinement:
        """Take Gauss-Newton steps on the `required` points, which have these `point_weights`."""
        return refine_front(
            front, self.points[required], self.label[required], point_weights, _MAX_REFINEMENT_STEPS
        )

    def evaluate_front(self, front: Front) -> EvaluatedFront:
        """Estimate the finished net's size, counting exact ties but not rounding."""
        if self.n_outputs > 1:
            shape = front.widths[1:-1].tolist(), self.space.rows.shape[1], self.n_outputs
            tail = estimate_keyed_size(self.count_errors(front), *shape, self.space.precision)
            return EvaluatedFront(front.size + tail, 0, front)
        return self._run_annealer(
            front, np.full(len(self.label), 1e-12), AnnealingSchedule(0), _UNUSED_RNG
        )

    def anneal_front(
        self, front: Front, schedule: AnnealingSchedule, rng: Generator
    ) -> EvaluatedFront:
        """Anneal a single-output front, penalising gaps too small for the net's precision."""
        if self.n_outputs > 1:  # A multiclass tail's size depends only on the error count.
            return self.evaluate_front(front)
        front = front.normalise_units(self.points)
        low, high = compute_enclosure(self.space.build_network(front), self.space.rows)
        class_scores = [high[self.label == group] for group in (False, True)]
        first_cut = max(group.min(initial=high.max()) for group in class_scores)
        last_cut = min(group.max(initial=high.min()) for group in class_scores)
        uncertainty = (high - low) / 2 + estimate_zigzag_error(
            high, first_cut, last_cut, self.space.precision
        )
        return self._run_annealer(
            front, np.nan_to_num(np.abs(uncertainty), nan=np.inf), schedule, rng
        )

    def _run_annealer(
        self, front: Front, uncertainty: Floats, schedule: AnnealingSchedule, rng: Generator
    ) -> EvaluatedFront:
        assert self.tail_costs is not None
        return anneal_front(
            front, self.points.T, self.label, uncertainty, self.tail_costs, schedule, rng
        )

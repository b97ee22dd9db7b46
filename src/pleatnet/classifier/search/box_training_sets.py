"""Subclasses of `TrainingSet` that account for a box around each point.

The annealer treats a box as extra uncertainty in its score. A wide front is trained on each box's
worst corner, which moves as the front changes. Once few corners are misclassified, the front is
evaluated by the certificate's bound.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from pleatnet.certificate import Prover
from pleatnet.classifier.search.anneal import AnnealingSchedule, EvaluatedFront
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.classifier.search.worst_corners import SearchBoxes
from pleatnet.training.front import Front
from pleatnet.training.gauss_newton import Refinement, refine_front
from pleatnet.training.trainer import (
    IMPORTANCE_SAMPLING_THRESHOLD,
    Examples,
    TrainingConfig,
    train_front,
)
from pleatnet.utils.arrays import Bools, Floats, Ints

_CORNER_UPDATES = 2  # Per training run without importance sampling.
_REFINEMENT_ROUNDS, _STEPS_PER_ROUND = 4, 80
_SMOOTHING = 0.5  # See `gauss_newton.refine_front`.
_MARGIN_OFFSET = 0.1  # Refinement reserves this much of each margin for the prover's looseness.
_BUMP_COST = 3.0  # The mean neuron count of the bump that corrects a misclassified box.
_INFEASIBLE_BUMP_COST = 1000.0  # The penalty instead, where `max_width` allows no bump.
# While more corners than this are misclassified beyond the budget, the prover is skipped.
_MAX_ERRORS_FOR_PROOF = 20
_MAX_CACHED_FRONTS = 8
_MAX_ANNEALED_COLLISIONS = 12


def standardise_radii(space: SearchSpace, radius: Floats) -> Floats:
    """Return `radius` in standard deviations, for the columns that `space` uses."""
    return radius[:, space.columns] / space.scale


class _CornerExamples(Examples):
    """Examples whose every importance sample is drawn from the front's current worst corners."""

    boxes: SearchBoxes

    def sample_by_loss(self, front: Front, gain: float, rng: Generator) -> Examples:
        corners = Examples.from_points(
            self.boxes.find_worst_corners(front).points, self.boxes.label
        )
        return corners._replace(weights=self.weights).sample_by_loss(front, gain, rng)


@dataclass(frozen=True)
class TailBoxTrainingSet(TrainingSet):
    """Boxes that a tail must separate. Each maps to a score interval, which needs a gap."""

    radius: Floats  # Shaped (points, table columns), in the table's units.

    @cached_property
    def _boxes(self) -> SearchBoxes:
        radius = standardise_radii(self.space, self.radius)
        return SearchBoxes.from_arrays(self.points, radius, self.label, self.space.rotation)

    def train_front(
        self, front: Front, weight: Floats, config: TrainingConfig, rng: Generator | None = None
    ) -> Front:
        """Train on the boxes' worst corners, recomputing them as the front changes."""
        if rng and len(weight) > IMPORTANCE_SAMPLING_THRESHOLD:
            examples = _CornerExamples(*self.examples.with_weights(weight))
            examples.boxes = self._boxes
            return train_front(front, examples, config, rng=rng)
        steps = config.steps // _CORNER_UPDATES
        rates = np.geomspace(*config.learning_rate, _CORNER_UPDATES + 1)
        for i in range(_CORNER_UPDATES):
            corners = self._boxes.estimate_worst_corners(front).points
            segment_config = config._replace(steps=steps, learning_rate=tuple(rates[i : i + 2]))
            front = train_front(
                front, Examples.from_points(corners, self.label, weight), segment_config
            )
        return front

    def _run_annealer(
        self, front: Front, uncertainty: Floats, schedule: AnnealingSchedule, rng: Generator
    ) -> EvaluatedFront:
        uncertainty = uncertainty + self._boxes.estimate_worst_corners(front).margin_loss
        return super()._run_annealer(front, uncertainty, schedule, rng)


@dataclass(frozen=True)
class BumpBoxTrainingSet(TailBoxTrainingSet):
    """Boxes where each one that the front misclassifies is corrected by a bump."""

    max_width: float

    max_excluded_points = 60  # A bump corrects any box, and boxes that nearly touch are common.

    @cached_property
    def _margins_by_front(self) -> dict[tuple[bytes, bytes], Floats]:
        """A cache, because a training cycle evaluates the same front several times."""
        return {}

    def compute_margins(self, front: Front) -> Floats:
        """Return the margin at each box's worst corner, or at most 0 where a proof fails."""
        cache, key = self._margins_by_front, (front.widths.tobytes(), front.parameters.tobytes())
        if (margins := cache.get(key)) is None:
            if len(cache) >= _MAX_CACHED_FRONTS:
                cache.clear()
            margins = cache[key] = self._compute_box_margins(front)
        return margins.copy()

    def _compute_box_margins(self, front: Front) -> Floats:
        _, margins, margin_loss = self._boxes.find_worst_corners(front)
        if np.count_nonzero(margins <= 0) > self.budget + _MAX_ERRORS_FOR_PROOF:
            return margins
        borderline = np.flatnonzero((margins > 0) & (margins < margin_loss + np.mean(margin_loss)))
        proven_margins = Prover(self.space.build_network(front)).bound_margins(
            self.space.rows[borderline],
            self.radius[borderline],
            self.label[borderline].astype(np.intp),
        )
        margins[borderline] = np.where(
            proven_margins > 0, margins[borderline], np.nan_to_num(proven_margins)
        )
        return margins

    def refine_front(self, front: Front, required: Bools, point_weights: Floats) -> Refinement:
        """Refine on the moving worst corners, and again if only the prover rejects some boxes.

        Such a box's margin is offset by the prover's shortfall, so that the next round raises it.
        """
        boxes = self._boxes.select_boxes(np.flatnonzero(required))
        offsets, work = np.full(len(boxes.label), _MARGIN_OFFSET), 0.0

        def move_points(front: Front, indices: Ints) -> tuple[Floats, Floats]:
            return boxes.select_boxes(indices).find_worst_corners(front)[:2]

        for round_index in range(_REFINEMENT_ROUNDS):
            corners, margins = (
                boxes.find_worst_corners(front),
                self.compute_margins(front)[required],
            )
            has_corner_errors = not (corners.margins > 0).all()
            if (margins > 0).all() or (round_index and has_corner_errors):
                break
            offsets += np.where(margins > 0, 0, np.maximum(corners.margins - margins, 0))
            front, point_weights, round_work = refine_front(
                front,
                corners.points,
                boxes.label,
                point_weights,
                _STEPS_PER_ROUND,
                _SMOOTHING,
                offsets,
                move_points,
            )
            work += round_work + 3 * len(offsets) * len(front.parameters)
        return Refinement(front, point_weights, work)

    def evaluate_front(self, front: Front) -> EvaluatedFront:
        """Estimate the net's size with a bump for each misclassified box beyond the budget."""
        error_count = max(0, int(np.sum(self.compute_margins(front) <= 0)) - int(self.budget))
        is_within_width = (
            front.widths[1:-1].max(initial=2) + (_BUMP_COST - 1) * error_count < self.max_width
        )
        bump_cost = 2 + error_count * (_BUMP_COST if is_within_width else _INFEASIBLE_BUMP_COST)
        return EvaluatedFront(front.size + (bump_cost if error_count else 0), error_count, front)

    def anneal_front(
        self, front: Front, schedule: AnnealingSchedule, rng: Generator
    ) -> EvaluatedFront:
        """Prefer a tail to bumps where the boxes are small enough for one."""
        with_bumps, anneal_for_tail = self.evaluate_front(front), super().anneal_front
        if (
            self.n_outputs > 1
            or anneal_for_tail(front, AnnealingSchedule(0), rng).collisions
            > _MAX_ANNEALED_COLLISIONS
        ):
            return with_bumps
        # Annealing holds the initial uncertainty fixed, so its result is evaluated again.
        with_tail = anneal_for_tail(
            anneal_for_tail(front, schedule, rng).front, AnnealingSchedule(0), rng
        )
        prefers_tail = not with_tail.collisions and with_tail.size < with_bumps.size
        return with_tail if prefers_tail else with_bumps

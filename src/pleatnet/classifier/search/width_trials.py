"""The steps of the wide search: training a front at fixed widths until it fits, and pruning it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.search.anneal import EvaluatedFront
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.training.backprop import BATCH_SIZE
from pleatnet.training.front import Front
from pleatnet.training.pruning import propose_pruned_fronts
from pleatnet.training.trainer import IMPORTANCE_SAMPLING_THRESHOLD, Examples, TrainingConfig
from pleatnet.utils.arrays import Floats

_MIN_CYCLE_STEPS, _MAX_CYCLE_STEPS = 400, 4000  # Gradient-descent steps in one cycle.
_POINTS_PER_STEP, _MAX_CYCLE_WORK = 10, 3e10  # A cycle is longer on a large table.
# For SOAP, which is used for many errors on a large table.
_INITIAL_LEARNING_RATE, _RETRAINING_LEARNING_RATE = 0.04, 0.015
_BOUNDED_FRACTION = 0.8  # Of the loss, where a tail will correct the errors.
_GAIN = 4  # The loss then flattens at the margin of 1 that refinement aims for.
_WEIGHT_DECAY = 2e-6
_LEAK = 0.1
_FEW_ERRORS, _MANY_ERRORS = 10, 200
# Stopping rules (cycles, ratio): stop once that many cycles leave over that ratio of the errors.
_LATE_STOPPING = 10, 0.95  # For the last few errors, or before the first fit.
_DEFAULT_STOPPING = 3, 0.9
_EARLY_STOPPING = 2, 0.7  # Where a fit is unlikely, or would gain nothing.
_PRUNING_SAMPLE_SIZE = 20_000  # Enough points to choose the unit to prune.


@dataclass(frozen=True)
class WidthTrial:
    """The state of training at fixed widths, between cycles of the learning rate."""

    front: Front
    # Loss weights, shaped (points,), which grow for points that stay misclassified.
    point_weights: Floats
    n_excluded: int = 0  # Points that even the widest front could not fit, left to a tail.
    is_untrained: bool = False
    # The minimum error count so far, initially and after each cycle.
    error_history: tuple[float, ...] = (np.inf,)
    best: EvaluatedFront | None = None  # The front with that error count.
    work: float = 0.0  # Of the last cycle, in parameters times points processed.

    @property
    def error_count(self) -> float:
        return self.error_history[-1]

    @property
    def cycle_count(self) -> int:
        return len(self.error_history) - 1

    @property
    def has_few_errors(self) -> bool:
        return self.error_count <= _FEW_ERRORS

    @property
    def has_many_errors(self) -> bool:
        return _estimate_memorisable_errors(self.front) < self.error_count < np.inf

    def is_fitted(self, n_pruned: int) -> bool:
        """Whether the errors are few enough to prune further, after `n_pruned` units were pruned.

        While several units are pruned at a time, up to `n_excluded` further errors are accepted.
        """
        return self.error_count <= (self.n_excluded if n_pruned > 1 else 0)

    def should_stop(self, n_pruned: int, best_size: float) -> bool:
        """Whether the trial has fitted or stalled, at `n_pruned` units below the last fit."""
        front = self.front
        if self.is_fitted(n_pruned):
            return True
        is_underfitted = self.has_many_errors and self.error_count > len(front.parameters) / 3
        if is_underfitted and front.size and front.n_outputs > 1:
            return True  # More training would gain less than pruning may.
        cycles, ratio = _DEFAULT_STOPPING
        if self.has_few_errors and n_pruned:
            cycles, ratio = _LATE_STOPPING
        elif self.has_many_errors or n_pruned > 1 or front.size >= best_size:
            cycles, ratio = _EARLY_STOPPING
        elif not (self.has_few_errors or n_pruned):
            cycles, ratio = _LATE_STOPPING
        return (
            self.cycle_count > cycles and self.error_count > ratio * self.error_history[-1 - cycles]
        )


def run_training_cycle(training_set: TrainingSet, trial: WidthTrial, rng: Generator) -> WidthTrial:
    """Return `trial` after a gradient-descent cycle, and refinement if few errors remain."""
    front, point_weights = trial.front, trial.point_weights.copy()
    margins, n_points = training_set.compute_margins(front), len(point_weights)
    required = np.ones(n_points, bool)
    if not trial.is_untrained:
        required = training_set.find_required_points(margins)
        misclassified = np.flatnonzero(required & (margins <= 0))
        required[misclassified[np.argsort(margins[misclassified])[: trial.n_excluded]]] = False

    batches = int(np.clip(n_points // (16 * BATCH_SIZE), 4, 8))
    step_work = (len(front.parameters) + 100) * (batches + 2) * BATCH_SIZE
    steps = int(
        max(
            _MIN_CYCLE_STEPS,
            min(n_points / _POINTS_PER_STEP, _MAX_CYCLE_STEPS, _MAX_CYCLE_WORK / step_work),
        )
    )
    config = TrainingConfig(
        steps, gain=(_GAIN, _GAIN), weight_decay=_WEIGHT_DECAY, batches_per_step=batches
    )
    if (
        n_points > IMPORTANCE_SAMPLING_THRESHOLD
        and np.count_nonzero(required & (margins <= 0)) > _MANY_ERRORS
    ):
        rate = _INITIAL_LEARNING_RATE if trial.is_untrained else _RETRAINING_LEARNING_RATE
        bounded_fraction = _BOUNDED_FRACTION * trial.has_many_errors
        config = config._replace(
            learning_rate=(rate, rate / 40),
            bounded_fraction=bounded_fraction,
            use_soap=True,
            warm_up_steps=steps // 20,
        )
    else:  # Smaller steps preserve the gains of Gauss-Newton refinement.
        rate = min(0.015, 0.15 / front.size**0.85) if front.size else _INITIAL_LEARNING_RATE
        config = config._replace(learning_rate=(rate, rate / 8), leak=_LEAK)
    front = training_set.train_front(front, np.where(required, point_weights, 0.1), config, rng)
    work: float = steps * step_work + n_points * len(front.parameters)
    best, errors = front, training_set.count_errors(front) - trial.n_excluded
    if 0 < errors <= _estimate_memorisable_errors(front):
        front, point_weights[required], refinement_work = training_set.refine_front(
            front, required, point_weights[required]
        )
        work += refinement_work
        if (refined_errors := training_set.count_errors(front) - trial.n_excluded) <= errors:
            best, errors = front, refined_errors

    evaluation = training_set.evaluate_front(best) if errors < trial.error_count else trial.best
    history = (*trial.error_history, min(max(0, errors), trial.error_count))
    return WidthTrial(front, point_weights, trial.n_excluded, False, history, evaluation, work)


def _estimate_memorisable_errors(front: Front) -> float:
    """Return the maximum number of errors that the parameters can memorise individually."""
    return max(_MANY_ERRORS, len(front.parameters) / 10)


def prune_units(training_set: TrainingSet, front: Front, max_units: int) -> Front:
    """Remove up to `max_units` units greedily, each time choosing the lowest-loss candidate."""
    label = training_set.label[:_PRUNING_SAMPLE_SIZE]
    examples = Examples.from_points(training_set.points[:_PRUNING_SAMPLE_SIZE], label)

    def compute_loss(candidate: Front) -> float:
        return float(
            np.logaddexp(0, -_GAIN * examples.compute_margins(candidate)[: len(label)]).sum()
        )

    for _ in range(max_units):
        front = min(propose_pruned_fronts(front, training_set.points) or [front], key=compute_loss)
    return front

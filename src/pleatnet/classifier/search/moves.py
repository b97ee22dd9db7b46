"""The jobs of the width-2 search. Each builds one candidate front with a move, and anneals it.

A `Move` takes the training set, a number of attempts and a generator, and returns its best attempt.
`size_limit` is the neuron count of the net to beat.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator, SeedSequence

from pleatnet.classifier.search import reshaping
from pleatnet.classifier.search.anneal import AnnealingSchedule, EvaluatedFront
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.classifier.tails import find_run_starts
from pleatnet.training.front import Front
from pleatnet.training.trainer import Examples, TrainingConfig, choose_batches_per_step, train_front
from pleatnet.utils.arrays import Bools

Move = Callable[[TrainingSet, int, Generator], EvaluatedFront]
TrainingObjective = Literal["count", "separate", "wave"]

# Every job.
_ATTEMPTS_PER_JOB = 6  # Training runs, at full effort.
_ANNEAL_WORK = 1_500_000  # Points times steps, at full effort.
_MAX_STEPS_PER_POINT = 10  # A small table has few orderings to try.
# Sampled for each job, since no single temperature suits every table.
_TEMPERATURE_RANGE = (0.2, 1.0)
_MUTATION_SAMPLE_SIZE = 2048  # Enough points to position a new layer.
_LOW_NOISE_SIZE = 40  # Below this size, a front that needs no tail is worth trying for.

# Training.
# For the warm-up. The lower rate preserves what a trained front has learnt.
_INITIAL_LEARNING_RATE, _RETRAINING_LEARNING_RATE = 0.05, 0.02
_WARM_UP_STEPS = 400
_LEAK = 0.02  # To classify every row correctly, an inactive unit must still get a gradient.
# Minimises the error count: the loss ignores very negative margins, which a tail corrects.
_MIN_ERRORS_CONFIG = TrainingConfig(500, (0.02, 0.002), gain=(1, 8), bounded_fraction=1.0)
# Aims for zero errors: the gain grows until only the lowest margins contribute.
_SEPARATION_CONFIG = TrainingConfig(500, (0.03, 0.003), gain=(1, 100), leak=_LEAK)
# Fits labels that alternate along the score, as on an unwound spiral.
_PERIODIC_CONFIG = TrainingConfig(
    1200, (0.03, 0.005), gain=(4, 30), bounded_fraction=0.4, periodic=True
)
_REGULARISATION_CONFIG = TrainingConfig(300, (0.03, 0.005), gain=(4, 4), batches_per_step=4)
_WEIGHT_DECAYS = np.geomspace(1e-2, 1e-5, 6)
_REGULARISATION_BONUS = 0.01  # Neurons. Breaks ties in size in favour of a regularised front.

# Repairing collisions. Steps the size of the rounding error separate close rows and few others.
_REPAIR_SCHEDULE = AnnealingSchedule(
    300, temperature=(0.5, 0.5), step_size_range=(1e-6, 1e-3), collision_cost=20
)
_MAX_REPAIRS, _MAX_REPAIRABLE_COLLISIONS = 4, 12

# Folding.
_FOLD_CUT_THRESHOLD = 6  # A fold costs a layer, so it cannot save one on this few cuts.
# Cuts after a fold, over cuts before. Random labels stay well above it.
_MAX_FOLDED_CUT_RATIO = 0.6

# Restarting.
_SMALL_SIZE_LIMIT = 10  # Neurons.
_MAX_DEPTH_PROBABILITY = 0.7  # Of using the greatest allowed depth, up to `_SMALL_SIZE_LIMIT`.
# With over two columns, the probability that the first unit starts along the linear score.
_LINEAR_START_PROBABILITY = 0.7
# Random fronts this deep have dead units, so they are built by inserting layers. Deeper ones
# are trained on the periodic objective.
_DEEP_LAYER_COUNT = 4
# The probability of training for zero errors.
_SEPARATION_PROBABILITY, _NOISY_SEPARATION_PROBABILITY = 0.8, 0.15
# The fraction of layers with an always active unit, when training for zero errors. If a tail
# follows, every layer has one, so that distinct rows keep distinct scores.
_SEPARATION_LINEAR_FRACTION = 0.25

# Mutating.
_UNTRAINED_ATTEMPT_FACTOR = 3  # Attempts without training are much cheaper.
# The probability that a layer is removed and, if so, that it is not replaced.
_REMOVAL_PROBABILITY = _NO_REPLACEMENT_PROBABILITY = 0.5


def run_move(
    training_set: TrainingSet, move: Move, work_fraction: float, seed: SeedSequence
) -> EvaluatedFront:
    """Build a front with `move` and anneal it, using `work_fraction` of the full effort."""
    rng = np.random.default_rng(seed)
    result = move(training_set, max(1, round(_ATTEMPTS_PER_JOB * work_fraction)), rng)
    n_points = len(training_set.label)
    work = work_fraction * min(_ANNEAL_WORK, _MAX_STEPS_PER_POINT * n_points**2)
    schedule = AnnealingSchedule.from_work(
        n_points, work, temperature=rng.uniform(*_TEMPERATURE_RANGE)
    )
    if not result.needs_tail:
        schedule = AnnealingSchedule(0)
    result = training_set.anneal_front(result.front, schedule, rng)
    for _ in range(_MAX_REPAIRS):
        if not 0 < result.collisions <= _MAX_REPAIRABLE_COLLISIONS:
            break
        result = training_set.anneal_front(result.front, _REPAIR_SCHEDULE, rng)
    return result if result.needs_tail else _regularise_front(training_set, result, rng)


def _select_smallest(training_set: TrainingSet, fronts: Iterable[Front]) -> EvaluatedFront:
    return min(map(training_set.evaluate_front, fronts), key=lambda evaluation: evaluation.size)


def optimise_linear_front(
    start: Front, training_set: TrainingSet, n_attempts: int, rng: Generator
) -> EvaluatedFront:
    """Fold the best of `start`, `start` trained for few errors, and the periodic directions."""
    trained = _train_for_objective(training_set, start, np.zeros(0, bool), "count")
    fronts = [
        start,
        trained,
        *reshaping.find_periodic_directions(training_set.points, training_set.label, rng),
    ]
    return fold_repeatedly(training_set, _select_smallest(training_set, fronts).front)


def fold_repeatedly(training_set: TrainingSet, front: Front) -> EvaluatedFront:
    """Fold the score while each fold nearly halves its cuts, and return the smallest result."""

    def count_cuts(candidate: Front) -> int:
        return (
            len(
                find_run_starts(
                    training_set.label[np.argsort(candidate.compute_scores(training_set.points))]
                )
            )
            - 1
        )

    best = training_set.evaluate_front(front)
    while (previous_cuts := count_cuts(front)) > _FOLD_CUT_THRESHOLD:
        front = min(
            reshaping.propose_folds(front, training_set.points, training_set.label), key=count_cuts
        )
        evaluation = training_set.evaluate_front(front)
        if evaluation.collisions or count_cuts(front) > _MAX_FOLDED_CUT_RATIO * previous_cuts:
            break
        best = min(best, evaluation, key=lambda evaluation: evaluation.size)
    return best


def train_random_fronts(
    start: Front,
    size_limit: float,
    max_depth: int,
    training_set: TrainingSet,
    n_attempts: int,
    rng: Generator,
) -> EvaluatedFront:
    """Train random fronts of up to `max_depth` layers, below `size_limit`, and return the best."""
    max_depth = int(np.clip(size_limit // 2 - 1, 1, max_depth))
    sample = training_set.points[:_MUTATION_SAMPLE_SIZE]

    def train_candidate() -> Front:
        use_max_depth = size_limit <= _SMALL_SIZE_LIMIT and rng.random() < _MAX_DEPTH_PROBABILITY
        depth = max_depth if use_max_depth else int(rng.integers(max_depth)) + 1
        direction = (
            start.parameters[:-1]
            if sample.shape[1] > 2 and rng.random() < _LINEAR_START_PROBABILITY
            else None
        )
        front = reshaping.initialise_narrow_front(
            sample.shape[1], depth if depth < _DEEP_LAYER_COUNT else 1, direction, rng
        )
        while front.size < 2 * depth:
            front = reshaping.insert_layer(front, sample, rng)
        objective: TrainingObjective = "wave" if depth > _DEEP_LAYER_COUNT else "count"
        linear_fraction = 1.0
        separation_probability = (
            _SEPARATION_PROBABILITY
            if size_limit < _LOW_NOISE_SIZE
            else _NOISY_SEPARATION_PROBABILITY
        )
        if depth <= _DEEP_LAYER_COUNT and rng.random() < separation_probability:
            objective, linear_fraction = "separate", _SEPARATION_LINEAR_FRACTION
        linear_units = np.outer(rng.random(depth) < linear_fraction, [True, False]).ravel()
        return _train_for_objective(training_set, front, linear_units, objective)

    return _select_smallest(training_set, (train_candidate() for _ in range(n_attempts)))


def mutate_and_train(
    parent: Front, size_limit: float, training_set: TrainingSet, n_attempts: int, rng: Generator
) -> EvaluatedFront:
    """Insert, remove or replace a layer of `parent`, and train the result."""
    parent = parent.normalise_units(training_set.points)

    def train_candidate() -> Front:
        front = _mutate_layers(parent, size_limit, training_set, rng)
        objectives: list[TrainingObjective] = [
            "count",
            "wave" if front.size > 2 * _DEEP_LAYER_COUNT else "count",
        ]
        if size_limit < _LOW_NOISE_SIZE:
            objectives.append("separate")
        linear_units = reshaping.find_always_active_units(
            front, training_set.points[:_MUTATION_SAMPLE_SIZE]
        )
        return _train_for_objective(
            training_set,
            front,
            linear_units,
            objectives[rng.integers(len(objectives))],
            _RETRAINING_LEARNING_RATE,
        )

    return _select_smallest(training_set, (train_candidate() for _ in range(n_attempts)))


def mutate_without_training(
    parent: Front, size_limit: float, training_set: TrainingSet, n_attempts: int, rng: Generator
) -> EvaluatedFront:
    """Insert, remove or replace a layer without training, which would undo the annealing."""
    parent = parent.normalise_units(training_set.points)
    return _select_smallest(
        training_set,
        (
            _mutate_layers(parent, size_limit, training_set, rng)
            for _ in range(_UNTRAINED_ATTEMPT_FACTOR * n_attempts)
        ),
    )


def reuse_parent(
    parent: Front, training_set: TrainingSet, n_attempts: int, rng: Generator
) -> EvaluatedFront:
    """Return `parent` unchanged, so that the job anneals it further."""
    return training_set.evaluate_front(parent)


def _mutate_layers(
    front: Front, size_limit: float, training_set: TrainingSet, rng: Generator
) -> Front:
    depth, sample = front.size // 2, training_set.points[:_MUTATION_SAMPLE_SIZE]
    if depth > 1 and (front.size + 2 >= size_limit or rng.random() < _REMOVAL_PROBABILITY):
        front = reshaping.remove_layer(front, sample, int(rng.integers(1, depth)))
        if rng.random() < _NO_REPLACEMENT_PROBABILITY:
            return front
    return reshaping.insert_layer(front, sample, rng) if front.size + 2 < size_limit else front


def _train_for_objective(
    training_set: TrainingSet,
    front: Front,
    linear_units: Bools,
    objective: TrainingObjective,
    learning_rate: float = _INITIAL_LEARNING_RATE,
) -> Front:
    """Train for `objective`. `linear_units` train without a ReLU, and end up always active."""
    batches = choose_batches_per_step(len(training_set.label))
    warm_up = TrainingConfig(_WARM_UP_STEPS, (learning_rate, learning_rate / 2), batches_per_step=2)
    if objective == "count":
        configs = [warm_up, _MIN_ERRORS_CONFIG._replace(batches_per_step=batches)]
    elif objective == "separate":
        configs = [
            warm_up._replace(leak=_LEAK),
            _SEPARATION_CONFIG._replace(batches_per_step=max(4, batches)),
        ]
    else:
        front, configs = (
            reshaping.fit_frequency_and_phase(front, training_set.points, training_set.label),
            [_PERIODIC_CONFIG],
        )
    for config in configs:
        front = train_front(front, training_set.examples, config, linear_units)
    return reshaping.activate_linear_units(front, linear_units, training_set.points)


def _regularise_front(
    training_set: TrainingSet, result: EvaluatedFront, rng: Generator
) -> EvaluatedFront:
    """Retrain a front that needs no tail with the largest weight decay that keeps it so.

    Return `result` if there is none. Weights are penalised on the standardised columns, because
    whitening would hide which are large.
    """
    space = training_set.space
    examples = Examples.from_points(
        replace(space, rotation=None).transform_rows(space.rows), training_set.label
    )
    front = space.unwhiten_front(
        reshaping.fit_threshold(result.front, training_set.points, training_set.label)
    )
    for decay in _WEIGHT_DECAYS:
        front = train_front(front, examples, _REGULARISATION_CONFIG._replace(weight_decay=decay))
        if not training_set.evaluate_front(space.whiten_front(front)).needs_tail:
            regularised = training_set.anneal_front(
                space.whiten_front(front), AnnealingSchedule(0), rng
            )
            credited = regularised._replace(size=regularised.size - _REGULARISATION_BONUS)
            return result if regularised.needs_tail else credited
    return result

"""The evolutionary search for width-2 fronts.

It holds a population of the best front of each depth, starting from a linear score. Each round is a
batch of jobs (see moves.py) that restart from random fronts or mutate members of the population.
Results that may beat the best so far are submitted for certification. The number of rounds is
proportional to `effort`, and the search ends early if the best estimated size stops falling.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from pleatnet.classifier.problem import Options
from pleatnet.classifier.search import moves
from pleatnet.classifier.search.anneal import EvaluatedFront
from pleatnet.classifier.search.model_tracker import ModelTracker, Verdict
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.training.front import Front
from pleatnet.training.plans import Batch, Plan, rescale_progress

_BASE_ROUNDS = 6
_JOBS_PER_ROUND = 6
_POPULATION_SIZE = 5
_ROUNDS_BEFORE_WIDE_SEARCH = 1
_ABANDON_SIZE_RATIO = 4  # Later rounds seldom halve a size, unless the labels are structured.
_MAX_FULL_EFFORT_ENTRIES = 400_000  # On a larger table, each job costs more and restarts gain less.
# If a front reduces the linear score's size to this fraction, the labels are structured rather
# than noisy, and more rounds and deeper fronts continue to help.
_STRUCTURED_SIZE_RATIO = 0.5
_STRUCTURED_ROUND_FACTOR = 4
_MAX_DEPTH, _MAX_STRUCTURED_DEPTH = 3, 9
_EFFORT_DECAY_EXPONENT = 0.6  # Applies above `_MAX_FULL_EFFORT_ENTRIES`.
# Neurons. An estimate can be a layer out, so on small tables nearly best fronts are built too.
_ESTIMATE_TOLERANCE = 3
# On large tables, the fraction of the size that a front must save to be built.
_MIN_RELATIVE_SAVING = 0.003
_EARLY_STOP_SIZE = 4  # The search stops sooner at this size, since only one smaller size remains.
_MUTATION_SIZE_THRESHOLD = 8  # At or below this size limit, a parent is too shallow to mutate.


def search_narrow(
    training_set: TrainingSet,
    start: Front,
    options: Options,
    tracker: ModelTracker,
    plan_wide_search: Callable[[list[Front]], Plan] | None = None,
) -> Plan:
    """Submit ever better scores to `tracker`, until the effort is spent or none can be smaller.

    `start` is a linear front. `plan_wide_search`, if given, receives the fronts to beat and runs
    after the first rounds. Unless its net is far smaller, this search then continues unchanged.
    """
    effort_fraction = (
        min(1, _MAX_FULL_EFFORT_ENTRIES / training_set.points.size) ** _EFFORT_DECAY_EXPONENT
    )
    effort = options.effort * effort_fraction
    rounds = int(np.ceil(_BASE_ROUNDS * effort))
    scale = _BASE_ROUNDS * effort / rounds
    seeds = SeedSequence(options.seed)
    population = [training_set.evaluate_front(start)]
    linear_size, best_submitted = population[0].size, np.inf
    slack = _ESTIMATE_TOLERANCE if effort_fraction == 1 else -_MIN_RELATIVE_SAVING * linear_size
    # Savings from the error budget, or from memorising with a second direction, are not structure.
    baseline = 2 * training_set.budget + 2 * training_set.points.shape[1]
    sizes: list[float] = []
    progress_start, progress_end = 0.0, 0.1 if plan_wide_search else 1.0
    while tracker.size > 2:
        size_limit = 2 * np.ceil(population[0].size / 2)  # Estimates count half layers.
        round_index = len(sizes)
        sizes.append(size_limit)
        structured = population[0].size + baseline < _STRUCTURED_SIZE_RATIO * (
            linear_size + baseline
        )
        stalled = sizes.count(size_limit) > rounds * (1 if size_limit <= _EARLY_STOP_SIZE else 2)
        if stalled or round_index >= rounds * (_STRUCTURED_ROUND_FACTOR if structured else 1):
            break
        if plan_wide_search and round_index == _ROUNDS_BEFORE_WIDE_SEARCH:
            yield from rescale_progress(
                plan_wide_search([member.front for member in population]), 0.1, 0.9
            )
            plan_wide_search, progress_start, progress_end = None, 0.9, 1.0
        if (
            round_index >= _ROUNDS_BEFORE_WIDE_SEARCH
            and not structured
            and size_limit > _ABANDON_SIZE_RATIO * tracker.size
        ):
            return
        round_moves = _choose_moves(round_index, population, start, size_limit, structured)
        jobs = [
            partial(moves.run_move, training_set, move, scale, child)
            for move, child in zip(round_moves, seeds.spawn(len(round_moves)), strict=True)
        ]
        results = yield Batch(
            jobs, progress_end - (progress_end - progress_start) * 0.25 ** (round_index / rounds)
        )
        for result in sorted(results, key=_get_size):
            promising = result.size < best_submitted + slack and (
                training_set.budget or not result.collisions
            )
            if not promising:
                continue
            verdict = tracker.submit_score(training_set.space.build_network(result.front))
            # A front can cost more than its neuron count, and must not then exclude smaller ones.
            if verdict is Verdict.ACCEPTED or (
                verdict is Verdict.LARGER and result.size >= tracker.size
            ):
                best_submitted = min(best_submitted, result.size)
        population = _select_best_per_depth(sorted([*results, *population], key=_get_size))[
            :_POPULATION_SIZE
        ]
    if plan_wide_search:
        yield from rescale_progress(
            plan_wide_search([member.front for member in population]), 0.1, 1
        )


def _choose_moves(
    round_index: int,
    population: list[EvaluatedFront],
    start: Front,
    size_limit: float,
    structured: bool,
) -> list[moves.Move]:
    """Return one round's moves: restarts at first, and later mostly mutations of `population`."""
    restart = partial(moves.train_random_fronts, start, size_limit, _MAX_DEPTH)
    if not round_index:
        return [partial(moves.optimise_linear_front, start), *[restart] * (_JOBS_PER_ROUND - 1)]
    round_moves: list[moves.Move] = [partial(moves.reuse_parent, population[0].front), restart]
    if structured or round_index == 1:
        round_moves[1] = partial(
            moves.train_random_fronts, start, size_limit, _MAX_STRUCTURED_DEPTH
        )
    for job in range(_JOBS_PER_ROUND - 2):
        parent = population[(job // 2) * (1 + round_index % 4) % len(population)].front
        move = moves.mutate_and_train if job % 2 else moves.mutate_without_training
        round_moves.append(
            partial(move, parent, size_limit)
            if parent.size and size_limit > _MUTATION_SIZE_THRESHOLD
            else restart
        )
    return round_moves


def _get_size(evaluation: EvaluatedFront) -> float:
    return evaluation.size


def _select_best_per_depth(population: list[EvaluatedFront]) -> list[EvaluatedFront]:
    """Return the first front of each depth in the sorted `population`, to preserve diversity."""
    best: dict[int, EvaluatedFront] = {}
    for evaluation in population:
        best.setdefault(evaluation.front.size, evaluation)
    return list(best.values())

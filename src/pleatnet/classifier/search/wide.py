"""The search for wide fronts: those that fit every label, and small ones that leave some to a tail.

1. On a large table, one narrow layer is tried first. If it fits, it limits the widths of step 2.
2. Random fronts of 1, 2 and 3 layers are trained until they fit, then alternately pruned and
   retrained. The best depth is restarted while the work budget, proportional to `effort`, allows.
3. Fronts of a few fixed small shapes are trained for few errors, and annealed for few cuts.

The search follows its own size estimates rather than the tracker's, which depend on `max_width`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.problem import Options
from pleatnet.classifier.search.anneal import AnnealingSchedule, EvaluatedFront
from pleatnet.classifier.search.model_tracker import ModelTracker
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.classifier.search.width_trials import WidthTrial, prune_units, run_training_cycle
from pleatnet.training.front import Front
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.plans import Batch, JobChain, Plan, interleave_chains, rescale_progress
from pleatnet.training.trainer import (
    IMPORTANCE_SAMPLING_THRESHOLD,
    TrainingConfig,
    choose_batches_per_step,
)
from pleatnet.utils.arrays import Ints

# The pruning budget, in parameters times points processed.
_WORK_PER_POINT, _WORK_RANGE = 5e7, (6.4e10, 1.6e11)
_RESTART_WORK_FRACTION = 0.25  # Restarts continue until this fraction of the budget is spent.
_INITIAL_DEPTHS = (1, 2, 3)  # Restarts use the depth that did best.
_ABANDON_SIZE_RATIO = 1.15  # A stalled chain is abandoned above this multiple of the best size.
_FAST_FIT_CYCLES, _SLOW_FIT_CYCLES = 2, 4  # A fast fit suggests that many units are redundant.
_MAX_ANNEALED_SIZE_RATIO = 1.2  # Relative to the best size.
_ANNEAL_WORK = 3e8  # Weights times points times steps.
_MAX_WIDTH = 64
_PROBE_WIDTH = 16
_INITIAL_SIZE_RATIO = 1.3  # Relative to the best size. Pruning gains about this factor.
_SMALL_FRONT_WIDTHS = ((2,), (3,), (4,), (6,), (9,), (6, 3), (10, 5))
_BEST_FRONT_COUNT = 2
_FINAL_ROUNDS = 2  # The best fronts are annealed again in each of these rounds.
_FINAL_EFFORT_FACTOR = 10
# Relative to the best size. A larger front saves too little, as a tail's size grows as a root.
_MAX_SMALL_FRONT_RATIO = 0.3
_SMALL_ANNEAL_WORK = 3e6  # Points times steps.


def search_wide(
    get_training_set: Callable[[int | None], TrainingSet],
    options: Options,
    tracker: ModelTracker,
    known_fronts: list[Front],
) -> Plan:
    """Submit fronts that beat `known_fronts` to `tracker`.

    `get_training_set(max_width)` returns the data with tail costs under that limit. Any limit above
    2 first runs the unconstrained search, so that it cannot beat that search by chance. A
    constrained search follows only if the result is too wide.
    """
    limit, progress = options.max_width, 0.0
    if limit != 2:
        unconstrained = _WideSearch(get_training_set(None), None, options, tracker)
        progress = 0.5 if limit else 1.0
        yield from rescale_progress(unconstrained.plan_stages(known_fronts), 0, progress)
        if limit is None or not unconstrained.best_fronts:
            return
        front = unconstrained.best_fronts[0].front
        has_same_cost = (
            get_training_set(limit).evaluate_front(front).size
            <= unconstrained.training_set.evaluate_front(front).size
        )
        if has_same_cost and front.widths[1:-1].max(initial=0) <= limit and tracker.size < np.inf:
            return
    constrained = _WideSearch(get_training_set(limit), limit, options, tracker)
    yield from rescale_progress(constrained.plan_stages(known_fronts), progress, 1)


@dataclass
class _WideSearch:
    """The state of one search under one `max_width`."""

    training_set: TrainingSet
    max_width: int | None
    options: Options
    tracker: ModelTracker
    best_fronts: list[EvaluatedFront] = field(default_factory=list)  # By ascending estimated size.
    min_pruned_size: float = np.inf  # The smallest estimated size that pruning has reached.
    best_depth: int = 0  # The depth of that front if it fitted, and otherwise 0.
    spent_fraction: float = 0.0  # Of the pruning budget.

    @property
    def best_size(self) -> float:
        return self.best_fronts[0].size if self.best_fronts else np.inf

    def plan_stages(self, known_fronts: list[Front]) -> Plan:
        rng = np.random.default_rng([self.options.seed, 1])
        evaluations = map(self.training_set.evaluate_front, known_fronts)
        for evaluation in sorted(evaluations, key=lambda evaluation: evaluation.size):
            self._submit_front(evaluation)
        if self.training_set.n_outputs > 1:
            yield from interleave_chains([self._train_and_prune(0, rng)], lambda _: 0)
        if not self._is_finished:
            yield from interleave_chains([self._probe_narrow_layer()], lambda _: 0)
            yield from rescale_progress(self._search_by_pruning(rng), 0, 0.9)
        if not self._is_finished:
            yield from rescale_progress(self._search_small_fronts(rng), 0.9, 1)

    @property
    def _is_finished(self) -> bool:
        """Whether the effort is 0, or any smaller net is in the range of another search."""
        small_enough = 3 if self.training_set.n_outputs == 1 else 2
        return not self.options.effort or self.tracker.size <= small_enough

    def _submit_front(self, evaluation: EvaluatedFront) -> None:
        ranked = sorted([*self.best_fronts, evaluation], key=lambda candidate: candidate.size)
        self.best_fronts = ranked[:_BEST_FRONT_COUNT]
        if evaluation.size < self.tracker.size + 2:  # An estimate can be a layer too high.
            self.tracker.submit_score(self.training_set.space.build_network(evaluation.front))

    def _probe_narrow_layer(self) -> JobChain:
        """Submit a front of one narrow layer if it fits, or nearly fits, a large table.

        The initial widths grow with the number of points. On a large table with a simple rule, the
        budget would be spent long before pruning reached the width that the rule needs.
        """
        training_set, rng = self.training_set, np.random.default_rng([self.options.seed, 2])
        n_points, n_inputs = training_set.points.shape
        if (
            n_points <= IMPORTANCE_SAMPLING_THRESHOLD
            or self._choose_hidden_widths(1).max() < 2 * _PROBE_WIDTH
        ):
            return
        front = initialise_front([n_inputs, _PROBE_WIDTH, training_set.n_outputs], rng)
        trial = WidthTrial(front, np.ones(n_points), is_untrained=True)
        while not (trial.has_many_errors or trial.should_stop(0, best_size=0)):
            trial = yield partial(run_training_cycle, training_set, trial, *rng.spawn(1))
        if trial.best and not trial.has_many_errors:
            self._submit_front(trial.best)

    def _search_by_pruning(self, rng: Generator) -> Plan:
        """Run a pruning chain per depth, then restart at the best depth while the budget allows."""
        depths: tuple[int, ...] = _INITIAL_DEPTHS
        while self.spent_fraction < _RESTART_WORK_FRACTION and not self._is_finished:
            chains = [self._train_and_prune(depth, *rng.spawn(1)) for depth in depths]
            yield from interleave_chains(chains, lambda _: self.spent_fraction)
            if not self.best_depth or self.min_pruned_size > _ABANDON_SIZE_RATIO * self.best_size:
                return
            depths = (self.best_depth,)

    def _train_and_prune(self, depth: int, rng: Generator) -> JobChain:
        """Train a random front of `depth` layers until it fits, prune it, and repeat. 0 is linear.

        The width is bisected. A fast fit doubles `prune_count`, and a failure returns to the last
        fitted front and halves it. A multiclass front that never fits is pruned for as long as its
        units cost more neurons than they save in its tail.
        """
        training_set, front = self.training_set, self._initialise_front(depth, rng)
        work_budget = np.clip(_WORK_PER_POINT * len(training_set.label), *_WORK_RANGE)
        work_budget *= self.options.effort
        trial = WidthTrial(front, np.ones(len(training_set.label)), is_untrained=True)
        fitted: Front | None = None
        prune_count, min_size, ended = front.size // 6, np.inf, False
        while not ended:
            n_pruned = fitted.size - trial.front.size if fitted else 0
            while not (ended or trial.should_stop(n_pruned, self.best_size)):
                trial = yield partial(run_training_cycle, training_set, trial, *rng.spawn(1))
                if depth:
                    self.spent_fraction += trial.work / work_budget
                    ended = self.spent_fraction >= 1 or self._should_abandon(
                        trial, prune_count, n_pruned
                    )
            assert trial.best
            evaluation, front, n_excluded = trial.best, trial.best.front, trial.n_excluded
            if (
                evaluation.needs_tail
                and evaluation.size < _MAX_ANNEALED_SIZE_RATIO * self.best_size
            ):
                evaluation = yield partial(_anneal_briefly, training_set, front, *rng.spawn(1))
            self._submit_front(evaluation)
            if depth and evaluation.size < self.min_pruned_size:
                self.min_pruned_size = evaluation.size
                self.best_depth = depth if fitted or trial.is_fitted(n_pruned) else 0

            if trial.is_fitted(n_pruned):
                prune_count = (
                    2 * prune_count if trial.cycle_count <= _FAST_FIT_CYCLES else prune_count // 2
                )
                fitted, prune_count = front, min(prune_count, front.size // 6)
            elif not fitted and trial.error_count <= training_set.max_excluded_points:
                fitted, prune_count, n_excluded = front, front.size // 6, int(trial.error_count)
            elif n_pruned > 1:
                prune_count = n_pruned // 2
            elif not fitted and front.n_outputs > 1 and evaluation.size < min_size:
                prune_count, min_size = front.size // 5, evaluation.size
            else:
                return
            parent = fitted or front
            trial = WidthTrial(
                prune_units(training_set, parent, max(1, prune_count)),
                trial.point_weights,
                n_excluded,
            )
            ended = ended or self._is_finished or trial.front.size == parent.size

    def _should_abandon(self, trial: WidthTrial, prune_count: int, n_pruned: int) -> bool:
        """Whether a chain has slowed down too far above the best size to reach it."""
        front = trial.front
        size = (
            trial.best.size if trial.best and trial.has_many_errors and not n_pruned else front.size
        )
        is_stalled = trial.cycle_count > _SLOW_FIT_CYCLES or (
            trial.has_many_errors and front.n_outputs == 1
        )
        if is_stalled and not (n_pruned or trial.has_few_errors):
            return size > _ABANDON_SIZE_RATIO * self.best_size
        is_slowing = prune_count < front.size // 8 or trial.cycle_count > 1
        return is_slowing and size > _ABANDON_SIZE_RATIO * self.min_pruned_size

    def _initialise_front(self, depth: int, rng: Generator) -> Front:
        """Return a random front of `depth` hidden layers, or a linear front of zeros."""
        n_inputs, n_outputs = self.training_set.points.shape[1], self.training_set.n_outputs
        if not depth:
            return Front.from_layers([(np.zeros((n_outputs, n_inputs)), np.zeros(n_outputs))])
        return initialise_front([n_inputs, *self._choose_hidden_widths(depth), n_outputs], rng)

    def _choose_hidden_widths(self, depth: int) -> Ints:
        """Return widths that total just above the best size, with at most a weight per point."""
        n_points, n_inputs = self.training_set.points.shape
        width_limit = self.max_width or _MAX_WIDTH
        # With many columns most weights lie in the first layer, and the others can be narrow.
        taper = float(np.clip(8 / n_inputs, 0.3, 1)) ** np.minimum(np.arange(depth), 1)
        for width in range(6, _MAX_WIDTH + 1):
            hidden = np.maximum(4, np.round(width * taper).astype(int))
            weight_count = hidden @ np.append(n_inputs, hidden[:-1])
            if (
                weight_count >= n_points + 50
                or hidden.sum() >= _INITIAL_SIZE_RATIO * self.best_size + 2 * depth
            ):
                break
        # Compensate for a tight width limit with depth.
        if width > 2 * width_limit and width_limit <= 8:
            hidden = np.repeat(hidden, 2)[1:]
        return np.minimum(hidden, width_limit)

    def _search_small_fronts(self, rng: Generator) -> Plan:
        """Train a front of each small shape, and then anneal the best fronts for longer."""
        jobs = [
            partial(
                _train_small_front, self.training_set, hidden, self.options.effort, *rng.spawn(1)
            )
            for hidden in _SMALL_FRONT_WIDTHS
            if max(hidden) <= (self.max_width or _MAX_WIDTH)
            and sum(hidden) <= _MAX_SMALL_FRONT_RATIO * self.best_size
        ]
        effort = _FINAL_EFFORT_FACTOR * self.options.effort
        for round_index in range(1 + _FINAL_ROUNDS * (self.training_set.n_outputs == 1)):
            results = yield Batch(jobs, round_index / (1 + _FINAL_ROUNDS))
            for evaluation in sorted(results, key=lambda evaluation: evaluation.size):
                self._submit_front(evaluation)
            jobs = [
                partial(
                    _anneal_with_effort, self.training_set, candidate.front, effort, *rng.spawn(1)
                )
                for candidate in self.best_fronts
                if candidate.front.size <= _MAX_SMALL_FRONT_RATIO * candidate.size
            ]


def _anneal_briefly(training_set: TrainingSet, front: Front, rng: Generator) -> EvaluatedFront:
    steps = int(_ANNEAL_WORK / (len(front.parameters) + 100) / len(training_set.label))
    return training_set.anneal_front(
        front, AnnealingSchedule(steps, (0.2, 0.05), (1e-4, 3e-2)), rng
    )


def _train_small_front(
    training_set: TrainingSet, hidden: tuple[int, ...], effort: float, rng: Generator
) -> EvaluatedFront:
    """Train a front for few errors, and anneal it for few cuts."""
    n_points = len(training_set.label)
    front = initialise_front([training_set.points.shape[1], *hidden, training_set.n_outputs], rng)
    batches, steps = choose_batches_per_step(n_points), int(100 + 700 * min(effort, 10))
    for config in (
        TrainingConfig(
            steps, (0.03, 0.01), weight_decay=1e-5, leak=0.05, batches_per_step=batches // 2
        ),
        TrainingConfig(
            steps, (0.01, 0.001), (1, 6), bounded_fraction=1.0, batches_per_step=batches
        ),
    ):
        front = training_set.train_front(front, np.ones(n_points), config)
    return _anneal_with_effort(training_set, front, effort, rng)


def _anneal_with_effort(
    training_set: TrainingSet, front: Front, effort: float, rng: Generator
) -> EvaluatedFront:
    n_points = len(training_set.label)
    work = effort * min(_SMALL_ANNEAL_WORK, 2 * n_points**2)
    return training_set.anneal_front(
        front, AnnealingSchedule.from_work(n_points, work, temperature=1.0), rng
    )

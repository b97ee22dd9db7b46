"""The top-level search plan for one net: which scores are tried, and in what order."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np

from pleatnet.classifier.problem import Options, Problem
from pleatnet.classifier.search.accurate.students import search_accurate
from pleatnet.classifier.search.accurate.transfer_set import TransferSet
from pleatnet.classifier.search.linear import fit_linear_scores
from pleatnet.classifier.search.model_tracker import ModelTracker, Verdict
from pleatnet.classifier.search.moves import fold_repeatedly
from pleatnet.classifier.search.narrow import search_narrow
from pleatnet.classifier.search.precompilation import precompile_kernels
from pleatnet.classifier.search.robust import make_box_training_factory, search_robust
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.classifier.search.wide import search_wide
from pleatnet.errors import PrecisionError
from pleatnet.geometry import draw_random_direction, injective_projection
from pleatnet.network import Network
from pleatnet.training.front import Front
from pleatnet.training.plans import Batch, Plan, rescale_progress
from pleatnet.utils.arrays import Floats

_MAX_RANDOM_DIRECTIONS = 16
_MAX_FOLDABLE_SIZE = 4096  # Neurons. Folding is not tried on a single column whose net is larger.

SpaceFactory = Callable[[bool], SearchSpace]
TransferSetFactory = Callable[[], TransferSet | None]


def plan_search(
    problem: Problem,
    options: Options,
    get_space: SpaceFactory,
    get_transfer_set: TransferSetFactory,
    tracker: ModelTracker,
) -> Plan:
    """Return a plan that submits scores for `problem` to `tracker`.

    `get_space(whiten)` and `get_transfer_set()` return data that the nets of all classes share.
    """
    if options.projection is not None:
        tracker.submit_score(_build_projection(options.projection, options))
    elif options.method == "paper" or len(problem.point_labels) == problem.n_outputs == 1:
        _try_random_projections(problem, options, tracker, None)
    else:
        if options.objective == "accuracy" and (transfer := get_transfer_set()):
            yield from search_accurate(transfer, get_space(False), problem, options, tracker)
        if np.isfinite(tracker.size):
            return
        if problem.n_outputs > 1:
            yield from _search_multiclass(problem, options, tracker)
        elif problem.rows.X.shape[1] == 1:
            _search_single_column(problem, options, get_space, tracker)
        else:
            yield from _search_binary(problem, options, get_space, tracker)


def _build_projection(direction: Floats, options: Options) -> Network:
    return Network([], (direction, 0.0), options.dtype)


def _search_single_column(
    problem: Problem, options: Options, get_space: SpaceFactory, tracker: ModelTracker
) -> None:
    """Submit the column itself and then folds of it, since there is no other direction."""
    if tracker.submit_score(_build_projection(np.ones(1), options)) is Verdict.UNPROVEN:
        tracker.submit_score(_build_projection(-np.ones(1), options))
    if options.effort and 6 < tracker.size < _MAX_FOLDABLE_SIZE:
        training_set = TrainingSet.from_problem(get_space(False), problem, options.max_width)
        folded = fold_repeatedly(training_set, Front.from_direction(np.ones(1)))
        tracker.submit_score(training_set.space.build_network(folded.front))


def _search_binary(
    problem: Problem, options: Options, get_space: SpaceFactory, tracker: ModelTracker
) -> Plan:
    """Submit linear scores, and then search for fronts with one output."""
    space = get_space(False)
    with precompile_kernels(enabled=options.effort > 0) as wait_for_kernels:
        (linear,) = yield Batch([partial(fit_linear_scores, space, problem)], 0.0)
        for front in [*linear.separators, linear.logistic]:
            tracker.submit_score(space.build_network(front))
        _try_random_projections(
            problem, options, tracker, space.build_network(linear.logistic).output[0]
        )
        if tracker.size:
            wait_for_kernels()
    if options.radius is not None:
        yield from search_robust(space, problem, linear, options, tracker)
        return
    if tracker.size == 0 or not options.effort:
        return
    get_training_set = cache(partial(TrainingSet.from_problem, get_space(True), problem))
    plan_wide_search = (
        None if options.max_width == 2 else partial(search_wide, get_training_set, options, tracker)
    )
    start = get_space(True).whiten_front(linear.logistic)
    yield from rescale_progress(
        search_narrow(get_training_set(2), start, options, tracker, plan_wide_search), 0.05, 1
    )


def _search_multiclass(problem: Problem, options: Options, tracker: ModelTracker) -> Plan:
    """Search for a front with an output per class, training on all points rather than a sample."""
    space = SearchSpace.from_rows(problem.rows, options.dtype, max_points=None)
    if options.radius is None:
        return search_wide(
            partial(TrainingSet.from_problem, space.whiten_points(), problem), options, tracker, []
        )
    return search_wide(make_box_training_factory(space, problem), options, tracker, [])


def _try_random_projections(
    problem: Problem, options: Options, tracker: ModelTracker, base_direction: Floats | None
) -> None:
    """Submit a limited number of random directions, stopping once a net is certified.

    With a `base_direction`, shaped (columns,), they are ever larger perturbations of it.
    """
    if np.isfinite(tracker.size):
        return
    rng = np.random.RandomState(options.seed)
    points = problem.rows.points
    if base_direction is None:
        # This can fail on close rows of the same label, which need not be separated.
        with suppress(PrecisionError):
            tracker.submit_score(_build_projection(injective_projection(points, rng), options))
    for noise_scale in np.geomspace(1e-6, 1e3, _MAX_RANDOM_DIRECTIONS):
        if np.isfinite(tracker.size):
            return
        direction = draw_random_direction(points[:4096], rng)
        if base_direction is not None:
            base_spread, noise_spread = (
                np.subtract(*np.quantile(points @ d, [0.9, 0.1]))
                for d in (base_direction, direction)
            )
            direction = base_direction + direction * (
                noise_scale * base_spread / noise_spread if base_spread and noise_spread else 1
            )
        tracker.submit_score(_build_projection(direction, options))

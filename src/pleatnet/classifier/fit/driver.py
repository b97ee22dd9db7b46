"""Running a fit: the recipe, a search and a tracker for each head, size bounds, and calibration."""

from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from pleatnet.classifier.fit.best_model_tracker import BestModelTracker
from pleatnet.classifier.fit.calibration import calibrate_trends
from pleatnet.classifier.fit.head import Head
from pleatnet.classifier.fit.recipe import Recipe
from pleatnet.classifier.problem import Options, Problem, build_problems
from pleatnet.classifier.search import (
    SearchSpace,
    TransferSet,
    plan_compact_search,
    plan_search,
    prove_lower_bounds,
)
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.training.execution import Monitor, Progress, run_single_threaded
from pleatnet.training.plans import Batch, Plan
from pleatnet.utils.workers import ParallelMap, open_worker_pool


def fit_heads(
    rows: DistinctRows, n_classes: int, options: Options, n_jobs: int | None, monitor: Monitor
) -> tuple[list[Head], int]:
    """Return a model's heads, and a proven lower bound on the neurons of any net for these rows.

    The heads' searches advance together, so that they share the workers.
    """
    recipe = Recipe.from_options(options, rows, n_classes)
    n_nets = 1 if recipe.shares_front or n_classes == 2 else n_classes
    problems = build_problems(rows, n_classes, n_nets, options.tolerance, options.radius)
    for problem in problems:
        _check_cast_conflicts(problem, recipe)

    @cache
    def get_space(whiten: bool) -> SearchSpace:
        return (
            get_space(False).whiten_points()
            if whiten
            else SearchSpace.from_rows(rows, options.dtype)
        )

    transfer_set = cache(lambda: TransferSet.from_rows(get_space(False), rows, options))
    trackers = [BestModelTracker(problem, recipe) for problem in problems]
    if options.counts_bytes and (ranges := recipe.options.ranges) is not None:
        plans = [plan_compact_search(rows, n_classes, ranges, options, trackers[0].submit_packed)]
    else:
        plans = [
            plan_search(tracker.problem, options, get_space, transfer_set, tracker)
            for tracker in trackers
        ]

    with open_worker_pool(n_jobs) as parallel_map:
        stopped = run_single_threaded(
            partial(_run_searches, plans, trackers, parallel_map, monitor)
        )
    # Bounds that need no exhaustive search are proven at any effort.
    zero_effort_options = replace(options, effort=0)
    bound_options = zero_effort_options if stopped or not options.searches_score else options
    heads = [
        run_single_threaded(partial(_finalize_head, tracker, bound_options)) for tracker in trackers
    ]
    least_size = heads[0].least_size
    if n_nets > 1:  # One net for all classes could be smaller than the sum of their bounds.
        (joint_problem,) = build_problems(rows, n_classes, 1, options.tolerance)
        size = sum(head.network.size for head in heads)
        least_size = run_single_threaded(
            partial(prove_lower_bounds, joint_problem, zero_effort_options, size)
        ).least_size
    log_odds = [tracker.log_odds for tracker in trackers]
    return run_single_threaded(
        partial(calibrate_trends, heads, rows, options, log_odds)
    ), least_size


def _finalize_head(tracker: BestModelTracker, options: Options) -> Head:
    """Prove size bounds, submit any smaller net that this finds, and return the best head."""
    bounds = prove_lower_bounds(tracker.problem, options, tracker.finish_search().network.size)
    if options.searches_score and options.objective == "size" and not options.counts_bytes:
        for net in bounds.nets:
            tracker.submit_score(net)
    return replace(
        tracker.finish_search(), least_size=bounds.least_size, least_depth=bounds.least_depth
    )


def _check_cast_conflicts(problem: Problem, recipe: Recipe) -> None:
    """Raise if the cast merges points of different labels, at a cost above the budget."""
    if not (cast := problem.cast_points) or not cast.forced_error_count:
        return
    if not problem.budget or problem.point_weights[cast.is_outvoted].sum() > problem.budget:
        merged = np.isin(cast.point_indices, cast.point_indices[cast.is_outvoted])
        raise recipe.build_precision_error(np.flatnonzero(merged[problem.rows.point_indices]))


def _run_searches(
    plans: list[Plan], trackers: list[BestModelTracker], parallel_map: ParallelMap, monitor: Monitor
) -> bool:
    """Advance every plan one batch at a time, and return whether the monitor stopped the search."""
    replies: dict[int, Any] = dict.fromkeys(range(len(plans)))
    stop = False
    while replies:
        batches: dict[int, Batch] = {}
        for index, reply in replies.items():
            try:
                batches[index] = plans[index].send(reply)
            except StopIteration:
                trackers[index].finish_search()  # Fail now, not after the other classes' searches.
        fraction_done = 1 - sum(1 - batch.progress for batch in batches.values()) / len(plans)
        size = sum(tracker.size for tracker in trackers)
        progress = Progress(
            fraction_done, int(size) if np.isfinite(size) else None, trackers[0].n_bytes
        )
        stop = bool(monitor(progress)) or stop
        if stop:  # Only the classes that have no net yet continue.
            batches = {i: batch for i, batch in batches.items() if np.isinf(trackers[i].size)}
        results = iter(
            parallel_map(
                run_single_threaded, [job for batch in batches.values() for job in batch.jobs]
            )
        )
        replies = {i: list(islice(results, len(batch.jobs))) for i, batch in batches.items()}
    return stop

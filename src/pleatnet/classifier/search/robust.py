"""The search for a score that classifies a whole box around each row.

The narrow and wide searches run unchanged, on the training sets of `box_training_sets`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from pleatnet.classifier.problem import Options, Problem
from pleatnet.classifier.search.box_training_sets import (
    BumpBoxTrainingSet,
    TailBoxTrainingSet,
    standardise_radii,
)
from pleatnet.classifier.search.linear import LinearScores
from pleatnet.classifier.search.model_tracker import ModelTracker
from pleatnet.classifier.search.narrow import search_narrow
from pleatnet.classifier.search.separation import find_separating_plane
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.classifier.search.training_set import TrainingSet
from pleatnet.classifier.search.wide import search_wide
from pleatnet.training.plans import Batch, Plan, rescale_progress
from pleatnet.utils.arrays import Floats

# Whitening scales a direction up until a box is about a tenth of its spread.
_WHITENING_DAMPING = 10
_FALLBACK_RADIUS_FRACTIONS = (1e-1, 1e-3)


def search_robust(
    space: SearchSpace,
    problem: Problem,
    linear: LinearScores,
    options: Options,
    tracker: ModelTracker,
) -> Plan:
    """Continue from the `linear` scores, already submitted, in the standardised `space`."""
    radius = _get_point_radii(space, problem)
    if linear.separators and tracker.size:
        initial_scores, label = (
            linear.separators[0].compute_scores(space.points),
            problem.point_labels[space.indices],
        )
        job = partial(
            find_separating_plane,
            space.points,
            label,
            initial_scores,
            standardise_radii(space, radius),
        )
        ((plane, _),) = yield Batch([job], 0.0)
        if plane:
            tracker.submit_score(space.build_network(plane))
    if tracker.size == 0 or not options.effort:
        return
    get_training_set = make_box_training_factory(space, problem)
    narrow = TailBoxTrainingSet(
        **vars(TrainingSet.from_problem(get_training_set(2).space, problem, 2)), radius=radius
    )
    start = narrow.space.whiten_front(linear.logistic)
    plan_wide_search = partial(search_wide, get_training_set, options, tracker)
    yield from rescale_progress(
        search_narrow(narrow, start, options, tracker, plan_wide_search), 0.05, 1
    )
    # Where the width does not allow the radius, these scores show how much of it can be reached.
    for fraction in (
        _FALLBACK_RADIUS_FRACTIONS if options.max_width and np.isinf(tracker.size) else ()
    ):
        smaller_boxes = replace(narrow, radius=fraction * radius)
        reduced_options = replace(options, effort=options.effort / 3)
        yield from rescale_progress(
            search_narrow(smaller_boxes, start, reduced_options, tracker), 1, 1
        )


def make_box_training_factory(
    space: SearchSpace, problem: Problem
) -> Callable[[int | None], TrainingSet]:
    """Return a cached function from `max_width` to the training set for the problem's boxes."""
    radius = _get_point_radii(space, problem)
    space = _whiten_with_damping(space, radius)

    @cache
    def build_training_set(max_width: int | None) -> TrainingSet:
        point_set = TrainingSet.from_problem(space, problem, max_width)
        return BumpBoxTrainingSet(**vars(point_set), radius=radius, max_width=max_width or np.inf)

    return build_training_set


def _get_point_radii(space: SearchSpace, problem: Problem) -> Floats:
    """Return the boxes' half-widths in the table's units, shaped (points, table columns)."""
    return np.broadcast_to(problem.radius, problem.rows.X.shape)[
        problem.rows.representatives[space.indices]
    ]


def _whiten_with_damping(space: SearchSpace, radius: Floats) -> SearchSpace:
    """Whiten `space`, but do not scale up a direction in which the boxes span the data."""
    whitened = space.whiten_points()
    if whitened.rotation is None:
        return whitened
    widths = standardise_radii(space, radius).max(axis=0) @ np.abs(whitened.rotation)
    damping = 1 / np.hypot(1, _WHITENING_DAMPING * widths)
    return replace(whitened, points=whitened.points * damping, rotation=whitened.rotation * damping)

"""Linear scores: a logistic direction, and a separating plane wherever there is one."""

from typing import NamedTuple

import numpy as np

from pleatnet.classifier.problem import Problem
from pleatnet.classifier.search.separation import find_separating_plane
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.training.front import Front
from pleatnet.training.logistic import fit_logistic
from pleatnet.utils.arrays import Bools, Floats


class LinearScores(NamedTuple):
    """The logistic regression's score, and any linear scores that separate the labels."""

    logistic: Front
    separators: list[Front]  # Best first; empty if none was found.


def fit_linear_scores(space: SearchSpace, problem: Problem) -> LinearScores:
    """Fit the points of `space`, and search for planes that separate all of the table's points."""
    points, label = space.points, problem.point_labels[space.indices]
    weight = np.maximum(problem.point_weights[space.indices], problem.rows.weights.min() / 2)
    all_labels = problem.point_labels
    all_points = (
        points if len(label) == len(all_labels) else space.transform_rows(problem.rows.points)
    )

    def is_separating(front: Front) -> bool:
        scores = front.compute_scores(all_points)
        return bool(
            scores[all_labels].min(initial=np.inf) > scores[~all_labels].max(initial=-np.inf)
        )

    initial_fit = fit_logistic_front(points, label, weight)
    if is_separating(initial_fit):
        return LinearScores(initial_fit, [initial_fit])
    plane, overlap = find_separating_plane(
        all_points, all_labels, initial_fit.compute_scores(all_points)
    )
    separators = [plane] if plane else []
    if plane or (
        overlap is None and np.mean((initial_fit.compute_scores(points) > 0) != label) < 0.05
    ):
        # The most regularised separating fit generalises better than the linear program's vertex.
        fits = (fit_logistic_front(points, label, weight, 30.0**power) for power in range(1, 5))
        separators = [*filter(None, [next(filter(is_separating, fits), None)]), *separators]
    return LinearScores(initial_fit, separators)


def fit_logistic_front(
    points: Floats, label: Bools, weight: Floats, inverse_penalty: float = 1.0
) -> Front:
    """Return a logistic regression as a front. `inverse_penalty` is scikit-learn's C."""
    if label.all() or not label.any():
        return Front.from_direction(np.ones(points.shape[1]))
    parameters = fit_logistic(points, label, weight, inverse_penalty)
    return Front.from_direction(parameters[:-1], parameters[-1])

"""Choosing how many rows a report or a page proves a radius for, within a fixed work budget."""

import numpy as np

from pleatnet.classifier import PleatClassifier
from pleatnet.classifier.fit import Head
from pleatnet.explorer.views.dataset import Model

_MULTIPLICATION_BUDGET = 1e9  # About one or two seconds.
_MIN_ROWS, _MAX_ROWS = 50, 5000
# Forward passes that one row's radius costs: through any net, through a keyed tail, and through a
# front for each unit of its width.
_PASSES, _KEYED_PASSES, _FRONT_PASSES = 12, 200, 50


def choose_radius_sample_size(model: Model, budget_fraction: float = 1.0) -> int:
    """Return how many rows can have their radius proven within `budget_fraction` of the budget."""
    if isinstance(model, PleatClassifier):
        per_row = sum(map(_estimate_row_cost, model.heads_))
    else:
        per_row = _PASSES * model.network.n_parameters
    return int(np.clip(budget_fraction * _MULTIPLICATION_BUDGET / per_row, _MIN_ROWS, _MAX_ROWS))


def _estimate_row_cost(head: Head) -> int:
    passes = _KEYED_PASSES if head.tail == "keyed" else 1
    front_cost = _FRONT_PASSES * head.score.width * head.score.n_parameters
    return front_cost + passes * head.network.n_parameters

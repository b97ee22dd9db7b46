"""Routes: the models that a page compares, each with a description of how it was built."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError
from pleatnet.explorer.evaluation import Evaluation
from pleatnet.explorer.views.dataset import Dataset, to_drawable_model
from pleatnet.geometry import draw_random_direction
from pleatnet.messages import render_message
from pleatnet.network import Imported
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Floats
from pleatnet.utils.plurals import format_count

RouteKind = Literal["paper", "pleat", "search"]
TITLES: dict[RouteKind, str] = {
    "paper": "The paper's folds",
    "pleat": "Pleats on a projection",
    "search": "Searched folds",
}
_RANDOM_DIRECTION_TEXT, _IMPORTED_NOTE = "in a random direction", "A net that was made elsewhere."
_MAX_PAPER_WORK = 4e6  # Rows times layers: the paper's net is proven layer by layer.


@dataclass(frozen=True)
class Route:
    """One card of the page. `note` says how the model was built, or why it was not."""

    title: str
    note: str
    origin: str = ""
    evaluation: Evaluation | None = None


def describe_model(source: Any, dataset: Dataset, title: str | None = None) -> list[Route]:
    """Return the route of a user's model. A patched net has two: its original, then itself."""
    evaluation = Evaluation(model := to_drawable_model(source), dataset)
    if isinstance(model, PleatClassifier):
        note = _format_note(
            model, _RANDOM_DIRECTION_TEXT if model.projection is None else "in the direction given"
        )
        origin = "your model" + ", fitted on other rows" * evaluation.was_fitted_on_other_rows
        return [Route(title or _format_title(model), note, origin, evaluation)]
    if not isinstance(model, Patched):
        name = Path(source).name if isinstance(source, str | Path) else type(source).__name__
        return [Route(title or name, _IMPORTED_NOTE, "", evaluation)]
    changed = len(evaluation.groups.get("changed", ()))
    added_count = model.network.size - model.original.size
    note = (
        f"The same net with {format_count(added_count, 'more neuron')}. "
        f"They change the answer on {format_count(changed, 'row')} here, "
        f"and nowhere outside {format_count(len(model.bumps), 'region')}."
    )
    if added_count != model.added:  # Merging adds pass-through neurons and shares equal sides.
        note += f" The patch has {model.added:,} before it is merged into the layers."
    original = describe_model(Imported(model.original, model.classes), dataset, "The original")
    return [*original, Route(title or "Patched", note, "", evaluation)]


def describe_fitted_classifier(
    clf: PleatClassifier, dataset: Dataset, direction: str, origin: str = ""
) -> Route:
    """Describe a classifier that was fitted for the page. `direction` names its projection."""
    return Route(
        _format_title(clf),
        _format_note(clf, direction),
        origin,
        Evaluation(clf, dataset, is_user_model=False),
    )


def configure_classifier(
    clf: PleatClassifier, kind: RouteKind, direction: Floats | None
) -> PleatClassifier:
    """Return an unfitted clone of `clf` that builds a route of this `kind`."""
    return clone(clf).set_params(
        method="paper" if kind == "paper" else "pleat",
        projection=None if kind == "search" else direction,
        objective=clf.objective if kind == "search" else "size",
        verbose=0,
    )


def build_three_routes(
    existing_route: Route,
    clf: PleatClassifier,
    dataset: Dataset,
    best_direction: Floats | None,
    thorough: bool,
) -> list[Route]:
    """Return the paper, pleat and search routes. `existing_route` is that of `clf`, and is reused.

    The first two share a projection, so that their depths are comparable: that of `clf` if it has
    one, else `best_direction`, else a random one. Unless `thorough`, a paper net that would take
    too long to prove is described but not built.
    """
    direction, direction_text = best_direction, "at the best angle"
    if _get_route_kind(clf) != "search":
        direction = clf.heads_[0].score.output[0]
        direction_text = (
            "in the same random direction" if clf.projection is None else "in that direction"
        )
    elif best_direction is None:
        direction, direction_text = (
            draw_random_direction(dataset.X, np.random.RandomState(0)),
            _RANDOM_DIRECTION_TEXT,
        )

    def build_route(kind: RouteKind, layers: int = 0) -> Route:
        if kind == _get_route_kind(clf):
            return existing_route
        if not thorough and layers * len(dataset.X) > _MAX_PAPER_WORK:
            note = f"It would need at least {layers:,} layers, each proven on every row."
            return Route(TITLES[kind], f"{note} Ask for all routes to build it.", "not built")
        route_clf = configure_classifier(clf, kind, direction)
        try:
            with warnings.catch_warnings(action="ignore"):
                route_clf.fit(dataset.X, dataset.labels, sample_weight=dataset.weights)
        except PleatnetError as error:
            note = render_message(str(error), lambda parameter: str(parameter).strip("`"))
            return Route(TITLES[kind], note, "not built")
        return describe_fitted_classifier(
            route_clf, dataset, direction_text, "fitted on these rows"
        )

    pleated = build_route("pleat")
    nets = pleated.evaluation.nets if pleated.evaluation else []
    folds = sum(net.line.head.alternations - 1 for net in nets if net.line)
    return [build_route("paper", folds), pleated, build_route("search")]


def _format_title(clf: PleatClassifier) -> str:
    is_linear = _get_route_kind(clf) == "search" and not any(
        head.score.depth for head in clf.heads_
    )
    return "Searched projection" if is_linear else TITLES[_get_route_kind(clf)]


def _get_route_kind(clf: PleatClassifier) -> RouteKind:
    if clf.method == "paper":
        return "paper"
    return "search" if clf.projection is None else "pleat"


def _format_note(clf: PleatClassifier, direction: str) -> str:
    head = clf.heads_[0]
    if len(clf.heads_) > 1:
        return f"Each of the {len(clf.heads_):,} classes has a net that tells it from the rest."
    if not head.network.readout[0].any():
        return "It gives every row the same answer."
    if _get_route_kind(clf) != "search":
        start = f"Lines the rows up {direction}."
    elif head.score.depth:
        start = "A search found folds that follow the rows' shape."
    else:
        start = "A search found weights that rank the rows."
    return f"{start} {head.tail_summary}".rstrip()

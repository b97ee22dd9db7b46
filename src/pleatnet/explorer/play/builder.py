"""Building a sketch's nets with the library, and describing them for the page."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError, PrecisionError, RadiusError, format_list
from pleatnet.explorer.page import render_page
from pleatnet.explorer.payload import build_route_payload, build_table_payload
from pleatnet.explorer.play.sketch import Sketch
from pleatnet.explorer.routes import (
    TITLES,
    RouteKind,
    configure_classifier,
    describe_fitted_classifier,
)
from pleatnet.messages import render_message
from pleatnet.model_file import save
from pleatnet.tables import Schema


class SupersededError(Exception):
    """A newer edit has made the running search obsolete."""


class Builder:
    """Builds nets, and caches the last searched one so that a download need not search again."""

    def __init__(self) -> None:
        self._searched: dict[str | None, PleatClassifier] = {}

    def build_quick_routes(self, sketch: Sketch) -> dict[str, Any]:
        """Describe the points and the two nets that need no search."""
        placeholder = {"title": TITLES["search"], "note": "Searching…"}
        routes = [self.build_route(sketch, "paper"), self.build_route(sketch, "pleat"), placeholder]
        return {**_build_points_payload(sketch), "routes": routes}

    def build_route(
        self, sketch: Sketch, route_kind: RouteKind, is_superseded: Callable[[], bool] = bool
    ) -> dict[str, Any]:
        """Return one route's payload, with a note in place of the nets if the fit fails."""
        try:
            clf = self._fit_classifier(sketch, route_kind, is_superseded)
        except PleatnetError as error:
            return {
                "title": TITLES[route_kind],
                "note": _render_without_options(error),
                "nets": None,
            }
        angle = "the best angle" if sketch.selected_angle is None else "your angle"
        route = describe_fitted_classifier(
            clf, sketch.dataset, f"at {angle}, {sketch.dial.start:.4g}°"
        )
        return build_route_payload(route, np.arange(len(sketch.dataset.X)))

    def build_page(self, sketch: Sketch, route_kind: RouteKind) -> str:
        """Return the offline page with every net that can be built, open at the chosen one."""
        self._fit_classifier(sketch, route_kind)
        routes = {kind: self.build_route(sketch, kind) for kind in TITLES}
        built = {kind: route for kind, route in routes.items() if route["nets"]}
        route_fields = {"routes": list(built.values()), "firstRoute": list(built).index(route_kind)}
        return render_page(_build_points_payload(sketch) | route_fields, sketch.title).html

    def build_model_file(self, sketch: Sketch, route_kind: RouteKind) -> bytes:
        """Return a model file that the command line reads with the downloaded points."""
        schema = Schema.from_numeric_columns(sketch.dataset.columns, sketch.target)
        with TemporaryDirectory() as directory:
            save(
                self._fit_classifier(sketch, route_kind).with_schema(schema),
                Path(directory, "model.json"),
            )
            return Path(directory, "model.json").read_bytes()

    def _fit_classifier(
        self, sketch: Sketch, route_kind: RouteKind, is_superseded: Callable[[], bool] = bool
    ) -> PleatClassifier:
        X, y = sketch.dataset.X, sketch.dataset.labels
        clf = configure_classifier(
            sketch.settings, route_kind, sketch.dial.compute_direction(sketch.dial.start)
        )
        key = joblib.hash([clf, X, y]) if route_kind == "search" else None
        if key in self._searched:
            return self._searched[key]
        try:
            clf.fit(X, y, monitor=lambda _: is_superseded())
        except PleatnetError as error:
            if is_superseded():
                raise SupersededError from error
            raise PleatnetError(_explain_failure(error, route_kind, sketch.settings)) from error
        if is_superseded():
            raise SupersededError
        if key:
            self._searched = {key: clf}
        return clf


def _build_points_payload(sketch: Sketch) -> dict[str, Any]:
    indices = np.arange(len(sketch.dataset.X))
    names = {"rowWord": "point", "ids": indices + 1, "undrawn": [], "dial": sketch.dial}
    return build_table_payload(sketch.dataset, indices) | names


def _explain_failure(error: PleatnetError, route_kind: RouteKind, settings: PleatClassifier) -> str:
    """Describe a failed fit in terms of the page's controls, omitting remedies already in use."""
    is_searched = route_kind == "search"
    if isinstance(error, PrecisionError):
        points = format_list([row + 1 for row in error.rows], max_items=4)
        return (
            f"Not built: points {points} have different labels but land too close together. "
            f"Move one{'' if is_searched else ', turn the dial'} "
            f"or allow {'more' if settings.tolerance else 'some'} misses."
        )
    if isinstance(error, RadiusError):
        steps = []
        if settings.max_width:
            steps.append("set “Neurons in a layer” to “any number”")
        if not is_searched:
            steps.append("choose the searched folds")
        alternative = f", or {' and '.join(steps)}" if steps else ""
        return f"Not built: the radius is too large. Lower “Radius”{alternative}."
    return f"Not built. {_render_without_options(error)}"


def _render_without_options(error: PleatnetError) -> str:
    """Return the message without advice about parameters, which the page does not have."""
    return render_message(str(error), lambda parameter: None)

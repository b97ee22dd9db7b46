"""What the page sends: its points and its settings."""

from functools import cached_property
from typing import Any

import numpy as np

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError
from pleatnet.explorer.dial import Dial
from pleatnet.explorer.play.board import MAX_LABELS, check_point_count
from pleatnet.explorer.views.axes import compute_deviation
from pleatnet.explorer.views.dataset import Dataset


class Sketch:
    """A request's labelled points, checked, and the `settings` with which to build their nets."""

    def __init__(self, request: Any) -> None:
        try:
            check_point_count(len(request["points"]))
            points = np.array(request["points"], np.float64).reshape(len(request["points"]), 3)
            (x_name, y_name), classes = (
                map(str, request["columns"]),
                [*map(str, request["classes"])],
            )
            codes = (points[:, 2:] == np.arange(len(classes))).argmax(axis=1)
            width = None if request.get("width") is None else int(request["width"])
            self.selected_angle = (
                None if request.get("angle") is None else int(request["angle"]) % 180
            )
            tolerance, radius_fraction = (
                float(request.get("tolerance", 0)),
                float(request.get("radius", 0)),
            )
            has_valid_points = np.isfinite(points).all() and (points[:, 2] == codes).all()
            has_valid_classes = classes == sorted(set(classes)) and 2 <= len(classes) <= MAX_LABELS
            if not (
                has_valid_points
                and has_valid_classes
                and x_name != y_name
                and 0 <= tolerance < 1
                and 0 <= radius_fraction <= 1
            ):
                raise ValueError
        except PleatnetError:
            raise
        except TypeError, ValueError, LookupError, OverflowError:
            raise PleatnetError(
                "The request is not what the page sends: points as [x, y, label], two columns, "
                "classes in sorted order, and numbers for settings. Reload the page."
            ) from None
        if not len(points):
            raise PleatnetError("There are no points yet. Add some of each label.")
        if absent := [name for code, name in enumerate(classes) if code not in codes]:
            raise PleatnetError(f"No point is “{absent[0]}” yet. Add one.")
        self.title, self.target = (
            str(request.get("title", "Play")),
            str(request.get("target", "label")),
        )
        self.dataset = Dataset(points[:, :2].copy(), codes, classes, [x_name, y_name])
        radius = radius_fraction * compute_deviation(self.dataset.X)
        self.settings = PleatClassifier(max_width=width, tolerance=tolerance, radius=radius)

    @cached_property
    def dial(self) -> Dial:
        """The projection dial, which starts at `selected_angle`, or else at the best angle."""
        dial = Dial(self.dataset.X, self.dataset.codes)
        dial.start = dial.best if self.selected_angle is None else self.selected_angle
        return dial

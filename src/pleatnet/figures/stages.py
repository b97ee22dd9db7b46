"""The stages of a network (input, layers, output) as 2-D plots in the unit square."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from pleatnet.errors import PleatnetError
from pleatnet.explorer.views.axes import compute_linear_axes
from pleatnet.explorer.views.captions import Captions
from pleatnet.explorer.views.dataset import build_dataset, to_drawable_model
from pleatnet.explorer.views.frames import Frames, View
from pleatnet.explorer.views.net import build_drawn_nets
from pleatnet.explorer.views.side_view import SideView
from pleatnet.figures.style import (
    GRID_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    escape_mathtext,
    get_class_colour,
    select_net,
)
from pleatnet.utils.arrays import Floats

_MAX_ROWS, _GRID_LINES, _GRID_POINTS = 2000, 13, 240
_MARKERS = "oD^sv"


class Stage(NamedTuple):
    """One plot: the rows and then the grid points, `before` and `after` the ReLU, as (points, 2).

    `kind` is "input", "output", or for a layer "line" (one unit), "plane" (two) or "projection".
    `frame` holds two sets of axes for `map_to_unit_square`: one that covers the points before and
    after the ReLU, and one fitted to those after it. `view` is the projection to 2-D, if any.
    `purpose` is the caption, and `has_grid` is whether the grid is drawn.
    """

    title: str
    purpose: str
    kind: str
    before: Floats
    after: Floats
    frame: Floats
    has_grid: bool
    view: View | None

    def compute_quadrant(self, axes: Floats) -> Floats:
        """Return the region that the ReLU leaves unchanged, as (3, 2) unit-square coordinates.

        The rows are the origin and a distant point along each unit's axis.
        """
        origin = map_to_unit_square(np.zeros(2), axes)
        if self.kind != "plane":
            return np.array([[origin[0], -1], [9, -1], [origin[0], 9]])
        directions = (
            map_to_unit_square(self.view.matrix.T, axes) - origin if self.view else np.eye(2)
        )
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return np.vstack([origin, origin + (9 + np.abs(origin).sum()) * 100 * directions])


def map_to_unit_square(points: Floats, axes: Floats) -> Floats:
    """Map `points`, of shape (..., 2), into the unit square, leaving a margin on each side.

    `axes` has one row of (low, high, linear) per coordinate. A non-zero `linear` selects an arcsinh
    scale, which is approximately linear up to that magnitude.
    """
    low, high, linear = axes.T
    low, high, points = (
        np.where(linear, np.arcsinh(values / np.where(linear, linear, 1)), values)
        for values in (low, high, points)
    )
    return 0.1 + 0.82 * (points - low) / (high - low)


class StageRenderer:
    """Draws the network that predicts `label`, on a sample of at most `_MAX_ROWS` rows."""

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike, label: Any) -> None:
        model = to_drawable_model(model)
        dataset = build_dataset(model, X, y)
        net = select_net(label, dataset.classes, build_drawn_nets(model, dataset))
        self.net, self.n_rows = net.select_rows(dataset.sample_indices(_MAX_ROWS)), len(net.X)

    def generate_stages(self, layers: Sequence[int] | None, max_layers: int) -> Iterator[Stage]:
        """Yield the input, `layers` (by default `max_layers`, evenly spread), and the output."""
        net, network, depth = self.net, self.net.network, self.net.network.depth
        default_layers = np.linspace(1, depth, min(depth, max_layers)).round()
        layers = np.atleast_1d(default_layers if layers is None else layers).tolist()
        if not set(layers) <= set(range(1, depth + 1)):
            raise PleatnetError(
                f"`layers` must be from 1 to the network's depth, {depth}; got {layers}."
            )
        captions = Captions(net)
        frames = Frames(net, SideView(net, captions).details)
        is_planar = net.X.shape[1] == 2
        points = (np.vstack([net.X, _build_grid(net.X)]) if is_planar else net.X).astype(
            network.precision
        )
        # A tail maps the grid to a zigzag that is too fine for the grid's resolution.
        last_grid_step = min(net.front.depth + 1, depth) if net.line else depth

        def build_stage(title: str, kind: str, step: int, before: Floats, after: Floats) -> Stage:
            view, frame = frames.views.get(step, (None, frames.plain[step]))
            if view:
                title += " (slanted)" if kind == "plane" else " (projected)"
            purpose, project_points = captions.roles[step].title, view or _add_vertical_jitter
            has_grid = is_planar and step <= last_grid_step
            return Stage(
                title,
                purpose,
                kind,
                project_points(before),
                project_points(after),
                frame,
                has_grid,
                view,
            )

        yield build_stage("Input", "input", 0, points, points)
        for step, (W, b) in enumerate(network.layers, start=1):
            before = points @ W.T + b
            points = np.maximum(before, 0)
            if step in layers:
                kind = {1: "line", 2: "plane"}.get(len(b), "projection")
                yield build_stage(f"Layer {step:,}", kind, step, before, points)
        outputs = points @ network.output[0].T + network.output[1]
        positions = _add_vertical_jitter(net.compute_margins(outputs)[:, None])
        if network.n_outputs > 2:  # One horizontal lane per class.
            positions[:, 1] = outputs.argmax(axis=1) + 0.15 + 0.7 * positions[:, 1]
        yield build_stage("Output", "output", depth + 1, positions, positions)

    def draw_rows(
        self, ax: Axes, positions: Floats, grid_opacity: float, marker_area: float
    ) -> None:
        """Draw the rows, which come first in `positions`, and the grid points that follow them.

        `positions` is shaped (points, 2), in the unit square. `marker_area` is in square
        typographic points for 300 rows, and is scaled for other row counts.
        """
        rows, grid = np.split(positions, [len(self.net.X)])
        if grid_opacity > 0:
            lines = np.clip(grid, -100, 100).reshape(-1, _GRID_POINTS, 2)
            ax.plot(*lines.T, color=GRID_COLOUR, linewidth=0.6, alpha=grid_opacity, zorder=1)
        area = marker_area * np.clip(300 / len(rows), 0.25, 4)
        for class_index in range(len(self.net.label_names)):
            x, y = np.clip(rows[self.net.labels == class_index], 0.01, 0.99).T
            ax.scatter(
                x,
                y,
                area * (0.8 if class_index else 1),
                linewidths=0,
                **_get_marker_style(class_index),
            )
        ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
        ax.spines[:].set_color(GRID_COLOUR)

    def draw_backdrop(self, ax: Axes, stage: Stage, quadrant: Floats, opacity: float = 1.0) -> None:
        """Shade the region outside the ReLU's `quadrant`, or each class's region of the output."""
        (origin, first, second), tint = quadrant, {"alpha": 0.14 * opacity, "lw": 0, "zorder": 0}
        if stage.kind == "output" and self.net.network.n_outputs > 2:
            for class_index in range(len(self.net.label_names)):
                lane = map_to_unit_square(
                    np.array([[0, class_index], [0, class_index + 1]]), stage.frame[1]
                )
                ax.axhspan(*lane[:, 1], color=get_class_colour(class_index), **tint)
        elif stage.kind == "output":
            for class_index in (0, 1):
                ax.axvspan(origin[0], class_index, color=get_class_colour(class_index), **tint)
            ax.axvline(origin[0], color=TEXT_COLOUR, linewidth=1, alpha=opacity)
        elif stage.kind in ("plane", "line") and opacity > 0:
            ax.axvspan(0, 1, color=MUTED_COLOUR, alpha=0.12 * opacity, linewidth=0, zorder=0)
            polygon = np.array([first, origin, second, first + second - origin])
            ax.fill(*polygon.T, color="white", linewidth=0, zorder=0.2)
            ax.plot(*polygon[:3].T, color=MUTED_COLOUR, linewidth=0.7, alpha=opacity, zorder=0.5)

    def add_legend(self, figure: Figure, location: Any) -> None:
        """Add a legend of the classes, with the sample size if not all rows are drawn."""
        names = escape_mathtext(self.net.label_names)
        handles = [
            Line2D([], [], linestyle="", markersize=5, **_get_marker_style(i))
            for i in range(len(names))
        ]
        if len(self.net.X) < self.n_rows:
            handles.append(Line2D([], [], linestyle=""))
            names.append(f"(a sample of {len(self.net.X):,} of {self.n_rows:,} rows)")
        spacing = {"ncols": int(1.3 * figure.get_figwidth()), "handletextpad": 0.1}
        figure.legend(handles, names, loc=location, frameon=False, columnspacing=1, **spacing)


def _get_marker_style(class_index: int) -> dict[str, Any]:
    return {"color": get_class_colour(class_index), "marker": _MARKERS[class_index % len(_MARKERS)]}


def _add_vertical_jitter(points: Floats) -> Floats:
    """Return the first two columns of `points`, adding a random second one if there is only one."""
    return np.column_stack([points, np.random.default_rng(0).random(len(points))])[:, :2]


def _build_grid(X: Floats) -> Floats:
    """Return the points, of shape (points, 2), of vertical and horizontal lines that cover `X`."""
    indices = np.indices((_GRID_LINES, _GRID_POINTS)).reshape(2, -1).T
    vertical_lines = indices / indices.max(axis=0)
    low, high, _ = compute_linear_axes(X).T
    return low + (high - low) * (1.1 * np.vstack([vertical_lines, vertical_lines[:, ::-1]]) - 0.05)

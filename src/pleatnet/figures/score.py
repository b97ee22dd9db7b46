"""The score line, and the curve of depth against errors."""

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError
from pleatnet.explorer.views.dataset import build_dataset, to_drawable_model
from pleatnet.explorer.views.net import DrawnNet, ScoreLine, build_drawn_nets
from pleatnet.figures.style import TEXT_COLOUR, escape_mathtext, get_class_colour, select_net

_BINS = 80
_MAX_DRAWN_CUTS = 60  # More would merge into a block that hides the rows.


def score_line(
    clf: PleatClassifier, X: ArrayLike, y: ArrayLike, ax: Axes | None = None, *, label: Any = None
) -> Figure:
    """Draw the rows along the score, with its runs, cuts and exceptions, and return the figure.

    For a net that all classes share, draw how far each row's own class leads in the front.

    `ax` is where to draw, by default a new figure. The other arguments are as for `layer_strip`.
    """
    model = _resolve_classifier(clf)
    net = select_net(
        label, model.classes_.tolist(), build_drawn_nets(model, build_dataset(model, X, y))
    )
    figure, ax = _prepare_axes(ax, 8, 2.8)
    if net.line:
        _draw_runs(ax, net.line, escape_mathtext(net.label_names))
    else:
        _draw_margins(ax, net)
    return figure


def _draw_runs(ax: Axes, line: ScoreLine, names: list[str]) -> None:
    """Draw label 0's histogram downwards and label 1's upwards, with the runs between them."""
    edges, counts = line.compute_histogram(_BINS)
    ends, gap = edges[[0, -1]], 0.08 * np.max(counts)
    handles: list[Any] = [
        ax.stairs(sign * (gap + counts[label]), edges, baseline=sign * gap, fill=True, color=colour)
        for label, sign, colour in [(0, -1, get_class_colour(0)), (1, 1, get_class_colour(1))]
    ]
    low, high = np.clip(line.low, *ends), np.clip(line.high, *ends)
    colours = [get_class_colour(label) for label in line.yes]
    ax.hlines(np.zeros(len(low)), low, high, colors=colours, linewidth=6)
    ax.vlines(low, -0.45 * gap, 0.45 * gap, colors=colours, linewidth=0.8)
    draw_all_cuts = len(line.cuts) <= _MAX_DRAWN_CUTS
    cuts = line.cuts if draw_all_cuts else line.main_cuts
    style: dict[str, Any] = {"colors": TEXT_COLOUR, "linewidth": 0.6, "alpha": 0.6}
    handles.append(ax.vlines(cuts, 0, 1, transform=ax.get_xaxis_transform(), **style))
    names.append("cut" if draw_all_cuts else "main cut")
    if line.exception.any():
        heights = np.where(line.yes, 0.72 * gap, -0.72 * gap)[line.exception]
        handles += ax.plot(low[line.exception], heights, ".", color=TEXT_COLOUR, markersize=2.5)
        names.append("exception")
    pad = 0.02 * (ends[1] - ends[0])
    outlier_count = np.count_nonzero((line.scores < ends[0]) | (line.scores > ends[1]))
    axis_label = (
        f"score ({outlier_count} out of range, drawn at the ends)" if outlier_count else "score"
    )
    ax.set(xlim=(ends[0] - pad, ends[1] + pad), xlabel=axis_label, ylabel="rows")
    ticks = [tick for tick in ax.get_yticks() if tick > 0 and tick.is_integer()]
    lower_ticks, upper_ticks = (
        [tick for tick in ticks if tick <= label_counts.max()] for label_counts in counts
    )
    tick_positions = np.append(-gap - np.array(lower_ticks), gap + np.array(upper_ticks))
    ax.set_yticks(tick_positions, [f"{tick:,.0f}" for tick in lower_ticks + upper_ticks])
    ax.set_title(f"Alternations: {line.alternations:,}", loc="left", fontsize="medium")
    ax.legend(handles, names, ncols=4, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.97))


def _draw_margins(ax: Axes, net: DrawnNet) -> None:
    """Draw a histogram of the front's output for the true class minus its largest other output."""
    outputs, classes = net.front.forward(net.X), range(len(net.label_names))
    outputs = np.outer(outputs, [0, 1]) if outputs.ndim == 1 else outputs
    is_true_class = net.labels[:, None] == classes
    margins = outputs[is_true_class] - np.where(is_true_class, -np.inf, outputs).max(axis=1)
    colours = [get_class_colour(code) for code in classes]
    bars: Any = ax.hist(
        [margins[rows] for rows in is_true_class.T], _BINS, stacked=True, color=colours
    )[2]
    ax.axvline(0, color=TEXT_COLOUR, linewidth=0.6)
    error_count = np.count_nonzero(net.front.answers(net.X) != net.labels)
    ax.set(xlabel="lead of the row's own class over the best other, in the front", ylabel="rows")
    ax.set_title(
        f"Rows that the front misclassifies: {error_count:,}", loc="left", fontsize="medium"
    )
    ax.legend(bars, escape_mathtext(net.label_names), ncols=1 + len(classes) // 9, frameon=False)


def depth_curve(clf: PleatClassifier, ax: Axes | None = None, *, label: Any = None) -> Figure:
    """Draw the training errors left at each depth that the classifier's score allows.

    A net that all classes share has two choices: its front alone, and the whole net. The
    arguments and the result are as for `score_line`.
    """
    model = _resolve_classifier(clf)
    head = select_net(label, model.classes_.tolist(), model.heads_)
    figure, ax = _prepare_axes(ax, 4.5, 3)
    current_point = head.network.depth, len(head.certificate.misclassified)
    if head.curve is None:
        errors = np.array([current_point[1] + len(model.exceptions_)])
        ax.plot(
            head.score.depth, errors, "x", color=TEXT_COLOUR, clip_on=False, label="its front alone"
        )
    else:
        errors = head.curve.errors
        ax.step(head.curve.depths, errors, where="post", color=TEXT_COLOUR, label="on this score")
    ax.plot(*current_point, "o", color=TEXT_COLOUR, clip_on=False, label="this net")
    ax.set(
        xlabel="depth (hidden layers)",
        ylabel="training errors",
        xlim=(0, current_point[0] * 1.05 + 1),
    )
    ax.set_ylim(0, max(1, 1.05 * errors.max()))
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.legend(frameon=False)
    return figure


def _resolve_classifier(clf: Any) -> PleatClassifier:
    if not isinstance(model := to_drawable_model(clf), PleatClassifier):
        raise PleatnetError(f"A {type(clf).__name__} has no score. Pass a fitted PleatClassifier.")
    return model


def _prepare_axes(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """Return the figure and `ax`. If `ax` is None, create them outside pyplot, sized in inches."""
    ax = Figure((width, height), layout="constrained").add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return cast(Figure, ax.get_figure(root=True)), ax

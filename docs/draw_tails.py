"""Draw the pictures of how-it-works.md from real nets. Run as `python docs/draw_tails.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pleatnet import Network, PleatClassifier
from pleatnet.classifier.tails.stepped import build_stepped_tail, find_smallest_shape

NEGATIVE_COLOUR, POSITIVE_COLOUR, LINE_COLOUR = "#0072b2", "#d55e00", "#555555"
ALTERNATING_TABLE = np.arange(9.0), np.arange(9) % 2 == 1
ROW_INDICES = np.arange(80)
STRIPED_TABLE = ROW_INDICES[:35] + 0.3 * np.sin(ROW_INDICES[:35]), ROW_INDICES[:35] % 2 == 1
NOISY_TABLE = (
    np.round(ROW_INDICES + 0.3 * np.sin(ROW_INDICES), 1),
    (ROW_INDICES >= 40) != (ROW_INDICES % 5 == 2),
)


def compute_preactivation(net, layer, x):
    """Return the first unit's pre-activation in `layer`, or the output if `layer` is the depth."""
    inputs = [x[:, None], *net.trace(x[:, None])][layer]
    weights, biases = [*net.layers, (net.output[0][None], [net.output[1]])][layer]
    return inputs @ weights[0] + biases[0]


def draw_figure(name, table, compute_height, label, bands=(), vertical_lines=()):
    """Plot `compute_height` over the scores of `table`, and save it as images/tail-`name`.png."""
    x, y = table
    figure = Figure(figsize=(8, 2.3), layout="constrained")
    axes = figure.subplots()
    line = np.linspace(x[0] - 0.3, x[-1] + 0.3, 20_000)
    axes.plot(line, compute_height(line), color=LINE_COLOUR, linewidth=0.8)
    axes.scatter(x, compute_height(x), 22, np.where(y, POSITIVE_COLOUR, NEGATIVE_COLOUR), zorder=3)
    for low, high in bands:
        axes.axhspan(low, high, color="#f2e3a0", zorder=0)
    for mark in vertical_lines:
        axes.axvline(mark, color=LINE_COLOUR, linewidth=0.6, linestyle=":")
    if not bands:
        axes.axhline(0, color=LINE_COLOUR, linewidth=0.6)
    axes.set(xlabel="score", ylabel=label)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parent / "images" / f"tail-{name}.png", dpi=110)


def fit_head(table, **options):
    return PleatClassifier(effort=0, **options).fit(table[0][:, None], table[1]).heads_[0]


def main():
    net = fit_head(ALTERNATING_TABLE, projection=[1]).network
    edge = abs(net.output[1])
    draw_figure(
        "pleat",
        ALTERNATING_TABLE,
        lambda x: compute_preactivation(net, net.depth - 1, x) + 1,
        "zigzag",
        [(edge, 1 + edge)],
    )

    folds = fit_head(ALTERNATING_TABLE, method="paper", projection=[1]).network
    draw_figure(
        "paper", ALTERNATING_TABLE, lambda x: compute_preactivation(folds, folds.depth, x), "output"
    )

    head = fit_head(NOISY_TABLE)
    reader, lift = head.steps.kinds.index("comb"), 2.0**16
    readout = head.network.layers[reader][0][0]

    def compute_height_above_floor(x):
        height = list(head.network.trace(x[:, None]))[reader - 1] @ readout
        height = np.where(height >= lift, height - lift, height).clip(0, 2.2)
        return height + 250 * np.minimum(height, 0.002)  # The lower band is just above the floor.

    draw_figure(
        "paired",
        NOISY_TABLE,
        compute_height_above_floor,
        "zigzag, not to scale",
        [(0.21, 0.28), (1.465, 1.535)],
    )

    block = fit_head(STRIPED_TABLE, projection=[1], max_width=None)
    knots = -block.network.layers[0][1][1:]
    draw_figure(
        "block",
        STRIPED_TABLE,
        lambda x: compute_preactivation(block.network, 2, x),
        "zigzag",
        [(-1, 1)],
        knots,
    )

    shape = find_smallest_shape(len(block.cuts), None)
    tail = build_stepped_tail(block.cuts, block.first_positive, "float64", None)
    stepped = tail.append_to(Network([], ([1], 0)))
    borders = block.cuts[::-1][shape.n_corners :: shape.n_corners + 1]
    draw_figure(
        "stepped",
        STRIPED_TABLE,
        lambda x: compute_preactivation(stepped, 4, x),
        "output",
        vertical_lines=borders,
    )


if __name__ == "__main__":
    main()

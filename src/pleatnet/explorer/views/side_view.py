"""The tail seen from the side: the score across, and upwards the height that a layer gives it."""

import numpy as np

from pleatnet.explorer.views.axes import compute_extent, compute_signed_axis
from pleatnet.explorer.views.captions import Captions
from pleatnet.explorer.views.net import DrawnNet
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats

_MAX_VISIBLE_LAYERS = 40


class SideView:
    """What the side view of a net's tail needs to know beyond the weights.

    Attributes
    ----------
    windowed : whether the tail is so long that a window follows the current layer
    zones : stretches of zigzag layers in which a finished row's height decides its answer. Each
        lasts `until` a step, and has `levels` and one `axis`, so that the band stays where it is.
    heights : by step, the upward axis of a layer that is in no zone
    details : shaped (steps, 2), the least size that has to show on each neuron's axis, or 0
    """

    def __init__(self, net: DrawnNet, captions: Captions) -> None:
        network, height_kinds = net.network, np.array([role.height for role in captions.roles])
        self.windowed = np.count_nonzero(height_kinds) > _MAX_VISIBLE_LAYERS
        self.zones: list[dict[str, object]] = []
        self.heights: dict[int, Floats] = {}
        self.details = np.zeros((len(height_kinds), 2))
        first_biases = [biases[:, 0] for _, biases in network.stacks]
        biases = np.concatenate([[0], *first_biases, network.readout[1][:1]])
        zigzag = np.flatnonzero(height_kinds == "zigzag").tolist()
        # A layer that raises the finished rows begins a new zone. The second only sets the start.
        lifts = [step for step in zigzag[2:] if biases[step] > 0]
        ends = [*(step - 1 for step in lifts), *zigzag[-1:]]
        starts = dict(zip(ends, [*zigzag[:1], *ends], strict=False))
        for step, units in enumerate(network.trace(net.X) if net.line else (), start=1):
            if step in starts:
                levels = _compute_levels(
                    network,
                    zigzag[-1],
                    sum(biases[lift_step] for lift_step in lifts if lift_step > step),
                )
                detail = levels[1 if len(levels) > 2 else 0][1]
                height, remaining_scores = units.T
                top = (
                    max(1.2 * height[remaining_scores == 0].max(initial=0), 2 * levels[-1][0]) or 1
                )
                axis = [0, top, detail if top > 8 * detail else 0]
                self.zones.append({"until": step, "levels": levels, "axis": axis})
                self.details[starts[step] + 1 : step + 1, 0] = detail
            elif height_kinds[step] in ("sum", "first"):
                # What the next layer subtracts is the difference that matters in this one.
                self.details[step] = detail = abs(biases[step + 1])
                height = units.sum(axis=1) if height_kinds[step] == "sum" else units[:, 0]
                if captions.is_local[step] and step < network.depth:
                    top = (
                        (3 * detail or 1)
                        if self.windowed
                        else max(compute_extent(height)[1], detail)
                    )
                    self.heights[step] = np.array([0, top, 0])
                else:
                    self.heights[step] = compute_signed_axis(height, detail)


def _compute_levels(
    network: Network, last_step: int, height_offset: float
) -> list[tuple[float, float, int]]:
    """Return (low, high, answer) for each range of heights after the zigzag's `last_step`.

    The layers are piecewise linear in the height, so a vertex at each ReLU's kink keeps the image
    of the line of heights exact.
    """
    heights = np.array([0.0, 2.0 ** (8 if network.precision == "float32" else 18)])
    points = np.outer(height_offset + heights, np.eye(network.widths[last_step - 1])[0])
    for W, b in [*network.layers[last_step:], network.readout]:
        line = np.column_stack([heights, points @ W.T + b])
        piece, column = np.nonzero(line[:-1, 1:] * line[1:, 1:] < 0)
        before, after = line[piece, column + 1], line[piece + 1, column + 1]
        creases = line[piece] + (before / (before - after))[:, None] * np.diff(line, axis=0)[piece]
        line = np.vstack([line, creases])
        line = line[np.argsort(line[:, 0], kind="stable")]
        heights, points = line[:, 0], np.maximum(line[:, 1:], 0)
    nonempty_pieces = np.flatnonzero(heights[1:] > heights[:-1] * (1 + 1e-9))
    answers = (line[nonempty_pieces, 1] + line[nonempty_pieces + 1, 1] > 0).astype(int)
    changes = np.flatnonzero(np.diff(answers, prepend=-1))
    edges = np.append(heights[nonempty_pieces[changes]], heights[-1]).tolist()
    return list(zip(edges[:-1], edges[1:], answers[changes].tolist(), strict=True))

"""The caption of each step of a net. Each kind of tail supplies those of its own layers."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.tails import KINDS
from pleatnet.explorer.views.net import DrawnNet, ScoreLine, generate_pre_activations
from pleatnet.utils.arrays import Ints
from pleatnet.utils.plurals import format_count

_MAX_EVALUATIONS = (
    1e9  # Rows times neurons. Past this, the rows that each ReLU moves are not counted.
)
_ROWS_PER_CHUNK = 8192


class Role(NamedTuple):
    """A step's title and caption, and for a tail's layer how to read a height from it.

    In the caption, {yes} and {no} stand for two answers. `Captions` counts {rows} and {others}.
    """

    title: str
    caption: str
    height: str = ""


_HIDDEN = Role(
    "A hidden layer",
    "Each neuron measures the rows along one direction and flattens all that lie on one side. "
    "That creases the space, so that what follows can bring each label's rows together.",
)
_RESHAPE = Role(
    "Crease the space",
    "A search found this layer. Each neuron presses the rows on one side of a line flat. That "
    "bends the two groups, so that the later layers have less to do.",
)
_KEYED = Role(
    "Front and tail, side by side",
    "The front gives every row a class. Beside it the tail finds {rows}, marked here, by their "
    "key, and overrules the front on them alone.",
)
_BEND = Role(
    "Bend the line",
    "Lines the rows up by their score, and bends that line. The {rows} with the lowest scores lie "
    "flat on the bottom edge, and the rest climb away.",
    "zigzag",
)
_EMPTY = "None of these rows lies in the stretch of the score that this layer deals with."
_CUT = Role(
    "One straight cut",
    "A last weighted sum gives each row one number. Above 0 the net says {yes}, otherwise {no}.",
)
_CONSTANT = Role("No cut", "This net ignores its inputs, and gives every row the same answer.")
_TWO_OUTPUTS = Role(
    "The larger output wins",
    "The picture shows how far the output for {yes} is ahead of that for {no}.",
)
_OUTPUTS = Role(
    "The largest output wins",
    "The net has an output for each class. Each row lands in the lane of its largest output, and "
    "the further right, the more that one leads.",
)


class Captions:
    """What each step (the input, every layer and the output) does to all of the rows.

    Attributes
    ----------
    roles : list of Role
    spans : array of shape (steps, 2)
        The interval of the score that each step acts on.
    is_local : array of shape (steps,)
        Whether the step acts on that interval alone.
    row_counts : array of shape (steps,)
        The rows in that interval, or those that a keyed tail overrules.
    folded_row_counts : array of shape (steps,)
        The further rows that a clamp flattens, because earlier folds moved them there.
    """

    def __init__(self, net: DrawnNet) -> None:
        depth, overruled_count = net.network.depth, len(net.overruled)
        self.roles = [
            _describe_input(depth),
            *[_KEYED if overruled_count else _HIDDEN] * depth,
            _describe_output(net),
        ]
        self.spans, self.is_local = np.zeros((depth + 2, 2)), np.zeros(depth + 2, bool)
        self.row_counts, self.folded_row_counts = (
            np.full(depth + 2, overruled_count or len(net.X)),
            np.zeros(depth + 2, int),
        )
        if net.line and (front_depth := net.front.depth):
            self.roles[1:front_depth] = [_RESHAPE] * (front_depth - 1)
            self.roles[front_depth] = _describe_last_front_layer(net.line.alternations)
        if net.line and net.line.head.steps.kinds:
            self._describe_tail(net, net.line)

    def _describe_tail(self, net: DrawnNet, line: ScoreLine) -> None:
        steps, first_step, spans = line.head.steps, net.front.depth + 1, self.spans
        tail_captions = KINDS[line.head.tail].captions
        roles = {
            kind: Role(caption.title, caption.text, caption.height)
            for kind, caption in tail_captions.items()
        }
        self.roles[first_step:-1] = [roles[kind] for kind in steps.kinds]
        self.is_local[first_step:-1] = np.isfinite(steps.spans).any(axis=1)
        order = np.argsort(line.sign * line.scores)
        scores = line.sign * line.scores[order]
        # Unbounded spans end at the outermost rows. The padding includes a row on a span's end.
        ends = np.append(scores, steps.spans[np.isfinite(steps.spans)])
        spans[first_step:-1] = np.clip(steps.spans, ends.min(), ends.max())
        spans += 1e-6 * np.diff(spans) * [-1, 1]

        clamps = {step for step, kind in enumerate(steps.kinds, first_step) if kind == "clamp"}
        if self.roles[first_step].height == "zigzag":
            self.roles[first_step], clamps = _BEND, {first_step}
        rounding = np.finfo(net.network.precision).eps ** 0.75 * np.median(np.abs(scores))
        layers = islice(net.network.trace(net.X[order]), max(clamps, default=0))
        for step, values in enumerate(layers, start=1):
            if step in clamps:
                clamped_indices = np.flatnonzero(values[:, -1] <= rounding)
                # The last contiguous block of clamped rows is the run. Folds moved the others.
                breaks = np.flatnonzero(clamped_indices[1:] > clamped_indices[:-1] + 1)
                self.folded_row_counts[step] = start = breaks[-1] + 1 if len(breaks) else 0
                spans[step] = (
                    scores[clamped_indices[[start, -1]]] if len(clamped_indices) else spans[step, 1]
                )

        span_row_counts = scores.searchsorted(spans[:, 1], "right") - scores.searchsorted(
            spans[:, 0]
        )
        self.row_counts, self.spans = (
            np.where(self.is_local, span_row_counts, self.row_counts),
            np.sort(line.sign * spans),
        )
        for step in np.flatnonzero(self.row_counts == 0).tolist():
            if "{rows}" in self.roles[step].caption:
                self.roles[step] = self.roles[step]._replace(caption=_EMPTY)


def count_moved_rows(net: DrawnNet) -> Ints | None:
    """Count the rows that each step's ReLU changes, or return None above `_MAX_EVALUATIONS`."""
    if len(net.X) * net.network.size > _MAX_EVALUATIONS:
        return None
    counts = np.zeros(net.network.depth + 2, int)
    for rows in np.array_split(net.X, 1 + len(net.X) // _ROWS_PER_CHUNK):
        for first_step, layer_sums in generate_pre_activations(net.network, rows):
            counts[first_step : first_step + len(layer_sums)] += (
                (layer_sums < 0).any(axis=2).sum(axis=1)
            )
    return counts


def _describe_input(depth: int) -> Role:
    prompt = "This net has no layer to fold them: press Play to see its answers."
    if depth:
        prompt = f"Press Play to fold them through {format_count(depth, 'layer')} of neurons."
    return Role("The rows as given", f"Each mark is a row. {prompt}")


def _describe_output(net: DrawnNet) -> Role:
    if not net.network.readout[0].any():
        return _CONSTANT
    return {1: _CUT, 2: _TWO_OUTPUTS}.get(net.network.n_outputs, _OUTPUTS)


def _describe_last_front_layer(alternations: int) -> Role:
    outcome = "one straight cut can part the labels."
    if alternations != 1:
        changes = format_count(alternations, "time")
        outcome = f"the rows are lined up by a score, along which their label changes {changes}."
    return Role("Line the rows up", f"The last crease that the search found. After it, {outcome}")

"""The nets of a model as the explorer and the figures draw them, each with its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from pleatnet.classifier.fit import CutHead, Head
from pleatnet.errors import PleatnetError, format_list
from pleatnet.explorer.views.axes import compute_extent
from pleatnet.explorer.views.dataset import Dataset, Model, get_input_names
from pleatnet.network import Imported, Network
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Floats, Ints

_VALUES_PER_CHUNK = 1 << 17  # Few enough to stay in the cache.


class ScoreLine:
    """Rows along a head's score, in runs. Rows with equal scores take their majority label.

    `scores` has shape (rows,). `low`, `high`, `yes` (the label), `size` (in rows) and `exception`
    have shape (runs,). `scores`, `cuts`, `low` and `high` are the head's score times `sign`.
    """

    def __init__(self, head: CutHead, X: Floats, labels: Ints) -> None:
        self.head, self.labels = head, labels
        # The paper folds from the right. A negated projection does that, and is drawn mirrored.
        self.sign = -1 if head.tail == "paper" and (head.score.output[0] <= 0).all() else 1
        self.scores = self.sign * head.score.forward(X).astype(np.float64)
        self.cuts, self.main_cuts = (
            np.sort(self.sign * owner.cuts) for owner in (head, head.trend)
        )
        unique_scores, score_index, row_counts = np.unique(
            self.scores, return_inverse=True, return_counts=True
        )
        label = (2 * np.bincount(score_index, labels) > row_counts).astype(int)
        first = np.flatnonzero(np.diff(label, prepend=-1))
        last = np.append(first[1:], len(unique_scores)) - 1
        self.low, self.high, self.yes = unique_scores[first], unique_scores[last], label[first]
        self.size, self.alternations = np.add.reduceat(row_counts, first), len(first) - 1
        self.exception = self.yes != (
            head.trend(self.sign * unique_scores[(first + last) // 2]) > 0
        )

    def compute_histogram(self, bins: int) -> tuple[Floats, list[Ints]]:
        """Return the bin edges, and the counts of labels 0 and 1. The end bins include outliers."""
        edges = np.linspace(*compute_extent(self.scores), bins + 1)
        bin_index = np.searchsorted(edges[1:-1], self.scores)
        return edges, [
            np.bincount(bin_index[self.labels == label], minlength=bins) for label in (0, 1)
        ]


@dataclass(frozen=True)
class DrawnNet:
    """A net with rows `X`, and `labels` that give each row's index in `label_names`.

    `front` is the net without its tail or bumps. A one-against-the-rest net has its class index in
    `code`, and a net that pleatnet fitted has a `head`.
    """

    network: Network
    front: Network
    X: Floats
    labels: Ints
    label_names: list[str]
    head: Head | None = None
    code: int | None = None

    def select_rows(self, rows: Ints) -> DrawnNet:
        """Return the same net with only these of its rows."""
        return replace(self, X=self.X[rows], labels=self.labels[rows])

    @cached_property
    def line(self) -> ScoreLine | None:
        """The rows along the score, if the net is a head with cuts."""
        if self.head is None or self.head.lookup_kind != "cuts":
            return None
        return ScoreLine(cast(CutHead, self.head), self.X, self.labels)

    @cached_property
    def overruled(self) -> Ints:
        """The rows on which a keyed tail changes the front's answer."""
        if self.head is None or self.head.tail != "keyed":
            return np.empty(0, np.intp)
        return np.flatnonzero(self.head.predict(self.X) != self.front.answers(self.X))

    @property
    def first_weights(self) -> Floats:
        """The (units, columns) weights by which the front reads the input."""
        return self.front.layers[0][0] if self.front.depth else self.front.readout[0]

    def compute_margins(self, outputs: Floats) -> Floats:
        """Return one value for each row, from `outputs` of shape (rows,) or (rows, classes).

        With two classes it is the second output minus the first; with more, the largest minus the
        second largest.
        """
        if outputs.ndim == 1:
            return outputs
        return np.diff(outputs if len(self.label_names) == 2 else np.sort(outputs)[:, -2:])[:, 0]


def build_drawn_nets(model: Model, dataset: Dataset) -> list[DrawnNet]:
    """Return the model's only net, or one for each class.

    Raises PleatnetError if the model's classes or columns differ from those of `dataset`.
    """
    X, codes, names = dataset.X, dataset.codes, [str(label) for label in dataset.classes]
    if isinstance(model, Imported):
        front = model.original if isinstance(model, Patched) else model.network
        nets, classes = [DrawnNet(model.network, front, X, codes, names)], model.classes or names
    else:
        nets = [DrawnNet(head.network, head.score, X, codes, names, head) for head in model.heads_]
        classes = model.classes_.tolist()
    same_names = classes == dataset.classes or [*map(str, classes)] == names
    if not same_names or len(model.classes_) != len(names):
        raise PleatnetError(
            f"Nets shown together must tell the same classes apart ({format_list(names)}). "
            "Fit them on the same labels, or explore them one at a time."
        )
    if nets[0].network.n_inputs != X.shape[1]:
        raise PleatnetError(
            f"The net takes {nets[0].network.n_inputs} columns, but X has {X.shape[1]}. "
            "Pass the columns that it was fitted on."
        )
    fitted_on = get_input_names(model) or dataset.columns
    if fitted_on != dataset.columns and sorted(fitted_on) == sorted(dataset.columns):
        raise PleatnetError(
            f"The net takes its columns in the order {format_list(fitted_on)}. Reorder X to match."
        )
    if len(nets) == 1:
        return nets
    return [
        replace(net, labels=(codes == code).astype(int), label_names=["the rest", name], code=code)
        for code, (net, name) in enumerate(zip(nets, names, strict=True))
    ]


def generate_pre_activations(network: Network, X: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield chunks of consecutive layers, as (first layer number, values before the ReLU).

    Layers are numbered from 1. The values have shape (layers, rows, width).
    """
    layer_number, layer_input = 1, X.T.astype(network.precision)
    for weights, biases in network.stacks:
        chunk_size = max(1, _VALUES_PER_CHUNK // (len(X) * biases.shape[1]))
        for start in range(0, len(weights), chunk_size):
            chunk = weights[start : start + chunk_size], biases[start : start + chunk_size, :, None]
            chunk_values = np.empty((*chunk[1].shape[:2], len(X)), network.precision)
            for W, b, values in zip(*chunk, chunk_values, strict=True):
                layer_input = np.maximum(np.add(W @ layer_input, b, out=values), 0)
            yield layer_number, chunk_values.transpose(0, 2, 1)
            layer_number += len(chunk_values)

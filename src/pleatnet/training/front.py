"""A ReLU net stored as one flat parameter vector, the layout that the compiled kernels use."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Bools, Floats, Ints, Layer


class Front(NamedTuple):
    """Zero or more ReLU layers, followed by a linear read-out.

    `widths` lists the number of inputs, each hidden layer's units, and the number of outputs, which
    is 1 for two classes and otherwise one per class. `parameters` holds each unit's weights and
    then its bias, layer by layer. Methods take `points` shaped (points, inputs).
    """

    widths: Ints
    parameters: Floats

    @classmethod
    def from_layers(cls, layers: Sequence[Layer]) -> Front:
        """Pack (weights, bias) pairs, shaped (units, inputs) and (units,), read-out last."""
        widths = np.array([layers[0][0].shape[1], *(len(bias) for _, bias in layers)])
        flat_layers = [np.column_stack(layer).ravel() for layer in layers]
        return cls(widths, np.concatenate(flat_layers, dtype=np.float64))

    @classmethod
    def from_direction(cls, direction: Floats, bias: float = 0.0) -> Front:
        """Return the front without hidden layers whose score is ``direction @ point + bias``."""
        return cls.from_layers([(direction[None], np.array([bias]))])

    @property
    def size(self) -> int:
        """The number of hidden units."""
        return int(self.widths[1:-1].sum())

    @property
    def n_outputs(self) -> int:
        return int(self.widths[-1])

    def get_layer_views(self) -> list[Floats]:
        """Return a view of each layer's parameters, shaped (..., units, inputs + 1), bias last."""
        views, start = [], 0
        for n_in, n_out in pairwise(self.widths.tolist()):
            flat_view = self.parameters[..., start : (start := start + n_out * (n_in + 1))]
            views.append(flat_view.reshape(*flat_view.shape[:-1], n_out, n_in + 1))
        return views

    def unpack_layers(self) -> list[Layer]:
        """Return a copy of each layer as (weights, bias), with the read-out last."""
        return [(view[:, :-1].copy(), view[:, -1].copy()) for view in self.get_layer_views()]

    def compute_preactivations(self, points: Floats) -> list[Floats]:
        """Return each layer's sums before its ReLU, shaped (points, units); outputs come last."""
        sums: list[Floats] = []
        for weights, bias in self.unpack_layers():
            sums.append((np.maximum(sums[-1], 0) if sums else points) @ weights.T + bias)
        return sums

    def compute_activations(self, points: Floats) -> list[Floats]:
        """Return `points`, each hidden layer's activations and the outputs, a row per point."""
        *hidden, outputs = self.compute_preactivations(points)
        return [points, *(np.maximum(sums, 0) for sums in hidden), outputs]

    def compute_scores(self, points: Floats) -> Floats:
        """Return the output of a single-output front, shaped (points,)."""
        return self.compute_preactivations(points)[-1][:, 0]

    def rescale_score(self, factor: float, shift: float) -> Front:
        """Return the front whose score is ``factor * score + shift``."""
        *hidden, (readout, offset) = self.unpack_layers()
        return Front.from_layers([*hidden, (factor * readout, factor * offset + shift)])

    def normalise_units(self, points: Floats) -> Front:
        """Return a front with the same predictions and pre-activations of variance 1 on `points`.

        The outputs share one positive factor, so their order is unchanged.
        """
        scales = [sums.std(axis=0) for sums in self.compute_preactivations(points)]
        scales[-1][:] = scales[-1].mean()
        scales = [np.ones(points.shape[1]), *(np.where(scale > 1e-9, scale, 1) for scale in scales)]
        scaled = zip(self.unpack_layers(), pairwise(scales), strict=True)
        return Front.from_layers(
            [
                (w * scale_in / scale_out[:, None], b / scale_out)
                for (w, b), (scale_in, scale_out) in scaled
            ]
        )


def compute_margin_gradients(outputs: Floats, label: Bools | Ints) -> Floats:
    """Return each margin's gradient with respect to `outputs`, both shaped (points, outputs).

    It is 1 for the label's output, -1 for the largest other output, and otherwise 0.
    """
    if outputs.shape[1] == 1:
        return np.where(label, 1, -1).astype(outputs.dtype)[:, None]
    is_label = label[:, None] == np.arange(outputs.shape[1])
    gradients = is_label.astype(outputs.dtype)
    gradients[np.arange(len(is_label)), np.where(is_label, -np.inf, outputs).argmax(axis=1)] = -1
    return gradients

"""Merging bumps into a network's layers, to give one chain of dense layers.

Each side becomes a neuron of hidden layer 1, and each bump a neuron of layer 2. In a deeper net,
one neuron per label then carries the bumps' sum to the output. No hidden weight connects original
neurons with new ones, so where every bump is 0 the output is that of the original net.
"""

from collections.abc import Sequence

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.network.bump import Bump, Side, compute_output_signs
from pleatnet.utils.arrays import Layer

MAX_WEIGHTS = 200_000_000  # In float64, they still fit in one ONNX file.


def merge_bumps(layers: Sequence[Layer], bumps: Sequence[Bump]) -> list[Layer]:
    """Return `layers`, of which the last is the readout, widened to add `bumps` to the outputs.

    Each layer is (W, b), shaped (out, in) and (out,). The result has at least two hidden layers.
    Raises PleatnetError if the sides would take more than `MAX_WEIGHTS` weights.
    """
    first, second, *later_layers, (readout, readout_bias) = _ensure_two_hidden_layers(layers)
    # Bumps share identical sides. The proof is fastest if sides are sorted by column.
    side_keys = sorted({_get_side_key(side) for bump in bumps for side in bump.sides})
    side_units = {key: unit for unit, key in enumerate(side_keys)}
    if len(side_units) * (first[0].shape[1] + len(bumps)) > MAX_WEIGHTS:
        raise PleatnetError(
            f"{len(bumps):,} bumps with {len(side_units):,} sides would take over {MAX_WEIGHTS:,} "
            "weights as one chain of layers. Train the net on these rows first."
        )

    first_width = len(first[1])
    first = _pad_layer(first, len(side_units), 0)
    for (column, sign, start), unit in side_units.items():
        first[0][first_width + unit, column], first[1][first_width + unit] = sign, -sign * start

    second_width = len(second[1])
    second = _pad_layer(second, len(bumps), len(side_units))
    second[1][second_width:] = 1
    for neuron, bump in enumerate(bumps, second_width):
        for side in bump.sides:
            second[0][neuron, first_width + side_units[_get_side_key(side)]] = -abs(side.slope)

    labels, label_indices = np.unique([bump.label for bump in bumps], return_inverse=True)
    label_weights = np.zeros((len(labels), len(bumps)))
    label_weights[label_indices, np.arange(len(bumps))] = [bump.lift for bump in bumps]
    hidden_layers = [first, second]
    for layer in later_layers:
        hidden_layers.append(_pad_layer(layer, *label_weights.shape))
        hidden_layers[-1][0][-label_weights.shape[0] :, -label_weights.shape[1] :] = label_weights
        label_weights = np.eye(len(labels))
    return [
        *hidden_layers,
        (
            np.hstack([readout, compute_output_signs(labels, len(readout_bias)).T @ label_weights]),
            readout_bias,
        ),
    ]


def _get_side_key(side: Side) -> tuple[int, int, float]:
    """Return (column, sign of the slope, start). Sides with equal keys share a neuron."""
    return side.column, 1 if side.slope > 0 else -1, side.start


def _pad_layer(layer: Layer, extra_units: int, extra_inputs: int) -> Layer:
    """Return a copy of `layer` with zero rows for `extra_units` and columns for `extra_inputs`."""
    weights, bias = layer
    wider = np.zeros((len(bias) + extra_units, weights.shape[1] + extra_inputs), weights.dtype)
    wider[: len(bias), : weights.shape[1]] = weights
    return wider, np.append(bias, np.zeros(extra_units, bias.dtype))


def _ensure_two_hidden_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Return the same function with two hidden layers or more, as bumps need."""
    *hidden, (weights, bias) = layers
    while len(hidden) < 2:
        output_count, width = weights.shape
        if hidden and width <= 2 * output_count:
            hidden.append((np.eye(width, dtype=bias.dtype), np.zeros(width, bias.dtype)))
        else:  # Pass an output z through as relu(z) - relu(-z).
            hidden.append((np.vstack([weights, -weights]), np.append(bias, -bias)))
            identity = np.eye(output_count, dtype=bias.dtype)
            weights, bias = np.hstack([identity, -identity]), np.zeros_like(bias)
    return [*hidden, (weights, bias)]

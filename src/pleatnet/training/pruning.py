"""Structured pruning: removing a hidden unit while changing the outputs as little as possible."""

import numpy as np

from pleatnet.training.front import Front
from pleatnet.utils.arrays import Floats

_MAX_SAMPLE_POINTS = 4096  # For estimating the covariance of a layer's activations.
_MIN_RELATIVE_INFLUENCE = 1e-3


def propose_pruned_fronts(front: Front, points: Floats) -> list[Front]:
    """Return fronts that each have one hidden unit fewer than `front`.

    The removed unit's activation on `points`, shaped (points, inputs), is regressed on the other
    units of its layer, and the regression is merged into the next layer. Each layer of more than
    two units gives two candidates: those whose residual changes the next layer least.
    """
    activations, candidates = front.compute_activations(points[:_MAX_SAMPLE_POINTS]), []
    for layer_index, hidden in enumerate(activations[1:-1]):
        if hidden.shape[1] <= 2:
            continue
        mean = hidden.mean(axis=0)
        inverse = np.linalg.inv(np.cov(hidden.T) + 1e-9 * (1 + hidden.var()) * np.eye(len(mean)))
        (weights, bias), (next_weights, next_bias) = front.unpack_layers()[
            layer_index : layer_index + 2
        ]
        # The reciprocal of a diagonal entry of the inverse covariance is a residual variance.
        saliency = (next_weights**2).sum(axis=0) / inverse.diagonal()
        for unit in np.argsort(saliency)[:2]:
            remaining = np.arange(len(mean)) != unit
            coefficients = -inverse[unit, remaining] / inverse[unit, unit]
            layers = front.unpack_layers()
            layers[layer_index] = weights[remaining], bias[remaining]
            layers[layer_index + 1] = (
                next_weights[:, remaining] + np.outer(next_weights[:, unit], coefficients),
                next_bias + next_weights[:, unit] * (mean[unit] - coefficients @ mean[remaining]),
            )
            candidates.append(Front.from_layers(layers))
    return candidates


def remove_constant_units(front: Front, points: Floats) -> Front:
    """Return `front` without the hidden units that are nearly constant on `points`.

    Their means are merged into the next layer's biases. Each layer keeps at least one unit.
    """
    layers = front.unpack_layers()
    for index, hidden in enumerate(front.compute_activations(points)[1:-1]):
        (weights, bias), (next_weights, next_bias) = layers[index : index + 2]
        influences = hidden.std(axis=0) * np.abs(next_weights).max(axis=0)
        is_kept = influences >= _MIN_RELATIVE_INFLUENCE * influences.max()
        next_bias = next_bias + next_weights[:, ~is_kept] @ hidden[:, ~is_kept].mean(axis=0)
        layers[index] = weights[is_kept], bias[is_kept]
        layers[index + 1] = next_weights[:, is_kept], next_bias
    return Front.from_layers(layers)

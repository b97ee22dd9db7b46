"""Rounding a layer's weights to integers while changing its outputs as little as possible."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from pleatnet.training.front import Front
from pleatnet.utils.arrays import Floats
from pleatnet.utils.cancellation import raise_if_cancelled

_CHUNK_POINTS = 4096


def round_with_compensation(weights: Floats, factor: Floats, limit: float) -> Floats:
    """Round `weights`, shaped (..., weights), to integers from `-limit` to `limit - 1`.

    They are rounded in order, and the later ones are adjusted to cancel each error, as in GPTQ
    (Frantar and others, 2022). `factor` is the lower Cholesky factor of the inverse of the loss's
    Hessian. If it has fewer columns than rows, the further weights are adjusted but not rounded.
    """
    weights = weights.copy()
    for index in range(factor.shape[1]):
        rounded = np.rint(weights[..., index]).clip(-limit, limit - 1)
        errors = (weights[..., index] - rounded)[..., None]
        weights[..., index:] -= errors * (factor[index:, index] / factor[index, index])
        weights[..., index] = rounded
    return weights


def factor_inverse(hessian: Floats) -> Floats:
    """Return the lower Cholesky factor of the inverse of `hessian`, without forming the inverse."""
    reversed_factor = np.linalg.cholesky(hessian[::-1, ::-1])
    return lapack.dtrtri(reversed_factor, lower=True)[0].T[::-1, ::-1]


def sample_sensitivities(front: Front, points: Floats, rng: Generator) -> list[Floats]:
    """Return a random vector for each point and layer, shaped (points, the layer's units).

    Its expected outer product is the Gauss-Newton Hessian of the point's cross-entropy, with
    respect to the units' sums.
    """
    *hidden_sums, outputs = front.compute_preactivations(points)
    logits = outputs if front.n_outputs > 1 else np.column_stack([outputs, 0 * outputs])
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    noise = np.sqrt(probabilities) * rng.choice([-1, 1], logits.shape)
    vectors: list[Floats] = [
        (noise - probabilities * noise.sum(axis=1, keepdims=True))[:, : front.n_outputs]
    ]
    for sums, (weights, _) in zip(hidden_sums[::-1], front.unpack_layers()[::-1], strict=False):
        vectors.append(vectors[-1] @ weights * (sums > 0))
    return vectors[::-1]


def compute_hessian(sensitivities: list[Floats], inputs: list[Floats]) -> Floats:
    """Return the Gauss-Newton Hessian for some layers' weights, unit by unit and layer by layer.

    For each layer, `sensitivities` is shaped (points, units) and `inputs` (points, inputs).
    """
    hessian: Any = 0.0
    for start in range(0, len(inputs[0]), _CHUNK_POINTS):
        raise_if_cancelled()
        chunk, blocks = slice(start, start + _CHUNK_POINTS), []
        for vectors, values in zip(sensitivities, inputs, strict=True):
            block = vectors[chunk, :, None].astype(np.float32) * values[chunk, None].astype(
                np.float32
            )
            blocks.append(block.reshape(len(block), -1))
        jacobian = np.hstack(blocks)
        hessian += (jacobian.T @ jacobian).astype(np.float64)
    return hessian


def equalise_units(front: Front) -> Front:
    """Return the same function, with each unit's incoming and outgoing weights of similar size.

    A layer can then share one quantisation step.
    """
    layers = front.unpack_layers()
    for (incoming, bias), (outgoing, _) in 3 * list(pairwise(layers)):
        sizes = np.abs(incoming).max(axis=1) + 1e-9, np.abs(outgoing).max(axis=0) + 1e-9
        scale = np.sqrt(sizes[1] / sizes[0])
        incoming *= scale[:, None]
        bias *= scale
        outgoing /= scale
    return Front.from_layers(layers)

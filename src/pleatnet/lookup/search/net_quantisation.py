"""From a trained front to an encoded net leaf.

Layers are rounded in order. Each weight's rounding error is cancelled, as far as the Hessian of the
loss allows, by all weights that are not yet rounded. That saves over a bit for each weight, and
costs O(parameters³). A layer gets the step at which its weights and the corrections together need
the fewest bits, and the layers after it are then trained again. Finally the integer net is
evaluated on every cell, and corrections are solved for its wrong choices.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pleatnet.lookup.encoder import corrections
from pleatnet.lookup.encoder.bits import choose_rice_bits
from pleatnet.lookup.encoder.nets import MAX_SHIFT, ONE, IntegerLayer, IntegerNet, encode_net
from pleatnet.lookup.encoder.nodes import Leaf
from pleatnet.lookup.search.net_profiles import NetProfile
from pleatnet.lookup.search.net_training import NetTask, Sample
from pleatnet.lookup.search.tree import compute_cell_indices
from pleatnet.training.front import Front
from pleatnet.training.pruning import remove_constant_units
from pleatnet.training.quantisation import (
    compute_hessian,
    equalise_units,
    factor_inverse,
    round_with_compensation,
    sample_sensitivities,
)
from pleatnet.utils.arrays import Floats, Ints

_RICE_STEPS = 2.0 ** -np.arange(0.0, 6.1, 0.5)  # Times the weights' root mean square.
_CLIPPING_FACTORS = np.array([0.35, 0.45, 0.55, 0.65, 0.75, 0.87, 1.0, 1.1])
_MAX_RICE_WEIGHT = 512
_RECOVERED_FRACTION = 0.5  # Of a rounding's added loss, by training the later layers.
_ACTIVATION_RMS = ONE / 2  # Biases are then about as large as weights.
_SAMPLE_BATCHES, _HESSIAN_POINTS_PER_PARAMETER = 512, 8
_DAMPING = 30.0  # In nats, for a change as large as the root mean square of the layer's weights.
_RETRAINING_RATE = (0.004, 0.0001)
_CHUNK_CELLS = 1 << 12


class PartialNet(NamedTuple):
    """A front whose first layers are multiples of `layers`."""

    front: Front
    layers: list[IntegerLayer]
    input_step: float  # What 1 is worth in `front`, among the next layer's integer inputs.
    label_order: Ints | None = None  # The label of each logit, once the last layer is rounded.

    @classmethod
    def from_front(cls, task: NetTask, front: Front, rng: Generator) -> PartialNet:
        # Equalising would give a unit that weight decay has switched off an enormous bias.
        front = remove_constant_units(front, task.draw_sample(front, rng).points)
        return cls(equalise_units(front), [], 1 / ONE)


def quantise_next_layer(
    task: NetTask, net: PartialNet, profile: NetProfile, sample_count: float, rng: Generator
) -> PartialNet:
    """Round one more layer, and train the later ones on `sample_count` points."""
    front, index = net.front, len(net.layers)
    views, sample = front.get_layer_views(), task.draw_sample(front, rng, _SAMPLE_BATCHES)
    sensitivities, inputs = _linearise_layers(front, sample, rng)
    to_integer_inputs = _build_input_transform(task, net)
    inputs[index] = inputs[index] @ to_integer_inputs
    matrix: Floats = np.linalg.solve(to_integer_inputs, views[index].T).T
    label_order = None
    if index == len(views) - 1:
        matrix, label_order = _subtract_reference_logit(matrix)
        if front.n_outputs > 1:
            sensitivities[index] = sensitivities[index][:, label_order[:-1]]

    def build_front(parameters: Floats) -> Front:
        """`parameters` replace those of `matrix` and of the later layers."""
        rows = parameters[: matrix.size].reshape(matrix.shape) @ to_integer_inputs.T
        if label_order is not None and front.n_outputs > 1:
            rows = np.vstack([rows, 0 * rows[0]])[label_order.argsort()]
        parts = [*views[:index], rows, parameters[matrix.size :]]
        return Front(front.widths, np.concatenate(parts, axis=None))

    hessian = compute_hessian(sensitivities[index:], inputs[index:])
    weight_bits = profile.net_format.weight_bits
    steps, candidates = _round_at_several_steps([matrix, *views[index + 1 :]], hessian, weight_bits)
    integers = candidates[:, : matrix.size].astype(np.int64)
    fronts = [build_front(parameters) for parameters in steps[:, None] * candidates]
    bits_per_nat = profile.bits_per_nat * (1 - _RECOVERED_FRACTION * (label_order is None))
    costs = bits_per_nat * np.array([sample.compute_loss(candidate) for candidate in fronts])
    if not weight_bits:
        costs += [choose_rice_bits(weights)[1] for weights in integers]
    best = int(costs.argmin())
    front, weights = fronts[best], integers[best].reshape(matrix.shape).T
    sum_step = steps[best] * net.input_step
    if label_order is not None:
        return PartialNet(front, [*net.layers, IntegerLayer(weights)], sum_step, label_order)

    sums = np.maximum(inputs[index] @ weights, 0) / net.input_step
    excess_bits = np.log2(_compute_rms(sums) / _ACTIVATION_RMS)
    shift = int(np.clip(np.rint(excess_bits), 0, MAX_SHIFT))
    layers = [*net.layers, IntegerLayer(weights, shift)]
    frozen_count = sum(layer.weights.size for layer in layers)
    front = task.train(front, sample_count, _RETRAINING_RATE, rng, frozen_count)
    return PartialNet(front, layers, sum_step * 2**shift)


def encode_quantised_net(
    task: NetTask, net: PartialNet, profile: NetProfile, opcode: int
) -> Leaf | None:
    """Solve the corrections of a fully rounded net, and return its leaf if the format holds it."""
    assert net.label_order is not None
    cells, net_format = task.cells, profile.net_format
    integer_net = IntegerNet(task.embedding, net.layers, cells.palette[net.label_order])
    allowed, chunks = cells.allowed[:, net.label_order], []
    for start in range(0, len(cells.offsets), _CHUNK_CELLS):
        offsets = cells.offsets[start : start + _CHUNK_CELLS]
        logits = integer_net.compute_logits(offsets)
        if logits is None:
            return None
        chunk_allowed = allowed[cells.set_indices[start : start + _CHUNK_CELLS]]
        cell_indices = compute_cell_indices(offsets, cells.sizes)
        chunks.append(
            corrections.rank_choices(cell_indices, logits, chunk_allowed, net_format.rank_limit)
        )
    ranks = corrections.concatenate_choices(chunks)
    solution = corrections.solve_corrections(ranks, len(cells.palette), net_format)
    return None if solution is None else encode_net(integer_net, solution, net_format, opcode)


def _build_input_transform(task: NetTask, net: PartialNet) -> Floats:
    """Return the matrix from the next layer's inputs in the front to those of the integer layer.

    The front's are standardised and followed by a 1. The integer layer reads its constant input
    first, and features that are not standardised.
    """
    input_count = net.front.widths[len(net.layers)]
    transform = np.eye(input_count + 1, k=1)
    transform[-1, 0] = ONE * net.input_step
    if not net.layers:
        transform[:-1, 1:] *= task.spread
        transform[-1, 1:] = task.centre
    return transform


def _subtract_reference_logit(matrix: Floats) -> tuple[Floats, Ints]:
    """Return the last layer's rows less the one that leaves them smallest, and the labels' order.

    That row's logit is then the constant 0, which comes last.
    """
    if len(matrix) == 1:
        return matrix, np.array([1, 0])
    reference = np.abs(matrix[:, None] - matrix).sum(axis=(1, 2)).argmin()
    others = np.delete(np.arange(len(matrix)), reference)
    return matrix[others] - matrix[reference], np.append(others, reference)


def _linearise_layers(
    front: Front, sample: Sample, rng: Generator
) -> tuple[list[Floats], list[Floats]]:
    """Return each layer's sensitivities, and its inputs followed by a 1, on informative points.

    Points are drawn in proportion to their curvature, which is negligible far from a boundary.
    """
    sensitivities = sample_sensitivities(front, sample.points, rng)
    curvatures = sample.weights * (sensitivities[-1] ** 2).sum(axis=1) + 1e-30
    max_count = _HESSIAN_POINTS_PER_PARAMETER * len(front.parameters) + 1000
    rates = np.minimum(max_count * curvatures / curvatures.sum(), 1)
    is_drawn = rng.random(len(rates)) < rates
    scales = np.sqrt(sample.weights[is_drawn] / rates[is_drawn])[:, None]
    activations = front.compute_activations(sample.points[is_drawn])[:-1]
    inputs = [np.column_stack([values, np.ones(len(values))]) for values in activations]
    return [vectors[is_drawn] * scales for vectors in sensitivities], inputs


def _round_at_several_steps(
    matrices: list[Floats], hessian: Floats, weight_bits: int
) -> tuple[Floats, Floats]:
    """Return candidate steps, and all `matrices` in units of each, shaped (steps, parameters).

    The first matrix becomes integers. The others are adjusted to cancel its errors.
    """
    count = matrices[0].size
    if weight_bits:
        limit = 1 << weight_bits - 1
        steps = (np.abs(matrices[0]).max() + 1e-9) / (limit - 0.5) * _CLIPPING_FACTORS
    else:
        limit, steps = _MAX_RICE_WEIGHT, _compute_rms(matrices[0]) * _RICE_STEPS
    # The damping keeps each adjustment small beside its layer's weights, where the Hessian holds.
    scales = np.concatenate([np.full(matrix.size, _compute_rms(matrix)) for matrix in matrices])
    hessian = hessian + np.diag(_DAMPING / scales**2 + 1e-5 * hessian.diagonal())
    # The most sensitive weights go first, while the most others are free to make up for them.
    order = np.append(np.argsort(-hessian.diagonal()[:count]), np.arange(count, len(hessian)))
    factor = factor_inverse(hessian[np.ix_(order, order)])[:, :count]
    parameters = np.concatenate(matrices, axis=None)[order]
    rounded = round_with_compensation(parameters / steps[:, None], factor, limit)
    return steps, rounded[:, order.argsort()]


def _compute_rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) + 1e-9

"""Initial width-2 fronts, and transformations that add, remove or adjust a front's layers.

`points` is shaped (points, inputs), and `label` is (points,). No function modifies its arguments.
"""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.tails import find_run_starts
from pleatnet.geometry import fold
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats

_FREQUENCY_STARTS, _ASCENT_STEPS, _MAX_FOURIER_POINTS = 24, 40, 4096
_MAX_FOLD_CANDIDATES = 16


def initialise_narrow_front(
    n_inputs: int, depth: int, direction: Floats | None, rng: Generator
) -> Front:
    """Return a random width-2 front whose first unit is close to `direction`, if one is given."""
    weights = rng.normal(size=(2, n_inputs)) / np.sqrt(n_inputs)
    if direction is not None:
        weights[0] = direction / (np.linalg.norm(direction) or 1) + 0.3 * weights[0]
    layers = [(weights, rng.normal(0.5, 0.5, 2))]
    layers += [
        (np.eye(2) + rng.normal(0, 0.7, (2, 2)), rng.normal(0.3, 0.5, 2)) for _ in range(1, depth)
    ]
    return Front.from_layers([*layers, (np.array([[1, rng.normal(0, 0.5)]]), np.zeros(1))])


def find_always_active_units(front: Front, points: Floats) -> Bools:
    """Return a mask, shaped (hidden units,), of the units that are positive on every point."""
    hidden = front.compute_activations(points)[1:-1]
    return np.concatenate([np.zeros(0, bool), *(values.min(axis=0) > 0 for values in hidden)])


def activate_linear_units(front: Front, linear_units: Bools, points: Floats) -> Front:
    """Raise the biases of `linear_units`, trained without a ReLU, until they are always active.

    The next layer cancels the shift. A layer with such a unit cannot map rows of both labels to the
    origin.
    """
    layers, values, start = front.unpack_layers(), points, 0
    for (weights, bias), (next_weights, next_bias) in pairwise(layers):
        sums = values @ weights.T + bias
        shift = (0.1 * sums.std(axis=0) - sums.min(axis=0)) * linear_units[
            start : start + len(bias)
        ]
        bias += shift
        next_bias -= next_weights @ shift
        values, start = np.maximum(sums + shift, 0), start + len(bias)
    return Front.from_layers(layers)


def insert_layer(front: Front, points: Floats, rng: Generator) -> Front:
    """Insert a width-2 layer that is the identity, except that one ReLU clips 2-40% of points."""
    layers = front.unpack_layers()
    layer_index = rng.integers(1, len(layers))
    values = front.compute_activations(points)[layer_index]
    variances, axes = np.linalg.eigh(np.cov(values.T))
    angle = rng.uniform(0, 2 * np.pi) + np.array([0, rng.uniform(0.15, 0.85) * np.pi])
    directions = np.column_stack([np.cos(angle), np.sin(angle)])
    weights = directions @ (axes / np.sqrt(np.abs(variances) + 1e-3)).T
    sums = values @ weights.T
    bias = np.array([0.1 - sums[:, 0].min(), -np.quantile(sums[:, 1], rng.uniform(0.02, 0.4))])
    next_weights = layers[layer_index][0] @ np.linalg.inv(weights)
    layers[layer_index : layer_index + 1] = [
        (weights, bias),
        (next_weights, layers[layer_index][1] - next_weights @ bias),
    ]
    return Front.from_layers(layers)


def remove_layer(front: Front, points: Floats, layer_index: int) -> Front:
    """Replace hidden layer `layer_index`, at least 1, by its least-squares affine approximation."""
    layers, values = front.unpack_layers(), front.compute_activations(points)
    inputs = np.column_stack([values[layer_index], np.ones(len(points))])
    affine_fit = np.linalg.lstsq(inputs, values[layer_index + 1])[0].T
    weights, bias = layers[layer_index + 1]
    layers[layer_index : layer_index + 2] = [
        (weights @ affine_fit[:, :-1], bias + weights @ affine_fit[:, -1])
    ]
    return Front.from_layers(layers)


def propose_folds(front: Front, points: Floats, label: Bools) -> list[Front]:
    """Return fronts that fold the score about each middle run, halving a regular pattern's cuts."""
    scores = front.compute_scores(points)
    order = np.argsort(scores)
    scores, starts = scores[order], find_run_starts(label[order])[1:]
    cuts = scores[starts - 1] / 2 + scores[starts] / 2
    first = max(0, (len(cuts) - _MAX_FOLD_CANDIDATES) // 2)
    centres = (cuts[:-1] / 2 + cuts[1:] / 2)[first : first + _MAX_FOLD_CANDIDATES]
    *hidden, (readout, offset) = front.unpack_layers()
    sum_layer = np.ones((1, 2)), np.zeros(1)
    return [
        Front.from_layers([*hidden, fold(centre - offset[0], readout[0]), sum_layer])
        for centre in centres
    ]


def find_periodic_directions(points: Floats, label: Bools, rng: Generator) -> list[Front]:
    """Return three linear fronts along which the labels repeat, as in stripes, XOR and parity.

    Such labels give a classification loss no useful gradient. Their directions are peaks of the
    labels' Fourier transform, which is smooth, so gradient ascent on it finds them.
    """
    points, label = points[:_MAX_FOURIER_POINTS].astype(np.float32), label[:_MAX_FOURIER_POINTS]
    signs = (label - label.mean()).astype(np.float32)
    n_inputs = points.shape[1]
    frequencies = np.geomspace(0.5, 1.5 + 12 / n_inputs**2, _FREQUENCY_STARTS)
    directions = rng.uniform(-1, 1, (n_inputs, _FREQUENCY_STARTS)) * frequencies
    for step_size in np.geomspace(0.5, 0.002, _ASCENT_STEPS):
        phases = points @ directions.astype(np.float32)
        cosines, sines = np.cos(phases), np.sin(phases)
        real, imaginary = signs @ cosines, signs @ sines
        gradient = points.T @ (signs[:, None] * (cosines * imaginary - sines * real))
        directions += step_size * gradient / (np.linalg.norm(gradient, axis=0) + 1e-12)
    amplitude = np.round(np.hypot(real, imaginary) / len(label), 3)
    # At equal amplitude, the lowest frequency makes the fewest cuts.
    best = np.lexsort((np.linalg.norm(directions, axis=0), -amplitude))[:3]
    return [Front.from_direction(directions[:, index]) for index in best]


def fit_frequency_and_phase(front: Front, points: Floats, label: Bools) -> Front:
    """Rescale and shift the score so that the labels best follow the sign of sin(π score)."""
    scores = front.compute_scores(points[:_MAX_FOURIER_POINTS])
    frequencies = np.linspace(0.5, 8, 32) / (scores.std() or 1)
    signs = label[:_MAX_FOURIER_POINTS] - label[:_MAX_FOURIER_POINTS].mean()
    phases = np.outer(scores, frequencies).astype(np.float32)
    real, imaginary = signs @ np.cos(phases), signs @ np.sin(phases)
    best = np.argmax(np.hypot(real, imaginary))
    return front.rescale_score(
        frequencies[best] / np.pi, np.arctan2(real[best], imaginary[best]) / np.pi
    )


def fit_threshold(front: Front, points: Floats, label: Bools) -> Front:
    """Shift the score, and negate it if necessary, so that its sign best predicts `label`."""
    scores = front.compute_scores(points)
    order = np.argsort(scores)
    balance = np.cumsum(np.where(label[order], 1, -1))
    balance = balance[:-1] - balance[-1] / 2
    cut_index = np.argmax(np.abs(balance))
    cut, sign = scores[order[cut_index : cut_index + 2]].mean(), -1 if balance[cut_index] > 0 else 1
    return front.rescale_score(sign, float(-sign * cut))

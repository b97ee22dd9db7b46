"""Rounding a front to integer parameters, one layer at a time.

A layer has one quantisation step, which passes into the next layer's weights. The integer front
therefore needs no shift or division, and is itself an exact ReLU net.

`PartlyRoundedFront.propose_next_layers` rounds the first remaining layer at several precisions. The
caller chooses one, and may train the later layers to compensate. Each layer gets an equal share of
the remaining `SUM_BITS`, so that no sum overflows for any input in range.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.packing import Field
from pleatnet.network import Network
from pleatnet.training.front import Front
from pleatnet.training.quantisation import equalise_units, factor_inverse, round_with_compensation
from pleatnet.utils.arrays import Floats, Ints, Layer

SUM_BITS = 50  # The maximum width of the front's sums, so that float64 computes them exactly.
_SAMPLE_POINTS = 4096
_MIN_WEIGHT_BITS, _MAX_WEIGHT_BITS = 2, 16
_CLIP_RATIOS = (0.45, 0.6, 0.8, 1)  # The clipping limit, relative to the largest weight.
_DAMPING = 1e-3


class InputScaling(NamedTuple):
    """Training sees the inputs as `((x - ranges[:, 0]) * factors - centre) * step`."""

    ranges: Ints  # Shaped (inputs, 2).
    factors: Floats  # Powers of two that give all inputs a similar span, shaped (inputs,).
    centre: Floats  # Shaped (inputs,).
    step: float

    @classmethod
    def from_points(cls, points: Floats, ranges: Ints) -> InputScaling:
        """Return a scaling that gives `points` a mean of 0 and a mean variance of 1."""
        spans = np.maximum(np.ptp(points, axis=0), 1)
        factors = np.minimum(spans.max() / spans, 2.0**32 / np.abs(ranges).max(axis=1).clip(1))
        factors = 2 ** np.floor(np.log2(factors))
        sample = (_sample_points(points) - ranges[:, 0]) * factors
        return cls(ranges, factors, sample.mean(axis=0), (sample.var(axis=0).mean() or 1) ** -0.5)

    @property
    def max_inputs(self) -> Floats:
        """The largest `(x - ranges[:, 0]) * factors`, which is the first integer layer's input."""
        return np.diff(self.ranges)[:, 0] * self.factors

    def standardise_points(self, points: Floats) -> Floats:
        """Map `points`, shaped (points, inputs), to the inputs that training sees."""
        standardised = np.subtract(points, self.ranges[:, 0] + self.centre / self.factors)
        standardised *= self.factors * self.step
        return standardised


class PartlyRoundedFront(NamedTuple):
    """A front on standardised inputs, whose first layers are multiples of `integer_layers`."""

    front: Front
    scaling: InputScaling
    integer_layers: list[Layer]
    step: float  # The value in `front` of an output of 1 from the last integer layer.
    max_outputs: Floats  # Upper bounds on that layer's outputs, shaped (units,).
    n_bits: int  # What the header stores for the ranges and the integer layers.

    @classmethod
    def from_front(cls, front: Front, scaling: InputScaling) -> PartlyRoundedFront:
        """Return `front` with no layer rounded yet."""
        arrays = scaling.ranges[:, 0], np.diff(scaling.ranges), scaling.factors
        n_bits = sum(Field.from_values(array).n_bits for array in arrays)
        return cls(equalise_units(front), scaling, [], scaling.step, scaling.max_inputs, n_bits)

    @property
    def n_unrounded(self) -> int:
        """The number of parameters still to be rounded. They are the front's last."""
        n_rounded = sum(weights.size + bias.size for weights, bias in self.integer_layers)
        return len(self.front.parameters) - n_rounded

    def to_network(self) -> Network:
        """Return the integer front, on the original inputs. Every layer must be rounded."""
        (weights, bias), *later_layers = self.integer_layers
        weights = weights * self.scaling.factors
        *hidden, output = [(weights, bias - weights @ self.scaling.ranges[:, 0]), *later_layers]
        return Network(hidden, output)

    def propose_next_layers(self, points: Floats) -> Iterator[PartlyRoundedFront]:
        """Yield roundings of the next layer, from the coarsest to the finest that cannot overflow.

        Each keeps the layer's outputs close on `points`: standardised, shaped (points, inputs).
        """
        # Express the layer in terms of its integer inputs.
        layers, depth = self.front.unpack_layers(), len(self.integer_layers)
        centre = self.scaling.centre * self.step if depth == 0 else np.zeros(len(self.max_outputs))
        inputs = (self.front.compute_activations(points)[depth] + centre) / self.step
        weights, bias = layers[depth]
        if depth + 1 == len(layers) and len(bias) > 1:  # A term in all logits changes no answer.
            weights = weights - (weights.max(axis=0) + weights.min(axis=0)) / 2
        weights, bias = weights * self.step, bias - weights @ centre

        mean, covariance = inputs.mean(axis=0), np.atleast_2d(np.cov(inputs.T, ddof=0))
        deviation = np.sqrt(covariance.diagonal().mean() + 1)
        factor = factor_inverse(covariance / deviation**2 + _DAMPING * np.eye(len(mean)))
        bias_step = 2 ** max(0, int(np.log2(deviation)) - 1)  # A bias's lower bits are noise.
        input_bits = np.log2(self.max_outputs.max() + 1)
        max_sum = 2 ** (input_bits + (SUM_BITS - input_bits) / (len(layers) - depth))
        # Python evaluates the first layer on the inputs themselves, not on their offsets.
        max_raw_inputs = np.abs(self.scaling.ranges).max(axis=1) * self.scaling.factors

        for bits, ratio in product(range(_MIN_WEIGHT_BITS, _MAX_WEIGHT_BITS + 1), _CLIP_RATIOS):
            step = (np.abs(weights).max() or 1) * ratio / (2 ** (bits - 1) - 0.5)
            integer_weights = round_with_compensation(weights / step, factor, 2 ** (bits - 1))
            ideal_bias = (bias + weights @ mean) / step - integer_weights @ mean
            integer_bias = np.rint(ideal_bias / bias_step) * bias_step
            magnitudes = np.abs(integer_weights)
            overflows = (magnitudes @ self.max_outputs + np.abs(integer_bias)).max() > max_sum
            is_inexact = depth == 0 and (magnitudes @ max_raw_inputs).max() > 2**SUM_BITS
            if bits > _MIN_WEIGHT_BITS and (overflows or is_inexact):
                continue
            rounded_weights = integer_weights * step / self.step
            layers[depth] = rounded_weights, integer_bias * step + rounded_weights @ centre
            max_sums = np.maximum(integer_weights, 0) @ self.max_outputs + integer_bias
            weight_bits = Field.from_values(integer_weights, use_step=False).n_bits
            yield PartlyRoundedFront(
                Front.from_layers(layers),
                self.scaling,
                [*self.integer_layers, (integer_weights, integer_bias)],
                step,
                np.maximum(max_sums, 1),
                self.n_bits + weight_bits + Field.from_values(integer_bias).n_bits,
            )


def round_front(front: Network, points: Floats, ranges: Ints) -> Network:
    """Return `front` with the finest integer parameters whose sums are exact within `ranges`.

    It gives nearly the same answers on `points`, which is shaped (points, inputs).
    """
    scaling = InputScaling.from_points(points, ranges)
    (weights, bias), *later_layers = [*front.layers, front.readout]
    bias = bias + weights @ (ranges[:, 0] + scaling.centre / scaling.factors)
    first_layer = weights / (scaling.factors * scaling.step), bias
    rounded = PartlyRoundedFront.from_front(
        Front.from_layers([first_layer, *later_layers]), scaling
    )
    sample = scaling.standardise_points(_sample_points(points))
    while rounded.n_unrounded:
        *_, rounded = rounded.propose_next_layers(sample)
    return rounded.to_network()


def _sample_points(points: Floats) -> Floats:
    """Return at most `_SAMPLE_POINTS` evenly spaced rows of `points`."""
    return points[:: 1 + len(points) // _SAMPLE_POINTS]

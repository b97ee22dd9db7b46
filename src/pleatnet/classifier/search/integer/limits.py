"""How large integer weights may be before int32 overflows or float32 rounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer

# Exceeds float32's error in a sum, relative to the sum of its terms' magnitudes.
_RELATIVE_ERROR_BOUND = 1e-4


@dataclass(frozen=True)
class ArithmeticLimits:
    """The range in which an arithmetic is exact: no unit's magnitude may exceed `max_magnitude`."""

    max_magnitude: float
    # Returns an array per layer, shaped (units,), which scales with the layer's weights.
    compute_magnitudes: Callable[[list[Layer]], list[Floats]]
    initial_magnitude: float  # The magnitude at which the search for integer weights starts.

    def allows_layers(self, layers: list[Layer]) -> bool:
        return all(
            magnitude.max() <= self.max_magnitude for magnitude in self.compute_magnitudes(layers)
        )


def build_int32_limits(ranges: Ints) -> ArithmeticLimits:
    """Limit every sum on any input within `ranges`, shaped (columns, 2), from their lower ends."""

    def compute_magnitudes(layers: list[Layer]) -> list[Floats]:
        magnitudes, low, span = [], 1.0 * ranges[:, 0], 1.0 * np.diff(ranges)[:, 0]
        for weights, bias in layers:
            start = weights @ low + bias
            upper, lower = start + weights.clip(0) @ span, start + weights.clip(None, 0) @ span
            magnitudes.append(np.max([upper, -lower, upper - lower], axis=0))
            low, span = np.zeros(len(bias)), upper.clip(0)
        return magnitudes

    return ArithmeticLimits(2**31 - 1, compute_magnitudes, initial_magnitude=4)


def build_float32_limits(points: Floats, label: Bools) -> ArithmeticLimits:
    """Limit every partial sum on the `points` near or between the cuts, and the tail's span."""

    def compute_magnitudes(layers: list[Layer]) -> list[Floats]:
        scores = Front.from_layers(layers).compute_scores(points)
        order = np.argsort(scores)
        changes = np.flatnonzero(np.diff(label[order]))
        first_cut, last_cut = (
            scores[order[[changes[0] + 1, changes[-1]]]] if len(changes) else (0, 0)
        )
        # Rounding cannot carry a point that is far beyond the cuts across one.
        distance = np.abs(scores - (first_cut + last_cut) / 2) - abs(last_cut - first_cut) / 2
        near = distance <= _RELATIVE_ERROR_BOUND * (
            np.abs(points) @ np.abs(layers[0][0]).sum(axis=0)
        )
        magnitudes, values = [], points[near] if near.any() else points
        for depth, (weights, bias) in enumerate(layers, 1):
            total, absolute_sum = values @ weights.T, np.abs(values) @ np.abs(weights.T)
            # Nor can it activate a unit that is far below zero.
            may_be_active = (total + bias >= -_RELATIVE_ERROR_BOUND * absolute_sum) | (
                depth == len(layers)
            )
            positive_sum, negative_sum = ((absolute_sum + side * total) / 2 for side in (1, -1))
            positive_sum, negative_sum = (
                positive_sum.max(0, initial=0, where=may_be_active),
                negative_sum.max(0, initial=0, where=may_be_active),
            )
            magnitudes.append(
                np.maximum(positive_sum + bias.clip(0), negative_sum - bias.clip(None, 0))
            )
            values = np.maximum(total + bias, 0)
        # A tail counts from its first cut, instead of from the bias.
        shift, span = bias - first_cut, 1.06 * (last_cut - first_cut)
        magnitudes[-1] = np.max(
            [
                magnitudes[-1],
                positive_sum + shift.clip(0),
                negative_sum - shift.clip(None, 0),
                [span],
            ],
            0,
        )
        return magnitudes

    return ArithmeticLimits(2**24, compute_magnitudes, initial_magnitude=2**20)

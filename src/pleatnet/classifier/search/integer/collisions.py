"""Finding and repairing collisions: points of different labels with the same integer score."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.search.integer.limits import ArithmeticLimits
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer

_COLLISION_COST = 25  # In cuts.


class LabelOrdering(NamedTuple):
    """The cuts and collisions of the labels, sorted by integer score."""

    cuts: int
    collisions: int  # The minority label's point count, summed over the shared scores.
    pairs: Ints  # Shaped (shared scores, 2): the indices of two points of different labels.

    @classmethod
    def from_scores(cls, scores: Floats, label: Bools) -> LabelOrdering:
        index_bits = len(label).bit_length()
        # Pack (score, label, point index) into one integer, so that one sort orders all three.
        keys = np.sort((2 * scores.astype(np.int64) + label) << index_bits | np.arange(len(label)))
        score_labels = keys >> index_bits
        changes = score_labels[1:] ^ score_labels[:-1]
        boundaries = np.flatnonzero(changes == 1)
        pairs = np.column_stack([keys[boundaries], keys[boundaries + 1]]) & ((1 << index_bits) - 1)
        first, end = score_labels.searchsorted(
            [score_labels[boundaries], score_labels[boundaries] + 2]
        )
        collisions = np.minimum(boundaries + 1 - first, end - boundaries - 1).sum()
        return cls(int(np.count_nonzero(changes & 1)), int(collisions), pairs)

    @property
    def cost(self) -> float:
        return self.cuts + _COLLISION_COST * self.collisions


def repair_collisions(
    layers: list[Layer],
    points: Floats,
    label: Bools,
    limits: ArithmeticLimits,
    max_stalled_steps: int,
    rng: Generator,
) -> tuple[list[Layer], LabelOrdering]:
    """Return the layers with the fewest collisions found within `limits`, and their ordering.

    This anneals the first layer. Each step picks a colliding pair, and adds a small integer to a
    weight on a column in which the pair differs, preferring columns of low variance.
    """
    (weights, bias), *rest = layers
    sums, later_layers = points @ weights.T + bias, Front.from_layers(rest) if rest else None
    centre, inverse_spread = np.rint(points.mean(axis=0)), 1 / (points.std(axis=0) + 0.1)

    def compute_ordering(first_sums: Floats) -> LabelOrdering:
        return LabelOrdering.from_scores(
            later_layers.compute_scores(np.maximum(first_sums, 0))
            if later_layers
            else first_sums[:, 0],
            label,
        )

    weights, bias, ordering = weights.copy(), bias.copy(), compute_ordering(sums)
    best_layers, best, stalled = layers, ordering, 0
    # The more collisions remain, the less likely further steps are to remove them all.
    while best.collisions and stalled < max_stalled_steps / min(best.collisions, 4) ** 2:
        stalled += 1
        first_point, second_point = ordering.pairs[rng.integers(len(ordering.pairs))]
        cumulative_weights = np.cumsum(
            inverse_spread * (points[first_point] != points[second_point])
        )
        column, unit = (
            cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1]),
            rng.integers(len(bias)),
        )
        step = (-1) ** rng.integers(2) * np.floor(4 ** rng.random())
        new_sums = sums.copy()
        new_sums[:, unit] += step * (points[:, column] - centre[column])
        new_ordering = compute_ordering(new_sums)
        if (
            new_ordering.collisions
            and new_ordering.cost > ordering.cost + _COLLISION_COST / 3 * rng.exponential()
        ):
            continue
        weights[unit, column] += step
        bias[unit] -= step * centre[column]
        sums, ordering = new_sums, new_ordering
        if ordering.collisions >= best.collisions:
            continue
        if limits.allows_layers([(weights, bias), *rest]):
            best_layers, best, stalled = [(weights.copy(), bias.copy()), *rest], ordering, 0
        else:
            weights, bias = (array.copy() for array in best_layers[0])
            sums, ordering = points @ weights.T + bias, best
    return best_layers, best

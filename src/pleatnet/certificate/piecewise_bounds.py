"""Piecewise linear bounds on layers that depend on a single score, over an interval of that score.

Inputs: an interval of the score for each box, and the stages that follow. The interval is divided
into *pieces*. On each piece, every unit lies between a lower and an upper line in the score, for
any rounding. A line is stored as its values at the piece's two ends.

1. A layer's weights map lines to lines, which are then widened by the layer's rounding error.
2. Before each ReLU, a piece is split wherever a line crosses 0, so the ReLU loses almost nothing.
3. Chains of pleats and deep stacks are bounded on each piece by their own methods.

Unlike intervals, lines let a tail's large terms cancel as they do in the net. The cost for each box
is a few interval passes for each piece, of which there are at most `MAX_PIECES_PER_BOX`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from pleatnet.certificate.dense_layers import Bounds, Dense
from pleatnet.certificate.intervals import Stage
from pleatnet.certificate.pleats import PleatChain
from pleatnet.certificate.rounding import FLOAT64_ROUNDOFF, FLOAT64_UNDERFLOW_ERROR
from pleatnet.utils.arrays import Floats, Ints

MAX_PIECES_PER_BOX = 64  # Beyond this, pieces are not split: the bounds are looser but still sound.
_PARTS_PER_PIECE = 4  # Before a deep stack, so that a fold loosens only the part that contains it.
_SEPARATE_LAYER_COUNT = (
    3  # The leading layers of a deep stack, which may include a layer of rank one.
)


def split_stages(stages: Sequence[Stage]) -> Iterator[Stage]:
    """Yield `stages` as single layers, except for chains and all but the start of each deep stack.

    A chain treats its inputs r and p as independent intervals, which is loose where a falling line
    cancels r with p. So a chain's first layer is yielded separately if its weight on p is negative.
    """
    for stage in stages:
        if isinstance(stage, Dense):
            n_separate = _SEPARATE_LAYER_COUNT if stage.is_deep else stage.depth
            yield from (stage[index : index + 1] for index in range(n_separate))
            if stage.is_deep:
                yield stage[n_separate:]
        elif stage.entry[1] < 0:
            yield Dense(stage.weights[:1], stage.biases[:1], stage.arithmetic)
            remaining = stage.weights[1:], stage.biases[1:], stage.arithmetic
            yield PleatChain(*remaining) if len(stage.biases) > 2 else stage.exit_layer
        else:
            yield stage


class RankOne(NamedTuple):
    """A single layer whose weights are ``outer(gains, score_weights)``, up to rounding."""

    layer: Dense
    score_weights: Floats  # Shaped (inputs,).
    gains: Floats  # Shaped (units,).
    residual: Floats  # Bounds each weight's difference from that product; shaped (units, inputs).

    @classmethod
    def from_layer(cls, layer: Dense) -> Self | None:
        """Factorise `layer`; return None if it has no ReLU or its rank exceeds one."""
        weights = layer.columns[0].T
        unit, column = np.unravel_index(np.abs(weights).argmax(), weights.shape)
        score_weights = weights[unit]
        gains = weights[:, column] / (score_weights[column] or 1.0)
        residual = np.abs(weights - np.outer(gains, score_weights))
        if layer.linear or not (residual <= 4 * layer.arithmetic.roundoff * np.abs(weights)).all():
            return None
        is_rounded = ~np.isin(gains, (-1, 0, 1))[:, None]
        return cls(
            layer,
            score_weights,
            gains,
            2 * residual + is_rounded * 4 * FLOAT64_ROUNDOFF * np.abs(weights),
        )


class Pieces(NamedTuple):
    """Lines that enclose a layer's units: any evaluation on a box is within one of its pieces."""

    low: Floats  # Shaped (2 ends, pieces, units).
    high: Floats
    box_indices: Ints  # Shaped (pieces,), ascending. Every box has at least one piece.

    @classmethod
    def from_intervals(cls, bounds: Bounds, box_indices: Ints) -> Pieces:
        """Return constant lines, from `bounds` that are each shaped (pieces, units)."""
        return cls(np.stack([bounds[0]] * 2), np.stack([bounds[1]] * 2), box_indices)

    @classmethod
    def from_rank_one(
        cls, rank_one: RankOne, score: Bounds, inputs: Bounds, box_indices: Ints
    ) -> Pieces:
        """Enclose the units of `rank_one` after their ReLU.

        `score` bounds its exact score, with arrays shaped (pieces,). `inputs` bounds its inputs,
        with arrays shaped (pieces, inputs), and determines only the rounding error.
        """
        input_magnitudes = np.maximum(-inputs[0], inputs[1])
        error = rank_one.layer.bound_sums(*inputs)[2] + input_magnitudes @ rank_one.residual.T
        scaled, bias = np.stack(score)[:, :, None] * rank_one.gains, rank_one.layer.biases[0]
        error = (
            error
            + 4 * FLOAT64_ROUNDOFF * (np.abs(scaled) + np.abs(bias) + error)
            + FLOAT64_UNDERFLOW_ERROR
        )
        return cls(scaled + bias - error, scaled + bias + error, box_indices).apply_relu()

    def compute_hull(self) -> Bounds:
        """Return each unit's interval on each piece, as two arrays shaped (pieces, units)."""
        return np.minimum(*self.low), np.maximum(*self.high)

    def apply_stage(self, layer: Stage) -> Pieces:
        """Apply a single layer, a chain or, by intervals on short pieces, a deep stack."""
        if isinstance(layer, PleatChain):
            return self._apply_chain(layer)
        if layer.depth > 1:
            piece = np.repeat(np.arange(len(self.box_indices)), _PARTS_PER_PIECE - 1)
            parts = self._split_at_fractions(
                piece, np.resize(np.arange(1, _PARTS_PER_PIECE) / _PARTS_PER_PIECE, len(piece))
            )
            low, high = parts.compute_hull()
            return Pieces.from_intervals(layer(np.maximum(low, 0), high), parts.box_indices)
        error = layer.bound_sums(*self.compute_hull())[2]
        lower, upper = layer.compute_extremes(np.concatenate(self.low), np.concatenate(self.high))
        shape = 2, *error.shape
        sums = Pieces(lower.reshape(shape) - error, upper.reshape(shape) + error, self.box_indices)
        return sums if layer.linear else sums.apply_relu()

    def _apply_chain(self, chain: PleatChain) -> Pieces:
        """Apply a chain and its exit layer, which may have rank one."""
        low, high = self.compute_hull()
        low = np.maximum(low, 0)
        if (rank_one := RankOne.from_layer(chain.exit_layer)) is None:
            return Pieces.from_intervals(chain(low, high), self.box_indices)
        score_unit = float(rank_one.score_weights[0]), float(rank_one.score_weights[1]), 0.0
        lower, upper = chain.bound_units(low, high, score_unit, score_unit, -np.inf)
        inputs = chain.bound_units(low, high, (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), 0.0)
        return Pieces.from_rank_one(rank_one, (lower[:, 0], upper[:, 0]), inputs, self.box_indices)

    def bound_below(self, coefficients: Floats) -> Floats:
        """Return lower bounds on ``coefficients[box, k] @ units``, shaped (boxes, k).

        Each coefficient vector has at most two nonzero entries, which are 1 or -1.
        """
        coefficients = coefficients[self.box_indices]
        ends = np.vecdot(np.maximum(coefficients, 0), self.low[:, :, None])
        ends += np.vecdot(np.minimum(coefficients, 0), self.high[:, :, None])
        lower_bounds = self.reduce_per_box(np.minimum, ends)
        return lower_bounds - 2 * FLOAT64_ROUNDOFF * np.abs(lower_bounds)

    def reduce_per_box(self, extremum: np.ufunc, ends: Floats) -> Floats:
        """Reduce `ends`, shaped (2, pieces, k), to (boxes, k) with np.minimum or np.maximum."""
        return extremum.reduceat(
            extremum(*ends), np.flatnonzero(np.diff(self.box_indices, prepend=-1))
        )

    def apply_relu(self) -> Pieces:
        """Apply the ReLU. It is convex, so its chord between the ends is an upper bound."""
        low, high, box_indices = self._split_at_zeros()
        return Pieces(np.where(low[0] + low[1] < 0, 0.0, low), np.maximum(high, 0), box_indices)

    def _split_at_zeros(self) -> Pieces:
        """Split each piece wherever one of its lines crosses 0."""
        crossings = []
        for left, right in (self.low, self.high):
            indices = np.nonzero(np.sign(left) * np.sign(right) < 0)
            crossings.append((indices[0], left[indices] / (left[indices] - right[indices])))
        return self._split_at_fractions(*map(np.concatenate, zip(*crossings, strict=True)))

    def _split_at_fractions(self, piece: Ints, start: Floats) -> Pieces:
        """Split the piece with index ``piece[i]`` at the fraction ``start[i]`` of its length.

        A box that would exceed `MAX_PIECES_PER_BOX` is not split.
        """
        exceeds_limit = (
            np.bincount(np.append(self.box_indices[piece], self.box_indices)) > MAX_PIECES_PER_BOX
        )
        is_valid = ~exceeds_limit[self.box_indices[piece]] & (start < 1)
        if not is_valid.any():
            return self
        piece = np.append(np.arange(len(self.box_indices)), piece[is_valid])
        start = np.append(np.zeros(len(self.box_indices)), start[is_valid])
        order = np.lexsort((start, piece))
        piece, start = piece[order], start[order]
        stop = np.where(np.diff(piece, append=-1) == 0, np.roll(start, -1), 1.0)
        piece, fractions = piece[start < stop], np.stack([start, stop])[:, start < stop, None]

        def interpolate_ends(ends: Floats, direction: int) -> Floats:
            left, right = (1 - fractions) * ends[0, piece], fractions * ends[1, piece]
            error = 8 * FLOAT64_ROUNDOFF * (np.abs(left) + np.abs(right)) + FLOAT64_UNDERFLOW_ERROR
            return left + right + direction * error * ((fractions > 0) & (fractions < 1))

        return Pieces(
            interpolate_ends(self.low, -1), interpolate_ends(self.high, 1), self.box_indices[piece]
        )

"""Training one net leaf in floating point: the jobs that train and prune it, and estimate its size.

A leaf costs the bits of its weights plus those of its corrections, and the second is nearly
proportional to its cross-entropy. A cell that allows several labels is trained towards the one that
the net ranks highest, which is chosen again before each round.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pleatnet.lookup.encoder.nets import ONE, Embedding
from pleatnet.lookup.search.leaf_cells import LeafCells
from pleatnet.training.backprop import BATCH_SIZE
from pleatnet.training.front import Front
from pleatnet.training.pruning import propose_pruned_fronts
from pleatnet.training.trainer import Examples, TrainingConfig, train_front
from pleatnet.utils.arrays import Floats, Ints

_MAX_TRAINING_VALUES = 1 << 25  # Points times features.
_MAX_TRAINING_POINTS = 1 << 21
_MAX_SAMPLE_BATCHES, _PRUNING_POINTS = 128, 4096
_MAX_POINT_LOSS = 12.0  # In nats. No correction costs much more.
_CHUNK_POINTS = 1 << 13


class Sample(NamedTuple):
    """Weighted points that stand for all cells of a leaf. The weights add up to about the cells."""

    points: Floats
    labels: Ints
    weights: Floats

    def compute_loss(self, front: Front) -> float:
        """Estimate the cross-entropy of `front` over all cells, in nats."""
        logits = compute_float_logits(front, self.points)
        logits -= logits[self.labels, np.arange(len(self.labels))]
        losses = np.log(np.exp(np.minimum(logits, _MAX_POINT_LOSS)).sum(axis=0))
        return float(self.weights @ losses)


class Trial(NamedTuple):
    front: Front
    loss: float  # The cross-entropy over all cells, in nats.


@dataclass(frozen=True)
class NetTask:
    """What the jobs of one net share. Its inputs are `(features / ONE - centre) / spread`."""

    cells: LeafCells
    embedding: Embedding
    centre: Floats
    spread: Floats
    examples: Examples
    set_indices: Ints  # Of the points in `examples`, which are a sample of a large leaf.
    weight_decay: float  # Against the loss over all cells.

    @classmethod
    def from_cells(
        cls, cells: LeafCells, embedding: Embedding, weight_decay: float, rng: Generator
    ) -> NetTask:
        indices = rng.permutation(len(cells.offsets))
        indices = indices[
            : min(_MAX_TRAINING_POINTS, _MAX_TRAINING_VALUES // embedding.feature_count)
        ]
        points = embedding.compute_features(cells.offsets[indices], np.float32) / np.float32(ONE)
        head = points[: 1 << 16]
        # The features of an axis share a scale, so that rare knots are not amplified.
        axes = np.repeat(np.arange(len(cells.sizes)), embedding.knot_counts)
        variances = np.bincount(axes, head.var(axis=0))[axes]
        centre, spread = head.mean(axis=0), np.sqrt(variances + 1e-3).astype(np.float32)
        points -= centre
        points /= spread
        set_indices = cells.set_indices[indices]
        examples = Examples.from_points(points, cells.set_labels[set_indices])
        return cls(cells, embedding, centre, spread, examples, set_indices, weight_decay)

    @property
    def output_count(self) -> int:
        """The trainer's outputs: one for two labels, and otherwise one for each."""
        return len(self.cells.palette) if len(self.cells.palette) > 2 else 1

    def train(
        self,
        front: Front,
        sample_count: float,
        learning_rate: tuple[float, float],
        rng: Generator,
        frozen_count: int = 0,
    ) -> Front:
        """Train on `sample_count` points, keeping the first `frozen_count` parameters fixed."""
        batch_count = int(np.clip(sample_count // (250 * BATCH_SIZE), 1, 6))
        steps = int(sample_count / (batch_count * BATCH_SIZE)) + 1
        config = TrainingConfig(
            steps,
            learning_rate,
            weight_decay=self.weight_decay / len(self.cells.offsets),
            batches_per_step=batch_count,
            accurate_exp=True,
            use_soap=True,
            warm_up_steps=min(50, 1 + steps // 5),
        )
        frozen = np.arange(len(front.parameters)) < frozen_count
        return train_front(front, self.examples, config, None, frozen, rng)

    def prune_and_train(
        self, front: Front, fraction: float, sample_count: float, rng: Generator
    ) -> tuple[NetTask, Trial]:
        """Remove units until `fraction` of the parameters are left, and train for one round."""
        max_count = fraction * len(front.parameters)
        if fraction < 1:
            points, labels, weights = self.draw_sample(front, rng)
            drawn = rng.permutation(len(labels))[:_PRUNING_POINTS]
            sample = Sample(points[drawn], labels[drawn], weights[drawn])
            front = _prune_front(front, sample, max_count)
        front = self.train(front, sample_count, (0.02, 0.001), rng)
        task = self.relabel(front)
        return task, Trial(front, task.estimate_loss(front, rng))

    def estimate_loss(self, front: Front, rng: Generator) -> float:
        """Estimate the cross-entropy of `front` over all cells, in nats."""
        return self.draw_sample(front, rng).compute_loss(front)

    def relabel(self, front: Front) -> NetTask:
        """Return the task in which each point's label is its allowed one that `front` prefers."""
        if not self.cells.has_choices:
            return self
        points, labels = self.examples.get_points()[: len(self.set_indices)], []
        for start in range(0, len(points), _CHUNK_POINTS):
            chunk = slice(start, start + _CHUNK_POINTS)
            logits = compute_float_logits(front, points[chunk]).T
            allowed = self.cells.allowed[self.set_indices[chunk]]
            labels.append(np.where(allowed, logits, -np.inf).argmax(axis=1))
        return replace(self, examples=self.examples.with_targets(np.concatenate(labels)))

    def draw_sample(
        self, front: Front, rng: Generator, max_batches: int = _MAX_SAMPLE_BATCHES
    ) -> Sample:
        """Return all points of a small leaf, and otherwise a sample of those with high loss."""
        examples = self.examples
        if len(examples.weights) > max_batches:
            examples = examples.sample_by_loss(front, 1, rng)
            examples = Examples(*(part[:max_batches] for part in examples))
        weights = examples.weights.T.ravel() * (len(self.cells.offsets) / len(examples.weights))
        return Sample(examples.get_points(), examples.targets.T.ravel().astype(np.intp), weights)


def compute_float_logits(front: Front, points: Floats) -> Floats:
    """Return float32 logits, shaped (labels, points). A lone output is the second label's."""
    values = points.T
    for index, view in enumerate(front.get_layer_views()):
        layer = view.astype(np.float32)
        values = layer[:, :-1] @ (np.maximum(values, 0, out=values) if index else values)
        values += layer[:, -1:]
    return values if len(values) > 1 else np.vstack([np.zeros_like(values), values])


def _prune_front(front: Front, sample: Sample, max_parameter_count: float) -> Front:
    """Remove the units that add the least loss for each parameter saved."""
    while len(front.parameters) > max_parameter_count:
        if not (candidates := propose_pruned_fronts(front, sample.points)):
            break
        loss = sample.compute_loss(front)
        increases = [sample.compute_loss(candidate) - loss for candidate in candidates]
        savings = [len(front.parameters) - len(candidate.parameters) for candidate in candidates]
        front = candidates[np.argmin(np.divide(increases, savings))]
    return front

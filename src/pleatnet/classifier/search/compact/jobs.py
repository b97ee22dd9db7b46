"""The search's jobs. Each prunes, trains, rounds or packs one front, in a few seconds.

A job depends only on its arguments, so the result is the same on any number of workers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from pleatnet.classifier.packing import PackedNet, classify_points, is_grid, pack_front
from pleatnet.classifier.problem import Options
from pleatnet.classifier.search.compact.rounding import InputScaling, PartlyRoundedFront
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.training.backprop import BATCH_SIZE
from pleatnet.training.front import Front
from pleatnet.training.pruning import propose_pruned_fronts
from pleatnet.training.trainer import Examples, TrainingConfig, train_front
from pleatnet.utils.arrays import Floats, Ints

_VALIDATION_PERIOD = 5  # For objective="accuracy", one point in this many is held out.
_SAMPLE_BATCHES = 32  # Used to compare prunings and roundings.
_MAX_TIE_CHECK_POINTS = 1 << 16
_LOGIT_SCALES = np.geomspace(0.2, 2, 8)
_CORRECTION_BITS_PER_NAT = 1.65
_RECOVERED_FRACTION = 0.5  # Of a rounding's extra errors, by training the later layers.
_MIN_MARGIN = -12  # Caps the loss of an outlier.


class Candidate(NamedTuple):
    """A floating-point front, and estimates of its cost once it is rounded and packed."""

    front: Front
    misclassified_count: float
    slot_bytes: float  # For the misclassified points beyond the tolerance.
    validation_loss: float  # 0 if no points are held out.


@dataclass(frozen=True)
class CompactTask:
    """The data and settings that all jobs of one search share."""

    points: Floats  # Distinct, shaped (points, inputs).
    labels: Ints  # Shaped (points,).
    weights: Floats  # Shaped (points,).
    error_budget: float  # The total weight that may be misclassified.
    scaling: InputScaling
    examples: Examples  # All points, standardised.
    split: tuple[Examples, Examples] | None  # The training and validation examples.
    config: TrainingConfig  # For one round of training.

    @classmethod
    def from_rows(cls, rows: DistinctRows, ranges: Ints, options: Options) -> CompactTask:
        points, labels, n_points = rows.points, rows.majority, len(rows.representatives)
        scaling = InputScaling.from_points(points, ranges)
        inputs = scaling.standardise_points(points)
        loss_weights, split = np.ones(n_points), None  # A slot's bytes do not depend on its weight.
        if options.objective == "accuracy" and n_points >= _VALIDATION_PERIOD:
            ranks = np.random.default_rng(options.seed).permutation(n_points)
            is_held_out = ranks % _VALIDATION_PERIOD == 0
            loss_weights = rows.majority_weights / rows.majority_weights.mean()
            training, validation = (
                Examples.from_points(inputs[mask], labels[mask], loss_weights[mask])
                for mask in (~is_held_out, is_held_out)
            )
            split = training, validation
        examples_per_round = max(options.effort, 0.1) * np.clip(60 * n_points, 5e4, 1e6)
        # A grid has no new rows to generalise to, and its sharp edges need large weights.
        penalty = 2.5 if split else 0.003 if is_grid(n_points, ranges) else 1
        config = TrainingConfig(
            int(examples_per_round / (6 * BATCH_SIZE)) + 50,
            weight_decay=penalty / n_points,
            batches_per_step=6,
            use_soap=True,
            accurate_exp=True,
            warm_up_steps=50,
        )
        error_budget = rows.compute_error_budget(options.tolerance)
        examples = Examples.from_points(inputs, labels, loss_weights)
        return cls(
            points, labels, rows.majority_weights, error_budget, scaling, examples, split, config
        )

    def prune_and_train(self, front: Front, keep_fraction: float, rng: Generator) -> Candidate:
        """Remove units until `keep_fraction` of the parameters remain, then train for a round."""
        examples, validation = self.split or (self.examples, None)
        batches = examples.sample_by_loss(front, 1, rng)
        sample = Examples(*(array[:_SAMPLE_BATCHES] for array in batches))
        max_parameters = keep_fraction * len(front.parameters)
        while len(front.parameters) > max_parameters and (
            proposals := propose_pruned_fronts(front, _extract_points(sample))
        ):
            loss, n_parameters = _compute_loss(sample, front), len(front.parameters)
            losses_per_parameter = [
                (_compute_loss(sample, proposal) - loss) / (n_parameters - len(proposal.parameters))
                for proposal in proposals
            ]
            front = proposals[np.argmin(losses_per_parameter)]
        config = self.config._replace(learning_rate=(0.02, 0.001))
        front = train_front(front, examples, config, rng=rng)
        sample = examples.sample_by_loss(front, 1, rng)
        misclassified_count, slot_bits = self._estimate_slots(sample, front)
        validation_loss = 0.0
        if validation:  # An overconfident front may still be accurate, so its scale is ignored.
            validation_loss = min(
                _compute_loss(validation, front, scale) for scale in _LOGIT_SCALES
            )
        return Candidate(front, misclassified_count, slot_bits / 8, validation_loss)

    def continue_training(
        self, front: Front, learning_rate: tuple[float, float], rng: Generator
    ) -> Front:
        """Train on all points for a double round, from the first `learning_rate` to the second."""
        config = self.config._replace(learning_rate=learning_rate, steps=2 * self.config.steps)
        return train_front(front, self.examples, config, rng=rng)

    def round_next_layer(
        self, current: PartlyRoundedFront, max_bits: float | None, rng: Generator
    ) -> PartlyRoundedFront:
        """Round one more layer, and train the later ones.

        The precision gives the lowest loss with a front of `max_bits` or, if that is None, the
        fewest bits for the front and its slots together.
        """
        sample = self.examples.sample_by_loss(current.front, 1, rng)

        def compute_cost(proposal: PartlyRoundedFront) -> tuple[float, float]:
            """Return the expected bits above `max_bits`, and then the quantity to minimise."""
            if max_bits is None:
                _, slot_bits = self._estimate_slots(sample, proposal.front)
                remaining_fraction = 1 - _RECOVERED_FRACTION * bool(proposal.n_unrounded)
                return 0, proposal.n_bits + remaining_fraction * slot_bits
            # Assume that the later layers take as many bits per parameter as this one.
            layer_bits = proposal.n_bits - current.n_bits
            layer_size = current.n_unrounded - proposal.n_unrounded
            added_bits = layer_bits * current.n_unrounded / layer_size
            if not proposal.n_unrounded:
                added_bits += self._estimate_tie_bits(proposal)
            excess_bits = max(0, current.n_bits + added_bits - max_bits)
            return excess_bits, _compute_loss(sample, proposal.front)

        best = min(current.propose_next_layers(_extract_points(sample)), key=compute_cost)
        if not best.n_unrounded:
            return best
        is_frozen = np.arange(len(best.front.parameters))[::-1] >= best.n_unrounded
        config = self.config._replace(learning_rate=(0.004, 0.0001))
        front = train_front(best.front, self.examples, config, None, is_frozen, rng)
        return best._replace(front=front)

    def pack_rounded_front(self, rounded: PartlyRoundedFront, target_bytes: float) -> PackedNet:
        """Add the slots to a front whose layers are all rounded. See `pack_front`."""
        front, ranges = rounded.to_network(), self.scaling.ranges
        return pack_front(
            front, self.points, self.labels, ranges, self.weights, self.error_budget, target_bytes
        )

    def _estimate_slots(self, sample: Examples, front: Front) -> tuple[float, float]:
        """Estimate the misclassified points, and the bits that store those beyond the tolerance."""
        n_points, margins = len(self.labels), sample.compute_margins(front)
        misclassified_count = n_points * _compute_mean(sample, expit(-4 * margins))
        if is_grid(n_points, self.scaling.ranges):
            mean_loss = _compute_mean(sample, _compute_point_losses(margins))
            n_bits = n_points * _CORRECTION_BITS_PER_NAT * mean_loss
        else:
            n_bits = misclassified_count * (np.log2(n_points * front.n_outputs) + 3)
        tolerated_fraction = self.error_budget / self.weights.mean() / (misclassified_count + 1e-9)
        return misclassified_count, n_bits * np.maximum(0, 1 - tolerated_fraction)

    def _estimate_tie_bits(self, rounded: PartlyRoundedFront) -> int:
        """Estimate the bits for ties. No tolerance covers one, so it needs a slot and a key."""
        _, margins = classify_points(rounded.to_network(), self.points[:_MAX_TIE_CHECK_POINTS])
        tie_count = int(np.count_nonzero(margins == 0))
        return 32 * (tie_count + len(self.scaling.ranges)) if tie_count else 0


def _compute_loss(sample: Examples, front: Front, logit_scale: float = 1.0) -> float:
    """Return the mean logistic loss in nats, with the margins multiplied by `logit_scale`."""
    return _compute_mean(sample, _compute_point_losses(logit_scale * sample.compute_margins(front)))


def _compute_point_losses(margins: Floats) -> Floats:
    return np.logaddexp(0, -margins.clip(_MIN_MARGIN))


def _compute_mean(sample: Examples, values: Floats) -> float:
    """Return the weighted mean of `values`, which are ordered as `sample.compute_margins` is."""
    return float(sample.weights.T.ravel() @ values) / len(sample.weights)


def _extract_points(sample: Examples) -> Floats:
    """Return the inputs of the first `_SAMPLE_BATCHES` batches, shaped (points, inputs)."""
    batches = sample.inputs.reshape(len(sample.inputs), -1, BATCH_SIZE)[:_SAMPLE_BATCHES]
    return np.concatenate(batches.transpose(0, 2, 1), dtype=np.float64)

"""Training a front by gradient descent, with one output or one for each class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pleatnet.training.backprop import (
    BATCH_SIZE,
    KernelNet,
    LossConfig,
    allocate_batch_buffer,
    compute_batch_margins,
    run_adam_steps,
)
from pleatnet.training.front import Front
from pleatnet.training.soap import SoapBases
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.cancellation import raise_if_cancelled

# Points. A larger table is trained on by importance sampling.
IMPORTANCE_SAMPLING_THRESHOLD = 32 * BATCH_SIZE
# The batches whose loss is evaluated for one importance sample, and the batches in that sample.
_MAX_SCORED_BATCHES, _MAX_SAMPLED_BATCHES = 4096, 512
# The steps between updates of SOAP's bases, and the number of gradients that an update uses.
_BASIS_UPDATE_INTERVAL, _GRADIENT_HISTORY = 32, 16
_EARLY_UPDATE_STEPS = (2, 12)  # Extra updates, because the initial bases are arbitrary.
# Relative to the mean. Low-loss points are still sampled, because their loss may rise.
_MIN_SAMPLING_RATE = 0.1


class TrainingConfig(NamedTuple):
    """The hyperparameters of one call to `train_front`.

    A pair gives the values at the first and last steps. It is interpolated geometrically, except
    that SOAP's learning rate is interpolated linearly.

    The loss is the cross-entropy of the outputs times `gain`, mixed with the probability of
    misclassification, whose weight is `bounded_fraction`. That second term ignores points with very
    negative margins, and approaches the error count as the gain rises.
    """

    steps: int
    learning_rate: tuple[float, float] = (0.03, 0.003)
    gain: tuple[float, float] = (1.0, 1.0)
    bounded_fraction: float = 0.0
    weight_decay: float = 0.0  # The L2 penalty on weights, relative to the mean loss.
    batches_per_step: int = 1
    leak: float = 0.0  # The fraction of the gradient that passes through an inactive ReLU.
    periodic: bool = False  # Fit one output's labels to the sign of sin(π score), not of the score.
    # Make the gradient fall as exp(-margin), not as a power of the margin.
    accurate_exp: bool = False
    # Use SOAP (see soap.py), which is stable at three times Adam's learning rate.
    use_soap: bool = False
    warm_up_steps: int = 1  # Steps over which the learning rate rises from 0.


class Examples(NamedTuple):
    """Points in float32 batches. Point i is in batch i % batches, so each spans the table."""

    inputs: Floats  # Shaped (batches, columns * BATCH_SIZE).
    targets: Floats  # In the same layout: a class index, or a probability for each output.
    weights: Floats  # Shaped (batches, BATCH_SIZE). On average, a batch's weights sum to 1.

    @classmethod
    def from_points(
        cls, points: Floats, target: Bools | Ints | Floats, weight: Floats | float = 1.0
    ) -> Examples:
        """Batch `points`, shaped (points, columns), padding with points of weight 0.

        `target` holds each point's class index, or probabilities shaped (points, outputs).
        """
        unweighted = cls(_split_into_batches(points), _split_into_batches(target), np.empty(0))
        return unweighted.with_weights(np.broadcast_to(weight, len(points)))

    def with_weights(self, weight: Floats) -> Examples:
        """Return the same examples with a new `weight`, shaped (points,)."""
        weights = _split_into_batches(weight)
        return self._replace(weights=weights * (len(weights) / np.maximum(weights.sum(), 1)))

    def with_targets(self, target: Bools | Ints | Floats) -> Examples:
        """Return the same examples with a new `target`, as in `from_points`."""
        return self._replace(targets=_split_into_batches(target))

    def get_points(self) -> Floats:
        """Return the points in their original order and then the padding, a row for each."""
        batches = self.inputs.reshape(len(self.inputs), -1, BATCH_SIZE)
        return batches.transpose(2, 0, 1).reshape(-1, batches.shape[1])

    def compute_margins(self, front: Front) -> Floats:
        """Return each point's label output minus its largest other output, then the padding's."""
        return self._compute_batch_margins(front, np.arange(len(self.weights))).T.ravel()

    def sample_by_loss(self, front: Front, gain: float, rng: Generator) -> Examples:
        """Return an importance sample: a point's probability follows the square root of its loss.

        The sample is reweighted so that its expected gradient is that of all the examples.
        """
        scored_batches = rng.permutation(len(self.weights))[:_MAX_SCORED_BATCHES]
        margins = self._compute_batch_margins(front, scored_batches).ravel() * np.float32(gain)
        # A misclassified point's gradient is bounded, so its margin counts as 0.
        importance = np.exp(np.clip(np.nan_to_num(margins), 0, 40) / -2)
        importance += _MIN_SAMPLING_RATE * importance.mean()
        cumulative = np.cumsum(importance * self.weights[scored_batches].ravel(), dtype=np.float64)
        count = min(len(scored_batches), _MAX_SAMPLED_BATCHES) * BATCH_SIZE
        indices = np.searchsorted(
            cumulative, (np.arange(count) + rng.random()) * (cumulative[-1] / count)
        )
        indices, permutation = np.minimum(indices, len(cumulative) - 1), rng.permutation(count)
        batch, slot = scored_batches[indices // BATCH_SIZE], indices % BATCH_SIZE
        inputs = self.inputs.reshape(len(self.inputs), -1, BATCH_SIZE)[batch, :, slot]
        weights = cumulative[-1] / len(scored_batches) / BATCH_SIZE / importance[indices]
        # Shuffle last, because gathering the points in ascending order is much faster.
        order = permutation.reshape(BATCH_SIZE, -1).T.copy()  # Shaped (batches, BATCH_SIZE).
        return Examples(
            inputs.take(order, axis=0).mT.copy().reshape(len(order), -1),
            self.targets[batch, slot].take(order),
            weights.astype(np.float32).take(order),
        )

    def _compute_batch_margins(self, front: Front, batch_indices: Ints) -> Floats:
        margins = np.empty((len(batch_indices), BATCH_SIZE), np.float32)
        compute_batch_margins(
            _build_kernel_net(front), self.inputs, self.targets, batch_indices, margins
        )
        return margins


def train_front(
    front: Front,
    examples: Examples,
    config: TrainingConfig,
    linear_units: Bools | None = None,
    frozen: Bools | None = None,
    rng: Generator | None = None,
) -> Front:
    """Return a copy of `front` trained by Adam or SOAP on `examples`.

    `linear_units`, shaped (hidden units,), marks units that are trained without their ReLU.
    `frozen`, shaped (parameters,), marks parameters that keep their exact values. With `rng`, a
    large table of class labels is trained on by repeated importance sampling.
    """
    net, batches_per_step = (
        _build_kernel_net(front, linear_units),
        min(config.batches_per_step, len(examples.weights)),
    )
    loss = LossConfig(
        np.float32(config.bounded_fraction),
        np.float32(config.leak),
        config.periodic,
        config.accurate_exp,
    )
    rates = (np.linspace if config.use_soap else np.geomspace)(*config.learning_rate, config.steps)
    gains = np.geomspace(*config.gain, config.steps)
    step_numbers = np.arange(1, config.steps + 1)
    rates *= np.minimum(step_numbers / config.warm_up_steps, 1)
    correction = np.sqrt(1 - 0.99**step_numbers)  # Adam's mean square starts at 0.
    schedule = np.column_stack([rates, gains, correction]).astype(np.float32)
    is_weight = Front.from_layers(
        [(np.ones_like(w), 0 * b) for w, b in front.unpack_layers()]
    ).parameters
    state = np.zeros((5, len(front.parameters)), np.float32)
    state[0], state[1] = config.weight_decay * is_weight, True if frozen is None else ~frozen

    soap_bases = SoapBases(front.widths) if config.use_soap else None
    gradients = np.zeros(
        (_GRADIENT_HISTORY if soap_bases else 1, len(front.parameters)), np.float32
    )
    rng = rng if examples.weights.size > IMPORTANCE_SAMPLING_THRESHOLD else None
    interval = _BASIS_UPDATE_INTERVAL if soap_bases or rng else max(config.steps, 1)
    # Train on about as many points as resampling scores, which bounds its share of the time.
    resampling_interval = interval * max(
        3, min(len(examples.weights), _MAX_SCORED_BATCHES) // batches_per_step // interval
    )
    sample, n_classes = examples, front.n_outputs if front.n_outputs > 1 else None
    starts = np.union1d(
        np.arange(0, config.steps, interval), _EARLY_UPDATE_STEPS if soap_bases else [0]
    )
    for start, end in pairwise([*starts[starts < config.steps], config.steps]):
        raise_if_cancelled()
        if rng and start % resampling_interval == 0:
            sample = examples.sample_by_loss(Front(front.widths, net.parameters), gains[start], rng)
        if soap_bases and start:
            soap_bases.update_bases(gradients, state[2], state[3])
        segment = schedule[start:end]
        order = (
            start * batches_per_step
            + 1
            + np.arange(len(segment) * batches_per_step).reshape(-1, batches_per_step)
        )
        order, bases = (
            order % len(sample.weights),
            soap_bases.to_flat_array() if soap_bases else None,
        )
        run_adam_steps(net, tuple(sample), loss, segment, order, state, gradients, bases, n_classes)
    parameters = np.nan_to_num(net.parameters, posinf=0, neginf=0)
    return Front(front.widths, np.where(state[1], parameters, front.parameters.astype(np.float64)))


def choose_batches_per_step(n_points: int) -> int:
    """Return the batch count that covers about a quarter of `n_points`, clipped to 3 to 32."""
    return int(np.clip(n_points // (4 * BATCH_SIZE), 3, 32))


def _build_kernel_net(front: Front, linear_units: Bools | None = None) -> KernelNet:
    thresholds = np.full(front.size + front.n_outputs, -1e30, np.float32)
    thresholds[: front.size] *= False if linear_units is None else linear_units
    buffers = allocate_batch_buffer(front.widths), allocate_batch_buffer(front.widths)
    return KernelNet(front.widths, front.parameters.astype(np.float32), thresholds, *buffers)


def _split_into_batches(rows: Bools | Ints | Floats) -> Floats:
    """Return `rows`, zero-padded, in float32 and shaped (batches, columns * BATCH_SIZE)."""
    rows, n_batches = rows.reshape(len(rows), -1), -(-len(rows) // BATCH_SIZE)
    padded = np.zeros((BATCH_SIZE * n_batches, rows.shape[1]), np.float32)
    padded[: len(rows)] = rows
    return padded.reshape(BATCH_SIZE, -1).T.copy().reshape(n_batches, -1)

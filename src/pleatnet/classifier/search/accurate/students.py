"""Training students of growing size, and choosing the smallest that fits the transfer set."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence
from scipy.linalg import block_diag
from scipy.special import entr, log_softmax

from pleatnet.classifier.problem import Options, Problem
from pleatnet.classifier.search import reshaping
from pleatnet.classifier.search.accurate.transfer_set import TransferSet
from pleatnet.classifier.search.model_tracker import ModelTracker, Verdict
from pleatnet.classifier.search.space import SearchSpace
from pleatnet.training.backprop import BATCH_SIZE
from pleatnet.training.front import Front
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.plans import Batch, Plan
from pleatnet.training.trainer import Examples, TrainingConfig, train_front
from pleatnet.utils.arrays import Floats

_LOSS_TOLERANCE = 0.005  # The relative increase in log loss that is accepted for a smaller front.
# The divergence from the teacher above which a second layer is tried.
_DEEPENING_DIVERGENCE = 0.012
_SHALLOW_WIDTHS, _DEEP_WIDTHS, _DEEP_MULTICLASS_WIDTHS = (32,), (64, 32), (128, 64)
_EPOCHS = (12, 60, 45)  # Indexed by the number of trained hidden layers.
_WEIGHT_DECAY = 2e-5
_NARROW_WIDTH, _RESTARTS = 16, 4
_SYNTHETIC_WEIGHT = 0.1
_TIE_BREAK_RANGE = 0.01  # In log-odds, over the whole table.


class _Architecture(NamedTuple):
    """Whether a student starts with the hinge layer, and the widths of its trained layers."""

    has_hinges: bool
    hidden_widths: tuple[int, ...]


class _Student(NamedTuple):
    front: Front
    loss: float  # The validation log loss.
    divergence: float  # That loss minus the targets' entropy: the KL divergence from the teacher.


def search_accurate(
    transfer_set: TransferSet,
    space: SearchSpace,
    problem: Problem,
    options: Options,
    tracker: ModelTracker,
) -> Plan:
    """Submit students' scores to `tracker`, smallest acceptable first, until one is certified."""
    is_multiclass = problem.n_outputs > 1
    code = 0 if is_multiclass else int(problem.rows.codes[problem.row_labels.argmax()])
    target = (
        transfer_set.probabilities
        if is_multiclass
        else transfer_set.one_vs_rest_probabilities[:, [code]]
    )
    seeds = SeedSequence([options.seed, code])

    def build_batch(architectures: list[_Architecture], progress: float) -> Batch:
        if (
            options.max_width or _NARROW_WIDTH
        ) < _NARROW_WIDTH:  # Narrow layers often end in a poor minimum.
            architectures = [
                architecture
                for architecture in architectures
                for _ in range(_RESTARTS if architecture.hidden_widths else 1)
            ]
        pairs = zip(architectures, seeds.spawn(len(architectures)), strict=True)
        jobs = [partial(_train_student, transfer_set, target, options, *pair) for pair in pairs]
        return Batch(jobs, progress)

    # Hinges on an extreme outlier, or in float32, may round too much to be certified.
    for has_hinges in (True, False) if transfer_set.hinges and options.effort else (False,):
        architectures = [_Architecture(False, ())]
        architectures += [_Architecture(True, ())] * has_hinges + [
            _Architecture(has_hinges, _SHALLOW_WIDTHS)
        ] * (options.effort > 0)
        students: list[_Student] = yield build_batch(architectures, 0.4 if has_hinges else 0.7)
        if (
            options.effort
            and min(student.divergence for student in students) > _DEEPENING_DIVERGENCE
        ):
            deep = [_Architecture(False, _DEEP_MULTICLASS_WIDTHS)] * is_multiclass
            students += yield build_batch(
                deep
                + [_Architecture(has_hinges, _DEEP_WIDTHS)] * (has_hinges or not is_multiclass),
                0.7,
            )
        acceptable_loss = min(student.loss for student in students) * (1 + _LOSS_TOLERANCE)
        students.sort(key=lambda student: (max(student.loss, acceptable_loss), student.front.size))
        for student in students[: 2 if has_hinges else 4]:
            if (
                tracker.submit_score(space.build_network(student.front), validated=True)
                is not Verdict.UNPROVEN
            ):
                return


def _train_student(
    transfer_set: TransferSet,
    target: Floats,
    options: Options,
    architecture: _Architecture,
    seed: SeedSequence,
) -> _Student:
    """Train and validate one front on the `target` probabilities, shaped (points, outputs)."""
    rng, hinges = (
        np.random.default_rng(seed),
        transfer_set.hinges if architecture.has_hinges else None,
    )
    inputs = hinges.compute_ramps(transfer_set.points) if hinges else transfer_set.points
    n_outputs = target.shape[1]
    width_limit = options.max_width or max(_DEEP_MULTICLASS_WIDTHS) + 1
    is_narrow = width_limit < _NARROW_WIDTH and not hinges
    hidden = [
        min(width, width_limit if is_narrow else width_limit - 1)
        for width in architecture.hidden_widths
    ]
    # A narrow layer keeps one unit active, so that it cannot map both labels to the origin.
    linear_units = np.array(
        [is_narrow and not unit for width in hidden for unit in range(width)], bool
    )

    train_indices, weight = (
        rng.permutation(np.flatnonzero(~transfer_set.held_out)),
        transfer_set.weight,
    )
    if not hinges and (is_narrow or not hidden):
        # So small a student cannot match the teacher everywhere, so real points take priority.
        weight = np.where(transfer_set.synthetic, _SYNTHETIC_WEIGHT * weight, weight)
    examples = Examples.from_points(
        inputs[train_indices], target[train_indices], weight[train_indices]
    )
    epochs, rate = _EPOCHS[len(hidden)], 0.012 if hidden and not is_narrow else 0.04
    steps = np.clip(
        epochs * len(train_indices) / BATCH_SIZE, 1500 if is_narrow else 500, 200 * epochs
    )
    steps = int(steps * np.clip(options.effort, 0.25, 30))
    config = TrainingConfig(steps, (rate, rate / 30), weight_decay=_WEIGHT_DECAY)
    if n_outputs > 1:
        config = config._replace(
            steps=steps // 4, batches_per_step=4, accurate_exp=True, use_soap=True, warm_up_steps=30
        )
    front = initialise_front([inputs.shape[1], *hidden, n_outputs], rng)
    front = reshaping.activate_linear_units(
        train_front(front, examples, config, linear_units), linear_units, inputs
    )

    is_validation = transfer_set.validation_weight > 0
    logits, expected = (
        front.compute_preactivations(inputs[is_validation])[-1],
        target[is_validation],
    )
    if n_outputs == 1:
        logits, expected = np.hstack([0 * logits, logits]), np.hstack([1 - expected, expected])
    losses = -(expected * log_softmax(logits, axis=1)).sum(axis=1), entr(expected).sum(axis=1)
    loss, entropy = np.average(
        losses, axis=1, weights=transfer_set.validation_weight[is_validation]
    )
    front = hinges.prepend_to_front(front) if hinges else front
    if n_outputs == 1 and (hinges or (hidden and not is_narrow)):
        front = _add_tie_break(front, transfer_set.points, rng)
    return _Student(front, loss, loss - entropy)


def _add_tie_break(front: Front, points: Floats, rng: Generator) -> Front:
    """Add a small random projection to the score, to separate rows on which it is constant."""
    direction = rng.normal(size=points.shape[1])
    projection = points @ direction
    (weights, bias), *middle, (readout, offset) = front.unpack_layers()
    layers = [(np.vstack([weights, direction]), np.append(bias, -projection.min()))]
    layers += [(block_diag(weights, 1), np.append(bias, 0)) for weights, bias in middle]
    return Front.from_layers(
        [*layers, (np.append(readout, [[_TIE_BREAK_RANGE / np.ptp(projection)]], axis=1), offset)]
    )

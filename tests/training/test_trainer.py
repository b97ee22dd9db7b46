"""The compiled trainer, against plain numpy."""

import numpy as np
import pytest
from scipy.special import log_softmax

from pleatnet.training.backprop import BATCH_SIZE, LossConfig, run_adam_steps
from pleatnet.training.front import Front
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.trainer import Examples, TrainingConfig, _build_kernel_net, train_front


def compute_logits(front, points):
    """Return a logit per class. For a single output, the first class's logit is 0."""
    *hidden, (readout, offset) = front.unpack_layers()
    for weights, bias in hidden:
        points = np.maximum(points @ weights.T + bias, 0)
    outputs = points @ readout.T + offset
    return outputs if len(offset) > 1 else np.hstack([0 * outputs, outputs])


def compute_kernel_gradient(
    front, examples, gain=1, bounded_fraction=0, periodic=False, accurate_exp=True
):
    """Return the kernel's gradient, summed over all batches."""
    state, actual = (np.zeros((rows, len(front.parameters)), np.float32) for rows in (5, 1))
    state[1], n_classes = 1, front.n_outputs if front.n_outputs > 1 else None
    loss = LossConfig(np.float32(bounded_fraction), np.float32(0), periodic, accurate_exp)
    steps = np.float32([[0, gain, 1]]), np.arange(len(examples.weights))[None]
    run_adam_steps(
        _build_kernel_net(front), tuple(examples), loss, *steps, state, actual, None, n_classes
    )
    return actual[0]


@pytest.mark.parametrize(
    "widths", [[3, 1], [3, 2, 2, 1], [6, 9, 5, 1], [5, 3], [4, 7, 6, 11]], ids=str
)
@pytest.mark.parametrize(
    ("gain", "bounded_fraction", "soft_targets", "periodic"),
    [(1, 0, False, False), (0.5, 1, False, False), (1, 0, True, False), (2, 0.4, False, True)],
)
@pytest.mark.parametrize("accurate_exp", [False, True])
def test_gradient_matches_finite_differences(
    widths, gain, bounded_fraction, soft_targets, periodic, accurate_exp
):
    rng, n_classes = np.random.default_rng(0), max(2, widths[-1])
    front, points = initialise_front(widths, rng), rng.normal(0, 0.4, (BATCH_SIZE - 9, widths[0]))
    label = rng.integers(n_classes, size=len(points)) * (rng.random(len(points)) < 0.5)
    weight, targets = rng.uniform(0.5, 2, len(points)), np.eye(n_classes)[label]
    if soft_targets:
        targets = 0.7 * targets + 0.3 / n_classes
    examples = Examples.from_points(
        points, targets[:, -widths[-1] :] if soft_targets else label, weight
    )

    def compute_loss(change):
        outputs = compute_logits(Front(front.widths, front.parameters + change), points)
        if periodic and n_classes == 2:
            phase = outputs - 2 * np.rint(outputs / 2)
            outputs = phase * (1 - np.abs(phase))
        logs = log_softmax(gain * outputs, axis=1)
        point_scores = (
            targets * ((1 - bounded_fraction) * logs + bounded_fraction * np.exp(logs))
        ).sum(axis=1)
        return -np.average(point_scores, weights=weight)

    actual = compute_kernel_gradient(
        front, examples, gain, bounded_fraction, periodic, accurate_exp
    )
    expected = [
        (compute_loss(step) - compute_loss(-step)) / 2e-7 for step in 1e-7 * np.eye(len(actual))
    ]
    # The kernel's exponential is an approximation.
    tolerance = 0.004 if accurate_exp else 0.05
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("outputs", [1, 3, 8])
def test_margin_is_label_output_minus_largest_other(outputs):
    rng = np.random.default_rng(0)
    front, points = initialise_front([5, 7, outputs], rng), rng.normal(size=(300, 5))
    label = rng.integers(max(2, outputs), size=300)
    rows = zip(compute_logits(front, points), label, strict=True)
    expected = [row[code] - np.delete(row, code).max() for row, code in rows]
    assert Examples.from_points(points, label).compute_margins(front)[:300] == pytest.approx(
        expected, abs=1e-5
    )


def test_importance_sample_favours_errors_and_preserves_gradient():
    rng = np.random.default_rng(0)
    points, front = rng.normal(size=(40_000, 4)), initialise_front([4, 3], rng)
    label = compute_logits(front, points + rng.normal(0.05, 0.03, points.shape)).argmax(axis=1)
    examples = Examples.from_points(points, label, rng.uniform(0.2, 3, len(label)))
    sample = examples.sample_by_loss(front, 30, rng)
    assert np.mean(sample.compute_margins(front) < 0) > 4 * np.mean(
        examples.compute_margins(front) < 0
    )
    full_gradient, sample_gradient = (
        compute_kernel_gradient(front, examples, 30),
        compute_kernel_gradient(front, sample, 30),
    )
    assert np.linalg.norm(sample_gradient - full_gradient) < 0.05 * np.linalg.norm(full_gradient)


@pytest.mark.parametrize("soap", [False, True])
def test_training_leaves_frozen_parameters_unchanged(soap):
    rng = np.random.default_rng(0)
    points, front = rng.normal(size=(6000, 2)), initialise_front([2, 12, 4], rng)
    label, frozen = (points > 0) @ [1, 2], np.arange(len(front.parameters)) % 7 == 0
    config = TrainingConfig(
        1500, gain=(4, 4), batches_per_step=2, accurate_exp=True, use_soap=soap, warm_up_steps=20
    )
    trained = train_front(
        front, Examples.from_points(points, label), config, frozen=frozen, rng=rng
    )
    assert np.array_equal(trained.parameters[frozen], front.parameters[frozen])
    assert np.mean(compute_logits(trained, points).argmax(axis=1) == label) > 0.99


@pytest.mark.parametrize("columns", [3, 230])
def test_soap_fits_a_fine_pattern_in_fewer_steps(columns):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 3))
    label = np.floor(2 * np.linalg.norm(points, axis=1) + points[:, 0]).astype(int) % 4
    points = points @ rng.normal(size=(3, columns)) / np.sqrt(columns)
    front, examples = (
        initialise_front([columns, 24, 24, 4], rng),
        Examples.from_points(points, label),
    )
    errors = [
        np.sum(compute_logits(train_front(front, examples, config), points).argmax(axis=1) != label)
        for config in (
            TrainingConfig(600, batches_per_step=4, use_soap=soap) for soap in (False, True)
        )
    ]
    assert errors[1] < 0.6 * errors[0]

from dataclasses import replace

import numpy as np
import pytest

from pleatnet import Network
from pleatnet.classifier.packing import PackedNet, choose_input_ranges, pack_front

GRID = np.argwhere(np.random.default_rng(0).random((40, 30, 9)) < 0.7) - 7.0
SCATTERED = np.unique(np.random.default_rng(0).integers(-500, 500, (3000, 5)), axis=0) * 1.0
GRID_RANGES = choose_input_ranges(GRID)


def make_front_and_labels(points, n_classes, noise=0.1):
    """Return an integer front, and its predictions after noise is added to its logits."""
    rng, centre = np.random.default_rng(0), points.mean(axis=0).round()
    weights = rng.integers(-9, 10, (6, points.shape[1]))
    front = Network(
        [(weights, -weights @ centre)], (rng.integers(-9, 10, (n_classes, 6)), [0] * n_classes)
    )
    logits = front.forward(points)
    return front, (logits + noise * logits.std() * rng.gumbel(size=logits.shape)).argmax(axis=1)


def predict_reference(packed, points):
    slots = dict(zip(packed.keys.tolist(), packed.labels.tolist(), strict=True))
    pairs = zip(packed.key.forward(points), packed.front.answers(points), strict=True)
    return np.array([slots.get(key, front_label) for key, front_label in pairs])


@pytest.mark.parametrize(("points", "has_corrections"), [(GRID, True), (SCATTERED, False)])
def test_errors_stay_within_error_budget(points, has_corrections):
    front, labels = make_front_and_labels(points, 5)
    ranges = choose_input_ranges(points)
    exact = pack_front(front, points, labels, ranges, target_bytes=0)
    tolerant = pack_front(front, points, labels, ranges, error_budget=100, target_bytes=0)
    assert bool(exact.corrections) == has_corrections
    assert exact.prove_header_exact()
    assert (predict_reference(exact, points) == labels).all()
    assert 0 < (predict_reference(tolerant, points) != labels).sum() <= 100
    assert tolerant.n_bytes < exact.n_bytes


@pytest.mark.parametrize(("n_classes", "has_corrections"), [(40, True), (200, True), (256, False)])
def test_grid_with_many_classes_is_exact(n_classes, has_corrections):
    front, labels = make_front_and_labels(GRID, n_classes)
    packed = pack_front(front, GRID, labels, GRID_RANGES, target_bytes=0)
    assert bool(packed.corrections) == has_corrections
    assert (predict_reference(packed, GRID) == labels).all()


def test_misclassified_grid_point_takes_under_five_bits():
    front, labels = make_front_and_labels(GRID, 5)
    packed = pack_front(front, GRID, labels, GRID_RANGES, target_bytes=0)
    assert packed.fields["corrections"].n_bits < 5 * (front.answers(GRID) != labels).sum()


def test_unseen_cells_get_no_slots_without_target_bytes():
    front, labels = make_front_and_labels(GRID, 5)
    packed = pack_front(front, GRID, labels, GRID_RANGES)
    assert np.isin(packed.keys, packed.key.forward(GRID)).all()


def test_tie_gets_slot_under_any_error_budget():
    front = Network([], ([1, -1, 0], 0))
    packed = pack_front(front, GRID, front.answers(GRID), GRID_RANGES, error_budget=len(GRID))
    assert len(packed.keys) == (GRID[:, 0] == GRID[:, 1]).sum() > 0


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("bias", "expected"), [(2**30 - 1, 32), (2**30, 64)])
def test_sums_widen_exactly_when_int32_overflows(sign, bias, expected):
    # The terms of the other sign cannot add to the extreme sum, `2**30 + bias`.
    front = Network([], (sign * np.array([2**20, -(2**20)]), sign * bias))
    assert PackedNet.from_front(front, np.array([[0, 1024], [0, 1024]])).sum_bits == expected


def test_proof_rejects_changed_corrections_slots_and_inexact_sums():
    front, labels = make_front_and_labels(GRID, 3)
    packed = pack_front(front, GRID, labels, GRID_RANGES, target_bytes=0)
    verdicts = packed.corrections.verdicts.copy()
    verdicts[20] ^= 1
    corrections = packed.corrections._replace(verdicts=verdicts)
    assert not replace(packed, corrections=corrections).prove_header_exact()
    assert not replace(packed, keys=packed.keys[1:], labels=packed.labels[1:]).prove_header_exact()
    key_list = replace(packed, corrections=None)
    assert key_list.prove_header_exact()
    for factor in (0.5, 2.0**50):
        scaled_front = Network(front.layers, (front.output[0] * factor, front.output[1]))
        assert not replace(key_list, front=scaled_front).prove_header_exact()

"""The search for worst corners, and the training sets that use it."""

from itertools import product

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.classifier.search.worst_corners import SearchBoxes
from pleatnet.training.front import compute_margin_gradients
from pleatnet.training.gauss_newton import refine_front
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.trainer import IMPORTANCE_SAMPLING_THRESHOLD


def compute_margins(front, points, label):
    outputs = front.compute_preactivations(points)[-1]
    return np.vecdot(compute_margin_gradients(outputs, label), outputs)


def compute_min_corner_margins(front, boxes):
    rotation = np.eye(boxes.radius.shape[1]) if boxes.rotation is None else boxes.rotation
    corner_margins = [
        compute_margins(front, boxes.centres + (boxes.radius * signs) @ rotation, boxes.label)
        for signs in product([-1, 1], repeat=len(rotation))
    ]
    return np.min(corner_margins, axis=0)


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_corner_search_matches_enumeration_on_most_boxes(output_count, is_rotated):
    rng = np.random.default_rng(0)
    front = initialise_front([4, 80, 8, output_count], rng)  # Wide enough for several chunks.
    boxes = SearchBoxes.from_arrays(
        rng.normal(size=(2000, 4)),
        rng.uniform(0, 0.02, (2000, 4)),
        rng.integers(max(2, output_count), size=2000),
        rng.normal(size=(4, 4)) if is_rotated else None,
    )
    expected = compute_min_corner_margins(front, boxes)
    first, improved = boxes.estimate_worst_corners(front), boxes.find_worst_corners(front)
    first_margins, improved_margins = (
        compute_margins(front, corners.points, boxes.label) for corners in (first, improved)
    )
    assert (improved_margins >= expected - 1e-5).all()
    assert (improved_margins <= first_margins + 1e-5).all()
    assert improved_margins.sum() < first_margins.sum()
    assert np.mean(np.isclose(improved.margins, expected, atol=1e-4)) > 0.8


def test_margin_loss_is_accurate_below_float32_resolution():
    rng = np.random.default_rng(0)
    front = initialise_front([3, 1], rng)
    boxes = SearchBoxes.from_arrays(
        rng.normal(size=(5, 3)), np.full((5, 3), 1e-12), np.ones(5, bool), None
    )
    expected = 1e-12 * np.abs(front.parameters[:-1]).sum()
    np.testing.assert_allclose(boxes.estimate_worst_corners(front).margin_loss, expected, rtol=1e-5)


def test_refinement_with_moving_points_fits_every_corner():
    rng = np.random.default_rng(0)
    centres = rng.uniform(-1, 1, (400, 2))
    distances = np.abs(centres).sum(axis=1) - 0.9
    centres, label = centres[np.abs(distances) > 0.12], distances[np.abs(distances) > 0.12] > 0
    boxes = SearchBoxes.from_arrays(centres, np.full(centres.shape, 0.04), label, None)
    front = initialise_front([2, 12, 1], rng)

    def move_points(front, indices):
        return boxes.select_boxes(indices).find_worst_corners(front)[:2]

    def count_box_errors(mover):
        points, weights = boxes.centres.copy(), np.ones(len(label))
        refined = refine_front(front, points, label, weights, 200, 0.5, 0.05, mover).front
        return np.count_nonzero(compute_min_corner_margins(refined, boxes) <= 0)

    assert count_box_errors(move_points) == 0 < count_box_errors(None)


def test_importance_sampled_fit_proves_every_box_with_a_small_front():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2 * IMPORTANCE_SAMPLING_THRESHOLD, 3))
    distances = np.abs(X).sum(axis=1) - 1.5
    X, y = X[np.abs(distances) > 0.08], distances[np.abs(distances) > 0.08] > 0
    assert len(X) > IMPORTANCE_SAMPLING_THRESHOLD
    classifier = PleatClassifier(max_width=None, radius=0.02, effort=0.1).fit(X, y)
    assert classifier.verify(X, y).holds
    assert not classifier.certificate_.narrowed
    assert classifier.network_.size <= 16

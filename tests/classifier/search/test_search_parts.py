"""Unit tests of the search's optimisers, whose faults would otherwise only make nets larger."""

import numpy as np
import pytest

from pleatnet import PleatClassifier
from pleatnet.classifier.search import reshaping
from pleatnet.classifier.search.anneal import AnnealingSchedule, TailCosts, anneal_front
from pleatnet.training.front import Front
from pleatnet.training.gauss_newton import refine_front
from pleatnet.training.initialisation import initialise_front


def test_refinement_fits_one_random_label_per_two_parameters():
    rng = np.random.default_rng(0)
    points, label = rng.normal(size=(120, 10)), rng.random(120) < 0.5
    front = refine_front(initialise_front([10, 20, 1], rng), points, label, np.ones(120), 200).front
    assert np.array_equal(front.compute_scores(points) > 0, label)


@pytest.mark.parametrize("max_width", [2, 8, None])
@pytest.mark.parametrize("noise", [0.02, 0.3, 2.0])
def test_annealer_estimate_matches_built_size(noisy, max_width, noise):
    X, y = noisy(1500, 1, noise)
    built_size = PleatClassifier(effort=0, max_width=max_width).fit(X, y).network_.size
    tail_costs, linear_front = (
        TailCosts.from_limits(len(y), 0, max_width),
        Front.from_direction(np.ones(1)),
    )
    estimate = anneal_front(
        linear_front,
        X.T,
        y,
        np.zeros(len(y)),
        tail_costs,
        AnnealingSchedule(0),
        np.random.default_rng(0),
    )
    assert estimate.size == pytest.approx(built_size, rel=0.03, abs=4)


def test_annealing_reports_cost_of_returned_front(noisy):
    X, y = noisy(300, 3)
    rng, tail_costs, uncertainty = (
        np.random.default_rng(0),
        TailCosts.from_limits(300, 0, 2),
        np.zeros(300),
    )
    start = reshaping.initialise_narrow_front(3, 2, np.array([1.0, 0, 0]), rng)
    before = anneal_front(start, X.T, y, uncertainty, tail_costs, AnnealingSchedule(0), rng)
    after = anneal_front(start, X.T, y, uncertainty, tail_costs, AnnealingSchedule(3000), rng)
    assert after.size < before.size
    assert (
        anneal_front(after.front, X.T, y, uncertainty, tail_costs, AnnealingSchedule(0), rng)[:2]
        == after[:2]
    )


@pytest.mark.parametrize(("n_points", "hidden"), [(100, 20), (400, 30)], ids=["dual", "primal"])
def test_refinement_fits_multiclass_labels(n_points, hidden):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_points, 5))
    label = np.abs(points[:, :4]).argmax(axis=1)
    front = refine_front(
        initialise_front([5, hidden, 4], rng), points, label, np.ones(n_points), 200
    )[0]
    assert np.array_equal(front.compute_activations(points)[-1].argmax(axis=1), label)

"""Bounds on a wide net prune the units that are 0 on the boxes, and must remain sound."""

import numpy as np

from pleatnet import Network
from pleatnet.certificate import bound_intervals, compute_enclosure


def test_bounds_hold_when_each_box_activates_different_units(plain_output):
    rng = np.random.default_rng(0)
    # Each unit of the second layer is a small bump, on two units of the first.
    centres, axes = rng.uniform(-3, 3, 300), np.tile([[1.0], [-1.0]], (300, 1)) * [1, 0.1]
    first = axes, -np.repeat(centres, 2) * axes[:, 0]
    second = -40 * np.repeat(np.eye(300), 2, axis=1), np.ones(300)
    net = Network([first, second], (rng.normal(size=300), 0.5))
    X = np.sort(rng.uniform(-3, 3, (600, 2)), axis=0)
    low, high = compute_enclosure(net, X, 0.002)
    outputs = np.array(
        [plain_output(net, X + rng.uniform(-0.002, 0.002, X.shape)) for _ in range(40)]
    )
    assert (low <= outputs).all()
    assert (outputs <= high).all()
    assert np.sum(high - low) < 1.5 * np.ptp(outputs, axis=0).sum()


def test_overflow_in_a_zero_weighted_unit_gives_nan():
    weights = np.append(np.ones(299), 1e308)[:, None]
    net = Network([(weights, np.zeros(300))], (np.append(np.ones(299), 0), 0))
    assert np.isnan(compute_enclosure(net, [[10.0]], 0.1)).all()


def test_bounds_do_not_depend_on_batch_size():
    rng = np.random.default_rng(0)
    centres, axes = rng.uniform(-3, 3, (200, 2)), np.vstack([np.eye(2), -np.eye(2)])
    first = np.tile(axes, (200, 1)), -(centres @ axes.T).ravel() - 0.1
    second = -20 * np.repeat(np.eye(200), 4, axis=1), np.ones(200)
    net = Network([first, second], (rng.normal(size=(3, 200)), np.ones(3)))
    X = rng.uniform(-3, 3, (4000, 2)).round(1)
    X[7] = 1e308
    low, high = bound_intervals(net, X - 0.01, X + 0.01)
    batch_bounds = [bound_intervals(net, batch - 0.01, batch + 0.01) for batch in np.split(X, 40)]
    np.testing.assert_allclose([low, high], np.concatenate(batch_bounds, axis=1), atol=1e-12)
    assert np.isnan(low).any(axis=1).tolist() == (np.arange(4000) == 7).tolist()

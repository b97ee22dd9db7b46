"""Proofs on a box around each row, against exact fractions and a complete verifier."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.neural_network import MLPClassifier

from pleatnet import Network, PleatClassifier, certify
from pleatnet.certificate import (
    bound_intervals,
    compute_enclosure,
    describe_proven_radius,
    describe_radius,
    proven_radius,
)
from pleatnet.classifier.fit import compute_proven_radii
from pleatnet.errors import PleatnetError

PRECISIONS = ["float64", "float32"]
TAILS = {
    "pleat": {"projection": [1, 0.1]},
    "paired": {"effort": 0},
    "paper": {"method": "paper"},
    "block": {"effort": 0, "max_width": None},
    "chained": {"effort": 0, "max_width": 8},
}


def build_random_net(widths, rng, precision="float64"):
    *hidden, output = [
        (
            (rng.normal(size=(n_units, n_inputs)) / n_inputs**0.5).astype(precision),
            rng.normal(0, 0.3, n_units),
        )
        for n_inputs, n_units in pairwise(widths)
    ]
    return Network(hidden, output)


def sample_box(row, radius, rng, count):
    """Return `count` inputs in the box: alternately an interior point and a corner."""
    steps = rng.uniform(-1, 1, (count, len(row)))
    return row + radius * np.where(np.arange(count)[:, None] % 2, np.sign(steps), steps)


def solve_exact_minimum(net, row, radius, coefficients):
    """Return the minimum of ``coefficients @ outputs`` on a box, by a mixed-integer program."""
    n_variables = len(row) + 2 * net.size
    lower, upper, integrality = np.zeros(n_variables), np.ones(n_variables), np.zeros(n_variables)
    input_indices, constraints = np.arange(len(row)), []
    lower[input_indices], upper[input_indices] = row - radius, row + radius
    for W, b in net.layers:
        big_m = np.abs(W) @ np.maximum(-lower, upper)[input_indices] + np.abs(b)
        units = (
            len(row)
            + 2 * sum(len(constraint.A) for constraint in constraints[::3])
            + np.arange(len(b))
        )
        sums = np.zeros((len(b), n_variables))
        sums[:, input_indices] = W
        value, is_active = (
            np.eye(n_variables)[units],
            np.eye(n_variables)[units + len(b)] * big_m[:, None],
        )
        constraints += [
            LinearConstraint(value - sums, lb=b),
            LinearConstraint(value - sums + is_active, ub=b + big_m),
            LinearConstraint(value - is_active, ub=0),
        ]
        upper[units], integrality[units + len(b)], input_indices = big_m, 1, units
    cost = np.zeros(n_variables)
    cost[input_indices] = coefficients @ net.readout[0]
    options = {"mip_rel_gap": 0}
    solution = milp(
        cost,
        constraints=constraints,
        integrality=integrality,
        bounds=Bounds(lower, upper),
        options=options,
    )
    return solution.fun + coefficients @ net.readout[1]


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(PRECISIONS))
def test_bounds_hold_exactly_on_any_box(exact_output, seed, precision):
    rng = np.random.default_rng(seed)
    net = build_random_net([*rng.integers(1, 6, rng.integers(1, 6)), 1], rng, precision)
    rows = rng.normal(size=(3, net.n_inputs))
    radius = 10.0 ** rng.choice([-17, -8, -2, -1, 0], (3, 1)) * rng.integers(0, 3, rows.shape)
    for row, row_radius, low, high in zip(
        rows, radius, *compute_enclosure(net, rows, radius), strict=True
    ):
        points = sample_box(row, row_radius, rng, 8)
        outputs = [*(exact_output(net, x) for x in points), *net.forward(points).tolist()]
        assert Fraction(low) <= min(outputs)
        assert max(outputs) <= Fraction(high)


@pytest.mark.parametrize("widths", [[4, 8, 1], [3, 5, 5, 1], [1, 6, 6, 1], [3, 6, 4, 3]])
def test_bounds_are_close_to_a_complete_verifier(widths):
    rng = np.random.default_rng(1)
    net, rows = build_random_net(widths, rng), rng.normal(size=(8, widths[0]))
    low, high = (bound.reshape(8, -1)[:, 0] for bound in compute_enclosure(net, rows, 0.2))
    first = np.eye(widths[-1])[0]
    minima, negated_maxima = (
        [solve_exact_minimum(net, x, 0.2, coefficients) for x in rows]
        for coefficients in (first, -first)
    )
    assert (low <= np.add(minima, 1e-6)).all()
    assert (-high <= np.add(negated_maxima, 1e-6)).all()
    assert (high - low).sum() < -1.5 * np.sum([minima, negated_maxima])
    interval_bounds = bound_intervals(net, rows - 0.2, rows + 0.2)
    assert (interval_bounds[1] - interval_bounds[0])[:, 0].sum() > 1.3 * (high - low).sum()


def test_only_selected_boxes_are_tightened():
    rng = np.random.default_rng(0)
    net, rows = build_random_net([3, 8, 8, 1], rng), rng.normal(size=(20, 3))
    selected = np.arange(20) % 3 == 0
    bounds = np.array(compute_enclosure(net, rows, 0.2, lambda low, high: selected))
    interval_bounds = np.array(bound_intervals(net, rows - 0.2, rows + 0.2))[..., 0]
    np.testing.assert_allclose(
        bounds, np.where(selected, compute_enclosure(net, rows, 0.2), interval_bounds)
    )
    assert (np.ptp(bounds - interval_bounds, axis=0)[selected] > 0.01).all()


def test_the_proven_radius_nearly_reaches_a_counter_example():
    rng = np.random.default_rng(0)
    net, rows = build_random_net([5, 10, 1], rng), rng.normal(size=(15, 5))
    net = Network(net.layers, (net.output[0], net.output[1] - np.median(net.forward(rows)) + 0.01))
    signs, radii = np.sign(net.forward(rows))[:, None], proven_radius(net, rows)
    cases = list(zip(rows, radii, signs, strict=True))
    assert all(solve_exact_minimum(net, row, t, sign) > -1e-6 for row, t, sign in cases)
    assert (
        np.mean([solve_exact_minimum(net, row, t / 0.9, sign) < 0 for row, t, sign in cases]) > 0.6
    )


def test_several_outputs_are_proven_by_their_differences():
    rng = np.random.default_rng(0)
    net, rows = build_random_net([3, 8, 4], rng), rng.normal(size=(12, 3))
    # A large term that all outputs share widens each one's bounds, and changes no answer.
    net = Network(net.layers, (net.output[0] + 100 * rng.normal(size=8), net.output[1]))
    y, identity = net.answers(rows), np.eye(4)
    assert certify(net, rows, y).exact
    assert certify(net, rows, (y + 1) % 4).misclassified == list(range(12))
    safe = [
        all(
            solve_exact_minimum(net, x, 0.1, identity[label] - identity[other]) > 0
            for other in {0, 1, 2, 3} - {label}
        )
        for x, label in zip(rows, y, strict=True)
    ]
    assert 0 < sum(safe) < 12
    assert certify(net, rows, y, 0.1).fragile == np.flatnonzero(~np.array(safe)).tolist()
    with pytest.raises(PleatnetError, match="from 0 to 3"):
        certify(net, rows, y + 4)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("tail", TAILS)
def test_proven_radius_of_a_tail_matches_the_distance_to_its_cuts(
    noisy, plain_output, tail, precision
):
    X, y = noisy(160, 2, noise=1.5)
    head = PleatClassifier(precision=precision, **TAILS[tail]).fit(X, y).heads_[0]
    gaps = np.abs(head.score.forward(X)[:, None] - head.cuts).min(axis=1)
    radii = proven_radius(head.network, X)
    assert np.median(compute_proven_radii([head], X, 1.0) / radii) == pytest.approx(1, abs=0.02)
    ratios = radii * np.abs(head.score.output[0]).sum() / gaps
    # The paper's folds are bounded by intervals, which are slightly loose at each row's fold.
    min_ratio = 0.85 if tail == "paper" else 0.98
    assert np.quantile(ratios, 0 if precision == "float64" else 0.25) > min_ratio
    assert np.quantile(ratios, 1 if precision == "float64" else 0.9) < 1.02
    rng = np.random.default_rng(0)
    radius = 10 ** rng.uniform(-5, 0.5, (len(X), 1))
    for row, row_radius, low, high in zip(
        X, radius, *compute_enclosure(head.network, X, radius), strict=True
    ):
        outputs = plain_output(head.network, sample_box(row, row_radius, rng, 60))
        assert low <= outputs.min()
        assert outputs.max() <= high


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("tail", ["pleat", "paired"])
def test_rows_far_from_the_cuts_get_their_full_radius(noisy, tail, precision):
    X, y = noisy(160, 2, noise=1.5)
    head = PleatClassifier(precision=precision, **TAILS[tail]).fit(X, y).heads_[0]
    far = np.outer([-1e3, -30, 30, 1e3], head.score.output[0] / np.abs(head.score.output[0]).max())
    gaps = np.abs(head.score.forward(far)[:, None] - head.cuts).min(axis=1)
    ratios = proven_radius(head.network, far) * np.abs(head.score.output[0]).sum() / gaps
    assert ratios == pytest.approx(1, abs=0.02)


def test_a_deep_net_with_no_layer_of_rank_one_is_still_bounded():
    rng = np.random.default_rng(0)
    layers = [(np.eye(3) + rng.normal(0, 0.02, (3, 3)), rng.normal(0, 0.1, 3)) for _ in range(40)]
    net, row = Network(layers, ([1, -1, 1], 0)), np.array([1.0, 2, 1])
    (low,), (high,) = compute_enclosure(net, [row], 0.1)
    outputs = net.forward(sample_box(row, 0.1, rng, 100))
    assert low <= outputs.min() < outputs.max() <= high < low + 5 * np.ptp(outputs)


def test_certificate_distinguishes_fragile_from_misclassified_rows():
    net, X = Network([], ([1, 0], 0)), [[1, 0], [0.1, 0], [-1, 0], [0.05, 0]]
    certificate = certify(net, X, [1, 1, 1, 1], [[0.2, 9], [0.2, 9], [0.2, 9], [0.01, 9]])
    assert (certificate.misclassified, certificate.fragile, certificate.unproven) == (
        [1, 2],
        [1],
        [],
    )
    assert (certificate.radius, certificate.narrowed, certificate.exact) == ([0.2, 9], [3], False)
    assert certify(net, X[:1], [1], 0.25).margin == pytest.approx(0.75)


def test_a_box_that_may_overflow_proves_nothing():
    net = build_random_net([2, 3, 1], np.random.default_rng(0), "float32")
    assert np.isnan(compute_enclosure(net, [[0, 0]], 1e39)).all()


def test_the_radius_is_infinite_without_a_scale_and_zero_on_the_boundary():
    net = Network([], ([1.0, -1.0], 0))
    assert proven_radius(net, [[0.3, 0.3], [1, 0]], [[1, 1], [0, 0]]).tolist() == [0, np.inf]
    assert proven_radius(net, [[3e200, 1e200]]) == pytest.approx(1e200, rel=0.01)


@pytest.mark.parametrize("radius", [-1, np.nan, np.inf, [1, 2, 3], "wide"])
def test_invalid_radius_is_rejected(radius):
    with pytest.raises(PleatnetError, match="`radius` must"):
        certify(Network([], ([1, 1], 0)), [[1, 2]], [1], radius)


def test_sklearn_model_is_certified_with_its_class_labels(noisy):
    X, y = noisy(60)
    mlp = MLPClassifier((4,), tol=1, random_state=0).fit(X, np.where(y, "pass", "fail"))
    assert certify(mlp, X, mlp.predict(X)).exact
    radii = proven_radius(mlp, X)
    assert certify(mlp, X, mlp.predict(X), radii[:, None]).exact
    assert len(certify(mlp, X, mlp.predict(X), 1.02 * radii[:, None]).fragile) == 60


def test_radius_descriptions_round_down_and_name_the_remedy():
    description = describe_proven_radius(np.array([0.000019999, 0.5, 0.0299]))
    assert "up to 0.0019% of" in description
    assert "up to 2.9%" in description
    assert "`radius`" in description
    assert describe_proven_radius(np.array([np.inf])) == ""
    assert describe_proven_radius(np.array([0, 0.1, 0.1])).startswith("For 1 of the rows")
    certificate = certify(
        Network([], ([1, 0], 0)), [[9, 0], [8, 0]], [1, 1], [[0.29999, 0], [0.1, 0]]
    )
    assert "mass ± 0.299. 1 row has a smaller box" in describe_radius(certificate, ["mass", "kind"])


def test_named_radii_are_matched_to_columns_by_name():
    net, X = Network([], ([1.0, 0.0], 0)), pd.DataFrame({"a": [1.0], "b": [1.0]})
    for radius in pd.Series({"b": 5, "a": 0.5}), {"b": 5, "a": 0.5}:
        assert certify(net, X, [1], radius).radius == [0.5, 5]
        assert proven_radius(net, X, radius) == pytest.approx([2], rel=0.01)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_selected_boxes_get_coarse_bounds_and_then_refined_ones(precision):
    rng = np.random.default_rng(0)
    net, X = build_random_net([3, 12, 12, 8, 1], rng, precision), rng.normal(size=(40, 3))
    refined_indices, seen_bounds = np.arange(20), []

    def select_boxes(low, high):
        seen_bounds.append((low.copy(), high.copy()))
        return np.arange(len(X)) if len(seen_bounds) == 1 else refined_indices

    low, high = compute_enclosure(net, X, 0.2, select_boxes)
    (interval_low, interval_high), (coarse_low, coarse_high) = seen_bounds
    assert np.sum(coarse_high - coarse_low) < np.sum(interval_high - interval_low)
    assert np.sum(high - low) < np.sum(coarse_high - coarse_low)
    np.testing.assert_array_equal(low[20:], coarse_low[20:])
    assert (low[:20] >= compute_enclosure(net, X[:20], 0.2)[0] - 1e-9).all()
    for row, row_low, row_high in zip(X, low, high, strict=True):
        outputs = net.forward(sample_box(row, 0.2, rng, 200))
        assert row_low <= outputs.min() <= outputs.max() <= row_high

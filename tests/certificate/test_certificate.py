"""Interval and chain bounds, against exact fractions and randomly ordered evaluations."""

import ast
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pleatnet.certificate
from pleatnet import Network, PleatClassifier, certify
from pleatnet.certificate import compute_enclosure, find_unproven_by_cuts
from pleatnet.errors import PleatnetError
from pleatnet.geometry.bumps import Boxes, find_bumps

PRECISIONS = ["float64", "float32"]
TAIL_OPTIONS = {
    "pleat": {"projection": [1, 0.1]},
    "paired": {"effort": 0},
    "paper": {"method": "paper"},
}


def round_to_precision(value, precision):
    """Round a fraction to nearest, once, as the hardware would."""
    if not value:
        return value
    exponent = np.frexp(float(abs(value)))[1] - np.finfo(precision).nmant - 1
    step = Fraction(2) ** int(exponent)
    return round(value / step) * step


def evaluate_in_random_order(net, row, rng):
    """Evaluate with random orders and groupings of each sum, and random fused multiply-adds."""

    def compute_sum(weights, bias, values):
        terms = [Fraction(float(w)) * v for w, v in zip(weights, values, strict=True)]
        terms = [
            term if rng.random() < 0.3 else round_to_precision(term, net.precision)
            for term in terms
        ]
        terms.append(Fraction(float(bias)))
        while len(terms) > 1:
            pair = terms.pop(rng.integers(len(terms))), terms.pop(rng.integers(len(terms)))
            terms.append(round_to_precision(sum(pair), net.precision))
        return terms[0]

    values = [round_to_precision(Fraction(x), net.precision) for x in row]
    for W, b in net.layers:
        values = [max(compute_sum(w, bias, values), 0) for w, bias in zip(W, b, strict=True)]
    return compute_sum(*net.output, values)


@pytest.fixture(
    scope="module", params=[(k, p) for k in TAIL_OPTIONS for p in PRECISIONS], ids="-".join
)
def fitted(request, noisy):
    kind, precision = request.param
    X, y = noisy(40 if kind == "paper" else 160, 2, noise=1.5)
    clf = PleatClassifier(precision=precision, **TAIL_OPTIONS[kind]).fit(X, y)
    assert clf.heads_[0].tail == kind
    return clf, X, y


def assert_enclosed(net, rows, exact_output, rng):
    for row, low, high in zip(rows, *compute_enclosure(net, rows), strict=True):
        for value in (exact_output(net, row), evaluate_in_random_order(net, row, rng)):
            assert Fraction(low) <= value <= Fraction(high)


def perturb_one_parameter(net, rng):
    layers = [(W.copy(), b.copy()) for W, b in net.layers]
    parameters = layers[rng.integers(len(layers))][rng.integers(2)].reshape(-1)
    index, relative_change = (
        rng.integers(len(parameters)),
        10 ** rng.uniform(-7, 0.5) * rng.choice([-1, 1]),
    )
    parameters[index] += relative_change * (parameters[index] or 1)
    return Network(layers, net.output)


def test_bounds_hold_on_rows_cuts_hinges_and_outliers(fitted, exact_output):
    clf, X, _ = fitted
    head, rng = clf.heads_[0], np.random.default_rng(0)
    w, b = (np.float64(part) for part in head.score.output)
    hinges = np.cumsum([-bias[1] for _, bias in clf.network_.layers], dtype=float)
    scores = np.concatenate([rng.choice(head.cuts, 12), rng.choice(hinges, 12), [1e3, 1e15, -1e15]])
    rows = np.vstack([X[:12], np.outer(scores - b, w) / (w @ w)])
    assert_enclosed(clf.network_, rows, exact_output, rng)


def test_margin_is_a_true_bound(fitted, exact_output):
    clf, X, y = fitted
    outputs = [exact_output(clf.network_, row) for row in X]
    assert [output > 0 for output in outputs] == y.tolist()
    assert 0 < clf.certificate_.margin <= min(map(abs, outputs))


def test_perturbed_weights_that_misclassify_are_not_certified(fitted, plain_output, exact_output):
    clf, X, y = fitted
    rng, n_harmful = np.random.default_rng(0), 0
    for trial in range(300):
        net = perturb_one_parameter(clf.network_, rng)
        output, (low, high) = plain_output(net, X), compute_enclosure(net, X)
        assert ((low <= output) & (output <= high)).all()
        misclassified = np.flatnonzero((output > 0) != y)
        certificate = certify(net, X, y)
        assert set(misclassified) <= set(certificate.misclassified)
        assert not (len(misclassified) and certificate.exact)
        n_harmful += bool(len(misclassified))
        if trial < 10:
            assert_enclosed(net, X[:2], exact_output, rng)
    assert n_harmful > 30


@given(st.integers(0, 10**6), st.sampled_from(PRECISIONS), st.booleans())
def test_bounds_hold_for_any_chain_of_pleats(exact_output, seed, precision, on_grid):
    rng = np.random.default_rng(seed)
    shifts = rng.integers(0, 5, 10) / 4 if on_grid else rng.exponential(size=10)
    slopes = rng.normal(size=10) * 10.0 ** rng.integers(-2, 3, 10)
    layers = [(rng.normal(size=(2, 3)), rng.normal(2, 2, 2))]
    layers += [([[1, w], [0, 1]], [0, -shift]) for w, shift in zip(slopes, shifts, strict=True)]
    layers += [(rng.normal(size=(2, 2)), rng.normal(size=2))]
    layers = [(np.asarray(W, precision), np.asarray(b, precision)) for W, b in layers]
    net = Network(layers, (rng.normal(size=2).astype(precision), 0.5))
    rows = rng.normal(size=(6, 3)) * 10.0 ** rng.choice([0, 0, 1, 9], (6, 1))
    assert_enclosed(net, rows, exact_output, rng)
    radius = np.abs(rows) * 10.0 ** rng.choice([-13, -11, -4, -3, -1, 0], (6, 1))
    for row, row_radius, low, high in zip(
        rows, radius, *compute_enclosure(net, rows, radius), strict=True
    ):
        for x in row + row_radius * rng.choice([-1, 1, 0.3], (2, 3)):
            assert Fraction(low) <= evaluate_in_random_order(net, x, rng) <= Fraction(high)


def test_a_row_that_depends_on_the_order_of_summation_is_unproven():
    certificate = certify(Network([], ([1, 1, 1], -0.5)), [[1e16, 1, -1e16], [1, 1, 1]], [1, 1])
    assert certificate.unproven == certificate.misclassified == [0]
    assert (certificate.exact, certificate.margin) == (False, 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e308])
@pytest.mark.parametrize("layer", [0, 1, 3, -1])
def test_overflow_and_nan_prove_nothing(noisy, bad, layer):
    X, y = noisy(60, 1)
    net = PleatClassifier(projection=[1]).fit(X, y).network_
    net.layers[layer][0][0, -1] = bad
    assert not certify(net, X, y).exact


def test_conflicts_are_forced_errors_only_for_the_minority():
    net, X = Network([], ([1], -0.5)), [[0], [1], [1], [1]]
    assert certify(net, X, [0, 1, 1, 0]).exact
    certificate = certify(net, X, [0, 1, 0, 0])
    assert (certificate.exact, certificate.conflicts, certificate.forced, certificate.given_up) == (
        False,
        [[1, 2, 3]],
        1,
        [2, 3],
    )


def test_cut_lookup_reports_straddling_and_misclassified_rows():
    low, high, expected = (
        np.array([0, 0.9, 2, 4]),
        np.array([0.1, 1.1, 2, 4]),
        np.array([0, 1, 1, 1]),
    )
    assert find_unproven_by_cuts(low, high, np.array([1.0, 3.0]), False, expected > 0).tolist() == [
        1,
        3,
    ]


def test_labels_must_be_booleans():
    with pytest.raises(PleatnetError, match="classes_"):
        certify(Network([], ([1], 0)), [[1], [2]], [1, 2])


def test_certificate_imports_no_net_builder():
    imported = {
        node.module.split(".")[1]
        for file in Path(pleatnet.certificate.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pleatnet.")
    }
    assert imported == {"certificate", "errors", "messages", "network", "tables", "utils"}


@given(st.integers(0, 10**6), st.sampled_from(PRECISIONS))
def test_bounds_hold_on_wide_sparse_and_integer_layers(exact_output, seed, precision):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.choice([0.5, 2, 4])

    def draw_values(*shape):
        values = scale * rng.normal(size=shape) * (rng.random(shape) < 0.6)
        return (values.round() if seed % 2 else values).astype(precision)

    net = Network(
        [(draw_values(11, 3), draw_values(11)), (draw_values(9, 11), draw_values(9))],
        (draw_values(9), 1),
    )
    assert_enclosed(net, draw_values(2, 3).astype(float), exact_output, rng)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("is_integer", [False, True])
def test_bounds_hold_on_a_score_of_many_columns(exact_output, precision, is_integer):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5, 131)) * 10.0 ** rng.integers(-2, 3, (5, 131))
    weights, *rows = (values.round() if is_integer else values).astype(precision).astype(float)
    net = Network([], (weights.astype(precision), 3))
    assert_enclosed(net, np.array(rows), exact_output, rng)
    low, high = compute_enclosure(net, rows)
    assert (high - low <= 300 * np.finfo(precision).eps * (np.abs(rows) @ np.abs(weights))).all()
    assert (low == high).all() == is_integer
    assert np.isnan(compute_enclosure(net, np.diag(np.full(131, np.inf)))).all()


def test_integer_sums_are_exact_until_they_exceed_the_precision():
    net = Network([], (np.float32([3, -2]), 1))
    low, high = compute_enclosure(net, [[5, 7], [2**24, 1], [5.5, 7]])
    assert (low == high).tolist() == [True, False, False]
    assert low[0] == 2


def test_infinite_weight_gives_nan_even_on_a_zero_input():
    assert np.isnan(compute_enclosure(Network([], ([np.inf, 1], 0)), [[0, 1]])).all()


def test_float32_rows_one_ulp_apart_are_proven_after_the_cast():
    X, y = 1.7e9 + np.array([[60.0], [70.0], [200.0]]), [0, 1, 0]
    front = Network([], (np.float32([0]), -1))
    net = front.with_bumps(find_bumps(front, Boxes.from_rows(X, y), np.ones(3, bool))[0])
    assert net.answers(X).tolist() == y
    assert certify(net, X, y).exact
    assert certify(net, X, y, radius=1).exact
    assert certify(net, X, y, radius=5).fragile == [0]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_bounds_hold_through_a_deep_stack_of_width_two(exact_output, precision):
    rng = np.random.default_rng(0)
    weights, biases = np.eye(2) + rng.normal(0, 0.1, (70, 2, 2)), rng.normal(0, 0.2, (70, 2))
    net, rows = (
        Network.from_stacks([(weights, biases)], ([1, -1], 0), precision),
        rng.random((3, 2)),
    )
    assert_enclosed(net, 9 * rows, exact_output, rng)
    assert np.ptp(compute_enclosure(net, 9 * rows), axis=0).max() < 0.1
    assert np.isnan(compute_enclosure(net, [[np.finfo(precision).max, 1]])).all()


def test_box_bounds_hold_for_any_rounding_and_perturbed_weights(fitted, exact_output):
    clf, X, _ = fitted
    rng = np.random.default_rng(0)
    for trial in range(12):
        net = perturb_one_parameter(clf.network_, rng) if trial % 2 else clf.network_
        row, radius = X[rng.integers(len(X))], 10 ** rng.uniform(-9, 0)
        (low,), (high,) = compute_enclosure(net, [row], radius)
        for x in row + radius * rng.choice([-1, 1, rng.uniform(-1, 1)], (2, 2)):
            for value in (exact_output(net, x), evaluate_in_random_order(net, x, rng)):
                assert Fraction(low) <= value <= Fraction(high)

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pleatnet import Network, PleatClassifier, certify
from pleatnet.classifier.fit import tradeoff
from pleatnet.classifier.tails.pleat import build_pleated_tail


def compute_expected_depth(labels):
    changes = int(np.count_nonzero(np.diff(np.asarray(labels, int))))
    return 0 if changes <= 1 else -(-changes // 2)


@pytest.mark.parametrize("count", range(2, 13))
def test_pleated_tail_is_exact_for_every_labelling(plain_output, count):
    x = np.cumsum(np.random.default_rng(count).uniform(0.1, 3, count))
    score = Network([], ([1], 0))
    for labels in map(np.array, product([False, True], repeat=count)):
        cuts = (x[:-1] + x[1:])[labels[1:] != labels[:-1]] / 2
        net = build_pleated_tail(cuts, labels[0], "float64").append_to(score)
        assert net.depth == compute_expected_depth(labels)
        assert np.array_equal(plain_output(net, x[:, None]) > 0, labels)
        assert certify(net, x[:, None], labels).exact


def build_reference_tail(cuts):
    """Return layers and an output that is positive between cuts 0 and 1, 2 and 3, and so on."""
    starts, ends = cuts[0::2], cuts[1::2]
    widths = ends - starts
    # A falling line must be back at 0 before the next one rises.
    gaps = (starts[2::2] - ends[1:-1:2]) / (widths[1:-1:2] + widths[2::2])
    eps = min(0.25, gaps.min(initial=1) / 2)

    rising = np.arange(len(widths)) % 2 == 0
    slopes = np.where(rising, 1, -1) / widths
    zeros = np.where(rising, starts - eps * widths, ends + eps * widths)
    # A rising line starts from 0. A falling one starts where it meets the line before.
    hinges, bends = zeros.copy(), slopes.copy()
    for j in range(1, len(widths), 2):
        bends[j] = slopes[j] - slopes[j - 1]
        hinges[j] = (slopes[j] * zeros[j] - slopes[j - 1] * zeros[j - 1]) / bends[j]

    layers, carry_weight = [([[1], [1]], -hinges[:2])], bends[0]
    for j in range(1, len(widths) - 1):
        # r <- relu(r + bend * p), and p <- relu(p - the distance to the next hinge).
        layers.append(([[carry_weight, bends[j]], [0, 1]], [0, hinges[j] - hinges[j + 1]]))
        carry_weight = 1
    # How far the zigzag is above 1, and below 2ε. In the band, both are less than ε.
    layers.append((np.outer([1, -1], [carry_weight, bends[-1]]), [-1, 2 * eps]))
    return layers, ([-1, -1], eps)


@pytest.mark.parametrize("count", [4, 6, 8, 30])
def test_pleated_tail_matches_reference_construction(count):
    cuts = np.cumsum(np.random.default_rng(count).uniform(0.1, 3, count))
    reference = Network(*build_reference_tail(cuts))
    network = build_pleated_tail(cuts, False, "float64").append_to(Network([], ([1], 0)))
    for expected, actual in zip(
        [*reference.layers, reference.output], [*network.layers, network.output], strict=True
    ):
        np.testing.assert_allclose(np.append(*expected), np.append(*actual), rtol=1e-9)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_tail_with_thousands_of_layers_is_exact(plain_output, precision):
    X, y = np.arange(8000.0)[:, None], np.random.default_rng(0).random(8000) < 0.5
    clf = PleatClassifier(projection=[1], precision=precision).fit(X, y)
    assert clf.network_.depth == compute_expected_depth(y) > 1900
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("shift", [0, 2.5, -2.5])
@pytest.mark.parametrize("sign", [1, -1])
def test_paired_tail_is_shallower_than_pleated_tail(plain_output, precision, shift, sign):
    rng = np.random.default_rng(1)
    x = np.linspace(-2, 2, 1500) + rng.uniform(0, 1e-3, 1500)
    y = sign * (x + 2 * rng.normal(size=1500)) > shift
    clf = PleatClassifier(precision=precision).fit(x[:, None], y)
    assert clf.heads_[0].tail == "paired"
    assert clf.network_.depth < 0.85 * compute_expected_depth(y)
    assert len(clf.heads_[0].steps.kinds) == clf.network_.depth
    assert np.array_equal(plain_output(clf.network_, x[:, None]) > 0, y)


@pytest.mark.parametrize(
    "options",
    [
        {"projection": [1]},
        {},
        {"method": "paper"},
        {"tolerance": 0.1},
        {"objective": "accuracy"},
        {"max_width": 6},
        {"max_width": None},
        {"max_width": None, "objective": "accuracy"},
    ],
)
def test_cuts_agree_with_layers_on_new_rows(plain_output, noisy, options):
    X, y = noisy(400, 1)
    clf = PleatClassifier(effort=0.1, **options).fit(X, y)
    head = clf.heads_[0]
    new_rows = np.random.default_rng(1).normal(0, 3, (20_000, 1))
    if not head.score.depth:  # Also the middle of every interval, however thin.
        middles = (head.cuts[:-1] + head.cuts[1:])[np.diff(head.cuts) > 1e-11] / 2
        new_rows = np.vstack(
            [new_rows, (middles[:, None] - head.score.output[1]) / head.score.output[0]]
        )
    assert np.array_equal(clf.predict(new_rows), plain_output(clf.network_, new_rows) > 0)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=9), st.integers(0, 12))
def test_run_relabelling_is_optimal(weights, budget):
    weights, labels = np.array(weights), np.arange(len(weights)) % 2 == 1
    outcomes = [
        (compute_expected_depth(labels ^ flip), weights[flip].sum())
        for flip in map(np.array, product([False, True], repeat=len(weights)))
    ]
    flip = tradeoff.select_runs_to_flip(weights, budget)
    best = min(outcome for outcome in outcomes if outcome[1] <= budget)
    assert (compute_expected_depth(labels ^ flip), weights[flip].sum()) == best
    depths, errors = tradeoff.compute_depth_curve(weights)
    assert depths[errors <= budget].min() == best[0]


@given(st.lists(st.booleans(), min_size=4, max_size=11), st.sampled_from([0.1, 0.2, 0.35]))
def test_tolerance_is_optimal_through_the_estimator(plain_output, labels, tolerance):
    X, y = np.arange(len(labels), dtype=float)[:, None], np.array(labels)
    assume(0 < y.sum() < len(y))
    clf = PleatClassifier(projection=[1], tolerance=tolerance).fit(X, y)
    labellings = map(np.array, product([False, True], repeat=len(y)))
    allowed = [
        labelling for labelling in labellings if (labelling != y).sum() <= tolerance * len(y)
    ]
    assert clf.network_.depth == min(map(compute_expected_depth, allowed))
    misclassified = np.flatnonzero((plain_output(clf.network_, X) > 0) != y).tolist()
    assert misclassified == clf.certificate_.given_up == clf.misclassified_
    assert len(misclassified) <= tolerance * len(y)


@pytest.mark.parametrize("projection", [None, [1]])
def test_exception_covers_narrow_interval(projection):
    x = np.arange(100.0)
    y = (x >= 50) ^ np.isin(x, [7, 20, 83])
    clf = PleatClassifier(projection=projection).fit(x[:, None], y)
    assert np.array_equal(clf.predict(x[:, None]), y)
    for offset in (-0.1, 0.1, 0.45):
        assert np.array_equal(clf.predict(x[:, None] + offset), x >= 50)


@pytest.mark.parametrize("stripe", [1, 3, 10])
@pytest.mark.parametrize("projection", [None, [1]])
def test_stripes_keep_cuts_in_the_middle(stripe, projection):
    x = np.arange(120.0)[:, None]
    y = x[:, 0] // stripe % 2
    clf = PleatClassifier(projection=projection).fit(x, y)
    for offset in (-0.45, 0.45):
        assert np.array_equal(clf.predict(x + offset)[1:-1], y[1:-1])


def test_parity_keeps_cuts_in_the_middle():
    X = np.array(list(product([0.0, 1.0], repeat=8)))
    clf = PleatClassifier(projection=np.ones(8)).fit(X, X.sum(axis=1) % 2)
    np.testing.assert_allclose(clf.heads_[0].cuts, np.arange(8) + 0.5)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    "options", [{}, {"projection": [1]}, {"method": "paper"}, {"max_width": None}], ids=str
)
@pytest.mark.parametrize("seed", range(4))
def test_predict_matches_layers_on_round_numbers(plain_output, precision, options, seed):
    rng = np.random.default_rng(seed)
    x = 100.0 * np.sort(rng.choice(200, [5, 12, 60, 150][seed], replace=False))
    y = x + rng.normal(0, 5000, len(x)) > 10_000
    y[:2] = True, False
    clf = PleatClassifier(precision=precision, effort=0, **options).fit(x[:, None], y)
    new_rows = np.arange(-500.0, 20_500, 1 if precision == "float64" else 10)[:, None]
    assert np.array_equal(clf.predict(new_rows), plain_output(clf.network_, new_rows) > 0)


@pytest.mark.parametrize("max_width", [2, None])
def test_size_curve_matches_fits_with_tolerance(noisy, max_width):
    X, y = noisy(800, 1)
    head = PleatClassifier(effort=0, max_width=max_width).fit(X, y).heads_[0]
    assert head.tail == ("paired" if max_width else "block")
    sizes, errors = head.size_curve
    assert (sizes[0], errors[0]) == (head.network.size, 0)
    for error_budget in (8, 40, 100):
        clf = PleatClassifier(effort=0, max_width=max_width, tolerance=error_budget / 800).fit(X, y)
        assert sizes[errors <= error_budget].min() == pytest.approx(clf.network_.size, rel=0.1)

from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from pleatnet import PleatClassifier
from pleatnet.classifier.search.accurate.hinges import HingeLayer, find_jumps
from pleatnet.training.initialisation import initialise_front

pytestmark = pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")


def fit_classifier(X, y, sample_weight=None, **options):
    clf = PleatClassifier(**{"objective": "accuracy", "max_width": None} | options)
    return clf.fit(X, y, sample_weight=sample_weight)


def test_prepending_hinges_preserves_scores():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.lognormal(size=200), rng.random(200) < 0.3, np.ones(200)])
    hinges = HingeLayer.from_points(points, 4, [(0, np.array([1.0, 1.1]))])
    new_points = 3 * rng.normal(size=(500, 3))
    front = initialise_front([hinges.compute_ramps(new_points).shape[1], 5, 1], rng)
    assert hinges.prepend_to_front(front).widths[1] == hinges.size == 5 + 2 + 1
    np.testing.assert_allclose(
        hinges.prepend_to_front(front).compute_scores(new_points),
        front.compute_scores(hinges.compute_ramps(new_points)),
        atol=1e-5,
    )


def test_find_jumps_detects_step_and_ignores_slope():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1000, 2))
    y = rng.random(1000) < expit(6 * (points[:, 0] > 0.4) - 3 + 0.5 * points[:, 1])
    ((column, knots),) = find_jumps(points, np.eye(2)[y.astype(int)], np.ones(1000))
    assert column == 0
    np.testing.assert_allclose(knots, 0.4, atol=0.03)


def test_thresholds_on_heavy_tailed_columns_generalise(plain_output):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 3, (6000, 5))
    rule = (X[:, 0] > 0.2) & (X[:, 1] < 8)
    y = rule ^ (rng.random(6000) < 0.05)
    clf = fit_classifier(X[:800], y[:800])
    assert np.array_equal(plain_output(clf.network_, X[:800]) > 0, y[:800])
    assert clf.score(X[800:], rule[800:]) > 0.98


def test_linear_rule_needs_at_most_hinge_layer(noisy):
    assert fit_classifier(*noisy(rows=500, noise=2)).heads_[0].score.depth <= 1


def test_tie_break_separates_rows_outside_knot_range():
    x = np.arange(600.0)[:, None]
    y = (x[:, 0] // 150 % 2 == 1) ^ np.isin(x[:, 0], [1, 598])
    clf = fit_classifier(x, y)
    assert clf.heads_[0].score.depth
    assert clf.certificate_.exact
    assert np.array_equal(clf.predict(x + 0.3)[[1, 598]], [False, True])


def test_recurring_points_use_observed_class_fractions():
    X = np.repeat(list(product([0.0, 1.0], repeat=3)), 100, axis=0)
    y = X.sum(axis=1) % 2 != (np.arange(800) % 10 == 0)
    assert log_loss(y, fit_classifier(X, y).predict_proba(X)) < 0.34  # A tenth are flipped: 0.325.


def test_random_labels_give_chance_level_log_loss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 150)), rng.integers(2, size=2000)
    assert (
        log_loss(y[200:], fit_classifier(X[:200], y[:200]).predict_proba(X[200:]))
        < np.log(2) + 0.02
    )


def test_sample_weights_shift_decision_boundary(noisy):
    X, y = noisy()
    unweighted, weighted = (
        fit_classifier(X, y, 1 + extra * y).predict(X + 0.01).mean() for extra in (0, 4)
    )
    assert weighted > unweighted + 0.15


@pytest.mark.parametrize("options", [{"max_width": 20}, {"precision": "float32"}, {}], ids=str)
def test_fit_with_limits_and_outlier_is_exact_and_accurate(plain_output, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 3))
    y = np.abs(X[:, 0]) + 0.1 * rng.normal(size=1300) > 0.7
    X[0, 1] = 1e15
    clf = fit_classifier(X[:300], y[:300], **options)
    assert clf.network_.width <= options.get("max_width", np.inf)
    assert np.array_equal(plain_output(clf.network_, X[:300]) > 0, y[:300])
    assert clf.score(X[300:], y[300:]) > 0.9


def test_fit_is_invariant_to_row_order_and_n_jobs(noisy):
    X, y = noisy(rows=120)
    y = y + (X[:, 1] > 1).astype(int)
    first, second = fit_classifier(X, y), fit_classifier(X[::-1], y[::-1], n_jobs=2)
    assert np.array_equal(first.decision_function(X + 0.1), second.decision_function(X + 0.1))

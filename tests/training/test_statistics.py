import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from pleatnet.training.cross_validated_models import (
    fit_forest,
    fit_kernel_ridge,
    fit_nearest_neighbours,
    fit_ridge,
)
from pleatnet.training.logistic import estimate_leave_one_out_log_odds, fit_logistic
from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.training.stacking import Predictions, blend_predictions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_stratified_sample_retains_rare_classes(rng):
    y = np.repeat([0, 1, 2], [10_000, 600, 20])
    assert np.bincount(y[sample_stratified_rows(y, 1000, rng)]).tolist() == [490, 490, 20]
    indices = sample_stratified_rows(y, 1000, rng, balanced_fraction=0.05)
    common, _, rare = np.bincount(y[indices])
    assert len(set(indices)) == 1000
    assert common > 900
    assert rare >= 16


@pytest.mark.parametrize("n_columns", [4, 300])
def test_logistic_fit_matches_scikit_learn(n_columns, rng):
    X, weight = rng.normal(size=(400, n_columns)), rng.uniform(0.5, 2, 400)
    y = X[:, 0] + rng.normal(size=400) > 0.5
    model = LogisticRegression(C=0.1, tol=1e-8).fit(X, y, weight)
    expected = np.append(model.coef_, model.intercept_)
    np.testing.assert_allclose(fit_logistic(X, y, weight, 0.1), expected, atol=0.01)


def test_leave_one_out_log_odds_approximate_refits(rng):
    X, weight = rng.normal(size=(80, 6)), np.ones(80)
    y = X[:, 0] + rng.normal(size=80) > 0
    parameters = fit_logistic(X, y, weight)
    others = ~np.eye(80, dtype=bool)
    refits = [LogisticRegression().fit(X[o], y[o]).decision_function(X[~o])[0] for o in others]
    np.testing.assert_allclose(
        estimate_leave_one_out_log_odds(X, y, weight, 1, parameters), refits, atol=0.05
    )


@pytest.mark.parametrize("n_columns", [5, 60])
def test_ridge_leave_one_out_matches_refit(n_columns, rng):
    X, class_fractions, weight = (
        rng.normal(size=(40, n_columns)),
        rng.random((30, 2)),
        rng.random(30),
    )
    predictions, model = fit_ridge(X, class_fractions, weight, np.array([3.0])), Ridge(3.0)
    targets = 4 * (class_fractions - np.average(class_fractions, axis=0, weights=weight))
    np.testing.assert_allclose(predictions.full_fit, model.fit(X[:30], targets, weight).predict(X))
    refit = model.fit(X[1:30], targets[1:], weight[1:]).predict(X[:1])[0]
    np.testing.assert_allclose(predictions.held_out[0], refit)


@pytest.mark.parametrize(
    ("fit_model", "extra_args"),
    [(fit_kernel_ridge, [1]), (fit_nearest_neighbours, []), (fit_forest, None)],
)
def test_held_out_predictions_learn_xor_but_not_noise(fit_model, extra_args, rng):
    X = rng.normal(size=(400, 2))
    for y, low, high in [(1 * (X.prod(axis=1) > 0), 0.9, 1), (rng.integers(2, size=400), 0, 0.58)]:
        predictions = fit_model(
            X, np.eye(2)[y], np.ones(400), *([rng, 24] if extra_args is None else extra_args)
        )
        assert low < np.mean(predictions.held_out.argmax(axis=1) == y) <= high


def test_blend_recovers_probabilities_and_ignores_uninformative_model(rng):
    logits, noise = rng.normal(size=(2, 5000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    models = [Predictions(part, part[:50]) for part in (3 * logits, noise)]
    actual = softmax(blend_predictions(models, np.eye(3)[y], np.ones(5000)).full_fit, axis=1)
    np.testing.assert_allclose(actual, softmax(logits[:50], axis=1), atol=0.04)

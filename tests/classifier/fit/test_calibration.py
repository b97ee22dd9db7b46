from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from pleatnet import PleatClassifier

pytestmark = pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")


def compute_held_out_losses(X, y, n_train, **options):
    """Return the log loss of the model, and of the class priors, on the rows after `n_train`."""
    clf = PleatClassifier(**{"effort": 0.1} | options).fit(X[:n_train], y[:n_train])
    probabilities = clf.predict_proba(X[n_train:])
    assert np.array_equal(clf.classes_[probabilities.argmax(axis=1)], clf.predict(X[n_train:]))
    class_priors = np.bincount(y[:n_train]) / n_train
    return log_loss(y[n_train:], probabilities), -np.log(class_priors[y[n_train:]]).mean()


@pytest.mark.parametrize(
    "options",
    [{}, {"max_width": None}, {"tolerance": 0.1}, {"method": "paper"}],
    ids=str,
)
@pytest.mark.parametrize("columns", [6, 150])
def test_loss_on_random_labels_is_close_to_prior_loss(columns, options):
    rng = np.random.default_rng(columns)
    X, y = rng.normal(size=(3000, columns)), rng.integers(2, size=3000)
    model_loss, prior_loss = compute_held_out_losses(X, y, 200, **options)
    assert model_loss < prior_loss + 0.02


@pytest.mark.parametrize("objective", ["size", "accuracy"])
def test_imbalanced_multiclass_loss_is_below_prior_loss(objective):
    rng = np.random.default_rng(0)
    y = rng.choice(4, 3000, p=[0.55, 0.25, 0.12, 0.08])
    X = rng.normal(size=(3000, 20)) + 1.5 * np.eye(20)[y]
    model_loss, prior_loss = compute_held_out_losses(X, y, 200, objective=objective)
    assert model_loss < prior_loss - 0.1


def test_chance_linear_separation_is_not_overconfident():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 50))
    y = (rng.random(3000) < expit(X[:, :9].sum(axis=1))).astype(int)
    assert PleatClassifier().fit(X[:130], y[:130]).network_.depth == 0
    assert compute_held_out_losses(X, y, 130)[0] < 0.6


def test_probabilities_approach_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    truth = expit(2 * X[:, 0] - 1)
    clf = PleatClassifier(projection=[1, 0]).fit(X, rng.random(4000) < truth)
    X_new = X + 0.01
    assert np.median(np.abs(clf.predict_proba(X_new)[:, 1] - truth)) < 0.03


@pytest.mark.parametrize(("bits", "copies"), [(8, 1), (3, 200)])
def test_parity_gets_confident_probabilities(bits, copies):
    X = np.repeat(list(product([0.0, 1.0], repeat=bits)), copies, axis=0)
    y = X.sum(axis=1) % 2
    assert log_loss(y, PleatClassifier(projection=np.ones(bits)).fit(X, y).predict_proba(X)) < 0.1


def test_sample_weights_shift_probabilities(noisy):
    X, y = noisy(rows=600)
    unweighted, weighted = (
        PleatClassifier(effort=0).fit(X, y, sample_weight=1 + extra * y).predict_proba(X + 0.01)
        for extra in (0, 3)
    )
    assert weighted[:, 1].mean() > unweighted[:, 1].mean() + 0.1


@pytest.mark.parametrize("objective", ["size", "accuracy"])
def test_duplicated_noise_does_not_increase_confidence(objective):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2100, 60)), rng.integers(2, size=2100)
    copies = np.where(np.arange(2100) < 100, 10, 1)
    X, y = np.repeat(X, copies, axis=0), np.repeat(y, copies)
    model_loss, prior_loss = compute_held_out_losses(X, y, 1000, objective=objective)
    assert model_loss < prior_loss + 0.03

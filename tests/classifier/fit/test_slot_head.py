"""One net for several classes, checked by plain numpy."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from pleatnet import PleatClassifier, load, save


def build_blobs(rows, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, 5)) + 2 * np.eye(5)[y % 5], y


@pytest.fixture(scope="module", params=["float64", "float32", "int32"])
def model(request):
    X, y = build_blobs(2400)
    X = np.rint(100 * X) if request.param == "int32" else X
    clf = PleatClassifier(max_width=None, effort=0, precision=request.param).fit(X[:400], y[:400])
    return clf, X[:400], y[:400], X[400:], y[400:]


def test_shared_net_classifies_every_training_row(model, plain_output):
    clf, X, y, *_ = model
    assert (len(clf.networks_), clf.network_.n_outputs) == (1, 4)
    assert (clf.certificate_.exact, clf.certificate_.precision) == (True, clf.precision)
    assert np.array_equal(plain_output(clf.network_, X).argmax(axis=1), y)
    assert np.array_equal(clf.predict(X), y)
    assert clf.verify(X, y).holds
    assert clf.verify(X, np.append((y[0] + 1) % 4, y[1:])).misclassified == [0]


def test_layers_predict_and_probabilities_follow_front_on_new_rows(model, plain_output):
    clf, _, _, X_new, y = model
    predictions, probabilities = clf.predict(X_new), clf.predict_proba(X_new)
    assert np.array_equal(plain_output(clf.network_, X_new).argmax(axis=1), predictions)
    assert np.array_equal(probabilities.argmax(axis=1), predictions)
    assert np.mean(plain_output(clf.heads_[0].score, X_new).argmax(axis=1) != predictions) < 0.003
    assert abs(probabilities.max(axis=1).mean() - np.mean(predictions == y)) < 0.06
    assert log_loss(y, probabilities) < 0.6


def test_exceptions_equal_front_errors(model, plain_output):
    clf, X, y, *_ = model
    front_errors = np.flatnonzero(plain_output(clf.heads_[0].score, X).argmax(axis=1) != y)
    explanation = clf.explain(X)
    assert (
        clf.exceptions_.tolist()
        == front_errors.tolist()
        == explanation.exception_row.dropna().tolist()
        != []
    )
    assert np.array_equal(clf.predict_proba(X).argmax(axis=1), y)
    np.testing.assert_allclose(explanation.iloc[:, 4:].sum(axis=1), explanation.trend, atol=1e-4)
    assert clf.feature_importances_.argmin() == 4


def test_saved_net_gives_identical_predictions(model, tmp_path):
    clf, X, y, X_new, _ = model
    save(clf, tmp_path / "model.json")
    loaded, rows = load(tmp_path / "model.json"), np.vstack([X, X_new])
    assert np.array_equal(loaded.predict_proba(rows), clf.predict_proba(rows))
    assert loaded.explain(X).equals(clf.explain(X))
    assert loaded.verify(X, y).holds


def test_fit_is_invariant_to_row_order(model):
    clf, X, y, *_ = model
    other = PleatClassifier(**clf.get_params()).fit(X[::-1], y[::-1])
    assert np.array_equal(other.network_.forward(X), clf.network_.forward(X))


def test_proven_radii_hold(model):
    clf, X, y, *_ = model
    radii = clf.proven_radius(X)[:, None]
    if clf.precision == "int32":  # Inputs are integers, so only integer steps can be tested.
        radii = np.floor(radii)
        assert radii.max() >= 1
    else:
        assert np.median(radii) > 0
    for steps in np.random.default_rng(0).choice([-1, 1], (8, *X.shape)):
        assert np.array_equal(clf.predict(X + radii * steps), y)


@pytest.mark.parametrize("precision", ["float64", "int32"])
def test_a_tolerance_is_one_budget_spent_on_the_lightest_rows(precision):
    X, y = build_blobs(300)
    X, weights = np.rint(100 * X), np.where(y == 0, 1, 5)
    options = {"max_width": None, "effort": 0, "precision": precision}
    clf = PleatClassifier(tolerance=0.02, **options).fit(X, y, sample_weight=weights)
    error_weight = weights[clf.predict(X) != y].sum()
    assert 0.02 * weights.sum() - 5 < error_weight <= 0.02 * weights.sum()
    assert (y[clf.exceptions_] != 0).all()
    assert clf.verify(X, y, weights).holds


@pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")
def test_conflicts_get_majority_label():
    X, y = build_blobs(100)
    X, y = np.vstack([X, X[:5], X[:5]]), np.concatenate([y, (y[:5] + 1) % 4, (y[:5] + 1) % 4])
    clf = PleatClassifier(max_width=None, effort=0).fit(X, y)
    assert (clf.misclassified_, clf.certificate_.forced) == ([0, 1, 2, 3, 4], 5)
    assert clf.certificate_.exact


@pytest.mark.parametrize("width", [None, 64])
def test_float32_size_stays_near_float64_on_dense_rows(width, noisy, plain_output):
    X, y = noisy(8000, 5, noise=2)
    clf = PleatClassifier(precision="float32", max_width=width, effort=0).fit(X, y)
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)
    assert clf.alternations_ > 1000
    if width is None:
        float64_clf = PleatClassifier(max_width=None, effort=0).fit(X, y)
        assert clf.network_.size <= 4 * float64_clf.network_.size
        assert clf.network_.depth <= 8


@pytest.mark.parametrize("seed", range(3))
def test_column_spanning_30_orders_of_magnitude_fits_exactly(seed, plain_output):
    rng = np.random.default_rng(seed)
    X, y = 10 ** rng.uniform(-15, 15, (200, 1)), rng.random(200) < 0.5
    clf = PleatClassifier(max_width=None).fit(X, y)
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)

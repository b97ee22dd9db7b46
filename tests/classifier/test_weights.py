import numpy as np
import pytest

from pleatnet import ConflictWarning, PleatClassifier, PrecisionError, load, save


def fit_classifier(X, y, weights=None, **options):
    return PleatClassifier(**{"effort": 0} | options).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("weights", [[1, 1, 3, 1, 1], [0.1, 0.1, 0.21, 7, 7]])
def test_the_heavier_label_wins_a_conflict(weights):
    X, y = [[0], [0], [0], [1], [2]], list("aabab")
    with pytest.warns(ConflictWarning, match="2 of 5"):
        clf = fit_classifier(X, y, weights)
    assert clf.predict(X).tolist() == list("bbbab")
    assert clf.certificate_.exact
    assert clf.verify(X, y, sample_weight=weights).holds
    assert not clf.verify(X, y).holds


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_tolerance_is_fraction_of_total_weight(noisy, classes, scale):
    rng = np.random.default_rng(0)
    X, y = noisy(200)
    y = np.where(X[:, 1] > 1, classes - 1, y)
    weights = scale * rng.lognormal(size=200)
    clf = fit_classifier(X, y, weights, tolerance=0.06)
    is_misclassified = clf.predict(X) != y
    assert 0.01 < weights[is_misclassified].sum() / weights.sum() <= 0.06
    assert np.median(weights[is_misclassified]) < np.median(weights)
    assert clf.misclassified_ == np.flatnonzero(is_misclassified).tolist()
    assert clf.verify(X, y, weights).holds


def test_class_weight_protects_rare_class_from_tolerance(tmp_path):
    X, y = np.arange(100.0)[:, None], np.isin(np.arange(100), [20, 50, 70])
    assert fit_classifier(X, y, tolerance=0.05).class_errors_.tolist() == [0, 3]
    for class_weight in ("balanced", {True: 30}):
        save(
            fit_classifier(X, y, tolerance=0.05, class_weight=class_weight), tmp_path / "model.json"
        )
        clf = load(tmp_path / "model.json")
        assert (clf.class_errors_[1], clf.class_weight) == (0, class_weight)
        assert clf.verify(X, y).holds


def test_class_weight_shifts_trend_and_fit_stays_exact(noisy):
    X, y = noisy(1400, 2)
    positive_rates = []
    for factor in (0.1, 1, 10):
        clf = fit_classifier(X[:400], y[:400], class_weight={True: factor})
        assert np.array_equal(clf.predict(X[:400]), y[:400])
        positive_rates.append(clf.predict(X[400:]).mean())
    assert (np.diff(positive_rates) > 0.1).all()


def test_fit_is_invariant_to_uniform_weights_and_row_order(noisy):
    X, y = noisy(100)
    for weight in (0.3, 1e6):
        assert np.array_equal(
            fit_classifier(X, y, np.full(100, weight)).heads_[0].cuts,
            fit_classifier(X, y).heads_[0].cuts,
        )
    weights = np.random.default_rng(0).random(100)
    forward, backward = (
        PleatClassifier(effort=0).fit(X, y, weights),
        fit_classifier(X[::-1], y[::-1], weights[::-1]),
    )
    assert np.array_equal(forward.decision_function(X), backward.decision_function(X))


def test_zero_weight_rows_are_excluded_and_indices_preserved():
    X, y = [[0], [9], [0], [1], [1], [1], [2]], list("bcabaab")
    weights = [0, 0, 1, 1, 1, 1, 1]
    with pytest.warns(ConflictWarning):
        clf = fit_classifier(X, y, weights)
    assert clf.classes_.tolist() == ["a", "b"]
    certificate = clf.certificate_
    assert (certificate.n_rows, certificate.conflicts) == (5, [[3, 4, 5]])
    assert (certificate.misclassified, clf.misclassified_) == ([3], [0, 1, 3])
    verification = clf.verify(X, y, weights)
    assert (verification.holds, verification.misclassified) == (True, [3])
    with pytest.raises(PrecisionError, match="Rows 1 and 2 "):
        fit_classifier(
            [[5, 5], [1, 0], [1, 1], [2, 2]], [0, 0, 1, 1], [0, 1, 1, 1], projection=[1, 0]
        )


@pytest.mark.parametrize(
    ("weights", "class_weight", "message"),
    [
        ([1, -1], None, "from 0 up"),
        ([1, np.nan], None, "finite"),
        ([1, 1, 1], None, "shape"),
        (["a", "b"], None, "numbers"),
        ([1, 0], None, "one class"),
        (None, "even", "balanced"),
        (None, {"1": 2}, "names '1'"),
    ],
)
def test_invalid_weights_raise_value_error(weights, class_weight, message):
    with pytest.raises(ValueError, match=message):
        fit_classifier([[0], [1]], [0, 1], weights, class_weight=class_weight)


@pytest.mark.filterwarnings("ignore::pleatnet.errors.ConflictWarning")
@pytest.mark.parametrize(
    ("class_0_weights", "class_1_weights", "winner"),
    [
        ([1], [1.1], 1),
        ([1.1], [1], 0),
        ([1e-300], [2e-300], 1),
        ([1e-9] * 5, [6e-9], 1),
        ([1e16], [1e16, 1], 1),
        ([0.25, 0.5], [0.75], 0),
        ([0.3], [0.1, 0.2], 1),
    ],
)
@pytest.mark.parametrize("other_weight", [1, 1e6, 1e300])
def test_heavier_label_wins_at_any_weight_scale(
    class_0_weights, class_1_weights, winner, other_weight
):
    X = [[0.0]] * (len(class_0_weights) + len(class_1_weights)) + [[1.0], [2.0]]
    y, weights = (
        [0] * len(class_0_weights) + [1] * len(class_1_weights) + [0, 1],
        [*class_0_weights, *class_1_weights, other_weight, other_weight],
    )
    clf = PleatClassifier().fit(X, y, sample_weight=weights)
    assert clf.predict([[0.0], [1.0], [2.0]]).tolist() == [winner, 0, 1]
    assert clf.verify(X, y, weights).holds

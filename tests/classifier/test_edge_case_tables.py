import pickle

import numpy as np
import pytest

from pleatnet import ConflictWarning, PleatClassifier, PrecisionError


def build_edge_case_tables():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 80))
    y = rng.random(80) < 0.5
    return {
        "0 against 1e-7": ([[0], [1e-7]], [0, 1]),
        "1e-7 among units": ([[0, 1], [1e-7, 1], [1, 2], [2, 0], [3, 5]], [0, 1, 0, 1, 0]),
        "seconds": (1.8e9 + np.arange(80.0)[:, None], y),
        "nanoseconds": (np.c_[1.8e18 + 1e9 * np.arange(80), np.ones(80)], y),
        "tiny beside huge": (np.c_[a * 1e-12, np.round(b) * 1e12], y),
        "extreme units": (np.c_[a * 1e-200, b * 1e200], y),
        "constant column": (np.c_[a, np.full(80, 14.62)], y),
        "copied column": (np.c_[a, a, 2 * a], y),
        "more columns than rows": (rng.normal(size=(10, 600)), np.arange(10) % 2),
        "lone value": (np.c_[np.zeros(80), np.arange(80) == 3], np.arange(80) == 3),
    }


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"objective": "accuracy"}], ids=str)
@pytest.mark.parametrize("name", build_edge_case_tables())
def test_fit_is_exact_on_edge_case_tables(plain_output, name, options):
    X, y = build_edge_case_tables()[name]
    clf = PleatClassifier(effort=0.2, **options).fit(X, y)
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)
    assert np.array_equal(clf.predict(X), y)
    assert np.isfinite(clf.decision_function(X)).all()


@pytest.mark.parametrize("value", [1e15, -1e15])
@pytest.mark.parametrize("label", [False, True])
@pytest.mark.parametrize(("columns", "noise"), [(1, 0), (1, 1), (3, 0), (3, 0.2), (3, 1)])
def test_an_outlier_adds_at_most_one_layer(plain_output, noisy, value, label, columns, noise):
    X, y = noisy(200, columns, noise)
    original_depth = PleatClassifier(effort=0.2).fit(X, y).network_.depth
    X, y = np.vstack([X, [value, 0.3, 0.1][:columns]]), np.append(y, label)
    net = PleatClassifier(effort=0.2).fit(X, y).network_
    assert np.array_equal(plain_output(net, X) > 0, y)
    assert net.depth <= original_depth + 1


def test_conflicts_get_majority_label_and_one_warning():
    X, y = [[0], [0], [0], [1], [1], [2]], ["b", "b", "a", "b", "a", "b"]
    for order in (slice(None), slice(None, None, -1)):
        with pytest.warns(ConflictWarning, match="2 of 6") as warned:
            clf = PleatClassifier().fit(X[order], y[order])
        assert len(warned) == 1
        assert clf.predict([[0], [1], [2]]).tolist() == ["b", "a", "b"]
    assert clf.certificate_.conflicts == [[1, 2], [3, 4, 5]]
    assert clf.certificate_.exact
    assert clf.misclassified_ == clf.certificate_.misclassified == [2, 3]


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"objective": "accuracy"}], ids=str)
def test_identical_rows_get_majority_label(columns, options):
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier(**options).fit(np.ones((3, columns)), [1, 0, 1])
    assert clf.predict(np.ones((1, columns))) == [1]


def test_three_class_conflict_tie_goes_to_first_class():
    X, y = [[0]] * 5 + [[1], [2]], list("aabbcbc")
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier().fit(X, y)
    assert clf.predict([[0], [1], [2]]).tolist() == list("abc")
    assert all(certificate.exact for certificate in clf.certificates_)
    assert clf.verify(X, y).holds


@pytest.mark.parametrize(
    ("precision", "step", "remedy"),
    [("float64", 1.2e-15, "tolerance"), ("float32", 1e-9, "float64")],
)
@pytest.mark.parametrize("columns", [1, 2])
def test_inseparable_rows_raise_unless_tolerated(precision, step, remedy, columns):
    X = np.array([[-3, 1], [1, 2], [7, 0], [1 + step, 2], [4, 4]])[:, :columns]
    y = [0, 1, 1, 0, 1]
    with pytest.raises(PrecisionError, match=f"Rows 1 and 3 .*{remedy}") as caught:
        PleatClassifier(precision=precision, effort=0.1).fit(X, y)
    assert pickle.loads(pickle.dumps(caught.value)).rows == [1, 3]
    clf = PleatClassifier(precision=precision, tolerance=0.2, effort=0.1).fit(X, y)
    assert clf.misclassified_ in ([1], [3])


def test_wide_search_without_initial_net_raises_precision_error():
    X = [[1.7e9, 1], [1.7e9 + 1, 1]]
    with pytest.raises(PrecisionError):
        PleatClassifier(precision="float32", max_width=None, effort=0.1).fit(X, [0, 1])


def test_projection_that_merges_labels_raises_precision_error():
    with pytest.raises(PrecisionError, match="projection") as caught:
        PleatClassifier(projection=[1, 0]).fit([[5, 0], [1, 0], [1, 1]], [0, 0, 1])
    assert caught.value.rows == [1, 2]

"""Claims of identical rows, forced errors and minimal size hold for the caller's original data."""

import warnings

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from pleatnet import ConflictWarning, PleatClassifier, PrecisionError
from pleatnet.classifier.search.linear import fit_logistic_front
from pleatnet.errors import PleatnetError
from pleatnet.tables.conflicts import find_conflicts

LARGE_INTEGERS = 2**60 + np.arange(6)


@pytest.mark.parametrize(
    "X",
    [
        LARGE_INTEGERS[:, None],
        -LARGE_INTEGERS[:, None],
        LARGE_INTEGERS.astype(np.uint64)[:, None],
        [[int(value) ** 2, 0.5] for value in LARGE_INTEGERS],
        pd.DataFrame({"mass": 0.5, "id": LARGE_INTEGERS}),
        pd.DataFrame({"id": LARGE_INTEGERS}, dtype="Int64"),
        pl.DataFrame({"mass": [0.5] * 6, "id": LARGE_INTEGERS}),
    ],
    ids=lambda X: type(X).__name__,
)
def test_distinct_large_integers_are_not_reported_as_conflicts(X):
    with pytest.raises(PrecisionError, match="digits that float64 cannot hold") as caught:
        PleatClassifier().fit(X, [0, 1] * 3)
    assert caught.value.rows == list(range(6))


def test_large_integers_conflict_only_when_equal():
    X, y = (2**60 + 1 + 10**9 * np.array([0, 0, 0, 1, 2]))[:, None], [0, 0, 1, 1, 0]
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier().fit(X, y)
    assert clf.misclassified_ == [2]
    X[2] += 1
    with pytest.raises(PrecisionError):
        clf.verify(X, y)


@pytest.mark.parametrize(
    ("values", "is_conflict"),
    [
        ([0.1 + 0.2, 0.3], True),
        ([1.0, 1 - 2**-53], True),
        ([2.3 - 2.2, 0.1, 2.5, 3.1], True),
        ([0.1 + 0.2 - 0.3, 0.0, 0.4, 0.7], True),
        ([1.0, 1 + 1e-12], False),
        ([1.0, 1 + 2.0**-40, 2.0], False),
        ([1e-20, 1e-30, 0.4, 0.7], False),
        ([0.5, 0.25, 0, 1e20, 2e20, 3e20], False),
        ([2.0**52, 2.0**52 + 1], False),
        ([2.0**60, 2.0**60 + 256], False),
        (1 + 2.0**-52 * np.arange(100), False),
    ],
)
def test_values_conflict_only_within_rounding_error(values, is_conflict):
    conflicts = find_conflicts(np.array(values)[:, None], np.arange(len(values)))
    assert conflicts == (([[0, 1]], [[0, 1]], 1) if is_conflict else ([], [], 0))


@pytest.mark.parametrize(
    ("seed", "precision"), [(0, "float64"), (1, "float64"), (2, "float64"), (0, "float32")]
)
def test_rounding_in_computed_column_gives_forced_errors(plain_output, seed, precision):
    rng = np.random.default_rng(seed)
    tenths = rng.integers(-30, 30, (300, 3))
    a, b, c = (tenths / 10).astype(precision).T
    X, y = np.c_[(a + b) / (1 + seed), c.round()], a + b + rng.normal(size=300) > 0
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier(effort=0, precision=precision).fit(X, y)
    forced = pd.crosstab([tenths[:, 0] + tenths[:, 1], X[:, 1]], y).min(axis=1).sum()
    assert np.count_nonzero((plain_output(clf.network_, X) > 0) != y) == forced
    assert (clf.certificate_.exact, clf.certificate_.forced) == (True, forced)
    verification = clf.verify(X, y)
    assert (verification.holds, verification.forced) == (True, forced)


def test_column_constant_up_to_rounding_is_ignored(noisy):
    X, y = noisy(200)
    parts = np.random.default_rng(0).dirichlet(np.ones(7), 200)
    wider = np.c_[X, parts.sum(axis=1)]
    assert len(np.unique(wider[:, -1])) > 2
    baseline, padded = (PleatClassifier(effort=0.1).fit(rows, y) for rows in (X, wider))
    assert padded.network_.size == baseline.network_.size
    assert not padded.network_.layers[0][0][:, -1].any()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("precision", "huge"), [("float64", 1e308), ("float32", 1e39)])
def test_a_score_that_overflows_is_an_error(noisy, classes, precision, huge):
    X, y = noisy(60)
    y = np.where(X[:, 1] > 1, classes - 1, y)
    clf = PleatClassifier(effort=0, precision=precision).fit(X / 1000, y)
    for method in (clf.predict, clf.predict_proba, clf.explain):
        with pytest.raises(PleatnetError, match=f"overflows {precision} in rows 1,"):
            method([[0, 0, 0], [huge, -huge, huge]])
    assert np.isfinite(clf.predict_proba([[huge / 1e5, 0, 0]])).all()


@pytest.mark.parametrize(
    ("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("bool[pyarrow]", "b"), ("category", "i")]
)
def test_nullable_labels_keep_their_type(dtype, kind):
    X, y = [[0], [1], [2]], pd.Series([0, 1, 1]).astype(dtype)
    for labels in (y, y.array):
        clf = PleatClassifier().fit(X, labels)
        assert clf.predict(X).dtype.kind == kind
        assert clf.verify(X, labels).holds
    with pytest.raises(PleatnetError, match="missing"):
        PleatClassifier().fit(X, y.mask([False, True, False]))


def build_small_margin_tables():
    rng = np.random.default_rng(0)
    sent = 1.7e9 + rng.integers(0, 3e7, 200)
    short, long = rng.integers(0, 10, 200), np.floor(rng.lognormal(1.5, 5, 200).clip(0, 1e8))
    a, b, c = rng.normal(size=(3, 200))
    return {
        "seconds": (np.c_[sent, sent + short], short > 4),
        "milliseconds": (np.c_[1000 * sent, a, 1000 * sent + short], short > 4),
        "a few long waits": (np.c_[sent, sent + long], long > 4),
        "two close pairs": (np.c_[a, a + 1e-9 * b, c, c + 1e-9 * a], b + a > 0),
        "offsets": (np.c_[a + 1e9, b - 1e10], a > b),
        "a narrow gap": (np.c_[a, a + np.sign(b) * np.abs(c) ** 8 + 1e-11 * np.sign(b)], b > 0),
    }


@pytest.mark.parametrize("name", build_small_margin_tables())
def test_linearly_separable_table_has_size_zero(name):
    clf = PleatClassifier(effort=0).fit(*build_small_margin_tables()[name])
    assert (clf.network_.size, clf.heads_[0].minimal) == (0, True)


def test_two_neurons_are_not_minimal_for_a_table_that_a_plane_separates():
    X, y = np.array([[0.0, 0], [1, 1], [2, 2]]), [0, 1, 0]
    on_line = PleatClassifier().fit(X, y)
    X[1, 1] += 2.0**-52  # Too small for a proven net to use, but now linearly separable.
    off_line = PleatClassifier().fit(X, y)
    assert (on_line.network_.size, on_line.heads_[0].minimal) == (2, True)
    assert (off_line.network_.size, off_line.heads_[0].minimal) == (2, False)


def test_tied_conflict_gives_no_size_lower_bound():
    with pytest.warns(ConflictWarning):
        clf = PleatClassifier().fit([[0], [1], [1], [2]], [1, 0, 1, 1])
    assert clf.heads_[0].minimal == (clf.network_.size == 0)


@pytest.mark.parametrize("columns", [4, 300])
def test_logistic_fit_matches_scikit_learn(noisy, columns):
    X, y = noisy(200, columns)
    weight = np.random.default_rng(0).random(200)
    expected = LogisticRegression(tol=1e-9, max_iter=1000).fit(X, y, weight).decision_function(X)
    np.testing.assert_allclose(
        fit_logistic_front(X, y, weight).compute_scores(X), expected, atol=0.05
    )


def test_fit_does_not_alter_warning_filters_or_numba(noisy):
    before = list(warnings.filters)
    during = []
    PleatClassifier(effort=0.05).fit(
        *noisy(50), monitor=lambda _: during.append(list(warnings.filters))
    )
    assert during[0] == before
    scope = {}
    exec("def double(x): return 2 * x", scope)
    scope["double"].__module__ = None
    assert numba.njit(scope["double"])(2) == 4

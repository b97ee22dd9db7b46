import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pleatnet import PleatClassifier, TableEncoder, load, save


@parametrize_with_checks([PleatClassifier(effort=0.05)])
@pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-7, 40]])
def test_predict_preserves_label_dtype(plain_output, noisy, names):
    X, y = noisy(60)
    labels = np.array(names)[y.astype(int)]
    clf = PleatClassifier(effort=0).fit(X, labels)
    assert clf.predict(X).dtype == labels.dtype
    assert np.array_equal(clf.predict(X), labels)
    assert np.array_equal(plain_output(clf.network_, X) > 0, y)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[np.nan], [1]], [0, 1], {}, "NaN"),
        ([["red"], ["blue"]], [0, 1], {}, "string"),
        ([[0], [1]], [0, 1], {"radius": -1}, "radius"),
        ([[np.inf], [1]], [0, 1], {}, "infinity"),
        (np.empty((0, 2)), [], {}, "0 sample"),
        ([[0], [1]], ["a", "a"], {}, "one class"),
        ([[0], [1]], [0.5, 1.5], {}, "continuous"),
        ([[0], [1]], [0, 1], {"max_width": 1}, "max_width"),
        ([[0], [1]], [0, 1], {"tolerance": 5}, "tolerance"),
        ([[0], [1]], [0, 1], {"precision": "half"}, "precision"),
        ([[0], [1]], [0, 1], {"projection": [1, 2]}, "projection"),
    ],
)
def test_invalid_input_raises_value_error(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        PleatClassifier(**options).fit(X, y)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_are_matched_by_name(noisy, library):
    frame = pytest.importorskip(library).DataFrame
    X, y = noisy(50, 2)
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    clf = pickle.loads(pickle.dumps(PleatClassifier(effort=0).fit(table, y)))
    assert np.array_equal(clf.predict(table), y)
    for other in (table[["b", "a"]], frame({"a": X[:, 0], "c": X[:, 1]})):
        with pytest.raises(ValueError, match="feature names"):
            clf.predict(other)


def test_per_column_parameters_are_matched_by_name(tmp_path, noisy):
    X, y = noisy(40)
    table = pd.DataFrame(X, columns=list("abc"))
    for projection in ({"c": 1, "a": 2}, pd.Series({"c": 1, "b": 0, "a": 2})):
        save(PleatClassifier(projection=projection).fit(table, y), tmp_path / "model.json")
        refitted = clone(load(tmp_path / "model.json")).fit(table, y)
        assert refitted.heads_[0].score.output[0].tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match="`radius` names 'd'"):
        PleatClassifier(radius={"d": 1}).fit(table, y)


def test_predicting_needs_neither_numba_nor_the_table_reader(tmp_path, noisy):
    save(PleatClassifier(effort=0).fit(*noisy(40)), tmp_path / "model.json")
    program = (
        "import sys, pleatnet; pleatnet.load('model.json').predict_proba([[0, 0, 0]]);"
        "imported = set(sys.modules);"
        "reader = {pleatnet.read_table.__module__, pleatnet.TableEncoder.__module__};"
        "assert not {'numba', *reader} & imported"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_grid_search_over_a_pipeline(noisy):
    X, y = noisy(200, noise=0.3)
    pipeline = make_pipeline(StandardScaler(), PleatClassifier(effort=0))
    search = GridSearchCV(pipeline, {"pleatclassifier__tolerance": [0, 0.1]}, cv=3)
    assert search.fit(pd.DataFrame(X), y).best_score_ > 0.8


@pytest.mark.parametrize("cut", [0, 2.5])
def test_log_odds_agree_with_predict_and_increase_with_score(noisy, cut):
    X, _ = noisy(2000, 2)
    y = X[:, 0] + 1.5 * np.random.default_rng(1).normal(size=2000) > cut
    clf = PleatClassifier(effort=0).fit(X[:600], y[:600])
    head, log_odds, predictions = clf.heads_[0], clf.decision_function(X), clf.predict(X)
    assert np.array_equal(log_odds > 0, predictions)
    assert np.array_equal(clf.predict_proba(X).argmax(axis=1), predictions)
    scores = head.score.forward(X)
    follows_trend = (head.trend(scores) > 0) == predictions
    assert (np.diff(log_odds[follows_trend][np.argsort(scores[follows_trend])]) > 0).all()
    assert roc_auc_score(y[600:], log_odds[600:]) > roc_auc_score(y[600:], X[600:, 0]) - 0.03


@pytest.mark.parametrize("load_table", [load_iris, load_wine, load_digits])
def test_multiclass_fit_builds_one_exact_net_per_class(plain_output, load_table):
    X, y = load_table(return_X_y=True)
    clf = PleatClassifier(effort=0.1).fit(X, y)
    for code, net in enumerate(clf.networks_):
        assert np.array_equal(plain_output(net, X) > 0, y == code)
    assert np.array_equal(clf.predict(X), y)
    X_new = X + np.random.default_rng(0).normal(size=X.shape) * X.std(axis=0)
    is_positive = np.column_stack([plain_output(net, X_new) > 0 for net in clf.networks_])
    assert is_positive[np.arange(len(X_new)), clf.predict(X_new)][is_positive.any(axis=1)].all()
    assert np.array_equal(clf.predict_proba(X_new).argmax(axis=1), clf.predict(X_new))
    with pytest.raises(AttributeError, match="networks_"):
        _ = clf.network_


def test_class_errors_report_given_up_rare_class():
    X, y = np.arange(100.0)[:, None], np.isin(np.arange(100), [20, 50, 70])
    clf = PleatClassifier(tolerance=0.05).fit(X, y)
    assert clf.network_.depth == 0
    assert (clf.class_errors_.tolist(), clf.class_counts_.tolist()) == ([0, 3], [97, 3])
    assert [part.tolist() for part in clf.heads_[0].curve] == [[3, 2, 1, 0], [0, 1, 2, 3]]


def test_verify_detects_changed_labels_and_cuts(noisy):
    X, y = noisy(100)
    clf = PleatClassifier(effort=0).fit(X, y)
    assert clf.verify(X[::-1], y[::-1]).holds
    verification = clf.verify(X, y ^ (np.arange(100) == 7))
    assert (verification.holds, verification.misclassified) == (False, [7])
    clf.heads_[0].cuts[:] += 0.5
    assert not clf.verify(X, y).holds


@pytest.mark.parametrize(
    "setting", [{"transform_output": "pandas"}, {"assume_finite": True}, {"working_memory": 0}]
)
def test_global_settings_change_no_result(noisy, setting):
    X, y = noisy(60)
    expected = PleatClassifier(effort=0).fit(X, y).predict_proba(X)
    with config_context(**setting):
        clf = PleatClassifier(effort=0).fit(X, y)
        assert np.array_equal(clf.predict_proba(X), expected)
        with pytest.raises(ValueError, match="NaN"):
            clf.fit(np.where(X > 2, np.nan, X), y)


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (np.array([["a"], ["b"]]), "strings, such as 'a',"),
        (pd.DataFrame({"x": ["a", "b"]}), "strings, such as 'a',"),
        ([[np.nan], [1]], "NaN"),
        (pd.DataFrame({"x": [1, pd.NA]}, dtype=object), "NaN"),
        (pd.DataFrame({"x": [1, 2], "day": pd.to_datetime(["2020", "2021"])}), "dates"),
        (pd.DataFrame({"day": pd.to_datetime(["2020", "2021"]).date}), "dates"),
    ],
)
def test_non_numeric_input_recommends_the_encoder(X, expected):
    with pytest.raises(ValueError, match=f"X contains {expected}") as error:
        PleatClassifier().fit(X, [0, 1])
    assert "TableEncoder" in str(error.value)
    assert "HistGradientBoosting" not in str(error.value)


def test_values_by_input_name_work_in_a_pipeline_that_keeps_names():
    X, y = pd.DataFrame({"age": [1.0, 2, 5, 6], "fare": [3.0, 1, 4, 2]}), [0, 0, 1, 1]
    pipeline = make_pipeline(TableEncoder(), PleatClassifier(radius={"age": 0.1}, effort=0))
    with pytest.raises(ValueError, match=r'no names.*set_output\(transform="pandas"\)'):
        pipeline.fit(X, y)
    clf = pipeline.set_output(transform="pandas").fit(X, y)[-1]
    np.testing.assert_array_equal(clf.proven_radius(X, {"age": 1}), clf.proven_radius(X, [1, 0]))
    with pytest.raises(ValueError, match="`scale` names 'mass', which X lacks"):
        clf.proven_radius(X, {"mass": 1})

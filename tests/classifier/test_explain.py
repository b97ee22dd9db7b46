import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from pleatnet import PleatClassifier, TableEncoder, load, save
from pleatnet.classifier import unwrap_pipeline


def build_tables():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    noisy_X = X + 0.3 * rng.normal(size=X.shape)
    return {
        "plane": (X, noisy_X[:, 0] - noisy_X[:, 1] / 2 > 0),
        "quadrants": (X, X[:, 0] * X[:, 1] > 0),
        "classes": (X, np.argmax([noisy_X[:, 0], noisy_X[:, 1], 0 * X[:, 0]], axis=0)),
    }


@pytest.mark.parametrize("name", build_tables())
def test_shares_sum_to_trend_and_exceptions_reference_training_rows(tmp_path, name):
    X, y = build_tables()[name]
    save(PleatClassifier(effort=0.2).fit(X, y), tmp_path / "model.json")
    clf = load(tmp_path / "model.json")
    assert name != "quadrants" or clf.heads_[0].score.depth
    rows = np.vstack([X, np.random.default_rng(1).normal(size=X.shape)])
    explanation = clf.explain(rows)
    assert np.array_equal(explanation.prediction, clf.predict(rows))
    np.testing.assert_allclose(
        explanation.loc[:, "constant":].sum(axis=1), explanation.trend, atol=1e-12
    )
    assert explanation.constant.nunique() == len(clf.heads_)

    log_odds = clf.decision_function(rows)
    log_odds = log_odds if log_odds.ndim == 1 else log_odds.max(axis=1)
    follows_trend = ~explanation.exception & (log_odds > 0.01)
    np.testing.assert_allclose(explanation.trend[follows_trend], log_odds[follows_trend])

    assert np.array_equal(np.flatnonzero(explanation.exception[:300]), clf.exceptions_)
    assert np.array_equal(explanation.exception_row[clf.exceptions_], clf.exceptions_)
    assert explanation.exception_row[~explanation.exception].isna().all()
    assert clf.feature_importances_.sum() == pytest.approx(1)
    assert clf.feature_importances_[2] < 0.15 < clf.feature_importances_[:2].min()


def test_row_near_flipped_label_references_that_exception():
    X, y = np.arange(200.0)[:, None], np.arange(200) >= 100
    y[[30, 150]] ^= True
    clf = PleatClassifier().fit(X, y)
    explanation = clf.explain([[30.001], [149.999], [160]])
    assert clf.exceptions_.tolist() == [30, 150]
    assert explanation.prediction.tolist() == [True, False, True]
    assert explanation.exception_row.tolist() == [30, 150, pd.NA]


def test_linear_score_shares_follow_its_terms(noisy):
    X, _ = noisy(200)
    X[0, 2] = 1e12
    clf = PleatClassifier(projection=[2, -1, 0]).fit(X, 2 * X[:, 0] > X[:, 1])
    shares = clf.explain(X).loc[:, "x0":].to_numpy()
    terms = (X - np.quantile(X, 0.5, axis=0, method="lower")) * [2, -1, 0]
    assert np.array_equal(np.sign(shares), np.sign(terms))
    np.testing.assert_allclose(clf.feature_importances_, [2 / 3, 1 / 3, 0], atol=0.07)


def test_explanation_keeps_frame_index_and_columns(noisy):
    X, y = noisy(90)
    colour = np.array(["red", "green", "blue"])[np.arange(90) % 3]
    frame = pd.DataFrame({"trend": X[:, 0], "colour": colour}, [f"case {n}" for n in range(90)])
    model = unwrap_pipeline(make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(frame, y))
    explanation = model.explain(frame)
    assert explanation.index.equals(frame.index)
    assert list(explanation.columns[-3:]) == ["constant", "trend share", "colour"]
    np.testing.assert_allclose(explanation.iloc[:, -3:].sum(axis=1), explanation.trend, atol=1e-12)

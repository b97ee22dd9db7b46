"""Holdout splits, and the evaluation of a classifier on them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from pleatnet import PleatClassifier
from pleatnet.classifier.holdout import _compare_accuracy, evaluate_holdout, split_rows
from pleatnet.errors import PleatnetError
from pleatnet.tables import TableEncoder

LABELS = np.array(["a"] * 80 + ["b"] * 20 + ["lone"])
FEATURES = pd.DataFrame({"x": np.linspace(0, 1, 101)})


def test_stratified_split_holds_out_the_same_fraction_of_each_class():
    test_indices = split_rows(FEATURES, LABELS, 0.25).test_rows
    assert sorted(LABELS[test_indices]) == ["a"] * 20 + ["b"] * 5
    assert np.array_equal(test_indices, split_rows(FEATURES, LABELS, 0.25).test_rows)
    assert not np.array_equal(test_indices, split_rows(FEATURES, LABELS, 0.25, seed=1).test_rows)


def test_last_holds_out_the_final_rows():
    assert split_rows(FEATURES, LABELS, 0.03, last=True).test_rows.tolist() == [98, 99, 100]


def test_no_group_is_in_both_training_and_test():
    groups = pd.Series(np.arange(101) % 10, name="site")
    split = split_rows(FEATURES, LABELS, 0.3, groups=groups)
    assert groups[split.test_rows].nunique() == 3
    assert set(groups[split.test_rows]).isdisjoint(groups[split.training_rows])
    assert "'site'" in split.description


@pytest.mark.parametrize(
    ("fraction", "options", "message"),
    [
        (20, {}, "between 0 and 1"),
        (0.001, {}, "no row"),
        (0.5, {"last": True}, "fewer than two classes"),
        (0.5, {"groups": pd.Series(["k"] * 101)}, "one group"),
    ],
)
def test_degenerate_splits_are_rejected(fraction, options, message):
    with pytest.raises(PleatnetError, match=message):
        split_rows(FEATURES, LABELS, fraction, **options)


def test_held_out_rows_reach_neither_the_net_nor_the_encoder():
    # Missing values get the median, which is low on the training rows and high on all rows.
    x = [*np.linspace(0.1, 0.6, 6), *np.linspace(9.1, 9.9, 11), None, None]
    labels = np.array(["low"] * 6 + ["high"] * 13)
    features = pd.DataFrame({"x": x})
    split = split_rows(features, labels, 10 / 19, last=True)
    result = evaluate_holdout(
        PleatClassifier(effort=0), TableEncoder().fit(features), features, labels, split
    )
    assert (result.rows, result.training_rows, result.accuracy) == (10, 9, pytest.approx(8 / 9))
    assert result.recall == {"high": pytest.approx(8 / 9), "low": None}
    assert (result.baseline_class, result.baseline_accuracy) == ("low", 0)


def test_metrics_match_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a", "b"])
    labels = (features.a + 2 * rng.normal(size=1500) > 0).to_numpy()
    split = split_rows(features, labels, 0.4)
    clf, encoder = PleatClassifier(effort=0), TableEncoder().fit(features)
    result = evaluate_holdout(clf, encoder, features, labels, split)
    reference = LogisticRegression().fit(
        features.iloc[split.training_rows], labels[split.training_rows]
    )
    expected_accuracy = reference.score(features.iloc[split.test_rows], labels[split.test_rows])
    wilson = binomtest(round(result.accuracy * result.rows), result.rows).proportion_ci(
        method="wilson"
    )
    assert result.logistic_accuracy == pytest.approx(expected_accuracy, abs=0.01)
    assert result.interval == pytest.approx(tuple(wilson), abs=1e-4)
    assert (result.against_baseline, result.baseline_accuracy < 0.55) == ("better", True)


def test_random_differences_are_rarely_significant():
    rng = np.random.default_rng(0)
    verdicts = [_compare_accuracy(rng.choice([-1, 0, 1], 100) / 100) for _ in range(1000)]
    assert 920 < verdicts.count("level") < 980

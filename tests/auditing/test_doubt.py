"""Detection of label errors, and the input formats that `audit` accepts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pleatnet import audit, read_table
from pleatnet.auditing import doubt
from pleatnet.errors import TableError


@pytest.mark.parametrize("row", [0, 37, 150, 199])
def test_single_label_error_has_the_highest_doubt(row):
    x = np.arange(200)
    report = audit(pd.DataFrame({"x": x, "y": (x >= 100) ^ (x == row)}), "y")
    assert report.doubt.idxmax() == report.exceptions[0].index == row
    assert report.doubt[row] > 0.95 > report.doubt.drop(row).max()


def test_copies_of_a_label_error_do_not_reduce_its_doubt(rng):
    X = rng.normal(size=(200, 2))
    y = X.sum(axis=1) > 0
    row = X.sum(axis=1).argmax()
    y[row] = False
    rows = np.append(np.arange(200), [row] * 9)
    assert set(audit(X[rows], y[rows]).doubt.nlargest(10).index) == {row, *range(200, 209)}


def test_random_labels_are_not_memorised(rng):
    X, y = rng.normal(size=(400, 5)), rng.integers(2, size=400)
    assert np.mean(audit(X, y, nets=False).doubt < 0.5) < 0.58


def test_minority_label_among_copies_is_an_exception(rng):
    X = rng.integers(2, size=(400, 3))
    y = (X.sum(axis=1) + (np.arange(400) < 5)) % 2
    assert {row.index for row in audit(X, y).exceptions} == set(range(5))


@pytest.mark.parametrize("max_ridge_points", [100, 1000])
def test_rows_outside_the_training_subsample_are_scored(max_ridge_points, rng, monkeypatch):
    monkeypatch.setattr(doubt, "_FOREST_POINTS", 150)
    monkeypatch.setattr(doubt, "_RIDGE_POINTS", max_ridge_points)
    y = np.arange(450) % 3
    X = 8 * np.eye(3)[y] + rng.normal(size=(450, 3))
    y[:9] = (y[:9] + 1) % 3
    doubts = audit(X, y, nets=False).doubt.to_numpy()
    assert set(np.argsort(-doubts)[:9]) == set(range(9))


def test_doubt_series_has_the_input_index(make_table):
    table = make_table(120).astype({"label": float}).set_axis([f"k{n // 2}" for n in range(120)])
    table.iloc[7, [0, 3]] = 3.5, 0
    table.iloc[2, 3] = np.nan
    original = table.copy()
    report = audit(table, "label")
    assert report.doubt.index.equals(table.index)
    assert np.flatnonzero(report.doubt.isna()).tolist() == [2]
    assert ("k3", 8) in [(row.index, row.line) for row in report.exceptions[:2]]
    assert [row.doubt for row in report.exceptions] == report.doubt.nlargest(10).tolist()
    assert audit(table, "label", nets=False).doubt.equals(report.doubt)
    assert table.equals(original)


@pytest.mark.parametrize("container", [np.asarray, list, pd.Series, pl.Series, pd.DataFrame])
def test_labels_may_be_passed_separately(container, make_table):
    table = make_table(200).set_axis(range(700, 500, -1))
    combined = audit(table, "label", nets=False)
    separate = audit(table.drop(columns="label"), container(table.label.to_numpy()), nets=False)
    assert separate.shortcuts == combined.shortcuts != []


def test_concatenated_files_may_share_line_numbers(make_table, tmp_path):
    make_table(60).to_csv(tmp_path / "t.csv", index=False)
    table = pd.concat([read_table(tmp_path / "t.csv").frame] * 2)
    table.iloc[3, -1] = ""
    assert np.flatnonzero(audit(table, "label", nets=False).doubt.isna()).tolist() == [3]


def test_labels_left_among_the_features_are_a_leak(make_table):
    table = make_table(100)
    assert audit(table, table.label, nets=False).shortcuts[0].columns == ["label"]
    with pytest.raises(TableError, match="one label for each row"):
        audit(table, table.label[1:])


@pytest.mark.parametrize("keys", [["case"], ["colour", "case"]])
def test_a_named_index_can_leak(keys, make_table):
    table = make_table(200)
    table = table.assign(case=[f"{'AB'[y]}{n}" for n, y in enumerate(table.label)]).set_index(keys)
    assert audit(table, -1, nets=False).shortcuts[0].columns == ["case"]
    assert audit(table, -1, drop=["case"], nets=False).shortcuts[0].columns == ["signal"]


@pytest.mark.parametrize("sentinel", [np.nan, -999.0])
def test_leak_on_a_few_rows_is_listed(sentinel, make_table):
    table = make_table(300, (0.7, 0.3)).assign(signal=lambda table: np.sin(table.index**2))
    table.loc[table.index[table.label == 1][::4], "noise"] = sentinel
    (finding,) = audit(table, "label", nets=False).shortcuts
    assert (finding.columns, finding.score < 0.7) == (["noise"], True)
    assert audit(table, "label", nets=False, min_score=0.9).shortcuts == []

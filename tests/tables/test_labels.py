import numpy as np
import pandas as pd
import pytest

from pleatnet.errors import TableError
from pleatnet.tables import TableWarning, find_column, labelled


@pytest.fixture
def read_labelled_rows(read_content):
    def read_labelled_rows(cells, feature="1.5", na_label=None, **options):
        table = read_content("x;y\n" + "".join(f"{feature};{cell}\n" for cell in cells), **options)
        return labelled(table, "y", na_label=na_label)

    return read_labelled_rows


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["007", "NA", "-1"],
        ["NA", "EU", "AS"],
        ["+", "-"],
        ["1.0", "0.0"],
        ["None", "x"],
    ],
)
def test_labels_keep_their_spelling(read_labelled_rows, cells):
    assert read_labelled_rows(cells * 2).labels.tolist() == cells * 2


def test_plain_integers_are_integers(read_labelled_rows):
    assert read_labelled_rows(["-1", "10", "2"]).labels.tolist() == [-1, 10, 2]
    typed = pd.DataFrame({"x": 1, "f": [1.0, 0.0, None], "b": [True, False, True]})
    assert labelled(typed, "f").labels.tolist() == [1, 0]
    assert labelled(typed, "b").labels.dtype == bool


def test_case_and_spacing_make_no_new_class(read_labelled_rows):
    with pytest.warns(TableWarning, match="'Not Fire' as 'not fire'"):
        rows = read_labelled_rows(["not fire", "not fire  ", "Not Fire", "not  fire", "fire"])
    assert rows.labels.tolist() == ["not fire"] * 4 + ["fire"]


def test_rows_without_a_label_are_skipped_and_counted(read_labelled_rows):
    rows = read_labelled_rows(["a", "", "b", "?", "a"])
    assert (rows.skipped_count, rows.lines.tolist(), len(rows.features)) == (2, [2, 4, 6], 3)


@pytest.mark.parametrize(
    ("cells", "feature"), [(["0", "1", "NA", "NA"], "1.5"), (["a", "a", "b", "b", "NA"], "NA")]
)
def test_na_is_inferred_to_be_missing(read_labelled_rows, cells, feature):
    with pytest.warns(TableWarning, match="na_label=True"):
        assert read_labelled_rows(cells, feature).skipped_count == cells.count("NA")
    assert read_labelled_rows(cells, feature, na_label=True).labels.tolist() == cells


def test_na_can_be_declared_missing(read_labelled_rows):
    assert read_labelled_rows(["NA", "EU", "AS"], na_label=False).labels.tolist() == ["EU", "AS"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.random.default_rng(0).normal(size=8).round(2), "continuous"),
        (np.random.default_rng(0).normal(40, 9, 3000).astype(int), "continuous"),
        ([f"{n},5" for n in range(30)] * 3, "continuous"),
        ([f"person {n}" for n in range(30)], "identifier"),
        (["", ""], "empty in every row"),
        ([f"k{n}" for n in range(1001)] * 3, "more than 1,000 classes"),
    ],
)
def test_targets_that_are_not_classes_are_refused(read_labelled_rows, cells, message):
    with pytest.raises(TableError, match=message):
        read_labelled_rows(cells)


def test_many_numbered_classes_are_accepted(read_labelled_rows):
    assert len(set(read_labelled_rows(list(range(100)) * 5).labels)) == 100
    assert len(set(read_labelled_rows([n / 2 for n in range(30)], text=["y"]).labels)) == 30


NAMES = ["Body Mass", "3", "label", "Label"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("body_mass", "Body Mass"), ("Label", "Label"), (1, "Body Mass"), ("-2", "label"), (3, "3")],
)
def test_columns_are_found_by_name_or_position(selector, expected):
    assert find_column(NAMES, selector) == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [("Body Mas", "Did you mean 'Body Mass'"), ("zzz", "columns are 'Body"), (0, "from 1 to 4")],
)
def test_unknown_column_error_suggests_alternatives(selector, message):
    with pytest.raises(TableError, match=message):
        find_column(NAMES, selector)


def test_drop_removes_features_and_rejects_the_target():
    frame = pd.DataFrame({"a": 1, "b": 2, "c": 3, "y": ["p", "q"]})
    assert list(labelled(frame, -1, drop=["A", 3]).features) == ["b"]
    with pytest.raises(TableError, match="is the target"):
        labelled(frame, "y", drop=["y"])


def test_differing_columns_include_dropped_ones(read_content):
    table = read_content(
        "a,b,c,y\n1,k,0.3,p\n9,,,\n2, k,0.3,q\n2,k,0.3,p\n2,K,0.30000000000000004,q\n"
    )
    rows = labelled(table, "y", drop=["a"])
    assert rows.differences([[0, 1], [1, 2], [2, 3]]) == [["a"], [], ["b", "c"]]
    assert rows.differences([]) == []


def test_short_codes_that_differ_in_case_are_different_classes(read_labelled_rows):
    assert read_labelled_rows(["AA", "Aa", "aa", "B"]).labels.tolist() == ["AA", "Aa", "aa", "B"]
    with pytest.warns(TableWarning, match="'No' as 'no'"):
        assert read_labelled_rows(["no", "No", "no", "yes"]).labels.tolist() == ["no"] * 3 + ["yes"]


def test_nullable_labels_keep_their_type():
    frame = pd.DataFrame({"x": 1, "n": [1, 0, None], "b": [True, False, None]}).convert_dtypes()
    assert [labelled(frame, name).labels.dtype.kind for name in "nb"] == ["i", "b"]


def test_list_as_column_selector_is_rejected():
    with pytest.raises(TableError, match=r"^Give one column's name or position, not a list"):
        find_column(["a", "b"], [0, 1] * 500)

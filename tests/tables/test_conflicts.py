"""No step of the encoder makes rows of different labels equal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleatnet.errors import ConflictWarning, TableError
from pleatnet.tables import TableEncoder


def count_forced_errors_directly(rows, labels):
    counts = pd.crosstab(np.array([repr(row) for row in rows]), np.asarray(labels))
    return counts.to_numpy().sum() - counts.max(axis=1).sum()


@pytest.mark.parametrize(("n_stores", "n_inputs"), [(600, 600), (1500, 1)])
@pytest.mark.parametrize("pass_labels", [True, False])
def test_rare_values_that_decide_the_label_are_not_pooled(n_stores, n_inputs, pass_labels):
    stores = np.repeat(np.arange(n_stores), 3)
    frame, y = pd.DataFrame({"store": [f"s{store}" for store in stores]}), stores % 2
    encoder = TableEncoder()
    X = encoder.fit_transform(frame, y if pass_labels else None)
    assert (X.shape[1], len(np.unique(X @ np.arange(1, n_inputs + 1)))) == (n_inputs, n_stores)
    assert np.array_equal(encoder.transform(frame), X)


def test_spellings_stay_merged_while_their_labels_agree():
    frame = pd.DataFrame({"carrier": ["post", "Post", "courier"]})
    assert TableEncoder().fit_transform(frame, [0, 0, 1]).shape[1] == 2
    assert TableEncoder().fit_transform(frame, [0, 1, 1]).shape[1] == 3


@pytest.mark.parametrize("values", [["AA", "Aa", "aa"], ["mW", "MW", "kW"], ["Bbb", "BBb", "bbb"]])
def test_case_sensitive_codes_stay_distinct(values):
    frame = pd.DataFrame({"type": values, "x": [0.5, 1.5, 2.5]})
    encoder = TableEncoder().fit(frame)
    assert sorted(encoder.columns_[0].categories) == sorted(values)
    assert len(np.unique(encoder.transform(frame)[:, :3], axis=0)) == 3


SPELLINGS = ["east", "East", "east.", "e ast", "west", "NA", "null", "?", "", "4", "4.0"]


@given(st.randoms(use_true_random=True), st.integers(2, 150))
def test_text_encoding_adds_no_forced_errors(random, n_rows):
    words = SPELLINGS * 5 + [f"{w}{n}" for n in range(random.choice([0, 40])) for w in ("rd", "RD")]
    rows = [["east", "west"], ["west", "east"]]
    rows += [[random.choice(words), random.choice(SPELLINGS)] for _ in range(n_rows)]
    frame, y = pd.DataFrame(rows, dtype="str"), [random.randrange(3) for _ in rows]
    encoder = TableEncoder(keep_identifiers=True)
    X = encoder.fit_transform(frame, y)
    assert count_forced_errors_directly(X.tolist(), y) == count_forced_errors_directly(rows, y)
    assert np.array_equal(encoder.transform(frame), X)


@pytest.mark.parametrize("convert", [int, str, "{:,}".format, "{}.0".format])
def test_long_integers_stay_distinct(convert):
    timestamps = [-1_700_000_000_000_000_000 + n for n in (7, 91, 8)]
    encoder = TableEncoder()
    X = encoder.fit_transform(pd.DataFrame({"ns": [*map(convert, timestamps)]}))
    assert X.ravel().tolist() == [-1, 83, 0]
    assert encoder.transform(pd.DataFrame({"ns": [convert(timestamps[0] + 2)]})).tolist() == [[1]]


def test_integers_that_collide_at_every_offset_are_rejected():
    with pytest.raises(TableError, match="'n' holds distinct integers that are equal in float64"):
        TableEncoder().fit(pd.DataFrame({"n": [1, 2, 2**62, 2**62 + 1]}))


def test_excluded_identifier_that_causes_conflicts_is_reported():
    frame = pd.DataFrame({"id": range(12), "odd": np.arange(12) % 2})
    with pytest.warns(ConflictWarning, match="without 'id'"):
        TableEncoder().fit(frame, np.arange(12) > 5)


def test_excluded_identifiers_share_one_conflict_warning():
    frame = pd.DataFrame({"id": range(12), "order_id": range(50, 62), "odd": np.arange(12) % 2})
    with pytest.warns(ConflictWarning, match="without 'id' and 'order_id'") as caught:
        TableEncoder().fit(frame, np.arange(12) > 5)
    assert len(caught) == 1

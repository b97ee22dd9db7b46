"""Integer weights: the int32 proof, and float32 on tables of integers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pleatnet import Network, PleatClassifier, PrecisionError
from pleatnet.certificate import build_integer_layers, prove_cuts_on_ranges
from pleatnet.errors import PleatnetError

INT32_MAX = 2**31 - 1


def build_integer_table(count, columns, upper_bound, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = np.unique(rng.integers(upper_bound, size=(count, columns)), axis=0)
    return X, X[:, 0] - X[:, -1] + rng.normal(0, noise * upper_bound, len(X)) > 0


@pytest.fixture(scope="module")
def model():
    X, y = build_integer_table(400, 3, 200, 0.4)
    return PleatClassifier(precision="int32", effort=0).fit(X, y), X, y


@pytest.mark.parametrize(
    ("weights", "bias", "ranges", "holds"),
    [
        ([1, 0], 0, [[0, INT32_MAX], [-INT32_MAX, INT32_MAX]], True),
        ([1, 0], 1, [[0, INT32_MAX], [0, 1]], False),
        ([1, -1], 0, [[0, 2**30], [0, 2**30 - 1]], True),
        ([1, -1], 0, [[0, 2**30], [0, 2**30]], False),
        ([1000, -1000], 0, [[INT32_MAX - 9, INT32_MAX]] * 2, True),
        ([2**62, 2**62], 0, [[0, 2]] * 2, False),
        ([1, 0.5], 0, [[0, 1]] * 2, False),
        ([1, np.inf], 0, [[0, 1]] * 2, False),
    ],
)
def test_overflow_detection_is_exact_at_int32_limit(weights, bias, ranges, holds):
    score = Network([], (np.array(weights, float), bias))
    assert (build_integer_layers(score, np.array(ranges)) is not None) == holds


def test_overflow_is_detected_after_relu():
    score = Network([([[1000], [-1]], [0, 0])], ([1000, 1], 0))
    assert build_integer_layers(score, np.array([[0, 2147]]))
    assert not build_integer_layers(score, np.array([[0, 2148]]))


def test_disagreement_with_cuts_at_single_score_is_detected():
    score, ranges = Network([], ([1.0], 0)), np.array([[0, 10**9]])
    spike = Network([([[1], [-1]], [-123_456_789, 123_456_789])], ([-1, -1], 0.5))
    assert prove_cuts_on_ranges(spike, score, np.array([-0.5, 0.5]) + 123_456_789, False, ranges)
    assert not prove_cuts_on_ranges(spike, score, np.array([]), False, ranges)
    assert not prove_cuts_on_ranges(
        spike, score, np.array([-0.5, 1.5]) + 123_456_789, False, ranges
    )
    assert prove_cuts_on_ranges(spike, score, np.array([]), False, ranges // 10)


def test_default_ranges_contain_rows_with_margin(model):
    clf = model[0]
    assert clf.ranges_.tolist() == [[0, 255]] * 3
    assert (clf.certificate_.precision, clf.certificate_.exact) == ("int32", True)
    shifted = PleatClassifier(precision="int32").fit([[-10, 0, 1000], [30, 1, 1100]], [0, 1])
    assert shifted.ranges_.tolist() == [[-31, 51], [0, 1], [949, 1151]]


def test_verify_proves_the_ranges_again(model):
    clf, X, y = model
    head = clf.heads_[0]
    assert clf.verify(X, y).holds
    clf.heads_ = [replace(head, ranges=head.ranges * 2**22)]
    holds, clf.heads_ = clf.verify(X, y).holds, [head]
    assert not holds


def test_non_int32_input_error_names_row_and_column(model):
    frame = pd.DataFrame({"count": [1, 2], "mass": [3, 4.5]})
    with pytest.raises(PleatnetError, match=r"row 1 has 4\.5 in column 'mass'"):
        PleatClassifier(precision="int32").fit(frame, [0, 1])
    with pytest.raises(PleatnetError, match=r"row 0 has 2147483648\.0 in column 2"):
        model[0].predict([[0, 0, 2**31]])


def test_rows_inseparable_in_int32_raise_precision_error():
    X = [[-INT32_MAX], [0], [1], [INT32_MAX]]
    with pytest.raises(PrecisionError, match="within int32"):
        PleatClassifier(precision="int32").fit(X, [0, 0, 1, 1])


def test_integer_projection_is_used_unchanged():
    X, y = build_integer_table(50, 2, 10_000, 0.4)
    clf = PleatClassifier(precision="int32", projection=[37, -23]).fit(X, y)
    assert clf.heads_[0].score.output[0].tolist() == [37, -23]


def test_int32_fits_columns_of_very_different_ranges():
    rng = np.random.default_rng(0)
    X, y = rng.integers([5, 10**6, 5], size=(60, 3)), rng.integers(3, size=60)
    assert PleatClassifier(precision="int32", method="paper").fit(X, y).verify(X, y).holds


def test_row_order_does_not_matter(model):
    clf, X, y = model
    other = PleatClassifier(precision="int32", effort=0).fit(X[::-1], y[::-1])
    assert np.array_equal(other.heads_[0].cuts, clf.heads_[0].cuts)


@pytest.mark.parametrize(
    ("columns", "upper_bound", "noise"), [(8, 1024, 100), (2, 4096, 0.3), (16, 16, 1)]
)
def test_float32_certifies_10000_integer_rows(columns, upper_bound, noise):
    X, y = build_integer_table(10_000, columns, upper_bound, noise)
    clf = PleatClassifier(precision="float32", effort=0).fit(X, y)
    assert (clf.certificate_.exact, clf.network_.width) == (True, 2)
    assert np.array_equal(clf.network_.forward(X.astype(np.float32)) > 0, y)
    X_new = build_integer_table(10_000, columns, upper_bound, noise, seed=1)[0]
    assert np.array_equal(clf.network_.forward(X_new) > 0, clf.predict(X_new))


def test_float32_certifies_columns_with_long_tails():
    rng = np.random.default_rng(0)
    X = np.rint(rng.lognormal(5, 1, (10_000, 6)))
    y = np.log(X[:, :3]).sum(axis=1) + rng.normal(0, 2, len(X)) > 15
    clf = PleatClassifier(precision="float32", effort=0).fit(X, y)
    assert np.array_equal(clf.network_.forward(X.astype(np.float32)) > 0, y)


@pytest.mark.parametrize("labels", ["0011", "1100", "0110", "1001", "0101", "1010"])
def test_float32_separates_adjacent_large_integers(labels):
    X = np.array([[0], [7_000_000], [7_000_001], [14_000_000]])
    y = np.array(list(labels)) == "1"
    clf = PleatClassifier(precision="float32", effort=0).fit(X, y)
    assert np.array_equal(clf.network_.forward(X.astype(np.float32)) > 0, y)
    assert np.array_equal(clf.predict(X), y)


@pytest.mark.parametrize("sign", [1, -1])
def test_int32_fits_column_near_its_limit(sign):
    rng = np.random.default_rng(0)
    X, y = sign * rng.integers(2 * 10**9, size=(60, 1)), rng.integers(2, size=60)
    assert PleatClassifier(precision="int32").fit(X, y).score(X, y) == 1


def test_int32_net_is_smaller_at_larger_max_width(plain_output):
    X, y = build_integer_table(1500, 3, 500, 1)
    nets = [PleatClassifier(precision="int32", max_width=w, effort=0).fit(X, y) for w in (2, 16)]
    narrow, wide = (clf.network_ for clf in nets)
    assert 2 < wide.width <= 16
    assert wide.size < narrow.size / 2
    assert np.array_equal(plain_output(wide, X) > 0, y)

import numpy as np
import pytest

from pleatnet.lookup.chunks import find_distinct_rows, index_distinct_values


@pytest.mark.parametrize("length", [5, 1000])
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-128, 127, np.int8),
        (-(2**63), -(2**63) + 50, np.int64),
        (-(2**63), 2**63 - 1, np.int64),
        (2**63 - 25, 2**63 + 25, np.uint64),
        (60_000, 60_900, np.uint16),
    ],
)
def test_distinct_integers_equal_those_of_numpy(length, low, high, dtype):
    column = np.random.default_rng(0).integers(low, high, length, dtype, endpoint=True)
    expected = np.unique(column, return_inverse=True)
    for actual_array, expected_array in zip(index_distinct_values(column), expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


@pytest.mark.parametrize("width", range(1, 10))
def test_distinct_rows_are_in_lexicographic_order(width):
    matrix = np.random.default_rng(0).choice(np.array([0, 1, 255], np.uint8), (500, width))
    distinct, inverse = find_distinct_rows(matrix)
    np.testing.assert_array_equal(distinct, np.unique(matrix, axis=0))
    np.testing.assert_array_equal(distinct[inverse], matrix)

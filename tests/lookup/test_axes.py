from fractions import Fraction

import numpy as np
import pytest

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.axis_values import build_axis


def find_nearest_offset(points, value):
    """Return the index of the nearest point; a tie goes to the higher one."""
    padded = [2 * points[0] - points[1], *points, 2 * points[-1] - points[-2]]
    index = min(range(len(padded)), key=lambda i: (abs(padded[i] - Fraction(value)), -i)) - 1
    return index if index < len(points) else -1


@pytest.mark.parametrize(
    "text",
    ["0 0.2 0.4 0.6", "0 1000 2009 3000 4000", "1e-9 1e-7 1e9", "-3 -2 -1 0", "-0.35 0.1 7.125"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_offsets_match_exact_fractions_around_every_boundary(text, dtype):
    points = [Fraction(word) for word in text.split()]
    axis = Axis.from_values("x", [float(point) for point in points])
    boundaries = np.array([float(boundary) for boundary in axis.get_boundaries()], dtype)
    neighbours = [np.nextafter(boundaries, dtype(limit)) for limit in (-np.inf, np.inf)]
    values = np.concatenate([boundaries, *neighbours, np.array(points, dtype)])
    expected = [find_nearest_offset(points, value) for value in values.tolist()]
    assert axis.find_offsets(values).tolist() == expected
    assert axis.find_offsets([np.nan, np.inf, -np.inf, 1e300]).tolist() == [-1] * 4


def test_offsets_of_long_integers_are_exact():
    axis = Axis.from_values("x", [2**60, 2**60 + 1, 2**60 + 4])
    assert axis.find_offsets(2**60 + np.arange(-1, 7)).tolist() == [-1, 0, 1, 1, 2, 2, 2, -1]


def test_text_matches_as_written():
    axis, offsets = build_axis("mode", np.array(["sport", "Eco", "normal"]))
    assert offsets.tolist() == [2, 0, 1]
    assert axis.find_offsets(["Eco", "eco", "sport", "zz"]).tolist() == [0, -1, 2, -1]


def test_single_value_has_the_width_of_its_last_digit():
    assert Axis.from_values("x", [0.25]).get_boundaries() == [Fraction(49, 200), Fraction(51, 200)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, -0.3 + 3 * 0.1, 0.1], [0, 0.1]),
        ([0, 5.55112e-17, 0.1], [0, 0.1]),
        (np.arange(-0.3, 0.25, 0.1), [-0.3, -0.2, -0.1, 0, 0.1, 0.2]),
        ([1 / 3, 1 - 2 / 3, 0.5], [1 / 3, 0.5]),
        ([1e14, 1e14 + 1], [10**14, 10**14 + 1]),
        ([0, 1e14, 1e14 + 0.5], [0, 1e14, 1e14 + 0.5]),
        ([1e-9, 1e-7, 1e9], [1e-9, 1e-7, 1e9]),
        (np.float32([0.1, 0.2]), [0.1, 0.2]),
        ([2**20, 2**20 + 1], [2**20, 2**20 + 1]),
    ],
)
def test_values_merge_only_if_they_differ_by_rounding(values, expected):
    assert build_axis("x", np.array(values))[0].values.tolist() == expected

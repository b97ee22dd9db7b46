"""Conversion of `--radius` values to a radius per input."""

import numpy as np
import pandas as pd
import pytest

from pleatnet import TableEncoder
from pleatnet.cli.radius import compute_input_radii
from pleatnet.errors import PleatnetError

FRAME = pd.DataFrame(
    {
        "colour": ["red", "blue", "red", "blue"],
        "Body Mass": [1.0, 3.0, 1.0, 3.0],
        "flag": [0, 1, 1, 0],
        "a=b": [0.0, 0.0, 2e300, 2e300],
        "fixed": [0.1] * 4,
    }
)


def compute_radii(*radius_options, frame=FRAME):
    encoder = TableEncoder()
    X = encoder.fit_transform(frame)
    radii = compute_input_radii(list(radius_options), encoder, X)
    return {name: r for name, r in zip(encoder.get_feature_names_out(), radii, strict=True) if r}


@pytest.mark.parametrize(
    ("radius_options", "expected"),
    [
        ([], {}),
        (["1%"], {"Body Mass": 0.01, "a=b": 1e298}),
        (["0.5"], {"Body Mass": 0.5, "a=b": 0.5}),
        (["body_mass = 0.25", "a=b=0", "10%"], {"Body Mass": 0.25}),
        (["flag=0.1", "Body Mass=50%"], {"flag": 0.1, "Body Mass": 0.5}),
    ],
)
def test_options_map_to_input_radii(radius_options, expected):
    assert compute_radii(*radius_options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("radius_option", "message"),
    [
        ("-1%", "finite and >= 0"),
        ("0,5", "such as"),
        ("flag=inf", "such as"),
        ("body mas=1", "Did you mean 'Body Mass'"),
        ("colour=1", "read as: categories"),
    ],
)
def test_invalid_option_error_names_cause(radius_option, message):
    with pytest.raises(PleatnetError, match=message):
        compute_radii(radius_option)


def test_percentage_without_numeric_column_is_rejected():
    with pytest.raises(PleatnetError, match="needs a numeric column"):
        compute_radii("1%", frame=FRAME[["colour", "flag"]].assign(other=np.array([1, 1, 0, 0])))

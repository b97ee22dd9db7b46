"""Validating the estimator's parameters and converting them to `Options`."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from pleatnet.classifier.inputs import order_by_inputs
from pleatnet.classifier.problem import Options
from pleatnet.errors import PleatnetError
from pleatnet.messages import Parameter
from pleatnet.utils.arrays import Floats

_CHOICES = {
    "method": ("pleat", "paper"),
    "objective": ("size", "accuracy", "bytes"),
    "precision": ("float64", "float32", "int32"),
}


def build_options(parameters: dict[str, Any], n_columns: int, names: list[str] | None) -> Options:
    """Convert the estimator's `parameters` to `Options`, or raise an error naming the invalid one.

    `names` are the column names, if there are any, for parameters that are given by column name.
    """

    def check_parameter(name: str, valid: Any, expected: str) -> None:
        if not valid:
            raise PleatnetError(t"{Parameter(name)} must be {expected}, not {parameters[name]!r}.")

    # A parameter search passes numpy scalars, whose arithmetic differs from Python's.
    parameters = {name: _to_python_scalar(value) for name, value in parameters.items()}
    for name, choices in _CHOICES.items():
        valid = isinstance(parameters[name], str) and parameters[name] in choices
        check_parameter(name, valid, " or ".join(map(repr, choices)))
    max_width, max_bytes = parameters["max_width"], parameters["max_bytes"]
    counts_bytes = parameters["objective"] == "bytes" or max_bytes is not None
    if isinstance(max_width, str) and max_width == "auto":
        max_width = None if counts_bytes else 2
    check_parameter(
        "max_width", _is_optional_integer(max_width, 2), "None or an integer of at least 2"
    )
    check_parameter(
        "max_bytes", _is_optional_integer(max_bytes, 1), "None or an integer of at least 1"
    )
    tolerance, effort = (
        _to_float_or_nan(parameters["tolerance"]),
        _to_float_or_nan(parameters["effort"]),
    )
    check_parameter("tolerance", 0 <= tolerance < 1, "from 0 to below 1")
    check_parameter("effort", 0 <= effort <= 1000, "from 0 to 1000")

    projection = None
    if parameters["projection"] is not None:
        projection = _parse_column_values(parameters, "projection", names)
        is_valid = projection.shape == (n_columns,) and np.isfinite(projection).all()
        check_parameter("projection", is_valid, f"{n_columns} finite numbers, one for each column")
    radius = _parse_column_values(parameters, "radius", names)
    is_valid = radius.shape in [(), (n_columns,)] and (np.isfinite(radius) & (radius >= 0)).all()
    check_parameter(
        "radius", is_valid, f"a finite number from 0 up, or {n_columns}, one for each column"
    )
    # float64 evaluates an int32 net exactly, so counting bytes may override that default.
    implies_int32 = counts_bytes and parameters["precision"] == "float64"
    return Options(
        method=parameters["method"],
        objective=parameters["objective"],
        precision="int32" if implies_int32 else parameters["precision"],
        max_bytes=max_bytes,
        projection=projection,
        max_width=max_width,
        tolerance=tolerance,
        effort=effort,
        seed=int(check_random_state(parameters["random_state"]).randint(2**31 - 1)),
        radius=np.full(n_columns, radius) if radius.any() else None,
    )


def _to_python_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _is_optional_integer(value: Any, minimum: int) -> bool:
    return value is None or (isinstance(value, Integral) and int(value) >= minimum)


def _to_float_or_nan(value: Any) -> float:
    return float(value) if isinstance(value, Real) else np.nan


def _parse_column_values(parameters: dict[str, Any], name: str, names: list[str] | None) -> Floats:
    """Return a parameter as floats in column order; if not numeric, NaN, which fails validation."""
    value = order_by_inputs(parameters[name], names, name)
    try:
        return np.asarray(value, np.float64)
    except TypeError, ValueError:
        return np.array(np.nan)

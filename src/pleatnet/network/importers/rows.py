"""Accessing rows in arrays, tensors, frames of any library, and dicts or tuples of those."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, format_list


def generate_input_names(count: int) -> list[str]:
    """Return the default names that an export gives to `count` unnamed inputs."""
    return [f"column {index}" for index in range(count)]


def get_column_names(X: Any) -> list[str] | None:
    """Return a frame's column names, or None if it has none or they are 0, 1, 2, ..."""
    columns = [] if isinstance(X, Mapping) else _list_column_keys(X)
    return None if columns == [*range(len(columns))] else [str(name) for name in columns]


def _list_column_keys(X: Any) -> list[Any]:
    if isinstance(X, Mapping):
        return list(X)
    return list(X.schema.names if hasattr(type(X), "column_names") else getattr(X, "columns", []))


def select_named_columns(X: Any, names: list[str], argument: str) -> list[np.ndarray] | None:
    """Return the columns `names` of a frame or dict, or None if X has no column keys."""
    keys = _list_column_keys(X)
    return [as_array(X[key]) for key in match_column_keys(keys, names, argument)] if keys else None


def match_column_keys(keys: list[Any], names: list[str], argument: str) -> list[Any]:
    """Return the item of `keys` that matches each of `names`. `argument` is for error messages."""
    # Older skl2onnx releases call "mass (g)" mass__g_, and "2020" _2020.
    key_by_name = {re.sub(r"[^\w+]|^(?=[0-9])", "_", str(key)): key for key in keys}
    key_by_name |= {str(key): key for key in keys}
    if missing := [repr(name) for name in names if name not in key_by_name]:
        raise PleatnetError(
            f"{argument} lacks {format_list(missing)}, which the model reads. Pass those columns."
        )
    return [key_by_name[name] for name in names]


def as_array(values: Any, dtype: Any = None) -> np.ndarray:
    """Return an array, a tensor or a sparse matrix as a numpy array."""
    values = values.toarray() if hasattr(values, "toarray") else values
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, dtype)


def as_matrix(X: Any, names: list[str] | None, argument: str) -> np.ndarray:
    """Return X as a float array, with columns in the order of `names` and images flattened."""
    columns = select_named_columns(X, names, argument) if names else None
    try:
        if columns or isinstance(X, Mapping):
            X = np.column_stack(columns or [as_array(column) for column in X.values()])
        rows = as_array(X)
        if rows.dtype.kind != "f":
            rows = rows.astype(np.float64, casting="safe" if rows.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError) as error:
        raise PleatnetError(f"{argument} must be a table of only numbers: {error}.") from error
    return rows.reshape(len(rows), int(np.prod(rows.shape[1:]))) if rows.ndim > 2 else rows


def split_batches(X: Any, batch_size: int) -> list[Any]:
    """Split X into batches. A dict or a tuple holds several inputs, which are split alike."""
    if isinstance(X, Mapping):
        return [
            dict(zip(X, part, strict=True)) for part in split_batches(tuple(X.values()), batch_size)
        ]
    if isinstance(X, tuple):
        return list(zip(*(split_batches(values, batch_size) for values in X), strict=True))
    row_count = X.shape[0] if hasattr(X, "shape") else len(X)
    return [
        getattr(X, "iloc", X)[start : start + batch_size]
        for start in range(0, row_count, batch_size)
    ]


def take_rows(X: Any, rows: slice | list[int]) -> Any:
    """Select `rows` by position from X, or from each input of a dict or a tuple."""
    if isinstance(X, Mapping):
        return {name: take_rows(values, rows) for name, values in X.items()}
    if isinstance(X, tuple):
        return tuple(take_rows(values, rows) for values in X)
    return getattr(X, "iloc", X)[rows]

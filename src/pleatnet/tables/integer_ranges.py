"""Checks for integer tables, and the input ranges on which an int32 model is defined."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.errors import PleatnetError
from pleatnet.messages import Advice, Parameter
from pleatnet.utils.arrays import Floats, Ints

_INT32 = np.iinfo(np.int32)


def is_integer_valued(X: Floats) -> bool:
    """Return whether every element of `X` is an integer."""
    return bool((np.rint(X) == X).all())


def check_int32_values(X: Floats, names: Sequence[str] | None = None) -> None:
    """Raise PleatnetError for the first element of `X` (rows, columns) that is not an int32.

    The range is symmetric, so -2**31 is rejected. `names` names the columns in the message.
    """
    is_invalid = (np.rint(X) != X) | (np.abs(X, dtype=np.float64) > _INT32.max)
    if is_invalid.any():
        row, column = np.unravel_index(is_invalid.argmax(), X.shape)
        name = repr(str(names[column])) if names is not None else column
        advice = Advice(
            t", or fit with {Parameter('precision', 'float32')}, "
            t"whose bytes cannot be minimised or limited"
        )
        raise PleatnetError(
            t"An int32 model takes whole numbers within ±{_INT32.max:,}, and row {row} has "
            t"{float(X[row, column])!r} in column {name}. Scale and round that column{advice}."
        )


def validate_ranges(ranges: ArrayLike, X: Floats) -> Ints:
    """Return `ranges` as int64 (columns, 2): each column's inclusive minimum and maximum.

    Raises PleatnetError unless they fit in int32 and contain every row of `X` (rows, columns).
    """
    bounds = np.asarray(ranges)
    if bounds.shape != (X.shape[1], 2) or bounds.dtype.kind not in "iu":
        raise PleatnetError(
            t"{Parameter('ranges')} must be whole numbers, shaped ({X.shape[1]}, 2), "
            t"got {bounds.dtype} values shaped {bounds.shape}."
        )
    is_outside = (bounds[:, 0] > X.min(axis=0)) | (bounds[:, 1] < X.max(axis=0))
    if is_outside.any():
        column = int(is_outside.argmax())
        raise PleatnetError(
            t"Some rows lie outside {Parameter('ranges')}: column {column} spans "
            t"{X[:, column].min():.15g} to {X[:, column].max():.15g}, but its range is "
            t"{bounds[column].tolist()}. Widen the ranges, or omit them."
        )
    check_int32_values(bounds.T.astype(np.float64))
    return bounds.astype(np.int64)


def compute_default_ranges(X: Floats) -> Ints:
    """Return each column's lowest and highest accepted input, shaped (columns, 2).

    A range extends half the column's span beyond the rows of `X` on either side. However, a 0/1
    column stays 0/1, a non-negative column stays non-negative, and no range needs a wider C type
    than `X` does.
    """
    minima, maxima = X.min(axis=0).astype(np.int64), X.max(axis=0).astype(np.int64)
    is_binary = (minima >= 0) & (maxima <= 1)
    # A range wider than int32 would overflow with any weight but 0.
    padding = np.minimum(
        (maxima - minima) // 2 + 1, np.maximum(_INT32.max - (maxima - minima), 0) // 2
    )
    types = (np.iinfo(name) for name in ("uint8", "int8", "uint16", "int16", "int32"))
    smallest_type = next(
        limits for limits in types if limits.min <= minima.min() and maxima.max() <= limits.max
    )
    low = np.maximum(minima - padding, np.where(minima < 0, max(smallest_type.min, -_INT32.max), 0))
    high = np.minimum(maxima + padding, smallest_type.max)
    return np.column_stack([np.where(is_binary, 0, low), np.where(is_binary, 1, high)])

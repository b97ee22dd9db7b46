"""Converting the rows that `CompressedTable.predict` takes to offsets along the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PleatnetError, format_list
from pleatnet.lookup.axes import Axis

_FRAME_ADVICE = "To look up values on the axes, pass a data frame with a column for each axis."


def find_query_offsets(X: Any, axes: Sequence[Axis]) -> NDArray[np.int32]:
    """Return the offsets of each row's cell, shaped (rows, axes), with -1 for a value out of range.

    A data frame holds values on the axes, and a matrix holds the header's integer inputs.
    """
    find_offsets = Axis.find_offsets if _is_frame(X) else _find_input_offsets
    offsets = list(map(find_offsets, axes, split_query_columns(X, axes), strict=True))
    return np.stack(offsets, axis=1).astype(np.int32)


def split_query_columns(X: Any, axes: Sequence[Axis]) -> list[NDArray]:
    """Return the column of `X` for each axis, shaped (rows,)."""
    if _is_frame(X):
        from pleatnet.lookup.readers.query_frames import select_axis_columns  # It imports pandas.

        return select_axis_columns(X, axes)
    try:
        inputs = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PleatnetError(f"X is not a matrix of integer indices. {_FRAME_ADVICE}") from error
    if inputs.ndim != 2 or inputs.shape[1] != len(axes):
        raise PleatnetError(
            f"X has the shape {inputs.shape}, and the table needs (rows, {len(axes)}): a column "
            f"for each of the axes {format_list([axis.name for axis in axes])}."
        )
    if len(fractions := inputs[inputs != np.rint(inputs)]):
        raise PleatnetError(f"X holds {fractions[0]}, which is not an index. {_FRAME_ADVICE}")
    return list(inputs.T)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _find_input_offsets(axis: Axis, inputs: NDArray) -> NDArray:
    offsets = inputs - axis.first_input
    return np.where((offsets >= 0) & (offsets < axis.size), offsets, -1)

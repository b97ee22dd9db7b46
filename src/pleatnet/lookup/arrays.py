"""Converting the arrays that users pass to `LookupTable`'s constructors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.axis_values import build_axis
from pleatnet.lookup.chunks import find_distinct_values, get_index_dtype, iterate_slices
from pleatnet.lookup.labels import join_outputs, to_classes, to_plain_values
from pleatnet.lookup.limits import check_axis_count


def to_array(source: Any) -> NDArray:
    """Return `source` as an array, which is masked if `source` is. An array is not copied."""
    if isinstance(source, np.ma.MaskedArray):
        return source
    try:
        array = np.asarray(source)
    except ValueError:
        raise TableError("The array is ragged. Give all its rows the same length.") from None
    if isinstance(source, list | tuple) and array.dtype.kind == "U":
        return np.array(source, object)  # Otherwise a NaN among text would become the label "nan".
    return array


def index_states(states: Any, state_count: int) -> tuple[list[Axis], NDArray]:
    """Return the axes of `from_allowed`'s `states`, and the offsets, shaped (states, axes)."""
    columns = _split_columns(states, "states", "axis", state_count)
    check_axis_count(len(columns))
    axes, mappings = [], []
    for name, column in columns.items():
        distinct = find_distinct_values(column)
        axis, offsets = build_axis(name, distinct, are_keys=column.dtype.kind in "iu")
        axes.append(axis)
        mappings.append((distinct, offsets))
    dtype = get_index_dtype(max(axis.size for axis in axes))
    result = np.empty((state_count, len(axes)), dtype)
    for index, (column, (distinct, offsets)) in enumerate(
        zip(columns.values(), mappings, strict=True)
    ):
        for chunk in iterate_slices(state_count):
            result[chunk, index] = offsets[np.searchsorted(distinct, column[chunk])]
    return axes, result


def index_actions(actions: Any, label_count: int) -> tuple[list[str], NDArray]:
    """Return the output names and the joint labels for `from_allowed`'s `actions`."""
    if actions is None:
        return ["label"], np.arange(label_count)
    columns = _split_columns(actions, "actions", "output", label_count)
    names = ["label"] if list(columns) == ["output_0"] else list(columns)
    return names, join_outputs(names, [to_classes(column) for column in columns.values()])


def _split_columns(source: Any, parameter: str, prefix: str, row_count: int) -> dict[str, NDArray]:
    """Return the columns of a frame, a record array or a matrix; unnamed ones get `prefix`."""
    if hasattr(source, "columns"):
        columns = {str(name): np.asarray(source[name]) for name in source.columns}
    elif (array := np.asarray(to_array(source))).dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
    else:
        unnamed = array.T if array.ndim == 2 else [array]
        columns = {f"{prefix}_{index}": column for index, column in enumerate(unnamed)}
    if not columns or any(column.shape != (row_count,) for column in columns.values()):
        raise TableError(
            f"`{parameter}` must be a vector or a matrix with {row_count:,} rows, to match "
            f"`allowed`, got the shape {np.shape(source)}."
        )
    return {name: to_plain_values(column) for name, column in columns.items()}

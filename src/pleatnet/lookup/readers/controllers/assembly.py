"""Building a `LookupTable` from (state, action) pairs, which are given as columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.axis_values import build_axis
from pleatnet.lookup.chunks import index_distinct_values
from pleatnet.lookup.labels import join_outputs
from pleatnet.lookup.limits import check_label_count
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

UNLABELLED_ACTION = "(unlabelled)"

_MEMORY_AXIS_NAME = "memory"


class EncodedColumn(NamedTuple):
    """A column whose row i holds `values[indices[i]]`. `values` may repeat."""

    values: NDArray
    indices: Ints


def find_conflict(state_columns: Iterable[NDArray], label_indices: Ints) -> tuple[int, int] | None:
    """Return the indices of two pairs that have one state and different labels, if any exist."""
    entry_indices, first_indices = group_rows(state_columns)
    differs = label_indices != label_indices[first_indices][entry_indices]
    if not differs.any():
        return None
    index = int(differs.argmax())
    return int(first_indices[entry_indices[index]]), index


def encode_labels(outputs: dict[str, EncodedColumn]) -> tuple[NDArray, Ints]:
    """Return the distinct labels of the named columns `outputs`, and each row's label index."""
    label_indices, first_indices = group_rows(
        index_distinct_values(values)[1][indices] for values, indices in outputs.values()
    )
    check_label_count(len(first_indices))
    columns = [values[indices[first_indices]] for values, indices in outputs.values()]
    columns = [column.astype(str) if column.dtype == object else column for column in columns]
    return join_outputs(list(outputs), columns), label_indices


def encode_axes(columns: dict[str, NDArray], are_keys: bool) -> tuple[list[Axis], Ints]:
    """Return the axes of the named `columns`, and the offsets, shaped (pairs, axes).

    With `are_keys`, a column of integers is an input as it stands, over its whole range.
    """
    encoded = [build_axis(name, column, are_keys) for name, column in columns.items()]
    offsets = np.stack([offsets for _, offsets in encoded], axis=1, dtype=np.int32)
    return [axis for axis, _ in encoded], offsets


def assemble_table(
    axes: Sequence[Axis],
    output_names: Iterable[str],
    classes: NDArray,
    states: Ints,
    label_indices: Ints,
) -> LookupTable:
    """Return the table in which the offsets `states[i]` allow `classes[label_indices[i]]`."""
    singleton_sets = np.eye(len(classes), dtype=bool)
    return LookupTable.from_states(
        axes, tuple(output_names), classes, singleton_sets, label_indices, states, permissive=True
    )


def check_not_empty(file_name: str, pair_count: int) -> None:
    if not pair_count:
        raise TableError(
            f"{file_name} allows no action in any state. Check that the synthesis succeeded, "
            "and export the controller again."
        )


def name_memory_axis(variable_names: Sequence[str]) -> str:
    """Return a name for the axis of a strategy's memory that differs from all `variable_names`."""
    name = _MEMORY_AXIS_NAME
    while name in variable_names:
        name += "_"
    return name


def group_rows(columns: Iterable[NDArray]) -> tuple[Ints, Ints]:
    """Return the group index of each row of `columns`, and the first row index of each group."""
    group_indices: NDArray = np.zeros(1, np.int64)
    for column in columns:
        values, value_indices = index_distinct_values(column)
        keys, group_indices = index_distinct_values(group_indices * len(values) + value_indices)
    first_indices = np.full(len(keys), len(group_indices))
    np.minimum.at(first_indices, group_indices, np.arange(len(group_indices)))
    return group_indices, first_indices

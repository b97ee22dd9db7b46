"""From columns of axis values and of labels to a `LookupTable`, with wildcards expanded."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.chunks import find_distinct_values, get_index_dtype, iterate_slices
from pleatnet.lookup.labels import join_outputs
from pleatnet.lookup.limits import check_axis_count, check_entry_count, check_label_count
from pleatnet.lookup.readers.cells import WILDCARDS, Cells, Column
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.lookup.readers.values import WILDCARD_OFFSET, parse_axis, parse_labels
from pleatnet.lookup.table import LookupTable
from pleatnet.messages import Parameter


def build_long_table(
    cells: Cells, inputs: Sequence[Column], outputs: Sequence[Column], options: ReaderOptions
) -> LookupTable:
    """Return the table with an entry for each row. A row without a label still extends the axes."""
    check_axis_count(len(inputs))
    is_truth_table = all(
        len(column.values) <= 6 and set(map(str, column.values)) <= {"0", "1", *WILDCARDS}
        for column in inputs
    ) and any(not set(map(str, column.values)) <= set(WILDCARDS) for column in inputs)
    classes, label_indices = _join_labels(cells, outputs, options.missing)
    axes, offsets = zip(*(parse_axis(item, cells, is_truth_table) for item in inputs), strict=True)
    names = [column.name for column in outputs]
    states = np.stack(offsets, axis=1)
    return _assemble_table(axes, names, classes, label_indices, states, options, cells.describe_row)


def build_matrix_table(
    cells: Cells,
    row_axis: tuple[Axis, NDArray],
    column_axis: tuple[Axis, NDArray],
    options: ReaderOptions,
) -> LookupTable:
    """Return the table whose labels are all of `cells`. Each axis comes with its offsets."""
    row_count, column_count = cells.row_count, len(cells.columns)
    check_entry_count(row_count * column_count, "cells")
    labels = Column.concatenate("label", cells.columns, cells.notation.decimal)
    classes, label_indices = parse_labels(labels, cells, options.missing)
    axes = (row_axis[0], column_axis[0])
    states = np.empty((row_count, column_count, 2), get_index_dtype(max(a.size for a in axes)))
    states[..., 0], states[..., 1] = row_axis[1][:, None], column_axis[1]
    label_indices = label_indices.reshape(column_count, row_count).T.ravel()

    def describe_cell(index: int) -> str:
        row, column = divmod(index, column_count)
        return f"{cells.describe_row(row)} under {cells.columns[column].name}"

    return _assemble_table(
        axes, ["label"], classes, label_indices, states.reshape(-1, 2), options, describe_cell
    )


def _join_labels(
    cells: Cells, outputs: Sequence[Column], missing: Sequence[str]
) -> tuple[NDArray, NDArray]:
    """Return the joint labels of `outputs` that occur, and each row's index among them or -1."""
    classes, indices = parse_labels(outputs[0], cells, missing)
    fields = [classes]
    for column in outputs[1:]:
        classes, output_indices = parse_labels(column, cells, missing)
        if (is_partial := (indices < 0) != (output_indices < 0)).any():
            raise TableError(
                t"{cells.describe_row(int(is_partial.argmax())).capitalize()} has a label in only "
                t"one of {outputs[0].name!r} and {column.name!r}. Fill in all the columns of "
                t"{Parameter('target')}, or none."
            )
        pairs = np.where(indices < 0, -1, indices.astype(np.int32) * len(classes) + output_indices)
        distinct = find_distinct_values(pairs)
        distinct = distinct[distinct >= 0]
        check_label_count(len(distinct))
        indices = np.empty(len(pairs), get_index_dtype(len(distinct)))
        for chunk in iterate_slices(len(pairs)):
            indices[chunk] = np.searchsorted(distinct, pairs[chunk], side="right") - 1
        previous, current = np.divmod(distinct, max(len(classes), 1))
        fields = [*(field[previous] for field in fields), classes[current]]
    return join_outputs([column.name for column in outputs], fields), indices


def _assemble_table(
    axes: Sequence[Axis],
    output_names: Sequence[str],
    classes: NDArray,
    label_indices: NDArray,
    states: NDArray,
    options: ReaderOptions,
    describe_row: Callable[[int], str],
) -> LookupTable:
    """Return the table for `states` (rows, axes), in which an offset may be `WILDCARD_OFFSET`."""
    row_ends = None
    if states.min() == WILDCARD_OFFSET:
        states, label_indices, row_ends = _expand_wildcards(axes, states, label_indices)

    def describe_state(index: int) -> str:
        return describe_row(index if row_ends is None else int(row_ends.searchsorted(index + 1)))

    allowed = np.eye(len(classes), dtype=bool)
    return LookupTable.from_states(
        axes,
        output_names,
        classes,
        allowed,
        label_indices,
        states,
        permissive=options.permissive,
        describe_row=describe_state,
    )


def _expand_wildcards(
    axes: Sequence[Axis], states: NDArray, label_indices: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return a state and a label index for each cell of each row, and each row's end index."""
    cell_counts = (label_indices >= 0).astype(np.float64)  # An integer product could overflow.
    for index, axis in enumerate(axes):
        cell_counts[states[:, index] == WILDCARD_OFFSET] *= axis.size
        cell_counts.clip(max=2.0**62, out=cell_counts)
    check_entry_count(int(cell_counts.sum()), "entries after its wildcards are expanded")
    row_ends = np.cumsum(cell_counts.astype(np.int64))
    dtype = get_index_dtype(max(axis.size for axis in axes))
    expanded = np.empty((row_ends[-1], len(axes)), dtype)
    expanded_labels = np.empty(row_ends[-1], label_indices.dtype)
    for chunk in iterate_slices(len(expanded)):
        positions = np.arange(chunk.start, chunk.stop)
        rows = row_ends.searchsorted(positions, side="right")
        remainders = positions - row_ends[rows] + cell_counts[rows].astype(np.int64)
        for index, axis in reversed(list(enumerate(axes))):
            offsets = states[rows, index]
            is_wildcard = offsets == WILDCARD_OFFSET
            remainders, digits = np.divmod(remainders, np.where(is_wildcard, axis.size, 1))
            expanded[chunk, index] = np.where(is_wildcard, digits, offsets)
        expanded_labels[chunk] = label_indices[rows]
    return expanded, expanded_labels, row_ends

"""The cells of a data frame, a record array, or a matrix whose columns have roles."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.chunks import get_index_dtype
from pleatnet.lookup.limits import check_axis_count, check_entry_count
from pleatnet.lookup.readers.cells import Cells, Column
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.messages import Parameter
from pleatnet.tables.cells import Notation
from pleatnet.tables.limits import check_shape
from pleatnet.tables.notation import get_notation


def convert_frame(source: Any, options: ReaderOptions) -> Cells:
    """Return the cells of a pandas, polars or Arrow frame, a dict of columns, or a `Table`."""
    notation = Notation(options.decimal, options.day_first)
    if not isinstance(source, pd.DataFrame | pd.Series) and hasattr(source, "frame"):
        cells = convert_frame(source.frame.reset_index(drop=True), options)
        notation = notation.fill_from(get_notation(source.frame))
        return replace(cells, notation=notation, lines=source.lines, is_typed=False)
    if isinstance(source, pd.Series):
        source = source.to_frame("label" if source.name is None else str(source.name))
    elif not isinstance(source, pd.DataFrame | dict):
        source = pa.table(source).to_pandas(integer_object_nulls=True)
    frame = pd.DataFrame(source)
    _check_size(*frame.shape)
    has_header = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    has_numeric_names = has_header and all(isinstance(name, Real) for name in frame.columns)
    has_axis_names = None not in (frame.index.name, frame.columns.name)
    is_pivoted = frame.index.nlevels == 1 and (has_numeric_names or has_axis_names)
    is_two_way = options.layout == "two-way" or (is_pivoted and not options.targets)
    # An unnamed index of integers only numbers the rows, unless the table needs it as an axis.
    index = frame.index
    is_axis = index.dtype.kind not in "iu" or frame.shape[1] <= max(1, len(options.targets))
    if options.layout == "two-way":  # Unless the first column holds the axis.
        is_axis |= is_pivoted or not index.equals(pd.RangeIndex(len(index)))
    is_axis |= is_two_way and options.layout is None
    columns = [
        Column.from_cells(
            f"axis_{level}" if name is None else str(name), pd.Series(index.get_level_values(level))
        )
        for level, name in enumerate(index.names)
        if (is_axis if name is None else name not in frame.columns) and options.layout != "matrix"
    ]
    has_header |= bool(columns)
    if is_two_way and columns and frame.columns.name is not None:
        columns[0] = replace(columns[0], name=f"{columns[0].name}\\{frame.columns.name}")
    columns += [
        Column.from_cells(str(name) if has_header else "", cells, options.decimal)
        for name, cells in frame.items()
    ]
    return Cells(columns, has_header, notation, declared_layout="two-way" if is_two_way else None)


def convert_array(array: NDArray, options: ReaderOptions) -> tuple[Cells, ReaderOptions]:
    """Return the cells of a record array or a matrix, and the options with which to read them.

    A record array of several dimensions is a grid, in which each field is an output.
    """
    notation, fields = Notation(options.decimal, options.day_first), array.dtype.names
    if not fields:
        if array.ndim != 2:
            raise TableError(
                t"The array has {array.ndim} axes, so it has no columns. Remove "
                t"{Parameter('target')}, {Parameter('drop')} and {Parameter('layout')}."
            )
        _check_size(*array.shape)
        columns = [Column.from_cells("", cells) for cells in array.T]
        return Cells(columns, None if options.layout == "two-way" else False, notation), options
    check_axis_count(array.ndim)
    _check_size(array.size, len(fields))
    if nested := [name for name in fields if array.dtype[name].shape or array.dtype[name].names]:
        raise TableError(f"The field {nested[0]!r} is nested. Give each value a field of its own.")
    columns = [Column.from_cells(name, array[name].reshape(-1)) for name in fields]
    if array.ndim > 1:
        indices = np.indices(array.shape, get_index_dtype(max(array.shape)))
        columns[:0] = [
            Column(f"axis_{axis}", np.arange(size), indices[axis].ravel())
            for axis, size in enumerate(array.shape)
        ]
        targets = options.targets or tuple(name for name in fields if name not in options.drop)
        unused = tuple(name for name in fields if name not in targets)
        options = replace(options, targets=targets, drop=unused, layout="long")
    return Cells(columns, True, notation), options


def _check_size(row_count: int, column_count: int) -> None:
    if not row_count or not column_count:
        raise TableError("The table has no rows or no columns.")
    check_entry_count(row_count)
    check_shape(0, column_count)

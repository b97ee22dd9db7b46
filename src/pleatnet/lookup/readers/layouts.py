"""Deciding the layout of a table's cells, and the role of each column.

A reading is chosen only if the cells rule out the others; otherwise the error names the option that
decides. The evidence is whether some columns *identify* the rows (no two rows agree on them all),
and whether they *form a grid* (the rows cover at least half of their values' combinations).
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.chunks import CHUNK_CELLS
from pleatnet.lookup.limits import MAX_AXES
from pleatnet.lookup.readers.cells import WILDCARDS, Cells, Column, is_number
from pleatnet.lookup.readers.entries import build_long_table, build_matrix_table
from pleatnet.lookup.readers.headers import (
    detect_header,
    is_monotonic,
    is_numeric,
    reject_stray_word,
    remove_annotation_rows,
    remove_unlabelled_notes,
    split_header,
)
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.lookup.readers.values import parse_axis
from pleatnet.lookup.table import LookupTable
from pleatnet.messages import Parameter
from pleatnet.tables.names import find_column, make_unique_names

_UNNAMED = re.compile(r"|Unnamed: \d+")  # pandas reads an empty name as the second form.
_MIN_GRID_ROWS = 3


def build_table(cells: Cells, options: ReaderOptions) -> LookupTable:
    """Return the table in `cells`, in the layout that `options` give or that the cells show."""
    trimmed = _remove_empty_lines(cells)
    if trimmed.has_header is None and detect_header(trimmed, options):
        trimmed = split_header(trimmed)
    layout = options.layout or ("long" if options.targets else cells.declared_layout)
    if trimmed.has_header and layout != "matrix":
        trimmed = remove_annotation_rows(trimmed, options)
    layout = layout or _detect_layout(_drop_columns(trimmed, options), options)
    if layout == "long":
        return _build_long(trimmed, options)
    if layout == "two-way":
        return _build_two_way(_drop_columns(trimmed, options), options)
    if trimmed.has_header and cells.has_header is None:  # `header` names a line above the matrix.
        cells = split_header(cells)
    return _build_matrix(_drop_columns(cells, options), options)


def _remove_empty_lines(cells: Cells) -> Cells:
    """Return `cells` without the rows and the unnamed columns in which every cell is empty."""
    is_filled = cells.find_filled_rows()
    if not is_filled.any():
        raise TableError("The table holds no entry, so there is nothing to look up.")
    if not is_filled.all():
        lines = np.arange(1, cells.row_count + 1) if cells.lines is None else cells.lines
        cells = replace(cells, lines=lines).select_rows(is_filled)
    return replace(cells, columns=[item for item in cells.columns if item.name or len(item.values)])


def _find_columns(cells: Cells, selectors: Sequence[str | int]) -> list[int]:
    """Return the distinct indices of the columns that `selectors` name."""
    names = make_unique_names(column.name for column in cells.columns)
    return list(dict.fromkeys(names.index(find_column(names, item)) for item in selectors))


def _drop_columns(cells: Cells, options: ReaderOptions) -> Cells:
    dropped = _find_columns(cells, options.drop)
    if len(dropped) == len(cells.columns):
        raise TableError(t"{Parameter('drop')} leaves no column.")
    columns = [column for index, column in enumerate(cells.columns) if index not in dropped]
    return replace(cells, columns=columns)


def _count_states(columns: Sequence[Column]) -> tuple[int, int]:
    """Return the number of distinct rows of `columns` in a sample, and the sample's row count."""
    sample = pd.DataFrame({i: column.codes[:CHUNK_CELLS] for i, column in enumerate(columns)})
    return len(sample) - int(sample.duplicated().sum()), len(sample)


def _identify_rows(columns: Sequence[Column]) -> bool:
    if not columns or _count_cells(columns) < len(columns[0].codes):
        return False
    state_count, row_count = _count_states(columns)
    return state_count == row_count


def _count_cells(columns: Sequence[Column]) -> int:
    return math.prod(len(column.values) for column in columns)


def _form_grid(columns: Sequence[Column]) -> bool:
    """Return whether `columns` identify the rows, which cover at least half of their cells."""
    row_count = len(columns[0].codes) if columns else 0
    is_dense = row_count >= _MIN_GRID_ROWS and _count_cells(columns) <= 2 * row_count
    return is_dense and _identify_rows(columns)


def _detect_layout(cells: Cells, options: ReaderOptions) -> str:
    """Return the layout of `cells`, whose header has been split off if it has one."""
    first, *others = cells.columns
    if not cells.has_header:
        return _detect_headerless_layout(cells, options)
    if len(others) < 2:
        return "long"
    is_unnamed, has_row_numbers = _UNNAMED.fullmatch(first.name), _holds_row_numbers(first)
    if all(is_number(column.name) for column in others):
        if is_unnamed and has_row_numbers and len(others) > 2 and _form_grid(others[:-1]):
            raise _build_layout_error(["long", "two-way"])
        if not _identify_rows([first]) and not options.permissive:
            raise _build_layout_error(["long", "two-way", "matrix"])
        return "two-way"
    if not _identify_rows([first]) or cells.row_count < 2:
        return "long"
    if is_unnamed and (_form_grid(others[:-1]) or (has_row_numbers and options.permissive)):
        return "long"
    if is_unnamed and not has_row_numbers and not _identify_rows(others[:-1]):
        return "two-way"
    raise TableError(
        t"The first column has a different value in every row, so the table can be read in several "
        t"ways. If it numbers the rows, pass {Parameter('drop', [first.name or 1])}. If the other "
        t"columns are the values of a second axis, pass {Parameter('layout', 'two-way')}. If they "
        t"are several outputs, name each with {Parameter('target')}. If only the last column holds "
        t"labels, pass {Parameter('layout', 'long')}."
    )


def _detect_headerless_layout(cells: Cells, options: ReaderOptions) -> str:
    inputs, layouts = cells.columns[:-1], []
    if not inputs or cells.row_count == 1:
        return "matrix"
    if len(inputs) <= MAX_AXES and all((column.codes >= 0).all() for column in inputs):
        state_count, row_count = _count_states(inputs)
        has_wildcards = any(
            is_numeric(column, options) and np.isin(WILDCARDS, column.values.astype(str)).any()
            for column in inputs
        )
        if options.permissive or (_form_grid(inputs) and cells.row_count > len(cells.columns)):
            return "long"
        is_dense = _count_cells(inputs) <= 2 * state_count and state_count > len(cells.columns)
        if has_wildcards or is_dense or 10 * state_count >= 9 * row_count:
            layouts.append("long")
    row_values = [cells.columns[0].get_text(row) for row in range(1, min(cells.row_count, 100))]
    corner, *column_values = cells.get_row(0)
    are_ordered = is_monotonic(column_values) and is_monotonic(row_values)
    are_distinct = all(len(set(texts)) == len(texts) for texts in (row_values, column_values))
    if options.header != 0 and (are_ordered or (are_distinct and not corner)):
        layouts.append("two-way")
    if layouts:
        raise _build_layout_error([*layouts, "matrix"])
    return "matrix"


def _build_layout_error(layouts: Sequence[str]) -> TableError:
    descriptions = {
        "long": "each row is an entry, with its label last",
        "two-way": "the first row and the first column hold the axes",
        "matrix": "every cell is a label",
    }
    message = t"The table's layout is ambiguous."
    for layout in layouts:
        message += t" If {descriptions[layout]}, pass {Parameter('layout', layout)}."
    return TableError(message)


def _holds_row_numbers(column: Column) -> bool:
    """Return whether `column` holds each row's number, from 0 or 1, in any order."""
    row_count = len(column.codes)
    if len(column.values) != row_count:
        return False
    if column.is_text and not np.strings.isdecimal(column.values).all():
        return False
    numbers = column.values.astype(np.float64)
    return numbers.min() in (0, 1) and numbers.max() == numbers.min() + row_count - 1


def _build_long(cells: Cells, options: ReaderOptions) -> LookupTable:
    dropped = _find_columns(cells, options.drop)
    remaining = [index for index in range(len(cells.columns)) if index not in dropped]
    targets = _find_columns(cells, options.targets) or remaining[-1:]
    if not targets or set(targets) & set(dropped):
        raise TableError(t"{Parameter('drop')} removes a column of labels. Leave that column in.")
    input_indices = [index for index in remaining if index not in targets]
    if not input_indices:
        raise TableError(
            t"The table has labels but no axis. Add a column for each axis, or set "
            t"{Parameter('separator')}, or if position is the input, pass "
            t"{Parameter('layout', 'matrix')}."
        )
    cells = remove_unlabelled_notes(cells, targets, options)
    names = make_unique_names(column.name for column in cells.columns)
    columns = [replace(item, name=name) for item, name in zip(cells.columns, names, strict=True)]
    inputs, outputs = [columns[i] for i in input_indices], [columns[i] for i in targets]
    while cells.has_header and len(inputs) > 1:  # Remove the index that pandas or R has written.
        is_unnamed = _UNNAMED.fullmatch(cells.columns[input_indices[-len(inputs)]].name)
        is_redundant = _holds_row_numbers(inputs[0]) or (
            is_unnamed and _identify_rows(inputs[:1]) and _identify_rows(inputs[1:])
        )
        if not (is_unnamed and is_redundant):
            break
        inputs = inputs[1:]
    for column in inputs:
        reject_stray_word(column, cells, options)
    if options.layout is None:
        _reject_row_numbers(inputs)
        if not options.targets:
            _reject_unclear_target(inputs, outputs[0])
    return build_long_table(cells, inputs, outputs, options)


def _reject_row_numbers(inputs: Sequence[Column]) -> None:
    """Raise TableError if one of several `inputs` appears to number the rows."""
    for column in inputs if len(inputs) > 1 else ():
        others = [other for other in inputs if other is not column]
        is_unique = len(column.values) == len(column.codes) >= _MIN_GRID_ROWS
        if is_unique and (_holds_row_numbers(column) or (len(others) > 1 and _form_grid(others))):
            raise TableError(
                t"Column {column.name!r} has a different value in every row. If it numbers the "
                t"rows, pass {Parameter('drop', [column.name])}. If it is an axis, pass "
                t"{Parameter('layout', 'long')}."
            )


def _reject_unclear_target(inputs: Sequence[Column], last: Column) -> None:
    """Raise TableError if a grid remains when other columns than the `last` are the outputs."""
    columns = [*inputs, last]
    candidates = [columns[count:] for count in range(1, len(inputs))]
    if not _identify_rows(inputs) or not _form_grid(inputs):
        candidates += [[column] for column in inputs if len(inputs) > 1]
    for outputs in candidates:
        axes = [column for column in columns if all(column is not item for item in outputs)]
        if len(outputs[0].values) > 1 and _form_grid(axes):
            names = format_list([repr(column.name) for column in outputs])
            raise TableError(
                t"The other columns identify every row, so the labels may be in {names}. "
                t"Name each column of labels with {Parameter('target')}."
            )


def _build_two_way(cells: Cells, options: ReaderOptions) -> LookupTable:
    first, *others = cells.columns
    if not cells.has_header or not others:
        raise TableError(
            t"A two-way table needs a first row and a first column for its axes, and labels. "
            t"Check {Parameter('layout')}, {Parameter('header')} and {Parameter('separator')}."
        )
    reject_stray_word(first, cells, options)
    # A corner such as "rpm\load" names both axes; "km/h" is a unit.
    corner = "" if _UNNAMED.fullmatch(first.name) or is_number(first.name) else first.name
    row_name, _, column_name = (
        part.strip() for part in re.sub(" / ", r"\\", corner).partition("\\")
    )
    row_name, column_name = make_unique_names([row_name or "axis_0", column_name or "axis_1"])
    header = Column.from_cells(column_name, np.array([column.name for column in others]))
    if (header.codes < 0).any():
        raise TableError(
            f"Column {int(header.codes.argmin()) + 2} has labels, but no value in the first row. "
            "Fill that cell."
        )
    header_cells = Cells([header], True, cells.notation)
    return build_matrix_table(
        replace(cells, columns=others),
        parse_axis(replace(first, name=row_name), cells, is_truth_table=False),
        parse_axis(header, header_cells, is_truth_table=False),
        options,
    )


def _build_matrix(cells: Cells, options: ReaderOptions) -> LookupTable:
    """Return the table whose inputs are the row and column indices of `cells`."""
    columns = list(cells.columns)
    if not cells.is_typed and not options.all_lines:
        while len(columns) > 1 and not len(columns[-1].values):
            columns.pop()
        is_filled = cells.find_filled_rows()
        location = None if len(columns[0].values) else "The first column"
        if not is_filled.all():
            location = cells.describe_row(int(is_filled.argmin())).capitalize()
        if location:
            raise TableError(
                t"{location} is empty, and a matrix's inputs are positions. If it is spacing, "
                t"remove it. If it holds cells without an entry, pass "
                t"{Parameter('all_lines', True)}."
            )
    return build_matrix_table(
        replace(cells, columns=columns),
        (Axis("axis_0", cells.row_count), np.arange(cells.row_count)),
        (Axis("axis_1", len(columns)), np.arange(len(columns))),
        options,
    )

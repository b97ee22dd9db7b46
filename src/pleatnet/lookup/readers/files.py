"""The cells of delimited text, a workbook, Parquet, ARFF or JSON.

Unlike `pleatnet.tables.read_table`, this skips a line only if it cannot be an entry.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.readers.cells import Cells, Column, is_number
from pleatnet.lookup.readers.frames import convert_frame
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.messages import Parameter
from pleatnet.tables.cells import Notation, emit_table_warning
from pleatnet.tables.delimited import read_delimited
from pleatnet.tables.formats import read_parquet, read_structured
from pleatnet.tables.grid import Grid
from pleatnet.tables.notation import infer_notation
from pleatnet.tables.sources import decode_text, read_bytes
from pleatnet.tables.workbook import read_workbook
from pleatnet.utils.arrays import Bools, Ints
from pleatnet.utils.files import StrPath

_SAMPLE_CELLS = 20_000


def read_cells(path: StrPath, options: ReaderOptions) -> Cells:
    """Return the cells in the file `path`. Rows of bare separators are included, as empty cells."""
    content = read_bytes(path)
    expected_names = [name for name in options.targets if isinstance(name, str)]
    if content.startswith(b"PAR1") and b"\0" in content[:4096]:
        return convert_frame(read_parquet(content), options)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _convert_grid(read_workbook(content, options.sheet, expected_names)[0], options)
    text = decode_text(content, options.encoding)
    if not options.separator and (frame := read_structured(text, expected_names)) is not None:
        return convert_frame(frame.reset_index(drop=True), options)
    grid = read_delimited(text, options.separator, options.quote, options.header, expected_names)
    return _convert_grid(grid, options)


def _convert_grid(grid: Grid, options: ReaderOptions) -> Cells:
    """Return the records of `grid` from the line `options.header` on, without titles and notes."""
    is_workbook, width = grid.typed_values is not None, grid.cells.num_columns
    records = np.argsort(grid.lines, kind="stable")
    records = records[grid.lines[records] >= (options.header or 0)]
    if not is_workbook and width > 1:  # In a single column, a blank line is an empty cell.
        records = records[grid.field_counts[records] > 0]
    if not len(records):
        raise TableError("The file is empty.")
    sample = pd.DataFrame(grid.get_trimmed_rows(records[: max(5, _SAMPLE_CELLS // width)]))
    notation = Notation(options.decimal, options.day_first)
    if not is_workbook:
        notation = notation.fill_from(infer_notation(sample, range(width)))
    columns = [
        Column.from_cells("", _get_trimmed_cells(grid, index, records), notation.decimal)
        for index in range(width)
    ]
    cells = Cells(columns, None, notation, grid.lines[records], is_typed=False)
    field_counts = grid.field_counts[records]
    field_counts[field_counts == 0] = width
    is_filled = cells.find_filled_rows()
    if not is_filled.any():
        raise TableError("The file is empty.")
    if options.header and (grid.lines[records[0]] != options.header or not is_filled[0]):
        raise TableError(t"{Parameter('header')} names line {options.header}, which is empty.")
    is_note = np.zeros(len(records), bool)
    if not options.all_lines:
        is_note = _find_notes(grid, records, cells, is_filled, options)
    skipped_lines = grid.lines[records[is_note & is_filled]].tolist()
    for line in sorted(grid.errors.keys() - skipped_lines):
        if line >= (options.header or 0):
            raise TableError(grid.errors[line])
    rows = np.flatnonzero(~is_note & (is_filled | (field_counts == width)))
    cells = _check_widths(cells.select_rows(rows), field_counts[rows])
    if skipped_lines:
        emit_table_warning(
            t"Skipped line{'s' * (len(skipped_lines) > 1)} {format_list(skipped_lines)}: not in "
            t"the table. With {Parameter('all_lines', True)}, every line is read."
        )
    return cells


def _get_trimmed_cells(grid: Grid, column: int, records: Ints) -> Any:
    if grid.typed_values is None:
        return pc.utf8_trim_whitespace(grid.cells[column].take(records)).to_pandas()
    cells = grid.typed_values[records, column]
    return np.array([cell.strip() if isinstance(cell, str) else cell for cell in cells], object)


def _find_notes(
    grid: Grid, records: Ints, cells: Cells, is_filled: Bools, options: ReaderOptions
) -> Bools:
    """Return the mask of comments, and of the titles and notes above and below the table."""
    width, first_column = len(cells.columns), cells.columns[0]
    is_note, field_counts = np.zeros(cells.row_count, bool), grid.field_counts[records]
    for row in np.flatnonzero(field_counts != width).tolist():
        is_note[row] = first_column.get_text(row).startswith("#")

    def is_title(row: int) -> bool:
        """Return whether the row has only one or two cells, which no entry could be."""
        # In `grid`, a merged cell has its text only in its first column.
        texts = [text for text in grid.get_trimmed_rows(records[row : row + 1])[0] if text]
        if not texts or is_note[row]:
            return True
        if width == 1 or is_number(texts[0]):
            return False
        is_prose = " " in texts[0] or texts[0].endswith(":")
        if field_counts[row] < width:
            return len(texts) == 1 or (is_prose and len(texts) < width - 1)
        column = next(column for column in cells.columns if column.codes[row] >= 0)
        if len(texts) > 1 or np.count_nonzero(column.codes == column.codes[row]) > 1:
            return False
        return is_prose or 2 * sum(map(is_number, map(str, column.values))) > len(column.values)

    rows = range(cells.row_count)
    start = 0 if options.header else next((row for row in rows if not is_title(row)), 0)
    stop = next((row + 1 for row in reversed(rows) if not is_title(row)), cells.row_count)
    if is_filled[:start].any():  # Otherwise they may be rows of a matrix that have no entry.
        is_note[:start] = True
    is_note[stop:] = True
    return is_note


def _check_widths(cells: Cells, field_counts: Ints) -> Cells:
    """Raise TableError for a row of the wrong length. A header may lack its first or last cell."""
    width, names = len(cells.columns), cells.get_row(0)
    is_irregular = field_counts != width
    if field_counts[0] == width - 1 and cells.row_count > 1:
        if not len(cells.columns[-1].values):  # Each row ends in a separator.
            is_irregular[0] = False
        elif width > 2 and not any(map(is_number, names)):  # R does not name the row names.
            is_irregular[0] = False
            columns = [
                Column.concatenate(
                    "", [Column.from_cells("", np.array([name])), body], cells.notation.decimal
                )
                for name, body in zip(
                    ["", *names[:-1]], cells.select_rows(slice(1, None)).columns, strict=True
                )
            ]
            cells = replace(cells, columns=columns)
    if is_irregular.any():
        row = int(is_irregular.argmax())
        raise TableError(
            t"{cells.describe_row(row).capitalize()} has a cell count of {field_counts[row]}, but "
            t"the table has {width} columns. Correct or remove the line, or set "
            t"{Parameter('separator')} or {Parameter('header')}."
        )
    return cells

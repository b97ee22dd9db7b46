"""Extracting a table from a file's records: its header and rows, without titles and notes.

An argument named `records` or `body` is a 1-D array of indices of a `Grid`'s records.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pleatnet.errors import TableError, format_list
from pleatnet.messages import Parameter
from pleatnet.tables.cells import emit_table_warning, match_pattern
from pleatnet.tables.header import LeadingRecords, is_number_or_date
from pleatnet.tables.names import Names, make_unique_names
from pleatnet.utils.arrays import Ints

_MAX_NARROW_WIDTH = 3  # With at most this many columns, a nearly empty row may still be data.
_HEADER_SEARCH_CELLS = 100_000
_MAX_FOOTER_LINES = 50
_SUMMARY_LABEL = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Records of cells, padded or truncated to one width, in any order."""

    cells: pa.Table  # (records, width), as text.
    lines: Ints  # (records,): the line on which each starts, from 1.
    field_counts: Ints  # (records,): the number of cells that each had in the file.
    typed_values: np.ndarray | None = None  # (records, width): a workbook's cell values.
    # Error messages by line number. `extract_table` raises one unless it skips that line.
    errors: dict[int, str] = field(default_factory=dict)

    def select_records(self, records: Ints) -> pa.Table:
        """Return the cells of `records`, without a copy if they are consecutive."""
        if (np.diff(records) == 1).all():
            return self.cells.slice(int(records[0]) if len(records) else 0, len(records))
        return self.cells.take(records)

    def get_trimmed_rows(self, records: Ints) -> list[list[str]]:
        """Return the cells of `records` as lists of strings without padding."""
        chunks = [chunk for column in self.select_records(records) for chunk in column.chunks]
        cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, self.cells[0].type))
        return np.asarray(cells).reshape(self.cells.num_columns, -1).T.tolist()

    def is_column_empty(self, column: int, records: Ints) -> bool:
        return bool(match_pattern(self.cells[column], r"\s*")[records].all())

    def find_matching_records(self, records: Ints, cells: Sequence[str]) -> Ints:
        """Return those of `records` whose trimmed cells equal `cells`."""
        for column, cell in zip(self.cells, cells, strict=True):
            if len(records):
                records = records[
                    np.asarray(pc.equal(pc.utf8_trim_whitespace(column), cell))[records]
                ]
        return records


def extract_table(
    grid: Grid, header: int | None, expect: Names, all_lines: bool, empty_rows: bool
) -> tuple[pd.DataFrame, bool]:
    """Return the table in `grid`, indexed by line, and whether it has a header.

    The options are those of `read_table`: `header` is a line from 1, 0 for none, or None to detect
    it. Skipped lines are named in a warning.
    """
    width, order = grid.cells.num_columns, np.argsort(grid.lines, kind="stable")
    empty_records = grid.find_matching_records(
        order[grid.field_counts[order] <= width], [""] * width
    )
    records: Ints = order[~np.isin(order, empty_records) & (grid.lines[order] >= (header or 0))]
    if header and header not in grid.lines[records[:1]]:
        raise TableError(
            t"{Parameter('header')} names line {header}, which is empty or past the end."
        )
    if not len(records):
        raise TableError("The file is empty.")

    leading_records = records[: np.clip(_HEADER_SEARCH_CELLS // width, 8, 200)]
    leading = LeadingRecords(
        grid.get_trimmed_rows(leading_records), grid.field_counts[leading_records].tolist()
    )
    header_index = leading.find_header(expect) if header is None else (0 if header else None)
    body = records[0 if header_index is None else header_index + 1 :]
    if not all_lines:
        body = records[0 if header == 0 else leading.find_body_start(header_index) :]
        if header_index is not None:
            body = _drop_repeated_headers(grid, body, leading.rows[header_index])
        body = _drop_notes(grid, body, leading)
    names = (
        None
        if header_index is None
        else _align_header_names(grid, records[header_index], leading.rows[header_index], body)
    )
    is_skipped = ~np.isin(
        records, body if header_index is None else np.append(body, records[header_index])
    )
    skipped_lines = grid.lines[records[is_skipped]].tolist()
    if error_lines := [
        line for line in grid.errors.keys() - skipped_lines if line >= (header or 0)
    ]:
        raise TableError(grid.errors[min(error_lines)])
    _check_rows(grid, body)
    if skipped_lines:
        remedy = (
            t"With {Parameter('header', placeholder='LINE')} and {Parameter('all_lines', True)}, "
            t"every line below the header is a row."
        )
        noun = "lines" if len(skipped_lines) > 1 else "line"
        emit_table_warning(
            t"Skipped {noun} {format_list(skipped_lines)}: not in the table. {remedy}"
        )

    # Among the rows, a line of only separators is a row of missing cells.
    if empty_rows or width <= _MAX_NARROW_WIDTH:
        (first_line, last_line), empty_lines = grid.lines[body[[0, -1]]], grid.lines[empty_records]
        has_only_separators = grid.field_counts[empty_records] == width
        is_row = has_only_separators & (empty_lines < last_line)
        if empty_rows:  # So are those at either end, and blank lines in a sheet or one column.
            is_row |= (empty_lines < last_line) & (width == 1 or grid.typed_values is not None)
            is_row |= has_only_separators & ~is_skipped[-1]
            if not is_skipped[header_index or 0 :][:2].any():
                first_line = 0 if header_index is None else grid.lines[records[header_index]]
        body = np.append(body, empty_records[is_row & (empty_lines > first_line)])
        body = body[np.argsort(grid.lines[body], kind="stable")]
    return _build_frame(grid, body, names), header_index is not None


def _align_header_names(grid: Grid, record: int, cells: list[str], body: Ints) -> list[str]:
    """Return a name per column from the header `record`, which may be one cell short."""
    names = [cells[0].removeprefix("# "), *cells[1:]]
    width, field_count = len(cells), int(grid.field_counts[record])
    if field_count == width - 1 and len(body) and grid.is_column_empty(field_count, body):
        return names
    if field_count == width - 1 and width > 2:
        return ["", *names[:-1]]  # R leaves the column of row names out of the header.
    if field_count != width:
        problem = (
            f"Line {grid.lines[record]} has {field_count} of the {width} names that the rows need."
        )
        raise TableError(
            t"{problem} Set {Parameter('header')} to their line (0 for none), "
            t"or set {Parameter('separator')}."
        )
    return names


def _drop_repeated_headers(grid: Grid, body: Ints, names: list[str]) -> Ints:
    """Return `body` without the repeats of the header `names` and the title above each repeat."""
    repeats = np.flatnonzero(np.isin(body, grid.find_matching_records(body, names)))
    above = repeats[repeats > 0] - 1
    titles = np.array(
        [len(row) > 1 and _is_note(row) for row in grid.get_trimmed_rows(body[above])], bool
    )
    return np.delete(body, np.concatenate([repeats, above[titles]]))


def _is_note(row: list[str]) -> bool:
    """Return whether only the first cell of `row` is filled, and it is not a number or a date."""
    return not any(row[1:]) and not is_number_or_date(row[0])


def _drop_notes(grid: Grid, body: Ints, leading: LeadingRecords) -> Ints:
    """Return `body` without comment lines, and without the totals and footnotes at its end."""
    irregular = np.flatnonzero(grid.field_counts[body] != leading.width)
    body = np.delete(
        body, irregular[match_pattern(grid.cells[0].take(body[irregular]), r"(?s)\s*#.*")]
    )
    trailing_rows = grid.get_trimmed_rows(body[-min(_MAX_FOOTER_LINES, len(leading.rows)) :])
    index = end = len(body)
    while len(trailing_rows) > 1:  # Scan upwards to the last data row; the notes start below it.
        row, index = trailing_rows.pop(), index - 1
        n_values, n_words = leading.count_values_and_words(row)
        follows_blank_line = grid.lines[body[index]] > grid.lines[body[index - 1]] + 1
        is_unlike_data = grid.field_counts[body[index]] == 1 or (
            0 in leading.value_columns and leading.width > _MAX_NARROW_WIDTH
        )
        is_footnote = leading.width > 1 and _is_note(row) and (follows_blank_line or is_unlike_data)
        if is_footnote or _is_summary(row, trailing_rows, leading):
            end = index
        elif (
            n_values > n_words
            or all(row)
            or _shares_text_with_data(row, [*trailing_rows, *leading.data_sample], leading)
        ):
            break
        elif not n_values and (
            follows_blank_line or (n_words and leading.width > _MAX_NARROW_WIDTH)
        ):
            end = index
    return body[:end]


def _shares_text_with_data(
    row: list[str], others: list[list[str]], leading: LeadingRecords
) -> bool:
    """Return whether a text cell of `row` occurs in the same column of a data row in `others`."""
    data = [
        other
        for other in others
        if other != row and (all(other) or leading.count_values_and_words(other)[0])
    ]
    columns = [
        column
        for column in leading.inspected_columns
        if row[column] and column not in leading.value_columns
    ]
    return any(row[column] == other[column] for column in columns for other in data)


def _is_summary(row: list[str], above: list[list[str]], leading: LeadingRecords) -> bool:
    """Return whether `row` is a label such as "Total" followed only by values or empty cells.

    The label must be in a value column, or be followed by an empty cell. It must not occur in the
    same column of a row `above`.
    """
    label_index = next(
        label_index
        for label_index, cell in enumerate(row)
        if cell or label_index == leading.width - 1
    )
    if not _SUMMARY_LABEL.fullmatch(row[label_index]) or any(
        other[label_index] == row[label_index] for other in above
    ):
        return False
    rest = row[label_index + 1 :]
    return all(not cell or is_number_or_date(cell) for cell in rest) and (
        label_index in leading.value_columns or "" in rest
    )


def _check_rows(grid: Grid, body: Ints) -> None:
    """Raise TableError if `body` is empty, or has a record with the wrong number of cells."""
    if not len(body):
        raise TableError("The table has column names but no rows.")
    if len(irregular := body[grid.field_counts[body] != grid.cells.num_columns]):
        field_count, width = int(grid.field_counts[irregular[0]]), grid.cells.num_columns
        remedy = "Quote a cell that holds" if field_count > width else "Give each missing cell"
        raise TableError(
            t"Line {grid.lines[irregular[0]]} has {field_count} cell{'s' * (field_count != 1)}, "
            t"but the table has {width} columns. {remedy} the separator, remove the line, "
            t"or set {Parameter('separator')}."
        )


def _build_frame(grid: Grid, body: Ints, names: list[str] | None) -> pd.DataFrame:
    """Return the records `body` as a frame with unique column names, indexed by line."""
    if grid.typed_values is None:
        frame = grid.select_records(body).to_pandas()
    else:
        frame = pd.DataFrame(grid.typed_values[body], dtype=object).mask(
            grid.typed_values[body] == ""
        )
    if names:  # Stray separators make columns that have neither a name nor a value.
        used_columns = [
            index
            for index, name in enumerate(names)
            if name or not grid.is_column_empty(index, body)
        ]
        frame = frame if len(used_columns) == len(names) else frame.iloc[:, used_columns]
        names = [
            names[index] or f"unnamed {position}" for position, index in enumerate(used_columns, 1)
        ]
    frame.columns = make_unique_names(names or [""] * frame.shape[1])
    frame.index = pd.Index(grid.lines[body], name="line")
    return frame

"""Detecting the row of column names among titles, units and data."""

import re
from itertools import count, pairwise

from pleatnet.messages import Parameter
from pleatnet.tables.cells import MISSING_VALUE, emit_table_warning, normalize_cell
from pleatnet.tables.dates import DATE_REGEX
from pleatnet.tables.names import Names, contains_most_names
from pleatnet.tables.numbers import NUMBER_REGEX

_MAX_COLUMNS_PER_SIDE = 100  # In a wide table, only the outermost columns are inspected.


class LeadingRecords:
    """A file's first records: `rows` of trimmed cells, and their `field_counts` in the file.

    A *value* is a number or a date, and a *word* is any other cell that is not missing. A value
    column holds mostly values. Methods take and return indices in `rows`.
    """

    def __init__(self, rows: list[list[str]], field_counts: list[int]) -> None:
        self.rows, self.field_counts, self.width = rows, field_counts, len(rows[0])
        complete_rows = [
            row
            for row, field_count in zip(rows, field_counts, strict=True)
            if field_count == self.width
        ]
        self.data_sample = complete_rows[len(complete_rows) // 2 :][:20]
        self.inspected_columns = [
            index
            for index in range(self.width)
            if min(index, self.width - 1 - index) < _MAX_COLUMNS_PER_SIDE
        ]
        self.value_columns = {
            index
            for index in self.inspected_columns
            if _has_mostly_values([row[index] for row in self.data_sample])
        }
        # The minimum number of non-empty cells among the first three rows of `data_sample`.
        self.typical_filled_count = min(
            (_count_filled_cells(row) for row in self.data_sample[:3]), default=0
        )

    def find_header(self, expect: Names) -> int | None:
        """Return the index of the header, or None if there is none. `expect` holds likely names."""
        first_data_index = self._find_first_data_row()
        if (header_index := self._find_expected_header(expect, first_data_index)) is not None:
            return header_index
        if candidates := [
            index for index in range(first_data_index) if self._could_be_header(index)
        ]:
            return max(candidates, key=lambda index: len(set(self.rows[index]) - {""}))
        if first_data_index == len(self.rows) or "column 1" in expect:
            return None
        if self.value_columns:
            return first_data_index if self._is_numeric_header(first_data_index) else None
        recurring_fraction = self._compute_recurring_fraction(first_data_index)
        if 0 < recurring_fraction <= 0.5:
            emit_table_warning(
                t"The first row was read as column names. "
                t"If it holds data, pass {Parameter('header', 0)}."
            )
        return first_data_index if recurring_fraction <= 0.5 else None

    def find_body_start(self, header: int | None) -> int:
        """Return the index of the first data row, given the index `header` from `find_header`."""
        if header is None:
            return self._find_first_data_row() % len(self.rows)
        return next(index for index in count(header + 1) if not self._is_units(index))

    def _find_first_data_row(self) -> int:
        """Return the first complete record that is no title, header or units; else `len(rows)`."""
        for index, row in enumerate(self.rows):
            n_values, n_words = self.count_values_and_words(row)
            is_data_like = n_values > n_words or not self.value_columns
            # A padded line such as "Rows:,120,,," holds a value too, but names follow it.
            is_sparse = 2 * _count_filled_cells(
                row
            ) <= self.typical_filled_count or _count_filled_cells(row) < min(
                2, self.typical_filled_count
            )
            if self.field_counts[index] == self.width and is_data_like:
                if not is_sparse or (self.value_columns and not self._is_followed_by_names(index)):
                    return index
            elif (
                self.field_counts[index] == self.width
                and not n_words
                and _count_filled_cells(row) >= self.typical_filled_count
            ):
                return index
        return len(self.rows)

    def _is_units(self, index: int) -> bool:
        """Whether a record just below the header holds units or further names, and no data."""
        if index >= len(self.rows) - 1:
            return False
        n_values, n_words = self.count_values_and_words(row := self.rows[index])
        has_text = any(
            row[column] not in ("", "-")
            for column in self.inspected_columns
            if column not in self.value_columns
        )
        has_dashes = self.width > 1 and any(row[column] == "-" for column in self.value_columns)
        has_only_units = not has_text and (
            has_dashes or (n_words > 0 and _count_filled_cells(row) > 1)
        )
        return not n_values and (n_words > 1 or has_only_units)

    def _find_expected_header(self, expect: Names, first_data_index: int) -> int | None:
        """Return the record, up to `first_data_index`, that has most names in `expect`, or None."""
        # A single numeric name is more likely a column position, and may occur in any data row.
        expected_names = [name for name in expect if len(expect) > 1 or not is_number_or_date(name)]
        candidates = [
            # Of two header rows, prefer the one with more non-empty cells.
            (index < first_data_index, _count_filled_cells(row), -index)
            for index, row in enumerate(self.rows[: first_data_index + 1] if expected_names else [])
            if self.field_counts[index] >= self.width - 1
            and 2 * _count_filled_cells(row) > self.typical_filled_count
            if contains_most_names(row, expected_names)
        ]
        return -max(candidates)[2] if candidates else None

    def count_values_and_words(self, row: list[str]) -> tuple[int, int]:
        """Return the number of values and the number of words in the value columns of `row`."""
        cells = [
            row[index] for index in self.value_columns if row[index].lower() not in MISSING_VALUE
        ]
        n_values = sum(map(is_number_or_date, cells))
        return n_values, len(cells) - n_values

    def _is_followed_by_names(self, index: int) -> bool:
        """Return whether one of the next 29 records has mostly words in its value columns."""
        counts = [self.count_values_and_words(row) for row in self.rows[index + 1 : index + 30]]
        return any(n_words > max(n_values, 1) for n_values, n_words in counts)

    def _could_be_header(self, index: int) -> bool:
        """Return whether record `index` is not a comment, and has enough non-empty cells."""
        is_comment = self.field_counts[index] != self.width and self.rows[index][0].startswith("#")
        return not is_comment and 2 * _count_filled_cells(self.rows[index]) >= max(
            self.typical_filled_count, min(3, self.width)
        )

    def _compute_recurring_fraction(self, index: int) -> float:
        """Return the fraction of a record's cells that recur in their columns, unlike names."""
        row = self.rows[index]
        below = [other for other in self.rows[index + 1 :] if other != row]
        recurs = [
            normalize_cell(row[column]) in {normalize_cell(other[column]) for other in below}
            for column in self.inspected_columns
        ]
        return sum(recurs) / len(recurs)

    def _is_numeric_header(self, index: int) -> bool:
        """Return whether a record is a header such as `0,1,2,3` or `2019,2020,class`."""
        row, below = self.rows[index], self.rows[index + 1 :]
        numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
        steps = [b - a for a, b in pairwise(numbers)]
        is_consecutive = set(steps) == {1}
        if below and is_consecutive and len(numbers) > 2 and numbers[0] in (0, 1):
            others = [other[column] for other in below for column in self.value_columns]
            if len(numbers) > 4 or not all(cell.isdecimal() for cell in others):
                return True
        are_years = bool(numbers) and all(1900 < n < 2100 and n % 1 == 0 for n in numbers)
        is_monotonic = len(numbers) > 5 and (min(steps) > 0 or max(steps) < 0)
        if not (is_consecutive or are_years or is_monotonic):
            return False
        # Such numbers could still be data, so a word that its column never holds must confirm it.
        for column in set(self.inspected_columns) - self.value_columns:
            keys = [normalize_cell(other[column]) for other in below]
            if 0 < 5 * len(set(keys)) <= len(keys) and normalize_cell(row[column]) not in {
                "",
                *keys,
            }:
                return True
        return self.count_values_and_words(row)[1] > 0


def is_number_or_date(cell: str) -> bool:
    """Whether a cell is a number or a date. 1st and May 2024 do not count, as they may be names."""
    if number := NUMBER_REGEX.fullmatch(re.sub(r"\s", " ", cell)):
        return not number["word"]
    return cell[:1].isdigit() and bool(DATE_REGEX.fullmatch(cell))


def _has_mostly_values(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING_VALUE]
    return 2 * sum(map(is_number_or_date, present)) > len(present)


def _count_filled_cells(row: list[str]) -> int:
    return len(row) - row.count("")

"""A table's cells before they are interpreted, stored as distinct values and small codes."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.chunks import get_index_dtype, iterate_slices
from pleatnet.lookup.labels import remap_indices, to_plain_values
from pleatnet.tables.cells import Notation
from pleatnet.tables.numbers import NUMBER_REGEX

WILDCARDS = ("*", "X", "x", "-")
KEY_PATTERN = "[-+]?0(?:[xX][0-9a-fA-F]+|[bB][01]+|[oO][0-7]+)"


@dataclass(frozen=True)
class Column:
    """Cells with the values `values[codes]`, where the code -1 is an empty cell.

    `values` are distinct, and either all numbers or all text.
    """

    name: str
    values: NDArray
    codes: NDArray

    @classmethod
    def from_cells(cls, name: str, cells: Any, decimal: str | None = None) -> Self:
        """Encode a Series or a 1-D array. Floats among text are written with `decimal`."""
        parts = []
        for chunk in iterate_slices(len(cells)):
            try:
                codes, values = pd.factorize(_get_chunk(cells, chunk))
            except TypeError, NotImplementedError:
                raise TableError(
                    f"Column {name!r} holds lists or other nested values. Give each its own row."
                ) from None
            parts.append((np.asarray(values), codes.astype(get_index_dtype(len(values)))))
        return cls._merge(name, parts, decimal)

    @classmethod
    def concatenate(cls, name: str, columns: Sequence[Column], decimal: str | None) -> Self:
        """Return the cells of `columns`, one column after another."""
        return cls._merge(name, [(column.values, column.codes) for column in columns], decimal)

    @classmethod
    def _merge(
        cls, name: str, parts: Sequence[tuple[NDArray, NDArray]], decimal: str | None
    ) -> Self:
        value_parts = [values for values, _ in parts if len(values)] or [np.array([], str)]
        has_one_type = len({values.dtype for values in value_parts}) == 1
        values = np.concatenate(value_parts, dtype=None if has_one_type else object)
        if values.dtype.kind in "mM":
            values = values.astype(str)
        if values.dtype.kind == "O" and any(isinstance(value, str) for value in values):
            values = np.array([_format_float(value, decimal) for value in values], object)
        distinct, indices = np.unique(to_plain_values(values), return_inverse=True)
        if distinct.dtype.kind == "U" and len(distinct) and not distinct[0]:
            distinct, indices = distinct[1:], indices - 1
        mappings = np.split(indices, np.cumsum([len(values) for values, _ in parts]))
        codes = [remap_indices(part[1], mappings[index]) for index, part in enumerate(parts)]
        return cls(name, distinct, np.concatenate(codes))

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    def get_text(self, row: int) -> str:
        """Return the cell at index `row` as text."""
        return "" if self.codes[row] < 0 else str(self.values[self.codes[row]])

    def select_rows(self, rows: slice | NDArray) -> Self:
        """Return the cells at `rows`, without the values that none of them has."""
        codes = self.codes[rows]
        is_used = np.zeros(len(self.values) + 1, bool)
        for chunk in iterate_slices(len(codes)):
            is_used[codes[chunk]] = True
        mapping = np.cumsum(is_used[:-1]) - 1
        return replace(self, values=self.values[is_used[:-1]], codes=remap_indices(codes, mapping))


@dataclass(frozen=True)
class Cells:
    """Columns of equal length, and what their source says about them."""

    columns: list[Column]
    # True if the columns' names are a header, and False if they are positions. None if the first
    # row may be a header or data.
    has_header: bool | None
    notation: Notation
    lines: NDArray | None = None  # Each row's line in its file.
    is_typed: bool = True  # If not, labels that are written as numbers are converted.
    declared_layout: str | None = None

    @property
    def row_count(self) -> int:
        return len(self.columns[0].codes)

    def describe_row(self, row: int) -> str:
        """Return the location of the row at index `row`, for a message."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def find_filled_rows(self) -> NDArray[np.bool]:
        """Return the mask of the rows in which some cell is not empty."""
        is_filled = np.zeros(self.row_count, bool)
        for column in self.columns:
            is_filled |= column.codes >= 0
        return is_filled

    def get_row(self, row: int) -> list[str]:
        return [column.get_text(row) for column in self.columns]

    def select_rows(self, rows: slice | NDArray) -> Self:
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=[item.select_rows(rows) for item in self.columns], lines=lines)


def is_number(text: str) -> bool:
    """Return whether `text` is a number in any notation, with any unit."""
    if text.isascii() and text.isdecimal():
        return True
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return bool(NUMBER_REGEX.fullmatch(text) or re.fullmatch(KEY_PATTERN, text))


def _get_chunk(cells: Any, chunk: slice) -> Any:
    """Return `cells[chunk]` in a form that pandas can factorize."""
    if isinstance(cells, pd.Series):
        return cells.iloc[chunk]
    values = np.asarray(cells[chunk])
    values = values.astype(object) if values.dtype.kind in "OT" else to_plain_values(values)
    if np.ma.is_masked(cells[chunk]):
        return np.where(np.ma.getmaskarray(cells[chunk]), None, values.astype(object))  # type: ignore[call-overload]
    return values


def _format_float(value: Any, decimal: str | None) -> Any:
    if not isinstance(value, float):
        return value
    return str(value).removesuffix(".0").replace(".", decimal or ".")

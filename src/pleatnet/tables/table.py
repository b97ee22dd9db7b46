"""A table read from a file, with the line that each row came from."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from pleatnet.errors import TableError
from pleatnet.messages import Parameter
from pleatnet.tables.cells import Notation, match_words, to_trimmed_strings
from pleatnet.tables.delimited import read_delimited
from pleatnet.tables.formats import read_parquet, read_structured
from pleatnet.tables.grid import extract_table
from pleatnet.tables.limits import check_shape
from pleatnet.tables.names import find_column, make_unique_names
from pleatnet.tables.notation import attach_notation
from pleatnet.tables.sources import decode_text, read_bytes
from pleatnet.tables.workbook import read_workbook
from pleatnet.utils.arrays import Ints
from pleatnet.utils.files import StrPath

_DECIMAL_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


@dataclass(frozen=True)
class Table:
    """Named columns of cells that are not yet encoded: text as it is written, or typed values."""

    frame: pd.DataFrame  # Its index is `lines`.
    name: str  # The file, for messages.
    has_header: bool = True  # If not, the columns are called "column 1", "column 2" and so on.

    @property
    def lines(self) -> Ints:
        """Each row's line in the file, from 1; without lines, its position from 1."""
        return self.frame.index.to_numpy()


def read_table(
    source: StrPath,
    *,
    separator: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    all_lines: bool = False,
    empty_rows: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Sequence[str] = (),
    text: Sequence[str | int] = (),
    expect: Collection[str] = (),
) -> Table:
    """Read delimited text, Parquet, a workbook, ARFF, JSON or libsvm; "-" is standard input.

    The keywords are the command line's options, which docs/tables.md explains, and two more.
    `expect` names columns that the caller will look for, which helps to find the sheet and the
    header. `empty_rows` reads bare separators as a row of missing cells.

    Raises TableError if the file is not a table, exceeds a limit, or is ambiguous.
    """
    if decimal is not None and decimal not in _DECIMAL_MARKS:
        raise TableError(t"{Parameter('decimal')} takes point or comma, not {decimal!r}.")
    name = "standard input" if str(source) == "-" else os.fspath(source)
    frame, has_header, sheet_suffix = None, True, ""
    try:
        raw = read_bytes(source)
        if raw.startswith(b"PAR1") and b"\0" in raw[:4096]:
            frame = read_parquet(raw)
        elif raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            grid, sheet = read_workbook(raw, sheet, expect)
            sheet_suffix = f" (sheet {sheet!r})"
        else:
            content = decode_text(raw, encoding)
            if separator or (frame := read_structured(content, expect)) is None:
                grid = read_delimited(content, separator, quote, header, expect)
        if frame is None:
            frame, has_header = extract_table(grid, header, expect, all_lines, empty_rows)
        frame = _normalize_axes(frame)
    except TableError as error:
        raise TableError(t"Cannot read {name!r}{sheet_suffix}. {error}") from None
    frame = mask_missing_values(frame, missing)
    for column in {find_column(frame.columns, selector) for selector in text}:
        frame[column] = frame[column].astype("str").astype("category")
    day_first = None if day_first is None else bool(day_first)  # json rejects numpy booleans.
    attach_notation(frame, Notation(_DECIMAL_MARKS.get(decimal or ""), day_first))
    return Table(frame, name + sheet_suffix, has_header)


def to_table(source: Any) -> Table:
    """Convert a `Table`, a path, a matrix, or a pandas, polars or Arrow frame to a `Table`."""
    if isinstance(source, Table | str | os.PathLike):
        return source if isinstance(source, Table) else read_table(source)
    if getattr(source, "ndim", 2) == 1:
        raise TableError("Reshape your data to rows and columns: one row is frame.iloc[[0]].")
    if not isinstance(source, pd.DataFrame) and hasattr(source, "__arrow_c_stream__"):
        source = pa.table(source).to_pandas(date_as_object=False, integer_object_nulls=True)
    # scipy's sparse DOK arrays are dictionaries.
    has_header = isinstance(source, pd.DataFrame | dict) and not hasattr(source, "tocsr")
    if not has_header:
        from sklearn.utils import check_array  # Slow to import, and no file needs it.

        dtype = (
            object if isinstance(source, list) else None
        )  # Else one string makes all cells text.
        source = check_array(source, dtype=dtype, ensure_all_finite=False)
        source = pd.DataFrame(source, columns=[""] * source.shape[1])
    frame = _normalize_axes(pd.DataFrame(source))
    frame.attrs = dict(getattr(source, "attrs", {}))
    attach_notation(frame, Notation())
    return Table(frame, "the table", has_header)


def _normalize_axes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with unique column names, and rows numbered from 1 unless indexed by line."""
    check_shape(*frame.shape)
    if not len(frame):
        raise TableError("The table has no rows.")
    frame = frame.set_axis(make_unique_names(frame.columns), axis="columns")
    if frame.index.name == "line" and frame.index.dtype.kind == "i" and frame.index.is_unique:
        return frame
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def mask_missing_values(frame: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """Return a copy of `frame` with the values in `missing` masked; -999 also covers -999.0."""
    words = frozenset(word.strip().lower() for word in missing)
    words |= {word + "." + "0" * n for word in words if word[-1:].isdigit() for n in range(1, 7)}
    frame = frame.copy(deep=False)
    for name, column in frame.items() if words else ():
        if (is_missing := match_words(to_trimmed_strings(column), words)).any():
            # Plain integers would turn into floats to hold NaN, which would round long ones.
            nullable = column.convert_dtypes() if column.dtype.kind in "iu" else column
            frame[name] = nullable.mask(is_missing)
    return frame

"""Readers for formats that declare their columns: Parquet, JSON, libsvm and ARFF."""

import io
import json
import re
from decimal import Decimal

import arff
import pandas as pd
import pyarrow as pa

from pleatnet.errors import TableError
from pleatnet.messages import Parameter
from pleatnet.tables.cells import reject_cells
from pleatnet.tables.limits import MAX_NUMBERS, check_limit, check_shape
from pleatnet.tables.names import Names, make_unique_names

_ARFF = re.compile(r"\ufeff?(\s*%.*+)*+\s*@relation\s", re.IGNORECASE)
_JSON = re.compile(r'\ufeff?(\s*(//|#|```).*+)*+\s*(\[\s*)?(\{\s*"|\[\s*\[)')
_LIBSVM = re.compile(
    r"(?!(\s*+[-+\d.]++([ \t]++\d\d?:[0-5]\d\b)++)++\s*$)"  # Not numbers beside times of day.
    r"(\s*#.*\n|\s*[-+\d.]+\s*\n)*+\s*[-+\d.e]+( qid:\d+)?([ \t]+\d+:[-+\d.eE]+)+\s"
)

# liac-arff misreads some quoted names and has no dates, so attributes are read here.
_WORD = r"""(?>'(?:\\.|[^'\n])*'|"(?:\\.|[^"\n])*"|[^\s{]+)"""
_TYPE = r"(?:\{[^\r\n]*\}|'[^'\n]*'|\"[^\"\n]*\"|[^%\r\n])*"  # Up to any comment.
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute[ \t]+({_WORD})[ \t]*({_TYPE})[^\r\n]*")
_DATE_TYPE = re.compile(rf"(?i)date\b[ \t]*({_WORD})?")
# The letters of Java's SimpleDateFormat, as strptime has them. A longer run takes the last entry.
_DIRECTIVES = {"y": "YyY", "M": "mmbB", "E": "aaaA", "d": "d", "D": "j", "H": "H", "h": "I"}
_DIRECTIVES |= {"a": "p", "m": "M", "s": "S", "S": "f", "Z": "z", "X": "z", "z": "Z"}


def read_parquet(raw: bytes) -> pd.DataFrame:
    """Return the table in the Parquet file `raw`, keeping its dtypes and any named index."""
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(raw), coerce_int96_timestamp_unit="us")
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas(date_as_object=False, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"The Parquet file is damaged ({error}).") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def read_structured(text: str, expect: Names) -> pd.DataFrame | None:
    """Return the table in ARFF, JSON or libsvm `text`, or None for any other format."""
    if _ARFF.match(text):
        return _read_arff(text)
    if _JSON.match(text):
        return _read_json(text)
    return _read_libsvm(text, expect) if _LIBSVM.match(text) else None


def _read_json(text: str) -> pd.DataFrame:
    """Read a record per line, or an array of records, which may be the only array in an object."""
    lines = {
        line_number: line
        for line_number, line in enumerate(text.encode().splitlines(), 1)
        if line.strip()
    }
    is_json_lines = len(lines) > 1 and re.fullmatch(rb"[^\[{]*\{.*\}\s*", lines[min(lines)])
    values = []
    for line_number, document in lines.items() if is_json_lines else [(1, text.encode())]:
        try:  # pandas would round a long integer beside a null, but leaves a Decimal alone.
            values.append(
                json.loads(
                    document,
                    parse_int=lambda digits: Decimal(digits) if digits[15:] else int(digits),
                )
            )
        except json.JSONDecodeError as error:
            raise TableError(
                f"Line {line_number + error.lineno - 1} is not JSON: {error.msg}."
            ) from None
    if not is_json_lines and isinstance(values[0], list):
        values = values[0]
    elif not is_json_lines and (
        containers := [value for value in values[0].values() if isinstance(value, list | dict)]
    ):
        arrays = [value for value in containers if isinstance(value, list)]
        only_containers = len(containers) == len(values[0])  # Columns of values, not one record.
        values = arrays[0] if len(arrays) == 1 else [None] if only_containers else values
    if not all(isinstance(record, dict) for record in values):
        raise TableError('This JSON is not a list of records, such as [{"mass": 2, "label": "a"}].')
    frame = pd.json_normalize(values)
    return frame.set_axis(pd.Index(lines, name="line")) if is_json_lines else frame


def _read_libsvm(text: str, expect: Names) -> pd.DataFrame:
    """Read libsvm `text`. Features named in `expect` that it never mentions are columns of 0."""
    from sklearn.datasets import load_svmlight_file

    try:
        sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise TableError(
            t"The libsvm file is damaged ({error}), or needs {Parameter('separator')}."
        ) from None
    check_shape(sparse.shape[0], sparse.shape[1] - 1)
    check_limit(sparse.shape[0] * sparse.shape[1], MAX_NUMBERS, "cells", "Use fewer rows.")
    frame = pd.DataFrame(sparse.toarray()).add_prefix("feature ")
    frame = frame if 0 in sparse.indices else frame.iloc[:, 1:]
    # A file omits its zeros, so it may never mention a feature that a model expects.
    absent_names = [
        name for name in expect if re.fullmatch(r"feature \d+", name) and name not in frame
    ]
    frame.insert(0, "label", labels)
    return frame.reindex(columns=[*frame.columns, *absent_names], fill_value=0.0)


def _read_arff(text: str) -> pd.DataFrame:
    """Read ARFF `text`, with the names, categories and date formats that it declares."""
    declared: list[tuple[str, str]] = []

    def rewrite_attribute(line: re.Match[str]) -> str:
        declared.append((_unquote_word(line[1]), line[2]))
        # liac-arff would cut a long integer to a float's digits.
        is_read_as_string = re.match(r"(?i)(integer|date)\b", line[2])
        return f"@attribute a{len(declared)} {'string' if is_read_as_string else line[2].strip()}"

    try:  # liac-arff does not accept a tab after a keyword.
        content = arff.loads(
            re.sub(r"(?m)^(@\w+)\t", r"\1 ", _ATTRIBUTE.sub(rewrite_attribute, text))
        )
    except (arff.ArffException, ValueError) as error:
        raise TableError(f"The ARFF file is damaged: {error}") from None
    frame = pd.DataFrame(content["data"], columns=make_unique_names(name for name, _ in declared))
    frame.index += 1
    for name, (_, kind) in zip(frame.columns, declared, strict=True):
        if kind.startswith("{"):
            frame[name] = frame[name].astype("category")
        elif (date := _DATE_TYPE.match(kind)) and date[1]:
            frame[name] = _parse_declared_dates(frame[name], _unquote_word(date[1]))
    return frame


def _unquote_word(word: str) -> str:
    return re.sub(r"""\\(['"\\%])""", r"\1", word[1:-1]) if word[0] in "'\"" else word


def _parse_declared_dates(column: pd.Series, pattern: str) -> pd.Series:
    """Parse `column` by a Java SimpleDateFormat `pattern`, such as yyyy-MM-dd'T'HH:mm."""

    def translate_directive(part: re.Match[str]) -> str:
        if not part["letter"]:
            return (part[0].strip("'") or "'").replace("%", "%%")
        choices = _DIRECTIVES[part["letter"]]
        return "%" + choices[min(len(part[0]), len(choices)) - 1]

    try:
        strptime_format = re.sub(
            r"(?P<letter>[A-Za-z])(?P=letter)*|'[^']*'|%", translate_directive, pattern
        )
        timestamps = pd.to_datetime(column, format=strptime_format, errors="coerce", utc=True)
    except KeyError, ValueError, re.error:
        problem = f"Column {column.name!r} has the date format {pattern!r}, which is not supported."
        raise TableError(f"{problem} Write its dates as yyyy-MM-dd.") from None
    is_unparsed = (timestamps.isna() & column.notna()).to_numpy()
    reject_cells(column, is_unparsed, f"is not in its declared format, {pattern!r}. Correct it.")
    if not re.search("%[YymbBdj]", strptime_format):
        return timestamps - timestamps.dt.normalize()
    # Two-digit years are returned as text, so that `parse_dates` infers their century.
    return timestamps.dt.strftime("%d %b %y %H:%M:%S.%f") if "%y" in strptime_format else timestamps

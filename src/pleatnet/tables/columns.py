"""Inferring a column's type, parsing it as that type, and detecting identifier columns.

A *form* is "number", "date" or "duration", or "" for none of these. A *typed* cell holds a Python
or numpy value of some form, as a workbook's or a frame's cells do, rather than text.
"""

import datetime
import re
from dataclasses import replace
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from pleatnet.errors import TableError
from pleatnet.messages import Message, Parameter
from pleatnet.tables import cells
from pleatnet.tables.cells import (
    BOOLEANS,
    MISSING_VALUE,
    Notation,
    ParsedColumn,
    advise_categories,
    match_words,
    reject_cells,
    to_trimmed_strings,
)
from pleatnet.tables.dates import (
    DATE_REGEX,
    DURATION_UNIT,
    SECONDS_PER_DAY,
    parse_dates,
    to_epoch_seconds,
)
from pleatnet.tables.notation import get_notation
from pleatnet.tables.numbers import (
    extract_number_parts,
    parse_numbers,
    parse_plain_numbers,
    restore_exact_integers,
)
from pleatnet.utils.arrays import Bools, Floats, Ints

INVALID_CELL_REMEDY = Message(
    t"Correct it, or count it as missing with {Parameter('missing', placeholder='[VALUE]')}"
)
_FORM_OF_DTYPE = dict.fromkeys("biuf", "number") | {"M": "date", "m": "duration"}
_UNIFORM_DTYPES = {"string", "integer", "floating", "integer-na", "mixed-integer-float"}

# With fewer rows, distinct values are no evidence of an identifier.
_MIN_IDENTIFIER_ROWS = 10
_RECORD_NOUNS = (
    "row|line|record|sample|serial|case|order|invoice|ticket|account|customer|client|patient"
    "|student|employee|member|subject|phone|code|s|sl|sr"
)
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid)|id .*|idx|row|row ?names?|unnamed [01]"
    rf"|(.* )?({_RECORD_NOUNS}) ?(id|number|num|no|nr|index)"
)
# These also name measurements: NO is nitric oxide, and a key may be musical.
_AMBIGUOUS_ID_NAMES = {"no", "no.", "nr", "nr.", "key", "index"}


def parse_column(column: pd.Series) -> ParsedColumn:
    """Parse `column` as numbers, booleans, dates or text, whichever its cells indicate.

    Raises TableError if its notation is ambiguous, or if a few cells contradict the others' type.
    """
    if column.dtype.name == "category":
        return parse_text(column, verbatim=True)
    if column.dtype.kind == "b":
        return ParsedColumn("boolean", _read_typed_cells(column)[1])
    if form := _read_typed_cells(column)[0] or _infer_text_form(column):
        parsed, is_unparsed = parse_as(form, column, get_notation(column))
        if not is_unparsed.any():
            return _finalize_column(column, parsed)
    text = parse_text(column)
    assert text.categories is not None
    if not is_identifier_name(column.name):
        _reject_numbers_among_dates(column, text.categories)
        if form:
            _reject_typos(column, parsed, is_unparsed)
    keys = text.categories.keys
    # A lone "f" or "n" is as likely female or north.
    is_unambiguous = any(len(key) > 1 for key in keys) or keys in (["f", "t"], ["n", "y"])
    if is_unambiguous and all(key in BOOLEANS and key.isalpha() for key in keys):
        return ParsedColumn("boolean", text.categories.find_indices(BOOLEANS) % 2)
    return (
        parse_text(column.mask(text.missing), verbatim=True)
        if text.categories.is_case_sensitive
        else text
    )


def parse_text(column: pd.Series, verbatim: bool = False) -> ParsedColumn:
    """Parse `column` as categories. With `verbatim`, equivalent spellings are not merged."""
    categories = cells.find_categories(column, verbatim=verbatim)
    values = np.where(categories.codes < 0, np.nan, categories.codes)
    is_identifier = _is_text_identifier(column.name, categories.counts)
    return ParsedColumn("text", values, is_identifier=is_identifier, categories=categories)


def parse_as(form: str, column: pd.Series, notation: Notation) -> tuple[ParsedColumn, Bools]:
    """Parse `column` as `form`; also return the mask of cells that are not missing, yet failed.

    The mask is shaped (rows,). A duration has the kind "number", and is in seconds.
    """
    (typed_form, typed_values), none_unparsed = (
        _read_typed_cells(column),
        np.zeros(len(column), dtype=bool),
    )
    unit = DURATION_UNIT if form == "duration" else ""
    parsed = ParsedColumn("date" if form == "date" else "number", typed_values, unit=unit)
    if typed_form == form:
        if column.dtype != object or np.array_equal(parsed.missing, column.isna()):
            return parsed, none_unparsed
        column = column.mask(~parsed.missing)
    elif form == "number":
        plain_values = parse_plain_numbers(cells.to_raw_strings(column), notation.decimal)
        if plain_values is not None:
            return ParsedColumn("number", plain_values, Notation(notation.decimal)), none_unparsed
    parsed_text = (parse_numbers if form == "number" else parse_dates)(column, notation)
    is_unparsed = parsed_text.missing & ~match_words(to_trimmed_strings(column), MISSING_VALUE)
    if typed_form == form:  # Text among typed values must not introduce a different unit.
        is_unparsed |= ~parsed_text.missing & (parsed_text.unit not in ("", unit))
        parsed_text = replace(
            parsed, values=np.fmax(typed_values, parsed_text.values), notation=parsed_text.notation
        )
    return parsed_text, is_unparsed


def _read_typed_cells(column: pd.Series) -> tuple[str, Floats]:
    """Return the most frequent form of the typed cells, and their values (NaN for other cells).

    The values are shaped (rows,), except that they are empty for a column with a string dtype.
    Dates are in seconds since 1970, and durations in seconds.
    """
    if column.dtype == object and infer_dtype(column) in _UNIFORM_DTYPES:
        column = column.infer_objects()  # Much faster than inspecting each cell.
    if form := _FORM_OF_DTYPE.get(column.dtype.kind):
        if form == "date":
            return form, to_epoch_seconds(pd.Series(pd.DatetimeIndex(column)))
        column = column.dt.total_seconds() if form == "duration" else column
        return form, column.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.StringDtype) or not len(column):
        return "", np.zeros(0)
    forms, values = map(np.array, zip(*map(_read_typed_cell, column.tolist()), strict=True))
    form = max(
        ("", *_FORM_OF_DTYPE.values()),
        key=lambda candidate: bool(candidate) * np.sum(forms == candidate),
    )
    return form, np.where(forms == form, values, np.nan)


def _read_typed_cell(cell: object) -> tuple[str, float]:
    """Return the form and the value of `cell`, or ("", NaN) if it is not typed."""
    if isinstance(cell, str | bool) or pd.isna(cell) is True:
        return "", np.nan
    if isinstance(cell, datetime.date):
        return "date", pd.Timestamp(cell).timestamp()
    if isinstance(cell, datetime.time | datetime.timedelta):
        elapsed = pd.Timedelta(cell.isoformat()[:15]) if isinstance(cell, datetime.time) else cell
        return "duration", elapsed.total_seconds()
    return ("number", float(cell)) if isinstance(cell, Real | Decimal) else ("", np.nan)


def _infer_text_form(column: pd.Series) -> str:
    """Return the form of most text cells, from the first 20 or else an evenly spaced sample."""
    leading_values = parse_plain_numbers(cells.to_raw_strings(column)[:20], ".")
    if leading_values is not None and np.isfinite(leading_values).any():
        return "number"
    present = (text := to_trimmed_strings(column)).filter(~match_words(text, MISSING_VALUE))
    sample = present.take(np.arange(0, len(present), 1 + len(present) // 1000))
    if 2 * cells.match_pattern(sample, DATE_REGEX.pattern).sum() > len(sample):
        return "date"
    return "number" if 2 * extract_number_parts(sample)["digits"].null_count <= len(sample) else ""


def _reject_numbers_among_dates(column: pd.Series, categories: cells.Categories) -> None:
    """Raise TableError if dates are mixed with numbers, such as a spreadsheet's serial numbers."""
    spellings = pa.array(categories.spellings, pa.string())
    is_date = cells.match_pattern(spellings, DATE_REGEX.pattern)
    is_number = cells.match_pattern(spellings, r"-?\d[\d.,'’\pZ]*(?:[eE][-+]?\d+)?") & ~is_date
    # Among a few values, small numbers beside the likes of 1:20 are categories.
    if (
        len(spellings) <= 12
        and not (is_number & cells.match_pattern(spellings, r"(?:\D?\d){5}.*")).any()
    ):
        return
    if (
        is_date.any()
        and categories.counts[is_date | is_number].sum() >= 0.9 * categories.counts.sum()
    ):
        problem = (
            f"is a number beside dates such as {categories.spellings[is_date.argmax()]!r}, "
            "perhaps a spreadsheet's serial number. "
            "Give the whole column one date format and save it again"
        )
        is_number_cell = np.append(is_number, False)[categories.codes]
        reject_cells(column, is_number_cell, t"{problem}{advise_categories(column.name)}.")


def _reject_typos(column: pd.Series, parsed: ParsedColumn, is_unparsed: Bools) -> None:
    """Raise TableError if the unparsed cells are too few to make the column a text column."""
    values, n_unparsed = parsed.values[np.isfinite(parsed.values)], is_unparsed.sum()
    unparsed_fraction, n_distinct = n_unparsed / (n_unparsed + len(values)), len(np.unique(values))
    # Scales such as 0, 1, 2, "3+" are categories; a measurement has many values or fractions.
    is_measurement = n_distinct > 12 or (n_distinct > 2 and (values % 1).any())
    has_few_words = (
        unparsed_fraction <= 0.1
        or len(to_trimmed_strings(column).filter(is_unparsed).unique()) <= 3
    )
    if (
        unparsed_fraction <= 0.01
        or (n_unparsed == 1 and n_distinct > 2)
        or (is_measurement and has_few_words)
    ):
        remedy = t"{INVALID_CELL_REMEDY}{advise_categories(column.name)}."
        reject_cells(
            column, is_unparsed, t"is not a {parsed.kind} like the rest of its column. {remedy}"
        )


def _finalize_column(column: pd.Series, parsed: ParsedColumn) -> ParsedColumn:
    """Reject infinities, flag an identifier, and offset integers that float64 would make equal."""
    reject_cells(
        column,
        np.isinf(parsed.values),
        t"is infinite. {INVALID_CELL_REMEDY}{advise_categories(column.name)}.",
    )
    if parsed.kind == "date":
        return replace(parsed, is_identifier=_is_date_identifier(parsed.values))
    parsed = replace(parsed, is_identifier=_is_numeric_identifier(column.name, parsed.values))
    if column.dtype.kind == "f" or not (np.abs(parsed.values) >= 2**53).any():
        return parsed
    exact = restore_exact_integers(column, parsed.values)
    present = sorted(exact.dropna())
    median, is_narrow = int(present[len(present) // 2]), present[-1] - present[0] < 2**53
    for origin in (median, 0) if is_narrow else (0, median):
        values = (exact - origin).to_numpy(dtype=np.float64)
        if parsed.is_identifier or pd.Series(values).nunique() == len(set(present)):
            return replace(parsed, values=values, origin=origin)
    problem = f"Column {column.name!r} holds distinct integers that are equal in float64."
    raise TableError(t"{problem} Round them{advise_categories(column.name)}.")


def is_identifier_name(name: object) -> bool:
    """Return whether `name` is like `PassengerId`, `row_number` or `Unnamed: 0`."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", str(name)).strip().lower()
    return bool(_ID_NAME.fullmatch(words))


def _is_named_identifier(name: object, n_distinct: int, n_present: int) -> bool:
    """Return whether a column has an identifier's name, and enough distinct values to be one."""
    is_varied = n_distinct == n_present or (
        n_distinct >= _MIN_IDENTIFIER_ROWS and 3 * n_distinct >= n_present
    )
    return is_varied and n_present > 1 and is_identifier_name(name)


def _is_numeric_identifier(name: object, values: Floats) -> bool:
    """Return whether `values` are integers that count the rows or have an identifier's name."""
    has_ambiguous_name = str(name).lower() in _AMBIGUOUS_ID_NAMES
    # Years and Unix times rise by one too, but do not start where a count would.
    if (has_ambiguous_name and len(values) > 2) or (
        len(values) >= _MIN_IDENTIFIER_ROWS and values[0] in (0, 1)
    ):
        steps = np.diff(np.sort(values) if has_ambiguous_name else values)
        if steps.min() >= 1 and np.mean(steps == 1) >= 0.9 and not (values % 1).any():
            return True
    if not is_identifier_name(name):
        return False
    present = values[~np.isnan(values)]
    return not (present % 1).any() and _is_named_identifier(name, len(set(present)), len(present))


def _is_date_identifier(seconds: Floats) -> bool:
    """Return whether the dates are strictly monotonic, or are timestamps unique to each row."""
    if len(seconds) < _MIN_IDENTIFIER_ROWS or np.isnan(seconds).any():
        return False
    steps = np.diff(seconds)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    return bool(
        is_monotonic
        or ((seconds % SECONDS_PER_DAY).any() and len(np.unique(seconds)) == len(seconds))
    )


def _is_text_identifier(name: object, counts: Ints) -> bool:
    """Return whether categories with these row `counts` are mostly unique, or named as an ID."""
    n_distinct, n_present = len(counts), int(counts.sum())
    mostly_distinct = n_distinct >= _MIN_IDENTIFIER_ROWS and n_distinct > 0.7 * n_present
    has_no_common_value = mostly_distinct and counts.max() < max(3, 0.02 * n_present)
    return bool(has_no_common_value) or _is_named_identifier(name, n_distinct, n_present)

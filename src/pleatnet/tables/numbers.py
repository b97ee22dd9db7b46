"""Parsing numbers. Every notation is reduced to one that Arrow rounds correctly."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pleatnet.messages import Parameter
from pleatnet.tables.cells import (
    MISSING_VALUE,
    Notation,
    ParsedColumn,
    extract_groups,
    match_pattern,
    match_words,
    reject_cells,
    to_trimmed_strings,
)
from pleatnet.utils.arrays import Bools, Floats, Ints

CURRENCY_PATTERN = "[$€£¥₹₩₽]"
_UNIT_WORD = "[A-Za-z°μΩА-я元円원]+[23]?"
NUMBER_REGEX = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–]?) ?(?P<before>{CURRENCY_PATTERN}?) ?(?P<inner>[-+−–]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][-+−]?\d+)?) ?"
    rf"(?P<after>{CURRENCY_PATTERN}|%|(?P<word>{_UNIT_WORD}(?:/{_UNIT_WORD})?))?(?P<close>[-−–)]?)"
)


def extract_number_parts(cells: pa.Array) -> dict[str, pa.Array]:
    """Return the groups of `NUMBER_REGEX` (sign, digits, unit); null for a non-numeric cell."""
    return extract_groups(pc.utf8_normalize(cells, "NFKC"), NUMBER_REGEX.pattern)


def _match_decimal_notation(digits: pa.Array, decimal: str) -> Bools:
    """Return the mask of `digits` that are valid with the mark `decimal`.

    Any other mark must group the digits in threes, or as in Indian notation.
    """
    mark, group = (r"\.", "[,'’ ]") if decimal == "." else (",", "[.'’ ]")
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}}"
    return match_pattern(digits, rf"(?:(?:{integer_part})(?:{mark}\d*)?|{mark}\d+)(?:[eE].*)?")


def infer_decimal_mark(digits: pa.Array) -> str | None:
    """Return the decimal mark if some cells require it and none requires the other; else None."""
    point, comma = _match_decimal_notation(digits, "."), _match_decimal_notation(digits, ",")
    requires_point = (point & ~comma & match_pattern(digits, r".*\d[.,]\d.*")).any()
    requires_comma = (comma & ~point & match_pattern(digits, r".*\d,\d.*")).any()
    return None if requires_point == requires_comma else "." if requires_point else ","


def parse_plain_numbers(cells: pa.Array | pa.ChunkedArray, decimal: str | None) -> Floats | None:
    """Parse a column of only plain numbers and missing cells (NaN) quickly; else return None."""
    # Arrow scans an entire column before it reports an invalid cell, so try a prefix first.
    if len(cells) > 1000 and parse_plain_numbers(cells[:100], decimal) is None:
        return None
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None  # It may be a thousands point.
    cells = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()))
    with suppress(pa.ArrowInvalid):
        cells = pc.utf8_trim_whitespace(cells)
        return np.asarray(
            pc.if_else(match_words(cells, MISSING_VALUE), None, cells).cast("float64")
        )
    return None


def parse_numbers(column: pd.Series, notation: Notation) -> ParsedColumn:
    """Parse numbers with signs, grouping, currencies and units; an invalid cell becomes NaN.

    `notation` decides an ambiguous decimal mark. If it does not, TableError is raised.
    """
    encoded = to_trimmed_strings(column).dictionary_encode()
    spellings, row_codes = encoded.dictionary, encoded.indices.to_numpy()
    parts, row_counts = extract_number_parts(spellings), np.bincount(row_codes)
    digits = parts["digits"]
    valid_by_mark = {mark: _match_decimal_notation(digits, mark) for mark in ".,"}
    point_majority = row_counts[valid_by_mark["."]].sum() - row_counts[valid_by_mark[","]].sum()
    decided_mark = ("." if point_majority > 0 else ",") if point_majority else notation.decimal
    mark = decided_mark or "."

    has_brackets = match_pattern(parts["open"], r"\(")
    minus_counts = has_brackets + sum(
        match_pattern(parts[name], "[-−–]") for name in ("sign", "inner", "close")
    )
    unit, has_unit = _find_most_common_unit(parts, row_counts * valid_by_mark[mark])
    is_valid = (
        valid_by_mark[mark]
        & has_unit
        & (has_brackets == match_pattern(parts["close"], r"\)"))
        & (minus_counts <= 1)
    )
    if (
        not decided_mark
        and 2 * row_counts[is_valid].sum() > row_counts[~match_pattern(spellings, "")].sum()
    ):
        is_ambiguous = match_pattern(digits, r"\d+,\d{3}")
        if match_pattern(digits, r"\d+").any():  # 1.200 beside a bare 7
            is_ambiguous |= match_pattern(digits, r"\d+\.\d\d0")
        problem = "may hold a decimal mark or a thousands separator. Name the table's decimal mark"
        remedy = t"with {Parameter('decimal', 'point')} or {Parameter('decimal', 'comma')}."
        reject_cells(column, (is_valid & is_ambiguous)[row_codes], t"{problem} {remedy}")

    plain = pc.replace_substring_regex(digits.filter(is_valid), rf"[^\d{mark}eE+−-]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    values = np.full(len(spellings), np.nan)
    values[is_valid] = plain.cast(pa.float64()).to_numpy() * (1 - 2 * minus_counts[is_valid])
    values[match_pattern(spellings, "(?i)[-+−]?(inf|infinity|∞)")] = np.inf
    return ParsedColumn("number", values[row_codes], Notation(decided_mark), unit)


def _find_most_common_unit(parts: dict[str, pa.Array], counts: Ints) -> tuple[str, Bools]:
    """Return the unit with the largest sum of `counts`, and the mask of the cells that have it.

    If only one currency occurs, cells without a unit count as having it.
    """
    empty = pa.scalar("", parts["after"].type)
    joined = pc.binary_join_element_wise(parts["before"], parts["after"], empty).fill_null("")
    joined = pc.replace_substring_regex(joined, r"^(\pL{3,})s$", r"\1")  # 1 day, 2 days
    currencies = joined.filter(match_pattern(joined, CURRENCY_PATTERN)).unique()
    if len(currencies) == 1:
        joined = pc.if_else(match_pattern(joined, ""), currencies[0], joined)
    units = joined.dictionary_encode()
    codes = units.indices.to_numpy()
    most_common = int(np.bincount(codes, weights=counts).argmax())
    return units.dictionary[most_common].as_py(), codes == most_common


def restore_exact_integers(column: pd.Series, values: Floats) -> pd.Series:
    """Return the parsed `values` as objects, with `column`'s exact integers from 2**53 up."""
    exact, cells = values.astype(object), column.to_numpy(dtype=object)
    for row in np.flatnonzero((np.abs(values) >= 2**53) & (np.abs(values) < 2**256)):
        cell, value = cells[row], values[row]
        if isinstance(cell, str):
            cell = int(np.sign(value)) * int(re.sub(r"[.,]0\d?\s*$|\D", "", cell)[:99])
        exact[row] = int(cell) if float(cell) == value else int(value)
    return pd.Series(exact, dtype=object)

"""Cell-level operations: missing values, equivalent spellings, and the result of parsing."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pleatnet.errors import TableError
from pleatnet.messages import Advice, Message, Parameter, Text
from pleatnet.utils.arrays import Bools, Floats, Ints

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
BLANK_TEXT = frozenset({"", "?", "nan", "<na>", "nat", *_SPREADSHEET_ERRORS})
# Missing in a feature, but sometimes a real label: NA may be North America.
NA_WORDS = frozenset({"na", "n/a", "n.a.", "null", "\\n"})
MISSING_TEXT = BLANK_TEXT | NA_WORDS
# These could be categories, so they count as missing only among numbers or dates.
MISSING_VALUE = MISSING_TEXT | {"none", "nil", "missing", "unknown", "-", "--", "–", "—", ".", ".."}
# Even indices are false and odd indices true.
BOOLEANS = ("false", "true", "no", "yes", "f", "t", "n", "y", "0", "1")
# The index of a value that is not among the known categories.
UNSEEN = -1

_IGNORED_SUFFIX = re.compile(r"(?<=\d)\.0*$|(?<=[^\W\d])\.$")


class TableWarning(UserWarning):
    """Part of a table was skipped, guessed or not recognised."""


def emit_table_warning(message: Text) -> None:
    """Issue a TableWarning about a parsing decision that the user should be able to check."""
    warnings.warn(Message(message), TableWarning, stacklevel=3)


def normalize_cell(text: str) -> str:
    """Return the key that equivalent spellings share: no case, spacing, final period or `.0`."""
    key = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return _IGNORED_SUFFIX.sub("", key) if "." in key and key not in MISSING_VALUE else key


def to_raw_strings(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Return the cells as strings or nulls, without a copy if they are strings already."""
    try:
        text = column if isinstance(column.dtype, pd.StringDtype) else column.astype("str")
    except UnicodeError:
        raise TableError(f"Column {column.name!r} holds binary data. Leave it out.") from None
    return pa.array(text.array, type=pa.large_string())


def to_trimmed_strings(column: pd.Series) -> pa.Array:
    """Return the cells as strings without padding; a missing cell is the empty string."""
    cells = to_raw_strings(column)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells)


def match_words(cells: pa.Array, words: frozenset[str]) -> Bools:
    """Return a mask of the `cells` that equal one of the lowercase `words`, ignoring case."""
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(words, pa.large_string())))


def match_pattern(cells: pa.Array, pattern: str) -> Bools:
    """Return a mask of the `cells` that match the RE2 `pattern` in full; a null never does."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False))


def extract_groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return an array for each named group of `pattern`; null where a cell is not a full match."""
    parts = pc.extract_regex(cells, f"^(?:{pattern})$")
    return {field.name: part for field, part in zip(parts.type, parts.flatten(), strict=True)}


def reject_cells(column: pd.Series, is_invalid: Bools, problem: Text) -> None:
    """Raise TableError for the first cell of `column` at which the mask `is_invalid` is set.

    The message gives its line (or row), its column and its value, followed by `problem`.
    """
    if is_invalid.any():
        row = int(is_invalid.argmax())
        location = f"{'Line' if column.index.name == 'line' else 'Row'} {column.index[row]}"
        value = str(column.iloc[row]).strip()[:60]
        raise TableError(t"{location}, column {str(column.name)!r}: {value!r} {problem}")


def advise_categories(name: object) -> Advice:
    """Return the clause that offers to read column `name` as categories, after another remedy."""
    return Advice(t", or read categories with {Parameter('text', [name])}")


@dataclass(frozen=True)
class Categories:
    """A column's distinct values, sorted by key (see `normalize_cell`)."""

    codes: Ints  # (rows,): each cell's index in `keys`; -1 if it is missing.
    keys: list[str]  # Ascending. They may repeat if the column was read verbatim.
    spellings: list[str]  # The most frequent spelling of each key.
    merged: list[tuple[str, str]]  # Every other spelling, paired with the one that it was read as.

    @cached_property
    def counts(self) -> Ints:
        """The number of rows with each value, shaped (len(keys),)."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.keys))

    @property
    def is_case_sensitive(self) -> bool:
        """Whether merging spellings would leave one value, or join codes such as AA and Aa."""
        short_codes = {
            spelling.lower()
            for _, spelling in self.merged
            if len(spelling) < 3 and spelling.isalpha()
        }
        return bool(short_codes - set(BOOLEANS) or (self.merged and len(self.keys) == 1))

    def find_indices(self, categories: Sequence[str]) -> Floats:
        """Return each cell's index in `categories`, matched by spelling or else by a unique key.

        The result is shaped (rows,). It is NaN for a missing cell, and `UNSEEN` for an unknown one.
        """
        keys = [normalize_cell(value) for value in categories]
        index_by_spelling = {value: index for index, value in enumerate(categories)}
        key_counts = Counter(keys)
        index_by_key = dict.fromkeys(MISSING_TEXT, np.nan)
        index_by_key |= {key: index for index, key in enumerate(keys) if key_counts[key] == 1}
        pairs = zip(self.spellings, self.keys, strict=True)
        indices = [
            index_by_spelling.get(text, index_by_key.get(key, UNSEEN)) for text, key in pairs
        ]
        return np.array([*indices, np.nan])[self.codes]


def find_categories(
    column: pd.Series, missing_keys: frozenset = MISSING_TEXT, verbatim: bool = False
) -> Categories:
    """Group a column's cells by key; cells whose key is in `missing_keys` are missing.

    With `verbatim`, no spellings are merged, and only an empty cell is missing.
    """
    encoded = to_trimmed_strings(column).dictionary_encode()
    spellings, indices = encoded.dictionary, encoded.indices.to_numpy()
    # Printable ASCII without an ignored suffix needs no call of `normalize_cell`.
    keys = pc.replace_substring(pc.ascii_lower(spellings), " ", "")
    needs_normalizing = match_pattern(keys, r"(?s).*(?:[^!-~].*|\.0*)")
    normalized = [normalize_cell(text) for text in spellings.filter(needs_normalizing).to_pylist()]
    keys = pc.replace_with_mask(keys, pa.array(needs_normalizing), pa.array(normalized, keys.type))
    ranking = pa.table({"key": keys, "negated_count": -np.bincount(indices), "text": spellings})
    order = pc.sort_indices(
        ranking, [(name, "ascending") for name in ranking.column_names]
    ).to_numpy()
    order = order[~match_words(keys, frozenset([""]) if verbatim else missing_keys)[order]]
    sorted_keys, sorted_spellings = np.asarray(keys.take(order)), np.asarray(spellings.take(order))
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = verbatim | (sorted_keys[1:] != sorted_keys[:-1])
    codes = np.full(len(spellings), -1, dtype=np.intp)
    codes[order] = np.cumsum(is_first) - 1
    merged = list(
        zip(
            sorted_spellings[~is_first],
            sorted_spellings[is_first][codes[order[~is_first]]],
            strict=True,
        )
    )
    return Categories(
        codes[indices], sorted_keys[is_first].tolist(), sorted_spellings[is_first].tolist(), merged
    )


def find_group_differences(cells: pd.DataFrame, groups: Any) -> pd.DataFrame:
    """Return a boolean frame (groups, columns): whether a group's cells differ beyond padding.

    `groups` labels the rows of `cells`, in any form that `DataFrame.groupby` accepts.
    """
    trimmed = cells.astype(object).fillna("").map(lambda cell: str(cell).strip())
    return trimmed.groupby(groups).nunique() > 1


class Notation(NamedTuple):
    """How to read ambiguous cells, such as 1,234 and 01/02/24; None where that is unknown."""

    # The decimal mark: "." or ",".
    decimal: str | None = None
    day_first: bool | None = None
    first_year: int | None = None  # The start of the 100 years in which two-digit years lie.

    def fill_from(self, other: Notation) -> Notation:
        """Return this notation, with each field that is None taken from `other`."""
        return Notation._make(b if a is None else a for a, b in zip(self, other, strict=True))


@dataclass(frozen=True)
class ParsedColumn:
    """A column as numbers: dates as seconds since 1970, and text as indices in `categories`."""

    kind: Literal["number", "boolean", "date", "text"]
    values: Floats  # (rows,); NaN where a cell is missing.
    notation: Notation = Notation()  # noqa: RUF009
    unit: str = ""  # The prefix or suffix of the numbers, such as "%", "$" or "kg".
    origin: int = 0  # The offset subtracted from integers that are too long for float64.
    is_identifier: bool = False  # Whether it appears to identify rows, not to describe them.
    categories: Categories | None = None

    @cached_property
    def missing(self) -> Bools:
        """The mask of missing cells, shaped (rows,)."""
        return np.isnan(self.values)

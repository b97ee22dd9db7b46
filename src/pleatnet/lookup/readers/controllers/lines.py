"""Vectorised parsing of text lines, with errors that give the line number."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.labels import to_classes
from pleatnet.lookup.readers.controllers.sources import Source
from pleatnet.utils.arrays import Bools, Ints
from pleatnet.utils.plurals import format_count

_MAX_EXACT_INTEGER, _MAX_EXACT_DIGITS = 2**53, 15
_MAX_QUOTED_CHARACTERS = 60
_BOOLEANS = {"false": 0, "true": 1}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Lines:
    """One string for each of some lines of `source`: the whole line, or a field of it."""

    source: Source
    texts: pa.Array
    line_numbers: Ints

    @classmethod
    def from_text(cls, source: Source, text: str) -> Self:
        """Split `text` into trimmed lines, and drop the blank ones."""
        texts = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
        lines = cls(source, pc.utf8_trim_whitespace(texts), np.arange(1, len(texts) + 1))
        return lines.select(lines.find_nonempty())

    def __len__(self) -> int:
        return len(self.texts)

    def get_text(self, index: int) -> str:
        return self.texts[index].as_py()

    def select(self, selection: Bools | slice) -> Self:
        texts = self.texts[selection] if type(selection) is slice else self.texts.filter(selection)
        return type(self)(self.source, texts, self.line_numbers[selection])

    def replace_texts(self, texts: pa.Array) -> Self:
        return type(self)(self.source, texts, self.line_numbers)

    def find_nonempty(self) -> Bools:
        return pc.binary_length(self.texts).to_numpy() > 0

    def match(self, pattern: str) -> Bools:
        """Return whether each string contains the RE2 expression `pattern`."""
        return pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False)

    def create_error(self, index: int, cause: str, *remedy: str) -> TableError:
        cause = f"{cause}, got {quote_text(self.get_text(index))}"
        return self.source.create_error(int(self.line_numbers[index]), cause, *remedy)

    def check(self, is_valid: Bools, cause: str, *remedy: str) -> None:
        """Raise TableError for the first line where `is_valid` is false."""
        if not is_valid.all():
            raise self.create_error(int(is_valid.argmin()), cause, *remedy)

    def extract_groups(self, pattern: str, description: str) -> dict[str, Self]:
        """Return the named groups of `pattern`, which every string must match in full."""
        groups = pc.extract_regex(self.texts, f"^(?:{pattern})$")
        self.check(groups.is_valid().to_numpy(zero_copy_only=False), f"expected {description}")
        return {field.name: self.replace_texts(groups.field(field.name)) for field in groups.type}

    def split_fields(self, field_count: int) -> list[Self]:
        """Return the columns of comma-separated strings that each have `field_count` fields."""
        fields = pc.split_pattern(self.texts, ",")
        has_field_count = pc.list_value_length(fields).to_numpy() == field_count
        self.check(has_field_count, f"expected {format_count(field_count, 'value')}")
        return [
            self.replace_texts(pc.utf8_trim_whitespace(pc.list_element(fields, index)))
            for index in range(field_count)
        ]

    def deduplicate(self) -> tuple[Self, Ints]:
        """Return the first line that has each string, and each line's index among those."""
        encoded = self.texts.dictionary_encode()
        indices = encoded.indices.to_numpy()
        # Strings are numbered in order of appearance, so each begins where the maximum rises.
        is_first = np.diff(np.maximum.accumulate(indices), prepend=-1) > 0
        return type(self)(self.source, encoded.dictionary, self.line_numbers[is_first]), indices

    def parse_numbers(self) -> NDArray:
        """Return the strings as int64 or else float64, with `false` and `true` as 0 and 1."""
        is_decimal = pc.all(pc.ascii_is_decimal(self.texts)).as_py()
        if is_decimal and pc.max(pc.binary_length(self.texts)).as_py() <= _MAX_EXACT_DIGITS:
            return self.texts.cast(pa.int64()).to_numpy()  # State indices, which are all distinct.
        distinct, indices = self.deduplicate()
        numbers = np.array([parse_number(text) for text in distinct.texts.to_pylist()], np.float64)
        distinct.check(~np.isnan(numbers), "expected a number between -2^53 and 2^53")
        return to_classes(numbers)[indices]


def parse_number(text: str) -> float:
    """Return the number or boolean in `text`, or NaN unless its magnitude is below 2^53."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if _NUMBER.fullmatch(text) and abs(float(text)) < _MAX_EXACT_INTEGER:
        return float(text)
    return math.nan


def quote_text(text: str) -> str:
    """Return `text` quoted for an error message, and truncated if it is long."""
    is_truncated = len(text) > _MAX_QUOTED_CHARACTERS
    return repr(text[:_MAX_QUOTED_CHARACTERS]) + ("..." if is_truncated else "")

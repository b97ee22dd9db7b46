"""How a table was read for `compress`, so that `verify` can read it in the same way."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from pleatnet.lookup.labels import list_missing_values
from pleatnet.lookup.table import LookupTable

# The options that keep their meaning in another file format.
_LABEL_OPTIONS = ("missing", "permissive")
_COLUMN_OPTIONS = ("target", "drop", "layout")


@dataclass(frozen=True)
class ReadingRecord:
    """The format of a table's source, and the `read_lookup_table` options that were set for it."""

    source_format: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_source(cls, source: Any, options: Mapping[str, Any]) -> Self:
        """Record `options` as JSON values, leaving out those that are None or empty."""
        stored = {name: value for name, value in options.items() if value is not None}
        stored["missing"] = list_missing_values(stored.get("missing"))  # JSON has no infinity.
        stored = {name: _to_json_value(value) for name, value in stored.items()}
        stored = {name: value for name, value in stored.items() if value != []}
        return cls(detect_source_format(source), stored)

    def merge_options(self, source: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options for reading `source`. An override of `missing` adds to the record."""
        recorded = self._select_options(source)
        missing = recorded.get("missing", []) + list_missing_values(overrides.get("missing"))
        return recorded | dict(overrides) | {"missing": missing}

    def _select_options(self, source: Any) -> dict[str, Any]:
        """Return the recorded options that apply to `source`, which may be in another format."""
        source_format = detect_source_format(source)
        if source_format == "table":
            return {}
        if source_format == self.source_format:
            return dict(self.options)
        has_columns = "array" not in (source_format, self.source_format)
        names = _LABEL_OPTIONS + _COLUMN_OPTIONS * has_columns
        return {name: value for name, value in self.options.items() if name in names}


def detect_source_format(source: Any) -> str:
    """Return "table" for a `LookupTable`, "frame", "array", or the suffix of any other file."""
    if isinstance(source, LookupTable):
        return "table"
    if isinstance(source, str | os.PathLike):
        suffix = Path(source).suffix.lower()
        return "array" if suffix in (".npy", ".npz") else suffix
    return "frame" if hasattr(source, "columns") or hasattr(source, "frame") else "array"


def _to_json_value(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, np.integer):
        return int(value)
    return [_to_json_value(item) for item in value] if np.iterable(value) else str(value)

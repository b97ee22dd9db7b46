"""The options that say how to interpret a table's cells."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pleatnet.errors import TableError
from pleatnet.lookup.labels import list_missing_values
from pleatnet.messages import Parameter

LAYOUTS = ("long", "two-way", "matrix")
_DECIMAL_MARKS = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}


@dataclass(frozen=True)
class ReaderOptions:
    """The parameters of `read_lookup_table`, validated. `decimal` is ".", "," or None."""

    targets: tuple[str | int, ...]
    layout: str | None
    permissive: bool
    drop: tuple[str | int, ...]
    missing: tuple[str, ...]
    decimal: str | None
    separator: str | None = None
    quote: str | None = None
    encoding: str | None = None
    header: int | None = None
    all_lines: bool = False
    sheet: str | None = None
    day_first: bool | None = None

    @classmethod
    def from_parameters(
        cls,
        target: Any,
        layout: str | None,
        permissive: bool,
        drop: Any,
        missing: Any,
        decimal: str | None = None,
        **file_options: Any,
    ) -> Self:
        if layout is not None and layout not in LAYOUTS:
            raise TableError(
                t"{Parameter('layout')} takes long, two-way or matrix, got {layout!r}."
            )
        if decimal not in _DECIMAL_MARKS:
            raise TableError(t"{Parameter('decimal')} takes point or comma, got {decimal!r}.")
        targets = _list_selectors(target)
        if targets and layout not in (None, "long"):
            raise TableError(
                t"{Parameter('target')} names the labels of a long table. "
                t"Remove it, or remove {Parameter('layout', layout)}."
            )
        missing_values = tuple(list_missing_values(missing))
        mark = _DECIMAL_MARKS[decimal]
        return cls(
            targets, layout, permissive, _list_selectors(drop), missing_values, mark, **file_options
        )

    def reject_interpretation(self, description: str) -> None:
        """Raise TableError if an option interprets a source that declares its own meaning."""
        values = {"target": self.targets, "drop": self.drop, "layout": self.layout}
        for name, value in (values | {"missing": self.missing}).items():
            if value:
                raise TableError(t"{Parameter(name)} does not apply to {description}. Remove it.")


def _list_selectors(selectors: Any) -> tuple[str | int, ...]:
    return () if selectors is None else tuple(np.asarray(selectors, object).flat)

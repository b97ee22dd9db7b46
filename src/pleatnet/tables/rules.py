"""The encoding of one table column as inputs of the net: learning it, and applying it."""

import re
import reprlib
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Literal, cast

import numpy as np
import pandas as pd

from pleatnet.errors import format_list
from pleatnet.messages import Advice, Parameter
from pleatnet.tables.cells import (
    BOOLEANS,
    UNSEEN,
    Categories,
    Notation,
    ParsedColumn,
    emit_table_warning,
    find_categories,
    reject_cells,
)
from pleatnet.tables.columns import INVALID_CELL_REMEDY, parse_as, parse_column
from pleatnet.tables.dates import DURATION_UNIT, SECONDS_PER_DAY
from pleatnet.tables.numbers import CURRENCY_PATTERN, restore_exact_integers
from pleatnet.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class ColumnEncoding:
    """The rule that turns one column into inputs of the net. Its fields are plain JSON types.

    A number, or a date's seconds since 1970, becomes (value - origin) / step. If `decimals` is
    set, that is multiplied by 10 ** decimals and rounded. If `values` is set, a number becomes its
    index among them instead.
    """

    name: str
    kind: Literal["number", "boolean", "date", "category", "rank", "identifier", "constant"]
    n_missing: int = 0  # Missing cells at fit. If there were any, the last output flags them.
    fill: float | None = None  # The substitute for a missing value; None rejects one.
    origin: float = 0  # For a date, in seconds since 1970.
    step: float = 1.0  # For a date, the seconds per unit of the output: 1 or a day's.
    decimals: int | None = None
    categories: list[str] = field(default_factory=list)  # For a rank, all values in order.
    n_rare: int = 0  # Further values, too rare for an output of their own.
    merged: list[list[str]] = field(default_factory=list)  # Examples of a spelling read as another.
    # The next three fields are the training column's `Notation`.
    decimal: str | None = None
    day_first: bool | None = None
    first_year: int | None = None
    # As in `ParsedColumn`. None means that it was not recorded, and is either "" or a currency.
    unit: str | None = ""
    sizes: list[float] = field(default_factory=list)  # Training range of the absolute values.
    values: list[float] = field(default_factory=list)  # A lookup table's axis, ascending.

    @property
    def output_names(self) -> list[str]:
        """The names of the net's inputs that come from this column."""
        names = [] if self.kind in ("identifier", "constant") else [self.name]
        if self.kind == "category":
            names = [f"{self.name}={value}" for value in self.categories]
        return names + [f"{self.name} is missing"] * bool(self.n_missing)

    @property
    def is_lossy(self) -> bool:
        """Whether cells with different meanings may give the same outputs."""
        lossy = self.kind == "category" and any([self.n_rare, self.merged, self.n_missing])
        return lossy or self.kind in ("identifier", "rank")

    def describe(self) -> str:
        """Return a phrase that says how the column was parsed."""
        examples = format_list([reprlib.repr(value) for value in self.categories], max_items=4)
        order = {None: "", True: " (day first)", False: " (month first)"}[self.day_first]
        kind = {
            "number": "number" + f" in {self.unit}" * bool(self.unit) + self._describe_scaling(),
            "date": f"date{order}, as{self._describe_scaling()}",
            "category": f"categories {examples}" if examples else "text",
            "rank": "text, kept as its rank in sorted order",
            "identifier": "identifier, "
            + ("read only as missing or present" if self.n_missing else "left out"),
            "constant": "constant or empty, left out",
        }.get(self.kind, self.kind)
        notes = ["decimal comma"] * (self.decimal == ",")
        notes += [f"{self.n_rare:,} rare values pooled"] * bool(self.n_rare)
        notes += [f"{written!r} read as {spelling!r}" for written, spelling in self.merged]
        notes += [f"{self.n_missing:,} missing, flagged"] * bool(self.n_missing)
        return "; ".join([kind, *notes])

    def describe_outputs(self) -> list[str]:
        """Return, for each output, how it is computed from the column."""
        if self.values:
            return [f"the index of {self.name!r} among its {len(self.values):,} values, from 0"]
        name, fill = repr(self.name), self._scale_and_round(np.array(self.fill or 0.0)).item()
        if_missing = "" if self.fill is None else f"; {fill!r} if missing"
        formulas = {
            "number": [f"{name}{self._describe_scaling() or ' as it is'}{if_missing}"],
            "boolean": [f"1 if {name} is true or yes, 0 if false or no{if_missing}"],
            "date": [f"{name} as{self._describe_scaling()}{if_missing}"],
            "rank": [f"the position of {name} among its sorted training values, from 0, else -1"],
            "category": [f"1 if {name} is {value!r}, else 0" for value in self.categories],
        }.get(self.kind, [])
        return formulas + [f"1 if {name} is missing, else 0"] * bool(self.n_missing)

    def _describe_scaling(self) -> str:
        phrase = f" less {self.origin}" if self.origin else ""
        if self.kind == "date":
            origin = str(np.datetime64(int(self.origin), "s")).removesuffix("T00:00:00")
            phrase = (
                f" days since {origin}"
                if self.step == SECONDS_PER_DAY
                else f" seconds since {origin} UTC"
            )
        return phrase + (f" × {10**self.decimals}, rounded" if self.decimals else "")

    def parse_values(self, column: pd.Series, notation: Notation) -> Floats:
        """Parse a new `column` into values for `write_outputs`, shaped (rows,); NaN if missing.

        Warns of unseen categories, new missing cells and a likely change of unit. Raises TableError
        for a cell that cannot be read as it was in training.
        """
        if self.kind in ("number", "date"):
            training_notation = Notation(self.decimal, self.day_first, self.first_year)
            values = self._parse_numeric(column, notation.fill_from(training_notation))
        else:
            categories = find_categories(column, verbatim=True)
            values = self._find_category_indices(categories)
            if self.kind != "identifier" and (unseen := values == UNSEEN).any():
                examples = [
                    reprlib.repr(categories.spellings[code])
                    for code in np.unique(categories.codes[unseen])
                ]
                description = (
                    f"{format_list(examples, 3)}, "
                    f"unseen{' or rare' * bool(self.n_rare)} in training"
                )
                emit_table_warning(
                    f"Column {self.name!r} holds {description}. "
                    f"Rows read as unknown: {unseen.sum():,}."
                )
        missing = np.isnan(values)
        if self.kind == "number" and self.fill is None:
            problem = "is missing, and a model fitted on a matrix has no rule for that. Fill it in."
            reject_cells(column, missing, problem)
        if missing.all() or (missing.any() and not self.n_missing):
            rows = f"{missing.sum():,} of {len(missing):,} rows ({self.n_missing:,} in training)"
            emit_table_warning(f"Column {self.name!r} is missing or unreadable in {rows}.")
        return self._find_axis_indices(column, values) if self.values else values

    def _find_axis_indices(self, column: pd.Series, values: Floats) -> Floats:
        """Return the index of each of `values` in `self.values`, allowing for rounding."""
        axis = np.array(self.values)
        nearest = np.searchsorted(axis[:-1] / 2 + axis[1:] / 2, values)
        # Rounding is measured against the axis's finest step, so that it covers a value of 0 too.
        slack = 1e-9 * np.diff(axis).min(initial=np.abs(axis).max())
        is_off_axis = ~np.isclose(values, axis[nearest], rtol=1e-12, atol=slack)
        reject_cells(column, is_off_axis, "is not one of the values on this axis of the table.")
        return nearest.astype(np.float64)

    def _parse_numeric(self, column: pd.Series, notation: Notation) -> Floats:
        """Parse a number or date column, and check its unit and magnitude against training."""
        is_duration = self.unit == DURATION_UNIT or (self.unit is None and column.dtype.kind == "m")
        parsed, is_unparsed = parse_as("duration" if is_duration else self.kind, column, notation)
        may_be_boolean = (
            self.fill is None and parsed.missing.all()
        )  # In a matrix they were 0 and 1.
        if may_be_boolean and (booleans := parse_column(column)).kind == "boolean":
            return booleans.values
        if self.kind == "number" and parsed.unit != self.unit:
            is_new_currency = not self.unit and re.fullmatch(CURRENCY_PATTERN, parsed.unit)
            if is_new_currency and self.unit is not None:
                emit_table_warning(
                    f"Column {self.name!r} is in {parsed.unit}, and had no unit in training."
                )
            elif not is_new_currency and (
                self.unit in ("%", DURATION_UNIT) or (parsed.unit and not is_duration)
            ):
                is_unparsed = is_unparsed | ~parsed.missing
        expected_type = self.kind + f" in {self.unit}" * bool(self.unit)
        problem = (
            t"is not a {expected_type} like those the model was fitted on. {INVALID_CELL_REMEDY}."
        )
        reject_cells(column, is_unparsed | np.isinf(parsed.values), problem)
        if self.kind == "number" and self.origin:
            return (restore_exact_integers(column, parsed.values) - self.origin).to_numpy(
                dtype=np.float64
            )
        if self.sizes and not parsed.missing.all():
            median = _compute_lower_median(np.abs(parsed.values[~parsed.missing]))
            (min_size, max_size) = self.sizes
            if 0 < 10 * median < min_size or 0 < 10 * max_size < median:
                sizes = (
                    f"about {median:g} in size, and were {min_size:g} to {max_size:g} in training"
                )
                emit_table_warning(
                    f"Column {self.name!r} may be in another unit: its values are {sizes}."
                )
        return parsed.values

    def get_training_values(self, parsed: ParsedColumn) -> Floats:
        """Return what `parse_values` would for the training column, which is already `parsed`."""
        return (
            parsed.values
            if parsed.categories is None
            else self._find_category_indices(parsed.categories)
        )

    def _find_category_indices(self, categories: Categories) -> Floats:
        indices = categories.find_indices(BOOLEANS if self.kind == "boolean" else self.categories)
        return np.fmod(indices, 2) if self.kind == "boolean" else indices  # UNSEEN stays -1.

    def write_outputs(self, values: Floats, out: Floats) -> None:
        """Encode `values` (rows,) into `out` (rows, outputs), which must hold zeros.

        `values` come from `parse_values` or `get_training_values`. Those have already subtracted
        the `origin` of a number, but not that of a date.
        """
        missing = np.isnan(values) | (self.kind == "boolean" and values == UNSEEN)
        if self.kind == "category":
            rows = np.flatnonzero(values >= 0)
            out[rows, values[rows].astype(np.intp)] = 1
        elif self.kind not in ("identifier", "constant"):
            scaled = (values - self.origin) / self.step if self.kind == "date" else values
            out[:, 0] = self._scale_and_round(np.where(missing, self.fill or 0.0, scaled))
        if self.n_missing:
            out[:, -1] = missing

    def _scale_and_round(self, values: Floats) -> Floats:
        return values if self.decimals is None else np.rint(values * 10**self.decimals)

    def with_integer_scaling(self, column: pd.Series, values: Floats) -> ColumnEncoding:
        """Return a copy with the fewest `decimals` that make every training value an int32.

        `values` (rows,) are the parsed cells of `column`. Raises TableError if no power of ten up
        to 10**9 suffices. An encoding of anything but numbers or dates is returned unchanged.
        """
        if self.kind not in ("number", "date"):
            return self
        values = (values - self.origin) / self.step if self.kind == "date" else values
        for decimals in range(10):
            scaled = np.abs(np.nan_to_num(values).clip(-(2**32), 2**32)) * 10**decimals
            is_invalid = (scaled >= 2**31) | ~np.isclose(
                scaled, np.rint(scaled), rtol=1e-14, atol=0
            )
            if not is_invalid.any():
                break
        problem = "has too many digits for int32. Round the column, or leave it out"
        advice = Advice(t", or use {Parameter('precision', 'float32')}")
        reject_cells(column, is_invalid, t"{problem}{advice}.")
        return replace(self, decimals=decimals)


def learn_encoding(name: str, parsed: ParsedColumn, keep_identifier: bool) -> ColumnEncoding:
    """Choose the encoding of column `name`. An identifier is unused unless `keep_identifier`."""
    present = parsed.values[~parsed.missing] if parsed.missing.any() else parsed.values
    n_missing = len(parsed.values) - len(present)
    if not len(present) or (
        parsed.categories and len(parsed.categories.keys) == 1 and not n_missing
    ):
        return ColumnEncoding(name, "constant")
    if parsed.is_identifier and not keep_identifier:
        return ColumnEncoding(name, "identifier", n_missing if parsed.categories else 0)
    if parsed.kind == "text":
        return learn_text_encoding(name, parsed, required_rows=np.arange(0))
    median = _compute_lower_median(present)
    rule = ColumnEncoding(name, parsed.kind, n_missing, median, **parsed.notation._asdict())
    if parsed.kind == "date":
        # Small whole numbers stay exact in float32, which seconds since 1970 do not.
        step = 1.0 if (present % SECONDS_PER_DAY).any() else float(SECONDS_PER_DAY)
        return replace(rule, fill=0.0, origin=float(np.floor(median)), step=step)
    low, high = float(present.min()), float(present.max())
    sizes = [max(low, -high, 0.0), max(high, -low)]
    return replace(rule, origin=parsed.origin, unit=parsed.unit, sizes=sizes)


def _compute_lower_median(values: Floats) -> float:
    """Return the lower median: a mean of two values could overflow or need more digits."""
    return float(np.partition(values, half := (len(values) - 1) // 2)[half])


def learn_text_encoding(name: str, parsed: ParsedColumn, required_rows: Ints) -> ColumnEncoding:
    """Return a one-hot encoding of the values that are common or occur in `required_rows`.

    An identifier, or a column that would need over 1,000 outputs, is encoded by rank instead.
    """
    categories, n_missing = cast(Categories, parsed.categories), int(parsed.missing.sum())
    has_output = categories.counts >= (
        1 if len(categories.keys) <= 50 else max(3, categories.counts.sum() / 500)
    )
    has_output |= np.isin(np.arange(len(has_output)), categories.codes[required_rows])
    if parsed.is_identifier or has_output.sum() > 1000:
        return ColumnEncoding(name, "rank", n_missing, UNSEEN, categories=categories.spellings)
    spellings = list(compress(categories.spellings, has_output))
    merged = [list(pair) for pair in categories.merged[:3]]
    rule = ColumnEncoding(name, "category", n_missing, categories=spellings, merged=merged)
    return replace(rule, n_rare=len(has_output) - len(spellings))

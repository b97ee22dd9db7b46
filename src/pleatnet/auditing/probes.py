"""Probes: the features from which a rule may predict, for one column or for the row order.

Arrays have one entry for each sampled row, and `row` is an index into the sample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pleatnet.auditing.sample import FOLD_COUNT, AuditSample
from pleatnet.tables import TablePoints
from pleatnet.utils.arrays import Bools, Floats, Ints

MAX_DISCRETE_LEVELS = 12
RARE_GROUP_NAME = "anything else"
_MAX_PERIOD = 12
_MAX_TEXT_LENGTH = 200  # Characters of a cell that are searched for patterns and words.


@dataclass(frozen=True)
class Groups:
    """A partition of the rows into unordered groups, such as a column's categories."""

    codes: Ints  # Each row's group, from 0.
    describe_row: Callable[[int], str]  # Maps a row index to a description of its group.
    cost: float = 0.0  # The code length of the grouping in nats, if it was chosen using the labels.

    @classmethod
    def from_names(cls, codes: Ints, *names: str, cost: float = 0.0) -> Groups:
        """Return groups in which the code k is described by ``names[k]``."""
        return cls(codes, lambda row: names[codes[row]], cost)


@dataclass(frozen=True)
class Column:
    """A column of the table on the rows searched, or something computed from its columns."""

    name: str
    values: Floats  # NaN where missing; category codes for text.
    cells: Any  # The original values, for display.
    kind: str = "number"  # Or "boolean", "date" or "text".
    identifier: bool = False

    @cached_property
    def n_levels(self) -> int:
        """The number of distinct values, with missing counted as one."""
        return len(pd.unique(self.values))

    @property
    def is_discrete(self) -> bool:
        return self.kind == "text" or self.n_levels <= MAX_DISCRETE_LEVELS

    @cached_property
    def sorted_indices(self) -> Ints:
        """The indices of the rows that have a value, by ascending value."""
        return np.argsort(self.values)[: np.count_nonzero(~np.isnan(self.values))]

    @cached_property
    def text(self) -> pd.Series:
        """Each cell as a string without padding; NaN where it is missing."""
        return pd.Series(self.cells).astype("str").str.strip().mask(np.isnan(self.values))

    @cached_property
    def equality_keys(self) -> Floats:
        """Numbers that are equal, across columns, where the cells are; NaN where one is missing."""
        if self.kind != "text":
            return self.values
        hashes = pd.util.hash_pandas_object(self.text.str.lower(), index=False)
        return np.where(np.isnan(self.values), np.nan, hashes.to_numpy() >> 11)

    def format_cell(self, row: int) -> str:
        return "missing" if np.isnan(self.values[row]) else format_value(self.cells[row])

    def group_rows(self, max_groups: int | None = None) -> Groups:
        """Group the rows by value; see `encode_levels` for rare values and `max_groups`."""
        codes = encode_levels(self.values, max_groups)
        return Groups(
            codes,
            lambda row: (
                f"{self.name} is {self.format_cell(row) if codes[row] else RARE_GROUP_NAME}"
            ),
        )


@dataclass(frozen=True)
class Probe:
    """A feature of at most two columns: groups, an axis to cut, or an axis within each group."""

    columns: tuple[str, ...]
    kind: str
    title: str
    # Groups that depend on the labels are a function of each fold's mask of training rows.
    groups: Groups | Callable[[Bools], Groups] | None = None
    axis: Column | None = None


def select_varying_columns(points: TablePoints, rows: Ints) -> list[Column]:
    """Return the table's columns at the indices `rows`, omitting those that are constant there."""
    columns = [
        Column(name, c.values[rows], points.cells[name].array[rows], c.kind, c.is_identifier)
        for name, c in points.columns.items()
    ]
    return [column for column in columns if column.n_levels > 1]


def build_derived_column(name: str, keys: Any, display_values: Any = None) -> Column:
    """Return a `Column` of `keys`. Text is replaced by its rank, and infinity counts as missing.

    `keys` has one value per row. `display_values` replaces it in descriptions, if given.
    """
    keys = pd.Series(keys)
    values = (keys if keys.dtype.kind in "if" else keys.rank(method="dense")).to_numpy(float)
    values = np.where(np.isfinite(values), values, np.nan)
    return Column(name, values, keys.array if display_values is None else display_values)


def format_value(value: object) -> str:
    """Format `value` in at most 40 characters."""
    text = f"{value:.{6 if value % 1 else 16}g}" if isinstance(value, float) else str(value).strip()
    return text if len(text) <= 40 else text[:39] + "…"


def encode_levels(values: Floats | Ints, max_levels: int | None = None) -> Ints:
    """Code the `max_levels` most frequent values from 1; all others, and singletons, get 0."""
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    counts = np.bincount(codes)
    frequent = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)][:max_levels]
    level_numbers = np.zeros(len(counts), dtype=np.int64)
    level_numbers[frequent] = np.arange(1, len(frequent) + 1)
    return level_numbers[codes]


def generate_column_probes(column: Column, sample: AuditSample) -> Iterator[Probe]:
    """Yield the probes on `column`, the simplest first."""
    name, missing = column.name, np.isnan(column.values)
    if missing.any():
        presence = Groups.from_names(1 * missing, f"{name} is present", f"{name} is missing")
        yield Probe((name,), "missingness", f"whether {name} is missing", presence)

    make_probe = partial(Probe, (name,), "identifier" if column.identifier else "column")
    is_ordered = column.kind in ("number", "date") and column.n_levels > 2
    if is_ordered:
        yield make_probe(name, axis=column)
    # A repeated value, such as a sentinel, matters if it can cover many rows or a rare class.
    n_repeats = len(missing) - column.n_levels
    if (
        not is_ordered
        or n_repeats > 0.1 * len(missing)
        or (n_repeats and sample.class_counts.min() < FOLD_COUNT)
    ):
        yield make_probe(name, column.group_rows())
    if column.n_levels <= MAX_DISCRETE_LEVELS:
        return

    parts, measures = {}, []  # Parts of a cell are grouped by value, and measures are cut.
    if column.kind == "text":  # Text that seldom repeats, such as names, codes and paths.
        text = column.text.str.slice(0, _MAX_TEXT_LENGTH)
        parts = {"pattern": text.str.replace(r"[0-9]+", "#", regex=True)}
        first, last = (text.str.extract(digits)[0] for digits in ("([0-9]+)", "([0-9]+)[^0-9]*$"))
        measures = [
            build_derived_column(f"{name} in alphabetical order", text, column.cells),
            build_derived_column(
                f"{name} in order of its ending", column.text.str[::-1], column.cells
            ),
            build_derived_column(f"the first number in {name}", first.astype(float)),
            build_derived_column(f"the last number in {name}", last.astype(float)),
            build_derived_column(f"the length of {name}", column.text.str.len()),
        ]
    elif column.kind == "date":
        timestamps = pd.Series(np.floor(column.values).astype("datetime64[s]")).dt
        parts = {
            "weekday": timestamps.day_name(),
            "month": timestamps.month_name(),
            "hour": timestamps.hour,
        }
    elif not np.any(column.values[~missing] % 1):
        parts = {"last digit": np.abs(column.values) % 10}
    for part, keys in parts.items():
        title = f"the {part} of {name}"
        yield make_probe(title, build_derived_column(title, keys).group_rows())
    if column.kind == "text":
        yield make_probe(f"a word in {name}", _build_word_grouper(text, name, sample))
    yield from (make_probe(measure.name, axis=measure) for measure in measures)


def _build_word_grouper(
    text: pd.Series, name: str, sample: AuditSample
) -> Callable[[Bools], Groups]:
    """Return a function that groups the rows by the word that best splits its training rows."""
    # Lazy, because it imports scipy.stats.
    from sklearn.feature_extraction.text import CountVectorizer

    # "^" gives every cell an empty word, as the vectorizer refuses an empty vocabulary.
    vectorizer = CountVectorizer(binary=True, token_pattern=r"[^\W_]+|^")
    contains_word = vectorizer.fit_transform(text.fillna("")).tocsc()
    words = vectorizer.get_feature_names_out()

    def group_by_best_word(train: Bools) -> Groups:
        rows, word = contains_word[train].nonzero()
        y = sample.y[train]
        counts_with = sample.count_classes(word, y[rows], len(words))
        counts_without = np.bincount(y, minlength=len(sample.classes)) - counts_with
        best = (
            sample.compute_cell_costs(counts_with) + sample.compute_cell_costs(counts_without)
        ).argmin()
        names = [f'{name} {verb} "{format_value(words[best])}"' for verb in ("lacks", "holds")]
        return Groups.from_names(
            contains_word[:, [best]].toarray().ravel(), *names, cost=np.log(len(words))
        )

    return group_by_best_word


def generate_order_probes(sample: AuditSample, row_numbers: pd.Index) -> Iterator[Probe]:
    """Yield the probes on the row order: ranges of rows, and short cycles.

    `row_numbers` holds the line or position of every row, and its name is the rule's term for it.
    """
    make_probe = partial(Probe, (), "row_order", "the order of the rows")
    numbers = row_numbers.to_numpy()[sample.rows]
    yield make_probe(axis=build_derived_column(str(row_numbers.name), sample.rows, numbers))
    for period in sorted({*range(2, _MAX_PERIOD + 1), len(sample.classes)}):
        yield make_probe(
            build_derived_column(
                f"the position in each {period} rows", sample.rows % period + 1
            ).group_rows()
        )

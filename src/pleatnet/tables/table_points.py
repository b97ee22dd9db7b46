"""Grouping a raw table's rows into points, so that duplicates count once and share a split."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from pleatnet.errors import TableError, format_list
from pleatnet.tables.cells import ParsedColumn, to_trimmed_strings
from pleatnet.tables.columns import parse_column
from pleatnet.tables.duplicates import group_close_rows, group_rows
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.plurals import format_count

_ID_PADDING_WIDTH = 40


class TablePoints:
    """The distinct rows among `rows` of the frame `features`, ignoring identifiers and labels.

    `y` holds the class index of each row of `features`. Row indices in attributes and methods are
    relative to the selection `rows`.
    """

    def __init__(self, features: pd.DataFrame, y: Ints, rows: Ints | slice = slice(None)) -> None:
        self.cells, self.y = dict(features.iloc[rows].items()), y[rows]
        self.columns: dict[str, ParsedColumn] = {}
        for name, cells in self.cells.items():
            try:
                self.columns[name] = parse_column(cells)
            except TableError:  # Other rows may resolve an ambiguity, such as the date order.
                full_column = parse_column(features[name])
                self.columns[name] = replace(full_column, values=full_column.values[rows])
        varying = [
            name for name, column in self.columns.items() if len(np.unique(column.values)) > 1
        ]
        # If only identifiers vary, they are the inputs.
        inputs = [name for name in varying if not self.columns[name].is_identifier] or varying
        # Shuffled row numbers look like an input. Exclude them if they only distinguish
        # rows that agree in every other column and in their label.
        without_row_numbers = [
            name for name in inputs if not _is_row_numbering(self.columns[name].values)
        ]
        self._group_by(without_row_numbers or inputs)
        if self.input_names != inputs and (self.has_conflicts or not self.duplicate_count):
            self._group_by(inputs)

    def _group_by(self, inputs: list[str]) -> None:
        """Set `input_names`, `point_indices` and `first_rows` by grouping on columns `inputs`."""
        values = [_normalize_for_comparison(self.columns[name].values) for name in inputs]
        matrix = np.column_stack(values or [np.arange(len(self.y), dtype=float)])
        group = group_close_rows(matrix, "float32")[1]
        self.input_names = inputs
        self.point_indices = pd.factorize(group)[0]  # (rows,): in order of first appearance.
        self.first_rows = np.unique(self.point_indices, return_index=True)[1]  # (points,)

    @property
    def duplicate_count(self) -> int:
        """The number of rows whose inputs equal those of an earlier row."""
        return len(self.point_indices) - len(self.first_rows)

    @property
    def has_conflicts(self) -> bool:
        """Whether any rows with equal inputs differ in label."""
        return bool((self.y != self.y[self.first_rows][self.point_indices]).any())

    @cached_property
    def class_counts(self) -> Ints:
        """The number of rows of each class at each point, shaped (points, classes)."""
        n_classes = self.y.max() + 1
        flat = np.bincount(
            self.point_indices * n_classes + self.y, minlength=len(self.first_rows) * n_classes
        )
        return flat.reshape(-1, n_classes)

    def sample_one_row_per_point(self, rng: np.random.Generator) -> Ints:
        """Return ascending row indices: one at random per point, plus one per omitted class."""
        order = rng.permutation(len(self.y))
        # Skip appended copies. Substituting each one's earliest original would move the points
        # that have many copies to the start of the file, and so invent a pattern in the row order.
        order = order[self.map_to_originals(order) == order]
        rows = order[np.unique(self.point_indices[order], return_index=True)[1]]
        classes, examples = np.unique(self.y, return_index=True)
        return np.union1d(rows, examples[~np.isin(classes, self.y[rows])])

    def map_to_originals(self, rows: Ints) -> Ints:
        """Replace each appended duplicate in the indices `rows` by the earliest row that it equals.

        A duplicate is appended if it follows the last new (point, class) pair, in file order or in
        the order of an identifier. Its position would leak its class.
        """
        if not self.duplicate_count:
            return rows
        pair_indices = np.unique(
            self.point_indices * (self.y.max() + 1) + self.y, return_inverse=True
        )[1]

        def find_earliest_rows(rank: Ints) -> Ints:
            by_rank = np.argsort(rank, kind="stable")
            return by_rank[np.unique(pair_indices[by_rank], return_index=True)[1]]

        numberings = [
            self._compute_ranks(name) for name in self.columns if name not in self.input_names
        ]
        rank = min(
            [np.arange(len(pair_indices)), *numberings],
            key=lambda candidate: candidate[find_earliest_rows(candidate)].max(),
        )
        original = find_earliest_rows(rank)
        return np.where(rank[rows] > rank[original].max(), original[pair_indices[rows]], rows)

    def _compute_ranks(self, name: str) -> Ints:
        """Return each row's rank, from 0, in column `name`, where "row9" precedes "row10"."""
        column = self.columns[name]
        keys = pd.Series(column.values)
        if column.kind == "text":
            keys = (
                to_trimmed_strings(self.cells[name])
                .to_pandas()
                .str.zfill(_ID_PADDING_WIDTH)
                .mask(column.missing)
            )
        return keys.rank(method="first", na_option="bottom").to_numpy(np.int64) - 1

    @cached_property
    def deciding_columns(self) -> list[str]:
        """A minimal set of columns that determines each point's majority class.

        Empty if they do so only by distinguishing nearly all points, as any measurement does.
        """
        majority, required = self.class_counts.argmax(axis=1), list(self.input_names)
        for name in self.input_names:
            others = [other for other in required if other != name]
            if self.count_combinations(others, majority) == self.count_combinations(others):
                required = others
        is_informative = len(required) == len(self.input_names) or 3 * self.count_combinations(
            required
        ) <= 2 * len(majority)
        return required if is_informative else []

    def count_combinations(self, names: list[str], *extra_columns: Ints) -> int:
        """Count the distinct value tuples of columns `names` and `extra_columns` on the points."""
        columns = [*(self.value_codes[name] for name in names), *extra_columns]
        return len(group_rows(np.column_stack(columns))[0]) if columns else 1

    @cached_property
    def value_codes(self) -> dict[str, Ints]:
        """For each input column, an integer code of each point's value, shaped (points,)."""
        values = {name: self.columns[name].values[self.first_rows] for name in self.input_names}
        return {name: np.unique(column, return_inverse=True)[1] for name, column in values.items()}

    def describe_insufficient_points(self) -> str:
        """Return a message that the points are too few, and whether they determine the label."""
        summary = (
            f"The {len(self.y):,} rows hold only "
            f"{format_count(len(self.first_rows), 'distinct row')}"
        )
        names = format_list([repr(name) for name in self.deciding_columns])
        best_accuracy = self.class_counts.max(axis=1).sum() / len(self.y)
        if best_accuracy == 1:
            conclusion = (
                f"The columns determine the label{f': it follows from {names}' * bool(names)}."
            )
        else:
            conclusion = (
                f"The columns do not determine the label: "
                f"at best {names or 'they'} can predict it on "
                f"{np.floor(best_accuracy * 1000) / 1000:.1%} of these rows, "
                "where the commonest class has "
                f"{self.class_counts.sum(axis=0).max() / len(self.y):.1%}."
            )
        return f"{summary}, too few to test on or to rule out chance. {conclusion}"


def _is_row_numbering(values: Floats) -> bool:
    """Return whether `values` are distinct integers, as dense as the row numbers of a sample."""
    is_dense = values.max() < values.min() + 10 * len(values)
    return bool(is_dense and not (values % 1).any() and len(np.unique(values)) == len(values))


def _normalize_for_comparison(values: Floats) -> Floats:
    """Replace NaN by a sentinel, and round to float32 if that loses little.

    A duplicate row may have been stored in float32.
    """
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.zeros(len(values))
    with np.errstate(over="ignore", invalid="ignore"):
        filled = np.where(is_finite, values, -2 * np.abs(values[is_finite]).max().clip(1, 1e307))
        as_float32, span = filled.astype(np.float32), np.ptp(values[is_finite])
        should_round = (filled % 1).any() and np.abs(as_float32 - filled).max() < 1e-5 * span
    return as_float32.astype(np.float64) if should_round else filled

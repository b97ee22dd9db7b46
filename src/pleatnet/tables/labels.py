"""Splitting a table into features and class labels, and validating its target column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.messages import Advice, Parameter
from pleatnet.tables import cells
from pleatnet.tables.cells import (
    NA_WORDS,
    Categories,
    emit_table_warning,
    find_categories,
    reject_cells,
)
from pleatnet.tables.limits import check_limit
from pleatnet.tables.names import find_column
from pleatnet.tables.numbers import NUMBER_REGEX
from pleatnet.tables.table import to_table
from pleatnet.utils.arrays import Bools, Ints
from pleatnet.utils.limits import MAX_CLASSES


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a label."""

    features: pd.DataFrame  # Every column but the target and those dropped.
    labels: NDArray[Any]  # (rows,): integers if all are plain integers, else as written.
    lines: Ints  # (rows,): each row's line in the file.
    target: str  # The name of the label column.
    skipped_count: int  # The number of rows without a label.
    all_features: pd.DataFrame  # Every column but the target, including those dropped.

    def differences(self, conflicts: Sequence[Sequence[int]]) -> list[list[str]]:
        """Return, for each group of row indices, the columns of `all_features` that differ."""
        rows = [row for group in conflicts for row in group]
        groups = np.repeat(np.arange(len(conflicts)), [len(group) for group in conflicts])
        varies = cells.find_group_differences(self.all_features.iloc[rows], groups).to_numpy(
            dtype=bool
        )
        return [self.all_features.columns[mask].tolist() for mask in varies]


def labelled(
    table: Any, target: str | int, drop: Iterable[str | int] = (), na_label: bool | None = None
) -> LabelledRows:
    """Split a table into features and labels, skipping the rows that have no label.

    `target` and `drop` select columns by name, or by position from 1; -1 is the last. `na_label`
    says whether NA, N/A and null are classes. By default they are, unless the table indicates that
    they mark missing values.
    """
    frame = to_table(table).frame
    name = find_column(frame.columns, target)
    dropped = {find_column(frame.columns, selector) for selector in drop}
    if name in dropped:
        raise TableError(f"Column {name!r} is the target, so it cannot be dropped too.")
    features, column = frame.drop(columns=[name, *dropped]), frame[name]
    if not features.shape[1]:
        hint = t"If its cells were not split, set {Parameter('separator')}."
        raise TableError(t"The table has no column besides the target {name!r}. {hint}")
    categories = find_categories(column, cells.BLANK_TEXT)
    if na_label is None and _is_na_missing_marker(categories, features):
        remedy = Advice(t"pass {Parameter('na_label', True)}", otherwise="rename it in the table")
        emit_table_warning(t"NA in {name!r} was read as no label. If it is a class, {remedy}.")
        na_label = False
    if na_label is False:
        categories = find_categories(column)
    if not categories.keys:
        raise TableError(
            t"The target {name!r} is empty in every row. Choose another {Parameter('target')}."
        )
    if column.dtype.name != "category":
        _reject_continuous_target(name, categories)
    if column.dtype.name == "category" or categories.is_case_sensitive:
        categories = find_categories(column.mask(categories.codes < 0), verbatim=True)
    check_limit(len(categories.keys), MAX_CLASSES, f"classes in {name!r}", "Merge the rare ones.")
    if pairs := [f"{a!r} as {b!r}" for a, b in categories.merged if a.split() != b.split()]:
        remedy = Advice(
            t"{Parameter('text', [name])} keeps them distinct",
            otherwise="If they are different classes, rename one",
        )
        emit_table_warning(t"In {name!r}, read {format_list(pairs, max_items=4)}. {remedy}.")
    has_label = categories.codes >= 0
    features = features if has_label.all() else features[has_label]
    labels = _build_class_labels(categories, column)[categories.codes[has_label]]
    all_features = frame.drop(columns=name)[has_label] if dropped else features
    return LabelledRows(
        features, labels, features.index.to_numpy(), name, int((~has_label).sum()), all_features
    )


def parse_known_labels(column: pd.Series, classes: Sequence[Any]) -> tuple[NDArray[Any], Bools]:
    """Parse `column` as a model's `classes`. Raises TableError for any other label.

    Returns the labels of the rows that have one, and the mask of those rows, shaped (rows,).
    """
    names = [str(label) for label in classes]
    class_indices = find_categories(column, verbatim=True).find_indices(names)
    class_list = format_list([repr(name) for name in names])
    reject_cells(
        column, class_indices == cells.UNSEEN, f"is not one of the model's classes: {class_list}."
    )
    return np.asarray(classes)[class_indices[class_indices >= 0].astype(int)], class_indices >= 0


def _is_integer(text: str) -> bool:
    """Whether the text is what Python writes for an integer that fits in 64 bits."""
    return len(text) < 19 and text.removeprefix("-").isdecimal() and str(int(text)) == text


def _is_na_missing_marker(categories: Categories, features: pd.DataFrame) -> bool:
    """Return whether NA in the target, whose values are `categories`, marks a missing label.

    It does if there are at least two other classes, and either those are all integers or booleans,
    or NA is the rarest value and also occurs in `features`.
    """
    is_na = np.isin(categories.keys, list(NA_WORDS))
    others = [key for key in categories.keys if key not in NA_WORDS]
    if len(others) < 2 or not is_na.any():
        return False
    if all(_is_integer(key) or key in cells.BOOLEANS for key in others):
        return True
    is_rarest = categories.counts[is_na].sum() < categories.counts[~is_na].min()
    sample = features.iloc[:1000, :100].to_numpy(dtype=object).ravel()
    return bool(is_rarest) and any(
        isinstance(cell, str) and cell.strip().lower() in NA_WORDS for cell in sample
    )


def _reject_continuous_target(name: str, categories: Categories) -> None:
    """Raise TableError if the target `name` looks like a measurement or an identifier."""
    counts, n_classes = categories.counts, len(categories.keys)
    description, mostly_distinct = "continuous", 2 * n_classes > counts.sum()
    if not all(
        (number := NUMBER_REGEX.fullmatch(key)) and not number["word"] for key in categories.keys
    ):
        description, is_rejected = "like an identifier", mostly_distinct and n_classes > 20
    elif all(key.lstrip("+-").isdecimal() for key in categories.keys):
        has_rare_values = counts.min() < max(3, counts.max() / 10)
        is_rejected = (n_classes > 20 and has_rare_values) or (n_classes > 10 and mostly_distinct)
    else:
        is_rejected = n_classes > 10 or (n_classes > 3 and mostly_distinct)
    if is_rejected:
        advice = Advice(t", or if each is a class, say so with {Parameter('text', [name])}")
        raise TableError(
            t"The target {name!r} looks {description}: it has {n_classes:,} different values in "
            t"{counts.sum():,} rows, and pleatnet predicts classes. "
            t"Choose another {Parameter('target')}, or group the values first{advice}."
        )


def _build_class_labels(categories: Categories, column: pd.Series) -> NDArray[Any]:
    """Return the label of each category: all booleans, all integers, or else all strings."""
    if column.dtype.kind == "b":
        return np.array([key == "true" for key in categories.keys])
    texts = categories.keys if column.dtype.kind == "f" else categories.spellings
    return np.array([*map(int, texts)] if all(map(_is_integer, texts)) else categories.spellings)

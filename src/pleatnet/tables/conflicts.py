"""Equal rows with different labels, and the errors that they force."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PrecisionError
from pleatnet.tables.duplicates import find_mixed_label_groups, group_close_rows
from pleatnet.utils.arrays import Floats, Precision

_MAX_EXACT_INTEGER = 2.0**53  # Above it, float64 does not represent every integer.


class Conflicts(NamedTuple):
    """The groups of equal rows that have different labels."""

    # The row indices of each group.
    groups: list[list[int]]
    # The groups whose rows differ by rounding noise.
    rounded_groups: list[list[int]]
    # The fewest errors that any classifier makes on the groups.
    forced_error_count: int


def find_conflicts(X: Floats, labels: NDArray, precision: Precision = "float64") -> Conflicts:
    """Find rows of `X` (rows, columns) that are equal up to rounding but differ in `labels`."""
    groups = find_mixed_label_groups(group_close_rows(X, precision)[1], labels)
    rounded_groups = [rows for rows in groups if (X[rows] != X[rows[0]]).any()]
    return Conflicts(groups, rounded_groups, count_forced_errors(groups, labels))


def count_forced_errors(groups: list[list[int]], labels: NDArray) -> int:
    """Return the fewest errors of a classifier that predicts one label per group of row indices."""
    return sum(len(rows) - max(Counter(labels[rows].tolist()).values()) for rows in groups)


def reject_merged_integers(original: Any, matrix: Floats, groups: list[list[int]]) -> None:
    """Raise PrecisionError if a group's rows differ in `original` but not in its floats, `matrix`.

    Both tables are shaped (rows, columns), and `groups` holds row indices.
    """
    if not groups:
        return
    rows = np.concatenate(groups)
    group = np.repeat(np.arange(len(groups)), [len(members) for members in groups])
    first_in_group = np.searchsorted(group, group)
    for column in np.flatnonzero((np.abs(matrix[rows]) >= _MAX_EXACT_INTEGER).any(axis=0)).tolist():
        cells = _get_original_column(original, column)[rows]
        is_merged = (cells != cells[first_in_group]) & (
            np.abs(matrix[rows, column]) >= _MAX_EXACT_INTEGER
        )
        if is_merged.any():
            name = getattr(original, "columns", range(matrix.shape[1]))[column]
            raise PrecisionError(
                np.sort(rows[np.isin(group, group[is_merged])]),
                f"have different labels, but differ in column {name!r} only by digits that "
                "float64 cannot hold; subtract the column's minimum, or encode it as text.",
            )


def _get_original_column(table: Any, column: int) -> NDArray:
    """Return one column in its original dtype, which converting the entire table would lose."""
    if hasattr(table, "iloc"):
        return np.asarray(table.iloc[:, column])
    if hasattr(table, "columns"):
        return np.asarray(table[:, column] if hasattr(table, "to_series") else table[column])
    return np.asarray(table, None if isinstance(table, np.ndarray) else object)[:, column]

"""Grouping identical rows by hashing, in an order that is independent of the row order."""

import numpy as np

from pleatnet.tables.rounding_noise import denoise_columns
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision
from pleatnet.utils.jit import internal_kernel, nonallocating_kernel
from pleatnet.utils.sorting import sort_with_order


def group_rows(X: Floats) -> tuple[Ints, Ints]:
    """Group the identical rows of `X` (rows, columns); 0.0 equals -0.0.

    Returns the index of one row per group, shaped (groups,), and each row's group, shaped (rows,).
    The groups are ordered by a hash of their values, so any permutation of the rows gives the same
    sequence, and a prefix of it is an unbiased sample. A hash collision is detected and retried.
    """
    bits = np.ascontiguousarray(X, dtype=np.float64).view(np.uint64)
    for seed in range(1, 64):
        keys = np.empty(len(bits), np.uint64)
        _hash_rows(bits, np.uint64(seed), keys)
        keys, order = sort_with_order(keys)
        is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
        repeats = np.flatnonzero(~is_first)
        if not len(repeats) or _are_rows_equal(bits, order[repeats], order[repeats - 1]):
            representatives, group = order[is_first], np.empty_like(order)
            group[order] = np.cumsum(is_first) - 1
            return representatives, group
    raise AssertionError("every hash seed collided")


def group_close_rows(X: Floats, precision: Precision = "float64") -> tuple[Ints, Ints]:
    """Like `group_rows`, but rows that differ only by rounding noise are in one group."""
    representatives, group = group_rows(X)
    if not (columns := denoise_columns(X, precision)):
        return representatives, group
    distinct = X[representatives].astype(np.float64, copy=False)
    for column, values in columns.items():
        distinct[:, column] = values[representatives]
    # A column of nothing but noise must not even change the order of the rows.
    constant = [column for column, values in columns.items() if (values == values[0]).all()]
    _, merged = group_rows(np.delete(distinct, constant, axis=1))
    return representatives[np.unique(merged, return_index=True)[1]], merged[group]


def find_mixed_label_groups(group: Ints, labels: Ints | Bools) -> list[list[int]]:
    """Return the row indices of each group that has several labels. Both arrays are (rows,)."""
    one_label = np.empty(len(group), labels.dtype)
    one_label[group] = labels
    rows = np.flatnonzero(np.isin(group, group[one_label[group] != labels]))
    members: dict[int, list[int]] = {}
    for row, key in zip(rows.tolist(), group[rows].tolist(), strict=True):
        members.setdefault(key, []).append(row)
    return list(members.values())


@internal_kernel
def _normalize_zero(bits: np.uint64) -> np.uint64:
    """Map the bits of -0.0 to those of 0.0."""
    return bits if bits << np.uint64(1) else np.uint64(0)


@nonallocating_kernel
def _hash_rows(bits: Ints, seed: np.uint64, keys: Ints) -> None:
    """Write a hash of each row of the uint64 matrix `bits` to `keys`, shaped (rows,)."""
    for row in range(len(bits)):
        key = seed
        for column in range(bits.shape[1]):
            key ^= _normalize_zero(bits[row, column])
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ (key >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        keys[row] = key


@nonallocating_kernel
def _are_rows_equal(bits: Ints, rows: Ints, other_rows: Ints) -> bool:
    """Return whether row `rows[i]` of `bits` equals row `other_rows[i]` for every i."""
    for pair in range(len(rows)):
        for column in range(bits.shape[1]):
            left, right = bits[rows[pair], column], bits[other_rows[pair], column]
            if _normalize_zero(left) != _normalize_zero(right):
                return False
    return True

"""Stratified samples of rows and points, which retain rare classes."""

from typing import NamedTuple, Self

import numpy as np

from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.utils.arrays import Floats, Ints

# This many duplicates may be an artefact of how the table was assembled.
_MAX_INCIDENTAL_COPIES = 4
# The maximum number of distinct values in a categorical or ordinal column.
_MAX_DISCRETE_LEVELS = 32


def _select_stratified_rows(codes: Ints, max_rows: int, balanced_fraction: float = 1.0) -> Ints:
    """Return at most `max_rows` ascending indices into `codes`, the classes of shuffled rows.

    `balanced_fraction` of the sample is allocated to the classes round-robin, and the remainder to
    the earliest rows.
    """
    if len(codes) <= max_rows:
        return np.arange(len(codes))
    members = [np.flatnonzero(codes == code)[:max_rows] for code in np.unique(codes)]
    rank_in_class = np.concatenate([np.arange(len(rows)) for rows in members])
    round_robin = np.concatenate(members)[np.argsort(rank_in_class, kind="stable")]
    reserved = round_robin[: min(max_rows, max(int(balanced_fraction * max_rows), len(members)))]
    return np.union1d(
        reserved, np.setdiff1d(np.arange(max_rows), reserved)[: max_rows - len(reserved)]
    )


def sample_stratified_rows(
    codes: Ints, max_rows: int, rng: np.random.Generator, balanced_fraction: float = 1.0
) -> Ints:
    """Return at most `max_rows` random indices into the rows' class `codes`, in random order.

    `balanced_fraction` of the sample is allocated to the classes round-robin.
    """
    order = rng.permutation(len(codes))
    return order[_select_stratified_rows(codes[order], max_rows, balanced_fraction)]


class PointSample(NamedTuple):
    """A weighted sample of a table's points. Duplicate rows add to their point's weight."""

    indices: Ints  # Ascending indices into the table's points.
    class_fractions: Floats  # Of each point's weight, shaped (points, classes).
    weight: Floats  # With a mean of 1.
    represented_counts: Floats  # How many of the table's points each sampled point represents.
    # From 0 to 1: how far a point's class fractions may serve as its probabilities. It is above 0
    # only where a few discrete columns repeat, and implies nothing about any other point.
    recurrence: Floats

    @classmethod
    def from_rows(cls, rows: DistinctRows, candidates: Ints, max_points: int) -> Self:
        """Sample up to `max_points`, or 4 per class if greater, of the indices `candidates`."""
        n_classes = max(2, rows.codes.max() + 1)
        indices = np.sort(
            candidates[
                _select_stratified_rows(rows.majority[candidates], max(max_points, 4 * n_classes))
            ]
        )
        sample_index = np.full(len(rows.representatives), len(indices))
        sample_index[indices] = np.arange(len(indices))
        cells = sample_index[rows.point_indices] * n_classes + rows.codes
        masses = np.bincount(cells, rows.weights, (len(indices) + 1) * n_classes)
        masses = masses.reshape(-1, n_classes)[:-1]
        mass, label = masses.sum(axis=1), rows.majority[indices]
        represented_counts = (
            np.bincount(rows.majority[candidates])[label] / np.bincount(label)[label]
        )
        weight = mass * represented_counts
        recurrence = 1 - _MAX_INCIDENTAL_COPIES / np.minimum(mass, np.median(mass)).clip(
            _MAX_INCIDENTAL_COPIES
        )
        if recurrence.any() and not _has_few_combinations(rows.X[rows.representatives[indices]]):
            recurrence[:] = 0
        return cls(
            indices, masses / mass[:, None], weight / weight.mean(), represented_counts, recurrence
        )


def _has_few_combinations(X: Floats) -> bool:
    """Whether all columns are discrete, with at most ``len(X) ** 2`` combinations of values."""
    levels = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    return bool(levels.max() <= _MAX_DISCRETE_LEVELS and np.log(levels).sum() <= 2 * np.log(len(X)))

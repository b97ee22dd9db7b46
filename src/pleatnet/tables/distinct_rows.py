"""The training rows as distinct points in a fixed order, with conflicts resolved by majority."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from pleatnet.tables.duplicates import group_close_rows
from pleatnet.tables.integer_ranges import is_integer_valued
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision

# Integer weights with a larger mean are sizes, such as a survey's, and not repeat counts. Treated
# as repeat counts, they would make every exception look like strong evidence of a real run.
_MAX_MEAN_REPEAT_COUNT = 16
_WEIGHT_QUANTUM = 2.0**-20  # Its multiples sum exactly, in any row order.
_MAX_SAMPLE_VALUES, _MIN_SAMPLE_ROWS = 1 << 21, 256


@dataclass(frozen=True)
class DistinctRows:
    """A table and its points: the rows that are distinct beyond rounding noise."""

    X: Floats  # (rows, columns)
    codes: Ints  # (rows,): the class index.
    weights: Floats  # (rows,): in units of rows, quantised so that sums are exact.
    representatives: Ints  # (points,): the index of one row of each point.
    point_indices: Ints  # (rows,): the point of each row.
    majority: Ints  # (points,): the class with the most weight; the lowest index on a tie.
    majority_weights: Floats  # (points,): the weight of the rows that have that class.
    is_tied: Bools  # (points,): whether another class has exactly the same weight.
    dtype: Precision  # The type to which a net casts the rows.

    @classmethod
    def from_rows(
        cls, X: Floats, codes: Ints, weights: Floats | None = None, precision: Precision = "float64"
    ) -> DistinctRows:
        """Group the rows of `X` (rows, columns), and find each point's majority class.

        `codes` holds class indices, and `weights` default to 1. Both are shaped (rows,).
        """
        raw_weights = np.ones(len(X)) if weights is None else weights
        weights = _normalize_weights(raw_weights)
        representatives, point_indices = group_close_rows(X, precision)
        if len(representatives) == len(X):
            majority, is_tied = codes.take(representatives), np.zeros(len(X), bool)
            majority_weights = weights.take(representatives)
        else:
            majority, is_tied = _find_majority_classes(point_indices, codes, raw_weights)
            majority_weights = 1.0 * np.bincount(
                point_indices, weights * (codes == majority[point_indices])
            )
        return cls(
            X,
            codes,
            weights,
            representatives,
            point_indices,
            majority,
            majority_weights,
            is_tied,
            precision,
        )

    @property
    def points(self) -> Floats:
        """A new array of the points' values, shaped (points, columns)."""
        return self.X[self.representatives]

    def sample_rows(self, max_count: int) -> Ints:
        """Return row indices of up to `max_count` pseudorandom points; fewer if `X` is wide."""
        return self.representatives[
            : min(max_count, max(_MAX_SAMPLE_VALUES // self.X.shape[1], _MIN_SAMPLE_ROWS))
        ]

    @cached_property
    def is_outvoted(self) -> Bools:
        """The mask, shaped (rows,), of rows whose class is not their point's majority."""
        all_distinct = len(self.representatives) == len(self.point_indices)
        return (
            np.zeros(len(self.point_indices), bool)
            if all_distinct
            else self.majority[self.point_indices] != self.codes
        )

    @property
    def forced_error_count(self) -> int:
        """The number of outvoted rows. No classifier's errors weigh less than these rows do."""
        return int(np.count_nonzero(self.is_outvoted))

    @cached_property
    def inputs(self) -> Floats:
        """`X` cast to `dtype`, as a net receives it."""
        with np.errstate(over="ignore"):
            return self.X.astype(self.dtype, copy=False)

    def compute_point_bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Reduce bounds shaped (rows, ...) to bounds (points, ...) enclosing a point's rows."""
        point_low, point_high = (
            low.take(self.representatives, axis=0),
            high.take(self.representatives, axis=0),
        )
        if len(self.representatives) < len(self.point_indices):
            np.minimum.at(point_low, self.point_indices, low)
            np.maximum.at(point_high, self.point_indices, high)
        return point_low, point_high

    def compute_error_budget(self, tolerance: float, n_nets: int = 1) -> float:
        """Return the weight, in rows, that each of `n_nets` may misclassify.

        `tolerance` is the fraction of the total weight that all the nets together may misclassify.
        """
        budget = tolerance * float(self.weights.sum()) / n_nets
        # The slack keeps 0.29 * 100 from rounding down to 28.
        return int(budget + 1e-9) if is_integer_valued(self.weights) else budget


def _normalize_weights(weights: Floats) -> Floats:
    """Keep small integer weights as repeat counts; scale others to a mean of 1, and quantise."""
    if is_integer_valued(weights) and (weights / _MAX_MEAN_REPEAT_COUNT).sum() <= len(weights):
        return weights
    relative = weights / weights.max()
    return (
        np.maximum(np.rint(relative / np.sort(relative).mean() / _WEIGHT_QUANTUM), 1)
        * _WEIGHT_QUANTUM
    )


def _find_majority_classes(point_indices: Ints, codes: Ints, weights: Floats) -> tuple[Ints, Bools]:
    """Return each point's class with the largest exact sum of weights, and the mask of ties.

    The arguments are shaped (rows,), and the results (points,).
    """
    n_classes = int(codes.max()) + 1
    # A pair is a (point, class) combination that occurs.
    pairs, pair_indices = np.unique(point_indices * n_classes + codes, return_inverse=True)
    pair_points, sums = pairs // n_classes, np.bincount(pair_indices, weights)
    starts = np.flatnonzero(np.diff(pair_points, prepend=-1))
    is_exact = is_integer_valued(weights) and sums.max() < 2**53
    slack = 0 if is_exact else len(point_indices) * np.finfo(float).eps
    is_best = sums >= np.maximum.reduceat(sums, starts)[pair_points] * (1 - slack)
    is_near_tie = is_best & (np.bincount(pair_points, is_best) > 1)[pair_points]
    # Rounded sums cannot decide near ties, so their weights are added as fractions.
    if slack and is_near_tie.any():
        totals = np.zeros(len(pairs), object)
        rows = is_near_tie[pair_indices]
        np.add.at(totals, pair_indices[rows], np.array([*map(Fraction, weights[rows].tolist())]))
        is_best &= totals == np.maximum.reduceat(totals, starts)[pair_points]
    first = np.unique(pair_points[is_best], return_index=True)[1]
    return pairs[is_best][first] % n_classes, np.bincount(pair_points, is_best) > 1

"""The well-scaled coordinates in which the search works."""

from dataclasses import dataclass, replace

import numpy as np

from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.rounding_noise import find_varying_columns
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision, copy_transposed

MAX_SEARCH_POINTS = 100_000
_MEDIAN_SAMPLE_SIZE = 4096
# A value this many typical distances from its column's median is an outlier.
_OUTLIER_DISTANCE = 1e6
_MAX_OUTLIER_FRACTION = 0.1  # If more points qualify, none is treated as an outlier.
_MAX_WHITENED_COLUMNS = 512  # Above it, the covariance matrix would dominate the cost.
# Scaling up a direction of very low variance makes large weights that cancel in the net.
_RIDGE: dict[Precision, float] = {"float64": 1e-8, "float32": 1e-2}


@dataclass(frozen=True)
class SearchSpace:
    """A table's points in coordinates ``(rows[:, columns] - centre) / scale @ rotation``.

    A very large table is sampled. Extreme outliers are excluded, so that one extreme value does not
    affect the search.
    """

    rows: Floats  # Shaped (points, table columns), in the table's units.
    points: Floats  # Shaped (points, inputs), and column-major for the annealer.
    indices: Ints  # Of these points, among the table's points.
    outliers: Ints  # Likewise, of the excluded outliers.
    columns: Ints  # Indices of the columns that vary.
    centre: Floats
    scale: Floats
    rotation: Floats | None  # Shaped (columns, inputs); None unless whitened.
    precision: Precision

    @classmethod
    def from_rows(
        cls, table: DistinctRows, precision: Precision, max_points: int | None = MAX_SEARCH_POINTS
    ) -> SearchSpace:
        """Give each varying column mean 0 and variance 1, on at most `max_points` points."""
        is_outlier = _find_outliers(table)
        indices = np.flatnonzero(~is_outlier)[:max_points]
        rows = table.X[table.representatives[indices]]
        columns = find_varying_columns(table.X, precision)
        points = copy_transposed(rows, columns).T
        low, high = points.min(axis=0), points.max(axis=0)
        # Scale first, by an exact power of two, so that no square overflows or underflows.
        magnitude = np.ldexp(0.5, np.frexp(np.maximum(high, -low))[1])
        points /= magnitude
        constant = low == high
        mean = np.where(constant, points[0], points.mean(axis=0))
        points -= mean
        deviation = np.sqrt(np.einsum("ij,ij->j", points, points) / len(points))
        deviation[constant] = 1
        points /= deviation
        centre, scale, outliers = (
            mean * magnitude,
            deviation * magnitude,
            np.flatnonzero(is_outlier),
        )
        return cls(rows, points, indices, outliers, columns, centre, scale, None, precision)

    def whiten_points(self) -> SearchSpace:
        """Return a decorrelated space, without the directions of zero variance."""
        if not 1 < self.points.shape[1] <= _MAX_WHITENED_COLUMNS:
            return self
        variances, axes = np.linalg.eigh(self.points.T @ self.points / len(self.points))
        varies = variances > 1e-12
        rotation = axes[:, varies] / np.sqrt(variances[varies] + _RIDGE[self.precision])
        return replace(self, points=(rotation.T @ self.points.T).T, rotation=rotation)

    def transform_rows(self, rows: Floats) -> Floats:
        """Return `rows`, shaped (rows, table columns), in this space's coordinates."""
        points = rows.take(self.columns, axis=1).astype(np.float64, copy=False)
        points -= self.centre
        points /= self.scale
        if not np.isfinite(points.sum()):
            np.nan_to_num(points, copy=False)
        return points if self.rotation is None else points @ self.rotation

    def whiten_front(self, front: Front) -> Front:
        """Convert `front` from the standardised coordinates to this space's."""
        if self.rotation is None:
            return front
        (weights, bias), *rest = front.unpack_layers()
        return Front.from_layers(
            [(weights @ self.rotation / (self.rotation**2).sum(axis=0), bias), *rest]
        )

    def unwhiten_front(self, front: Front) -> Front:
        """Convert `front` from this space's coordinates to the standardised ones."""
        (weights, bias), *rest = front.unpack_layers()
        return (
            front
            if self.rotation is None
            else Front.from_layers([(weights @ self.rotation.T, bias), *rest])
        )

    def build_network(self, front: Front) -> Network:
        """Convert `front` to a `Network` with the same outputs on the table's own columns."""
        (weights, bias), *rest = self.unwhiten_front(front).unpack_layers()
        weights /= self.scale
        table_weights = np.zeros((len(bias), self.rows.shape[1]))
        table_weights[:, self.columns] = weights
        *hidden, output = [(table_weights, bias - weights @ self.centre), *rest]
        return Network(hidden, output, self.precision)


def _find_outliers(table: DistinctRows) -> Bools:
    """Return a mask of the few points whose extreme values would dominate a column's variance."""
    sample = table.X[table.sample_rows(_MEDIAN_SAMPLE_SIZE)]
    median = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = np.sort(np.abs(sample - median), axis=0)
    # The lower median of the distances that are not zero, which suits sparse columns too.
    zeros = (distances == 0).sum(axis=0)
    typical = distances[(zeros + len(sample) - 1) // 2, np.arange(len(median))]
    limit = np.where(typical > 0, _OUTLIER_DISTANCE * typical, np.inf)
    is_extreme = (median - limit > table.X) | (median + limit < table.X)
    is_outlier = np.take(is_extreme.any(axis=1), table.representatives)
    return is_outlier & (is_outlier.sum() <= max(1, _MAX_OUTLIER_FRACTION * len(is_outlier)))

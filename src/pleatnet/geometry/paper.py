"""The paper's terms: alternative points, injective projections, the clamp and the fold."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.errors import PleatnetError, PrecisionError
from pleatnet.geometry.coordinates import compute_median_magnitudes
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.duplicates import find_mixed_label_groups, group_rows
from pleatnet.utils.arrays import Floats, Ints, Layer, Precision

_MAX_PROJECTION_ATTEMPTS = 32


def is_label_preserving(points: ArrayLike, labels: ArrayLike) -> bool:
    """Whether no two rows with different labels share a point (Definition 2.2).

    `points` is a map's image of the rows, shaped (rows,) or (rows, dimensions).
    """
    values, label_array = _validate_labelled_points(points, labels)
    return not find_mixed_label_groups(group_rows(values)[1], label_array)


def alternative_points(scores: ArrayLike, labels: ArrayLike) -> Ints:
    """Return the indices of the rows at which the label changes, in order of ascending score.

    `scores` and `labels` have shape (rows,). Changes in both directions count, as in the example to
    Definition 2.3. Raises PrecisionError if rows with different labels have the same score.

    >>> alternative_points([3, 1, 2], ["a", "a", "b"]).tolist()
    [2, 0]
    """
    values, label_array = _validate_labelled_points(scores, labels)
    if values.shape[1] != 1:
        raise PleatnetError(
            f"`scores` must have one value per row, got {values.shape[1]:,}. "
            "Project the points onto a line first."
        )
    if conflicting_groups := find_mixed_label_groups(group_rows(values)[1], label_array):
        raise PrecisionError(
            np.sort(np.concatenate(conflicting_groups)),
            "have different labels but the same score; use a label-preserving projection.",
        )
    order = np.argsort(values[:, 0], kind="stable")
    return order[1:][label_array[order[1:]] != label_array[order[:-1]]]


def alternations(scores: ArrayLike, labels: ArrayLike) -> int:
    """Return the number of alternative points: the paper's alternative number, h."""
    return len(alternative_points(scores, labels))


def injective_projection(
    X: ArrayLike, random_state: int | np.random.RandomState | None = 0
) -> Floats:
    """Return a unit vector v for which ``X @ v`` differs on all distinct rows (Theorem 3.1).

    Almost every direction is injective in exact arithmetic, but not in floating point, so each draw
    is checked. Columns are scaled by their spread, so that a small one is not lost to rounding.
    Raises PrecisionError if no draw is injective.
    """
    from sklearn.utils import check_random_state

    rows = _validate_points(X)
    representatives, _ = group_rows(rows)
    distinct = rows[representatives]
    rng = check_random_state(random_state)
    for _ in range(_MAX_PROJECTION_ATTEMPTS):
        direction = draw_random_direction(distinct, rng)
        scores = distinct @ direction
        order = np.argsort(scores)
        tied = np.flatnonzero(np.diff(scores[order]) == 0)
        if not len(tied):
            return direction
    raise PrecisionError(
        np.unique(representatives[order[np.append(tied, tied + 1)]]),
        "are too close for any projection to keep apart in float64; round or merge them.",
    )


def draw_random_direction(X: Floats, rng: np.random.RandomState) -> Floats:
    """Return a random unit vector, with each column of `X` weighted inversely to its spread."""
    spread = compute_median_magnitudes(X - np.median(X, axis=0))
    if np.isinf(spread).all():
        spread[:] = 1
    direction = rng.standard_normal(X.shape[1]) * (spread.min() / spread)
    return direction / np.linalg.norm(direction)


def clamp(at: float, readout: ArrayLike = (1.0,)) -> Layer:
    """Return the layer whose two units are both relu(s - at), for s = ``x @ readout``.

    Everything left of `at` lands on the origin, and the rest on the diagonal (Lemma 4.1).
    """
    return np.outer([1.0, 1.0], np.asarray(readout)), np.array([-at, -at], float)


def fold(at: float, readout: ArrayLike = (1.0,)) -> Layer:
    """Return the layer with units relu(s - at) and relu(at - s), for s = ``x @ readout``.

    Their sum is the distance from `at`: the line is folded there (Proposition 4.1).
    """
    return np.outer([1.0, -1.0], np.asarray(readout)), np.array([-at, at], float)


def build_distinct_rows(
    X: ArrayLike, y: ArrayLike, precision: Precision = "float64"
) -> DistinctRows:
    """Validate `X` and `y` (one or two labels), and group equal rows. Class 1 is the greater."""
    values, label_array = _validate_labelled_points(X, y)
    if any(label is None or label != label for label in label_array.tolist()):
        raise PleatnetError("`y` has missing labels (None or NaN). Remove those rows.")
    classes, codes = np.unique(label_array, return_inverse=True)
    if len(classes) > 2:
        raise PleatnetError(
            f"`y` must have at most two labels, got {len(classes):,}. "
            "Compare one label against all others."
        )
    is_large = np.abs(values) >= 2**53
    if (
        is_large.any()
        and (np.asarray(X, object).reshape(values.shape)[is_large] != values[is_large]).any()
    ):
        raise PleatnetError(
            "`X` has values that float64 cannot hold exactly. Subtract each column's minimum."
        )
    return DistinctRows.from_rows(values, codes, None, precision)


def _validate_points(points: ArrayLike) -> Floats:
    """Return `points` as a non-empty, finite float64 array of shape (rows, columns)."""
    values = np.asarray(points, dtype=np.float64)
    if not values.size or values.ndim not in (1, 2):
        raise PleatnetError(
            "Expected a non-empty array of shape (rows,) or (rows, columns), "
            f"got shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise PleatnetError("The points contain NaN or infinity. Remove those rows.")
    return values.reshape(len(values), -1)


def _validate_labelled_points(points: ArrayLike, labels: ArrayLike) -> tuple[Floats, NDArray]:
    """Return `points` with shape (rows, columns) and `labels` with shape (rows,)."""
    values, label_array = _validate_points(points), np.asarray(labels)
    if label_array.shape != (len(values),):
        raise PleatnetError(
            f"Expected {len(values)} labels, one per point, got shape {label_array.shape}."
        )
    return values, label_array

"""Computing each row's box: the radius is reduced only where boxes of different labels overlap."""

import numpy as np
from scipy.spatial import KDTree

from pleatnet.messages import Message, Parameter
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.duplicates import group_rows
from pleatnet.utils.arrays import Floats, Ints, Precision

_SHRINK_FACTOR = 0.9  # Fraction of the size at which two boxes would touch.
_NEIGHBOUR_COUNT = 4
_SEARCH_DISTANCE = 4.0  # In radii. Boxes touch at 2; the rest allows for rounding.


def compute_box_radii(rows: DistinctRows, radius: Floats, precision: Precision) -> Floats:
    """Return radii of shape (rows, columns) at which boxes of different labels are disjoint.

    `radius` is the requested radius, of shape (columns,). Each point is compared with its nearest
    neighbours of other labels in the maximum norm, through one k-d tree for each class. The rows
    of a conflict share the box of its majority label.
    """
    points = rows.points
    has_radius = radius > 0
    with np.errstate(over="ignore"):
        scaled = np.clip(points[:, has_radius] / radius[has_radius], -1e300, 1e300)
    if (
        not has_radius.all()
    ):  # Boxes can meet only if they agree on the columns that have no radius.
        scaled = np.column_stack(
            [scaled, 2 * _SEARCH_DISTANCE * group_rows(points[:, ~has_radius])[1]]
        )
    fractions = np.ones(len(points))
    for code in np.unique(rows.majority):
        members, others = (
            np.flatnonzero(rows.majority == code),
            np.flatnonzero(rows.majority != code),
        )
        neighbours = KDTree(scaled[others]).query(
            scaled[members], _NEIGHBOUR_COUNT, p=np.inf, distance_upper_bound=_SEARCH_DISTANCE
        )[1]
        in_range = neighbours < len(others)
        first, second = members[in_range.nonzero()[0]], others[neighbours[in_range]]
        touching = _compute_touching_fraction(
            points[:, has_radius], first, second, radius[has_radius], precision
        )
        np.minimum.at(fractions, first, np.where(touching <= 1, _SHRINK_FACTOR * touching, 1.0))
    if (fractions == 1).all():
        return np.broadcast_to(radius, rows.X.shape)
    return fractions[rows.point_indices, None] * radius


def format_narrowing_warning(narrowed: list[int]) -> str:
    """Return the warning for the `narrowed` rows. Overlaps are pairs, so there are at least two."""
    return Message(
        t"The boxes of {len(narrowed):,} rows meet a box with another label, so those rows are "
        t"proven on a smaller box. The certificate lists them; "
        t"a smaller {Parameter('radius')} narrows fewer."
    )


def _compute_touching_fraction(
    points: Floats, first: Ints, second: Ints, radius: Floats, precision: Precision
) -> Floats:
    """Return, for each pair of point indices, the fraction of `radius` at which their boxes touch.

    The boxes are enlarged by the rounding error of `precision`. The result has shape (pairs,).
    """
    relative_error = 8 * np.finfo(precision).eps + 64 * np.finfo(np.float64).eps
    rounding = relative_error * (np.abs(points[first]) + np.abs(points[second])) / 2
    gaps = np.abs(points[first] - points[second]) - rounding
    return (gaps / (2 * radius * (1 + relative_error))).max(axis=1, initial=0)

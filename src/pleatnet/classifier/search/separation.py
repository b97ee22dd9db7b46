"""A separating hyperplane, however small its margin, by linear programming on a working set.

The program maximises the minimum margin on the working set. Points that violate its solution are
added, and it is solved again. Programs are limited to `_MAX_PROGRAM_ENTRIES` coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_PROGRAM_ENTRIES = 400_000  # A program of this size takes seconds.
_MIN_MARGIN = 1e-6  # The solver's tolerances hide a smaller margin.
# A range: smaller values are rounding error, and larger ones need no rescaling.
_RESCALED_SINGULAR_VALUES = 1e-15, 1e-4
_MAX_RESCALINGS = 4


class Separation(NamedTuple):
    """A plane, or indices of points whose classes' hulls seem to meet, or neither. Not a proof."""

    plane: Front | None = None
    overlap: Ints | None = None


def find_separating_plane(
    points: Floats, label: Bools, initial_scores: Floats, radius: Floats | None = None
) -> Separation:
    """Separate `points`, shaped (points, columns), starting where `initial_scores` do worst.

    With a `radius`, shaped like `points`, the plane must clear each point's box.

    Where the solver finds no margin, the points in its dual solution may be only nearly coplanar,
    as with two almost equal columns. Their degenerate directions are then rescaled for a retry.
    """
    sign, n_columns = np.where(label, 1.0, -1.0), points.shape[1]
    batch_size = 4 * n_columns + 32
    # The worst points alone can be separated by the opposite plane, so mix in ordinary ones.
    working_set = np.union1d(
        _find_smallest_indices(sign * initial_scores, batch_size // 2),
        np.arange(min(batch_size // 2, len(points))),
    )
    if len(working_set) * n_columns > _MAX_PROGRAM_ENTRIES:
        return Separation()
    constraints = np.column_stack([points, np.ones(len(points))])
    constraints *= sign[:, None]
    basis, lower_bound, rescalings_left = np.eye(n_columns + 1), -1, _MAX_RESCALINGS
    if radius is not None:
        # Each weight is a positive part less a negative one, so a box's worst corner is linear.
        radius = np.pad(radius, [(0, 0), (0, 1)])
        constraints, basis = (
            np.hstack([constraints - radius, -constraints - radius]),
            np.hstack([basis, -basis]),
        )
        lower_bound, rescalings_left = 0, 0
    constraints = _normalise_rows(constraints)
    while len(working_set) * n_columns <= _MAX_PROGRAM_ENTRIES and (
        solution := _maximise_margin(constraints[working_set], lower_bound)
    ):
        normal, margin, duals = solution
        if margin > _MIN_MARGIN:
            margins = constraints @ normal
            worst = _find_smallest_indices(margins, batch_size)
            if not len(added := np.setdiff1d(worst[margins[worst] < margin / 2], working_set)):
                normal = basis @ normal
                normal /= np.abs(normal[:-1]).max() or 1
                return Separation(plane=Front.from_direction(normal[:-1], normal[-1]))
            working_set = np.union1d(working_set, added)
            continue
        support = working_set[duals > 0]
        _, singular_values, axes = np.linalg.svd(constraints[support], full_matrices=False)
        is_degenerate = (_RESCALED_SINGULAR_VALUES[0] * singular_values[0] < singular_values) & (
            singular_values < _RESCALED_SINGULAR_VALUES[1]
        )
        if not is_degenerate.any() or not rescalings_left:
            return Separation(overlap=support)
        rescaling = (
            np.eye(len(basis))
            + axes[is_degenerate].T / singular_values[is_degenerate] @ axes[is_degenerate]
        )
        constraints, basis, rescalings_left = (
            _normalise_rows(constraints @ rescaling),
            basis @ rescaling,
            rescalings_left - 1,
        )
    return Separation()


def _maximise_margin(constraints: Floats, lower_bound: int) -> tuple[Floats, float, Floats] | None:
    """Return the max-margin normal, with entries in [lower_bound, 1], its margin and the duals.

    Each row of `constraints` dotted with the normal is one margin. Return None if the solver fails.
    """
    count, width = constraints.shape
    result = linprog(
        np.append(np.zeros(width), -1),
        np.column_stack([-constraints, np.ones(count)]),
        np.zeros(count),
        bounds=[(lower_bound, 1)] * width + [(None, None)],
    )
    return (result.x[:-1], result.x[-1], -result.ineqlin.marginals) if result.success else None


def _normalise_rows(rows: Floats) -> Floats:
    """Scale each row in place to a maximum absolute value of 1."""
    rows /= np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    return rows


def _find_smallest_indices(values: Floats, count: int) -> Ints:
    return np.argpartition(values, min(count, len(values)) - 1)[:count]

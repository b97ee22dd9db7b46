"""The classification problem that one head must solve."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pleatnet.classifier.problem.boxes import compute_box_radii
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.integer_ranges import is_integer_valued
from pleatnet.utils.arrays import Floats

_UNEVEN_WEIGHT_RATIO = 1.75  # Between the labels' mean point weights.


@dataclass(frozen=True)
class Problem:
    """One class against the rest, with boolean labels; or all classes, with class indices."""

    rows: DistinctRows
    row_labels: NDArray  # Shape (rows,).
    point_labels: NDArray  # Shape (points,): the majority label of each point.
    point_weights: Floats  # Shape (points,): the maximum error weight that another label would add.
    budget: float  # The error weight that the tolerance allows beyond the forced errors.
    n_outputs: int = 1
    radius: Floats | float = 0.0  # Of each row's box: shape (rows, columns), or 0.
    full_radius: Floats | None = None  # Shape (columns,): the radius before any narrowing.

    @cached_property
    def has_uneven_weights(self) -> bool:
        """Whether the weights differ by label, or are not counts of copies."""
        majority_weights = self.rows.majority_weights
        if (majority_weights == 1).all():
            return False
        counts = np.bincount(self.point_labels)
        means = np.bincount(self.point_labels, majority_weights)[counts > 0] / counts[counts > 0]
        return bool(
            not is_integer_valued(majority_weights)
            or means.max() >= _UNEVEN_WEIGHT_RATIO * means.min()
        )

    @cached_property
    def resolved_labels(self) -> NDArray:
        """The label of each row's point, of shape (rows,). It differs only within a conflict."""
        return (
            self.point_labels[self.rows.point_indices]
            if self.rows.forced_error_count
            else self.row_labels
        )

    @property
    def forced_weight(self) -> float:
        """The weight of the rows that this net gets wrong if every point gets its label."""
        return float(self.rows.weights[self.resolved_labels != self.row_labels].sum())

    @property
    def inputs(self) -> Floats:
        """The rows on which to bound a net: cast to its precision, or uncast if they have boxes."""
        return self.rows.inputs if self.full_radius is None else self.rows.X

    @cached_property
    def cast_points(self) -> DistinctRows | None:
        """The points, grouped again after the cast to float32; None in float64."""
        if self.rows.dtype == "float64":
            return None
        points = np.nan_to_num(self.rows.inputs[self.rows.representatives]).astype(np.float64)
        weight = np.maximum(self.point_weights, self.rows.weights.min() / 2)
        return DistinctRows.from_rows(points, self.point_labels.astype(np.intp), weight)


def build_problems(
    rows: DistinctRows, n_classes: int, n_nets: int, tolerance: float, radius: Floats | None = None
) -> list[Problem]:
    """Return a problem for each of `n_nets` heads, which share the `tolerance` equally.

    `n_nets` is 1, or `n_classes` for one class against the rest. `radius` has shape (columns,).
    """
    budget = rows.compute_error_budget(tolerance, n_nets)
    boxes = (0.0, None) if radius is None else (compute_box_radii(rows, radius, rows.dtype), radius)
    if n_classes == 2:
        weight = np.maximum(
            2 * rows.majority_weights - np.bincount(rows.point_indices, rows.weights), 0
        )
        return [Problem(rows, rows.codes == 1, rows.majority == 1, weight, budget, 1, *boxes)]
    if n_nets == 1:
        return [
            Problem(
                rows, rows.codes, rows.majority, rows.majority_weights, budget, n_classes, *boxes
            )
        ]
    return [
        Problem(
            rows,
            rows.codes == code,
            rows.majority == code,
            rows.majority_weights,
            budget,
            1,
            *boxes,
        )
        for code in range(n_classes)
    ]

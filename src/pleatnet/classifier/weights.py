"""Combining sample and class weights, and excluding the rows of weight 0."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.errors import PleatnetError, PrecisionError, format_list
from pleatnet.messages import Parameter
from pleatnet.tables.conflicts import reject_merged_integers
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.duplicates import find_mixed_label_groups
from pleatnet.utils.arrays import Floats, Ints, Precision

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


@dataclass(frozen=True)
class WeightedRows:
    """The indices and weights of the rows whose weight is not 0, out of `n_input_rows`."""

    indices: Ints
    weights: Floats
    n_input_rows: int

    @classmethod
    def from_labels(
        cls, labels: NDArray, sample_weight: ArrayLike | None, class_weight: ClassWeight
    ) -> WeightedRows:
        """Multiply `sample_weight` by the class weights. Raises if every product is 0."""
        weights: Floats = np.ones(len(labels))
        if sample_weight is not None:
            weights = _validate_weights(sample_weight, "sample_weight", len(labels))
        if class_weight is not None:
            weights = weights * _compute_class_factors(class_weight, labels, weights)
        indices = np.flatnonzero(weights)
        if not len(indices):
            raise PleatnetError("Every row's weight is zero; give some rows a positive weight.")
        return cls(indices, weights[indices], len(labels))

    def select_rows(self, values: NDArray) -> NDArray:
        """Return the entries of `values`, along axis 0, whose weight is not 0."""
        return values if len(self.indices) == self.n_input_rows else values[self.indices]

    def group_distinct_rows(
        self, original_input: Any, matrix: Floats, codes: Ints, precision: Precision
    ) -> DistinctRows:
        """Group the selected rows into points. `matrix` is `original_input` converted to floats.

        Raises PrecisionError if a conflict exists only because that conversion rounded integers.
        """
        rows = DistinctRows.from_rows(
            self.select_rows(matrix), self.select_rows(codes), self.weights, precision
        )
        if rows.forced_error_count:
            conflicts = self.restore_indices(
                find_mixed_label_groups(rows.point_indices, rows.codes)
            )
            reject_merged_integers(original_input, matrix, conflicts)
        return rows

    def restore_indices(self, record: Any) -> Any:
        """Convert indices among the selected rows to indices in the caller's table.

        `record` is an index, a nested list, or a dataclass, of which only list fields change.
        """
        if len(self.indices) == self.n_input_rows:
            return record
        if isinstance(record, list):
            return [self.restore_indices(item) for item in record]
        if is_dataclass(record) and not isinstance(record, type):
            values = {field.name: getattr(record, field.name) for field in fields(record)}
            lists = {name: value for name, value in values.items() if isinstance(value, list)}
            return replace(
                record, **{name: self.restore_indices(rows) for name, rows in lists.items()}
            )
        return int(self.indices[record]) if isinstance(record, int) else record

    @contextmanager
    def restore_error_indices(self) -> Iterator[None]:
        """Apply `restore_indices` to the rows of a PrecisionError raised in the context."""
        try:
            yield
        except PrecisionError as error:
            raise PrecisionError(self.restore_indices(error.rows), error.reason) from None


def check_class_weight(class_weight: ClassWeight, labels: NDArray) -> None:
    """Raise if `class_weight` names an absent class and also omits a present one.

    An absent class alone is allowed, because a cross-validation fold may lack it.
    """
    if isinstance(class_weight, Mapping):
        present = np.unique(labels).tolist()
        unknown_labels = [repr(label) for label in class_weight if label not in present]
        if unknown_labels and any(label not in class_weight for label in present):
            raise PleatnetError(
                t"{Parameter('class_weight')} names {format_list(unknown_labels)}, "
                t"but the classes are "
                t"{format_list([repr(label) for label in present])}."
            )


def _compute_class_factors(class_weight: ClassWeight, labels: NDArray, weights: Floats) -> Floats:
    """Return the class weight of each row, of shape (rows,). `weights` are the sample weights."""
    classes, codes = np.unique(labels, return_inverse=True)
    if isinstance(class_weight, Mapping):
        factors = [class_weight.get(label, 1) for label in classes.tolist()]
        return _validate_weights(factors, "class_weight", len(classes))[codes]
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise PleatnetError(
            t"{Parameter('class_weight')} must be 'balanced', a dict or None, not {class_weight!r}."
        )
    totals = np.bincount(codes, weights)
    return (totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf))[codes]


def _validate_weights(values: ArrayLike, name: str, count: int) -> Floats:
    """Return the parameter `name` as `count` finite, non-negative floats. A scalar is broadcast."""
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise PleatnetError(t"{Parameter(name)} must hold numbers: {error}.") from None
    if weights.shape not in [(), (count,)]:
        raise PleatnetError(
            t"{Parameter(name)} has shape {weights.shape}; give one for each of {count:,} rows."
        )
    if (invalid := weights[~(np.isfinite(weights) & (weights >= 0))]).size:
        raise PleatnetError(
            t"{Parameter(name)} must hold finite numbers from 0 up, not {invalid[0]}."
        )
    return np.broadcast_to(weights, count)

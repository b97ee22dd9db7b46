"""The audit's sample of rows, its cross-validation folds, and the code length of its labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.utils.arrays import Floats, Ints

FOLD_COUNT = 5


@dataclass(frozen=True)
class AuditSample:
    """The rows of a table that an audit searches.

    A cost is a description length, in nats. A rule partitions rows into cells, and each cell's
    labels are encoded with a Dirichlet-multinomial code whose prior is the overall class
    proportions. A cell of one row then saves nothing, so a rule cannot gain by memorising.
    """

    rows: Ints  # Indices into the table, ascending; `y` and `folds` have the same shape.
    y: Ints  # Indices into `classes`.
    folds: Ints  # Each row's fold, from 0 to FOLD_COUNT - 1.
    classes: NDArray[Any]
    table_counts: Ints  # The number of rows of each class in the entire table.
    distinct_counts: Ints  # As `table_counts`, but without copies.
    thorough: bool = True  # False for the quick check in `fit`: fewer cuts, and no compiled kernel.
    with_copies: bool = False  # If so, a fold may hold copies of the rows in another.

    @classmethod
    def draw_sample(
        cls,
        candidates: Ints,
        y: Ints,
        classes: NDArray[Any],
        max_rows: int,
        rng: np.random.Generator,
    ) -> Self:
        """Sample at most `max_rows` of the indices `candidates`, and assign stratified folds.

        `y` holds the index into `classes` of every row of the table.
        """
        drawn = candidates[sample_stratified_rows(y[candidates], max_rows, rng)]
        sorted_by_class = drawn[np.argsort(y[drawn], kind="stable")]
        rows, folds = np.sort(sorted_by_class), np.argsort(sorted_by_class) % FOLD_COUNT
        return cls(rows, y[rows], folds, classes, np.bincount(y), np.bincount(y[candidates]))

    @cached_property
    def class_counts(self) -> Ints:
        """The number of sampled rows of each class, shaped (classes,)."""
        return np.bincount(self.y)

    @cached_property
    def priors(self) -> Floats:
        """The fraction of the sampled rows in each class, shaped (classes,)."""
        return self.class_counts / len(self.y)

    @property
    def baseline_cost(self) -> float:
        """The cost of the labels without any rule, which is the maximum that a rule can save."""
        return compute_log_multinomial(self.class_counts)

    @property
    def class_weights(self) -> Floats:
        """The number of table rows that one sampled row represents, for each class."""
        return self.table_counts / self.class_counts

    @cached_property
    def cost_tables(self) -> tuple[Floats, Floats, Ints]:
        """The lookup tables `by_size`, `by_class` and `starts`.

        A cell of n rows, with n_k in class k, costs `by_size[n] - sum(by_class[starts[k] + n_k])`.
        """
        by_class = [
            gammaln(np.arange(count + 1) + prior) - gammaln(prior)
            for count, prior in zip(self.class_counts, self.priors, strict=True)
        ]
        starts = np.cumsum(self.class_counts + 1) - (self.class_counts + 1)
        return gammaln(np.arange(len(self.y) + 1) + 1), np.concatenate(by_class), starts

    def compute_cell_costs(self, counts: Ints) -> Floats:
        """Return the cost of each cell's labels, from `counts` shaped (..., classes)."""
        by_size, by_class, starts = self.cost_tables
        return by_size[counts.sum(axis=-1)] - by_class[starts + counts].sum(axis=-1)

    def compute_total_cost(self, counts: Ints) -> float:
        """Return the cost of all labels, from `counts` shaped (cells, classes).

        The largest cell's counts follow from the totals, so only its order is encoded.
        """
        costs = self.compute_cell_costs(counts)
        largest = counts.sum(axis=1).argmax()
        costs[largest] = compute_log_multinomial(counts[largest])
        return float(costs.sum())

    def count_classes(self, cells: Ints, y: Ints, n_cells: int) -> Ints:
        """Count the labels `y` by their `cells`; the result is shaped (n_cells, classes)."""
        n_classes = len(self.classes)
        flat = np.bincount(cells * n_classes + y, minlength=n_cells * n_classes)
        return flat.reshape(n_cells, n_classes)


def compute_log_multinomial(counts: Ints) -> float:
    """Return the natural log of the number of label sequences with the class `counts`."""
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def can_hold_out(y: Ints) -> bool:
    """Return whether at least two classes of `y` have a row for every fold."""
    return int(np.count_nonzero(np.bincount(y) >= FOLD_COUNT)) >= 2

"""The depth of a net fitted to the table, with and without a shortcut."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.auditing.rules import Rule
from pleatnet.classifier import PleatClassifier
from pleatnet.errors import ConflictWarning, PrecisionError
from pleatnet.tables import TableEncoder
from pleatnet.utils.arrays import Bools, Floats

_MAX_ROWS, _MAX_INPUTS = 2000, 500


@dataclass(frozen=True)
class NetSize:
    """The depth of a quickly fitted net, and the number of errors that identical rows force on it.

    Removing columns can make rows identical. The net then misclassifies some of them and may be
    shallower, so compare both numbers.
    """

    depth: int
    forced_errors: int

    def __str__(self) -> str:
        forced = f" (forced errors: {self.forced_errors:,})" if self.forced_errors else ""
        return f"{self.depth:,}{forced}"


def fit_ignoring_conflicts(X: Floats, y: ArrayLike, **options: Any) -> PleatClassifier:
    """Fit a `PleatClassifier` without a `ConflictWarning`; the audit lists conflicts itself."""
    with warnings.catch_warnings(action="ignore", category=ConflictWarning):
        return PleatClassifier(**options).fit(X, y)


class TableNets:
    """Fits quick nets on a subsample of a rule's rows, drawn in the table's class proportions.

    `matrix` is the table as encoded by `encoder`, shaped (rows, inputs).
    """

    def __init__(self, matrix: Floats, encoder: TableEncoder, effort: float, seed: int) -> None:
        self.matrix, self.effort, self.seed = matrix, effort, seed
        self.source_columns = [
            str(column.name) for column in encoder.columns_ for _ in column.output_names
        ]

    def measure_sizes(self, rule: Rule) -> tuple[NetSize | None, NetSize | None]:
        """Return the net's size with the rule's prediction as an input, and without its columns.

        A size is None where no net can be fitted.
        """
        if len(self.source_columns) > _MAX_INPUTS:
            return None, None
        sample, class_index = rule.sample, rule.held_out.best_class
        priority = (
            np.random.default_rng(self.seed).random(len(sample.y)) / sample.class_weights[sample.y]
        )
        priority[np.unique(sample.y, return_index=True)[1]] = 0  # No class is left out.
        selected = np.sort(np.argsort(priority)[:_MAX_ROWS])
        X, y = self.matrix[sample.rows[selected]], sample.y[selected] == class_index
        is_other_column = [source not in rule.probe.columns for source in self.source_columns]
        rule_prediction = rule.cell_probabilities[rule.cells[selected], class_index]
        return self._measure_size(np.column_stack([X, rule_prediction]), y), self._measure_size(
            X[:, is_other_column], y
        )

    def _measure_size(self, X: Floats, y: Bools) -> NetSize | None:
        """Return the size of a net fitted to `X` (rows, inputs), or None if none can be fitted."""
        if not X.shape[1]:
            return None
        try:
            clf = fit_ignoring_conflicts(X, y, effort=self.effort)
        except PrecisionError:
            return None
        return NetSize(clf.network_.depth, len(clf.misclassified_))

    def format_note(self, n_rows: int) -> str:
        """Return the report's note on how the nets were fitted to a sample of `n_rows` rows."""
        if len(self.source_columns) > _MAX_INPUTS:
            return (
                "No net was fitted, so there are no depths: "
                f"the table makes {len(self.source_columns):,} "
                f"inputs, and the audit's nets take at most {_MAX_INPUTS}."
            )
        scope = f" on {_MAX_ROWS:,} of the rows" * (n_rows > _MAX_ROWS)
        return f"The nets are quick fits{scope} (effort {self.effort:g}); `fit` searches longer."

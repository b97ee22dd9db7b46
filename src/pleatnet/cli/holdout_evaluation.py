"""The second fit of `pleatnet fit`, which measures accuracy on held-out rows.

Without `--holdout`, it is a quick test that uses a fraction of the effort and of the rows.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from pleatnet.classifier import PleatClassifier, holdout
from pleatnet.cli.failures import translate_row_indices
from pleatnet.cli.weights import WeightedRows
from pleatnet.errors import PleatnetError
from pleatnet.messages import Message
from pleatnet.tables import TableEncoder

_DEFAULT_HOLDOUT_FRACTION = 0.2
_QUICK_FRACTION = 0.15  # The quick test's fraction of the effort, and of a large table's rows.
_MIN_QUICK_ROW_LIMIT = 5000
_TEACHER_ROW_LIMIT_RANGE = 800, 2500
_BEST_ACCURACY_OPTIONS = ["--objective", "accuracy", "--max-width", "none"]


@dataclass
class HoldoutEvaluation:
    """The held-out test of one run of `pleatnet fit`.

    Call `split_rows` before the main fit, so that invalid options fail early, and `evaluate`
    after it.
    """

    rows: WeightedRows
    encoder: TableEncoder
    holdout_fraction: float | None  # None selects the quick test.
    partition: holdout.Partition | None = None
    result: dict[str, Any] | None = None
    note: str = ""  # The reason, if `result` is None.

    def split_rows(self, objective: str, hold_out_last: bool, groups: Any, seed: int) -> None:
        """Set `partition`, or set `note` if the table is too small to test on.

        `groups`, one value per row or None, keeps each group on one side of the split.
        """
        features = self.rows.features
        labels = self.rows.labels
        is_quick = self.holdout_fraction is None
        # The teacher of "accuracy" ignores `effort`, so only a row limit makes it faster.
        min_row_limit = (
            np.clip(len(labels) // 2, *_TEACHER_ROW_LIMIT_RANGE)
            if objective == "accuracy"
            else _MIN_QUICK_ROW_LIMIT
        )
        max_rows = int(max(min_row_limit, _QUICK_FRACTION * len(labels))) if is_quick else None
        fraction = (
            _DEFAULT_HOLDOUT_FRACTION if self.holdout_fraction is None else self.holdout_fraction
        )
        try:
            self.partition = holdout.split_rows(
                features,
                labels,
                fraction,
                last=hold_out_last,
                groups=groups,
                seed=seed,
                max_rows=max_rows,
            )
        except holdout.TooFewPointsError as error:
            self.note = Message(
                t"{error} For the columns that determine the label, run `pleatnet audit`."
            )
            return
        except PleatnetError:
            if not is_quick:
                raise
        if not self.partition or (
            is_quick and len(self.partition.test_rows) < holdout.MIN_TEST_POINTS
        ):
            self.partition, self.note = None, "There are too few rows to test on."

    def evaluate(self, clf: PleatClassifier, compute_radius: Any, monitor: Any) -> None:
        """Fit the parameters of `clf` on the training part; set `result`, or `note` on failure.

        `compute_radius(encoder, X)` returns the radius per input for the second fit's encoder.
        """
        if self.partition is None:
            return
        rows = self.rows
        is_quick = self.holdout_fraction is None
        if is_quick:
            clf = clone(clf).set_params(effort=_QUICK_FRACTION * clf.effort, verbose=0)
            monitor = None
        split_table = self.encoder, rows.features, rows.labels, self.partition
        try:
            with translate_row_indices(rows.lines):
                result = holdout.evaluate_holdout(
                    clf, *split_table, monitor, rows.weights, compute_radius
                )
        except Exception as error:  # The model is saved, so the report must still be printed.
            self.note = Message(t"The second fit failed. {error}")
            return
        best_baseline_accuracy = max(result.baseline_accuracy, result.logistic_accuracy)
        is_below_baseline = result.accuracy < best_baseline_accuracy
        uses_best_options = clf.objective == "accuracy" and clf.max_width is None
        better_options = (
            _BEST_ACCURACY_OPTIONS if is_below_baseline and not uses_best_options else []
        )
        self.result = asdict(result) | {"quick": is_quick, "better_options": better_options}

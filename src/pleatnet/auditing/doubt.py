"""Scores for probable label errors, from models that saw neither the row nor its copies.

The cross-validated predictions of a forest and of ridge regressions on the distinct rows are
blended. The forest handles thresholds and heavy tails, and the regressions smooth boundaries. A
row's *doubt* is 1 minus the resulting probability of its label.
"""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import softmax

from pleatnet.auditing.conflicts import Conflict, explain_conflicts
from pleatnet.auditing.report import DoubtedRow
from pleatnet.errors import ConflictWarning
from pleatnet.tables import LabelledRows, TableEncoder, TablePoints, TableWarning
from pleatnet.tables.conflicts import find_conflicts
from pleatnet.training.cross_validated_models import (
    fit_forest,
    fit_kernel_ridge,
    fit_ridge,
    standardise_columns,
)
from pleatnet.training.stacking import blend_predictions
from pleatnet.utils.arrays import Floats, Ints

_TREE_COUNT, _FOREST_POINTS = 120, 20_000
_RIDGE_POINTS = 10_000  # The ridge regressions are used only up to this many distinct rows.
_PRIOR_PRECISION = 2.0  # Of the prior that gives the models equal weights.
_MAX_TIED_DOUBT = 0.51  # A doubt up to this counts as a tie between classes.


class LabelCheck:
    """Lazily checks the labels of `rows`, on the encoded inputs that `fit` would use.

    `has_label` marks those rows among all rows of the table, with the user's index. `points`
    groups them by their inputs, and holds their class indices. Unless `has_lines`, results name
    rows by the user's index.
    """

    def __init__(
        self,
        rows: LabelledRows,
        has_label: pd.Series,
        points: TablePoints,
        seed: int,
        has_lines: bool,
    ) -> None:
        self.rows, self.has_label, self.points, self.seed = rows, has_label, points, seed
        self.has_lines = has_lines
        self.indices = has_label.index[has_label]
        self.encoder = TableEncoder()

    @cached_property
    def matrix(self) -> Floats:
        """The encoded inputs, shaped (rows, inputs). The first access fits `encoder`."""
        with warnings.catch_warnings():  # The audit reports conflicts and identifiers itself.
            warnings.simplefilter("ignore", ConflictWarning)
            warnings.simplefilter("ignore", TableWarning)
            return self.encoder.fit_encode(self.rows.features, self.points.y)

    @cached_property
    def _doubts_and_predictions(self) -> tuple[Floats, Ints]:
        """Each row's doubt and its most probable class, both shaped (rows,)."""
        points, rng = self.points, np.random.default_rng(self.seed)
        label_frequencies = points.class_counts / points.class_counts.sum(axis=1, keepdims=True)
        order, probabilities = rng.permutation(len(label_frequencies)), label_frequencies.copy()
        if (features := standardise_columns(self.matrix[points.first_rows[order]])).size:
            probabilities[order] = _predict_probabilities(features, label_frequencies[order], rng)
        # The labels of a row's copies can increase its doubt, but never decrease it.
        model_probability = probabilities[points.point_indices, points.y]
        copy_frequency = label_frequencies[points.point_indices, points.y]
        is_outvoted = copy_frequency < np.minimum(model_probability, 0.5)
        predictions = [
            distribution.argmax(axis=1)[points.point_indices]
            for distribution in (label_frequencies, probabilities)
        ]
        return 1 - np.where(is_outvoted, copy_frequency, model_probability), np.where(
            is_outvoted, *predictions
        )

    def list_conflicts(self) -> list[Conflict]:
        """Return every group of rows with equal inputs and different labels, in file order."""
        groups, rounded, _ = find_conflicts(self.matrix, self.points.y)
        # A dropped column is usually a leak, which differs wherever the labels do.
        rows = replace(self.rows, all_features=self.rows.features)
        conflicts = explain_conflicts(groups, rounded, rows, self.encoder)
        if self.has_lines:
            return conflicts
        return [
            replace(conflict, indices=self.indices[group].tolist())
            for conflict, group in zip(conflicts, groups, strict=True)
        ]

    def compute_doubt(self) -> pd.Series:
        """Return each row's doubt, from 0 to 1, with the user's index; NaN without a label."""
        doubt = np.full(len(self.has_label), np.nan)
        doubt[self.has_label] = self._doubts_and_predictions[0]
        return pd.Series(doubt, self.has_label.index, name="doubt")

    def list_exceptions(self, class_names: list[str], max_count: int) -> list[DoubtedRow]:
        """Return up to `max_count` rows predicted as another class, by descending doubt."""
        (doubt, predicted), y, lines = self._doubts_and_predictions, self.points.y, self.rows.lines
        order = np.argsort(-doubt, kind="stable")
        rows = order[((predicted != y) & (doubt > _MAX_TIED_DOUBT))[order]][:max_count]
        keys = self.indices[rows].tolist()
        return [
            DoubtedRow(
                int(lines[row]),
                key,
                class_names[y[row]],
                class_names[predicted[row]],
                float(doubt[row]),
                self.has_lines,
            )
            for row, key in zip(rows, keys, strict=True)
        ]


def _predict_probabilities(
    X: Floats, label_frequencies: Floats, rng: np.random.Generator
) -> Floats:
    """Return out-of-sample class probabilities, shaped (points, classes) like `label_frequencies`.

    The rows of `X` must be shuffled, because on a large table only the first are trained on.
    """
    # A tree's memory grows with the number of classes, so with many it trains on fewer points.
    label_frequencies = label_frequencies[
        : _FOREST_POINTS * 10 // max(10, label_frequencies.shape[1])
    ]
    X, weight = X.astype(np.float32), np.ones(len(label_frequencies))
    models = [fit_forest(X, label_frequencies, weight, rng, _TREE_COUNT)]
    if len(X) <= _RIDGE_POINTS:
        ranks = pd.DataFrame(X).rank(pct=True).to_numpy(np.float32)
        models += [
            fit_ridge(
                X, label_frequencies, weight, np.geomspace(1e-3, 10, 5) * len(label_frequencies)
            ),
            fit_kernel_ridge(X, label_frequencies, weight, power=2),
            fit_kernel_ridge(X, label_frequencies, weight, power=2, sharpness=4),
            fit_kernel_ridge(ranks, label_frequencies, weight, power=1),
        ]
    held_out_logits, full_fit_logits = blend_predictions(
        models, label_frequencies, weight, _PRIOR_PRECISION
    )
    return softmax(np.vstack([held_out_logits, full_fit_logits[len(label_frequencies) :]]), axis=1)

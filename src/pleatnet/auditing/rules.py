"""Rules: a probe fitted to labels, and its cross-validated scores.

A rule partitions the rows into *cells*: the probe's groups, each divided further by cuts along the
probe's axis. A cell predicts the class frequencies of its training rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pleatnet.auditing.cuts import find_best_cuts
from pleatnet.auditing.probes import Groups, Probe
from pleatnet.auditing.sample import FOLD_COUNT, AuditSample, compute_log_multinomial
from pleatnet.utils.arrays import Bools, Floats, Ints


class HeldOutScores(NamedTuple):
    """A probe's cross-validated scores."""

    class_scores: Floats  # (classes,): one-vs-rest ROC AUC; NaN for a class that is too rare.
    score: float  # Their mean.
    best_class: int  # The class with the highest score; with two classes, always 1.
    accuracy: float


@dataclass(frozen=True)
class Rule:
    """A probe fitted to some of the sample's rows.

    `evidence` is the reduction in the labels' code length, in nats, net of the rule's own length.
    On shuffled labels, P(evidence >= t) <= exp(-t), however the cuts are chosen.
    """

    probe: Probe
    sample: AuditSample
    groups: Groups | None
    # (rows,): each row's cell index; fractional for a held-out row in the gap at a cut.
    cell_positions: Floats
    counts: Ints  # Training rows, shaped (cells, classes).
    evidence: float

    @cached_property
    def cells(self) -> Ints:
        """The nearest cell of every row, held out or not."""
        return self.cell_positions.round().astype(np.int64)

    @property
    def cell_probabilities(self) -> Floats:
        """Class frequencies, shaped (cells, classes), smoothed by one row of the priors."""
        return (self.counts + self.sample.priors) / (self.counts.sum(axis=1, keepdims=True) + 1)

    def interpolate_probabilities(self, positions: Floats) -> Floats:
        """Return class probabilities, shaped (rows, classes), at fractional cell `positions`.

        They are interpolated across the gap at a cut, because the training rows do not locate the
        cut within it. A hard cut would penalise small errors as much as large ones, and most rows
        of a rare class lie near a cut.
        """
        probabilities, lower_cells = self.cell_probabilities, positions.astype(np.int64)
        step = probabilities[np.ceil(positions).astype(np.int64)] - probabilities[lower_cells]
        return probabilities[lower_cells] + (positions - lower_cells)[:, None] * step

    @cached_property
    def held_out(self) -> HeldOutScores:
        """The scores from refitting the probe without each fold in turn, and testing on that fold.

        The ROC AUC compares rows only within a fold, as probabilities from different fits are not
        comparable.
        """
        sample = self.sample
        concordant_pairs, total_pairs = np.zeros((2, len(sample.classes)))
        correct_weight = 0.0
        for fold in range(FOLD_COUNT):
            is_test = sample.folds == fold
            rule = fit_rule(self.probe, sample, ~is_test)
            positions, position_indices = np.unique(
                rule.cell_positions[is_test], return_inverse=True
            )
            counts = (
                sample.count_classes(position_indices, sample.y[is_test], len(positions))
                * sample.class_weights
            )
            probabilities = rule.interpolate_probabilities(positions)
            correct_weight += counts[
                np.arange(len(counts)), (probabilities * sample.class_weights).argmax(axis=1)
            ].sum()
            sizes = counts.sum(axis=1)
            for k, class_probabilities in enumerate(probabilities.T):
                _, ranks = np.unique(class_probabilities, return_inverse=True)
                positives = np.bincount(ranks, counts[:, k])
                negatives = np.bincount(ranks, sizes) - positives
                concordant_pairs[k] += positives @ (negatives.cumsum() - negatives / 2)
                total_pairs[k] += positives.sum() * negatives.sum()
        scores = np.divide(
            concordant_pairs,
            total_pairs,
            out=np.full(len(concordant_pairs), 0.5),
            where=total_pairs > 0,
        ).clip(0, 1)
        scores[sample.class_counts < min(FOLD_COUNT, np.sort(sample.class_counts)[-2])] = np.nan
        best_class = 1 if len(scores) == 2 else int(np.nanargmax(scores))
        accuracy = min(float(correct_weight / sample.table_counts.sum()), 1.0)
        return HeldOutScores(scores, float(np.nanmean(scores)), best_class, accuracy)


def fit_rule(probe: Probe, sample: AuditSample, train: Bools | None = None) -> Rule:
    """Fit `probe` to the sampled rows in the mask `train`, or to all of them."""
    if train is None:
        train = np.ones(len(sample.y), dtype=bool)
    groups = probe.groups(train) if callable(probe.groups) else probe.groups
    codes = groups.codes if groups else np.zeros(len(train), dtype=np.int64)
    evidence = -groups.cost if groups else 0.0
    # Rows without a value on the axis stay in their group's cell. Each cut adds a cell after those.
    positions, n_cells = codes.astype(np.float64), int(codes.max()) + 1
    uncut_cells = codes.copy()
    if axis := probe.axis:
        for group in range(n_cells):
            rows = axis.sorted_indices[codes[axis.sorted_indices] == group]
            training_rows = rows[train[rows]]
            if len(training_rows):
                gaps, saving = find_best_cuts(
                    axis.values[training_rows], sample.y[training_rows], sample
                )
                uncut_cells[rows], positions[rows] = (
                    n_cells,
                    n_cells + _compute_cell_positions(axis.values[rows], gaps),
                )
                n_cells += len(gaps) + 1
                evidence += saving
    y = sample.y[train]
    evidence += compute_log_multinomial(np.bincount(y))
    evidence -= sample.compute_total_cost(sample.count_classes(uncut_cells[train], y, n_cells))
    counts = sample.count_classes(positions[train].astype(np.int64), y, n_cells)
    return Rule(probe, sample, groups, positions, counts, float(evidence))


def _compute_cell_positions(values: Floats, gaps: Floats) -> Floats:
    """Return the number of `gaps` below each value, plus its fraction of a gap that contains it.

    `gaps` holds the ascending (low, high) values around each cut, shaped (cuts, 2).
    """
    n_gaps_below = np.searchsorted(gaps[:, 1], values, side="right")
    inside = np.flatnonzero(np.searchsorted(gaps[:, 0], values) > n_gaps_below)
    low, high = gaps[n_gaps_below[inside]].T
    scale = np.maximum(np.abs(low), np.abs(high))  # So that no difference overflows.
    positions = n_gaps_below.astype(np.float64)
    positions[inside] += (values[inside] / scale - low / scale) / (high / scale - low / scale)
    return positions

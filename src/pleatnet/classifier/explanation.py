"""Explaining a prediction by each column's share of the trend, or by a memorised exception."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.attribution import compute_trend_shares
from pleatnet.classifier.fit import Head
from pleatnet.classifier.fit.head import RunPositions
from pleatnet.classifier.scored_rows import ScoredRows
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.sorting import sort_with_order

_SAMPLE_SIZE = 2048  # Points from which the baseline row and the importances are computed.


class MemorisedRows(NamedTuple):
    """The training rows that one head predicts correctly against its trend."""

    rows: Ints  # Row indices in the caller's table.
    scores: Floats  # Their scores or slot indices, strictly ascending.


@dataclass(frozen=True)
class TrainingSummary:
    """The statistics of its training rows that a model stores in order to explain predictions."""

    baseline: Floats  # Shape (columns,): the medians, from which shares are measured.
    importances: Floats  # Shape (columns,). They add up to 1, or are all 0.
    exceptions: Ints  # Indices of the training rows that are predicted against the trend.
    memorised: list[MemorisedRows]  # One for each head.


class Explanation(NamedTuple):
    """Arrays of shape (rows,), except `shares`, of shape (rows, columns).

    `codes` are the predicted class indices, and `source_row` is the training row that an exception
    was memorised for, or -1. `constant` plus a row's `shares` is its `trend`, in log-odds.
    """

    codes: Ints
    is_exception: Bools
    source_row: Ints
    trend: Floats
    constant: Floats
    shares: Floats


def summarise_training(
    scored: ScoredRows, predictions: Ints, rows: DistinctRows, row_indices: Ints
) -> TrainingSummary:
    """Build the summary of the training `rows`.

    `predictions` and `row_indices` have shape (rows,): each row's predicted class index, and its
    index in the caller's table.
    """
    sample = rows.sample_rows(_SAMPLE_SIZE)
    baseline = np.quantile(rows.X[sample], 0.5, axis=0, method="lower")
    importances = np.sum(
        [
            _compute_importances(head, rows.X[sample], baseline, predictions[sample])
            for head in scored.heads
        ],
        0,
    )
    is_correct, memorised = predictions == rows.codes, []
    for index in range(len(scored.heads)):
        overruled, positions, _ = _locate_in_runs(scored, index)
        selected = np.flatnonzero(is_correct & overruled)
        sorted_positions, order = sort_with_order(positions[selected].astype(np.float64))
        is_first = np.diff(sorted_positions, prepend=-np.inf) > 0
        memorised.append(
            MemorisedRows(row_indices[selected[order[is_first]]], sorted_positions[is_first])
        )
    exceptions = row_indices[is_correct & (predictions != scored.predict_by_trend())]
    return TrainingSummary(baseline, importances / (importances.sum() or 1), exceptions, memorised)


def explain_rows(scored: ScoredRows, summary: TrainingSummary | None) -> Explanation:
    """Explain each row. Without a `summary`, the baseline is the origin and `source_row` is -1."""
    X, codes, trend_codes = scored.X, scored.predict(), scored.predict_by_trend()
    is_exception = codes != trend_codes
    baseline = summary.baseline if summary else np.zeros(X.shape[1])
    source_row, shares = np.full(len(X), -1), np.empty(X.shape)
    trend, constant = np.empty((2, len(X)))
    for index, head in enumerate(scored.heads):
        is_own_class = (codes == index) | (len(scored.heads) == 1)
        trend[is_own_class], constant[is_own_class], shares[is_own_class] = compute_trend_shares(
            head, X[is_own_class], baseline, codes[is_own_class]
        )
        if summary:
            overruled, positions, boundaries = _locate_in_runs(scored, index)
            # The predicted class's head takes precedence over the head of the trend's class.
            queried = is_own_class | ((trend_codes == index) & (source_row < 0))
            queried = np.flatnonzero(queried & is_exception & overruled)
            nearest = _find_nearest_in_run(summary.memorised[index], boundaries, positions[queried])
            source_row[queried[nearest >= 0]] = nearest[nearest >= 0]
    return Explanation(codes, is_exception, source_row, trend, constant, shares)


def _locate_in_runs(scored: ScoredRows, head_index: int) -> RunPositions:
    outputs, predictions = scored.outputs[head_index], scored.head_predictions[head_index]
    return scored.heads[head_index].locate_in_runs(scored.X, outputs, predictions)


def _find_nearest_in_run(memorised: MemorisedRows, cuts: Floats, scores: Floats) -> Ints:
    """Return the nearest memorised row between the same two cuts as each score, or -1."""
    if not len(memorised.rows):
        return np.full(len(scores), -1)
    insertion_index = memorised.scores.searchsorted(scores)
    neighbours = np.clip([insertion_index - 1, insertion_index], 0, len(memorised.rows) - 1)
    neighbour_scores = memorised.scores[neighbours]
    same_run = cuts.searchsorted(neighbour_scores) == cuts.searchsorted(scores)
    nearer = np.where(same_run, np.abs(neighbour_scores - scores), np.inf).argmin(axis=0)
    return np.where(same_run.any(axis=0), memorised.rows[np.choose(nearer, neighbours)], -1)


def _compute_importances(head: Head, sample: Floats, baseline: Floats, codes: Ints) -> Floats:
    """Return each column's summed absolute share over `sample`, of shape (columns,)."""
    with np.errstate(all="ignore"):
        magnitudes = np.nan_to_num(
            np.abs(compute_trend_shares(head, sample, baseline, codes).columns), posinf=0
        )
    # Cap each row's total at the 99th percentile, so that an outlier cannot rank the columns.
    totals = magnitudes.sum(axis=1)
    max_total = np.quantile(totals, 0.99, method="lower") or totals.max() or 1
    return max_total / np.maximum(totals, max_total) @ magnitudes

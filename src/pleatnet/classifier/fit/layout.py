"""Sorting the points along a score, spending the tolerance, and identifying exceptions."""

from dataclasses import dataclass, replace

import numpy as np

from pleatnet.classifier.fit import tradeoff
from pleatnet.classifier.fit.recipe import Recipe
from pleatnet.classifier.fit.repairs import Score
from pleatnet.classifier.fit.trend import infer_trend_labels
from pleatnet.classifier.problem import Problem
from pleatnet.classifier.tails import Layout, TailSpec, find_run_starts, sort_along_score
from pleatnet.utils.arrays import Bools, Floats, Ints

_LIGHT_RUN_WEIGHT = 0.5  # In rows. Only fractional weights make a run of two rows this light.
_MIN_GAP_RATIO = 1e3  # Gap over rounding error. Splitting a narrower gap could fail the proof.


@dataclass(frozen=True)
class Placement:
    """The rows of a table along one score, as disjoint intervals."""

    row_intervals: Ints  # Shape (rows,): the index of each row's interval in `spec`.
    original: Layout  # Before any run is given up.
    spec: TailSpec
    occupied_intervals: Ints  # The indices in `spec` of the intervals of `original`.
    merge_errors: float  # The error weight added by merging overlapping intervals.

    def find_conflicting_rows(self, intervals: Ints) -> Ints:
        """Return the rows of these intervals, and of the nearest ones with the other label."""
        layout = self.spec.layout
        starts = find_run_starts(layout.label)
        run = np.searchsorted(starts, intervals, side="right")
        before, after = starts[run - 1] - 1, np.append(starts, len(layout.low))[run]
        high, low = np.append(layout.high, -np.inf), np.append(layout.low, np.inf)
        left_nearer = low[intervals] - high[before] < low[after] - high[intervals]
        opposite_intervals = np.where(left_nearer, before, after)
        return np.flatnonzero(np.isin(self.row_intervals, np.append(intervals, opposite_intervals)))


def build_placement(
    score: Score, low: Floats, high: Floats, problem: Problem, recipe: Recipe
) -> Placement:
    """Arrange the points, whose scores are bounded by `low` and `high`, both of shape (points,).

    Raises PrecisionError if points of different labels overlap by more than the budget covers.
    """
    options = recipe.options
    original, point_intervals = sort_along_score(
        low, high, problem.point_labels, problem.point_weights
    )
    merged = len(original.low) < len(point_intervals)
    outvoted = (
        original.label[point_intervals] != problem.point_labels
        if merged
        else np.zeros(len(point_intervals), bool)
    )
    merge_errors = float(problem.point_weights[outvoted].sum())
    if merge_errors > problem.budget or (outvoted.any() and not options.tolerance):
        mixed = np.isin(point_intervals, point_intervals[outvoted])[problem.rows.point_indices]
        raise recipe.build_precision_error(np.flatnonzero(mixed))
    layout = original
    if options.tolerance:
        flip = tradeoff.select_runs_to_flip(
            original.merge_runs().weight, problem.budget - merge_errors
        )
        flip = original.expand_to_intervals(flip)
        layout = original._replace(label=original.label ^ flip, weight=original.weight * ~flip)
    trend_labels = (
        layout.low >= 0
        if score.log_odds
        else _compute_trend_labels(original, layout, recipe.cut_cost)
    )
    spec = TailSpec(
        layout,
        trend_labels,
        options.dtype,
        options.max_width,
        len(problem.row_labels),
        bool(score.log_odds),
        problem.has_uneven_weights,
        score.is_integer,
    )
    occupied: Ints = np.arange(len(trend_labels))
    if score.log_odds and not score.is_integer:
        spec, occupied = _split_exceptions(spec, np.ones(len(trend_labels), bool))
    elif problem.has_uneven_weights:
        run_weights = np.add.reduceat(
            np.bincount(point_intervals, problem.rows.majority_weights),
            find_run_starts(layout.label),
        )
        spec, occupied = _split_exceptions(
            spec, layout.expand_to_intervals(run_weights < _LIGHT_RUN_WEIGHT)
        )
    point_intervals = (
        point_intervals if len(occupied) == len(spec.trend_label) else occupied[point_intervals]
    )
    return Placement(
        point_intervals[problem.rows.point_indices], original, spec, occupied, merge_errors
    )


def _compute_trend_labels(original: Layout, layout: Layout, cut_cost: float) -> Bools:
    """Return the trend's label for each interval. `layout` is `original` after relabelling."""
    trend_labels = original.expand_to_intervals(infer_trend_labels(original.merge_runs(), cut_cost))
    # A run that has absorbed given-up runs follows the trend if any part of it did.
    is_exception = ~np.logical_or.reduceat(
        trend_labels == layout.label, find_run_starts(layout.label)
    )
    return layout.label ^ layout.expand_to_intervals(is_exception)


def _split_exceptions(spec: TailSpec, eligible: Bools) -> tuple[TailSpec, Ints]:
    """Insert an empty interval with the trend's label between adjacent `eligible` exceptions.

    New rows in those gaps then follow the trend. Returns the new spec, and the index of each old
    interval in it.
    """
    layout, indices = spec.layout, np.arange(len(eligible))
    eligible = eligible & (layout.label != spec.trend_label)
    gaps, widths = layout.low[1:] - layout.high[:-1], layout.high - layout.low
    split = eligible[:-1] & eligible[1:] & (layout.label[:-1] == layout.label[1:])
    gap_indices = np.flatnonzero(split & (gaps > _MIN_GAP_RATIO * (widths[:-1] + widths[1:])))
    if not len(gap_indices):
        return spec, indices
    middle, trend_labels = (
        layout.high[gap_indices] + gaps[gap_indices] / 2,
        spec.trend_label[gap_indices],
    )
    added = Layout(middle, middle, trend_labels, np.zeros(len(gap_indices)))
    layout = Layout(
        *(np.insert(old, gap_indices + 1, new) for old, new in zip(layout, added, strict=True))
    )
    spec = replace(
        spec, layout=layout, trend_label=np.insert(spec.trend_label, gap_indices + 1, trend_labels)
    )
    return spec, indices + np.searchsorted(gap_indices, indices)

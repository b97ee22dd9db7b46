"""The trend: a smooth log-odds along the score that ignores memorised exceptions.

`infer_trend_labels` separates trend from exceptions by minimum description length. For each of
O(log(total weight)) penalties per cut, a linear-time dynamic program finds the best relabelling of
the runs, and the one with the shortest description wins. `fit_trend` then positions the cuts, and
`calibration` fits the magnitudes.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from pleatnet.classifier.tails import Layout, find_run_starts
from pleatnet.utils.arrays import Bools, Floats
from pleatnet.utils.combinatorics import compute_log_binomial
from pleatnet.utils.jit import kernel

_MIN_LONG_RUN_WEIGHT = 6  # In rows.
_MAX_EXCEPTION_LOG_ODDS = 1e-3  # The magnitude allowed for a prediction that opposes the trend.


@dataclass(frozen=True)
class Trend:
    """A log-odds function of the score, whose sign changes at `cuts` and nowhere else.

    At a cut its magnitude is `negative_offset` or `positive_offset`, and it grows by `slope` per
    unit of distance from the nearest cut. A value t is then compressed to asinh(c t) / c, where c
    is `bend`. A model's heads share c, so the uncompressed trend ranks the classes as the
    trend does. Every method returns an array of the shape of `scores`.
    """

    cuts: Floats
    first_positive: bool
    slope: float
    negative_offset: float = 0.0
    positive_offset: float = 0.0
    bend: float = 0.0

    def __call__(self, scores: Floats) -> Floats:
        return compress_log_odds(self.compute_uncompressed(scores), self.bend)

    def align_log_odds(self, scores: Floats, is_positive: Bools) -> Floats:
        """Return log-odds with the sign of `is_positive`; near 0 where the trend opposes it."""
        sign = np.where(is_positive, 1.0, -1.0)
        support = sign * self(scores)
        floor = (
            _MAX_EXCEPTION_LOG_ODDS
            / 2
            * (1 + 1 / (1 + np.maximum(_MAX_EXCEPTION_LOG_ODDS - support, 0)))
        )
        return sign * np.maximum(support, floor)

    def is_positive(self, scores: Floats) -> Bools:
        """Return whether the trend predicts the positive label for each score."""
        return (self.cuts.searchsorted(scores) & 1) != self.first_positive

    def compute_distances(self, scores: Floats) -> Floats:
        """Return the distance to the nearest cut, negated where the trend is negative."""
        direction, cut = self._find_nearest_cut(scores)
        return direction * (scores - cut)

    def compute_uncompressed(self, scores: Floats) -> Floats:
        """Return the trend before compression, computed in the precision of `scores`, as in C."""
        dtype = np.promote_types(scores.dtype, np.float32).type
        cuts = self.cuts.astype(dtype)
        cuts_below = cuts.searchsorted(scores)
        bounds = np.pad(cuts, 1, constant_values=(-np.inf, np.inf))
        distances = np.minimum(scores - bounds[cuts_below], bounds[cuts_below + 1] - scores)
        is_positive = (cuts_below & 1) != self.first_positive
        offsets = np.where(is_positive, dtype(self.positive_offset), dtype(self.negative_offset))
        magnitudes = dtype(self.slope) * distances + offsets
        return np.where(is_positive, magnitudes, -magnitudes).astype(np.float64)

    def compute_gains(self, scores: Floats) -> Floats:
        """Return the log-odds per unit of score: the signed slope times the compression ratio."""
        uncompressed = self.compute_uncompressed(scores)
        ratio = np.divide(
            compress_log_odds(uncompressed, self.bend),
            uncompressed,
            np.ones(len(scores)),
            where=uncompressed != 0,
        )
        return self.slope * self._find_nearest_cut(scores)[0] * ratio

    def _find_nearest_cut(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return 1 or -1 as the trend rises or falls through the nearest cut, and that cut."""
        nearest = np.searchsorted(self.cuts[:-1] / 2 + self.cuts[1:] / 2, scores)
        return np.where((nearest & 1) == self.first_positive, 1.0, -1.0), self.cuts[nearest]


def compress_log_odds(values: Floats, compression: float) -> Floats:
    """Return asinh(compression * values) / compression: linear near 0, logarithmic far from it."""
    return np.arcsinh(compression * values) / compression if compression else values


def infer_trend_labels(runs: Layout, cut_cost: float) -> Bools:
    """Return the trend's label for each run. A run whose own label differs is an exception.

    The labels are described by the trend's cuts plus a list of exceptions, and the shortest
    description wins. `cut_cost`, above 1, penalises runs that a search may have created by chance.
    """
    total = round(runs.weight.sum()) + 1

    def compute_description_length(labels: Bools) -> float:
        cuts = min(len(find_run_starts(labels)), total) - 1
        exceptions = round(runs.weight @ (labels != runs.label))
        position_length = cut_cost * compute_log_binomial(
            max(total - 2, cuts), cuts
        ) + compute_log_binomial(total, exceptions)
        # Both counts are encoded too.
        return position_length + 2 * log((cuts + 1) * (exceptions + 1))

    if len(runs.label) <= 2:
        return runs.label
    penalties = 0.75 * 2.0 ** np.arange(int(np.log2(total)) + 2)
    candidates = [runs.label]
    for penalty in penalties:
        candidates.append(_minimize_relabelling_cost(runs.label, runs.weight, penalty))
        if np.all(candidates[-1] == candidates[-1][0]):
            break
    return _relabel_isolated_rows(
        runs._replace(label=min(candidates, key=compute_description_length))
    )


def _relabel_isolated_rows(layout: Layout) -> Bools:
    """Return the labels with each single row between long runs flipped.

    One row is no evidence of a cut, even where a cut is as short to describe as an exception.
    """
    runs = layout.merge_runs()
    if len(runs.label) <= 2:
        return layout.label
    # Rows that share one score, as in a parity table, are no evidence about adjacent scores.
    is_spread = runs.high - runs.low > 1e-3 * (runs.low[-1] - runs.high[0]) / len(runs.label)
    is_long = is_spread & (runs.weight >= _MIN_LONG_RUN_WEIGHT)
    is_isolated = (runs.weight < 2) & np.append(True, is_long[:-1]) & np.append(is_long[1:], True)
    return layout.label ^ np.repeat(
        is_isolated, np.diff(find_run_starts(layout.label), append=len(layout.label))
    )


@kernel
def _minimize_relabelling_cost(label: Bools, weight: Floats, cut_penalty: float) -> Bools:
    """Return the labels that minimise the relabelled weight plus `cut_penalty` for each cut."""
    advantage = np.empty(len(label))  # The cost of ending on False minus that of ending on True.
    carried = 0.0
    for run in range(len(label)):
        advantage[run] = carried + (weight[run] if label[run] else -weight[run])
        carried = min(cut_penalty, max(-cut_penalty, advantage[run]))
    result = np.empty(len(label), np.bool_)
    current = advantage[-1] > 0
    for run in range(len(label) - 1, -1, -1):
        if abs(advantage[run]) > cut_penalty:
            current = advantage[run] > 0
        result[run] = current
    return result


def fit_trend(layout: Layout, trend_labels: Bools, tail_cuts: Floats) -> Trend:
    """Return a trend of slope 1 with the sign `trend_labels` on each interval of `layout`."""
    changes = find_run_starts(trend_labels)[1:]
    if not len(changes):
        # For a constant label, put one cut beyond the end where the other label's rows lie.
        others = np.flatnonzero(layout.label != trend_labels)
        rightwards = not len(others) or others.mean() >= (len(trend_labels) - 1) / 2
        offset = (layout.high[-1] / 8 - layout.low[0] / 8) or 1.0
        cut = layout.high[-1] + offset if rightwards else layout.low[0] - offset
        return Trend(np.array([cut], np.float64), bool(trend_labels[0] == rightwards), 1.0)
    left, right = layout.high[changes - 1], layout.low[changes]
    # If the tail has one cut in the same gap, use it, so that both flip together.
    next_tail_cuts = np.append(tail_cuts, np.inf)[np.searchsorted(tail_cuts, left)]
    shared = np.searchsorted(tail_cuts, right) - np.searchsorted(tail_cuts, left) == 1
    return Trend(np.where(shared, next_tail_cuts, left / 2 + right / 2), bool(trend_labels[0]), 1.0)

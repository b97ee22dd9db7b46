"""Cuts that best explain noisy labels along one axis or two, by minimum description length.

Inputs: labels sorted by a value. A cut lies only between distinct values. Costs are code lengths
in nats, and include the cuts themselves. Two codes compete:

* *Segments* each have their own class distribution. Dynamic programming selects among at most a
  few hundred candidate cuts, which are then refined around the selected ones. Each round is
  quadratic in the candidates.
* *Bands* each have one class, apart from a few errors. The Viterbi algorithm finds them in
  O(rows * classes). Their code is shorter, so a dozen rows of a rare class can justify them.
"""

from math import log

import numpy as np

from pleatnet.auditing.sample import AuditSample, compute_log_multinomial
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.combinatorics import compute_log_binomial
from pleatnet.utils.jit import kernel

# The number of candidate cuts compared at once; the cost is quadratic in this.
_CANDIDATE_COUNT, _QUICK_CANDIDATE_COUNT = 256, 64
_ERROR_ODDS = 0.02  # Guides only the search for bands; their cost uses the actual errors.
_GRID_SIZE = 100


def find_best_cuts(values: Floats, y: Ints, sample: AuditSample) -> tuple[Floats, float]:
    """Cut ascending `values` into segments or bands, whichever encodes `y` in fewer nats.

    `values` and `y` are shaped (rows,). Return the values on either side of each cut, shaped
    (cuts, 2), and the nats saved relative to encoding `y` from its class counts alone.
    """
    edges = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(y)]])
    candidates = [_find_best_segments(edges, y, sample)]
    if sample.thorough:
        candidates.append(_find_best_bands(edges, y, sample.priors))
    starts, cost = min(candidates, key=lambda candidate: candidate[1])
    saving = compute_log_multinomial(np.bincount(y)) - cost - log(len(candidates))
    return values[starts[:, None] + np.array([-1, 0])], saving


def _find_best_segments(edges: Ints, y: Ints, sample: AuditSample) -> tuple[Ints, float]:
    """Cut `y` at a subset of `edges`, which are ascending row indices from 0 to ``len(y)``.

    Return the index at which each segment but the first starts, and the code length of `y` in
    nats, given its class counts.
    """
    n_gaps, cut_cost = len(edges) - 2, log(len(edges))
    # A cut inside a run of one label is never optimal, so only the ends of runs are candidates.
    changes = np.concatenate([[0, 0], np.cumsum(y[1:] != y[:-1])])
    inner_edges = edges[1:-1]
    run_ends = inner_edges[changes[edges[2:]] > changes[edges[:-2] + 1]]

    # Start with evenly spaced candidates, and refine the spacing around the selected ones.
    stride = max(
        1, -(-len(run_ends) // (_CANDIDATE_COUNT if sample.thorough else _QUICK_CANDIDATE_COUNT))
    )
    candidates = np.arange(stride // 2, len(run_ends), stride)
    while True:
        pieces = np.repeat(
            np.arange(len(candidates) + 1), np.diff([0, *run_ends[candidates], len(y)])
        )
        counts = sample.count_classes(pieces, y, len(candidates) + 1)
        selected = candidates[_find_optimal_partition(counts, sample, cut_cost)]
        if stride == 1 or not len(selected):
            break
        finer_stride = -(-stride // 8)
        nearby = selected[:, None] + finer_stride * np.arange(-8, 9)
        candidates, stride = np.unique(nearby.clip(0, len(run_ends) - 1)), finer_stride

    segment_counts = np.add.reduceat(
        counts, np.append(0, np.searchsorted(candidates, selected) + 1)
    )
    # One bit for each cut and a stop bit, plus the choice of gaps.
    cost = log(2) * (len(selected) + 1) + compute_log_binomial(n_gaps, len(selected))
    return run_ends[selected], cost + sample.compute_total_cost(segment_counts)


def _find_optimal_partition(counts: Ints, sample: AuditSample, cut_cost: float) -> Ints:
    """Merge adjacent pieces at minimum total cost; return the indices of those that a cut follows.

    `counts` is shaped (pieces, classes), and `cut_cost` is in nats.
    """
    by_size, by_class, starts = sample.cost_tables
    cumulative_counts = np.vstack([np.zeros_like(counts[0]), counts.cumsum(axis=0)])
    # costs[stop, start] is the cost of one segment; it is infinite unless start < stop.
    sizes = cumulative_counts.sum(axis=1)
    costs = by_size[sizes[:, None] - sizes]
    for start, class_counts in zip(starts, cumulative_counts.T, strict=True):
        costs -= by_class[(start + class_counts)[:, None] - class_counts]
    costs = np.where(sizes[:, None] > sizes, costs + cut_cost, np.inf)
    costs[0, 0] = 0

    min_costs = costs[:, 0]
    while True:  # Each round allows one more cut.
        totals = costs + min_costs
        predecessors = totals.argmin(axis=1)
        new_costs = totals[np.arange(len(min_costs)), predecessors]
        if (new_costs >= min_costs).all():
            break
        min_costs = new_costs
    cuts = [predecessors[-1]]
    while cuts[-1]:
        cuts.append(predecessors[cuts[-1]])
    return np.array(cuts[-2::-1], np.int64) - 1


def _find_best_bands(edges: Ints, y: Ints, priors: Floats) -> tuple[Ints, float]:
    """As `_find_best_segments`, for bands. `priors` holds the class proportions."""
    row_costs = np.log(priors + _ERROR_ODDS * (1 - priors))
    classes = _assign_band_classes(edges, y, row_costs, -log(_ERROR_ODDS), log(len(y)) / 2)
    return np.flatnonzero(classes[1:] != classes[:-1]) + 1, _compute_bands_cost(
        classes, y, len(priors)
    )


@kernel
def _assign_band_classes(
    edges: Ints, y: Ints, row_costs: Floats, error_cost: float, cut_cost: float
) -> Ints:
    """Return the class of each row's band, shaped (rows,), by the Viterbi algorithm.

    A row in a band of class k costs ``row_costs[k]``, less `error_cost` if its label is k.
    """
    n_pieces, n_classes = len(edges) - 1, len(row_costs)
    min_costs = np.zeros(n_classes)
    best_previous = np.zeros(n_pieces, np.int64)
    starts_band = np.zeros((n_pieces, n_classes), np.bool_)
    for piece in range(n_pieces):
        best_previous[piece] = min_costs.argmin()
        cost_with_cut = min_costs[best_previous[piece]] + cut_cost
        for k in range(n_classes):
            starts_band[piece, k] = cost_with_cut < min_costs[k]
            min_costs[k] = min(min_costs[k], cost_with_cut) + row_costs[k] * (
                edges[piece + 1] - edges[piece]
            )
        for row in range(edges[piece], edges[piece + 1]):
            min_costs[y[row]] -= error_cost
    classes = np.empty(len(y), np.int64)
    current = min_costs.argmin()
    for piece in range(n_pieces - 1, -1, -1):
        classes[edges[piece] : edges[piece + 1]] = current
        if starts_band[piece, current]:
            current = best_previous[piece]
    return classes


def _compute_bands_cost(classes: Ints, y: Ints, n_classes: int) -> float:
    """Return the code length of `y` in nats, given `classes`, the class of each row's band.

    The code holds the error counts, the bands' classes and lengths, and the errors' positions. The
    error counts and the class counts together determine how many rows each class's bands hold.
    """
    counts = np.bincount(classes * n_classes + y, minlength=n_classes**2).reshape(n_classes, -1)
    band_counts = np.bincount(classes[np.diff(classes, prepend=-1) != 0])
    n_errors, n_bands = len(y) - int(counts.trace()), int(band_counts.sum())
    cost = log((n_errors + 1) * (n_errors + 2))
    cost += compute_log_binomial(n_errors + n_classes * (n_classes - 1) - 1, n_errors)
    cost += log(n_bands * (n_bands + 1)) + log(n_classes) + (n_bands - 1) * log(n_classes - 1)
    for k in np.flatnonzero(band_counts):
        cost += compute_log_binomial(
            counts[k].sum() - 1, band_counts[k] - 1
        ) + compute_log_multinomial(counts[k])
    return cost


def find_quadrant_threshold(
    first: Floats, second: Floats, y: Ints, sample: AuditSample
) -> tuple[float, float]:
    """Find the threshold on `first` that makes the purest quadrants with one on `second`.

    The arrays are shaped (rows,). The two thresholds are chosen jointly, on a grid of quantiles,
    because in an XOR neither helps alone. Return the threshold and its code length in nats.
    """
    is_finite = np.isfinite(first) & np.isfinite(second)
    if not is_finite.any():
        return 0.0, 0.0
    levels = np.arange(1, _GRID_SIZE) / _GRID_SIZE
    thresholds = [np.quantile(axis[is_finite], levels, method="lower") for axis in (first, second)]
    bins = np.digitize(first[is_finite], thresholds[0], right=True) * _GRID_SIZE
    bins += np.digitize(second[is_finite], thresholds[1], right=True)
    grid = sample.count_classes(bins, y[is_finite], _GRID_SIZE**2).reshape(
        _GRID_SIZE, _GRID_SIZE, -1
    )
    bottom_left = grid.cumsum(axis=0).cumsum(axis=1)[:-1]  # The class counts below both thresholds.
    left, bottom = bottom_left[:, -1:], grid.sum(axis=0).cumsum(axis=0)
    quadrants = (
        bottom_left,
        left - bottom_left,
        bottom - bottom_left,
        bottom[-1] - left - bottom + bottom_left,
    )
    costs = np.sum([sample.compute_cell_costs(counts) for counts in quadrants], axis=0)
    return float(thresholds[0][costs.min(axis=1).argmin()]), log(_GRID_SIZE)

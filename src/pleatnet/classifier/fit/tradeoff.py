"""Choosing the runs to give up: the exact minimum error weight for each number of cuts.

The input is the weight of each run along a score, of shape (runs,); adjacent runs differ in label.
Relabelling the lightest run merges it with both neighbours and saves two cuts. The merged run's
weight is theirs minus its own, so that a later step can undo the choice; this makes the greedy
order optimal after every step. The two end runs are pinned to either label in turn, which gives
four greedy sequences. Each uses a heap, and takes O(runs log runs) time.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.tails import KINDS, Layout, TailSpec, compute_pleat_depth
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.jit import kernel

_PINNED_WEIGHT = 2.0**50
_BUDGET_SAMPLE_COUNT = 48  # Budgets at which a wide tail's size is estimated.
_MAX_RUN_LENGTH = 4  # In intervals. A longer run makes no tail larger.


class Curve(NamedTuple):
    """Descending depths, and the minimum training error weight at each."""

    depths: Ints
    errors: Ints | Floats


class _Merges(NamedTuple):
    """One greedy sequence. Step k relabels runs first[k] to last[k]; entry 0 does nothing."""

    depths: Ints
    errors: Floats
    first: Ints
    last: Ints


def compute_depth_curve(weight: Floats) -> Curve:
    """Return the pleated tail's depth against errors, for runs of these weights."""
    sequences = _compute_merge_sequences(weight)
    return compute_pareto_frontier(
        np.concatenate([merges.depths for merges in sequences]),
        np.concatenate([merges.errors for merges in sequences]),
    )


def compute_pareto_frontier(depths: Ints, errors: Ints | Floats) -> Curve:
    """Return the (depth, errors) pairs that no other pair dominates."""
    order = np.lexsort((depths, errors))
    depths, errors = depths[order], errors[order]
    keep = np.append(True, depths[1:] < np.minimum.accumulate(depths)[:-1])
    return Curve(depths[keep], errors[keep] if (errors % 1).any() else errors[keep].astype(int))


def select_runs_to_flip(weight: Floats, budget: float) -> Bools:
    """Return a mask of the runs to relabel for the minimum depth within `budget`.

    Ties go to the lowest error weight.
    """
    return next(select_runs_for_budgets(weight, [budget]))


def select_runs_for_budgets(weight: Floats, budgets: Iterable[float]) -> Iterator[Bools]:
    """Yield `select_runs_to_flip` for each budget, computing the merges only once."""
    sequences = _compute_merge_sequences(weight)
    for budget in budgets:
        choices = []
        for merges in sequences:
            step_count = np.searchsorted(merges.errors, budget, side="right")
            step = int(np.argmin(merges.depths[:step_count]))
            choices.append((merges.depths[step], merges.errors[step], step, merges))
        *_, step, merges = min(choices, key=lambda choice: choice[:2])
        flips = np.bincount(merges.first[1 : step + 1], minlength=len(weight) + 1)
        flips += np.bincount(merges.last[1 : step + 1] + 1, minlength=len(weight) + 1)
        yield np.cumsum(flips[:-1]) % 2 == 1


def estimate_tail_sizes(
    weight: Floats, tail: str, network: Network, size: int, added_errors: float
) -> tuple[Ints, Floats]:
    """Return tail sizes in neurons for runs of these weights, and the error weight that each adds.

    The sizes of pleated tails are exact. Those of the kind `tail` are estimates, scaled to match
    the actual tail's `size` at its `added_errors`.
    """
    depths, pleated_errors = compute_depth_curve(weight)
    sizes, errors = np.append(2 * depths, size), np.append(1.0 * pleated_errors, added_errors)
    if (
        tail not in KINDS
        or 2 * depths[np.searchsorted(pleated_errors, added_errors, "right") - 1] <= size
    ):
        return sizes, errors
    sample_indices = np.unique(np.geomspace(1, len(depths), _BUDGET_SAMPLE_COUNT).astype(int)) - 1
    budgets = np.append(added_errors, errors[sample_indices])
    flips = select_runs_for_budgets(weight, budgets)
    estimates = np.array(
        [KINDS[tail].estimate_size(_build_synthetic_spec(weight, flip, network)) for flip in flips]
    )
    is_valid = np.isfinite(estimates) & np.isfinite(estimates[0]) & (estimates[0] > 0)
    scaled = np.ceil(estimates[is_valid] * size / estimates[0] / 2).astype(int) * 2
    return np.append(sizes, scaled), np.append(errors, budgets[is_valid])


def _build_synthetic_spec(weight: Floats, flip: Bools, network: Network) -> TailSpec:
    """Approximate the training rows, which are not stored, by one interval per unit of weight."""
    runs = (np.arange(len(weight)) % 2 == 1) ^ flip
    label = np.repeat(runs, np.clip(weight, 1, _MAX_RUN_LENGTH).astype(int))
    positions = np.arange(len(label), dtype=float)
    layout = Layout(positions, positions, label, np.ones(len(label)))
    return TailSpec(layout, positions > len(label) / 2, network.precision, max(network.width, 2), 0)


def _compute_merge_sequences(weight: Floats) -> list[_Merges]:
    """Return the greedy sequence for each of the four labellings of the two ends."""
    sequences = []
    for flip_first, flip_last in product([0, 1], repeat=2):
        # An end that keeps its label is pinned; otherwise a pinned run is added beyond it.
        padded = np.pad(weight.astype(np.float64), (flip_first, flip_last))
        padded[[0, -1]] = _PINNED_WEIGHT
        costs, first, last = _merge_lightest_runs(padded)
        cuts = len(padded) - 1 - 2 * np.arange(len(costs))
        sequences.append(
            _Merges(
                compute_pleat_depth(cuts), np.cumsum(costs), first - flip_first, last - flip_first
            )
        )
    return sequences


@kernel
def _merge_lightest_runs(weight: Floats) -> tuple[Floats, Ints, Ints]:
    """Merge runs until only the pinned ends remain, overwriting `weight`.

    Returns each step's cost, and the first and last original run that it relabels. A merged run
    has the index of its first original run.
    """
    count = len(weight)
    steps = (count + 1) // 2
    costs = np.zeros(steps)
    first, last = np.zeros((2, steps), np.int64)
    before, after = np.arange(count) - 1, np.arange(count) + 1
    heap = [(weight[run], run) for run in range(count)]
    heapq.heapify(heap)
    for step in range(1, steps):
        cost, run = heapq.heappop(heap)
        while cost != weight[run]:
            cost, run = heapq.heappop(heap)
        left, right = before[run], after[run]
        costs[step], first[step], last[step] = cost, run, right - 1
        weight[left] += weight[right] - cost
        weight[run] = weight[right] = -1
        after[left] = after[right]
        if after[left] < count:
            before[after[left]] = left
        heapq.heappush(heap, (weight[left], left))
    return costs, first, last

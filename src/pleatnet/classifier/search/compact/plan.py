"""The order of the search for `objective="bytes"` and `max_bytes`.

1. Train, round and pack a linear front, so that there is a model at once.
2. Train a large front of each depth, and prune it repeatedly. Its estimated bytes fall as it loses
   units, and rise again as it misclassifies more points.
3. Train the two best candidates for longer, then round and pack them.
4. If none fits in `max_bytes`, try smaller ones, and otherwise refuse with a remedy.

The candidates depend on neither the value of `max_bytes` nor the tolerance, so the values that a
refusal advises are sure to work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pleatnet.classifier.packing import PackedNet, pack_front
from pleatnet.classifier.problem import Options
from pleatnet.classifier.search.compact.jobs import Candidate, CompactTask
from pleatnet.classifier.search.compact.rounding import SUM_BITS, PartlyRoundedFront
from pleatnet.errors import PleatnetError
from pleatnet.messages import Parameter
from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.plans import JobChain, Plan, interleave_chains, rescale_progress
from pleatnet.utils.arrays import Ints

_MAX_WEIGHTS = 6000  # Bounds the time of a lookup.
_MIN_WIDTH, _MAX_WIDTH = 12, 64  # Of a hidden layer, before pruning.
_BYTES_PER_WEIGHT = 0.85  # Expected after rounding.
_COARSE_BYTES_PER_WEIGHT = 0.62  # For accuracy, more weights are worth more than finer ones.
_MIN_BITS_PER_LAYER = 7  # Each layer must be able to widen the sums by this much.
_FINAL_ROUNDS = 10
_MAX_FALLBACKS = 4

# Takes a packed net and its cost, which is the value of the objective.
Submit = Callable[[PackedNet, float], Any]


def plan_compact_search(
    rows: DistinctRows, n_classes: int, ranges: Ints, options: Options, submit: Submit
) -> Plan:
    """Submit packed nets, each within `max_bytes` and of a lower cost than the previous one."""
    search = _CompactSearch(CompactTask.from_rows(rows, ranges, options), options, submit)
    n_inputs, n_outputs = len(ranges), n_classes if n_classes > 2 else 1
    yield from _run_chains([search.collect_candidates([n_inputs, n_outputs])], 0, 0.02, 3)
    linear = search.candidates[0]
    yield from _run_chains([search.finish_candidate(linear, rounds=0)], 0.02, 0.04, 2)
    if options.effort:
        n_weights: float = _MAX_WEIGHTS
        if options.objective != "accuracy":  # A far larger front cannot beat the linear one.
            linear_size = len(linear.front.parameters) + 2 * linear.misclassified_count
            n_weights = min(n_weights, 4 * linear_size)
        free_bits = SUM_BITS - np.log2(search.task.scaling.max_inputs.max() + 1)
        chains = [
            search.collect_candidates(_choose_widths(n_inputs, n_outputs, depth, n_weights))
            for depth in (3, 2, 1)
            if (depth + 1) * _MIN_BITS_PER_LAYER <= free_bits
        ]
        yield from _run_chains(chains, 0.04, 0.55, 14)
        finalists = sorted(search.candidates, key=search.rank_candidate)[:2]
        chains = [search.finish_candidate(candidate) for candidate in finalists]
        yield from _run_chains(chains, 0.55, 1, _FINAL_ROUNDS + 5)
    if options.max_bytes and search.best_cost is None:
        yield from _run_chains([search.try_fallbacks(options.max_bytes)], 1, 1, 1)


@dataclass
class _CompactSearch:
    """The state that the chains of jobs share."""

    task: CompactTask
    options: Options
    submit: Submit
    candidates: list[Candidate] = field(default_factory=list)
    best_cost: float | None = None  # Of the last submitted net.
    min_bytes: float = np.inf  # Among the fronts that were rounded for the fewest bytes.
    last_packed: PackedNet | None = None

    def rank_candidate(self, candidate: Candidate) -> tuple[float, float]:
        """Return the sort key: the expected bytes above `max_bytes`, and then the cost."""
        for_accuracy = self.options.objective == "accuracy"
        bytes_per_weight = _COARSE_BYTES_PER_WEIGHT if for_accuracy else _BYTES_PER_WEIGHT
        excess = _estimate_bytes(candidate, bytes_per_weight) - (self.options.max_bytes or np.inf)
        n_bytes = _estimate_bytes(candidate)
        return max(0, excess), self._compute_cost(candidate, n_bytes, candidate.misclassified_count)

    def collect_candidates(self, widths: list[int]) -> JobChain:
        """Train a front of these `widths`, and record it and its successive prunings."""
        rng = np.random.default_rng([self.options.seed, len(widths)])
        front, chain_min_bytes, keep_fraction = initialise_front(widths, rng), np.inf, 1.0
        prune_and_train = self.task.prune_and_train
        for _ in range(2):
            front = (yield partial(prune_and_train, front, keep_fraction, *rng.spawn(1))).front
        while True:
            candidate = yield partial(prune_and_train, front, keep_fraction, *rng.spawn(1))
            if keep_fraction < 1 and candidate.front.size == front.size:
                return
            self.candidates.append(candidate)
            front, n_bytes = candidate.front, _estimate_bytes(candidate)
            chain_min_bytes = min(chain_min_bytes, n_bytes)
            if self.options.max_bytes:
                keep_fraction = 0.8
            elif n_bytes > 1.25 * chain_min_bytes:
                return
            else:
                keep_fraction = 0.6 if candidate.slot_bytes < n_bytes / 3 else 0.8
                # Submit a large gain at once, in case the search is stopped.
                if n_bytes < self.min_bytes / 3 and front.size:
                    self.min_bytes = n_bytes
                    yield from self.finish_candidate(candidate, rounds=0)

    def finish_candidate(
        self, candidate: Candidate, rounds: int = _FINAL_ROUNDS, front_bytes: float | None = None
    ) -> JobChain:
        """Train for `rounds` more, then round, pack and submit.

        The front is rounded to fit in `front_bytes` or, if that is None, as the objective requires.
        """
        front, max_bytes = candidate.front, self.options.max_bytes
        rng = np.random.default_rng([self.options.seed, *front.widths])
        for learning_rate in pairwise(np.linspace(0.015, 0.0002, rounds + 1)):
            front = yield partial(self.task.continue_training, front, learning_rate, *rng.spawn(1))
        if front_bytes is None and max_bytes and self.options.objective != "bytes":
            front_bytes = max_bytes - 1.2 * candidate.slot_bytes
        max_bits = front_bytes and 8 * (front_bytes - 4)  # Leaves room for the array's padding.
        rounded = PartlyRoundedFront.from_front(front, self.task.scaling)
        while rounded.n_unrounded:
            rounded = yield partial(self.task.round_next_layer, rounded, max_bits, *rng.spawn(1))
        target_bytes = max_bytes if front_bytes and max_bytes else 0
        self.last_packed = packed = yield partial(
            self.task.pack_rounded_front, rounded, target_bytes
        )
        if front_bytes is None:
            self.min_bytes = min(self.min_bytes, packed.n_bytes)
        cost = self._compute_cost(candidate, packed.n_bytes, len(packed.keys))
        is_improvement = self.best_cost is None or cost < self.best_cost
        if is_improvement and packed.n_bytes <= (max_bytes or np.inf):
            self.best_cost = cost
            self.submit(packed, cost)

    def try_fallbacks(self, max_bytes: int) -> JobChain:
        """Try the smallest candidate, then the best whose fronts fit; raise if none does."""
        rounds = _FINAL_ROUNDS if self.options.effort else 0
        if self.options.objective != "bytes":
            self.options = replace(self.options, objective="bytes")
            yield from self.finish_candidate(min(self.candidates, key=_estimate_bytes), rounds)
        slotless = sorted(
            (candidate._replace(slot_bytes=0) for candidate in self.candidates),
            key=lambda candidate: (
                max(max_bytes, _estimate_bytes(candidate)),
                candidate.misclassified_count,
            ),
        )
        # Packing can add bytes that rounding did not estimate, so the first may not fit.
        for candidate in slotless[:_MAX_FALLBACKS]:
            if self.best_cost is None:
                yield from self.finish_candidate(candidate, rounds, max_bytes)
        if self.best_cost is None and self.last_packed:
            raise self._build_size_error(self.last_packed.front, max_bytes)

    def _build_size_error(self, front: Network, max_bytes: int) -> PleatnetError:
        """Return the refusal, with the tolerance that leaves `front`'s errors uncorrected."""
        points, labels, weights = self.task.points, self.task.labels, self.task.weights
        ranges = self.task.scaling.ranges
        n_bytes = pack_front(front, points, labels, ranges, None, np.inf, max_bytes).n_bytes
        error_weight = weights[front.answers(points) != labels].sum()
        basis_points = np.ceil(1e4 * error_weight / weights.sum() + 0.01)
        tolerance = Parameter("tolerance", float(basis_points / 1e4))
        remedy = t"Allow that many, or set {tolerance}."
        if n_bytes > max_bytes:
            remedy = t"Allow more: even with {tolerance}, one takes {n_bytes:,}."
        cause = f"the smallest found takes {self.min_bytes:,} bytes"
        return PleatnetError(
            t"No model fits in {Parameter('max_bytes', max_bytes)}: {cause}. {remedy}"
        )

    def _compute_cost(self, candidate: Candidate, n_bytes: float, slot_count: float) -> float:
        """Return the value of the objective: bytes, neurons or validation loss."""
        size = candidate.front.size + 3 * np.sqrt(slot_count)  # The tail grows as that root.
        costs = {"bytes": n_bytes, "size": size, "accuracy": candidate.validation_loss}
        return costs[self.options.objective]


def _estimate_bytes(candidate: Candidate, bytes_per_weight: float = _BYTES_PER_WEIGHT) -> float:
    return bytes_per_weight * len(candidate.front.parameters) + candidate.slot_bytes


def _choose_widths(n_inputs: int, n_outputs: int, depth: int, n_weights: float) -> list[int]:
    """Return the widths of a front with `depth` equal hidden layers and about `n_weights`."""
    width = np.roots([depth - 1, n_inputs + n_outputs, -n_weights]).max()
    return [n_inputs, *[int(np.clip(width, _MIN_WIDTH, _MAX_WIDTH))] * depth, n_outputs]


def _run_chains(chains: list[JobChain], start: float, end: float, expected_batches: int) -> Plan:
    """Interleave `chains`, reporting progress from `start` to `end` over `expected_batches`."""
    plan = interleave_chains(chains, lambda batch_count: batch_count / expected_batches)
    return rescale_progress(plan, start, end)

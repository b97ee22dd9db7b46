"""Choosing which nodes become nets, and training those nets.

1. *Screening.* The nodes whose subtrees take the most bytes each get a short training, once for
   each embedding. A net starts at the largest shape that its budgets allow, and is pruned for as
   long as its estimated size falls.
2. *Selection.* The trees are pruned with those estimates, which picks disjoint nodes.
3. *Finishing.* The selected nets are trained for longer, and selected again.
4. *Encoding.* They are rounded and given corrections, once for each profile.

Every net is a chain of short jobs with a seed of its own, and reads only the cells of its box.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from pleatnet.lookup.decoder import compute_max_instructions
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.nets import MAX_AXIS_SIZE, MAX_LAYER_WIDTH, Embedding
from pleatnet.lookup.encoder.nodes import Leaf
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout
from pleatnet.lookup.search.forest import Forest
from pleatnet.lookup.search.leaf_cells import LeafCells
from pleatnet.lookup.search.net_profiles import NetProfile
from pleatnet.lookup.search.net_quantisation import (
    PartialNet,
    encode_quantised_net,
    quantise_next_layer,
)
from pleatnet.lookup.search.net_training import NetTask
from pleatnet.lookup.search.regions import Box
from pleatnet.lookup.search.tree import MAX_LEAF_CELLS, Constraints, LeafOption
from pleatnet.lookup.search.tree_kernels import DISTINCT_COUNT, END, START
from pleatnet.training.front import Front
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.plans import Batch, JobChain, interleave_chains, rescale_progress
from pleatnet.utils.arrays import Floats

_KNOT_LIMITS, _MAX_FINE_AXES = (1, 8, 48), 3
_MIN_SUBTREE_BYTES = 30  # A smaller subtree cannot pay for a net's header.
_MAX_PARAMETERS = 3500
# In bytes of the subtree for each parameter of the net that would replace it: where a net starts;
# the most that one net can be expected to replace; and above which it is not even tried.
_INITIAL_RATIO, _SUFFICIENT_RATIO, _HOPELESS_RATIO = 2.5, 8, 50
_MIN_WHOLE_PARAMETERS = 1000  # A subtree that suffices for so large a net is not divided further.
_MAX_CELLS_PER_ENTRY = 32  # Where a net would also have to learn which cells are empty.
_PRUNING_FRACTION = 0.72
_FINISHING_ROUNDS = 40
_MAX_SPARE_SAMPLES, _MAX_SPARE_EPOCHS, _MAX_CELLS_WITH_SPARE_TIME = 2e7, 600, 1e6
_FINISHING_GAIN = 0.7  # The fraction of a screened net's loss that is left after finishing.
_MAX_FULL_EFFORT_BYTES = 100_000  # Over all sites. Each net of a larger table gets less training.
_CHAINS_PER_BATCH, _MAX_BATCH_CELLS = 32, 1 << 23
_MAX_JOB_WORK = 3e9  # Samples times parameters, which is about half a second.
_MAX_SHRINKS, _SHRINKING_FRACTION = 2, 0.87  # Of a net that turns out to be too slow.


class Site(NamedTuple):
    """A node that a net might replace."""

    tree_index: int
    node: int
    box: Box
    label_count: int
    subtree_bytes: float
    instruction_budget: float


class Candidate(NamedTuple):
    """A net in floating point, for one site."""

    site: Site
    embedding: Embedding
    front: Front
    estimate: LeafOption


type Options = dict[int, dict[int, list[LeafOption]]]  # By tree and node.


class NetSearch:
    """One search for nets, within `max_instructions` for a whole lookup.

    The first of `profiles` guides the training, and the selected nets are encoded in each.
    `effort` scales the training of each net and the number of sites.
    """

    def __init__(
        self,
        forest: Forest,
        max_instructions: float,
        profiles: list[NetProfile],
        effort: float,
        seed: int,
    ) -> None:
        self._forest, self._profiles, self._seed = forest, profiles, seed
        self._costs = forest.estimate_event_costs(profiles[0].net_format)
        self._constraints = Constraints(self._costs, max_instructions)
        # Where a net's size is limited, many small boxes make up for it.
        site_count = np.clip(8e5 / max_instructions, 12, 400) * min(effort, 4) ** 0.5
        self._sites = self._choose_sites(int(site_count) + 2 * len(set(forest.partitions)))
        total_bytes = sum(site.subtree_bytes for site in self._sites)
        self._effort = effort * min(1, (_MAX_FULL_EFFORT_BYTES / (1 + total_bytes)) ** 0.25)

    def run(self) -> Generator[Batch, list[Any], list[Options]]:
        """Search as a plan, and return the encoded leaves for each profile."""
        screenings = [
            (site, self._screen_site(site, embedding))
            for site in self._sites
            for embedding in _list_embeddings(site.box.sizes)
        ]
        screened = yield from rescale_progress(_run_chains(screenings), 0, 0.4)
        selected = self._select_candidates(screened)
        if len(selected) == 1:  # The runner-up can be trained at the same time.
            rivals = [other for other in screened if other.site == selected[0].site]
            selected = sorted(rivals, key=lambda other: other.estimate.byte_count)[:2]
        finishes = [(candidate.site, self._finish_candidate(candidate)) for candidate in selected]
        finished = yield from rescale_progress(_run_chains(finishes), 0.4, 0.8)
        encodings = [
            (candidate.site, self._encode_candidate(candidate, profile))
            for candidate in self._select_candidates(finished)
            for profile in self._profiles
        ]
        encoded = yield from rescale_progress(_run_chains(encodings), 0.8, 1)
        return [
            _group_options((site, option) for site, own, option in encoded if own == profile)
            for profile in self._profiles
        ]

    def _choose_sites(self, max_count: int) -> list[Site]:
        """Return the nodes with the largest subtrees that suit a net, in the first trees."""
        forest, sites = self._forest, []
        for index in map(forest.partitions.index, dict.fromkeys(forest.partitions)):
            tree = forest.trees[index]
            byte_counts = forest.select_tree(index, Constraints(self._costs), {}).byte_counts
            budgets = forest.select_tree(index, self._constraints, {}).budgets
            capacities = np.minimum(budgets / self._costs[Event.WEIGHT], _MAX_PARAMETERS)
            is_last = byte_counts < _MIN_SUBTREE_BYTES
            for node, box, _ in tree.iterate_nodes(is_last):
                label_count, byte_count = int(tree.nodes[node, DISTINCT_COUNT]), byte_counts[node]
                is_valid = box.cell_count <= MAX_LEAF_CELLS and max(box.sizes) <= MAX_AXIS_SIZE
                is_hopeless = byte_count > _HOPELESS_RATIO * capacities[node]
                if forest.layout.has_empty_code:
                    entry_count = int(tree.nodes[node, END] - tree.nodes[node, START])
                    is_hopeless |= box.cell_count > _MAX_CELLS_PER_ENTRY * entry_count
                if is_last[node] or is_hopeless or not is_valid or label_count > MAX_LAYER_WIDTH:
                    continue
                sites.append(Site(index, node, box, label_count, byte_count, budgets[node]))
                is_sufficient = byte_count <= _SUFFICIENT_RATIO * capacities[node]
                is_last[node] = is_sufficient and capacities[node] >= _MIN_WHOLE_PARAMETERS
        return sorted(sites, key=lambda site: -site.subtree_bytes)[:max_count]

    def _select_candidates(self, candidates: list[Candidate]) -> list[Candidate]:
        """Return the `candidates` that the smallest tree contains, by their estimates."""
        by_site = defaultdict(list)
        for candidate in candidates:
            by_site[candidate.site.tree_index, candidate.site.node].append(candidate)
        options = _group_options((candidate.site, candidate.estimate) for candidate in candidates)
        selected = [
            by_site[index, node][option]
            for index, selection in self._forest.select_trees(self._constraints, options)
            for node, option in self._forest.trees[index].find_chosen_options(selection)
        ]
        return sorted(selected, key=lambda candidate: -candidate.site.subtree_bytes)

    def _make_candidate(
        self, site: Site, embedding: Embedding, front: Front, loss: float
    ) -> Candidate:
        profile, widths = self._profiles[0], front.widths.tolist()
        instructions = profile.estimate_instructions(
            embedding, widths[1:-1], site.label_count, self._costs
        )
        estimate = LeafOption(profile.estimate_bytes(widths, loss), instructions)
        return Candidate(site, embedding, front, estimate)

    def _count_round_samples(self, task: NetTask, front: Front) -> float:
        """Return the points that one round of training visits."""
        cell_count = len(task.cells.offsets)
        return self._effort * (2e4 + 150 * min(len(front.parameters), cell_count))

    def _create_generator(
        self, site: Site, embedding: Embedding, stage: int
    ) -> np.random.Generator:
        key = [self._seed, stage, site.tree_index, site.node, embedding.feature_count]
        return np.random.default_rng(key)

    def _load_task(
        self, site: Site, embedding: Embedding, rng: np.random.Generator
    ) -> Generator[Any, Any, NetTask]:
        entries, code_sets = site.box.load_entries(self._forest.table), self._forest.code_sets
        cells = yield partial(LeafCells.from_entries, site.box.sizes, entries, code_sets)
        weight_decay = self._profiles[0].weight_decay
        return (yield partial(NetTask.from_cells, cells, embedding, weight_decay, *rng.spawn(1)))

    def _screen_site(
        self, site: Site, embedding: Embedding
    ) -> Generator[Any, Any, Candidate | None]:
        """Train ever smaller nets with one embedding, and return the best."""
        profile = self._profiles[0]
        max_parameters = min(_MAX_PARAMETERS, 8 + site.subtree_bytes / _INITIAL_RATIO)
        hidden_widths = profile.choose_hidden_widths(
            embedding, site.label_count, max_parameters, site.instruction_budget, self._costs
        )
        if hidden_widths is None or embedding.feature_count > MAX_LAYER_WIDTH:
            return None
        rng = self._create_generator(site, embedding, 0)
        task = yield from self._load_task(site, embedding, rng)
        front = initialise_front([embedding.feature_count, *hidden_widths, task.output_count], rng)
        samples, best = self._count_round_samples(task, front), None
        for fraction in chain([1, 1], repeat(_PRUNING_FRACTION)):
            job = partial(task.prune_and_train, front, fraction, samples, *rng.spawn(1))
            task, (front, loss) = yield job
            candidate = self._make_candidate(site, embedding, front, _FINISHING_GAIN * loss)
            byte_count, is_first = candidate.estimate.byte_count, best is None
            if best is None or byte_count < best.estimate.byte_count:
                best = candidate
            elif fraction < 1:
                break
            # Pruning cannot pay where the weights are a small part of the leaf.
            weight_fraction = profile.estimate_bytes(front.widths.tolist(), 0) / byte_count
            if not is_first and (weight_fraction < 0.3 or front.widths[1:-1].max(initial=0) <= 2):
                break
        return best

    def _finish_candidate(self, candidate: Candidate) -> Generator[Any, Any, Candidate]:
        """Train a candidate for many rounds, with a learning rate that falls throughout."""
        site, embedding, front, _ = candidate
        rng = self._create_generator(site, embedding, 1)
        task = yield from self._load_task(site, embedding, rng)
        samples = _FINISHING_ROUNDS * self._count_round_samples(task, front)
        if len(self._sites) == 1:
            # The other stages take time in proportion to the cells, so a small table has time left.
            cell_count = len(task.cells.offsets)
            spare_samples = _MAX_SPARE_SAMPLES * (1 - cell_count / _MAX_CELLS_WITH_SPARE_TIME)
            samples += self._effort * np.clip(spare_samples, 0, _MAX_SPARE_EPOCHS * cell_count)
        job_count = max(3, int(samples * len(front.parameters) / _MAX_JOB_WORK))
        for rates in pairwise(np.linspace(0.015, 0.0002, job_count + 1)):
            task = yield partial(task.relabel, front)
            front = yield partial(task.train, front, samples / job_count, rates, *rng.spawn(1))
        loss = yield partial(task.estimate_loss, front, *rng.spawn(1))
        return self._make_candidate(site, embedding, front, loss)

    def _encode_candidate(
        self, candidate: Candidate, profile: NetProfile
    ) -> Generator[Any, Any, tuple[Site, NetProfile, LeafOption] | None]:
        """Round a candidate and solve its corrections. Prune it if the leaf is too slow."""
        site, embedding, front, _ = candidate
        rng = self._create_generator(site, embedding, 2)
        task = yield from self._load_task(site, embedding, rng)
        task = yield partial(task.relabel, front)
        samples = self._count_round_samples(task, front)
        costs = self._forest.estimate_event_costs(profile.net_format)
        layout = replace(
            self._forest.layout, axis_sizes=site.box.sizes, net_format=profile.net_format
        )
        opcode = self._forest.trees[site.tree_index].opcodes.net
        for attempt in range(1 + _MAX_SHRINKS * bool(front.size)):
            if attempt:
                arguments = front, _SHRINKING_FRACTION, 5 * samples, *rng.spawn(1)
                task, (front, _) = yield partial(task.prune_and_train, *arguments)
            net = yield partial(PartialNet.from_front, task, front, *rng.spawn(1))
            while net.label_order is None:
                net = yield partial(quantise_next_layer, task, net, profile, samples, *rng.spawn(1))
            if not (leaf := (yield partial(encode_quantised_net, task, net, profile, opcode))):
                return None
            instructions = 0.0
            if np.isfinite(site.instruction_budget):
                instructions = yield partial(_measure_instructions, leaf, layout, costs)
            if instructions <= site.instruction_budget:
                return site, profile, LeafOption(len(leaf.data), instructions, leaf)
        return None


def _list_embeddings(sizes: tuple[int, ...]) -> list[Embedding]:
    """Return the distinct embeddings to try: linear, coarse and, for a few axes, fine."""
    has_few_axes = sum(size > 1 for size in sizes) <= _MAX_FINE_AXES
    limits = _KNOT_LIMITS if has_few_axes else _KNOT_LIMITS[:-1]
    return list(dict.fromkeys(Embedding.from_knot_limit(sizes, limit) for limit in limits))


def _group_options(pairs: Iterable[tuple[Site, LeafOption]]) -> Options:
    options: Options = {}
    for site, option in pairs:
        options.setdefault(site.tree_index, {}).setdefault(site.node, []).append(option)
    return options


def _measure_instructions(leaf: Leaf, layout: Layout, costs: Floats) -> float:
    """Return the most instructions that `leaf` takes on a cell of its box, which `layout` has."""
    program = Assembler(leaf, layout).assemble()
    return compute_max_instructions(program, costs) - costs[Event.LOOKUP]


def _run_chains[T](
    chains: Sequence[tuple[Site, Generator[Any, Any, T | None]]],
) -> Generator[Batch, list[Any], list[T]]:
    """Run `chains`, and return their results other than None, in order.

    They run in groups, which bounds a batch's time and the cells that are held at once.
    """
    results: list[T | None] = [None] * len(chains)

    def store_result(index: int) -> JobChain:
        results[index] = yield from chains[index][1]

    groups: list[list[JobChain]] = []
    cell_count = 0
    for index, (site, _) in enumerate(chains):
        cell_count += site.box.cell_count
        if not groups or len(groups[-1]) == _CHAINS_PER_BATCH or cell_count > _MAX_BATCH_CELLS:
            groups.append([])
            cell_count = site.box.cell_count
        groups[-1].append(store_result(index))
    for index, group in enumerate(groups):
        plan = interleave_chains(group, lambda batch_count: batch_count / (batch_count + 8))
        yield from rescale_progress(plan, index / len(groups), (index + 1) / len(groups))
    return [result for result in results if result is not None]

"""The order of the search: trees with blocks, staged tables, and then nets if they can pay.

Each stage submits whole programs. The tracker measures and verifies them, so a fault here can only
make a header larger.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.program import Layout, NetFormat, NodeKind, Program
from pleatnet.lookup.search.forest import Forest, ForestOptions, grow_forest
from pleatnet.lookup.search.net_profiles import choose_profiles
from pleatnet.lookup.search.net_search import NetSearch
from pleatnet.lookup.search.stages import search_staged_programs
from pleatnet.lookup.search.tracker import ProgramTracker
from pleatnet.lookup.search.tree import Constraints
from pleatnet.lookup.table import LookupTable
from pleatnet.training.plans import Batch, Plan, rescale_progress

_TREE_LIMITS = (500, 300, 200)  # In instructions. They give the faster alternatives.
_MAX_TREES_FOR_ALTERNATIVES = 6  # On a larger table, each program takes long to verify.
_MAX_SWEPT_ENTRIES = 1 << 14  # On a larger table, code is a small part of a fast header's flash.
_MAX_SWEPT_BYTES = 4000  # Of a tree. About the most flash of a header of `if` statements.
_MAX_BUDGET = 1 << 14  # In instructions.
_BUDGET_RATIO = 1.15  # Between consecutive budgets of a sweep.
_SMALL_PROGRAM_BYTES = 1500  # Below this, dropping the code for a kind of node may pay.
_MAX_BRANCH_BYTES = 1000  # Of a program that is also tried as `if` statements.
_MIN_FLASH_FOR_STAGES, _MIN_FLASH_FOR_NETS = 200, 800  # About their code and least data.
_MAX_NET_CODES = 256
_MAX_ATTEMPTS = 5
_BRANCH_KINDS = {NodeKind.CONSTANT, NodeKind.SHORT_TEST, NodeKind.LONG_TEST, NodeKind.REFERENCE}


def plan_search(
    table: LookupTable, layout: Layout, effort: float, seed: int, tracker: ProgramTracker
) -> Plan:
    """Submit programs for `table` to `tracker`. `layout` has only its axes and labels."""
    limit = tracker.max_instructions
    forest = yield from rescale_progress(grow_forest(table, layout), 0, 0.1)
    if forest:
        faster_limits = _TREE_LIMITS if len(forest.trees) <= _MAX_TREES_FOR_ALTERNATIVES else ()
        for tree_limit in dict.fromkeys([limit, np.inf, *faster_limits]):
            _submit_trees(forest, tree_limit, tracker)
            yield Batch([], 0.1)
    if tracker.min_flash_bytes > _MIN_FLASH_FOR_STAGES:
        (programs,) = yield Batch([partial(search_staged_programs, table, layout)], 0.1)
        for program in programs:
            tracker.submit(program)
    if forest is None:
        return
    if table.entry_count <= _MAX_SWEPT_ENTRIES:
        _sweep_budgets(forest, tracker)
    if np.isinf(tracker.min_flash_bytes):
        _submit_budget(forest, _find_min_budget(forest), tracker)
    has_few_codes = forest.code_sets.code_count <= _MAX_NET_CODES
    if effort and has_few_codes and _MIN_FLASH_FOR_NETS < tracker.min_flash_bytes < np.inf:
        yield from rescale_progress(_search_nets(forest, limit, effort, seed, tracker), 0.15, 1)


def _search_nets(
    forest: Forest, limit: float, effort: float, seed: int, tracker: ProgramTracker
) -> Plan:
    profiles = choose_profiles(limit)
    if len(forest.trees) > _MAX_TREES_FOR_ALTERNATIVES:
        profiles = profiles[:1]
    results = yield from NetSearch(forest, limit, profiles, effort, seed).run()
    for profile, options in zip(profiles, results, strict=True):
        if options:
            _submit_trees(forest, limit, tracker, options, profile.net_format)


def _submit_trees(
    forest: Forest,
    limit: float,
    tracker: ProgramTracker,
    options: ForestOptions | None = None,
    net_format: NetFormat | None = None,
) -> None:
    """Submit the smallest trees within `limit`.

    The selection only estimates instructions, so it is repeated with a lower budget if the
    measured count is over the limit.
    """
    constraints = Constraints(forest.estimate_event_costs(net_format), limit)
    for _ in range(_MAX_ATTEMPTS):
        excess = np.inf
        for program in _assemble_programs(forest, constraints, options or {}, net_format):
            excess = min(excess, tracker.submit(program).instruction_count - limit)
            if excess <= 0 and len(program.data) > _SMALL_PROGRAM_BYTES:
                return
        if not 0 < excess < np.inf:
            return
        constraints = constraints._replace(
            instruction_budget=constraints.instruction_budget - excess
        )


def _assemble_programs(
    forest: Forest, constraints: Constraints, options: ForestOptions, net_format: NetFormat | None
) -> Iterator[Program]:
    """Yield the smallest tree, and then forms of it that need less code or fewer instructions."""
    layout = replace(forest.layout, net_format=net_format)
    for uses_blocks, uses_palettes in (True, True), (True, False), (False, False):
        variant = constraints._replace(uses_blocks=uses_blocks, uses_palettes=uses_palettes)
        if (root := forest.build_root(variant, options)) is None:
            return
        assembler = Assembler(root, layout)
        yield (program := assembler.assemble())
        if NodeKind.REFERENCE in program.layout.node_kinds:
            yield assembler.assemble(uses_references=False)
        if len(program.data) > _SMALL_PROGRAM_BYTES:
            return
        for uses_references in True, False:
            yield assembler.assemble(uses_references, uses_short_tests=False)
        if program.layout.node_kinds <= _BRANCH_KINDS and len(program.data) <= _MAX_BRANCH_BYTES:
            yield Program(replace(program.layout, as_branches=True), program.data)


def _sweep_budgets(forest: Forest, tracker: ProgramTracker) -> None:
    """Submit the small trees of a geometric series of budgets, whatever the tracker's limit.

    The selection assumes a header with every kind of node. A tree with fewer kinds takes fewer
    instructions and less code, so the best one within a limit may belong to any budget.
    """
    budget, previous_bytes = float(_find_min_budget(forest)), np.inf
    min_bytes = _estimate_tree_bytes(forest, np.inf)
    while previous_bytes > min_bytes and budget < _MAX_BUDGET:
        byte_count = _estimate_tree_bytes(forest, budget)
        if byte_count < min(previous_bytes, _MAX_SWEPT_BYTES):
            _submit_budget(forest, budget, tracker)
        budget, previous_bytes = budget * _BUDGET_RATIO, byte_count


def _submit_budget(forest: Forest, budget: float, tracker: ProgramTracker) -> None:
    """Submit each form of the smallest tree without nets within `budget` instructions."""
    constraints = Constraints(forest.estimate_event_costs(), budget)
    for program in _assemble_programs(forest, constraints, {}, None):
        tracker.submit(program)


def _find_min_budget(forest: Forest) -> int:
    """Bisect for the lowest budget of instructions that some tree meets."""
    infeasible, feasible = 0, _MAX_BUDGET
    while feasible - infeasible > 1:
        middle = (infeasible + feasible) // 2
        if np.isfinite(_estimate_tree_bytes(forest, middle)):
            feasible = middle
        else:
            infeasible = middle
    return feasible


def _estimate_tree_bytes(forest: Forest, budget: float) -> float:
    """Return the bytes of the smallest trees within `budget`, or infinity if there are none."""
    byte_count = 0.0
    for choice in forest.select_trees(Constraints(forest.estimate_event_costs(), budget), {}):
        if np.isinf(byte_count := byte_count + choice.selection.byte_counts[0]):
            break
    return byte_count

"""The flash, instructions and stack of `NAME_predict` on a Cortex-M0, without a compiler.

Each figure is a sum of terms in the features of cost_features.py. The coefficients in
cost_coefficients.json are fitted to gcc's output by benchmarks/cost_calibration.py, which must be
run again after a change to the templates. Those for instructions are upper bounds on every
measured lookup, and are increased by a margin for programs that were not measured.

The model does not simulate gcc. It is least precise for a small stack frame, which depends on the
registers that gcc saves, and for `if` statements, which gcc may merge.
"""

import json
import math
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from pleatnet.lookup.c.branches import Branch, read_branches
from pleatnet.lookup.c.cost_features import (
    Features,
    describe_branch,
    describe_branches,
    describe_variant,
    evaluate_term,
    is_single_step,
)
from pleatnet.lookup.c.variant import Variant
from pleatnet.lookup.cost import Cost
from pleatnet.lookup.decoder import compute_max_instructions
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, Program
from pleatnet.utils.arrays import Floats

_INSTRUCTION_MARGIN = 1.03
_INTERPRETER_MARGIN_INSTRUCTIONS = 3  # For a register that gcc spills once in a lookup.
_TYPICAL_BRANCH_INSTRUCTIONS = 3.5


def estimate_event_costs(layout: Layout) -> Floats:
    """Return the instructions of each `Event`, shaped (len(Event),).

    With `as_branches` a test's cost depends on its threshold, so the figure is only typical.
    """
    features = _describe_layout(layout)
    if not layout.as_branches:
        return _compute_event_costs(features)
    costs = np.zeros(len(Event))
    costs[Event.LOOKUP] = _INSTRUCTION_MARGIN * _sum_terms("branches_lookup", features)
    costs[[Event.SHORT_TEST, Event.LONG_TEST]] = _TYPICAL_BRANCH_INSTRUCTIONS
    return costs


def compute_cost(program: Program) -> Cost:
    """Return the cost of `program`. The instruction count is the maximum over all inputs."""
    variant = Variant(program.layout)
    features = describe_variant(variant, is_single_step(program))
    code_bytes = _sum_terms("code_bytes", features) + variant.range_check.table_bytes
    if program.layout.as_branches:
        root, program_bytes = read_branches(program), 0
        code_bytes += sum(
            _sum_terms("branch_bytes", each) for each in describe_branches(variant, root)
        )
        instructions = _sum_terms("branches_lookup", features) + _find_slowest_path(variant, root)
        instructions *= _INSTRUCTION_MARGIN
    else:
        program_bytes = len(program.data)
        instructions = compute_max_instructions(program, _compute_event_costs(features))
    return Cost(
        constant_bytes=program_bytes + variant.range_check.table_bytes,
        flash_bytes=program_bytes + round(code_bytes),
        instruction_count=math.floor(instructions),
        stack_bytes=4 * round(max(_sum_terms("stack_bytes", features), 0) / 4),
    )


def _find_slowest_path(variant: Variant, root: Branch | int) -> float:
    """Return the most instructions that the `if` statements take from `root` to an answer."""

    @cache
    def find_from_node(node: Branch | int) -> float:
        if isinstance(node, int):
            return 0
        own_count = _sum_terms("branch_instructions", describe_branch(variant, root, node))
        return own_count + max(find_from_node(node.left), find_from_node(node.right))

    return find_from_node(root)


def _compute_event_costs(features: Features) -> Floats:
    costs = _INSTRUCTION_MARGIN * np.array([_sum_terms(event.name, features) for event in Event])
    costs[Event.LOOKUP] += _INTERPRETER_MARGIN_INSTRUCTIONS
    return costs


@lru_cache(maxsize=1024)
def _describe_layout(layout: Layout) -> Features:
    return describe_variant(Variant(layout))


def _sum_terms(quantity: str, features: Features) -> float:
    terms = _load_coefficients()[quantity]
    return sum(coefficient * evaluate_term(term, features) for term, coefficient in terms.items())


@cache
def _load_coefficients() -> dict[str, dict[str, float]]:
    return json.loads((files("pleatnet.lookup.c") / "cost_coefficients.json").read_text())

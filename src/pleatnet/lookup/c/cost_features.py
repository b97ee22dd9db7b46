"""The properties of a layout, and of a tree of `if` statements, on which its cost depends.

A cost is a sum of terms. A term is a coefficient times a product of these features, and is named
by joining their names with `*`. The term "1" is a constant.
"""

import math
from collections.abc import Mapping

from pleatnet.lookup.c.branches import Branch, count_uses, get_test_count
from pleatnet.lookup.c.range_check import count_constant_bytes, count_constant_instructions
from pleatnet.lookup.c.variant import Variant
from pleatnet.lookup.program import NodeKind, Program

type Features = Mapping[str, float]

_LAST_STEP_FLAG = 128
_MAX_AXES_IN_REGISTERS = 4
_MAX_NEAR_TEST_COUNT = 16  # Beyond this many tests, a conditional branch may not reach its target.


def evaluate_term(term: str, features: Features) -> float:
    return math.prod(features[name] for name in term.split("*"))


def is_single_step(program: Program) -> bool:
    """Return whether `program` is a lone leaf of one stage or layer, whose loop gcc removes."""
    kinds, axis_count = program.layout.node_kinds, len(program.layout.axis_sizes)
    if kinds == {NodeKind.NET}:
        return program.data[1 + (axis_count + 1) // 2] >= _LAST_STEP_FLAG
    return kinds == {NodeKind.STAGED} and program.data[1] >= _LAST_STEP_FLAG


def describe_variant(variant: Variant, has_single_step: bool = False) -> Features:
    """Return the features of the code. `has_single_step` is the result of `is_single_step`."""
    layout, axis_count = variant.layout, variant.axis_count
    has_tree = variant.has_tests or variant.has(NodeKind.REFERENCE)
    has_stage_loop = variant.has(NodeKind.STAGED) and not has_single_step
    has_nets = variant.has(NodeKind.NET)
    # Otherwise gcc keeps the box in registers.
    is_box_in_memory = has_nets or variant.has_index_loop
    is_box_in_memory |= axis_count > 1 and (variant.has_tests or has_stage_loop)
    box_bytes = axis_count * variant.box_dtype.itemsize * (1 + variant.has_sizes)
    has_index_statements = variant.has_index and not variant.has_index_loop
    features: dict[str, float] = {kind.value: variant.has(kind) for kind in NodeKind}
    features |= {
        "1": 1,
        "as_branches": layout.as_branches,
        "is_interpreted": not layout.as_branches,
        "axis_count": axis_count,
        "has_axes": axis_count > 1,
        "has_over_two_axes": axis_count > 2,
        "has_over_three_axes": axis_count > 3,
        "has_over_four_axes": axis_count > 4,
        "has_empty_code": layout.has_empty_code,
        "has_offsets": variant.has_offsets,
        "has_sizes": variant.has_sizes,
        "has_tests": variant.has_tests,
        "has_tree": has_tree,
        "is_leaf": not has_tree and not layout.as_branches,
        "has_stage_loop": has_stage_loop,
        "has_single_stage": variant.has(NodeKind.STAGED) and has_single_step,
        "has_layer_loop": has_nets and not has_single_step,
        "has_calls": has_nets or variant.field_read_count > 1,
        "has_no_net": not has_nets,
        "has_box": is_box_in_memory,
        "saves_all_registers": (is_box_in_memory or has_stage_loop) and not has_nets,
        "has_one_axis": axis_count == 1,
        "has_wide_box": variant.box_dtype.itemsize > 1,
        "box_bytes": is_box_in_memory * -(-box_bytes // 8) * 8,
        "stores_per_axis": is_box_in_memory * (1 + variant.has_sizes),
        "index_loop": variant.has_index_loop,
        "index_loop_axes": variant.has_index_loop * (axis_count - 1),
        "index_statements": has_index_statements * (axis_count - 1),
        "reads_fields": variant.field_read_count > 0,
        "calls_read_field": variant.field_read_count > 1,
        "field_load_size": variant.field_load_size * (variant.field_read_count > 0),
        "has_wide_fields": variant.field_load_size > 2,
        "extra_link_bytes": min(layout.link_size, 4) - 1,
        "extra_threshold_bytes": layout.threshold_size - 1,
    }
    return features | _describe_range_check(variant) | _describe_nets(variant)


def _describe_range_check(variant: Variant) -> dict[str, float]:
    layout, check = variant.layout, variant.range_check
    tables = [table for table in (check.last_offsets, check.first_inputs) if table is not None]
    first_inputs = [layout.first_inputs[axis] for axis in check.separate_axes]
    sizes = [layout.axis_sizes[axis] for axis in check.separate_axes]
    # A small first input is added or subtracted as an immediate operand.
    constants = [abs(first) if abs(first) < 256 else -first for first in first_inputs]
    constants += [size - 1 for size in sizes]
    stored_sizes = sizes * variant.has_sizes
    loop_first = check.common_first_input * (len(tables) == 1)
    return {
        "check_statements": len(sizes),
        "check_subtractions": sum(map(bool, first_inputs)),
        "check_constant_bytes": sum(map(count_constant_bytes, constants)),
        "check_constant_instructions": sum(map(count_constant_instructions, constants)),
        "wide_size_stores": sum(size > 255 for size in stored_sizes),
        "check_loop": bool(tables),
        "check_loop_axes": bool(tables) * variant.axis_count,
        "has_first_table": len(tables) == 2,
        "has_loop_first": bool(loop_first),
        "has_wide_loop_first": abs(loop_first) > 255,
        "wide_tables": sum(table.itemsize > 1 for table in tables),
    }


def _describe_nets(variant: Variant) -> dict[str, float]:
    net_format, has_corrections = variant.net_format, variant.has_corrections
    weight_bits = net_format.weight_bits if net_format else None
    rank_limit = net_format.rank_limit if net_format and has_corrections else None
    sieve_limit = net_format.sieve_limit if net_format and has_corrections else 0
    max_width = net_format.max_width if net_format else 0
    return {
        "byte_weights": weight_bits == 8,
        "half_byte_weights": weight_bits == 4,
        "rice_weights": weight_bits == 0,
        "corrections": has_corrections,
        "wide_ribbons": bool(net_format and net_format.length_size > 1),
        "single_rank": rank_limit == 1,
        "rank_loop": rank_limit not in (None, 1),
        "limited_rank_loop": rank_limit not in (None, 0, 1),
        "calls_find_largest": bool(net_format) and rank_limit != 1,
        "sieve": sieve_limit > 0,
        "sieve_loop": sieve_limit > 1,
        "max_width": max_width,
        "has_large_frame": max_width > 50,
    }


def describe_branch(variant: Variant, root: Branch | int, branch: Branch) -> Features:
    """Return the features of one `if` statement in the tree at `root`."""
    has_loads = variant.axis_count > _MAX_AXES_IN_REGISTERS
    has_loads |= variant.range_check.last_offsets is not None
    # gcc compares with the threshold minus 1, and a small negative number by adding.
    operand = branch.threshold - 1
    child_test_counts = [get_test_count(branch.left), get_test_count(branch.right)]
    return {
        "1": 1,
        "has_load": has_loads,
        "is_negative": -256 < operand < 0,
        "constant_bytes": count_constant_bytes(operand) * (not -256 < operand < 0),
        "constant_instructions": count_constant_instructions(operand) * (not -256 < operand < 0),
        "leaf_count": child_test_counts.count(0),
        "has_two_leaves": not any(child_test_counts),
        "is_branchless": _is_branchless(branch),
        "is_far": min(child_test_counts) > _MAX_NEAR_TEST_COUNT,
        "is_in_large_tree": get_test_count(root) > 2 * _MAX_NEAR_TEST_COUNT,
        "is_in_huge_tree": get_test_count(root) > 5 * _MAX_NEAR_TEST_COUNT,
    }


def _is_branchless(branch: Branch) -> bool:
    """Return whether gcc computes the answer from the comparison's flags, without a branch."""
    if isinstance(branch.left, Branch) or isinstance(branch.right, Branch):
        return False
    low, high = sorted([branch.left, branch.right])
    return high - low == 1 or low == -1 or (low == 0 and high.bit_count() == 1)


def describe_branches(variant: Variant, root: Branch | int) -> list[Features]:
    """Return the features of each distinct test."""
    return [describe_branch(variant, root, branch) for branch in count_uses(root)]

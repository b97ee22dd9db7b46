"""The terms that cost_calibration.py fits, in the features of `pleatnet.lookup.c.cost_features`."""

_LOOKUP = """
    1 check_statements check_subtractions check_constant_instructions check_loop check_loop_axes
    check_loop_axes*has_first_table check_loop_axes*has_loop_first check_loop_axes*wide_tables
    check_loop_axes*has_wide_loop_first has_first_table
"""
_TEST = (
    "1 has_axes has_sizes has_wide_box has_wide_box*has_axes reference constant has_sizes*has_axes"
)
_INDEX = "index_statements index_loop index_loop_axes"
_RANGE_CHECK = """
    check_statements check_subtractions check_constant_bytes check_loop has_first_table
    has_loop_first has_wide_loop_first wide_tables
"""

# By event.
INSTRUCTION_TERMS = {
    "LOOKUP": f"""{_LOOKUP} has_box has_tree has_calls has_empty_code has_offsets wide_size_stores
        check_statements*stores_per_axis check_loop_axes*stores_per_axis check_loop*has_offsets
        check_loop_axes*has_offsets check_statements*has_wide_box*has_box""",
    "SHORT_TEST": f"{_TEST} long_test",
    "LONG_TEST": f"{_TEST} short_test extra_link_bytes extra_threshold_bytes",
    "REFERENCE": "1 extra_link_bytes",
    "CONSTANT": "1 block net staged",
    "BLOCK": f"1 {_INDEX} field_load_size calls_read_field palette net staged has_tree",
    "PALETTE": "1 field_load_size has_tree",
    "STAGED": "1 has_tree has_stage_loop has_wide_fields",
    "STAGE": "1 has_stage_loop has_stage_loop*has_axes has_stage_loop*has_wide_box",
    "STAGE_TABLE": """1 has_stage_loop field_load_size calls_read_field
        has_stage_loop*extra_link_bytes has_stage_loop*has_wide_fields""",
    "NET": f"1 axis_count has_axes corrections single_rank rank_loop has_tree {_INDEX}",
    "FEATURE": "1",
    "LAYER": "1 has_layer_loop rice_weights half_byte_weights has_large_frame",
    "UNIT": "1 has_layer_loop",
    "ROW": "1 has_layer_loop rice_weights half_byte_weights",
    "ACTIVE_ROW": "byte_weights half_byte_weights",
    "WEIGHT": "byte_weights half_byte_weights rice_weights",
    "SKIPPED_WEIGHT": "rice_weights",
    "UNARY_BIT": "rice_weights",
    "LOGIT": "single_rank calls_find_largest",
    "RANK": "single_rank rank_loop limited_rank_loop sieve",
    "QUERY": "1 wide_ribbons sieve_loop",
    "QUERY_BYTE": "1",
}
# Figures that were counted in the disassembly. Without these lower bounds, a fit could move cost
# to another term, and underestimate a net that is wider than all samples.
MIN_COEFFICIENTS = {
    ("LOOKUP", "check_statements"): 3,
    ("LOOKUP", "check_subtractions"): 1,
    ("LOOKUP", "check_constant_instructions"): 1,
    ("branches_lookup", "check_statements"): 3,
    ("branches_lookup", "check_subtractions"): 1,
    ("branches_lookup", "check_constant_instructions"): 1,
    ("branch_instructions", "1"): 2,
    ("branch_instructions", "leaf_count"): 1,
    ("branch_instructions", "is_negative"): 1,
    ("branch_instructions", "has_load"): 0.6,
    ("branch_instructions", "constant_instructions"): 1,
    ("branch_bytes", "1"): 2,
    ("stack_bytes", "box_bytes"): 0.9,
    ("stack_bytes", "saves_all_registers"): 12,
    ("WEIGHT", "byte_weights"): 9,
    ("WEIGHT", "half_byte_weights"): 8.5,
    ("WEIGHT", "rice_weights"): 34,
    ("SKIPPED_WEIGHT", "rice_weights"): 34,
    ("UNARY_BIT", "rice_weights"): 5,
    ("FEATURE", "1"): 10,
    ("UNIT", "1"): 5,
    ("ROW", "1"): 8,
    ("LOGIT", "single_rank"): 5,
    ("LOGIT", "calls_find_largest"): 8,
    ("QUERY_BYTE", "1"): 8,
}
BRANCH_INSTRUCTION_TERMS = {
    "branches_lookup": f"{_LOOKUP} has_over_two_axes has_over_three_axes",
    "branch_instructions": """1 has_load is_negative constant_instructions has_two_leaves is_far
        is_in_large_tree leaf_count is_branchless is_in_large_tree*leaf_count is_in_huge_tree""",
}
FLASH_TERMS = {
    "code_bytes": f"""1 {_RANGE_CHECK} is_interpreted has_box has_tests has_tests*has_axes
        check_statements*stores_per_axis check_loop*stores_per_axis check_loop*has_offsets
        wide_size_stores has_tests*has_sizes has_tests*has_wide_box has_tests*constant
        short_test*long_test reference reference*extra_link_bytes long_test*extra_link_bytes
        long_test*extra_threshold_bytes has_tree*has_empty_code block block*has_tree
        palette*has_tree calls_read_field field_load_size index_statements*is_leaf
        index_statements*has_tree index_loop has_single_stage has_stage_loop has_stage_loop*has_axes
        has_stage_loop*extra_link_bytes has_stage_loop*has_tree byte_weights half_byte_weights
        rice_weights net*has_axes net*has_tree wide_ribbons single_rank rank_loop limited_rank_loop
        sieve sieve_loop has_large_frame has_layer_loop net*block net*staged staged*block
        has_tree*has_layer_loop has_stage_loop*has_wide_fields has_stage_loop*has_wide_box""",
    "branch_bytes": """1 has_load is_negative constant_bytes leaf_count has_two_leaves is_far
        is_in_large_tree is_in_large_tree*leaf_count is_branchless is_in_huge_tree""",
}
STACK_TERMS = {
    "stack_bytes": """1 saves_all_registers has_tests*has_one_axis*has_no_net
        has_tests*has_stage_loop*has_one_axis*has_no_net has_stage_loop*has_one_axis*has_no_net
        box_bytes has_box has_box*has_no_net has_calls has_tests*has_no_net
        has_stage_loop*has_no_net check_loop*has_no_net has_first_table*has_no_net as_branches
        as_branches*check_loop has_single_stage has_tests*has_sizes*has_no_net
        has_tests*has_axes*has_no_net calls_read_field*has_no_net block*is_leaf reference*has_no_net
        has_stage_loop*has_axes*has_no_net byte_weights half_byte_weights rice_weights max_width
        single_rank rank_loop sieve_loop has_layer_loop is_interpreted
        has_stage_loop*has_wide_fields*has_no_net as_branches*has_over_three_axes
        as_branches*has_over_two_axes block*has_tree*has_no_net index_loop*has_no_net
        staged*has_tree*has_no_net sieve limited_rank_loop net*has_axes net*has_tree
        long_test*has_no_net short_test*long_test*has_no_net has_stage_loop*is_leaf*has_no_net
        as_branches*check_constant_bytes has_stage_loop*is_leaf*has_over_four_axes
        has_stage_loop*is_leaf*has_axes has_stage_loop*is_leaf*has_wide_fields*has_one_axis
        has_stage_loop*is_leaf*reads_fields block*is_leaf*check_loop*has_no_net
        block*is_leaf*index_loop*has_no_net has_single_stage*check_loop""",
}

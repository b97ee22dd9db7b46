"""The inner loops of the search for staged tables."""

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import nonallocating_kernel

DIGIT_BITS = 8
_STAGE_BYTES, _LENGTH_BYTES = 5, 2
_MAX_FIELD_BITS = 25
_MAX_TABLE_BITS = 2.0**32  # The header computes a field's position in 32 bits.


@nonallocating_kernel
def hash_pairs(
    children: NDArray[np.int32],
    slots: NDArray[np.int32],
    pairs: NDArray[np.int32],
    pair_count: int,
    numbers: NDArray[np.int32],
) -> int:
    """Number the pairs of adjacent columns of `children`, and return the count of distinct pairs.

    An odd last column is paired with 0. `pairs` receives the distinct pairs in order of first
    occurrence, after `pair_count` existing ones. `slots` is a hash table of their numbers plus 1,
    whose length is a power of two. The pair (0, 0) hashes to slot 0.
    """
    mask, column_count = len(slots) - 1, children.shape[1]
    for row in range(children.shape[0]):
        for column in range(0, column_count, 2):
            low = children[row, column]
            high = children[row, column + 1] if column + 1 < column_count else 0
            slot = (low * 0x2545F4914F6CDD1D + high * 0x1E3779B97F4A7C15) >> 32 & mask
            number = slots[slot] - 1
            while number >= 0 and (pairs[number, 0] != low or pairs[number, 1] != high):
                slot = slot + 1 & mask
                number = slots[slot] - 1
            if number < 0:
                number = pair_count
                pair_count += 1
                pairs[number, 0], pairs[number, 1], slots[slot] = low, high, pair_count
            numbers[row, column >> 1] = number
    return pair_count


@nonallocating_kernel
def merge_compatible_nodes(
    children: Ints,
    node_count: int,
    nodes: Ints,
    height: int,
    work_per_node: int,
    visits: Ints,
    stack: Ints,
    clusters: Ints,
) -> tuple[int, int]:
    """Merge each of `nodes` into the latest cluster that some function satisfies together with it.

    `children`, shaped (capacity, 2), holds `node_count` nodes, and receives the intersections.
    `nodes` are `height` levels above the terminals, which completion.py defines. A 0 at any level
    allows everything. `visits`, shaped (capacity, 6), and `stack` are scratch space.

    `clusters` receives each node's cluster, and the start of `nodes` each cluster's intersection.
    Returns the number of clusters and the new `node_count`.
    """
    cluster_count = spare_work = visit_count = 0
    for index in range(len(nodes)):
        node, match = nodes[index], -1
        spare_work += work_per_node
        cluster = cluster_count
        while match < 0 and cluster > 0 and spare_work > 0:
            cluster -= 1
            # A visit is two nodes, their height, its parent visit (twice the index, plus the side),
            # and the two children of the intersection. Visit 0 receives the result.
            visits[1, 0], visits[1, 1], visits[1, 2], visits[1, 3] = nodes[cluster], node, height, 0
            visit_count, stack[0], stack_size, match = 2, 1, 1, cluster
            while stack_size and match >= 0:
                stack_size -= 1
                visit = stack[stack_size]
                for side in range(2):
                    first = children[visits[visit, 0], side]
                    second = children[visits[visit, 1], side]
                    if first == second or not first or not second:
                        visits[visit, 4 + side] = first | second
                    elif visits[visit, 2] == 1:
                        visits[visit, 4 + side] = first & second
                        if first < 0 or second < 0 or not first & second:
                            match = -1
                    elif visit_count == len(visits) or node_count + visit_count >= len(children):
                        match = -1
                    else:
                        visits[visit_count, 0], visits[visit_count, 1] = first, second
                        visits[visit_count, 2] = visits[visit, 2] - 1
                        visits[visit_count, 3] = 2 * visit + side
                        stack[stack_size] = visit_count
                        stack_size += 1
                        visit_count += 1
            spare_work -= visit_count
        if match < 0 or node_count + visit_count > len(children):
            clusters[index], nodes[cluster_count] = cluster_count, node
            cluster_count += 1
            continue
        for visit in range(visit_count - 1, 0, -1):
            low, high, merged = visits[visit, 4], visits[visit, 5], node_count
            for operand in (visits[visit, 1], visits[visit, 0]):
                if children[operand, 0] == low and children[operand, 1] == high:
                    merged = operand
            if merged == node_count:
                children[merged, 0], children[merged, 1] = low, high
                node_count += 1
            visits[visits[visit, 3] >> 1, 4 + (visits[visit, 3] & 1)] = merged
        clusters[index], nodes[match] = match, visits[0, 4]
    return cluster_count, node_count


@nonallocating_kernel
def price_groups(
    bits: Ints,
    state_counts: Ints,
    axis_sizes: Ints,
    step_cost: float,
    axis_masks: Ints,
    prices: Floats,
    totals: Floats,
) -> float:
    """Price each group of consecutive levels as a table, and return the best partition's cost.

    `bits` is shaped (levels, 2), and `state_counts` (levels + 1,). `prices[start, length - 1]`
    receives the bytes and the steps of a group, unless the format cannot hold it. A step is a stage
    or a table, and costs `step_cost` bytes. `axis_masks` is scratch space of zeros. `totals`,
    shaped (levels + 1,), is 0 and then infinite, and receives the cost of each prefix.
    """
    for start in range(len(bits)):
        field_count, stage_count = float(state_counts[start]), 0
        stop = min(len(bits), start + prices.shape[1])
        for level in range(start, stop):
            axis = bits[level, 0]
            # Remove the axis's digits from the group, and add them again with the new bit.
            for sign in (-1, 1):
                if sign > 0:
                    axis_masks[axis] |= 1 << bits[level, 1]
                mask, max_offset, run_length, radix = axis_masks[axis], axis_sizes[axis] - 1, 0, 1
                top = 0
                while max_offset >> top + 1:
                    top += 1
                for shift in range(top, -1, -1):
                    if not mask >> shift & 1:
                        run_length = 0
                        continue
                    stage_count += sign * (run_length % DIGIT_BITS == 0)
                    run_length += 1
                    is_top_digit = run_length == top + 1 - shift and run_length <= DIGIT_BITS
                    radix = (max_offset >> shift) + 1 if is_top_digit else 2 * radix
                field_count = field_count * radix if sign > 0 else field_count / radix
            width = 1
            while state_counts[level + 1] - 1 >> width:
                width += 1
            if width <= _MAX_FIELD_BITS and field_count * width < _MAX_TABLE_BITS:
                byte_count = np.ceil(field_count * width / 8) + _LENGTH_BYTES
                byte_count += _STAGE_BYTES * stage_count
                prices[start, level - start, 0] = byte_count
                prices[start, level - start, 1] = stage_count + 1
                cost = totals[start] + byte_count + step_cost * (stage_count + 1)
                totals[level + 1] = min(totals[level + 1], cost)
        for level in range(start, stop):
            axis_masks[bits[level, 0]] = 0
    return totals[len(bits)]

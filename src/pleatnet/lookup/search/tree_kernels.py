"""The compiled loops that grow a decision tree and prune it.

**Growth** is greedy. At each node, every entry takes the label that most entries of the node allow,
among its own allowed labels, as dtControl's MaxFreq does. The node is a constant if that is one
label. Otherwise the test that leaves the least entropy splits it. Where cells without an entry must
answer -1, they are counted from the box's volume, so a box may have any size. Entries are sorted
along each axis once, and partitioned stably at each node, so a level costs O(entries × axes).

**Pruning** is dynamic programming: each node keeps the cheaper of its best leaf and its test.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.jit import internal_kernel, kernel, nonallocating_kernel

Int32s = NDArray[np.int32]

# The columns of a tree's array of nodes. The right child follows the left one. LEFT is 0 in a leaf.
AXIS, THRESHOLD, LEFT, START, END, DISTINCT_COUNT, CODE = range(7)
COLUMN_COUNT = 7
_MAX_GREEDY_DEPTH = 48  # Deeper nodes are split near their middle, which bounds the depth.
_MAX_DEPTH = 400


@nonallocating_kernel
def choose_codes(
    members: Int32s,
    set_indices: Int32s,
    set_starts: Int32s,
    set_codes: Int32s,
    frequencies: Ints,
    codes: Int32s,
) -> None:
    """Give each entry of `members` the code that most of them allow, among its own.

    Set s allows `set_codes[set_starts[s]:set_starts[s + 1]]`. `frequencies` is scratch space.
    """
    for code in range(len(frequencies)):
        frequencies[code] = 0
    for entry in members:
        for position in range(set_starts[set_indices[entry]], set_starts[set_indices[entry] + 1]):
            frequencies[set_codes[position]] += 1
    for entry in members:
        best = set_codes[set_starts[set_indices[entry]]]
        for position in range(set_starts[set_indices[entry]], set_starts[set_indices[entry] + 1]):
            if frequencies[set_codes[position]] > frequencies[best]:
                best = set_codes[position]
        codes[entry] = best


@internal_kernel
def _compute_empty_entropy(entry_count: float, cell_count: float) -> float:
    """Return `v log v - e log e` for v cells of which e are empty, without cancellation."""
    if entry_count <= 0:
        return 0.0
    empty_count = cell_count - entry_count
    excess = empty_count * math.log1p(entry_count / empty_count) if empty_count > 0.5 else 0.0
    return entry_count * math.log(cell_count) + excess


@internal_kernel
def _find_best_threshold(
    members: Int32s,
    offsets: Int32s,
    codes: Int32s,
    low: int,
    high: int,
    cell_count: float,
    counts_empty: bool,
    balance: float,
    totals: Ints,
    left_counts: Ints,
    x_log_x: Floats,
) -> tuple[float, int]:
    """Return the best score of a test on one axis, and its absolute threshold, or -1 if none.

    `members` are sorted by `offsets`, and `totals` counts their codes. The score is the reduction
    in entropy, times the evenness of the split to the power of `balance`.
    """
    count, slice_volume = len(members), cell_count / (high - low)
    left_sum = right_sum = 0.0
    for code in range(len(totals)):
        left_counts[code] = 0
        right_sum += x_log_x[totals[code]]
    whole = _compute_empty_entropy(count, cell_count) if counts_empty else x_log_x[count]
    entropy, best_score, best_threshold, previous = whole - right_sum, -1.0, -1, low - 1
    last_offset = offsets[members[count - 1]]
    for position in range(count + 1):
        offset = offsets[members[position]] if position < count else high
        if offset != previous and (counts_empty or 0 < position < count):
            # Empty cells between two entries may go to either side.
            for threshold in (np.int64(previous + 1), np.int64(offset)):
                if not low < threshold < high:
                    continue
                if counts_empty:
                    left_volume = slice_volume * (threshold - low)
                    remaining = _compute_empty_entropy(position, left_volume)
                    right_volume = slice_volume * (high - threshold)
                    remaining += _compute_empty_entropy(count - position, right_volume)
                else:
                    remaining = x_log_x[position] + x_log_x[count - position]
                gain = max(entropy - (remaining - left_sum - right_sum), 0.0)
                evenness = 4 * (position + 0.5) * (count - position + 0.5) / (count + 1) ** 2
                # The constant term prefers the middle where no test gains anything.
                score = gain + 1e-6 * count * evenness
                # The power is slow, and is below this tangent unless `balance` is negative.
                max_factor = 1.000001 - min(balance, 1.0) * (1 - evenness)
                if balance < 0 or score * max_factor > best_score:
                    score *= evenness if balance == 1 else evenness**balance
                    if score > best_score:
                        best_score, best_threshold = score, int(threshold)
                if not counts_empty or offset == previous + 1:
                    break
        if offset == last_offset and not counts_empty:
            break
        previous = offset
        if position < count:
            code = codes[members[position]]
            left, right = left_counts[code], totals[code] - left_counts[code]
            left_sum += x_log_x[left + 1] - x_log_x[left]
            right_sum += x_log_x[right - 1] - x_log_x[right]
            left_counts[code] = left + 1
    return best_score, best_threshold


@kernel
def grow_nodes(
    offsets: Int32s,
    orders: Int32s,
    set_indices: Int32s,
    set_starts: Int32s,
    set_codes: Int32s,
    code_count: int,
    sizes: Ints,
    counts_empty: bool,
    balance: float,
    min_block_bits: float,
    x_log_x: Floats,
    nodes: Int32s,
    cell_counts: Floats,
) -> int:
    """Fill `nodes` and `cell_counts`, and return the number of nodes, or -1 if they do not fit.

    `offsets` and `orders` are shaped (axes, entries). Each row of `orders` sorts the entries along
    its axis. On return, a node's entries are `orders[0, START:END]`. With `counts_empty`, cells
    without an entry have code 0. A node whose block has at most `min_block_bits` is not split.
    """
    axis_count, entry_count = offsets.shape
    codes, scratch = np.empty(entry_count, np.int32), np.empty(entry_count, np.int32)
    totals, left_counts = np.zeros(code_count, np.int64), np.zeros(code_count, np.int64)
    # Each row of the stack holds a node, its depth, and the lower and upper corners of its box.
    stack = np.zeros((_MAX_DEPTH + 2, 2 + 2 * axis_count), np.int64)
    for axis in range(axis_count):
        stack[0, 2 + axis_count + axis] = sizes[axis]
    nodes[0, END], node_count, height = entry_count, 1, 1
    has_choices = len(set_codes) >= len(set_starts)
    while height:
        height -= 1
        frame = stack[height]
        node, lower, upper = nodes[frame[0]], frame[2 : 2 + axis_count], frame[2 + axis_count :]
        start, end, cell_count = node[START], node[END], 1.0
        for axis in range(axis_count):
            cell_count *= upper[axis] - lower[axis]
        cell_counts[frame[0]] = cell_count
        if has_choices or not frame[0]:
            choose_codes(orders[0, start:end], set_indices, set_starts, set_codes, totals, codes)
        for code in range(code_count):
            totals[code] = 0
        for entry in orders[0, start:end]:
            totals[codes[entry]] += 1
        has_empty = counts_empty and cell_count > end - start
        distinct_count = int(has_empty or start == end)
        for code in range(code_count):
            if totals[code]:
                distinct_count, node[CODE] = distinct_count + 1, code
        node[DISTINCT_COUNT] = distinct_count
        if distinct_count == 1 or cell_count * math.log2(code_count) <= min_block_bits:
            continue
        if node_count + 2 > len(nodes) or frame[1] >= _MAX_DEPTH:
            return -1

        best_score, split_axis, split = -1.0, 0, 0
        node_balance = balance if frame[1] < _MAX_GREEDY_DEPTH else 20.0
        for axis in range(axis_count):
            if upper[axis] - lower[axis] > 1:
                score, threshold = _find_best_threshold(
                    orders[axis, start:end],
                    offsets[axis],
                    codes,
                    lower[axis],
                    upper[axis],
                    cell_count,
                    has_empty,
                    node_balance,
                    totals,
                    left_counts,
                    x_log_x,
                )
                if score > best_score:
                    best_score, split_axis, split = score, axis, threshold
        middle = start
        for axis in range(axis_count):
            # The tested axis is partitioned already, and one of size 1 is never tested again.
            if axis and (axis == split_axis or upper[axis] - lower[axis] == 1):
                continue
            order, middle, right_count = orders[axis], start, 0
            for position in range(start, end):
                entry = order[position]
                goes_left = offsets[split_axis, entry] < split
                order[middle] = scratch[right_count] = entry
                middle, right_count = middle + goes_left, right_count + 1 - goes_left
            for position in range(right_count):
                order[middle + position] = scratch[position]

        node[AXIS], node[THRESHOLD], node[LEFT] = split_axis, split - lower[split_axis], node_count
        nodes[node_count, START], nodes[node_count, END] = start, middle
        nodes[node_count + 1, START], nodes[node_count + 1, END] = middle, end
        frame[1] += 1
        for column in range(len(frame)):
            stack[height + 1, column] = frame[column]
        frame[0], lower[split_axis] = node_count + 1, split
        stack[height + 1, 0], stack[height + 1, 2 + axis_count + split_axis] = node_count, split
        node_count, height = node_count + 2, height + 2
    return node_count


@nonallocating_kernel
def accumulate_path_costs(nodes: Int32s, test_costs: Floats, path_costs: Floats) -> None:
    """Add to `path_costs` the `test_costs` of each node's ancestors. Parents precede children."""
    for index in range(len(nodes)):
        left = nodes[index, LEFT]
        if left:
            path_costs[left] = path_costs[left + 1] = path_costs[index] + test_costs[index]


@nonallocating_kernel
def prune_nodes(
    nodes: Int32s,
    max_short_link: int,
    long_test_bytes: int,
    byte_counts: Floats,
    is_long: Bools,
    is_leaf: Bools,
) -> None:
    """Lower each node's `byte_counts` from its best leaf's to its best subtree's.

    `is_long` marks the tests whose threshold needs the long form, and gains those whose link does.
    `is_leaf` is set where the leaf is the best subtree.
    """
    for index in range(len(nodes) - 1, -1, -1):
        is_leaf[index] = True
        left = nodes[index, LEFT]
        if left:
            left_bytes = 0.0 if byte_counts[left] == 1 else byte_counts[left]
            is_long[index] |= left_bytes > max_short_link
            total = (long_test_bytes if is_long[index] else 2) + left_bytes + byte_counts[left + 1]
            if total < byte_counts[index]:
                byte_counts[index], is_leaf[index] = total, False

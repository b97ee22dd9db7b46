"""The decoder's loops over cells. They read only arrays that the parsers have validated."""

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.jit import internal_kernel, nonallocating_kernel

type Int32s = NDArray[np.int32]
type Int64s = NDArray[np.int64]
type Bytes = NDArray[np.uint8]

ONE = 4096
_HASH_MULTIPLIER = 0x2C1B3C6D
_MASK_32 = 0xFFFFFFFF


@nonallocating_kernel
def find_leaves(
    nodes: Int32s,
    axis_sizes: Int64s,
    sizes: Int64s,
    offsets: Int32s,
    leaves: Int64s,
    cell_indices: Int64s,
    path_counts: Int32s,
) -> None:
    """Write each cell's leaf node and its index in the leaf's box, and make `offsets` relative.

    `nodes` is `Tree.nodes`, and `sizes`, shaped (axes,), is scratch space. `path_counts[cell, e]`
    is incremented for each inner node of event e on the cell's path. An index can overflow only
    in a leaf that ignores it.
    """
    for cell in range(len(offsets)):
        for axis in range(len(sizes)):
            sizes[axis] = axis_sizes[axis]
        node = 0
        while nodes[node, 4]:
            path_counts[cell, nodes[node, 0]] += 1
            axis, threshold = nodes[node, 1], nodes[node, 2]
            if offsets[cell, axis] < threshold:
                sizes[axis] = threshold
                node = nodes[node, 3]
            else:
                offsets[cell, axis] -= threshold
                sizes[axis] -= threshold
                node = nodes[node, 4]
        index = 0
        for axis in range(len(sizes)):
            index = index * sizes[axis] + offsets[cell, axis]
        leaves[cell], cell_indices[cell] = node, index


@nonallocating_kernel
def compute_logits(
    axes: Int64s,
    layers: Int64s,
    weights: Int32s,
    cell_indices: Int64s,
    inputs: Int32s,
    sums: Int32s,
    logits: Int32s,
    counts: Int32s,
) -> None:
    """Write the last layer's sums to `logits`, shaped (logits, cells).

    `axes`, `layers` and `weights` are those of `Net`. `inputs` and `sums` are scratch space, shaped
    (units, batch size), so that the innermost loops run over cells and vectorise. Storing to them
    wraps at 32 bits. Rows 0 and 1 of `counts` accumulate the active rows and their weights.
    """
    for start in range(0, len(cell_indices), inputs.shape[1]):
        batch_size = min(inputs.shape[1], len(cell_indices) - start)
        row_counts, weight_counts = counts[0, start:], counts[1, start:]
        row = 0
        for axis in range(len(axes)):
            size, stride, shift = np.uint32(axes[axis, 0]), np.uint32(axes[axis, 1]), axes[axis, 2]
            for cell in range(batch_size):
                offset = np.uint32(np.uint32(cell_indices[start + cell]) // stride) % size
                sums[0, cell] = (np.int64(offset) << 12) >> shift
            for knot in range(1, axes[axis, 3] + 1):
                for cell in range(batch_size):
                    inputs[row, cell] = ONE - abs(sums[0, cell] - knot * ONE)
                row += 1
        weight_index = 0
        for layer in range(len(layers)):
            width = layers[layer, 1]
            for unit in range(width):
                bias = ONE * weights[weight_index + unit]
                for cell in range(batch_size):
                    sums[unit, cell] = bias
            weight_index += width
            for row in range(layers[layer, 0]):
                values, any_active = inputs[row], 0
                for cell in range(batch_size):
                    is_active = values[cell] > 0
                    values[cell] *= is_active
                    row_counts[cell] += is_active
                    weight_counts[cell] += is_active * width
                    any_active |= is_active
                for unit in range(width if any_active else 0):
                    weight, unit_sums = weights[weight_index + unit], sums[unit]
                    for cell in range(batch_size if weight else 0):
                        unit_sums[cell] += values[cell] * weight
                weight_index += width
            is_last = layer == len(layers) - 1
            shift = 0 if is_last else layers[layer, 2]
            for unit in range(width):
                outputs = logits[unit, start:] if is_last else inputs[unit]
                for cell in range(batch_size):
                    outputs[cell] = sums[unit, cell] >> shift


@nonallocating_kernel
def apply_corrections(
    parameters: tuple[int, ...],
    sieve: Bytes,
    verdicts: Bytes,
    cell_indices: Int64s,
    logits: Int32s | Int64s,
    choices: Int64s,
    counts: Int32s,
) -> None:
    """Replace `choices`, the argmax of each column of `logits`, by the corrected logit index.

    `logits` is overwritten. Rows 2, 3 and 4 of `counts` accumulate the ranks, the sieve queries
    and the verdict queries.
    """
    shift, margin_limit, step, growth, window_size, sieve_limit, rank_limit, choice_bits = (
        parameters
    )
    logit_count = len(logits)
    for cell in range(len(cell_indices)):
        best, seed = choices[cell], cell_indices[cell]
        for rank in range(1, logit_count):
            counts[2, cell] += 1
            top, runner_up = np.int64(logits[best, cell]), 0
            logits[best, cell] = np.iinfo(logits.dtype).min
            for logit in range(1, logit_count):
                if logits[logit, cell] > logits[runner_up, cell]:
                    runner_up = logit
            margin = (top - logits[runner_up, cell]) >> shift
            if margin >= margin_limit * margin_limit:
                break
            threshold, gap, bit = step, step, 1
            for _ in range(sieve_limit):
                if threshold > margin or not bit:
                    break
                seed += 1 << 24
                counts[3, cell] += 1
                bit = _query_ribbon(sieve, window_size, seed)
                gap += growth
                threshold += gap
            if not bit:
                break
            seed += 1 << 24
            counts[4, cell] += 1
            if not _query_ribbon(verdicts, window_size, seed):
                break
            if rank == rank_limit:
                choice = 0
                for _ in range(choice_bits):
                    seed += 1 << 24
                    counts[4, cell] += 1
                    choice = 2 * choice + _query_ribbon(verdicts, window_size, seed)
                choice += choice >= best
                best = choice if choice < logit_count else best
                break
            best = runner_up
        choices[cell] = best


@internal_kernel
def _query_ribbon(ribbon: Bytes, window_size: int, seed: int) -> int:
    hash_value = ((seed & _MASK_32) * _HASH_MULTIPLIER) & _MASK_32
    hash_value = ((hash_value ^ (hash_value >> 16)) * _HASH_MULTIPLIER) & _MASK_32
    window = min(window_size, len(ribbon))
    start = ((hash_value >> 16) * (len(ribbon) - window + 1)) >> 16
    bits = 0
    for index in range(start, start + window):
        hash_value = (hash_value * _HASH_MULTIPLIER) & _MASK_32
        bits ^= ribbon[index] & (hash_value >> 24)
    bits ^= bits >> 4
    bits ^= bits >> 2
    return (bits ^ (bits >> 1)) & 1

"""Fast sorting and searching of large key arrays, which dominate the time of a large fit."""

import numpy as np
from numpy.typing import NDArray

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import nonallocating_kernel

_MIN_KERNEL_VALUES = 4096  # For fewer, numpy's search is faster than loading a kernel.


def argsort_approximately(values: NDArray) -> Ints:
    """Return indices that sort n float64 or uint64 `values`, ignoring their lowest log2(n) bits.

    Those bits are replaced by the index: sorting such keys is several times faster than `argsort`.
    """
    keys = np.ascontiguousarray(values).view(np.int64)
    sign = np.int64(-(2**63))
    # Map the bits to int64 keys that have the same order as the values.
    keys = keys ^ (keys >> 63 & ~sign if values.dtype.kind == "f" else sign)
    mask = (1 << len(keys).bit_length()) - 1
    keys &= ~mask
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= mask
    return keys


def sort_with_order(values: NDArray) -> tuple[NDArray, Ints]:
    """Return 1-D float64 or uint64 `values` in ascending order, and the indices that sort them."""
    order = argsort_approximately(values)
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():
        correction = np.argsort(ordered, kind="stable")  # Linear time on nearly sorted input.
        return ordered.take(correction), order.take(correction)
    return ordered, order


def count_cuts_below(cuts: Floats, scores: Floats) -> Ints:
    """Return, for each of `scores`, how many of the ascending float64 `cuts` are strictly less.

    Both arrays are 1-D, and no score may be NaN.
    """
    if len(scores) < _MIN_KERNEL_VALUES or len(cuts) < 8:
        return cuts.searchsorted(scores)
    counts = np.zeros(len(scores), np.uint32)
    _count_cuts_below(cuts, np.ascontiguousarray(scores, np.float64), counts)
    return counts


@nonallocating_kernel
def _count_cuts_below(cuts: Floats, scores: Floats, counts: Ints) -> None:
    """Fill the zeroed `counts` by branchless binary search, in blocks so that loads overlap."""
    for start in range(0, len(scores), 512):
        block_scores, block_counts = scores[start : start + 512], counts[start : start + 512]
        remaining = len(cuts)
        while remaining > 1:
            half = np.uint32(remaining // 2)
            for row in range(len(block_scores)):
                block_counts[row] += half * (
                    cuts[np.uint32(block_counts[row] + half - 1)] < block_scores[row]
                )
            remaining -= remaining // 2
        for row in range(len(block_scores)):
            block_counts[row] += cuts[block_counts[row]] < block_scores[row]

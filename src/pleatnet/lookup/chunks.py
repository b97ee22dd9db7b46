"""Working on large arrays in chunks, with results in the smallest integer type."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

CHUNK_CELLS = 1 << 20
_MIN_LENGTH_FOR_COUNTING, _MAX_RANGE_PER_ELEMENT = 256, 2


def get_index_dtype(count: int) -> np.dtype:
    """Return the smallest signed integer type that holds -1 and every index below `count`."""
    return np.min_scalar_type(-max(count, 1))


def iterate_slices(length: int, chunk_length: int = CHUNK_CELLS) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_length` that cover `range(length)`."""
    for start in range(0, length, chunk_length):
        yield slice(start, min(start + chunk_length, length))


def iterate_boxes(lower: Sequence[int], upper: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Yield boxes of at most `CHUNK_CELLS` that cover `lower <= offsets < upper`, row-major."""
    sizes = [stop - start for start, stop in zip(lower, upper, strict=True)]
    if math.prod(sizes) <= CHUNK_CELLS:
        yield tuple(map(slice, lower, upper, strict=True))
        return
    axis = next(index for index, size in enumerate(sizes) if size > 1)
    middle = lower[axis] + sizes[axis] // 2
    yield from iterate_boxes(lower, [*upper[:axis], middle, *upper[axis + 1 :]])
    yield from iterate_boxes([*lower[:axis], middle, *lower[axis + 1 :]], upper)


def find_distinct_values(column: NDArray) -> NDArray:
    """Return the sorted distinct values of the non-empty 1-D `column`."""
    parts = [np.unique(column[chunk]) for chunk in iterate_slices(len(column))]
    return np.unique(np.concatenate(parts))


def index_distinct_values(column: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sorted distinct values of the 1-D `column`, and each element's index among them.

    Integers whose range is not much longer than `column` take linear time. Others are sorted.
    """
    if column.dtype.kind in "iu" and len(column) >= _MIN_LENGTH_FOR_COUNTING:
        low, high = int(column.min()), int(column.max())
        if high - low < _MAX_RANGE_PER_ELEMENT * len(column) and high < 2**63:
            offsets = column.astype(np.int64) - low
            is_present = np.zeros(high - low + 1, bool)
            is_present[offsets] = True
            distinct = (np.flatnonzero(is_present) + low).astype(column.dtype)
            return distinct, (np.cumsum(is_present) - 1)[offsets]
    return np.unique(column, return_inverse=True)


def find_distinct_rows(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct rows of the uint8 `matrix` in sorted order, and each row's index."""
    width = matrix.shape[1]
    # Big-endian integers are in the order of their bytes, and sort faster.
    row_dtype = f">u{width}" if width in (1, 2, 4, 8) else f"V{width}"
    distinct, inverse = index_distinct_values(np.ascontiguousarray(matrix).view(row_dtype).ravel())
    return distinct.astype(row_dtype).view(np.uint8).reshape(-1, width), inverse

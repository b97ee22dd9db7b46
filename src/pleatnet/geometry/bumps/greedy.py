"""Choosing a bump's sides by greedy set cover: close the face that excludes the most obstacles.

An obstacle's *level* is the number of closed sides that it lies beyond, so level 0 is inside. A new
row may differ slightly from a known one, so an obstacle at level k counts as _DECAY ** k of a new
row inside the bump. Once no obstacle is inside, a side is closed only if it lowers the estimated
fraction of new rows inside by _MIN_GAIN.

Gains are estimated on a sample, so each closed side costs a few linear passes over the obstacles.
`obstacles` defines faces, entries and the layouts `by_row` and `by_column`.
"""

import numpy as np

from pleatnet.geometry.bumps.obstacles import get_corners
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.jit import kernel, nonallocating_kernel

_DECAY = 1 / 32
_MIN_GAIN = 1e-6
_MAX_LEVEL = 4  # All obstacles at this level together weigh less than _MIN_GAIN.
_TOO_NEAR = 5  # A sentinel level for an obstacle that lies beyond no face's limit.
_SAMPLE_VALUES = 1 << 14  # Values sampled per level, from 16 to 256 obstacles, to choose a side.
_STRIDE = 2_147_483_647  # A prime stride visits every obstacle, and samples sorted tables evenly.
_BLOCK_SIZE = 128  # Obstacles that are skipped at once if none has the requested level.


@kernel
def close_sides(
    by_row: tuple, by_column: tuple, is_avoided: Bools, limits: Floats, exclude_new_rows: bool
) -> tuple[Ints, Ints]:
    """Return the faces to close, and the obstacles in `is_avoided` that lie beyond no face's limit.

    `is_avoided` has shape (n_obstacles,) and `limits` (2 * n_columns,). With `exclude_new_rows`,
    obstacles that are already outside also count, with decaying weight.
    """
    levels = np.empty(len(is_avoided), np.uint8)
    for index in range(len(is_avoided)):
        levels[index] = 0 if is_avoided[index] else _MAX_LEVEL
    min_gain = _MIN_GAIN * _count_level(levels, 0)
    closed, n_closed = np.empty(len(limits), np.int64), 0
    gains, hits = np.empty(len(limits), np.float32), np.empty(len(limits), np.int32)
    max_sample_size = min(max(16, _SAMPLE_VALUES // (len(limits) // 2)), 256)
    while True:
        n_inside = _count_level(levels, 0)
        gains[:] = 0
        n_sampled_levels = 0
        for level in range(_MAX_LEVEL if exclude_new_rows else 1):
            count = _count_level(levels, level) if n_sampled_levels < 2 else 0
            if count:
                sample = _sample_level(levels, level, count, min(count, max_sample_size))
                _count_hits(by_row, sample, limits, hits, levels)
                weight = np.float32(_DECAY**level * count / len(sample))
                for face in range(len(limits)):
                    is_useful = level == 0 or n_inside == 0 or gains[face] > 0
                    gains[face] += weight * np.float32(hits[face] * is_useful)
                n_sampled_levels += 1
        for closed_index in range(n_closed):
            gains[closed[closed_index]] = 0
        best = 0
        for face in range(len(limits)):
            if gains[face] > gains[best]:
                best = face
        if gains[best] > (0 if n_inside else min_gain):
            closed[n_closed] = best
            n_closed += 1
            _close_face(by_column, levels, best, limits[best])
        elif not n_inside:
            break
    n_too_near = _count_level(levels, _TOO_NEAR)
    return closed[:n_closed], _sample_level(levels, _TOO_NEAR, n_too_near, n_too_near)


@nonallocating_kernel
def _count_level(levels: Ints, level: int) -> int:
    count, level_byte = np.int32(0), np.uint8(level)
    for index in range(len(levels)):
        count = np.int32(count + (levels[index] == level_byte))
    return int(count)


@kernel
def _sample_level(levels: Ints, level: int, count: int, sample_size: int) -> Ints:
    """Return the indices of `sample_size` of the `count` obstacles at `level`."""
    picked, n_picked = np.empty(sample_size, np.int64), 0
    if sample_size == count:
        for start in range(0, len(levels) if count else 0, _BLOCK_SIZE):
            block = levels[start : start + _BLOCK_SIZE]
            for index in range(len(block) if _count_level(block, level) else 0):
                if block[index] == level:
                    picked[n_picked] = start + index
                    n_picked += 1
    index, stride = 0, _STRIDE % len(levels)
    while n_picked < sample_size:
        index += stride if index + stride < len(levels) else stride - len(levels)
        if levels[index] == level:
            picked[n_picked] = index
            n_picked += 1
    return picked


@nonallocating_kernel
def _count_hits(by_row: tuple, sample: Ints, limits: Floats, hits: Ints, levels: Ints) -> None:
    """Count in `hits` the obstacles of `sample` beyond each face; mark those beyond none."""
    columns = len(limits) // 2
    upper, lower = limits[:columns], limits[columns:]
    upper_hits, lower_hits = hits[:columns], hits[columns:]
    hits[:] = 0
    for obstacle in sample:
        (low, high), outside = get_corners(by_row, obstacle), False
        for column in range(columns):
            above, below = low[column] >= upper[column], -high[column] >= lower[column]
            upper_hits[column] += above
            lower_hits[column] += below
            outside |= above | below
        if not outside:
            levels[obstacle] = _TOO_NEAR


@nonallocating_kernel
def _close_face(by_column: tuple, levels: Ints, face: int, limit: float) -> None:
    """Increment the level of each obstacle that lies beyond `limit` on `face`."""
    for low, high in by_column:
        is_lower = face >= len(low)
        ends = high[face - len(low)] if is_lower else low[face]
        for index in range(len(ends)):
            entry = -ends[index] if is_lower else ends[index]
            levels[index] += (entry >= limit) & (levels[index] < _MAX_LEVEL)
        levels = levels[len(ends) :]

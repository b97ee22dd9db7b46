"""Running a kernel on slices of rows in parallel threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

# Below this many steps, starting threads costs more than it saves.
_MIN_PARALLEL_STEPS = 2_000_000


def run_on_row_slices(task: Callable[[slice], object], n_rows: int, steps_per_row: int) -> None:
    """Call `task` on disjoint slices that cover `n_rows` rows, in threads if the work is large.

    `steps_per_row` estimates the arithmetic operations per row. The kernel that `task` calls must
    release the GIL. numba's `prange` is avoided: its default pool is unsafe under threads and fork.
    """
    import numba  # The kernel is about to load it anyway.

    n_threads = min(getattr(numba.config, "NUMBA_NUM_THREADS", 1), n_rows)
    if n_threads < 2 or n_rows * steps_per_row < _MIN_PARALLEL_STEPS:
        task(slice(0, n_rows))
        return
    boundaries = [n_rows * part // n_threads for part in range(n_threads + 1)]
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(task, [slice(*pair) for pair in pairwise(boundaries)]))

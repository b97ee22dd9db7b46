"""What every driver of a plan needs: reproducible jobs, and progress reports."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController


class Progress(NamedTuple):
    """A search's completed `fraction`, from 0 to 1, and its best `size` in neurons, if any."""

    fraction: float
    size: int | None
    n_bytes: int | None = None  # Only where bytes are counted.


# Called between batches. A true result stops the search of every head that has a net.
Monitor = Callable[[Progress], bool | None]


@cache
def _get_thread_controller() -> ThreadpoolController:
    # A controller finds only the libraries that are already loaded, and scipy has its own BLAS.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def run_single_threaded(job: Callable[[], Any]) -> Any:
    """Run `job` with one BLAS thread, because the thread count changes BLAS's rounding."""
    with _get_thread_controller().limit(limits=1), np.errstate(all="ignore"):
        return job()

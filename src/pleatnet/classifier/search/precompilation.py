"""Compiling the search's kernels on another core, while a first fit compiles its other kernels.

numba compiles one function at a time per process, so this module runs itself as a subprocess. It
imports no library at module level, so that a command can start it before its own slow imports.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pleatnet.utils.jit import has_compiled, is_cache_file_missing

# The source file and name of the kernel that the subprocess compiles last.
_LAST_KERNEL = Path(__file__).with_name("anneal.py"), "_run_annealing_loop"

_child_process: subprocess.Popen[bytes] | None = None


@contextmanager
def precompile_kernels(enabled: bool) -> Iterator[Callable[[], None]]:
    """Start the subprocess, at most once, and yield a function that waits for it.

    It starts only if `enabled`, a second core exists and the disk cache is incomplete. Contexts may
    be nested, and the one that started the subprocess kills it on exit. If it fails or does not
    start, the kernels compile on first use.

    numba does not lock its cache, so this process must wait before it calls the trainer's kernel
    with another signature, as wide nets and SOAP do.
    """
    global _child_process
    if _child_process or not (enabled and _should_start_subprocess()):
        yield _wait_for_subprocess
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Idle BLAS threads spin at start-up.
    ) as _child_process:
        try:
            yield _wait_for_subprocess
        finally:
            _child_process.kill()


def _should_start_subprocess() -> bool:
    if (os.process_cpu_count() or 1) < 2 or not sys.executable or hasattr(sys, "frozen"):
        return False
    return has_compiled() or is_cache_file_missing(*_LAST_KERNEL)


def _wait_for_subprocess() -> None:
    if _child_process:
        _child_process.wait()


def _start_parent_watchdog() -> None:
    """Exit when standard input closes, which it does even if the parent process is killed."""
    # On Windows, a blocking read of descriptor 0 would block the loading of libraries.
    parent_pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def exit_on_end_of_file() -> None:
        os.read(parent_pipe, 1)
        os._exit(1)

    threading.Thread(target=exit_on_end_of_file, daemon=True).start()


def _compile_kernels() -> None:
    """Call the trainer's and the annealer's kernels, which compiles and caches them."""
    import numpy as np

    from pleatnet.classifier.search.anneal import AnnealingSchedule, TailCosts, anneal_front
    from pleatnet.training.front import Front
    from pleatnet.training.trainer import Examples, TrainingConfig, train_front

    points, label, front = np.eye(2), np.array([False, True]), Front.from_direction(np.ones(2))
    train_front(front, Examples.from_points(points, label), TrainingConfig(1))
    tail_costs, rng = TailCosts.from_limits(len(label), 0, 2), np.random.default_rng(0)
    anneal_front(front, points, label, np.zeros(2), tail_costs, AnnealingSchedule(1), rng)


if __name__ == "__main__":
    # The parent waits for this process, so it skips garbage collection and interpreter shutdown.
    gc.disable()
    _start_parent_watchdog()
    _compile_kernels()
    os._exit(0)

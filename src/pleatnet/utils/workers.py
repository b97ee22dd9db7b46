"""Running batches of jobs on the active joblib backend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from pleatnet.errors import PleatnetError
from pleatnet.utils.cancellation import cancel_jobs_on_error, run_cancellable_job

ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
_SECONDS_WITHOUT_WORKERS = 30  # Ample for a lost worker to be restarted.


@contextmanager
def open_worker_pool(n_jobs: int | None) -> Iterator[ParallelMap]:
    """Yield a function `(function, jobs) -> results` that keeps the order of `jobs`.

    It runs on `n_jobs` threads, or on the backend selected by `joblib.parallel_config`.
    """
    backend, _ = get_active_backend()
    if hasattr(backend, "client") and n_jobs != 1:
        with backend.retrieval_context():
            yield partial(_map_on_dask, backend.client)
    else:
        with Parallel(n_jobs=n_jobs, prefer="threads") as parallel:
            yield partial(_map_on_joblib, parallel)


def _map_on_joblib(
    parallel: Parallel, function: Callable[[Any], Any], jobs: Sequence[Any]
) -> list[Any]:
    if len(jobs) <= 1:  # joblib polls for results every 10 ms, which is longer than many jobs.
        return [function(job) for job in jobs]
    with cancel_jobs_on_error() as batch_id:
        return parallel(delayed(run_cancellable_job)(batch_id, function, job) for job in jobs)


def _map_on_dask(client: Any, function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """Map on `client` directly: joblib's Dask backend hangs on a job that the cluster abandons."""
    from distributed import KilledWorker

    remedy = "Read the workers' logs: they may need more memory. Or fit without the cluster."
    futures = client.map(function, jobs, pure=False)
    try:
        return [_wait_for_result(future, client, remedy) for future in futures]
    except KilledWorker:
        raise PleatnetError(f"A job of the search keeps killing Dask workers. {remedy}") from None


def _wait_for_result(future: Any, client: Any, remedy: str) -> Any:
    """Return the result of `future`; raise PleatnetError if the cluster stays without workers."""
    idle_seconds = 0
    while idle_seconds < _SECONDS_WITHOUT_WORKERS:
        with suppress(TimeoutError):
            return future.result(timeout=1)
        idle_seconds = 0 if client.nthreads() else idle_seconds + 1
    raise PleatnetError(f"The Dask cluster has had no worker for {idle_seconds} seconds. {remedy}")

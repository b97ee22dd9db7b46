"""Cooperative cancellation of the jobs that are still running on threads after an interrupt.

joblib abandons its threads on Ctrl-C. A job that calls BLAS while the process exits can deadlock
with the shutdown of OpenBLAS's thread pool, so long loops call `raise_if_cancelled`.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Condition
from typing import Any
from uuid import UUID, uuid4

_CANCELLATION_TIMEOUT_SECONDS = 2

# A batch is identified by a value that can be pickled, as a backend may use processes.
_current_batch_id: ContextVar[UUID | None] = ContextVar("batch_id", default=None)
_cancelled_batch_ids: set[UUID] = set()
_running_batch_ids: list[UUID] = []  # One item for each running job.
_job_ended = Condition()


@contextmanager
def cancel_jobs_on_error() -> Iterator[UUID]:
    """Yield a new batch's ID. On an exception, cancel its jobs and wait briefly for them to end."""
    batch_id = uuid4()
    try:
        yield batch_id
    except BaseException:
        with _job_ended:
            _cancelled_batch_ids.add(batch_id)
            _job_ended.wait_for(
                lambda: batch_id not in _running_batch_ids, _CANCELLATION_TIMEOUT_SECONDS
            )
        raise


def run_cancellable_job(batch_id: UUID, function: Callable[[Any], Any], job: Any) -> Any:
    """Return `function(job)`, or raise `CancelledError` once the batch is cancelled."""
    with _job_ended:
        _running_batch_ids.append(batch_id)
    try:
        with _current_batch_id.set(batch_id):
            raise_if_cancelled()
            return function(job)
    finally:
        with _job_ended:
            _running_batch_ids.remove(batch_id)
            _job_ended.notify_all()


def raise_if_cancelled() -> None:
    if _current_batch_id.get() in _cancelled_batch_ids:
        raise CancelledError

"""The worker pool, when a batch is interrupted."""

import time
from threading import Event

import pytest
from joblib import parallel_config

from pleatnet.utils.cancellation import raise_if_cancelled
from pleatnet.utils.workers import open_worker_pool


def test_running_job_is_cancelled_before_an_interrupt_propagates():
    job_started, job_ended = Event(), Event()

    def run_long_job():
        job_started.set()
        try:
            for _ in range(3000):
                raise_if_cancelled()
                time.sleep(0.01)
        finally:
            job_ended.set()

    def raise_interrupt():
        assert job_started.wait(30)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_worker_pool(2) as parallel_map:
        parallel_map(lambda job: job(), [raise_interrupt, run_long_job])
    assert job_ended.is_set()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_results_keep_the_order_of_jobs(backend):
    with parallel_config(backend=backend), open_worker_pool(2) as parallel_map:
        assert parallel_map(abs, [-3, 1, -2]) == [3, 1, 2]

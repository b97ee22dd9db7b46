"""The interface between a search and the code that executes its jobs.

A plan is a generator. It yields a batch of independent jobs and is sent their results in the same
order, so the outcome cannot depend on how many workers ran them, or in which process.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple


class Batch(NamedTuple):
    """Jobs that take no arguments and may run in parallel."""

    jobs: Sequence[Callable[[], Any]]
    progress: float  # The fraction of the plan, from 0 to 1, completed before this batch.


Plan = Generator[Batch, list[Any]]
# A sequential plan: it yields one job at a time and is sent that job's result.
JobChain = Generator[Callable[[], Any], Any]


def rescale_progress[T](
    plan: Generator[Batch, list[Any], T], start: float, end: float
) -> Generator[Batch, list[Any], T]:
    """Run `plan` inside a longer one, mapping its progress from [0, 1] to [`start`, `end`]."""
    results = None
    while True:
        try:
            batch = plan.send(results)  # type: ignore[arg-type]
        except StopIteration as stop:
            return stop.value
        results = yield batch._replace(progress=start + batch.progress * (end - start))


def interleave_chains(chains: list[JobChain], get_progress: Callable[[int], float]) -> Plan:
    """Run `chains` concurrently: each batch holds the next job of every unfinished chain.

    `get_progress` maps the number of completed batches to the plan's progress.
    """
    last_results, batch_count = dict.fromkeys(chains), 0
    while True:
        jobs = {}
        for chain, result in last_results.items():
            with suppress(StopIteration):
                jobs[chain] = chain.send(result)
        if not jobs:
            return
        results = yield Batch(list(jobs.values()), min(1, get_progress(batch_count)))
        last_results = dict(zip(jobs, results, strict=True))
        batch_count += 1

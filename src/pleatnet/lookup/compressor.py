"""`compress`: from a lookup table to the smallest verified program that the search finds."""

import warnings
from contextlib import ExitStack
from copy import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError
from pleatnet.lookup.compressed_table import CompressedTable, CompressionOptions
from pleatnet.lookup.program import Layout, Program
from pleatnet.lookup.readers import to_lookup_table
from pleatnet.lookup.search.plan import plan_search
from pleatnet.lookup.search.tracker import ProgramTracker
from pleatnet.lookup.table import LookupTable
from pleatnet.lookup.verification import verify_program
from pleatnet.messages import Parameter
from pleatnet.training.execution import Monitor, Progress, run_single_threaded
from pleatnet.training.plans import Plan
from pleatnet.utils.workers import ParallelMap, open_worker_pool

_MAX_EFFORT = 1000


def compress(
    table: Any,
    target: Any = None,
    *,
    max_instructions: int | None = None,
    dont_care: bool = False,
    missing: Any = None,
    effort: float = 1.0,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    monitor: Monitor | None = None,
    verbose: int = 0,
) -> CompressedTable:
    """Compress a lookup table into as little flash as the search can find, and prove every entry.

    Flash counts code and constants on a Cortex-M0. Of the results within 5% of the least flash, the
    fastest is returned. Ctrl-C ends the search with a warning, and returns the best result so far.

    Parameters
    ----------
    table : LookupTable, array, data frame or path
        An array's indexes are its inputs, and its masked or NaN cells have no entry. For other
        forms, see `read_lookup_table`.
    target : str, int or a list of them, optional
        A long table's output columns; by default the last.
    max_instructions : int, optional
        The most instructions that one lookup may take on a Cortex-M0, for any input.
    dont_care : bool
        Whether a cell without an entry may get any label. Otherwise it gives -1.
    missing : optional
        A label, or a list of them, that stands for no entry.
    effort : float
        Scales the training of nets. At 0 no net is trained.
    random_state : int, RandomState or None
        On one kind of processor, a seed gives one result, whatever the workers.
    n_jobs : int, optional
        joblib workers. For Dask, use -1 inside ``joblib.parallel_config(backend="dask")``.
    monitor : callable, optional
        It is called with the search's `.fraction` and least flash, `.n_bytes`. Returning true ends
        the search once there is a result.
    verbose : int
        Above 0, a progress bar is shown.

    Returns
    -------
    CompressedTable

    Raises
    ------
    PleatnetError
        If nothing fits `max_instructions`. The message gives the least limit that does.

    Examples
    --------
    >>> compressed = compress([["stop", "stop", "slow"], ["stop", "slow", "go"]])
    >>> compressed.predict([[1, 2]]).tolist()
    ['go']
    """
    options = _build_options(max_instructions, dont_care, effort, random_state)
    source, reading_options = table, {"target": target, "missing": missing}
    table = to_lookup_table(source, **reading_options)
    layout = Layout(
        first_inputs=tuple(axis.first_input for axis in table.axes),
        axis_sizes=table.shape,
        label_count=len(table.classes),
        has_empty_code=not dont_care and table.entry_count < table.cell_count,
    )
    is_correct = partial(_is_correct, table=table, dont_care=options.dont_care)
    tracker = ProgramTracker(options.max_instructions or np.inf, is_correct)
    assert options.random_state is not None
    plan = plan_search(table, layout, options.effort, options.random_state, tracker)
    try:
        with ExitStack() as stack:
            monitors = [monitor] if monitor else []
            if verbose:
                from pleatnet.training.progress_bar import show_progress_bar

                monitors.append(stack.enter_context(show_progress_bar()))
            parallel_map = stack.enter_context(open_worker_pool(n_jobs))
            run_single_threaded(partial(_run_plan, plan, tracker, parallel_map, monitors))
    except KeyboardInterrupt:
        if not tracker.choose_best(tracker.get_front(only_verified=True)):
            raise
        warnings.warn("The search was interrupted. This is its best result so far.", stacklevel=2)
        result = replace(_build_result(tracker, table, options), interrupted=True)
    else:
        result = _build_result(tracker, table, options)
    return result.with_reading_options(source, reading_options)


def _build_options(
    max_instructions: Any, dont_care: Any, effort: Any, random_state: Any
) -> CompressionOptions:
    """Validate the arguments, and turn a generator or None into a seed that can be recorded."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random.RandomState()).randint(2**31 - 1)
    if not (isinstance(random_state, Integral) and int(random_state) >= 0):
        raise PleatnetError(
            t"{Parameter('random_state')} must be an integer from 0 up, not {random_state!r}."
        )
    if not (isinstance(effort, Real) and 0 <= float(effort) <= _MAX_EFFORT):
        raise PleatnetError(
            t"{Parameter('effort')} must be from 0 to {_MAX_EFFORT}, not {effort!r}."
        )
    if max_instructions is not None:
        if not (isinstance(max_instructions, Integral) and int(max_instructions) > 0):
            raise PleatnetError(
                t"{Parameter('max_instructions')} must be an integer of at least 1, "
                t"not {max_instructions!r}."
            )
        max_instructions = int(max_instructions)
    return CompressionOptions(max_instructions, bool(dont_care), float(effort), int(random_state))


def _is_correct(program: Program, table: LookupTable, dont_care: bool) -> bool:
    return verify_program(program, table.axes, table.classes, dont_care, table).holds


def _run_plan(
    plan: Plan, tracker: ProgramTracker, parallel_map: ParallelMap, monitors: list[Monitor]
) -> None:
    """Run `plan` until it ends or a monitor stops it, keeping the best program verified."""
    results: Any = None
    should_stop = False
    while True:
        try:
            batch = plan.send(results)
        except StopIteration:
            break
        best = tracker.verify_best()
        progress = Progress(batch.progress, None, best.cost.flash_bytes if best else None)
        should_stop |= any([monitor(progress) for monitor in monitors])  # noqa: C419
        if should_stop and best:
            return
        results = parallel_map(run_single_threaded, batch.jobs)
    tracker.verify_best()
    tracker.verify_alternatives()


def _build_result(
    tracker: ProgramTracker, table: LookupTable, options: CompressionOptions
) -> CompressedTable:
    front = tracker.get_front(only_verified=True)
    if not front:
        raise PleatnetError(
            t"The table's entries are too scattered to tell from the cells without one. "
            t"Set {Parameter('dont_care', True)}, or split the table."
        )
    if not (best := tracker.choose_best(front)):
        fastest = front[0].cost
        requested = Parameter("max_instructions", options.max_instructions)
        required = Parameter("max_instructions", fastest.instruction_count)
        raise PleatnetError(
            t"No header was found within {requested}. The least limit that fits is {required}, "
            t"with {fastest.flash_bytes:,} bytes of flash."
        )
    results = {
        item: CompressedTable.from_program(item.program, table, options, item.cost)
        for item in front
    }
    return results.pop(best).with_alternatives(results.values())

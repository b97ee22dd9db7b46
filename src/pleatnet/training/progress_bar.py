"""A progress bar for a search, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from pleatnet.training.execution import Monitor, Progress


@contextmanager
def show_progress_bar() -> Iterator[Monitor]:
    """Yield a monitor that displays the search's completed fraction and its best size so far."""
    columns = "{task.description}", bars.BarColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Searching", total=1)

        def update_bar(progress: Progress) -> None:
            best = "" if progress.size is None else f", best size {progress.size:,}"
            best = f", best {progress.n_bytes:,} bytes" if progress.n_bytes else best
            bar.update(task, completed=progress.fraction, description=f"Searching{best}")

        yield update_bar

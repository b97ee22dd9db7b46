"""Control of a search from the command line: Ctrl-C, progress logging and Dask clusters."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from typing import Any, Self

from joblib import parallel_config

from pleatnet import __version__
from pleatnet.cli.output import error_console
from pleatnet.errors import PleatnetError, import_extra

_CONNECT_TIMEOUT_SECONDS = 10
_STOPPING_MESSAGE = b"\nStopping with the best certified net so far. Ctrl-C again abandons it.\n"


class SearchMonitor:
    """A `monitor` for `fit`, and a context manager in which the first Ctrl-C stops the search.

    A second Ctrl-C raises `KeyboardInterrupt`. So does the first if `has_search` is false, as
    there is then no intermediate net to keep. With `log_progress`, a line is printed for each
    tenth of the search and for each improvement.
    """

    def __init__(self, log_progress: bool = False, has_search: bool = True) -> None:
        self.interrupted = False
        self._sigint_handler: Any = (
            self._handle_interrupt if has_search else signal.default_int_handler
        )
        self._log_progress = log_progress
        self._last_logged_state: tuple[int, int | None] | None = None

    def __enter__(self) -> Self:
        self._previous_handler = signal.signal(signal.SIGINT, self._sigint_handler)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._previous_handler)

    def _handle_interrupt(self, *_: object) -> None:
        self.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # A signal can interrupt a print, so bypass Python's buffered streams.
        with suppress(OSError):  # The same Ctrl-C may have ended the reader, such as `tee`.
            os.write(2, _STOPPING_MESSAGE)

    def __call__(self, progress: Any) -> bool:
        """Log `progress` if enabled, and return whether the search should stop."""
        state = (int(10 * progress.fraction), progress.n_bytes or progress.size)
        if self._log_progress and state != self._last_logged_state:
            self._last_logged_state = state
            best_text = "" if progress.size is None else f", best size so far {progress.size:,}"
            if progress.n_bytes is not None:
                best_text = f", fewest bytes so far {progress.n_bytes:,}"
            error_console.print_line(f"Searching: {progress.fraction:.0%}{best_text}")
        return self.interrupted


@contextmanager
def connect_cluster(address: str | None) -> Iterator[None]:
    """Route joblib's tasks to the Dask scheduler at `address`; do nothing if it is None."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PleatnetError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
        ) from None
    with client, parallel_config(backend="dask", client=client):
        # Another version could search differently, which would break reproducibility by seed.
        versions = client.run(metadata.version, "pleatnet", on_error="return")
        if any(version != __version__ for version in versions.values()):
            raise PleatnetError(f"Install pleatnet {__version__} on every worker of {address}.")
        yield

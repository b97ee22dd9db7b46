"""Print each error, warning and log record as one line on standard error.

The parameters that a message holds (see `pleatnet.messages`) are printed as options of the running
command, and advice that needs an option which the command lacks is omitted.
"""

import errno
import logging
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from typer.core import TyperCommand

from pleatnet.cli.output import discard_stream, error_console
from pleatnet.errors import MissingExtraError, PleatnetError, PrecisionError, format_list
from pleatnet.messages import Message, Parameter, Text, render_message

if TYPE_CHECKING:
    from pleatnet.utils.arrays import Ints

# Status 1 means that a certificate does not hold, so errors use 2.
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 1  # The status that typer and rich use for a broken pipe.

# Parameters whose flag is not their name with hyphens.
_FLAGS = {
    "class_weight": "--balanced",
    "keep": "--keep-rows",
    "random_state": "--seed",
    "sample_weight": "--weight",
}


def format_option(command: Any, parameter: Parameter) -> str | None:
    """Return `parameter` as it is typed for the typer `command`, or None if it has no such flag."""
    flag = _FLAGS.get(parameter.name, "--" + parameter.name.replace("_", "-"))
    option = next((option for option in command.params if flag in option.opts), None)
    if option is None:
        return None
    if parameter.placeholder:
        return f"{flag} {parameter.placeholder.strip('[]')}"
    if parameter.value is ...:
        return flag
    if option.is_flag:
        return flag if parameter.value else next(iter(option.secondary_opts), f"no {flag}")
    values = parameter.value if isinstance(parameter.value, list) else [parameter.value]
    arguments = ["none" if value is None else shlex.quote(str(value)) for value in values]
    return " ".join(f"{flag} {argument}" for argument in arguments)


def render_for_command(message: str, command: Any) -> str:
    """Return `message` with its parameters formatted as options of the typer `command`."""
    return render_message(message, partial(format_option, command))


class MessagePrinter(logging.Handler):
    """Prints log records, warnings and errors in the terms of `command`, the running command."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.command: Any = TyperCommand(None)  # No options until the command line is parsed.

    def _print_message(self, message: Text, style: str | None = None) -> None:
        text = render_for_command(Message(message), self.command)
        error_console.print_line(" ".join(text.splitlines()), style)

    def emit(self, record: logging.LogRecord) -> None:
        self._print_message(record.getMessage())

    def show_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self._print_message(t"Warning: {message}", "yellow")

    def exit_with_error(self, message: str) -> NoReturn:
        self._print_message(t"Error: {message}", "red")
        sys.exit(EXIT_USAGE_ERROR)


def _describe_os_error(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
        return f"{cause}. Free some space or write elsewhere; no existing file was replaced."
    return f"{cause}."


@contextmanager
def translate_row_indices(lines: Ints) -> Iterator[None]:
    """Re-raise a `PrecisionError` with line numbers in place of row indices.

    `lines`, of shape (n_rows,), holds each row's line number in the file.
    """
    try:
        yield
    except PrecisionError as error:
        line_list = format_list(lines[error.rows].tolist())
        raise PleatnetError(t"The rows on lines {line_list} {error.reason}") from None


@contextmanager
def report_failures() -> Iterator[MessagePrinter]:
    """Print warnings and user-correctable errors without a traceback, and exit on an error."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("pleatnet")
    printer = MessagePrinter()
    logger.addHandler(printer)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = printer.show_warning
            try:
                yield printer
            finally:
                sys.stdout.flush()
    except (PleatnetError, MissingExtraError) as error:
        printer.exit_with_error(str(error))
    except BrokenPipeError:
        discard_stream(sys.stdout)
        sys.exit(EXIT_BROKEN_PIPE)
    except OSError as error:
        if error.filename is None and error.errno == errno.ENOSPC:
            discard_stream(sys.stdout)
        printer.exit_with_error(_describe_os_error(error))
    except MemoryError:
        printer.exit_with_error(
            "There is not enough memory. Use fewer rows or columns, or a larger machine."
        )
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    finally:
        logger.removeHandler(printer)

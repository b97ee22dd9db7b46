"""Console and file output. If a stream is closed or broken, the command continues without it."""

import json
import os
import re
import sys
from pathlib import Path
from typing import IO, Any

import typer
from rich.console import Console

from pleatnet.errors import PleatnetError
from pleatnet.utils.files import StrPath, check_writable

Report = dict[str, Any]


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal interprets none."""
    control_pattern = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(control_pattern, lambda match: ascii(match[0])[1:-1], text)


def discard_stream(stream: IO[str]) -> None:
    """Redirect a failed `stream` to the null device, so that flushing it at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def print_line(self, line: str = "", style: str | None = None) -> None:
        """Print without markup, so that a column called "[red]" stays text."""
        self.out(escape_control_characters(line), style=style, highlight=False)

    def on_broken_pipe(self) -> None:
        """Stop printing when a reader such as `head` exits, so that the model is still saved."""
        self.quiet = True
        discard_stream(self.file)


print_line = _Console().print_line
error_console = _Console(stderr=True)


def print_json(report: Report) -> None:
    """Print `report` as the single JSON object of `--json`."""
    typer.echo(json.dumps(report, indent=2, allow_nan=False))


def replace_closed_streams() -> None:
    """Replace a closed stdin with an empty file, and a closed output with a broken pipe."""
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_RDONLY))
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:
            reader, writer = os.pipe()
            os.close(reader)
            os.dup2(writer, descriptor)
            if writer != descriptor:
                os.close(writer)
            setattr(sys, name, os.fdopen(descriptor, "w"))


def validate_output_path(output: Path | None, *inputs: StrPath | None) -> None:
    """Raise `PleatnetError` if `output` is one of `inputs` or is not writable. None is ignored."""
    if output is None:
        return
    remedy = "Choose another output path."
    sources = [Path("/dev/stdin" if str(path) == "-" else path) for path in inputs if path]
    if output.is_file() and any(source.exists() and output.samefile(source) for source in sources):
        raise PleatnetError(f"{output} is also an input. {remedy}")
    if output.is_dir():
        raise PleatnetError(f"{output} is a directory. Name a file as the output.")
    if output.exists() and not os.access(output, os.W_OK):
        raise PleatnetError(f"{output} is read-only. {remedy}")
    try:
        check_writable(output)
    except OSError as error:
        cause = f"{output.resolve().parent}: {error.strerror}"
        raise PleatnetError(f"Cannot write {output}: {cause}. {remedy}") from None


def save_page(page: Any, output: Path, n_rows: int) -> None:
    """Save `page` to `output`, and print how many of the table's `n_rows` rows it contains."""
    page.save(output)
    drawn_text = "all" if page.rows_drawn == n_rows else f"{page.rows_drawn:,} of the"
    print_line(f"Wrote {output}, with {drawn_text} {n_rows:,} rows. Open it in a browser.")

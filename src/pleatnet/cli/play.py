"""`pleatnet play`: serve the interactive page on a local port."""

import warnings
import webbrowser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

import typer

from pleatnet.cli import options
from pleatnet.cli.options import declare_argument, declare_option
from pleatnet.cli.output import print_line
from pleatnet.cli.spreadsheet import escape_formulas
from pleatnet.errors import PleatnetError
from pleatnet.utils.plurals import format_count

# A fixed port lets an open page reconnect after the server restarts.
_DEFAULT_PORT = 8732


def run_play(
    context: typer.Context,
    table: str | None = declare_argument(
        "TABLE", "Two columns of numbers and a label to start from.", None
    ),
    target: str | None = options.OPTIONAL_TARGET,
    drop: list[str] = options.DROP,
    text: list[str] = options.TEXT,
    port: int | None = declare_option(
        "--port", f"By default {_DEFAULT_PORT}, or any free one.", min=0, max=65535
    ),
    browser: bool = declare_option(
        "--browser/--no-browser", "Open the page in your browser.", True
    ),
) -> None:
    """Draw points on a page, and watch nets fold them. Ctrl-C stops the server."""
    reading_options = options.get_reading_options(context)
    from pleatnet.explorer.play import create_shape_board, create_table_board, open_server
    from pleatnet.tables import labelled

    if table:
        source = reading_options.read(table, expect=[target] if target else (), text=text)
        rows = labelled(source, target or -1, drop)
        if rows.skipped_count:
            print_line(f"Skipped {format_count(rows.skipped_count, 'row')} without a label.")
        board = create_table_board(rows, "Your table" if table == "-" else Path(table).name)
        board = replace(board, csv_words=escape_formulas(board.csv_words))
    else:
        board = create_shape_board("moons")
    try:
        server = open_server(board, [_DEFAULT_PORT, 0] if port is None else [port])
    except OSError as error:
        remedy = "Choose another with --port."
        raise PleatnetError(f"Cannot listen on port {port}: {error.strerror}. {remedy}") from None
    address = f"http://{server.host}:{server.port}/"
    print_line(f"Playing at {address} Press Ctrl-C to stop.")
    if browser:  # A text-mode browser blocks until it is closed, so open it in a thread.
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    warnings.simplefilter("ignore", UserWarning)  # The page reports coinciding points itself.
    with suppress(KeyboardInterrupt):
        server.serve_forever()

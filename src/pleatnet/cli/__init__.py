"""The `pleatnet` command. Slow imports, such as numpy, are deferred until a subcommand runs."""

import atexit
import gc
from collections.abc import Callable

import typer

from pleatnet import __version__
from pleatnet.cli import audit, compress, demo, explore, export, fit, patch, play, predict, verify
from pleatnet.cli.failures import MessagePrinter, report_failures
from pleatnet.cli.options import TableCommand, declare_option
from pleatnet.cli.output import replace_closed_streams

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_TABLE_COMMANDS: dict[str, Callable[..., None]] = {
    "play": play.run_play,
    "fit": fit.run_fit,
    "predict": predict.run_predict,
    "verify": verify.run_verify,
    "explore": explore.run_explore,
    "audit": audit.run_audit,
    "patch": patch.run_patch,
    "compress": compress.run_compress,
    "export": export.run_export,
}
app.command("demo")(demo.run_demo)
for command_name, callback in _TABLE_COMMANDS.items():
    app.command(command_name, cls=TableCommand)(callback)


@app.callback(invoke_without_command=True)
def _start_command(
    context: typer.Context, version: bool = declare_option("--version", "Show the version.", False)
) -> None:
    """Build small ReLU networks that provably classify every training row of a table."""
    if version:
        typer.echo(f"pleatnet {__version__}")
        raise typer.Exit
    printer = context.ensure_object(MessagePrinter)
    printer.command = context.command.commands.get(context.invoked_subcommand, context.command)  # type: ignore[attr-defined]


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    # Imports and numba create many long-lived objects, and scanning them takes up to a fifth of a
    # short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    replace_closed_streams()
    with report_failures() as printer:
        app(arguments, prog_name="pleatnet", obj=printer)

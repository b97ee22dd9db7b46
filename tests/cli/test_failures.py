import logging
import warnings

import pytest
import typer

from pleatnet.cli import app
from pleatnet.cli.failures import render_for_command, report_failures
from pleatnet.messages import Advice, Message, Parameter

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize(
    ("parameter", "python", "command_line"),
    [
        (Parameter("max_width", None), "`max_width=None`", "--max-width none"),
        (Parameter("tolerance"), "`tolerance`", "--tolerance"),
        (Parameter("header", 0), "`header=0`", "--header 0"),
        (Parameter("precision", "float64"), "`precision='float64'`", "--precision float64"),
        (Parameter("day_first", True), "`day_first=True`", "--day-first"),
        (Parameter("day_first", False), "`day_first=False`", "--month-first"),
        (Parameter("random_state", 3), "`random_state=3`", "--seed 3"),
        (Parameter("text", ["a `b`", "c"]), "`text=['a `b`', 'c']`", "--text 'a `b`' --text c"),
        (Parameter("missing", placeholder="[VALUE]"), "`missing=[VALUE]`", "--missing VALUE"),
    ],
)
def test_parameters_become_flags(parameter, python, command_line):
    message = Message(t"Pass {parameter}.")
    assert message == f"Pass {python}."
    assert render_for_command(message, COMMANDS["fit"]) == f"Pass {command_line}."


@pytest.mark.parametrize("text", ["`header=0`", "it's `tolerance`", "'\"`effort=1`\\"])
def test_user_text_is_not_rewritten(text):
    message = Message(t"No column {text!r} in {text}.csv. Pass {Parameter('header', 0)}.")
    expected = f"No column {text!r} in {text}.csv. Pass --header 0."
    assert render_for_command(message, COMMANDS["fit"]) == expected


@pytest.mark.parametrize(("command", "expected"), [("fit", "Set --text."), ("compress", "Edit.")])
def test_warnings_and_log_records_follow_the_running_command(command, expected, capsys):
    message = Message(Advice(t"Set {Parameter('text')}.", otherwise="Edit."))
    with warnings.catch_warnings(action="always"), report_failures() as printer:
        printer.command = COMMANDS[command]
        warnings.warn(message, stacklevel=1)
        logging.getLogger("pleatnet.test").warning(message)
    assert capsys.readouterr().err == f"Warning: {expected}\n{expected}\n"

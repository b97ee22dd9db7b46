"""Advice in a message names only options that the running command has."""

import ast
import re
from pathlib import Path

import grimp
import pytest
import typer

import pleatnet
from pleatnet.cli import app
from pleatnet.cli.failures import format_option
from pleatnet.cli.options import declare_option as option_factory
from pleatnet.messages import Parameter

COMMANDS = typer.main.get_command(app).commands
TABLE_COMMANDS = sorted(COMMANDS.keys() - {"demo"})
SOURCE_DIRECTORY = Path(pleatnet.__file__).parent
FLAG = re.compile(r"(?<![\w-])(?:--[a-z][a-z-]+|-[a-z]\b)")
COMMAND_LINE = re.compile(r"`pleatnet (\w+)([^`]*)`")


def get_flags(command):
    return {
        flag for option in COMMANDS[command].params for flag in option.opts + option.secondary_opts
    }


def find_foreign_flags(text, command):
    """Flags that `command` lacks. Those in `pleatnet OTHER ...` are checked against OTHER."""
    foreign = set(FLAG.findall(COMMAND_LINE.sub("", text))) - get_flags(command)
    for other_command, arguments in COMMAND_LINE.findall(text):
        foreign |= set(FLAG.findall(arguments)) - get_flags(other_command)
    return foreign


def walk_code(node, skipped_calls=()):
    """Yield the nodes below `node`, except docstrings and the calls of `skipped_calls`."""
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if not is_docstring and get_called_name(child) not in skipped_calls:
            yield child
            yield from walk_code(child, skipped_calls)


def get_called_name(node):
    return getattr(node.func, "id", None) if isinstance(node, ast.Call) else None


def list_strings(path, skipped_calls=()):
    nodes = walk_code(ast.parse(path.read_text(encoding="utf-8")), skipped_calls)
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def list_parameter_names(path, skipped_calls=()):
    nodes = walk_code(ast.parse(path.read_text(encoding="utf-8")), skipped_calls)
    names = [node.args[0] for node in nodes if get_called_name(node) == "Parameter"]
    return {name.value for name in names if isinstance(name, ast.Constant)}


@pytest.fixture(scope="module")
def import_graph():
    return grimp.build_graph("pleatnet", cache_dir=None)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_modules_mention_only_flags_of_that_command(command, import_graph):
    root = f"pleatnet.cli.{command}"
    modules = {root} | import_graph.find_upstream_modules(root)
    names = {name.rpartition(".")[2] for name in modules if name.startswith("pleatnet.cli.")}
    foreign = {
        (name, flag)
        for name in names - {"failures"}  # Its flags are looked up in the running command.
        for text in list_strings(SOURCE_DIRECTORY / "cli" / f"{name}.py", [option_factory.__name__])
        for flag in find_foreign_flags(text, command)
    }
    assert not foreign


@pytest.mark.parametrize("command", TABLE_COMMANDS)
def test_table_parameters_outside_advice_are_options_of_every_table_command(command):
    # integer_ranges.py validates the estimator's `ranges`, which command-line users never supply.
    paths = set((SOURCE_DIRECTORY / "tables").glob("*.py"))
    paths.remove(SOURCE_DIRECTORY / "tables" / "integer_ranges.py")
    names = {name for path in paths for name in list_parameter_names(path, ["Advice"])}
    assert "header" in names
    assert not {name for name in names if not format_option(COMMANDS[command], Parameter(name))}


def test_library_messages_hold_parameters_as_data():
    mention = re.compile(r"`(?!pleatnet )([a-z_]+)[=`]")
    violations = {
        (str(path.relative_to(SOURCE_DIRECTORY)), name)
        for path in SOURCE_DIRECTORY.rglob("*.py")
        for text in list_strings(path)
        for name in mention.findall(text)
        if any(format_option(command, Parameter(name)) for command in COMMANDS.values())
    }
    assert not violations


def test_no_f_string_embeds_a_structured_message():
    """An f-string would print a t-string's repr, or leave a parameter in Python syntax."""

    def is_structured(node):
        constructors = ("Advice", "Message", "Parameter")
        return isinstance(node, ast.TemplateStr) or get_called_name(node) in constructors

    violations = []
    for path in SOURCE_DIRECTORY.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            nodes = list(ast.walk(function))
            assignments = [n for n in nodes if isinstance(n, ast.Assign) and is_structured(n.value)]
            names = {ast.unparse(assignment.targets[0]) for assignment in assignments}
            violations += [
                f"{path.name}:{node.lineno}"
                for node in nodes
                if isinstance(node, ast.FormattedValue)
                and (is_structured(node.value) or ast.unparse(node.value) in names)
            ]
    assert not violations


def write_table(path, last_cell):
    rows = [f"{index},{'ab'[index % 2]}" for index in range(12)]
    Path(path).write_text("\n".join(["x,label", *rows, f"{last_cell},a\n"]))


ARGUMENTS = {
    "audit": "bad.csv -t label",
    "compress": "bad.csv -o table.h",
    "explore": "model.json bad.csv -o page.html",
    "export": "model.json --encode bad.csv -o matrix.csv",
    "fit": "bad.csv -t label -o other.json",
    "patch": "net.onnx bad.csv -t label -o patched.onnx",
    "play": "wide.csv --no-browser",
    "predict": "model.json bad.csv",
    "verify": "model.json bad.csv",
}


@pytest.mark.parametrize("command", TABLE_COMMANDS)
def test_advice_about_a_mixed_column_names_the_options_of_the_command(command, run, run_fit):
    write_table("good.csv", 12)
    write_table("bad.csv", "oops")
    Path("wide.csv").write_text(
        re.sub(r"(?m)^(\w+),", r"\1,\1,", Path("bad.csv").read_text()).replace("x,x", "x,y")
    )
    if "model.json" in ARGUMENTS[command] or command == "patch":
        assert run_fit(Path("good.csv")).code == 0
    if command == "patch":
        assert run("export", "model.json", "-o", "net.onnx").code == 0
    result = run(command, *ARGUMENTS[command].split())
    assert result.code == 2
    if command == "compress":  # It reads cells literally, so text may be a value on the axis.
        assert "'oops' in a column of numbers" in result.err
        assert "--all-lines" in result.err
    else:
        assert "'oops' is not a number" in result.err
        assert "--missing VALUE" in result.err
    assert ("--text x" in result.err) == (command in ("audit", "fit"))
    assert not find_foreign_flags(result.err, command)
    assert "`" not in result.err

"""The reference has a table row for every public parameter, field and command-line option."""

import annotationlib
import dataclasses
import inspect
import re
from pathlib import Path

import pytest
import typer

import pleatnet
from pleatnet import geometry
from pleatnet.cli import app
from pleatnet.tables import labelled

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
COMMANDS = typer.main.get_command(app).commands
PUBLIC_OBJECTS = {
    **{name: getattr(pleatnet, name) for name in pleatnet.__all__},
    **dict(inspect.getmembers(geometry, inspect.isfunction)),
    "labelled": labelled,
}
FUNCTIONS = {name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isfunction(value)}
CLASSES = {
    name: value
    for name, value in PUBLIC_OBJECTS.items()
    if inspect.isclass(value) and not issubclass(value, Exception)
}
# These methods lack an underscore because other modules of the package call them.
INTERNAL_METHODS = {
    "CompressedTable": {
        "from_dict",
        "from_program",
        "to_dict",
        "with_alternatives",
        "with_reading_options",
    },
    "LookupTable": {"from_states", "iterate_entries"},
    "Network": {"check_rows", "from_stacks", "with_bumps"},
    "TableEncoder": {"encode", "fit_encode", "from_columns", "mark_categories"},
}


def read_row_names(*pages):
    """Map each level-2 heading to the names that start a code span in a first table cell."""
    row_names = {}
    for page in pages:
        for section in re.split(r"^## ", page.read_text("utf-8"), flags=re.MULTILINE)[1:]:
            first_cells = re.findall(r"^\| (`.*?) \|", section, flags=re.MULTILINE)
            code_spans = re.findall(r"`([^`]+)`", " ".join(first_cells))
            heading = section.partition("\n")[0]
            row_names[heading] = {re.split(r"[ (]", span)[0] for span in code_spans}
    return row_names


def get_parameter_names(function):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return set(signature.parameters) - {"self"}


def get_member_names(cls):
    """Return the public fields, properties and methods of `cls`, and all their parameters."""
    names = get_parameter_names(cls)
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for name in vars(cls).keys() - INTERNAL_METHODS.get(cls.__name__, set()):
        # scikit-learn generates the methods `set_*_request`.
        if name.startswith("_") or name.endswith("_request"):
            continue
        names.add(name)
        if callable(member := getattr(cls, name)):
            names |= get_parameter_names(member)
    return {name for name in names if not name.startswith("_")}


PYTHON_ROWS = read_row_names(*(DOCS_DIRECTORY / "reference").glob("*.md"))
COMMAND_ROWS = read_row_names(DOCS_DIRECTORY / "cli.md")


@pytest.mark.parametrize("name", pleatnet.__all__)
def test_index_lists_public_name(name):
    assert f"`{name}`" in (DOCS_DIRECTORY / "reference.md").read_text("utf-8")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_parameters_have_rows(name):
    assert get_parameter_names(FUNCTIONS[name]) - PYTHON_ROWS[name] == set()


@pytest.mark.parametrize("name", CLASSES)
def test_class_members_have_rows(name):
    assert get_member_names(CLASSES[name]) - PYTHON_ROWS[name] == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_command_rows_match_options(name):
    option_names = set()
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "argument":
            option_names.add(parameter.metavar.strip("[]"))
        else:
            option_names.update(parameter.opts, parameter.secondary_opts)
    assert option_names - COMMAND_ROWS[name] - COMMAND_ROWS["Reading options"] == set()
    assert {row for row in COMMAND_ROWS[name] if row.startswith("-")} - option_names == set()

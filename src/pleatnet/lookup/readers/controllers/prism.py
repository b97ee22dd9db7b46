"""Reading a strategy that PRISM exports as a list of actions or of choice indices.

A line is `STATE=ACTION`, or `STATE,MEMORY=ACTION` for a strategy with memory. Older versions
write `:` for `=`. STATE is either the values of the variables, as in `(0,true)`, or an index into
a states file. That file has the variables' names, as in `(x,done)`, and then lines of
`INDEX:(0,true)`.
"""

import re
from pathlib import PurePath

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.limits import check_axis_count
from pleatnet.lookup.readers.controllers import assembly
from pleatnet.lookup.readers.controllers.lines import Lines
from pleatnet.lookup.readers.controllers.sources import Source, list_members
from pleatnet.lookup.table import LookupTable

_STATE = r"(?:(?P<index>\d+)|\((?P<values>[^()]+)\))(?:,(?P<memory>\d+))?[:=]"
_COMMENTS = r"\s*(?:#.*\n\s*)*"
# Comments aside, the first line is a choice whose action has no field delimiter.
SIGNATURE = re.compile(rf"{_COMMENTS}{_STATE}[^\s,;|]*[ \t]*(\n|\Z)".encode())
STATES_SIGNATURE = re.compile(rf"{_COMMENTS}\([^()\n]+\)\s*\n\d+:\(".encode())

_STATES_SUFFIXES = ("_states.prism", ".sta", "_states.sta", "_states.txt")
_UNDEFINED_ACTION = r"^([?*-]|-\d+)$"  # The choice is unknown, arbitrary or unreachable.


def read_prism(source: Source) -> LookupTable:
    """Return the strategy in `source`. A state in which it makes no choice has no entry."""
    text = source.read_text()
    lines = _split_lines(source, text)
    fields = lines.extract_groups(rf"{_STATE}(?P<action>\S*)", "STATE=ACTION or STATE:ACTION")
    if not text.rstrip(" \t").endswith("\n"):
        _check_last_action(fields["action"])
    for name in ("index", "memory"):
        is_present = fields[name].find_nonempty()
        lines.check(is_present == is_present[0], "expected a state in the form of the first line")
    actions, action_indices = fields["action"].deduplicate()
    is_defined = ~actions.match(_UNDEFINED_ACTION)[action_indices]
    assembly.check_not_empty(source.name, int(is_defined.sum()))
    fields = {name: field.select(is_defined) for name, field in fields.items()}

    variables = _read_variables(source, fields["index"], fields["values"])
    if fields["memory"].get_text(0):
        variables[assembly.name_memory_axis(list(variables))] = fields["memory"].parse_numbers()
    classes, label_indices = assembly.encode_labels({"action": _parse_actions(fields["action"])})
    axes, states = assembly.encode_axes(variables, are_keys=True)
    if conflict := assembly.find_conflict(states.T, label_indices):
        first_line_number, line_number = fields["action"].line_numbers[list(conflict)].tolist()
        cause = f"the state has another action on line {first_line_number}"
        raise source.create_error(line_number, cause)
    return assembly.assemble_table(axes, ["action"], classes, states, label_indices)


def _split_lines(source: Source, text: str) -> Lines:
    lines = Lines.from_text(source, text)
    return lines.select(~lines.match("^#"))


def _check_last_action(actions: Lines) -> None:
    """Reject the action of an unterminated last line unless another line has the same action."""
    indices = actions.deduplicate()[1]
    if indices[-1] not in indices[:-1] or not actions.get_text(-1):
        raise actions.source.create_error(
            int(actions.line_numbers[-1]),
            "the line has no line ending, so its action may be truncated",
            "Export the file again, or add the line ending if the action is complete.",
        )


def _parse_actions(actions: Lines) -> assembly.EncodedColumn:
    """Return each line's action name, or its choice index if all actions are indices."""
    actions, indices = actions.deduplicate()
    # A randomised strategy lists a distribution, as in `0.5:east+0.5:west` or `1.0:east`.
    actions = actions.replace_texts(pc.replace_substring_regex(actions.texts, r"^1(\.0*)?:", ""))
    actions.check(
        ~actions.match(r"^[\d.][\d.eE/-]*:"),
        "expected one action, as a table cannot hold a randomised choice",
        "Export a deterministic strategy.",
    )
    actions.check(actions.match(r"^\w*$"), "expected the name or the index of an action")
    if actions.match(r"^\d+$").all():
        return assembly.EncodedColumn(actions.parse_numbers(), indices)
    texts = actions.texts.to_pylist()
    names = [assembly.UNLABELLED_ACTION if text in ("", "null") else text for text in texts]
    return assembly.EncodedColumn(np.array(names, object), indices)


def _read_variables(source: Source, indices: Lines, values: Lines) -> dict[str, NDArray]:
    """Return each variable's value on each line of the strategy, by the variable's name."""
    states_source = _find_states_file(source)
    if states_source is None:
        if indices.get_text(0):
            stem = PurePath(source.name).stem
            raise TableError(
                f"{source.name} is a PRISM strategy that gives its states by index. Write their "
                f"values with -exportstates, and save them beside it as {stem}.sta or "
                f"{stem}_states.prism."
            )
        variable_count = values.get_text(0).count(",") + 1
        return _parse_values([f"x{index}" for index in range(variable_count)], values)

    lines = _split_lines(states_source, states_source.read_text())
    names = _parse_variable_names(lines)
    if not indices.get_text(0):
        return _parse_values(names, values)
    rows = lines.select(slice(1, None))
    fields = rows.extract_groups(r"(?P<index>\d+):\((?P<values>[^()]+)\)", "INDEX:(VALUES)")
    state_indices = np.concatenate([fields["index"].parse_numbers(), indices.parse_numbers()])
    group_indices, first_indices = assembly.group_rows([state_indices])
    first_rows, row_indices = np.split(first_indices[group_indices], [len(rows)])
    is_new = first_rows == np.arange(len(rows))
    rows.check(is_new, "expected a state index that no earlier line has")
    indices.check(
        row_indices < len(rows),
        f"expected the index of a state in {states_source.name}",
        "That file is truncated or belongs to another model. Export both files again.",
    )
    columns = _parse_values(names, fields["values"])
    return {name: column[row_indices] for name, column in columns.items()}


def _find_states_file(source: Source) -> Source | None:
    """Return the states file with the strategy's stem, or else the only one in its archive."""
    candidates = source.find_siblings(*_STATES_SUFFIXES)
    if not candidates and source.archive:
        members = list_members(source.archive)
        candidates = [member for member in members if STATES_SIGNATURE.match(member.prefix)]
    if len(candidates) > 1:
        names = format_list([candidate.name for candidate in candidates])
        raise TableError(f"{source.name} has several states files: {names}. Keep only one.")
    return candidates[0] if candidates else None


def _parse_variable_names(lines: Lines) -> list[str]:
    if not len(lines):
        raise lines.source.create_error(1, "the states file is empty")
    header = lines.get_text(0)
    names = [name.strip() for name in header[1:-1].split(",")]
    if not re.fullmatch(r"\([^()]+\)", header) or not all(names) or len(set(names)) < len(names):
        raise lines.create_error(0, "expected the distinct names of the variables, as in (x,y)")
    return names


def _parse_values(names: list[str], values: Lines) -> dict[str, NDArray]:
    check_axis_count(len(names))
    columns = values.split_fields(len(names))
    return {name: column.parse_numbers() for name, column in zip(names, columns, strict=True)}

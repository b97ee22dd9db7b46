"""Reading a scheduler that Storm exports as JSON.

The file is an array with one object for each state. Its key "s" has the variables' values, "m"
the memory state if the scheduler has memory, and "c" the list of choices or "undefined". A choice
has its "origin" in the model, its "labels", or both, depending on Storm's build options.
"""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from pleatnet.errors import TableError
from pleatnet.lookup.readers.controllers import assembly
from pleatnet.lookup.readers.controllers.sources import Source
from pleatnet.lookup.table import LookupTable

# Storm sorts the keys, so "c" is first. Another program may have moved "s" or "m" before it.
SIGNATURE = re.compile(
    rb'\s*\[\s*\{\s*("[sm]"\s*:\s*(\{[^{}]*\}|\d+)\s*,\s*){0,2}"c"\s*:\s*(\[\s*\{|"undefined")'
)

_SELF_LOOP_ACTION = "(self-loop)"  # Storm adds one to deadlock states and unexplored states.
_MAX_MAGNITUDE = 2**53
_NUMBER_TYPES = (int, float)

type JsonObject = dict[str, Any]


def read_storm(source: Source) -> LookupTable:
    """Return the scheduler in `source`. A state whose choice is undefined has no entry."""
    records = _parse_json(source)
    if not isinstance(records[0].get("s", {}), dict):
        raise TableError(
            f"{source.name} is a Storm scheduler that gives its states by index. "
            "Export it again with --buildstateval."
        )
    names = list(records[0].get("s", {}))
    has_memory = "m" in records[0]
    namer = _ActionNamer()
    record_numbers, states, action_indices = [], [], []
    index_by_action: dict[str, int] = {}
    for record_number, record in enumerate(records, 1):
        try:
            if record["c"] != "undefined":
                states.append(_get_state(record, names, has_memory))
                action = namer.get_name(_get_choice(record))
                action_indices.append(index_by_action.setdefault(action, len(index_by_action)))
                record_numbers.append(record_number)
        except _RecordError as error:
            raise _create_error(source, record_number, *error.args) from None
        except (LookupError, TypeError, AttributeError) as error:
            cause = f"the key {error} is missing" if type(error) is KeyError else "it is malformed"
            raise _create_error(source, record_number, cause) from None
    assembly.check_not_empty(source.name, len(states))
    if not namer.has_names:
        raise TableError(
            f"{source.name} is a Storm scheduler whose choices have no names. "
            "Export it again with --buildchoiceorig or --buildchoicelab."
        )

    axis_names = [*names, assembly.name_memory_axis(names)] if has_memory else names
    variables = dict(zip(axis_names, np.array(states, np.float64).T, strict=True))
    axes, offsets = assembly.encode_axes(variables, are_keys=True)
    actions = assembly.EncodedColumn(np.array([*index_by_action], object), np.array(action_indices))
    classes, label_indices = assembly.encode_labels({"action": actions})
    if conflict := assembly.find_conflict(offsets.T, label_indices):
        cause = f"the state has another action in object {record_numbers[conflict[0]]}"
        raise _create_error(source, record_numbers[conflict[1]], cause)
    return assembly.assemble_table(axes, ["action"], classes, offsets, label_indices)


class _RecordError(Exception):
    """An invalid object. The arguments are the cause and, optionally, the remedy."""


class _ActionNamer:
    """Names choices, so that different unlabelled commands have different names."""

    def __init__(self) -> None:
        self.has_names = False
        self._names_by_origin: dict[str, str] = {}
        self._description_counts: Counter[str] = Counter()

    def get_name(self, choice: JsonObject) -> str:
        origin, labels = choice.get("origin"), choice.get("labels")
        self.has_names |= origin is not None or labels is not None
        if origin is None:
            if labels is None:
                return _SELF_LOOP_ACTION
            return "+".join(labels) or assembly.UNLABELLED_ACTION
        if label := origin.get("action-label"):
            return str(label)
        key = json.dumps(origin, sort_keys=True)
        if key not in self._names_by_origin:
            description = " || ".join(map(_describe_command, origin["transitions"]))
            self._description_counts[description] += 1
            count = self._description_counts[description]
            self._names_by_origin[key] = description + (f" ({count})" if count > 1 else "")
        return self._names_by_origin[key]


def _describe_command(command: JsonObject) -> str:
    """Return "MODULE: GUARD -> UPDATES" for a PRISM command or a JANI edge."""
    if "module" in command:
        module, guard = command["module"], command["guard"]
        updates = [update["result"] for update in command["updates"]]
    else:
        module, guard = command["automaton"], command.get("guard", {}).get("comment", "true")
        updates = [
            " & ".join(item.get("comment", "?") for item in destination.get("assignments", []))
            for destination in command["destinations"]
        ]
    return f"{module}: {guard} -> {' + '.join(update or 'true' for update in updates)}"


def _parse_json(source: Source) -> list[JsonObject]:
    text = source.read_text()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"the JSON is invalid or truncated at column {error.colno}"
        raise source.create_error(error.lineno, cause) from None
    except (RecursionError, ValueError) as error:
        raise TableError(f"{source.name} is damaged ({error}). Export it again.") from None


def _get_state(record: JsonObject, names: list[str], has_memory: bool) -> list[float]:
    """Return the values of the variables `names`, followed by the memory state if there is one."""
    values = [record["s"][name] for name in names]
    if not values or len(record["s"]) != len(names) or ("m" in record) != has_memory:
        raise _RecordError("expected at least one variable, and the same ones in every state")
    if has_memory:
        values.append(record["m"])
    for value in values:
        if not (isinstance(value, _NUMBER_TYPES) and abs(value) < _MAX_MAGNITUDE):
            raise _RecordError("expected booleans or numbers between -2^53 and 2^53 in the state")
    return values


def _get_choice(record: JsonObject) -> JsonObject:
    choices = [choice for choice in record["c"] if choice.get("prob") != 0]
    if len(choices) > 1:
        raise _RecordError(
            "the choice is randomised, which a table cannot hold",
            "Export a deterministic scheduler.",
        )
    return choices[0]


def _create_error(
    source: Source,
    record_number: int,
    cause: str,
    remedy: str = "Correct it, or export the file again.",
) -> TableError:
    return TableError(f"{source.name}, object {record_number}: {cause}. {remedy}")

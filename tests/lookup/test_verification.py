"""`verify_program` on the table that a program stores, and on other editions of that table."""

import copy

import numpy as np
import pytest
from lookup.random_programs import pack_fields

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.decoder import InvalidProgramError, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, NodeKind, Program
from pleatnet.lookup.table import LookupTable
from pleatnet.lookup.verification import EntryFailure, verify_program

AXES = (Axis("gear", 2, -1), Axis("load", 3, 0, np.array([0.1, 2.0, 7.5])))
CLASSES = np.array(["go", "stop"])
ROWS = [(-1, 0.1, "go"), (-1, 2.0, "stop"), (0, 0.1, "stop"), (0, 2.0, "go"), (0, 7.5, "go")]


def make_program(codes=(1, 2, 0, 2, 1, 1)):
    layout = Layout((-1, 0), (2, 3), 2, True, frozenset({NodeKind.BLOCK}), max_field_bits=2)
    return Program(layout, bytes([5, *pack_fields([(code, 2) for code in codes]), 0]))


def make_table(rows, names=("gear", "load"), dtypes=(None, None), label_dtype=None):
    *columns, labels = zip(*rows, strict=True)
    pairs = [
        np.unique(np.array(column, dtype), return_inverse=True)
        for column, dtype in zip(columns, dtypes, strict=True)
    ]
    axes = [Axis.from_values(name, pair[0]) for name, pair in zip(names, pairs, strict=True)]
    states = np.stack([pair[1] for pair in pairs], axis=1)
    classes, indices = np.unique(np.array(list(labels), label_dtype), return_inverse=True)
    allowed = np.eye(len(classes), dtype=bool)
    return LookupTable.from_states(
        axes, classes.dtype.names or ["action"], classes, allowed, indices, states, permissive=True
    )


def verify_table(table, dont_care=False, classes=CLASSES):
    return verify_program(make_program(), AXES, classes, dont_care, table)


@pytest.mark.parametrize(
    "table",
    [
        make_table(ROWS),
        make_table([(load, gear, label) for gear, load, label in ROWS], ("load", "gear")),
        make_table(ROWS, ("axis_0", "axis_1")),
        make_table(ROWS, dtypes=(float, np.float32)),
        make_table([*ROWS, (0, 7.5, "brake")]),
    ],
    ids=["same", "reordered", "renamed", "other dtypes", "further allowed label"],
)
def test_equivalent_table_holds(table):
    result = verify_table(table)
    assert result.holds
    assert (result.entry_count, result.proven_count, result.failures) == (5, 5, ())


def test_changed_label_is_listed_by_value():
    result = verify_table(make_table([*ROWS[:-1], (0, 7.5, "brake"), (0, 7.5, "stop")]))
    assert not result
    assert (result.proven_count, result.extra_cell_count) == (4, 0)
    assert result.failures == (
        EntryFailure({"gear": 0, "load": 7.5}, "go", ("brake", "stop"), True),
    )


def test_equal_indices_of_other_labels_fail():
    table = make_table([(gear, load, label + "!") for gear, load, label in ROWS])
    assert verify_table(table).proven_count == 0


@pytest.mark.parametrize("dont_care", [False, True])
@pytest.mark.parametrize(
    ("gear", "load", "is_in_range"),
    [(1, 2.0, False), (-2, 2.0, False), (9, 2.0, False), (0, 2.001, False), (-1, 7.5, True)],
)
def test_added_entry_fails(gear, load, is_in_range, dont_care):
    result = verify_table(make_table([*ROWS, (gear, load, "stop")]), dont_care)
    assert not result.holds
    assert (result.proven_count, result.out_of_range_count) == (5, not is_in_range)
    assert result.failures == (
        EntryFailure({"gear": gear, "load": load}, None, ("stop",), is_in_range),
    )


@pytest.mark.parametrize("rows", [ROWS[1:], ROWS[2:], ROWS[1:2], [ROWS[1], ROWS[3]]])
def test_removed_entries_fail_unless_dont_care(rows):
    result = verify_table(make_table(rows))
    assert not result.holds
    assert (result.proven_count, result.extra_cell_count) == (len(rows), 5 - len(rows))
    assert result.listed_extra_cells == tuple(
        ({"gear": gear, "load": load}, label)
        for gear, load, label in ROWS
        if (gear, load, label) not in rows
    )
    assert verify_table(make_table(rows), dont_care=True).holds


def test_outputs_are_matched_by_name():
    classes = np.array([(1, 2.0), (2, 1.0)], [("left", int), ("right", float)])
    swapped_dtype = [("right", np.int8), ("left", np.float32)]
    for labels, proven_count in [({"go": (2, 1), "stop": (1, 2)}, 5), ({"go": (1, 2)}, 0)]:
        rows = [(gear, load, labels.get(label, (2, 1))) for gear, load, label in ROWS]
        table = make_table(rows, label_dtype=swapped_dtype)
        assert verify_table(table, classes=classes).proven_count == proven_count


def test_other_axes_raise():
    with pytest.raises(TableError, match="axes are load and speed"):
        verify_table(make_table(ROWS, ("load", "speed")))


def test_damage_in_a_cell_without_an_entry_raises_with_dont_care():
    with pytest.raises(InvalidProgramError, match="code 3 is no label"):
        verify_program(make_program((1, 2, 3, 2, 1, 1)), AXES, CLASSES, True, make_table(ROWS))


def test_given_survey_is_used():
    program = make_program()
    survey = copy.replace(survey_program(program, np.ones(len(Event))), answered_cell_count=7)
    result = verify_program(program, AXES, CLASSES, False, make_table(ROWS), survey)
    assert result.extra_cell_count == 2


def test_cells_without_an_entry_are_counted_in_a_huge_box():
    axes = (Axis("a", 2**31 - 1), Axis("b", 2**31 - 1))
    layout = Layout((0, 0), (2**31 - 1,) * 2, 1, False, frozenset({NodeKind.CONSTANT}))
    states = np.stack([np.arange(20), np.arange(20)], axis=1, dtype=np.int32)
    allowed, set_indices = np.ones((1, 1), bool), np.zeros(20, np.int8)
    table = LookupTable(axes, ("label",), np.array([5]), allowed, set_indices, states)
    result = verify_program(Program(layout, bytes(1)), axes, np.array([4]), False, table)
    assert result.extra_cell_count == (2**31 - 1) ** 2 - 20
    listed_cells = [cell.values for cell in result.listed_extra_cells]
    assert len(listed_cells) == 10
    assert all(abs(cell["a"] - cell["b"]) == 1 for cell in listed_cells)
    assert (result.proven_count, len(result.failures)) == (0, 10)

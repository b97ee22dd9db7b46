import json

import pytest

from pleatnet.errors import TableError


def create_record(x, **choice):
    return {"c": [{"index": 7, "prob": 1.0} | choice], "s": {"done": x > 0, "x": x}}


def create_origin(label, result, probability="1"):
    command = {"module": "m", "guard": "x<9", "updates": [{"prob": probability, "result": result}]}
    return {"action-label": label, "transitions": [command]}


def test_choices_are_named_by_their_origins(read_files, list_entries):
    records = [
        create_record(-1, origin=create_origin("go", "(x'=1)")),
        create_record(0, origin=create_origin("", "(x'=1)")),
        create_record(2, origin=create_origin("", "(x'=2)")),
        create_record(3, origin=create_origin("", "(x'=2)", "p")),
        create_record(4, origin=create_origin("", "(x'=1)")),
        create_record(5),
        create_record(6) | {"c": "undefined"},
    ]
    table = read_files({"a.json": json.dumps(records, indent=4)})
    assert [(axis.name, axis.size) for axis in table.axes] == [("done", 2), ("x", 7)]
    assert list_entries(table) == {
        (0, -1): {"go"},
        (0, 0): {"m: x<9 -> (x'=1)"},
        (1, 2): {"m: x<9 -> (x'=2)"},
        (1, 3): {"m: x<9 -> (x'=2) (2)"},
        (1, 4): {"m: x<9 -> (x'=1)"},
        (1, 5): {"(self-loop)"},
    }


def test_memory_is_an_axis_and_labels_name_choices(read_files, list_entries):
    records = [
        {"s": {"memory": 3}, "m": 0, "c": [{"labels": ["a"], "prob": 1}]},
        {"s": {"memory": 3}, "m": 1, "c": [{"labels": [], "prob": 1}]},
    ]
    table = read_files({"a.json": json.dumps(records)})
    assert [axis.name for axis in table.axes] == ["memory", "memory_"]
    assert list_entries(table) == {(3, 0): {"a"}, (3, 1): {"(unlabelled)"}}


RECORD = create_record(0, labels=["a"])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([RECORD | {"s": 0}], "--buildstateval"),
        ([create_record(0)], "--buildchoiceorig"),
        ([RECORD, RECORD | {"c": [{"prob": 0.5}, {"prob": 0.5}]}], "object 2: .*randomised"),
        ([RECORD, create_record(0, labels=["b"])], "object 2: .*another action in object 1"),
        ([RECORD, RECORD | {"s": {"x": 1}}], "object 2: the key 'done' is missing"),
        ([RECORD, RECORD | {"s": {"x": None, "done": 1}}], "object 2: expected booleans"),
        ([RECORD, RECORD | {"m": 1}], "object 2: .*the same ones"),
        ([RECORD, 5], "object 2: it is malformed"),
        ([RECORD | {"c": "undefined"}], "allows no action"),
    ],
)
def test_invalid_records_are_reported(read_files, records, message):
    with pytest.raises(TableError, match=message):
        read_files({"a.json": json.dumps(records)})


def test_truncation_is_reported_with_its_line(read_files):
    lines = json.dumps([RECORD], indent=4).splitlines()
    with pytest.raises(TableError, match=r"a\.json, line 8: .*truncated"):
        read_files({"a.json": "\n".join(lines[:8])})

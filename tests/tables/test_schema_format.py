"""The keys, their order and their defaults in a stored schema are part of the model file format."""

import json
from dataclasses import fields

import pytest

from pleatnet.errors import ModelFileError
from pleatnet.tables import ColumnEncoding, Schema, TableEncoder

# No value is a default, and no two are equal, so a dropped or exchanged key is detected.
STORED_ENCODING = {
    "name": "mass",
    "kind": "number",
    "n_missing": 2,
    "fill": 1.5,
    "origin": 7,
    "step": 0.5,
    "decimals": 3,
    "categories": ["a"],
    "n_rare": 4,
    "merged": [["A", "a"]],
    "decimal": ",",
    "day_first": False,
    "first_year": 1950,
    "unit": "kg",
    "sizes": [1.0, 9.0],
    "values": [],
}
STORED_AXIS = {"name": "x", "kind": "number", "values": [0.5, 2.0]}
STORED_SCHEMA = {
    "version": 2,
    "target": "label",
    "columns": ["mass", "x", "count", "label"],
    "missing": ["-999"],
    "weight": "count",
    "lines": {"3": 5},
    "no_label": ["skip"],
    "encodings": [
        {key: value for key, value in STORED_ENCODING.items() if value != []},
        STORED_AXIS,
    ],
}


def build_schema():
    encodings = [
        ColumnEncoding(*STORED_ENCODING.values()),
        ColumnEncoding("x", "number", values=[0.5, 2.0]),
    ]
    return Schema(
        target="label",
        encoder=TableEncoder.from_columns(encodings),
        columns=["mass", "x", "count", "label"],
        missing=["-999"],
        weight="count",
        lines={"3": 5},
        no_label=["skip"],
    )


def test_to_dict_writes_the_pinned_keys_in_order():
    assert json.dumps(build_schema().to_dict()) == json.dumps(STORED_SCHEMA)


def test_from_dict_restores_every_field():
    schema = Schema.from_dict(STORED_SCHEMA)
    assert schema.encoder.columns_ == build_schema().encoder.columns_
    assert schema.to_dict() == STORED_SCHEMA


def test_every_field_has_a_key():
    assert len(fields(ColumnEncoding)) == len(STORED_ENCODING)
    assert len(fields(Schema)) == len(STORED_SCHEMA.keys() - {"version"})


@pytest.mark.parametrize(
    "change",
    [
        {"unknown": 1},
        {"encodings": [STORED_AXIS | {"unknown": 1}]},
        {"encodings": [{"name": "x"}]},
        {"encodings": ["x"]},
    ],
)
def test_from_dict_rejects_unknown_and_absent_keys(change):
    with pytest.raises(ModelFileError, match="damaged"):
        Schema.from_dict(STORED_SCHEMA | change)

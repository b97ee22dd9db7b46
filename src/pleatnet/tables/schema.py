"""The description of a model's training table, and its representation in the model file.

Every key and default of that representation is written out in this module, so that neither depends
on the name or the default of a field. An encoding omits the keys that have their default value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pleatnet.errors import ModelFileError
from pleatnet.tables.encoder import TableEncoder
from pleatnet.tables.rules import ColumnEncoding
from pleatnet.tables.table import mask_missing_values, to_table
from pleatnet.utils.arrays import Floats

# Format 1 wrapped two-digit years at 1969, and did not count a currency as a unit.
_FORMAT_1_DEFAULTS: dict[str, Any] = {"first_year": 1969, "unit": None}
_SCHEMA_KEYS = {
    "version",
    "target",
    "columns",
    "missing",
    "weight",
    "lines",
    "no_label",
    "encodings",
}


@dataclass(frozen=True)
class Schema:
    """The name of a model's target column and the encoder of its features."""

    target: str
    encoder: TableEncoder
    columns: list[str] = field(default_factory=list)  # All names, for a file without a header.
    missing: list[str] = field(default_factory=list)  # The values that the user declared missing.
    weight: str = ""  # The name of the column of sample weights, if any.
    lines: dict[str, int] = field(default_factory=dict)  # Line of each exception, by row index.
    no_label: list[str] = field(default_factory=list)  # Target values that mean "no label".

    @classmethod
    def from_numeric_columns(cls, names: Sequence[str], target: str) -> Self:
        """Return the schema of a model fitted on a matrix: the columns `names` pass unchanged."""
        columns = [ColumnEncoding(name, "number", unit=None) for name in names]
        return cls(target, TableEncoder.from_columns(columns))

    def describe(self) -> list[str]:
        """Return, for each input of the net, how it is computed from the table."""
        return [
            formula for column in self.encoder.columns_ for formula in column.describe_outputs()
        ]

    def transform(self, source: Any) -> Floats:
        """Encode a frame, a `Table` or a matrix of the encoder's columns as (rows, inputs)."""
        table = to_table(source)
        return self.encoder.encode(
            replace(table, frame=mask_missing_values(table.frame, self.missing))
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as the model file stores it, in JSON types."""
        return {
            "version": 2,
            "target": self.target,
            "columns": self.columns,
            "missing": self.missing,
            "weight": self.weight,
            "lines": self.lines,
            "no_label": self.no_label,
            "encodings": [_serialize_encoding(encoding) for encoding in self.encoder.columns_],
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Invert `to_dict`, or read a schema of format 1. Raises ModelFileError if damaged."""
        try:
            defaults = {} if "version" in saved else _FORMAT_1_DEFAULTS
            encodings = [_deserialize_encoding(defaults | item) for item in saved["encodings"]]
            _check_keys(saved, _SCHEMA_KEYS)
            schema = cls(
                target=saved["target"],
                encoder=TableEncoder.from_columns(encodings),
                columns=saved.get("columns", []),
                missing=saved.get("missing", []),
                weight=saved.get("weight", ""),
                lines=saved.get("lines", {}),
                no_label=saved.get("no_label", []),
            )
            if len(schema.describe()) != len(schema.encoder.get_feature_names_out()):
                raise ValueError("an unknown kind of column")
        except (KeyError, TypeError, ValueError) as error:
            problem = f"The model's description of its table is damaged ({error})."
            raise ModelFileError(f"{problem} Fit it again.") from None
        return schema


def _create_encoding_defaults() -> dict[str, Any]:
    """Return the value that each optional key of a stored encoding has when it is omitted."""
    return {
        "n_missing": 0,
        "fill": None,
        "origin": 0,
        "step": 1.0,
        "decimals": None,
        "categories": [],
        "n_rare": 0,
        "merged": [],
        "decimal": None,
        "day_first": None,
        "first_year": None,
        "unit": "",
        "sizes": [],
        "values": [],
    }


def _serialize_encoding(encoding: ColumnEncoding) -> dict[str, Any]:
    optional = {
        "n_missing": encoding.n_missing,
        "fill": encoding.fill,
        "origin": encoding.origin,
        "step": encoding.step,
        "decimals": encoding.decimals,
        "categories": encoding.categories,
        "n_rare": encoding.n_rare,
        "merged": encoding.merged,
        "decimal": encoding.decimal,
        "day_first": encoding.day_first,
        "first_year": encoding.first_year,
        "unit": encoding.unit,
        "sizes": encoding.sizes,
        "values": encoding.values,
    }
    defaults = _create_encoding_defaults()
    non_default = {key: value for key, value in optional.items() if value != defaults[key]}
    return {"name": encoding.name, "kind": encoding.kind, **non_default}


def _deserialize_encoding(saved: dict[str, Any]) -> ColumnEncoding:
    defaults = _create_encoding_defaults()
    _check_keys(saved, {"name", "kind", *defaults})
    complete = defaults | saved
    return ColumnEncoding(
        name=complete["name"],
        kind=complete["kind"],
        n_missing=complete["n_missing"],
        fill=complete["fill"],
        origin=complete["origin"],
        step=complete["step"],
        decimals=complete["decimals"],
        categories=complete["categories"],
        n_rare=complete["n_rare"],
        merged=complete["merged"],
        decimal=complete["decimal"],
        day_first=complete["day_first"],
        first_year=complete["first_year"],
        unit=complete["unit"],
        sizes=complete["sizes"],
        values=complete["values"],
    )


def _check_keys(saved: dict[str, Any], allowed_keys: set[str]) -> None:
    """Raise ValueError for an unknown key, which could change how a column must be read."""
    if unknown_keys := saved.keys() - allowed_keys:
        raise ValueError(f"unknown key {min(unknown_keys)!r}")

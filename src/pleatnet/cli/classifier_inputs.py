"""Read a table for a fitted classifier, in the same way that its training table was read."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from pleatnet import tables
from pleatnet.classifier import PleatClassifier
from pleatnet.cli.array_tables import is_array_path, read_array_table
from pleatnet.cli.options import ReadingOptions
from pleatnet.cli.weights import WeightedRows, extract_weights
from pleatnet.errors import TableError
from pleatnet.tables import (
    LabelledRows,
    Schema,
    Table,
    find_column,
    match_names,
    parse_known_labels,
)
from pleatnet.utils.arrays import Floats


class EncodedInputs(NamedTuple):
    """A table's raw `frame`, and `X` (n_rows, n_inputs), its encoding by `schema` for `model`."""

    model: PleatClassifier
    schema: Schema
    frame: pd.DataFrame
    X: Floats


def read_inputs(
    clf: PleatClassifier, path: str, reading_options: ReadingOptions, target: str | None
) -> EncodedInputs:
    """Read and encode every row, with or without a label."""
    return _encode_frame(clf, *_read_frame(clf, path, reading_options, target, need_labels=False))


def read_labelled_inputs(
    clf: PleatClassifier,
    path: str,
    reading_options: ReadingOptions,
    target: str | None,
    weight: str | None,
) -> tuple[EncodedInputs, WeightedRows]:
    """Read and encode the rows that have a label and a positive weight.

    The columns `target` and `weight` default to those that the model was fitted with.
    """
    schema, frame = _read_frame(clf, path, reading_options, target, need_labels=True)
    if not (label_column := _resolve_column(frame, target, schema.target)):
        description = (
            f"the label column {schema.target!r}" if schema.target else "one clear label column"
        )
        raise TableError(f"The table does not have {description}. Name its labels with --target.")
    if not (weight := _resolve_column(frame, weight, schema.weight)) and schema.weight:
        message = f"The table lacks the weights, {schema.weight!r}, so every row has weight 1."
        warnings.warn(message, stacklevel=1)
    y, has_label = parse_known_labels(
        tables.mask_missing_values(frame[[label_column]], schema.no_label)[label_column],
        list(clf.classes_),
    )
    if not has_label.any():
        raise TableError(f"The target {label_column!r} is empty in every row.")
    cells = frame.drop(columns=label_column)[has_label]
    unlabelled_count = len(frame) - len(y)
    rows = extract_weights(
        LabelledRows(cells, y, cells.index.to_numpy(), label_column, unlabelled_count, cells),
        weight,
    )
    return _encode_frame(clf, replace(schema, target=label_column), frame.loc[rows.lines]), rows


def _encode_frame(clf: PleatClassifier, schema: Schema, frame: pd.DataFrame) -> EncodedInputs:
    # Without a target, the model would treat X as raw rows and encode it again.
    model = clf.with_schema(replace(schema, target=schema.target or "label"))
    return EncodedInputs(model, schema, frame, schema.encoder.encode(frame))


def _resolve_column(frame: pd.DataFrame, requested: str | None, default: str) -> str | None:
    """Return the frame's name for `requested`, or else for `default`; None if that is absent.

    Raises TableError if `requested` is given and matches no column.
    """
    if requested:
        return find_column(frame.columns, requested)
    (position,) = match_names([default], list(frame.columns))
    return None if position is None or not default else str(frame.columns[position])


def _read_frame(
    clf: PleatClassifier,
    path: str,
    reading_options: ReadingOptions,
    target: str | None,
    need_labels: bool,
) -> tuple[Schema, pd.DataFrame]:
    """Return the model's schema, inferred if it has none, and the table with named columns."""
    schema = clf.schema_
    names = tables.make_unique_names(
        getattr(schema.encoder if schema else clf, "feature_names_in_", [])
    )
    no_label, missing = (schema.no_label, schema.missing) if schema else ([], [])
    if is_array_path(path):
        holds_rows = bool(schema and schema.columns) and "axis_0" not in names
        table = read_array_table(path, [*no_label, *reading_options.missing], holds_rows)
    else:
        missing = missing + [word for word in reading_options.missing if word not in no_label]
        table = reading_options.read(
            path, expect=names, missing=missing, empty_rows=not need_labels
        )
    schema = schema or _infer_numeric_schema(clf, names, table, target)
    return schema, table.frame if table.has_header else _assign_column_names(table, schema)


def _assign_column_names(table: Table, schema: Schema) -> pd.DataFrame:
    """Give a table without a header the names of the training table, with or without labels."""
    features = list(schema.encoder.feature_names_in_)
    unlabelled = [name for name in schema.columns if name != schema.target]
    for names in (schema.columns, unlabelled, features):
        if len(names) == table.frame.shape[1]:
            return table.frame.set_axis(names, axis="columns")
    raise TableError(
        f"{table.name} has no header and {table.frame.shape[1]} columns, but the model needs "
        f"{len(unlabelled or features)}, or one more with the label. Add a header, or if there is "
        "one, name its line with --header."
    )


def _infer_numeric_schema(
    clf: PleatClassifier, names: list[str], table: Table, target: str | None
) -> Schema:
    """Return a schema for a model without one. It matches columns by `names`, or else by order."""
    columns = list(table.frame.columns)
    requirement = f"The model takes {clf.n_features_in_} columns"
    label_column = find_column(columns, target) if target else ""
    if names and table.has_header:
        unmatched_indices = sorted(set(range(len(columns))) - set(match_names(names, columns)))
        return Schema.from_numeric_columns(
            names,
            label_column or (columns[unmatched_indices[0]] if len(unmatched_indices) == 1 else ""),
        )
    if not label_column and len(columns) == clf.n_features_in_ + 1:
        label_column = columns[-1]
        try:  # Valid labels are the only evidence that the extra column is the last.
            parse_known_labels(table.frame[label_column], list(clf.classes_))
        except TableError as error:
            remedy = "Name the column of labels, or the one to ignore, with --target."
            raise TableError(
                t"{requirement}, so the last was read as labels. {error} {remedy}"
            ) from None
    features = [name for name in columns if name != label_column]
    if len(features) != clf.n_features_in_:
        remedy = "The table must hold those columns and at most a label column."
        raise TableError(f"{requirement} in order, and {table.name} has {len(features)}. {remedy}")
    return replace(Schema.from_numeric_columns(features, label_column), columns=columns)

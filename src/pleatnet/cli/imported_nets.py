"""Read the inputs and labels of a net that pleatnet did not fit from a table."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pleatnet.cli.options import ReadingOptions
from pleatnet.errors import TableError, format_list
from pleatnet.messages import Advice, Parameter
from pleatnet.network import Imported, match_column_keys
from pleatnet.tables import Schema, Table, find_column, labelled, parse_known_labels
from pleatnet.utils.plurals import format_count


class ImportedNetRows(NamedTuple):
    """A table, the names of the columns that hold the net's inputs, and its labels.

    `y` has shape (n_rows,), or is empty if the labels were not read.
    """

    net: Imported
    table: Table
    input_columns: list[str]
    y: NDArray[Any]

    def extract_inputs(self, table: Table | None = None) -> Any:
        """Return the net's inputs from `table`, by default `self.table`.

        `table` may lack the label column or a header. The result is an array (n_rows, n_inputs),
        or a DataFrame for a model that encodes named columns itself.
        """
        table = table or self.table
        frame = table.frame
        if not (self.table.has_header and table.has_header):
            layouts = self.input_columns, self.table.frame.columns
            names = next(
                (layout for layout in layouts if len(layout) == frame.shape[1]), frame.columns
            )
            frame = frame.set_axis(names, axis="columns")
        try:
            if not (self.net.features_name and self.net.feature_names):
                return _encode_numeric_columns(frame, self.input_columns)
            # Such a model encodes its columns itself, so text and missing values pass through.
            cells = frame[[find_column(frame.columns, name) for name in self.input_columns]]
            cells = cells.set_axis(self.input_columns, axis="columns").astype(object).fillna("")
            for name, is_text in zip(self.input_columns, self.net.host.takes_text, strict=True):
                if not is_text:
                    present_cells = cells.loc[cells[name] != "", [name]]
                    cells[name] = pd.Series(
                        _encode_numeric_columns(present_cells, [name])[:, 0], present_cells.index
                    )
            return cells
        except TableError as error:
            raise TableError(t"In {table.name}: {error}") from None


def read_imported_net_rows(
    net: Imported,
    path: str,
    reading_options: ReadingOptions,
    target: str | None,
    drop: Sequence[str] = (),
    indices: bool | None = None,
    need_labels: bool = True,
) -> ImportedNetRows:
    """Read the table at `path`, and select its inputs by name, or by order if `net` has no names.

    Without a `target`, the labels are in the last column that the model does not name. `indices`
    says whether that column holds output indices or class labels; None accepts whichever is
    unambiguous.
    """
    feature_names = net.feature_names or []
    table = reading_options.read(path, expect=feature_names, empty_rows=not need_labels)
    columns = list(table.frame.columns)
    input_count = net.host.n_inputs or len(columns) - len(drop) - (need_labels or bool(target))
    matched_columns = (
        match_column_keys(columns, feature_names, table.name) if table.has_header else []
    )
    unmatched_columns = [name for name in columns if name not in matched_columns] or columns
    if not (need_labels or target) and (matched_columns or len(unmatched_columns) == input_count):
        return ImportedNetRows(net, table, matched_columns or unmatched_columns, np.array([]))
    label_column, *dropped = (
        find_column(columns, name) for name in [target or unmatched_columns[-1], *drop]
    )
    input_columns = matched_columns or [
        name for name in unmatched_columns if name not in [label_column, *dropped]
    ]
    if len(input_columns) != input_count:
        raise TableError(
            f"The net takes {format_count(input_count, 'input')}, and {table.name} has "
            f"{format_count(len(input_columns), 'column')} besides the target. The table must hold "
            "exactly the net's inputs, in order."
        )
    y = (
        _read_labels(net, table.frame, label_column, indices)
        if need_labels or not target
        else np.array([])
    )
    return ImportedNetRows(net, table, input_columns, y)


def _encode_numeric_columns(frame: pd.DataFrame, names: list[str]) -> NDArray[Any]:
    """Return the columns `names` of `frame` as numbers, of shape (n_rows, len(names))."""
    return Schema.from_numeric_columns(names, "").encoder.encode(frame)


def _read_labels(
    net: Imported, frame: pd.DataFrame, label_column: str, indices: bool | None
) -> NDArray[Any]:
    """Return the labels in `label_column`, shaped (n_rows,).

    If `net` has classes, they are returned as text, so that `patch` cannot read them as indices.
    `indices` is as for `read_imported_net_rows`.
    """
    column = frame[label_column]
    output_indices = list(range(len(net.classes_)))
    if net.classes is None:
        for outputs in (output_indices, [False, True]):
            with suppress(TableError):
                return _match_labels(column, outputs)
        return _match_labels(column, np.unique(labelled(frame, label_column).labels).tolist())
    classes = [str(class_label) for class_label in net.classes]
    interpretations = []
    for by_index in (True, False) if indices is None else (indices,):
        try:
            interpretations.append(
                np.take(classes, _match_labels(column, output_indices))
                if by_index
                else _match_labels(column, classes)
            )
        except TableError as error:
            last_error = error
    if not interpretations:
        raise last_error
    if (interpretations[0] != interpretations[-1]).any():
        remedy = Advice(
            t"Say which with {Parameter('indices', False)} or {Parameter('indices', True)}.",
            otherwise=t"To ignore that column, name it with {Parameter('target')}.",
        )
        raise TableError(
            t"{label_column!r} could hold the net's classes ({format_list(classes)}) or its "
            t"outputs' indices. {remedy}"
        )
    return interpretations[0]


def _match_labels(column: pd.Series, classes: list[Any]) -> NDArray[Any]:
    """Return the element of `classes` that each cell names; raise if a cell is empty."""
    y, is_known = parse_known_labels(column, classes)
    if not is_known.all():
        line = column.index[is_known.argmin()]
        raise TableError(f"The row on line {line} has no label. Give it one, or remove it.")
    return y

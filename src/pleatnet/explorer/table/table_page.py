"""`explore_table`: build the page for a compressed table."""

from pathlib import Path
from typing import Any

import numpy as np

from pleatnet.errors import TableError
from pleatnet.explorer.page import Page, fill_template
from pleatnet.explorer.table.payload import build_payload
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.lookup.queries import find_query_offsets
from pleatnet.lookup.readers import to_lookup_table
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.plurals import format_count

_WEB_DIRECTORY = Path(__file__).resolve().with_name("web")


def explore_table(
    compressed: CompressedTable, table: Any, y: Any, title: str, **reading_options: Any
) -> Page:
    """Return the page of `compressed`, checked against `table` unless that is None.

    `table`, `y` and `reading_options` are as for `CompressedTable.verify`. The page's `rows_drawn`
    is the number of entries that were checked.
    """
    if y is not None:
        table = _build_table_from_rows(compressed, table, y)
    elif table is not None:
        table = to_lookup_table(table, **compressed.reading.merge_options(table, reading_options))
    payload = build_payload(compressed, table, is_subset=y is not None)
    shape = compressed.shape
    extent = " × ".join(f"{size:,}" for size in shape) + " cells"
    if len(shape) > 5:
        extent = f"{len(shape)} axes"
    entry_noun = "entry" if compressed.entry_count == 1 else "entries"
    extent += f", {compressed.entry_count:,} {entry_noun}"
    extent += f", {format_count(len(compressed.classes_), 'label')}"
    html = fill_template(_WEB_DIRECTORY, "table.html", payload, title, extent=extent)
    return Page(html, 0 if table is None else table.entry_count)


def _build_table_from_rows(compressed: CompressedTable, X: Any, y: Any) -> LookupTable:
    """Return the table on the axes of `compressed` whose entries are the rows `X`, labelled `y`."""
    offsets = find_query_offsets(X, compressed.axes)
    if np.shape(y) != (len(offsets),):
        raise TableError(f"`y` must hold {len(offsets):,} labels, got shape {np.shape(y)}.")
    is_outside = ((offsets < 0) | (offsets >= compressed.shape)).any(axis=1)
    if is_outside.any():
        raise TableError(
            f"Row {is_outside.argmax()} of `X` is outside the compressed table's axes. Remove it."
        )
    classes, label_indices = np.unique(y, return_inverse=True)
    allowed = np.eye(len(classes), dtype=bool)
    return LookupTable.from_states(
        compressed.axes,
        compressed.output_names,
        classes,
        allowed,
        label_indices,
        offsets,
        describe_row="row {} of `X`".format,
    )

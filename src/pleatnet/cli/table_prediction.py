"""`pleatnet predict` for a compressed table: reading the rows, and listing their labels."""

from typing import Any

import pandas as pd

from pleatnet.cli.array_tables import is_array_path, read_array_table
from pleatnet.cli.options import ReadingOptions
from pleatnet.cli.spreadsheet import escape_formulas
from pleatnet.errors import TableError, format_list
from pleatnet.lookup import CompressedTable
from pleatnet.tables import find_column


def read_query_frame(
    compressed: CompressedTable, path: str, reading_options: ReadingOptions, target: str | None
) -> pd.DataFrame:
    """Read the table at `path`. If it has no header, its columns are named after the axes."""
    names = [axis.name for axis in compressed.axes]
    if is_array_path(path):
        recorded = compressed.reading.merge_options(path, {"missing": reading_options.missing})
        holds_rows = bool(target) or names[0] != "axis_0"
        table = read_array_table(path, recorded["missing"], holds_rows)
    else:
        table = reading_options.read(path, expect=names, empty_rows=True)
    frame = table.frame
    if table.has_header:
        return frame
    columns = list(frame.columns)
    if target:
        columns.remove(find_column(columns, target))
    if len(columns) != len(names) and set(names) <= set(columns):
        return frame  # The compressed table had no header either, and the positions are the same.
    if len(columns) not in (len(names), len(names) + len(compressed.output_names)):
        raise TableError(
            f"{table.name} has no header and {frame.shape[1]} columns, but the axes are "
            f"{format_list(names)}. Give a column for each in that order, or add a header."
        )
    new_names = dict(zip(columns, names, strict=False))
    other_names = {name: f"other {name}" for name in frame.columns if name in names}
    return frame.rename(columns=other_names | new_names)


def build_prediction_columns(
    compressed: CompressedTable, frame: pd.DataFrame
) -> list[tuple[str, list[Any]]]:
    """Return a named column of text for each output. A cell is empty where the lookup gives -1."""
    classes, indices = compressed.classes_, compressed.predict_indices(frame).tolist()
    outputs = {f"prediction {name}": classes[name] for name in classes.dtype.names or ()}
    columns = []
    for name, labels in (outputs or {"prediction": classes}).items():
        texts = [*escape_formulas(labels), ""]
        columns.append((name, [texts[index] for index in indices]))
    return columns

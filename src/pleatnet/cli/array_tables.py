"""Reading a numpy file as a table of rows, for `predict` and for a classifier's `verify`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pleatnet.errors import TableError
from pleatnet.lookup import LookupTable
from pleatnet.lookup.readers.numpy_files import load_numpy_file
from pleatnet.tables import Table, to_table


def is_array_path(path: str) -> bool:
    return Path(path).suffix.lower() in (".npy", ".npz")


def read_array_table(path: str, missing: Sequence[str], holds_rows: bool) -> Table:
    """Return the array in `path` as a table.

    With `holds_rows` the array is a matrix, and becomes a table without a header. Otherwise it is a
    grid, and each of its entries becomes a row with the columns axis_0, axis_1, ... and label.
    A cell of a grid whose value is in `missing` has no entry. A structured array is read as one
    row per record, whatever `holds_rows` is.
    """
    array = load_numpy_file(path)
    if not isinstance(array, np.ndarray):
        raise TableError(f"{path} holds several arrays. Save only one in it.")
    if array.dtype.names:
        return to_table(pd.DataFrame(array.ravel()))
    if holds_rows:
        if array.ndim != 2:
            raise TableError(f"{path} has the shape {array.shape}. Give a matrix of rows.")
        return Table(to_table(pd.DataFrame(array).rename(columns=lambda _: "")).frame, path, False)
    table = LookupTable.from_array(array, missing)
    offsets, label_indices = map(np.concatenate, zip(*table.iterate_entries(), strict=True))
    frame = pd.DataFrame(offsets, columns=[axis.name for axis in table.axes])
    return to_table(frame.assign(label=table.classes[label_indices]))

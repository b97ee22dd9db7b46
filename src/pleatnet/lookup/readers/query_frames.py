"""The values on each axis in a data frame of queries, which may hold numbers as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.readers.cells import KEY_PATTERN
from pleatnet.tables.cells import Notation, reject_cells
from pleatnet.tables.names import match_names
from pleatnet.tables.notation import get_notation
from pleatnet.tables.numbers import parse_numbers


def select_axis_columns(source: Any, axes: Sequence[Axis]) -> list[NDArray]:
    """Return, for each axis, the column or index level of `source` that is named after it."""
    frame = source if isinstance(source, pd.DataFrame) else pa.table(source).to_pandas()
    columns = [column for _, column in frame.items()]
    columns += [
        frame.index.get_level_values(level).to_series(frame.index, name)
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    names = [axis.name for axis in axes]
    indices = match_names(names, [str(column.name) for column in columns])
    if absent := [repr(name) for name, index in zip(names, indices, strict=True) if index is None]:
        raise TableError(
            f"The table has no column {format_list(absent)}. Name a column after each axis: "
            f"{format_list(names)}."
        )
    selected = [columns[index] for index in indices if index is not None]
    notation = get_notation(frame)
    return [
        _convert_column(column, axis, notation) for column, axis in zip(selected, axes, strict=True)
    ]


def _convert_column(column: pd.Series, axis: Axis, notation: Notation) -> NDArray:
    """Return text for a text axis and otherwise numbers. An empty cell matches no value."""
    is_text = isinstance(column.dtype, pd.StringDtype)  # `to_numpy` would box every cell.
    if not is_text and (values := column.to_numpy()).dtype.kind != "O":
        return values
    texts = column.astype("str").fillna("")
    if axis.is_text:
        return texts.to_numpy(str)
    texts = texts.str.strip()
    indices, distinct = pd.factorize(texts)
    is_key = np.asarray(distinct.str.fullmatch(KEY_PATTERN), bool)
    if (is_key | distinct.str.fullmatch("[-+]?[0-9]{1,100}")).all():  # float64 rounds long ones.
        integers = list(map(int, distinct.tolist(), np.where(is_key, 0, 10).tolist(), strict=True))
        fits_int64 = all(abs(integer) < 2**63 for integer in integers)
        return np.array(integers, np.int64 if fits_int64 else object)[indices]
    is_key = is_key[indices]
    is_decimal = ~is_key & (texts != "").to_numpy(bool)
    numbers = np.full(len(texts), np.nan)
    numbers[is_key] = [int(text, 0) for text in texts[is_key]]
    if is_decimal.any():
        numbers[is_decimal] = parse_numbers(texts[is_decimal], notation).values
    reject_cells(texts, is_decimal & np.isnan(numbers), "is not a number. Correct it, or empty it.")
    return numbers

"""The notation of a table's numbers and dates. It is stored in `attrs`, which slices inherit."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from pleatnet.tables.cells import Notation, match_pattern
from pleatnet.tables.dates import NUMERIC_DATE_PATTERN, infer_day_first
from pleatnet.tables.numbers import extract_number_parts, infer_decimal_mark

_EXPLICIT_KEY, _INFERRED_KEY = "pleatnet.notation.given", "pleatnet.notation.shown"
_SAMPLE_CELLS = 1_000


def get_notation(cells: pd.DataFrame | pd.Series, inferred: Notation | None = None) -> Notation:
    """Return the user's explicit notation, completed from `inferred` or else the stored one."""
    inferred = inferred or Notation(*cells.attrs.get(_INFERRED_KEY, ()))
    return Notation(*cells.attrs.get(_EXPLICIT_KEY, ())).fill_from(inferred)


def attach_notation(frame: pd.DataFrame, explicit: Notation) -> None:
    """Store the `explicit` and the inferred notation in `frame.attrs`, unless already stored."""
    if _EXPLICIT_KEY not in frame.attrs:
        frame.attrs |= {
            _EXPLICIT_KEY: list(explicit),
            _INFERRED_KEY: list(infer_notation(frame, range(frame.shape[1]))),
        }


def infer_notation(frame: pd.DataFrame, columns: Iterable[int]) -> Notation:
    """Return the notation on which the unambiguous text cells of `frame` agree.

    Only the columns at the indices `columns` are read. A field is None if they do not decide it.
    """
    dtypes = frame.dtypes.tolist()
    text_columns = [
        index
        for index in columns
        if dtypes[index].kind in "OU" and dtypes[index].name != "category"
    ]
    text = frame if len(text_columns) == len(dtypes) else frame.iloc[:, text_columns]
    sample = text.iloc[: max(5, _SAMPLE_CELLS // (len(text_columns) or 1))].to_numpy(dtype=object)
    cells = _to_string_array(sample.ravel())
    digits = extract_number_parts(cells)["digits"]
    # The deciding cell may be anywhere, so ambiguous columns are scanned to the end.
    is_ambiguous = match_pattern(digits, r"\d{1,3},\d{3}") | match_pattern(
        cells, f"{NUMERIC_DATE_PATTERN}.*"
    )
    if len(sample) < len(text) and is_ambiguous.any():
        ambiguous_columns = text.loc[:, is_ambiguous.reshape(sample.shape).any(axis=0)].items()
        cells = pa.concat_arrays(
            [cells, *(_to_string_array(column.unique()) for _, column in ambiguous_columns)]
        )
        digits = extract_number_parts(cells)["digits"]
    return Notation(infer_decimal_mark(digits), infer_day_first(cells))


def _to_string_array(cells: np.ndarray) -> pa.Array:
    return pa.array([cell.strip() if isinstance(cell, str) else "" for cell in cells], pa.string())

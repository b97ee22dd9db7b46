"""Choosing the reader for a source. Only sources that have columns import pandas or pyarrow."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pleatnet.errors import TableError
from pleatnet.lookup.arrays import to_array
from pleatnet.lookup.readers.numpy_files import is_numpy_file, load_numpy_file
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.files import StrPath

type Selectors = str | int | Sequence[str | int] | None


def read_lookup_table(
    path: StrPath,
    target: Selectors = None,
    layout: str | None = None,
    permissive: bool = False,
    *,
    drop: Selectors = (),
    missing: Any = (),
    **reading_options: Any,
) -> LookupTable:
    """Read a lookup table from a file, with its labels and text values as they are written.

    Parameters
    ----------
    path : str or path
        An array (.npy, .npz), delimited text, a workbook, Parquet, JSON records or a controller's
        file. "-" is standard input.
    target : str, int or list of them, optional
        The columns of a long table that hold its outputs, by name or by position from 1. By
        default it is the last column.
    layout : {"long", "two-way", "matrix"}, optional
        By default it is detected.
    permissive : bool
        Whether a repeated state allows each of its labels. Otherwise it is an error if they differ.
    drop : str, int or list of them
        Columns to ignore.
    missing : value or list of values
        Labels that mean "no entry", as an empty cell does.
    **reading_options
        `separator`, `quote`, `encoding`, `header`, `all_lines`, `sheet`, `decimal` and `day_first`,
        as for `read_table`.

    Raises
    ------
    TableError
        If the file is damaged, exceeds a limit, or can be read in more than one way.
    """
    options = ReaderOptions.from_parameters(
        target, layout, permissive, drop, missing, **reading_options
    )
    try:
        return _read_file(path, options)
    except TableError as error:
        name = "standard input" if str(path) == "-" else repr(os.fspath(path))
        raise TableError(t"Cannot read {name}. {error}") from None


def to_lookup_table(
    source: Any,
    target: Selectors = None,
    layout: str | None = None,
    permissive: bool = False,
    *,
    drop: Selectors = (),
    missing: Any = (),
    **reading_options: Any,
) -> LookupTable:
    """Convert an array, a data frame or a path, with the options of `read_lookup_table`.

    A `LookupTable` is returned as it is.
    """
    if isinstance(source, str | os.PathLike):
        return read_lookup_table(
            source, target, layout, permissive, drop=drop, missing=missing, **reading_options
        )
    options = ReaderOptions.from_parameters(
        target, layout, permissive, drop, missing, **reading_options
    )
    if isinstance(source, LookupTable):
        options.reject_interpretation("a `LookupTable`, which has been read already")
        return source
    if isinstance(source, dict) or any(
        hasattr(source, attribute) for attribute in ("frame", "iloc", "__arrow_c_stream__")
    ):
        from pleatnet.lookup.readers.frames import convert_frame
        from pleatnet.lookup.readers.layouts import build_table

        return build_table(convert_frame(source, options), options)
    return _convert_array(to_array(source), options)


def _read_file(path: StrPath, options: ReaderOptions) -> LookupTable:
    if Path(path).is_file():  # A pipe can be read only once, so its format is not probed.
        if is_numpy_file(path):
            content = load_numpy_file(path)
            if isinstance(content, np.ndarray):
                return _convert_array(content, options)
            options.reject_interpretation("an archive of `states` and `allowed`")
            return LookupTable.from_allowed(**content)
        from pleatnet.lookup.readers.controllers import read_controller

        if (table := read_controller(path)) is not None:
            options.reject_interpretation("a controller's file, which declares its columns")
            return table
    from pleatnet.lookup.readers.files import read_cells
    from pleatnet.lookup.readers.layouts import build_table

    return build_table(read_cells(path, options), options)


def _convert_array(array: np.ndarray, options: ReaderOptions) -> LookupTable:
    has_columns = options.targets or options.drop or options.layout in ("long", "two-way")
    if not has_columns and not array.dtype.names:
        return LookupTable.from_array(array, options.missing)
    from pleatnet.lookup.readers.frames import convert_array
    from pleatnet.lookup.readers.layouts import build_table

    return build_table(*convert_array(array, options))

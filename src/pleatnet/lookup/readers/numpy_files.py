"""Loading .npy and .npz files, without unpickling anything."""

import math
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.limits import MAX_ARCHIVE_BYTES, MAX_AXES, check_entry_count
from pleatnet.utils.files import StrPath


def is_numpy_file(path: StrPath) -> bool:
    """Return whether the regular file `path` has the suffix or the first bytes of a numpy file."""
    with Path(path).open("rb") as file:
        prefix = file.read(len(npy_format.MAGIC_PREFIX))
    return prefix == npy_format.MAGIC_PREFIX or Path(path).suffix.lower() in (".npy", ".npz")


def load_numpy_file(path: StrPath) -> NDArray | dict[str, NDArray]:
    """Return the array in `path`, or an archive's arguments for `LookupTable.from_allowed`."""
    try:
        with Path(path).open("rb") as file:
            if file.read(2) != b"PK":
                return npy_format.open_memmap(path, mode="r")
            with ZipFile(file) as archive:
                return _load_archive(archive)
    except TableError:
        raise
    except Exception as error:  # Damage raises many types, from zlib.error to tokenize.TokenError.
        raise TableError(
            f"The file is damaged, or holds Python objects or StringDType ({str(error)[:200]}). "
            "Save it again with numpy.save, as numbers or as text of a fixed width."
        ) from error


def _load_archive(archive: ZipFile) -> NDArray | dict[str, NDArray]:
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    is_masked = members.keys() - {"fill_value"} == {"data", "mask"}
    has_states = members.keys() - {"actions"} == {"states", "allowed"}
    if len(members) != 1 and not is_masked and not has_states:
        names = format_list([repr(name) for name in members]) or "nothing"
        raise TableError(
            f"The archive holds {names}. Save one array in it, or `data` and `mask`, or `states`, "
            "`allowed` and optionally `actions`."
        )
    for member in members.values():
        with archive.open(member) as file:
            if npy_format.read_magic(file) == (1, 0):
                shape = npy_format.read_array_header_1_0(file)[0]
                # A matrix may be a long table, with a row for each entry.
                if len(shape) == 2 and (has_states or shape[1] <= 2 * MAX_AXES):
                    check_entry_count(shape[0])
                else:
                    check_entry_count(math.prod(shape), "cells")
    if sum(member.file_size for member in members.values()) > MAX_ARCHIVE_BYTES:
        raise TableError(
            f"The archive's arrays take more than {MAX_ARCHIVE_BYTES:,} bytes, which is the limit. "
            "Save them in smaller integer types, or save one array as .npy."
        )
    arrays = {name: npy_format.read_array(archive.open(item)) for name, item in members.items()}
    if not is_masked:
        return arrays if has_states else arrays.popitem()[1]
    data, mask = arrays["data"], arrays["mask"]
    if mask.shape not in ((), data.shape):
        raise TableError(f"`mask` has the shape {mask.shape}, but `data` has {data.shape}.")
    return np.ma.masked_array(data, mask)

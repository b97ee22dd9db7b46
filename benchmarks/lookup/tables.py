"""The benchmark's tables, and their entries as the inputs of a C function."""

from typing import NamedTuple

import numpy as np

from pleatnet.lookup.readers import read_lookup_table
from pleatnet.lookup.table import LookupTable

GRIDS = (
    *("collision", "pendulum", "rook_endgame", "kpk", "land_sea"),
    *("ten_rooms", "converter", "helicopter", "aircraft", "unicode_category"),
)
CONTROLLER_FILES = {
    "vehicle": "vehicle.scs.zip",
    "cartpole": "cartpole.scs.zip",
    "10rooms": "10rooms.scs.zip",
    "dcdc": "dcdc.scs.zip",
    "helicopter_scots": "helicopter.scs.zip",
    "cruise": "cruise.npz",
    "firewire_abst": "firewire_abst.prism.zip",
    "wlan2": "wlan2.prism.zip",
    "zeroconf": "zeroconf.prism.zip",
    "pacman": "pacman.5.storm.zip",
    "golf": "golf_multi.csv",
}
TABLE_NAMES = (*GRIDS, *CONTROLLER_FILES)


class Dataset(NamedTuple):
    """A table with all its entries in memory."""

    table: LookupTable
    offsets: np.ndarray  # Shaped (entries, axes).
    set_indices: np.ndarray

    @property
    def first_inputs(self):
        return np.array([axis.first_input for axis in self.table.axes], np.int32)


def load_dataset(directory, name):
    """Read the table `name` from `directory`, which holds the grids and controllers/."""
    if name in GRIDS:
        table = LookupTable.from_array(np.load(directory / f"{name}.npz")["table"], missing=-1)
    elif (path := directory / "controllers" / CONTROLLER_FILES[name]).suffix == ".npz":
        table = LookupTable.from_allowed(**np.load(path))
    else:
        table = read_lookup_table(path)
    return Dataset(table, *map(np.concatenate, zip(*table.iterate_entries(), strict=True)))

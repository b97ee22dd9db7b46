import zipfile

import numpy as np
import pytest

from pleatnet.lookup.readers.controllers import read_controller


@pytest.fixture
def read_files(tmp_path):
    """Write the files of a dictionary, in an archive if `is_zipped`, and read the first."""

    def write_and_read(files, is_zipped=False):
        if is_zipped:
            with zipfile.ZipFile(tmp_path / "archive.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in files.items():
                    archive.writestr(name, content)
            return read_controller(tmp_path / "archive.zip")
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return read_controller(tmp_path / next(iter(files)))

    return write_and_read


@pytest.fixture(scope="session")
def list_entries():
    """Convert a table to a dictionary from each state's values to its set of labels."""

    def convert_table(table):
        label_sets = [set(table.classes[row].tolist()) for row in table.allowed]
        offsets, set_indices = map(np.concatenate, zip(*table.iterate_entries(), strict=True))
        columns = [
            (column + axis.first_input if axis.values is None else axis.values[column]).tolist()
            for axis, column in zip(table.axes, offsets.T, strict=True)
        ]
        states = zip(*columns, strict=True)
        return {s: label_sets[i] for s, i in zip(states, set_indices.tolist(), strict=True)}

    return convert_table

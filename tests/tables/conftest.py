import pytest

from pleatnet.tables import read_table


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file, and returns `read_table` of that file."""

    def read_content(content, **options):
        path = tmp_path / "table.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


@pytest.fixture
def make_column(read_content):
    """A function that returns `cells` as a column read from a file, and so indexed by line."""

    def make_column(cells, name="x", **options):
        rows = "".join(f"{cell}\tk\n" for cell in cells)
        return read_content(f"{name}\tother\n{rows}", separator="tab", header=1, **options).frame[
            name
        ]

    return make_column

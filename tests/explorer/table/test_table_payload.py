"""The size of a compressed table's page, and the ways to make one. No browser is needed."""

import numpy as np
import pytest
from lookup.header_tables import make_mixed_table, store_as_block
from page_fixtures import read_payload
from typer.testing import CliRunner

from pleatnet import LookupTable, compress, explore, save
from pleatnet.cli import app
from pleatnet.errors import PleatnetError
from pleatnet.explorer.page import compress_payload
from pleatnet.explorer.table import payload
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.header import render_header


def make_zero_program(shape):
    """Return a compressed table that answers the first of 9 labels in every cell of `shape`."""
    labels = np.zeros(shape, np.int8)
    axes = tuple(Axis(f"axis_{index}", size) for index, size in enumerate(shape))
    table = LookupTable(axes, ("label",), np.arange(9), np.eye(9, dtype=bool), labels)
    return store_as_block(table, dont_care=True)


def make_permissive_table(compressed, density):
    """Return a table whose random entries each allow label 0 and a random set of the others."""
    rng = np.random.default_rng(0)
    allowed = (2 * np.arange(256)[:, None] + 1) >> np.arange(9) & 1 > 0
    set_indices = rng.integers(0, 256, compressed.shape, np.int16)
    set_indices[rng.random(compressed.shape, np.float32) >= density] = -1
    return LookupTable(compressed.axes, ("label",), np.arange(9), allowed, set_indices)


def test_page_of_ten_million_random_label_sets_is_under_5_mb():
    compressed = make_zero_program((4000, 2500))
    page = explore(compressed, make_permissive_table(compressed, density=1))
    assert len(page.html.encode()) < 5_000_000
    content = read_payload(page)
    assert content["verification"]["provenCount"] == content["entries"]["storedCount"] == 10**7
    assert "allowed labels only where the answer is wrong" in content["notes"][0]


@pytest.mark.parametrize(
    ("max_length", "expected_note"),
    [(25_000, "for the first 131,072 of 250,000 cells"), (2000, "omits the table's entries")],
)
def test_entries_are_truncated_to_the_limit_with_a_note(monkeypatch, max_length, expected_note):
    monkeypatch.setattr(payload, "MAX_PAYLOAD_LENGTH", max_length * 7 // 5)
    compressed = make_zero_program((500, 500))
    content = payload.build_payload(compressed, make_permissive_table(compressed, density=0.5))
    assert len(compress_payload(content)) <= payload.MAX_PAYLOAD_LENGTH
    assert expected_note in content["notes"][-1]


def test_single_labels_are_not_stored_twice():
    table = LookupTable.from_array(np.random.default_rng(0).integers(-1, 7, (400, 400)), missing=-1)
    content = read_payload(explore(store_as_block(table), table))
    assert len(str(content["entries"])) < len(content["program"]) / 50
    assert not content["notes"]


def test_rows_and_labels_are_checked_as_a_subset():
    compressed = store_as_block(LookupTable.from_array([[4, 7], [7, 7]]))
    content = read_payload(explore(compressed, [[0, 0], [1, 1]], [4, 4]))
    assert content["failures"] == [[1, 1]]
    assert content["verification"]["extraCellCount"] == 0


def test_net_options_are_refused():
    with pytest.raises(PleatnetError, match="but `title`"):
        explore(store_as_block(make_mixed_table()), routes=True)


def test_command_reads_a_saved_table_or_its_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("gear,a,b\n1,0,0\n2,0,1\n2,1,0\n3,1,1\n")
    compressed = compress("t.csv", target="gear", effort=0, n_jobs=1)
    save(compressed, "t.json")
    (tmp_path / "t.h").write_text(render_header(compressed, "t")[0])

    def run_explore(*arguments):
        result = CliRunner().invoke(app, ["explore", *arguments, "-o", "t.html"])
        assert result.exit_code == 0, result.output
        return result.output, read_payload((tmp_path / "t.html").read_text())

    _, content = run_explore("t.json", "t.csv")
    assert content["verification"]["holds"]
    assert sum(content["byteCounts"].values()) == compressed.cost.flash_bytes
    assert run_explore("t.h", "t.csv")[1]["verification"] == content["verification"]
    output, content = run_explore("t.h")
    assert "answers only" in output
    assert "verification" not in content

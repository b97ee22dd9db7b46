"""What a compressed table's page shows, and how it responds, in a browser."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from lookup.header_tables import make_mixed_table, make_table, store_as_block, wrap_program
from lookup.random_programs import make_random_program
from lookup.reference_interpreter import interpret_cells, list_cells
from page_fixtures import read_payload

from pleatnet import LookupTable, compress, explore
from pleatnet.explorer.table import payload
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.program import NetFormat, NodeKind, Program

DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}}
# Returns the RGBA value near a corner of each visible cell, where no text is drawn.
READ_CELL_COLOURS = """() => {
    const { context, left, top, width, height } = slicePlot;
    const [columnCount, rowCount] = store.viewport.map(([start, end]) => end - start);
    return Array.from({ length: columnCount }, (_, x) => Array.from({ length: rowCount }, (_, y) =>
        new Uint32Array(context.getImageData(
            left + ((x + 0.5) * width) / columnCount,
            top + height - ((y + 0.2) * height) / rowCount, 1, 1).data.buffer)[0]));
}"""


def type_value(tab, axis, text):
    tab.fill(f"#value-{axis}", text)
    tab.press(f"#value-{axis}", "Enter")


def get_facts(tab):
    return [" ".join(text.split()) for text in tab.locator("#cell-facts dd").all_inner_texts()]


def test_slice_gives_each_cell_its_colour_and_leaves_empty_cells_blank(open_page):
    labels = np.add.outer(np.arange(300), np.arange(8)) % 13
    labels[100:200, 2] = labels[:, 5] = -1
    table = LookupTable.from_array(labels, missing=-1)
    tab = open_page(explore(store_as_block(table, dont_care=True), table), **DESKTOP)
    tab.evaluate("store.selectCell([0, 0])")
    # The selection's outline and the plot's border cover the outermost cells.
    colours, labels = np.array(tab.evaluate(READ_CELL_COLOURS))[4:-1], labels[4:-1]
    np.testing.assert_array_equal(colours == 0, labels < 0)
    assert len(np.unique(colours)) == len({*zip(colours.flat, labels.flat, strict=True)}) == 14
    x, y = tab.evaluate("slicePlot.toPixel([150.5 / 300, 2.5 / 8])")
    tab.click("#slice", position={"x": x, "y": y})
    assert tab.evaluate("store.cell") == [150, 2]
    assert get_facts(tab)[1] == "no entry"

    tab.set_viewport_size({"width": 330, "height": 800})
    tab.get_by_text("more cells than pixels").wait_for()
    tab.click("#zoom-in")
    assert tab.inner_text("#slice-note") == "150 × 8 of 300 × 8 cells."


def test_cell_is_selected_by_values_and_keys_and_survives_reload(open_page):
    table = make_mixed_table()
    tab = open_page(explore(store_as_block(table), table), **PHONE)
    for axis, text in enumerate(["sport", "0.35", "-1"]):
        type_value(tab, axis, text)
    assert tab.evaluate("store.cell") == [2, 2, 0]
    label_index = table.set_indices[2, 2, 0]
    assert get_facts(tab)[3].endswith(f"index {label_index}")
    type_value(tab, 1, "1.7")
    assert "runs from 0.0 to 1.25" in tab.inner_text("#value-error")
    tab.press("#slider-0", "ArrowLeft")
    assert tab.evaluate("store.cell") == [1, 2, 0]
    tab.select_option("#x-axis", label="mode")
    for key in ("ArrowUp", "ArrowLeft", "+"):
        tab.press("#slice", key)
    get_view = "[store.cell, store.xAxis, store.yAxis, store.viewport]"
    expected = [[0, 2, 1], 0, 2, [[0, 3], [0, 4]]]
    assert tab.evaluate(get_view) == expected
    tab.wait_for_url("**zoom=*")
    tab.reload()
    tab.wait_until_idle()
    assert tab.evaluate(get_view) == expected
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_other_edition_shows_its_failures_and_keeps_text_inert(open_page):
    markup = "</script><img src=x>"
    axes = [Axis(markup, 3), Axis.from_values("b", [markup, "z"])]
    compressed = store_as_block(make_table(axes, [0, 1, 1, 0, 0, 0], [markup, "go"]))
    # The axes are swapped, one label is new, and one entry is removed.
    edition = make_table(axes[::-1], [0, 1, -1, 1, 2, 0], [markup, "go", "new"])
    tab = open_page(explore(compressed, edition, title=markup))
    verdict = tab.inner_text("#verdict")
    assert "4 of 5 entries" in verdict
    assert "without an entry: 1 cell" in verdict
    assert tab.evaluate("store.cell") == [1, 1]
    assert get_facts(tab)[:2] == [f"{markup} ✕ not allowed", "new"]
    tab.evaluate("store.selectCell([2, 0])")
    assert get_facts(tab)[:2] == [f"{markup} ✕ should be no label", "no entry"]
    assert tab.locator("img").count() == 0


def test_sparse_table_has_searchable_states_and_a_tree(open_page):
    states = np.unique(np.random.default_rng(0).integers(0, 9, (300, 8)), axis=0)
    is_late = states[:, 2] > 5
    allowed = np.column_stack([~is_late, is_late, states[:, 0] == 4])
    frame = pd.DataFrame(states, columns=list("abcdefgh"))
    table = LookupTable.from_allowed(frame, allowed, ["go", "stop", "wait"])
    tab = open_page(explore(compress(table, dont_care=True, effort=0, n_jobs=1), table))
    assert tab.is_hidden("#slice")
    tab.fill("#search", "a = 4, b >= 3, stop")
    tab.wait_until_idle()
    expected = states[(states[:, 0] == 4) & (states[:, 1] >= 3) & is_late]
    rows = [text.split() for text in tab.locator("#state-rows tr").all_inner_texts()]
    assert rows == [["stop", *map(str, state)] for state in expected]
    tab.press("#state-rows button >> nth=0", "Enter")
    assert get_facts(tab)[:2] == ["stop ✓ allowed", "stop wait"]
    assert tab.locator("#cell-path li").all_inner_texts() == ["c ≥ 6"]
    nodes = [" ".join(text.split()) for text in tab.locator("#tree .node").all_inner_texts()]
    assert nodes == ["All cells", "c < 6 go", "c ≥ 6 stop"]
    tab.fill("#search", "a = x")
    assert "not a value of a" in tab.inner_text("#match-count")


def test_corrections_overlay_marks_the_cells_that_differ_from_the_bare_net(open_page):
    net_format = NetFormat(weight_bits=8, window_size=4, sieve_limit=0, rank_limit=0)
    cells = list_cells((14, 12))
    for seed in range(50):
        rng = np.random.default_rng(seed)
        program = make_random_program(
            rng, {NodeKind.NET}, net_format, axis_sizes=(14, 12), first_inputs=(0, 0), label_count=4
        )
        answers = decode_answers(program, cells)
        # A lone net's corrections come last, so a layout without them ignores those bytes.
        bare_format = replace(program.layout.net_format, length_size=0)
        bare_program = Program(replace(program.layout, net_format=bare_format), program.data)
        is_corrected = answers != interpret_cells(bare_program, cells)[0]
        if 0 < is_corrected.sum() < len(cells):
            break
    table = make_table([Axis("x", 14), Axis("y", 12)], answers, np.arange(4))
    tab = open_page(explore(wrap_program(program, table)), **DESKTOP)
    assert "Answers only" in tab.inner_text("#verdict")
    read_marks = READ_CELL_COLOURS.replace("x + 0.5", "x + 0.8").replace("y + 0.2", "y + 0.8")
    before = np.array(tab.evaluate(read_marks))
    tab.check("#corrections")
    np.testing.assert_array_equal((before != tab.evaluate(read_marks)).ravel(), is_corrected)
    tab.evaluate("(cell) => store.selectCell(cell)", cells[is_corrected.argmax()].tolist())
    assert "A stored correction replaces" in tab.inner_text("#cell-path")
    assert get_facts(tab)[1] == "unknown without the table"


def test_page_without_its_program_still_shows_costs(open_page, monkeypatch):
    monkeypatch.setattr(payload, "MAX_PAYLOAD_LENGTH", 0)
    table = make_mixed_table()
    tab = open_page(explore(store_as_block(table), table))
    assert "omits the program" in tab.inner_text("#verdict")
    assert tab.is_hidden("#cells")
    assert "Packed blocks" in tab.inner_text("#byte-counts")


@pytest.mark.parametrize(
    ("density", "max_length", "is_list"),
    [(0.045, 10**6, False), (0.012, 10**6, True), (0.012, 150_000, True)],
)
def test_sparse_plane_has_a_slice_and_its_entries(
    open_page, monkeypatch, density, max_length, is_list
):
    monkeypatch.setattr(payload, "MAX_PAYLOAD_LENGTH", max_length)
    shape, rng = (3000, 3000), np.random.default_rng(0)
    has_entry = rng.random(shape, np.float32) < density
    table = LookupTable.from_array(has_entry.astype(np.int8), missing=0)
    page = explore(store_as_block(table, dont_care=True), table)
    tab = open_page(page, **PHONE)
    assert tab.is_visible("#slice")
    assert get_facts(tab)[0] == "1 ✓ allowed"
    entries = read_payload(page)["entries"]
    assert entries["isList"] == is_list
    is_complete = entries["storedCount"] == entries["totalCount"]
    assert is_complete == (max_length == 10**6)
    codes = tab.evaluate(
        """() => [0, 2999].map((x) =>
            Array.from({ length: 3000 }, (_, y) => store.entries.findCode([x, y]) ?? -1))"""
    )
    # The code is 0 for an entry, 1 for a cell without one, and -1 for an omitted cell.
    np.testing.assert_array_equal(codes[0], ~has_entry[0])
    np.testing.assert_array_equal(codes[1], ~has_entry[-1] if is_complete else -1)

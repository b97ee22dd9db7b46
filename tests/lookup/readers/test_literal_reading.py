import io
from itertools import product

import numpy as np
import pandas as pd
import pytest

from pleatnet.errors import TableError
from pleatnet.lookup.readers import read_lookup_table, to_lookup_table
from pleatnet.tables.cells import TableWarning

LABELS = np.array([[1, 1, 1, 2], [1, 1, 1, 2], [1, 2, 2, 3], [1, 2, 2, 3], [2, 3, 3, 1]])
PIVOTED = pd.DataFrame(
    LABELS,
    pd.Index([800, 1500, 2200, 2900, 3600], name="rpm"),
    pd.Index([0.25, 0.5, 1.5, 2.0], name="load"),
)
LONG = PIVOTED.stack().rename("gear").reset_index()
LONG_TEXT = LONG.to_csv(index=False, lineterminator="\n")
GEARS = {(rpm, load): [gear] for rpm, load, gear in LONG.itertuples(index=False)}
CELLS = {index: [label] for index, label in np.ndenumerate(LABELS)}
MATRIX_TEXT = pd.DataFrame(LABELS).to_csv(header=False, index=False, lineterminator="\n")


def get_entries(table):
    """Return the allowed labels of each entry, by its values on the axes."""
    return {
        tuple(
            axis.first_input + offset if axis.values is None else axis.values[offset].item()
            for axis, offset in zip(table.axes, state, strict=True)
        ): table.classes[table.allowed[index]].tolist()
        for offsets, set_indices in table.iterate_entries()
        for state, index in zip(offsets.tolist(), set_indices, strict=True)
    }


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_lookup_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "labels",
    [
        ["Bxc3", "bxc3", "e4"],
        ["#", "?", "."],
        ["NA", "null", "-", "nan"],
        ["007", "7", "x"],
        ["true", "True", "yes"],
        [-1, 0, 2**60 + 1],
        [-0.5, 0.25, 3.0],
    ],
)
def test_labels_are_read_as_written(read_text, labels):
    text = "cell,tile\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels * 3))
    assert get_entries(read_text(text)) == {(i,): [label] for i, label in enumerate(labels * 3)}


def test_two_spellings_of_a_number_stay_two_labels(read_text):
    with pytest.warns(TableWarning, match="two spellings"):
        assert read_text("x,version\n0,1.1\n1,1.10\n").classes.tolist() == ["1.1", "1.10"]


def test_only_empty_and_missing_labels_have_no_entry(read_text):
    table = read_text("x,u\n-1,4\n0,\n1,-1.0\n2,none\n3,5\n4,-1\n", missing=[-1, "none"])
    assert table.shape == (6,)
    assert get_entries(table) == {(-1,): [4], (3,): [5]}


@pytest.mark.parametrize(
    ("values", "first_input", "expected"),
    [
        (["NA", "EU", "as"], 0, ["as", "EU", "NA"]),
        (["2021", "2020", "2022"], 2020, None),
        (["100%", "5%", "20%"], 0, [5, 20, 100]),
        (["0xf", "0x10", "0x11"], 15, None),
        (["0x10", "0x7fffffff", "0x2"], 2, None),
        (["0x10", "0xffffffff", "0x2"], 0, [2, 16, 2**32 - 1]),
        (["100000000000000", "100000000000001"], 0, [10**14, 10**14 + 1]),
        (["2/1/2024", "13/1/2024", "1/2/2024"], 0, ["2/1/2024", "13/1/2024", "1/2/2024"]),
    ],
)
def test_axis_values_keep_their_meaning(read_text, values, first_input, expected):
    table = read_text("key,kind\n" + "".join(f"{v},k{i}\n" for i, v in enumerate(values)))
    [axis] = table.axes
    assert (axis.first_input, table.entry_count) == (first_input, len(values))
    assert (None if axis.values is None else axis.values.tolist()) == expected
    if values[0].startswith("0x"):
        assert get_entries(table) == {(int(v, 16),): [f"k{i}"] for i, v in enumerate(values)}


@pytest.mark.parametrize("wildcard", "*Xx-")
def test_wildcard_stands_for_every_value(read_text, wildcard):
    table = read_text("a,b,c,out\n0,0,X,1\n0,1,0,0\n0,1,1,1\n1,X,X,0\n".replace("X", wildcard))
    assert list(get_entries(table).values()) == [[1], [1], [0], [1], [0], [0], [0], [0]]


def test_wildcard_in_a_truth_table_includes_the_absent_bit(read_text):
    entries = get_entries(read_text("a,b,out\n0,X,off\n1,1,on\n", target="out"))
    assert entries == {(0, 0): ["off"], (0, 1): ["off"], (1, 1): ["on"]}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LONG_TEXT, {}),
        (LONG_TEXT + LONG_TEXT.splitlines()[1], {}),
        (LONG.to_csv(), {}),
        (LONG.sample(frac=1, random_state=0).to_csv(), {}),
        (LONG.set_axis(LONG.index * 3).to_csv(), {}),
        (LONG.to_csv(index_label=False), {}),
        (LONG.to_csv(index_label="id"), {"drop": "id"}),
        (LONG.to_csv(index=False, header=False), {}),
        (LONG.to_csv(index=False, sep=";", decimal=","), {}),
        (LONG.iloc[:, [2, 0, 1]].to_csv(index=False), {"target": "Gear"}),
        ("a,b,c\n" + LONG_TEXT, {"header": 2}),
        (LONG.to_json(orient="records"), {}),
        (PIVOTED.to_csv(), {}),
        (PIVOTED.rename_axis(index=None).to_csv(), {}),
        (PIVOTED.rename_axis(index="0").to_csv(), {"layout": "two-way"}),
        (PIVOTED.iloc[::-1, ::-1].to_csv(sep=";", decimal=","), {}),
    ],
)
def test_text_forms_give_the_same_entries(read_text, text, options):
    assert get_entries(read_text(text, **options)) == GEARS


@pytest.mark.parametrize(
    "text",
    [
        "Shift map\n\n" + LONG_TEXT,
        "Shift map,,\n" + LONG_TEXT + "\nMeasured in May,,\n",
        LONG_TEXT + "Total,21,\n",
        LONG_TEXT.replace("gear\n", "gear\n[rpm],[bar],-\n"),
        LONG_TEXT + LONG_TEXT,
    ],
)
def test_annotations_are_skipped_with_a_warning(read_text, text):
    with pytest.warns(TableWarning, match="Skipped line"):
        assert get_entries(read_text(text)) == GEARS


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (LONG, {}),
        (LONG.sample(frac=1, random_state=0), {}),
        (LONG.set_index("rpm"), {}),
        (LONG.set_index(["rpm", "load"]), {}),
        (PIVOTED.stack(), {}),
        (PIVOTED, {}),
        (PIVOTED.reset_index(), {}),
        (LONG.astype({"gear": "category", "load": "float32"}), {}),
        (LONG.to_dict("list"), {}),
        (LONG.to_records(index=False), {}),
        (LONG.to_numpy(), {"target": -1}),
        (LONG.to_numpy().astype(">f4"), {"layout": "long"}),
    ],
)
def test_frames_and_arrays_give_the_same_entries(source, options):
    assert get_entries(to_lookup_table(source, **options)) == GEARS


def test_parquet_and_workbook_keep_their_axes(tmp_path):
    LONG.set_index("rpm").to_parquet(tmp_path / "long.parquet")
    assert get_entries(read_lookup_table(tmp_path / "long.parquet")) == GEARS
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        LONG.to_excel(writer, sheet_name="long")
        PIVOTED.to_excel(writer, sheet_name="map", startrow=2, startcol=1)
    for sheet in ("long", "map"):
        table = read_lookup_table(tmp_path / "book.xlsx", sheet=sheet, decimal="comma")
        assert get_entries(table) == GEARS


def test_matrix_inputs_are_positions(read_text):
    assert get_entries(read_text(MATRIX_TEXT)) == CELLS
    assert get_entries(read_text(pd.DataFrame(LABELS).to_csv())) == CELLS
    table = read_text("a,b\n,\nb,\n", layout="matrix", all_lines=True)
    assert get_entries(table) == {(0, 0): ["a"], (0, 1): ["b"], (2, 0): ["b"]}


def test_corner_names_both_axes(read_text):
    table = read_text("rpm\\mode,eco,sport\n800,1,2\n900,,2\n", layout="two-way")
    assert [axis.name for axis in table.axes] == ["rpm", "mode"]
    assert get_entries(table) == {(800, "eco"): [1], (800, "sport"): [2], (900, "sport"): [2]}


def test_permissive_table_joins_several_outputs(read_text):
    table = read_text("x,u,v\n0,1,a\n0,2,a\n1,1,b\n2,,\n", target=["u", "v"], permissive=True)
    assert table.output_names == ("u", "v")
    assert table.shape == (3,)
    assert get_entries(table) == {(0,): [(1, "a"), (2, "a")], (1,): [(1, "b")]}


def test_record_grid_has_an_output_for_each_field():
    table = to_lookup_table(np.rec.fromarrays([LABELS, LABELS / 2], names="u,v"))
    assert get_entries(table) == {index: [(u, u / 2)] for index, [u] in CELLS.items()}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LONG.to_csv(index_label="id"), {}, r"`drop=\['id'\]`"),
        (LONG.to_csv(index_label="id"), {"target": "gear"}, r"`drop=\['id'\]`"),
        (LONG.assign(fuel=LONG.gear % 2).to_csv(index=False), {}, "'gear' and 'fuel'.*`target`"),
        (LONG.iloc[:, [2, 0, 1]].to_csv(index=False), {}, "'gear'.*`target`"),
        ("rpm,eco,sport\n800,1,2\n900,1,2\n", {}, "`layout='two-way'`"),
        (PIVOTED.rename_axis(index="0").to_csv(), {}, "`layout='two-way'`"),
        ("1,5,2\n7,3,2\n4,4,1\n", {}, "`layout='long'`.*`layout='matrix'`"),
        (",1,2,3\n1,1,2,2\n1,1,2,2\n", {}, "`layout='matrix'`"),
        ("X,0,1\n0,1,1\n1,1,0\n1,0,1\n", {}, "`header=0`"),
        ("0,wall\n1,5\n2,6\n", {}, "`header=0`"),
        ("x,u\n0,4\n1,4\n0,5\n", {}, "Line 4.*line 2.*`permissive=True`"),
        ("x,u\n0,4\n1,4\n*,5\n", {}, "Line 4.*line 2.*`permissive=True`"),
        ("x,u\n0,4\n,4\n2,5\n", {}, "Line 3.*every axis"),
        ("x,u\n0,4\n1O,4\n2,5\n", {}, "Line 3.*'1O'.*`all_lines=True`"),
        ("x,u\n0,4\n1\n2,5\n", {}, "Line 3.*cell count"),
        ("x,y,u\n5,0,4\n*,1,4\n", {"target": "u"}, "too few numbers"),
        ("op,u\n00X,4\n1XX,5\n", {}, "bit patterns"),
        ("x,u,v\n0,1,\n1,1,2\n", {"target": ["u", "v"]}, "Line 2.*only one"),
        ("x,u\n0x0,1\n0x7fffffff,1\n*,1\n", {}, "wildcards are expanded"),
        (MATRIX_TEXT.replace("\n", "\n,,,\n", 1), {}, "Line 2 is empty.*`all_lines=True`"),
        ("1\n\n2\n", {}, "Line 2 is empty"),
        (LONG.assign(gear=np.sqrt(LONG.index)).to_csv(index=False), {}, "multilinear grid"),
        (LONG_TEXT, {"layout": "wide"}, "`layout` takes"),
        (LONG_TEXT, {"target": "gear", "drop": "gear"}, "`drop`"),
        ('[{"x": 0, "u": [1, 2]}]', {}, "nested values"),
        ("x,u\n", {}, "no rows"),
        ("", {}, "empty"),
    ],
)
def test_error_names_the_cause_and_the_option(read_text, text, options, cause):
    with pytest.raises(TableError, match=cause):
        read_text(text, **options)


def test_numpy_files_are_read(tmp_path):
    is_masked = LABELS == 2
    states = np.array(list(product(range(5), range(4))))
    np.save(tmp_path / "array.npy", LABELS)
    np.save(tmp_path / "long.npy", LONG.to_numpy())
    np.savez(tmp_path / "masked.npz", data=LABELS, mask=is_masked)
    allowed = LABELS.reshape(-1, 1) == [1, 2, 3]
    np.savez(tmp_path / "sets.npz", states=states, allowed=allowed, actions=[[1], [2], [3]])
    assert get_entries(read_lookup_table(tmp_path / "array.npy")) == CELLS
    assert get_entries(read_lookup_table(tmp_path / "long.npy", target="-1")) == GEARS
    assert get_entries(read_lookup_table(tmp_path / "sets.npz")) == CELLS
    unmasked = {index: labels for index, labels in CELLS.items() if labels != [2]}
    assert get_entries(read_lookup_table(tmp_path / "masked.npz")) == unmasked


@pytest.mark.parametrize(("save", "name"), [(np.save, "a.npy"), (np.savez_compressed, "a.npz")])
def test_damaged_numpy_file_gives_a_table_error(tmp_path, save, name):
    buffer = io.BytesIO()
    save(buffer, LABELS)
    content = buffer.getvalue()
    for damaged in (b"", content[:-9], content[:60] + b"(" * 20 + content[80:]):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(TableError, match="damaged"):
            read_lookup_table(tmp_path / name)


def test_options_for_a_finished_table_are_refused():
    with pytest.raises(TableError, match="`missing` does not apply"):
        to_lookup_table(to_lookup_table(LABELS), missing=1)

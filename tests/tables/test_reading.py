import bz2
import csv
import datetime
import gzip
import io
import lzma
from compression import zstd

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pleatnet.errors import TableError
from pleatnet.tables import TableEncoder, TableWarning, labelled, limits, read_table, sources

CLEAN = "mass,city,label\n1.5,Zürich,a\n20.25,New York,b\n-3,Zürich,a\n4,Bern,b\n"
NAMES, *ROWS = [line.split(",") for line in CLEAN.splitlines()]
BODY = CLEAN.partition("\n")[2]


def get_trimmed_cells(table):
    return [[str(cell).strip() for cell in row] for row in table.frame.to_numpy().tolist()]


EQUIVALENT_FILES = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace("New York", '"New York"').replace(",", "   ").replace("\n", " \n  "),
    "space before quote": CLEAN.replace("New York", '"New York"').replace(",", ", "),
    "single quotes": CLEAN.replace(",a\n", ",'a'\n").replace(",b\n", ",'b'\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN + ",,\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": "mass,city,label\n" + BODY.replace("\n", ",\n"),
    "trailing separator on header": CLEAN.replace("label\n", "label,\n"),
    "numpy header": "# " + CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2 level 1": bz2.compress(CLEAN.encode(), 1),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32 without a mark": CLEAN.encode("utf-32-be"),
    "tab before quote": CLEAN.replace(",New York", ',\t"New York"'),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_table(read_content, content):
    table = read_content(content)
    assert list(table.frame.columns) == NAMES
    assert get_trimmed_cells(table) == ROWS


@pytest.mark.parametrize("expect", [(), ["label"], NAMES])
@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        ("Survey of 2024\n\n" + CLEAN, "line 1:"),
        ("Survey,,\n,,\n" + CLEAN, "line 1:"),
        ("Survey, spring\n" + CLEAN, "line 1:"),
        ('"Spring" survey\n' + CLEAN, "line 1:"),
        ('# called, "the best" by some\n' + CLEAN, "line 1:"),
        ("sep=,\n" + CLEAN, "line 1:"),
        ("# made: today, by hand, twice, badly\n# rows: 4\n" + CLEAN, "lines 1 and 2:"),
        ("Measured,,Outcome\n" + CLEAN, "line 1:"),
        (CLEAN.replace("label\n", "label\nkg,-,-\n"), "line 2:"),
        (CLEAN.replace("-3,", "# a remark\n-3,"), "line 4:"),
        (CLEAN + "Total,22.75,\n", "line 6:"),
        (CLEAN + "\nSource: our own\n", "line 7:"),
        (CLEAN.replace("-3,", "\nSecond site\nmass,city,label\n-3,"), "lines 5 and 6:"),
    ],
)
def test_lines_that_are_not_rows_are_skipped_and_named(read_content, content, skipped, expect):
    with pytest.warns(TableWarning, match=f"Skipped {skipped}"):
        table = read_content(content, expect=expect)
    assert list(table.frame.columns) == NAMES
    assert get_trimmed_cells(table) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "5.1,3.5,1.4,0.2,rare\n" + "4.9,3.0,1.5,0.1,usual\n" * 20,
        "?,2,a\n3,4,b\n5,6,a\n",
        "1,2,3\n4,5,6\n",
        "red,yes,a\nblue,no,b\nred,no,b\nblue,yes,a\n",
        "1.5,2.5\n",
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read_content, content):
    table = read_content(content)
    assert not table.has_header
    assert table.frame.columns[0] == "column 1"
    assert get_trimmed_cells(table) == [line.split(",") for line in content.splitlines()]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("0,1,2", "0.5,7,1"),
        ("0,1,label", "0.5,7,1"),
        ("0,1,label", "0.5,7,yes"),
        ("2019,2020,class", "0.5,7,yes"),
        ("colour,shape,label", "red,round,yes"),
        ("#,Na,label", "1,13.2,yes"),
    ],
)
def test_unusual_headers_are_recognised(read_content, header, row):
    table = read_content(f"{header}\n" + f"{row}\n" * 12)
    assert list(table.frame.columns) == header.split(",")
    assert len(table.frame) == 12


def test_header_option_overrides_detection(read_content):
    assert list(read_content("7,3\n1,2\n", header=1).frame.columns) == ["7", "3"]
    assert get_trimmed_cells(read_content("a,b\nc,d\n", header=0)) == [["a", "b"], ["c", "d"]]
    assert list(read_content("x,y\na,b\n1,2\n", header=2).frame.columns) == ["a", "b"]


def test_unnamed_and_repeated_columns_get_names(read_content):
    assert list(read_content(",a,a\n5,1,2\n").frame.columns) == ["unnamed 1", "a", "a (2)"]
    from_r = read_content('"a","b"\n"r1",1,2\n"r2",3,4\n')
    assert from_r.frame["a"].tolist() == ["1", "3"]


def test_one_expected_column_is_not_split(read_content):
    assert get_trimmed_cells(read_content("mass\n1,5\n2,5\n", expect=["mass"])) == [
        ["1,5"],
        ["2,5"],
    ]
    assert get_trimmed_cells(read_content("city\nNew York\nSan José\n", expect=["city"])) == [
        ["New York"],
        ["San José"],
    ]


def test_expected_names_choose_between_separators(read_content):
    names = ["the kind", "the note"]
    table = read_content("the kind;the note\n#a00;a cat sat on it\n", expect=names)
    assert (list(table.frame.columns), get_trimmed_cells(table)) == (
        names,
        [["#a00", "a cat sat on it"]],
    )


def test_bare_separators_in_a_narrow_table_are_missing_cells(read_content):
    assert read_content("x,y\n1,2\n,\n\n3,4\n,\n").lines.tolist() == [2, 3, 5]
    assert read_content('x\n1\n""\n2\n').lines.tolist() == [2, 3, 4]


def test_bare_separators_may_open_a_file_without_a_header(read_content):
    assert read_content(",,,\n1,2,3,4\n5,6,7,9\n", empty_rows=True).lines.tolist() == [1, 2, 3]


def test_lines_count_blank_lines_and_breaks_inside_cells(read_content):
    table = read_content('x,note\n1,"two\nlines"\n\n2,plain\n3,"a\n\nb"\n4,end\n')
    assert table.lines.tolist() == [2, 5, 6, 9]


@given(
    st.lists(st.text('ab,;"é \n\t|', max_size=6), min_size=4, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_quoted_cells_round_trip(tmp_path_factory, notes, separator):
    rows = [[f"{index}.5", f"<{note}>", "k", "7"] for index, note in enumerate(notes)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["x", "note", "kind", "n"], *rows])
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_bytes(text.getvalue().encode())
    assert get_trimmed_cells(read_table(path)) == rows


def test_legacy_encodings_are_decoded(read_content):
    with pytest.warns(TableWarning, match="`encoding`"):
        assert get_trimmed_cells(read_content(CLEAN.encode("cp1252"))) == ROWS
    assert get_trimmed_cells(
        read_content("x,город\n1,Тверь\n".encode("cp1251"), encoding="cp1251")
    ) == [["1", "Тверь"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n ,\n", {}, "empty"),
        ("a,b,c\n", {}, "no rows"),
        (CLEAN + "5,Rome\n6,Oslo,a\n", {}, "Line 6 has 2 cells"),
        (CLEAN + "5,Rome,Italy,a\n", {}, "Line 6 has 4 cells"),
        (CLEAN + "5.", {}, "Line 6 has 1 cell,"),
        (CLEAN.replace("York,b", 'York,"b'), {}, "Line 3 opens a quote"),
        (CLEAN.replace("city", '"city" name'), {}, "Line 1 opens a quote"),
        (CLEAN + '5,"two\nlines","a" b\n', {}, "Line 7 opens a quote"),
        ("x,y\n1,Ťa\n".encode("cp1250"), {}, "neither Unicode nor Windows-1252.*`encoding="),
        ("x\n1,5\n2,5\n", {}, "Line 1 has 1 of the 2 names.*`separator`"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "compressed file is damaged"),
        (zstd.compress(CLEAN.encode())[:-12], {}, "compressed file is damaged"),
        (b"PK\x03\x04" + bytes(40), {}, "not a workbook"),
        (b"PAR1" + bytes(40), {}, "Parquet file is damaged"),
        (bytes(range(256)) * 9, {}, "name its encoding"),
        (CLEAN, {"encoding": "klingon"}, "not in the encoding 'klingon'"),
        (CLEAN, {"separator": "::"}, "`separator` takes"),
        (CLEAN, {"header": 40}, "line 40"),
        (CLEAN, {"header": -1}, "line -1"),
        (CLEAN, {"decimal": "dot"}, "point or comma"),
    ],
)
def test_invalid_file_error_gives_cause_and_location(read_content, content, options, message):
    with pytest.raises(TableError, match=message):
        read_content(content, **options)


def test_tables_over_a_limit_are_rejected(read_content, monkeypatch):
    with pytest.raises(TableError, match="more than 20,000 columns"):
        read_content(",".join(["1"] * 20_001))
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(TableError, match="more than 3 rows"):
        read_content(CLEAN)
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(TableError, match="more than 1,000 bytes"):
        read_content(gzip.compress(b"1,2\n" * 1000))


@pytest.mark.parametrize("shape", [(3, 400), (3000, 4)])
def test_numeric_table_is_encoded_bit_for_bit(read_content, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300, shape)
    X[:, 1], X[:, 2] = 14.62, rng.permutation(len(X)) * 7
    lines = [[f"x{index}" for index in range(shape[1])], *(map(repr, row) for row in X.tolist())]
    table = read_content("\n".join(map(",".join, lines)))
    encoder = TableEncoder()
    assert encoder.fit_transform(table).tobytes() == X.tobytes()
    assert encoder.transform(table.frame[:1]).tobytes() == X[:1].tobytes()


def test_parquet_and_workbooks_match_csv(read_content, tmp_path):
    frame = pd.DataFrame(
        {
            "mass": [1.234, 0.1 + 0.2, None, 4.0],
            "day": [datetime.date(2024, 2, day) for day in (1, 9, 3, 3)],
            "paid": [True, False, None, True],
            "label": ["007", "NA", "007", "NA"],
        }
    )
    frame["mass"] = frame["mass"].round(12)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    expected = [[1.234, 0, -2, 1, 0], [0.3, 0, 6, 0, 0], [1.234, 1, 0, 1, 1], [4, 0, 0, 1, 0]]
    for table in (
        read_content(frame.to_csv(index=False)),
        tmp_path / "t.parquet",
        tmp_path / "t.xlsx",
    ):
        rows = labelled(table, "label")
        assert TableEncoder().fit_transform(rows.features).tolist() == expected
        assert rows.labels.tolist() == ["007", "NA", "007", "NA"]


def test_workbook_sheet_is_selected_and_indexed_by_line(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me first"
    sheet = book.create_sheet("Data")
    for line, row in {3: ["x", "y"], 4: [1.234, "1,5"], 6: [2.345, "2,5"]}.items():
        for index, cell in enumerate(row, 2):
            sheet.cell(line, index, cell)
    book.create_sheet("Other").append(["z"])
    book["Other"].append([9])
    book.save(path := tmp_path / "book.xlsx")

    table = read_table(path)
    assert table.lines.tolist() == [4, 6]
    assert TableEncoder().fit_transform(table).tolist() == [[1.234, 1.5], [2.345, 2.5]]
    assert (
        get_trimmed_cells(read_table(path, sheet="other"))
        == get_trimmed_cells(read_table(path, sheet="3"))
        == [["9"]]
    )
    with pytest.raises(TableError, match="sheets are 'Sheet', 'Data' and 'Other'"):
        read_table(path, sheet="Results")


@pytest.mark.filterwarnings("ignore::pleatnet.tables.TableWarning")
@pytest.mark.parametrize(
    ("name", "target", "n_columns", "counts"),
    [
        ("titanic_seaborn.csv", "survived", 15, [342, 549]),
        ("titanic_names.csv", 1, 11, [342, 549]),
        ("penguins_raw.csv", "Species", 17, [68, 124, 152]),
        ("penguins_raw.csv", "Sex", 17, [165, 168]),
        ("bank-additional.csv", "y", 21, [451, 3668]),
        ("occupancy_datatest.txt", "Occupancy", 8, [972, 1693]),
        ("diagnosis.data", 7, 8, [59, 61]),
        ("diagnosis.data", 8, 8, [50, 70]),
        ("algerian_forest_fires.csv", "Classes", 14, [106, 138]),
        ("Raisin_Dataset.xlsx", "Class", 8, [450, 450]),
        ("horse-colic.data", 24, 28, [109, 191]),
    ],
)
def test_public_files_have_the_expected_columns_and_classes(
    public_data, name, target, n_columns, counts
):
    table = read_table(public_data / "raw" / name)
    rows = labelled(table, target)
    assert table.frame.shape[1] == n_columns
    assert sorted(np.unique(rows.labels, return_counts=True)[1]) == counts
    encoder = TableEncoder()
    X = encoder.fit_transform(rows.features)
    assert np.isfinite(X).all()
    assert np.array_equal(encoder.transform(rows.features[-1:]), X[-1:])


def test_numeric_public_tables_are_encoded_unchanged(public_data):
    for path in (public_data / "tables").iterdir():
        with gzip.open(path, "rt") as file:
            _, *rows = csv.reader(file)
        expected = np.array([row[:-1] for row in rows], dtype=float)
        X = TableEncoder().fit_transform(labelled(path, "label").features)
        assert np.array_equal(X, expected), path.name


@pytest.mark.parametrize("fragment", ["abcd", "abc\n"])
def test_multimegabyte_cell_is_not_truncated(tmp_path, fragment):
    cell = fragment * 2_500_000 + "z"
    written = f'"{cell}"' if "\n" in cell else cell
    path = tmp_path / "long.csv"
    path.write_text("size,note\n" + "1,short\n" * 5000 + f"2,{written}\n3,end\n")
    assert read_table(path).frame["note"].tolist()[-2:] == [cell, "end"]


@pytest.mark.parametrize("line_format", ['{}, "{}", "k"', '{},"{}",k', '  {}  "{}"\tk '])
def test_a_quoted_cell_is_never_edited(read_content, line_format):
    notes = ["a\n\nb", "two  spaces\there", 'x, ""y"", z', " padded\r\n"]
    lines = [line_format.format(*row) for row in [("x", "note"), *enumerate(notes)]]
    table = read_content("\n".join(lines))
    assert table.frame["note"].tolist() == [note.replace('""', '"') for note in notes]
    assert table.lines.tolist() == [2, 5, 6, 7]


def test_row_padding_is_removed_below_an_unpadded_header(read_content):
    table = read_content('"mass","place"\n0.5, "Ash, North"\n5.5,   "Elm, South"\n')
    assert table.frame["place"].tolist() == ["Ash, North", "Elm, South"]


@pytest.mark.parametrize("quoted_cell", ['"special order', '"special" order'])
def test_unclosed_quote_is_rejected_unless_quoting_is_disabled(read_content, quoted_cell):
    parts = ["bolt", quoted_cell, "nut", 'pipe 12"']
    text = "part\tmass\n" + "".join(f"{part}\t1.5\n" for part in parts)
    with pytest.raises(TableError, match=r"Line 3 opens a quote.*quote='none'"):
        read_content(text)
    assert read_content(text, quote="none").frame["part"].tolist() == parts


@pytest.mark.parametrize(("above", "between"), [("", "\n"), ('1.5,"two\nlines",a\n', "")])
def test_stray_quotes_are_found_beside_blank_lines_and_long_cells(read_content, above, between):
    with pytest.raises(TableError, match="runs over lines that look like rows"):
        read_content(f'x,part,y\n{above}2.5,"special,a\n3.5,nut,b\n{between}4.5,12",a\n')


def test_one_long_cell_among_several_may_look_like_rows(read_content):
    rows = '1.5,"two\nlines",a\n' * 3 + '2.5,"so, then\nnow, too",b\n'
    assert read_content("x,note,y\n" + rows).lines.tolist() == [2, 4, 6, 8]


@given(
    st.lists(st.tuples(st.text('ab,;"é \n\t', max_size=6), st.integers(0, 3)), min_size=2),
    st.sampled_from(",;\t "),
)
def test_padding_is_skipped_as_the_csv_module_skips_it(tmp_path_factory, notes, separator):
    quoted = [" " * n + '"<' + note.replace('"', '""') + '>"' for note, n in notes]
    text = "".join(separator.join(["1.5", cell, cell, "k"]) + "\n" for cell in quoted)
    path = tmp_path_factory.getbasetemp() / "padded.csv"
    path.write_bytes(text.encode())
    table = read_table(path, separator=separator, quote="double", header=0)
    expected = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    assert table.frame.to_numpy().tolist() == list(expected)


def test_explicit_quote_option_accepts_a_cell_with_row_like_lines(read_content):
    assert get_trimmed_cells(read_content('x,note\n1,"a\nb,c"\n2,d\n', quote="double")) == [
        ["1", "a\nb,c"],
        ["2", "d"],
    ]


@pytest.mark.parametrize(
    ("cell", "text"), [("C:\\temp", "C:\\temp"), ('"a \\"b\\", c"', 'a "b", c')]
)
def test_mysql_nulls_and_backslashes_are_preserved(read_content, cell, text):
    frame = read_content("x,note\n" + f"1.5,{cell}\n\\N,{cell}\n" * 3).frame
    assert frame.to_numpy().tolist()[:2] == [["1.5", text], ["\\N", text]]


def test_a_nul_is_refused_not_dropped(read_content):
    with pytest.raises(TableError, match="Line 42 holds a NUL"):
        read_content("x,y\n" + "1.5,2.5\n" * 40 + "1\x002,3\n")


def test_ambiguous_header_warns(read_content):
    with pytest.warns(TableWarning, match="header=0"):
        read_content("hammer\ttool\napple\tfruit\nsaw\ttool\npear\tfruit\n")


def test_all_lines_disables_skipping(read_content):
    assert len(read_content(CLEAN + "Total,22.75,\n", all_lines=True).frame) == 5


def test_late_non_ascii_byte_and_explicit_encoding_with_a_bom_are_decoded(read_content):
    text = CLEAN.replace("ü", "u") + "1,Bern,b\n" * 30_000 + "2,Zürich,a\n"
    assert read_content(text).frame["city"].iloc[-1] == "Zürich"
    with pytest.warns(TableWarning, match="Windows-1252"):
        assert read_content(text.encode("cp1252")).frame["city"].iloc[-1] == "Zürich"
    assert list(read_content(CLEAN.encode("utf-8-sig"), encoding="utf-8").frame.columns) == NAMES

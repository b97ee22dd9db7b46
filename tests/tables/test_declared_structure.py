"""Names, date formats and merged cells are read as a file declares them; notes are skipped."""

import datetime as dt
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from tables.workbook_builders import make_ods_archive

from pleatnet.cli.spreadsheet import escape_formulas
from pleatnet.errors import TableError
from pleatnet.tables import TableEncoder, TableWarning, labelled, parse_column


def make_arff(declaration, *cells):
    rows = "".join(f"{cell},{index}\n" for index, cell in enumerate(cells))
    return f"@relation r\n@attribute {declaration}\n@attribute n numeric\n@data\n{rows}"


@pytest.mark.parametrize(
    ("declared_name", "name"),
    [
        ('"due date"', "due date"),
        ("'an integer part'", "an integer part"),
        (r"'owner\'s date'", "owner's date"),
        ("'size 2\"'", 'size 2"'),
        ("date", "date"),
    ],
)
def test_arff_attribute_name_is_not_truncated(read_content, declared_name, name):
    frame = read_content(
        make_arff(declared_name + " { 'too early' , late }", "'too early'", "late")
    ).frame
    assert frame[name].tolist() == ["too early", "late"]


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ('"yy-MM-dd"', "23-12-30", "2023-12-30"),
        ('"yy-MM-dd"', "61-02-03", "1961-02-03"),
        ("yyyyMMdd", "20240102", "2024-01-02"),
        ("'dd/MM/yyyy'", "01/02/2024", "2024-02-01"),
        ('"MM/dd/yyyy" % American', "01/02/2024", "2024-01-02"),
        ('"yyyy-dd-MM"', "2024-01-02", "2024-02-01"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2024-01-02T03:04:05.250+0100", "2024-01-02 2:04:05.25"),
        ('"d MMMM yyyy h:mm a"', "'2 March 2024 1:05 PM'", "2024-03-02 13:05"),
        ("HHmm", "0130", "1970-01-01 01:30"),
        ("% no format", "2024-01-02T03:04:05", "2024-01-02 03:04:05"),
    ],
)
def test_an_arff_date_follows_its_format(read_content, pattern, cell, expected):
    values = parse_column(
        read_content(make_arff(f"'ship date' date {pattern}", cell, "?")).frame["ship date"]
    )
    assert values.values[0] == pd.Timestamp(expected, tz="UTC").timestamp()
    assert values.missing.tolist() == [False, True]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("dd/MM/yyyy", "Row 2, column 'd': '02/13/2024' is not in"), ("yyyy-ww", "not supported")],
)
def test_invalid_arff_date_or_format_is_rejected(read_content, pattern, message):
    with pytest.raises(TableError, match=message):
        read_content(make_arff(f"d date {pattern}", "01/02/2024", "02/13/2024"))


def test_merged_ods_cells_take_the_value_of_their_range(read_content):
    def make_cell(text, row_span=1, column_span=1):
        spans = (
            f'table:number-rows-spanned="{row_span}" table:number-columns-spanned="{column_span}"'
        )
        content = f'office:value-type="string"><text:p>{text}</text:p>'
        return f"<table:table-cell {spans} {content}</table:table-cell>"

    def make_row(*cells, repeat_count=1):
        start = f'<table:table-row table:number-rows-repeated="{repeat_count}">'
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        return f"{start}{margin}{''.join(cells)}</table:table-row>"

    covered = "<table:covered-table-cell/>"
    rows = [
        make_row(repeat_count=3),
        make_row(make_cell("site"), make_cell("k"), make_cell("j")),
        make_row(make_cell("north", row_span=3), make_cell(1), make_cell(2)),
        make_row(covered, make_cell(3), make_cell(4), repeat_count=2),
        make_row(make_cell("south"), make_cell(5, column_span=2), covered),
    ]
    frame = read_content(
        make_ods_archive(("Other", make_row(make_cell("x", row_span=9))), ("S", "".join(rows)))
    ).frame
    assert frame["site"].tolist() == ["north", "north", "north", "south"]
    assert frame["j"].tolist() == ["2", "4", "4", "5"]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("real", "1.5", 1.5),
        ("{'5%', low}", "'5%'", "5%"),
        ("date", "2024-01-02", "2024-01-02"),
        ("date yyyyMMdd", "20240102", pd.Timestamp("2024-01-02", tz="UTC")),
    ],
)
def test_a_comment_may_follow_an_arff_type(read_content, kind, cell, value):
    assert read_content(make_arff(f"x {kind} % the maker's note", cell)).frame["x"].tolist() == [
        value
    ]


def make_xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def make_csv(rows):
    return "".join(",".join(str(cell) for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize("save", [make_xlsx, make_csv])
@pytest.mark.parametrize(("n_rows", "n_serials"), [(40, 1), (40, 10), (40, 20), (40, 39), (6, 3)])
def test_serial_numbers_among_dates_are_rejected(read_content, save, n_rows, n_serials):
    days = [dt.date(2024, 1, 1) + dt.timedelta(7 * index % 41) for index in range(n_rows)]
    days[-n_serials:] = [(day - dt.date(1899, 12, 30)).days for day in days[-n_serials:]]
    table = read_content(save([["sent", "mass"], *([day, 1.5] for day in days)]))
    line = n_rows - n_serials + 2
    with pytest.raises(TableError, match=f"Line {line}, column 'sent': '45.*serial number"):
        TableEncoder().fit(table)


@pytest.mark.parametrize("number_format", ["{:,.2f}", "{:.4E}", "-{}", "45\u00a0{}"])
@pytest.mark.parametrize("n_rows", [6, 40])
def test_serial_numbers_are_rejected_in_any_number_format(make_column, number_format, n_rows):
    days = [
        f"{1 + index % 28}.03.2024" if index % 2 else number_format.format(45300 + index)
        for index in range(n_rows)
    ]
    with pytest.raises(TableError, match="serial number"):
        parse_column(make_column(days))


def test_ratios_beside_a_number_are_categories(make_column):
    assert parse_column(make_column(["0", "1:10", "1:20", "0"] * 5)).kind == "text"


FRUIT = [["mass", "height", "age", "ripe"]]
FRUIT += [
    [100 + 7 * index % 30, 20 + index % 7, 30 + index, "no" if index % 3 else "yes"]
    for index in range(10)
]


@pytest.mark.parametrize("save", [make_xlsx, make_csv])
@pytest.mark.parametrize(
    "notes",
    [
        [["Notes", "", "", ""], ["", "weighed wet", "", ""], ["", "", "see the", "log book"]],
        [["", "weighed wet", "", ""]],
        [[""] * 4, ["", "", "", "ask Ann"]],
        [["Notes", "", "", ""], ["scale", 4, "", ""], ["", "", "", "ask Ann"]],
        [["Total", 230, 345, ""], ["", "in cm", "", ""]],
    ],
)
def test_notes_below_a_table_are_skipped(read_content, save, notes):
    with pytest.warns(TableWarning, match=f"Skipped line.*{11 + len(notes)}:"):
        rows = labelled(read_content(save(FRUIT + notes)), "ripe")
    assert (len(rows.labels), rows.skipped_count, set(rows.labels)) == (10, 0, {"yes", "no"})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "last_row",
    [["", "", "", "yes"], ["lost", "", "", "no"], ["", "", "", "rotten"], [1, "x", 3, ""]],
)
def test_last_row_with_missing_cells_is_not_skipped(read_content, last_row):
    assert len(read_content(make_csv([*FRUIT, last_row])).frame) == 11


@pytest.mark.parametrize("separator", [" ", ",", ";", "\t"])
@pytest.mark.parametrize("above", ['bolts: 3/8 " and 1/2 "  long "A', '"a;b;c|d,e', "'x' 'y"])
def test_lines_above_an_explicit_header_are_ignored(read_content, above, separator):
    rows = "load turns verdict\n1.5 2 pass\n2.5 7 fail\n".replace(" ", separator)
    table = read_content(f"Rig 4\r\n{above}\n\n{rows}", header=np.int64(4))
    assert (table.frame["verdict"].tolist(), table.lines.tolist()) == (["pass", "fail"], [5, 6])


def test_formula_escaping_round_trips(read_content):
    rows = [["-log p", "=kind"], ["1.5", "+ve"], ["2.5", "@home"], ["3.5", "'tis"], ["4.5", "-ve"]]
    frame = read_content(make_csv(map(escape_formulas, rows))).frame
    assert [list(frame.columns), *frame.to_numpy().tolist()] == rows

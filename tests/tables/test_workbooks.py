"""Sheets are found by name, and a sparse sheet is refused before it is allocated."""

import io
import re
import zipfile
from pathlib import Path

import pytest
import python_calamine
from openpyxl.chart import BarChart
from openpyxl.styles import Font
from tables.workbook_builders import make_book, make_ods_archive

from pleatnet.errors import TableError
from pleatnet.tables import workbook

ROWS = [["x", "label"], [1, "a"], [2, "b"]]
FORMULA_ROWS = [["x", "label"], [1, "a"], ["=A2+1", "b"], [3, "a"]]
XLS_DIRECTORY = Path(__file__).with_name("workbooks")  # ROWS, and ROWS with a value at IV65536.


def save_book(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewrite_archive(content, rewrite):
    """Apply `rewrite` to the name and to the text of each member."""
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(rewrite(name), rewrite(source.read(name).decode()))
    return file.getvalue()


def make_ods_cell(value, repeat_count=1):
    attributes = f'table:number-columns-repeated="{repeat_count}"'
    if value is None:
        return f"<table:table-cell {attributes}/>"
    if str(value).startswith("="):
        return f'<table:table-cell table:formula="of:{value}"/>'
    attributes += f' office:value-type="string" office:string-value="{value}"'
    return f"<table:table-cell {attributes}/>"


def make_ods_row(cells, repeat_count=1):
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{cells}</table:table-row>'


def make_ods(rows, suffix=""):
    cells = "".join(make_ods_row("".join(map(make_ods_cell, row))) for row in rows)
    return make_ods_archive(("Data", cells + suffix))


def swap_sheet_members(text):
    return re.sub(r"sheet([12])\.xml", lambda match: f"sheet{3 - int(match[1])}.xml", text)


def add_namespace_prefix(text):
    if "<sheetData>" not in text:
        return text
    return re.sub(r"<(/?)(?=\w)", r"<\1x:", text).replace("xmlns=", "xmlns:x=")


def test_formula_without_value_is_found_after_a_chart_sheet(read_content):
    book = make_book(Data=FORMULA_ROWS)
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    for options in ({}, {"sheet": "Data"}, {"sheet": "2"}):
        with pytest.raises(TableError, match="formula in A3 has no stored value"):
            read_content(save_book(book), **options)
    with pytest.raises(TableError, match="'Chart' is a chart"):
        read_content(save_book(book), sheet="1")


@pytest.mark.parametrize(
    "rewrite",
    [
        swap_sheet_members,
        add_namespace_prefix,
        lambda text: text.replace("sheet1.xml", "data.xml"),
        lambda text: text.replace('Target="/xl/work', 'Target="work'),
        lambda text: re.sub(r'<(c|row) r="\w+"', r"<\1", text),
        lambda text: text.replace("<f>", "\n  <f>"),
    ],
    ids=["swapped", "prefixed", "renamed", "relative", "no references", "indented"],
)
def test_formula_without_value_is_attributed_to_its_own_sheet(read_content, rewrite):
    content = rewrite_archive(save_book(make_book(Formulas=FORMULA_ROWS, Values=ROWS)), rewrite)
    with pytest.raises(TableError, match="formula in A3 has no stored value"):
        read_content(content, sheet="Formulas")
    assert read_content(content, sheet="Values").frame["label"].tolist() == ["a", "b"]


def test_formula_without_value_is_found_in_ods(read_content):
    with pytest.raises(TableError, match="formula in A3 has no stored value"):
        read_content(make_ods(FORMULA_ROWS))


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD100", "A1048576"])
def test_stray_cell_in_xlsx_is_refused_unless_another_sheet_is_named(read_content, cell):
    book = make_book(Data=ROWS, Stray=ROWS)
    book["Stray"][cell] = "stray"
    with pytest.raises(TableError, match=r"'Stray' spans .* only 7 values.*`sheet`"):
        read_content(save_book(book))
    assert len(read_content(save_book(book), sheet="Data").frame) == 2


@pytest.mark.parametrize(
    ("content", "cell_range"),
    [
        ((XLS_DIRECTORY / "stray_cell.xls").read_bytes(), "A1:IV65536"),
        (
            make_ods(
                ROWS,
                make_ods_row(make_ods_cell(None), 1_048_572)
                + make_ods_row(make_ods_cell(None, 25) + make_ods_cell("stray")),
            ),
            "A1:Z1048576",
        ),
        (make_ods(ROWS, make_ods_row(make_ods_cell("same", 26), 1_048_573)), "A1:Z1048576"),
    ],
    ids=["xls", "ods", "repeated ods cell"],
)
def test_sparse_xls_and_ods_are_refused_before_they_are_opened(
    read_content, monkeypatch, content, cell_range
):
    monkeypatch.setattr(python_calamine, "CalamineWorkbook", None)
    with pytest.raises(TableError, match=f"'Data' spans .* {cell_range}"):
        read_content(content)


def test_distant_cells_without_a_value_are_ignored(read_content):
    book = make_book(Data=ROWS)
    book["Data"]["Z1048576"].font = Font(bold=True)
    padded_ods = make_ods(ROWS, make_ods_row(make_ods_cell(None, 16_384), 1_048_573))
    for content in (save_book(book), padded_ods, (XLS_DIRECTORY / "clean.xls").read_bytes()):
        assert read_content(content).frame["label"].tolist() == ["a", "b"]


def test_dense_sheet_is_not_subject_to_the_sparse_limit(read_content, monkeypatch):
    monkeypatch.setattr(workbook, "_MAX_SPARSE_AREA", 1)
    assert len(read_content(save_book(make_book(Data=ROWS))).frame) == 2


def test_uncompressed_size_is_limited(read_content, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BYTES", 10_000)
    with pytest.raises(TableError, match="more than 10,000 bytes"):
        read_content(save_book(make_book(Data=ROWS)))


def test_truncated_workbooks_are_refused(read_content):
    xls = (XLS_DIRECTORY / "clean.xls").read_bytes()
    for content in (xls, make_ods(ROWS), save_book(make_book(Data=ROWS))):
        with pytest.raises(TableError, match="not a workbook that can be read"):
            read_content(content[: len(content) // 2])

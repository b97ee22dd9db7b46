"""Scan a workbook for what calamine does not report, in memory proportional to its stored cells.

calamine allocates every cell of the rectangle around a sheet's values, so that rectangle must be
known before a sheet is loaded. It also reads a formula without a stored value as an empty cell,
and does not list the merged ranges of an ods file. Rows and columns are indexed from 0.
"""

import io
import posixpath
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from pleatnet.tables.limits import check_shape

type CellIndex = tuple[int, int]  # (row, column)

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODS_VALUE_ATTRIBUTES = frozenset(
    f"{_ODS_OFFICE}{prefix}value" for prefix in ("", "string-", "date-", "time-", "boolean-")
)


@dataclass
class SheetLayout:
    """Where a sheet has values."""

    stored_cell_count: int = 0  # A cell that an ods file repeats is stored once.
    occupied_row_count: int = 0
    first_row: int = 0
    last_row: int = -1
    column_mask: int = 0  # Bit i is set if column i has a value.
    formulas_without_value: list[CellIndex] = field(default_factory=list)
    # For ods only: the rows in which a merged range starts, its column, its height and its width.
    merges: list[tuple[range, int, int, int]] = field(default_factory=list)

    def add_rows(self, rows: range, column_mask: int, stored_cell_count: int) -> None:
        """Record that each of `rows` has values in the columns of `column_mask`."""
        if not column_mask:
            return
        self.first_row = min(self.first_row, rows.start) if self.column_mask else rows.start
        self.last_row = max(self.last_row, rows.stop - 1)
        self.occupied_row_count += len(rows)
        self.stored_cell_count += stored_cell_count
        self.column_mask |= column_mask

    @property
    def first_cell(self) -> CellIndex:
        """The top left corner of the rectangle around the values."""
        lowest_bit = self.column_mask & -self.column_mask
        return self.first_row, max(lowest_bit.bit_length() - 1, 0)

    @property
    def last_cell(self) -> CellIndex:
        """The bottom right corner of the rectangle around the values."""
        return self.last_row, self.column_mask.bit_length() - 1

    @property
    def area(self) -> int:
        """The number of cells in the rectangle around the values."""
        (top, left), (bottom, right) = self.first_cell, self.last_cell
        return (bottom - top + 1) * (right - left + 1)

    def iterate_merged_ranges(self) -> Iterator[tuple[CellIndex, CellIndex]]:
        """Yield the first and the last cell of each range in `merges`."""
        for rows, column, height, width in self.merges:
            for row in rows:
                yield (row, column), (row + height - 1, column + width - 1)


def format_cell_reference(cell: CellIndex) -> str:
    """Return a cell's name in A1 notation.

    >>> format_cell_reference((0, 0)), format_cell_reference((9, 26))
    ('A1', 'AA10')
    """
    row, column = cell
    letters = ""
    while column >= 0:
        letters = string.ascii_uppercase[column % 26] + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


@cache
def _parse_column_letters(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + string.ascii_uppercase.index(letter) + 1
    check_shape(0, number)
    return number - 1


def find_xlsx_sheet_paths(archive: ZipFile) -> dict[str, str]:
    """Return the archive member of each sheet, by the sheet's name.

    Only the relationships say which member that is: neither its name nor its position does.
    """
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def parse_member(path: str) -> Element:
        return ElementTree.fromstring(archive.read(members[path.lower()]))

    def resolve_target(directory: str, relationship: Element) -> str:
        path = posixpath.join("/", directory, relationship.attrib["Target"])
        return posixpath.normpath(path).lstrip("/")

    package = {item.attrib["Type"].rpartition("/")[2]: item for item in parse_member("_rels/.rels")}
    workbook_path = resolve_target("", package["officeDocument"])
    directory, file_name = posixpath.split(workbook_path)
    relationships = parse_member(posixpath.join(directory, "_rels", f"{file_name}.rels"))
    targets = {item.get("Id"): resolve_target(directory, item) for item in relationships}
    return {
        sheet.attrib["name"]: members[path]
        for sheet in parse_member(workbook_path).iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id") and (path := targets.get(value, "").lower()) in members
    }


def scan_xlsx_sheet(archive: ZipFile, path: str) -> SheetLayout:
    """Return the layout of the sheet in the archive member `path`."""
    layout, row = SheetLayout(), -1
    for _, element in ElementTree.iterparse(archive.open(path)):
        if not element.tag.endswith("}row"):
            continue
        namespace = element.tag.removesuffix("row")
        value_tag, formula_tag, inline_tag = (namespace + tag for tag in ("v", "f", "is"))
        # A row or a cell without a reference follows the previous one.
        row, column, column_mask = int(element.get("r", row + 2)) - 1, -1, 0
        for cell in element:
            if reference := cell.get("r"):
                letters = reference.rstrip(string.digits)
                row, column = int(reference[len(letters) :]) - 1, _parse_column_letters(letters)
            else:
                column += 1
            value = cell.findtext(value_tag)
            is_empty_string = value == "" and cell.get("t") == "str"
            if value or is_empty_string or cell.find(inline_tag) is not None:
                column_mask |= 1 << column
            elif cell.find(formula_tag) is not None:
                layout.formulas_without_value.append((row, column))
        layout.add_rows(range(row, row + 1), column_mask, column_mask.bit_count())
        element.clear()
    return layout


def scan_ods_sheets(archive: ZipFile) -> dict[str, SheetLayout]:
    """Return the layout of each sheet, by its name."""
    layouts, layout, row = {}, SheetLayout(), 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODS_TABLE}table-row":
            rows = range(row, row + _get_ods_count(element, "rows-repeated"))
            _scan_ods_row(element, rows, layout)
            row = rows.stop
            element.clear()
        elif element.tag == f"{_ODS_TABLE}table":
            layouts[element.get(f"{_ODS_TABLE}name", "")] = layout
            layout, row = SheetLayout(), 0
    return layouts


def _scan_ods_row(element: Element, rows: range, layout: SheetLayout) -> None:
    """Add to `layout` the cells of the row `element`, which stands for each of `rows`."""
    column = column_mask = stored_cell_count = 0
    for cell in element:
        repeat_count = _get_ods_count(cell, "columns-repeated")
        is_string = cell.get(f"{_ODS_OFFICE}value-type") == "string"
        if is_string or not _ODS_VALUE_ATTRIBUTES.isdisjoint(cell.attrib):
            check_shape(rows.stop, column + repeat_count)
            column_mask |= ((1 << repeat_count) - 1) << column
            stored_cell_count += 1
            height = _get_ods_count(cell, "rows-spanned")
            width = _get_ods_count(cell, "columns-spanned")
            if height * width > 1:
                layout.merges.append((rows, column, height, width))
        # A formula whose result is the empty string has no value attribute, but has a paragraph.
        elif f"{_ODS_TABLE}formula" in cell.attrib and not len(cell):
            layout.formulas_without_value.append((rows.start, column))
        column += repeat_count
    layout.add_rows(rows, column_mask, stored_cell_count)


def _get_ods_count(element: Element, name: str) -> int:
    text = element.get(f"{_ODS_TABLE}number-{name}", "")
    return int(text) if text.isdecimal() else 1


def scan_xls_sheets(content: bytes) -> dict[str, SheetLayout]:
    """Return the layout of each sheet, by its name. Raises ValueError if `content` is damaged."""
    import xlrd

    layouts = {}
    try:
        book = xlrd.open_workbook(
            file_contents=content,
            logfile=io.StringIO(),
            ragged_rows=True,
            on_demand=True,
            encoding_override="latin-1",  # Only the positions of the cells are used.
            ignore_workbook_corruption=True,
        )
        for sheet in book:
            layouts[sheet.name] = layout = SheetLayout()
            for row in range(sheet.nrows):
                column_mask = sum(1 << i for i, kind in enumerate(sheet.row_types(row)) if kind)
                layout.add_rows(range(row, row + 1), column_mask, column_mask.bit_count())
            book.unload_sheet(sheet.name)
    except Exception as error:  # xlrd reports damage with many types, including AssertionError.
        raise ValueError(str(error)) from error
    return layouts

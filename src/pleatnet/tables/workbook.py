"""A workbook's sheet as a grid whose cells keep their types."""

import io
import zlib
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from pleatnet.errors import TableError, format_list
from pleatnet.messages import Parameter, Text
from pleatnet.tables.cells import emit_table_warning
from pleatnet.tables.grid import Grid
from pleatnet.tables.limits import MAX_BYTES, check_limit, check_shape
from pleatnet.tables.names import Names, contains_most_names, find_column
from pleatnet.tables.sheet_layout import (
    CellIndex,
    SheetLayout,
    find_xlsx_sheet_paths,
    format_cell_reference,
    scan_ods_sheets,
    scan_xls_sheets,
    scan_xlsx_sheet,
)

# A sheet is sparse if the rectangle around its values exceeds either of these multiples.
_MAX_AREA_PER_OCCUPIED_CELL = 4  # Of the cells whose row and column both have a value.
_MAX_AREA_PER_STORED_CELL = 1000
_MAX_SPARSE_AREA = 1_000_000  # Cells, over all the sparse sheets that are loaded.
_DAMAGE_ERRORS = (
    BadZipFile,
    EOFError,
    LookupError,
    ParseError,
    RuntimeError,
    ValueError,
    zlib.error,
)


def read_workbook(content: bytes, sheet_name: str | None, expect: Names) -> tuple[Grid, str]:
    """Return the cells and the name of a sheet of the xlsx, xlsb, ods or xls file `content`.

    `sheet_name` is a name or a position from 1. If it is None, the visible worksheet with the
    column names `expect` is read.
    """
    from python_calamine import CalamineError

    try:
        sheet, layout, merged_ranges = _load_sheet(content, sheet_name, expect)
    except TableError:
        raise
    except (CalamineError, *_DAMAGE_ERRORS) as error:
        remedy = "If it is a zip archive, unpack it; otherwise save it again as xlsx or CSV."
        raise TableError(f"This is not a workbook that can be read ({error}). {remedy}") from None
    check_shape(sheet.height, sheet.width)
    rows = [[_restore_integer(cell) for cell in row] for row in sheet.to_python()] or [[""]]
    typed, (top, left) = np.array(rows, dtype=object), sheet.start or (0, 0)
    displayed = typed.copy()
    for (row, column), (last_row, last_column) in merged_ranges:
        if 0 <= row - top < len(typed) and 0 <= column - left < typed.shape[1]:
            row_slice, column_index = slice(row - top, last_row - top + 1), column - left
            # A title that spans the columns is displayed once, so that it is not read as a header.
            displayed[row_slice, column_index] = typed[
                row_slice, column_index : last_column - left + 1
            ] = typed[row - top, column_index]
    cells = pa.table(
        {
            str(column_index): pa.array(map(str, texts))
            for column_index, texts in enumerate(displayed.T)
        }
    )
    field_counts = typed.shape[1] * (displayed != "").any(axis=1)
    problem = "has no stored value. Open the workbook in a spreadsheet program and save it again."
    errors = {
        cell[0] + 1: f"The formula in {format_cell_reference(cell)} {problem}"
        for cell in layout.formulas_without_value
    }
    return Grid(cells, np.arange(len(rows)) + top + 1, field_counts, typed, errors), sheet.name


def _load_sheet(
    content: bytes, sheet_name: str | None, expect: Names
) -> tuple[Any, SheetLayout, list[tuple[CellIndex, CellIndex]]]:
    """Return the calamine sheet, its layout and its merged ranges; sparse sheets are refused first.

    calamine loads every sheet of an ods or xls file as it opens it, and those of xlsx on demand.
    """
    from python_calamine import CalamineWorkbook

    archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    members = (
        {member.filename: member.file_size for member in archive.infolist()} if archive else {}
    )
    check_limit(sum(members.values()), MAX_BYTES, "bytes", "Use a sample of its rows.")
    is_ods = "content.xml" in members
    layouts = {}
    if archive is None:
        layouts = scan_xls_sheets(content)
    elif is_ods:
        layouts = scan_ods_sheets(archive)
    _refuse_sparse_sheets(layouts, "save the table as CSV")

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = _list_candidate_sheets(book, sheet_name)
    if archive and not is_ods and "xl/workbook.bin" not in members:
        paths = find_xlsx_sheet_paths(archive)
        layouts = {name: scan_xlsx_sheet(archive, paths[name]) for name in names}
        _refuse_sparse_sheets(layouts, t"choose another sheet with {Parameter('sheet')}")

    sheets = [book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names]
    sheet = _choose_sheet(sheets, expect)
    layout = layouts.get(sheet.name, SheetLayout())
    return (
        sheet,
        layout,
        list(layout.iterate_merged_ranges()) if is_ods else sheet.merged_cell_ranges,
    )


def _list_candidate_sheets(book: Any, sheet_name: str | None) -> list[str]:
    """Return the name of the sheet `sheet_name`, or if it is None, of every visible worksheet."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    worksheets = {
        sheet.name: sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
    }
    if sheet_name is None:
        names = [
            name for name, sheet in worksheets.items() if sheet.visible == SheetVisibleEnum.Visible
        ]
        if not names:
            raise TableError(
                t"It has no visible worksheet. Name a hidden one with {Parameter('sheet')}."
            )
        return names
    name = find_column(book.sheet_names, sheet_name, "sheet")
    if name not in worksheets:
        raise TableError(
            t"The sheet {name!r} is a chart or a macro sheet, not a worksheet. "
            t"Choose another with {Parameter('sheet')}."
        )
    return [name]


def _refuse_sparse_sheets(layouts: dict[str, SheetLayout], alternative: Text) -> None:
    """Raise TableError if loading these sheets would allocate far more cells than they store."""
    sparse_areas = {name: layout.area for name, layout in layouts.items() if _is_sparse(layout)}
    if sum(sparse_areas.values()) <= _MAX_SPARSE_AREA:
        return
    name = max(sparse_areas, key=sparse_areas.__getitem__)
    layout = layouts[name]
    first, last = map(format_cell_reference, (layout.first_cell, layout.last_cell))
    raise TableError(
        t"The sheet {name!r} spans the {layout.area:,} cells of {first}:{last}, but stores only "
        t"{layout.stored_cell_count:,} values. Delete any stray cells far from the table, "
        t"or {alternative}."
    )


def _is_sparse(layout: SheetLayout) -> bool:
    occupied_cell_count = layout.occupied_row_count * layout.column_mask.bit_count()
    return (
        layout.area > _MAX_AREA_PER_OCCUPIED_CELL * occupied_cell_count
        or layout.area > _MAX_AREA_PER_STORED_CELL * layout.stored_cell_count
    )


def _choose_sheet(sheets: list[Any], expect: Names) -> Any:
    """Return the sheet with the names `expect`, or else the first with a table; warn of others."""

    def has_expected_names(sheet: Any, n_rows: int) -> bool:
        return any(contains_most_names(row, expect) for row in sheet.to_python(nrows=n_rows))

    # A small sheet of notes may list the names too, but not in its first row.
    by_size = sorted(sheets, key=lambda sheet: -sheet.width * sheet.height)
    matching = [sheet for sheet in sheets if has_expected_names(sheet, 1)] or [
        sheet for sheet in by_size if has_expected_names(sheet, 30)
    ]
    tables = [sheet for sheet in matching or sheets if sheet.width > 1 and sheet.height > 1]
    chosen, *alternatives = tables or matching or sheets[:1]
    if others := format_list([repr(sheet.name) for sheet in alternatives]):
        emit_table_warning(
            t"Read the sheet {chosen.name!r}, not {others}. "
            t"Choose another with {Parameter('sheet')}."
        )
    return chosen


def _restore_integer(cell: object) -> object:
    """Convert an integer-valued float to an int, because a workbook stores 3 as 3.0."""
    return int(cell) if isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 2**53 else cell

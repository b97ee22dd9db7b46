"""Workbooks that are built in memory for the readers' tests."""

import io
import zipfile

import openpyxl


def make_book(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def make_ods_archive(*sheets):
    """Return the bytes of an ods file. Each sheet is a name and the XML of its rows."""
    office = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(
        f'xmlns:{namespace}="{office}:{namespace}:1.0"' for namespace in ("office", "table", "text")
    )
    tables = "".join(f'<table:table table:name="{n}">{rows}</table:table>' for n, rows in sheets)
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = f"<office:document-content {namespaces}>{body}</office:document-content>"
        archive.writestr("content.xml", content)
    return file.getvalue()

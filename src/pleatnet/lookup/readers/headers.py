"""Separating a table's header, units and totals from its entries."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pleatnet.errors import TableError
from pleatnet.lookup.readers.cells import WILDCARDS, Cells, Column, is_number
from pleatnet.lookup.readers.options import ReaderOptions
from pleatnet.messages import Parameter
from pleatnet.tables.cells import emit_table_warning
from pleatnet.utils.arrays import Bools

_SAMPLE_VALUES = 200
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def is_numeric(column: Column, options: ReaderOptions) -> bool:
    """Return whether `column` holds mostly numbers, apart from wildcards and missing values."""
    ends = [*column.values[:_SAMPLE_VALUES], *column.values[-_SAMPLE_VALUES:]]
    texts = {str(value) for value in ends} - {*WILDCARDS, *options.missing}
    return 2 * sum(map(is_number, texts)) > len(texts)


def detect_header(cells: Cells, options: ReaderOptions) -> bool:
    """Return whether the first row of `cells` holds column names, or a two-way table's axis."""
    if options.header is not None:
        return options.header > 0
    if options.layout in ("two-way", "matrix"):
        return options.layout == "two-way"
    first_row, body = cells.get_row(0), cells.select_rows(slice(1, None))
    selectors = {str(name).casefold() for name in (*options.targets, *options.drop)}
    if any(text.casefold() in selectors and not is_number(text) for text in first_row):
        return True
    texts = ["" if text in options.missing else text for text in first_row]
    pairs = [(text, column) for text, column in zip(texts, body.columns, strict=True) if text]
    recurring = [text in column.values.astype(str) for text, column in pairs]
    has_wildcard_corner = texts[0] in WILDCARDS and all(recurring[1:])
    if _could_be_axis_row(texts) and not has_wildcard_corner:
        is_rising, is_new = is_monotonic(texts[1:]), 2 * sum(recurring) < len(texts) - 1
        if is_numeric(body.columns[0], options):
            return bool(texts[0]) or is_rising or not any(recurring)
        if is_rising and (is_new or not texts[0]):
            return True
    has_names = _has_name_above_numbers(cells, texts, options)
    has_numbers = any(is_number(text) and is_numeric(column, options) for text, column in pairs)
    is_ambiguous = has_wildcard_corner and texts[0].isalpha() and _could_be_axis_row(texts)
    if has_names != has_numbers and not is_ambiguous:
        return has_names
    if 2 * sum(recurring) > len(recurring) and not is_ambiguous:
        return False
    if not any(recurring) and not has_numbers and len({text for text, _ in pairs}) == len(pairs):
        return True
    raise TableError(
        t"{cells.describe_row(0).capitalize()} may hold column names or labels. Pass "
        t"{Parameter('header', 1 if cells.lines is None else int(cells.lines[0]))} if it is a "
        t"header, or {Parameter('header', 0)} if it is not."
    )


def _has_name_above_numbers(cells: Cells, texts: list[str], options: ReaderOptions) -> bool:
    """Return whether the first row, `texts`, has a word that its numeric column does not."""
    is_body = np.arange(cells.row_count) > 0
    if len(set(texts)) == len(texts) and not any(map(is_number, texts)):  # A header may repeat.
        is_body = np.any([column.codes != column.codes[0] for column in cells.columns], axis=0)
    return any(
        text not in ("", *WILDCARDS, *column.values.astype(str).tolist())
        and not is_number(text)
        and is_numeric(column, options)
        for text, column in zip(texts, cells.select_rows(is_body).columns, strict=True)
    )


def _could_be_axis_row(texts: list[str]) -> bool:
    """Return whether `texts` are a corner that is no number, and then distinct numbers."""
    are_distinct = len(set(texts)) == len(texts) > 2
    return are_distinct and not is_number(texts[0]) and all(map(is_number, texts[1:]))


def is_monotonic(texts: list[str]) -> bool:
    """Return whether `texts` are two or more numbers that strictly rise, or strictly fall."""
    matches = [re.search(r"0[xX][0-9a-fA-F]+|-?\d*[.,]?\d+(?:[eE][-+]?\d+)?", t) for t in texts]
    numbers = [
        float.fromhex(match[0]) if "x" in match[0].lower() else float(match[0].replace(",", "."))
        for match in matches
        if match
    ]
    is_sorted = sorted(numbers) in (numbers, numbers[::-1])
    return len(set(numbers)) == len(texts) > 1 and is_sorted


def split_header(cells: Cells) -> Cells:
    """Return the rows below the first, with the first as the columns' names."""
    if cells.row_count == 1:
        raise TableError("The table has column names but no rows.")
    names, body = cells.get_row(0), cells.select_rows(slice(1, None))
    names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes a header.
    columns = [replace(item, name=name) for item, name in zip(body.columns, names, strict=True)]
    return replace(body, columns=columns, has_header=True)


def remove_annotation_rows(cells: Cells, options: ReaderOptions) -> Cells:
    """Return `cells` without repeats of the header, and without a row of bracketed units."""
    if options.all_lines or cells.lines is None or cells.row_count < 4:
        return cells
    is_skipped = np.ones(cells.row_count, bool)
    for column in cells.columns:
        is_name = np.append(column.values.astype(str) == column.name, not column.name)
        is_skipped &= is_name[column.codes]
    units = [text for text in cells.get_row(0) if text not in ("", "-")]
    is_skipped[0] |= len(units) > 1 and all(re.fullmatch(r"\[\D*\]|\(\D*\)", u) for u in units)
    return _skip_rows(cells, is_skipped, "units or the header again")


def remove_unlabelled_notes(cells: Cells, targets: Sequence[int], options: ReaderOptions) -> Cells:
    """Return a long table's `cells` without units or a total that have no label in `targets`."""
    if options.all_lines or cells.lines is None:
        return cells
    first_row, last_row = cells.get_row(0), cells.get_row(-1)
    is_skipped = np.zeros(cells.row_count, bool)
    is_skipped[0] = not any(map(is_number, first_row)) and first_row.count("") > len(targets)
    is_skipped[-1] |= bool(_TOTAL.fullmatch(last_row[0]))
    for index in targets:
        is_skipped &= cells.columns[index].codes < 0
    return _skip_rows(cells, is_skipped, "units or a total")


def _skip_rows(cells: Cells, is_skipped: Bools, description: str) -> Cells:
    if not is_skipped.any() or is_skipped.all():
        return cells
    emit_table_warning(
        t"Skipped {cells.describe_row(int(is_skipped.argmax()))}, which holds {description}. "
        t"With {Parameter('all_lines', True)}, every line is read."
    )
    return cells.select_rows(np.flatnonzero(~is_skipped))


def reject_stray_word(column: Column, cells: Cells, options: ReaderOptions) -> None:
    """Raise TableError if just one cell of a file keeps the axis `column` from being numeric."""
    if options.all_lines or cells.is_typed or not column.is_text or len(column.values) < 3:
        return
    texts = column.values.tolist()
    words = [
        index
        for index, text in enumerate(texts)
        # A letter after digits is a unit only if the other cells have it too.
        if text not in WILDCARDS
        and (not is_number(text) or re.fullmatch(r"(?!0[xX])[\d.,]+[^\W\d]+", text))
    ]
    if len(words) != 1 or not any(map(is_number, texts)):
        return
    if len(rows := np.flatnonzero(column.codes == words[0])) == 1:
        raise TableError(
            t"{cells.describe_row(rows[0]).capitalize()} has {texts[words[0]]!r} in a column of "
            t"numbers. Correct it, or remove the line if it holds units, names or a total. If it "
            t"is a value on the axis, pass {Parameter('all_lines', True)}."
        )

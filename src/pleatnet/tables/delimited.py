"""Reading delimited text: CleverCSV resolves an ambiguous dialect, and Arrow splits the cells."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pleatnet.errors import TableError
from pleatnet.messages import Message, Parameter
from pleatnet.tables.cells import match_pattern
from pleatnet.tables.grid import Grid
from pleatnet.tables.header import is_number_or_date
from pleatnet.tables.limits import check_shape
from pleatnet.tables.names import Names, compute_name_key, contains_most_names

_SEPARATORS = [",", ";", "\t", "|", " "]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_QUOTES = {"double": '"', "single": "'", "none": ""}
_NO_SEPARATOR = "\x1f"
_LINE_BREAK = r"\r\n?|\n"
# An apostrophe before one of these only keeps a spreadsheet from running the cell as a formula.
_FORMULA_PREFIX = r"\s*[-+=@－＋＝＠]"
_SPACE_ALIGNED_TEXT = r"(?s).*((^|\s) | (\s|$)|\t).*"
# The first 12 non-empty lines, and the complete lines in the next 30,000 characters.
_SAMPLE = re.compile(r"(?:[^\r\n]*+[\r\n]*+){12}(?s:.{0,30000}[\r\n])?")
# Cells that are quoted from end to end, or do not open with a quote.
_VALID_QUOTING_TEMPLATE = (
    "\ufeff?(({quoted}{blank}*|{blank}*([^{quote}{mark} \t\r\n]{rest})?)([{mark}\r\n]|$))*"
)


class Dialect(NamedTuple):
    """The special characters of delimited text. `quote` and `escape` are "" if there is none."""

    separator: str
    quote: str
    escape: str
    has_multiline_cells: bool  # Allowing line breaks in cells makes Arrow slower.

    def build_pattern(self, template: str) -> str:
        """Return the regular expression `template` with its placeholders filled in.

        {mark} is the separator, {quote} the quote, {start} the start of a cell, {blank} a padding
        character, {quoted} a quoted cell, and {rest} the remainder of an unquoted cell.
        """
        separator, quote, escape = map(re.escape, self[:3])
        unescaped = f"[^{quote}{escape}]*" if self.has_multiline_cells else rf"[^{quote}\r\n]*"
        escaped = quote * 2 + f"|{escape}(?s:.)" * bool(escape)
        quoted = f"{quote}{unescaped}(?:(?:{escaped}){unescaped})*{quote}" if quote else "(?!)"
        parts = {
            "start": f"(?<![^{separator}\r\n\ufeff])",
            "rest": f"[^{separator}\r\n]*",
            "quoted": quoted,
        }
        blank = {" ": "\t", "\t": " "}.get(self.separator, "[ \t]")
        return template.format(mark=separator, quote=quote, blank=blank, **parts)


def read_delimited(
    text: str, separator: str | None, quote: str | None, header: int | None, expect: Names
) -> Grid:
    """Split delimited text into cells. Lines above line `header` (from 1) are treated as blank.

    A `separator` or `quote` of None is detected, with the help of the column names `expect`.
    """
    if header and header > 1:
        *above, rest = re.split(_LINE_BREAK, text, maxsplit=min(header - 1, len(text)))
        text = "\n" * len(above) + rest
    dialect, errors = _detect_dialect(next(_SAMPLE.finditer(text))[0], separator, quote, expect), {}
    if not _has_valid_quotes(text, dialect) or dialect.separator == " ":
        dialect = dialect._replace(
            has_multiline_cells=dialect.has_multiline_cells or dialect.quote in text
        )
        text = _remove_padding(text, dialect)
        errors = {} if _has_valid_quotes(text, dialect) else _find_unclosed_quotes(text, dialect)
    sample_grid = _split_records(next(_SAMPLE.finditer(text))[0], dialect, 1)
    # Count in reverse order, so that a tie goes to the later lines.
    widths = Counter(sample_grid.field_counts[np.argsort(-sample_grid.lines)].tolist())
    width = max(widths, key=lambda n: widths[n] * (n > 1), default=1)
    check_shape(text.count("\n") - 1 if len(text) > 2**28 else 0, width)
    grid = replace(_split_records(text, dialect, width), errors=errors)
    if dialect.has_multiline_cells:
        _assign_line_numbers(grid, text, dialect, is_quote_explicit=quote is not None)
    # Arrow gives a blank line the cells of a row of bare separators.
    if len(empty := grid.find_matching_records(np.arange(len(grid.lines)), [""] * width)):
        lines = [*text.encode().splitlines(), b""]
        grid.field_counts[
            [index for index in empty if not lines[grid.lines[index] - 1].strip(b" ")]
        ] = 0
    if (
        "'" in text
        and match_pattern(pa.array([text], "large_string"), f"(?s).*'{_FORMULA_PREFIX}.*")[0]
    ):
        unescaped = [
            pc.replace_substring_regex(column, f"(?s)^'({_FORMULA_PREFIX}(.*[^'])?)$", r"\1")
            for column in grid.cells
        ]
        grid = replace(grid, cells=pa.table(unescaped, names=grid.cells.column_names))
    return grid


def _detect_dialect(
    sample: str, separator: str | None, quote: str | None, expect: Names
) -> Dialect:
    """Validate `separator` and `quote`, and infer from `sample` whatever they leave open."""
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    if separator is not None and (len(separator.encode()) != 1 or separator in '\r\n"'):
        raise TableError(
            t"{Parameter('separator')} takes one ASCII character, or the word tab or space, "
            t"not {separator!r}."
        )
    if quote is not None and quote not in _QUOTES:
        raise TableError(t"{Parameter('quote')} takes double, single or none, not {quote!r}.")
    lines = [line for line in re.split("[\r\n]", sample) if line.strip()]
    candidates = [separator] if separator else _list_candidate_separators(lines[:12], expect)
    # The start of each line is enough, and keeps thousands of columns quick.
    uncommented = list(dropwhile(lambda line: line.startswith("#"), lines)) or lines
    text = re.sub(" +", " ", "\n".join(line[:2000] for line in uncommented))
    apostrophes = '"' not in text and re.search(r"(?<!\w)'.*'(?!\w)", text)
    escapes = re.search(r"""\\["',;|\t]""", text)
    delimiter, escape = candidates[0], ""
    if len(candidates) > 1 or apostrophes or escapes:
        from clevercsv import Detector  # Slow to import, and most files are unambiguous.

        text = text if apostrophes or escapes else "\n".join(text.split("\n")[:60])
        if detected := Detector().detect(text, candidates, method="consistency"):
            delimiter = detected.delimiter or delimiter
            escape = "\\" if escapes and detected.escapechar == "\\" else ""
            quote = quote or ("single" if apostrophes and detected.quotechar == "'" else None)
    return Dialect(delimiter, _QUOTES[quote or "double"], escape, has_multiline_cells=bool(escape))


def _list_candidate_separators(lines: list[str], expect: Names) -> list[str]:
    """Return the separators that split a line into the names `expect`, or else all that occur."""
    expected_names = [name for name in expect if not is_number_or_date(name)]
    occurring = [
        separator
        for separator in _SEPARATORS
        if separator == "," or any(separator in line for line in lines)
    ]
    unquoted = [line.replace('"', "") for line in lines] if expected_names else []
    matching = [
        separator
        for separator in occurring
        if any(
            contains_most_names(line.split(separator), expected_names)
            for line in unquoted
            if separator in line
        )
    ]
    if (
        not matching
        and unquoted
        and compute_name_key(unquoted[0]) in map(compute_name_key, expected_names)
    ):
        return [_NO_SEPARATOR]  # A table of one column, where 1,5 is a number.
    return matching or occurring


def _has_valid_quotes(text: str, dialect: Dialect) -> bool:
    """Whether Arrow will read each quoted cell as it is written."""
    if not dialect.quote or dialect.quote not in text:
        return True
    return bool(
        match_pattern(
            pa.array([text], "large_string"), dialect.build_pattern(_VALID_QUOTING_TEMPLATE)
        )[0]
    )


def _remove_padding(text: str, dialect: Dialect) -> str:
    """Remove the padding between cells that Arrow cannot skip. Quoted cells are unchanged."""
    if (
        dialect.separator == " "
        and match_pattern(pa.array([text], "large_string"), _SPACE_ALIGNED_TEXT)[0]
    ):
        gaps = r"((?<!\S){quoted})|(?<![^\r\n])[ \t]++|[ \t]++(?![^\r\n])|(?P<gap>[ \t]{{2,}}+|\t)"
        pattern = dialect.build_pattern(r"(?a)(?=[ \t{quote}])(?:" + gaps + ")")
        return re.sub(pattern, lambda match: match[1] or " " * bool(match["gap"]), text)
    if not dialect.quote or not any(blank + dialect.quote in text for blank in " \t"):
        return text
    return re.sub(dialect.build_pattern("{start}{blank}*({quoted})"), lambda match: match[1], text)


def _find_unclosed_quotes(text: str, dialect: Dialect) -> dict[int, str]:
    """Return an error message, by line, for each cell that opens a quote and does not end with one.

    Arrow would alter such a cell. Raises TableError at once if the quote affects later lines.
    """
    errors: dict[int, str] = {}
    line_ends = [end.start() for end in re.finditer(_LINE_BREAK, text)]
    remedy = t"Close it, or if quotes are only text, pass {Parameter('quote', 'none')}."
    for cell in re.finditer(
        dialect.build_pattern("{start}{blank}*(?:(?>{quoted})({rest})|{quote})"), text
    ):
        if cell[1] is None or cell[1].strip():
            line = bisect(line_ends, cell.start()) + 1
            errors[line] = Message(
                t"Line {line} opens a quote that does not end its cell. {remedy}"
            )
            if cell[1] is None or re.search(_LINE_BREAK, cell[0]):  # No later line can be trusted.
                raise TableError(errors[line])
    return errors


def _split_records(text: str, dialect: Dialect, width: int) -> Grid:
    """Return every record, truncated or padded to `width`, with record numbers as its `lines`."""
    irregular: dict[int, dict[int, str]] = defaultdict(dict)

    def defer_record(record: Any) -> str:
        irregular[record.actual_columns][record.number] = record.text
        return "skip"

    try:
        parts = [_parse_with_arrow(text, dialect, width)]
    except pa.ArrowInvalid:
        parts = [_parse_with_arrow(text, dialect, width, defer_record)]
    irregular_numbers = np.array(
        [number for records in irregular.values() for number in records], dtype=int
    )
    regular_numbers = np.delete(
        np.arange(len(parts[0]) + len(irregular_numbers)) + 1, irregular_numbers - 1
    )
    field_counts = [np.full(len(regular_numbers), width)]
    for field_count, records in irregular.items():
        part = _parse_with_arrow(
            "\n".join([*records.values(), ""]), dialect, field_count, defer_record
        )
        # Separators may trail after the last cell.
        blank = pa.array([""] * len(part), "large_string")
        surplus = pc.binary_join_element_wise(*part.columns[width:], blank, blank)
        field_counts.append(
            np.where(match_pattern(surplus, r"\s*"), min(field_count, width), field_count)
        )
        columns = part.columns[:width] + [blank] * (width - field_count)
        parts.append(pa.table(columns, names=parts[0].column_names))
    return Grid(
        pa.concat_tables(parts),
        np.append(regular_numbers, irregular_numbers),
        np.concatenate(field_counts),
    )


def _parse_with_arrow(
    text: str, dialect: Dialect, width: int, on_irregular_record: Any = None
) -> pa.Table:
    """Parse `text` into `width` string columns; other widths go to `on_irregular_record`."""
    names = [str(position) for position in range(width)]
    (separator, quote, escape, has_multiline_cells) = dialect
    data = pa.array([text if text[3:4] else text + "\n"], "large_string").buffers()[-1]
    # Arrow numbers irregular records only on one thread, and a record has to fit in a block.
    block_size = min(len(data) + 9, 2**30) if on_irregular_record else max(2**20, 2**12 * width)
    read_options = csv.ReadOptions(
        column_names=names, use_threads=not on_irregular_record, block_size=block_size
    )
    parse_options = csv.ParseOptions(
        ignore_empty_lines=False, invalid_row_handler=on_irregular_record
    )
    parse_options.newlines_in_values = has_multiline_cells
    parse_options.delimiter = separator
    parse_options.quote_char = quote or False
    parse_options.escape_char = escape or False
    convert_options = csv.ConvertOptions(check_utf8=False, null_values=["N"])
    convert_options.column_types = dict.fromkeys(names, pa.large_string())
    # MySQL's \N loses its backslash to the escape rule.
    if has_nulls := bool(escape) and not re.search(
        dialect.build_pattern(r"{start}N(?![^{mark}\r\n])"), text
    ):
        convert_options.strings_can_be_null = True
        convert_options.quoted_strings_can_be_null = False
    cells = csv.read_csv(data, read_options, parse_options, convert_options)
    return (
        pa.table([column.fill_null("\\N") for column in cells], names=names) if has_nulls else cells
    )


def _assign_line_numbers(grid: Grid, text: str, dialect: Dialect, is_quote_explicit: bool) -> None:
    """Convert `grid.lines`, in place, from record numbers to lines, given multiline cells.

    Unless `is_quote_explicit`, raises TableError if most lines within cells look like rows.
    """
    order = np.argsort(grid.lines)
    break_counts = np.sum(
        [pc.count_substring_regex(column, _LINE_BREAK) for column in grid.cells], axis=0
    )[order]
    grid.lines[order] += np.cumsum(break_counts) - break_counts
    lines = re.split(_LINE_BREAK, text)
    spans = np.column_stack([grid.lines[order], break_counts])[break_counts > 0]
    separator_counts = [
        {line.count(dialect.separator) for line in lines[first_line - 1 : first_line + n] if line}
        for first_line, n in spans
    ]
    row_like_spans = spans[
        [counts == {grid.cells.num_columns - 1} != {0} for counts in separator_counts]
    ]
    # Among many cells of several lines, a few will look like rows by chance.
    if not is_quote_explicit and 2 * row_like_spans[:, 1].sum() > spans[:, 1].sum():
        raise TableError(
            t"Line {row_like_spans[0, 0]} opens a quote that runs over lines that look like "
            t"rows. If they are rows, pass {Parameter('quote', 'none')}; "
            t"if they are one cell, pass {Parameter('quote', 'double')}."
        )

"""CSV output that is safe from formula injection in spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA_PREFIX = re.compile(r"\s*[-+=@－＋＝＠]|[\t\r]")
_SIGNED_LITERAL = re.compile(r"[-+]+|[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?")


def escape_formulas(values: Iterable[object]) -> list[str]:
    """Return `values` as text, with an apostrophe before any that a spreadsheet would evaluate.

    Signed numbers and bare signs are unchanged.
    """
    cells = [str(value) for value in values]
    unsafe = {
        cell
        for cell in set(cells)
        if _FORMULA_PREFIX.match(cell) and not _SIGNED_LITERAL.fullmatch(cell)
    }
    return [f"'{cell}" if cell in unsafe else cell for cell in cells]


def format_csv(header: Iterable[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text. `header` is escaped here; text in `rows` needs `escape_formulas` first."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(escape_formulas(header))
    writer.writerows(rows)
    return text.getvalue()

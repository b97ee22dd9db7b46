"""How large a table may be. docs/tables.md lists the same figures."""

from pleatnet.errors import TableError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_NUMBERS = 1_000_000_000


def check_limit(count: int, limit: int, unit: str, remedy: str) -> None:
    """Raise TableError, ending in `remedy`, if the `count` of `unit` ("rows") exceeds `limit`."""
    if count > limit:
        raise TableError(f"The table has more than {limit:,} {unit}, which is the limit. {remedy}")


def check_shape(n_rows: int, n_columns: int) -> None:
    """Raise TableError if a table has too many rows or columns."""
    check_limit(n_rows, MAX_ROWS, "rows", "Use a sample of them.")
    check_limit(n_columns, MAX_COLUMNS, "columns", "Save a copy with fewer.")

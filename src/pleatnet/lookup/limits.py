"""How large a lookup table may be. docs/lookup-tables.md lists the same figures."""

from pleatnet.errors import TableError

MAX_AXES = 64
MAX_LABELS = 4096
MAX_ENTRIES = 2**27
MAX_ARCHIVE_BYTES = 2**31  # Of the arrays in an .npz file, which cannot be mapped to memory.
MIN_INPUT, MAX_INPUT = -(2**31), 2**31 - 1


def check_axis_count(axis_count: int) -> None:
    """Raise TableError unless a table may have `axis_count` axes."""
    if not 1 <= axis_count <= MAX_AXES:
        raise TableError(f"The table has {axis_count:,} axes, and must have 1 to {MAX_AXES}.")


def check_entry_count(count: int, unit: str = "entries") -> None:
    """Raise TableError if `count` entries, or cells of an array, exceed the limit."""
    if count > MAX_ENTRIES:
        raise TableError(
            f"The table has more than {MAX_ENTRIES:,} {unit}, which is the limit. "
            "Split it along an axis, and compress each part."
        )


def check_label_count(label_count: int) -> None:
    """Raise TableError if `label_count` exceeds the limit."""
    if label_count > MAX_LABELS:
        raise TableError(
            f"The table has more than {MAX_LABELS:,} labels, which is the limit. "
            "Merge labels, or compress each output on its own."
        )

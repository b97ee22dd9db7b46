"""Parameters that take one value per column, keyed by column name."""

from collections.abc import Mapping
from typing import Any

from pleatnet.errors import PleatnetError, format_list
from pleatnet.messages import Parameter


def to_named_dict(value: Any) -> dict[str, Any] | None:
    """Convert a non-empty dict or pandas Series with string keys to a dict; else return None."""
    named = dict(value) if hasattr(value, "keys") else {}
    return named if named and all(isinstance(key, str) for key in named) else None


def order_by_columns(
    value: Any,
    names: list[str] | None,
    parameter: str,
    unnamed_remedy: str = "Pass an array with one value for each.",
) -> Any:
    """Return values keyed by column name as a list in the order of `names`, with 0 for the others.

    Any other `value` is returned unchanged, as is a Series if `names` is None or empty. An unknown
    name raises PleatnetError, whose message refers to `value` as `parameter`, and ends with
    `unnamed_remedy` if there are no `names`.
    """
    named = to_named_dict(value)
    if named is None or not (names or isinstance(value, Mapping)):
        return value
    if unknown_names := [repr(key) for key in named if key not in (names or [])]:
        available = (
            f"its columns are {format_list(names)}."
            if names
            else f"its columns have no names. {unnamed_remedy}"
        )
        raise PleatnetError(
            t"{Parameter(parameter)} names {format_list(unknown_names)}, which X lacks: {available}"
        )
    return [named.get(column, 0) for column in names or []]

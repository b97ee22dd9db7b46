"""Column names: normalising them, making them unique, and finding a column by name or position."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from pleatnet.errors import TableError, format_list

Names = Collection[str]


def normalize_text(text: str) -> str:
    """Return `text` with composed accents, single spaces inside and no padding."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def make_unique_names(header: Iterable[object]) -> list[str]:
    """Return normalised names, with unnamed columns named by position and repeats numbered."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for position, cell in enumerate(header, 1):
        name = stem = normalize_text(str(cell)) or f"column {position}"
        while name in names:
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem} ({repeats[stem]})"
        names[name] = None
    return list(names)


def compute_name_key(name: str) -> str:
    """Return the key that spellings such as `Body Mass`, `body_mass` and `BodyMass` share."""
    return re.sub(
        r"[\s_\ufeff]+|(?<=\w)-(?=[^\W\d])", "", unicodedata.normalize("NFKC", name).casefold()
    )


def match_names(expected: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return the index in `names` of each `expected` name: by spelling, by unique key, or None."""
    index_by_name = {name: index for index, name in enumerate(names)}
    indices_by_key: dict[str, list[int]] = {}
    for name in index_by_name.keys() - set(expected):
        indices_by_key.setdefault(compute_name_key(name), []).append(index_by_name[name])
    index_by_key = {key: indices[0] for key, indices in indices_by_key.items() if len(indices) == 1}
    return [
        index_by_name[name] if name in index_by_name else index_by_key.get(compute_name_key(name))
        for name in expected
    ]


def contains_most_names(cells: Iterable[object], expected: Iterable[str]) -> bool:
    """Return whether more than half of the `expected` names are among `cells`, compared by key."""
    keys = {compute_name_key(name) for name in expected}
    return 2 * len(keys & {compute_name_key(str(cell)) for cell in cells}) > len(keys)


def suggest_names(
    unknown_name: str, names: Names, among: Names | None = None, kind: str = "column"
) -> str:
    """Return a sentence with the names closest to `unknown_name`, or else a list of `names`.

    Close names are sought in `among`, which defaults to `names`. `kind` is "column" or "sheet".
    """
    by_key = {compute_name_key(name): name for name in (names if among is None else among)}
    if nearest := [
        repr(by_key[key]) for key in get_close_matches(compute_name_key(unknown_name), by_key)
    ]:
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Its {kind}s are {format_list([repr(name) for name in names], max_items=12)}."


def find_column(names: Iterable[str], selector: str | int, kind: str = "column") -> str:
    """Return the column or sheet name that `selector` matches, or else the one at that position.

    Positions start at 1, and -1 is the last. Raises TableError if there is no match.
    """
    if np.ndim(selector):
        raise TableError(f"Give one {kind}'s name or position, not a list of values.")
    names, text = list(names), normalize_text(str(selector))
    (index,) = match_names([text], names)
    if index is not None:
        return names[index]
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise TableError(
            f"The table has no {kind} {text!r}. {suggest_names(text, names, kind=kind)}"
        )
    number = int(text)
    if not 1 <= abs(number) <= len(names):
        raise TableError(f"The table has no {kind} {number}: positions are from 1 to {len(names)}.")
    return names[number - 1 if number > 0 else number]

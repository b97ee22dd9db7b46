"""The comment in which a header describes its table for `read_header`.

It holds percent-encoded JSON. That contains no white space, `*`, `/`, `?` or backslash, so users'
text cannot end the comment, and a formatter may wrap its lines anywhere.
"""

import json
import re
from itertools import batched
from typing import Any
from urllib.parse import quote, unquote

_MARKER = "pleatnet-table-metadata:"
_LINE_LENGTH = 96


def format_metadata(record: dict[str, Any]) -> str:
    """Return a C comment that holds `record`."""
    encoded = quote(json.dumps(record, separators=(",", ":")), safe='{}[]":,+=')
    lines = ("".join(line) for line in batched(encoded, _LINE_LENGTH, strict=False))
    return "\n * ".join([f"/* {_MARKER}", *lines]) + "\n */"


def parse_metadata(comment: str) -> Any:
    """Return the record in `comment`, or None if it is another comment.

    Raises ValueError if the record is damaged.
    """
    content = re.sub(r"[\s*/]", "", comment)
    if not content.startswith(_MARKER):
        return None
    return json.loads(unquote(content.removeprefix(_MARKER)))

"""Reading a compressed table back from its C header.

The metadata comment supplies the layout, the axes and the labels, and the C array supplies the
program's bytes. The header is then rendered again from those, and must have the same tokens. So
what `verify` proves about the returned table is true of the code in the file: an edited constant or
function is refused here, and an edited byte of the array is decoded like any other.
"""

import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from pleatnet import __version__
from pleatnet.errors import ModelFileError
from pleatnet.lookup.c.header import PROGRAM_ARRAY_SUFFIX, render_header
from pleatnet.lookup.c.metadata import parse_metadata
from pleatnet.lookup.c.tokens import END_OF_DIRECTIVE, tokenize_source
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.utils.files import StrPath

_INCLUDE_GUARD = re.compile(r"PLEATNET_[0-9A-F]{12}_H")
_CONTEXT_TOKENS = 6
_REMEDY = "Restore the file, or write it again with `pleatnet compress` or `pleatnet export`."


def read_header(path: StrPath) -> CompressedTable:
    """Return the table that the header at `path` implements.

    Comments, but for the metadata, and white space may differ from what `render_header` wrote.
    Raises ModelFileError if the code differs, or the file is damaged or is no table's header.
    """
    tokens, comments = tokenize_source(Path(path).read_text("utf-8-sig", errors="replace"))
    try:
        metadata = _find_metadata(comments, path)
        name, record, version = metadata["name"], metadata["table"], metadata["version"]
        has_array = "data" not in record
        data = _parse_array(tokens, f"{name}_{PROGRAM_ARRAY_SUFFIX}", path) if has_array else None
        compressed = CompressedTable.from_dict(record, data)
        expected_tokens = tokenize_source(render_header(compressed, name)[0]).tokens
    except ModelFileError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"The metadata comment of {path} is damaged ({type(error).__name__}: {error}). "
            f"{_REMEDY}"
        ) from error

    # The guard is a digest of the original text, which an edited array no longer has.
    guard = next(filter(_INCLUDE_GUARD.fullmatch, tokens), None)
    if guard:
        expected_guards = set(filter(_INCLUDE_GUARD.fullmatch, set(expected_tokens)))
        expected_tokens = [guard if t in expected_guards else t for t in expected_tokens]
    if tokens != expected_tokens:
        difference = _describe_difference(tokens, expected_tokens)
        if version != __version__:
            raise ModelFileError(
                f"{path} was written by pleatnet {version}, and {__version__} writes other code: "
                f"{difference}. Verify it with that version, or export it again with this one."
            )
        raise ModelFileError(
            f"The code of {path} was changed, so the proof does not cover it: {difference}. "
            f"{_REMEDY}"
        )
    return compressed


def _find_metadata(comments: list[str], path: StrPath) -> Any:
    for comment in comments:
        if (metadata := parse_metadata(comment)) is not None:
            return metadata
    raise ModelFileError(
        f"{path} has no table metadata, which is the last comment in a header from `pleatnet "
        "compress` 0.4.0 or later. If the file was cut short or lost its comments, restore it. "
        "For an earlier header, or a classifier's, give the saved model instead."
    )


def _parse_array(tokens: list[str], array_name: str, path: StrPath) -> bytes:
    """Return the bytes in the initializer of `array_name`, and those of its AVR chunks."""
    name_pattern = re.compile(rf"{re.escape(array_name)}(_chunk_\d+)?")
    literals = list[str]()
    for index, token in enumerate(tokens):
        # A declaration's tokens are: name [ length ] PLEATNET_STORAGE = {
        if token == "PLEATNET_STORAGE" and name_pattern.fullmatch(tokens[index - 4]):
            literals += _read_initializer(tokens, index + 3)
    if not literals:
        raise ModelFileError(f"{path} lacks the array {array_name}. {_REMEDY}")
    for literal in dict.fromkeys(literals):
        if not re.fullmatch(r"\d{1,3}", literal) or int(literal) > 255:
            raise ModelFileError(
                f"The array {array_name} in {path} holds {literal}, which is not a decimal number "
                f"from 0 to 255. {_REMEDY}"
            )
    return bytes(map(int, literals))


def _read_initializer(tokens: list[str], start: int) -> list[str]:
    """Return the literals from `start` to the next brace or directive, after any `#endif`."""
    if tokens[start : start + 3] == ["#", "endif", END_OF_DIRECTIVE]:
        start += 3
    end = next((i for i in range(start, len(tokens)) if tokens[i] in ("}", "#")), len(tokens))
    return [token for token in tokens[start:end] if token != ","]


def _describe_difference(tokens: list[str], expected_tokens: list[str]) -> str:
    """Return a clause that quotes both token lists around their first difference."""
    pairs = zip(tokens, expected_tokens, strict=False)
    index = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    window = slice(max(index - _CONTEXT_TOKENS, 0), index + _CONTEXT_TOKENS)
    actual, expected = (
        " ".join(" ".join(part[window]).split()) for part in (tokens, expected_tokens)
    )
    return f"it has {actual!r} in place of {expected!r}"

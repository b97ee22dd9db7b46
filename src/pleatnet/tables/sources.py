"""Reading a table's bytes from a file or standard input, and decoding them as text."""

import io
import re
import sys
from collections.abc import Callable
from compression import bz2, gzip, lzma, zlib, zstd
from pathlib import Path
from typing import Any

import chardet

from pleatnet.errors import TableError
from pleatnet.messages import Parameter
from pleatnet.tables.cells import emit_table_warning
from pleatnet.tables.code_pages import find_other_code_page
from pleatnet.tables.limits import MAX_BYTES, check_limit
from pleatnet.utils.files import StrPath

_DECOMPRESSORS: dict[str | None, Callable[..., Any]] = {
    "application/gzip": gzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
    "application/zstd": zstd.open,
}
_MARKUP = re.compile(r"(?i)\W{0,9}<(\?xml|!doctype|html|table)\b")
# One legacy code page only: among many, the guess changes from one file of a set to the next.
_ENCODINGS = ["ascii", "cp1252", "utf-8", "utf-8-sig"]
_ENCODINGS += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_SIZE_REMEDY = "Use a sample of its rows."
_FORMAT_REMEDY = "Save the table as CSV or Parquet."


def read_bytes(source: StrPath) -> bytes:
    """Return the decompressed content of the file `source`, or of standard input for `-`."""
    if str(source) == "-":
        raw = _read_stream(sys.stdin.buffer)
    else:
        check_limit(Path(source).stat().st_size, MAX_BYTES, "bytes", _SIZE_REMEDY)
        with Path(source).open("rb") as file:  # A pipe has no size to check beforehand.
            raw = file.read() if Path(source).is_file() else _read_stream(file)
    if decompressor := _DECOMPRESSORS.get(_detect_mime_type(raw)):
        try:
            return _read_stream(decompressor(io.BytesIO(raw)))
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise TableError(f"The compressed file is damaged ({error}).") from None
    return raw


def _detect_mime_type(content: bytes) -> str | None:
    return chardet.detect(content[:4096], include_encodings=_ENCODINGS)["mime_type"]


def _read_stream(stream: Any) -> bytes:
    """Read `stream` to its end, raising TableError as soon as it exceeds `MAX_BYTES`."""
    content = io.BytesIO()
    while block := stream.read(2**24):
        content.write(block)
        check_limit(content.tell(), MAX_BYTES, "bytes", _SIZE_REMEDY)
    return content.getvalue()


def decode_text(raw: bytes, encoding: str | None) -> str:
    """Decode `raw` with `encoding`, or if that is None, with the one that chardet detects.

    Raises TableError for binary data, markup, and text that appears to be in another code page.
    """
    detected: Any = {"encoding": encoding}
    if not encoding:  # Scan it all: the only character that is not ASCII may come last.
        detected = chardet.detect(raw, max_bytes=sys.maxsize, include_encodings=_ENCODINGS)
    try:
        text = raw.decode(str(detected["encoding"]))
    except LookupError, UnicodeError:
        description = (
            f"not in the encoding {encoding!r}" if encoding else "neither Unicode nor Windows-1252"
        )
        description = (
            description if detected["encoding"] else f"binary data ({detected['mime_type']})"
        )
        remedy = t"If it is text, name its encoding, as in {Parameter('encoding', 'cp1250')}."
        raise TableError(t"It is {description}. {remedy} {_FORMAT_REMEDY}") from None
    if not encoding and detected["encoding"] == "Windows-1252":
        if code_page := find_other_code_page(raw):
            raise TableError(
                t"It is not UTF-8, and is probably {code_page} rather than Windows-1252. Pass "
                t"{Parameter('encoding', code_page)} or its true encoding, or save it as UTF-8."
            )
        emit_table_warning(
            t"The file is not UTF-8 and was read as Windows-1252. "
            t"If it is not, set {Parameter('encoding')}."
        )
    if (nul_index := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul_index) + 1
        raise TableError(
            t"Line {line} holds a NUL byte. Remove it, or name the file's {Parameter('encoding')}. "
            t"If it is a binary file, save the table as CSV or Parquet."
        )
    if _MARKUP.match(text):
        raise TableError(f"It is XML or HTML, which pleatnet does not read. {_FORMAT_REMEDY}")
    return text

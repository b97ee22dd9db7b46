"""The files of a controller, on disk or in a ZIP archive, as UTF-8 with LF line endings."""

import codecs
import zipfile
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from pleatnet.errors import TableError

MAX_FILE_BYTES = 2**29  # Uncompressed. Parsing takes several times as much memory.
MAX_ARCHIVE_MEMBERS = 1_000

_PREFIX_BYTES = 2**14
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
# zipfile raises RuntimeError for encryption and for an unknown compression method.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class Source:
    """A file on disk, or a member of `archive`."""

    path: str
    archive: zipfile.ZipFile | None = None

    @property
    def name(self) -> str:
        return PurePath(self.path).name

    @cached_property
    def prefix(self) -> bytes:
        """The first bytes, from which the format is detected."""
        return _normalize_text(self._read_raw(_PREFIX_BYTES))

    def read_content(self) -> bytes:
        """Return the whole file. Raises TableError if it exceeds `MAX_FILE_BYTES`."""
        if self.archive:
            self._check_size(self.archive.getinfo(self.path).file_size)
        else:
            self._check_size(Path(self.path).stat().st_size)
        raw = self._read_raw(MAX_FILE_BYTES + 1)
        self._check_size(len(raw))
        return _normalize_text(raw)

    def read_text(self) -> str:
        """Return the whole file, decoded."""
        content = self.read_content()
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            line_number = content.count(b"\n", 0, error.start) + 1
            raise self.create_error(line_number, "the text is not valid UTF-8") from None

    def find_siblings(self, *suffixes: str) -> list[Source]:
        """Return the files in this file's directory whose names are its stem and a suffix."""
        last_suffix = PurePath(self.path).suffix
        compression_suffix = last_suffix if last_suffix.lower() in _DECOMPRESSORS else ""
        uncompressed_path = self.path.removesuffix(compression_suffix)
        stem = uncompressed_path.removesuffix(PurePath(uncompressed_path).suffix)
        paths = [
            stem + suffix + extension
            for suffix in suffixes
            for extension in dict.fromkeys(["", compression_suffix])
        ]
        if self.archive:
            member_names = self.archive.namelist()
            return [Source(path, self.archive) for path in paths if path in member_names]
        return [Source(path) for path in paths if Path(path).is_file()]

    def create_error(
        self, line_number: int, cause: str, remedy: str = "Correct it, or export the file again."
    ) -> TableError:
        """Return the error for the line `line_number`, which counts from 1."""
        return TableError(f"{self.name}, line {line_number}: {cause}. {remedy}")

    def _read_raw(self, max_bytes: int) -> bytes:
        if self.archive:
            with _translate_archive_errors(), self.archive.open(self.path) as member:
                return member.read(max_bytes)
        with Path(self.path).open("rb") as file:
            if decompressor := _DECOMPRESSORS.get(PurePath(self.path).suffix.lower()):
                with _translate_archive_errors(), decompressor(file) as stream:
                    return stream.read(max_bytes)
            return file.read(max_bytes)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > MAX_FILE_BYTES:
            raise TableError(
                f"{self.name} has more than {MAX_FILE_BYTES:,} bytes uncompressed, which is the "
                "limit for a controller file. Convert it to arrays for `LookupTable.from_allowed`."
            )


@contextmanager
def open_sources(path: Path) -> Iterator[list[Source]]:
    """Yield the members of `path` if it is a `.zip` archive, and otherwise the file itself."""
    if not path.is_file():  # Reading the prefix of a pipe would consume it.
        yield []
    elif path.suffix.lower() != ".zip":
        yield [Source(str(path))]
    else:
        with path.open("rb") as file:
            with _translate_archive_errors():
                archive = zipfile.ZipFile(file)
            yield list_members(archive)


def list_members(archive: zipfile.ZipFile) -> list[Source]:
    """Return the files in `archive`."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if len(names) > MAX_ARCHIVE_MEMBERS:
        raise TableError(
            f"The archive has more than {MAX_ARCHIVE_MEMBERS:,} files, which is the limit. "
            "Extract the controller."
        )
    return [Source(name, archive) for name in names]


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        raise TableError(
            f"The compressed file is damaged or encrypted ({error}). Copy it again, or extract it."
        ) from None


def _normalize_text(raw: bytes) -> bytes:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raw = raw.decode("utf-16", errors="replace").encode()
    return raw.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")

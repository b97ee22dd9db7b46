"""Atomic writes of one or several files: a failure leaves every old file in place."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

StrPath = str | os.PathLike[str]
_MAX_SYMLINK_DEPTH = 40
_pending_writes: ContextVar[dict[Path, bytes]] = ContextVar("pending_writes")


def write_atomically(path: StrPath, content: bytes | str) -> None:
    """Replace `path` with `content` (text as UTF-8), now or when the `write_transaction` ends.

    Symlinks are followed and permissions kept. A pipe, device or descriptor is written in place.
    """
    writes = {Path(path): content.encode() if isinstance(content, str) else content}
    if (pending := _pending_writes.get(None)) is None:
        _commit_writes(writes)
    else:
        pending.update(writes)


@contextmanager
def write_transaction() -> Iterator[None]:
    """Defer the block's calls to `write_atomically`, then replace all of their files or none."""
    pending: dict[Path, bytes] = {}
    with _pending_writes.set(pending):
        yield
    _commit_writes(pending)


def check_writable(path: StrPath) -> None:
    """Raise the OSError that creating a file in the directory of `path` would raise."""
    if _find_stream(Path(path)) is None:
        tempfile.TemporaryFile(dir=Path(path).resolve().parent).close()


def _commit_writes(writes: dict[Path, bytes]) -> None:
    """Write temporary files, then streams, and rename last. A failed rename undoes the others."""
    streams = {path: stream for path in writes if (stream := _find_stream(path)) is not None}
    targets = {path: path.resolve() for path in writes if path not in streams}
    temporary_paths, backup_paths = {}, {}
    with ExitStack() as cleanup, ExitStack() as rollback:
        try:
            for path, target in targets.items():
                temporary_paths[path] = _write_temporary_file(target, writes[path], cleanup)
                if len(targets) > 1 and target.exists():
                    backup_paths[path] = _write_temporary_file(target, target.read_bytes(), cleanup)
            for path, stream in streams.items():
                with open(stream, "wb", closefd=stream is path) as file:
                    file.write(writes[path])
            for path, target in targets.items():
                temporary_paths[path].replace(target)
                if path in backup_paths:
                    rollback.callback(backup_paths[path].replace, target)
                elif len(targets) > 1:
                    rollback.callback(target.unlink)
        except OSError as error:  # Name the caller's path, not a temporary one.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        rollback.pop_all()


def _write_temporary_file(target: Path, content: bytes, cleanup: ExitStack) -> Path:
    """Return a new file beside `target`, with its permissions. `cleanup` deletes the file."""
    # `tempfile` would ignore the umask and create the file with mode 0o600.
    temporary_path = target.with_name(f".pleatnet-{secrets.token_hex(4)}.tmp")
    with temporary_path.open("xb") as file:
        cleanup.callback(temporary_path.unlink, missing_ok=True)
        if target.exists():
            shutil.copymode(target, temporary_path)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return temporary_path


def _find_stream(path: Path) -> int | Path | None:
    """Return the descriptor that `path` names, `path` for a pipe or device, or None for a file."""
    link = path
    for _ in range(_MAX_SYMLINK_DEPTH):  # Reopening /dev/stdout would lose a shell's `>>`.
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return path if path.exists() and not path.is_file() else None

"""A write of one or several files replaces all of them or none."""

import errno
import os
from pathlib import Path

import pytest

from pleatnet.utils.files import check_writable, write_atomically, write_transaction

requires_posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links and pipes")


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def write_files(*paths):
    with write_transaction():
        for path in paths:
            write_atomically(path, "new")


def test_transaction_replaces_every_file_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "a").write_text("old")
    write_files(tmp_path / "a", tmp_path / "b")
    assert read_directory(tmp_path) == {"a": "new", "b": "new"}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("function_name", ["fsync", "replace"])
@pytest.mark.parametrize("failing_call", [1, 2, 3])
def test_failure_at_any_step_keeps_every_old_file(
    error, function_name, failing_call, tmp_path, monkeypatch
):
    for name in "ac":
        (tmp_path / name).write_text(f"old {name}")
    original_function, calls = getattr(os, function_name), []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise error
        return original_function(*arguments)

    monkeypatch.setattr(os, function_name, fail_once)
    with pytest.raises(type(error)):
        write_files(*(tmp_path / name for name in "abc"))
    assert read_directory(tmp_path) == {"a": "old a", "c": "old c"}


def test_exception_in_a_transaction_discards_its_writes(tmp_path):
    def write_then_fail():
        with write_transaction():
            write_atomically(tmp_path / "a", "new")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        write_then_fail()
    write_atomically(tmp_path / "b", "new")
    assert read_directory(tmp_path) == {"b": "new"}


def test_error_names_the_requested_path(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        write_files(tmp_path / "a", tmp_path / "absent" / "b")
    assert Path(raised.value.filename) == tmp_path / "absent" / "b"
    assert read_directory(tmp_path) == {}


def test_check_writable_creates_nothing_and_rejects_a_missing_directory(tmp_path):
    check_writable(tmp_path / "a")
    assert read_directory(tmp_path) == {}
    with pytest.raises(FileNotFoundError):
        check_writable(tmp_path / "absent" / "a")


@requires_posix
def test_symlink_and_permissions_are_kept(tmp_path):
    target, link, reference = (tmp_path / name for name in ("target", "link", "reference"))
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to("target")
    reference.touch()
    write_files(link, tmp_path / "created")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert (tmp_path / "created").stat().st_mode == reference.stat().st_mode


@requires_posix
def test_named_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_files(pipe, tmp_path / "file")
        assert reader.read() == b"new"
    assert pipe.is_fifo()

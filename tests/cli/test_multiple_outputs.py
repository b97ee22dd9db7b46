"""A command that writes several files replaces all of them or none."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest


def fail_on_content(monkeypatch, prefix):
    """Simulate a full disk for the output whose content starts with `prefix`."""

    def flush_or_fail(_descriptor):
        if any(path.read_bytes().startswith(prefix) for path in Path().glob(".pleatnet-*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", flush_or_fail)


def assert_old_files_unchanged(run, arguments, output_paths):
    for path in output_paths:
        path.write_bytes(b"old")
    paths_before = set(Path().iterdir())
    result = run(*arguments)
    assert (result.code, "no existing file was replaced" in result.err) == (2, True)
    assert [path.read_bytes() for path in output_paths] == [b"old"] * len(output_paths)
    assert set(Path().iterdir()) == paths_before


@pytest.mark.parametrize("failing_content", [b'{"format"', b"/* The self-test"])
def test_compress_keeps_all_old_files_if_one_cannot_be_written(run, monkeypatch, failing_content):
    np.save("table.npy", np.add.outer(np.arange(6), np.arange(6)) // 6)
    fail_on_content(monkeypatch, failing_content)
    arguments = ["compress", "table.npy", "-o", "table.h", "--save", "table.model"]
    arguments += ["--self-test", "test.c", "--effort", 0, "--n-jobs", 1]
    assert_old_files_unchanged(run, arguments, [*map(Path, ["table.h", "table.model", "test.c"])])


def test_audit_keeps_the_old_doubts_if_a_figure_cannot_be_written(run, noisy_csv, monkeypatch):
    pytest.importorskip("matplotlib")
    fail_on_content(monkeypatch, b"\x89PNG")
    arguments = ["audit", noisy_csv, "-t", "label", "--doubts", "doubts.csv", "--figures", "."]
    assert_old_files_unchanged(run, arguments, [Path("doubts.csv"), Path("finding-1.png")])

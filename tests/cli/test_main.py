"""The entry point: help, version, and the reporting of errors."""

import logging
import os
import re
import sys

import pytest

import pleatnet
from pleatnet.cli.failures import report_failures

SLOW_IMPORTS = {"numpy", "pandas", "pyarrow", "sklearn", "scipy", "numba", "matplotlib"}


def test_help_lists_commands_without_slow_imports(run_in_subprocess):
    setup = "import atexit, sys\natexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = run_in_subprocess(setup, "--help")
    assert result.code == 0
    assert {"demo", "fit", "predict", "verify", "explore", "audit", "export"} <= set(
        result.out.split()
    )
    assert "typer" in result.err.split()
    assert SLOW_IMPORTS.isdisjoint(result.err.split())


def test_version_option_prints_version(run):
    assert run("--version") == (0, f"pleatnet {pleatnet.__version__}\n", "")


def test_missing_file_gives_one_line_error(run):
    assert run("verify", "absent.json", "t.csv") == (
        2,
        "",
        "Error: absent.json: No such file or directory.\n",
    )


def test_missing_extra_error_includes_install_command(run_fit, noisy_csv, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run_fit(noisy_csv, "--scheduler", "unused")
    assert result.code == 2
    assert re.search(r"(pip install|run.py setup) .*dask", result.err)


def test_memory_error_is_reported_without_traceback(capsys):
    with pytest.raises(SystemExit, match="2"), report_failures():
        raise MemoryError
    assert "not enough memory" in capsys.readouterr().err


def test_the_compile_notice_reaches_standard_error(capsys):
    with report_failures():
        logging.getLogger("pleatnet.compile").warning("compiling")
    assert capsys.readouterr() == ("", "compiling\n")


def test_broken_pipe_exits_without_message(run_in_subprocess):
    reader, writer = os.pipe()
    os.close(reader)
    result = run_in_subprocess("", "--version", stdout=writer)
    os.close(writer)
    assert result.code != 0
    assert result.err == ""

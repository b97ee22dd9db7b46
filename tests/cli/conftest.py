import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from pleatnet.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Result(exit_info.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def run_fit(run):
    """Fit model.json at effort 0 to a table, given as a path or as CSV text."""

    def run_fit(table, *options):
        if isinstance(table, str):
            Path("table.csv").write_text(table, encoding="utf-8")
            table = "table.csv"
        return run("fit", table, "--target", "label", "-o", "model.json", "--effort", 0, *options)

    return run_fit


@pytest.fixture
def run_in_subprocess(tmp_path):
    """Run the command line in a subprocess, after the Python code `setup`."""

    def run_in_subprocess(setup, *arguments, **options):
        code = f"{setup}\nfrom pleatnet.cli import main\nmain()"
        command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.run(command, cwd=tmp_path, text=True, timeout=600, **options)
        return Result(process.returncode, process.stdout, process.stderr)

    return run_in_subprocess


@pytest.fixture(scope="session")
def noisy_csv(tmp_path_factory):
    """The path of a CSV of 120 rows, labelled by the sign of a + b plus noise."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    frame["label"] = np.where(frame.a + frame.b + rng.normal(size=120) > 0, "yes", "no")
    path = tmp_path_factory.mktemp("tables") / "noisy.csv"
    frame.to_csv(path, index=False)
    return path

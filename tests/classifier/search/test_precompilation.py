"""The subprocess that compiles the search's kernels during a first fit."""

import os
import subprocess
import sys
from unittest.mock import MagicMock

import pytest

from pleatnet import PleatClassifier
from pleatnet.classifier.search import precompilation
from pleatnet.classifier.search.precompilation import precompile_kernels

FIT_SCRIPT = """
import os, numpy as np
from pleatnet import PleatClassifier
from pleatnet.classifier.search import anneal, precompilation
from pleatnet.training.backprop import run_adam_steps

os.process_cpu_count = lambda: 2
rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
clf = PleatClassifier(effort=0.1).fit(X, X[:, 0] + rng.normal(size=150) > 0)
for kernel in (anneal._run_annealing_loop, run_adam_steps):
    assert kernel.stats.cache_hits and not kernel.stats.cache_misses
print(precompilation._child_process is not None, clf.decision_function(X).tobytes().hex())
"""


@pytest.fixture
def empty_cache_environment(tmp_path):
    return os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}


@pytest.fixture
def popen_mock(monkeypatch):
    """A mock of `Popen`, in a process that seems to have two cores and an empty cache."""
    monkeypatch.setattr(precompilation, "subprocess", MagicMock())
    monkeypatch.setattr(precompilation, "_child_process", None)
    monkeypatch.setattr(precompilation, "is_cache_file_missing", lambda *_: True)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    return precompilation.subprocess.Popen


def run_python(code, environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=environment, text=True, timeout=600).split()


def test_only_first_fit_starts_subprocess_and_nets_are_equal(empty_cache_environment):
    first_started, first_outputs = run_python(FIT_SCRIPT, empty_cache_environment)
    later_started, later_outputs = run_python(FIT_SCRIPT, empty_cache_environment)
    assert (first_started, later_started) == ("True", "False")
    assert first_outputs == later_outputs


def test_import_loads_no_library_and_starts_no_subprocess(empty_cache_environment):
    code = f"import sys, {precompilation.__name__} as m; print(m._child_process, *sys.modules)"
    child_process, *module_names = run_python(code, empty_cache_environment)
    assert child_process == "None"
    assert {"numpy", "numba"}.isdisjoint(module_names)


def test_subprocess_exits_when_parent_closes_pipe(empty_cache_environment, tmp_path):
    command = [sys.executable, "-m", precompilation.__name__]
    result = subprocess.run(command, input=b"", capture_output=True, env=empty_cache_environment)
    assert (result.returncode, result.stderr) == (1, b"")
    assert not any(tmp_path.rglob("*.nbi"))


def test_nested_context_waits_for_subprocess_and_outer_context_kills_it(popen_mock):
    child_process = popen_mock.return_value.__enter__.return_value
    with precompile_kernels(enabled=True):
        with precompile_kernels(enabled=True) as wait_for_kernels:
            wait_for_kernels()
        child_process.wait.assert_called_once()
        child_process.kill.assert_not_called()
    child_process.kill.assert_called_once()
    popen_mock.assert_called_once()


@pytest.mark.parametrize("options", [{"effort": 0}, {"method": "paper"}, {"projection": [1, 2, 3]}])
def test_fit_without_search_starts_no_subprocess(popen_mock, noisy, options):
    PleatClassifier(**options).fit(*noisy(rows=40))
    popen_mock.assert_not_called()


def test_single_core_starts_no_subprocess(popen_mock, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    with precompile_kernels(enabled=True) as wait_for_kernels:
        wait_for_kernels()
    popen_mock.assert_not_called()

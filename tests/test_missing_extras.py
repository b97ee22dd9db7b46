"""The command that an error gives for installing an extra, and `run.py setup`."""

import runpy
import sys
from pathlib import Path

import pytest

from pleatnet import errors
from pleatnet.errors import MissingExtraError, import_extra


@pytest.mark.parametrize(
    ("has_pip", "file_name", "expected"),
    [
        (True, "pyvenv.cfg", 'run: pip install ".[plot]"'),
        (False, "installed-0123", "run: python3 run.py setup plot"),
        (False, "pyvenv.cfg", f'run: uv pip install --python "{sys.executable}" ".[plot]"'),
    ],
    ids=["pip", "run.py", "uv"],
)
def test_install_command_matches_the_environment(
    has_pip, file_name, expected, monkeypatch, tmp_path
):
    (tmp_path / file_name).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(errors, "find_spec", lambda name: has_pip)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError) as error:
        import_extra("matplotlib", "plot")
    assert str(error.value).endswith(expected)


def test_missing_onnxruntime_on_python_3_15_advises_only_python_3_14(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(MissingExtraError, match=r"with Python 3\.14\.$") as error:
        import_extra("onnxruntime", "onnx")
    assert "pip" not in str(error.value)


def test_setup_installs_the_named_extras(monkeypatch):
    main = runpy.run_path(str(Path(__file__).parents[1] / "run.py"))["main"]
    requirements = []
    monkeypatch.setitem(main.__globals__, "install_project", requirements.append)
    assert main(["setup"]) == main(["setup", "plot", "torch"]) == 0
    with pytest.raises(SystemExit, match=r"no extra 'plots'\. Choose among dask, onnx, plot"):
        main(["setup", "plots"])
    assert requirements == [".[test]", ".[plot,torch]"]

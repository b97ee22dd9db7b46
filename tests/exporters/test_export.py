"""`export`'s refusals, and the command from a table with text and gaps to a running model."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from pleatnet import PleatClassifier, TableEncoder, export, save
from pleatnet.cli import main
from pleatnet.errors import MissingExtraError, PleatnetError


def run_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.pt", {}, "to_torch"),
        ("m.onnx", {"name": "m"}, "Only a C header"),
        ("m.h", {"chain": True}, "Only ONNX"),
        ("m.onnx", {"label": "yes"}, "several classes"),
    ],
)
def test_options_that_do_not_fit_the_format(fitted, name, options, message, tmp_path):
    with pytest.raises(PleatnetError, match=message):
        export(fitted("paper").clf, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_only_a_fitted_model_is_taken(tmp_path):
    with pytest.raises(NotFittedError):
        export(PleatClassifier(), tmp_path / "m.h")
    with pytest.raises(PleatnetError, match="TableEncoder"):
        export(TableEncoder(), tmp_path / "m.h")


def test_missing_extras_get_the_install_command(fitted, monkeypatch, tmp_path):
    clf = fitted("paper").clf
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"(pip install|run.py setup) .*onnx"):
        export(clf, tmp_path / "m.onnx")
    with pytest.raises(MissingExtraError, match=r"(pip install|run.py setup) .*torch"):
        clf.network_.to_torch()
    assert export(clf, tmp_path / "m.h").path.exists()


def test_the_stated_guarantee_counts_the_rows_given_up(fitted, tmp_path):
    text = export(fitted("no_cut").clf, tmp_path / "m.h").path.read_text()
    assert "49 of its 50 training rows" in text.replace("\n * ", " ")


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "=age": np.where(rng.random(60) < 0.2, np.nan, rng.uniform(1, 80, 60).round(1)),
            "home.dest": rng.choice(["東京", "*/", "Oslo"], 60),
            "fare": rng.uniform(5, 500, 60).round(2),
            "label": rng.choice(["007", "lost"], 60),
        }
    )
    monkeypatch.chdir(tmp_path)
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_table_of_text_and_gaps_runs_in_both_exports(table, precision, load_c, capsys, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert (
        run_command(
            "fit", "t.csv", "-t", "label", "-o", "m", "--effort", 0, "--precision", precision
        )
        == 0
    )
    capsys.readouterr()
    for output in ("model.h", "model.onnx"):
        assert run_command("export", "m", "-o", output) == 0
        stdout = capsys.readouterr().out
        assert f"{(tmp_path / output).stat().st_size:,} bytes" in stdout
        assert ("model_predict_row(&row)" in stdout) == (output == "model.h")
        assert ("--precision float32" in stdout) == (precision == "float64")
    for output in ("x.csv", "x.npy"):
        assert run_command("export", "m", "--encode", "t.csv", "-o", output) == 0

    X, written = np.load("x.npy"), pd.read_csv("x.csv", dtype=str).astype(float)
    assert X.dtype == precision
    assert np.array_equal(written, X)
    assert written.columns[0] == "'=age"
    assert np.array(["007", "lost"])[load_c("-O2")(X)].tolist() == table.label.tolist()
    session = onnxruntime.InferenceSession("model.onnx")
    assert session.run(["label"], {"input": X})[0].tolist() == table.label.tolist()

    encodings = json.loads(session.get_modelmeta().custom_metadata_map["encodings"])
    in_tokyo = "1 if 'home.dest' is '東京', else 0"
    assert np.array_equal(X[:, encodings.index(in_tokyo)], table["home.dest"] == "東京")
    assert f"= {encodings.index(in_tokyo)}, /* {in_tokyo}" in (tmp_path / "model.h").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "m.h"], "also an input"),
        (["--encode", "t.csv", "-o", "t.csv"], "also an input"),
        (["--encode", "t.csv", "-o", "out.h"], "only a matrix"),
        (["-o", "out.csv"], "--encode TABLE"),
        (["-o", "out.tflite"], "names no format"),
    ],
)
def test_the_command_refuses_and_writes_nothing(
    fitted, table, arguments, message, capsys, tmp_path
):
    save(fitted("paper").clf, "m.h")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run_command("export", "m.h", *arguments) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("precision", ["float32", "int32"])
def test_layout_comment_directly_precedes_the_arrays(precision, tmp_path):
    clf = PleatClassifier(precision=precision, effort=0).fit([[1], [2], [3]], [0, 1, 0])
    header = export(clf, tmp_path / "m.h").path.read_text()
    assert re.search(r"/\* (These arrays|Weights)[^/]*\*/\nstatic const", header)

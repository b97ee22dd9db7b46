import sys

import numpy as np
import pandas as pd
import pytest
from page_fixtures import read_payload

from pleatnet import PleatClassifier, export, save
from pleatnet.cli import main
from pleatnet.demos import DEMO_NAMES, load_demo


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(arguments))
        output = capsys.readouterr()
        return exit_info.value.code, output.out + output.err

    return run_command


def test_default_demo_runs_without_matplotlib(run_command, monkeypatch, tmp_path, visit):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    code, output = run_command("demo")
    assert code == 0
    assert "150 of 150 training rows" in output
    assert "pleatnet-iris.html" in output
    tab = visit((tmp_path / "pleatnet-iris.html").read_text(encoding="utf-8"))
    depth = int(tab.inner_text(".route[aria-pressed=true] b"))
    assert depth > 0
    assert f"depth {depth}, width 2, size {2 * depth}" in output


@pytest.mark.parametrize("name", DEMO_NAMES)
def test_every_demo_is_listed_and_fits_by_the_papers_method(run_command, name):
    demo = load_demo(name)
    assert np.array_equal(demo.fit("paper").predict(demo.X), demo.y)
    assert name in run_command("demo", "--help")[1]


def test_the_papers_example_2_keeps_the_papers_names_and_axis(run_command, tmp_path):
    assert run_command("demo", "example2", "-o", "page.html")[0] == 0
    payload = read_payload((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert (payload["rowWord"], payload["ids"]) == ("x", [1, 2, 3, 4])
    assert payload["routes"][0]["nets"][0]["head"]["scores"] == [1, -1, -2, 2]


def test_explore_applies_weights_as_verify_does_and_compares_models(run_command, noisy, tmp_path):
    X, y = noisy(90)
    table = pd.DataFrame(X.round(3), columns=[*"abc"]).assign(w=np.arange(90) % 3, y=y)
    table.to_csv("t.csv", index=False)
    fit = "fit", "t.csv", "-t", "y", "--effort", "0", "--weight", "w"
    run_command(*fit, "-o", "one.json")
    run_command(*fit, "-o", "two.json", "--drop", "c", "--precision", "int32")
    assert "60 of 60 rows" in run_command("verify", "one.json", "t.csv")[1]
    assert (
        run_command("explore", "one.json", "t.csv", "--beside", "two.json", "-o", "p.html")[0] == 0
    )
    routes = read_payload((tmp_path / "p.html").read_text(encoding="utf-8"))["routes"]
    proofs = [(route["proof"]["proven"], route["proof"]["precision"]) for route in routes]
    assert proofs == [(60, "float64"), (60, "int32")]


def test_a_patched_file_shows_its_original_and_its_patches(run_command, fitted, tmp_path):
    pytest.importorskip("onnxruntime")
    net, X, _ = fitted("wide")
    export(net, "net.onnx")
    table = pd.DataFrame(X, columns=[*"ab"]).assign(y=net.answers(X) ^ (np.arange(len(X)) < 2))
    table.to_csv("all.csv", index=False)
    table[:2].to_csv("fix.csv", index=False)
    code, output = run_command("patch", "net.onnx", "fix.csv", "-t", "y", "-o", "fixed.onnx")
    assert code == 0, output
    assert run_command("explore", "fixed.onnx", "all.csv", "-o", "p.html")[0] == 0
    original, patched = read_payload((tmp_path / "p.html").read_text(encoding="utf-8"))["routes"]
    assert original["groups"]["wrong"]["rows"] == patched["groups"]["changed"]["rows"] == [0, 1]
    assert all(any(((low < x) & (x < high)).all() for low, high in patched["boxes"]) for x in X[:2])


def test_the_examples_have_the_papers_depths():
    assert [load_demo(name).fit().network_.depth for name in ("example1", "example2")] == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "Choose from iris"),
        (["example1", "--rows", "9"], "fixed rows"),
        (["moons", "--rows", "1"], "from 4 to"),
        (["moons", "--noise", "nan"], "from 0 to"),
        (["moons", "-o", "missing/page.html"], "Cannot write"),
    ],
)
def test_demo_rejects_invalid_arguments(run_command, tmp_path, arguments, message):
    code, output = run_command("demo", *arguments)
    assert code != 0
    assert message in output
    assert not list(tmp_path.iterdir())


def test_explore_names_rows_by_line_and_holds_only_the_nets_columns(run_command, tmp_path, visit):
    frame = pd.DataFrame({"dose": [1.0, 2, 3, 4]})
    y = ["ill", "well", "well", "ill"]
    save(PleatClassifier(effort=0).fit(frame, y), "model.pleat")
    frame.assign(patient=list("ABCD"), state=y).to_csv("trial.csv", index=False)
    assert (
        run_command("explore", "model.pleat", "trial.csv", "-t", "state", "-o", "page.html")[0] == 0
    )
    tab = visit((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert tab.inner_text("h1") == "trial.csv"
    assert tab.evaluate("pleatnet.store.data.ids") == [2, 3, 4, 5]
    assert tab.evaluate("pleatnet.store.data.columns") == ["dose"]

    code, output = run_command("explore", "model.pleat", "trial.csv", "-o", "trial.csv")
    assert code != 0
    assert "also an input" in output

"""The verifier benchmark's known answers, against onnxruntime and Marabou."""

import csv
import json
import os
import re
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from pleatnet import Network, PleatClassifier, save
from pleatnet.cli import app
from pleatnet.errors import PleatnetError
from pleatnet.exporters import write_vnnlib

MODELS = {
    "pleat": {"projection": [1, 0.1, 0]},
    "paired": {"effort": 0, "precision": "float32"},
    "block": {"effort": 0, "max_width": None},
    "bumps": {"effort": 0, "max_width": None, "radius": 0.02},
    "classes": {"effort": 0},
    "classes, one net": {"effort": 0.05, "max_width": None, "precision": "float32"},
    "odd units": {"effort": 0},
    "bare net": None,
}


def make_table(rows=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X[:, 0] + rng.normal(size=rows)


@pytest.fixture(scope="module", params=MODELS)
def benchmark(request, tmp_path_factory):
    X, level = make_table()
    y = np.digitize(level, [-0.7, 0.7]) if "classes" in request.param else level > 0
    X = X * [1e-5, 1, 1e7] if request.param == "odd units" else X
    if options := MODELS[request.param]:
        model = PleatClassifier(**options).fit(X, y)
    else:
        rng = np.random.default_rng(1)
        hidden, output = ((rng.normal(size=(n, m)), np.zeros(n)) for n, m in [(6, 3), (4, 6)])
        model = Network([hidden], output)
    directory = tmp_path_factory.mktemp("benchmark")
    summary = write_vnnlib(model, X[:16], directory)
    answers = list(csv.DictReader((directory / "answers.csv").read_text().splitlines()))
    assert summary.safe + summary.unsafe == len(answers)
    assert min(summary.safe, summary.unsafe) >= 10
    return directory, answers, model, X


def parse_numbers(pattern, path):
    return np.array(re.findall(pattern + r" (-?\d+\.\d+)\)", path.read_text()), float)


def test_the_answers_replay_in_onnxruntime_with_a_wide_margin(benchmark):
    onnxruntime = pytest.importorskip("onnxruntime")
    directory, answers, *_ = benchmark
    listed = list(csv.reader((directory / "instances.csv").read_text().splitlines()))
    assert listed == [[case["onnx"], case["vnnlib"], "60"] for case in answers]
    sessions = {
        net: onnxruntime.InferenceSession(directory / net) for net in {row[0] for row in listed}
    }
    for case in answers:
        path = directory / case["vnnlib"]
        low, high = parse_numbers(r">= X_\d+", path), parse_numbers(r"<= X_\d+", path)
        points = low + (high - low) * np.random.default_rng(0).choice([0, 0.3, 1], (50, 3))
        if case["result"] == "sat":
            points = parse_numbers(r"X_\d+", directory / "witnesses" / f"{path.stem}.txt")[None]
            assert ((low <= points) & (points <= high)).all()
        output = sessions[case["onnx"]].run(None, {"input": points.astype(np.float32)})[0]
        if competitors := re.findall(r">= Y_(\d+) Y_(\d+)", path.read_text()):
            assert len(competitors) == output.shape[1] - 1
            violation = np.max(
                [output[:, int(a)] - output[:, int(b)] for a, b in competitors], axis=0
            )
        else:
            violation = output if "(>= Y_0 0.0)" in path.read_text() else -output
        assert (violation if case["result"] == "sat" else -violation).min() >= 0.99


def test_boxes_and_witnesses_scale_back_to_the_original_units(benchmark):
    directory, answers, model, X = benchmark
    factors = np.loadtxt(directory / "scales.csv", delimiter=",", skiprows=1, usecols=1)
    assert np.array_equal(factors == 1, abs(np.log10(X.std(axis=0))) < 1)
    predict = model.answers if isinstance(model, Network) else model.predict
    for case in answers:
        path, x = directory / case["vnnlib"], X[int(case["row"])]
        low, high = (
            parse_numbers(r">= X_\d+", path) / factors,
            parse_numbers(r"<= X_\d+", path) / factors,
        )
        assert ((low < x) & (x < high)).all()
        if case["result"] == "unsat" and len(list(directory.glob("onnx/*"))) == 1:
            assert len(set(predict(np.array([x, low, high])))) == 1


MARABOU_SCRIPT = """
import json, sys
from maraboupy import Marabou

options = Marabou.createOptions(verbosity=0, timeoutInSeconds=20)
results = [
    Marabou.read_onnx(case["onnx"]).solve(
        verbose=False, options=options, propertyFilename=case["vnnlib"]
    )[0]
    for case in json.load(sys.stdin)
]
print(json.dumps(results))
"""


def test_marabou_gives_the_known_answers(benchmark):
    # Marabou has no build for Python 3.14, so it runs in an interpreter of its own.
    if not (interpreter := os.environ.get("MARABOU_PYTHON")):
        pytest.skip("MARABOU_PYTHON does not name a Python with maraboupy")
    directory, answers, *_ = benchmark
    cases = answers[:8]
    output = subprocess.check_output(
        [interpreter, "-W", "ignore", "-c", MARABOU_SCRIPT],
        input=json.dumps(cases),
        cwd=directory,
        text=True,
    )
    assert json.loads(output.splitlines()[-1]) == [case["result"] for case in cases]


def test_the_command_writes_the_fitted_boxes_and_overwrites_nothing(tmp_path):
    X, level = make_table(20)
    clf = PleatClassifier(radius=[0.01, 0, 0.02], effort=0, max_width=None).fit(X, level > 0)
    save(clf, tmp_path / "model.json")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b,c", comments="")
    out = tmp_path / "out"
    out.mkdir()
    command = [
        "export",
        f"{tmp_path}/model.json",
        "--vnnlib",
        f"{tmp_path}/rows.csv",
        "-o",
        str(out),
    ]
    assert "20 with a counter-example" in " ".join(CliRunner().invoke(app, command).output.split())
    safe = [row for row in range(20) if (out / f"vnnlib/row_{row}_unsat.vnnlib").exists()]
    assert len(safe) >= 18
    highs = [parse_numbers(r"<= X_\d+", out / f"vnnlib/row_{row}_unsat.vnnlib") for row in safe]
    assert np.median(highs - X[safe], axis=0) == pytest.approx([0.01, 0, 0.02], abs=1e-6)
    with pytest.raises(PleatnetError, match="exists already"):
        write_vnnlib(clf, X, out)

import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pleatnet import Network, PrecisionError, certify, export, patch, save
from pleatnet.cli import main
from pleatnet.errors import PleatnetError
from pleatnet.network import Imported

IDENTITY_NET = Network([], ([1.0], 0.0))


@cache
def train_model(classes=3, hidden=(12, 12), dtype="float64"):
    """Return an undertrained model, its training rows, and held-out rows with their labels."""
    X, y = make_classification(1600, 8, n_informative=5, n_classes=classes, random_state=0)
    X = pd.DataFrame(X * np.logspace(-2, 3, 8) + 5, columns=list("abcdefgh"), dtype=dtype)
    y = np.array(["ash", "elm", "oak"])[y]
    model = make_pipeline(StandardScaler(), MLPClassifier(hidden, max_iter=15, random_state=0))
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X[:600], y[:600]), X[:600], X[600:], y[600:]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("hidden", [(), (20,), (12, 12), (8, 8, 8)])
def test_boxes_hold_in_onnxruntime_and_other_rows_are_unchanged(hidden, classes, dtype, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, X_train, X, y = train_model(classes, hidden, dtype)
    rows, labels, X_held_out, radius = X[:40], y[:40], X[40:], 0.01 * X_train.std()
    patched = patch(model, rows, labels, radius, keep=X_train)

    assert patched.wrong == np.flatnonzero(model.predict(rows) != labels).tolist() != []
    assert sorted(row for bump in patched.bumps for row in bump.rows) == sorted(
        patched.wrong + patched.fragile
    )
    assert patched.certificate.exact
    assert patched.network.precision == dtype
    assert patched.keep_inside == patched.keep_changed == []
    assert np.median([len(bump.sides) + 1 for bump in patched.bumps]) <= 10
    np.testing.assert_allclose(
        patched.predict_proba(X_train), model.predict_proba(X_train), atol=1e-3
    )
    assert np.mean(patched.predict(X_held_out) != model.predict(X_held_out)) <= 0.002

    session = onnxruntime.InferenceSession(export(patched, tmp_path / "fixed.onnx").path)
    signs = np.random.default_rng(0).choice([-1, 1], (50, *rows.shape))
    corners = (rows.to_numpy() + signs * radius.to_numpy()).reshape(-1, 8).astype(dtype)
    (logits,) = session.run(None, {"input": corners})
    answers = logits.argmax(axis=1) if classes > 2 else (logits[:, 0] > 0).astype(int)
    assert np.array_equal(model.classes_[answers], np.tile(labels, 50))


def test_torch_image_model_is_patched_without_keep():
    torch = pytest.importorskip("torch")
    nn = torch.manual_seed(0) and torch.nn
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 9), nn.ReLU(), nn.Linear(9, 4))
    images = (torch.rand(2001, 6, 6) - 0.6).relu()
    expected = (model(images[:1]).argmax(dim=1) + 1) % 4
    patched = patch(model, images[:1], expected, radius=0.01)
    outputs = patched.network.to_torch()(images.flatten(1))
    assert outputs[0].argmax() == expected
    torch.testing.assert_close(outputs[1:], model(images[1:]))
    assert "no other answer was checked" in str(patched)


def test_already_proven_rows_add_no_bumps():
    patched = patch(IDENTITY_NET, [[2.0], [-2.0]], [True, False], radius=1)
    assert (patched.added, patched.bumps, patched.certificate.exact) == (0, [], True)


def test_the_report_names_rows_columns_and_exceptions():
    rows, keep = pd.DataFrame({"age": [2.0, 0.25, 9.0]}), [[1.0], [2.25], [0.5], [2.5001]]
    patched = patch(IDENTITY_NET, rows, [0, 1, 1], radius=0.5, keep=keep)
    assert (patched.wrong, patched.fragile) == ([0], [1])
    assert (patched.keep_inside, patched.keep_changed) == ([1, 2], [1])
    assert patched.network.forward([[1.0], [2.5001]]).tolist() == [1.0, 2.5001]
    assert patched.changed(keep).tolist() == [1]
    low, name, high = patched.covers(patched.bumps[0]).split(" < ")
    assert (1.49 < float(low) < 1.5, name, 2.5 < float(high) < 2.5001) == (True, "age", True)
    for phrase in ("Wrong before: row 0.", f"Added {patched.added} neurons", "are unchanged"):
        assert phrase in str(patched)


def test_keep_changed_includes_changes_from_rounding():
    """Large inputs leave small float32 margins, and a wider layer sums in another order."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(3, 30)).astype(np.float32)
    net, X = Network([], (weights, -1e6 * weights.sum(axis=1))), 1e6 + rng.normal(size=(500, 30))
    patched = patch(net, X[:5], (net.answers(X[:5]) + 1) % 3, keep=X[5:])
    assert patched.keep_changed == patched.changed(X[5:]).tolist()


def test_overlapping_boxes_share_a_bump():
    patched = patch(IDENTITY_NET, [[2.0], [2.1], [2.0], [7.0]], [0] * 4, radius=0.1)
    assert [bump.rows for bump in patched.bumps] == [[0, 1, 2], [3]]


@pytest.mark.parametrize(
    ("X", "y", "radius"),
    [
        ([[9.0], [2.0], [2.0]], [1, 0, 1], 0.0),
        ([[9.0], [2.0], [2.1]], [1, 1, 0], 0.1),
        ([[9.0], [-0.05], [0.05]], [1, 1, 0], 0.1),
    ],
)
def test_conflicting_labels_raise_precision_error(X, y, radius):
    with pytest.raises(PrecisionError, match="different labels") as raised:
        patch(IDENTITY_NET, X, y, radius)
    assert raised.value.rows == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[np.nan]]}, "Row 0 of X"),
        ({"keep": [[0.0], [np.inf]]}, "Row 1 of keep"),
        ({"keep": [[0.0, 1.0]]}, "keep has shape"),
        ({"y": [0, 1]}, "one label for each"),
        ({"y": ["yes"]}, "'yes'"),
        ({"radius": -1}, "not negative"),
        ({"X": pd.DataFrame({"a": [1.0]}), "radius": {"b": 1}}, "'b'"),
        ({"model": object()}, "Cannot read"),
        ({"X": [[1.0], [1.0, 2.0]]}, "only numbers"),
        ({"X": np.arange(1.0, 5002)[:, None], "y": [0] * 5001}, "5,001 rows to correct"),
        ({"X": [[1j]]}, "only numbers"),
        ({"keep": (np.ones((2, 1)), np.ones(2))}, "keep must be a table"),
        ({"X": pd.DataFrame({"a": [1.0]}), "keep": pd.DataFrame({"b": [2.0]})}, "keep lacks 'a'"),
    ],
)
def test_invalid_input_error_names_the_cause(options, message):
    with pytest.raises(PleatnetError, match=message):
        patch(**{"model": IDENTITY_NET, "X": [[1.0]], "y": [0]} | options)


def test_patched_model_can_be_certified_and_patched_again():
    model, X_train, X, y = train_model()
    radius = 0.01 * X_train.std()
    patched = patch(model, X[:10], y[:10], radius, keep=X_train)
    repatched = patch(patched, X[:20], y[:20], radius, keep=X_train)
    assert min(repatched.wrong) >= 10
    assert repatched.predict(X[:20]).tolist() == y[:20].tolist()
    assert certify(repatched, X[:20], y[:20], radius).exact
    with pytest.raises(PleatnetError, match="Row 0 of X holds NaN"):
        repatched.predict(X.assign(a=np.nan))


def test_a_radius_may_be_shaped_as_an_image():
    net, radius = Network([], (np.ones(4), 0)), np.array([[0.1, 0.2], [0.3, 0.4]])
    assert patch(net, np.ones((1, 2, 2)), [0], radius).certificate.radius == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("library", ["network", "onnx", "sklearn", "torch"])
def test_result_pickled_by_0_3_0_loads_with_its_patch(library):
    """Each model predicts x > 0, and was patched to predict 0 within 0.5 of 2."""
    for module in {"onnx": ["onnx", "onnxruntime"], "torch": ["torch"]}.get(library, []):
        pytest.importorskip(module)
    path = Path(__file__).parent / "data" / f"result_{library}_0_3_0.pkl"
    result = pickle.loads(path.read_bytes())
    rows, expected = np.array([[-1.0], [1.0], [1.5], [2.5], [3.0]]), [0, 1, 0, 0, 1]
    assert result.changed(rows).tolist() == [2, 3]
    assert result.network.answers(rows).tolist() == expected
    assert result.certificate.exact
    assert "Wrong before: row 0." in str(result)
    for loaded in (result, pickle.loads(pickle.dumps(result))):
        assert loaded.predict(rows).tolist() == expected
    for model in (result, result.model):
        repatched = patch(model, rows[:1], [1], 0.1)
        assert repatched.predict(rows).tolist() == [1, *expected[1:]]


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments, command="patch"):
        with pytest.raises(SystemExit) as raised:
            main([command, *arguments])
        return raised.value.code, *capsys.readouterr()

    return run_cli


def test_cli_patches_a_skl2onnx_file_and_its_own_output(run_cli, tmp_path):
    skl2onnx, onnxruntime = map(pytest.importorskip, ["skl2onnx", "onnxruntime"])
    model, X_train, X, y = train_model(dtype="float32")
    onnx = skl2onnx.to_onnx(model, X_train[:1].to_numpy())
    (tmp_path / "net.onnx").write_bytes(onnx.SerializeToString())
    X[:30].assign(tree=y[:30], id=range(30)).to_csv("rows.csv", index=False)
    X_train.iloc[:, ::-1].to_csv("seen.csv", index=False)
    options = ["rows.csv", "-t", "tree", "--drop", "id", "--keep-rows", "seen.csv"]

    code, out, err = run_cli("net.onnx", *options, "--radius", "1%", "-o", "fixed.onnx", "--json")
    assert code == 0, err
    report = json.loads(out)
    assert report["wrong_lines"] == (2 + np.flatnonzero(model.predict(X[:30]) != y[:30])).tolist()
    assert (report["keep_rows"], report["keep_changed_lines"]) == (600, [])
    assert "column" not in report["bumps"][0]["covers"]
    session = onnxruntime.InferenceSession("fixed.onnx")
    labels, _ = session.run(None, {"X": pd.concat([X[:30], X_train]).to_numpy()})
    assert labels.tolist() == [*y[:30], *model.predict(X_train)]
    assert (
        "Nothing was added" in run_cli("fixed.onnx", *options, "--radius", "1%", "-o", "2.onnx")[1]
    )
    X[:30].assign(tree=y[:30]).to_csv("rows.csv", index=False)
    assert (
        "all 30 rows" in run_cli("fixed.onnx", "rows.csv", "-o", "page.html", command="explore")[1]
    )


def test_cli_reads_a_patched_pipeline_with_text_and_missing_values(run_cli, tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")
    _, _, X, y = train_model(dtype="float32")
    X = X[["a", "b"]].set_axis(["mass g", "age"], axis=1).assign(soil=["clay", "sand"] * 500)
    X.iloc[::9, 0] = np.nan
    parts = (SimpleImputer(), ["mass g", "age"]), (OneHotEncoder(), ["soil"])
    model = make_pipeline(make_column_transformer(*parts), LogisticRegression()).fit(X, y)
    (tmp_path / "net.onnx").write_bytes(skl2onnx.to_onnx(model, X[:1]).SerializeToString())
    X[:12].assign(tree=y[:12]).iloc[:, ::-1].to_csv("rows.csv", index=False)
    X[12:].to_csv("seen.csv", index=False)
    wrong = (2 + np.flatnonzero(model.predict(X[:12]) != y[:12])).tolist()
    code, out, _ = run_cli("net.onnx", "rows.csv", "--json", command="verify")
    assert (code, json.loads(out)["misclassified_lines"]) == (1, wrong)

    options = ["rows.csv", "-t", "tree", "--keep-rows", "seen.csv", "-o", "fixed.onnx"]
    for radius in ("0.0001", "0.01%", "auto"):
        code, out, err = run_cli("net.onnx", *options, "--radius", radius)
        assert (code, "box of the 4 features" in out) == (0, True), err
    code, out, _ = run_cli("fixed.onnx", "rows.csv", "--json", command="verify")
    assert (code, set(json.loads(out)["patched_lines"]) >= set(wrong)) == (0, True)
    assert "The model is patched" in run_cli("fixed.onnx", "rows.csv", command="verify")[1]
    for table, labels in [("rows.csv", y[:12]), ("seen.csv", model.predict(X[12:]))]:
        assert run_cli("fixed.onnx", table, command="predict")[1].split()[1:] == labels.tolist()
    code, out, err = run_cli("fixed.onnx", "rows.csv", "-o", "page.html", command="explore")
    assert "all 12 rows" in out, err


def test_numbers_that_could_be_classes_or_indices_must_be_declared(run_cli, tmp_path):
    net = Imported(Network([], ([[0.0], [0.0], [0.0]], [0, 0, 1])), [1, 2, 3])
    export(patch(net, [[9.0]], [3]), "net.onnx")
    with pytest.raises(PleatnetError, match="could be the net's classes"):
        patch("net.onnx", [[1.0]], [1])
    for file_label, flags, label in [(0, [], 1), (1, ["--classes"], 1), (1, ["--indices"], 2)]:
        (tmp_path / "rows.csv").write_text(f"x,y\n1,{file_label}\n")
        out = run_cli("net.onnx", "rows.csv", "-t", "y", "-o", "out.onnx", "--json", *flags)[1]
        assert json.loads(out)["bumps"][0]["label"] == label
    assert (
        "--classes or --indices" in run_cli("net.onnx", "rows.csv", "-t", "y", "-o", "out.onnx")[2]
    )
    assert "--classes or --indices" in run_cli("net.onnx", "rows.csv", command="verify")[2]
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n")  # The net predicts class 3, at index 2.
    assert run_cli("net.onnx", "rows.csv", "--indices", command="verify")[0] == 0
    assert run_cli("net.onnx", "rows.csv", "--classes", command="verify")[0] == 1


def test_cli_reads_a_csv_written_by_pandas(run_cli, tmp_path):
    export(Network([], ([1.0, -2.0], 0)), "net.onnx")
    frame = pd.DataFrame({"a": [1.0, 1.5, 7.0], "on": [True, False, True], "y": [1, 1, 0]})
    frame.to_csv("rows.csv", index=False)
    options = ["net.onnx", "rows.csv", "-t", "y"]
    assert json.loads(run_cli(*options, "-o", "out.onnx", "--json")[1])["wrong_lines"] == [2, 4]
    assert "out_predict" in run_cli("out.onnx", "-o", "out.h", command="export")[1]
    (tmp_path / "keep.csv").write_text("a,on\n,True\n")
    assert "keep.csv" in run_cli(*options, "--keep-rows", "keep.csv", "-o", "out.onnx")[2]
    frame.assign(y=["yes", "yes", "no"], id=1).to_csv("rows.csv", index=False)
    assert (
        "all 3 rows" in run_cli(*options, "--drop", "id", "-o", "page.html", command="explore")[1]
    )


def test_scalar_radius_applies_to_every_input_of_a_single_row(run_cli, tmp_path):
    save(Network([], ([1.0, 1.0], 0)), "net.json")
    (tmp_path / "rows.csv").write_text("a,b,y\n1,7,false\n")
    radii = ["--radius", "b=2", "--radius", "0.5"]
    code, out, err = run_cli("net.json", "rows.csv", "-t", "y", *radii, "-o", "out.h", "--json")
    assert code == 0, err
    assert json.loads(out)["radius"] == [0.5, 2]


@pytest.mark.parametrize(
    ("table", "output", "message"),
    [
        ("x,y\n1,0\n5,1\n1,1\n", "out.onnx", "lines 2 and 4 have different labels"),
        ("x,y\n1,0\n5,\n", "out.onnx", "line 3 has no label"),
        ("x,y\n1,0\n5,7\n", "out.onnx", "labels include 7"),
        ("x,z,y\n1,1,0\n", "out.onnx", "takes 1 input"),
        ("x,y\n1,0\n", "out.pt", "names no format"),
    ],
)
def test_cli_writes_nothing_on_invalid_input(run_cli, table, output, message, tmp_path):
    save(IDENTITY_NET, "net.json")
    (tmp_path / "rows.csv").write_text(table)
    code, _, err = run_cli("net.json", "rows.csv", "-t", "y", "-o", output)
    assert (code, (tmp_path / output).exists()) == (2, False)
    assert message in err


def test_cli_auto_radius_asks_for_keep_rows(run_cli, tmp_path):
    save(IDENTITY_NET, "net.json")
    (tmp_path / "rows.csv").write_text("x,y\n1,0\n")
    code, _, err = run_cli("net.json", "rows.csv", "-t", "y", "--radius", "auto", "-o", "out.h")
    assert code == 2
    assert "--radius auto needs rows to keep" in err
    assert "--keep-rows" in err

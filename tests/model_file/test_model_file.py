import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pleatnet import Network, PleatClassifier, TableEncoder, load, save
from pleatnet.errors import ModelFileError, PleatnetError
from pleatnet.model_file import load_classifier

FORMAT_1 = Path(__file__).parent / "format_1"


def get_parameter_bytes(clf):
    parts = [part for net in clf.networks_ for layer in (*net.layers, net.output) for part in layer]
    return [(part.dtype, part.tobytes()) for part in parts]


@pytest.fixture
def model_path(tmp_path, noisy):
    save(PleatClassifier(effort=0).fit(*noisy(60)), tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize("names", [["é", "007"], [False, True], [3, -1, 12]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"precision": "float32"},
        {"method": "paper", "projection": [1, 2, 3]},
        {"tolerance": 0.1},
    ],
    ids=str,
)
def test_round_trip_preserves_classifier(tmp_path, noisy, names, options):
    X = pd.DataFrame(noisy(80)[0], columns=list("abc"))
    y = np.random.default_rng(0).choice(names, 80)
    clf = PleatClassifier(effort=0, **options).fit(X, y)
    save(clf, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert get_parameter_bytes(loaded) == get_parameter_bytes(clf)
    assert loaded.get_params() == clf.get_params()
    assert loaded.certificates_ == clf.certificates_
    assert loaded.classes_.dtype == clf.classes_.dtype
    assert np.array_equal(loaded.decision_function(X + 0.1), clf.decision_function(X + 0.1))
    assert loaded.verify(X, y).holds


def test_truncated_or_modified_file_is_rejected(model_path):
    text = model_path.read_text().strip()
    digits = [
        offset
        for offset in range(text.index('"model"'), len(text) - 1)
        if text[offset : offset + 2] in "-0. -1."
    ]
    changed = [f"{text[:offset]}7{text[offset + 1 :]}" for offset in digits[::5]]
    assert len(changed) > 20
    for damaged in [*(text[:end] for end in range(0, len(text), 211)), *changed]:
        model_path.write_text(damaged)
        with pytest.raises(ModelFileError, match="damaged"):
            load(model_path)


def test_reformatted_json_still_loads(model_path):
    before = get_parameter_bytes(load(model_path))
    model_path.write_text(json.dumps(json.loads(model_path.read_text()), indent=2, sort_keys=True))
    assert get_parameter_bytes(load(model_path)) == before


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 5}, "upgrade"), ({"format": "x"}, "not a pleatnet")]
)
def test_newer_version_and_other_format_are_rejected(model_path, change, message):
    model_path.write_text(json.dumps(json.loads(model_path.read_text()) | change))
    with pytest.raises(ModelFileError, match=message):
        load(model_path)


@pytest.mark.parametrize("name", ["model.json", "from_python.json"])
def test_format_1_reproduces_recorded_predictions(tmp_path, name):
    recorded = json.loads((FORMAT_1 / "answers.json").read_text())[name]
    old = load(FORMAT_1 / name)
    save(old, tmp_path / name)
    for clf in (old, load(tmp_path / name)):
        X = np.array(recorded["X"])
        X = X if clf.schema_ else pd.DataFrame(X, columns=clf.feature_names_in_)
        assert clf.predict(X).tolist() == recorded["labels"]
        np.testing.assert_allclose(clf.predict_proba(X), recorded["probabilities"], atol=1e-6)


@pytest.mark.parametrize("name", ["2/wide", "2/radius", "2/int32", "3/wide"])
def test_released_cli_model_reproduces_recorded_predictions(name):
    path, table = Path(__file__).parent / f"format_{name}.json", pd.read_csv(FORMAT_1 / "table.csv")
    recorded = json.loads(path.with_stem("probabilities").read_text())[path.stem]
    np.testing.assert_allclose(load(path).predict_proba(table), recorded, atol=1e-6)
    assert load(path).verify(table, table["label"]).holds


@pytest.mark.parametrize("name", ["2/from_python", "3/from_python", "3/sections", "3/lookup"])
def test_released_python_model_reproduces_recorded_predictions(name):
    path = Path(__file__).parent / f"format_{name}.json"
    clf, recorded = load(path), json.loads(path.with_stem("answers").read_text())[path.stem]
    X, y = np.array(recorded["X"]), recorded["y"]
    np.testing.assert_allclose(clf.predict_proba(X), recorded["probabilities"], atol=1e-5)
    assert clf.verify(X[: len(y)], y).holds
    assert clf.heads_[0].minimal == recorded["minimal"]


def test_cli_model_accepts_raw_or_encoded_rows():
    clf, table = load(FORMAT_1 / "model.json"), pd.read_csv(FORMAT_1 / "table.csv")
    encoder = clf.schema_.encoder
    matrix = encoder.transform(table)
    named = pd.DataFrame(matrix, columns=encoder.get_feature_names_out())
    for X in (table, table.iloc[:, ::-1], table.drop(columns="label").to_numpy(), matrix, named):
        assert clf.predict(X).tolist() == table["label"].tolist()
        assert clf.verify(X, table["label"]).holds


@pytest.mark.parametrize("as_frame", [False, True])
def test_pipeline_loads_as_single_classifier(tmp_path, noisy, as_frame):
    X, y = noisy(60)
    X[:, 1], X[::7, 2] = 5, np.nan  # One column is dropped and one added, so widths are equal.
    X_new = np.nan_to_num(X) + 0.1
    if as_frame:
        X, X_new = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, X_new))
    pipeline = make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(X, y)
    save(pipeline, tmp_path / "model.json")
    for rows in (X, X_new):
        actual = load(tmp_path / "model.json").predict_proba(rows)
        assert np.array_equal(actual, pipeline.predict_proba(rows))
    assert pipeline[-1].schema_ is None


def test_pipeline_with_other_steps_is_rejected(tmp_path, noisy):
    pipeline = make_pipeline(StandardScaler(), PleatClassifier(effort=0)).fit(*noisy(20))
    with pytest.raises(PleatnetError, match="StandardScaler"):
        save(pipeline, tmp_path / "model.json")


@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_round_trip_preserves_bare_network(tmp_path, outputs, dtype):
    rng = np.random.default_rng(0)
    W, b, w, X = (rng.normal(size=n).astype(dtype) for n in [(4, 2), 4, (*outputs, 4), (9, 2)])
    net = Network([(W, b)], (w, np.ones(outputs, dtype)))
    save(net, tmp_path / "net.json")
    assert load(tmp_path / "net.json").forward(X).tobytes() == net.forward(X).tobytes()
    with pytest.raises(ModelFileError, match="bare network"):
        load_classifier(tmp_path / "net.json")


@pytest.mark.parametrize("table_name", ["outputs.csv", "blocks.npz", "all_nodes.npz"])
def test_format_4_table_still_verifies_and_resaves_unchanged(tmp_path, table_name):
    table_path = Path(__file__).parent / "format_4" / table_name
    compressed = load(model_path := table_path.with_suffix(".json"))
    assert compressed.verify(table_path).holds
    save(compressed, tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text()) == json.loads(model_path.read_text())

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from pleatnet import Network, PleatClassifier, TableEncoder, export
from pleatnet.errors import PleatnetError
from pleatnet.network import import_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def create_session(path):
    """A session with the runtime's default optimisations."""
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def read_metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def test_keeps_certified_labels_and_agrees_on_new_rows(case, tmp_path):
    session = create_session(export(case.clf, tmp_path / "model.onnx").path)
    rows, classes = case.certified, case.clf.classes_
    labels, outputs = session.run(["label", "output"], {"input": case.X})

    assert labels[rows].tolist() == case.y[rows].tolist()
    assert type(labels.tolist()[0]) is type(case.y.tolist()[0])
    assert outputs.dtype == case.X.dtype
    assert np.array_equal(outputs[rows] > 0, case.y[rows, None] == classes[-outputs.shape[1] :])
    assert session.run(["label"], {"input": case.new})[0].tolist() == case.new_labels.tolist()
    # One row takes another path through the runtime's matrix product.
    assert session.run(["label"], {"input": case.X[rows[:1]]})[0].tolist() == [case.y[rows[0]]]


@pytest.mark.parametrize(("name", "label"), [("separable", None), ("wide", None), ("several", 11)])
def test_chain_is_the_net_alone(fitted, name, label, tmp_path):
    case = fitted(name, "float32")
    net = case.clf.networks_[2 if label else 0]
    path = export(case.clf, tmp_path / "chain.onnx", chain=True, label=label).path
    graph = onnx.load(path).graph

    assert [node.op_type for node in graph.node] == ["Gemm", "Relu"] * net.depth + ["Gemm"]
    stored = [array for layer in [*net.layers, net.output] for array in layer]
    for constant, array in zip(graph.initializer, stored, strict=True):
        assert onnx.numpy_helper.to_array(constant).tobytes() == array.tobytes()
    (outputs,) = create_session(path).run(None, {"input": case.X})
    assert np.array_equal(outputs[:, 0] > 0, case.y == (label or True))
    assert read_metadata(path)["positive"] == str(label or True)


@pytest.mark.parametrize(("label", "suffix"), [(None, "."), (12, "; got 12.")])
def test_chain_of_several_classes_needs_one_of_them(fitted, label, suffix, tmp_path):
    with pytest.raises(PleatnetError, match=f"among 3, 10, 11 and 700{suffix}$"):
        export(fitted("several").clf, tmp_path / "chain.onnx", chain=True, label=label)


def test_metadata_names_the_inputs_and_classes(fitted, tmp_path):
    clf = fitted("awkward", "float32").clf
    metadata = read_metadata(export(clf, tmp_path / "model.onnx").path)
    assert metadata["inputs"] == clf.feature_names_in_.tolist()
    assert metadata["classes"] == clf.classes_.tolist()
    assert metadata["precision"] == "float32"


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_bare_network_is_read_back_bit_for_bit(outputs, tmp_path):
    rng = np.random.default_rng(0)
    hidden, output = ((rng.normal(size=(out, 4)), rng.normal(size=out)) for out in (4, outputs))
    net, X = Network([hidden], output), rng.normal(size=(20, 4))
    path = export(net, tmp_path / "net.onnx").path
    (actual,) = create_session(path).run(None, {"input": X})
    np.testing.assert_allclose(
        actual, np.maximum(X @ hidden[0].T + hidden[1], 0) @ output[0].T + output[1]
    )
    assert np.array_equal(Network.from_onnx(path).forward(X), net.forward(X))


def test_a_two_class_model_is_read_back_with_its_labels(fitted, tmp_path):
    case = fitted("noisy")
    imported = import_model(export(case.clf, tmp_path / "model.onnx").path)
    assert (imported.classes, imported.feature_names) == ([-3, 40], None)
    assert np.array_equal(imported.network.forward(case.X), case.clf.network_.forward(case.X))


def test_a_pipeline_takes_its_encoders_outputs(tmp_path):
    frame = pd.DataFrame({"town": ["Oslo", "Bern", "Rome"] * 10, "age": np.arange(30) ** 1.5})
    y = np.random.default_rng(0).choice(["no", "yes"], 30)
    model = make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(frame, y)
    path = export(model, tmp_path / "model.onnx").path
    assert read_metadata(path)["inputs"] == model[0].get_feature_names_out().tolist()
    (labels,) = create_session(path).run(
        ["label"], {"input": np.asarray(model[0].transform(frame))}
    )
    assert labels.tolist() == y.tolist()


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    ("classes", "step", "max_width"), [(2, 1, 2), (2, 0.1, 2), (3, 1, 2), (2, 1, 8), (3, 0.1, None)]
)
def test_agrees_with_predict_on_new_rows_of_round_numbers(
    classes, step, max_width, precision, tmp_path
):
    """Each new row is halfway between two training rows, where a cut would naturally fall."""
    grid = np.round(step * np.arange(10, 250), 1)[:, None]
    y = np.random.default_rng(0).integers(classes, size=120)
    clf = PleatClassifier(max_width=max_width, precision=precision, effort=0).fit(grid[::2], y)
    session = create_session(export(clf, tmp_path / "model.onnx").path)
    (labels,) = session.run(["label"], {"input": grid.astype(precision)})
    assert labels.tolist() == clf.predict(grid).tolist()
    assert labels[::2].tolist() == y.tolist()

"""Checking an ONNX model's outputs against its logits, and reading each form of its weights."""

import sys

import numpy as np
import pytest

from pleatnet import Network, PleatClassifier, certify, export, patch
from pleatnet.errors import MissingExtraError, PleatnetError

onnx, onnxruntime = map(pytest.importorskip, ["onnx", "onnxruntime"])
from_array = onnx.numpy_helper.from_array
RNG = np.random.default_rng(0)
WEIGHTS, X = RNG.normal(size=(32, 3)).astype("f4"), RNG.normal(size=(40, 32)).astype("f4")
LABELS = (X @ WEIGHTS).argmin(axis=1)


def parse_model(outputs, nodes, opset=17, **constants):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 1]> '
        f"net (float[n, 32] x) => ({outputs}) {{ {nodes} }}"
    )
    model.graph.initializer.extend(from_array(value, name) for name, value in constants.items())
    return model


def build_linear_model(output="", nodes="", **constants):
    outputs = ", ".join(filter(None, ["float[n, 3] logits", output]))
    return parse_model(outputs, f"logits = MatMul(x, W) {nodes}", W=WEIGHTS, **constants)


def build_if_model(operator):
    body = f"body () => (int64[n] inner) {{ inner = {operator}<axis=1, keepdims=0>(logits) }}"
    nodes = f"y = If(condition) <then_branch = {body}, else_branch = {body}>"
    return build_linear_model("int64[n] y", nodes, condition=np.array(True))


def run_model(model, rows):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})


def assert_patchable(source, original):
    before = run_model(original, X)[0]
    labels = before[:4].argmin(axis=1)
    after = run_model(patch(source, X[:4], labels, keep=X[4:]).model, X)[0]
    assert np.array_equal(after[:4].argmax(axis=1), labels)
    assert np.array_equal(after[4:], before[4:])


WRONG_OUTPUTS = {
    "ArgMin in an If body": build_if_model("ArgMin"),
    "softmax over the batch": build_linear_model("float[n, 3] y", "y = Softmax<axis=0>(logits)"),
    "negated probabilities": build_linear_model("float[n, 3] y", "p = Softmax(logits) y = Neg(p)"),
    "a float label": build_linear_model(
        "float[n, 1] y", "i = ArgMin<axis=1>(logits) y = Cast<to=1>(i)"
    ),
    "a label from other weights": build_linear_model(
        "int64[n, 1] y", "z = MatMul(x, V) y = ArgMax<axis=1>(z)", V=-WEIGHTS
    ),
}


@pytest.mark.parametrize("name", WRONG_OUTPUTS)
def test_output_that_disagrees_with_the_logits_is_refused(name):
    model = WRONG_OUTPUTS[name]
    for call in (
        lambda: Network.from_onnx(model),
        lambda: certify(model, X, LABELS),
        lambda: patch(model, X, LABELS),
        lambda: patch(model, X[:1], LABELS[:1]),
    ):
        with pytest.raises(PleatnetError, match="output 'y' is not the class"):
            call()


def test_label_in_an_if_body_is_patched():
    patched = patch(build_if_model("ArgMax"), X[:4], LABELS[:4], keep=X[4:])
    assert np.array_equal(run_model(patched.model, X[:4])[1], LABELS[:4])


def test_label_that_is_gathered_from_a_constant_gives_the_classes():
    nodes = "i = ArgMax<axis=1, keepdims=0>(logits) y = Gather(classes, i)"
    model = build_linear_model("int64[n] y", nodes, classes=np.array([30, 10, 20]))
    patched = patch(model, X[:3], [10, 20, 30])
    assert run_model(patched.model, X[:3])[1].tolist() == [10, 20, 30]


def test_recomputed_scores_that_a_patch_would_miss_are_refused():
    model = build_linear_model("float[n, 3] y", "z = MatMul(x, W) y = Softmax(z)")
    with pytest.raises(PleatnetError, match="output 'y' is not the class"):
        patch(model, X[:4], LABELS[:4])


@pytest.mark.parametrize(
    ("output", "nodes"),
    [
        ("float[n, 32] y", "y = Tanh(x)"),
        ("float[n, 1] y", "p = Softmax(logits) y = ReduceMax<axes=[1]>(p)"),
    ],
    ids=["embedding", "confidence"],
)
def test_other_outputs_are_accepted(output, nodes):
    model = build_linear_model(output, nodes)
    assert_patchable(model, model)


def test_columns_match_inputs_that_an_exporter_renamed():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        "net (float[n, 1] mass__g_, float[n, 1] _2nd) => (float[n, 3] logits) "
        "{ x = Concat<axis=1>(mass__g_, _2nd) logits = MatMul(x, W) }"
    )
    model.graph.initializer.append(from_array(WEIGHTS[:2], "W"))
    columns = {"2nd": X[:, 1], "mass (g)": X[:, 0]}
    assert certify(model, columns, (X[:, :2] @ WEIGHTS[:2]).argmax(axis=1)).exact


def test_linked_data_file_is_read(tmp_path, monkeypatch):
    snapshot, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    snapshot.mkdir(), blobs.mkdir()
    path, external = snapshot / "net.onnx", {"location": "net.data", "size_threshold": 0}
    onnx.save(build_linear_model(), path, save_as_external_data=True, **external)
    for index, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(index)))
    assert_patchable(path, build_linear_model())
    monkeypatch.setattr("pleatnet.network.importers.onnx_file._MAX_WEIGHT_BYTES", 0)
    assert np.array_equal(patch(path, X[:4], LABELS[:4]).predict(X[:4]), LABELS[:4])


@pytest.mark.parametrize(
    ("location", "message"),
    [("absent", "is missing"), ("short", "is truncated"), ("../short", "outside its directory")],
)
def test_unusable_data_file_is_named(location, message, tmp_path):
    model = build_linear_model()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 0, 384)
    model.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "short").write_bytes(bytes(8))
    with pytest.raises(PleatnetError, match=message):
        Network.from_onnx(tmp_path / "net.onnx")


@pytest.mark.parametrize("index_rank", [1, 2])
def test_sparse_initializer_is_patched(index_rank):
    model, mask = parse_model("float[n, 3] logits", "logits = MatMul(x, W)"), WEIGHTS > 0
    indices = np.flatnonzero(mask) if index_rank == 1 else np.argwhere(mask)
    tensors = from_array(WEIGHTS[mask], "W"), from_array(indices)
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*tensors, WEIGHTS.shape))
    assert_patchable(model, model)


@pytest.mark.parametrize("opset", [13, 21])
def test_dequantized_weights_of_a_gemm_are_patched_or_named(opset):
    constants = {"Q": (WEIGHTS * 30).astype("i1"), "scale": np.array(0.03, "f4")}
    for operator in ("Gemm", "MatMul"):
        nodes = f"W = DequantizeLinear(Q, scale) logits = {operator}(x, W)"
        model = parse_model("float[n, 3] logits", nodes, opset, **constants)
        # onnxruntime may fuse the two nodes into a kernel that also quantizes x to 8 bits.
        if np.allclose(run_model(model, X)[0], X @ constants["Q"] * 0.03, atol=1e-4):
            assert_patchable(model, model)
        else:
            with pytest.raises(PleatnetError, match=r"quantized \(DequantizeLinear\)"):
                patch(model, X, LABELS)


def test_binary_linear_classifier_is_refused_with_the_cause():
    attributes = f"coefficients={[1.0] * 32}, intercepts=[0.0], classlabels_ints=[0, 1]"
    nodes = f"label, scores = ai.onnx.ml.LinearClassifier<{attributes}>(x)"
    model = parse_model("int64[n] label, float[n, 2] scores", nodes)
    labels, scores = run_model(model, np.full((1, 32), 0.25 / 32, "f4"))
    assert (labels.tolist(), scores.tolist()) == ([1], [[0.75, 0.25]])
    with pytest.raises(PleatnetError, match="one row of coefficients"):
        patch(model, X[:1], [0])


def test_only_reading_onnx_needs_onnxruntime(tmp_path, monkeypatch):
    net = Network([], (WEIGHTS.T, np.zeros(3, "f4")))
    classifier = PleatClassifier(effort=0.01).fit([[0.0], [1.0]], [0, 1])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for model in (classifier, patch(net, X[:4], LABELS[:4]), net):
        path = export(model, tmp_path / "net.onnx").path
        onnx.checker.check_model(path, full_check=True)
    for call in (Network.from_onnx, certify, patch):
        with pytest.raises(
            MissingExtraError, match=r"needs onnxruntime.*(pip install|run.py setup)"
        ):
            call(*[path] if call is Network.from_onnx else [path, X, LABELS])

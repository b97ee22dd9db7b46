"""Dense ReLU nets as exporters write them, and graphs that only look like one."""

from pathlib import Path

import numpy as np
import pytest

from pleatnet import Network, certify, export, patch
from pleatnet.errors import PleatnetError

onnx, onnxruntime = map(pytest.importorskip, ["onnx", "onnxruntime"])
RNG = np.random.default_rng(0)
W, V, B = (RNG.normal(size=shape).astype("f4") for shape in [(12, 5), (5, 6), 5])
B += 9  # Prevents rows whose units are all inactive, which would have tied outputs.
X = RNG.normal(size=(40, 12)).astype("f4")
DENSE = [("Gemm", "_", W, B), ("Relu", "_"), ("MatMul", "_", V)]


def build_model(shape, *steps, opset=17):
    """Each step is an operator, its inputs ("_" is the previous output) and optional attributes."""
    nodes, constants, last_output, helper = [], [], "x", onnx.helper
    for operator, *operands in steps:
        attributes, names = operands.pop() if isinstance(operands[-1], dict) else {}, []
        for operand in operands:
            names.append(last_output if isinstance(operand, str) else f"c{len(constants)}")
            if not isinstance(operand, str):
                constants.append(onnx.numpy_helper.from_array(np.asarray(operand), names[-1]))
        last_output = f"t{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [last_output], **attributes))
    inputs_and_outputs = (
        [helper.make_tensor_value_info("x", 1, shape)],
        [onnx.ValueInfoProto(name=last_output)],
    )
    return helper.make_model(
        helper.make_graph(nodes, "net", *inputs_and_outputs, constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=8,
    )


def run_rows(model, rows):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    shape = [size if isinstance(size, int) else 1 for size in session.get_inputs()[0].shape]
    return np.array([session.run(None, {"x": np.resize(row, shape)})[0] for row in rows])


FLAT = ("Flatten", "_")
CHAINS = {
    "a vector": build_model(
        [12], ("MatMul", W.T, "_"), ("Add", B, "_"), ("Relu", "_"), ("MatMul", V.T, "_")
    ),
    "a column": build_model([12, 1], ("MatMul", W.T, "_"), ("Add", B[:, None], "_"), ("Relu", "_")),
    "columns": build_model(["n", 12, 1], ("MatMul", W.T, "_"), ("Softmax", "_", {"axis": 1})),
    "Gemm(W, x)": build_model([1, 12], ("Gemm", W, "_", {"transA": 1, "transB": 1, "alpha": 2.0})),
    "Gemm of a column": build_model([12, 1], ("Gemm", "_", W, {"transA": 1}), ("Neg", "_")),
    "one output": build_model(["n", 12], ("MatMul", "_", W[:, 0]), ("Sigmoid", "_")),
    "convolutions": build_model(
        [1, 1, 1, 12],
        ("Sub", "_", X[:1].reshape(1, 1, 1, 12)),
        ("Conv", "_", W.T.reshape(5, 1, 1, 12), B),
        ("Relu", "_"),
        ("Conv", "_", V.T.reshape(6, 5, 1, 1)),
        FLAT,
        opset=9,
    ),
    "transposed": build_model(
        ["n", 2, 2, 3], ("Transpose", "_", {"perm": [0, 3, 1, 2]}), FLAT, *DENSE
    ),
    "a final ReLU": build_model(["n", 12], *DENSE, ("Add", "_", np.float32(30)), ("Relu", "_")),
    "channel means": build_model(["n", 3, 2, 2], ("Sub", "_", B[:3, None, None]), FLAT, *DENSE),
    "three axes": build_model([1, 1, 12], ("MatMul", "_", W), ("Softmax", "_")),
    "no batch axis": build_model([12], ("MatMul", "_", W), ("Softmax", "_", {"axis": 0})),
    "a fixed batch": build_model([3, 12], *DENSE, ("LogSoftmax", "_"), opset=11),
}


@pytest.mark.parametrize("name", CHAINS)
def test_chain_is_certified_and_patched(name):
    model = CHAINS[name]

    def to_class_indices(results):
        results = (results[:, 0] if name == "a fixed batch" else results).reshape(len(results), -1)
        return results.argmax(axis=1) if results.shape[1] > 1 else 1 * (results[:, 0] > 0.5)

    before = run_rows(model, X)
    assert np.array_equal(Network.from_onnx(model).answers(X), to_class_indices(before))
    assert certify(model, X, to_class_indices(before)).exact
    expected = 1 * (to_class_indices(before)[:4] == 0)
    patched = patch(model, X[:4], expected, radius=0.01, keep=X[4:])
    after = run_rows(patched.model, X)
    assert patched.features_name is None
    assert np.array_equal(to_class_indices(after)[:4], expected)
    assert after[4:].tobytes() == before[4:].tobytes()
    assert after.shape == before.shape
    assert patched.model.graph.input == model.graph.input
    assert patched.model.graph.output == model.graph.output
    assert certify(patched.model, X[:4], expected, 0.01).exact


@pytest.mark.parametrize(
    ("final_steps", "message"),
    [
        ([("Reshape", "_", [-1, 2, 3]), ("Softmax", "_")], "is not the class"),
        ([("Reshape", "_", [-1, 3]), ("Softmax", "_", {"axis": 1})], "is not the class"),
        ([("Reshape", "_", [-1, 6, 1]), ("Softmax", "_")], "is not the class"),
        ([("ArgMax", "_")], "is not the class"),
        ([("Softmax", "_"), ("ArgMax", "_")], "is not the class"),
        ([("Sigmoid", "_")], "Sigmoid does not select"),
        ([("Dropout", "_", np.float32(0.5), True)], "training mode"),
        ([("ArgMin", "_", {"axis": 1})], "ArgMin"),
        ([("Reshape", "_", [-1, 2, 3]), ("MatMul", "_", V[:3])], "each token"),
    ],
)
def test_output_that_is_not_the_logits_is_refused(final_steps, message):
    with pytest.raises(PleatnetError, match=message):
        Network.from_onnx(build_model(["n", 12], *DENSE, *final_steps))
    assert Network.from_onnx(build_model(["n", 12], *DENSE)).size == 5


def test_dropout_in_training_mode_needs_no_ratio():
    model = build_model(["n", 12], ("Dropout", "_", np.float32(0.5), True), *DENSE)
    model.graph.node[0].input[1] = ""
    with pytest.raises(PleatnetError, match="training mode"):
        Network.from_onnx(model)


def test_runtime_check_detects_mixed_rows_and_wrong_labels():
    mixed = build_model(["n", 12], ("Transpose", "_"), ("Reshape", "_", [-1, 12]), *DENSE)
    with pytest.raises(PleatnetError, match="may mix rows"):
        Network.from_onnx(mixed)
    labelled = build_model(["n", 12], *DENSE)
    labelled.graph.node.append(onnx.helper.make_node("ArgMin", ["t2"], ["label"], axis=1))
    labelled.graph.output.append(onnx.helper.make_tensor_value_info("label", 7, ["n", 1]))
    with pytest.raises(PleatnetError, match="'label' is not the class"):
        Network.from_onnx(labelled)


def test_metadata_is_free_text(tmp_path):
    net = Network([(W.T, B)], (V.T, np.zeros(6)))
    model = onnx.load(export(net, tmp_path / "net.onnx").path)
    model.metadata_props.add(key="model_author", value="Someone, {not JSON")
    assert np.array_equal(Network.from_onnx(model).forward(X), net.forward(X))
    assert patch(model, X[:1], [0]).model.metadata_props == model.metadata_props


def test_branch_does_not_change_operator_fusion():
    rows, weights = (RNG.normal(size=shape).astype("f4") for shape in [(60, 700), (700, 5)])
    model = build_model([60, 700], ("Mul", "_", np.float32(0.3)), ("MatMul", "_", weights))
    patched = patch(model, rows[:1], [(rows[0] @ weights).argmin()], keep=rows[1:])
    before, after = (run_rows(variant, [rows])[0, 1:] for variant in (model, patched.model))
    assert before.tobytes() == after.tobytes()


def test_file_patched_by_0_3_0_loads_with_its_patch():
    """The model predicts x > 0, and was patched to predict 0 within 0.5 of 2."""
    net = Network.from_onnx(Path(__file__).with_name("patched_0_3_0.onnx"))
    assert net.answers([[-1.0], [1.0], [1.5], [2.5], [3.0]]).tolist() == [0, 1, 0, 0, 1]


def test_modified_branch_is_refused():
    model = patch(CHAINS["a final ReLU"], X[:2], [0, 1]).model
    next(n for n in model.graph.node if n.op_type == "Mul").op_type = "Div"
    with pytest.raises(PleatnetError, match="rewritten"):
        Network.from_onnx(model)

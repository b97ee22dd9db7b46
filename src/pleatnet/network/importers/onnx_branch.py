"""The stored form of a branch in an ONNX graph: its nodes, and how they are read back.

A patched file is accepted only if its nodes equal those of `list_patched_nodes`, so any change to
that function makes existing files unreadable.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.bump import Branch

_BRANCH_PREFIX = "pleatnet.branch/"  # The prefix of every added node and tensor name.
_ALTERED_MESSAGE = (
    "This model was patched, and its branch was then rewritten, perhaps by an optimiser. Use the "
    "file as pleatnet wrote it, or patch the original again."
)


def list_patched_nodes(
    unpatched: Any, branch: Branch, features: str, width: int, logits: str
) -> list[Any]:
    """Return the graph's nodes, with those that add `branch` to the tensor `logits` inserted.

    The branch reads the tensor `features`, which has `width` values per row. The model is not
    modified.
    """
    onnx, original_nodes = import_extra("onnx", "onnx"), list(unpatched.graph.node)
    nodes: list[Any] = []

    def add_node(
        operator: str, *inputs: Any, name: str = "", output: str = "", **attributes: Any
    ) -> str:
        names = [value if isinstance(value, str) else add_constant(value) for value in inputs]
        name = f"{_BRANCH_PREFIX}{name or len(nodes)}"
        nodes.append(onnx.helper.make_node(operator, names, [output or name], name, **attributes))
        return output or name

    def add_constant(values: Any, name: str = "") -> str:
        # Not an initializer, which old versions of ONNX would count among the inputs.
        return add_node(
            "Constant", name=name, value=onnx.numpy_helper.from_array(np.asarray(values))
        )

    columns, starts, slopes, lifts = map(add_constant, branch, Branch._fields, strict=True)
    one = np.ones((), branch.lifts.dtype)
    rows = add_node(
        "Cast", features, name="features", to=onnx.helper.np_dtype_to_tensor_dtype(one.dtype)
    )
    rows = add_node("Reshape", rows, np.array([-1, width], np.int64))
    distances = add_node("Sub", add_node("Gather", rows, columns, axis=1), starts)
    side_terms = add_node("Relu", add_node("Mul", distances, slopes))
    decrements = add_node("MatMul", side_terms, np.full(branch.columns.shape[1], one))
    heights = add_node("Relu", add_node("Sub", one, decrements))
    offsets = add_node("MatMul", heights, lifts)

    producer_index = next(i for i, node in enumerate(original_nodes) if logits in node.output)
    producer = copy.deepcopy(original_nodes[producer_index])
    outputs = list(producer.output)
    producer.output[:] = unpatched_outputs = [f"{_BRANCH_PREFIX}before {name}" for name in outputs]
    if producer.op_type == "LinearClassifier":
        # This operator does not expose its logits. A copy of it, which takes the branch's offsets
        # as extra inputs, computes the outputs wherever a bump is not 0.
        extended, output_count = copy.deepcopy(producer), branch.lifts.shape[1]
        weights = next(field for field in extended.attribute if field.name == "coefficients").floats
        matrix = np.reshape(weights, (output_count, -1))
        weights[:] = np.hstack([matrix, np.eye(output_count)]).ravel()
        float_input = add_node("Cast", producer.input[0], to=onnx.TensorProto.FLOAT)
        extended.name = _BRANCH_PREFIX + "twin"
        extended.input[0] = add_node("Concat", float_input, offsets, axis=1)
        extended.output[:] = [f"{_BRANCH_PREFIX}twin {name}" for name in outputs]
        nodes.append(extended)
        for shape, *names in zip(
            [(), (1,)], extended.output, unpatched_outputs, outputs, strict=True
        ):
            total = add_node("MatMul", heights, np.full((len(branch.lifts), *shape), one))
            add_node("Where", add_node("Greater", total, 0 * one), *names[:2], output=names[2])
    else:
        # A runtime would fuse an Add with the model's last MatMul, which then rounds differently.
        negated = add_node(
            "Reshape", add_node("Neg", offsets), add_node("Shape", unpatched_outputs[0])
        )
        add_node("Sub", unpatched_outputs[0], negated, output=logits)
    original_nodes[producer_index : producer_index + 1] = [producer, *nodes]
    return original_nodes


def split_branch(model: Any) -> tuple[Any, Branch | None, str | None]:
    """Return the unpatched model, its branch and its features' name; both None if unpatched."""
    branch_nodes = {
        n.name.removeprefix(_BRANCH_PREFIX): n
        for n in model.graph.node
        if n.name.startswith(_BRANCH_PREFIX)
    }
    if not branch_nodes:
        return model, None, None
    to_array, unpatched = import_extra("onnx", "onnx").numpy_helper.to_array, copy.deepcopy(model)
    for index, node in reversed(list(enumerate(unpatched.graph.node))):
        node.output[:] = [name.removeprefix(f"{_BRANCH_PREFIX}before ") for name in node.output]
        if node.name.startswith(_BRANCH_PREFIX):
            del unpatched.graph.node[index]
    if not {"features", *Branch._fields} <= branch_nodes.keys():
        raise PleatnetError(_ALTERED_MESSAGE)
    branch = Branch(*(to_array(branch_nodes[name].attribute[0].t) for name in Branch._fields))
    return unpatched, branch, branch_nodes["features"].input[0]


def require_same_nodes(nodes: Sequence[Any], expected: Sequence[Any]) -> None:
    """Raise unless `nodes` have the operators, connections and attribute values of `expected`."""

    def describe_node(node: Any) -> list[Any]:
        values = [(field.i, field.floats, field.t.raw_data) for field in node.attribute]
        return [node.op_type, node.input, node.output, values]

    if [*map(describe_node, nodes)] != [*map(describe_node, expected)]:
        raise PleatnetError(_ALTERED_MESSAGE)

"""ONNX export: each net is a chain of Gemm and Relu nodes, and further nodes select the label."""

import json
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pleatnet import __version__
from pleatnet.classifier import PleatClassifier
from pleatnet.classifier.fit import CutHead
from pleatnet.errors import import_extra
from pleatnet.exporters.model_card import ModelCard
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats

_OPSET = 13  # Old enough for verifiers and embedded runtimes.


class _GraphBuilder:
    """Accumulates ONNX nodes and constants. The `add_*` methods return the new values' names."""

    def __init__(self, card: ModelCard) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.card = card
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.constant_bytes = 0

    def add_constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Add an initializer. Without `dtype` it is a weight, and counts in `constant_bytes`."""
        array = np.asarray(values, dtype or self.card.precision)
        name = f"c{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        self.constant_bytes += array.nbytes if dtype is None else 0
        return name

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Add a node with one output, whose name is `output` or a generated one."""
        output = output or f"v{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_affine(self, x: str, weights: Floats, bias: Floats, output: str = "") -> str:
        """Add `x @ weights.T + bias`; `weights` is (n_outputs, n_inputs), `bias` (n_outputs,)."""
        constants = self.add_constant(weights), self.add_constant(bias)
        return self.add_node("Gemm", x, *constants, output=output, transB=1)

    def add_network(self, net: Network, output: str = "") -> list[str]:
        """Add `net`; return the names of its input, of each hidden activation and of its output."""
        values = ["input"]
        for layer in net.layers:
            values.append(self.add_node("Relu", self.add_affine(values[-1], *layer)))
        return [*values, self.add_affine(values[-1], *net.readout, output)]

    def add_true_count(self, flags: str) -> str:
        """Add the count of true values per row of `flags` (n_rows, k), as int64 (n_rows, 1)."""
        ones = self.add_node("Cast", flags, to=self.onnx.TensorProto.INT64)
        return self.add_node("ReduceSum", ones, self.add_constant([1], np.int64))

    def serialize_model(
        self, n_outputs: int, labels: NDArray[Any] | None, **metadata: Any
    ) -> bytes:
        """Return the ONNX file's bytes, with `metadata` and the card as JSON model properties.

        The graph takes "input" (n_rows, n_inputs) and returns "output" (n_rows, `n_outputs`).
        If `labels` is given, it first returns "label" (n_rows,), of the same dtype.
        """
        helper = self.onnx.helper
        card = self.card

        def describe_tensor(name: str, dtype: DTypeLike, *shape: int) -> Any:
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(name, element_type, ["rows", *shape])

        inputs = [describe_tensor("input", card.precision, len(card.input_names))]
        outputs = [describe_tensor("output", card.precision, n_outputs)]
        if labels is not None:
            outputs.insert(0, describe_tensor("label", labels.dtype))
        model = helper.make_model_gen_version(
            helper.make_graph(self.nodes, "pleatnet", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            producer_name="pleatnet",
            producer_version=__version__,
            doc_string=card.guarantee,
        )
        metadata |= {
            "inputs": card.input_names,
            "encodings": card.encodings,
            "precision": card.precision,
        }
        if card.radius:
            metadata["radius"] = card.radius
        helper.set_model_props(
            model, {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()}
        )
        return model.SerializeToString()


def serialize_chain(
    net: Network, card: ModelCard, positive_class: object = None
) -> tuple[bytes, int]:
    """Return an ONNX file of only the Gemm and Relu nodes of `net`, and its weights' byte count.

    For one net of a one-vs-rest model, `positive_class` is the class that it detects.
    """
    graph = _GraphBuilder(card)
    metadata = dict[str, Any]()
    graph.add_network(net, "output")
    if positive_class is not None:
        metadata["positive"] = str(positive_class)
    elif card.classes:
        metadata["classes"] = _to_portable_labels(card.classes).tolist()
        if net.n_outputs == 1:
            metadata["positive"] = str(card.classes[1])
    return graph.serialize_model(net.n_outputs, None, **metadata), graph.constant_bytes


def serialize_classifier(clf: PleatClassifier, card: ModelCard) -> tuple[bytes, int]:
    """Return an ONNX file of all nets and the label selection, and its weights' byte count."""
    graph = _GraphBuilder(card)
    nets = clf.networks_
    if len(nets) > 1:
        class_index = _add_class_selection(graph, cast(list[CutHead], clf.heads_))
    elif nets[0].n_outputs > 1:
        class_index = graph.add_node(
            "ArgMax", graph.add_network(nets[0], "output")[-1], axis=1, keepdims=0
        )
    else:
        is_positive = graph.add_node(
            "Greater", graph.add_network(nets[0], "output")[-1], graph.add_constant(0)
        )
        class_index = graph.add_node(
            "Reshape", graph.add_true_count(is_positive), graph.add_constant([-1], np.int64)
        )
    labels = _to_portable_labels(card.classes)
    n_outputs = sum(net.n_outputs for net in nets)
    graph.add_node("Gather", graph.add_constant(labels, labels.dtype), class_index, output="label")
    return graph.serialize_model(n_outputs, labels, classes=labels.tolist()), graph.constant_bytes


def _add_class_selection(graph: _GraphBuilder, heads: Sequence[CutHead]) -> str:
    """Add one-vs-rest `heads`; return the name of the predicted class index, shape (n_rows,).

    The class is that with the highest trend among the heads whose output is positive, or among
    all heads if none is. The heads' outputs are concatenated as "output", (n_rows, n_heads).
    """
    outputs = []
    trends = []
    for head in heads:
        values = graph.add_network(head.network)
        score = graph.add_affine(values[head.score.depth], *head.score.readout)
        outputs.append(values[-1])
        trends.append(_add_trend(graph, head, score))
    graph.add_node("Concat", *outputs, output="output", axis=1)
    is_positive = graph.add_node("Greater", "output", graph.add_constant(0))
    none_positive = graph.add_node(
        "Equal", graph.add_true_count(is_positive), graph.add_constant(0, np.int64)
    )
    is_eligible = graph.add_node("Or", is_positive, none_positive)
    trend = graph.add_node("Concat", *trends, axis=1)
    ranking = graph.add_node("Where", is_eligible, trend, graph.add_constant(-np.inf))
    return graph.add_node("ArgMax", ranking, axis=1, keepdims=0)


def _add_trend(graph: _GraphBuilder, head: CutHead, score: str) -> str:
    """Add the trend of `head` at the tensor `score`; return its name. Both are (n_rows, 1).

    Within a run, the trend is linear in the distance from the score to the nearest cut. The trend's
    `bend` is not applied.
    """
    trend = head.trend
    cuts = graph.add_constant(trend.cuts)
    distance = graph.add_node(
        "ReduceMin", graph.add_node("Abs", graph.add_node("Sub", score, cuts)), axes=[1]
    )
    is_positive_run = (np.arange(len(trend.cuts) + 1) + trend.first_positive) % 2
    slopes = graph.add_constant(np.where(is_positive_run, trend.slope, -trend.slope))
    intercepts = graph.add_constant(
        np.where(is_positive_run, trend.positive_offset, -trend.negative_offset)
    )
    run_index = graph.add_true_count(graph.add_node("Less", cuts, score))
    increment = graph.add_node("Mul", graph.add_node("Gather", slopes, run_index), distance)
    return graph.add_node("Add", increment, graph.add_node("Gather", intercepts, run_index))


def _to_portable_labels(classes: list[Any]) -> NDArray[Any]:
    """Return `classes` as booleans, 64-bit numbers or strings, which all runtimes can Gather."""
    labels = np.array(classes)
    return labels if labels.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)

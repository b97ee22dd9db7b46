"""Reading an ONNX graph backwards: from an output to its logits, and from those along its steps."""

import copy
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, format_list, import_extra
from pleatnet.network.importers.onnx_file import list_subgraphs, load_tensor
from pleatnet.network.importers.steps import Step, build_arithmetic_step, build_batch_norm_step

# These operators preserve a row's values and their order.
_IDENTITY_OPERATORS = {"Identity", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze"}
# `read_step` decides whether a node with one of these operators is an identity.
_POSSIBLE_IDENTITY_OPERATORS = {"Cast", "Gather", "Slice", *_IDENTITY_OPERATORS}
_CLASS_SELECTION_OPERATORS = {"Sigmoid", "Softmax", "LogSoftmax", "ArgMax"}
_LABELLING_OPERATORS = {
    "ZipMap",
    "ArrayFeatureExtractor",
    "Normalizer",
    "Cast",
    "Slice",
    *_IDENTITY_OPERATORS,
}
_QUANTIZED_OPERATOR_PATTERN = re.compile("[Qq]uantize|Integer|NBits|^QLinear|^QGemm")


class Graph:
    """An index of an ONNX graph's constants, shapes and computed tensors.

    Attributes
    ----------
    inputs : dict
        Each input's dtype and shape. A dynamic first dimension is -1, and any other is 0.
    sources : dict
        For each tensor that depends on the inputs, in topological order, the input-dependent
        tensors that it is computed from.
    producers : dict
        The node that outputs each tensor.
    batch_size : int
        The number of rows that the inputs hold, or 0 if that is dynamic.
    """

    def __init__(self, model: Any, weights_directory: Path | None) -> None:
        self.onnx, self.model, graph = import_extra("onnx", "onnx"), model, model.graph
        self._weights_directory = weights_directory or Path()
        self.opsets = {opset.domain: opset.version for opset in model.opset_import}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        densified = [self._densify(sparse) for sparse in graph.sparse_initializer]
        self.initializers |= {tensor.name: tensor for tensor in densified}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.inputs = {
            value.name: self._read_value_type(value)
            for value in graph.input
            if value.name not in self.initializers
        }
        if not self.inputs:
            raise ValueError("it has no inputs")
        self.sources: dict[str, list[str]] = {name: [] for name in self.inputs}
        for node in graph.node:
            sources = [name for name in _list_inputs(node) if name in self.sources]
            if sources or node.op_type.startswith(("Random", "If", "Loop", "Scan")):
                self.sources |= dict.fromkeys(node.output, sources)

        # Infer shapes for one row if the batch size is dynamic.
        static_model = copy.deepcopy(model)
        del static_model.graph.value_info[:], static_model.graph.sparse_initializer[:]
        static_model.graph.initializer.extend(densified)
        for value in static_model.graph.input:
            if value.name in self.inputs and self.inputs[value.name][1][0] < 0:
                for first in value.type.tensor_type.shape.dim[:1]:
                    first.dim_value = 1
        for value in static_model.graph.output:
            value.ClearField("type")
        inferred = self.onnx.shape_inference.infer_shapes(static_model, data_prop=True).graph
        self.types = {
            value.name: self._read_value_type(value)
            for value in [*inferred.output, *inferred.value_info, *inferred.input]
        }

        # A fixed first axis counts rows, unless the whole input is one vector.
        first, *rest = next(iter(self.inputs.values()))[1]
        multiplied = [n.input[0] for n in graph.node if n.op_type in ("MatMul", "Gemm")]
        is_vector = not rest or (rest == [1] and not self.sources.keys() >= {*multiplied})
        is_batch = not is_vector and self.types[graph.output[0].name][1][0] in (first, -1)
        self.batch_size = 0 if first < 0 else first if is_batch else 1

    def _read_value_type(self, value: Any) -> tuple[Any, list[int]]:
        """Return a ValueInfoProto's dtype, or None, and its shape in the form of `inputs`."""
        tensor = value.type.tensor_type
        first, *rest = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim] or [0, 0]
        dtype = tensor.elem_type and self.onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return dtype or None, [first or -1, *rest]

    def _get_shape(self, name: str) -> list[int]:
        """Return a tensor's shape, or [] if it is not known."""
        shape = [abs(size) for size in self.types.get(name, (None, [0]))[1]]
        return shape if all(shape) else []

    def _count_row_values(self, name: str) -> int:
        """Return the number of values in one row, or 0 if it is not known."""
        return math.prod(self._get_shape(name) or [0]) // max(self.batch_size, 1)

    def _to_array(self, tensor: Any) -> np.ndarray:
        if tensor.data_location == tensor.EXTERNAL:
            load_tensor(tensor := copy.deepcopy(tensor), self._weights_directory)
        return self.onnx.numpy_helper.to_array(tensor)

    def _densify(self, sparse: Any) -> Any:
        """Return a SparseTensorProto as a TensorProto."""
        values, indices = self._to_array(sparse.values), self._to_array(sparse.indices)
        dense = np.zeros(sparse.dims, values.dtype)
        flat = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)
        dense.flat[flat] = values
        return self.onnx.numpy_helper.from_array(dense, sparse.values.name)

    def _evaluate_constant(self, name: str) -> np.ndarray:
        """Return the value of a tensor that does not depend on the inputs."""
        if name in self.initializers:
            return self._to_array(self.initializers[name])
        from onnx.reference import ReferenceEvaluator

        node, opsets = self.producers[name], self.opsets
        if node.op_type == "Constant" and node.attribute[0].name == "sparse_value":
            return self._to_array(self._densify(node.attribute[0].sparse_tensor))
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            # The reference implements these from version 19, which extends the earlier ones.
            opsets = opsets | {"": max(opsets.get("", 0), 19)}
        inputs = {source: self._evaluate_constant(source) for source in node.input if source}
        return ReferenceEvaluator(node, opsets=opsets).run([name], inputs)[0]  # type: ignore

    def describe_quantization(self) -> str:
        """Return advice for a refused model that is quantized, or "" if it is not."""
        operators = {node.op_type for node in self.model.graph.node}
        if not (quantized := sorted(filter(_QUANTIZED_OPERATOR_PATTERN.search, operators))):
            return ""
        return (
            f"The model is quantized ({format_list(quantized)}), and no proof covers the integer "
            "arithmetic that onnxruntime uses for it. Leave its last dense layers in float32."
        )

    def _read_attributes(self, node: Any) -> dict[str, Any]:
        return {
            attribute.name: self.onnx.helper.get_attribute_value(attribute)
            for attribute in node.attribute
        }

    def read_step(self, name: str) -> Step | str:
        """Return the step that computes tensor `name`, or else a description of its operation."""
        if (node := self.producers.get(name)) is None or not self.sources.get(name):
            return node.op_type if node else "its input"
        operator, (source, *other_sources) = node.op_type, self.sources[name]
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            return f"{node.domain}.{operator}"
        if list_subgraphs(node):
            return operator
        mode = "".join(node.input[2:]) if operator == "Dropout" else ""
        if mode and (mode in self.sources or self._evaluate_constant(mode).any()):
            return "Dropout in training mode"
        if operator == "Cast":
            before, after = (self.types.get(tensor, [None])[0] for tensor in (source, name))
            if before is None and self.producers[source].domain == "ai.onnx.ml":
                before = np.float32  # ai.onnx.ml gives float32, which shape inference may miss.
            return Step(source) if before == after else f"Cast to {after}"
        sizes = [self._count_row_values(source), self._count_row_values(name)]
        selects_only_value = operator in ("Gather", "Slice") and sizes == [1, 1]
        if (operator in _IDENTITY_OPERATORS or selects_only_value) and node.input[0] == source:
            return Step(source)
        if other_sources:
            return f"{operator} of two computed values"
        if (step := self._read_affine_step(node, source, name)) is None:
            return operator
        expected_sizes = step.weights.shape[::-1] if step.is_dense else [sizes[1] or sizes[0]] * 2
        fits = all(
            size in (0, expected) for size, expected in zip(sizes, expected_sizes, strict=True)
        )
        return step if fits else f"{operator} on each token or pixel"

    def _read_affine_step(self, node: Any, source: str, name: str) -> Step | None:
        """Return a node whose other inputs are constants as a step, if it is one."""
        attributes, is_first, shape = (
            self._read_attributes(node),
            node.input[0] == source,
            self._get_shape(source),
        )
        constants = [
            self._evaluate_constant(tensor) for tensor in node.input if tensor and tensor != source
        ]

        def broadcast_to_row(values: Any, by_channel: bool = False) -> Any:
            """Broadcast a constant over one row. `Host.check_logits` detects rows that differ."""
            values, result = np.asarray(values, np.float64), self._get_shape(name)
            values = values.reshape(-1, *[1] * len(result[2:])) if by_channel else values
            values = np.broadcast_to(values, result) if result else values
            return values.ravel()[: self._count_row_values(name) or None]

        match node.op_type:
            case "MatMul" | "Gemm" if source in node.input[:2]:
                weights = constants[0].reshape(constants[0].shape[-2:])
                is_flipped = attributes.get("transB" if is_first else "transA", 0) != is_first
                weights = np.atleast_2d(weights.T if is_flipped else weights)
                bias = attributes.get("beta", 1.0) * broadcast_to_row(sum(constants[1:]))
                return Step(source, attributes.get("alpha", 1.0) * weights, bias)
            case "Conv" if is_first and not any(attributes.get("pads", ())):
                weights, bias = constants[0], broadcast_to_row(sum(constants[1:]), by_channel=True)
                if shape[1:] == [*weights.shape[1:]]:  # The kernel covers its whole input.
                    return Step(source, weights.reshape(len(weights), -1), bias)
            case "LinearClassifier":
                weights, bias = (
                    np.array(attributes["coefficients"], np.float32),
                    attributes["intercepts"],
                )
                if len(bias) == 1:
                    raise PleatnetError(
                        "The model's LinearClassifier has one row of coefficients for two classes. "
                        "onnxruntime then returns the scores [1 - z, z], which do not select the "
                        "same class as its label, z > 0. Give it one row for each class, -w and w, "
                        "as skl2onnx does."
                    )
                return Step(source, weights.reshape(len(bias), -1), np.array(bias))
            case "Relu":
                return Step(source, relu=True)
            case "Neg":
                return Step(source, -1.0)
            case "Add" | "Sub" | "Mul" | "Div" if is_first or node.op_type != "Div":
                return build_arithmetic_step(
                    source, node.op_type.lower(), broadcast_to_row(constants[0]), is_first
                )
            case "Scaler":
                scale = np.array(attributes.get("scale", 1.0))
                return Step(source, scale, -scale * attributes.get("offset", 0.0))
            case "BatchNormalization" if is_first and not attributes.get("training_mode"):
                statistics = (broadcast_to_row(constant, by_channel=True) for constant in constants)
                return build_batch_norm_step(
                    source, *statistics, epsilon=attributes.get("epsilon", 1e-5)
                )
            case "Transpose" if size := self._count_row_values(source):
                from scipy.sparse import eye_array

                order = np.arange(math.prod(shape)).reshape(shape).transpose(attributes.get("perm"))
                if (first := order.ravel()[:size]).max() < size:
                    return Step(source, eye_array(size, format="csr")[first])
        return None

    def list_concatenated_inputs(self, name: str) -> list[str]:
        """Return, in order, the inputs that tensor `name` concatenates; "" for any other part."""
        if (node := self.producers.get(name)) is None:
            return [name]
        is_cast = node.op_type == "Cast" and node.input[0] in self.inputs
        is_row = node.op_type == "Concat" and self._read_attributes(node)["axis"] in (1, -1)
        if is_cast or is_row or node.op_type in ("FeatureVectorizer", "Identity"):
            return [
                input_name
                for source in node.input
                for input_name in self.list_concatenated_inputs(source)
            ]
        return [""]

    def trace_output_to_logits(self, output: str) -> tuple[str, list[Any]]:
        """Walk back from `output` past softmax, argmax and label lookups.

        Return the name of the logits, and the nodes between them and the output.
        """
        name, logits, node_count = output, output, 0
        nodes: list[Any] = []
        while (node := self.producers.get(name)) and self.sources.get(name):
            if node.op_type == "LinearClassifier":
                return node.output[1], nodes
            selects_class = node.op_type in _CLASS_SELECTION_OPERATORS or self._is_mirrored_score(
                node
            )
            is_identity = node.op_type in _POSSIBLE_IDENTITY_OPERATORS and isinstance(
                self.read_step(name), Step
            )
            if not (
                selects_class
                or is_identity
                or node.op_type in _LABELLING_OPERATORS
                or self._is_lookup(node)
            ):
                break
            source = self.sources[name][-1 if node.op_type == "Concat" else 0]
            nodes.append(node)
            if selects_class or (is_identity and logits == name):
                logits, node_count = source, len(nodes)
            name = source
        return logits, nodes[:node_count]

    def _is_lookup(self, node: Any) -> bool:
        """Whether a node looks computed indices up in a constant, such as a list of classes."""
        is_gather = node.op_type in ("ArrayFeatureExtractor", "Gather")
        return is_gather and node.input[0] not in self.sources

    def _is_mirrored_score(self, node: Any) -> bool:
        """Whether a node expands one score to [1 - p, p] or [z * -1, z], as skl2onnx does."""
        producers = [self.producers.get(name) for name in node.input]
        if node.op_type != "Concat" or len(producers) != 2 or None in producers:
            return False
        mirror, score = (self.producers[name] for name in node.input)
        if (mirror.op_type, score.op_type) == ("Sub", "Sigmoid"):
            (constant, operand), expected = mirror.input, 1
        elif mirror.op_type == "Mul":
            (operand, constant), expected = mirror.input, -1
        else:
            return False
        is_constant = constant not in self.sources
        return (
            operand == node.input[1]
            and is_constant
            and (self._evaluate_constant(constant) == expected).all()
        )

    def read_classes(self, nodes: list[Any], width: int) -> tuple[list[Any] | None, bool]:
        """Return any class labels in the `nodes` after `width` logits, and `Host.uses_sigmoids`."""
        classes, operators = None, {node.op_type for node in nodes}
        if width > 1 and "Sigmoid" in operators and "ArgMax" not in operators:
            raise PleatnetError(
                f"The model's Sigmoid does not select one class per row from its {width} logits, "
                "so it is multilabel. End it with Softmax or ArgMax, or with the logits."
            )
        for node in nodes:
            attributes = self._read_attributes(node)
            if (
                self._is_lookup(node)
                and (table := self._evaluate_constant(node.input[0])).ndim == 1
            ):
                classes = table.tolist()
            elif node.op_type == "LinearClassifier":
                classes = attributes.get("classlabels_strings") or attributes["classlabels_ints"]
                operators.add("Sigmoid" if attributes.get("post_transform") == b"LOGISTIC" else "")
        labels = [label.decode() if isinstance(label, bytes) else label for label in classes or ()]
        return labels or None, width > 1 and "Sigmoid" in operators

    def find_descendants(self, tensor: str) -> set[str]:
        """Return the outputs of the node that makes `tensor`, and every tensor after them."""
        descendants = set(self.producers[tensor].output)
        for name, sources in self.sources.items():
            if descendants.intersection(sources):
                descendants.add(name)
        return descendants


def _list_inputs(node: Any) -> list[str]:
    """Return a node's inputs, and the names that its bodies read, which include outer tensors."""
    names = list(node.input)
    for body in list_subgraphs(node):
        names += [name for inner in body.node for name in _list_inputs(inner)]
        names += [output.name for output in body.output]
    return names

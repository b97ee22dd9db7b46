"""ONNX models, read from their graph and run by onnxruntime."""

import copy
import json
import math
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.bump import Branch
from pleatnet.network.importers import onnx_branch
from pleatnet.network.importers.host import Host
from pleatnet.network.importers.onnx_file import load_model, resolve_locations
from pleatnet.network.importers.onnx_graph import Graph
from pleatnet.network.importers.rows import as_array, generate_input_names, select_named_columns
from pleatnet.network.importers.steps import find_logits, get_last_dense_step
from pleatnet.utils.arrays import Floats


class OnnxHost(Host):
    """The host of an ONNX path or ModelProto. Its features and logits are tensors of the graph."""

    def __init__(self, source: Any, features: str | None = None, X: Any = None) -> None:
        self._sessions: dict[str | None, Any] = {}
        try:
            self.model, self.weights_directory = load_model(source)
            self.unpatched, branch, branch_features = onnx_branch.split_branch(self.model)
            self._read_graph(
                Graph(self.unpatched, self.weights_directory), branch_features or features
            )
        except PleatnetError:
            raise
        except (ValueError, LookupError, RuntimeError, TypeError) as error:
            raise PleatnetError(
                f"This ONNX graph is invalid, or uses a feature that pleatnet cannot read "
                f"({type(error).__name__}: {error}). Run onnx.checker, or export it again."
            ) from error
        if branch:
            self.bumps = branch.to_bumps(self.n_features)
            nodes = self.list_patched_nodes(Branch.from_bumps(self.bumps, self.layers[-1][1]))
            onnx_branch.require_same_nodes(self.model.graph.node, nodes)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the sessions: they cannot be pickled, and a copy may get another branch."""
        return vars(self) | {"_sessions": {}}

    def _read_graph(self, graph: Graph, features: str | None) -> None:
        """Find the logits, layers, classes and inputs, and set the attributes that hold them."""
        endings = {
            output.name: graph.trace_output_to_logits(output.name)
            for output in self.unpatched.graph.output
        }
        outputs = {logits: name for name, (logits, _) in endings.items()}
        self.precision_advice = graph.describe_quantization()
        try:
            self._logits, self.obstacle, steps = find_logits(
                outputs, graph.read_step, graph.sources
            )
        except PleatnetError as error:
            if not self.precision_advice:
                raise
            raise PleatnetError(f"{error} {self.precision_advice}") from error
        output_nodes = [
            node for end, nodes in endings.values() if end == self._logits for node in nodes
        ]
        output_nodes += [node for node in self.unpatched.graph.node if self._logits in node.input]
        width = get_last_dense_step(steps).weights.shape[0]
        self.classes, self.uses_sigmoids = graph.read_classes(
            [graph.producers[self._logits], *output_nodes], width
        )
        self.inputs, self._batch_size = graph.inputs, graph.batch_size
        if sorted(joined := graph.list_concatenated_inputs(steps[0].source)) == sorted(self.inputs):
            self.inputs, self.obstacle = {name: self.inputs[name] for name in joined}, ""
        self.sizes = [
            abs(math.prod(shape)) // max(self._batch_size, 1) for _, shape in self.inputs.values()
        ]
        self.n_inputs = sum(self.sizes) if all(self.sizes) else 0
        self.takes_text = [dtype.kind == "O" for dtype, _ in self.inputs.values()]
        is_by_column = len(self.sizes) > 1 and set(self.sizes) == {1}
        self.names = list(self.inputs) if is_by_column else None
        if self.unpatched.producer_name == "pleatnet":
            metadata = {entry.key: entry.value for entry in self.unpatched.metadata_props}
            self.classes, names = (
                json.loads(metadata.get(key, "null")) for key in ("classes", "inputs")
            )
            self.names = None if names == generate_input_names(len(names or ())) else names
        self._features = self._set_layers(steps, lambda name: [name], features)
        self.auxiliary_outputs = endings.keys() - graph.find_descendants(self._logits)

    def _convert_inputs(self, X: Any, argument: str) -> Any:
        """Return an array for each input. A plain table's columns are split among them."""
        if isinstance(X, tuple) and len(X) == len(self.inputs):
            return tuple(map(as_array, X))
        is_named = self.names or not hasattr(X, "shape")
        if is_named and (columns := select_named_columns(X, list(self.inputs), argument)):
            return tuple(columns)
        split_indices = np.cumsum(self.sizes)[:-1] if all(self.sizes) else len(self.inputs)
        return tuple(np.split(as_array(X), split_indices, axis=-1))

    def _run_batch(self, inputs: Any, features: bool) -> Any:
        name = self._features if features else self._logits
        return self._run_session(self._get_session(name), [name], inputs)[name]

    def _run_outputs(self, inputs: Any) -> dict[str, Any]:
        names = [output.name for output in self.model.graph.output]
        return self._run_session(self._get_session(None), names, inputs)

    def _run_session(self, session: Any, names: list[str], inputs: Any) -> dict[str, np.ndarray]:
        """Return each named tensor as (rows, values), or empty if it has no such shape."""
        row_count, runs = len(inputs[0]), []
        batch_size = self._batch_size or row_count
        for start in range(0, row_count, batch_size):
            # A file may fix its batch size, so pad the last batch with copies of the last row.
            rows = np.minimum(np.arange(start, start + batch_size), row_count - 1)
            named_inputs = zip(self.inputs.items(), inputs, strict=True)
            feeds = {
                name: _convert_to_declared_type(values[rows], *input_type)
                for (name, input_type), values in named_inputs
            }
            runs.append([self._to_rows(output, batch_size) for output in session.run(names, feeds)])
        outputs = (np.concatenate(parts)[:row_count] for parts in zip(*runs, strict=True))
        return dict(zip(names, outputs, strict=True))

    def _to_rows(self, output: Any, row_count: int) -> np.ndarray:
        """Return a session's `output` as (row_count, values), or (row_count, 0) if indivisible."""
        if isinstance(output, list) and output and isinstance(output[0], dict):  # From ZipMap.
            keys = self.classes if {*(self.classes or ())} == output[0].keys() else output[0]
            output = np.array([[row[key] for key in keys or ()] for row in output], np.float32)
        elif isinstance(output, list):  # A sequence of tensors.
            output = np.concatenate([[], *map(np.ravel, output)])
        values = np.asarray(output)
        return (
            np.empty((row_count, 0)) if values.size % row_count else values.reshape(row_count, -1)
        )

    def _get_session(self, name: str | None) -> Any:
        """Return a session that also outputs the tensor `name`; for None, the model as it is."""
        is_output = any(output.name == name for output in self.model.graph.output)
        has_transform = any(node.op_type == "LinearClassifier" for node in self.model.graph.node)
        name = None if is_output and not has_transform else name
        if name not in self._sessions:
            runtime, model = import_extra("onnxruntime", "onnx"), copy.deepcopy(self.model)
            if name and not is_output:
                model.graph.output.add().name = name
            for node in model.graph.node:  # So that a LinearClassifier gives its logits.
                for attribute in node.attribute:
                    if (
                        name
                        and attribute.name == "post_transform"
                        and node.output[-1].endswith(name)
                    ):
                        attribute.s = b"NONE"
            options = runtime.SessionOptions()
            options.log_severity_level = 4
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            if self.weights_directory:
                key = "session.model_external_initializers_file_folder_path"
                options.add_session_config_entry(
                    key, resolve_locations(model, self.weights_directory)
                )
            self._sessions[name] = runtime.InferenceSession(model.SerializeToString(), options)
        return self._sessions[name]

    def _round_to_input_types(self, rows: Floats) -> Floats:
        parts = zip(self._convert_inputs(rows, "X"), self.inputs.values(), strict=True)
        return np.hstack([part.astype(dtype) for part, (dtype, _) in parts]).astype(rows.dtype)

    def list_patched_nodes(self, branch: Branch) -> list[Any]:
        """Return the nodes of the unpatched graph with those of `branch` inserted."""
        return onnx_branch.list_patched_nodes(
            self.unpatched, branch, self._features, self.n_features, self._logits
        )


def _convert_to_declared_type(values: np.ndarray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    """Return `values` in an input's declared dtype and shape (see `Graph.inputs`)."""
    if dtype.kind in "iu" and values.dtype.kind in "iuf" and (values.astype(dtype) != values).any():
        raise ValueError(f"it takes integers that fit in {dtype}")
    values = (values.astype(str) if dtype.kind == "O" else values).astype(dtype)
    actual_axes, declared_axes = (
        [size for size in sizes if size > 1] for sizes in (values.shape[1:], shape)
    )
    # Reshape only flat rows and axes of length 1. The runtime validates any other layout.
    if all(shape) and (len(actual_axes) < 2 or actual_axes == declared_axes[-len(actual_axes) :]):
        return values.reshape([len(values), *shape[1:]] if shape[0] < 0 else shape)
    return values

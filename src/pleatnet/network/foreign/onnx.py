"""ONNX models, read from their graph and run by onnxruntime."""

import copy
import json
import math
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.bump import Branch
from pleatnet.network.foreign import onnx_branch
from pleatnet.network.foreign.host import Host
from pleatnet.network.foreign.onnx_file import load_model, resolve_locations
from pleatnet.network.foreign.onnx_graph import Graph
from pleatnet.network.foreign.rows import as_array, by_name, unnamed_inputs
from pleatnet.network.foreign.steps import find_logits, last_dense
from pleatnet.utils.arrays import Floats


class OnnxHost(Host):
    """A path or a ModelProto. Its features and its logits are tensors of the graph."""

    def __init__(self, source: Any, features: str | None = None, X: Any = None) -> None:
        self._sessions: dict[str | None, Any] = {}
        try:
            self.model, self.weights_folder = load_model(source)
            self.bare, branch, earlier = onnx_branch.split(self.model)
            self._read(Graph(self.bare, self.weights_folder), earlier or features)
        except PleatnetError:
            raise
        except (ValueError, LookupError, RuntimeError, TypeError) as error:
            raise PleatnetError(
                f"This ONNX graph is invalid, or uses a feature that pleatnet cannot read "
                f"({type(error).__name__}: {error}). Run onnx.checker, or export it again."
            ) from error
        if branch:
            self.bumps = branch.bumps(self.n_features)
            onnx_branch.require_same(self.model, self.with_bumps(self.bumps).model)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the sessions: they cannot be pickled, and a copy may get another branch."""
        return vars(self) | {"_sessions": {}}

    def _read(self, graph: Graph, features: str | None) -> None:
        ends = {output.name: graph.ending(output.name) for output in self.bare.graph.output}
        outputs = {logits: name for name, (logits, _) in ends.items()}
        self.precision_advice = graph.describe_quantization()
        try:
            self._logits, self.obstacle, steps = find_logits(outputs, graph.step, graph.sources)
        except PleatnetError as error:
            if not self.precision_advice:
                raise
            raise PleatnetError(f"{error} {self.precision_advice}") from error
        ending = [node for end, nodes in ends.values() if end == self._logits for node in nodes]
        ending += [node for node in self.bare.graph.node if self._logits in node.input]
        width = last_dense(steps).weights.shape[0]
        self.classes, self.uses_sigmoids = graph.labels([graph.made[self._logits], *ending], width)
        self.inputs, self._rows = graph.inputs, graph.rows
        if sorted(joined := graph.joined(steps[0].source)) == sorted(self.inputs):
            self.inputs, self.obstacle = {name: self.inputs[name] for name in joined}, ""
        self.sizes = [abs(math.prod(s)) // max(self._rows, 1) for _, s in self.inputs.values()]
        self.n_inputs = sum(self.sizes) if all(self.sizes) else 0
        self.takes_text = [dtype.kind == "O" for dtype, _ in self.inputs.values()]
        is_by_column = len(self.sizes) > 1 and set(self.sizes) == {1}
        self.names = list(self.inputs) if is_by_column else None
        if self.bare.producer_name == "pleatnet":
            facts = {entry.key: entry.value for entry in self.bare.metadata_props}
            self.classes, names = (json.loads(facts.get(k, "null")) for k in ("classes", "inputs"))
            self.names = None if names == unnamed_inputs(len(names or ())) else names
        self._features = self._set_layers(steps, lambda name: [name], features)
        self.auxiliary_outputs = ends.keys() - graph.find_descendants(self._logits)

    def _inputs(self, X: Any, argument: str) -> Any:
        """Return an array for each input. A plain table's columns are split among them."""
        if isinstance(X, tuple) and len(X) == len(self.inputs):
            return tuple(map(as_array, X))
        is_named = self.names or not hasattr(X, "shape")
        if is_named and (columns := by_name(X, list(self.inputs), argument)):
            return tuple(columns)
        cuts = np.cumsum(self.sizes)[:-1] if all(self.sizes) else len(self.inputs)
        return tuple(np.split(as_array(X), cuts, axis=-1))

    def _run(self, inputs: Any, features: bool) -> Any:
        name = self._features if features else self._logits
        return self._run_session(self._get_session(name), [name], inputs)[name]

    def _run_outputs(self, inputs: Any) -> dict[str, Any]:
        names = [output.name for output in self.model.graph.output]
        return self._run_session(self._get_session(None), names, inputs)

    def _run_session(self, session: Any, names: list[str], inputs: Any) -> dict[str, np.ndarray]:
        """Return each named tensor as (rows, values), or empty if it has no such shape."""
        count, runs = len(inputs[0]), []
        size = self._rows or count
        for start in range(0, count, size):  # A file may fix its batch size: repeat the last row.
            rows = np.minimum(np.arange(start, start + size), count - 1)
            given = zip(self.inputs.items(), inputs, strict=True)
            feeds = {name: _as_declared(values[rows], *kind) for (name, kind), values in given}
            runs.append([self._to_rows(output, size) for output in session.run(names, feeds)])
        outputs = (np.concatenate(parts)[:count] for parts in zip(*runs, strict=True))
        return dict(zip(names, outputs, strict=True))

    def _to_rows(self, output: Any, row_count: int) -> np.ndarray:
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
            if self.weights_folder:
                key = "session.model_external_initializers_file_folder_path"
                options.add_session_config_entry(key, resolve_locations(model, self.weights_folder))
            self._sessions[name] = runtime.InferenceSession(model.SerializeToString(), options)
        return self._sessions[name]

    def _round_to_input_types(self, rows: Floats) -> Floats:
        parts = zip(self._inputs(rows, "X"), self.inputs.values(), strict=True)
        return np.hstack([part.astype(dtype) for part, (dtype, _) in parts]).astype(rows.dtype)

    def _graft(self, branch: Branch) -> Any:
        return onnx_branch.graft(self.bare, branch, self._features, self.n_features, self._logits)


def _as_declared(values: np.ndarray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    """Return rows in an input's type and shape."""
    if dtype.kind in "iu" and values.dtype.kind in "iuf" and (values.astype(dtype) != values).any():
        raise ValueError(f"it takes whole numbers that fit in {dtype}")
    values = (values.astype(str) if dtype.kind == "O" else values).astype(dtype)
    given, axes = ([size for size in each if size > 1] for each in (values.shape[1:], shape))
    # Only flat rows and axes of length 1 are reshaped. The runtime judges any other layout.
    if all(shape) and (len(given) < 2 or given == axes[-len(given) :]):
        return values.reshape([len(values), *shape[1:]] if shape[0] < 0 else shape)
    return values

"""Reading an ONNX file, and the external data files that hold its weights."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pleatnet.errors import PleatnetError, import_extra

_MAX_WEIGHT_BYTES = 1_900_000_000  # Inside a ModelProto, which holds 2**31 in all.


def load_model(source: Any) -> tuple[Any, Path | None]:
    """Return a path's or a ModelProto's model, and the directory of any weights left on disk."""
    onnx = import_extra("onnx", "onnx")
    from google.protobuf.message import DecodeError

    is_loaded = isinstance(source, onnx.ModelProto)
    try:
        model = source if is_loaded else onnx.load(source, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise _build_incomplete_error(str(error)) from error
    if not (model.graph.input and model.graph.output):
        raise _build_incomplete_error("it has no inputs or no outputs")
    external = list_external_tensors(model)
    is_large = _count_weight_bytes(model) > _MAX_WEIGHT_BYTES
    if is_loaded and (external or is_large):
        raise PleatnetError("This model's weights are large or external. Pass its path.")
    if external and is_large:
        return model, Path(source).parent.resolve()
    for tensor in external:
        load_tensor(tensor, Path(source).parent)
    return model, None


def _build_incomplete_error(cause: str) -> PleatnetError:
    return PleatnetError(
        f"This is not a complete ONNX model ({cause}). Export it again, and keep any .data file "
        "beside it."
    )


def _count_weight_bytes(model: Any) -> int:
    dtype = import_extra("onnx", "onnx").helper.tensor_dtype_to_np_dtype
    return sum(math.prod(t.dims) * dtype(t.data_type).itemsize for t in model.graph.initializer)


def list_subgraphs(node: Any) -> list[Any]:
    """Return the bodies of a node such as If, Loop or Scan."""
    return [graph for field in node.attribute for graph in (field.g, *field.graphs) if graph.output]


def list_external_tensors(model: Any) -> list[Any]:
    """Return the tensors whose values are in another file."""
    tensors = [*_walk_tensors(model.graph)]
    for function in model.functions:
        tensors += _walk_node_tensors(function.node)
    return [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]


def _walk_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _walk_node_tensors(graph.node)


def _walk_node_tensors(nodes: Any) -> Iterator[Any]:
    for node in nodes:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
        for subgraph in list_subgraphs(node):
            yield from _walk_tensors(subgraph)


def _resolve_data_file(tensor: Any, directory: Path) -> Path:
    """Return the file that holds a tensor. Its name must be in `directory`, and may be a link."""
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    if Path(location).anchor or ".." in Path(location).parts:
        raise PleatnetError(
            f"The model reads weights from {location!r}, which is outside its directory. Export "
            "it again with its data file beside it."
        )
    if not (directory / location).is_file():
        raise _build_incomplete_error(f"its data file {location!r} is missing")
    return (directory / location).resolve()


def load_tensor(tensor: Any, directory: Path) -> None:
    """Read an external tensor's values into it. onnx's own loader refuses linked files."""
    path = _resolve_data_file(tensor, directory)
    fields, file_size = {e.key: e.value for e in tensor.external_data}, path.stat().st_size
    offset = int(fields.get("offset", 0))
    length = int(fields.get("length", file_size - offset))
    if not 0 <= offset <= offset + length <= file_size:
        raise _build_incomplete_error(f"its data file {fields['location']!r} is truncated")
    with path.open("rb") as file:
        file.seek(offset)
        tensor.raw_data = file.read(length)
    tensor.data_location = tensor.DEFAULT
    del tensor.external_data[:]


def resolve_locations(model: Any, directory: Path) -> str:
    """Resolve symlinks in the external tensors' locations, in place; return their common root.

    The locations are relative to `directory` before the call, and to the result after it.
    """
    tensors = list_external_tensors(model)
    paths = [_resolve_data_file(tensor, directory) for tensor in tensors]
    root = os.path.commonpath([path.parent for path in paths])
    for tensor, path in zip(tensors, paths, strict=True):
        entry = next(entry for entry in tensor.external_data if entry.key == "location")
        entry.value = str(path.relative_to(root))
    return root

"""Loading any model that a command accepts. A compressed table needs no pandas or scikit-learn."""

from pathlib import Path
from typing import Any

from pleatnet.model_file import load
from pleatnet.network import Network, import_dense_layers, import_model


def load_model_file(path: Path, features: str | None = None) -> Any:
    """Return an `Imported` for an ONNX file or a saved `Network`, or else the stored model.

    That is a classifier, or a `CompressedTable` from a model file or a header. `features` names the
    ONNX tensor from which the net's dense layers start.
    """
    # A model file may have any name, and its JSON starts with a brace, which a header never does.
    if path.suffix.lower() == ".h" and not path.read_bytes().startswith(b"{"):
        from pleatnet.lookup.c.header_reader import read_header

        return read_header(path)
    if path.suffix.lower() == ".onnx":
        if not (net := import_dense_layers(path, features)).features_name:
            net.host.require_chain()
        return net
    return import_model(model) if isinstance(model := load(path), Network) else model

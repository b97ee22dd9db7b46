"""Serialising a classifier or a net as ONNX or as a C header."""

from pathlib import Path
from typing import Any, Literal

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError, format_list
from pleatnet.exporters.c import render_header
from pleatnet.exporters.model_card import build_model_card, resolve_model
from pleatnet.exporters.onnx import serialize_chain, serialize_classifier
from pleatnet.messages import Parameter
from pleatnet.network import import_model
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Precision


def serialize_net(
    clf: Any, directory: Path, name: str | None, chain: bool, label: object
) -> tuple[bytes, int, Precision | Literal["int32"]]:
    """Return a file's content, the bytes of its weights, and its arithmetic.

    The file is a C header with the prefix `name`, or ONNX if `name` is None. It will be written
    in `directory`. The other parameters are those of `export`.
    """
    model = resolve_model(clf)
    heads = model.heads_ if isinstance(model, PleatClassifier) else []
    if label is not None and (not chain or len(heads) < 2):
        raise PleatnetError(
            t"{Parameter('label', label)} requires {Parameter('chain', True)} and a model with "
            t"several classes, each with its own net. Leave it out here."
        )

    uses_int32 = name is not None and any(head.ranges is not None for head in heads)
    card = build_model_card(model, uses_int32)
    if name is not None:
        header_model = model if isinstance(model, PleatClassifier) else import_model(model).network
        text, weight_bytes = render_header(header_model, card, name)
        content = text.encode()
    elif isinstance(model, Patched) and not chain:
        content, weight_bytes = model.to_onnx_bytes(
            lambda net: serialize_chain(net, card), directory
        )
    elif not isinstance(model, PleatClassifier):
        content, weight_bytes = serialize_chain(import_model(model).network, card)
    elif chain:
        head_index = _find_class_index(label, card.classes) if len(heads) > 1 else 0
        content, weight_bytes = serialize_chain(heads[head_index].network, card, label)
    else:
        content, weight_bytes = serialize_classifier(model, card)
    return content, weight_bytes, "int32" if uses_int32 else card.precision


def _find_class_index(label: object, classes: list[Any]) -> int:
    """Return the index of `label` in `classes`, comparing both as text."""
    # The command line passes only text.
    class_names = [str(class_label) for class_label in classes]
    if label is None or str(label) not in class_names:
        received = "" if label is None else f"; got {label!r}"
        raise PleatnetError(
            t"A chain holds one net, and this model has one net per class. "
            t"Choose {Parameter('label')} among {format_list(class_names)}{received}."
        )
    return class_names.index(str(label))

"""Rendering a C header from its template and its constants."""

import re
from collections import Counter
from typing import Any, cast

from pleatnet.classifier import PleatClassifier
from pleatnet.classifier.fit import CutHead, SlotHead
from pleatnet.exporters.c.floating import store_cuts, store_network, store_slots
from pleatnet.exporters.c.integer import store_integer
from pleatnet.exporters.c.packed import store_packed
from pleatnet.exporters.c.record import RowStruct
from pleatnet.exporters.model_card import ModelCard
from pleatnet.network import Network
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import (
    ConstantPool,
    format_c_type,
)
from pleatnet.utils.c_source.environment import create_environment
from pleatnet.utils.c_source.labels import LabelSet

_TEMPLATES = create_environment("pleatnet.exporters.c", "pleatnet.lookup.c")


def count_header_bytes(model: PleatClassifier | Network) -> int:
    """Return the bytes of constants in a model's C header, without writing it."""
    constants = ConstantPool("model")
    _store_constants(model, constants)
    return constants.n_bytes


def render_header(model: PleatClassifier | Network, card: ModelCard, name: str) -> tuple[str, int]:
    """Return the text of a model's header, and the bytes of its constants, without the label text.

    `name` is the prefix of every C identifier.
    """
    text.check_prefix(name)
    constants, scope = ConstantPool(name), Counter(["row", "encode", "predict_row"])
    template, context = _store_constants(model, constants)
    labels = [str(label) for label in card.classes or range(max(2, context["net"]["n_outputs"]))]
    inputs = [
        text.Identifier(f"x_{text.format_identifier(input_name)}", input_name, scope)
        for input_name in card.input_names
    ]
    weight_bytes = constants.n_bytes
    label_set = LabelSet.from_texts(labels, constants, scope)
    row_struct = None if isinstance(model, Network) else RowStruct(model, name, scope)
    context |= {
        "name": name,
        "card": card,
        "bare": row_struct is None,
        "real": format_c_type(card.precision),
        "constants": constants,
        "inputs": [str(input_name).removeprefix("x_") for input_name in inputs],
        "labels": label_set,
    }
    body = _TEMPLATES.get_template(f"{template}.h.jinja").render(context)
    if row_struct and row_struct.members:
        scope.update(set(re.findall(rf"\b{name}_(\w+)", body)))  # The template's own names.
        struct_template = _TEMPLATES.get_template("record.h.jinja")
        body += struct_template.render(
            context, input=row_struct.input_type, fields=row_struct.members
        )
    return text.add_include_guard(body), weight_bytes


def _store_constants(
    model: PleatClassifier | Network, constants: ConstantPool
) -> tuple[str, dict[str, Any]]:
    """Add the model's arrays to `constants`, and return its template's name and context."""
    if isinstance(model, Network):
        return "network", {"net": store_network(model, "net", constants), "slots": None}
    head = model.heads_[0]
    store = _store_slot_head if head.lookup_kind == "slots" else _store_cut_heads
    return store(model, constants)


def _store_cut_heads(model: PleatClassifier, constants: ConstantPool) -> tuple[str, dict[str, Any]]:
    heads = cast(list[CutHead], model.heads_)
    if (ranges := heads[0].ranges) is not None:
        return "integer", {"ranges": ranges.tolist()} | store_integer(heads, ranges, constants)
    return "cuts", {"heads": store_cuts(heads, constants)}


def _store_slot_head(model: PleatClassifier, constants: ConstantPool) -> tuple[str, dict[str, Any]]:
    head = cast(SlotHead, model.heads_[0])
    if head.ranges is not None:
        context = store_packed(head.packed, model.schema_, constants)
        return "packed", {"ranges": head.ranges.tolist()} | context
    front = store_network(head.score, "front", constants)
    return "network", {"net": front, "slots": store_slots(head, constants)}

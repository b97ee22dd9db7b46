"""Reading older formats by converting each version to the next."""

from typing import Any

from pleatnet.classifier.fit import SlotHead
from pleatnet.classifier.packing import compress_grid_slots
from pleatnet.model_file.records import decode_value, encode_value

StoredModel = dict[str, Any]


def migrate_model(model: StoredModel, version: int) -> StoredModel:
    """Convert a classifier stored in format `version` to the current format."""
    for migrate in (_migrate_1_to_2, _migrate_2_to_3, _migrate_3_to_4)[version - 1 :]:
        model = migrate(model)
    return model


def _migrate_1_to_2(model: StoredModel) -> StoredModel:
    for head in model["heads"]:
        kinds, spans = head["steps"]
        head["steps"] = {"kinds": kinds, "spans": spans}
        head["errors"] = len(head["certificate"]["misclassified"])
        head["minimal"] = False  # Format 1 relied on an unverified linear program.
    return model | {"summary": None}


def _migrate_2_to_3(model: StoredModel) -> StoredModel:
    """Replace the `minimal` flag by bounds. A minimal net had no neurons, or two in one layer."""
    for head in model["heads"]:
        has_layer = bool(head.pop("minimal") and head["network"]["stacks"])
        head |= {"least_size": 2 * has_layer, "least_depth": int(has_layer)}
    return model | {"least_size": model["heads"][0]["least_size"] * (len(model["heads"]) == 1)}


def _migrate_3_to_4(model: StoredModel) -> StoredModel:
    """Replace a grid's `filters`, whose ribbons had another hash, by `corrections`.

    The slots define the answer on every cell, so the corrections are solved from them.
    """
    for head in model["heads"]:
        if head.pop("filters", None):
            packed = compress_grid_slots(decode_value(SlotHead, head).packed)
            head["corrections"] = encode_value(packed.corrections)
    return model

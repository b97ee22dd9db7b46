"""Converting a classifier or a bare `Network` to and from the "model" object of a model file."""

from typing import Any

from pleatnet.classifier import PleatClassifier, unwrap_pipeline
from pleatnet.errors import PleatnetError
from pleatnet.model_file.classifier import decode_classifier, encode_classifier
from pleatnet.model_file.migrations import StoredModel, migrate_model
from pleatnet.model_file.records import decode_value, encode_value
from pleatnet.network import Network


def encode_net(clf: Any) -> StoredModel:
    """Return a classifier, a pipeline or a `Network` in JSON types."""
    model = unwrap_pipeline(clf)
    if isinstance(model, PleatClassifier):
        return encode_classifier(model)
    if isinstance(model, Network):
        return {"network": encode_value(model)}
    raise PleatnetError(
        "save takes a fitted PleatClassifier, a pipeline of a TableEncoder and one, a "
        f"CompressedTable or a Network, not a {type(model).__name__}."
    )


def decode_net(model: StoredModel, version: int) -> PleatClassifier | Network:
    """Invert `encode_net`, for a `model` that was stored in format `version`."""
    if "network" in model:
        return decode_value(Network, model["network"])
    return decode_classifier(migrate_model(model, version))

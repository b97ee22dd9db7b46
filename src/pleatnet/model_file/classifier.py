"""Converting a fitted classifier to and from the "model" object of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pleatnet.classifier import PleatClassifier, TrainingSummary
from pleatnet.classifier.fit import CutHead, SlotHead
from pleatnet.model_file.records import decode_value, encode_value
from pleatnet.utils.column_values import to_named_dict

_ARRAY_PARAMETERS = ("projection", "radius")


def encode_classifier(clf: PleatClassifier) -> dict[str, Any]:
    """Return the fitted classifier in JSON types."""
    check_is_fitted(clf)
    parameters = clf.get_params()
    for name in _ARRAY_PARAMETERS:
        if (value := parameters[name]) is not None:
            parameters[name] = to_named_dict(value) or np.asarray(value, np.float64)
    if isinstance(clf.class_weight, Mapping):  # JSON object keys can only be strings.
        parameters["class_weight"] = list(clf.class_weight.items())
    if isinstance(clf.random_state, np.random.RandomState):
        parameters["random_state"] = None  # An advanced generator cannot repeat the fit.
    model = {
        "parameters": parameters,
        "classes": clf.classes_.astype(str) if clf.classes_.dtype.kind in "mM" else clf.classes_,
        "classes_dtype": clf.classes_.dtype.str,
        "feature_names": getattr(clf, "feature_names_in_", None),
        "schema": clf.schema_.to_dict() if clf.schema_ else None,
        "misclassified": clf.misclassified_,
        "class_errors": clf.class_errors_,
        "class_counts": clf.class_counts_,
        "least_size": clf.least_size_,
        "summary": clf.summary_,
        "heads": clf.heads_,
    }
    return encode_value(model)


def decode_classifier(model: dict[str, Any]) -> PleatClassifier:
    """Invert `encode_classifier`. `model` must be in the current format."""
    clf = PleatClassifier(**model["parameters"])
    if isinstance(clf.class_weight, list):
        clf.class_weight = dict(clf.class_weight)
    clf.classes_ = np.array(model["classes"], model["classes_dtype"])
    clf.heads_ = [
        decode_value(SlotHead if "slots" in head else CutHead, head) for head in model["heads"]
    ]
    if max(2, n_outputs := sum(net.n_outputs for net in clf.networks_)) != len(clf.classes_):
        raise ValueError(f"its nets have {n_outputs} outputs for {len(clf.classes_)} classes")
    clf.n_features_in_ = clf.heads_[0].network.n_inputs
    if model["feature_names"] is not None:
        clf.feature_names_in_ = np.array(model["feature_names"], object)
    clf.misclassified_ = model["misclassified"]
    clf.class_errors_ = np.array(model["class_errors"])
    clf.class_counts_ = np.array(model["class_counts"])
    clf.summary_ = decode_value(TrainingSummary | None, model["summary"])
    clf.least_size_ = model["least_size"]
    clf.schema_ = None
    if model["schema"] is not None:
        from pleatnet.tables import Schema  # Lazy, because it imports pandas.

        clf.schema_ = Schema.from_dict(model["schema"])
    return clf

"""The model card: the description of inputs, classes and guarantee that every export embeds."""

from dataclasses import dataclass, replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from pleatnet import __version__
from pleatnet.certificate import Certificate, describe_radius, tally_rows
from pleatnet.classifier import PleatClassifier, unwrap_pipeline
from pleatnet.errors import PleatnetError
from pleatnet.network import Imported, Network, generate_input_names, import_model, is_importable
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Precision


@dataclass(frozen=True)
class ModelCard:
    """A model's inputs, in order, its classes, and the text of its guarantee."""

    precision: Precision
    input_names: list[str]
    encodings: list[str]  # How each input is computed from the table.
    classes: list[Any]  # Empty for a `Network` without class labels.
    radius: list[float]  # One value per input, or empty if the model has no radius.
    guarantee: str


def resolve_model(model: Any) -> PleatClassifier | Imported:
    """Return the fitted classifier in `model`, or any other supported net as an `Imported`.

    Raises `PleatnetError` if `model` is of a type that cannot be exported.
    """
    if isinstance(model := unwrap_pipeline(model), PleatClassifier):
        check_is_fitted(model)
    elif not (isinstance(model, Network | Imported) or is_importable(model)):
        raise PleatnetError(
            "An export takes a fitted PleatClassifier, optionally in a Pipeline after a "
            f"TableEncoder, or a net that patch takes or returns; got a {type(model).__name__}."
        )
    return model if isinstance(model, PleatClassifier | Patched) else import_model(model)


def build_model_card(model: PleatClassifier | Imported, uses_int32: bool = False) -> ModelCard:
    """Return the card of `model`.

    With `uses_int32`, the guarantee is stated for int32 arithmetic instead of the net's precision.
    """
    if isinstance(model, PleatClassifier):
        net = model.heads_[0].network
        classes = model.classes_.tolist()
        row_kind = "training"
        names = [str(name) for name in model.input_names() or generate_input_names(net.n_inputs)]
        encodings = (
            model.schema_.describe() if model.schema_ else [f"{name}, as given" for name in names]
        )
        certificates = model.certificates_
    else:
        net = model.dense
        classes = model.classes or []
        row_kind = "chosen"
        names = encodings = model.names
        certificates = [model.certificate] if isinstance(model, Patched) else []
        # If a patch's rows have different radii, no single radius holds for all of them.
        certificates = [
            replace(certificate, radius=[], narrowed=[]) if certificate.narrowed else certificate
            for certificate in certificates
        ]
    claim = f"A ReLU net in {net.precision}."
    if certificates:
        claim = _format_guarantee(
            certificates, row_kind, names, "int32" if uses_int32 else net.precision
        )
    radius = certificates[0].radius if certificates else []
    guarantee = f"Written by pleatnet {__version__}. {claim}"
    return ModelCard(net.precision, names, encodings, classes, radius, guarantee)


def _format_guarantee(
    certificates: list[Certificate], row_kind: str, input_names: list[str], precision: str
) -> str:
    """Return the sentences that state what `certificates`, one per head, prove.

    `row_kind` is the adjective for the certified rows: "training", or "chosen" for a patch.
    """
    n_rows = certificates[0].n_rows
    proven_count = tally_rows(certificates, misclassified=[]).proven_count
    count_text = (
        f"at least {proven_count:,} of its {n_rows:,}"
        if proven_count < n_rows
        else f"all {n_rows:,} of its"
    )
    claim = f"this model gives {count_text} {row_kind} rows their labels."
    if precision == "int32":
        return f"In int32 arithmetic, {claim}"
    narrowed = sorted({row for certificate in certificates for row in certificate.narrowed})
    radius_text = describe_radius(replace(certificates[0], narrowed=narrowed), input_names)
    uncovered = "inputs" if radius_text else "rows"
    disclaimer = f"Nothing is promised about other {uncovered} or another precision."
    claim = f"In {precision} arithmetic, with sums in any order, {claim}"
    return " ".join(filter(None, [claim, radius_text, disclaimer]))

"""Reading and writing a model file: its header, its checksum, and the errors for a damaged one."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pleatnet.errors import ModelFileError
from pleatnet.lookup import CompressedTable
from pleatnet.network import Network
from pleatnet.utils.files import StrPath, write_atomically

if TYPE_CHECKING:
    from pleatnet.classifier import PleatClassifier

FORMAT = "pleatnet"
FORMAT_VERSION = 4


def save(clf: Any, path: StrPath) -> None:
    """Write a model to `path`, bit for bit. A failure leaves the old file in place.

    `clf` is a fitted `PleatClassifier`, a pipeline of a `TableEncoder` and one, a
    `CompressedTable` or a `Network`.
    """
    if isinstance(clf, CompressedTable):
        body = _to_json({"table": clf.to_dict()})
    else:
        from pleatnet.model_file.nets import encode_net  # Lazy: it imports scikit-learn.

        body = _to_json(encode_net(clf))
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _compute_checksum(body)}
    # The body is spliced in so that a large model is not serialised twice.
    write_atomically(path, f'{_to_json(header)[:-1]},"model":{body}}}\n')


def load(path: StrPath) -> Any:
    """Read what `save`, `pleatnet fit` or `pleatnet compress` wrote. Nothing in it is executed.

    Returns a `PleatClassifier`, a `CompressedTable` or a `Network`. A pipeline comes back as a
    classifier that carries its encoder, and so takes the same raw rows. A table that was saved in
    format 3 comes back as the classifier that it was.
    """
    remedy = "Restore it from a copy, or fit the model again."
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is damaged or is not a pleatnet model: it is not complete JSON. {remedy}"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a pleatnet model; `pleatnet fit` writes one.")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}); upgrade pleatnet."
        )
    try:
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"its format version is {version!r}")
        model = document["model"]
        if document["sha256"] != _compute_checksum(_to_json(model)):
            raise ValueError("its contents do not match its checksum")
        if "table" in model:
            return CompressedTable.from_dict(model["table"])
        from pleatnet.model_file.nets import decode_net

        return decode_net(model, version)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{path} is damaged: {cause}. {remedy}") from error


def load_classifier(path: StrPath) -> PleatClassifier:
    """Load a `PleatClassifier`. Raises ModelFileError if the file holds another kind of model."""
    model = load(path)
    if isinstance(model, CompressedTable):
        raise ModelFileError(
            f"{path} holds a compressed table, which is not one net. "
            "Use a model from `pleatnet fit --objective bytes`."
        )
    if isinstance(model, Network):
        raise ModelFileError(
            f"{path} holds a bare network, without classes or column names. "
            "Use a model from `pleatnet fit`, or a saved PleatClassifier."
        )
    return model


def _compute_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _to_json(value: object) -> str:
    """Return canonical JSON, in which each float is the shortest text that reads back exactly."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=True)

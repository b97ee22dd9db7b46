"""The public `export` function: validate the options, select the format and write the file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pleatnet.errors import PleatnetError
from pleatnet.lookup import CompressedTable
from pleatnet.messages import Advice, Parameter
from pleatnet.utils.arrays import Precision
from pleatnet.utils.c_source.text import derive_default_name
from pleatnet.utils.files import StrPath, write_atomically


@dataclass(frozen=True)
class Exported:
    """The path, arithmetic and size of the file that `export` wrote."""

    path: Path
    precision: Precision | Literal["int32"]  # Only a C header computes in int32.
    file_bytes: int
    weight_bytes: int  # Size of the weights, cuts and slots; excludes the labels' text.
    function: str | None  # The name of a C header's prediction function; None for ONNX.


def export(
    clf: Any,
    path: StrPath,
    *,
    name: str | None = None,
    chain: bool = False,
    label: object = None,
) -> Exported:
    """Write a model as ONNX or as a C99 header, at its certified precision.

    Every training row that the certificate covers keeps its label. For a float32 file, fit with
    ``precision="float32"``: rounding a float64 model could change labels, so it is never done.

    Parameters
    ----------
    clf : PleatClassifier, Pipeline, CompressedTable, or any net that `patch` takes or returns
        A pipeline is a `TableEncoder` and the classifier; the file takes the encoder's outputs.
        A `CompressedTable` is written only as a C header.
    path : str or path
        Ends in ``.onnx`` or ``.h``.
    name : str, optional
        C only: the prefix of every identifier. By default the file's stem.
    chain : bool
        ONNX only: write just the net's Gemm and Relu nodes, as verifiers read them. A `Network`
        is always written so. Without it, a patched model is written as it came, plus the patch.
    label : optional
        With `chain` and a net for each class, the class whose net to write.

    Returns
    -------
    Exported
    """
    path = Path(path)
    _validate_format(path, name, chain)
    if path.suffix.lower() == ".h":
        name = derive_default_name(path.stem) if name is None else name
    if isinstance(clf, CompressedTable):
        content, weight_bytes, precision = _serialize_table(clf, name, label)
    else:
        from pleatnet.exporters.nets import serialize_net  # Lazy: it imports scikit-learn.

        content, weight_bytes, precision = serialize_net(clf, path.parent, name, chain, label)
    write_atomically(path, content)
    return Exported(path, precision, len(content), weight_bytes, name and f"{name}_predict")


def _validate_format(path: Path, name: str | None, chain: bool) -> None:
    """Raise `PleatnetError` unless `path` names a format that takes `name` and `chain`."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".h"):
        raise PleatnetError(
            f"{path.name} names no format that export supports: use .onnx for ONNX or .h for C. "
            "For PyTorch, call a Network's to_torch()."
        )
    if name is not None and suffix != ".h":
        raise PleatnetError(
            t"Only a C header takes {Parameter('name', name)}, and the output is {path.name}. "
            t"Omit it, or write a .h file."
        )
    if chain and suffix != ".onnx":
        raise PleatnetError(
            t"Only ONNX takes {Parameter('chain', True)}, and the output is {path.name}. "
            t"Omit it, or write a .onnx file."
        )


def _serialize_table(
    compressed: CompressedTable, name: str | None, label: object
) -> tuple[bytes, int, Precision | Literal["int32"]]:
    """Return what `serialize_net` returns, for a compressed table."""
    from pleatnet.lookup.c.header import render_header

    if name is None:
        remedy = Advice(
            t"a PleatClassifier with {Parameter('objective', 'bytes')}",
            otherwise="a classifier with `pleatnet fit --objective bytes`",
        )
        raise PleatnetError(
            t"A compressed table is not one net, so it has no ONNX form. Write a .h file, or for "
            t"ONNX, fit {remedy} to the table's entries."
        )
    if label is not None:
        raise PleatnetError(t"A compressed table takes no {Parameter('label', label)}. Omit it.")
    text, constant_bytes = render_header(compressed, name)
    return text.encode(), constant_bytes, "int32"

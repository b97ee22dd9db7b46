"""How a header turns a label's index into the value of each output."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.c.enumeration import Enumeration
from pleatnet.lookup.c.scales import find_exact_scale, list_scales
from pleatnet.lookup.c.sequences import IntegerSequence
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import ConstantPool
from pleatnet.utils.c_source.text import Identifier


@dataclass(frozen=True)
class OutputCode:
    """What the templates need for one output. Identifiers lack the header's prefix."""

    name: str
    function_name: Identifier
    values: IntegerSequence | None  # By label index. None if they do not fit in int64.
    enumeration: Enumeration | None = None  # For text.
    scale_name: Identifier | None = None  # None for text.
    scale: int = 1
    is_exact: bool = True


def build_output_codes(
    output_names: tuple[str, ...], classes: NDArray, constants: ConstantPool, scope: Counter[str]
) -> list[OutputCode]:
    """Describe the outputs, adding their values to `constants` and identifiers to `scope`."""
    fields = classes.dtype.names
    columns = [classes[field] for field in fields] if fields else [classes]
    return [
        _build_output_code(name, column, f"{index}_values", constants, scope)
        for index, (name, column) in enumerate(zip(output_names, columns, strict=True))
    ]


def compute_output_scales(output_names: tuple[str, ...], classes: NDArray) -> list[int | None]:
    """Return each output's `NAME_scale_OUTPUT`, or None where the header defines none."""
    outputs = build_output_codes(output_names, classes, ConstantPool("unused"), Counter())
    return [None if output.scale_name is None else output.scale for output in outputs]


def format_labels(classes: NDArray) -> list[str]:
    """Return each label's text. The values of several outputs are joined by commas."""
    if fields := classes.dtype.names:
        return [",".join(str(label[field]) for field in fields) for label in classes]
    return list(map(str, classes))


def _build_output_code(
    name: str, column: NDArray, array_name: str, constants: ConstantPool, scope: Counter[str]
) -> OutputCode:
    """Describe the output whose value for each label is in `column`, shaped (labels,)."""
    suffix, source_text = text.format_identifier(name), f"output {name}"
    function_name = Identifier(f"value_{suffix}", source_text, scope)
    if column.dtype.kind not in "biuf":
        texts, indices = np.unique(list(map(str, column)), return_inverse=True)
        stem = text.format_identifier_stem(name)
        enumeration = Enumeration.from_texts(stem, texts.tolist(), source_text, scope)
        sequence = IntegerSequence.from_values(indices.tolist(), constants, array_name)
        return OutputCode(name, function_name, sequence, enumeration)

    if not np.isfinite(column).all():
        return OutputCode(name, function_name, None)
    numbers = column.astype(np.uint8) if column.dtype.kind == "b" else column
    values = [Fraction(str(number)) for number in numbers]
    exact_scale = find_exact_scale(values)
    scale = exact_scale or max(list_scales(values), default=0)
    if not scale:
        return OutputCode(name, function_name, None)
    integers = [round(value * scale) for value in values]
    sequence = IntegerSequence.from_values(integers, constants, array_name)
    scale_name = Identifier(f"scale_{suffix}", source_text, scope)
    return OutputCode(name, function_name, sequence, None, scale_name, scale, bool(exact_scale))

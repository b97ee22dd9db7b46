"""Rendering the C header of a compressed table. docs/lookup-header.md is its reference."""

import re
from collections import Counter

from pleatnet import __version__
from pleatnet.lookup.c.axis_code import AxisCode, build_axis_codes
from pleatnet.lookup.c.metadata import format_metadata
from pleatnet.lookup.c.output_code import build_output_codes, format_labels
from pleatnet.lookup.c.predict import render_predict
from pleatnet.lookup.compressed_table import CompressedTable
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import ConstantPool
from pleatnet.utils.c_source.environment import create_environment
from pleatnet.utils.c_source.labels import LabelSet

TEMPLATES = create_environment("pleatnet.lookup.c")
PROGRAM_ARRAY_SUFFIX = "program"
CHECKSUM_MULTIPLIER = 0x9E3779B1

# The names that the templates and the self-test define for every table, without the prefix.
_FIXED_NAMES = """
    input n_inputs n_outputs n_classes label label_size labels label_text copy_label value predict
    predict_float predict_row row encode table_digest compute_checksum get_float_ordinal
    multiply_float dont_care load_aligned resolve_address self_test self_test_quick
"""


def render_header(compressed: CompressedTable, name: str) -> tuple[str, int]:
    """Return the text of the header, and the bytes of the constants that `NAME_predict` reads.

    `name` is the prefix of every C identifier. The byte count omits labels, output values and
    axis thresholds, which only a program that calls their functions links.
    """
    text.check_prefix(name)
    layout, constants = compressed.program.layout, ConstantPool(name)
    predict_code = render_predict(compressed.program, name, constants)
    constant_bytes = constants.n_bytes
    program_arrays = {array.name: array for array in constants.arrays}

    scope = Counter({*_FIXED_NAMES.split(), *re.findall(rf"\b{name}_(\w+)", predict_code)})
    axes = build_axis_codes(compressed.axes, constants, scope)
    outputs = build_output_codes(compressed.output_names, compressed.classes_, constants, scope)
    labels = LabelSet.from_texts(format_labels(compressed.classes_), constants, scope)
    record = compressed.to_dict(include_data=layout.as_branches)
    body = TEMPLATES.get_template("header.h.jinja").render(
        name=name,
        version=__version__,
        compressed=compressed,
        layout=layout,
        axes=axes,
        member_names=_name_struct_members(axes),
        ranges=[(axis.first_input, axis.first_input + axis.size - 1) for axis in compressed.axes],
        outputs=outputs,
        labels=labels,
        constants=constants,
        constant_bytes=constant_bytes,
        program_array=program_arrays.get(f"{name}_{PROGRAM_ARRAY_SUFFIX}"),
        predict_code=predict_code,
        multiplier=f"{CHECKSUM_MULTIPLIER:#x}u",
        metadata=format_metadata({"version": __version__, "name": name, "table": record}),
    )
    return text.add_include_guard(body), constant_bytes


def _name_struct_members(axes: list[AxisCode]) -> list[text.Identifier]:
    """Return each axis's member of `NAME_row`. One that holds an index says so in its name."""
    scope, names = Counter[str](), []
    for code in axes:
        holds_index = code.axis.values is not None and not code.enumeration
        ending = "_index" if holds_index else "_" * (code.stem in text.RESERVED)
        names.append(text.Identifier(code.stem + ending, code.axis.name, scope))
    return names

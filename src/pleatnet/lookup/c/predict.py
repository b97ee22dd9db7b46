"""The C source of `NAME_predict`, specialised for one program's layout."""

import math
from functools import cache

import jinja2
import numpy as np

from pleatnet.lookup.c.branches import format_branches, read_branches
from pleatnet.lookup.c.variant import Variant
from pleatnet.lookup.program import Program
from pleatnet.utils.c_source.constants import ConstantPool
from pleatnet.utils.c_source.environment import create_environment


def render_predict(program: Program, name: str, constants: ConstantPool) -> str:
    """Return the C of `NAME_predict` and its helpers, and add their arrays to `constants`.

    The text belongs between `declare_arrays` and `undefine_macros` of flash.jinja, after
    <stdint.h> and the type `NAME_input`. With `as_branches`, the program's bytes are not stored.
    """
    layout, variant = program.layout, Variant(program.layout)
    arrays = {
        "program": None if layout.as_branches else np.frombuffer(program.data, np.uint8),
        "last_offsets": variant.range_check.last_offsets,
        "first_inputs": variant.range_check.first_inputs,
    }
    stored_arrays = {
        key: None if values is None else constants.add_array(key, values, values.dtype)
        for key, values in arrays.items()
    }
    bit_count = 8 * len(program.data)
    max_index = math.prod(layout.axis_sizes) if variant.has_corrections else 0
    return _load_template().render(
        name=name,
        layout=layout,
        variant=variant,
        opcodes=variant.opcodes,
        branches=format_branches(read_branches(program)) if layout.as_branches else None,
        # Holds a bit's position in the program, a code, and a cell's index.
        index_type=_select_unsigned_type(max(bit_count, max_index, layout.label_count)),
        **stored_arrays,
    )


def _select_unsigned_type(max_value: int) -> str:
    """Return a type for local variables up to `max_value` that is fast on 8 and 32-bit chips."""
    return "unsigned" if max_value < 2**16 else "uint32_t"


@cache
def _load_template() -> jinja2.Template:
    return create_environment("pleatnet.lookup.c").get_template("predict.jinja")

"""The constants of packed.h.jinja, the header of one integer front and its slots."""

from collections import Counter
from itertools import accumulate
from typing import Any

import numpy as np

from pleatnet.classifier.packing import PackedNet, concatenate_fields, select_net_format
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.axis_code import build_axis_codes
from pleatnet.utils.arrays import Ints
from pleatnet.utils.c_source.constants import ConstantPool


def store_packed(packed: PackedNet, schema: Any, constants: ConstantPool) -> dict[str, Any]:
    """Add the net's array to `constants`, and return the template's context.

    `schema` is the model's `Schema`, or None.
    """
    fields = packed.fields
    bit_offsets = accumulate((field.n_bits for field in fields.values()), initial=0)
    return {
        "packed": packed,
        "data": constants.add_array("data", concatenate_fields(fields.values()), np.uint8),
        "bit_offsets": dict(zip(fields, bit_offsets, strict=False)),
        "widths": [packed.front.n_inputs, *(len(bias) for _, bias in packed.layers)],
        "net_format": select_net_format(packed.front, packed.corrections),
        "axes": build_axis_codes(_list_table_axes(schema, packed.ranges), constants, Counter()),
    }


def _list_table_axes(schema: Any, ranges: Ints) -> tuple[Axis, ...]:
    """Return an axis for each input, or none unless some input is an index into axis values.

    Only a table that was saved in format 3 has such inputs. Its header keeps `NAME_index_AXIS`.
    """
    rules = schema.encoder.columns_ if schema else []
    if not any(len(rule.values) for rule in rules):
        return ()
    inputs = [(name, rule) for rule in rules for name in rule.output_names]
    return tuple(
        Axis(name, len(rule.values), 0, np.add(rule.values, float(rule.origin)))
        if len(rule.values)
        else Axis(name, maximum - minimum + 1, minimum)
        for (name, rule), (minimum, maximum) in zip(inputs, ranges.tolist(), strict=True)
    )

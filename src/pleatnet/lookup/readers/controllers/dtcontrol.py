"""Reading dtControl's CSV format.

The first line is `#PERMISSIVE` or `#NON-PERMISSIVE`, and the second is `#BEGIN N M`. Each further
line has the N values of a state and the M values of one action that the state allows.
"""

import math
import re

import numpy as np
import pyarrow.compute as pc

from pleatnet.lookup.limits import check_axis_count
from pleatnet.lookup.readers.controllers import assembly
from pleatnet.lookup.readers.controllers.lines import Lines, parse_number
from pleatnet.lookup.readers.controllers.sources import Source
from pleatnet.lookup.table import LookupTable

SIGNATURE = re.compile(rb"(?i)\s*#\s*((NON[-_ ]?)?PERMISSIVE[ \t,]*(\n|\Z)|(.*\n#)?BEGIN +\d+ +\d)")

# A spreadsheet pads the two header lines with commas.
_MODE_LINE = re.compile(r"(?i)#\s*(?P<negation>NON[-_ ]?)?PERMISSIVE[\s,]*")
_BEGIN_LINE = re.compile(r"(?i)#\s*BEGIN\s+([1-9]\d{0,8})\s+([1-9]\d{0,8})[\s,]*")


def read_dtcontrol(source: Source) -> LookupTable:
    """Return the controller in `source`. Each axis has the distinct values of its column."""
    lines = Lines.from_text(source, source.read_text())
    if not (mode := _MODE_LINE.fullmatch(lines.get_text(0))):
        raise lines.create_error(0, "expected #PERMISSIVE or #NON-PERMISSIVE")
    if len(lines) == 1:
        raise source.create_error(2, "the file is truncated before #BEGIN")
    if not (counts := _BEGIN_LINE.fullmatch(lines.get_text(1))):
        raise lines.create_error(1, "expected #BEGIN and the numbers of inputs and outputs")
    axis_count, output_count = map(int, counts.groups())
    check_axis_count(axis_count)
    rows = lines.select(slice(2, None))
    assembly.check_not_empty(source.name, len(rows))

    columns = rows.split_fields(axis_count + output_count)
    inputs = {f"x{i}": column.parse_numbers() for i, column in enumerate(columns[:axis_count])}
    axes, states = assembly.encode_axes(inputs, are_keys=False)
    outputs = {f"u{i}": _parse_output(column) for i, column in enumerate(columns[axis_count:])}
    classes, label_indices = assembly.encode_labels(outputs)
    if mode["negation"] and (conflict := assembly.find_conflict(states.T, label_indices)):
        first_line_number, line_number = rows.line_numbers[list(conflict)].tolist()
        raise source.create_error(
            line_number,
            f"the state has another action on line {first_line_number}",
            "Remove one of them, or change the first line to #PERMISSIVE.",
        )
    return assembly.assemble_table(axes, outputs, classes, states, label_indices)


def _parse_output(column: Lines) -> assembly.EncodedColumn:
    """Return the values of an output as numbers if all are numbers, and otherwise as text."""
    column, indices = column.deduplicate()
    column = column.replace_texts(pc.utf8_trim(column.texts, '"'))
    column.check(column.find_nonempty(), "expected the value of an output")
    texts = column.texts.to_pylist()
    if any(text.isalpha() or math.isnan(parse_number(text)) for text in texts):
        return assembly.EncodedColumn(np.array(texts, object), indices)
    return assembly.EncodedColumn(column.parse_numbers(), indices)

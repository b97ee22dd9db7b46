"""The C that the peers share: inputs, and constant arrays that stay in flash on an AVR."""

import numpy as np

PRELUDE = """#include <stdint.h>
#ifdef __AVR__
#define FLASH __flash
#else
#define FLASH
#endif
"""


class TooLargeError(Exception):
    """A peer's form of a table is too large to be worth compiling."""


def choose_unsigned_type(max_value):
    """Return a fast C type for values up to `max_value`. An AVR's `unsigned` has 16 bits."""
    return "unsigned" if max_value < 1 << 16 else "uint32_t"


def render_offset(dataset, axis):
    """Return the C of the offset along `axis`, which is a C expression, and its declarations."""
    first_inputs, offset_type = dataset.first_inputs, choose_unsigned_type(max(dataset.table.shape))
    if not first_inputs.any():
        return f"({offset_type})x[{axis}]", ""
    declaration = render_array("first_inputs", first_inputs)
    return f"({offset_type})(x[{axis}] - first_inputs[{axis}])", declaration


def render_array(name, values):
    """Declare `values` as an array of the narrowest integer type."""
    values = np.asarray(values, np.int64)
    low, high = int(values.min()), int(values.max())
    dtype = np.min_scalar_type(min(low, -1 - high) if low < 0 else high)
    return f"static const FLASH {dtype}_t {name}[] = {{{','.join(map(str, values.tolist()))}}};\n"


def render_columns(columns, is_packed):
    """Declare a table of non-negative integers, and a macro `get_NAME(row)` for each column.

    A packed table's rows are bit fields of the least widths. Otherwise each column is an array.
    """
    if not is_packed:
        return "".join(
            render_array(f"{name}_column", values) + f"#define get_{name}(row) {name}_column[row]\n"
            for name, values in columns.items()
        )
    widths = [int(np.max(values)).bit_length() for values in columns.values()]
    fields = zip(columns.values(), widths, strict=True)
    bits = np.column_stack(
        [
            (values >> bit & 1).astype(np.uint8)
            for values, width in fields
            for bit in range(width or 1)
        ]
    )
    widths = [width or 1 for width in widths]
    # A width that divides 8 never crosses a byte, if all fields have it.
    is_aligned = len(set(widths)) == 1 and 8 % widths[0] == 0
    byte_count = 1 if is_aligned else (max(widths) + 14) // 8
    word_type, position_type = (
        choose_unsigned_type(256**byte_count - 1),
        choose_unsigned_type(bits.size),
    )
    word = " | ".join(f"({word_type})p[{index}] << {8 * index}" for index in range(byte_count))
    data = np.append(np.packbits(bits, bitorder="little"), np.zeros(byte_count - 1, np.uint8))
    source = f"""{render_array("fields", data)}
static {word_type} read_bits({position_type} position) {{
    const FLASH uint8_t *p = fields + (position >> 3);
    return ({word}) >> (position & 7);
}}
"""
    for name, width, stop in zip(columns, widths, np.cumsum(widths), strict=True):
        position = f"({position_type})(row) * {sum(widths)} + {stop - width}"
        source += f"#define get_{name}(row) (read_bits({position}) & {(1 << width) - 1}u)\n"
    return source


def render_branches(nodes, label_count, render_test):
    """Return `predict` as `if` statements, with a jump to each shared node.

    `nodes` lists (test, low, high), with the root last. A child below `label_count` is a label, and
    any other is `label_count` plus a node's index. `render_test` gives the C that selects `high`.
    """
    lines, pending, visited = [], [label_count + len(nodes) - 1], set()

    def render_jump(child):
        return f"return {child};" if child < label_count else f"goto node_{child};"

    while pending:
        number = pending.pop()
        if number >= label_count and number not in visited:
            visited.add(number)
            test, low, high = nodes[number - label_count]
            branch = f"if ({render_test(test)}) {render_jump(high)} else {render_jump(low)}"
            lines.append(f"node_{number}: {branch}")
            pending += [high, low]
    return PRELUDE + "int predict(const int32_t *x) {\n" + "\n".join(lines) + "\n}\n"

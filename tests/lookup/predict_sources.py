"""Programs, inputs and C sources for testing `NAME_predict` and calibrating its cost model."""

import copy
import itertools
import math

import numpy as np
from lookup.random_programs import BRANCH_NODE_KINDS, make_random_net_format, make_random_program
from lookup.reference_interpreter import list_cells

from pleatnet.lookup.c.predict import render_predict
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.corrections import Corrections
from pleatnet.lookup.encoder.nets import Embedding, IntegerLayer, IntegerNet, encode_net
from pleatnet.lookup.encoder.nodes import Split
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout, NodeKind
from pleatnet.utils.c_source.constants import ConstantPool
from pleatnet.utils.c_source.environment import create_environment

_TEMPLATE = create_environment("pleatnet.lookup.c").from_string("""\
{% from "flash.jinja" import declare_arrays, undefine_macros %}
#include <stdint.h>
typedef int32_t {{ name }}_input;
{{ declare_arrays(name, arrays) }}
{{ code }}
{{ undefine_macros() }}
""")
_ENTRY_POINT = """
int predict(const int32_t *x);
int predict(const int32_t *x) { return table_predict(x); }
"""
_MAX_CELL_COUNT, _MAX_BLOCK_CELL_COUNT = 700, 4096


def render_definitions(program, name):
    """Return C that defines `NAME_predict` and its arrays."""
    constants = ConstantPool(name)
    code = render_predict(program, name, constants)
    return _TEMPLATE.render(name=name, arrays=constants.arrays, code=code)


def render_source(program):
    """Return C that defines `predict`, as the chip simulators need it."""
    return render_definitions(program, "table") + _ENTRY_POINT


def list_invalid_rows(layout):
    """Return inputs that are outside the range on one axis, shaped (rows, axes)."""
    rows = []
    for axis, (first, size) in enumerate(zip(layout.first_inputs, layout.axis_sizes, strict=True)):
        for value in (first - 1, first + size, first + 2**8, first + 2**16, -(2**31), 2**31 - 1):
            if -(2**31) <= value < 2**31 and not first <= value < first + size:
                rows.append([*layout.first_inputs[:axis], value, *layout.first_inputs[axis + 1 :]])
    return np.array(rows, np.int32).reshape(-1, len(layout.axis_sizes))


def list_rows(layout):
    """Return the inputs of every cell in row-major order, followed by the invalid rows."""
    inputs = list_cells(layout.axis_sizes) + layout.first_inputs
    return np.vstack([inputs, list_invalid_rows(layout)]).astype(np.int32)


def draw_axes(rng, max_cell_count):
    """Return the first inputs and the sizes of a box of at most `max_cell_count` cells."""
    axis_count = rng.choice([1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12, 22])
    shares = rng.dirichlet(np.full(axis_count, rng.choice([0.5, 10])))
    sizes = np.minimum(max_cell_count**shares, 2**20).astype(int).tolist()
    for axis in rng.permutation(axis_count):
        sizes[axis] += sizes[axis] == 1 and 2 * math.prod(sizes) <= max_cell_count
    first_input_choices = [[0], [0], [0], [1], [0, 0, 0, 1, -3, -90, 1000]][rng.integers(5)]
    return rng.choice(first_input_choices, axis_count).tolist(), sizes


def make_varied_program(rng, max_cell_count=_MAX_CELL_COUNT):
    """Return an interpreted program with a random subset of the kinds of node."""
    first_inputs, sizes = draw_axes(rng, max_cell_count)
    leaf_kinds = [NodeKind.BLOCK, NodeKind.PALETTE, NodeKind.STAGED, NodeKind.NET]
    kinds = {NodeKind(rng.choice([*leaf_kinds, NodeKind.NET, NodeKind.NET, NodeKind.CONSTANT]))}
    if rng.random() < (0.95 if kinds == {NodeKind.CONSTANT} else 0.75):
        tests = [NodeKind.SHORT_TEST, NodeKind.LONG_TEST]
        kinds |= set([tests[:1], tests[1:], tests][rng.integers(3)])
        kinds |= {kind for kind in leaf_kinds if rng.random() < 0.15}
        kinds |= {kind for kind in (NodeKind.CONSTANT, NodeKind.REFERENCE) if rng.random() < 0.6}
    if math.prod(sizes) > _MAX_BLOCK_CELL_COUNT and kinds != {NodeKind.STAGED}:
        kinds |= {NodeKind.CONSTANT, NodeKind.LONG_TEST}
    net_format = make_random_net_format(rng)
    net_format = copy.replace(net_format, rank_limit=int(rng.choice([0, 1, 1, 2, 3])))
    max_depth = int(rng.integers(2, 9 if kinds <= BRANCH_NODE_KINDS else 5))
    return make_random_program(
        rng, kinds, net_format, axis_sizes=sizes, first_inputs=first_inputs, max_depth=max_depth
    )


def make_wide_net_program(rng):
    """Return a program with nets as wide as trained ones, which are wider than the random ones."""
    sizes = ((640,), (40, 16), (10, 8, 8), (5, 5, 5, 5))[rng.integers(4)]
    label_count = int(rng.choice([2, 3, 5, 18, 60]))
    net_format = copy.replace(make_random_net_format(rng), length_size=2)
    layout = Layout((0,) * len(sizes), sizes, label_count, False, net_format=net_format)
    opcodes, threshold = Opcodes.from_layout(layout), sizes[0] // 3

    def make_leaf(box_sizes):
        embedding = Embedding.from_knot_limit(box_sizes, int(rng.choice([1, 4, 16, 64])))
        hidden_widths = [int(rng.choice([4, 8, 13, 24]))] * rng.integers(3)
        widths = [embedding.feature_count, *hidden_widths, label_count - 1]
        layers = [
            IntegerLayer(rng.integers(-7, 8, (input_count + 1, unit_count)), shift=3)
            for input_count, unit_count in itertools.pairwise(widths)
        ]
        sieve, verdicts = rng.integers(256, size=(2, 60), dtype=np.uint8)
        corrections = Corrections(9, 255, 1, 0, sieve, verdicts)
        net = IntegerNet(embedding, layers, np.arange(label_count))
        return encode_net(net, corrections, net_format, opcodes.net)

    if rng.random() < 0.3:
        return Assembler(make_leaf(sizes), layout).assemble()
    leaves = (make_leaf((size, *sizes[1:])) for size in (threshold, sizes[0] - threshold))
    return Assembler(Split(0, threshold, *leaves), layout).assemble()


def make_staged_program(rng, max_cell_count=_MAX_CELL_COUNT):
    """Return a program of one staged table, which is the form that the search gives them."""
    first_inputs, sizes = draw_axes(rng, max_cell_count)
    return make_random_program(rng, {NodeKind.STAGED}, axis_sizes=sizes, first_inputs=first_inputs)


def make_random_tree(rng, sizes, test_count, label_count):
    """Return a tree of at most `test_count` tests, and constants, for a box of `sizes`."""
    if not test_count or math.prod(sizes) == 1:
        return int(rng.integers(label_count))
    axis = int(rng.choice(np.flatnonzero(np.array(sizes) > 1)))
    threshold, left_count = int(rng.integers(1, sizes[axis])), rng.integers(test_count)
    left_sizes, right_sizes = list(sizes), list(sizes)
    left_sizes[axis], right_sizes[axis] = threshold, sizes[axis] - threshold
    left = make_random_tree(rng, left_sizes, left_count, label_count)
    right = make_random_tree(rng, right_sizes, test_count - 1 - left_count, label_count)
    if left == right and isinstance(left, int):
        right = (left + 1) % label_count
    return Split(axis, threshold, left, right)


def make_branch_program(rng, max_cell_count=_MAX_CELL_COUNT):
    """Return a program of up to 200 tests, to be spelled out as `if` statements."""
    first_inputs, sizes = draw_axes(rng, max_cell_count)
    label_count, has_empty_code = int(rng.choice([2, 3, 5, 20, 60])), bool(rng.integers(2))
    layout = Layout(
        tuple(first_inputs), tuple(sizes), label_count, has_empty_code, as_branches=True
    )
    root = make_random_tree(rng, sizes, round(200 ** rng.random()), label_count)
    return Assembler(root, layout).assemble()

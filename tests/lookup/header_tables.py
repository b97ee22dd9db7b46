"""Compressed tables for the header's tests, which are built without a search."""

import numpy as np

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.cost_model import Cost
from pleatnet.lookup.compressed_table import CompressedTable, CompressionOptions
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.blocks import encode_block
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout
from pleatnet.lookup.table import LookupTable

COST = Cost(constant_bytes=11, flash_bytes=2222, instruction_count=333, stack_bytes=44)


def make_table(axes, label_indices, classes, output_names=("answer",)):
    """Return a grid with one label in each cell, or no entry where `label_indices` is -1."""
    shape = [axis.size for axis in axes]
    allowed = np.eye(len(classes), dtype=bool)
    return LookupTable(
        tuple(axes), output_names, np.asarray(classes), allowed, np.reshape(label_indices, shape)
    )


def make_identity_table(axis):
    """Return a table of one axis whose label is the cell's offset."""
    return make_table([axis], np.arange(axis.size), np.arange(axis.size))


def make_layout(table, dont_care=False):
    has_empty_code = table.entry_count < table.cell_count and not dont_care
    first_inputs = tuple(axis.first_input for axis in table.axes)
    return Layout(first_inputs, table.shape, len(table.classes), has_empty_code)


def wrap_program(program, table, dont_care=False):
    options = CompressionOptions(dont_care=dont_care, effort=0.25, random_state=7)
    return CompressedTable.from_program(program, table, options, COST)


def store_as_block(table, dont_care=False):
    """Return the `CompressedTable` whose program is one block, for a table of `make_table`."""
    layout = make_layout(table, dont_care)
    codes = np.maximum(table.set_indices.ravel() + layout.has_empty_code, 0)
    root = encode_block(codes, Opcodes.from_layout(layout), False) if codes.any() else 0
    return wrap_program(Assembler(root, layout).assemble(), table, dont_care)


def make_mixed_table():
    """Return a table with a text axis, an uneven axis, a plain axis and cells without an entry."""
    axes = [
        Axis.from_values("mode", ["eco", "normal", "sport"]),
        Axis.from_values("Speed", [0.0, 0.2, 0.5, 1.25]),
        Axis.from_values("gear", [-1, 0, 1, 2, 3]),
    ]
    return make_table(axes, np.random.default_rng(0).integers(-1, 3, 60), [-3, 10, 700])

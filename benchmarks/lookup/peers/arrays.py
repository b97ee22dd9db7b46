"""The peers that index the whole box: the packed array, and packtab's table in stages."""

import io
import math

import numpy as np
import packTab

from benchmarks.lookup.peers import c_source
from benchmarks.lookup.peers.labels import choose_frequent_labels

_MAX_CELLS = 20_000_000
_PACKTAB_FORMS = 4  # Fewer stages take less code, so its few smallest tables are all compiled.


def generate_packed_array(dataset):
    shape = dataset.table.shape
    columns = {"label": np.maximum(_build_grid(dataset, shape), 0)}
    body = f"int predict(const int32_t *x) {{ return get_label({_render_index(dataset, shape)}); }}"
    return {
        form: c_source.PRELUDE + c_source.render_columns(columns, is_packed) + body
        for form, is_packed in {"bit fields": True, "bytes": False}.items()
        if is_packed or len(columns["label"]) < 1000
    }


def generate_packtab(dataset):
    """Pack the box as it is and padded to powers of two, with empty cells filled in two ways."""
    shapes = {"plain": dataset.table.shape}
    padded = tuple(1 << (size - 1).bit_length() for size in dataset.table.shape)
    if padded != dataset.table.shape and math.prod(padded) <= _MAX_CELLS:
        shapes["padded"] = padded
    candidates = []
    for shape_name, shape in shapes.items():
        for fill_name, labels in _fill_grid(_build_grid(dataset, shape)).items():
            solutions = packTab.pack_table(labels.tolist(), int(labels[0]), compression=None)
            for solution in sorted(solutions, key=lambda solution: solution.cost)[:_PACKTAB_FORMS]:
                form = f"{shape_name} {fill_name} {solution.nLookups} lookups"
                source = _render_packtab(solution, dataset, shape)
                candidates.append((solution.cost, form, source))
    return {form: source for _, form, source in sorted(candidates)[: 2 * _PACKTAB_FORMS]}


def _build_grid(dataset, shape):
    """Return the flat labels of a box of `shape`, with -1 in the cells without an entry."""
    if (cell_count := math.prod(shape)) > _MAX_CELLS:
        raise c_source.TooLargeError(f"{cell_count:.1e} cells")
    grid = np.full(cell_count, -1, np.int16)
    labels = choose_frequent_labels(dataset.table.allowed, dataset.set_indices)
    grid[np.ravel_multi_index(dataset.offsets.T, shape)] = labels
    return grid


def _fill_grid(grid):
    """Return `grid` with its empty cells given the most frequent label, and the previous one."""
    has_entry = grid >= 0
    if has_entry.all():
        return {"full": grid}
    labels = grid[has_entry]
    return {
        "constant-filled": np.where(has_entry, grid, np.bincount(labels).argmax()),
        "forward-filled": labels[np.maximum(np.cumsum(has_entry) - 1, 0)],
    }


def _render_index(dataset, shape):
    index_type = c_source.choose_unsigned_type(math.prod(shape) - 1)
    index = "0"
    for axis, (size, first_input) in enumerate(zip(shape, dataset.first_inputs, strict=True)):
        if size > 1:
            index = f"({index}) * {size} + ({index_type})(x[{axis}] - {first_input})"
    return f"({index_type})({index})"


def _render_packtab(solution, dataset, shape):
    code, output = packTab.Code("packtab"), io.StringIO()
    solution.genCode(code, "get", language="c")
    code.print_code(file=output, language="c")
    # packtab assumes an `unsigned` of 32 bits, and constants that a plain pointer can read.
    index_type = c_source.choose_unsigned_type(math.prod(shape) - 1)
    source = output.getvalue().replace("(unsigned u)", f"({index_type} u)")
    return f"""{c_source.PRELUDE}{source.replace("const ", "const FLASH ")}
int predict(const int32_t *x) {{ return packtab_get({_render_index(dataset, shape)}); }}
"""

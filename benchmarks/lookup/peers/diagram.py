"""Reduced decision diagrams over the bits of the offsets. Sifting needs Debian's libbdd-dev.

One form has a terminal for each label. The other is a BDD for each bit of the label, with shared
nodes and complemented edges. Each is built in row-major and in sifted order. Cells without an entry
get the most frequent label, or are left to the sibling branch, as in Coudert and Madre's restrict
operator. A node is two pointers: nodes are sorted by level, so they do not store their variable.
"""

import ctypes
from typing import NamedTuple

import numpy as np
from dd.bdd import BDD

from benchmarks.lookup.peers import c_source
from benchmarks.lookup.peers.labels import choose_frequent_labels

_MAX_BRANCH_NODES = 500
_RESTART_COUNT, _MAX_RESTART_ENTRIES, _MAX_RESTART_NODES = 6, 30_000, 2000
_BUDDY_NODES = 500_000  # Its table grows as needed.
_BUDDY_SIFT_TO_CONVERGENCE = 4  # BDD_REORDER_SIFTITE in bdd.h.


class _Diagram(NamedTuple):
    bits: list  # The (axis, shift) of each level, from the root down.
    terminal_count: int
    nodes: np.ndarray  # Shaped (nodes, 3): the level and two pointers. The deepest come first.
    roots: list
    is_binary: bool = False  # Whether a pointer's lowest bit complements it.


def generate_diagram(dataset):
    labels = choose_frequent_labels(dataset.table.allowed, dataset.set_indices)
    bits = [
        (axis, shift)
        for axis, size in enumerate(dataset.table.shape)
        for shift in reversed(range(max(1, (size - 1).bit_length())))
    ]
    diagrams = []
    is_full = len(labels) == 1 << len(bits)
    for fill_label in [None, int(np.bincount(labels).argmax())][: 2 - is_full]:
        diagrams.append(_build_multi_terminal(dataset.offsets, labels, bits, fill_label))
        order = _sift_bits(diagrams[-1])
        for label in dict.fromkeys([None, fill_label]):
            diagrams.append(_build_multi_terminal(dataset.offsets, labels, order, label))
    node_count = min(len(diagram.nodes) for diagram in diagrams)
    if len(labels) <= _MAX_RESTART_ENTRIES and node_count <= _MAX_RESTART_NODES:
        diagrams += _sift_from_random_orders(dataset.offsets, labels, bits)
    smallest = min(diagrams, key=lambda diagram: len(diagram.nodes))
    binary = min(map(_convert_to_binary, diagrams), key=lambda diagram: len(diagram.nodes))
    forms = {"multi-terminal": smallest, "BDD": binary}
    sources = {
        f"{name} {storage}": _render_rows(diagram, dataset, is_packed)
        for name, diagram in forms.items()
        for storage, is_packed in {"rows": False, "packed rows": True}.items()
    }
    if len(smallest.nodes) <= _MAX_BRANCH_NODES:

        def render_test(level):
            axis, shift = smallest.bits[level]
            return f"(x[{axis}] - {dataset.first_inputs[axis]}) & {1 << shift}"

        nodes, label_count = smallest.nodes.tolist(), smallest.terminal_count
        sources["multi-terminal branches"] = c_source.render_branches(
            nodes, label_count, render_test
        )
    return sources


def _sift_from_random_orders(offsets, labels, bits):
    """Yield a sifted diagram for a few orders of the axes, as sifting finds local optima."""
    rng = np.random.default_rng(0)
    for _ in range(_RESTART_COUNT):
        axes = rng.permutation(offsets.shape[1])
        order = [bit for axis in axes for bit in bits if bit[0] == axis]
        order = _sift_bits(_build_multi_terminal(offsets, labels, order, None))
        yield _build_multi_terminal(offsets, labels, order, None)


def _build_multi_terminal(offsets, labels, bits, fill_label):
    """Build from the deepest level up. A branch without entries is `fill_label`, or its sibling."""
    matrix = np.column_stack([(offsets[:, axis] >> shift & 1).astype(bool) for axis, shift in bits])
    order = np.lexsort(np.packbits(matrix, axis=1).T[::-1])
    matrix, pointers, rows = matrix[order], labels[order], np.arange(len(labels))
    first_differences = np.append(-1, (matrix[1:] != matrix[:-1]).argmax(axis=1))
    terminal_count = pointer_count = int(labels.max()) + 1
    levels = []
    for level in reversed(range(len(bits))):
        starts_parent = first_differences[rows] < level
        pairs = np.empty((np.count_nonzero(starts_parent), 2), np.int64)
        pairs[:] = pointers[starts_parent, None] if fill_label is None else fill_label
        pairs[np.cumsum(starts_parent) - 1, matrix[rows, level].astype(int)] = pointers
        rows, pointers, is_test = rows[starts_parent], pairs[:, 0], pairs[:, 0] != pairs[:, 1]
        keys, numbers = np.unique(pairs[is_test] @ [1 << 32, 1], return_inverse=True)
        pointers[is_test] = pointer_count + numbers
        pointer_count += len(keys)
        levels.append(np.column_stack([np.full(len(keys), level), *np.divmod(keys, 1 << 32)]))
    return _Diagram(bits, terminal_count, np.concatenate(levels), [int(pointers[0])])


def _sift_bits(diagram):
    """Return the order in which BuDDy's sifting leaves the BDDs of the label's bits."""
    buddy = ctypes.CDLL("libbdd.so")
    buddy.bdd_init(_BUDDY_NODES, _BUDDY_NODES // 10)
    buddy.bdd_gbc_hook(None)
    buddy.bdd_setvarnum(len(diagram.bits))
    for shift in range((diagram.terminal_count - 1).bit_length()):
        functions = [label >> shift & 1 for label in range(diagram.terminal_count)]
        for level, low, high in diagram.nodes.tolist():
            function = buddy.bdd_ite(buddy.bdd_ithvar(level), functions[high], functions[low])
            functions.append(buddy.bdd_addref(function))
        buddy.bdd_addref(functions[diagram.roots[0]])
        for function in functions:
            buddy.bdd_delref(function)
    buddy.bdd_varblockall()
    buddy.bdd_reorder(_BUDDY_SIFT_TO_CONVERGENCE)
    order = [diagram.bits[buddy.bdd_level2var(level)] for level in range(len(diagram.bits))]
    buddy.bdd_done()
    return order


def _convert_to_binary(diagram):
    """Return the BDDs of the bits of `diagram`'s labels, with the highest bit's root first."""
    manager, roots = BDD(), []
    manager.declare(*map(str, diagram.bits))
    for shift in reversed(range((diagram.terminal_count - 1).bit_length())):
        # dd's node 1 is true, and a negative number is a complemented edge.
        functions = [1 if label >> shift & 1 else -1 for label in range(diagram.terminal_count)]
        for level, low, high in diagram.nodes.tolist():
            functions.append(manager.find_or_add(level, functions[low], functions[high]))
        roots.append(functions[diagram.roots[0]])
    nodes = sorted(manager.descendants(roots), key=lambda node: (-manager.succ(node)[0], node))
    numbers = {node: number for number, node in enumerate(nodes)}

    def get_pointer(edge):
        return 2 * numbers[abs(edge)] + (edge < 0)

    successors = map(manager.succ, nodes[1:])
    rows = [(level, get_pointer(low), get_pointer(high)) for level, low, high in successors]
    return _Diagram(diagram.bits, 1, np.array(rows), list(map(get_pointer, roots)), is_binary=True)


def _render_rows(diagram, dataset, is_packed):
    levels, first_rows = np.unique(diagram.nodes[:, 0], return_index=True)
    axes, shifts = np.array(diagram.bits)[levels].T
    offset, declaration = c_source.render_offset(dataset, "axes[level]")
    arrays = {"axes": axes, "shifts": shifts, "first_rows": first_rows, "roots": diagram.roots}
    pointers = diagram.nodes[:, 1:].ravel()
    pointer_type = c_source.choose_unsigned_type(2 * (len(diagram.nodes) + diagram.terminal_count))
    flag_bits = int(diagram.is_binary)
    return f"""{c_source.PRELUDE}{declaration}
{"".join(c_source.render_array(name, values) for name, values in arrays.items())}
{c_source.render_columns({"child": pointers}, is_packed)}
int predict(const int32_t *x) {{
    unsigned label = 0;
    for (unsigned root = 0; root < {len(diagram.roots)}; root++) {{
        {pointer_type} pointer = roots[root];
        unsigned level = 0;
        while (pointer >> {flag_bits} >= {diagram.terminal_count}) {{
            {pointer_type} row = (pointer >> {flag_bits}) - {diagram.terminal_count};
            while (row < first_rows[level]) level++;
            row = 2 * row + ({offset} >> shifts[level] & 1);
            pointer = get_child(row) ^ (pointer & {flag_bits});
        }}
        label = 2 * label + (pointer ^ {flag_bits});
    }}
    return label;
}}
"""

"""A determinising decision tree with shared subtrees, after dtControl's MaxFreq.

Each node gives its entries their most frequently allowed labels, and takes the threshold test that
leaves the least entropy. It is a leaf as soon as one label suits all its entries.
"""

import numpy as np
from scipy.special import xlogy

from benchmarks.lookup.peers import c_source
from benchmarks.lookup.peers.labels import choose_frequent_labels

_MAX_TESTS = 40_000  # Before sharing.
_MAX_BRANCH_NODES = 500  # A branch takes more bytes than a row, so only small trees gain.


def generate_tree(dataset):
    nodes, label_count = _grow_tree(dataset), len(dataset.table.classes)
    sources = {
        "rows": _render_rows(nodes, dataset, is_packed=False),
        "packed rows": _render_rows(nodes, dataset, is_packed=True),
    }
    if len(nodes) <= _MAX_BRANCH_NODES:
        first_inputs = dataset.first_inputs.astype(int)
        is_narrow = (np.abs(first_inputs) + dataset.table.shape).max() < 1 << 15
        cast = "(int)" * bool(is_narrow)

        def render_test(test):
            axis, threshold = test
            return f"{cast}x[{axis}] >= {threshold + first_inputs[axis]}"

        sources["branches"] = c_source.render_branches(nodes, label_count, render_test)
    return sources


def _grow_tree(dataset):
    """Return the distinct nodes, in the form that `render_branches` takes."""
    allowed, numbers, test_count = dataset.table.allowed, {}, 0

    def grow_node(columns, set_indices):
        nonlocal test_count
        labels = choose_frequent_labels(allowed, set_indices)
        if (labels == labels[0]).all():
            return int(labels[0])
        if (test_count := test_count + 1) > _MAX_TESTS:
            raise c_source.TooLargeError(f"more than {_MAX_TESTS:,} tests")
        axis, threshold = _find_split(columns, labels)
        is_high = columns[axis] >= threshold
        low, high = (grow_node(columns[:, side], set_indices[side]) for side in (~is_high, is_high))
        return numbers.setdefault(((axis, threshold), low, high), allowed.shape[1] + len(numbers))

    root = grow_node(dataset.offsets.T.copy(), dataset.set_indices)
    return list(numbers) or [((0, 0), root, root)]


def _find_split(columns, labels):
    """Return the axis and threshold of the least entropy. `columns` is shaped (axes, entries)."""
    label_count, lower = labels.max() + 1, columns.min(axis=1)
    width = (columns.max(axis=1) - lower).max() + 1
    starts = np.arange(len(columns)) * width - lower
    bins = (columns + starts[:, None]) * label_count + labels
    counts = np.bincount(bins.ravel(), minlength=len(columns) * width * label_count)
    below = counts.reshape(len(columns), width, label_count).cumsum(axis=1)
    sides = np.stack([below, below[:, -1:] - below])
    totals = sides.sum(axis=-1)
    entropies = (xlogy(totals, totals) - xlogy(sides, sides).sum(axis=-1)).sum(axis=0)
    axis, index = divmod(int(np.where(totals.all(axis=0), entropies, np.inf).argmin()), int(width))
    return axis, int(lower[axis]) + index + 1


def _render_rows(nodes, dataset, is_packed):
    """Return a loop over rows in preorder, in which a low child is a label or the next row.

    A shared low child is reached through a row with threshold 0, which always goes high.
    """
    label_count, rows, positions = len(dataset.table.classes), [], {}

    def append_node(number):
        if number >= label_count and number not in positions:
            test, low, high = nodes[number - label_count]
            positions[number] = label_count + len(rows)
            rows.append(row := [*test, min(low, label_count)])
            if low in positions:
                rows.append([0, 0, 0, positions[low]])
            append_node(low)
            row.append(append_node(high))
        return positions.get(number, number)

    append_node(label_count + len(nodes) - 1)
    columns = dict(zip(["axis", "threshold", "low", "high"], np.array(rows).T, strict=True))
    offset, declaration = c_source.render_offset(dataset, "axis")
    return f"""{c_source.PRELUDE}{declaration}{c_source.render_columns(columns, is_packed)}
int predict(const int32_t *x) {{
    for ({c_source.choose_unsigned_type(label_count + len(rows))} row = 0, next;;) {{
        unsigned axis = get_axis(row);
        if ({offset} < get_threshold(row)) {{
            if ((next = get_low(row++)) < {label_count}) return next;
        }} else {{
            if ((next = get_high(row)) < {label_count}) return next;
            row = next - {label_count};
        }}
    }}
}}
"""

"""Removal of the units that are inactive on a group of boxes, to speed up bounds on wide nets.

A net may have thousands of bumps, of which nearby boxes intersect only a few. The boxes are split
recursively at a median, as in a k-d tree. One interval pass on each group's bounding box finds the
units that are 0 throughout it. Those add exactly 0, so removing them changes no output. Splitting
stops when a group is cheap, or when pruning saves too little.
"""

from collections.abc import Iterator

import numpy as np

from pleatnet.certificate.dense_layers import Dense
from pleatnet.utils.arrays import Bools, Floats, Ints

PRUNING_WIDTH_THRESHOLD = 128  # A net is pruned only if a layer has more units than this.
_MIN_COST_TO_SPLIT = 15_000_000  # Operations on a group of boxes.
# The fraction of the cost that pruning must save for a group to be split again.
_MIN_SAVING = 0.1


def partition_boxes(
    layers: list[Dense], low: Floats, high: Floats, boxes: Ints
) -> Iterator[tuple[list[Dense], Ints]]:
    """Partition the indices `boxes`, and yield (pruned layers, indices) for each group.

    `low` and `high` are the corners of all boxes, shaped (boxes, inputs).
    """
    cost_per_row, n_weights = (
        _estimate_cost_per_row(layers),
        sum(layer.columns.size for layer in layers),
    )
    if len(boxes) * cost_per_row < _MIN_COST_TO_SPLIT + 8 * n_weights:
        yield layers, boxes
        return
    # Split the column that the most units read, of those in which the boxes differ.
    corners = low[boxes]
    reader_counts = np.count_nonzero(layers[0].columns[0], axis=1) * (np.ptp(corners, axis=0) > 0)
    values = corners[:, reader_counts.argmax()]
    below = (values <= np.median(values)) & (values < values.max())
    for half in filter(len, (boxes[below], boxes[~below])):
        pruned_layers = prune_layers(
            layers, low[half].min(axis=0)[None], high[half].max(axis=0)[None]
        )
        if _estimate_cost_per_row(pruned_layers) < (1 - _MIN_SAVING) * cost_per_row:
            yield from partition_boxes(pruned_layers, low, high, half)
        else:
            yield pruned_layers, half


def prune_layers(layers: list[Dense], low: Floats, high: Floats) -> list[Dense]:
    """Return single `layers` without the units that add exactly 0 to the last layer on every box.

    Those are the units that intervals prove to be 0, and the units that only those read. The inputs
    and the last layer's units are all kept. `low` and `high` are shaped (boxes, inputs).
    """
    bounds = layers[0].arithmetic.widen_inputs(low, high)
    active_masks: list[Bools] = [np.ones(low.shape[1], bool)]
    for layer in layers:
        bounds = layer(*bounds)
        active_masks.append(np.logical_or((bounds[1] > 0).any(axis=0), layer is layers[-1]))
    if np.isnan(bounds).any():  # An overflow makes even a sum with weight 0 on that unit NaN.
        return layers
    pruned: list[Dense] = []
    for layer, inputs, units in zip(
        layers[::-1], active_masks[-2::-1], active_masks[::-1], strict=False
    ):
        weights = layer.columns[0][:, units]
        if layer is not layers[0]:
            inputs &= weights.any(axis=1)
            inputs[0] = True  # No layer may be empty.
        parameters = weights[inputs].T[None], layer.biases[:, units]
        pruned.insert(0, Dense(*parameters, layer.arithmetic, layer.linear))
    return pruned


def _estimate_cost_per_row(layers: list[Dense]) -> int:
    return sum(layer.cost_per_row for layer in layers)

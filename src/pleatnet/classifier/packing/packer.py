"""Choosing the slots of an integer front, and the smaller of the two ways to store them.

A point needs a slot if the front misclassifies it or ties on it, because the certificate proves no
tie. Any slots can be stored as a list of keys. On a grid, corrections are usually smaller.
"""

from dataclasses import replace

import numpy as np

from pleatnet.classifier.packing.corrections import decode_slots, solve_grid_corrections
from pleatnet.classifier.packing.grid import (
    compute_strides,
    count_cells,
    is_grid,
    iterate_cell_logits,
)
from pleatnet.classifier.packing.key_list import find_separating_weights
from pleatnet.classifier.packing.logits import classify_points
from pleatnet.classifier.packing.packed_net import PackedNet
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats, Ints


def pack_front(
    front: Network,
    points: Floats,
    labels: Ints,
    ranges: Ints,
    weights: Floats | None = None,
    error_budget: float = 0,
    target_bytes: float = np.inf,
) -> PackedNet:
    """Add the slots that give `points` their `labels`, but for errors of `error_budget` weight.

    `points` is distinct and shaped (points, inputs), `labels` and `weights` (points,), and `ranges`
    (inputs, 2). Corrections also change some answers between the points, so they are tried only if
    the net takes more than `target_bytes` with a list of keys.
    """
    points_are_grid = is_grid(len(points), ranges)
    front_labels, margins = classify_points(front, points)
    needs_slot = (front_labels != labels) | (margins == 0)
    if error_budget:
        candidates = np.flatnonzero(needs_slot & (margins > 0))  # Even an error must be proven.
        costs = np.ones(len(candidates)) if weights is None else weights[candidates]
        # Among points of equal weight, those with the largest margin take the most bits.
        order = np.lexsort([-margins[candidates], costs])
        is_required = np.ones(len(points), bool)
        is_required[candidates[order[costs[order].cumsum() <= error_budget]]] = False
        points, labels = points[is_required], labels[is_required]
        needs_slot = needs_slot[is_required]
    if not needs_slot.any():
        return PackedNet.from_front(front, ranges)

    if points_are_grid:
        key_weights = compute_strides(ranges)
    else:
        key_weights = find_separating_weights(points, labels, needs_slot, ranges)
    key_bias = -float(key_weights @ ranges[:, 0])
    keys = (points @ key_weights + key_bias).astype(np.int64)
    slot_keys, first_indices = np.unique(keys[needs_slot], return_index=True)
    key = Network([], (key_weights.astype(np.float64), key_bias))
    packed = PackedNet(front, ranges, key, slot_keys, labels[needs_slot][first_indices])
    if points_are_grid and packed.n_bytes > target_bytes:
        return _try_corrections(packed, keys, labels)
    return packed


def compress_grid_slots(packed: PackedNet) -> PackedNet:
    """Return a net with the same answer on every cell, with corrections if they are smaller.

    `packed` has a list of keys that are cell indices, and a slot for every cell that ties.
    """
    all_cells = np.arange(count_cells(packed.ranges))
    chunks = iterate_cell_logits(packed.front, packed.ranges, all_cells)
    labels = np.concatenate([logits.argmax(axis=1) for _, logits in chunks])
    labels[packed.keys] = packed.labels
    candidate = _try_corrections(packed, all_cells, labels)
    has_same_keys = np.array_equal(candidate.keys, packed.keys)
    return (
        candidate if has_same_keys and np.array_equal(candidate.labels, packed.labels) else packed
    )


def _try_corrections(packed: PackedNet, cell_indices: Ints, labels: Ints) -> PackedNet:
    """Return the net whose corrections give `cell_indices` their `labels`, if it is smaller."""
    corrections = solve_grid_corrections(packed.front, packed.ranges, cell_indices, labels)
    if corrections is None or replace(packed, corrections=corrections).n_bytes >= packed.n_bytes:
        return packed
    slot_keys, slot_labels = decode_slots(packed.front, packed.ranges, corrections)
    return replace(packed, keys=slot_keys, labels=slot_labels, corrections=corrections)

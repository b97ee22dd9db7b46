"""The sectioned keyed tail: about 7√e neurons in five layers for e slots, accurate in float32.

Input: slots on one key, grouped into sections by borders on a second key, and a level per slot.

Invariant: no two large terms cancel. The result is the slot's level inside a slot, and exactly 0
for rows beyond the margin of every slot.

1. Measure the distance of the section key below and above each section.
2. Turn those into one *cell* per section, exactly 1 inside it and 0 elsewhere.
3. The cells select that section's slot ends and levels from the weights. Measure the distance of
   the key below and above each selected slot.
4. Pass a slot's level only where both of its distances are 0.
5. Sum the levels, and derive an indicator that is 1 in any slot.

Under a `max_width`, layers 1 to 4 repeat in stages, each for a subset of the sections.
"""

from math import ceil, inf, isqrt

import numpy as np
from scipy.linalg import block_diag

from pleatnet.classifier.tails.keys import compute_rounding_margin
from pleatnet.network.slots import Slots
from pleatnet.utils.arrays import Floats, Ints, Layer

_LEVEL_OFFSET = 0.5  # Added to each level and subtracted later, so that rounding cannot raise a 0.
_N_CARRIED_UNITS = (
    5  # Two units for each key, which may be negative, and one for the accumulated level.
)


def choose_slots_per_section(n_slots: int, max_width: int | None) -> int:
    """Return the section capacity that minimises the size; below 1 if `max_width` is too small.

    A section costs 3 neurons, and each slot of capacity costs 4.
    """
    optimum = max(1, isqrt(3 * n_slots // 4))
    return optimum if max_width is None else min(optimum, (max_width - _N_CARRIED_UNITS) // 3)


def estimate_size_and_depth(n_slots: float, max_width: int | None) -> tuple[float, int]:
    """Estimate the neurons and layers for `n_slots`. The size is infinite if nothing fits."""
    if (capacity := choose_slots_per_section(ceil(n_slots), max_width)) < 1:
        return inf, 0
    n_sections = 1.1 * n_slots / capacity  # Colliding rows add sections.
    n_stages = 1 if max_width is None else ceil(n_sections / ((max_width - _N_CARRIED_UNITS) // 2))
    return 3 * n_sections + n_stages * 4 * (capacity + _N_CARRIED_UNITS) - 14, 4 * n_stages + 1


def build_sectioned_layers(
    slots: Slots, level: Ints, margin: Floats, max_width: int | None
) -> list[Layer]:
    """Return layers from (section key, key) to (2 * level, 1) in a slot, and to (0, 0) outside.

    The last layer is linear. `level` and `margin` have shape (n_slots,). Levels start at 1, and no
    other row may lie within a slot's `margin`.
    """
    assert slots.sections
    borders, slot_sections = slots.sections.borders, slots.sections.slot_sections
    occupied_sections, section = np.unique(slot_sections, return_inverse=True)
    column = np.arange(len(section)) - section.searchsorted(section)
    table = np.zeros((3, column.max() + 1, len(occupied_sections)))
    table[:, column, section] = slots.low, -slots.high, level + _LEVEL_OFFSET
    ramps = compute_rounding_margin(borders, borders, slots.key.precision)

    layers: list[Layer] = []
    # `state` maps the latest layer to the two keys and the accumulated level. That layer's last
    # `n_working_units` units are not carried.
    state, n_working_units = np.eye(3, 2), 0

    def append_layer(from_keys: Floats, from_working_units: Floats, bias: Floats) -> None:
        """Append the carried units, and working units with these weights and `bias`."""
        nonlocal state, n_working_units
        weights = from_keys @ state[:2]
        weights[:, weights.shape[1] - n_working_units :] += from_working_units
        carried = np.vstack([state[:2], -state[:2], state[2]])
        layers.append((np.vstack([carried, weights]), np.append(np.zeros(_N_CARRIED_UNITS), bias)))
        state = block_diag(np.kron([1, -1], np.eye(2)), np.eye(1, 1 + len(bias)))
        n_working_units = len(bias)

    sections_per_stage = (
        len(occupied_sections) if max_width is None else (max_width - _N_CARRIED_UNITS) // 2
    )
    for first in range(0, len(occupied_sections), sections_per_stage):
        section_slice = slice(first, first + sections_per_stage)
        n_columns = (
            column[(section >= section_slice.start) & (section < section_slice.stop)].max() + 1
        )
        section_identity = np.eye(len(occupied_sections[section_slice]))
        slot_identity = np.eye(n_columns)
        # The distance of the section key below each section, and above it.
        edges = np.append(occupied_sections[section_slice] - 1, occupied_sections[section_slice])
        sides = np.repeat([-1.0, 1.0], len(section_identity))
        append_layer(
            np.outer(sides, [1, 0]),
            np.zeros((len(sides), n_working_units)),
            -sides * borders[edges],
        )
        append_layer(
            np.zeros((len(section_identity), 2)),
            -np.hstack([section_identity, section_identity]) / ramps[edges],
            np.ones(len(section_identity)),
        )
        # The distance of the key below and above each of the section's slots, and their levels.
        sides = np.repeat([-1.0, 1.0, 0.0], n_columns)
        append_layer(
            np.outer(sides, [0, 1]), np.vstack(list(table[:, :n_columns, section_slice])), 0 * sides
        )
        penalty_weights = level.max() / margin.min() * slot_identity
        append_layer(
            np.zeros((n_columns, 2)),
            np.hstack([-penalty_weights, -penalty_weights, slot_identity]),
            np.full(n_columns, -_LEVEL_OFFSET),
        )
        state[2, _N_CARRIED_UNITS:] = 1
    # level - relu(level - 1) is 1 in every slot.
    last = np.array([state[2], state[2]]), np.array([0.0, -1.0])
    return [*layers, last, (np.array([[2.0, 0.0], [1.0, -1.0]]), np.zeros(2))]

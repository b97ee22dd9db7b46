"""The keyed tail: layers parallel to a front that override it on the rows it misclassifies.

Input: a front with any number of outputs, the rows, their target labels, and the rows to correct.

Invariant: inside a *slot*, a narrow interval of a key (`keys`), the tail adds most to the output of
the slot's label. Outside a thin band it adds exactly 0, so new rows keep the front's prediction.

1. Draw a random key that separates the rows to correct from all others, and give each a slot.
2. Number the slots' labels from 1. These numbers are the *levels*.
3. Build a block or stepped zigzag of the key with one line per slot. At its slot, the line crosses
   a thin band of heights, at the height that encodes the level.
4. Two layers output (2 * level, 1) inside the band and (0, 0) outside, for any number of classes.
5. Add 2 * k * level - k², times a gain, to the output of level k. That is largest for k = level.

Cost: 2√e to 2.8√e neurons in 4 or 6 layers for e slots. A few slots are cheaper at three neurons
each, as *hats* (one layer) or *plateaus* (two). Where a zigzag's rounding error is too large,
`sectioned` replaces steps 3 and 4.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pleatnet.certificate import bound_intervals
from pleatnet.classifier.tails import block, sectioned, stepped
from pleatnet.classifier.tails.keys import (
    LabelledRows,
    compute_rounding_margin,
    find_best_slots,
    find_sectioned_slots,
    generate_random_keys,
    round_to_precision,
)
from pleatnet.errors import PrecisionError
from pleatnet.network import Network
from pleatnet.network.deepen import deepen_network, find_narrowest_copy
from pleatnet.network.slots import Sections, Slots
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer, Precision

# Up to this count a shallow tail may be smallest, as it needs fewer layers that copy the front.
_MAX_SHALLOW_SLOTS = 64
# Relative to the key's magnitude. A thinner hat leaves more rounding error in the outputs.
_HAT_WIDTH = 2.0**-22
# The fraction of the key's range that all bands together cover.
_MIN_BAND_FRACTION, _MAX_BAND_FRACTION = 2.0**-30, 1e-4
# Relative to the front's outputs, so that a slot also wins on other rows with the same key.
_GAIN = 1024
_MAX_BLOCK_SLOTS = 10_000  # With more, the stepped zigzag is smaller and much faster to prove.


class KeyedNet(NamedTuple):
    """A front with its keyed tail, and the equivalent lookup table; None if there is no tail."""

    network: Network
    slots: Slots | None


def generate_keyed_nets(
    front: Network,
    X: Floats,
    labels: Ints,
    needs_correction: Bools,
    seed: int = 0,
    max_width: int | None = None,
) -> Iterator[KeyedNet]:
    """Yield unproven networks that correct the rows in `needs_correction` and no others.

    `X` has shape (n_rows, n_columns). The target `labels` and the mask `needs_correction` have
    shape (n_rows,). Networks on one key come first, smallest first; the sectioned network, which is
    the least sensitive to rounding, comes last.

    Raises PrecisionError, after the last network, if no key separates some rows.
    """
    if not needs_correction.any():
        yield KeyedNet(front, None)
        return
    rows, rng = (
        LabelledRows(X, labels.astype(np.int64), needs_correction),
        np.random.default_rng(seed),
    )
    n_corrections = int(needs_correction.sum())
    outputs = front.forward(X[needs_correction]).astype(np.float64).reshape(n_corrections, -1)
    label_outputs = np.take_along_axis(
        outputs, rows.label[needs_correction, None] % front.n_outputs, axis=1
    )
    max_deficit = float(
        np.abs(outputs.max(axis=1) - (front.n_outputs > 1) * label_outputs[:, 0]).max()
    )
    gain = _GAIN * (float(np.abs(outputs).max()) + 1)

    with suppress(PrecisionError):
        # On a large table, accept the first valid key.
        target_ratio = max(0.0, 1e-4 - 1e-10 * len(X))
        slots, gap = find_best_slots(
            generate_random_keys(X, front.precision, rng, True), rows, target_ratio
        )
        nets = [
            *_generate_plateau_nets(front, slots, gap, gain),
            *_generate_zigzag_nets(front, slots, gap, gain),
        ]
        if len(slots.low) <= _MAX_SHALLOW_SLOTS and front.precision == "float64":
            nets.append(_build_hat_net(front, slots, gap, 4 * max_deficit + 2.0**-20 * gain))
        yield from _filter_and_sort(nets, max_width)
    width = max_width and max_width - deepen_network(front, front.depth + 1).width
    if (slots_per_section := sectioned.choose_slots_per_section(n_corrections, width)) > 0:
        slots, margin = find_sectioned_slots(
            generate_random_keys(X, front.precision, rng, False), rows, slots_per_section
        )
        yield from _filter_and_sort(
            [_build_sectioned_net(front, slots, margin, gain, width)], max_width
        )


def generate_integer_keyed_nets(front: Network, slots: Slots, ranges: Ints) -> Iterator[KeyedNet]:
    """Yield unproven networks that follow `slots` on every integer input within `ranges`.

    Each slot is a single integer key. `ranges`, of shape (n_columns, 2), holds each column's
    minimum and maximum. The order is as in `generate_keyed_nets`.
    """
    lowest, highest = ranges.T[:, None].astype(np.float64)
    gain = _GAIN * float(np.abs(bound_intervals(front, lowest, highest)).max() + 1)
    # The key is exact, but the tail's first layer adds it to a non-integer bias.
    weights, bias = slots.key.output
    error = 2.0**-49 * float(np.abs(weights) @ np.abs(ranges).max(axis=1) + abs(bias) + 1)
    rounded = replace(slots, low=slots.low - error, high=slots.high + error)
    nets = [
        *_generate_plateau_nets(front, rounded, 1, gain),
        *_generate_zigzag_nets(front, rounded, 1, gain, 1),
    ]
    for net in _filter_and_sort(nets, None):
        yield net._replace(slots=slots)
    keys = slots.low
    borders = np.append(
        keys[:: sectioned.choose_slots_per_section(len(keys), None)] - 0.5, keys[-1] + 0.5
    )
    sections = Sections(slots.key, borders, borders.searchsorted(keys))
    wide_slots = Slots(slots.key, keys - 0.25, keys + 0.25, slots.label, sections)
    yield _build_sectioned_net(front, wide_slots, np.array([0.25]), gain, None)._replace(
        slots=slots
    )


def estimate_keyed_size(
    n_misclassified: float,
    widths: Sequence[int],
    n_inputs: int,
    n_outputs: int,
    precision: Precision,
    max_width: int | None = None,
) -> float:
    """Estimate the neurons that a keyed tail adds to a front with hidden layers of these `widths`.

    This includes the layers that copy the shallower of the front and the tail to the other's depth.
    """
    if n_misclassified <= 0:
        return 0.0
    copy_width = find_narrowest_copy(n_inputs, widths, n_outputs)[1]
    root = sqrt(n_misclassified)
    available_width = max_width and max_width - max(copy_width, *widths, 0)
    # Each tail's size, its depth, and the width of its last layer.
    candidates = [(*sectioned.estimate_size_and_depth(n_misclassified, available_width), 2.0)]
    if 2 * n_misclassified <= (available_width or np.inf):
        candidates.append((3 * n_misclassified, 2, n_misclassified))
    if precision == "float64" and not available_width:
        candidates.append((n_misclassified + 5, 3, 2))
        candidates += [(3 * n_misclassified, 1, 3 * n_misclassified), (2.83 * root + 5, 4, 2)]
        candidates.append((2 * root + 4 * sqrt(root) + 6, 6, 2))
    return min(
        size + copy_width * max(depth - len(widths), 0) + last_width * max(len(widths) - depth, 0)
        for size, depth, last_width in candidates
    )


def _filter_and_sort(nets: list[KeyedNet], max_width: int | None) -> list[KeyedNet]:
    """Return the `nets` that fit `max_width`, by ascending size and then depth."""
    fitting = [net for net in nets if net.network.width <= (max_width or np.inf)]
    return sorted(fitting, key=lambda net: (net.network.size, net.network.depth))


def _build_hat_net(front: Network, slots: Slots, gap: float, gain: float) -> KeyedNet:
    """Return a one-layer tail beside `front`: per slot, a triangle of height `gain`.

    Its three neurons cancel beyond the slot, up to rounding. `gap` is the minimum distance from a
    slot to any other row, in key units.
    """
    centres = slots.low / 2 + slots.high / 2
    half_width = min(gap / 2, _HAT_WIDTH * (np.abs(centres).max() + 1))
    knots = (centres[:, None] + [-half_width, 0, half_width]).ravel()
    slot_labels, level = np.unique(slots.label, return_inverse=True)
    gains = np.kron(np.eye(len(slot_labels))[level].T, [1, -2, 1]) * gain / half_width
    layers = [(np.ones((len(knots), 1)), -knots), (gains, np.zeros(len(slot_labels)))]
    slots = replace(slots, low=centres - half_width / 2, high=centres + half_width / 2)
    return KeyedNet(_combine_front_and_tail(front, [slots.key], layers, slot_labels), slots)


def _generate_plateau_nets(
    front: Network, slots: Slots, gap: float, gain: float
) -> Iterator[KeyedNet]:
    """Yield a two-layer tail beside `front`, unless the slots are too many or `gap` too small.

    Each slot has three neurons, of which the last is 1 inside the slot and 0 beyond a short ramp.
    """
    padding = (
        slots.high - slots.low + compute_rounding_margin(slots.low, slots.high, front.precision)
    )
    if len(padding) > _MAX_SHALLOW_SLOTS or 3 * padding.max() > gap:
        return
    low, high = round_to_precision([slots.low - padding, slots.high + padding], front.precision)
    slot_labels, level = np.unique(slots.label, return_inverse=True)
    outside = np.repeat([[-1.0], [1.0]], len(padding), axis=0), np.append(low, -high)
    inside = np.tile(np.diag(-1 / padding), 2), np.ones(len(padding))
    layers = [
        outside,
        inside,
        (gain * np.eye(len(slot_labels))[level].T, np.zeros(len(slot_labels))),
    ]
    yield KeyedNet(
        _combine_front_and_tail(front, [slots.key], layers, slot_labels),
        replace(slots, low=low, high=high),
    )


def _generate_zigzag_nets(
    front: Network,
    slots: Slots,
    gap: float,
    gain: float,
    max_band_fraction: float = _MAX_BAND_FRACTION,
) -> Iterator[KeyedNet]:
    """Yield a network for each zigzag construction whose rounding error fits in a band.

    `step` is the unit of height in the band. It starts small, so that few new rows fall in a slot,
    and grows until it exceeds the rounding error or reaches the limit that `gap` and
    `max_band_fraction` set.
    """
    n_slots, centres = len(slots.low), slots.low / 2 + slots.high / 2
    spread = max(centres[-1] - centres[0], 1.0)  # A key's values have a range of about 1 or more.
    slot_labels, level = np.unique(slots.label, return_inverse=True)
    band_top = 2 * len(slot_labels) + 1
    # The line for level k is 2k steps high at its slot. The zigzag's 0 is the band's middle.
    middle = len(slot_labels) // 2 * 2 + 1
    heights = 2 * (level + 1) - middle

    build_block_zigzag = partial(block.build_interpolating_zigzag, clearance=spread / n_slots)
    zigzag_builders: list[Callable[..., list[Layer]]] = []
    if 2 < n_slots <= _MAX_SHALLOW_SLOTS:
        zigzag_builders.append(partial(build_block_zigzag, one_layer=True))
    if 1 < n_slots <= _MAX_BLOCK_SLOTS:
        zigzag_builders.append(partial(build_block_zigzag, one_layer=False))
    if n_slots > _MAX_SHALLOW_SLOTS:
        zigzag_builders.append(
            partial(stepped.build_interpolating_zigzag, gap=gap, precision=front.precision)
        )
    for build_zigzag in zigzag_builders:
        max_step = min(gap / 2, spread / n_slots * min(max_band_fraction, 0.5)) / (band_top + 1)
        step = min(max_step, _MIN_BAND_FRACTION * spread / n_slots / band_top)
        while True:
            *hidden, (readout, offset) = build_zigzag(centres, heights * step)
            zigzag_network = Network(hidden, (readout, offset), front.precision)
            # Adding a knot to the key's sum roughly doubles its rounding error.
            ends = np.array([2 * slots.low - centres, 2 * slots.high - centres])[..., None]
            error = np.abs(
                np.hstack(bound_intervals(zigzag_network, *ends)).T - heights * step
            ).max()
            # Enough for the fastest proof, which bounds each output separately.
            required_step = 1.25 * band_top * error
            if required_step <= step or step == max_step or not error < np.inf:
                break
            step = min(max_step, np.clip(2 * required_step, 4 * step, 256 * step))
        if 2.5 * error <= step:
            # The distance of the height above the band, below the band, and above 0.
            sides, floor = np.array([1.0, -1.0, 1.0]), offset[0] + middle * step
            band = np.outer(sides, readout), sides * floor + np.array([-band_top, 1, 0]) * step
            inside = np.array([[-band_top - 1, 0, 1], [-1, -1, 0]]) / step, np.array([0.0, 1.0])
            layers = [*hidden, band, inside, _build_gain_layer(len(slot_labels), gain, np.eye(2))]
            network = _combine_front_and_tail(front, [slots.key], layers, slot_labels)
            low, high = round_to_precision(
                [centres - step / 2, centres + step / 2], front.precision
            )
            yield KeyedNet(network, replace(slots, low=low, high=high))


def _build_sectioned_net(
    front: Network, slots: Slots, margin: Floats, gain: float, max_width: int | None
) -> KeyedNet:
    """Return `front` with a sectioned tail of at most `max_width` units per layer."""
    assert slots.sections
    slot_labels, level = np.unique(slots.label, return_inverse=True)
    *hidden, (readout, _) = sectioned.build_sectioned_layers(slots, level + 1, margin, max_width)
    layers = [*hidden, _build_gain_layer(len(slot_labels), gain, readout)]
    return KeyedNet(
        _combine_front_and_tail(front, [slots.sections.key, slots.key], layers, slot_labels), slots
    )


def _build_gain_layer(n_levels: int, gain: float, readout: Floats) -> Layer:
    """Return the linear layer that gives level k the gain 2ki - k², which is largest for k = i.

    `readout`, of shape (2, last_width), computes (2i, 1) in a slot of level i. The result is scaled
    by `gain`, rounded up to a power of two.
    """
    k = np.arange(1.0, n_levels + 1)
    weights = np.column_stack([k, -(k**2)]) if n_levels > 1 else np.array([[0.0, 1.0]])
    return 2 ** np.ceil(np.log2(gain)) * weights @ readout, np.zeros(n_levels)


def _combine_front_and_tail(
    front: Network, keys: list[Network], tail: list[Layer], slot_labels: Ints
) -> Network:
    """Return one network that runs `front` and `tail` in parallel, the front's neurons first.

    The tail's first layer reads the `keys`. Its last layer is linear, and adds to the outputs of
    `slot_labels`.
    """
    *hidden, (gains, _) = _prune_dead_neurons(tail)
    weights, bias = hidden[0]
    key_weights, key_bias = (np.array([key.output[part] for key in keys]) for part in (0, 1))
    hidden[0] = weights @ key_weights, weights @ key_bias + bias
    width = gains.shape[1]
    hidden += [(np.eye(width), np.zeros(width))] * (front.depth - len(hidden))

    deep_front = deepen_network(front, len(hidden))
    layers: list[Layer] = []
    for (weights, bias), (tail_weights, tail_bias) in zip(deep_front.layers, hidden, strict=True):
        combined_weights = (
            block_diag(weights, tail_weights) if layers else np.vstack([weights, tail_weights])
        )
        layers.append((combined_weights, np.append(bias, tail_bias)))
    output_gains = np.zeros((max(2, front.n_outputs), width))
    output_gains[slot_labels] = gains
    if front.n_outputs == 1:
        output_gains = np.diff(output_gains, axis=0)
    output = np.hstack([deep_front.readout[0], output_gains]), deep_front.readout[1]
    return Network(layers, output, front.precision)


def _prune_dead_neurons(layers: list[Layer]) -> list[Layer]:
    """Return `layers` without the neurons that are always 0 or that no later neuron reads."""
    layers = list(layers)
    indices = range(len(layers) - 1)
    for index in [*indices, *reversed(indices)]:
        (weights, bias), (next_weights, next_bias) = layers[index : index + 2]
        is_live = next_weights.any(axis=0) & (weights.any(axis=1) | (bias > 0))
        layers[index : index + 2] = (
            (weights[is_live], bias[is_live]),
            (next_weights[:, is_live], next_bias),
        )
    return layers

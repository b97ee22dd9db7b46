"""Proofs about a net with integer weights, on every integer input within stated ranges.

Inputs: the net, the lookup (cuts or slots) that should be equivalent to it, and `ranges`, the
inclusive minimum and maximum of each input, shaped (inputs, 2).

1. Interval arithmetic on Python integers shows that no partial sum of the score, or of the front
   and the key, overflows or rounds. These are therefore exact.
2. A comparison of weights shows that the tail reads the inputs only through that score or key.
3. The tail rounds, so it is bounded on each interval of integers on which the lookup is constant.
   An interval whose bounds are too loose is bisected.

The cost is one bound on the tail for each interval, and does not depend on any table's rows.
Bisection has a budget; when that is exhausted the result is False, meaning "not proven".
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pleatnet.certificate.dense_layers import Bounds
from pleatnet.certificate.intervals import Stage, bound_stages, build_stages, iterate_chunks
from pleatnet.certificate.piecewise_bounds import Pieces, split_stages
from pleatnet.network import Network
from pleatnet.network.deepen import deepen_network
from pleatnet.network.slots import Slots
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer, Stack

_INT32_MAX = 2**31 - 1
_FLOAT64_EXACT_LIMIT = 2**52  # Below this, sums of integers and their differences are exact.
_MAX_BISECTIONS_PER_INTERVAL = 256  # An average over the initial intervals.


class IntegerLayer(NamedTuple):
    """A layer in exact integers. It adds ``weights * (input - low)``, term by term, to `start`.

    `low` is the minimum of each input's range in the first layer, and 0 in the others.

    Attributes
    ----------
    weights : array of shape (units, inputs)
    start : array of shape (units,)
        Each unit's sum at ``input == low``.
    min_sum, max_sum : array of shape (units,)
        Bounds on every partial sum, in any order. No product exceeds their difference.
    magnitude : int
        The maximum total of the absolute values of a unit's terms, as the float net adds them.
    """

    weights: Ints
    start: Ints
    min_sum: Ints
    max_sum: Ints
    magnitude: int


def build_integer_layers(
    score: Network, ranges: Ints, limit: int = _INT32_MAX
) -> list[IntegerLayer] | None:
    """Return the layers and readout of `score`, or None unless they are exact on all of `ranges`.

    They must be exact both in float64 and in an integer type whose maximum is `limit`, for every
    integer input within `ranges`, shaped (inputs, 2).
    """
    to_python_ints: Any = np.frompyfunc(int, 1, 1)  # Python's integers do not overflow.
    low, high = to_python_ints(ranges.T)
    layers = []
    for parameters in [*score.layers, score.readout]:
        if not all((np.isfinite(array) & (array == np.floor(array))).all() for array in parameters):
            return None
        weights, bias = map(to_python_ints, parameters)
        start, terms = weights @ low + bias, weights * (high - low)
        min_sum, max_sum = start + np.minimum(terms, 0).sum(1), start + np.maximum(terms, 0).sum(1)
        magnitude = max(abs(weights) @ np.maximum(-low, high) + abs(bias))
        max_value = max(*max_sum, *-min_sum, *(max_sum - min_sum), *abs(weights).flat)
        if max_value > limit or magnitude >= _FLOAT64_EXACT_LIMIT or score.precision != "float64":
            return None
        starts, min_sums, max_sums = np.array([start, min_sum, max_sum], np.int64)
        layers.append(IntegerLayer(weights.astype(np.int64), starts, min_sums, max_sums, magnitude))
        low, high = 0 * max_sum, np.maximum(max_sum, 0)
    return layers


def prove_cuts_on_ranges(
    net: Network, score: Network, cuts: Floats, first_positive: bool, ranges: Ints
) -> bool:
    """Return whether `score` is proven exact, and `net` to match `cuts`, on all of `ranges`.

    The cuts predict `first_positive` where an even number of them lie below the score.
    """
    layers, depth = build_integer_layers(score, ranges), score.depth
    if layers is None or not (np.diff(cuts) >= 0).all() or net.precision != "float64":
        return False
    if not _are_layers_equal(net.layers[:depth], list(score.layers)):
        return False
    stacks, layers_to_skip = [], depth
    for weights, biases in net.stacks:
        stacks.append((weights[layers_to_skip:], biases[layers_to_skip:]))
        layers_to_skip = max(0, layers_to_skip - len(weights))
    tail = _Tail.from_stacks(stacks, net.readout, score, layers[-1].magnitude)
    if tail is None:
        return False

    def matches_cuts(low: Floats, high: Floats) -> Bools:
        lower, upper = tail.bound_outputs(low, high)
        expected = (np.searchsorted(cuts, low) & 1) != first_positive
        return np.where(expected, lower[:, 0] > 0, upper[:, 0] <= 0)

    lower, upper = int(layers[-1].min_sum[0]), int(layers[-1].max_sum[0])
    edges = np.unique(np.clip(np.append(np.floor(cuts) + 1, [lower, upper + 1]), lower, upper + 1))
    return _prove_by_bisection(matches_cuts, edges[:-1], edges[1:] - 1)


def prove_slots_on_ranges(net: Network, front: Network, slots: Slots | None, ranges: Ints) -> bool:
    """Return whether `net` is proven to match the slot lookup on every integer input in `ranges`.

    The lookup returns the label of the slot that holds the key, or else the prediction of `front`.
    If the result is True, no sum of the front or of the key reaches 2**52, so both are exact in
    float64 and int64.
    """
    front_layers = build_integer_layers(front, ranges, 2 * _FLOAT64_EXACT_LIMIT)
    if front_layers is None or net.precision != "float64" or net.depth < front.depth:
        return False
    if slots is None:
        return _are_layers_equal([*net.layers, net.readout], [*front.layers, front.readout])
    key_layers, slot_keys = (
        build_integer_layers(slots.key, ranges, 2 * _FLOAT64_EXACT_LIMIT),
        slots.low,
    )
    are_single_integers = np.array_equal(np.floor(slot_keys), slots.high) and np.array_equal(
        slot_keys, slots.high
    )
    if (
        key_layers is None
        or key_layers[1:]
        or slots.sections
        or not (are_single_integers and (np.diff(slot_keys) > 0).all())
    ):
        return False
    if (layers := _extract_parallel_tail(net, deepen_network(front, net.depth))) is None:
        return False
    *hidden, gains = layers
    stacks = [(weights[None], bias[None]) for weights, bias in hidden]
    sum_readout = np.ones((1, gains[0].shape[1])), np.zeros(1)
    tail, summed_tail = (
        _Tail.from_stacks(stacks, readout, slots.key, key_layers[0].magnitude)
        for readout in (gains, sum_readout)
    )
    if tail is None or summed_tail is None:
        return False

    # In a slot, the tail's margin for the label must exceed the front's largest possible opposing
    # margin plus the rounding error, by at least 1.
    low, high = tail.bound_outputs(slot_keys, slot_keys)
    if front.n_outputs == 1:
        low, high = (np.column_stack([0 * slot_keys, bound]) for bound in (low, high))
    is_label = np.arange(low.shape[1]) == slots.label[:, None]
    margin = np.where(is_label, low, 0).sum(axis=1) - np.where(is_label, -np.inf, high).max(axis=1)
    min_margin = 8 * max(front_layers[-1].magnitude, 1) + 2.0**-30 * np.abs([low, high]).max()
    if not (margin > min_margin).all():
        return False
    # On every other key the tail's last hidden layer must be all 0, so that it adds exactly 0.
    low = np.append(key_layers[0].min_sum, slot_keys + 1)
    high = np.append(slot_keys - 1, key_layers[0].max_sum)
    is_nonempty = low <= high
    return _prove_by_bisection(
        lambda *ends: summed_tail.bound_outputs(*ends)[1][:, 0] <= 0,
        low[is_nonempty],
        high[is_nonempty],
    )


def _extract_parallel_tail(net: Network, front: Network) -> list[Layer] | None:
    """Return the layers of the units of `net` that run in parallel with `front`, readout included.

    The readout is what those units add to the outputs. Return None unless the first units of each
    layer equal those of `front` and neither part reads the other.
    """
    tail_layers = []
    pairs = zip([*net.layers, net.readout], [*front.layers, front.readout], strict=True)
    for index, ((weights, bias), front_layer) in enumerate(pairs):
        units, inputs = front_layer[0].shape
        if not _are_layers_equal([(weights[:units, :inputs], bias[:units])], [front_layer]):
            return None
        if index == net.depth:
            tail_layers.append((weights[:, inputs:], 0 * bias))
        elif index and (weights[:units, inputs:].any() or weights[units:, :inputs].any()):
            return None
        else:
            tail_layers.append((weights[units:, inputs if index else 0 :], bias[units:]))
    return tail_layers if all(weights.size for weights, _ in tail_layers) else None


def _are_layers_equal(first: list[Layer], second: list[Layer]) -> bool:
    pairs = (
        arrays for pair in zip(first, second, strict=False) for arrays in zip(*pair, strict=True)
    )
    return len(first) == len(second) and all(np.array_equal(*pair) for pair in pairs)


def _prove_by_bisection(
    is_proven: Callable[[Floats, Floats], Bools], low: Floats, high: Floats
) -> bool:
    """Return whether `is_proven` holds on a partition of every integer interval [`low`, `high`].

    Return False if it fails on a single integer, or if the bisection budget is exhausted.
    """
    budget = _MAX_BISECTIONS_PER_INTERVAL * (len(low) + 64)
    while len(low):
        failed = ~is_proven(low, high)
        low, high, budget = low[failed], high[failed], budget - int(failed.sum())
        if (low == high).any() or budget < 0:
            return False
        middle = np.floor((low + high) / 2)
        low, high = np.ravel([low, middle + 1], "F"), np.ravel([middle, high], "F")
    return True


class _Tail(NamedTuple):
    """A tail as a function of the score: units ``signs * score + shifts``, followed by `stages`.

    The net computes those units to within `error`. The three arrays are shaped (units,).
    """

    signs: Floats
    shifts: Floats
    error: Floats
    stages: list[Stage]  # Empty where those units are the output.

    @classmethod
    def from_stacks(
        cls, stacks: list[Stack], output: Layer, score: Network, magnitude: int
    ) -> _Tail | None:
        """Build the tail from the layers after `score`, or None unless they read only the score.

        `magnitude` is that of the score's last `IntegerLayer`.
        """
        stacks = [stack for stack in stacks if len(stack[0])]
        weights, bias = (stacks[0][0][0], stacks[0][1][0]) if stacks else output
        readout, offset = score.readout
        signs = np.sign(weights @ readout[0])
        if not np.array_equal(weights, np.outer(signs, readout)):
            return None
        # Only the bias is fractional. Adding an integer to a partial sum then rounds only if the
        # sum passes a new power of two, which loses less than one ulp in total. Computing these
        # bounds takes four more roundings of half an ulp each.
        error = 3 * 2.0**-52 * (magnitude + np.abs(bias)) * (signs != 0)
        stages = []
        if stacks:  # Only the ReLU of the first layer remains to be applied.
            (weights, biases), identity = stacks[0], np.eye(len(bias))[None]
            stacks[:1] = (identity, 0 * biases[:1]), (weights[1:], biases[1:])
            stages = build_stages(Network.from_stacks(stacks, output, "float64"))
        narrow = all(stage.width <= 2 for stage in stages[:-1])
        return cls(
            signs, bias - signs * offset, error, stages if narrow else list(split_stages(stages))
        )

    def bound_outputs(self, low: Floats, high: Floats) -> Bounds:
        """Bound the outputs, shaped (intervals, outputs), for every score from `low` to `high`."""
        max_width = max((stage.width for stage in self.stages[:-1]), default=0)
        batch_bounds = []
        for batch in iterate_chunks(len(low), max_width):
            ends = np.array([low[batch], high[batch]])[..., None] * self.signs + self.shifts
            pieces = Pieces(ends - self.error, ends + self.error, np.arange(ends.shape[1]))
            if max_width <= 2:
                batch_bounds.append(
                    bound_stages(self.stages, *pieces.compute_hull())
                    if max_width
                    else pieces.compute_hull()
                )
            else:  # A wide tail's large terms cancel; pieces capture that and intervals do not.
                pieces = reduce(Pieces.apply_stage, self.stages[1:], pieces.apply_relu())
                lower = pieces.reduce_per_box(np.minimum, pieces.low)
                batch_bounds.append((lower, pieces.reduce_per_box(np.maximum, pieces.high)))
        lower, upper = np.concatenate(batch_bounds, axis=1)
        return lower, upper

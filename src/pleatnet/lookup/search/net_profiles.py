"""The net formats that suit a limit on instructions, and the shapes of net that fit it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.encoder.nets import Embedding
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import NetFormat
from pleatnet.utils.arrays import Floats

_MAX_WIDTH, _MIN_WIDTH = 64, 3
_ACTIVE_FRACTION = 0.85  # Of a hidden layer's units, on the cell where the most are positive.
# No cell has the most active units and the most queries at once. A leaf is measured in the end.
_JOINT_FRACTION = 0.85
_UNARY_BITS_PER_WEIGHT = 1.3
_LEAF_HEADER_BYTES = 8  # Apart from its shifts, layers and palette.


class NetProfile(NamedTuple):
    """A format, and the rates by which the size of a leaf is estimated before it is encoded."""

    net_format: NetFormat
    bits_per_weight: float
    bits_per_nat: float  # Of corrections. Fewer and shorter queries need more.

    @property
    def weight_decay(self) -> float:
        """The penalty on squared weights, in nats. Only Rice codes make large weights cost bits."""
        return 0.05 if self.net_format.weight_bits else 1.0

    def estimate_bytes(self, widths: Sequence[int], loss: float) -> float:
        """Return the size of a leaf whose trainer's front has `widths` and this cross-entropy."""
        stored_widths = [*widths[:-1], max(1, widths[-1] - 1)]
        bits = self.bits_per_weight * count_parameters(stored_widths) + self.bits_per_nat * loss
        return bits / 8 + _LEAF_HEADER_BYTES + 2 * len(widths) + widths[-1]

    def estimate_instructions(
        self, embedding: Embedding, hidden_widths: Sequence[int], label_count: int, costs: Floats
    ) -> float:
        """Return about the most instructions that such a leaf takes, given the event `costs`."""
        counts, net_format = np.zeros(len(Event)), self.net_format
        counts[Event.NET], counts[Event.FEATURE] = 1, embedding.feature_count
        widths = [embedding.feature_count, *hidden_widths, label_count - 1]
        active_count: float = embedding.max_active_count
        for input_count, width in pairwise(widths):
            counts[[Event.LAYER, Event.UNIT, Event.ROW]] += 1, width, input_count + 1
            counts[Event.ACTIVE_ROW] += active_count + 1
            counts[Event.WEIGHT] += (active_count + 1) * width
            counts[Event.SKIPPED_WEIGHT] += (input_count - active_count) * width
            active_count = np.ceil(_ACTIVE_FRACTION * width)
        if not net_format.weight_bits:
            counts[Event.UNARY_BIT] = _UNARY_BITS_PER_WEIGHT * count_parameters(widths)
        rank_count = min(net_format.rank_limit or 4, label_count - 1)
        # A later rank rarely has a margin that needs every sieve query.
        query_count = net_format.sieve_limit * (1 + rank_count) / 2 + rank_count
        if rank_count == net_format.rank_limit:
            query_count += (label_count - 2).bit_length()
        counts[[Event.RANK, Event.LOGIT]] = rank_count, (rank_count + 1) * label_count
        counts[[Event.QUERY, Event.QUERY_BYTE]] = query_count, query_count * net_format.window_size
        return (_JOINT_FRACTION if net_format.weight_bits else 1) * float(counts @ costs)

    def choose_hidden_widths(
        self,
        embedding: Embedding,
        label_count: int,
        max_parameters: float,
        max_instructions: float,
        costs: Floats,
    ) -> list[int] | None:
        """Return the widths of the largest net within both limits, or None if none is.

        It takes a further layer only if each can then have enough units to be worth it.
        """

        def fits_limits(hidden_widths: list[int]) -> bool:
            widths = [embedding.feature_count, *hidden_widths, label_count - 1]
            instructions = self.estimate_instructions(embedding, hidden_widths, label_count, costs)
            return count_parameters(widths) <= max_parameters and instructions <= max_instructions

        for depth, min_width in (3, 11), (2, 6), (1, _MIN_WIDTH):
            if fits_limits([min_width] * depth):
                width = min_width
                while width < _MAX_WIDTH and fits_limits([width + 1] * depth):
                    width += 1
                return [width] * depth
        return [] if fits_limits([]) else None


def count_parameters(widths: Sequence[int]) -> int:
    return sum((input_count + 1) * width for input_count, width in pairwise(widths))


def choose_profiles(max_instructions: float) -> list[NetProfile]:
    """Return the profiles to try. The first one guides the search for the nets' shapes."""
    if max_instructions >= 300_000:
        # The second is about four times as fast, and gives an alternative.
        return [
            NetProfile(NetFormat(0, 24, 24, 0), 5.5, 1.6),
            NetProfile(NetFormat(8, 10, 5, 3), 8, 1.75),
        ]
    if max_instructions >= 30_000:
        return [
            NetProfile(NetFormat(0, 12, 8, 3), 5.5, 1.7),
            NetProfile(NetFormat(8, 12, 8, 3), 8, 1.7),
        ]
    if max_instructions >= 5000:
        window_size, sieve_limit, rank_limit, bits_per_nat = 10, 5, 3, 1.75
    elif max_instructions >= 1200:
        window_size, sieve_limit, rank_limit, bits_per_nat = 6, 3, 1, 2.1
    else:
        window_size, sieve_limit, rank_limit, bits_per_nat = 4, 1, 1, 2.8
    formats = (NetFormat(bits, window_size, sieve_limit, rank_limit) for bits in (8, 4))
    return [NetProfile(net_format, 7, bits_per_nat) for net_format in formats]

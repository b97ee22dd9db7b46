"""Net leaves: their features, their integer layers, and their bytes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pleatnet.lookup.encoder.bits import choose_rice_bits, pack_fields, pack_rice_codes
from pleatnet.lookup.encoder.corrections import Corrections
from pleatnet.lookup.encoder.nodes import Leaf
from pleatnet.lookup.program import NetFormat, NodeKind
from pleatnet.utils.arrays import Floats, Ints

ONE_BITS = 12
ONE: int = 1 << ONE_BITS  # The constant input, and the peak of a feature.
MAX_AXIS_SIZE, MAX_LAYER_WIDTH, MAX_SHIFT = 1 << 16, 127, 15
_LAST_LAYER_FLAG = 128


class Embedding(NamedTuple):
    """The features of a box: a triangular function around each knot of each axis but the first."""

    sizes: tuple[int, ...]
    knot_shifts: tuple[int, ...]

    @classmethod
    def from_knot_limit(cls, sizes: tuple[int, ...], max_knots: int) -> Embedding:
        """Return the finest embedding with at most `max_knots` features on each axis."""
        shifts = (max(0, -(-(size - 1) // max_knots) - 1).bit_length() for size in sizes)
        return cls(sizes, tuple(min(shift, MAX_SHIFT) for shift in shifts))

    @property
    def knot_counts(self) -> list[int]:
        """The number of features of each axis."""
        pairs = zip(self.sizes, self.knot_shifts, strict=True)
        return [(size + (1 << shift) - 2) >> shift for size, shift in pairs]

    @property
    def feature_count(self) -> int:
        return sum(self.knot_counts)

    @property
    def max_active_count(self) -> int:
        """The most features that are positive on one cell."""
        pairs = zip(self.knot_counts, self.knot_shifts, strict=True)
        return sum(min(count, 2 if shift else 1) for count, shift in pairs)

    def compute_features(self, offsets: NDArray, dtype: DTypeLike) -> Floats:
        """Map `offsets` in the box, shaped (cells, axes), to integer features from 0 to `ONE`."""
        columns = []
        for axis, knot_count in enumerate(self.knot_counts):
            positions = (np.arange(self.sizes[axis]) << ONE_BITS) >> self.knot_shifts[axis]
            distances = np.abs(positions[:, None] - ONE * np.arange(1, knot_count + 1))
            rows = np.maximum(ONE - distances, 0).astype(dtype)
            columns.append(rows.take(offsets[:, axis], axis=0))
        return np.hstack(columns)


class IntegerLayer(NamedTuple):
    weights: Ints  # Shaped (1 + inputs, units). The first row is for the constant input.
    shift: int = 0  # Of a hidden layer's sums.

    def compute_sums(self, inputs: Floats) -> Floats:
        """Return the sums of non-negative integer `inputs`, shaped (cells, inputs), exactly."""
        sums = inputs @ self.weights[1:].astype(np.float64)
        sums += ONE * self.weights[0]
        return sums


class IntegerNet(NamedTuple):
    embedding: Embedding
    layers: list[IntegerLayer]
    palette: Ints  # The code of each logit.

    def compute_logits(self, offsets: NDArray) -> Floats | None:
        """Return the integer logits, shaped (cells, labels), or None if a sum or margin wraps."""
        values = self.embedding.compute_features(offsets, np.float64)
        for layer in self.layers:
            values = layer.compute_sums(values)
            if max(values.max(), -values.min()) >= 2**30:
                return None
            if layer is not self.layers[-1]:
                values *= 0.5**layer.shift
                np.floor(np.maximum(values, 0, out=values), out=values)
        return np.column_stack([values, np.zeros(len(offsets))])


def encode_net(
    net: IntegerNet, corrections: Corrections, net_format: NetFormat, opcode: int
) -> Leaf | None:
    """Return the leaf, or None if its corrections do not fit in `net_format`."""
    ribbons = corrections.sieve, corrections.verdicts
    if max(map(len, ribbons)) >= 256**net_format.length_size:
        return None
    data = bytearray([opcode]) + pack_fields(net.embedding.knot_shifts, 4)
    for layer in net.layers:
        is_last = layer is net.layers[-1]
        rice_bits, weights = _encode_weights(layer.weights, net_format.weight_bits)
        data.append(layer.weights.shape[1] + _LAST_LAYER_FLAG * is_last)
        data.append((corrections.shift if is_last else layer.shift) + 32 * rice_bits)
        data += weights
    data += bytes(net.palette.tolist())
    if net_format.length_size:
        data += corrections.to_bytes(net_format.length_size)
    max_width = max(len(net.palette), *(len(layer.weights) - 1 for layer in net.layers))
    return Leaf(bytes(data), frozenset([NodeKind.NET]), max_width=max_width)


def _encode_weights(weights: Ints, weight_bits: int) -> tuple[int, bytes]:
    """Return a layer's `rice_bits`, and the bytes of its weights."""
    if not weight_bits:
        rice_bits, _ = choose_rice_bits(weights)
        return rice_bits, pack_rice_codes(weights, rice_bits)
    row_padding = -weights.shape[1] % (8 // weight_bits)
    padded = np.pad(weights, [(0, 0), (0, row_padding)])
    return 0, pack_fields(padded % (1 << weight_bits), weight_bits)

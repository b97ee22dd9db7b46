"""A front and its slots as the C header stores them, and the proof that the header is exact."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pleatnet.classifier.packing.corrections import decode_slots, select_net_format
from pleatnet.classifier.packing.fields import Field, concatenate_fields
from pleatnet.classifier.packing.grid import compute_strides
from pleatnet.classifier.packing.key_list import encode_key_list
from pleatnet.lookup.encoder.corrections import Corrections
from pleatnet.network import Network
from pleatnet.utils.arrays import Ints, Layer

_MAX_WEIGHT_BITS = 24  # The header reads a weight with one load.
_FLOAT64_INTEGER_LIMIT = 2**53


@dataclass(frozen=True)
class PackedNet:
    """Answers with the label of an input's key if that is among `keys`, and else as `front` does.

    With `corrections`, the key is the cell index, and the header stores them instead of `keys`
    and `labels`.
    """

    front: Network  # With integer parameters.
    ranges: Ints  # Shaped (inputs, 2): each input's inclusive minimum and maximum.
    key: Network | None  # Linear, and 0 at the minimums. It is None if there are no slots.
    keys: Ints  # Ascending, shaped (slots,).
    labels: Ints  # Shaped (slots,).
    corrections: Corrections | None = None

    @classmethod
    def from_front(cls, front: Network, ranges: Ints) -> PackedNet:
        """Return the front alone, without slots."""
        return cls(front, ranges, None, np.zeros(0, np.int64), np.zeros(0, np.int64))

    @cached_property
    def layers(self) -> list[Layer]:
        """The front's layers and readout, for the inputs' offsets from their minimums."""
        (weights, bias), *later_layers = [*self.front.layers, self.front.readout]
        return [(weights, bias + weights @ self.ranges[:, 0]), *later_layers]

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Everything that the header stores, in order."""
        fields = {}
        if self.corrections:  # They come first, because they must start on a whole byte.
            length_size = select_net_format(self.front, self.corrections).length_size
            data = np.frombuffer(self.corrections.to_bytes(length_size), np.uint8)
            fields["corrections"] = Field(data.astype(np.int64), 8)
        elif self.key:
            fields |= encode_key_list(self.keys, self.labels)
            fields["key_weights"] = Field.from_values(self.key.output[0])
        fields["minimums"] = Field.from_values(self.ranges[:, 0])
        fields["spans"] = Field.from_values(np.diff(self.ranges))
        # The common factor of an input's weights is applied to the input instead.
        (first_weights, first_bias), *later_layers = self.layers
        scales = np.maximum(np.gcd.reduce(first_weights.astype(np.int64)), 1)
        fields["scales"] = Field.from_values(scales)
        stored_layers = [(first_weights / scales, first_bias), *later_layers]
        for depth, (weights, bias) in enumerate(stored_layers):
            fields[f"weights_{depth}"] = Field.from_values(weights.T, use_step=False)
            fields[f"biases_{depth}"] = Field.from_values(bias)
        return fields

    @cached_property
    def n_bytes(self) -> int:
        return len(concatenate_fields(self.fields.values()))

    @property
    def sum_bits(self) -> int:
        """The width of the header's integers: 32 if no input in range overflows that, else 64."""
        max_field_offset = max(
            field.step * int(field.codes.max()) for field in self.fields.values()
        )
        return 32 if max(self._bound_sums(), max_field_offset) < 2**31 else 64

    def prove_header_exact(self) -> bool:
        """Return whether the header gives the documented answer for every input in range."""
        key_layers = [self.key.readout] if self.key else []
        parameters = [array for layer in self.layers + key_layers for array in layer]
        if any((np.rint(array) != array).any() for array in parameters):
            return False
        if self._bound_sums() >= _FLOAT64_INTEGER_LIMIT:
            return False
        weight_fields = [self.fields[f"weights_{depth}"] for depth in range(len(self.layers))]
        if max(field.width for field in weight_fields) > _MAX_WEIGHT_BITS:
            return False
        # The header computes the key from the offsets, without a bias.
        if any(weights @ self.ranges[:, 0] + bias for weights, bias in key_layers):
            return False
        if not self.corrections:
            return bool((np.diff(self.keys) > 0).all())
        cell_indices, labels = decode_slots(self.front, self.ranges, self.corrections)
        return (
            all(
                np.array_equal(weights[0], compute_strides(self.ranges))
                for weights, _ in key_layers
            )
            and np.array_equal(cell_indices, self.keys)
            and np.array_equal(labels, self.labels)
        )

    def _bound_sums(self) -> float:
        """Bound the magnitude of every input, product and partial sum, for inputs in range.

        A layer's inputs are not negative, so its partial sums lie between the total of its
        negative terms and that of its positive terms.
        """
        max_inputs = np.maximum(np.diff(self.ranges)[:, 0], 1.0)
        bounds = [np.abs(self.ranges).max(), max_inputs.max()]
        if self.key:
            bounds.append(np.abs(self.key.output[0]) @ max_inputs)
        for weights, bias in self.layers:
            positive_totals = np.maximum(weights, 0) @ max_inputs
            negative_totals = np.maximum(-weights, 0) @ max_inputs
            bounds.append((positive_totals + np.maximum(bias, 0)).max())
            bounds.append((negative_totals + np.maximum(-bias, 0)).max())
            max_inputs = np.maximum(positive_totals + bias, 1)
        return max(bounds)

"""A head for any number of classes: a front, and slots for the rows that it misclassifies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pleatnet.certificate import find_unproven_by_slots, prove_integer_rows, prove_slots_on_ranges
from pleatnet.certificate.proof import RowProof
from pleatnet.classifier.fit.head import Head, Lookup, RunPositions
from pleatnet.classifier.packing import PackedNet
from pleatnet.classifier.tails import Slots
from pleatnet.lookup.encoder.corrections import Corrections
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class SlotLookup(Lookup):
    """Predicts the label of the row's slot or, outside all slots, that of the front."""

    lookup_kind = "slots"

    score: Network  # The front. Its label is its largest output, or the sign of its only one.
    slots: Slots | None  # The keys on which the tail overrules the front; None if there is no tail.
    ranges: Ints | None = None
    corrections: Corrections | None = None  # For a grid, how the C header stores the slots.

    def predict(self, X: Floats, outputs: Floats | None = None) -> Ints:
        outputs = self.score.forward(X) if outputs is None else outputs
        front_labels = outputs.argmax(axis=1) if outputs.ndim > 1 else (outputs > 0).astype(np.intp)
        if self.slots is None:
            return front_labels
        slot_labels = self.slots.lookup_labels(X)
        return np.where(slot_labels < 0, front_labels, slot_labels)

    def compute_margins(self, outputs: Floats) -> Floats:
        """Centre each row's outputs between its two largest, so that only the largest is positive.

        The result has shape (rows, outputs).
        """
        if outputs.ndim == 1:
            return outputs[:, None]
        return outputs - (np.partition(outputs, -2, axis=1)[:, -2:] / 2).sum(axis=1, keepdims=True)

    @cached_property
    def packed(self) -> PackedNet:
        """For int32: the front and the slots as the C header stores them."""
        assert self.ranges is not None
        if not (slots := self.slots):
            return PackedNet.from_front(self.score, self.ranges)
        keys = slots.low.astype(np.int64)
        return PackedNet(self.score, self.ranges, slots.key, keys, slots.label, self.corrections)

    def find_unproven_rows(self, X: Floats, radius: Floats | float, expected: Bools | Ints) -> Ints:
        return find_unproven_by_slots(self.score, self.slots, X, expected, radius)

    def agrees_in_range(self, network: Network) -> bool:
        """Also require that the packed form in the C header predicts the same."""
        if self.ranges is None:
            return True
        layers_agree = prove_slots_on_ranges(network, self.score, self.slots, self.ranges)
        return layers_agree and self.packed.prove_header_exact()

    def prove_integer_rows(self, X: Floats, expected: Bools | Ints) -> RowProof | None:
        if self.ranges is None:
            return None
        return prove_integer_rows(self.score, self.slots, self.ranges, X, expected)


@dataclass(frozen=True, kw_only=True)
class SlotHead(Head, SlotLookup):
    """A certified net with an output for each class, or one output for two classes."""

    @property
    def tail(self) -> str:
        return "none" if self.slots is None else "keyed"

    @property
    def score_cuts(self) -> Floats:
        return np.empty(0)

    @property
    def tail_summary(self) -> str:
        return "" if self.slots is None else "A tail mends the rows that they miss."

    def locate_in_runs(self, X: Floats, outputs: Floats, predictions: Ints) -> RunPositions:
        if self.slots is None:
            return RunPositions(np.zeros(len(X), bool), np.full(len(X), -1), np.empty(0))
        slot_indices = self.slots.find_slot_indices(X)
        return RunPositions(slot_indices >= 0, slot_indices, np.arange(len(self.slots.label)) + 0.5)

"""Slots: intervals of a linear key whose rows get a fixed label, overriding the front."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.network.network import Network
from pleatnet.network.reproducible import evaluate_reproducibly
from pleatnet.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Sections:
    """A second linear key, used when one key has too little precision to separate all rows.

    Attributes
    ----------
    key : Network
        It has no hidden layers and one output.
    borders : array of shape (sections - 1,)
        Ascending. A row's section is the number of borders below its value of `key`.
    slot_sections : array of shape (slots,)
        The section of each slot, ascending. A slot matches only rows of its section.
    """

    key: Network
    borders: Floats
    slot_sections: Ints


@dataclass(frozen=True)
class Slots:
    """Intervals of a key, each with the label that a row in it gets.

    Attributes
    ----------
    key : Network
        A projection of the row: no layers, and one output.
    low, high : array of shape (slots,)
        The ends of closed intervals, ascending and disjoint; with `sections`, within each section.
    label : array of shape (slots,)
        The class index of each slot.
    sections : Sections or None
    """

    key: Network
    low: Floats
    high: Floats
    label: Ints
    sections: Sections | None = None

    def find_slot_indices(self, X: ArrayLike) -> Ints:
        """Return the index of the slot that each row lies in, or -1 if it lies in none."""
        keys, section = evaluate_reproducibly(self.key, X), None
        if self.sections:
            section = self.sections.borders.searchsorted(
                evaluate_reproducibly(self.sections.key, X)
            )
        slot, start = self.find_next_slot(keys, section)
        return np.where(start <= keys, slot, -1)

    def lookup_labels(self, X: ArrayLike) -> Ints:
        """Return the label of the slot that each row lies in, or -1 if it lies in none."""
        return np.append(self.label, -1)[self.find_slot_indices(X)]

    def find_next_slot(self, keys: Floats, section: Ints | None) -> tuple[Ints, Floats]:
        """Return, for each key, the index and `low` of the first slot whose `high` is >= the key.

        All arrays are shaped (rows,). With `sections`, only slots in the row's `section` count.
        The returned `low` is NaN if there is no such slot.
        """
        starts = np.append(self.low, np.nan)
        if self.sections is None or section is None:
            slot = self.high.searchsorted(keys)
            return slot, starts[slot]
        # Complex numbers sort by their real part, and then by their imaginary part.
        queries = np.column_stack([section, keys]).astype(np.float64).view(np.complex128)[:, 0]
        slot = np.searchsorted(self.sections.slot_sections + 1j * self.high, queries)
        return slot, np.where(
            np.append(self.sections.slot_sections, -1)[slot] == section, starts[slot], np.nan
        )

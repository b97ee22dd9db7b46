"""The cells that one net leaf has to answer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.search.regions import CodeSets
from pleatnet.lookup.search.tree import compute_cell_indices
from pleatnet.lookup.table import Entries
from pleatnet.utils.arrays import Bools, Ints


@dataclass(frozen=True)
class LeafCells:
    """The entries of a box, and its other cells if they must answer -1.

    A *label* here is an index into `palette`.
    """

    sizes: tuple[int, ...]
    offsets: NDArray[np.uint16]  # Shaped (cells, axes).
    set_indices: NDArray  # For each cell, its row of `allowed`.
    allowed: Bools  # Shaped (sets, labels).
    set_labels: Ints  # For each set, its allowed label that the most cells allow.
    palette: Ints  # The code of each label.

    @classmethod
    def from_entries(
        cls, sizes: tuple[int, ...], entries: Entries, code_sets: CodeSets
    ) -> LeafCells:
        offsets: NDArray = entries.offsets
        codes = code_sets.choose_codes(entries.set_indices)
        set_codes = np.full(len(code_sets.allowed), -1)
        set_codes[entries.set_indices] = codes
        is_present = set_codes >= 0
        set_indices = (is_present.cumsum() - 1)[entries.set_indices]
        allowed, set_codes = code_sets.allowed[is_present], set_codes[is_present]
        if code_sets.has_empty_code and len(offsets) < np.prod(sizes):
            cell_sets = np.full(np.prod(sizes), len(allowed))
            cell_sets[compute_cell_indices(offsets, sizes)] = set_indices
            offsets, set_indices = np.indices(sizes, np.uint16).reshape(len(sizes), -1).T, cell_sets
            allowed = np.vstack([allowed, np.arange(code_sets.code_count) == 0])
            set_codes = np.append(set_codes, 0)
        palette, set_labels = np.unique(set_codes, return_inverse=True)
        set_indices = set_indices.astype(np.min_scalar_type(len(allowed)))
        offsets = np.ascontiguousarray(offsets, np.uint16)
        return cls(sizes, offsets, set_indices, allowed[:, palette], set_labels, palette)

    @property
    def has_choices(self) -> bool:
        """Whether some cell allows several labels."""
        return bool(self.allowed.sum(axis=1).max() > 1)

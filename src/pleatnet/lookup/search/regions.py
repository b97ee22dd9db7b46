"""Boxes of a table, and their entries as the search reads them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pleatnet.lookup.search.tree_kernels import Int32s, choose_codes
from pleatnet.lookup.table import Entries, LookupTable
from pleatnet.utils.arrays import Bools


class Box(NamedTuple):
    """The cells with `lower <= offsets < lower + sizes`."""

    lower: tuple[int, ...]
    sizes: tuple[int, ...]

    @property
    def cell_count(self) -> int:
        return math.prod(self.sizes)

    def split(self, axis: int, threshold: int) -> tuple[Box, Box]:
        """Return the parts below and from `threshold`, which counts from the box's own corner."""
        left_sizes, right_lower, right_sizes = [*self.sizes], [*self.lower], [*self.sizes]
        left_sizes[axis] = threshold
        right_lower[axis] += threshold
        right_sizes[axis] -= threshold
        return Box(self.lower, tuple(left_sizes)), Box(tuple(right_lower), tuple(right_sizes))

    def load_entries(self, table: LookupTable) -> Entries:
        """Return the entries in the box, with offsets from its lower corner."""
        lower = np.array(self.lower)
        chunks = zip(*table.iterate_entries(lower, lower + self.sizes), strict=True)
        offsets, set_indices = map(np.concatenate, chunks)
        offsets -= lower.astype(np.int32)
        return Entries(offsets, set_indices)


@dataclass(frozen=True)
class CodeSets:
    """The codes that each of a table's sets allows."""

    allowed: Bools  # Shaped (sets, codes).
    has_empty_code: bool

    @classmethod
    def from_table(cls, table: LookupTable, has_empty_code: bool) -> CodeSets:
        return cls(np.pad(table.allowed, [(0, 0), (int(has_empty_code), 0)]), has_empty_code)

    @property
    def code_count(self) -> int:
        return self.allowed.shape[1]

    @cached_property
    def sparse_rows(self) -> tuple[Int32s, Int32s]:
        """Where each set starts in the list of all sets' codes, and that list."""
        starts = np.append(0, self.allowed.sum(axis=1).cumsum())
        return starts.astype(np.int32), np.nonzero(self.allowed)[1].astype(np.int32)

    def choose_codes(self, set_indices: Int32s) -> Int32s:
        """Return for each entry its allowed code that the most entries allow."""
        members, codes = np.arange(len(set_indices), dtype=np.int32), np.empty_like(set_indices)
        frequencies = np.empty(self.code_count, np.int64)
        choose_codes(members, set_indices, *self.sparse_rows, frequencies, codes)
        return codes

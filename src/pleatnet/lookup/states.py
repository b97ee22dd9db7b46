"""Bringing a list of states to its canonical form: sorted, distinct, and with distinct label sets.

Each state is packed with its set index into a big-endian record, so that sorting the records as
bytes, in place, gives row-major order without an index array. Equal states are then adjacent, and
are merged in chunks. The cost is one sort, and memory for one copy of the states.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.chunks import find_distinct_rows, get_index_dtype, iterate_slices
from pleatnet.lookup.labels import remap_indices
from pleatnet.messages import Parameter
from pleatnet.utils.arrays import Bools

_CHUNK_STATES = 1 << 16


class LabelSets:
    """Distinct sets of labels, indexed in the order in which they were first added."""

    def __init__(self, label_count: int) -> None:
        self.label_count = label_count
        self._index_by_bits: dict[bytes, int] = {}
        self._bits: list[bytes] = []

    def add_packed(self, packed: NDArray[np.uint8]) -> NDArray[np.int32]:
        """Add sets in the form of `numpy.packbits`, and return their indices, or -1 if empty."""
        distinct, inverse = find_distinct_rows(packed)
        indices = np.full(len(distinct), -1, np.int32)
        for row in np.flatnonzero(distinct.any(axis=1)):
            bits = distinct[row].tobytes()
            indices[row] = self._index_by_bits.setdefault(bits, len(self._bits))
            if indices[row] == len(self._bits):
                self._bits.append(bits)
        return indices[inverse]

    def get_packed(self) -> NDArray[np.uint8]:
        """Return the sets as bits, shaped (sets, bytes)."""
        return np.frombuffer(b"".join(self._bits), np.uint8).reshape(-1, -(-self.label_count // 8))

    def get_allowed(self) -> Bools:
        """Return the sets as a mask, shaped (sets, labels)."""
        return np.unpackbits(self.get_packed(), axis=1, count=self.label_count).view(bool)


def sort_label_sets(allowed: Bools, set_indices: NDArray) -> tuple[Bools, NDArray]:
    """Return the rows of `allowed` that are in use, in canonical order, and indices into them.

    Sets with lower labels come first, so if all have one label they are in the labels' order.
    """
    is_used = np.zeros(len(allowed), bool)
    for chunk in iterate_slices(len(set_indices)):
        is_used[set_indices[chunk]] = True
    complements, ranks = find_distinct_rows(~np.packbits(allowed[is_used], axis=1))
    mapping = np.full(len(allowed), -1)
    mapping[is_used] = ranks
    distinct = np.unpackbits(~complements, axis=1, count=allowed.shape[1]).view(bool)
    return distinct, remap_indices(set_indices, mapping)


def merge_states(
    shape: Sequence[int],
    states: NDArray,
    set_indices: NDArray,
    label_sets: LabelSets,
    permissive: bool,
    describe_row: Callable[[int], str],
) -> tuple[NDArray, NDArray]:
    """Return the distinct `states` (rows, axes) in row-major order, and their set indices.

    Rows with a set index of -1 are left out. With `permissive`, a repeated state gets the union of
    its sets, which is added to `label_sets`. Otherwise sets that differ raise TableError.
    """
    packed_sets = label_sets.get_packed()
    records = _sort_records(shape, states, set_indices, len(packed_sets))
    merged_states = np.empty((len(records), len(shape)), get_index_dtype(max(shape)))
    merged_sets = np.empty(len(records), np.int32)
    start = merged_count = 0
    while start < len(records):
        stop = min(start + _CHUNK_STATES, len(records))
        while stop < len(records) and (records["state"][stop] == records["state"][stop - 1]).all():
            stop += 1
        chunk_states, chunk_sets = records["state"][start:stop], records["set"][start:stop]
        is_first = np.append(True, (chunk_states[1:] != chunk_states[:-1]).any(axis=1))
        firsts = np.flatnonzero(is_first)
        is_conflict = ~is_first[1:] & (chunk_sets[1:] != chunk_sets[:-1])
        if not is_conflict.any():
            chunk_sets = chunk_sets[firsts]
        elif permissive:
            unions = np.bitwise_or.reduceat(packed_sets[chunk_sets], firsts)
            chunk_sets = label_sets.add_packed(unions)
        else:
            state = chunk_states[is_conflict.argmax()]
            raise _build_conflict_error(state, states, set_indices, describe_row)
        merged_states[merged_count : merged_count + len(firsts)] = chunk_states[firsts]
        merged_sets[merged_count : merged_count + len(firsts)] = chunk_sets
        start, merged_count = stop, merged_count + len(firsts)
    return merged_states[:merged_count], merged_sets[:merged_count]


def _sort_records(
    shape: Sequence[int], states: NDArray, set_indices: NDArray, set_count: int
) -> NDArray:
    """Return the rows with an entry as sorted records, with the fields `state` and `set`."""
    state_dtype = np.min_scalar_type(max(shape) - 1).newbyteorder(">")
    set_dtype = np.min_scalar_type(set_count).newbyteorder(">")
    dtype = np.dtype([("state", state_dtype, (len(shape),)), ("set", set_dtype)])
    records, record_count = np.empty(np.count_nonzero(set_indices >= 0), dtype), 0
    for chunk in iterate_slices(len(states), _CHUNK_STATES):
        if ((states[chunk] < 0) | (states[chunk] >= np.array(shape))).any():
            raise TableError(f"`states` has an offset outside the table's shape, {tuple(shape)}.")
        has_entry = set_indices[chunk] >= 0
        destination = records[record_count : record_count + np.count_nonzero(has_entry)]
        destination["state"] = states[chunk][has_entry]
        destination["set"] = set_indices[chunk][has_entry]
        record_count += len(destination)
    # The stable sort takes linear time on rows that are already in order, as most are.
    records.view(f"S{dtype.itemsize}").sort(kind="stable")
    return records


def _build_conflict_error(
    state: NDArray, states: NDArray, set_indices: NDArray, describe_row: Callable[[int], str]
) -> TableError:
    """Return the error that names the first two rows that give `state` different sets."""
    rows = np.concatenate(
        [
            chunk.start
            + np.flatnonzero((states[chunk] == state).all(axis=1) & (set_indices[chunk] >= 0))
            for chunk in iterate_slices(len(states), _CHUNK_STATES)
        ]
    )
    other_row = rows[np.argmax(set_indices[rows] != set_indices[rows[0]])]
    return TableError(
        t"{describe_row(int(other_row)).capitalize()} gives the same cell as "
        t"{describe_row(int(rows[0]))} another label. Keep one of them, or if either label is "
        t"right, pass {Parameter('permissive', True)}."
    )

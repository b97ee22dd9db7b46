"""`LookupTable`: axes, entries, and the labels that each entry allows."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.errors import TableError
from pleatnet.lookup import limits
from pleatnet.lookup.arrays import index_actions, index_states, to_array
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.chunks import find_distinct_rows, iterate_boxes, iterate_slices
from pleatnet.lookup.labels import index_labels, list_missing_values, remap_indices
from pleatnet.lookup.states import LabelSets, merge_states, sort_label_sets
from pleatnet.utils.arrays import Bools, Ints

# States are stored as a grid if it is small, or if it is within both of the other limits.
_SMALL_GRID_CELLS = 1 << 16
_MAX_GRID_CELLS = 1 << 28
_MAX_GRID_CELLS_PER_ENTRY = 64
_NO_ENTRY_MESSAGE = "The table holds no entry, so there is nothing to look up."


class Entries(NamedTuple):
    """Some entries of a table."""

    offsets: NDArray[np.int32]  # Shaped (entries, axes). Each counts from the axis's first cell.
    set_indices: NDArray[np.int32]  # Shaped (entries,). Each is a row of `LookupTable.allowed`.


@dataclass(frozen=True, eq=False)
class LookupTable:
    """A function from cells to sets of allowed labels.

    Attributes
    ----------
    axes : tuple of Axis
    output_names : tuple of str
    classes : array of shape (labels,)
        The distinct labels, in sorted order. With several outputs it is a structured array, with a
        field for each.
    allowed : array of shape (sets, labels)
        The distinct sets of allowed labels. None is empty.
    set_indices : array of signed integers
        For a grid, it has the table's shape and holds -1 in a cell without an entry. For a list of
        states, it is shaped (entries,).
    states : array of shape (entries, axes), optional
        The offsets of distinct cells in row-major order, if the table is stored as a list.
    """

    axes: tuple[Axis, ...]
    output_names: tuple[str, ...]
    classes: NDArray
    allowed: Bools
    set_indices: NDArray
    states: NDArray | None = None

    @classmethod
    def from_array(cls, array: ArrayLike, missing: Any = None) -> Self:
        """Return the table whose inputs are the indices of `array`, and whose labels its values.

        A cell has no entry if it is masked, NaN, None or empty text, or if it equals `missing`,
        which is a value or a list of them.

        Examples
        --------
        >>> table = LookupTable.from_array([[4, 7, -1], [7, 7, 4]], missing=-1)
        >>> table.shape, table.entry_count, table.classes.tolist()
        ((2, 3), 5, [4, 7])
        """
        cells = to_array(array)
        limits.check_axis_count(cells.ndim)
        limits.check_entry_count(cells.size, "cells")
        classes, label_indices = index_labels(cells, list_missing_values(missing))
        if not len(classes):
            raise TableError(_NO_ENTRY_MESSAGE)
        axes = tuple(Axis(f"axis_{index}", size) for index, size in enumerate(cells.shape))
        return cls(axes, ("label",), classes, np.eye(len(classes), dtype=bool), label_indices)

    @classmethod
    def from_allowed(cls, states: Any, allowed: ArrayLike, actions: Any = None) -> Self:
        """Return the table in which `allowed[i, k]` says whether label k suits `states[i]`.

        Parameters
        ----------
        states : array or data frame of shape (states, axes)
            A column of an integer type is an input as it stands, if it fits int32. Other columns
            are indexed in order, unless they hold consecutive integers.
        allowed : array of shape (states, labels)
            Booleans, or 0 and 1. A state that allows no label has no entry, and a repeated state
            allows the labels of all its rows.
        actions : array of shape (labels,) or (labels, outputs), or data frame, optional
            The labels; by default 0, 1, and so on.

        Examples
        --------
        >>> table = LookupTable.from_allowed([[0, 5], [1, 9]], [[1, 1], [0, 1]], ["go", "stop"])
        >>> table.shape, table.entry_count
        ((2, 5), 2)
        """
        mask = np.asarray(to_array(allowed))
        if mask.ndim != 2 or not mask.size:
            raise TableError(f"`allowed` must be shaped (states, labels), got {mask.shape}.")
        limits.check_entry_count(len(mask))
        limits.check_label_count(mask.shape[1])
        output_names, classes = index_actions(actions, mask.shape[1])
        axes, offsets = index_states(states, len(mask))
        label_sets, set_indices = LabelSets(mask.shape[1]), np.empty(len(mask), np.int32)
        for chunk in iterate_slices(len(mask), (1 << 22) // mask.shape[1]):
            if mask.dtype != bool and not ((mask[chunk] == 0) | (mask[chunk] == 1)).all():
                raise TableError("`allowed` must hold booleans, or only 0 and 1.")
            set_indices[chunk] = label_sets.add_packed(np.packbits(mask[chunk] != 0, axis=1))
        sets = label_sets.get_allowed()
        return cls.from_states(
            axes, output_names, classes, sets, set_indices, offsets, permissive=True
        )

    @classmethod
    def from_states(
        cls,
        axes: Sequence[Axis],
        output_names: Sequence[str],
        classes: NDArray,
        allowed: Bools,
        set_indices: NDArray,
        states: NDArray,
        *,
        permissive: bool = False,
        describe_row: Callable[[int], str] = "row {} of `states`".format,
    ) -> Self:
        """Return the table in which the offsets `states[i]` allow `allowed[set_indices[i]]`.

        The labels, the sets and the states may repeat and be in any order. A set index of -1, or an
        empty set, means no entry. If a state repeats with different sets, it gets their union with
        `permissive`; otherwise the TableError names two of its rows with `describe_row`.
        """
        _check_axes(axes)
        shape = tuple(axis.size for axis in axes)
        classes, label_ranks = np.unique(classes, return_inverse=True)
        limits.check_label_count(len(classes))
        limits.check_entry_count(len(states))
        allowed = np.asarray(allowed, bool)
        if not allowed.any():
            raise TableError(_NO_ENTRY_MESSAGE)
        sorted_allowed = np.zeros((len(allowed), len(classes)), bool)
        for label, rank in enumerate(label_ranks):
            sorted_allowed[:, rank] |= allowed[:, label]
        label_sets = LabelSets(len(classes))
        set_mapping = label_sets.add_packed(np.packbits(sorted_allowed, axis=1))
        set_indices = remap_indices(np.asarray(set_indices), set_mapping)
        states, set_indices = merge_states(
            shape, np.asarray(states), set_indices, label_sets, permissive, describe_row
        )
        if not len(states):
            raise TableError(_NO_ENTRY_MESSAGE)
        allowed, set_indices = sort_label_sets(label_sets.get_allowed(), set_indices)
        max_cell_count = min(_MAX_GRID_CELLS, _MAX_GRID_CELLS_PER_ENTRY * len(states))
        if math.prod(shape) > max(_SMALL_GRID_CELLS, max_cell_count):
            return cls(tuple(axes), tuple(output_names), classes, allowed, set_indices, states)
        grid = np.full(math.prod(shape), -1, set_indices.dtype)
        strides = np.array([math.prod(shape[index + 1 :]) for index in range(len(shape))])
        for chunk in iterate_slices(len(states), 1 << 16):
            grid[states[chunk] @ strides] = set_indices[chunk]
        return cls(tuple(axes), tuple(output_names), classes, allowed, grid.reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cell_count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def entry_count(self) -> int:
        return int(np.count_nonzero(self.set_indices >= 0))

    @cached_property
    def digest(self) -> str:
        """The hexadecimal SHA-256 of the axes' values, the labels and the entries.

        It does not depend on names, on the order of rows, or on storage as a grid or a list.
        """
        complements, set_ranks = find_distinct_rows(~np.packbits(self.allowed, axis=1))
        offset_dtype = np.min_scalar_type(max(self.shape) - 1).newbyteorder("<")
        set_ranks = set_ranks.astype(np.min_scalar_type(len(complements)).newbyteorder("<"))
        offset_hash, set_hash = hashlib.sha256(), hashlib.sha256()
        for offsets, set_indices in self.iterate_entries():
            offset_hash.update(offsets.astype(offset_dtype).tobytes())
            set_hash.update(set_ranks[set_indices].tobytes())
        outputs = [self.classes[name] for name in self.classes.dtype.names or ()] or [self.classes]
        content = [
            [(axis.size, axis.first_input, _list_texts(axis.values)) for axis in self.axes],
            [_list_texts(labels) for labels in outputs],
            [part.hexdigest() for part in (hashlib.sha256(complements), offset_hash, set_hash)],
        ]
        return hashlib.sha256(json.dumps(content, default=int).encode()).hexdigest()

    def iterate_entries(
        self, lower: Ints | None = None, upper: Ints | None = None
    ) -> Iterator[Entries]:
        """Yield the entries with `lower <= offsets < upper` in chunks, in row-major order."""
        lower = np.zeros(len(self.axes), np.int64) if lower is None else np.asarray(lower)
        upper = np.array(self.shape) if upper is None else np.asarray(upper)
        if self.states is None:
            for box in iterate_boxes(lower.tolist(), upper.tolist()):
                yield self._get_grid_entries(box)
            return
        bounded_axes = np.flatnonzero((lower > 0) | (upper < self.shape))
        for chunk in iterate_slices(len(self.states)):
            states, set_indices = self.states[chunk], self.set_indices[chunk]
            for axis in bounded_axes:
                is_inside = (states[:, axis] >= lower[axis]) & (states[:, axis] < upper[axis])
                states, set_indices = states[is_inside], set_indices[is_inside]
            yield Entries(states.astype(np.int32), set_indices.astype(np.int32))

    def _get_grid_entries(self, box: tuple[slice, ...]) -> Entries:
        cells = self.set_indices[box]
        offsets = np.empty((cells.size, cells.ndim), np.int32)
        for axis, span in enumerate(box):
            row_shape = (math.prod(cells.shape[:axis]), math.prod(cells.shape[axis + 1 :]))
            by_axis = offsets.reshape(row_shape[0], cells.shape[axis], row_shape[1], cells.ndim)
            by_axis[..., axis] = np.arange(span.start, span.start + cells.shape[axis])[:, None]
        set_indices = cells.astype(np.int32, order="C").ravel()
        if (has_entry := set_indices >= 0).all():
            return Entries(offsets, set_indices)
        return Entries(offsets.compress(has_entry, axis=0), set_indices[has_entry])


def _check_axes(axes: Sequence[Axis]) -> None:
    """Raise TableError if there are too many `axes`, or if an input or an offset exceeds int32."""
    limits.check_axis_count(len(axes))
    for axis in axes:
        first, last = int(axis.first_input), int(axis.first_input) + int(axis.size) - 1
        if first < limits.MIN_INPUT or max(last, last - first) > limits.MAX_INPUT:
            raise TableError(
                f"The inputs of the axis {axis.name!r} run from {first:,} to {last:,}. They and "
                "their difference must fit int32: shift the axis, or split it in two."
            )


def _list_texts(values: NDArray | None) -> list[str] | None:
    return None if values is None else [str(value) for value in values]

"""Proving that a program answers a table correctly.

The table may be another edition than the one that was compressed, so its axes and labels are
matched to the program's by value. Every entry is decoded, in chunks. The proof does not enumerate
cells without an entry: distinct entries are distinct cells, so if the program answers as many cells
as it answers entries, it answers no other cell.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.decoder import Survey, decode_answers, survey_program
from pleatnet.lookup.decoder.reader import make_error
from pleatnet.lookup.events import Event
from pleatnet.lookup.extra_cells import find_extra_cells
from pleatnet.lookup.program import Program
from pleatnet.lookup.table import Entries, LookupTable
from pleatnet.utils.arrays import Bools, Ints

_MAX_LISTED_FAILURES = 10


class EntryFailure(NamedTuple):
    """An entry whose answer is not one of its allowed labels."""

    values: dict[str, Any]  # The entry's value on each axis, by the table's axis names.
    answer: Any  # The program's label, or None if it answers -1.
    allowed: tuple[Any, ...]
    is_in_range: bool  # False if one of the program's axes lacks the entry's value.


class ExtraCell(NamedTuple):
    """A cell that has no entry but gets a label."""

    values: dict[str, Any]  # The cell's value on each axis, by the program's axis names.
    answer: Any


@dataclass(frozen=True)
class TableVerification:
    """The result of checking a compressed table against a table.

    Attributes
    ----------
    entry_count : int
        The table's entries.
    proven_count : int
        Those whose answer is one of their allowed labels.
    out_of_range_count : int
        Those with a value that the compressed table's axis lacks. They all fail.
    extra_cell_count : int
        The cells that have no entry but get a label. It is 0 with `dont_care`, which permits them.
    failures : tuple of EntryFailure
        The first few entries that fail, each with its `values`, `answer` and `allowed` labels.
    listed_extra_cells : tuple of ExtraCell
        A few of the cells that `extra_cell_count` counts, each with its `values` and `answer`. In a
        table of more than 2**26 cells, only those adjacent to an entry can be listed.
    """

    entry_count: int
    proven_count: int
    out_of_range_count: int
    extra_cell_count: int
    failures: tuple[EntryFailure, ...]
    listed_extra_cells: tuple[ExtraCell, ...] = ()

    @property
    def holds(self) -> bool:
        """Whether every entry is proven, and no cell wrongly gets a label."""
        return self.proven_count == self.entry_count and self.extra_cell_count == 0

    def __bool__(self) -> bool:
        return self.holds


def verify_program(
    program: Program,
    axes: Sequence[Axis],
    classes: NDArray,
    dont_care: bool,
    table: LookupTable,
    survey: Survey | None = None,
) -> TableVerification:
    """Check `program`, whose inputs are `axes` and whose answers index `classes`, on `table`.

    `survey` is the result of `survey_program(program, ...)`, if the caller already has it.

    Raises
    ------
    TableError
        If the table's axes or outputs are not those of the program.
    InvalidProgramError
        If the program is damaged on any cell, even one without an entry.
    """
    layout = program.layout
    ranges = [(axis.first_input, axis.size) for axis in axes]
    survey = survey or survey_program(program, np.zeros(len(Event)))
    if ranges != list(zip(layout.first_inputs, layout.axis_sizes, strict=True)):
        raise make_error("its axes differ from the layout's first_inputs and axis_sizes")
    if len(classes) != layout.label_count:
        raise make_error(f"it has {len(classes):,} labels, but label_count={layout.label_count}")
    aligned_entries = align_entries(axes, table)
    # The last element serves the answer -1.
    table_labels = np.append(match_labels(classes, table.classes), -1)

    entry_count = proven_count = answered_count = out_of_range_count = 0
    failures: list[EntryFailure] = []
    for entries, offsets, is_in_range in aligned_entries:
        answers = decode_answers(program, offsets)
        labels = table_labels[answers]
        is_proven = (labels >= 0) & table.allowed[entries.set_indices, labels]
        entry_count += len(answers)
        proven_count += int(np.count_nonzero(is_proven))
        answered_count += int(np.count_nonzero(answers >= 0))
        out_of_range_count += int(np.count_nonzero(~is_in_range))
        failures += [
            EntryFailure(
                _get_cell_values(table.axes, entries.offsets[row]),
                classes.item(answers[row]) if answers[row] >= 0 else None,
                tuple(table.classes[table.allowed[entries.set_indices[row]]].tolist()),
                bool(is_in_range[row]),
            )
            for row in np.flatnonzero(~is_proven)[: _MAX_LISTED_FAILURES - len(failures)]
        ]
    extra_cell_count = 0 if dont_care else survey.answered_cell_count - answered_count
    return TableVerification(
        entry_count,
        proven_count,
        out_of_range_count,
        extra_cell_count,
        tuple(failures),
        _list_extra_cells(program, axes, classes, table, extra_cell_count),
    )


def _list_extra_cells(
    program: Program, axes: Sequence[Axis], classes: NDArray, table: LookupTable, cell_count: int
) -> tuple[ExtraCell, ...]:
    """Return a few of the `cell_count` cells that have no entry in `table` but get a label."""
    if not cell_count:
        return ()

    def iterate_offsets() -> Iterator[NDArray]:
        return (offsets[is_in_range] for _, offsets, is_in_range in align_entries(axes, table))

    cells = find_extra_cells(program, iterate_offsets, min(cell_count, _MAX_LISTED_FAILURES))
    offsets = np.array(cells, np.int32).reshape(-1, len(axes))
    return tuple(
        ExtraCell(_get_cell_values(axes, cell), classes.item(answer))
        for cell, answer in zip(offsets, decode_answers(program, offsets), strict=True)
    )


def align_entries(
    axes: Sequence[Axis], table: LookupTable
) -> Iterator[tuple[Entries, NDArray[np.int32], Bools]]:
    """Return chunks of the entries of `table`, their offsets on `axes`, and which are in range.

    The offsets are shaped (entries, axes), and hold -1 where an axis lacks the entry's value.
    """
    columns = _match_names([axis.name for axis in axes], [axis.name for axis in table.axes], "axes")
    converters = [
        _make_offset_converter(table.axes[column], axis)
        for column, axis in zip(columns, axes, strict=True)
    ]

    def align_chunk(entries: Entries) -> tuple[Entries, NDArray[np.int32], Bools]:
        offsets = np.empty(entries.offsets.shape, np.int32)
        is_in_range = np.ones(len(offsets), bool)
        for axis, (column, convert) in enumerate(zip(columns, converters, strict=True)):
            offsets[:, axis] = axis_offsets = convert(entries.offsets[:, column])
            is_in_range &= axis_offsets >= 0
        return entries, offsets, is_in_range

    return map(align_chunk, table.iterate_entries())


def _get_cell_values(axes: Sequence[Axis], offsets: NDArray) -> dict[str, Any]:
    return {
        axis.name: axis.first_input + offset if axis.values is None else axis.values.item(offset)
        for axis, offset in zip(axes, offsets.tolist(), strict=True)
    }


def _match_names(names: Sequence[str], table_names: Sequence[str], noun: str) -> list[int]:
    """Return the index in `table_names` of each of `names`.

    Columns that were renamed, or that an array left unnamed, are matched by position, provided
    that no other column has moved.
    """
    if len(names) == len(table_names):
        pairs = zip(names, table_names, strict=True)
        if all(name == table_name or name not in table_names for name, table_name in pairs):
            return list(range(len(names)))
        if sorted(names) == sorted(set(table_names)):
            return [table_names.index(name) for name in names]
    raise TableError(
        f"The table's {noun} are {format_list(table_names)}, but the compressed table's are "
        f"{format_list(names)}. Rename or drop columns so that they match."
    )


def match_labels(classes: NDArray, table_classes: NDArray) -> Ints:
    """Return the index in `table_classes` of each of `classes`, or -1 where it is absent."""
    names, table_names = (
        labels.dtype.names or ("one label",) for labels in (classes, table_classes)
    )
    columns = _match_names(names, table_names, "outputs")
    table_keys = _format_labels(table_classes, [table_names[column] for column in columns])
    indices = {key: index for index, key in enumerate(table_keys)}
    return np.array([indices.get(key, -1) for key in _format_labels(classes, names)])


def _format_labels(labels: NDArray, field_names: Sequence[str]) -> list[tuple[str, ...]]:
    fields = [labels[name] for name in field_names] if labels.dtype.names else [labels]
    return [tuple(map(_format_value, label)) for label in zip(*fields, strict=True)]


def _format_value(value: object) -> str:
    """Return text that is equal for equal values, whatever their dtypes.

    A float stands for its shortest decimal form. Text equals the number that it spells in that
    form, because one non-numeric value makes a reader treat a whole column as text.
    """
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value + 0.0, trim="-")  # The sum turns -0.0 into 0.0.
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def _make_offset_converter(source: Axis, target: Axis) -> Callable[[NDArray], NDArray]:
    """Return a function from offsets on `source` to those of equal value on `target`, or -1."""
    if source.values is None and target.values is None:
        difference = source.first_input - target.first_input
        if difference == 0 and source.size <= target.size:
            return np.asarray

        def shift_offsets(offsets: NDArray) -> NDArray:
            shifted = offsets + np.int64(difference)
            return np.where((shifted >= 0) & (shifted < target.size), shifted, -1)

        return shift_offsets
    if source.values is not None:
        return _find_equal_values(source.values, target).take
    # A range of integers may be too long to list, so the mapping is built from the other side.
    assert target.values is not None
    source_offsets = _find_equal_values(target.values, source)
    order = np.argsort(source_offsets)

    def search_offsets(offsets: NDArray) -> NDArray:
        candidates = order.take(np.searchsorted(source_offsets[order], offsets), mode="clip")
        return np.where(source_offsets[candidates] == offsets, candidates, -1)

    return search_offsets


def _find_equal_values(values: NDArray, axis: Axis) -> Ints:
    """Return the offset on `axis` of each of `values`, or -1 where the axis lacks it."""
    if axis.values is None:
        offsets = [_find_integer(_format_value(value), axis) for value in values]
    elif values.dtype == axis.values.dtype and np.array_equal(values, axis.values):
        return np.arange(axis.size)
    else:
        indices = {_format_value(value): offset for offset, value in enumerate(axis.values)}
        offsets = [indices.get(_format_value(value), -1) for value in values]
    return np.array(offsets, np.int64)


def _find_integer(text: str, axis: Axis) -> int:
    """Return the offset of the integer that `text` spells on an axis without `values`, or -1."""
    if not re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text):
        return -1
    offset = int(text) - axis.first_input
    return offset if 0 <= offset < axis.size else -1

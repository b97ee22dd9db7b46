"""Interpreting a column as an axis or as labels. Text is a number only if its whole column is."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.axis_values import build_axis
from pleatnet.lookup.labels import (
    match_missing_values,
    refuse_measurements,
    remap_indices,
    to_classes,
)
from pleatnet.lookup.limits import check_label_count
from pleatnet.lookup.readers.cells import KEY_PATTERN, WILDCARDS, Cells, Column, is_number
from pleatnet.messages import Parameter
from pleatnet.tables.cells import MISSING_VALUE, emit_table_warning, normalize_cell
from pleatnet.tables.dates import DATE_REGEX, parse_dates
from pleatnet.tables.numbers import parse_numbers

WILDCARD_OFFSET = -1
_INTEGER = re.compile("[-+]?[0-9]{1,100}")
_KEY = re.compile(KEY_PATTERN)
# A label with a leading zero or a unit is text.
_NUMERIC_LABEL = re.compile(r"[-+−]?(?:(?!0[0-9])[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?|inf)")


def parse_axis(column: Column, cells: Cells, is_truth_table: bool) -> tuple[Axis, NDArray]:
    """Return the axis for `column` of `cells`, and each row's offset or `WILDCARD_OFFSET`.

    In a truth table, a wildcard stands for 0 and 1, even if the column does not hold both.
    """
    if (is_empty := column.codes < 0).any():
        raise TableError(
            f"{cells.describe_row(int(is_empty.argmax())).capitalize()} has no value for "
            f"{column.name!r}, and an entry needs one on every axis. Fill the cell, or write * for "
            "every value."
        )
    if not column.is_text:
        axis, offsets = build_axis(column.name, column.values)
        return axis, remap_indices(column.codes, offsets)
    is_value = ~np.isin(column.values, WILDCARDS)
    texts = column.values[is_value].tolist()
    numbers = _parse_numbers(column, is_value, cells) if all(map(is_number, texts)) else None
    if numbers is None or (not texts and len(column.values) > 1 and not is_truth_table):
        axis, offsets = _build_text_axis(column, cells)
        return axis, remap_indices(column.codes, offsets)
    if is_truth_table and not is_value.all():
        numbers = np.append(numbers, [0, 1])
    elif len(texts) < 2 and not is_value.all():
        raise TableError(
            t"Column {column.name!r} has a wildcard, but too few numbers to show which values it "
            t"stands for. Write them out, or pass {Parameter('drop', [column.name])}."
        )
    axis, value_offsets = build_axis(column.name, numbers, are_keys=any(map(_KEY.fullmatch, texts)))
    offsets = np.full(len(is_value), WILDCARD_OFFSET)
    offsets[is_value] = value_offsets[: len(texts)]
    return axis, remap_indices(column.codes, offsets)


def _build_text_axis(column: Column, cells: Cells) -> tuple[Axis, NDArray]:
    """Return the axis of `column`'s values as written, and their offsets. Dates are in order."""
    texts = column.values.tolist()
    if all(re.fullmatch("[01*Xx-]{2,}", text) for text in texts) and "0" in "".join(texts):
        raise TableError(
            f"Column {column.name!r} holds bit patterns with wildcards, such as {texts[-1]!r}. "
            "Give each bit a column of its own."
        )
    if all(map(DATE_REGEX.fullmatch, texts)):
        series = _locate_values(column, np.ones(len(texts), bool), cells)
        order = np.argsort(parse_dates(series, cells.notation).values, kind="stable")
        return Axis.from_values(column.name, column.values[order]), np.argsort(order)
    words = [text for text in texts if not re.fullmatch(r"[-+]?[0-9.,]+", text)]
    if 0 < 2 * len(words) < len(texts):
        emit_table_warning(
            f"Column {column.name!r} is read as text and indexed in order, because it holds "
            f"{format_list([repr(word) for word in words], 3)}. A hexadecimal key needs 0x."
        )
    text_by_key = {normalize_cell(text): text for text in texts}
    if similar := [text for text in texts if text_by_key[normalize_cell(text)] != text]:
        emit_table_warning(
            f"Column {column.name!r} holds {similar[0]!r} and "
            f"{text_by_key[normalize_cell(similar[0])]!r}, which are read as two values."
        )
    return build_axis(column.name, column.values)


def parse_labels(column: Column, cells: Cells, missing: Sequence[str]) -> tuple[NDArray, NDArray]:
    """Return the sorted distinct labels in `column`, and each row's index among them or -1."""
    is_label = ~match_missing_values(column.values, missing)
    labels = column.values[is_label]
    numbers = np.zeros(0)
    if column.is_text and not cells.is_typed:
        is_numeric = is_label & np.array(
            [bool(_NUMERIC_LABEL.fullmatch(text)) for text in column.values.tolist()], bool
        )
        parsed = _parse_numbers(column, is_numeric, cells)
        if parsed is not None:
            is_label[is_numeric] = ~match_missing_values(parsed, missing)  # -1 also covers -1.0.
            labels, numbers = column.values[is_label], parsed[is_label[is_numeric]]
        if len(numbers) == len(labels) and not _has_respelled_number(labels, numbers):
            labels = numbers
        elif len(numbers):
            _warn_of_text_labels(column.name, labels.tolist(), len(numbers))
    classes, ranks = np.unique(to_classes(labels), return_inverse=True)
    mapping = np.full(len(is_label), -1)
    mapping[is_label] = ranks
    indices = remap_indices(column.codes, mapping)
    entry_count = int(np.count_nonzero(indices >= 0))
    refuse_measurements(np.unique(numbers) if classes.dtype.kind == "U" else classes, entry_count)
    check_label_count(len(classes))
    return classes, indices


def _has_respelled_number(texts: NDArray, numbers: NDArray) -> bool:
    """Return whether two `texts` may be different labels with one value, as 1.1 and 1.10 are."""
    spellings = {
        text.lstrip("+-−"): abs(number)
        for text, number in zip(texts.tolist(), numbers.tolist(), strict=True)
        if "e" not in text.lower()
    }
    return len(set(spellings.values())) < len(spellings)


def _warn_of_text_labels(name: str, labels: list[str], number_count: int) -> None:
    """Warn if the labels would be numbers, but for their spelling or a word such as NaN."""
    markers = [label for label in labels if label.lower() in MISSING_VALUE]
    if number_count == len(labels):
        emit_table_warning(
            f"The labels in {name!r} are read as text, because one number has two spellings, such "
            "as 1 and 1.0. To read them as numbers, write each in one way."
        )
    elif number_count + len(markers) == len(labels):
        emit_table_warning(
            t"{markers[0]!r} is read as a label. "
            t"If it marks a cell without an entry, pass {Parameter('missing', markers[0])}."
        )


def _parse_numbers(column: Column, is_selected: NDArray, cells: Cells) -> NDArray | None:
    """Return the numbers for `column.values[is_selected]`, or None unless all are numbers."""
    texts = column.values[is_selected].tolist()
    if all(_INTEGER.fullmatch(text) or _KEY.fullmatch(text) for text in texts):
        integers = [int(text, 0 if _KEY.fullmatch(text) else 10) for text in texts]
        for dtype in (np.int64, np.uint64):
            limits = np.iinfo(dtype)
            if all(limits.min <= integer <= limits.max for integer in integers):
                return np.array(integers, dtype)
        return None
    series = _locate_values(column, is_selected, cells)
    numbers = parse_numbers(series, cells.notation).values
    numbers[np.isin(texts, ["-inf", "−inf"])] = -np.inf
    return None if np.isnan(numbers).any() else numbers


def _locate_values(column: Column, is_selected: NDArray, cells: Cells) -> pd.Series:
    """Return `column.values[is_selected]`, indexed by the first line or row of each."""
    firsts = pd.Series(column.codes).drop_duplicates()
    rows = pd.Series(firsts.index, firsts.to_numpy())[np.flatnonzero(is_selected)].to_numpy()
    rows = rows % cells.row_count  # The labels of a matrix are its columns, end to end.
    index = pd.Index(rows + 1) if cells.lines is None else pd.Index(cells.lines[rows], name="line")
    return pd.Series(column.values[is_selected], index, "str", column.name)

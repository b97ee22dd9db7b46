"""The labels of a lookup table: their types, missing values, and the refusal of measurements."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.chunks import get_index_dtype, iterate_boxes
from pleatnet.lookup.limits import MAX_LABELS, check_label_count
from pleatnet.messages import Parameter
from pleatnet.utils.arrays import Bools

# Labels are rare if each has fewer entries than this on average. Only rare labels are suspect.
_MIN_ENTRIES_PER_LABEL = 8
_MAX_RARE_INTEGERS = 256
_MAX_RARE_STEPS = 64  # Fractions in even steps; more are accepted if each occurs twice on average.
_MAX_RARE_FRACTIONS = 10


def list_missing_values(missing: Any) -> list[str]:
    """Return the parameter `missing`, which is None, a value or several, as a list of strings."""
    return [] if missing is None else [str(value) for value in np.asarray(missing, object).flat]


def to_plain_values(values: NDArray) -> NDArray:
    """Return `values` as native numbers or str. Bytes are UTF-8, and objects take one type."""
    if values.dtype.kind in "OT":
        items = values.ravel().tolist()
        if all(isinstance(item, int | float | np.number | np.bool) for item in items):
            numbers = np.array(items)
            if numbers.dtype.kind != "O" and numbers.tolist() == items:
                return numbers.reshape(values.shape)
        texts = [_decode_utf8(item) if isinstance(item, bytes) else str(item) for item in items]
        return np.array(texts, str).reshape(values.shape)
    if values.dtype.kind == "S":
        return to_plain_values(values.astype(object))
    if values.dtype.kind != "U" and not np.can_cast(values.dtype, np.float64):
        raise TableError(
            f"The table holds {values.dtype}. Convert it to text, or to real numbers of up to "
            "64 bits."
        )
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _decode_utf8(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeError:
        raise TableError(
            f"The bytes {content[:40]!r} are not UTF-8. Decode them with numpy.strings.decode."
        ) from None


def to_classes(labels: NDArray) -> NDArray:
    """Return the plain `labels`, as int64 if they are integer-valued floats. Refuses infinities."""
    if labels.dtype.kind != "f":
        return labels
    if len(invalid := labels[~np.isfinite(labels)]):
        raise TableError(
            t"{invalid[0]} is not a label. "
            t"If it marks a cell without an entry, set {Parameter('missing', float(invalid[0]))}."
        )
    if float(np.abs(labels).max(initial=0)) < 2**53 and not (labels % 1).any():
        return labels.astype(np.int64)
    return labels + labels.dtype.type(0)  # This turns -0.0 into 0.0.


def join_outputs(output_names: Sequence[str], columns: Sequence[NDArray]) -> NDArray:
    """Return joint labels from one column per output; several give a structured array."""
    if len(columns) == 1:
        return columns[0]
    fields = dict(zip(output_names, columns, strict=True))
    labels = np.empty(len(columns[0]), [(name, column.dtype) for name, column in fields.items()])
    for name, column in fields.items():
        labels[name] = column
    return labels


def match_missing_values(values: NDArray, missing: Sequence[str]) -> Bools:
    """Return the mask of the plain `values` that are NaN, empty text, or listed in `missing`."""
    if values.dtype.kind == "U":
        return np.isin(values, ["", *missing])
    is_missing = values != values
    for text in missing:
        text = {"True": "1", "False": "0"}.get(text, text) if values.dtype.kind == "b" else text
        # A number that overflows the array's type is in no cell.
        with suppress(ValueError, OverflowError, FloatingPointError), np.errstate(over="raise"):
            is_missing |= values == (int(text) if text.lstrip("+-").isdecimal() else float(text))
    return is_missing


def index_labels(array: NDArray, missing: Sequence[str]) -> tuple[NDArray, NDArray]:
    """Return the sorted distinct labels of `array`, and an array of each cell's index among them.

    The index is -1 for a cell that is masked, None, or matched by `match_missing_values`.
    """
    indices = np.full(array.shape, -1, get_index_dtype(MAX_LABELS))
    index_by_label: dict[Any, int] = {}  # In the order of first occurrence.
    entry_count, dtype = 0, np.dtype(object) if array.dtype.kind in "OT" else array.dtype
    for box in iterate_boxes([0] * array.ndim, array.shape):
        values, has_value = np.asarray(array[box]), ~np.ma.getmaskarray(array[box])
        if values.dtype.kind in "OT":
            values = values.astype(object)
            has_value &= np.vectorize(_is_present, [bool])(values)
        values = to_plain_values(values[has_value])
        distinct = np.unique(values)
        is_label = ~match_missing_values(distinct, missing)
        chunk_indices = np.full(len(distinct), -1, indices.dtype)
        if is_label.sum() <= MAX_LABELS:
            chunk_indices[is_label] = [
                index_by_label.setdefault(label, len(index_by_label))
                for label in distinct[is_label].tolist()
            ]
        if (label_count := max(int(is_label.sum()), len(index_by_label))) > MAX_LABELS:
            if values.dtype.kind != "U":
                raise _build_measurement_error(f"more than {MAX_LABELS:,} distinct values")
            check_label_count(label_count)
        cell_indices = chunk_indices[np.searchsorted(distinct, values)]
        indices[box][has_value] = cell_indices
        entry_count += int(np.count_nonzero(cell_indices >= 0))
    labels = np.array(list(index_by_label), str if dtype.kind == "S" else dtype)
    classes, ranks = np.unique(to_classes(to_plain_values(labels)), return_inverse=True)
    refuse_measurements(classes, entry_count)
    return classes, remap_indices(indices, ranks)


def _is_present(value: Any) -> bool:
    """Return whether an object is a value, rather than None, NaN or pandas' NA."""
    is_equal = value == value
    return value is not None and isinstance(is_equal, bool | np.bool) and bool(is_equal)


def remap_indices(indices: NDArray, mapping: NDArray) -> NDArray:
    """Return `mapping[indices]` in the smallest signed type; an index of -1 stays -1."""
    lookup = np.append(mapping, -1).astype(get_index_dtype(int(mapping.max(initial=0)) + 1))
    result = np.empty(indices.shape, lookup.dtype)
    for box in iterate_boxes([0] * indices.ndim, indices.shape):
        result[box] = lookup[indices[box]]
    return result


def refuse_measurements(classes: NDArray, entry_count: int) -> None:
    """Raise TableError if one output's sorted distinct `classes` appear to be measurements."""
    if classes.dtype.kind not in "iuf":
        return
    if classes.dtype.kind != "f":
        max_rare_count = _MAX_RARE_INTEGERS
    elif _has_even_steps(classes):
        max_rare_count = min(max(_MAX_RARE_STEPS, entry_count // 2), _MAX_RARE_INTEGERS)
    else:
        max_rare_count = _MAX_RARE_FRACTIONS
    if len(classes) > min(max(max_rare_count, entry_count // _MIN_ENTRIES_PER_LABEL), MAX_LABELS):
        raise _build_measurement_error(
            f"{len(classes):,} distinct values in {entry_count:,} entries"
        )


def _has_even_steps(classes: NDArray) -> bool:
    """Return whether the ascending floats `classes` occupy a good part of an evenly spaced grid."""
    gaps = np.diff(classes.astype(np.float64))
    gaps = gaps[gaps > 1e-9 * gaps.sum()]  # Smaller gaps are rounding errors.
    steps = gaps / gaps.min(initial=np.inf)
    return bool(steps.sum() <= 16 * len(classes) and (abs(steps - steps.round()) < 0.05).all())


def _build_measurement_error(evidence: str) -> TableError:
    return TableError(
        f"The table seems to hold measurements, not labels: it has {evidence}. To approximate "
        "numbers within an error bound, interpolate on a coarser multilinear grid. To compress "
        "them here, round them to a few levels, or for a table of costs, take the argmin."
    )

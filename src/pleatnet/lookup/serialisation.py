"""The JSON form of a compressed table's parts, as model files and headers store it.

Every key is written out here, so renaming a field cannot change a stored file.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.cost import Cost
from pleatnet.lookup.program import Layout, NetFormat, NodeKind

type Json = dict[str, Any]

_MIN_PROGRESSION_LENGTH = 8  # A shorter list is no longer than its formula.


def encode_layout(layout: Layout) -> Json:
    net_format = layout.net_format
    return {
        "first_inputs": [int(first_input) for first_input in layout.first_inputs],
        "axis_sizes": [int(size) for size in layout.axis_sizes],
        "label_count": int(layout.label_count),
        "has_empty_code": bool(layout.has_empty_code),
        "node_kinds": sorted(kind.value for kind in layout.node_kinds),
        "threshold_size": int(layout.threshold_size),
        "link_size": int(layout.link_size),
        "max_field_bits": int(layout.max_field_bits),
        "net_format": None if net_format is None else _encode_net_format(net_format),
        "as_branches": bool(layout.as_branches),
    }


def decode_layout(record: Json) -> Layout:
    net_format = record["net_format"]
    return Layout(
        first_inputs=tuple(map(int, record["first_inputs"])),
        axis_sizes=tuple(map(int, record["axis_sizes"])),
        label_count=int(record["label_count"]),
        has_empty_code=bool(record["has_empty_code"]),
        node_kinds=frozenset(map(NodeKind, record["node_kinds"])),
        threshold_size=int(record["threshold_size"]),
        link_size=int(record["link_size"]),
        max_field_bits=int(record["max_field_bits"]),
        net_format=None if net_format is None else _decode_net_format(net_format),
        as_branches=bool(record["as_branches"]),
    )


def _encode_net_format(net_format: NetFormat) -> Json:
    return {
        "weight_bits": int(net_format.weight_bits),
        "window_size": int(net_format.window_size),
        "sieve_limit": int(net_format.sieve_limit),
        "rank_limit": int(net_format.rank_limit),
        "length_size": int(net_format.length_size),
        "max_width": int(net_format.max_width),
    }


def _decode_net_format(record: Json) -> NetFormat:
    return NetFormat(
        weight_bits=int(record["weight_bits"]),
        window_size=int(record["window_size"]),
        sieve_limit=int(record["sieve_limit"]),
        rank_limit=int(record["rank_limit"]),
        length_size=int(record["length_size"]),
        max_width=int(record["max_width"]),
    )


def encode_cost(cost: Cost) -> list[int]:
    """Return a list and not an object, because a model stores the costs of many alternatives."""
    counts = cost.constant_bytes, cost.flash_bytes, cost.instruction_count, cost.stack_bytes
    return [int(count) for count in counts]


def decode_cost(counts: list[int]) -> Cost:
    constant_bytes, flash_bytes, instruction_count, stack_bytes = map(int, counts)
    return Cost(
        constant_bytes=constant_bytes,
        flash_bytes=flash_bytes,
        instruction_count=instruction_count,
        stack_bytes=stack_bytes,
    )


def encode_axis(axis: Axis) -> Json:
    """Return an axis's name and values. The layout holds its size and its first input."""
    values = None if axis.values is None else encode_array(axis.values)
    return {"name": axis.name, "values": values}


def decode_axis(record: Json, size: int, first_input: int) -> Axis:
    values = None if record["values"] is None else decode_array(record["values"])
    if values is not None and len(values) != size:
        raise ValueError(f"Axis {record['name']!r} has {len(values)} values for {size} cells.")
    return Axis(str(record["name"]), size, first_input, values)


def encode_array(array: NDArray) -> Json:
    """Return a one-dimensional array of numbers, text or records, without loss.

    Evenly spaced numbers are stored as a formula, as a header stores no constants for them.
    """
    if array.dtype.names:
        return {"fields": [[name, encode_array(array[name])] for name in array.dtype.names]}
    dtype = "str" if array.dtype.kind == "U" else array.dtype.name
    candidates: list[Json] = [{"dtype": dtype, "items": array.tolist()}]
    if array.dtype.kind in "iuf" and len(array) >= _MIN_PROGRESSION_LENGTH:
        first, second, last = (Fraction(str(value)) for value in array[[0, 1, -1]])
        step = (last - first) / (len(array) - 1)
        for formula in (
            {"first": str(first), "step": str(step)},
            {"first": str(first), "step": str(second - first)},
            {"first": str(first), "last": str(last)},
        ):
            record = {"dtype": dtype, "count": len(array), **formula}
            # A reader rounds the few values that are nearly short decimals.
            indices = np.flatnonzero(_evaluate_formula(record) != array).tolist()
            if len(indices) <= len(array) // _MIN_PROGRESSION_LENGTH:
                candidates.append(record | {"except": [[i, array.item(i)] for i in indices]})
    return min(candidates, key=lambda record: len(str(record)))


def decode_array(record: Json) -> NDArray:
    if "fields" in record:
        names = [name for name, _ in record["fields"]]
        columns = [decode_array(column) for _, column in record["fields"]]
        dtypes = [column.dtype for column in columns]
        array = np.empty(len(columns[0]), list(zip(names, dtypes, strict=True)))
        for name, column in zip(names, columns, strict=True):
            array[name] = column
        return array
    if "items" in record:
        return np.array(record["items"], dtype=record["dtype"])
    array = _evaluate_formula(record)
    for index, value in record["except"]:
        array[index] = value
    return array


@np.errstate(all="ignore")  # A formula that overflows does not match, and is not stored.
def _evaluate_formula(record: Json) -> NDArray:
    """Return `count` values from `first`: by an exact `step`, or in float64 steps up to `last`."""
    first, count, dtype = Fraction(record["first"]), int(record["count"]), np.dtype(record["dtype"])
    if "last" in record:
        start, stop = float(first), float(Fraction(record["last"]))
        values = np.arange(count) * ((stop - start) / (count - 1)) + start
        return np.append(values[:-1], stop).astype(dtype)
    step = Fraction(record["step"])
    denominator = math.lcm(first.denominator, step.denominator)
    numerators = np.arange(count, dtype=object) * int(step * denominator) + int(first * denominator)
    if dtype.kind == "f":
        max_numerator = int(np.finfo(dtype).max) * denominator
        return (numerators.clip(-max_numerator, max_numerator) / denominator).astype(dtype)
    limits = np.iinfo(record["dtype"])
    return np.clip(numerators // denominator, limits.min, limits.max).astype(dtype)

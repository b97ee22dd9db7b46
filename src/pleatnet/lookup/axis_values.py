"""From a column of numbers or text to an axis, and to each row's offset on it."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.chunks import index_distinct_values

# The rounding error of a computed axis value is at most these fractions of:
_MAX_ERROR_PER_MAGNITUDE = 1e-13  # the largest absolute value on the axis;
_MAX_ERROR_PER_GAP = 1e-9  # the distance to the nearest other grid point.
_MAX_ERROR = 1e-6  # It is also at most this, in the axis's units.
_SIGNIFICANT_DIGITS = 10


def build_axis(name: str, values: NDArray, are_keys: bool = False) -> tuple[Axis, NDArray]:
    """Return the axis for the 1-D `values`, which may repeat, and the offset of each on it.

    `are_keys` is that of `Axis.from_values`.
    """
    distinct, inverse = index_distinct_values(values)
    if distinct.dtype.kind in "UT":
        order = _sort_text(distinct.tolist())
        axis = Axis.from_values(name, np.array(distinct[order].tolist()))
        return axis, np.argsort(order)[inverse]
    if distinct.dtype.kind == "f" and np.isfinite(distinct).all():
        if distinct.dtype != np.float64:
            distinct = distinct.astype(str).astype(np.float64)
        distinct, merged = np.unique(_remove_rounding_errors(distinct) + 0.0, return_inverse=True)
        inverse = merged[inverse]
    axis = Axis.from_values(name, distinct, are_keys)
    if axis.values is None:
        return axis, (distinct.astype(np.int64) - axis.first_input)[inverse]
    return axis, inverse


def _sort_text(texts: Sequence[str]) -> list[int]:
    """Return the order of `texts`: numbers by value, then words regardless of case and spaces."""
    is_hexadecimal = any(map(str.isdigit, texts)) and all(
        re.fullmatch("[0-9a-fA-F]+", text) for text in texts
    )

    def compute_key(index: int) -> tuple[float, str, str]:
        text, number = texts[index], np.inf
        if is_hexadecimal:
            number = int(text, 16)
        elif re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", text):
            number = float(text)
        return number, "".join(text.casefold().split()), text

    return sorted(range(len(texts)), key=compute_key)


def _remove_rounding_errors(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the distinct ascending `values`, each replaced by the grid point that it stands for.

    A cluster is a run of values that are close relative to the largest on the axis. It is one grid
    point if it is also narrow relative to the gaps beside it, and if it has at most one member that
    is an integer or a short decimal, because those are not the result of rounding.

    >>> _remove_rounding_errors(np.array([0, -0.3 + 3 * 0.1, 3 * 0.1])).tolist()
    [0.0, 0.0, 0.3]
    """
    magnitude = float(np.abs(values).max())
    if not 1e-290 < magnitude < 1e290:
        return values
    tolerance = _MAX_ERROR_PER_MAGNITUDE * magnitude
    decimals = _SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(magnitude)))
    rounded = np.round(values, decimals)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    edges = np.flatnonzero(gaps > tolerance)
    starts, stops = edges[:-1], edges[1:]
    errors = np.abs(rounded - values)[starts]
    is_candidate = (stops - starts > 1) | ((errors > 0) & (errors <= tolerance))
    result = values.copy()
    for start, stop in zip(starts[is_candidate], stops[is_candidate], strict=True):
        cluster = values[start:stop].tolist()
        exact = [value for value in cluster if value % 1 == 0 or float(f"{value:.5g}") == value]
        decimal = round(cluster[0], decimals)
        nearest = decimal if abs(decimal - cluster[0]) <= tolerance else cluster[0]
        point = exact[0] if exact else nearest
        gap = min(gaps[start], gaps[stop], magnitude)
        error = max(point - cluster[0], cluster[-1] - point)
        if len(exact) <= 1 and error <= min(_MAX_ERROR_PER_GAP * gap, _MAX_ERROR):
            result[start:stop] = point
    return result

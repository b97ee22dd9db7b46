"""How a header finds the cell of a value on an axis.

Cell i holds the values v with `boundaries[i] <= v < boundaries[i + 1]`. The header maps v to an
integer key by a non-decreasing function, and compares that key with integer *thresholds*: the keys
of the smallest representable values at or above the boundaries. No comparison is ever rounded.

- For the integer functions the key is `floor(v * scale)`. If `boundary * scale` is an integer, then
  `v >= boundary` exactly when `floor(v * scale) >= boundary * scale`, for every real v.
- For a float, the header computes that same key from the float's bits, in integers. Where the scale
  is inexact or too large for that, the key is the float's *ordinal*: its signed position among all
  floats.

That scale is the *fine scale*. Where it would be awkward for callers, `NAME_index_AXIS` has a
coarser one, which divides it, and multiplies its argument up to a key.

Evenly spaced thresholds take one division. Others are stored, and take a binary search.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.enumeration import Enumeration
from pleatnet.lookup.c.scales import MAGNITUDE_LIMIT, find_exact_scale, list_scales
from pleatnet.lookup.c.sequences import IntegerSequence
from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import ConstantPool
from pleatnet.utils.c_source.text import Identifier

# A scale grows until the keys reach this, which leaves a factor of 128 below the limit of int32.
# A caller who rounds to the nearest key, instead of down, then errs only very near a boundary.
_PREFERRED_KEY_LIMIT = 2**24
_MIN_UNITS_PER_CELL = 1000  # At a coarse scale.
_MAX_FLOAT_SCALE = 2**39  # Its product with a float's 24-bit significand is below 2**63.
_MAX_FLOAT = Fraction(float(np.finfo(np.float32).max))
_HALF_UNIT_SCALE = 2
_AXIS_PREFIXES = ("x", "min", "max", "index", "scale", "fine_index", "fine_scale")


@dataclass(frozen=True)
class ScaledThresholds:
    """The boundaries of an axis, multiplied by `fine_scale` and rounded up."""

    scale: int  # Of `NAME_index_AXIS`.
    fine_scale: int
    is_exact: bool  # Whether no boundary needed rounding.
    thresholds: IntegerSequence


@dataclass(frozen=True)
class AxisCode:
    """What the templates need for one axis. Identifiers lack the header's prefix."""

    axis: Axis
    suffix: str  # The AXIS of `NAME_x_AXIS`.
    stem: str  # The lower-case name, for the struct member and the enumerators.
    enumeration: Enumeration | None  # For a text axis.
    scaled: ScaledThresholds | None  # None if no scale fits the axis into int64.
    float_ordinals: IntegerSequence | None  # None if floats use `scaled`.


def build_axis_codes(
    axes: tuple[Axis, ...], constants: ConstantPool, scope: Counter[str]
) -> list[AxisCode]:
    """Describe `axes`, adding their thresholds to `constants` and their identifiers to `scope`."""
    suffixes = _resolve_names(axes, text.format_identifier)
    stems = _resolve_names(axes, text.format_identifier_stem)
    for suffix in suffixes:
        scope.update(f"{prefix}_{suffix}" for prefix in _AXIS_PREFIXES)
    return [
        _build_axis_code(axis, f"{index}_thresholds", suffix, stem, constants, scope)
        for index, (axis, suffix, stem) in enumerate(zip(axes, suffixes, stems, strict=True))
    ]


def _resolve_names(axes: tuple[Axis, ...], format_name: Callable[[str], str]) -> list[str]:
    """Return a distinct spelling of each axis's name."""
    scope = Counter[str]()
    identifiers = [Identifier(format_name(axis.name), axis.name, scope) for axis in axes]
    return list(map(str, identifiers))


def _build_axis_code(
    axis: Axis,
    array_name: str,
    suffix: str,
    stem: str,
    constants: ConstantPool,
    scope: Counter[str],
) -> AxisCode:
    if axis.values is None or axis.is_text:
        enumeration = None
        if axis.values is not None:
            enumeration = Enumeration.from_texts(stem, axis.values.tolist(), "axis", scope)
        # The inputs are the values, so the boundaries lie at the odd half units.
        minimum = 2 * axis.first_input - 1
        thresholds = IntegerSequence(minimum, minimum + 2 * axis.size, 2, axis.size + 1)
        half_units = ScaledThresholds(1, _HALF_UNIT_SCALE, True, thresholds)
        return AxisCode(axis, suffix, stem, enumeration, half_units, None)

    boundaries = axis.get_boundaries()
    values = [Fraction(str(value)) for value in axis.values]
    scaled = float_ordinals = None
    if scales := _choose_scales(boundaries, values):
        scale, fine_scale = scales
        keys = [math.ceil(boundary * fine_scale) for boundary in boundaries]
        is_exact = all(fine_scale % boundary.denominator == 0 for boundary in boundaries)
        thresholds = IntegerSequence.from_values(keys, constants, array_name)
        scaled = ScaledThresholds(scale, fine_scale, is_exact, thresholds)
    if not (scaled and scaled.is_exact and scaled.fine_scale <= _MAX_FLOAT_SCALE):
        ordinals = list(map(_find_float_ordinal, boundaries))
        float_ordinals = IntegerSequence.from_values(ordinals, constants, f"{array_name}_float")
    return AxisCode(axis, suffix, stem, None, scaled, float_ordinals)


def _choose_scales(boundaries: list[Fraction], values: list[Fraction]) -> tuple[int, int] | None:
    """Return the scale and the fine scale, or None if int64 keys cannot tell the values apart."""
    if all(value.denominator == 1 for value in values):
        magnitude = max(-boundaries[0], boundaries[-1])
        return (1, _HALF_UNIT_SCALE) if magnitude * _HALF_UNIT_SCALE < MAGNITUDE_LIMIT else None
    ends = boundaries[0], boundaries[-1]
    scales = list_scales(ends)
    if not scales:
        return None
    preferred_scale = max(list_scales(ends, _PREFERRED_KEY_LIMIT), default=1)
    fine_scale = max(preferred_scale, find_exact_scale(boundaries) or scales[-1])
    cells = list(pairwise(boundaries))
    if not all(
        lower * fine_scale <= math.floor(value * fine_scale)
        for value, (lower, _) in zip(values, cells, strict=True)
    ):
        return None
    if fine_scale in list_scales(ends, 2**31):
        return fine_scale, fine_scale
    min_width: Fraction = min(high - low for low, high in cells)
    min_scale = max(Fraction(preferred_scale), _MIN_UNITS_PER_CELL / min_width)
    return min([fine_scale, *(scale for scale in scales if scale >= min_scale)]), fine_scale


def _find_float_ordinal(boundary: Fraction) -> int:
    """Return the ordinal of the smallest float32, possibly infinity, that is at least `boundary`.

    A float's ordinal is its bit pattern without the sign bit, negated if that bit is set.
    """
    nearest = np.float32(float(min(max(boundary, -_MAX_FLOAT), _MAX_FLOAT)))
    magnitude = int(np.abs(nearest).view(np.uint32))
    ordinal = -magnitude if nearest < 0 else magnitude
    return ordinal + (Fraction(float(nearest)) < boundary)

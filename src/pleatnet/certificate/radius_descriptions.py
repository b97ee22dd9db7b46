"""Sentences for reports that describe proven radii."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context

import numpy as np

from pleatnet.certificate.proof import Certificate
from pleatnet.errors import format_list
from pleatnet.messages import Advice, Message, Parameter
from pleatnet.utils.arrays import Floats

_ADVICE_THRESHOLD = 1e-3  # As a fraction of a column's spread. Few measurements are more precise.
_UNBOUNDED_THRESHOLD = 1e30  # In column spreads. Only overflow limits a radius as large as this.


def describe_proven_radius(radii: Floats, advise: bool = True) -> str:
    """Describe `radii`, the result of `proven_radius` with the columns' spreads as the scale.

    The result is empty if every radius is unbounded. With `advise`, a small minimum adds a remedy.

    Examples
    --------
    >>> print(describe_proven_radius(np.array([0.00237, 0.05, 0.3])))
    No row's answer changes if each number moves by up to 0.23% of its column's spread; for half of the rows, by up to 5%.
    """  # noqa: E501
    if (radii > _UNBOUNDED_THRESHOLD).all():
        return ""
    minimum, median = np.quantile(radii, [0, 0.5], method="lower").tolist()
    condition = "if each number moves by up to {} of its column's spread"
    if minimum:
        text = f"No row's answer changes {condition.format(_format_percent(minimum))}"
        text += f"; for half of the rows, by up to {_format_percent(median)}."
    else:
        text = f"For {np.count_nonzero(radii == 0):,} of the rows, no move at all is proven safe."
        text += (
            f" Half keep their answer {condition.format(_format_percent(median))}."
            if median
            else ""
        )
    if advise and minimum < _ADVICE_THRESHOLD:
        advice = (
            t" If your measurements are less precise than that, fit with {Parameter('radius')}."
        )
        return Message(text, Advice(advice))
    return text


def describe_radius(certificate: Certificate, names: Sequence[str]) -> str:
    """Describe the boxes of `certificate`, given its columns' `names`; empty if it has none."""
    if not certificate.radius:
        return ""
    pairs = zip(names, certificate.radius, strict=True)
    boxes = [f"{name} ± {_format_rounded_down(radius, 3)}" for name, radius in pairs if radius]
    if len(boxes) > 1 and len(set(certificate.radius)) == 1:
        boxes = [f"every column ± {_format_rounded_down(certificate.radius[0], 3)}"]
    text = f"The proof covers a box around each row: {format_list(boxes)}."
    if count := len(certificate.narrowed):
        clause = "1 row has a smaller box" if count == 1 else f"{count:,} rows have smaller boxes"
        text += f" {clause}, to stay clear of other labels."
    return text


def _format_percent(fraction: float) -> str:
    return f"{_format_rounded_down(100 * fraction, 2)}%"


def _format_rounded_down(value: float, digits: int) -> str:
    """Round `value` down to `digits` significant digits, so as not to overstate what is proven."""
    rounded = Context(digits, ROUND_FLOOR).create_decimal(repr(float(value))).normalize()
    return f"{rounded:f}" if 1e-7 <= value < 1e9 else f"{rounded:g}"

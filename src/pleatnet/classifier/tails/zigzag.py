"""Width-2 layers that compute a piecewise linear zigzag of the score, one line per layer.

Unit p carries the score beyond the current hinge, and unit r the accumulated zigzag:

    r <- relu(r + w * p)        p <- relu(p - shift)

Rounding errors do not accumulate along the chain, for three reasons. Rows below the current hinge
have p = 0 and pass unchanged. Every falling line resets the rows beyond it to r = 0. The shifts lie
on a power-of-two grid, so subtracting them is exact.
"""

from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Floats, Precision


class Zigzag(NamedTuple):
    """Width-2 layers, after which the zigzag's height is ``readout @ (r, p) + offset``.

    Shapes: `weights` (n_lines - 1, 2, 2), `biases` (n_lines - 1, 2), `readout` (2,). `hinges`, of
    shape (n_lines,), holds the score at which each line starts.
    """

    weights: Floats
    biases: Floats
    readout: Floats
    offset: float
    hinges: Floats


def estimate_zigzag_error(
    scores: Floats, first: float, last: float, precision: Precision
) -> Floats:
    """Estimate, in score units, the rounding error at `scores` of a zigzag on [`first`, `last`]."""
    unit_roundoff = float(np.finfo(precision).epsneg)
    return unit_roundoff * (2 * abs(first) + 2 * np.abs(scores - first) + (last - first))


def build_narrow_zigzag(
    zeros: Floats,
    slopes: Floats,
    last_score: float,
    precision: Precision,
    start_height: float = 0.0,
    lift: tuple[int, float] | None = None,
) -> Zigzag:
    """Return layers for the lines ``slopes * (s - zeros)``, which rise and fall alternately.

    Parameters
    ----------
    zeros, slopes : arrays of shape (n_lines,)
        At least two lines, of which the first rises.
    last_score : float
        The shifts are exact for scores up to this one.
    start_height : float
        The zigzag is constant at this height until the first line reaches it.
    lift : (line_index, height), optional
        A falling line that follows another falling line. Its layer first adds `height` to the
        accumulated zigzag, and the line falls from there.
    """
    peaks = np.flatnonzero((slopes[1:] < 0) & (slopes[:-1] > 0)) + 1
    rise_slope, fall_slope = slopes[peaks - 1], -slopes[peaks]
    hinges = zeros.copy()
    hinges[peaks] = zeros[peaks - 1] + (zeros[peaks] - zeros[peaks - 1]) * (
        fall_slope / (rise_slope + fall_slope)
    )
    hinges[0] += start_height / slopes[0]
    if lift:
        hinges[lift[0]] += lift[1] / slopes[lift[0]]

    origin = hinges[1]
    span = 1.05 * max(last_score - origin, hinges[-1] - origin, np.finfo(float).tiny ** 0.5)
    grid = 2.0 ** np.ceil(np.log2(span)) * float(np.finfo(precision).epsneg)
    positions = np.maximum.accumulate(np.round((hinges - origin) / grid)) * grid
    positions[0] = hinges[0] - origin

    # Keep each peak on the shallower of its two lines and adjust the steeper slope to meet it.
    # Then neither line moves along the score by more than `grid`.
    foot, peak, end = positions[peaks - 1], positions[peaks], zeros[peaks] - origin
    base = np.where(peaks == 1, start_height, 0.0)
    height = np.where(
        rise_slope < fall_slope, base + rise_slope * (peak - foot), fall_slope * (end - peak)
    )
    line_weights = slopes.copy()
    line_weights[peaks - 1] = ((height - base) / np.maximum(peak - foot, grid)).astype(precision)
    height = base + line_weights[peaks - 1] * (peak - foot)
    line_weights[peaks] = -line_weights[peaks - 1] - height / np.maximum(end - peak, grid)

    depth = len(slopes) - 1
    weights, biases = np.zeros((depth, 2, 2)), np.zeros((depth, 2))
    weights[0, :, 0], biases[0] = 1, -hinges[:2]
    weights[1:, 0, 0] = weights[1:, 1, 1] = 1
    weights[1:, 0, 1], biases[1:, 1] = line_weights[1:-1], positions[1:-1] - positions[2:]
    readout, offset = np.array([1.0, line_weights[-1]]), 0.0
    # Layer j adds line j. The first line's slope and height are applied with the second line.
    if depth > 1:
        weights[1, 0, 0], biases[1, 0] = line_weights[0], start_height
    else:
        readout[0], offset = line_weights[0], start_height
    if lift and lift[0] < depth:
        biases[lift[0], 0] += lift[1]
    elif lift:
        offset += lift[1]
    return Zigzag(weights, biases, readout, offset, origin + positions)

"""The largest box around each row on which the net's prediction is proven constant.

Inputs: a net, rows, and a scale for each value. For each row, the search varies the base-2 exponent
of a multiplier of the scale: in growing steps until a proven and a failed exponent bracket the
limit, and then by bisection. Only a multiplier that was itself proven is returned. Each iteration
costs one box proof for every unfinished row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate.enclosure import Prover, has_nonzero_radius, validate_radius
from pleatnet.network import Network, import_model
from pleatnet.utils.arrays import Bools, Floats, Ints

_EXPONENT_TOLERANCE = 2.0**-7  # In the base-2 exponent: about 0.5% of the radius.
_MAX_EXPONENT = 1100.0  # Exceeds the exponent of any float64.

# Maps row indices and a multiplier of the scale for each to a mask of the proven boxes.
BoxPredicate = Callable[[Ints, Floats], Bools]
# Maps rows, radii and answers to the indices of the rows on which a lookup is unproven.
LookupCheck = Callable[[Floats, Floats, Ints], Ints]


def proven_radius(net: Any, X: ArrayLike, scale: ArrayLike = 1.0) -> Floats:
    """Return, for each row, a t such that the net's answer is proven on ``x ± t * scale``.

    It is within 1% of the largest t that `certify` accepts, and 0 if not even the row's own answer
    is proven. `scale` is a number, one for each column, or one for each row and column.
    `net` is anything that `certify` takes.

    Examples
    --------
    >>> net = Network([([[1], [-1]], [0, 0])], ([-1, -1], 0.5))
    >>> proven_radius(net, [[0.3], [0.8]]).round(2).tolist()
    [0.2, 0.3]
    """
    model = import_model(net)
    rows = model.extract_features(X)
    scales = validate_radius(model.align_with_inputs(scale, X, "scale"), rows.shape, "scale")
    return search_proven_radii(model.network, None, rows, scales)[1]


def search_proven_radii(
    net: Network, find_unproven: LookupCheck | None, rows: Floats, scales: Floats
) -> tuple[Ints, Floats]:
    """Return each row's answer, and the multiplier of `scales` within which it is proven.

    `rows` and `scales` are shaped (rows, inputs), and the results (rows,). With `find_unproven`,
    the radius holds for that lookup as well as for `net`. A lookup is much cheaper to bound, so its
    radius is found first and is the upper limit of the search on the net.
    """
    prover = Prover(net)
    answers, margins = prover.predict_with_margins(rows)
    guess = np.where(
        prover.is_proven(margins, answers), _compute_initial_multipliers(rows, scales), 0
    )

    def prove_net(indices: Ints, multipliers: Floats) -> Bools:
        margins = prover.bound_margins(
            rows[indices], multipliers[:, None] * scales[indices], answers[indices]
        )
        return prover.is_proven(margins, answers[indices])

    if find_unproven is None:
        return answers, _search_max_multipliers(prove_net, guess)

    def prove_lookup(indices: Ints, multipliers: Floats) -> Bools:
        radii = multipliers[:, None] * scales[indices]
        # If the answer is constant, the search grows the radius until it overflows.
        is_proven = np.isfinite(radii.max(axis=1))
        is_proven[
            find_unproven(rows[indices], np.where(is_proven[:, None], radii, 0), answers[indices])
        ] = False
        return is_proven

    guess = _search_max_multipliers(prove_lookup, guess) * 2**-_EXPONENT_TOLERANCE
    return answers, _search_max_multipliers(prove_net, guess, 8 * _EXPONENT_TOLERANCE, capped=True)


@np.errstate(all="ignore")
def _compute_initial_multipliers(rows: Floats, scales: Floats) -> Floats:
    """Return each row's starting multiplier; infinite where all of its scales are 0."""
    magnitudes = np.where(scales > 0, np.abs(rows) / scales, 0).max(axis=1)
    guess = np.where((magnitudes > 0) & (magnitudes < np.inf), magnitudes, 1.0) / 512
    return np.where(has_nonzero_radius(scales), guess, np.inf)


@np.errstate(all="ignore")
def _search_max_multipliers(
    prove_boxes: BoxPredicate, guess: Floats, stride: float = 2.0, capped: bool = False
) -> Floats:
    """Return the largest multiplier found for each row that `prove_boxes` accepts, or else 0.

    The exponent moves from `guess`, shaped (rows,), by a `stride` that triples, and is then
    bisected. With `capped`, nothing above `guess` is tried. A guess of 0 or infinity is returned
    unchanged.
    """
    best = np.where(guess == np.inf, np.inf, 0.0)
    rows = np.flatnonzero((guess > 0) & (guess < np.inf))
    start, exponents = guess[rows], np.zeros(len(rows))
    proven_exponents = np.full(len(rows), -_MAX_EXPONENT)
    failed_exponents = np.full(len(rows), 0.0 if capped else _MAX_EXPONENT)
    while len(rows):
        multipliers = start * np.exp2(exponents)
        is_proven = prove_boxes(rows, multipliers)
        best[rows[is_proven]] = multipliers[is_proven]
        proven_exponents = np.where(is_proven, exponents, proven_exponents)
        failed_exponents = np.where(is_proven, failed_exponents, exponents)
        # Stop at 2**-200 times the guess: such a box is indistinguishable from its row.
        is_active = (failed_exponents - proven_exponents > _EXPONENT_TOLERANCE) & (
            is_proven | (proven_exponents > -_MAX_EXPONENT) | (exponents > -200)
        )
        step = np.minimum(stride, (failed_exponents - proven_exponents) / 2)
        exponents, stride = np.where(is_proven, exponents + step, exponents - step), 3 * stride
        rows, start, exponents, proven_exponents, failed_exponents = (
            array[is_active]
            for array in (rows, start, exponents, proven_exponents, failed_exponents)
        )
    return best

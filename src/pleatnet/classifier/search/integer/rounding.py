"""Quantising a score: scaling its weights and rounding them to integers."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.search.integer.collisions import LabelOrdering, repair_collisions
from pleatnet.classifier.search.integer.limits import ArithmeticLimits
from pleatnet.network import Network
from pleatnet.tables.integer_ranges import is_integer_valued
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Layer

_MAX_ADDED_VARIANCE = 1e-4  # The fraction of the score's variance that rounding may add.
_MAX_CUT_RATIO = 1.02  # Cuts after rounding, over cuts before.
_FEW_COLLISIONS, _UNREPAIRABLE_COLLISIONS = 6, 300
# Points times steps, and steps, for repairing collisions once no finer scale remains.
_REPAIR_WORK, _MAX_REPAIR_STEPS = 4e7, 6000
_COMPRESSED_FRACTION = 0.02  # The fraction of the points in a compressed end.


def generate_integer_scores(
    score: Network,
    points: Floats,
    label: Bools,
    limits: ArithmeticLimits,
    rng: Generator | None,
    use_max_effort: bool,
) -> Iterator[Network]:
    """Yield scores with integer weights, within `limits`, that order `points` much as `score` does.

    The coarsest come first, because they need the narrowest types. The last is the best of those
    rejected, and may have collisions. Without `rng`, weights are only rounded; with it, collisions
    are repaired, for ten times as long on the last score if `use_max_effort`.
    """
    stored = [*score.layers, score.readout]
    layers = _normalise_readout([(w.astype(float), b.astype(float)) for w, b in stored])
    float_scores = Front.from_layers(layers).compute_scores(points)
    max_cuts = _MAX_CUT_RATIO * np.count_nonzero(np.diff(label[np.argsort(float_scores)]))
    steps = int(np.clip(_REPAIR_WORK / len(label), 400, _MAX_REPAIR_STEPS))
    rejected = []
    for integer_layers in _generate_roundings(layers, points, limits):
        scores = Front.from_layers(integer_layers).compute_scores(points)
        ordering = LabelOrdering.from_scores(scores, label)
        is_correlated = (
            not float_scores.std()
            or np.corrcoef(float_scores, scores)[0, 1] ** 2 >= 1 - _MAX_ADDED_VARIANCE
        )
        if is_correlated and ordering.cuts <= max_cuts and ordering.collisions <= _FEW_COLLISIONS:
            if rng is not None:
                integer_layers, ordering = repair_collisions(
                    integer_layers, points, label, limits, steps // 10, rng
                )
            if ordering.cuts <= max_cuts and not ordering.collisions:
                yield Network(integer_layers[:-1], integer_layers[-1], score.precision)
                continue
        is_poor = ordering.collisions > _FEW_COLLISIONS or not is_correlated
        rejected.append(((is_poor, ordering.cost), integer_layers, ordering))
    if rejected:
        _, integer_layers, ordering = min(reversed(rejected), key=lambda candidate: candidate[0])
        if rng is not None and ordering.collisions < _UNREPAIRABLE_COLLISIONS:
            steps = steps if use_max_effort else steps // 10
            integer_layers, _ = repair_collisions(integer_layers, points, label, limits, steps, rng)
        yield Network(integer_layers[:-1], integer_layers[-1], score.precision)


def compress_longer_end(score: Network, points: Floats) -> Network | None:
    """Return a linear `score` with the longer end of its distribution compressed by a ReLU layer.

    The few points there are far apart, so compressing them leaves more integers for all the others.
    Return None if `score` has hidden layers, or if few bits would be saved.
    """
    if score.depth:
        return None
    weights, bias = score.readout
    minimum, low, high, maximum = np.quantile(
        points @ weights[0] + bias, [0, _COMPRESSED_FRACTION, 1 - _COMPRESSED_FRACTION, 1]
    )
    side, knot = (1, high) if maximum - high > low - minimum else (-1, low)
    length = max(maximum - high, low - minimum)
    rest = maximum - minimum - length
    if not length > rest / 3 > 0:
        return None
    signs = np.array([-side, side])
    # The units overlap a little, so that rounding leaves no interval on which both are 0.
    biases = signs * (bias - knot) + np.array([0, rest / 100])
    layer = np.outer(signs, weights), biases
    return Network([layer], (signs * [1, rest / length / 8], knot), score.precision)


def _normalise_readout(layers: list[Layer]) -> list[Layer]:
    """Reduce the read-out's weights to signs, moving their magnitudes into the previous layer."""
    if len(layers) == 1:
        return layers
    *earlier_layers, (weights, bias), (readout, offset) = layers
    magnitude = np.abs(readout[0])
    return [
        *earlier_layers,
        (weights * magnitude[:, None], bias * magnitude),
        (np.sign(readout), offset),
    ]


def _generate_roundings(
    layers: list[Layer], points: Floats, limits: ArithmeticLimits
) -> Iterator[list[Layer]]:
    """Yield `layers` rounded to integers at ever finer scales, wherever they satisfy `limits`."""
    if all(is_integer_valued(part) for layer in layers for part in layer) and limits.allows_layers(
        layers
    ):
        yield layers
    magnitudes = [
        np.where(magnitude > 0, magnitude, 1) for magnitude in limits.compute_magnitudes(layers)
    ]
    # A read-out of signs shares the previous layer's scale.
    n_scaled_layers = max(1, len(layers) - 1)
    magnitudes[n_scaled_layers - 1 :] = [
        np.full(len(n), np.hstack(magnitudes[-2:]).max()) for n in magnitudes[-2:]
    ]
    max_range = np.maximum(1, np.ptp(points, axis=0).max())
    means = [
        values.mean(axis=0) for values in Front.from_layers(layers).compute_activations(points)
    ]

    powers = np.arange(np.log2(limits.initial_magnitude), np.log2(limits.max_magnitude) - 0.5)
    for target in [*2.0**powers, 0.8 * limits.max_magnitude, 0.98 * limits.max_magnitude]:
        integer_layers, input_scale = [], np.ones(points.shape[1])
        for depth, (weights, bias) in enumerate(layers):
            magnitude, mean = magnitudes[depth], means[depth]
            # A ReLU net has no bit shifts, so the layers share the bits that the inputs leave.
            scale = (
                max_range
                * (target / max_range) ** min(1, (depth + 1) / n_scaled_layers)
                / magnitude
            )
            scaled_weights = weights * scale[:, None] / input_scale
            nearest = np.rint(scaled_weights)
            integer_layers.append(
                (nearest, np.rint(bias * scale + (scaled_weights - nearest) @ (mean * input_scale)))
            )
            input_scale = scale
        if limits.allows_layers(integer_layers):
            yield integer_layers

"""Calibrating the heads' trends, so that their probabilities hold on new rows.

A searched score is overconfident on its training rows, most of all near the cuts, where the search
can have moved rows. Unless held-out rows have validated the score as a log-odds, calibration:

1. samples at most 1,500 points, which bounds its cost;
2. blends each point's label with a cross-validated reference model's probabilities, more strongly
   near a cut;
3. fits each trend's slope and offsets, and one shared compression, by regularised log loss.

The nets and their certificates do not change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, xlogy

from pleatnet.certificate import build_integer_layers
from pleatnet.classifier.fit.head import Head
from pleatnet.classifier.fit.trend import Trend, compress_log_odds
from pleatnet.classifier.problem import Options
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.training.cross_validated_models import predict_held_out_probabilities
from pleatnet.training.sampling import PointSample
from pleatnet.training.stacking import compute_log_loss
from pleatnet.utils.arrays import Bools, Floats

_MAX_POINTS, _MAX_POINTS_IF_WIDE = 1500, 700
_WIDE_COLUMN_COUNT = 500
_POINTS_PER_PARAMETER = (
    20  # Points near the cuts whose label is smoothed, for each fitted parameter.
)
_MAX_CHANCE_GAIN = 3.5  # The log-likelihood that one fitted parameter can gain by chance.
_MAX_DISTANCE = 1e6  # In median distances to the nearest cut.
_TREND_BITS = 40  # Of an int32 trend over its range; float64 must keep unequal ones apart.


def calibrate_trends(
    heads: Sequence[Head], rows: DistinctRows, options: Options, log_odds: Sequence[float]
) -> list[Head]:
    """Return the `heads` of one model with their trends' slopes, offsets and compression fitted.

    `log_odds` holds, for each head, the validated log-odds per unit of its score, or 0 if unknown.
    """
    if all(log_odds):
        trends = [
            _build_validated_trend(head, scale) for head, scale in zip(heads, log_odds, strict=True)
        ]
    else:
        trends = _fit_trends_on_sample(heads, rows, options)
    if options.precision == "int32" and heads[0].lookup_kind == "cuts":
        trends = _quantize_trends(trends, heads)
    return [replace(head, trend=trend) for head, trend in zip(heads, trends, strict=True)]


def _build_validated_trend(head: Head, scale: float) -> Trend:
    """Return `scale` times the score as a trend, with its sign change moved to the head's cut.

    That is the cut which the head shares with its uncalibrated trend, or else 0.
    """
    shared_cuts = np.intersect1d(head.trend.cuts, head.score_cuts)
    cut = float(shared_cuts[0]) if len(shared_cuts) else 0.0
    return Trend(np.array([cut]), False, scale, max(0.0, -cut * scale), max(0.0, cut * scale))


def _fit_trends_on_sample(
    heads: Sequence[Head], rows: DistinctRows, options: Options
) -> list[Trend]:
    max_points = _MAX_POINTS if rows.X.shape[1] <= _WIDE_COLUMN_COUNT else _MAX_POINTS_IF_WIDE
    sample = PointSample.from_rows(rows, np.arange(len(rows.representatives)), max_points)
    X = rows.X[rows.representatives[sample.indices]]
    # Arrays have shape (heads, outputs of each head, points).
    margins = [head.compute_margins(head.score.forward(X)).T.astype(np.float64) for head in heads]
    trends = [head.trend for head in heads]
    pairs = list(zip(trends, margins, strict=True))
    distances = np.array([trend.compute_distances(head_margins) for trend, head_margins in pairs])
    is_positive = np.array([trend.is_positive(head_margins) for trend, head_margins in pairs])
    parameter_counts = [
        len(head.trend.cuts) + options.searches_score * head.score.capacity for head in heads
    ]
    targets = _smooth_labels(X, sample, distances, is_positive, np.array(parameter_counts))
    return _fit_trends(trends, distances, is_positive, targets, sample.weight)


def _smooth_labels(
    X: Floats, sample: PointSample, distances: Floats, is_positive: Bools, parameter_counts: Floats
) -> Floats:
    """Blend each point's label with a reference model's probabilities: (points, classes).

    The reference's weight decays with the number of points that are nearer to a head's cuts.
    `distances` and `is_positive` have shape (heads, outputs, points), `parameter_counts` (heads,).
    """
    reference = predict_held_out_probabilities(X, sample.class_fractions, sample.weight)
    n_outputs = len(is_positive) * is_positive.shape[1]
    truth, predicted = (
        probabilities.T[-n_outputs:].reshape(is_positive.shape)
        for probabilities in (sample.class_fractions, reference)
    )
    point_fractions = sample.weight / sample.weight.sum()
    reference_loss = -(xlogy(truth, predicted) + xlogy(1 - truth, 1 - predicted)) @ point_fractions
    errors = np.abs(truth - is_positive) @ point_fractions
    gain = (reference_loss - entr(errors) - entr(1 - errors)).sum(
        axis=1
    ) * sample.represented_counts.sum()
    # A head that beats the reference by more than chance has found real structure: smooth less.
    decay_length = parameter_counts * np.where(
        gain > _MAX_CHANCE_GAIN * parameter_counts, 1, _POINTS_PER_PARAMETER
    )
    order = np.argsort(np.abs(distances).min(axis=1).T, axis=0, kind="stable")
    nearer_count = np.empty(order.shape)
    np.put_along_axis(
        nearer_count, order, np.cumsum(sample.represented_counts[order], axis=0), axis=0
    )
    blend = np.exp(-nearer_count / decay_length).max(axis=1) * (1 - sample.recurrence)
    return sample.class_fractions + blend[:, None] * (reference - sample.class_fractions)


def _fit_trends(
    trends: list[Trend], distances: Floats, is_positive: Bools, targets: Floats, weight: Floats
) -> list[Trend]:
    """Minimise the model's log loss against `targets`, under Gaussian priors that keep it finite.

    `distances` and `is_positive` have shape (heads, outputs, points), `targets` (points, classes)
    and `weight` (points,). The returned trends keep the cuts of `trends`.
    """
    n_heads = len(trends)
    nearest = np.abs(distances).min(axis=1)
    scale = np.array([np.median(row[row > 0]) if row.any() else 1.0 for row in nearest])
    distances = np.clip(distances / scale[:, None, None], -_MAX_DISTANCE, _MAX_DISTANCE).reshape(
        n_heads, -1
    )
    n_outputs, is_positive, targets = (
        n_heads * is_positive.shape[1],
        is_positive.reshape(n_heads, -1),
        targets.T.copy(),
    )
    # The parameters are the log slopes, both offsets, and the log of the compression.
    sizes = [n_heads, 2 * n_heads, 1]
    prior_mean, prior_precision = (
        np.repeat([0.0, 0.0, -1.0], sizes),
        np.repeat([1 / 4, 1 / 25, 1], sizes),
    )

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        log_slope, negative_offset, positive_offset = parameters[:-1].reshape(3, n_heads, 1)
        rise, compression = np.exp(log_slope) * distances, np.exp(parameters[-1])
        uncompressed = rise + np.where(is_positive, positive_offset, -negative_offset)
        log_odds = compress_log_odds(uncompressed, compression)
        logits = log_odds.reshape(n_outputs, -1) if n_outputs > 1 else log_odds * [[0], [1]]
        data_loss, error = compute_log_loss(logits, targets, weight)
        error = error[-n_outputs:].reshape(n_heads, -1)
        uncompressed_gradient = error / np.sqrt(1 + (compression * uncompressed) ** 2)
        by_trend = np.sum(
            [
                uncompressed_gradient * rise,
                -uncompressed_gradient * ~is_positive,
                uncompressed_gradient * is_positive,
            ],
            axis=2,
        )
        gradient = np.append(
            by_trend, np.sum(uncompressed_gradient * uncompressed - error * log_odds)
        )
        prior_gradient = prior_precision * (parameters - prior_mean)
        return data_loss + prior_gradient @ (parameters - prior_mean) / 2, gradient + prior_gradient

    bounds = np.repeat([(-7, 9), (0, 50), (-5, 1)], sizes, axis=0)
    parameters = minimize(compute_loss, prior_mean, jac=True, bounds=bounds, tol=1e-4).x
    log_slope, negative_offset, positive_offset = parameters[:-1].reshape(3, n_heads)
    fitted = np.column_stack([np.exp(log_slope) / scale, negative_offset, positive_offset]).tolist()
    return [
        Trend(
            trend.cuts,
            trend.first_positive,
            slope,
            negative,
            positive,
            float(np.exp(parameters[-1])),
        )
        for trend, (slope, negative, positive) in zip(trends, fitted, strict=True)
    ]


def _quantize_trends(trends: list[Trend], heads: Sequence[Head]) -> list[Trend]:
    """Round int32 heads' trends to one binary grid, on which integers rank them as floats do."""
    max_magnitudes = []
    for head, trend in zip(heads, trends, strict=True):
        assert head.ranges is not None
        output = (build_integer_layers(head.score, head.ranges) or [])[-1]
        span = int(output.max_sum[0] - output.min_sum[0]) + 1
        max_magnitudes.append(
            trend.slope * span + max(trend.negative_offset, trend.positive_offset)
        )
    step = 2.0 ** (np.ceil(np.log2(max(max_magnitudes))) - _TREND_BITS)

    def quantize(value: float) -> float:
        return float(np.rint(value / step) * step)

    return [
        replace(
            trend,
            cuts=np.floor(trend.cuts) + 0.5,
            slope=max(quantize(trend.slope), float(step)),
            negative_offset=quantize(trend.negative_offset),
            positive_offset=quantize(trend.positive_offset),
        )
        for trend in trends
    ]

"""Attributing a head's trend to the columns, so that the shares plus a constant equal the trend."""

from typing import NamedTuple

import numpy as np

from pleatnet.classifier.fit import Head
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats, Ints, sparsify_for_products

_VALUES_PER_CHUNK = 1 << 18  # Bounds the memory used for a wide front.


class TrendShares(NamedTuple):
    """For each row, `trend` equals `constant` (the baseline's trend) plus the sum of `columns`.

    All are log-odds. `columns` has shape (rows, columns), and the others (rows,).
    """

    trend: Floats
    constant: Floats
    columns: Floats


def compute_trend_shares(head: Head, X: Floats, baseline: Floats, classes: Ints) -> TrendShares:
    """Attribute the difference between each row's trend and the baseline's to the columns.

    `X` has shape (rows, columns) and `baseline` (columns,). If the head has an output for each
    class, `classes`, of shape (rows,), selects the output to explain.
    """
    score, outputs = head.score, head.score.forward(X)
    readouts, output_index = score.readout[0], np.zeros(len(X), int)
    weights = readouts[output_index]
    if score.n_outputs > 1:
        output_index, top_two = classes, np.argpartition(outputs, -2, axis=1)[:, -2:]
        # As `compute_margins` does.
        weights = readouts[output_index] - readouts[top_two].mean(axis=1)
    margins = head.compute_margins(outputs)[np.arange(len(X)), output_index]
    trend = head.trend(margins)
    constant = head.trend(head.compute_margins(score.forward(baseline[None]))[0])[output_index]
    shares = (
        _compute_score_shares(score, weights, X, baseline)
        * head.trend.compute_gains(margins)[:, None]
    )
    # The trend may jump or reverse between the baseline and the row. That residual is divided
    # among the columns whose share has its sign.
    residual = (trend - constant - shares.sum(axis=1))[:, None]
    residual_weights = np.maximum(shares * np.sign(residual), 0)
    for fallback in (np.abs(shares), baseline != X):
        residual_weights = np.where(
            residual_weights.any(axis=1, keepdims=True), residual_weights, fallback
        )
    total = residual_weights.sum(axis=1, keepdims=True)
    return TrendShares(
        trend, constant, shares + residual * (residual_weights / np.where(total > 0, total, 1))
    )


def _compute_score_shares(score: Network, readouts: Floats, X: Floats, baseline: Floats) -> Floats:
    """Return each column's contribution to the score's change from the baseline: (rows, columns).

    `readouts` holds the output weights to use for each row. Between two rows a ReLU is replaced by
    the secant through its two values, which makes the front linear: the rescale rule of DeepLIFT
    (Shrikumar, Greenside and Kundaje, 2017).
    """
    shares = np.subtract(X, baseline, dtype=np.float64)
    layers = [(sparsify_for_products(weights, len(X)), bias) for weights, bias in score.layers]
    chunk_size = max(1, _VALUES_PER_CHUNK // max(1, score.size))
    for start in range(0, len(X), chunk_size):
        values, slopes = np.vstack([baseline, X[start : start + chunk_size]]), []
        for weights, bias in layers:
            pre_activations = values @ weights.T + bias
            values = np.maximum(pre_activations, 0)
            change = pre_activations[1:] - pre_activations[0]
            active = (pre_activations[1:] > 0).astype(np.float64)
            slopes.append(np.divide(values[1:] - values[0], change, active, where=change != 0))
        multipliers = readouts[start : start + chunk_size]
        for slope, (weights, _) in zip(slopes[::-1], layers[::-1], strict=True):
            multipliers = (multipliers * slope) @ weights
        shares[start : start + chunk_size] *= multipliers
    return shares

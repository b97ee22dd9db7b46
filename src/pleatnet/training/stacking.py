"""Stacking: class probabilities from several models' held-out predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from pleatnet.utils.arrays import Floats

_WEAK_PRIOR_PRECISION = 1 / 25  # Just enough to keep a parameter finite.


class Predictions(NamedTuple):
    """One model's scores, shaped (points, classes), on roughly the scale of log-odds."""

    held_out: Floats  # For the training points, each predicted by a fit that excludes it.
    # For all points, training and other, predicted by the fit to all training points.
    full_fit: Floats


def blend_predictions(
    models: Sequence[Predictions],
    class_fractions: Floats,
    weight: Floats,
    precision: float = _WEAK_PRIOR_PRECISION,
) -> Predictions:
    """Return the logits of the non-negative combination of `models` with the least held-out loss.

    `class_fractions`, shaped (training points, classes), is the target, and `weight` is
    (training points,). The prior is Gaussian, with this `precision` (inverse variance), around an
    equal weight for each model.
    """
    n_models, n_classes = len(models), class_fractions.shape[1]
    # Label smoothing: move half a count out of each class, so that no probability is 0.
    smoothing = class_fractions / (2 * weight @ class_fractions + 2)
    class_fractions = (
        class_fractions
        - smoothing
        + (smoothing.sum(axis=1, keepdims=True) - smoothing) / (n_classes - 1)
    )
    parameter_counts = [n_models, n_classes]
    prior = np.append(
        np.full(n_models, 1 / n_models), np.log(estimate_class_priors(class_fractions, weight))
    )
    precisions = np.repeat([precision, _WEAK_PRIOR_PRECISION], parameter_counts)
    flat_scores = np.array([model.held_out.T.ravel() for model in models], dtype=np.float64)
    targets = np.ascontiguousarray(class_fractions.T)

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        model_weights, biases = parameters[:n_models], parameters[n_models:, None]
        logits = (model_weights @ flat_scores).reshape(targets.shape) + biases
        data_loss, error = compute_log_loss(logits, targets, weight)
        prior_gradient = precisions * (parameters - prior)
        gradient = np.append(flat_scores @ error.ravel(), error.sum(axis=1))
        return data_loss + prior_gradient @ (parameters - prior) / 2, gradient + prior_gradient

    # Excluding a point lowers its class's score, so a negative weight would leak its label.
    bounds = np.repeat([(0, np.inf), (-np.inf, np.inf)], parameter_counts, axis=0)
    parameters = minimize(compute_loss, prior, jac=True, bounds=bounds, tol=1e-4).x
    scores_by_field = zip(*models, strict=True)
    return Predictions(
        *(
            np.tensordot(parameters[:n_models], scores, 1) + parameters[n_models:]
            for scores in scores_by_field
        )
    )


def compute_log_loss(logits: Floats, targets: Floats, weight: Floats) -> tuple[float, Floats]:
    """Return the weighted sum of the log loss, and its gradient with respect to `logits`.

    `logits` and `targets` are shaped (classes, points), the layout that numpy sums fastest. So is
    the gradient. `weight` is (points,), and the loss is in nats.
    """
    logits = logits - logits.max(axis=0)
    exponentials = np.exp(logits)
    normaliser = exponentials.sum(axis=0)
    loss = weight @ (np.log(normaliser) - (targets * logits).sum(axis=0))
    return float(loss), weight * (exponentials / normaliser - targets)


def estimate_class_priors(class_fractions: Floats, weight: Floats) -> Floats:
    """Return each class's fraction of the total weight, (classes,), smoothed to be positive.

    `class_fractions` is shaped (points, classes), and `weight` (points,).
    """
    return (weight @ class_fractions + 0.5) / (weight.sum() + 0.5 * class_fractions.shape[1])

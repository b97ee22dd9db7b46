"""The teacher: an additive model, a kernel model, a forest and a Gaussian process, stacked."""

import numpy as np
from numpy.random import Generator
from scipy.special import log_expit, softmax

from pleatnet.training.cross_validated_models import fit_forest, fit_kernel_ridge, fit_ridge
from pleatnet.training.kernel_features import compute_kernel_features
from pleatnet.training.logistic import (
    estimate_leave_one_out_log_odds,
    fit_logistic,
    predict_log_odds,
)
from pleatnet.training.relevance import learn_column_scales
from pleatnet.training.stacking import Predictions, blend_predictions, estimate_class_priors
from pleatnet.utils.arrays import Floats

_PRIOR_PRECISION = 30.0  # Of the prior that the models have equal weights.
_INVERSE_PENALTIES = 4.0 ** np.arange(8) / 300
# Classes times the products in one Newton step. Above it, ridge regression is used.
_MAX_NEWTON_WORK = 5e9
_TREE_COUNT = 48
_MAX_Z_SCORE = 4.0
_MAX_PROCESS_CENTRES = 256
_PROCESS_AMPLITUDE = 16  # Gives the kernel's features the scale that `_INVERSE_PENALTIES` suits.


def predict_teacher_probabilities(
    points: Floats,
    ramps: Floats,
    columns: Floats,
    class_fractions: Floats,
    weight: Floats,
    rng: Generator,
) -> Floats:
    """Train on the first ``len(class_fractions)`` points, and predict all, as (points, classes).

    `points` is standardised. `ramps` and `columns` are two encodings of it, with a row per point.
    """
    models = [
        _fit_linear_model(np.hstack([ramps, columns]), class_fractions, weight),
        fit_kernel_ridge(ramps, class_fractions, weight, power=2),
        fit_forest(columns, class_fractions, weight, rng, _TREE_COUNT),
        _fit_gaussian_process(points, class_fractions, weight, rng),
    ]
    prior = np.log(estimate_class_priors(class_fractions, weight))
    calibrated = [
        Predictions(*(part - prior for part in blend_predictions([m], class_fractions, weight)))
        for m in models
    ]
    return softmax(
        blend_predictions(calibrated, class_fractions, weight, _PRIOR_PRECISION).full_fit, axis=1
    )


def _fit_gaussian_process(
    points: Floats, class_fractions: Floats, weight: Floats, rng: Generator
) -> Predictions:
    """Fit a linear model on the features of a Gaussian kernel with a learnt scale per column."""
    points = np.clip(points, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    scales = learn_column_scales(points[: len(class_fractions)], class_fractions, rng)
    features = compute_kernel_features(
        (points * scales).astype(np.float32), class_fractions, _MAX_PROCESS_CENTRES
    )
    return _fit_linear_model(_PROCESS_AMPLITUDE * features, class_fractions, weight)


def _fit_linear_model(features: Floats, class_fractions: Floats, weight: Floats) -> Predictions:
    """Fit a one-vs-rest logistic regression for each class."""
    prior = estimate_class_priors(class_fractions, weight)
    targets = class_fractions.T[1:] if len(prior) == 2 else class_fractions.T
    n_points, n_features = len(class_fractions), features.shape[1]
    if len(targets) * n_features**2 * (n_points + n_features) > _MAX_NEWTON_WORK:
        return fit_ridge(features, class_fractions, weight, np.geomspace(0.003, 100, 7) * n_points)
    fits = [_fit_tuned_logistic(features, target, weight) for target in targets]
    logits = [np.column_stack(part) for part in zip(*fits, strict=True)]
    if len(prior) == 2:
        logits = [np.hstack([-part, part]) for part in logits]
    return Predictions(*(log_expit(part) - np.log(prior) for part in logits))


def _fit_tuned_logistic(features: Floats, target: Floats, weight: Floats) -> Predictions:
    """Return one class's log-odds, lowering the penalty while the leave-one-out loss falls."""
    X, parameters = features[: len(target)], np.zeros(features.shape[1] + 1)
    min_loss = np.inf
    best: tuple[Floats, Floats] = np.zeros(len(X)), parameters
    for inverse_penalty in _INVERSE_PENALTIES:
        parameters = fit_logistic(X, target, weight, inverse_penalty, parameters, tolerance=3e-3)
        held_out = estimate_leave_one_out_log_odds(X, target, weight, inverse_penalty, parameters)
        loss = float(weight @ (np.logaddexp(0, held_out) - target * held_out))
        if not loss < min_loss:
            break
        min_loss, best = loss, (held_out, parameters)
    return Predictions(best[0], predict_log_odds(features, best[1]))

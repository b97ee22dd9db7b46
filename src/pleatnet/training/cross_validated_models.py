"""Models that give held-out predictions from a single fit.

Each takes `features`, shaped (points, columns), for all the points to predict. It trains on the
first ``len(class_fractions)``, which must be in random order. `class_fractions` is shaped
(training points, classes), and `weight` is (training points,).
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh
from scipy.special import softmax

from pleatnet.training.kernel_features import compute_kernel_features
from pleatnet.training.stacking import Predictions, blend_predictions, estimate_class_priors
from pleatnet.utils.arrays import Floats

_MAX_Z_SCORE = 4.0  # Standard deviations.
_NEIGHBOUR_COUNT = 12
_MAX_KERNEL_CENTRES = 700
_KERNEL_PENALTIES = np.geomspace(10, 0.03, 6)
_FOLD_COUNT = 6
_MAX_PREDICTING_TREES = 48  # Further trees contribute only to the held-out predictions.
_PROBABILITY_FLOOR = 0.02  # Below it, the forest's probabilities are mostly noise.


def standardise_columns(X: Floats) -> Floats:
    """Return z-scores of the non-constant columns, with outliers clipped beforehand.

    `X` is shaped (points, columns). The result omits each column that is constant once clipped to
    its 0.5% and 99.5% quantiles, so it may have none. Z-scores are at most `_MAX_Z_SCORE` in
    magnitude.
    """
    points = X / np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)
    bounds = np.quantile(points, [0.005, 0.995], axis=0, method="nearest")
    points = np.clip(points, *bounds)[:, bounds[0] < bounds[1]]
    points -= points.mean(axis=0)
    points /= np.abs(points).max(axis=0)
    return np.clip(points / points.std(axis=0), -_MAX_Z_SCORE, _MAX_Z_SCORE)


def fit_ridge(
    features: Floats, class_fractions: Floats, weight: Floats, penalties: Floats
) -> Predictions:
    """Fit ridge regression with the one of `penalties` that has the least leave-one-out error."""
    root_weight = np.sqrt(weight).astype(features.dtype)[:, None]
    normalised_weight = (weight / weight.sum()).astype(features.dtype)
    features = features - normalised_weight @ features[: len(class_fractions)]
    # Near a probability of 1/2, the log-odds change four times as fast as the probability.
    X, targets = (
        root_weight * features[: len(class_fractions)],
        root_weight * 4 * (class_fractions - normalised_weight @ class_fractions),
    )
    targets, is_tall = targets.astype(X.dtype), X.shape[1] < len(X)
    variances, eigenvectors = eigh(X.T @ X if is_tall else X @ X.T, driver="evd")
    variances = np.maximum(variances, 0)
    components = X @ eigenvectors if is_tall else eigenvectors * np.sqrt(variances)
    squares, projections = components**2, components.T @ targets

    def compute_residuals(penalty: float) -> Floats:
        inverse = 1 / (variances + float(penalty))
        leverage = squares @ inverse + normalised_weight
        fitted = components @ (inverse[:, None] * projections)
        return (targets - fitted) / np.maximum(1 - leverage, 1e-6)[:, None]

    best_penalty = float(
        min(penalties, key=lambda penalty: np.square(compute_residuals(penalty)).sum())
    )
    solution = eigenvectors @ (
        (projections if is_tall else eigenvectors.T @ targets) / (variances + best_penalty)[:, None]
    )
    return Predictions(
        (targets - compute_residuals(best_penalty)) / root_weight,
        features @ (solution if is_tall else X.T @ solution),
    )


def fit_kernel_ridge(
    features: Floats, class_fractions: Floats, weight: Floats, power: int, sharpness: float = 1.5
) -> Predictions:
    """Fit ridge regression on the kernel exp(-distance ** power), by the Nyström approximation.

    Distances are scaled so that the kernel is exp(-sharpness) at their median.
    """

    def compute_exponents(distances: Floats) -> Floats:
        distances **= power / 2
        median = float(np.median(distances[: min(len(class_fractions), 100)]))
        distances *= -sharpness / (median or 1)
        return distances

    kernel_features = compute_kernel_features(
        features, class_fractions, _MAX_KERNEL_CENTRES, compute_exponents
    )
    return fit_ridge(kernel_features, class_fractions, weight, _KERNEL_PENALTIES)


def fit_forest(
    features: Floats, class_fractions: Floats, weight: Floats, rng: Generator, n_trees: int
) -> Predictions:
    """Fit `n_trees` extremely randomised trees, each without one cross-validation fold.

    `n_trees` must be a multiple of `_FOLD_COUNT`. A score is the log of the ratio of a class's
    predicted probability to its prior, both smoothed.
    """
    # Slow to import, which would delay the search's precompilation process.
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    features = np.ascontiguousarray(features, dtype=np.float32)
    training_points, training_count, n_columns = (
        features[: len(class_fractions)],
        len(class_fractions),
        features.shape[1],
    )
    full_fit, held_out = (
        np.zeros((len(features), class_fractions.shape[1])),
        np.zeros_like(class_fractions),
    )
    tree = ExtraTreeRegressor(
        max_features=int(min(2 * np.sqrt(n_columns), (n_columns + 1) / 2)),
        min_samples_split=4,
        random_state=np.random.RandomState(rng.integers(2**32)),
    )
    # scikit-learn's own forests, and its checks, cost more than a small tree does.
    with config_context(skip_parameter_validation=True):
        for first_tree_index in range(0, n_trees, _FOLD_COUNT):
            for in_fold in (
                np.arange(_FOLD_COUNT)[:, None] == rng.permutation(training_count) % _FOLD_COUNT
            ):
                tree.fit(training_points, class_fractions, weight * ~in_fold, check_input=False)
                held_out[in_fold] += (
                    tree.predict(training_points[in_fold], check_input=False)
                    * _FOLD_COUNT
                    / n_trees
                )
                if first_tree_index < _MAX_PREDICTING_TREES:
                    full_fit += tree.predict(features, check_input=False) / min(
                        n_trees, _MAX_PREDICTING_TREES
                    )
    prior = estimate_class_priors(class_fractions, weight) + _PROBABILITY_FLOOR
    return Predictions(
        *(np.log((part + _PROBABILITY_FLOOR) / prior) for part in (held_out, full_fit))
    )


def fit_nearest_neighbours(
    features: Floats, class_fractions: Floats, weight: Floats
) -> Predictions:
    """Predict from the classes of each point's nearest other points, weighted by their rank."""
    points, prior = features.astype(np.float32), estimate_class_priors(class_fractions, weight)
    training_points = points[: len(class_fractions)]
    # (points, training points): half the squared distance, up to a constant in each row.
    distance = (training_points**2).sum(axis=1) / 2 - points @ training_points.T
    np.fill_diagonal(distance, np.inf)
    votes, class_weights = (
        np.tile(prior / 2, (len(points), 1)),
        class_fractions * weight[:, None],
    )
    for rank in range(min(_NEIGHBOUR_COUNT, len(training_points) - 1)):
        nearest = distance.argmin(axis=1)
        votes += class_weights[nearest] * 0.85**rank
        distance[np.arange(len(points)), nearest] = np.inf
    logits = np.log(votes / votes.sum(axis=1, keepdims=True) / prior)
    return Predictions(logits[: len(class_fractions)], logits)


def predict_held_out_probabilities(X: Floats, class_fractions: Floats, weight: Floats) -> Floats:
    """Return each row's class probabilities from the other rows alone, shaped (rows, classes).

    They blend two cheap models: nearest neighbours and ridge regression. `X` is shaped
    (rows, columns), and every row is a training point.
    """
    points = standardise_columns(X)
    models = [fit_nearest_neighbours(points, class_fractions, weight)]
    if points.size:
        models.append(
            fit_ridge(points, class_fractions, weight, np.geomspace(1e-2, 1e2, 5) * len(points))
        )
    return softmax(blend_predictions(models, class_fractions, weight).held_out, axis=1)

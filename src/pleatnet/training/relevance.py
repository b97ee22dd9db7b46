"""Automatic relevance determination: learning a Gaussian kernel's scale for each column.

The scales maximise the marginal likelihood of a Gaussian-process regression on the class fractions.
A column that does not affect the label gets a small scale, so it no longer distorts distances.
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import inv

from pleatnet.training.kernel_features import compute_sampling_priorities, compute_squared_distances
from pleatnet.utils.arrays import Floats
from pleatnet.utils.cancellation import raise_if_cancelled

_BATCH_SIZE = 256  # A step's cost is cubic in it.
_LEARNING_RATES = np.linspace(0.35, 0.1, 16)
# A batch's gradient is scaled up to the whole table's, by at most this factor.
_MAX_BATCH_FACTOR = 4
# The factor shared by all squared distances, the signal variance and the noise variance.
_INITIAL_SHARED_PARAMETERS = np.log([0.3, 1.0, 0.4])
_MIN_NOISE_RATIO = 0.003  # Relative to the signal variance. It keeps the covariance invertible.
_GRADIENT_FLOOR = 0.3  # In nats. A smaller gradient takes a proportionally smaller step.


def learn_column_scales(points: Floats, class_fractions: Floats, rng: Generator) -> Floats:
    """Return scales, shaped (columns,), for the kernel exp(-|scales * (a - b)|²).

    `points` is standardised and shaped (points, columns), and `class_fractions` is (points,
    classes). The parameters are logarithms, and are optimised by Adam on random batches. Each
    column's has a standard normal prior, so scales differ only where the data supports that.
    """
    n_points, n_columns = points.shape
    parameters = np.append(np.zeros(n_columns), _INITIAL_SHARED_PARAMETERS)
    mean, mean_square = np.zeros((2, len(parameters)))
    priorities = compute_sampling_priorities(class_fractions)
    batch_factor = np.clip(n_points / _BATCH_SIZE, 1, _MAX_BATCH_FACTOR)
    for step, rate in enumerate(_LEARNING_RATES, 1):
        raise_if_cancelled()
        batch = np.argsort(rng.exponential(size=n_points) / priorities)[:_BATCH_SIZE]
        gradient = batch_factor * _compute_likelihood_gradient(
            parameters, points[batch], class_fractions[batch]
        )
        gradient[:n_columns] -= parameters[:n_columns]
        mean += 0.4 * (gradient - mean)
        mean_square += 0.1 * (gradient**2 - mean_square)
        parameters += rate * mean / (np.sqrt(mean_square / (1 - 0.9**step)) + _GRADIENT_FLOOR)
    return _compute_scales(parameters)


def _compute_scales(parameters: Floats) -> Floats:
    column_parameters, shared_parameter = parameters[:-3], parameters[-3]
    return np.sqrt(np.exp(column_parameters + shared_parameter) / len(column_parameters))


def _compute_likelihood_gradient(
    parameters: Floats, points: Floats, class_fractions: Floats
) -> Floats:
    """Return the gradient of the log marginal likelihood, averaged over the classes."""
    targets = class_fractions - class_fractions.mean(axis=0)
    targets /= float(np.linalg.norm(targets)) / np.sqrt(len(targets)) or 1
    scaled = points * _compute_scales(parameters)
    signal_variance, noise_variance = np.exp(parameters[-2:])
    signal = signal_variance * np.exp(-compute_squared_distances(scaled, scaled))
    diagonal = noise_variance + _MIN_NOISE_RATIO * signal_variance
    precision = inv(signal + diagonal * np.eye(len(points)), assume_a="pos", check_finite=False)
    coefficients = precision @ targets
    covariance_gradient = (coefficients @ coefficients.T - precision) / 2
    pair_weights = covariance_gradient * signal
    # For each column, minus the sum over pairs of their weight times their squared difference.
    weighted_differences = pair_weights @ scaled - pair_weights.sum(axis=1)[:, None] * scaled
    column_gradients = 2 * (scaled * weighted_differences).sum(axis=0)
    trace = np.trace(covariance_gradient)
    signal_gradient = pair_weights.sum() + _MIN_NOISE_RATIO * signal_variance * trace
    return np.append(
        column_gradients, [column_gradients.sum(), signal_gradient, noise_variance * trace]
    )

"""Learning a kernel's scale for each column, and the kernel's features."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from pleatnet.training import relevance
from pleatnet.training.kernel_features import compute_kernel_features


def test_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(30, 3)), rng.integers(2, size=30)
    target = (labels - labels.mean()) / labels.std()

    def compute_log_likelihood(parameters):
        *column_factors, shared_factor, signal_variance, noise_variance = np.exp(parameters)
        distances = cdist(points, points, "sqeuclidean", w=column_factors) * shared_factor / 3
        diagonal = noise_variance + relevance._MIN_NOISE_RATIO * signal_variance
        covariance = signal_variance * np.exp(-distances) + diagonal * np.eye(30)
        return multivariate_normal(cov=covariance).logpdf(target)

    parameters = rng.normal(0, 0.5, size=6)
    actual = relevance._compute_likelihood_gradient(parameters, points, np.eye(2)[labels])
    np.testing.assert_allclose(actual, approx_fprime(parameters, compute_log_likelihood), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_irrelevant_columns_get_small_scales(n_classes):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(600, 8))
    labels = ((points[:, 2] > 0) + (n_classes - 1) * (points[:, 5] > 0)) % n_classes
    scales = relevance.learn_column_scales(points, np.eye(n_classes)[labels], rng)
    assert scales[[2, 5]].min() > 3 * np.delete(scales, [2, 5]).max()


def test_identical_points_and_targets_give_finite_scales():
    points, class_fractions = np.zeros((10, 2)), np.full((10, 2), 0.5)
    scales = relevance.learn_column_scales(points, class_fractions, np.random.default_rng(0))
    assert np.isfinite(scales).all()


def test_kernel_features_approximate_gaussian_kernel():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, size=(300, 2))
    features = compute_kernel_features(points, np.eye(2)[rng.integers(2, size=200)], 100)
    assert features.shape == (300, 100)
    expected = np.exp(-cdist(points, points, "sqeuclidean"))
    np.testing.assert_allclose(features @ features.T, expected, atol=0.03)

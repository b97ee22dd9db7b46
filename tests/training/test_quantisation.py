import numpy as np
import pytest

from pleatnet.training import quantisation
from pleatnet.training.initialisation import initialise_front
from pleatnet.training.pruning import remove_constant_units


def test_compensation_beats_rounding_to_nearest_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 30)) + 0.1 * rng.normal(size=(500, 30))
    weights, hessian = rng.normal(0, 5, (20, 30)), inputs.T @ inputs
    factor = quantisation.factor_inverse(hessian)
    np.testing.assert_allclose(factor @ factor.T, np.linalg.inv(hessian), atol=1e-9)
    rounded = quantisation.round_with_compensation(weights, factor, 128)
    assert np.array_equal(rounded, np.rint(rounded))
    errors = [np.linalg.norm((w - weights) @ inputs.T) for w in (rounded, np.rint(weights))]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("output_count", [1, 3])
def test_hessian_predicts_the_divergence_of_a_small_change(output_count):
    rng = np.random.default_rng(0)
    front, points = initialise_front([2, 5, output_count], rng), rng.normal(size=(40_000, 2))
    change = 1e-4 * rng.normal(size=len(front.parameters))

    def compute_log_probabilities(parameters):
        logits = front._replace(parameters=parameters).compute_preactivations(points)[-1]
        logits = logits if output_count > 1 else np.column_stack([logits, 0 * logits])
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    before, after = map(compute_log_probabilities, [front.parameters, front.parameters + change])
    inputs = [np.column_stack([a, np.ones(len(a))]) for a in front.compute_activations(points)[:-1]]
    sensitivities = quantisation.sample_sensitivities(front, points, rng)
    hessian = quantisation.compute_hessian(sensitivities, inputs)
    divergence = (np.exp(before) * (before - after)).sum()
    assert change @ hessian @ change / 2 == pytest.approx(divergence, rel=0.05)


def test_equalising_keeps_the_function():
    rng = np.random.default_rng(0)
    front, points = initialise_front([3, 6, 5, 2], rng), rng.normal(size=(50, 3))
    equalised = quantisation.equalise_units(front)
    assert not np.allclose(equalised.parameters, front.parameters)
    np.testing.assert_allclose(*(f.compute_preactivations(points)[-1] for f in (equalised, front)))


def test_removing_constant_units_keeps_the_function():
    rng = np.random.default_rng(0)
    front, points = initialise_front([3, 6, 2], rng), rng.normal(size=(50, 3))
    front.get_layer_views()[0][:2] = [[1, 1, 1, -100], [0, 0, 0, 3]]
    pruned = remove_constant_units(front, points)
    assert pruned.size == 4
    np.testing.assert_allclose(*(f.compute_preactivations(points)[-1] for f in (pruned, front)))

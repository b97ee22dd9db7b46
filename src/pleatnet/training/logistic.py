"""L2-regularised logistic regression by Newton's method, or by L-BFGS for many columns.

An unconverged fit is sufficient for every caller. scikit-learn's would warn, and only a warning
filter, which is shared with every other thread, could silence it.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from pleatnet.utils.arrays import Bools, Floats

_MAX_NEWTON_COLUMNS = 256  # A Newton step's cost is quadratic in the column count.
_NEWTON_STEPS, _MAX_STEP_HALVINGS, _QUASI_NEWTON_STEPS = 100, 20, 500


def fit_logistic(
    X: Floats,
    target: Floats | Bools,
    weight: Floats,
    inverse_penalty: float = 1.0,
    start: Floats | None = None,
    tolerance: float = 1e-4,
) -> Floats:
    """Return the coefficients followed by the intercept, shaped (columns + 1,).

    `X` is shaped (rows, columns). `target`, a label or a probability, and `weight` are (rows,).
    `inverse_penalty` is scikit-learn's C, and `start` is an initial solution. `tolerance` bounds
    the gradient of the mean loss at convergence. Products with `X` are computed in its dtype.
    """
    normalised_weight, gradient_tolerance = (
        weight / weight.sum(),
        tolerance / max(1, inverse_penalty),
    )
    penalty = np.append(np.full(X.shape[1], 1 / (inverse_penalty * weight.sum())), 0)

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        logits = predict_log_odds(X, parameters)
        error = normalised_weight * (expit(logits) - target)
        gradient = np.append(error.astype(X.dtype) @ X, error.sum()) + penalty * parameters
        return penalty @ parameters**2 / 2 - normalised_weight @ (
            log_expit(-logits) + target * logits
        ), gradient

    parameters = np.zeros(X.shape[1] + 1) if start is None else start
    if X.shape[1] > _MAX_NEWTON_COLUMNS and start is None:
        solver_options = {"maxiter": _QUASI_NEWTON_STEPS, "gtol": gradient_tolerance, "ftol": 1e-14}
        return minimize(
            compute_loss, parameters, jac=True, method="L-BFGS-B", options=solver_options
        ).x
    design = np.column_stack([X, np.ones(len(X), X.dtype)])
    loss, gradient = compute_loss(parameters)
    for _ in range(_NEWTON_STEPS):
        curvature = _compute_curvature(predict_log_odds(X, parameters), normalised_weight)
        step = np.linalg.solve(_compute_hessian(design, curvature, penalty), gradient)
        for _ in range(_MAX_STEP_HALVINGS):
            if (trial := compute_loss(parameters - step))[0] < loss:
                break
            step /= 2
        else:
            break
        parameters, (loss, gradient) = parameters - step, trial
        if np.abs(gradient).max() <= gradient_tolerance:
            break
    return parameters


def predict_log_odds(X: Floats, parameters: Floats) -> Floats:
    """Return the float64 log-odds, (rows,), for `X` (rows, columns) and `fit_logistic`'s result."""
    return (X @ parameters[:-1].astype(X.dtype)).astype(np.float64, copy=False) + parameters[-1]


def estimate_leave_one_out_log_odds(
    X: Floats, target: Floats, weight: Floats, inverse_penalty: float, parameters: Floats
) -> Floats:
    """Estimate each row's log-odds under a fit without it, by one Newton step from `parameters`.

    `parameters` is the result of `fit_logistic` for the other arguments. The result is shaped
    (rows,).
    """
    logits, design = predict_log_odds(X, parameters), np.column_stack([X, np.ones(len(X), X.dtype)])
    curvature = _compute_curvature(logits, weight)
    hessian = _compute_hessian(
        design, curvature, np.append(np.full(X.shape[1], 1 / inverse_penalty), 0)
    )
    variance = np.einsum("ij,ij->i", design @ np.linalg.inv(hessian).astype(X.dtype), design)
    influence = weight * variance / np.maximum(1 - curvature * variance, 1e-3)
    return logits - influence * (target - expit(logits))


def _compute_curvature(logits: Floats, weight: Floats) -> Floats:
    """Return the weighted log loss's second derivative with respect to each logit."""
    min_probability = expit(-np.abs(logits))
    return weight * min_probability * (1 - min_probability)


def _compute_hessian(design: Floats, curvature: Floats, penalty: Floats) -> Floats:
    """Return the penalised Hessian, with enough added to its diagonal to outweigh rounding.

    `design` is shaped (rows, parameters), `curvature` (rows,), and `penalty` (parameters,).
    """
    scaled = design * np.sqrt(curvature).astype(design.dtype)[:, None]
    hessian = (scaled.T @ scaled).astype(np.float64)
    rounding = 100 * np.finfo(design.dtype).eps * hessian.diagonal() + 1e-12
    return hessian + np.diag(penalty + rounding)

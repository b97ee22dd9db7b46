"""Damped Gauss-Newton refinement, which removes a front's last misclassifications.

Near the smallest width that fits, gradient descent converges very slowly. This minimises the
weighted squared hinge loss, ``max(1 - margin, 0) ** 2``, instead. Each step

1. multiplies the weight of every misclassified point;
2. linearises the margins of the points near the decision boundary;
3. solves the damped least-squares problem by a few conjugate-gradient iterations, so that the
   Jacobian is never formed;
4. takes the full step, with momentum, or a shorter one if the loss would rise too much.

A step costs time proportional to the points times the parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pleatnet.training.front import Front, compute_margin_gradients
from pleatnet.training.trainer import Examples
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.cancellation import raise_if_cancelled

# Margins below 1 are raised to 1; those from 1 to this value are held constant.
_ACTIVE_MARGIN = 1.2
_MOVED_MARGIN = 2.5  # Points below it are passed to `move_points`.
_MOVE_COST = 3  # Per point and parameter, in the unit of `Refinement.work`.
_MAX_ACTIVE_POINTS = 4096  # Near the boundary. With more, gradient descent does better.
_SOLVER_ITERATIONS = 10
_DAMPING_RANGE = (0.03, 3.0)  # Relative to the mean squared norm of the Jacobian's rows.
# The step fractions to try, each with the factor on the damping if it is accepted.
_LINE_SEARCH_STEPS = ((1.0, 0.7), (0.3, 1.5))
# A factor. The loss may rise, because it is not smooth at any ReLU's kink.
_MAX_LOSS_INCREASE = 1.1
_MAX_STALLED_STEPS = 30  # Steps without fewer errors.
_MOMENTUM = 0.7
_SMOOTHING_DECAY = 0.96  # The factor on `smoothing` at each step.
# Per step, a misclassified point's weight grows, and every weight decays towards 1.
_WEIGHT_GROWTH, _WEIGHT_RETENTION, _MAX_POINT_WEIGHT = 1.15, 0.99, 100
_STEP_OVERHEAD = 4e6  # The cost of one step's numpy calls, in the unit of `Refinement.work`.

# Maps a front and point indices to those points' new coordinates and margins.
PointMover = Callable[[Front, Ints], tuple[Floats, Floats]]


class Refinement(NamedTuple):
    """The refined front, the points' final loss weights, and the work spent."""

    front: Front  # The last iterate, which may have more errors than the first.
    point_weights: Floats  # (points,)
    work: float  # In parameters times points, the unit used for gradient descent.


def refine_front(
    front: Front,
    points: Floats,
    label: Bools | Ints,
    point_weights: Floats,
    max_steps: int,
    smoothing: float = 1.0,
    margin_offsets: Floats | float = 0.0,
    move_points: PointMover | None = None,
) -> Refinement:
    """Take up to `max_steps` steps, stopping once no point is misclassified or progress stalls.

    `points` is shaped (points, inputs); `label` and the initial `point_weights` are (points,). So
    that a step anticipates a ReLU's kink, its derivative is smoothed over `smoothing` standard
    deviations of its pre-activation at first.

    `margin_offsets` is subtracted from the margins. After each step, `move_points` replaces the
    points near the boundary, as by the worst corners of their boxes. It overwrites `points`.
    """
    examples, n_points = Examples.from_points(points, label), len(points)
    columns = np.ascontiguousarray(points.T, np.float32)
    margins = examples.compute_margins(front)[:n_points] - margin_offsets
    damping, work, update = 0.1, 0.0, np.zeros(len(front.parameters))
    min_error_count, best_step = np.count_nonzero(margins <= 0), 0
    for step in range(max_steps):
        raise_if_cancelled()
        is_misclassified, active_indices = margins <= 0, np.flatnonzero(margins < _ACTIVE_MARGIN)
        if (
            not is_misclassified.any()
            or len(active_indices) > _MAX_ACTIVE_POINTS
            or step > best_step + _MAX_STALLED_STEPS
        ):
            break
        point_weights = 1 + (point_weights - 1) * _WEIGHT_RETENTION
        point_weights[is_misclassified] = np.minimum(
            point_weights[is_misclassified] * _WEIGHT_GROWTH, _MAX_POINT_WEIGHT
        )
        step_smoothing = smoothing * _SMOOTHING_DECAY**step
        inputs, slopes = _linearise_margins(
            front, columns.take(active_indices, axis=1), label[active_indices], step_smoothing
        )
        shortfall = np.maximum(1 - margins[active_indices], 0)
        solution = _solve_least_squares(
            front.widths, inputs, slopes, shortfall, point_weights[active_indices] / damping
        )
        update, max_loss = (
            solution + _MOMENTUM * update,
            _MAX_LOSS_INCREASE * _compute_hinge_loss(margins, point_weights),
        )
        for fraction, damping_factor in _LINE_SEARCH_STEPS:  # noqa: B007
            trial = Front(front.widths, front.parameters + fraction * update)
            margins = examples.compute_margins(trial)[:n_points] - margin_offsets
            work += n_points * (len(update) / 2 + 100)
            if _compute_hinge_loss(margins, point_weights) < max_loss:
                break
        front, update = trial, fraction * update
        damping = min(max(damping * damping_factor, _DAMPING_RANGE[0]), _DAMPING_RANGE[1])
        work += _STEP_OVERHEAD + _SOLVER_ITERATIONS * len(active_indices) * len(update)
        if move_points:
            moved = np.flatnonzero(margins < _MOVED_MARGIN)
            points[moved], moved_margins = move_points(front, moved)
            margins[moved] = moved_margins - np.broadcast_to(margin_offsets, n_points)[moved]
            examples, columns[:, moved] = Examples.from_points(points, label), points[moved].T
            work += _STEP_OVERHEAD + _MOVE_COST * len(moved) * len(update)
        if (error_count := np.count_nonzero(~(margins > 0))) < min_error_count:
            min_error_count, best_step = error_count, step
    return Refinement(front, point_weights, work)


def _compute_hinge_loss(margins: Floats, weight: Floats) -> float:
    """Return the weighted sum of the squared hinge loss. Both arrays are shaped (points,)."""
    return float(weight @ np.maximum(1 - margins, 0) ** 2)


def _linearise_margins(
    front: Front, columns: Floats, label: Bools | Ints, smoothing: float
) -> tuple[list[Floats], list[Floats]]:
    """Return each layer's inputs, and the margins' derivatives with respect to its pre-activations.

    They are shaped (inputs + 1, points) and (units, points), and `columns` is (inputs, points). The
    gradient of a point's margin with respect to a layer's parameters is their outer product.
    """
    *hidden, readout = Front(front.widths, front.parameters.astype(np.float32)).get_layer_views()
    ones = np.ones((1, len(label)), np.float32)  # For the biases.
    inputs, gates = [np.concatenate([columns, ones])], []
    for layer in hidden:
        sums = layer @ inputs[-1]
        inputs.append(np.concatenate([np.maximum(sums, 0), ones]))
        gates.append(
            (0.5 + sums / (smoothing * sums.std(axis=1, keepdims=True) + 1e-20)).clip(0, 1)
        )
    slopes = [compute_margin_gradients((readout @ inputs[-1]).T, label).T]
    for layer, gate in zip([*hidden, readout][:0:-1], gates[::-1], strict=True):
        slopes.insert(0, layer[:, :-1].T.dot(slopes[0]) * gate)
    return inputs, slopes


def _solve_least_squares(
    widths: Ints, inputs: list[Floats], slopes: list[Floats], shortfall: Floats, weight: Floats
) -> Floats:
    """Return a small parameter update that raises the margins by `shortfall`, using CGLS.

    `inputs` and `slopes` are the results of `_linearise_margins`, and `widths` is `Front.widths`.
    `shortfall` and `weight` are shaped (points,); larger weights mean less damping. The update is
    shaped like `Front.parameters`.
    """
    pairs = list(zip(inputs, slopes, strict=True))
    squared_norm = sum(
        np.einsum("ip,ip->p", a, a).dot(np.einsum("up,up->p", b, b)) for a, b in pairs
    )
    scale = np.sqrt(weight * len(weight) / squared_norm).astype(np.float32)
    residual, slope = shortfall * scale, np.concatenate(slopes) * scale
    # The loop works in place, on views for each layer, since numpy's calls are most of its cost.
    sums = np.empty(slope.shape, np.float32)
    update, direction, gradient = np.zeros((3, sum(len(a) * len(b) for a, b in pairs)), np.float32)
    views = Front(widths, direction).get_layer_views(), Front(widths, gradient).get_layer_views()
    layers = list(zip(inputs, np.split(sums, widths[1:-1].cumsum()), *views, strict=True))
    norm = np.inf
    for _ in range(_SOLVER_ITERATIONS):
        np.multiply(slope, residual, out=sums)
        for values, layer_sums, _, layer_gradient in layers:
            layer_sums.dot(values.T, out=layer_gradient)
        gradient -= update
        previous_norm, norm = norm, gradient.dot(gradient) + 1e-20
        direction *= norm / previous_norm
        direction += gradient
        for values, layer_sums, layer_direction, _ in layers:
            layer_direction.dot(values, out=layer_sums)
        change = np.einsum("up,up->p", slope, sums)
        step_size = norm / (change.dot(change) + direction.dot(direction) + 1e-20)
        update += step_size * direction
        residual -= step_size * change
    return update

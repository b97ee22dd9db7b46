"""The plane in which each step is drawn. Step 0 is the input, and the last step is the output.

A frame is shaped (2, 2, 3): before and after the ReLU, horizontal and vertical, and the three
numbers of an axis.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from pleatnet.explorer.views.axes import (
    compute_deviation,
    compute_linear_axes,
    compute_signed_axis,
    compute_unit_axes,
)
from pleatnet.explorer.views.net import DrawnNet, generate_pre_activations
from pleatnet.utils.arrays import Floats, Ints

_JITTER_AXIS = (-0.3, 1.3, 0.0)  # Rows with one coordinate are spread upwards from 0 to 1.
_MAX_SHEARED_DEPTH = 64  # Later layers of width two are assumed to be a tail, which needs no shear.


@dataclass(frozen=True)
class View:
    """Coordinates `values @ matrix.T + offset`, with a name for each of the two."""

    matrix: Floats
    offset: Floats
    names: list[str]

    def __call__(self, values: Floats) -> Floats:
        return values @ self.matrix.T + self.offset


class Frames:
    """The frames of a net's steps.

    Parameters
    ----------
    net : DrawnNet
    details : array of shape (steps, 2)
        The smallest magnitude that must be visible on each axis, or 0.

    Attributes
    ----------
    plain : array of shape (steps, 2, 2, 3)
        Each step's frame on the neurons' own axes.
    views : dict
        By step, a clearer view with its frame: a projection for a wide step, and a shear for a
        narrow one.
    """

    def __init__(self, net: DrawnNet, details: Floats) -> None:
        network, X = net.network, net.X
        self.plain = np.tile(_JITTER_AXIS, (network.depth + 2, 2, 2, 1))
        self.views: dict[int, tuple[View, Floats]] = {}
        if X.shape[1] <= 2:
            self.plain[0, :, : X.shape[1]] = compute_linear_axes(X)
        elif len(net.label_names) > 2:
            self._add_view(0, _build_class_view(X, net.labels, None), X, X)
        else:
            self._add_view(0, _build_input_view(X, net.first_weights), X, X)
        max_sheared_depth = net.front.depth if net.line else _MAX_SHEARED_DEPTH
        for first_step, layer_sums in generate_pre_activations(network, X):
            layer_count, row_count, width = layer_sums.shape
            if width <= 2:
                steps, units = (
                    slice(first_step, first_step + layer_count),
                    layer_sums.swapaxes(0, 1).reshape(row_count, -1),
                )
                axes = compute_unit_axes(units, details[steps, :width].ravel())
                self.plain[steps, :, :width] = axes.reshape(2, layer_count, width, 3).swapaxes(0, 1)
            view_count = (
                layer_count
                if width > 2
                else max(0, max_sheared_depth + 1 - first_step) * (width == 2)
            )
            for step, before in enumerate(
                layer_sums[:view_count].astype(np.float64), start=first_step
            ):
                after = np.maximum(before, 0)
                readout = network.readout[0] if step == network.depth else None
                if (
                    view := _build_class_view(after, net.labels, readout)
                    if width > 2
                    else _find_shear(after)
                ):
                    self._add_view(step, view, before, after)
        margins = net.compute_margins(network.forward(X))
        # Even the row nearest to the cut must be visible on its own side.
        self.plain[-1, :, 0] = compute_signed_axis(
            margins, np.abs(margins[margins != 0]).min(initial=np.inf)
        )
        if network.n_outputs > 2:  # A lane for each class.
            self.plain[-1, :, 1] = 0, network.n_outputs, 0

    def _add_view(self, step: int, view: View, before: Floats, after: Floats) -> None:
        both = np.vstack([view(before), view(after)])
        self.views[step] = (
            view,
            np.stack([compute_linear_axes(both), compute_linear_axes(view(after))]),
        )


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _find_shear(values: Floats) -> View | None:
    """Subtract one unit's regression on the other, if that spreads `values` (rows, 2) much more."""
    values = values[(values == _clip_outliers(values)).all(axis=1)]
    active = values[(values > 0).all(axis=1)]
    if len(active) < 8 or not 0.8 < np.corrcoef(active.T)[0, 1] ** 2 < 1 - 1e-9:
        return None
    covariance = np.cov(active.T)
    slopes = [float(f"{slope:.4g}") for slope in covariance[0, 1] / covariance.diagonal()[::-1]]
    residual_fractions = np.ptp(values - slopes * values[:, ::-1], axis=0) / np.ptp(values, axis=0)
    if not residual_fractions.min() <= 0.6:
        return None
    unit, matrix, names = residual_fractions.argmin(), np.eye(2), ["h₁", "h₂"]
    matrix[unit, 1 - unit] = -slopes[unit]
    names[unit] += f" {'−' if slopes[unit] > 0 else '+'} {abs(slopes[unit]):g} {names[1 - unit]}"
    return View(matrix, np.zeros(2), names)


class _Standardised:
    """Rows in units of each column's spread, with outliers pulled in, and their projections."""

    def __init__(self, values: Floats) -> None:
        clipped = _clip_outliers(values)
        self.centre, self.spread = clipped.mean(axis=0), compute_deviation(clipped)
        self.scale = np.where(self.spread > 0, self.spread, np.inf)
        self.rows = (clipped - self.centre) / self.scale

    def project_onto(self, directions: Floats, *names: str) -> View:
        """Return the view along two `directions`, shaped (2, columns), in standardised units."""
        matrix = directions / self.scale
        return View(matrix, -matrix @ self.centre, list(names))

    def project_along(self, horizontal: Floats, name: str) -> View:
        """Return the view along the unit vector `horizontal` and the widest orthogonal one."""
        residuals = self.rows - np.outer(self.rows @ horizontal, horizontal)
        vertical = randomized_svd(residuals, 1, n_oversamples=3, n_iter=2, random_state=0)[2][0]
        return self.project_onto(np.stack([horizontal, vertical]), name, "widest other direction")


def _build_input_view(X: Floats, weights: Floats) -> View:
    """Project many columns onto the directions that the first layer's `weights` read."""
    standard = _Standardised(X)
    _, singular_values, directions = np.linalg.svd(
        _normalise_vectors(weights * standard.spread), full_matrices=False
    )
    if len(singular_values) > 1 and singular_values[1] > 1e-5 * singular_values[0]:
        names = "main direction that layer 1 reads", "second direction"
        return standard.project_onto(directions[:2], *names)
    horizontal = directions[0] * (-1 if directions[0] @ weights[0] < 0 else 1)
    return standard.project_along(horizontal, "the one direction that the net reads")


def _build_class_view(values: Floats, codes: Ints, readout: Floats | None) -> View:
    """Project `values` (rows, units) to separate the classes. `readout` is the last layer's."""
    standard, members = _Standardised(values), codes[:, None] == np.unique(codes)
    members = members - members.mean(axis=0)
    means = members.T @ standard.rows
    if len(means) > 2:
        from sklearn.linear_model import ridge_regression  # Lazy, because it imports scipy.stats.

        # Regress the classes on the values, and keep the two directions that predict the most.
        coefficients = ridge_regression(standard.rows, members, 1e-3 * len(codes))
        names = "the direction that best parts the classes", "the next best direction"
        return standard.project_onto(
            _normalise_vectors(np.linalg.svd(means @ coefficients.T)[2][:2] @ coefficients), *names
        )
    if readout is None or len(readout) > 2:
        return standard.project_along(
            _normalise_vectors(means[-1]), "from one class towards the other"
        )
    weights = readout[0] if len(readout) == 1 else readout[1] - readout[0]
    return standard.project_along(
        _normalise_vectors(weights * standard.spread), "the direction that the output reads"
    )


def _clip_outliers(values: Floats) -> Floats:
    low, high, _ = compute_linear_axes(values).T
    return np.clip(values, low, high)


def _normalise_vectors(vectors: Floats) -> Floats:
    length = np.hypot.reduce(vectors, axis=-1, keepdims=True, initial=0)  # Cannot overflow.
    return vectors / np.where(length > 0, length, 1.0)

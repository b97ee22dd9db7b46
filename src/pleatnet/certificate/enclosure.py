"""Bounds on a net's outputs and margins, on rows or on a box around each row.

Inputs: a `Network`, rows shaped (rows, inputs), and optionally a radius for each value.

1. Interval bounds are computed for every row. They cost a few forward passes.
2. Only where those are too loose, `BoxBounds` computes tighter and slower ones.
3. For a float32 net, `Prover` retries the remaining rows as they are after the cast to float32.

Every method is sound by itself, so the tightest result is kept. `compute_enclosure` returns bounds
on the outputs, and `Prover` returns lower bounds on the margin of a prediction.
"""

import reprlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate.box_bounds import BoxBounds
from pleatnet.certificate.dense_layers import Bounds
from pleatnet.certificate.intervals import bound_stages, build_stages, iterate_chunks
from pleatnet.errors import PleatnetError
from pleatnet.messages import Parameter
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_NARROW_LAYERS = 8  # With more layers of width 2, a net has a deep tail.
_SAMPLE_SIZE = 64  # Unproven rows on which linear bounds are tried, before they are tried on all.
_MAX_OUTPUTS_PER_BATCH = 1 << 22  # Limits the memory for many rows with many classes.

# Maps the current bounds (low, high) of all boxes to a mask or the indices of those to tighten.
BoxSelector = Callable[[Floats, Floats], Bools | Ints]


def compute_enclosure(
    net: Network,
    X: ArrayLike,
    radius: ArrayLike = 0.0,
    select_boxes: BoxSelector | None = None,
    target_bounds: Bounds | None = None,
) -> Bounds:
    """Return (low, high) bounds on every evaluation of `net` within `radius` of each row of `X`.

    Each is shaped like ``net.forward(X)``, and is NaN where overflow is possible. `radius`
    broadcasts to `X`. Interval bounds cover every box; linear bounds then tighten the boxes of
    nonzero radius, or those of them that `select_boxes` returns. On a deep front, it is called
    again after coarse linear bounds, to select the boxes to refine. For a net with one output,
    `target_bounds` holds a (low, high) pair of arrays shaped (rows,): a bound is tightened only
    while that may bring it inside its target.
    """
    rows, stages = net.check_rows(X), build_stages(net)
    radii = validate_radius(radius, rows.shape)
    has_extent = has_nonzero_radius(radii)
    corners = compute_box_corners(rows, radii) if has_extent.any() else (rows, rows)
    low, high = bound_stages(stages, *corners)
    bounds = (low[:, 0], high[:, 0]) if net.n_outputs == 1 else (low, high)
    if not net.depth or not has_extent.any():  # Without a hidden layer, intervals are exact.
        return bounds
    target = np.column_stack([target_bounds[0], -target_bounds[1]]) if target_bounds else np.inf
    box_bounds, selected = BoxBounds(stages), np.flatnonzero(has_extent)
    # A target of -inf gives coarse bounds, which usually leave few boxes to select again.
    for pass_target in (
        (-np.inf, target) if select_boxes and box_bounds.has_coarse_pass else (target,)
    ):
        if select_boxes:
            selected = np.intersect1d(selected, np.arange(len(rows))[select_boxes(*bounds)])
        if not len(selected):
            break
        with np.errstate(all="ignore"):
            # BLAS rounding can depend on a row's position, so sort the rows into a canonical order.
            sort_keys = (rows[selected] * np.sqrt(np.arange(net.n_inputs) + 2)).sum(axis=1)
            selected = selected[np.argsort(sort_keys)]
            signed_outputs = np.vstack([np.eye(net.n_outputs), -np.eye(net.n_outputs)])
            lower_bounds = box_bounds.bound_below(
                corners[0][selected],
                corners[1][selected],
                np.broadcast_to(signed_outputs, (len(selected), *signed_outputs.shape)),
                np.broadcast_to(pass_target, (len(rows), len(signed_outputs)))[selected],
            )
        tight_low, negated_high = np.hsplit(lower_bounds, 2)
        # `bounds` holds these arrays or views of them.
        low[selected] = np.fmax(low[selected], tight_low)
        high[selected] = np.fmin(high[selected], -negated_high)
    return bounds


def bound_intervals(net: Network, low: Floats, high: Floats) -> Bounds:
    """Return interval bounds, each shaped (boxes, outputs), for corners shaped (boxes, inputs)."""
    return bound_stages(build_stages(net), low, high)


def validate_radius(radius: ArrayLike, shape: tuple[int, ...], name: str = "radius") -> Floats:
    """Return `radius` broadcast to `shape`, (rows, columns), as a read-only view.

    Raise a `PleatnetError` that names the parameter `name` unless it is finite and non-negative.
    """
    try:
        values = np.asarray(radius, np.float64)
        radii = np.broadcast_to(values, shape)
    except TypeError, ValueError:
        raise PleatnetError(
            t"{Parameter(name)} must be a number, one number for each of the {shape[1]:,} "
            t"columns, or an array shaped like X, {shape}; got {reprlib.repr(radius)}."
        ) from None
    if not (is_valid := (values >= 0) & (values < np.inf)).all():
        raise PleatnetError(
            t"{Parameter(name)} must be finite and not negative, got {values[~is_valid][0]:g}."
        )
    return radii


def compute_box_corners(rows: Floats, radius: Floats) -> Bounds:
    """Return ``rows - radius`` and ``rows + radius`` in float64, rounded outwards.

    A value whose radius is 0 is returned unchanged.
    """
    rows, has_extent = rows.astype(np.float64, copy=False), radius > 0
    with np.errstate(over="ignore"):
        low, high = np.nextafter(rows - radius, -np.inf), np.nextafter(rows + radius, np.inf)
    return np.where(has_extent, low, rows), np.where(has_extent, high, rows)


def has_nonzero_radius(radius: Floats) -> Bools:
    """Return a mask of the rows of `radius`, shaped (rows, columns), that have a nonzero entry."""
    if radius.strides[0] == 0:  # A broadcast array repeats one row, so only that row is read.
        return np.full(len(radius), radius[:1].any())
    return np.asarray(radius.any(axis=1))


class Prover:
    """Proves a net's predictions. Its stages are built once and reused by every call.

    An *answer* is the index of the largest output or, for a single output, 1 if it is positive and
    else 0. Its *margin* is its output minus the largest other output or, for a single output, the
    distance from 0 on the answer's side. `rows` and `radius` are shaped (rows, inputs); answers
    and margins are shaped (rows,).
    """

    def __init__(self, net: Network) -> None:
        self._stages = build_stages(net)
        self._n_outputs, self._precision = net.n_outputs, net.precision
        # A deep tail of width 2 does not amplify rounding, so its intervals are tight on rows.
        self._has_deep_narrow_tail = (
            sum(len(b) for _, b in net.stacks if b.shape[1] <= 2) > _MAX_NARROW_LAYERS
        )

    @cached_property
    def _box_bounds(self) -> BoxBounds:
        return BoxBounds(self._stages)

    @np.errstate(all="ignore")
    def predict_with_margins(self, rows: Floats) -> tuple[Ints, Floats]:
        """Return each row's answer and a lower bound on its margin; see `is_proven`."""
        if len(rows) > (batch_size := max(_SAMPLE_SIZE, _MAX_OUTPUTS_PER_BATCH // self._n_outputs)):
            parts = [
                self.predict_with_margins(rows[start : start + batch_size])
                for start in range(0, len(rows), batch_size)
            ]
            answers, margins = map(np.concatenate, zip(*parts, strict=True))
            return answers, margins
        low, high = bound_stages(self._stages, rows, rows)
        doubled_midpoints = low + high
        answers = (
            (doubled_midpoints[:, 0] > 0).view(np.int8)
            if self._n_outputs == 1
            else doubled_midpoints.argmax(axis=1)
        )
        margins = self._compute_margins(low, high, answers)
        unproven: Ints = np.flatnonzero(~self.is_proven(margins, answers))
        if len(unproven) and self._n_outputs > 1 and len(self._stages) > 1:
            # Outputs that read the same neuron have correlated errors, so bound their differences.
            hidden = bound_stages(self._stages[:-1], rows[unproven], rows[unproven])
            output_layer_bounds = BoxBounds(self._stages[-1:], on_rows=True)
            unproven = self._tighten_margins(
                output_layer_bounds, hidden, unproven, margins, answers
            )
        if len(unproven) and not self._has_deep_narrow_tail:
            bounds = BoxBounds(self._stages, on_rows=True)
            sample = unproven[:: len(unproven) // _SAMPLE_SIZE + 1]
            unproven_in_sample = self._tighten_margins(
                bounds, (rows[sample], rows[sample]), sample, margins, answers
            )
            unproven = unproven[~self.is_proven(margins[unproven], answers[unproven])]
            # If most of the sample stays unproven, linear bounds would not help the rest either.
            if len(unproven_in_sample) < min(len(unproven), len(sample) / 2):
                unproven = self._tighten_margins(
                    bounds, (rows[unproven], rows[unproven]), unproven, margins, answers
                )
        if self._precision == "float32" and rows.dtype != np.float32:
            # The bounds so far cover each row both before and after the cast. Every runtime casts
            # it, so covering the cast row is sufficient, and can separate adjacent float32 values.
            is_changed_by_cast = (rows[unproven].astype(np.float32) != rows[unproven]).any(axis=1)
            retry_indices = unproven[is_changed_by_cast]
            if len(retry_indices):
                answers[retry_indices], margins[retry_indices] = self.predict_with_margins(
                    rows[retry_indices].astype(np.float32)
                )
        return answers, margins

    @np.errstate(all="ignore")
    def bound_margins(self, rows: Floats, radius: Floats, answers: Ints) -> Floats:
        """Return a lower bound on the margin of each of `answers` over its row's entire box."""
        corners = compute_box_corners(rows, radius)
        margins = self._bound_margins_on_boxes(corners, answers)
        if self._precision == "float32":
            retry_indices = np.flatnonzero(~self.is_proven(margins, answers))
            low, high = (corner[retry_indices].astype(np.float32) for corner in corners)
            margins[retry_indices] = self._bound_margins_on_boxes(
                (low, high), answers[retry_indices]
            )
        return margins

    def prove_answers(self, rows: Floats, radius: Floats, answers: Ints) -> Bools:
        """Return a mask of the boxes that are proven to get `answers`. A radius may be 0."""
        if has_nonzero_radius(radius).any():
            return self.is_proven(self.bound_margins(rows, radius, answers), answers)
        predicted, margins = self.predict_with_margins(rows)
        return self.is_proven(margins, predicted) & (predicted == answers)

    def _bound_margins_on_boxes(self, corners: Bounds, answers: Ints) -> Floats:
        margins = self._compute_margins(*bound_stages(self._stages, *corners), answers)
        if len(unproven := np.flatnonzero(~self.is_proven(margins, answers))):
            self._tighten_margins(
                self._box_bounds,
                (corners[0][unproven], corners[1][unproven]),
                unproven,
                margins,
                answers,
            )
        return margins

    def is_proven(self, margins: Floats, answers: Ints) -> Bools:
        """Return a mask of the `margins` that prove their answer.

        A margin must be positive, except that a single output of exactly 0 gives the answer 0.
        """
        return (margins > 0) | ((margins == 0) & (answers == 0) & (self._n_outputs == 1))

    def _compute_margins(self, low: Floats, high: Floats, answers: Ints) -> Floats:
        """Convert output bounds, shaped (rows, outputs), to lower bounds on the margins."""
        if self._n_outputs == 1:
            return np.where(answers, low[:, 0], -high[:, 0])
        is_answer = np.arange(self._n_outputs) == answers[:, None]
        return np.nextafter(
            low[is_answer] - np.where(is_answer, -np.inf, high).max(axis=1), -np.inf
        )

    def _tighten_margins(
        self, bounds: BoxBounds, corners: Bounds, unproven: Ints, margins: Floats, answers: Ints
    ) -> Ints:
        """Tighten ``margins[unproven]`` in place, and return the indices that remain unproven.

        `corners` has one row for each index in `unproven`; `margins` and `answers` cover all rows.
        """
        for batch in iterate_chunks(len(unproven), self._n_outputs**2):
            indices = unproven[batch]
            lower_bounds = bounds.bound_below(
                corners[0][batch],
                corners[1][batch],
                self._build_margin_coefficients(answers[indices]),
                0.0,
            )
            margins[indices] = np.fmax(margins[indices], lower_bounds.min(axis=1))
        return unproven[~self.is_proven(margins[unproven], answers[unproven])]

    def _build_margin_coefficients(self, answers: Ints) -> Floats:
        """Return the combinations of outputs that must be positive, shaped (rows, k, outputs)."""
        if self._n_outputs == 1:
            return np.where(answers, 1.0, -1.0)[:, None, None]
        identity = np.eye(self._n_outputs)
        other_outputs = (answers[:, None] + np.arange(1, self._n_outputs)) % self._n_outputs
        return identity[answers, None] - identity[other_outputs]

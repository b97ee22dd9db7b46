"""Finding the points that a front misclassifies, to give them up or correct them with bumps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pleatnet.certificate import Prover, compute_box_corners, compute_enclosure
from pleatnet.classifier.problem import Problem
from pleatnet.errors import PrecisionError
from pleatnet.geometry.bumps import Boxes, find_bumps
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints

_MAX_BUMP_ROUNDS = 6  # Each round adds the boxes whose proof the previous bumps broke.
_PROBE_BOX_COUNT = 256


def compute_score_bounds(score: Network, problem: Problem) -> tuple[Floats, Floats]:
    """Return lower and upper bounds, of shape (rows,), of a one-output score on each row's box.

    Bounds are tightened only where they overlap those of the other label.
    """
    X, is_positive = problem.inputs, problem.resolved_labels

    def select_rows_to_tighten(low: Floats, high: Floats) -> Ints:
        overlapping = np.flatnonzero(_overlaps_other_label(low, high, is_positive))
        if problem.budget or len(overlapping) <= 2 * _PROBE_BOX_COUNT:
            return overlapping
        # If even tight bounds overlap on a sample, no tail can separate the labels on this score.
        probe = overlapping[:: len(overlapping) // _PROBE_BOX_COUNT]
        tight = compute_enclosure(score, X[probe], _broadcast_radii(problem)[probe])
        return (
            overlapping[:0]
            if _overlaps_other_label(*tight, is_positive[probe]).any()
            else overlapping
        )

    return compute_enclosure(score, X, problem.radius, select_rows_to_tighten)


def _overlaps_other_label(low: Floats, high: Floats, is_positive: Bools) -> Bools:
    """Return whether each interval [low, high] intersects an interval of the other label."""
    overlaps = np.empty(len(low), bool)
    for mask in (is_positive, ~is_positive):
        started_count = np.sort(low[~mask]).searchsorted(high[mask], "right")
        overlaps[mask] = started_count > np.sort(high[~mask]).searchsorted(low[mask])
    return overlaps


def count_alternations(score: Network, problem: Problem) -> int:
    """Count the changes of label along a score with one output."""
    order = np.argsort(score.forward(problem.rows.points), kind="stable")
    return int(np.count_nonzero(np.diff(problem.point_labels[order])))


@dataclass(frozen=True)
class FrontErrors:
    """A front, and masks of shape (points,) of the boxes on which it is not proven correct."""

    front: Network
    given_up: Bools  # Those that the tolerance covers.
    misclassified: Bools  # The others, which a tail or bumps must correct.

    @classmethod
    def from_front(cls, front: Network, problem: Problem, shift: bool = False) -> Self | None:
        """Find the front's errors, or return None if it may overflow.

        With `shift`, a single output is first signed and thresholded for the fewest errors. The
        budget is spent on the lowest weights first and, among equals, on the lowest margins.
        """

        def is_near_threshold(low: Floats, high: Floats) -> Bools:
            centres = front.forward(problem.rows.points)  # Bounds are too loose to locate it.
            threshold = _find_best_threshold(centres, centres, problem.point_labels)[1]
            return np.abs(low / 2 + high / 2 - threshold) <= high - low

        if shift and front.n_outputs == 1:
            row_bounds = compute_enclosure(front, problem.inputs, problem.radius, is_near_threshold)
            if np.isnan(bounds := np.stack(problem.rows.compute_point_bounds(*row_bounds))).any():
                return None
            sign, threshold = _find_best_threshold(bounds[0], bounds[1], problem.point_labels)
            readout = sign * front.output[0], sign * (float(front.output[1]) - threshold)
            front = Network.from_stacks(front.stacks, readout, front.precision)
            low, high = np.sort(sign * (bounds - threshold), axis=0)
            margins = np.where(problem.point_labels, low, -high)
        elif np.isnan(margins := _compute_point_margins(front, problem)).any():
            return None
        # A point that the cast merges with a heavier one is an unavoidable error.
        given_up = (
            problem.cast_points.is_outvoted.copy()
            if problem.cast_points
            else np.zeros(len(margins), bool)
        )
        misclassified = ~(margins > 0) & ~given_up
        if budget := problem.budget - problem.point_weights[given_up].sum():
            order = np.flatnonzero(misclassified)[
                np.lexsort((margins[misclassified], problem.point_weights[misclassified]))
            ]
            given_up[order[np.cumsum(problem.point_weights[order]) <= budget]] = True
        return cls(front, given_up, misclassified & ~given_up)


def add_bumps(front_errors: FrontErrors, problem: Problem, local: bool) -> Network:
    """Return the front with bumps on the misclassified boxes. `local` goes to `find_bumps`.

    Bumps can break the proof of other boxes, which then get bumps in the next round. The result
    is not certified: the caller must prove it.
    """
    net, misclassified, required = (
        front_errors.front,
        front_errors.misclassified,
        ~front_errors.given_up,
    )
    boxes, expected = _build_point_boxes(problem)[required], problem.resolved_labels.astype(np.intp)
    for _ in range(_MAX_BUMP_ROUNDS if misclassified.any() else 0):
        try:
            bumps = find_bumps(front_errors.front, boxes, misclassified[required], local=local)[0]
        except PrecisionError as error:
            raise PrecisionError(
                problem.rows.representatives[required][error.rows], error.reason
            ) from None
        net = front_errors.front.with_bumps(bumps)
        proven = Prover(net).prove_answers(problem.inputs, _broadcast_radii(problem), expected)
        newly_unproven = (
            np.isin(np.arange(len(misclassified)), problem.rows.point_indices[~proven])
            & required
            & ~misclassified
        )
        if not newly_unproven.any():
            break
        misclassified = misclassified | newly_unproven
    return net


def _compute_point_margins(front: Network, problem: Problem) -> Floats:
    """Return each point's proven margin on its box; it is not positive if the label is unproven."""
    prover, expected = Prover(front), problem.resolved_labels.astype(np.intp)
    answers, margins = prover.predict_with_margins(problem.inputs)
    margins = np.where(answers == expected, margins, -np.abs(margins))
    if problem.full_radius is not None:
        correct_rows = np.flatnonzero(margins > 0)
        margins[correct_rows] = prover.bound_margins(
            problem.inputs[correct_rows],
            _broadcast_radii(problem)[correct_rows],
            expected[correct_rows],
        )
    return problem.rows.compute_point_bounds(margins, margins)[0]


def _find_best_threshold(low: Floats, high: Floats, label: Bools) -> tuple[float, float]:
    """Return the sign and the threshold that misclassify the fewest intervals [low, high]."""
    candidates = []
    for sign, above in ((1.0, label), (-1.0, ~label)):
        edges = np.where(above, low, high)
        order = np.argsort(edges, kind="stable")
        edges = np.concatenate([[edges.min() - 1], edges[order], [edges.max() + 1]])
        error_counts = np.count_nonzero(~above) + np.append(
            0, np.cumsum(np.where(above[order], 1, -1))
        )
        index = int(np.argmin(error_counts + len(low) * ~(np.diff(edges) > 0)))
        candidates.append(
            (int(error_counts[index]), sign, float(edges[index] / 2 + edges[index + 1] / 2))
        )
    return min(candidates)[1:]


def _build_point_boxes(problem: Problem) -> Boxes:
    """Return each point's box, rounded outwards to the net's precision, as the proof reads it."""
    edges = problem.rows.compute_point_bounds(
        *compute_box_corners(problem.inputs, _broadcast_radii(problem))
    )
    low, high = (edge.astype(problem.rows.dtype) for edge in edges)
    low = np.where(low > edges[0], np.nextafter(low, -np.inf), low)
    high = np.where(high < edges[1], np.nextafter(high, np.inf), high)
    return Boxes(low, high, problem.point_labels.astype(np.intp))


def _broadcast_radii(problem: Problem) -> Floats:
    return np.broadcast_to(problem.radius, problem.inputs.shape)

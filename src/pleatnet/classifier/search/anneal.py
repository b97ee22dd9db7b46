"""Simulated annealing of a single-output front, minimising the size of the tail that it needs.

That size depends on the order of the labels along the score, so it has no gradient. The inputs are
a front, the points with their labels, each score's uncertainty, and a table of tail costs.

Each step perturbs up to three parameters, or moves one ReLU's hinge. It then recomputes the scores,
re-sorts the points and looks up the cheapest tail for the new order. It adds a penalty for every
collision: two adjacent points of different labels whose gap is within their uncertainty. The
Metropolis rule accepts or rejects the proposal, at a geometrically falling temperature.

The result is the lowest-cost front visited, so it never costs more than the initial one. All random
numbers are drawn before the compiled loop. A step takes time proportional to the points times the
parameters after the first layer: the first layer is updated incrementally, and the insertion sort
is abandoned after 24 moves per point.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pleatnet.classifier.tails import SEARCHED, count_quarter_peaks
from pleatnet.training.front import Front
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.jit import fastmath_kernel, internal_fastmath_kernel

# Per unit. Rotating a first-layer hinge changes a weight for every column.
_MAX_ROTATED_PARAMETERS = 17
_COLLISION_COST = 3.0  # In layers.
# A gap below this multiple of the uncertainty may need a repair, of this mean cost in layers.
_NARROW_GAP_FACTOR, _NARROW_GAP_COST = 8, 1 / 3
# Tail layers. Above this depth, an error budget rewards clustering the misclassified points.
_CLUSTERING_DEPTH = 5


class TailCosts(NamedTuple):
    """The cheapest tail's size, in layers of two neurons, indexed by cut count and by error count.

    The error count is the paired tail's: the quarter peaks that its misclassified points occupy, at
    most one each. Both arrays are shaped (points + 1,).
    """

    by_cuts: Floats
    by_errors: Floats
    has_budget: bool
    allows_wide: bool

    @classmethod
    def from_limits(cls, n_points: int, budget: float, max_width: int | None) -> TailCosts:
        """Tabulate the costs for an error `budget`, in points, and a `max_width`."""
        counts = np.arange(n_points + 1.0)
        tables = {name: np.full(n_points + 1, np.inf) for name in ("cuts", "misses")}
        for cost_model in (kind.cost_model for kind in SEARCHED if kind.cost_model):
            layers = cost_model.estimate_size(counts, budget, max_width) / 2
            np.minimum(tables[cost_model.count_kind], layers, out=tables[cost_model.count_kind])
        return cls(tables["cuts"], tables["misses"], budget > 0, max_width != 2)

    def compute_cost_scale(self, cuts: int) -> float:
        """Return the factor that scales a wide tail's cost per run to 1, the temperature's unit."""
        cuts = min(cuts, len(self.by_cuts) - 3)
        run_cost = self.by_cuts[cuts + 2] - self.by_cuts[cuts]
        return 1 / run_cost if self.allows_wide and 0 < run_cost < 1 else 1.0


class AnnealingSchedule(NamedTuple):
    """The length, temperature and step sizes of one annealing run."""

    steps: int
    temperature: tuple[float, float] = (1.0, 0.1)  # At the first and last steps, in layers.
    # Step sizes are drawn log-uniformly from this range.
    step_size_range: tuple[float, float] = (1e-3, 1e-1)
    # During the run only: the result's size uses the default cost.
    collision_cost: float = _COLLISION_COST

    @classmethod
    def from_work(cls, n_points: int, work: float, temperature: float = 0.6) -> AnnealingSchedule:
        """Return a schedule of `work` / `n_points` steps, which are shorter for more points."""
        step_scale = min(1, 20 / np.sqrt(n_points))
        return cls(int(work / n_points), (temperature, 0.1), (0.003 * step_scale, 0.3 * step_scale))


class EvaluatedFront(NamedTuple):
    """A front, its net's estimated neuron count (tail included), and its number of collisions."""

    size: float
    collisions: int
    front: Front

    @property
    def needs_tail(self) -> bool:
        return self.size >= self.front.size + 1


class _Workspace(NamedTuple):
    """The annealing loop's preallocated arrays."""

    preactivations: Floats  # Shaped (units, points).
    evaluated: Floats  # The parameters that the pre-activations were computed from.
    current: Floats  # The last accepted parameters.
    proposal: Floats
    order: Ints  # Point indices, sorted by the proposal's score.
    sorted_scores: Floats
    sorted_labels: Bools
    quarter_counts: Ints

    @classmethod
    def from_front(cls, front: Front, sums: list[Floats]) -> _Workspace:
        n_points = len(sums[0])
        return cls(
            np.ascontiguousarray(np.hstack(sums).T),
            front.parameters.copy(),
            front.parameters.copy(),
            front.parameters.copy(),
            np.empty(n_points, np.uint32),
            np.empty(n_points),
            np.empty(n_points, bool),
            np.empty((2, n_points + 1), np.int32),
        )


def anneal_front(
    front: Front,
    columns: Floats,
    label: Bools,
    uncertainty: Floats,
    tail_costs: TailCosts,
    schedule: AnnealingSchedule,
    rng: Generator,
) -> EvaluatedFront:
    """Return the lowest-cost front visited. A schedule of zero steps only evaluates `front`.

    `columns` holds the points, shaped (inputs, points). `uncertainty`, shaped (points,), bounds the
    error of each point's score.
    """
    steps, parameters, sums = (
        schedule.steps,
        front.parameters.copy(),
        front.compute_preactivations(columns.T),
    )
    log_min_step, log_max_step = np.log(schedule.step_size_range)
    step_sizes = np.exp(rng.uniform(log_min_step, log_max_step, (steps, 1)))
    order = np.argsort(sums[-1][:, 0]).astype(np.uint32)
    scale = tail_costs.compute_cost_scale(int(np.count_nonzero(np.diff(label[order]))))
    cost, collisions = _run_annealing_loop(
        front.widths,
        parameters,
        np.ascontiguousarray(columns),
        label,
        uncertainty,
        order,
        tail_costs._replace(
            by_cuts=scale * tail_costs.by_cuts, by_errors=scale * tail_costs.by_errors
        ),
        float(schedule.collision_cost),
        np.where(rng.random(steps) < 0.5, rng.integers(front.size or 1, size=steps), -1),
        rng.integers(len(parameters) - 1, size=(steps, 3)),
        step_sizes * rng.standard_normal((steps, 3)) * (rng.random((steps, 3)) < [1, 0.6, 0.4]),
        np.geomspace(*schedule.temperature, steps) * rng.exponential(size=steps),
        _Workspace.from_front(front, sums),
    )
    cost -= (schedule.collision_cost - _COLLISION_COST) * collisions
    return EvaluatedFront(
        front.size + 2 * cost / scale, collisions, Front(front.widths, parameters)
    )


@internal_fastmath_kernel
def _move_hinge(widths: Ints, parameters: Floats, unit: int, shift: float, rotation: float) -> None:
    """Shift and rotate hidden `unit`'s hinge in place, and cancel the change in the next layer.

    Only the points that the layer clips then change score, whereas a plain change moves them all.
    """
    layer, start = 1, 0
    while unit >= widths[layer]:
        start += widths[layer] * (widths[layer - 1] + 1)
        unit, layer = unit - widths[layer], layer + 1
    length, width = widths[layer - 1] + 1, widths[layer]
    other_unit = (unit + 1) % width
    if length > _MAX_ROTATED_PARAMETERS:
        rotation = 0.0
    for i in range(length):
        parameters[start + unit * length + i] += (
            rotation * parameters[start + other_unit * length + i]
        )
    parameters[start + unit * length + length - 1] += shift
    for next_unit in range(widths[layer + 1]):
        offset = start + width * length + next_unit * (width + 1)
        parameters[offset + other_unit] -= rotation * parameters[offset + unit]
        parameters[offset + width] -= shift * parameters[offset + unit]


@internal_fastmath_kernel
def _update_first_layer(
    widths: Ints, old: Floats, new: Floats, columns: Floats, preactivations: Floats
) -> None:
    """Update the first layer's `preactivations` from the `old` parameters to the `new`."""
    for unit in range(widths[1]):
        for column in range(widths[0] + 1):
            change = new[unit * (widths[0] + 1) + column] - old[unit * (widths[0] + 1) + column]
            if change and column < widths[0]:
                for k in range(preactivations.shape[1]):
                    preactivations[unit, k] += change * columns[column, k]
            elif change:
                for k in range(preactivations.shape[1]):
                    preactivations[unit, k] += change


@internal_fastmath_kernel
def _compute_later_layers(widths: Ints, parameters: Floats, preactivations: Floats) -> None:
    """Recompute the `preactivations` after the first layer. Their last row is then the score."""
    first_row, offset = 0, widths[1] * (widths[0] + 1)
    for layer in range(2, len(widths)):
        n_in = widths[layer - 1]
        for unit in range(widths[layer]):
            total, bias = preactivations[first_row + n_in + unit], parameters[offset + n_in]
            for k in range(len(total)):
                total[k] = bias
            for source in range(n_in):
                weight, row = parameters[offset + source], preactivations[first_row + source]
                for k in range(len(total)):
                    total[k] += weight * max(row[k], 0.0)
            offset += n_in + 1
        first_row += n_in


@internal_fastmath_kernel
def _sort_incrementally(
    scores: Floats, old_order: Ints, new_order: Ints, sorted_scores: Floats, moves_left: int
) -> bool:
    """Insertion-sort `scores` from the nearly sorted `old_order` into the two output arrays.

    Return False, leaving them incomplete, if that takes more than `moves_left` moves.
    """
    for i in range(len(old_order)):
        point = old_order[i]
        key, hole = scores[point], np.uint64(i)
        while hole > 0 and sorted_scores[hole - np.uint64(1)] > key:
            sorted_scores[hole], new_order[hole] = (
                sorted_scores[hole - np.uint64(1)],
                new_order[hole - np.uint64(1)],
            )
            hole -= np.uint64(1)
        sorted_scores[hole], new_order[hole] = key, point
        moves_left -= i - int(np.int64(hole))
        if moves_left < 0:
            return False
    return True


@internal_fastmath_kernel
def _compute_tail_cost(
    order: Ints,
    sorted_scores: Floats,
    label: Bools,
    uncertainty: Floats,
    tail_costs: TailCosts,
    sorted_labels: Bools,
    quarter_counts: Ints,
) -> tuple[float, int]:
    """Return the tail's depth, unrounded so that partial gains count, and the collision count."""
    n_points = len(order)
    for i in range(n_points):
        sorted_labels[i] = label[order[i]]
    cuts = collisions = narrow_gaps = 0
    for i in range(1, n_points):
        differs = sorted_labels[i] != sorted_labels[i - 1]
        gap, min_gap = sorted_scores[i] - sorted_scores[i - 1], 2 * uncertainty[order[i]]
        cuts += differs
        collisions += differs & (gap <= min_gap)
        narrow_gaps += differs & (gap <= _NARROW_GAP_FACTOR * min_gap)
    depth = tail_costs.by_cuts[cuts]
    clustering = tail_costs.has_budget and not tail_costs.allows_wide and depth > _CLUSTERING_DEPTH
    min_errors = max(cuts - 1, 0) // 2  # An error makes at most two cuts.
    if clustering or tail_costs.by_errors[min_errors] < depth:
        count_quarter_peaks(sorted_labels, quarter_counts[0], quarter_counts[1])
        quarters = n_points
        for i in range(n_points + 1):
            quarters = min(quarters, quarter_counts[0, i] + quarter_counts[1, i])
        depth_by_errors = tail_costs.by_errors[quarters]
        # With an error budget, the pleated tail rewards clustering the other errors into long runs,
        # which then misclassify new rows. Averaging in the cost by error count limits that.
        depth = min((depth + depth_by_errors) / 2 if clustering else depth, depth_by_errors)
    return depth + narrow_gaps * _NARROW_GAP_COST, collisions


@fastmath_kernel
def _run_annealing_loop(
    widths: Ints,
    best: Floats,
    columns: Floats,
    label: Bools,
    uncertainty: Floats,
    order: Ints,
    tail_costs: TailCosts,
    collision_cost: float,
    hinge_units: Ints,
    parameter_indices: Ints,
    changes: Floats,
    thresholds: Floats,
    workspace: _Workspace,
) -> tuple[float, int]:
    """Anneal from the parameters `best`, overwrite them with the best, and return its cost pair.

    The pair is (cost in layers, collisions). Step s moves the hinge of `hinge_units[s]` or, if that
    is -1, adds `changes[s]` at `parameter_indices[s]`. It is accepted if the cost rises by at most
    `thresholds[s]`. Step -1 evaluates the initial parameters.
    """
    n_points = len(label)
    (
        preactivations,
        evaluated,
        current,
        proposal,
        new_order,
        sorted_scores,
        sorted_labels,
        quarter_counts,
    ) = workspace
    current_cost, best_cost, best_collisions = np.inf, np.inf, 0
    for step in range(-1, len(thresholds)):
        _copy_array(current, proposal)
        if step >= 0 and hinge_units[step] >= 0 and len(widths) > 2:
            _move_hinge(
                widths, proposal, hinge_units[step], 4 * changes[step, 1], 4 * changes[step, 0]
            )
        elif step >= 0:
            for move in range(parameter_indices.shape[1]):
                proposal[parameter_indices[step, move]] += changes[step, move]
        _update_first_layer(widths, evaluated, proposal, columns, preactivations)
        _copy_array(proposal, evaluated)
        _compute_later_layers(widths, proposal, preactivations)
        if _sort_incrementally(
            preactivations[-1],
            order,
            new_order,
            sorted_scores,
            24 * n_points if step >= 0 else n_points * n_points,
        ):
            depth, collisions = _compute_tail_cost(
                new_order,
                sorted_scores,
                label,
                uncertainty,
                tail_costs,
                sorted_labels,
                quarter_counts,
            )
            cost = depth + collision_cost * collisions
            if step < 0 or cost <= current_cost + thresholds[step]:
                current_cost, order, new_order = cost, new_order, order
                _copy_array(proposal, current)
                if cost < best_cost:
                    best_cost, best_collisions = cost, collisions
                    _copy_array(proposal, best)
    return best_cost, best_collisions


@internal_fastmath_kernel
def _copy_array(source: Floats, target: Floats) -> None:
    """Slice assignment does the same, but takes numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]

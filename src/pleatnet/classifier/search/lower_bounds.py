"""After a fit's search: proven lower bounds on the net's size, and one-layer nets that it missed.

Below 4 neurons, depth does not help. A last layer of one unit can be removed, and a first layer of
one unit leaves two units on a line, which one layer can match. So if no single layer of 0, 2 or 3
units classifies the rows, every net needs at least 2, 3 or 4 neurons respectively.

The first bound counts the label alternations among collinear points. The exact search in
`geometry.branching` then either finds a net of 0, 2 or 3 units or returns a witness: points that no
such net classifies. Its cost is exponential in the columns, so each stage has a work budget, and
running out of it only leaves the bound lower.

A bound for the rows also holds for their boxes, and for rounded weights. With several outputs, the
difference of any two classifies that pair of classes, so each pair's bound holds for the net.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from pleatnet.classifier.problem import Options, Problem
from pleatnet.geometry.branching import WorkBudget, WorkBudgetExceededError, find_net_or_witness
from pleatnet.geometry.lines import compute_min_size, count_collinear_alternations
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats

_EXACT_SEARCH_WORK = 300_000  # For the exhaustive search at an effort of 1: under half a second.
_BASE_WORK = 25_000  # For lines, and again for planes, at any effort.
_PLANE_WORK = 8e6  # Where the net has 2 neurons, so that only a plane could be smaller.
# Where refuting 3 units, on few points in up to 3 columns, would prove the net minimal.
_THREE_UNIT_WORK, _MAX_THREE_UNIT_POINTS = 5e6, 100
# Of a larger table, a sample gives the bounds.
_MAX_SAMPLE_POINTS, _MAX_SAMPLE_ENTRIES = 20_000, 200_000
_MAX_COLUMNS = 8  # Beyond it, even two units have too many branches.
# A search that ends larger than this is unlikely to have missed a net of 4 units.
_MAX_IMPROVABLE_SIZE = 12
# By units: the usual work of one refutation on random labels, and its factor for each column.
_REFUTATION_WORK = {0: (1000, 1), 2: (3500, 1.8), 3: (1700, 9)}


@dataclass
class LowerBounds:
    """Candidate nets, and lower bounds on every net that meets the problem's error budget."""

    nets: list[Network] = field(default_factory=list)
    least_size: int = 0  # Neurons, at any depth and width.

    @property
    def least_depth(self) -> int:
        """The lower bound on the number of hidden layers at width 2."""
        return (self.least_size + 1) // 2


def prove_lower_bounds(problem: Problem, options: Options, size: float) -> LowerBounds:
    """Return the bounds that `options.effort` can prove, given a known net of `size` neurons."""
    result, n_columns, max_errors = (
        LowerBounds(),
        problem.rows.X.shape[1],
        _count_max_errors(problem),
    )
    if not size:
        return result
    sample_size = min(_MAX_SAMPLE_POINTS, _MAX_SAMPLE_ENTRIES // n_columns)
    # In a one-vs-rest model, the classes' nets share the work.
    n_classes = int(problem.rows.codes.max()) + 1
    effort = options.effort / (n_classes if n_classes > 2 and problem.n_outputs == 1 else 1)

    def try_refutation(units: int, work: WorkBudget, max_points: int | None = sample_size) -> bool:
        """Return whether some class pair has over `max_errors` disjoint witnesses against `units`.

        Any net that the exact search finds instead is appended to `result.nets`.
        """
        for points, label in _iterate_class_pairs(problem, max_points, work):
            for _ in range(max_errors + 1):
                net, witness = find_net_or_witness(points, label, units, work)
                if net and problem.n_outputs == 1 and units <= (options.max_width or units):
                    result.nets.append(Network.from_stacks(net.stacks, net.output, options.dtype))
                if witness is None or (max_errors and len(witness) == len(points)):
                    break
                points, label = np.delete(points, witness, axis=0), np.delete(label, witness)
            else:
                return True
        return False

    with suppress(WorkBudgetExceededError):
        work = WorkBudget(_BASE_WORK)
        for points, label in _iterate_class_pairs(problem, sample_size, work):
            work.charge_work(n_columns * (100 + points.size / 100))
            # Each tolerated error removes at most two alternations.
            alternations = count_collinear_alternations(points, label) - 2 * max_errors
            result.least_size = max(result.least_size, compute_min_size(alternations))

    def is_worth_searching(units: int, work: WorkBudget) -> bool:
        """Whether the search may find a net, or else has the work to finish its refutations."""
        base_work, factor = _REFUTATION_WORK[units]
        return (
            size <= _MAX_IMPROVABLE_SIZE
            or (max_errors + 1) * base_work * factor**n_columns <= work.remaining
        )

    with suppress(WorkBudgetExceededError):
        work = WorkBudget(_BASE_WORK + effort * _EXACT_SEARCH_WORK)
        plane_limits = (
            (WorkBudget(_PLANE_WORK), None) if size == 2 and not max_errors else (work, sample_size)
        )
        if (
            not result.least_size
            and is_worth_searching(0, work)
            and try_refutation(0, *plane_limits)
        ):
            result.least_size = 2
        if not effort or n_columns > _MAX_COLUMNS:
            return result
        is_small_table = (
            len(problem.point_labels) <= _MAX_THREE_UNIT_POINTS
            and n_columns <= 3
            and not max_errors
        )
        for units in (2, 3):
            if units == 3 and size == 4 and is_small_table:
                work = WorkBudget(_THREE_UNIT_WORK * effort)
            undecided = result.least_size <= units < size and not result.nets
            if undecided and is_worth_searching(units, work) and try_refutation(units, work):
                result.least_size = units + 1
        # Refuting 4 units would not bound two layers of two, so this only looks for a net.
        allows_four_units = problem.n_outputs == 1 and (options.max_width or 4) >= 4
        if (
            allows_four_units
            and not result.nets
            and result.least_size <= 4 < size <= _MAX_IMPROVABLE_SIZE
        ):
            try_refutation(4, work)
    return result


def _iterate_class_pairs(
    problem: Problem, max_points: int | None, work: WorkBudget
) -> Iterator[tuple[Floats, Bools]]:
    """Yield (points, binary labels) for each pair of classes among the first `max_points` points.

    Tied conflicts are omitted, because they may take either label.
    """
    decided = np.flatnonzero(~problem.rows.is_tied[:max_points])
    copies, label = problem.rows.representatives[decided], problem.point_labels[decided]
    for first, second in combinations(np.unique(label), 2):
        work.charge_work(len(label) / 100)
        pair = (label == first) | (label == second)
        yield problem.rows.X[copies[pair]].astype(np.float64), label[pair] == second


def _count_max_errors(problem: Problem) -> int:
    """Return how many points, other than tied conflicts, the error budget could cover at most."""
    if not problem.budget:
        return 0
    rows = problem.rows
    min_cost = np.maximum(
        2 * rows.majority_weights - np.bincount(rows.point_indices, rows.weights), 0
    )
    return int(np.sum(np.cumsum(np.sort(min_cost[~rows.is_tied])) <= problem.budget * (1 + 1e-9)))

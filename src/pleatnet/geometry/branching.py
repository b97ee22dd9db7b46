"""The exact search: can one hidden layer of `n_units` ReLUs classify these points?

Input: distinct points, their boolean labels, a unit count and a work budget.

Reduction: scale each output weight to +1 or -1 (*positive* and *negative* units), and shift the
output bias so that no output is 0. A sum of ReLUs equals the maximum, over all subsets of them, of
the sum of their inputs. So a positive point is correct exactly when, for some subset of the
positive units, the output is positive with every subset of the negative units. For a negative
point the roles are exchanged. Each choice of a subset is a set of strict linear inequalities in the
network's parameters.

Invariant: up to the order of the units, every correct network satisfies the inequalities of some
leaf of some tree. There is one tree for each number of positive units.

1. At a node, solve the inequalities chosen so far for the largest margin.
2. If the solution classifies every point, certify it and stop.
3. Otherwise branch on a misclassified point, with one child per subset that it may choose.
4. A node without a margin is a *dead end*. Once no node is open, prove each dead end infeasible in
   exact integers (`farkas`). The points in those proofs are the *witness*.

Floating point only guides the search. A refutation depends on `_list_choices`,
`_build_inequalities` and `_prove_infeasible` alone.

Cost: exponential in the worst case, with up to 2**n_units children per node, so `WorkBudget` limits
it.
"""

from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.certificate import certify
from pleatnet.geometry.coordinates import SAMPLE_SIZE, Coordinates
from pleatnet.geometry.farkas import prove_infeasible, scale_to_integers
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats

_MIN_MARGIN = 1e-7  # Least squares cannot resolve a smaller margin.
_MIN_DUAL = 1e-12  # A smaller dual variable is a rounded 0.
_LOOKAHEAD = 4  # Misclassified points that are compared before branching.

# Each inequality is identified by its point index and its subset of the units, as a bit mask.
_InequalityIds = tuple[tuple[int, int], ...]


class WorkBudgetExceededError(Exception):
    """A step costs more than the `WorkBudget` has remaining."""


@dataclass
class WorkBudget:
    """The work that a search may still do. It is counted, not timed; a unit is about 1 µs."""

    remaining: float

    def charge_work(self, amount: float) -> None:
        """Subtract `amount`, or raise WorkBudgetExceededError if less remains."""
        if amount > self.remaining:
            raise WorkBudgetExceededError
        self.remaining -= amount


class _Node(NamedTuple):
    """Inequalities ``A @ z > 0`` on the parameter vector z, and their maximum-margin solution.

    The solution is ``duals @ A``, where `duals` has one entry per inequality. Bit i of
    `symmetry_mask` is set if units i and i + 1 are interchangeable: they have the same sign, and
    every choice so far included both or neither.
    """

    inequality_ids: _InequalityIds
    branched_points: tuple[int, ...]
    symmetry_mask: int
    duals: Floats
    margin: float


def find_net_or_witness(
    X: Floats, label: Bools, n_units: int, budget: WorkBudget
) -> tuple[Network | None, list[int] | None]:
    """Search all networks of one hidden layer with at most `n_units` units.

    `X` has shape (n_points, n_columns) and `label` (n_points,). Returns ``(network, None)`` with a
    certified network; ``(None, witness)`` with the indices of points that provably no such network
    classifies; or ``(None, None)`` if floating point cannot decide. Raises WorkBudgetExceededError
    when `budget` is exhausted.
    """
    budget.charge_work(500 + min(len(X), SAMPLE_SIZE) * X.shape[1] ** 2 / 500 + X.size / 50)
    coordinates, activity = Coordinates.from_points(X), np.ones(len(X))
    trees = [
        _SearchTree(coordinates, label, n_positive, n_units, activity, budget)
        for n_positive in range(n_units + 1)
    ]
    queue = deque(trees)  # Any tree may contain a solution, so search them round-robin.
    while queue:
        tree = queue.popleft()
        if net := tree.expand_node():
            return net, None
        if tree.open_nodes:
            queue.append(tree)
        if not queue:  # Exact proofs are expensive, so defer them until no node is open.
            queue.extend(tree for tree in trees if tree.check_dead_ends())
    if any(tree.undecided for tree in trees):
        return None, None
    return None, sorted({point for tree in trees for point in tree.witness})


class _SearchTree:
    """A depth-first search of the networks whose first `n_positive` units have output weight +1.

    `activity`, of shape (n_points,), is shared by all trees. It is 1 plus the number of times that
    branching on the point gave only dead ends. Each open node is stored with its matrix A (see
    `_build_matrix`).
    """

    def __init__(
        self,
        coordinates: Coordinates,
        label: Bools,
        n_positive: int,
        n_units: int,
        activity: Floats,
        budget: WorkBudget,
    ) -> None:
        self.coordinates = coordinates
        self.label = label
        self.activity = activity
        self.budget = budget
        self.n_positive = n_positive
        self.n_units = n_units
        self.sign = np.where(label, 1, -1)
        self.readout = np.where(np.arange(n_units) < n_positive, 1, -1)
        self.get_inequalities, self.get_choices = (
            cache(self._build_inequalities),
            cache(self._list_choices),
        )
        self.target = np.append(np.zeros(max(n_units, 1) * len(coordinates.basis) + 1), 1)
        symmetry_mask = sum(1 << unit for unit in range(n_units - 1) if unit != n_positive - 1)
        root = _Node((), (), symmetry_mask, np.empty(0), 1.0)
        self.open_nodes: list[tuple[_Node, Floats]] = [(root, np.empty((0, len(self.target))))]
        self.dead_ends: list[_Node] = []
        self.witness: set[int] = set()
        self.undecided = False

    def expand_node(self) -> Network | None:
        """Branch at the deepest open node, or return its network if that is certified."""
        node, A = self.open_nodes.pop()
        z = node.duals @ A[:, :-1]
        if misclassified := self._select_misclassified(z, node):
            self._push_children(
                self._choose_branching(node, A, misclassified)
                if self.n_units
                else [self._add_and_solve(node, A, misclassified)]
            )
            return None
        net = self.coordinates.to_network(z, self.readout)
        self.budget.charge_work(1000 + self.coordinates.X.size / 20)
        if certify(net, self.coordinates.X, self.label).exact:
            return net
        self.undecided = True
        return None

    def check_dead_ends(self) -> bool:
        """Prove each dead end or retry it without one inequality. Return whether any is open."""
        while self.dead_ends:
            node = self.dead_ends.pop()
            support = tuple(
                node.inequality_ids[index] for index in np.flatnonzero(node.duals > _MIN_DUAL)
            )
            if support and self._prove_infeasible(support):
                self.witness.update(point for point, _ in support)
                continue
            # Nearly collinear points can appear infeasible. A subset may be exactly infeasible.
            last = len(node.inequality_ids) - 1 - int(np.argmax(node.duals[::-1] > _MIN_MARGIN))
            if inequality_ids := node.inequality_ids[:last] + node.inequality_ids[last + 1 :]:
                self._push_children(
                    [
                        self._add_and_solve(
                            node._replace(inequality_ids=inequality_ids),
                            self._build_matrix(inequality_ids),
                            [],
                        )
                    ]
                )
            else:
                self.undecided = True
        return bool(self.open_nodes)

    def _push_children(self, children: list[tuple[_Node, Floats]]) -> None:
        """Record each child as a dead end or as open, with the largest margin on top."""
        for node, A in sorted(children, key=lambda child: child[0].margin):
            if node.margin > _MIN_MARGIN:
                self.open_nodes.append((node, A))
            else:
                self.dead_ends.append(node)

    def _select_misclassified(self, z: Floats, node: _Node) -> list[int]:
        """Return the best misclassified points to branch on, by violation weighted with activity.

        All points are checked only if the first `SAMPLE_SIZE` are correct under the parameters `z`.
        """
        weights = z[:-1].reshape(-1, len(self.coordinates.basis))
        for point_slice in (slice(SAMPLE_SIZE), slice(None)):
            sums = self.coordinates.points[point_slice] @ weights.T
            self.budget.charge_work(60 + len(sums) * (len(z) + 10) / 1000)
            output = np.maximum(sums, 0) @ self.readout if self.n_units else sums[:, 0]
            margins = self.sign[point_slice] * (
                output + z[-1] * self.coordinates.factor[point_slice]
            )
            margins[[point for point in node.branched_points if point < len(sums)]] = np.inf
            if len(misclassified := np.flatnonzero(margins <= 1e-3 * node.margin**2)):
                break
        order = np.argsort(
            (margins[misclassified] - node.margin**2) * self.activity[misclassified], kind="stable"
        )
        return misclassified[order[: _LOOKAHEAD if self.n_units else len(z)]].tolist()

    def _choose_branching(
        self, node: _Node, A: Floats, misclassified: list[int]
    ) -> list[tuple[_Node, Floats]]:
        """Branch on the `misclassified` point that minimises the children's total margin."""
        best: list[tuple[_Node, Floats]] = []
        min_total = np.inf
        for point in misclassified:
            children, total, n_feasible = [], 0.0, 0
            for choice in self.get_choices(bool(self.label[point]), node.symmetry_mask):
                children.append(self._add_and_solve(node, A, [point], choice))
                margin = children[-1][0].margin
                total, n_feasible = total + margin, n_feasible + (margin > _MIN_MARGIN)
                if total >= min_total:
                    break
            else:
                best, min_total = children, total
                self.activity[point] += not n_feasible
                if n_feasible <= 1:
                    break
        return best

    def _add_and_solve(
        self, node: _Node, A: Floats, points: list[int], choice: int = 0
    ) -> tuple[_Node, Floats]:
        """Return `node` and `A` extended by the inequalities of `points` for the subset `choice`.

        The new margin is computed from the distance between 0 and the convex hull of the rows.
        """
        from scipy.optimize import nnls

        added = [self.get_inequalities(point, choice) for point in points]
        A = np.concatenate([A, *(rows for _, rows in added)])
        self.budget.charge_work(10 + A.size * (1 / 14 + min(A.shape) / 1200))
        try:
            duals, margin = nnls(A.T, self.target, maxiter=50 * len(A))
        except RuntimeError:  # No convergence. `check_dead_ends` will retry the node.
            duals, margin = np.zeros(len(A)), 0.0
        inequality_ids = sum((inequality_ids for inequality_ids, _ in added), node.inequality_ids)
        symmetry_mask = node.symmetry_mask & ~(choice ^ choice >> 1)
        return _Node(
            inequality_ids, (*node.branched_points, *points), symmetry_mask, duals, max(0.0, margin)
        ), A

    def _list_choices(self, is_positive: bool, symmetry_mask: int) -> list[int]:
        """Return the subsets that a point may choose, as bit masks.

        To break symmetry, no subset contains only the second of two interchangeable units.
        """
        return [
            subset
            for subset in self._list_subsets(is_positive)
            if not symmetry_mask & ~subset & subset >> 1
        ]

    def _list_subsets(self, is_positive: bool) -> range:
        """Return the bit masks of all subsets of the positive units, or of the negative units."""
        return (
            range(1 << self.n_positive)
            if is_positive
            else range(0, 1 << self.n_units, 1 << self.n_positive)
        )

    def _build_inequalities(self, point: int, choice: int) -> tuple[_InequalityIds, Floats]:
        """Return the ids and rows that combine `choice` with every subset of the opposing units."""
        inequality_ids = tuple(
            (point, choice | other) for other in self._list_subsets(not self.label[point])
        )
        return inequality_ids, self._build_matrix(inequality_ids)

    def _build_matrix(self, inequality_ids: _InequalityIds) -> Floats:
        """Return A, of shape (n_inequalities, n_parameters + 1).

        Its rows have unit norm, apart from a last column of ones that normalises the duals' sum.
        """
        self.budget.charge_work(50)
        points = [point for point, _ in inequality_ids]
        rows = self._build_coefficients(
            inequality_ids, self.coordinates.points[points], self.coordinates.factor[points]
        )
        rows /= np.hypot.reduce(rows, axis=1, keepdims=True)
        return np.column_stack([rows, np.ones(len(rows))])

    def _prove_infeasible(self, inequality_ids: _InequalityIds) -> bool:
        """Return whether the inequalities are proven infeasible on the exact input values."""
        integer_points = scale_to_integers(
            self.coordinates.X[[point for point, _ in inequality_ids]]
        )
        bits = np.abs(integer_points).max().bit_length()
        self.budget.charge_work(100 + len(inequality_ids) ** 3 * max(1, bits / 64) / 12)
        ones = np.ones(len(inequality_ids), object)
        return prove_infeasible(
            self._build_coefficients(inequality_ids, np.column_stack([integer_points, ones]), ones)
        )

    def _build_coefficients(
        self, inequality_ids: _InequalityIds, padded: NDArray, bias_coefficients: NDArray
    ) -> NDArray:
        """Return each inequality's coefficients, of shape (n_inequalities, n_parameters).

        The parameters are each unit's weights and bias (a plane's, without units), and then the
        output bias. `padded` holds each inequality's point in homogeneous coordinates.
        """
        points, subsets = np.array(inequality_ids).T
        if self.n_units:
            unit_signs = (subsets[:, None] >> np.arange(self.n_units) & 1) * self.readout
            padded = (unit_signs[:, :, None] * padded[:, None]).reshape(len(inequality_ids), -1)
        return np.column_stack([padded, bias_coefficients]) * self.sign[points, None]

"""The network of one hidden layer with the fewest units, by exact search at increasing widths."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate import certify
from pleatnet.errors import PleatnetError
from pleatnet.geometry.branching import WorkBudget, WorkBudgetExceededError, find_net_or_witness
from pleatnet.geometry.lines import compute_min_size, count_collinear_alternations
from pleatnet.geometry.paper import build_distinct_rows
from pleatnet.messages import Parameter
from pleatnet.network import Network

_BASE_WORK_BUDGET = 25e6
_MAX_UNITS = 10  # A point has up to 2**n_units branches.


def narrowest_layer(X: ArrayLike, y: ArrayLike, *, effort: float = 1.0) -> Network | None:
    """Return the network of one hidden layer that classifies every row with the fewest units.

    Both claims are proven on the exact input values: correctness by `certify`, and minimality by an
    exhaustive search whose infeasible branches are verified in integer arithmetic.

    Parameters
    ----------
    X : array of shape (rows, columns)
    y : array of shape (rows,)
        Two labels. The output is positive on the greater. Identical rows take their majority label,
        and may get either label in a tie.
    effort : float, default=1.0
        Scales the work budget, which at 1 takes about half a minute. Work is counted, not timed.

    Returns
    -------
    Network or None
        It has no hidden layer if a plane separates the labels. None means undecided: the budget was
        exhausted, or rows are too nearly collinear for floating point to find a network or a proof.

    Examples
    --------
    >>> narrowest_layer([0, 1, 2, 3, 4], [0, 1, 0, 1, 0]).size
    3
    """
    if not 0 <= effort < np.inf:
        raise PleatnetError(t"{Parameter('effort')} must be finite and at least 0, got {effort}.")
    rows = build_distinct_rows(X, y)
    is_constrained = (
        ~rows.is_tied | rows.is_tied.all()
    )  # If all are tied, all have the first label.
    points, label = rows.X[rows.representatives[is_constrained]], rows.majority[is_constrained] == 1
    n_alternations, budget = (
        count_collinear_alternations(points, label),
        WorkBudget(_BASE_WORK_BUDGET * effort),
    )
    with suppress(WorkBudgetExceededError), np.errstate(all="ignore"):
        for n_units in range(
            max(n_alternations - 1, compute_min_size(n_alternations)), _MAX_UNITS + 1
        ):
            if n_units == 1:  # One unit separates by a plane, which zero units already do.
                continue
            net, witness = find_net_or_witness(points, label, n_units, budget)
            if witness is None:
                # The rows of one point may differ by rounding, so certify every row.
                is_checked = is_constrained[rows.point_indices]
                expected = rows.majority[rows.point_indices[is_checked]]
                return net if net and certify(net, rows.X[is_checked], expected).exact else None
    return None

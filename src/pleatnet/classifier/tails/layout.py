"""The rows sorted along a score, as intervals that include the score's rounding error."""

from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.sorting import sort_with_order


class Layout(NamedTuple):
    """Disjoint score intervals in ascending order. All four arrays have shape (n_intervals,).

    `low` and `high` are the interval's ends and `label` is its target label. `weight` is the
    additional error weight that the opposite label would incur there.
    """

    low: Floats
    high: Floats
    label: Bools
    weight: Floats

    def widen_intervals(self, clearance: Floats | float) -> Layout:
        """Return a copy widened by `clearance` on both sides, but by less than half of any gap."""
        limit = 0.45 * np.concatenate([[np.inf], self.low[1:] - self.high[:-1], [np.inf]])
        low, high = (
            self.low - np.minimum(clearance, limit[:-1]),
            self.high + np.minimum(clearance, limit[1:]),
        )
        return self._replace(low=low, high=high)

    def merge_runs(self) -> Layout:
        """Return the layout with one interval per run of equal labels, and their weights summed."""
        starts = find_run_starts(self.label)
        ends = np.append(starts[1:], len(self.label)) - 1
        weight = np.add.reduceat(self.weight, starts)
        return Layout(self.low[starts], self.high[ends], self.label[starts], weight)

    def expand_to_intervals(self, per_run: Bools) -> Bools:
        """Expand `per_run`, of shape (n_runs,), to shape (n_intervals,)."""
        return np.repeat(per_run, np.diff(find_run_starts(self.label), append=len(self.label)))


def find_run_starts(label: Bools) -> Ints:
    """Return the index at which each run of equal values in `label` starts, beginning with 0."""
    return np.flatnonzero(np.append(True, label[1:] != label[:-1]))


def sort_along_score(
    low: Floats, high: Floats, label: Bools, weight: Floats
) -> tuple[Layout, Ints]:
    """Sort rows by their score bounds `low` and `high`, and merge the rows that overlap.

    All arguments have shape (n_rows,). Returns the layout and each row's interval index. A merged
    interval takes the label with the greater total `weight`.
    """
    low, order = sort_with_order(low)
    high, signed_weight = high.take(order), np.where(label, weight, -weight).take(order)
    interval_index = np.empty(len(order), np.int64)
    if (low[1:] > high[:-1]).all():
        interval_index[order] = np.arange(len(order))
        return Layout(low, high, label.take(order), np.abs(signed_weight)), interval_index
    high = np.maximum.accumulate(high)
    is_start = np.append(True, low[1:] > high[:-1])
    starts = np.flatnonzero(is_start)
    votes = np.add.reduceat(signed_weight, starts)
    # The second term breaks ties by row count, so unopposed zero-weight rows keep their label.
    merged_label = votes + 1e-12 * np.add.reduceat(np.where(label[order], 1.0, -1.0), starts) > 0
    interval_index[order] = np.cumsum(is_start) - 1
    ends = np.append(starts[1:], len(order)) - 1
    return Layout(low[starts], high[ends], merged_label, np.abs(votes)), interval_index

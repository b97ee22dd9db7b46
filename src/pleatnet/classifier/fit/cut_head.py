"""A binary head whose label flips at cuts along its score."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from pleatnet.certificate import compute_enclosure, find_unproven_by_cuts, prove_cuts_on_ranges
from pleatnet.classifier.fit import tradeoff
from pleatnet.classifier.fit.head import Head, Lookup, RunPositions
from pleatnet.classifier.tails import KINDS, Steps
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.sorting import count_cuts_below


@dataclass(frozen=True)
class CutLookup(Lookup):
    """Predicts 0 or 1 from the parity of the number of cuts below the row's score."""

    lookup_kind = "cuts"

    score: Network
    cuts: Floats  # Ascending scores at which the label flips.
    first_positive: bool  # The label below the first cut.
    ranges: Ints | None = None

    def predict(self, X: Floats, outputs: Floats | None = None) -> Ints:
        scores = self.score.forward(X) if outputs is None else outputs
        return ((count_cuts_below(self.cuts, scores) & 1) != self.first_positive).view(np.int8)

    def compute_margins(self, outputs: Floats) -> Floats:
        return outputs[:, None]

    def find_unproven_rows(self, X: Floats, radius: Floats | float, expected: Bools | Ints) -> Ints:
        find_unproven = partial(self.find_unproven_in_bounds, expected=expected)
        with np.errstate(all="ignore"):
            run = count_cuts_below(self.cuts, self.score.forward(X))
        edges = np.pad(self.cuts, 1, constant_values=(-np.inf, np.inf))
        run_bounds = edges[run], edges[run + 1]
        return find_unproven(
            *compute_enclosure(self.score, X, radius, find_unproven, target_bounds=run_bounds)
        )

    def find_unproven_in_bounds(self, low: Floats, high: Floats, expected: Bools | Ints) -> Ints:
        """Return the indices of rows whose label is not `expected` on all scores in [low, high].

        All three arrays have shape (rows,).
        """
        return find_unproven_by_cuts(low, high, self.cuts, self.first_positive, expected > 0)

    def agrees_in_range(self, network: Network) -> bool:
        if self.ranges is None:
            return True
        return prove_cuts_on_ranges(
            network, self.score, self.cuts, self.first_positive, self.ranges
        )


@dataclass(frozen=True, kw_only=True)
class CutHead(Head, CutLookup):
    """A certified binary net, with the score and cuts that it was built from."""

    tail: str  # "none", or a key of `tails.KINDS`.
    steps: Steps  # The role of each layer of the tail.
    alternations: int = field()  # Required. Counted after the given-up rows are relabelled.
    run_weights: Floats  # Shape (runs,): the error weight that giving up each run would add.
    min_errors: float  # The error weight that no tail on this score avoids.

    @property
    def score_cuts(self) -> Floats:
        return self.cuts

    @property
    def tail_summary(self) -> str:
        return KINDS[self.tail].summary if self.steps.kinds else "One cut does the rest."

    def locate_in_runs(self, X: Floats, outputs: Floats, predictions: Ints) -> RunPositions:
        return RunPositions(predictions != self.trend.is_positive(outputs), outputs, self.cuts)

    @cached_property
    def size_curve(self) -> tuple[Ints, Ints | Floats]:
        """The descending sizes that a tolerance could reach on this score, and their errors."""
        tail_size = self.network.size - self.score.size
        added_errors = max(self.errors - self.min_errors, 0)
        sizes, errors = tradeoff.estimate_tail_sizes(
            self.run_weights, self.tail, self.network, tail_size, added_errors
        )
        return tradeoff.compute_pareto_frontier(sizes + self.score.size, errors + self.min_errors)

    @cached_property
    def curve(self) -> tradeoff.Curve:
        """Depth against training errors: the best width-2 tails on this score, and this net."""
        if self.network.size - self.score.size == 2 * len(self.steps.kinds):
            sizes, errors = self.size_curve
            return tradeoff.Curve((sizes - self.score.size) // 2 + self.score.depth, errors)
        depths, errors = tradeoff.compute_depth_curve(self.run_weights)
        return tradeoff.compute_pareto_frontier(
            np.append(depths + self.score.depth, self.network.depth),
            np.append(errors + self.min_errors, self.errors),
        )

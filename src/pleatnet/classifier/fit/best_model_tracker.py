"""Tracking the lowest-cost proven head among the scores that a search submits."""

from dataclasses import dataclass, field

import numpy as np

from pleatnet.classifier.fit.build import build_head
from pleatnet.classifier.fit.failure_diagnosis import diagnose_failure
from pleatnet.classifier.fit.head import Head
from pleatnet.classifier.fit.recipe import Recipe
from pleatnet.classifier.fit.repairs import Proposal, Score, estimate_size_with_slots
from pleatnet.classifier.packing import PackedNet
from pleatnet.classifier.problem import Problem
from pleatnet.classifier.search import Verdict
from pleatnet.errors import PrecisionError
from pleatnet.network import Network

_MAX_EFFORT_SUBMISSIONS = 3  # Scores that are repaired at maximum effort while there is no head.


@dataclass
class BestModelTracker:
    """The lowest-cost proven head so far for one problem.

    Cost is the number of neurons times `Recipe.get_neuron_cost`, unless the search for bytes
    supplies it. A slow proposal is deferred until `finish_search`; meanwhile its expected cost is
    the limit that later proposals must beat.
    """

    problem: Problem
    recipe: Recipe
    best_head: Head | None = None
    log_odds: float = 0.0  # Of the best head's score: see `Score`.
    cost: float = np.inf  # Of the best head.
    deferred: list[tuple[float, Proposal]] = field(default_factory=list)  # By descending cost.
    unproven_scores: list[Network] = field(default_factory=list)  # Submitted before any head.
    failure: PrecisionError | None = None  # The one that names the fewest rows.
    n_bytes: int | None = None  # Of the last packed front.

    @property
    def size(self) -> float:
        """The neurons of the best head, or those expected of a cheaper deferred proposal."""
        if self._cost_limit < self.cost:
            return self.deferred[-1][1].size
        return self.best_head.network.size if self.best_head else np.inf

    @property
    def _cost_limit(self) -> float:
        return min(self.cost, self.deferred[-1][0]) if self.deferred else self.cost

    def submit_score(self, score: Network, validated: bool = False) -> Verdict:
        """Apply the recipe's repairs to `score`, and keep the resulting head if it costs the least.

        A `validated` score is a log-odds that has been checked on held-out rows.
        """
        if score.width > (self.recipe.options.max_width or np.inf):
            return Verdict.UNPROVEN
        verdict, neuron_cost = Verdict.UNPROVEN, self.recipe.get_neuron_cost(score)
        use_max_effort = (
            self.best_head is None and len(self.unproven_scores) < _MAX_EFFORT_SUBMISSIONS
        )
        submitted = Score(score, float(validated), use_max_effort=use_max_effort)
        for repair in (*self.recipe.repairs, *self.recipe.fallback_repairs):
            if repair in self.recipe.fallback_repairs and verdict is not Verdict.UNPROVEN:
                break
            if proposal := repair(submitted, self.problem, self.recipe.options):
                verdict = max(
                    verdict, self._evaluate_proposal(proposal.size * neuron_cost, proposal)
                )
        if self.best_head is None:
            self.unproven_scores.append(score)
        return verdict

    def submit_packed(self, packed: PackedNet, cost: float) -> Verdict:
        """Submit an integer front with its slots, at the `cost` that the byte search assigns."""
        size = estimate_size_with_slots(packed.front, len(packed.keys))
        self.n_bytes, score = packed.n_bytes, Score(packed.front, is_integer=True, packed=packed)
        return self._evaluate_proposal(cost, Proposal(size, [score], is_slow=True))

    def finish_search(self) -> Head:
        """Build deferred proposals, cheapest first, until one is proven, and return the best head.

        Raises the error from `diagnose_failure` if there is no head.
        """
        deferred, self.deferred = self.deferred, []
        for cost, proposal in reversed(deferred):
            if (
                self._evaluate_proposal(cost, proposal._replace(is_slow=False))
                is not Verdict.UNPROVEN
            ):
                break
        if self.best_head is None:
            raise diagnose_failure(self.unproven_scores, self.failure, self.problem, self.recipe)
        return self.best_head

    def _evaluate_proposal(self, cost: float, proposal: Proposal) -> Verdict:
        """Reject, defer or build a proposal whose expected cost is `cost`."""
        if cost >= self._cost_limit:
            return Verdict.LARGER
        if proposal.is_slow:
            self.deferred.append((cost, proposal))
            return Verdict.ACCEPTED
        scores = iter(proposal.scores)
        while True:
            try:  # Generating a score can raise too.
                if (score := next(scores, None)) is None:
                    return Verdict.UNPROVEN
                neuron_cost = self.recipe.get_neuron_cost(score.network)
                head = build_head(score, self.problem, self.recipe, self._cost_limit / neuron_cost)
            except PrecisionError as error:
                # The failure with the fewest rows identifies the cause most precisely.
                if self.failure is None or len(error.rows) < len(self.failure.rows):
                    self.failure = error.with_traceback(None)
                continue
            if head is None:
                return Verdict.LARGER if self._cost_limit < np.inf else Verdict.UNPROVEN
            self.best_head, self.cost, self.log_odds = (
                head,
                head.network.size * neuron_cost,
                score.log_odds,
            )
            return Verdict.ACCEPTED

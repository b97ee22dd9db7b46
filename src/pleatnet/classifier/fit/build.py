"""Building a proven head from a score. Every fitted net passes through `build_head`.

For a tail along the score:

1. Bound the score on each row's box.
2. Sort the points by those bounds, and spend the tolerance (`layout`).
3. Build tails in order of size, and prove each (`proof`). A tail whose proof fails is rebuilt with
   the failed intervals as a hint.

For a keyed tail, the candidates for the misclassified points are proven in turn.
Either way, a head is returned only if it is proven on all rows but the forced errors and those that
the tolerance covers. Each attempted tail costs one proof over all rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pleatnet.certificate import compute_enclosure
from pleatnet.classifier.fit.cut_head import CutHead, CutLookup
from pleatnet.classifier.fit.front_errors import compute_score_bounds, count_alternations
from pleatnet.classifier.fit.head import Head
from pleatnet.classifier.fit.layout import Placement, build_placement
from pleatnet.classifier.fit.proof import Proof, prove_head
from pleatnet.classifier.fit.recipe import Recipe
from pleatnet.classifier.fit.repairs import Score
from pleatnet.classifier.fit.slot_head import SlotHead, SlotLookup
from pleatnet.classifier.fit.trend import Trend, fit_trend
from pleatnet.classifier.problem import Problem
from pleatnet.classifier.tails import (
    HINGED_PLEAT,
    KeyedNet,
    Slots,
    Tail,
    TailKind,
    TailSpec,
    generate_integer_keyed_nets,
    generate_keyed_nets,
)
from pleatnet.errors import PrecisionError
from pleatnet.utils.arrays import Floats, Ints

Bounds = tuple[Floats, Floats]  # Lower and upper bounds of a score on each row's box: (rows,).

# Multiples of each bound's width. Wider bounds merge the closest points, and if the tolerance
# allows, one of each merged pair is given up.
_PADDINGS = (0, 4, 32, 256)


def build_head(score: Score, problem: Problem, recipe: Recipe, size_limit: float) -> Head | None:
    """Return the smallest proven head on `score`, or None if none is smaller than `size_limit`.

    `size_limit` is in neurons. Raises PrecisionError if no tail on this score can be proven.
    """
    if recipe.shares_front or score.needs_slot is not None:
        return _build_slot_head(score, problem, recipe, size_limit)
    bounds = compute_score_bounds(score.network, problem)
    low, high, remaining_problem = _shrink_given_up_boxes(score, bounds, problem)
    if (overflowing := np.flatnonzero(np.isnan(low)[problem.rows.point_indices])).size:
        raise PrecisionError(overflowing, f"are too large for {problem.rows.dtype}; rescale them.")
    for padding in _PADDINGS if remaining_problem.budget else _PADDINGS[:1]:
        extra = padding * (high - low) if padding else 0.0
        try:
            placement = build_placement(score, low - extra, high + extra, remaining_problem, recipe)
            return _build_cut_head(score, bounds, placement, problem, recipe, size_limit)
        except PrecisionError as error:
            failure = error
    raise failure


def _build_slot_head(
    score: Score, problem: Problem, recipe: Recipe, size_limit: float
) -> SlotHead | None:
    """Add a keyed tail for the points that the front misclassifies. Otherwise as `build_head`."""
    front, rows = score.network, problem.rows
    corrections = score.packed.corrections if score.packed else None
    failed_rows = rows.representatives
    for network, slots in _generate_keyed_nets(score, problem, recipe):
        if network.size >= size_limit:
            return None
        lookup = SlotLookup(front, slots, recipe.options.ranges, corrections)
        proof = prove_head(network, lookup, problem)
        if len(proof.undecided) or not _is_within_budget(proof, problem):
            failed_rows = np.union1d(proof.undecided, proof.certificate.given_up).astype(int)
        elif proof.agrees_in_range:
            return SlotHead(
                front,
                slots,
                lookup.ranges,
                corrections,
                network=network,
                trend=Trend(np.zeros(1), False, 1.0),
                errors=float(rows.weights[proof.not_proven_correct].sum()),
                certificate=proof.certificate,
                alternations=count_alternations(front, problem) if front.n_outputs == 1 else None,
            )
    raise recipe.build_precision_error(failed_rows)


def _generate_keyed_nets(score: Score, problem: Problem, recipe: Recipe) -> Iterator[KeyedNet]:
    """Yield candidate nets with their slots: prepacked ones, the front alone, or searched keys."""
    front, rows, options = score.network, problem.rows, recipe.options
    if (packed := score.packed) and packed.key and len(packed.keys):
        keys = packed.keys.astype(np.float64)
        slots = Slots(packed.key, keys, keys, packed.labels)
        yield from generate_integer_keyed_nets(front, slots, packed.ranges)
        return
    if score.needs_slot is None or score.given_up is None:
        yield KeyedNet(front, None)
        return
    # Sort by point, so that the row order cannot change the key.
    order = np.argsort(rows.point_indices, kind="stable")
    if problem.cast_points:  # A point that the cast merges with a heavier one takes its label.
        order = order[~problem.cast_points.is_outvoted[rows.point_indices[order]]]
    X, point = rows.inputs[order], rows.point_indices[order]
    labels = np.where(score.given_up[point], front.answers(X), problem.point_labels[point])
    try:
        yield from generate_keyed_nets(
            front, X, labels, score.needs_slot[point], options.seed, options.max_width
        )
    except PrecisionError as error:
        raise recipe.build_precision_error(np.sort(order[error.rows])) from None


def _is_within_budget(proof: Proof, problem: Problem) -> bool:
    """Return whether `problem.budget` covers the weight of the points that `proof` gives up."""
    given_up = np.unique(problem.rows.point_indices[proof.certificate.given_up])
    return not len(given_up) or bool(0 < problem.budget >= problem.point_weights[given_up].sum())


def _shrink_given_up_boxes(
    score: Score, bounds: Bounds, problem: Problem
) -> tuple[Floats, Floats, Problem]:
    """Return the score's lower and upper bounds for each point, and the problem's remaining budget.

    A given-up box shrinks to its row, because across a cut it would merge the adjacent runs.
    """
    rows, (low, high) = problem.rows, bounds
    if score.given_up is not None and (shrunk := score.given_up[rows.point_indices]).any():
        low, high = low.copy(), high.copy()
        low[shrunk], high[shrunk] = compute_enclosure(score.network, problem.inputs[shrunk])
        # The layout charges misclassified points to the budget, so charge only the others.
        charged = score.given_up & (score.network.answers(rows.points) == problem.point_labels)
        problem = replace(problem, budget=problem.budget - problem.point_weights[charged].sum())
    return *rows.compute_point_bounds(low, high), problem


def _build_cut_head(
    score: Score,
    bounds: Bounds,
    placement: Placement,
    problem: Problem,
    recipe: Recipe,
    size_limit: float,
) -> CutHead | None:
    """Return the head with the smallest tail that is proven, or None if it reaches `size_limit`.

    Raises PrecisionError if the fallback kind of tail, `recipe.tails[0]`, failed its proof.
    """
    net, spec, rows = score.network, placement.spec, problem.rows
    allowed_errors = spec.layout.label[placement.row_intervals] != problem.row_labels
    if score.given_up is not None:
        allowed_errors |= score.given_up[rows.point_indices]
    kinds = (HINGED_PLEAT,) if score.is_integer and net.precision == "float32" else recipe.tails
    failures: list[list[Ints]] = [[] for _ in kinds]
    for kind_index, tail in _generate_tails_by_size(spec, kinds, failures, size_limit - net.size):
        network, cuts = tail.append_to(net), tail.cuts.astype(net.precision).astype(np.float64)
        lookup = CutLookup(net, cuts, tail.first_positive, recipe.options.ranges)
        proof = prove_head(
            network, lookup, problem, lookup.find_unproven_in_bounds(*bounds, problem.row_labels)
        )
        failed = np.append(
            proof.undecided, np.flatnonzero(proof.not_proven_correct & ~allowed_errors)
        )
        if len(failed) or not proof.agrees_in_range:
            failures[kind_index].append(np.unique(placement.row_intervals[failed]))
            continue
        if score.given_up is not None and not _is_within_budget(proof, problem):
            return None
        trend_labels = spec.trend_label if tail.trend_label is None else tail.trend_label
        return CutHead(
            **vars(lookup),
            network=network,
            trend=fit_trend(placement.original, trend_labels[placement.occupied_intervals], cuts),
            tail=kinds[kind_index].name if tail.size else "none",
            steps=tail.steps,
            alternations=int(
                np.count_nonzero(np.diff(spec.layout.label[placement.occupied_intervals]))
            ),
            run_weights=placement.original.merge_runs().weight,
            min_errors=problem.forced_weight + placement.merge_errors,
            errors=float(rows.weights[proof.not_proven_correct].sum()),
            certificate=proof.certificate,
        )
    if failures[0]:
        failed_intervals = failures[0][-1]
        raise recipe.build_precision_error(
            placement.find_conflicting_rows(failed_intervals)
            if len(failed_intervals)
            else rows.representatives
        )
    return None


def _generate_tails_by_size(
    spec: TailSpec, kinds: tuple[TailKind, ...], failures: list[list[Ints]], size_limit: float
) -> Iterator[tuple[int, Tail]]:
    """Yield (index in `kinds`, tail) by ascending size, below `size_limit`. Tails are built lazily.

    After a failed proof, the caller appends the failed intervals to that kind's `failures`, and the
    kind is rebuilt with them.
    """
    queue: list[tuple[float, int, Tail | None]] = [
        (kind.estimate_size(spec), kind_index, None) for kind_index, kind in enumerate(kinds)
    ]
    while queue := sorted(entry for entry in queue if entry[0] < size_limit):
        size, kind_index, tail = queue.pop(0)
        if tail:
            yield kind_index, tail
            queue.append((size, kind_index, None))
        elif tail := kinds[kind_index].build_tail(spec, tuple(failures[kind_index])):
            queue.append((tail.size, kind_index, tail))

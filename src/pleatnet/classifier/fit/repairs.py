"""Repairs: functions that turn a submitted score into candidate scores to build a head on.

Each takes (score, problem, options) and returns a `Proposal`, or None if it does not apply.
`Recipe` selects the repairs of a fit.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pleatnet.classifier.fit.front_errors import FrontErrors, add_bumps, count_alternations
from pleatnet.classifier.packing import PackedNet, pack_front
from pleatnet.classifier.problem import Options, Problem
from pleatnet.classifier.search import (
    build_float32_limits,
    build_int32_limits,
    compress_longer_end,
    generate_integer_scores,
    round_front,
)
from pleatnet.classifier.tails import estimate_keyed_size
from pleatnet.errors import PrecisionError
from pleatnet.geometry import fold
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats

_OUTLIER_RATIO = 1e3  # An outlier's distance over the spread of all other scores.
_MAX_IMMEDIATE_BUMPS = 400  # A proposal for more points is deferred until the search ends.
_MAX_IMMEDIATE_PROOF_WORK = 3e6  # Weights times boxes.
_NEURONS_PER_BUMP = 3  # The average for each misclassified point.
_RESCALE_SAMPLE_SIZE = 4096  # Points.


class Score(NamedTuple):
    """A net without its tail, and the metadata needed to build one. Masks have shape (points,)."""

    network: Network
    log_odds: float = 0.0  # Log-odds per unit of score, if validated on held-out rows; else 0.
    is_integer: bool = False  # Whether its weights are integers.
    use_max_effort: bool = False  # Set while the fit has no head yet.
    given_up: Bools | None = None  # The points that the tolerance covers.
    needs_slot: Bools | None = None  # None for a tail along the score.
    packed: PackedNet | None = None  # The slots, if they are already chosen.


class Proposal(NamedTuple):
    """The candidate scores from one repair. The first that can be proven is used."""

    size: float  # Expected neurons. The proposal is skipped if that size cannot be the best.
    scores: Iterable[Score]  # Generated lazily.
    is_slow: bool = False  # Whether to defer it until the search ends, as a better one may come.


Repair = Callable[[Score, Problem, Options], Proposal | None]


def propose_unchanged(score: Score, problem: Problem, options: Options) -> Proposal:
    """Take the score as it is."""
    return Proposal(score.network.size, [score])


def propose_outlier_fold(score: Score, problem: Problem, options: Options) -> Proposal | None:
    """Add a fold that maps a single extreme outlier to the median score of its own label.

    It applies if the outlier's label differs from that of its nearest point. Such an outlier would
    use up the precision that a paired tail needs for the other points.
    """
    net, label = score.network, problem.point_labels
    values = net.forward(problem.rows.X)[problem.rows.representatives].astype(np.float64)
    if len(values) < 16 or not np.isfinite(values).all():
        return None
    min_index, max_index = values.argmin(), values.argmax()
    others = np.delete(np.arange(len(values)), [min_index, max_index])
    inner = values[others]
    ends = np.array([min_index, others[inner.argmin()], others[inner.argmax()], max_index])
    spread = values[ends[2]] - values[ends[1]]
    for outlier, edge in (ends[:2], ends[:1:-1]):
        distance = values[outlier] - values[edge]
        if not abs(distance) > _OUTLIER_RATIO * spread > 0 or label[edge] == label[outlier]:
            continue
        if len(same_label_values := values[label == label[outlier]]) > 2:
            fold_position = values[edge] + np.sign(distance) * spread / 8
            scale = (np.quantile(same_label_values, 0.5, method="nearest") - fold_position) / (
                values[outlier] - fold_position
            )
            layers = [*net.layers, fold(fold_position - net.output[1], net.output[0])]
            readout = [scale, -1] if distance > 0 else [1, -scale]
            folded = Network(layers, (readout, fold_position), net.precision)
            return Proposal(folded.size, [score._replace(network=folded)])
    return None


def propose_integer_weights(score: Score, problem: Problem, options: Options) -> Proposal:
    """Round the weights at increasing resolution, so that the score of an integer row is exact."""
    net, label = score.network, problem.point_labels
    points = np.asfortranarray(problem.rows.points)

    def generate_scores() -> Iterator[Score]:
        # A user's projection is rounded, but not randomly perturbed.
        rng = np.random.default_rng(options.seed) if options.projection is None else None
        ranges = options.ranges
        limits = (
            build_float32_limits(points, label) if ranges is None else build_int32_limits(ranges)
        )
        compressed = (
            compress_longer_end(net, points)
            if score.use_max_effort and options.searches_score
            else None
        )
        for start in filter(None, [net, compressed]):
            for integer_score in generate_integer_scores(
                start, points, label, limits, rng, score.use_max_effort
            ):
                yield Score(
                    integer_score, _rescale_log_odds(score, integer_score, points), is_integer=True
                )

    # For n runs of exceptions, a tail of width 2 needs n neurons, and a wide one 2 sqrt(n).
    run_count = max(0, count_alternations(net, problem) // 2 - problem.budget)
    tail_size = run_count if options.max_width == 2 else min(run_count, 2 * run_count**0.5)
    return Proposal(net.size + tail_size, generate_scores())


def propose_slots(score: Score, problem: Problem, options: Options) -> Proposal | None:
    """Spend the tolerance on the points that the front misclassifies, and give the rest slots."""
    # A slot is too narrow for a box, and `propose_bumps` covers a front that needs no slot.
    if (max_width := options.max_width) == 2 or problem.full_radius is not None:
        return None
    if (
        front_errors := FrontErrors.from_front(score.network, problem, shift=not score.log_odds)
    ) is None:
        return None
    score = score._replace(
        network=front_errors.front,
        given_up=front_errors.given_up,
        needs_slot=front_errors.misclassified,
    )

    def generate_scores() -> Iterator[Score]:
        yield score
        if (
            front_errors.misclassified.any() and not max_width
        ):  # If no key separates them, bumps may.
            with suppress(PrecisionError):  # The key's error is more informative.
                net = add_bumps(front_errors, problem, local=True)
                yield score._replace(
                    network=net, needs_slot=np.zeros_like(front_errors.misclassified)
                )

    size = estimate_size_with_slots(
        front_errors.front, int(front_errors.misclassified.sum()), max_width
    )
    return Proposal(size, generate_scores(), is_slow=True) if size < np.inf else None


def estimate_size_with_slots(
    front: Network, slot_count: int, max_width: int | None = None
) -> float:
    """Return the expected neurons of `front` plus a keyed tail with `slot_count` slots."""
    shape = front.widths.tolist(), front.n_inputs, front.n_outputs
    return front.size + estimate_keyed_size(slot_count, *shape, front.precision, max_width)


def propose_integer_slots(score: Score, problem: Problem, options: Options) -> Proposal | None:
    """As `propose_slots`, for the front rounded to integers. Each slot is a single integer key."""
    points, ranges = problem.rows.points, options.ranges
    assert ranges is not None
    front = round_front(score.network, points, ranges)
    if (proposal := propose_slots(Score(front), problem, options)) is None:
        return None

    def generate_scores() -> Iterator[Score]:
        packed = pack_front(
            front, points, problem.point_labels, ranges, problem.point_weights, problem.budget
        )
        yield Score(front, _rescale_log_odds(score, front, points), is_integer=True, packed=packed)

    return proposal._replace(scores=generate_scores())


def _rescale_log_odds(score: Score, integer_score: Network, points: Floats) -> float:
    """Return the log-odds per unit of `integer_score`, a rounded multiple of `score`, or 0."""
    if not score.log_odds:
        return 0.0
    outputs = (net.forward(points[:_RESCALE_SAMPLE_SIZE]) for net in (score.network, integer_score))
    before, after = (np.median(np.ptp(z, axis=1) if z.ndim > 1 else np.abs(z)) for z in outputs)
    return float(score.log_odds * before / after) if after else 0.0


def propose_bumps(score: Score, problem: Problem, options: Options) -> Proposal | None:
    """Spend the tolerance on the boxes that the score misclassifies, and give the rest bumps."""
    front_errors = FrontErrors.from_front(score.network, problem, shift=not score.log_odds)
    if front_errors is None:
        return None
    error_count = int(np.count_nonzero(front_errors.misclassified))
    max_width = (options.max_width or np.inf) if options.searches_score else 0
    if error_count and max_width - max(score.network.width, 2) <= np.sqrt(error_count):
        return None
    if not error_count and not front_errors.given_up.any():
        # The size of a score without errors is known, so an expensive proof of it can be deferred.
        weight_count = sum(weights.size for weights, _ in score.network.stacks)
        is_slow = weight_count * len(problem.inputs) > _MAX_IMMEDIATE_PROOF_WORK
        if is_slow or score.network.n_outputs > 1:
            return Proposal(score.network.size, [score], is_slow)
        return None  # `propose_unchanged` follows.

    def generate_scores() -> Iterator[Score]:
        net = add_bumps(front_errors, problem, local=bool(score.log_odds))
        if not error_count or net.width <= max_width:
            yield score._replace(network=net, given_up=front_errors.given_up)

    is_slow = error_count > _MAX_IMMEDIATE_BUMPS
    # For few points the estimate is optimistic: trying is cheap, and one bump may cover several.
    size = 2 + error_count * (_NEURONS_PER_BUMP if is_slow else 1) if error_count else 0
    return Proposal(score.network.size + size, generate_scores(), is_slow)

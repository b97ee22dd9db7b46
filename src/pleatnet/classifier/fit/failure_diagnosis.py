"""Building the error for a fit that found no net: its cause and its remedy."""

from dataclasses import replace

import numpy as np

from pleatnet.certificate import compute_enclosure
from pleatnet.classifier.fit.build import build_head
from pleatnet.classifier.fit.recipe import Recipe
from pleatnet.classifier.fit.repairs import Score
from pleatnet.classifier.problem import Options, Problem, compute_box_radii
from pleatnet.errors import PleatnetError, PrecisionError, RadiusError
from pleatnet.messages import Parameter, Text
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats

_BISECTIONS = 7


def diagnose_failure(
    scores: list[Network], failure: PrecisionError | None, problem: Problem, recipe: Recipe
) -> PleatnetError:
    """Return a RadiusError if a score is proven at a smaller radius, else a PrecisionError."""
    options, full_radius = recipe.options, problem.full_radius
    is_limited = (
        options.max_width or not options.searches_score
    )  # Otherwise bumps reach any radius.
    if (
        full_radius is not None
        and is_limited
        and (fraction := _find_proven_fraction(scores, full_radius, problem, recipe))
    ):
        return RadiusError(_format_radius_remedy(fraction, full_radius, options), fraction)
    return failure or recipe.build_precision_error(np.arange(len(problem.row_labels)))


def _find_proven_fraction(
    scores: list[Network], full_radius: Floats, problem: Problem, recipe: Recipe
) -> float:
    """Bisect for the largest fraction of the radius at which the best score is proven, or 0."""
    fractions = [_estimate_fraction(score, problem) for score in scores]
    if not max(fractions, default=0) > 0:
        return 0.0
    fraction, score = max(fractions), Score(scores[int(np.argmax(fractions))])
    # The estimate is relative to the narrowed boxes, and a smaller radius narrows them less.
    box_fractions = (problem.radius / np.where(full_radius > 0, full_radius, 1)).max(axis=1)
    lower = float(fraction * box_fractions[box_fractions > 0].min(initial=1) / 1000)
    proven, upper = 0.0, 1.5 * fraction
    for _ in range(_BISECTIONS):
        candidate = float(f"{min(np.sqrt(lower) * np.sqrt(upper), 0.99):.1e}")
        radii = compute_box_radii(problem.rows, candidate * full_radius, problem.rows.dtype)
        try:
            build_head(score, replace(problem, radius=radii), recipe, np.inf)
            proven = lower = candidate
        except PrecisionError:
            upper = candidate
    return proven


def _estimate_fraction(score: Network, problem: Problem) -> float:
    """Estimate the fraction of the radius at which the labels' score bounds are disjoint."""
    low, high = problem.rows.compute_point_bounds(
        *compute_enclosure(score, problem.inputs, problem.radius)
    )
    order = np.argsort(low + high)
    middle, half = (low + high)[order], (high - low)[order]
    fractions = np.diff(middle) / (half[1:] + half[:-1])
    return float(np.nan_to_num(fractions[np.diff(problem.point_labels[order])]).min(initial=1))


def _format_radius_remedy(fraction: float, full_radius: Floats, options: Options) -> Text:
    any_width = Parameter("max_width", None)
    if options.searches_score:
        limit, remedy = t"at {Parameter('max_width', options.max_width)}", t"Pass {any_width}"
    elif options.projection is not None:
        limit = t"along this projection"
        remedy = t"Drop {Parameter('projection')} and pass {any_width}"
    else:
        limit = t"by the paper's method"
        remedy = t"Pass {Parameter('method', 'pleat')} and {any_width}"
    size = f"{fraction:.2g} times the radius"
    if len(values := np.unique(full_radius[full_radius > 0])) == 1:
        size = f"a radius of {fraction * values[0]:.2g}, not {values[0]:.3g}"
    return (
        t"The best net found {limit} is proven only for {size}. {remedy}, which reaches any "
        t"radius; or lower {Parameter('radius')}, or set {Parameter('tolerance')}."
    )

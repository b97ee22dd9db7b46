"""The pleated tail: ⌈h/2⌉ layers of width 2 for h cuts.

Input: the ascending cuts on a score, and the label below the first cut.

Invariant: every second run is an *inside* run. A zigzag of the score lies in the band (ε, 1 + ε)
exactly on the inside runs, so membership of the band determines the label.

1. Pair the cuts into inside runs (`find_inside_runs`).
2. Give each inside run one line that crosses the band from its first cut to its second. The lines
   rise and fall alternately, and `zigzag` computes them with one layer per line after the first.
3. Add a last layer that measures the distance to the band's two edges.

Cost: about h neurons, built in O(h) time. It fits every `max_width`.
"""

from collections.abc import Sequence

import numpy as np

from pleatnet.classifier.tails.cuts import compute_cuts, estimate_removed_cuts
from pleatnet.classifier.tails.tail import (
    Caption,
    CostModel,
    Steps,
    Tail,
    TailKind,
    TailSpec,
    build_threshold_tail,
    split_narrow_stacks,
)
from pleatnet.classifier.tails.zigzag import build_narrow_zigzag
from pleatnet.geometry import fold
from pleatnet.utils.arrays import Floats, Ints, Precision


def compute_pleat_depth(alternations: Ints) -> Ints:
    """Return the layer count of a pleated tail for each cut count in `alternations`."""
    return np.where(alternations > 1, (alternations + 1) // 2, 0)


def find_inside_runs(cuts: Floats, first_positive: bool) -> tuple[Floats, bool, float]:
    """Pair `cuts` into the runs on which the zigzag lies in the band.

    Returns their ends, of shape (⌈n_cuts / 2⌉, 2); whether the first run is one of them; and the
    sign of the output on them, ±1.
    """
    first_inside = len(cuts) % 2 == 1
    # An unbounded first run takes the next inside run's width, so that their slopes match.
    edges = np.append(cuts[0] - (cuts[2] - cuts[1]), cuts) if first_inside else cuts
    return edges.reshape(-1, 2), first_inside, 1.0 if first_positive == first_inside else -1.0


def build_pleated_tail(
    cuts: Floats, first_positive: bool, precision: Precision, margin: float = 0.25
) -> Tail:
    """Return the tail whose prediction starts as `first_positive` and changes at each of `cuts`.

    `margin` is an upper limit on ε, the height of the band's lower edge.
    """
    if len(cuts) < 2:
        return build_threshold_tail(cuts, first_positive)
    spans, first_inside, sign = find_inside_runs(cuts, first_positive)
    starts, ends = spans.T
    widths = ends - starts

    if len(spans) == 1:
        weight, bias = fold(starts[0] + widths[0] / 2, (1, 0))
        weights, biases, margin = weight[None], bias[None], widths[0] / 2
    else:
        # A falling line must be back at 0 before the next one rises.
        clearance = (starts[2::2] - ends[1:-1:2]) / (widths[1:-1:2] + widths[2::2])
        margin = min(margin, clearance.min(initial=1) / 2)
        rising = np.arange(len(spans)) % 2 == 0
        zigzag = build_narrow_zigzag(
            np.where(rising, starts - margin * widths, ends + margin * widths),
            np.where(rising, 1, -1) / widths,
            ends[-1],
            precision,
            start_height=margin + 0.5 if first_inside else 0.0,
        )
        # The distances above 1 and below 2ε. Separate units keep each edge's relative precision.
        band_weights = np.outer([1, -1], zigzag.readout)
        weights = np.concatenate([zigzag.weights, band_weights[None]])
        biases = np.vstack([zigzag.biases, [zigzag.offset - 1, 2 * margin - zigzag.offset]])

    kinds = [*(["rise", "fall"] * len(spans))[: len(spans) - 1], "close"]
    output = np.array([-sign, -sign]), sign * margin
    return Tail(
        split_narrow_stacks(weights, biases), output, cuts, first_positive, Steps(kinds, spans)
    )


def _estimate_size(spec: TailSpec) -> float:
    return 2 * float(compute_pleat_depth(np.asarray(spec.alternations)))


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    cuts = compute_cuts(spec, failures)
    return None if cuts is None else build_pleated_tail(cuts, spec.first_positive, spec.precision)


def _estimate_search_size(cuts: Floats, error_budget: float, max_width: int | None) -> Floats:
    return np.where(cuts > 1, cuts, 0) - estimate_removed_cuts(cuts, error_budget)


_LINE_CAPTION_TEMPLATE = (
    "The zigzag {} through the band just as it passes the {{rows}} in the shaded stretch. "
    "In the end, rows inside the band get one label and all others the other."
)
CLOSE_CAPTION = Caption(
    "The last fold",
    "sum",
    "Folds the line so that the rows of one label land near the corner, and the others further "
    "out. One straight cut can then part them.",
)
KIND: TailKind = TailKind(
    "pleat",
    "pleated tail",
    "Then pleats that line: one layer for two changes of label.",
    {
        "rise": Caption("A pleat upwards", "zigzag", _LINE_CAPTION_TEMPLATE.format("climbs")),
        "fall": Caption(
            "A pleat downwards", "zigzag", _LINE_CAPTION_TEMPLATE.format("comes back down")
        ),
        "close": CLOSE_CAPTION,
    },
    _estimate_size,
    _build_tail,
    CostModel("cuts", _estimate_search_size),
)

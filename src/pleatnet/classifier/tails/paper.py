"""The paper's tail (Proposition 4.2): up to two layers of width 2 per cut.

Input: the score interval of each run, and the label of the first run.

Invariant: after every fold, the runs still alternate in label, and there is one fewer.

1. Clamp the first run to a point, unless it already is one.
2. Fold the line so that this point lands on the start of the third run, which has its label.
3. Repeat until two runs remain, and separate those with a threshold.

Cost: up to 2(h - 1) layers for h cuts. The proof visits every layer for every row, so
`MAX_PROOF_WORK` limits their product.
"""

from collections.abc import Sequence

import numpy as np

from pleatnet.classifier.tails.cuts import compute_cut_offset
from pleatnet.classifier.tails.tail import (
    Caption,
    Steps,
    Tail,
    TailKind,
    TailSpec,
    build_threshold_tail,
    split_narrow_stacks,
)
from pleatnet.errors import PleatnetError
from pleatnet.geometry import clamp, fold
from pleatnet.utils.arrays import Floats, Ints, Precision

MAX_PROOF_WORK = 10**10  # Limit on rows × cuts.


def build_paper_tail(low: Floats, high: Floats, first_positive: bool, precision: Precision) -> Tail:
    """Return the tail for runs that extend from `low` to `high`, both of shape (n_runs,).

    Each step reshapes only the first two runs, so the others are tracked by their total shift.
    """
    if len(low) < 3:
        return build_threshold_tail(
            _compute_final_threshold(high[:-1], low[1:], low[1:], precision), first_positive
        )
    round_to_precision = np.dtype(precision).type
    layers, kinds, spans = [], [], []
    readout, total_shift = (1.0, 0.0), 0.0
    start, stop = float(low[0]), float(high[0])  # The first run, in the current layer's input.
    for run in range(len(low) - 2):
        if start < stop:
            hinge = float(round_to_precision(stop))
            layers.append(clamp(hinge, readout))
            kinds.append("clamp")
            spans.append((low[0], high[run]))
            readout, total_shift, stop = (1.0, 0.0), total_shift + hinge, 0.0
        hinge = float(round_to_precision((stop + (low[run + 2] - total_shift)) / 2))
        weights, biases = fold(hinge, readout)
        layers.append((weights[::-1], biases[::-1]))  # In the order of the paper's examples.
        kinds.append("fold")
        spans.append((high[run], low[run + 2]))
        readout, total_shift = (1.0, 1.0), total_shift + hinge
        start, stop = sorted((abs(low[run + 1] - total_shift), abs(high[run + 1] - total_shift)))
        if start == stop and low[run + 1] < high[run + 1]:
            start = 0.0  # Its ends coincide, but rows between them lie nearer the fold.

    weights, biases = map(np.array, zip(*layers, strict=True))
    cut = float(
        _compute_final_threshold(
            np.array(stop), low[-1] - total_shift, abs(low[0]) + abs(low[-1]), precision
        )
    )
    last_positive = first_positive == (len(low) % 2 == 1)
    sign = 1.0 if last_positive else -1.0
    cuts = _compute_preimage_cuts(cut, -biases[:, 1], kinds)
    return Tail(
        split_narrow_stacks(weights, biases),
        (np.array([sign, sign]), -sign * cut),
        cuts,
        last_positive == (len(cuts) % 2 == 0),
        Steps(kinds, np.array(spans)),
    )


def _compute_final_threshold(
    left: Floats, right: Floats, extent: Floats, precision: Precision
) -> Floats:
    """Return a threshold just off the midpoint of `left` and `right`. Every cut is its preimage.

    `extent` is the magnitude of the scores, which determines their rounding error.
    """
    eps = float(np.finfo(precision).eps)
    return (
        left / 2
        + right / 2
        + compute_cut_offset(right / 2 - left / 2, 4 * eps * np.abs(extent), eps)
    )


def _compute_preimage_cuts(cut: float, hinges: Floats, kinds: list[str]) -> Floats:
    """Map the final threshold `cut` back through the layers, and return the cuts on the score.

    `hinges` and `kinds` have one entry per layer. A fold mirrors every cut, but the preceding clamp
    removes all mirror images below its hinge.
    """
    cuts = np.array([cut])
    for step in reversed(range(len(kinds))):
        cuts = cuts[cuts > 0]
        cuts = hinges[step] + (np.append(-cuts[::-1], cuts) if kinds[step] == "fold" else cuts)
    return cuts


def _estimate_size(spec: TailSpec) -> float:
    return 2 * max(spec.alternations - 1, 0)


def _build_tail(spec: TailSpec, failures: Sequence[Ints]) -> Tail | None:
    if failures:
        return None
    if spec.alternations * spec.n_rows > MAX_PROOF_WORK:
        raise PleatnetError(
            f"The paper's method would need over {spec.alternations - 1:,} layers here, too many "
            f"to prove on {spec.n_rows:,} rows; use the default method, or fewer rows."
        )
    centres = spec.layout.low / 2 + spec.layout.high / 2
    runs = spec.layout._replace(low=centres, high=centres).merge_runs()
    return build_paper_tail(runs.low, runs.high, bool(runs.label[0]), spec.precision)


KIND: TailKind = TailKind(
    "paper",
    "paper's tail",
    "Then squashes and folds that line: up to two layers for each change of label.",
    {
        "clamp": Caption(
            "Squash a run",
            "first",
            "Presses the {rows} in the shaded stretch onto a single point{others}. A fold can "
            "then lay them all on a run of the same label.",
        ),
        "fold": Caption(
            "Fold the line",
            "sum",
            "Folds the line so that its first run lands on its third, which has the same label. "
            "So the label changes once less.",
        ),
    },
    _estimate_size,
    _build_tail,
)

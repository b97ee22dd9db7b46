"""Tight bounds on a net over boxes: linear bounds on the front, piecewise bounds on the rest.

Inputs: a net's stages, boxes, and the linear combinations of outputs to bound on each box.

1. The front is the leading dense layers, up to a depth limit or the first layer of rank one.
   `Relaxation` bounds it. If it is the entire net, that is the result.
2. The inputs reach a layer of rank one only through one score. `Relaxation` bounds that score,
   and `Pieces` propagates its interval through the remaining stages.
3. Without such a layer, `Pieces` starts from intervals on the front's last layer.

Each step encloses every evaluation on the box. The cost is that of `Relaxation` plus that of
`Pieces`. A wide net that is all front is first pruned for each batch of boxes. A deep front gets a
coarse relaxation first, and the refined one only on the boxes that still miss their target.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from pleatnet.certificate.dense_layers import Dense
from pleatnet.certificate.intervals import Stage, iterate_chunks
from pleatnet.certificate.linear_bounds import Relaxation
from pleatnet.certificate.piecewise_bounds import Pieces, RankOne, split_stages
from pleatnet.certificate.pruning import PRUNING_WIDTH_THRESHOLD, prune_layers
from pleatnet.certificate.rounding import Arithmetic
from pleatnet.utils.arrays import Floats

# Linear bounds cost one backward pass for each unstable unit. On a box, most layers have some.
_MAX_FRONT_DEPTH_ON_BOXES, _MAX_FRONT_DEPTH_ON_ROWS = 32, 512
_BOXES_PER_PRUNING_BATCH = 256


class BoxBounds:
    """A net's stages, split into a front, an optional layer of rank one, and the remaining stages.

    `on_rows` means that the boxes are only as wide as rounding errors. Almost no unit is then
    unstable, so the front continues through layers of rank one, and each rounding error is weighted
    by its true effect on the output. `prune=False` disables the removal of inactive units.
    """

    def __init__(self, stages: Sequence[Stage], on_rows: bool = False, prune: bool = True) -> None:
        max_front_depth = _MAX_FRONT_DEPTH_ON_ROWS if on_rows else _MAX_FRONT_DEPTH_ON_BOXES
        self._front: list[Dense] = []
        self._rank_one: RankOne | None = None
        layers = list(split_stages(stages))
        for layer in layers[:max_front_depth]:
            if not isinstance(layer, Dense) or layer.depth > 1:
                break
            if not on_rows and (rank_one := RankOne.from_layer(layer)):
                self._rank_one, float64_arithmetic = rank_one, Arithmetic.from_precision("float64")
                self._front.append(
                    Dense(
                        rank_one.score_weights[None, None],
                        np.zeros((1, 1)),
                        float64_arithmetic,
                        True,
                    )
                )
                break
            self._front.append(layer)
        self._remaining_stages, self._arithmetic = layers[len(self._front) :], stages[0].arithmetic
        self._max_width, self._on_rows = max(stage.width for stage in stages), on_rows
        # With a second hidden layer, `Relaxation` refines its units whatever the target.
        self.has_coarse_pass = not on_rows and len(self._front) > 2
        self._should_prune = (
            prune and self._max_width > PRUNING_WIDTH_THRESHOLD and not self._remaining_stages
        )

    def bound_below(
        self, low: Floats, high: Floats, coefficients: Floats, target: Floats | float
    ) -> Floats:
        """Return lower bounds on ``coefficients[box, k] @ outputs``, shaped (boxes, k).

        `low` and `high` are shaped (boxes, inputs), and `coefficients` (boxes, k, outputs). Each
        coefficient vector is one signed output or the difference of two. A bound that exceeds its
        `target`, which broadcasts to (boxes, k), is not tightened further.
        """
        target = np.broadcast_to(target, coefficients.shape[:2])
        if not self.has_coarse_pass or np.isposinf(target).all():
            return self._bound_boxes_below(low, high, coefficients, target, coarse=False)
        lower_bounds = self._bound_boxes_below(low, high, coefficients, target, coarse=True)
        if not len(pending := np.flatnonzero(~(lower_bounds > target).all(axis=1))):
            return lower_bounds
        refined = self._bound_boxes_below(
            low[pending], high[pending], coefficients[pending], target[pending], coarse=False
        )
        lower_bounds[pending] = np.fmax(lower_bounds[pending], refined)
        return lower_bounds

    def _bound_boxes_below(
        self, low: Floats, high: Floats, coefficients: Floats, target: Floats, coarse: bool
    ) -> Floats:
        """Run one pass of `bound_below` in batches. `coarse` goes to `Relaxation`."""
        lower_bounds = np.empty(coefficients.shape[:2])
        if self._should_prune:
            for start in range(0, len(low), _BOXES_PER_PRUNING_BATCH):
                batch = slice(start, start + _BOXES_PER_PRUNING_BATCH)
                pruned_layers = prune_layers(self._front, low[batch], high[batch])
                pruned = BoxBounds(pruned_layers, self._on_rows, prune=False)
                lower_bounds[batch] = pruned._bound_boxes_below(
                    low[batch], high[batch], coefficients[batch], target[batch], coarse
                )
            return lower_bounds
        for batch in iterate_chunks(
            len(low), 4 * max(self._max_width, low.shape[1], coefficients[0].size)
        ):
            box = self._arithmetic.widen_inputs(low[batch], high[batch])
            lower_bounds[batch] = self._bound_batch_below(
                *box, coefficients[batch], target[batch], coarse
            )
        return lower_bounds

    def _bound_batch_below(
        self, low: Floats, high: Floats, coefficients: Floats, target: Floats, coarse: bool
    ) -> Floats:
        front, boxes = Relaxation(low, high, self._front, coarse), np.arange(len(low))
        if self._rank_one:
            score_low, negated_score_high = front.bound_below(
                np.tile([[1.0], [-1.0]], (len(low), 1, 1))
            ).T
            pieces = Pieces.from_rank_one(
                self._rank_one, (score_low, -negated_score_high), front.inputs, boxes
            )
        elif not self._remaining_stages:
            return front.bound_below(coefficients, target)
        else:
            pieces = Pieces.from_intervals(front.bound_activations(), boxes)
        return reduce(Pieces.apply_stage, self._remaining_stages, pieces).bound_below(coefficients)

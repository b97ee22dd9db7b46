"""Interval bound propagation through an entire net.

Inputs: the net as a list of *stages* (`Dense` layers and `PleatChain`s), and boxes. Each stage maps
an interval for each of its inputs to an interval for each of its units, including the rounding
error. So after every stage, the intervals contain every possible evaluation on the box.

The cost for each box is proportional to the number of nonzero weights; a chain costs only the
pleats that the box visits. Correlations between units are lost, so the bounds are tight on single
rows and loose on large boxes. Boxes are processed in parallel, in batches short enough for Python
to handle Ctrl-C between them.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pleatnet.certificate.dense_layers import Bounds, Dense
from pleatnet.certificate.pleats import PleatChain, find_chains
from pleatnet.certificate.pruning import PRUNING_WIDTH_THRESHOLD, partition_boxes
from pleatnet.certificate.rounding import Arithmetic
from pleatnet.network import Network
from pleatnet.utils.arrays import Floats
from pleatnet.utils.threads import run_on_row_slices

Stage = Dense | PleatChain

_VALUES_PER_CHUNK = 1 << 18
_OPERATIONS_PER_BATCH = 1 << 28  # Well under a second.


def bound_stages(stages: list[Stage], input_low: Floats, input_high: Floats) -> Bounds:
    """Return output bounds, each shaped (boxes, outputs), for corners shaped (boxes, inputs)."""
    layers = [stage for stage in stages if isinstance(stage, Dense) and stage.depth == 1]
    if len(layers) < len(stages) or max(layer.width for layer in layers) <= PRUNING_WIDTH_THRESHOLD:
        return _bound_in_batches(stages, input_low, input_high)
    low, high = np.empty((2, len(input_low), stages[-1].width))
    for pruned_layers, indices in partition_boxes(
        layers, input_low, input_high, np.arange(len(input_low))
    ):
        low[indices], high[indices] = _bound_in_batches(
            pruned_layers, input_low[indices], input_high[indices]
        )
    return low, high


def _bound_in_batches(stages: Sequence[Stage], input_low: Floats, input_high: Floats) -> Bounds:
    low, high = np.empty((2, len(input_low), stages[-1].width))
    cost_per_row = max(1, sum(stage.cost_per_row for stage in stages))
    batch_size = max(2, _OPERATIONS_PER_BATCH // cost_per_row)
    max_width = max(input_low.shape[1], *(stage.width for stage in stages))

    def bound_slice(batch_start: int, part: slice) -> None:
        for chunk in iterate_chunks(batch_start + part.stop, max_width, batch_start + part.start):
            lower, upper = stages[0].arithmetic.widen_inputs(input_low[chunk], input_high[chunk])
            for stage in stages:
                lower, upper = stage(lower, upper)
            low[chunk], high[chunk] = lower, upper

    for batch_start in range(0, len(low), batch_size):
        run_on_row_slices(
            partial(bound_slice, batch_start), min(batch_size, len(low) - batch_start), cost_per_row
        )
    return low, high


def iterate_chunks(stop: int, values_per_row: int, start: int = 0) -> Iterator[slice]:
    """Yield slices that cover ``range(start, stop)``, each small enough to fit in the CPU cache."""
    size = max(1, _VALUES_PER_CHUNK // max(values_per_row, 4))
    return (
        slice(chunk_start, min(chunk_start + size, stop))
        for chunk_start in range(start, stop, size)
    )


def build_stages(net: Network) -> list[Stage]:
    """Return the net's hidden layers and readout as stages, with each chain of pleats as one."""
    arithmetic = Arithmetic.from_precision(net.precision)
    stages: list[Stage] = []
    for stack_index, (weights, biases) in enumerate(net.stacks):
        next_layer = 0
        for start, stop in [
            *find_chains(weights, biases, stack_index == 0),
            (len(biases), len(biases)),
        ]:
            if next_layer < start:
                stages.append(
                    Dense(weights[next_layer:start], biases[next_layer:start], arithmetic)
                )
            next_layer = stop + 1
            if start < stop:
                stages.append(
                    PleatChain(weights[start:next_layer], biases[start:next_layer], arithmetic)
                )
    return [*stages, Dense(net.readout[0][None], net.readout[1][None], arithmetic, linear=True)]

"""The operations from features to logits, whatever the library, and how they become layers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pleatnet.errors import PleatnetError, format_list
from pleatnet.utils.arrays import Floats, Layer


class Step(NamedTuple):
    """One operation: x -> weights @ x + bias, followed by a ReLU if `relu` is set.

    Scalar or 1-D `weights` multiply elementwise. `source` identifies the input tensor.
    """

    source: Any
    weights: Any = 1.0
    bias: Any = 0.0
    relu: bool = False

    @property
    def is_dense(self) -> bool:
        return isinstance(self.weights, np.ndarray) and self.weights.ndim == 2


def build_batch_norm_step(source: Any, *statistics: Floats, epsilon: float) -> Step:
    """Return batch normalisation by a gain, a shift, a mean and a variance, as a step."""
    gain, shift, mean, variance = statistics
    factor = gain / np.sqrt(variance + epsilon)
    return Step(source, factor, shift - mean * factor)


def build_arithmetic_step(
    source: Any, operator: str, constant: Floats, is_first: bool = True
) -> Step:
    """Return the step for "add", "sub", "mul" or "div" of a tensor and `constant`.

    `is_first` is whether the tensor is the left operand, which it must be for "div".
    """
    if operator in ("mul", "div"):
        return Step(source, constant if operator == "mul" else 1 / constant)
    sign = -1.0 if operator == "sub" else 1.0
    return Step(source, 1.0, sign * constant) if is_first else Step(source, sign, constant)


def get_last_dense_step(steps: list[Step]) -> Step:
    """Return the last dense layer."""
    return [step for step in steps if step.is_dense][-1]


def find_logits(
    outputs: Mapping[Any, str],
    read_step: Callable[[Any], Step | str],
    sources: Mapping[Any, Sequence[Any]],
) -> tuple[Any, str, list[Step]]:
    """Return the output that holds the logits, the operation before their steps, and the steps.

    `outputs` maps each output tensor to its name. `read_step` returns the step that computes a
    tensor or, if the operation is not a step, its name. `sources` maps each tensor, in topological
    order, to the tensors that it is computed from.
    """
    obstacles, chains = {}, {}
    for output in outputs:
        steps: list[Step] = []
        while isinstance(step := read_step(steps[-1].source if steps else output), Step):
            steps.append(step)
        obstacles[output] = step
        if any(step.is_dense for step in steps):
            chains[output] = steps[::-1]
    if not chains:
        raise PleatnetError(
            "The model's outputs come from "
            f"{format_list(sorted({*obstacles.values()})) or 'its input'}"
            " and not from a dense layer. Only a classifier that ends in one can be read. If "
            "yours has one, make it return that layer's logits."
        )
    # An output that another dense output is computed from is an embedding.
    upstream = {get_last_dense_step(steps).source for steps in chains.values()}
    for tensor in reversed(list(sources)):
        upstream.update(sources[tensor] if tensor in upstream else ())
    candidates = [output for output in chains if output not in upstream]
    logits, *alternatives = [
        output for output in candidates if "logit" in outputs[output].lower()
    ] or candidates
    if alternatives:
        raise PleatnetError(
            "Several outputs could be the logits: "
            f"{format_list([outputs[output] for output in candidates])}. "
            "Make the model return only the logits, or name that output 'logits'."
        )
    return logits, obstacles[logits], chains[logits]


def merge_steps(steps: list[Step], precision: str) -> list[Layer]:
    """Return one layer per ReLU, plus the readout, as (W, b) in `precision`.

    Consecutive affine steps are composed in float64 and rounded once. A layer that consists of a
    single step is bit-identical to it.
    """
    from scipy import sparse

    if precision not in ("float32", "float64"):
        raise PleatnetError(
            f"This net computes in {precision}, which no proof here covers. Convert it to "
            "float32 or float64, and run it that way too."
        )
    width = next(step.weights.shape[1] for step in steps if step.is_dense)
    large_bias = 1e-4 / np.finfo(precision).eps
    merged, weights, bias = [], sparse.eye_array(width), np.zeros(width)
    for _, matrix, shift, relu in steps:
        if np.ndim(matrix) < 2:
            matrix = sparse.diags_array(np.broadcast_to(matrix, bias.shape).astype(np.float64))
        elif sparse.issparse(weights) and weights.diagonal().all() and abs(bias).max() > large_bias:
            # Merging a large offset, such as a date's mean, would lose most digits to cancellation.
            # So it gets its own layer, whose result z is passed on as relu(z) - relu(-z).
            sign_split = sparse.vstack([sparse.eye_array(len(bias)), -sparse.eye_array(len(bias))])
            merged.append((sign_split, sign_split @ (bias / weights.diagonal())))
            weights, bias = weights @ sign_split.T, np.zeros(len(bias))
        weights, bias = matrix @ weights, matrix @ bias + shift
        if relu:
            merged.append((weights, bias))
            weights, bias = sparse.eye_array(len(bias)), np.zeros(len(bias))
    with np.errstate(over="ignore"):
        layers = [
            ((w.toarray() if sparse.issparse(w) else w).astype(precision), b.astype(precision))
            for w, b in [*merged, (weights, bias)]
        ]
    if not all(np.isfinite(array).all() for layer in layers for array in layer):
        raise PleatnetError("The net's weights hold NaN or infinity. Train it again.")
    return layers

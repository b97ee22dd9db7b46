"""Compiled backpropagation and Adam, for tiny nets that are trained for many steps.

A batch is a flat float32 array of rows of BATCH_SIZE values: a row for each input, and then one for
each unit. A step costs time proportional to the parameter count times the points in its batches.

Matrix products run in small blocks that stay in registers, which at these sizes is twice as fast as
BLAS. `x = max(x, y)` is written as arithmetic, because it would compile to a masked store, which is
slow on AMD processors.
"""

from typing import NamedTuple

import numpy as np

from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.jit import fastmath_kernel, internal_fastmath_kernel

BATCH_SIZE = 128
MAX_BASIS_SIZE = 200  # SOAP does not rotate a weight matrix along a longer dimension.
_ZERO, _ONE, _TWO, _EPSILON = np.array([0, 1, 2, 1e-8], np.float32)
_UNIT_STRIDE = np.int64(1)  # For a literal 1, numba would compile another copy of the callee.


class KernelNet(NamedTuple):
    """A front in float32, with buffers for one batch."""

    widths: Ints
    parameters: Floats
    # Per unit, the sum at or below which it outputs 0: 0 for a ReLU, -1e30 if linear.
    thresholds: Floats
    activations: Floats
    deltas: Floats  # The loss's derivative with respect to each unit's pre-activation.


class LossConfig(NamedTuple):
    """The fields of `TrainingConfig` that define the loss and its gradient."""

    bounded_fraction: np.float32
    leak: np.float32
    periodic: bool
    accurate_exp: bool


def allocate_batch_buffer(widths: Ints) -> Floats:
    """Return zeros for one batch, 64-byte aligned, with extra rows for blocks that overrun."""
    buffer = np.zeros((widths.sum() + 5) * BATCH_SIZE, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :]


@internal_fastmath_kernel
def _add_matrix_product(
    out: Floats,
    n_out: int,
    inputs: Floats,
    n_in: int,
    weights: Floats,
    out_stride: int,
    in_stride: int,
) -> None:
    """Add ``weights @ inputs`` to `out`, in blocks of 2 output rows by 4 input rows.

    `out` has `n_out` rows and `inputs` has `n_in`. The weight from input j to output i is
    ``weights[i * out_stride + j * in_stride]``.
    """
    stride = np.uint64(in_stride)  # Unsigned, to avoid numba's check for negative indices.
    for pair in range((n_out + 1) // 2):
        total, upper = out[2 * pair * BATCH_SIZE :], weights[2 * pair * out_stride :]
        # An odd last row is paired with the row after it, to which `mask` adds 0.
        lower, mask = (upper[out_stride:], _ONE) if 2 * pair + 1 < n_out else (upper, _ZERO)
        for block in range(n_in // 4):
            rows, i0 = inputs[4 * block * BATCH_SIZE :], np.uint64(4 * block) * stride
            i1, i2, i3 = i0 + stride, i0 + stride + stride, i0 + stride + stride + stride
            a, b, c, d = upper[i0], upper[i1], upper[i2], upper[i3]
            e, f, g, h = mask * lower[i0], mask * lower[i1], mask * lower[i2], mask * lower[i3]
            for k in range(BATCH_SIZE):
                w, x, y, z = (
                    rows[k],
                    rows[k + BATCH_SIZE],
                    rows[k + 2 * BATCH_SIZE],
                    rows[k + 3 * BATCH_SIZE],
                )
                total[k] += a * w + b * x + c * y + d * z
                total[k + BATCH_SIZE] += e * w + f * x + g * y + h * z
        for row_index in range(n_in - n_in % 4, n_in):
            rows, a, e = (
                inputs[row_index * BATCH_SIZE :],
                upper[row_index * in_stride],
                mask * lower[row_index * in_stride],
            )
            for k in range(BATCH_SIZE):
                w = rows[k]
                total[k] += a * w
                total[k + BATCH_SIZE] += e * w


@internal_fastmath_kernel
def _add_layer_gradient(
    gradient: Floats, deltas: Floats, n_out: int, inputs: Floats, n_in: int
) -> None:
    """Add one batch's gradient for a layer, laid out as (n_out, n_in + 1), to `gradient`.

    `deltas` has `n_out` rows and `inputs` has `n_in`. Blocks are 4 units by 2 inputs.
    """
    blocked = n_out > 2  # A block of four units would otherwise be mostly empty.
    for unit in range(n_out):
        delta, unit_gradient, total = (
            deltas[unit * BATCH_SIZE :],
            gradient[unit * (n_in + 1) :],
            _ZERO,
        )
        for k in range(BATCH_SIZE):
            total += delta[k]
        unit_gradient[n_in] += total
        for source in range(n_in - n_in % 2 if blocked else 0, n_in):
            row, total = inputs[source * BATCH_SIZE :], _ZERO
            for k in range(BATCH_SIZE):
                total += delta[k] * row[k]
            unit_gradient[source] += total
        for pair in range(n_in // 2 if blocked and unit % 4 == 0 else 0):
            rows = inputs[2 * pair * BATCH_SIZE :]
            a = b = c = d = e = f = g = h = _ZERO
            for k in range(BATCH_SIZE):
                w, x, y, z = (
                    delta[k],
                    delta[k + BATCH_SIZE],
                    delta[k + 2 * BATCH_SIZE],
                    delta[k + 3 * BATCH_SIZE],
                )
                p, q = rows[k], rows[k + BATCH_SIZE]
                a, b, c, d = a + w * p, b + x * p, c + y * p, d + z * p
                e, f, g, h = e + w * q, f + x * q, g + y * q, h + z * q
            first_sums, second_sums = (a, b, c, d), (e, f, g, h)
            for row_of_block in range(min(4, n_out - unit)):
                offset = np.uint64(row_of_block * (n_in + 1) + 2 * pair)
                unit_gradient[offset] += first_sums[row_of_block]
                unit_gradient[offset + np.uint64(1)] += second_sums[row_of_block]


@internal_fastmath_kernel
def _run_forward_pass(net: KernelNet, inputs: Floats) -> int:
    """Write a batch's activations into `net`, and return the first output's row index."""
    widths, parameters, thresholds, activations, _ = net
    for k in range(len(inputs)):
        activations[k] = inputs[k]
    first_row, offset = 0, 0
    for layer in range(1, len(widths)):
        n_in, n_out = widths[layer - 1], widths[layer]
        out = activations[(first_row + n_in) * BATCH_SIZE :]
        for unit in range(n_out):
            row, bias = out[unit * BATCH_SIZE :], parameters[offset + unit * (n_in + 1) + n_in]
            for k in range(BATCH_SIZE):
                row[k] = bias
        _add_matrix_product(
            out,
            n_out,
            activations[first_row * BATCH_SIZE :],
            n_in,
            parameters[offset:],
            n_in + 1,
            _UNIT_STRIDE,
        )
        first_row, offset = first_row + n_in, offset + n_out * (n_in + 1)
        for unit in range(n_out):
            row, threshold = out[unit * BATCH_SIZE :], thresholds[first_row - widths[0] + unit]
            for k in range(BATCH_SIZE):
                row[k] *= _ONE if row[k] > threshold else _ZERO
    return first_row


@internal_fastmath_kernel
def _run_backward_pass(net: KernelNet, first_row: int, leak: float, gradient: Floats) -> None:
    """Add a batch's gradient to `gradient`, given the outputs' deltas from row `first_row` on."""
    widths, parameters, thresholds, activations, deltas = net
    offset = len(parameters)
    for layer in range(len(widths) - 1, 0, -1):
        n_in, n_out, output_deltas = (
            widths[layer - 1],
            widths[layer],
            deltas[first_row * BATCH_SIZE :],
        )
        first_row, offset = first_row - n_in, offset - n_out * (n_in + 1)
        inputs, input_deltas = (
            activations[first_row * BATCH_SIZE :],
            deltas[first_row * BATCH_SIZE :],
        )
        _add_layer_gradient(gradient[offset:], output_deltas, n_out, inputs, n_in)
        if layer > 1:
            for k in range(n_in * BATCH_SIZE):
                input_deltas[k] = _ZERO
            _add_matrix_product(
                input_deltas,
                n_in,
                output_deltas,
                n_out,
                parameters[offset:],
                _UNIT_STRIDE,
                n_in + 1,
            )
            for unit in range(n_in):
                row, delta = inputs[unit * BATCH_SIZE :], input_deltas[unit * BATCH_SIZE :]
                threshold = thresholds[first_row - widths[0] + unit]
                for k in range(BATCH_SIZE):
                    delta[k] *= _ONE if row[k] > threshold else leak


@internal_fastmath_kernel
def _approximate_exp(x: float, accurate: bool) -> float:
    """Approximate exp(x), for x >= 0, by (1 + x/n)^n, which vectorises where exp does not.

    n is 256 if `accurate`, and otherwise 16.
    """
    max_x, n = (np.float32(28), np.float32(256)) if accurate else (np.float32(20), np.float32(16))
    power = _ONE + (x if x < max_x else max_x) / n
    for _ in range(4):
        power *= power
    fourth = (power * power) * (power * power)
    return (fourth * fourth) * (fourth * fourth) if accurate else power


@internal_fastmath_kernel
def _compute_logistic_deltas(
    output: Floats, delta: Floats, target: Floats, weight: Floats, gain: float, loss: LossConfig
) -> None:
    """Write the loss's derivative with respect to one `output` into `delta`, for one batch."""
    for k in range(BATCH_SIZE):
        phase = output[k] - _TWO * np.rint(output[k] / _TWO)
        logit = phase * (_ONE - abs(phase)) if loss.periodic else output[k]
        slope = _ONE - _TWO * abs(phase) if loss.periodic else _ONE
        is_positive, minority_target = target[k] > 0.5, min(target[k], _ONE - target[k])
        margin, signed_weight = (
            gain * (logit if is_positive else -logit),
            weight[k] if is_positive else -weight[k],
        )
        odds = _approximate_exp(abs(margin), loss.accurate_exp)
        error_probability = (_ONE if margin > 0 else odds) / (_ONE + odds)
        delta[k] = (
            -signed_weight
            * gain
            * slope
            * (error_probability - minority_target)
            * (_ONE - loss.bounded_fraction * error_probability)
        )


@internal_fastmath_kernel
def _compute_softmax_deltas(
    outputs: Floats,
    deltas: Floats,
    n_classes: int,
    target: Floats,
    weight: Floats,
    gain: float,
    loss: LossConfig,
) -> None:
    """Write the loss's derivatives with respect to `outputs` into `deltas`, for one batch.

    `target` is a row of class indices, or a row of probabilities per class. `outputs` and the three
    rows after it are overwritten.
    """
    scratch, has_soft_targets = outputs[n_classes * BATCH_SIZE :], len(target) > BATCH_SIZE
    # `factor` first accumulates the correct class's probability, and then scales the deltas.
    max_output, total, factor = scratch, scratch[BATCH_SIZE:], scratch[2 * BATCH_SIZE :]
    for k in range(BATCH_SIZE):
        max_output[k], total[k], factor[k] = outputs[k], _ZERO, _ZERO
    for label in range(1, n_classes):
        output = outputs[label * BATCH_SIZE :]
        for k in range(BATCH_SIZE):
            max_output[k] += max(output[k] - max_output[k], _ZERO)
    for label in range(n_classes):
        delta, targets = (
            deltas[label * BATCH_SIZE :],
            target[label * BATCH_SIZE if has_soft_targets else 0 :],
        )
        for k in range(BATCH_SIZE):
            probability, is_label = targets[k], _ONE if targets[k] == np.float32(label) else _ZERO
            delta[k] = probability if has_soft_targets else is_label
        output = outputs[label * BATCH_SIZE :]
        for k in range(BATCH_SIZE):
            output[k] = _ONE / _approximate_exp(
                gain * (max_output[k] - output[k]), loss.accurate_exp
            )
        for k in range(BATCH_SIZE):
            total[k] += output[k]
            factor[k] += output[k] * delta[k]
    for k in range(BATCH_SIZE):
        total[k] = _ONE / total[k]
        factor[k] = (
            weight[k] * gain * (_ONE - loss.bounded_fraction * (_ONE - factor[k] * total[k]))
        )
    for label in range(n_classes):
        delta, output = deltas[label * BATCH_SIZE :], outputs[label * BATCH_SIZE :]
        for k in range(BATCH_SIZE):
            delta[k] = factor[k] * (output[k] * total[k] - delta[k])


@internal_fastmath_kernel
def _rotate_parameters(net: KernelNet, bases: Floats, vector: Floats, inverse: int) -> None:
    """Rotate each layer of the parameter-shaped `vector` into SOAP's `bases`, in place.

    If `inverse` is 1, rotate back instead. The batch buffers of `net` are overwritten.
    """
    widths, _, _, source, rotated = net
    for basis_index in range(2 * len(widths) - 2):
        n_out, n_in = widths[basis_index // 2 + 1], widths[basis_index // 2] + 1
        n, length, row_stride, column_stride = (
            (n_in, n_out, 1, n_in) if basis_index % 2 else (n_out, n_in, n_in, 1)
        )
        for start in range(0, length if n <= MAX_BASIS_SIZE else 0, BATCH_SIZE):
            count = min(BATCH_SIZE, length - start)
            for k in range(n * BATCH_SIZE):
                source[k] = rotated[k] = _ZERO
            for row in range(n):
                entries, buffer_row = (
                    vector[row * row_stride + start * column_stride :],
                    source[row * BATCH_SIZE :],
                )
                for k in range(count):
                    buffer_row[k] = entries[np.uint64(k * column_stride)]
            _add_matrix_product(
                rotated, n, source, n, bases, n if inverse else 1, 1 if inverse else n
            )
            for row in range(n):
                entries, buffer_row = (
                    vector[row * row_stride + start * column_stride :],
                    rotated[row * BATCH_SIZE :],
                )
                for k in range(count):
                    entries[np.uint64(k * column_stride)] = buffer_row[k]
        bases, vector = (
            bases[n * n * (n <= MAX_BASIS_SIZE) :],
            vector[basis_index % 2 * n_out * n_in :],
        )


@fastmath_kernel
def compute_batch_margins(
    net: KernelNet, inputs: Floats, labels: Floats, batch_indices: Ints, margins: Floats
) -> None:
    """Write each point's margin, its label's output minus the largest other, into `margins`.

    `margins` is shaped (len(batch_indices), BATCH_SIZE). For one output, the margin is that output,
    negated where the label is 0.
    """
    n_outputs = net.widths[-1]
    for i in range(len(batch_indices)):
        outputs = net.activations[_run_forward_pass(net, inputs[batch_indices[i]]) * BATCH_SIZE :]
        label, margin, max_other = labels[batch_indices[i]], margins[i], net.deltas
        if n_outputs == 1:
            for k in range(BATCH_SIZE):
                margin[k] = (_TWO * label[k] - _ONE) * outputs[k]
            continue
        for k in range(BATCH_SIZE):
            first, second = outputs[k], outputs[k + BATCH_SIZE]
            margin[k], max_other[k] = _ZERO, first if label[k] else second
        for unit in range(n_outputs):
            output, code = outputs[unit * BATCH_SIZE :], np.float32(unit)
            for k in range(BATCH_SIZE):
                is_label = _ONE if label[k] == code else _ZERO
                margin[k] += is_label * output[k]
                max_other[k] += (_ONE - is_label) * max(output[k] - max_other[k], _ZERO)
        for k in range(BATCH_SIZE):
            margin[k] -= max_other[k]


@fastmath_kernel
def run_adam_steps(
    net: KernelNet,
    examples: tuple[Floats, Floats, Floats],
    loss: LossConfig,
    schedule: Floats,
    order: Ints,
    state: Floats,
    gradients: Floats,
    bases: Floats | None,
    n_classes: int | None,
) -> None:
    """Update the parameters of `net` in place, by one Adam step per row of `schedule`.

    A row of `schedule` is (learning rate, gain, bias correction), and the same row of `order` lists
    the step's batches. `state` is shaped (5, parameters): weight decay, 1 if trainable, the
    gradient's running mean and mean square (in SOAP's `bases`, if given), and scratch space.
    `gradients` is a ring buffer that receives the last steps' gradients.

    `n_classes` is None for one output. numba does not compile the branches that a None rules out.
    """
    inputs, targets, weights = examples
    decay, trainable, mean, mean_square = state[0], state[1], state[2], state[3]
    parameters, update = net.parameters, state[4]
    for step in range(len(schedule)):
        rate, gain, correction = schedule[step, 0], schedule[step, 1], schedule[step, 2]
        gradient = gradients[step % len(gradients)]
        for i in range(len(parameters)):
            gradient[i] = order.shape[1] * decay[i] * parameters[i]
        for batch in order[step]:
            first_row = _run_forward_pass(net, inputs[batch])
            outputs, deltas = (
                net.activations[first_row * BATCH_SIZE :],
                net.deltas[first_row * BATCH_SIZE :],
            )
            target, weight = targets[batch], weights[batch]
            if n_classes is None:
                _compute_logistic_deltas(outputs, deltas, target, weight, gain, loss)
            else:
                _compute_softmax_deltas(outputs, deltas, n_classes, target, weight, gain, loss)
            _run_backward_pass(net, first_row, loss.leak, gradient)
        for i in range(len(parameters)):
            update[i] = gradient[i] = trainable[i] * gradient[i]
        for inverse in range(2):  # A loop, so that the rotation is compiled once.
            if bases is not None:
                _rotate_parameters(net, bases, update, inverse)
            for i in range(0 if inverse else len(parameters)):
                # The offsets keep unused entries from becoming subnormal, which is slow.
                mean[i] += np.float32(0.1) * (update[i] - mean[i]) + np.float32(1e-20)
                mean_square[i] += np.float32(0.01) * (update[i] ** 2 - mean_square[i]) + np.float32(
                    1e-20
                )
                update[i] = rate * correction * mean[i] / (np.sqrt(mean_square[i]) + _EPSILON)
        for i in range(len(parameters)):
            parameter = parameters[i] - trainable[i] * update[i]
            parameters[i] = parameter if abs(parameter) > _EPSILON else _ZERO

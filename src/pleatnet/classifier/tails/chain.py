"""Chaining several wide tail stages, where a single stage would exceed `max_width`."""

import numpy as np
from scipy.linalg import block_diag

from pleatnet.utils.arrays import Layer


def chain_stages(stages: list[list[Layer]]) -> list[Layer]:
    """Return layers that compute the zigzag of each of `stages` in turn. The last layer is linear.

    Each stage is a list of layers that reads the score s and ends in a linear read-out. It must
    satisfy two conditions:

    - In each hidden layer except the last, the first unit is relu(s - origin).
    - Its zigzag is 0 below that origin, and at most 0 above the next stage's origin.

    Chaining adds one unit to each layer, which carries the score or the accumulated zigzag.
    """
    layers: list[Layer] = []
    origin = 0.0
    for index, (*hidden, (readout, offset)) in enumerate(stages):
        stage_origin = -hidden[0][1][0]
        if index < len(stages) - 1:
            weights, bias = hidden[-1]
            hidden[-1] = np.vstack([weights, np.eye(1, weights.shape[1])]), np.append(bias, 0)
            readout = np.append(readout, 0)[None]
        if index:
            zigzag, zigzag_offset = layers.pop()
            (first, shifts), *middle, (last, bias) = hidden
            score = np.eye(1, zigzag.size, zigzag.size - 1)
            # Add the accumulated zigzag to the last layer's first unit, active below the origin.
            carry_weights = readout[0, 0] * np.eye(len(last), 1)
            hidden = [
                (
                    np.vstack([first @ score, zigzag]),
                    np.append(shifts + origin * first.T, zigzag_offset),
                ),
                *(
                    (block_diag(weights, 1), np.append(middle_bias, 0))
                    for weights, middle_bias in middle
                ),
                (np.hstack([last, carry_weights]), bias),
            ]
        layers += [*hidden, (readout, offset)]
        origin = stage_origin
    return layers

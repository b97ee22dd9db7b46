"""Adding identity layers to a network, so that it can run in parallel with a deeper one."""

from collections.abc import Sequence

import numpy as np

from pleatnet.network.network import Network


def find_narrowest_copy(n_inputs: int, widths: Sequence[int], n_outputs: int) -> tuple[int, int]:
    """Return the index at which an inserted identity layer is narrowest, and its width.

    Index 0 copies the inputs, with two neurons each because they may be negative. Index k copies
    hidden layer k, counted from 1. The last index copies the outputs, of which only the
    differences matter.
    """
    copy_widths = [2 * n_inputs, *widths, max(n_outputs - 1, 1)]
    return int(np.argmin(copy_widths)), int(min(copy_widths))


def deepen_network(net: Network, depth: int) -> Network:
    """Return a network with `depth` hidden layers that gives every input the same class as `net`.

    `depth` must be at least `net.depth`. If the outputs are what is copied, the new outputs are
    their differences from output 0, clipped below at -1. No class changes, because output 0 is
    then 0 and exceeds a negative difference whether or not it is clipped.
    """
    if depth == net.depth:
        return net
    layers = [*net.layers, net.readout]
    index, width = find_narrowest_copy(net.n_inputs, net.widths.tolist(), net.n_outputs)
    if index == 0:
        sign_split = np.vstack([np.eye(net.n_inputs), -np.eye(net.n_inputs)])
        layers[:1] = (sign_split, np.zeros(width)), (layers[0][0] @ sign_split.T, layers[0][1])
        index = 1
    elif index > net.depth:
        (weights, bias), new_readout = net.readout, np.eye(width)
        if net.n_outputs > 1:
            weights, bias = weights[1:] - weights[0], bias[1:] - bias[0]
            new_readout = np.eye(width + 1, width, -1)
        layers[-1:] = (weights, bias + 1), (new_readout, -new_readout.sum(axis=1))
    layers[index:index] = [(np.eye(width), np.zeros(width))] * (depth + 1 - len(layers))
    return Network(layers[:-1], layers[-1], net.precision)

"""Random initial parameters for training."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from pleatnet.training.front import Front


def initialise_front(widths: list[int], rng: Generator) -> Front:
    """Return a front with normally distributed weights, of variance 1.5 / fan-in, and small biases.

    `widths` lists the number of inputs, each hidden layer's units, and the number of outputs.
    """
    layers = [
        (rng.normal(0, np.sqrt(1.5 / n_in), (n_out, n_in)), rng.normal(0, 0.2, n_out))
        for n_in, n_out in pairwise(widths)
    ]
    return Front.from_layers(layers)

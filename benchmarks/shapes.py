"""Depth at width 2 on drawn shapes, over five seeds. Run as `python -m benchmarks.shapes`."""

from itertools import product

import numpy as np
from sklearn.datasets import make_circles, make_moons

from benchmarks.common import write_results
from pleatnet import PleatClassifier

ROWS = 500


def make_xor(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (ROWS, 2))
    return X, X.prod(axis=1) > 0


def make_spirals(seed):
    rng, arm = np.random.default_rng(seed), np.arange(ROWS) % 2
    radius = np.sqrt(rng.random(ROWS))
    angle = np.pi * (3 * radius + arm)
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(0, 0.02, X.shape), arm


def make_parity(seed):
    """Seed 0 is the plain cube; the others rotate it."""
    X = np.array(list(product([0.0, 1.0], repeat=8)))
    rotation = (
        np.linalg.qr(np.random.default_rng(seed).normal(size=(8, 8)))[0] if seed else np.eye(8)
    )
    return X @ rotation, X.sum(axis=1) % 2


SHAPES = {
    "moons, noise 0.1": lambda seed: make_moons(ROWS, noise=0.1, random_state=seed),
    "circles, noise 0.05": lambda seed: make_circles(
        ROWS, noise=0.05, factor=0.5, random_state=seed
    ),
    "XOR quadrants": make_xor,
    "spirals, 1.5 turns": make_spirals,
    "8-bit parity, plain and rotated": make_parity,
}


def main():
    records = []
    for (shape, make_shape), seed in product(SHAPES.items(), range(5)):
        depth = PleatClassifier().fit(*make_shape(seed)).network_.depth
        records.append({"shape": shape, "seed": seed, "depth": depth})
    print(write_results("shapes", records).groupby("shape", sort=False).agg({"depth": list}))


if __name__ == "__main__":
    main()

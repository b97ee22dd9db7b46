"""Proven least sizes. `--timed` times the proofs, and `--beat` tries to beat the bounds."""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.common import measure_time, write_results
from pleatnet import PleatClassifier
from pleatnet.classifier.search.lower_bounds import prove_lower_bounds
from pleatnet.demos import load_demo
from pleatnet.geometry import narrowest_layer

DEMOS = ["example1", "example2", "iris", "xor", "moons", "circles", "spirals"]


def make_random_labels(rows, columns, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.random(rows) < 0.5


def generate_tables():
    for name in DEMOS:
        yield name, load_demo(name).X, load_demo(name).y
    for bits in (2, 3, 4, 5):
        demo = load_demo("parity", 2**bits)
        yield f"parity of {bits} bits", demo.X, demo.y
    for count in (3, 4, 5, 6, 7, 8, 14, 20, 38):
        yield f"{count} alternating points", np.arange(count)[:, None], np.arange(count) % 2


def measure_bounds():
    for name, X, y in generate_tables():
        # Without a search, a fit counts pieces; the exhaustive search is then run on its own.
        bound = PleatClassifier(effort=0).fit(X, y).least_size_
        net = narrowest_layer(X, y, effort=0.1)
        if net:
            bound = max(bound, min(net.size, 4))
        else:
            bound = max(bound, PleatClassifier().fit(X, y).least_size_)
        yield {"table": name, "rows": len(X), "narrowest": net and net.size, "least_size": bound}


def time_proofs():
    for seed in range(8):
        seconds, net = measure_time(narrowest_layer, *make_random_labels(24, 2, seed))
        print(f"24 random labels, seed {seed}: {net and net.size} units in {seconds:.1f} s")

    def skip_proof(problem, options, size):
        return prove_lower_bounds(problem, replace(options, effort=0), size)

    spirals = load_demo("spirals")
    PleatClassifier(max_width=None, effort=0.1).fit(spirals.X, spirals.y)  # Loads the kernels.
    cases = {"spirals": (spirals.X, spirals.y), "34 × 3": make_random_labels(34, 3, 0)}
    for name, table in (cases | {"500 × 6": make_random_labels(500, 6, 0)}).items():
        for width in (2, None):
            fit = PleatClassifier(max_width=width).fit
            with patch("pleatnet.classifier.fit.driver.prove_lower_bounds", skip_proof):
                unproven_seconds, _ = measure_time(fit, *table)
            print(
                f"{name}, width {width}: {unproven_seconds:.2f} s, "
                f"and {measure_time(fit, *table)[0]:.2f} s proven"
            )


def challenge_bounds():
    for name, X, y in generate_tables():
        clf = PleatClassifier(max_width=None).fit(X, y)
        size = PleatClassifier(max_width=None, effort=5, random_state=1).fit(X, y).network_.size
        print(f"{name}: bound {clf.least_size_}, long search {size}")
        assert size >= clf.least_size_


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("--beat", action="store_true")
    arguments = parser.parse_args()
    if arguments.timed:
        time_proofs()
    elif arguments.beat:
        challenge_bounds()
    else:
        print(write_results("smallest", list(measure_bounds())).to_string(index=False))

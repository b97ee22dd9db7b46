"""What a radius costs in neurons, how tight its proof is, and how quick its fit and its proof are.

python -m benchmarks.radius size DIRECTORY     not timed
python -m benchmarks.radius reach DIRECTORY    not timed
python -m benchmarks.radius speed              timed; MARABOU_PYTHON names Marabou's interpreter
python -m benchmarks.radius rows               timed
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier

from benchmarks.common import MAX_ROWS_FOR_SLOW_METHODS, load_tables, measure_time, write_results
from pleatnet import Network, PleatClassifier, certify, export

RADII = (0, 0.001, 0.01)  # In standard deviations of each column.
MAX_ROWS_FOR_SLOW_FITS = 2000
BOXES, UNITS, SPEED_RADIUS = 1000, 32, 0.01
FEW_ROWS = 1000
BASE = {"columns": 5, "classes": 2, "radius": 0.01, "max_width": None, "effort": 0}
CASES = [
    BASE,
    BASE | {"columns": 20},
    BASE | {"classes": 3},
    BASE | {"radius": 1e-10, "max_width": 2},
    BASE | {"effort": 0.1},
]


def load_binary_tables(directory):
    return (
        (name, X, y)
        for name, X, y in load_tables(directory)
        if y.max() == 1 and len(X) < MAX_ROWS_FOR_SLOW_METHODS
    )


def measure_sizes(directory):
    records = []
    for radius in RADII:
        for name, X, y in load_binary_tables(directory):
            if radius == RADII[-1] and len(X) > MAX_ROWS_FOR_SLOW_FITS:
                continue
            clf = PleatClassifier(radius=radius * X.std(axis=0), max_width=None).fit(X, y)
            records.append(
                {
                    "table": name,
                    "radius": radius,
                    "size": clf.network_.size,
                    "narrowed": len(clf.certificate_.narrowed),
                    "proven": clf.verify(X, y).holds,
                }
            )
            print(*records[-1].values(), flush=True)
    sizes = write_results("radius_size", records).pivot(
        index="table", columns="radius", values="size"
    )
    growth = sizes.clip(lower=1).div(sizes[0].clip(lower=1), axis=0)
    print(sizes, "Geometric mean against no radius:", np.exp(np.log(growth).mean()), sep="\n")


def crosses_a_cut(head, X, radius):
    """Whether steps along the score's slope find, in each box, a score beyond a nearest cut."""
    score, run_indices = head.score, head.cuts.searchsorted(head.score.forward(X))
    crosses = np.zeros(len(X), bool)
    for side in (1, -1):
        moved = X
        for stride in (1, 1, 0.5, 0.5, 0.25, 0.25, 0.1, 0.1):
            slope = score.output[0]
            for weights, bias in score.layers:
                # A unit that is off leaks a little, or a flat region would show no way out.
                slope = (slope * np.where(moved @ weights.T + bias > 0, 1, 1e-3)) @ weights
            moved = np.clip(moved + side * stride * radius * np.sign(slope), X - radius, X + radius)
            crosses |= head.cuts.searchsorted(score.forward(moved)) != run_indices
    return crosses


def measure_tightness(directory):
    records = []
    for name, X, y in load_binary_tables(directory):
        for width, effort in ((2, 0), (None, 0.1))[: 1 + (len(X) <= MAX_ROWS_FOR_SLOW_FITS)]:
            clf = PleatClassifier(max_width=width, effort=effort).fit(X, y)
            head, spread = clf.heads_[0], X.std(axis=0)
            if head.score.depth > 1:
                continue
            proven, fractions = clf.proven_radius(X, spread), np.zeros(len(X))
            for fraction in np.arange(1, 0.3, -0.01):
                if np.mean(fractions > 0) > 0.51:  # Enough for the median.
                    break
                remaining_indices = np.flatnonzero(fractions == 0)
                radius = proven[remaining_indices, None] / fraction * spread
                fractions[remaining_indices[crosses_a_cut(head, X[remaining_indices], radius)]] = (
                    fraction
                )
            records.append(
                {
                    "table": name,
                    "front": head.score.size,
                    "tail": head.tail,
                    "least": proven.min(),
                    "median": np.median(proven),
                    "share_of_counter_example": np.median(fractions),
                }
            )
            print(*records[-1].values(), flush=True)
    write_results("radius_reach", records)


def prove_with_marabou(net, X, y, directory):
    """Return Marabou's seconds and a mask of the proven boxes, from its own interpreter."""
    paths = [directory / name for name in ("net.onnx", "boxes.npz", "result.npz")]
    net_path, boxes_path, result_path = paths
    export(net, net_path)
    np.savez(boxes_path, low=X - SPEED_RADIUS, high=X + SPEED_RADIUS, labels=y)
    script = Path(__file__).with_name("marabou_peer.py")
    subprocess.run([os.environ["MARABOU_PYTHON"], "-P", script, *paths], check=True)
    with np.load(result_path) as result:
        return float(result["seconds"]), result["proven"]


def time_proofs():
    X, y = make_classification(BOXES, 8, n_informative=6, flip_y=0.1, random_state=0)
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32)
    net = Network.from_sklearn(MLPClassifier((UNITS,), max_iter=300, random_state=0).fit(X, y))
    answers = net.answers(X)
    seconds, certificate = measure_time(certify, net, X, answers, SPEED_RADIUS, repeats=5)
    with tempfile.TemporaryDirectory() as directory:
        peer_seconds, safe = prove_with_marabou(net, X.astype(float), answers, Path(directory))
    records = [
        {
            "prover": "pleatnet",
            "ms": 1e3 * seconds,
            "proven": BOXES - len(certificate.misclassified),
        },
        {"prover": "Marabou", "ms": 1e3 * peer_seconds, "proven": sum(safe)},
    ]
    print(
        write_results("radius_speed", records),
        f"Times faster: {peer_seconds / seconds:.0f}",
        sep="\n",
    )
    print(
        "Proven here and not by Marabou:",
        len(set(np.flatnonzero(~np.array(safe))) - set(certificate.misclassified)),
    )


def fit_with_radius(count, columns, classes, **options):
    """Normal columns, and noisy labels that follow a parabola in the first two."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, columns))
    y = np.digitize(X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, count), range(1, classes))
    return PleatClassifier(**options).fit(X, y).network_.size


def time_growth_with_rows():
    records = []
    for case in CASES:
        fit_with_radius(300, **case)  # Loads the kernels.
        record = {**case}
        for name, count, repeats in ("few", FEW_ROWS, 3), ("many", 10 * FEW_ROWS, 1):
            fit = partial(fit_with_radius, count, **case)
            record[f"{name}_seconds"], record[f"{name}_size"] = measure_time(fit, repeats=repeats)
        records.append({**record, "ratio": record["many_seconds"] / record["few_seconds"]})
    print(write_results("radius_rows", records).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["size", "reach", "speed", "rows"])
    parser.add_argument(
        "directory", type=Path, nargs="?", help="numeric CSV tables with the label last"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.part in ("speed", "rows"):
        {"speed": time_proofs, "rows": time_growth_with_rows}[arguments.part]()
    elif arguments.directory is None:
        parser.error(f"{arguments.part} needs a directory of tables")
    else:
        {"size": measure_sizes, "reach": measure_tightness}[arguments.part](arguments.directory)

"""Net size and fitting time on each table, beside other ways to fit every row.

Run as `python -m benchmarks.size DIRECTORY...`. It writes results/size.csv,
results/size_classes.csv and the plot in docs/images, and prints the tables for
docs/benchmarks/size.md. `--methods` and `--tables` run a part again, and keep the other results.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import (
    IMAGE_DIRECTORY,
    MAX_ROWS_FOR_SLOW_METHODS,
    load_tables,
    measure_time,
    merge_results,
)
from pleatnet import Network, PleatClassifier, PrecisionError

SEEDS, MAX_MLP_WIDTH = range(3), 256
PLEATNET_OPTIONS = {
    "width 2": {},
    "width 2, float32": {"precision": "float32"},
    "any width": {"max_width": None},
    "width 16": {"max_width": 16},
    "paper": {"method": "paper"},
}
TIMED = ("width 2", "any width")


def describe_net(net, errors):
    return {"depth": net.depth, "size": net.size, "weights": net.n_parameters, "errors": errors}


def fit_pleatnet(X, y, **options):
    try:
        clf = PleatClassifier(**options).fit(X, y)
    except PrecisionError:
        return {}
    return describe_net(clf.network_, len(clf.misclassified_))


def train_mlp(X, y, hidden, seed=0, **options):
    mlp = MLPClassifier(hidden, random_state=seed, **options).fit(scale(X), y)
    return describe_net(Network.from_sklearn(mlp), int((mlp.predict(scale(X)) != y).sum()))


def train_best_mlp(X, y, hidden, forced):
    """Train these layers from each seed, until one makes only the forced errors."""
    results = []
    for seed in SEEDS:
        results.append(
            train_mlp(X, y, hidden, seed, solver="lbfgs", alpha=0, max_iter=1000, tol=1e-7)
        )
        if results[-1]["errors"] == forced:
            break
    return min(results, key=lambda result: result["errors"])


def find_smallest_mlp(X, y, layers, forced):
    """Double the width until some seed fits, then bisect down to the last that none did."""
    failed_width, width = 0, 1
    while (best := train_best_mlp(X, y, (width,) * layers, forced))["errors"] > forced:
        if width >= MAX_MLP_WIDTH:
            return {"errors": best["errors"]}
        failed_width, width = width, 2 * width
    while width - failed_width > 1:
        middle = (failed_width + width) // 2
        if (result := train_best_mlp(X, y, (middle,) * layers, forced))["errors"] == forced:
            width, best = middle, result
        else:
            failed_width = middle
    return best


def fit_tree(X, y):
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    tests = model.get_n_leaves() - 1
    errors = int((model.predict(X) != y).sum())
    # A test holds a column and a threshold, and a leaf its class.
    return {"depth": model.get_depth(), "size": tests, "weights": 3 * tests + 1, "errors": errors}


def fit_boosting(X, y):
    return {"errors": int((HistGradientBoostingClassifier().fit(X, y).predict(X) != y).sum())}


def add_timing(function, *arguments):
    seconds, result = measure_time(function, *arguments)
    return result | {"seconds": seconds}


def sweep_mlp_widths(X, y, layers):
    """If the widest layers do not fit, there is neither a size nor a time to report."""
    result = add_timing(find_smallest_mlp, X, y, layers, fit_tree(X, y)["errors"])
    return result if "size" in result else {"errors": result["errors"]}


def compute_published_bound(X, y):
    depth = 2 * len(np.unique(X, axis=0)) + 7
    return {"depth": depth, "size": 2 * depth}


METHODS = {
    **{name: partial(fit_pleatnet, **PLEATNET_OPTIONS[name]) for name in PLEATNET_OPTIONS},
    **{
        name: partial(add_timing, partial(fit_pleatnet, **PLEATNET_OPTIONS[name])) for name in TIMED
    },
    "Hernández–Zuazua": compute_published_bound,
    "tree": partial(add_timing, fit_tree),
    "boosting": partial(add_timing, fit_boosting),
    "trained, our depth": lambda X, y: train_mlp(X, y, (2,) * fit_pleatnet(X, y)["depth"]),
    "MLP sweep": partial(sweep_mlp_widths, layers=1),
    "MLP sweep, two layers": partial(sweep_mlp_widths, layers=2),
}
FOR_CLASSES = ("any width", "tree", "MLP sweep", "MLP sweep, two layers")
TOO_SLOW_IF_LARGE = ("paper", "trained, our depth", "MLP sweep", "MLP sweep, two layers")


def load_all_tables(directories):
    """Yield the CSV tables, and each lookup table with its entries' indexes as the columns."""
    for directory in directories:
        yield from load_tables(directory)
        for path in sorted(directory.glob("*.npz")):
            table = np.load(path)["table"]
            yield path.stem, np.argwhere(table >= 0).astype(float), table[table >= 0]


def print_results(name):
    wide = merge_results(name, []).pivot(index="table", columns="method")
    for metric in ("depth", "size", "weights", "errors", "seconds"):
        if metric in wide:
            table = wide[metric].dropna(axis=1, how="all")
            print(f"\n{metric}\n\n{table.to_markdown(floatfmt='g')}")
    return wide["size"]


def plot_sizes(sizes):
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    styles = {
        "Hernández–Zuazua": ("#999999", "x"),
        "paper": ("#999999", "s"),
        "tree": ("#009e73", "^"),
        "MLP sweep": ("#d55e00", "D"),
        "width 2": ("#0072b2", "o"),
        "any width": ("#56b4e9", "*"),
    }
    for method, (colour, marker) in styles.items():
        label = f"pleatnet, {method}" if "width" in method else method
        axes.scatter(sizes[method], sizes.index, 50, colour, marker=marker, label=label, zorder=2)
    axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    axes.set(xlim=(-0.3, None), xlabel="Hidden neurons, or a tree's tests, to fit every row")
    axes.grid(axis="y", color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(IMAGE_DIRECTORY / "size.png", dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="of numeric CSV or .npz tables")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tables", nargs="+", help="names of the tables to run; default: all")
    parser.add_argument("--untimed", action="store_true", help="on a busy machine: keep no times")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    for method in set(TIMED) & set(arguments.methods):  # Compile before the clock starts.
        fit_pleatnet(
            rng.normal(size=(200, 3)), rng.random(200) < 0.5, effort=0.1, **PLEATNET_OPTIONS[method]
        )
    for name, X, y in load_all_tables(arguments.directories):
        if name not in (arguments.tables or [name]):
            continue
        is_binary = len(np.unique(y)) == 2
        for method in arguments.methods:
            applies = method != "MLP sweep, two layers" if is_binary else method in FOR_CLASSES
            if applies and (len(X) <= MAX_ROWS_FOR_SLOW_METHODS or method not in TOO_SLOW_IF_LARGE):
                record = {"table": name, "method": method} | METHODS[method](X, y)
                print(record, flush=True)
                if arguments.untimed:
                    record.pop("seconds", None)
                merge_results("size" if is_binary else "size_classes", [record])
    plot_sizes(print_results("size").sort_values(["width 2", "paper"]))
    print_results("size_classes")


if __name__ == "__main__":
    main()

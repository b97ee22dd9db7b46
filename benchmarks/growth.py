"""Size against rows, and depth against the width allowed, for random labels on one column.

Run as `python -m benchmarks.growth`. It writes results/growth.csv and the plot in docs/images.
"""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import IMAGE_DIRECTORY, write_results
from pleatnet import PleatClassifier

ROWS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
WIDTHS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)
ROWS_FOR_WIDTHS = 10_000


def measure_size(row_count, max_width):
    rng = np.random.default_rng(row_count)
    clf = PleatClassifier(max_width=max_width).fit(
        rng.random((row_count, 1)), rng.random(row_count) < 0.5
    )
    net, tail = clf.network_, clf.heads_[0].tail
    return {
        "rows": row_count,
        "max_width": max_width,
        "tail": tail,
        "size": net.size,
        "depth": net.depth,
    }


def plot_results(results):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = np.array(ROWS)
    left.loglog(rows, 2 * (rows - 1), ":", color="#777777", label="the paper's bound, 2(q − 1)")
    narrow = results[results["max_width"] == 2].sort_values("rows")
    left.loglog(narrow["rows"], narrow["size"], "o-", color="#0072b2", label="width 2")
    left.loglog(rows, 4 * np.sqrt(rows), "--", color="#777777", label="4√q")
    unlimited = results[results["max_width"].isna()]
    left.loglog(unlimited["rows"], unlimited["size"], "*-", color="#d55e00", label="any width")
    left.set(xlabel="rows, q", ylabel="hidden neurons")
    limited = results[results["rows"] == ROWS_FOR_WIDTHS].dropna().sort_values("max_width")
    widths, depths = limited["max_width"], limited["depth"]
    right.loglog(widths, depths, "o-", color="#0072b2", label=f"{ROWS_FOR_WIDTHS:,} rows")
    right.loglog(widths, ROWS_FOR_WIDTHS / widths**2, "--", color="#777777", label="q / k²")
    right.set(xlabel="max_width, k", ylabel="hidden layers")
    for axes in (left, right):
        axes.legend(frameon=False)
    figure.savefig(IMAGE_DIRECTORY / "growth.png", dpi=120)


def main():
    cases = [(rows, width) for rows in ROWS for width in (2, None)]
    cases += [(ROWS_FOR_WIDTHS, width) for width in WIDTHS[1:]]
    results = write_results("growth", [measure_size(*case) for case in cases])
    print(results.to_markdown(index=False))
    plot_results(results)


if __name__ == "__main__":
    main()

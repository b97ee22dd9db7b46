"""How the time to fit one net grows with the number of classes, on the same rows.

Run as `python -m benchmarks.classes`. It writes results/classes.csv.
"""

import numpy as np

from benchmarks.common import measure_time, write_results
from pleatnet import PleatClassifier


def make_table(classes, rows=5000, columns=12):
    """Each row's label is the nearest of some random centres, but for noise."""
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, rows, columns))
    centres = rng.normal(size=(classes, columns))
    return X, np.linalg.norm((X + 0.2 * noise)[:, None] - centres, axis=2).argmin(axis=1)


def main():
    PleatClassifier(max_width=None, effort=0.1).fit(*make_table(3, 5000))  # Loads the kernels.
    records = []
    for classes in (10, 100):
        seconds, clf = measure_time(PleatClassifier(max_width=None).fit, *make_table(classes))
        records.append({"classes": classes, "size": clf.network_.size, "seconds": seconds})
    print(write_results("classes", records))


if __name__ == "__main__":
    main()

"""How many flipped labels are among the audit's first doubts, beside cleanlab with a random forest.

Run as `python -m benchmarks.doubt DATA_DIRECTORY`, which holds `tables/` and `raw/`.
With `--time`, it only times the two.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.common import load_tables, measure_time, write_results
from pleatnet import TableEncoder, audit
from pleatnet.tables import labelled

ROWS, FLIPPED, SEEDS = 1200, 0.03, range(100, 105)
TUNED_ON = ("banknote", "wdbc", "ionosphere", "phoneme", "spambase", "digits")
RAW = {
    "raisin": ("Raisin_Dataset.xlsx", "Class"),
    "bank": ("bank-additional.csv", "y"),
    "occupancy": ("occupancy_datatest.txt", "Occupancy"),
    "penguins": ("penguins_raw.csv", "Sex"),
}


def score_with_pleatnet(X, y):
    return audit(X, y, nets=False, max_pairs=0).doubt.to_numpy()


def score_with_cleanlab(X, y):
    from cleanlab.rank import get_label_quality_scores

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    forest = RandomForestClassifier(random_state=0)
    probabilities = cross_val_predict(forest, X, y, cv=folds, method="predict_proba")
    return 1 - get_label_quality_scores(y, probabilities)


def load_all_tables(directory):
    yield from load_tables(directory / "tables")
    for name, (file, target) in RAW.items():
        rows = labelled(directory / "raw" / file, target, na_label=False)
        yield name, TableEncoder().fit_transform(rows.features), pd.factorize(rows.labels)[0]


def flip_labels(X, y, seed):
    rng = np.random.default_rng(seed)
    rows, n_classes = rng.permutation(len(y))[:ROWS], y.max() + 1
    X, y = X[rows], y[rows]
    flipped = rng.choice(len(y), round(FLIPPED * len(y)), replace=False)
    y[flipped] = (y[flipped] + rng.integers(1, n_classes, len(flipped))) % n_classes
    return X, y, flipped


def compute_recall(doubt, flipped):
    return np.isin(np.argsort(-doubt, kind="stable")[: len(flipped)], flipped).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    if options.time:
        cases = [
            flip_labels(X, y, 0)[:2] for n, X, y in load_all_tables(options.data) if n in TUNED_ON
        ]
        ratios = [
            measure_time(score_with_pleatnet, *c, repeats=2)[0]
            / measure_time(score_with_cleanlab, *c)[0]
            for c in cases
        ]
        print(f"pleatnet takes {np.exp(np.log(ratios).mean()):.2f} times cleanlab's time.")
        return
    records = []
    for name, X, y in load_all_tables(options.data):
        for seed in SEEDS:
            *noisy, flipped = flip_labels(X, y, seed)
            methods = {"pleatnet": score_with_pleatnet, "cleanlab": score_with_cleanlab}
            recalls = {
                key: compute_recall(score(*noisy), flipped) for key, score in methods.items()
            }
            records.append({"tuned_on": name in TUNED_ON, "table": name, "seed": seed} | recalls)
    results = write_results("doubt", records).drop(columns="seed")
    print(results.groupby(["tuned_on", "table"]).mean().round(2))
    print(results.groupby("tuned_on").mean(numeric_only=True).round(3))


if __name__ == "__main__":
    main()

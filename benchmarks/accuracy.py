"""Accuracy and log loss on new rows, by stratified 5-fold cross-validation.

Run as `python -m benchmarks.accuracy DIRECTORY...`. It merges what it measures into
results/accuracy.csv, and prints every result that the file holds for the directories' tables.
"""

import argparse
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import (
    MAX_ROWS_FOR_SLOW_METHODS,
    load_tables,
    measure_time,
    merge_results,
    write_results,
)
from pleatnet import PleatClassifier
from pleatnet.classifier.fit import driver

MODELS = {
    "default": PleatClassifier(),
    "any width": PleatClassifier(max_width=None),
    "tolerance": PleatClassifier(tolerance=0.05),
    "accuracy": PleatClassifier(objective="accuracy", max_width=None),
    "accuracy, width 2": PleatClassifier(objective="accuracy"),
    "shares": DummyClassifier(),
    "tree": DecisionTreeClassifier(random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(random_state=0),
    "CatBoost": CatBoostClassifier(iterations=500, verbose=0, allow_writing_files=False),
}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
# Each printed table's column in the file, its scale and its format.
PRINTED_METRICS = [
    ("accuracy", 100, ".1f"),
    ("log_loss", 1, ".3f"),
    ("auc", 100, ".1f"),
    ("size", 1, ".0f"),
]


def cross_validate(model, X, y):
    """Return the mean of each metric over the folds."""
    folds = []
    for train_indices, test_indices in FOLDS.split(X, y):
        fitted = clone(model).fit(X[train_indices], y[train_indices])
        probabilities = fitted.predict_proba(X[test_indices])
        metrics = {
            "accuracy": np.mean(fitted.predict(X[test_indices]).ravel() == y[test_indices]),
            "log_loss": log_loss(y[test_indices], probabilities, labels=np.unique(y)),
        }
        if y.max() == 1:
            metrics["auc"] = roc_auc_score(y[test_indices], probabilities[:, 1])
        if isinstance(fitted, PleatClassifier):
            metrics["depth"] = max(net.depth for net in fitted.networks_)
            metrics["size"] = sum(net.size for net in fitted.networks_)
            metrics["front"] = sum(head.score.size for head in fitted.heads_)
            metrics["exact"] = all(certificate.exact for certificate in fitted.certificates_)
        folds.append(metrics)
    return pd.DataFrame(folds).mean().to_dict()


def print_results(results):
    for _, group in results.groupby(results["classes"] > 2):
        for column, scale, float_format in PRINTED_METRICS:
            table = scale * group.pivot(index="table", columns="method", values=column)
            table = table.reindex(columns=MODELS).dropna(axis=1, how="all")
            table.loc["mean"] = table.mean(skipna=False)
            if table.size:
                print(f"\n{column}\n\n{table.to_markdown(floatfmt=float_format)}")


def time_fits(selected_tables):
    """Time the first fold of each binary table, with every core for CatBoost and one for us."""
    records = []
    for name, X, y in (table for table in selected_tables if table[2].max() == 1):
        train_indices = next(FOLDS.split(X, y))[0]
        record = {"table": name}
        for method in ("accuracy", "CatBoost", "default"):
            if not records:
                clone(MODELS[method]).fit(X[train_indices], y[train_indices])  # Loads the kernels.
            with mock.patch.object(
                driver, "calibrate_trends", wraps=driver.calibrate_trends
            ) as calibrate:
                record[method] = measure_time(
                    clone(MODELS[method]).fit, X[train_indices], y[train_indices]
                )[0]
        record["calibration"] = measure_time(
            driver.calibrate_trends, *calibrate.call_args.args, repeats=3
        )[0]
        records.append(record)
    seconds = write_results("accuracy_seconds", records).set_index("table")
    seconds.loc["total"] = seconds.sum()
    seconds["accuracy / CatBoost"] = seconds["accuracy"] / seconds["CatBoost"]
    search_seconds = seconds["default"] - seconds["calibration"]
    seconds["calibration / rest of default"] = seconds["calibration"] / search_seconds
    print(seconds.to_markdown(floatfmt=".3f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directories", type=Path, nargs="+", help="numeric CSV tables with the label last"
    )
    parser.add_argument("--methods", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tables", nargs="+", help="names of the tables to run; default: all")
    parser.add_argument("--time", action="store_true", help="time the fits, and measure no more")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    all_tables = [
        table
        for directory in arguments.directories
        for table in load_tables(directory)
        if len(table[1]) <= MAX_ROWS_FOR_SLOW_METHODS
    ]
    names = [name for name, _, _ in all_tables]
    if unknown := set(arguments.tables or ()) - set(names):
        parser.error(f"no table is called {', '.join(unknown)}; choose from {', '.join(names)}")
    selected_tables = [table for table in all_tables if table[0] in (arguments.tables or names)]
    if arguments.time:
        return time_fits(selected_tables)
    for name, X, y in selected_tables:
        for method in arguments.methods:
            record = {"table": name, "classes": y.max() + 1, "method": method}
            record |= cross_validate(MODELS[method], X, y)
            print(record, flush=True)
            merge_results("accuracy", [record])
    return print_results(merge_results("accuracy", []).query("table in @names"))


if __name__ == "__main__":
    main()

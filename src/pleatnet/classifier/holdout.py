"""Evaluating a classifier on held-out rows that neither it nor its encoder was fitted on."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from pleatnet.classifier.estimator import PleatClassifier
from pleatnet.errors import PleatnetError, PrecisionError
from pleatnet.messages import Parameter
from pleatnet.tables import TableEncoder, TablePoints, find_categories
from pleatnet.training.cross_validated_models import standardise_columns
from pleatnet.training.sampling import sample_stratified_rows
from pleatnet.utils.arrays import Bools, Floats, Ints

Comparison = Literal["better", "level", "worse"]
MIN_TEST_POINTS = 10
_MAX_UNTESTED_FRACTION = 0.1  # Of the held-out rows, in classes that have no test row.
_Z_95 = 1.96  # The normal quantile of a two-sided 95% interval.


class TooFewPointsError(PleatnetError):
    """The table has too few distinct rows to test on."""


@dataclass(frozen=True)
class Partition:
    """Indices of training and test rows. A held-out copy of a training row is in neither set."""

    training_rows: Ints
    test_rows: Ints
    point: Ints  # For each test row, the index of its distinct point.
    originals: Ints  # For each test row, the row whose cells are encoded: see `TablePoints`.
    kind: str
    description: str
    copy_count: int


@dataclass(frozen=True)
class Holdout:
    """Results on the held-out rows. The field names are the JSON keys of docs/cli-json.md."""

    split: str
    description: str
    copies: int
    rows: int
    training_rows: int
    accuracy: float
    interval: tuple[float, float]
    baseline_class: str
    baseline_accuracy: float
    against_baseline: Comparison
    logistic_accuracy: float
    against_logistic: Comparison
    recall: dict[str, float | None]
    support: dict[str, int]
    depth: int
    size: int
    effort: float


def split_rows(
    features: pd.DataFrame,
    labels: NDArray[Any],
    fraction: float,
    *,
    last: bool = False,
    groups: pd.Series | None = None,
    seed: int = 0,
    max_rows: int | None = None,
) -> Partition:
    """Hold out a fraction of each class's points, of the `last` rows, or of the `groups`.

    `features` are the cells as read. If `max_rows` is given, only a random sample of that many rows
    is split. Raises TooFewPointsError if too few distinct rows remain for testing.
    """
    if not 0 < fraction < 1:
        raise PleatnetError(
            t"{Parameter('holdout')} takes a share between 0 and 1, such as 0.2, not {fraction:g}."
        )
    y, rng = pd.factorize(labels)[0], np.random.default_rng(seed)
    rows = np.sort(sample_stratified_rows(y, max_rows or len(y), rng, balanced_fraction=0))
    points = TablePoints(features, y, rows)
    if groups is not None:
        is_held_out = _sample_groups(groups, fraction, rng)[rows]
        kind, description = "group", f"whole groups of {groups.name!r}, chosen at random"
    elif last:
        is_held_out = np.arange(len(rows)) >= len(rows) - round(fraction * len(rows))
        kind, description = "last", "the last rows, in file order"
    else:
        is_held_out = _sample_stratified(points.class_counts.argmax(axis=1), fraction, rng)[
            points.point_indices
        ]
        kind, description = "stratified", "a stratified random sample"
    is_tested = is_held_out & ~np.isin(points.point_indices, points.point_indices[~is_held_out])
    too_few = len(set(points.point_indices[is_tested])) < min(
        MIN_TEST_POINTS, fraction * len(rows) / 2
    )
    untested = is_held_out & ~np.isin(
        points.y, points.y[is_tested]
    )  # Classes with only copies held out.
    if points.duplicate_count and (
        too_few or untested.sum() > _MAX_UNTESTED_FRACTION * is_held_out.sum()
    ):
        if fraction * len(points.first_rows) < MIN_TEST_POINTS:
            raise TooFewPointsError(points.describe_insufficient_points())
        raise TooFewPointsError(
            t"Holding out {description} leaves too few distinct rows to test on, as copies of "
            t"training rows do not count. {Parameter('split', 'stratified')} keeps copies together."
        )
    if not is_held_out.any():
        raise PleatnetError(
            t"{Parameter('holdout', float(fraction))} holds out no row of {len(rows):,}. Raise it."
        )
    if len(np.unique(points.y[~is_held_out])) < 2:
        raise PleatnetError(
            t"Holding out {description} leaves fewer than two classes to train on. "
            t"Lower {Parameter('holdout')}, or choose another split."
        )
    point = np.unique(points.point_indices[is_tested], return_inverse=True)[1]
    originals = rows[is_tested]
    numeric_columns = {name for name, column in points.columns.items() if column.kind != "text"}
    if points.duplicate_count and numeric_columns.difference(points.input_names):
        originals = TablePoints(features, y).map_to_originals(
            originals
        )  # A sample may lack the original.
    return Partition(
        rows[~is_held_out],
        rows[is_tested],
        point,
        originals,
        kind,
        description,
        points.duplicate_count,
    )


def _sample_groups(groups: pd.Series, fraction: float, rng: np.random.Generator) -> Bools:
    """Return a mask of shape (rows,) that selects a random `fraction` of the groups."""
    categories = find_categories(groups, verbatim=groups.dtype.name == "category")
    names, codes = np.unique(categories.codes, return_inverse=True)
    if len(names) < 2:
        raise PleatnetError(
            t"Column {groups.name!r} has one group only. Choose another {Parameter('group')}."
        )
    n_held_out = np.clip(round(fraction * len(names)), 1, len(names) - 1)
    return rng.permutation(len(names))[codes] < n_held_out


def _sample_stratified(y: Ints, fraction: float, rng: np.random.Generator) -> Bools:
    """Return a mask that selects a random `fraction` of each class in `y`.

    Unlike scikit-learn's splitter, this accepts a class of one point, which stays in training.
    """
    rank, class_sizes = (
        pd.Series(rng.random(len(y))).groupby(y).rank().to_numpy(),
        np.bincount(y)[y],
    )
    return rank <= np.minimum(np.round(fraction * class_sizes), class_sizes - 1)


def evaluate_holdout(
    clf: PleatClassifier,
    encoder: TableEncoder,
    features: pd.DataFrame,
    labels: NDArray[Any],
    partition: Partition,
    monitor: Callable[[Any], bool] | None = None,
    weights: Floats | None = None,
    compute_radius: Callable[[TableEncoder, Floats], Floats] | None = None,
) -> Holdout:
    """Refit copies of a fitted `encoder` and of `clf` on the training rows; score the test rows.

    `weights`, of shape (rows,), apply to the fit and to the scores. The refitted encoder may
    produce different inputs, so `compute_radius` returns the radius for them.
    """
    # Identifier columns are harder to detect in a sample, so drop those found in the full table.
    unused = [
        column.name
        for column in encoder.columns_
        if column.kind == "identifier" and not column.output_names
    ]
    clf, encoder, features = clone(clf), clone(encoder), features.drop(columns=unused)
    training, tested, point = partition.training_rows, partition.test_rows, partition.point
    weights = np.ones(len(labels)) if weights is None else weights
    y_train, y_test = labels[training], labels[tested]
    # Unseen categories are expected here, and the first fit has given every other warning.
    with warnings.catch_warnings(action="ignore"):
        try:
            X = encoder.fit_encode(features.iloc[training], y_train)
            clf.set_params(radius=compute_radius(encoder, X) if compute_radius else 0.0)
            clf.fit(X, y_train, monitor=monitor, sample_weight=weights[training])
        except PrecisionError as error:
            raise PrecisionError(training[error.rows], error.reason) from None
        X_test = encoder.encode(features.iloc[partition.originals])
        is_correct = clf.predict(X_test) == y_test
        logistic_correct = _predict_logistic(X, y_train, weights[training], X_test) == y_test
    majority_class = pd.Series(weights[training]).groupby(y_train).sum().idxmax()

    # A point counts once within its class, and each class keeps its share of the rows.
    y, weight = pd.factorize(y_test)[0], weights[tested] / np.bincount(point)[point]
    weight *= (np.bincount(y, weights[tested]) / np.bincount(y, weight))[y]
    weight /= weight.sum()
    class_masks = {str(label): y_test == label for label in np.unique(labels)}
    accuracy = float(np.average(is_correct, weights=weight))
    # Effective sample size.
    effective_count = round(1 / np.square(np.bincount(point, weight)).sum())
    low, high = binomtest(round(accuracy * effective_count), effective_count).proportion_ci(
        method="wilson"
    )
    return Holdout(
        split=partition.kind,
        description=partition.description,
        copies=partition.copy_count,
        rows=len(y_test),
        training_rows=len(training),
        accuracy=accuracy,
        interval=(float(low), float(high)),
        baseline_class=str(majority_class),
        baseline_accuracy=float(np.average(y_test == majority_class, weights=weight)),
        against_baseline=_compare_accuracy(
            np.bincount(point, weight * (1 * is_correct - (y_test == majority_class)))
        ),
        logistic_accuracy=float(np.average(logistic_correct, weights=weight)),
        against_logistic=_compare_accuracy(
            np.bincount(point, weight * (1 * is_correct - logistic_correct))
        ),
        recall={
            name: float(np.average(is_correct[mask], weights=weight[mask])) if mask.any() else None
            for name, mask in class_masks.items()
        },
        support={name: int(mask.sum()) for name, mask in class_masks.items()},
        depth=max(net.depth for net in clf.networks_),
        size=sum(net.size for net in clf.networks_),
        effort=float(clf.effort),
    )


def _predict_logistic(X: Floats, y: NDArray[Any], weight: Floats, X_test: Floats) -> NDArray[Any]:
    """Return the labels that logistic regression, fitted on `X` and `y`, gives `X_test`.

    The scaling uses the test rows too, but not their labels.
    """
    scaled = np.column_stack(
        [standardise_columns(np.vstack([X, X_test])), np.zeros(len(X) + len(X_test))]
    )
    model = LogisticRegression(tol=1e-3).fit(scaled[: len(X)], y, weight / weight.mean())
    return model.predict(scaled[len(X) :])


def _compare_accuracy(gains: NDArray[Any]) -> Comparison:
    """Run McNemar's test on `gains`: each point's accuracy contribution minus the other model's."""
    if abs(gains.sum()) <= _Z_95 * np.linalg.norm(gains):
        return "level"
    return "better" if gains.sum() > 0 else "worse"

"""`certify`: from bounds on a net's margins to a `Certificate` that lists the failing rows.

Each row's box is tried first, and the row alone only where that fails. This distinguishes fragile
rows from misclassified ones. Errors are then compared with those that conflicts force.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate.enclosure import Prover, has_nonzero_radius, validate_radius
from pleatnet.errors import PleatnetError
from pleatnet.network import Network, import_model
from pleatnet.tables.conflicts import Conflicts, find_conflicts, reject_merged_integers
from pleatnet.utils.arrays import Bools, Floats, Ints, Precision


@dataclass(frozen=True)
class Certificate:
    """What is proven about a net on a set of rows. Row indices start at 0.

    Attributes
    ----------
    precision : {"float64", "float32", "int32"}
        The arithmetic that the proof covers.
    n_rows : int
        The number of rows covered. Nothing is claimed about any other row.
    margin : float
        A lower bound, over all rows, on the absolute output or, with several outputs, on the
        largest minus the second largest; 0 if a row is unproven, fragile or out of range.
    misclassified : list of int
        Every row that is not proven to get its label, on its entire box if it has one. For int32,
        this includes every row outside the model's ranges.
    unproven : list of int
        The misclassified rows on which rounding could decide the prediction.
    fragile : list of int
        The misclassified rows that are proven to get their label, but not on their entire box.
    conflicts : list of list of int
        Groups of identical rows with different labels.
    rounding_conflicts : list of list of int
        The conflicts whose rows are equal only up to rounding.
    forced : int
        The number of errors that the conflicts force on any classifier.
    given_up : list of int
        The misclassified rows, excluding those of conflicts that have only their forced errors.
    radius : list of float
        For each column, how far a box extends on each side of its row. Empty without boxes.
    narrowed : list of int
        The rows whose box is smaller than `radius`. A fit shrinks boxes that overlap a box of
        another label.
    """

    precision: Precision | Literal["int32"]
    n_rows: int
    margin: float
    misclassified: list[int]
    unproven: list[int] = field(default_factory=list)
    conflicts: list[list[int]] = field(default_factory=list)
    forced: int = 0
    given_up: list[int] = field(default_factory=list)
    rounding_conflicts: list[list[int]] = field(default_factory=list)
    fragile: list[int] = field(default_factory=list)
    radius: list[float] = field(default_factory=list)
    narrowed: list[int] = field(default_factory=list)

    @property
    def exact(self) -> bool:
        """Whether every row provably gets its label, except for the forced errors."""
        return not self.unproven and not self.given_up

    def __repr__(self) -> str:
        boxes = ""
        if self.radius:
            boxes = f"radius<={max(self.radius):.3g}, narrowed={len(self.narrowed)}, "
        return (
            f"Certificate(exact={self.exact}, rows={self.n_rows}, "
            f"misclassified={len(self.misclassified)}, forced={self.forced}, {boxes}"
            f"margin={self.margin:.3g}, precision={self.precision!r})"
        )


def certify(net: Any, X: ArrayLike, y: ArrayLike, radius: ArrayLike = 0.0) -> Certificate:
    """Prove which rows `net` classifies correctly, for any order of summation.

    Parameters
    ----------
    net : Network, MLPClassifier, torch.nn.Sequential, or an ONNX model or its path
        Any net. A row skips nearly all of a pleated tail; other layers are bounded one by one.
    X : array of shape (rows, net.n_inputs)
    y : array of shape (rows,)
        True, or 1, where the output should be positive. With several outputs, the index of the one
        that should be largest. For a scikit-learn model, its own labels.
    radius : float, or array of shape (columns,) or (rows, columns), default=0.0
        Prove every input that is within this of a row in each column, and not the row alone.

    Examples
    --------
    >>> net = Network([([[1], [-1]], [0, 0])], ([-1, -1], 0.5))
    >>> certify(net, [[-1], [0], [1]], [False, True, False]).exact
    True
    >>> certify(net, [[-1], [0], [1]], [False, True, True]).misclassified
    [2]
    >>> certify(net, [[-1], [0], [1]], [False, True, False], radius=0.4).exact
    True
    """
    if not isinstance(net, Network):
        model = import_model(net)
        radius, rows = model.align_with_inputs(radius, X, "radius"), model.extract_features(X)
        model.host.check_outputs(rows)
        return certify(model.network, rows, model.encode_labels(y), radius)
    radius = import_model(net).align_with_inputs(radius, X, "radius")
    rows = net.check_rows(X)
    if not len(rows):
        raise PleatnetError(f"X must have at least one row, got shape {rows.shape}.")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise PleatnetError(
            f"X must have no NaN or infinity, got {rows[row, column]} in row {row}, "
            f"column {column}. Replace the value or remove the row."
        )
    expected, radii = _validate_labels(net, y, len(rows)), validate_radius(radius, rows.shape)
    misclassified, unproven, fragile, margin = prove_rows(net, rows, expected, radii)
    max_radii, narrowed = [], []
    if has_nonzero_radius(radii).any():
        max_radii = radii.max(axis=0).tolist()
        narrowed = np.flatnonzero((radii < max_radii).any(axis=1)).tolist()

    # Identical rows cannot be proven to get different labels, so a conflict implies an error.
    conflicts = Conflicts([], [], 0)
    if (misclassified & ~fragile).any():
        conflicts = find_conflicts(rows, expected, net.precision)
    reject_merged_integers(X, rows, conflicts.groups)
    # A conflict's misclassified rows count as given up only if there are more than it forces.
    given_up = misclassified.copy()
    for members in conflicts.groups:
        forced = len(members) - np.bincount(expected[members]).max()
        given_up[members] &= misclassified[members].sum() > forced
    return Certificate(
        net.precision,
        len(rows),
        margin,
        misclassified=np.flatnonzero(misclassified).tolist(),
        unproven=np.flatnonzero(unproven).tolist(),
        conflicts=conflicts.groups,
        rounding_conflicts=conflicts.rounded_groups,
        forced=conflicts.forced_error_count,
        given_up=np.flatnonzero(given_up).tolist(),
        fragile=np.flatnonzero(fragile).tolist(),
        radius=max_radii,
        narrowed=narrowed,
    )


class RowProof(NamedTuple):
    """A `Certificate`'s misclassified, unproven and fragile rows as masks, and its margin."""

    misclassified: Bools
    unproven: Bools
    fragile: Bools
    margin: float


def prove_rows(net: Network, rows: Floats, expected: Bools | Ints, radii: Floats) -> RowProof:
    """Prove that `rows` get the answers `expected`, shaped (rows,), without validating them.

    `rows` and `radii` are shaped (rows, inputs). Conflicts are not detected; see `certify`.
    """
    prover, has_box = Prover(net), has_nonzero_radius(radii)
    fragile = np.zeros(len(rows), bool)
    answers: Ints
    if has_box.any():
        # Prove the boxes first, and the row alone only where that fails.
        answers, margins = expected.astype(np.int64), np.full(len(rows), -np.inf)
        margins[has_box] = prover.bound_margins(rows[has_box], radii[has_box], answers[has_box])
        remaining = ~prover.is_proven(margins, answers)
        answers[remaining], margins[remaining] = prover.predict_with_margins(rows[remaining])
        fragile = has_box & remaining & prover.is_proven(margins, answers) & (answers == expected)
    else:
        answers, margins = prover.predict_with_margins(rows)
    unproven = ~prover.is_proven(margins, answers)
    margin = 0.0 if unproven.any() or fragile.any() else abs(float(margins.min()))
    return RowProof(unproven | fragile | (answers != expected), unproven, fragile, margin)


def _validate_labels(net: Network, y: ArrayLike, n_rows: int) -> Ints:
    """Return `y` as class indices shaped (n_rows,), or raise a `PleatnetError`."""
    labels, n_classes = np.asarray(y), max(2, net.n_outputs)
    if labels.shape == (n_rows,):
        if labels.dtype == bool:
            return labels.view(np.int8)
        if np.isin(labels, np.arange(n_classes)).all():
            return labels.astype(np.int64)
    received = f"{np.array2string(labels, threshold=6)} with shape {labels.shape}"
    if net.n_outputs > 1:
        raise PleatnetError(
            f"y must hold, for each of the {n_rows:,} rows, the index of the output that should be "
            f"largest, from 0 to {n_classes - 1}; got {received}."
        )
    raise PleatnetError(
        f"y must hold {n_rows:,} booleans, true where the output should be positive; "
        f"got {received}. For a fitted classifier, pass y == clf.classes_[1]."
    )

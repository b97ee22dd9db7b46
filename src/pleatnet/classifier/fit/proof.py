"""Proving a head on rows, for both `fit` and `verify`. A row without a radius is a box of radius 0.

A head predicts in two ways: through its layers, and through the lookup that `predict` runs. A row
is proven correct only if both are proven to give its label on its entire box. An int32 head's C
header returns -1 outside its ranges, so a row outside them is never proven correct.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate import (
    Certificate,
    RowTally,
    prove_rows,
    search_proven_radii,
    tally_rows,
    validate_radius,
)
from pleatnet.classifier.fit.head import Head, Lookup
from pleatnet.classifier.problem import Problem, build_problems
from pleatnet.network import Network
from pleatnet.tables.distinct_rows import DistinctRows
from pleatnet.tables.duplicates import find_mixed_label_groups
from pleatnet.utils.arrays import Bools, Floats, Ints


class Proof(NamedTuple):
    """The result of proving a net's layers and its lookup."""

    certificate: Certificate
    not_proven_correct: Bools  # Shape (rows,): either is not proven to give the label on the box.
    undecided: Ints  # Indices of rows on which the two are not even proven to agree.
    agrees_in_range: bool  # For int32, whether the two agree on every input in range.
    out_of_range: Bools  # Shape (rows,): the row is outside the ranges. Implies not proven correct.


def prove_head(
    network: Network, lookup: Lookup, problem: Problem, lookup_failures: Ints | None = None
) -> Proof:
    """Prove `network` and `lookup` on every row's box.

    `lookup_failures` holds the row indices on which looser bounds did not prove `lookup`, if known.
    It only saves work: the result is that of a call without it.
    """
    rows, labels, full_radius = problem.rows, problem.row_labels, problem.full_radius
    agrees, layer_proof = lookup.agrees_in_range(network), None
    if agrees:
        layer_proof = lookup.prove_integer_rows(rows.X, labels)
    if layer_proof:
        lookup_failures = np.flatnonzero(layer_proof.misclassified)
    else:
        radii = np.broadcast_to(problem.radius, rows.X.shape)
        layer_proof = prove_rows(network, rows.X, labels, radii)
        if lookup_failures is None:
            lookup_failures = lookup.find_unproven_rows(problem.inputs, problem.radius, labels)
        elif len(lookup_failures := lookup_failures[~layer_proof.misclassified[lookup_failures]]):
            lookup_failures = lookup_failures[
                lookup.find_unproven_rows(
                    problem.inputs[lookup_failures], radii[lookup_failures], labels[lookup_failures]
                )
            ]
    not_proven_correct = layer_proof.misclassified.copy()
    not_proven_correct[lookup_failures] = True
    out_of_range = lookup.compute_out_of_range_mask(rows.X).any(axis=1)
    not_proven_correct |= out_of_range
    failed_rows, unproven = np.flatnonzero(not_proven_correct), np.flatnonzero(layer_proof.unproven)
    undecided = unproven
    if len(failed_rows):
        X = rows.inputs[failed_rows]
        undecided = np.union1d(
            unproven, failed_rows[lookup.find_unproven_rows(X, 0.0, network.answers(X))]
        )

    fragile = np.flatnonzero(
        not_proven_correct & ~out_of_range & (layer_proof.fragile | ~layer_proof.misclassified)
    )
    conflicts = (
        find_mixed_label_groups(rows.point_indices, labels) if rows.forced_error_count else []
    )
    # With a net for each class, a conflict's winner need not be this net's own majority.
    forced = problem.resolved_labels != labels
    certificate = Certificate(
        network.precision if lookup.ranges is None else "int32",
        len(labels),
        margin=0.0 if len(fragile) or out_of_range.any() else layer_proof.margin,
        misclassified=failed_rows.tolist(),
        unproven=unproven.tolist(),
        conflicts=conflicts,
        rounding_conflicts=[group for group in conflicts if np.ptp(rows.X[group], axis=0).any()],
        forced=int(np.count_nonzero(forced)),
        given_up=failed_rows[~forced[failed_rows]].tolist(),
        fragile=fragile.tolist(),
        radius=[] if full_radius is None else full_radius.tolist(),
        narrowed=[]
        if full_radius is None
        else np.flatnonzero((problem.radius < full_radius).any(1)).tolist(),
    )
    return Proof(certificate, not_proven_correct, undecided, agrees, out_of_range)


@dataclass(frozen=True)
class Verification(RowTally):
    """The result of `PleatClassifier.verify`: a `RowTally`, and whether it meets the tolerance.

    Attributes
    ----------
    holds : bool
        Whether every row's answer is proven, `out_of_range` is empty, and no more rows are
        misclassified or unproven than `forced` plus `allowed`.
    out_of_range : list of int
        The indices of the rows outside an int32 model's `ranges_`, for which its C header returns
        -1. Each is also in `unproven` or, if `predict` is wrong on it, in `misclassified`.
    forced : int
        The errors that conflicts among these rows force.
    allowed : int or float
        The further errors, or their weight, that the model's tolerance permits.
    certificates : list of Certificate
        One for each net.
    """

    holds: bool
    out_of_range: list[int]
    forced: int
    allowed: float
    certificates: list[Certificate]


def verify_heads(
    heads: list[Head], rows: DistinctRows, predictions: Ints, n_classes: int, tolerance: float
) -> Verification:
    """Prove a model's nets again, with the radius and the ranges that they were fitted for.

    `predictions` holds the class index that `predict` gives each row.
    """
    radius = np.array(heads[0].certificate.radius) if heads[0].certificate.radius else None
    problems = build_problems(rows, n_classes, len(heads), tolerance, radius)
    proofs = [
        prove_head(head.network, head, problem)
        for head, problem in zip(heads, problems, strict=True)
    ]
    not_proven_correct = np.any([proof.not_proven_correct for proof in proofs], axis=0)
    out_of_range = np.any([proof.out_of_range for proof in proofs], axis=0)
    allowed = rows.compute_error_budget(tolerance)
    holds = (
        rows.weights[not_proven_correct].sum() - rows.weights[rows.is_outvoted].sum() <= allowed
        and not out_of_range.any()
        and not any(len(proof.undecided) for proof in proofs)
        and all(proof.agrees_in_range for proof in proofs)
    )
    certificates = [proof.certificate for proof in proofs]
    tally = tally_rows(certificates, np.flatnonzero(predictions != rows.codes).tolist())
    return Verification(
        **vars(tally),
        holds=bool(holds),
        out_of_range=np.flatnonzero(out_of_range).tolist(),
        forced=rows.forced_error_count,
        allowed=allowed,
        certificates=certificates,
    )


def compute_proven_radii(heads: list[Head], X: Floats, scale: ArrayLike) -> Floats:
    """Return, for each row, a t such that layers and `predict` keep its label on x ± t * scale.

    With a head for each class, t is 0 unless exactly one head predicts positive, because the
    trends decide the other rows. The result has shape (rows,).
    """
    scales = validate_radius(scale, X.shape, "scale")
    per_head = [
        search_proven_radii(head.network, head.find_unproven_rows, X, scales) for head in heads
    ]
    predictions, radii = zip(*per_head, strict=True)
    decided = len(heads) == 1 or np.sum(predictions, axis=0) == 1
    return np.where(decided, np.min(radii, axis=0), 0.0)

"""Proving dense layers with bumps, in memory that is linear in the number of rows.

Merging all bumps into one network would take quadratic memory. So rows are proven in small groups,
each on a network that has only the bumps that are nonzero somewhere on the group's boxes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pleatnet.certificate import Certificate, prove_rows, tally_rows
from pleatnet.geometry.bumps import Boxes
from pleatnet.network import Branch, Bump, Imported, Network
from pleatnet.utils.arrays import Floats, Ints

_GROUP_ROWS = 32


def prove_with_bumps(
    dense: Network, bumps: Sequence[Bump], X: Floats, y: Ints, radii: Floats
) -> Certificate:
    """Return the certificate of `dense` plus `bumps` on a box around each row.

    X and `radii` are shaped (rows, features), and y (rows,) holds output indices.
    """
    branch, boxes = Branch.from_bumps(bumps, dense.output[1]), Boxes.from_rows(X, y, radii)
    groups, uncovered = [], []  # (row indices, bump indices) pairs; rows whose boxes meet no bump.
    for rows in np.array_split(np.arange(len(X)), len(X) // _GROUP_ROWS + 1):
        intersects = branch.compute_max_heights(boxes.low[rows], boxes.high[rows]) > 0
        uncovered.append(rows[~intersects.any(axis=1)])
        groups.append((rows[intersects.any(axis=1)], np.flatnonzero(intersects.any(axis=0))))
    groups.append((np.concatenate(uncovered), np.arange(0)))
    is_unproven, margin = np.zeros(len(X), bool), np.inf
    for rows, bump_indices in groups:
        if len(rows):
            net = dense.with_bumps([bumps[index] for index in bump_indices.tolist()])
            group_proof = prove_rows(net, X[rows], y[rows], radii[rows])
            is_unproven[rows], margin = group_proof.misclassified, min(margin, group_proof.margin)
    max_radii = radii.max(axis=0)
    return Certificate(
        dense.precision,
        len(X),
        margin,
        misclassified=np.flatnonzero(is_unproven).tolist(),
        given_up=np.flatnonzero(is_unproven).tolist(),
        radius=max_radii.tolist() if max_radii.any() else [],
        narrowed=np.flatnonzero((radii < max_radii).any(axis=1)).tolist(),
    )


def verify_imported_model(model: Imported, X: Any, y: Any, lines: Ints) -> dict[str, Any]:
    """Prove a model, with any bumps, on X; return the JSON report of the `verify` command.

    `lines` (rows,) holds each row's line number in its file.
    """
    dense, bumps, rows, labels = (
        model.dense,
        model.host.bumps,
        model.extract_features(X),
        model.encode_labels(y),
    )
    model.host.check_logits(model.prepare_inputs(X), rows)
    misclassified = np.flatnonzero(model.answers(X) != labels).tolist()
    certificate = prove_with_bumps(dense, bumps, rows, labels, np.zeros(rows.shape))
    # A row that the model's own runtime misclassifies is never counted as proven.
    failed = sorted({*certificate.misclassified, *misclassified})
    tally = tally_rows([replace(certificate, misclassified=failed)], misclassified)
    return {
        "holds": not failed,
        "rows": len(rows),
        "precision": dense.precision,
        "features": model.features_name,
        **tally.to_report(lines),
        "bumps": len(bumps),
        "patched_lines": lines[
            Branch.from_bumps(bumps, dense.output[1]).compute_logit_offsets(rows).any(axis=1)
        ].tolist(),
    }

"""`patch`: find the rows that need a bump, add the bumps, and prove the result.

1. Import the model's dense layers, and validate them against its runtime.
2. Choose a box of features around each *case* (a row of X).
3. Select the cases that are misclassified, tied, or not provable on their box.
4. Cover those with bumps that avoid the other cases, earlier bumps and the rows of `keep`.
5. Prove every case, add the branch to a copy of the model, and run that copy on the cases.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.errors import PleatnetError, PrecisionError
from pleatnet.geometry.bumps import NO_LABEL, Boxes, build_conflict_error, find_bumps
from pleatnet.messages import Parameter
from pleatnet.network import Bump, Imported, Network, get_column_names, import_dense_layers
from pleatnet.patching.patched import Patched
from pleatnet.patching.proof import prove_with_bumps
from pleatnet.patching.radius import choose_radii
from pleatnet.utils.arrays import Bools, Floats, Ints

MAX_ROWS = 5000  # Rows that need a bump. Time is quadratic in this: each avoids the others.
_MIN_ODDS = 20  # The minimum odds of a patched row's label: a probability of 0.95.


def patch(
    model: Any,
    X: Any,
    y: ArrayLike,
    radius: Any = None,
    keep: Any = None,
    features: str | None = None,
) -> Patched:
    """Add a branch to a model, so that it provably gives these rows their labels.

    Each row that needs it gets a *bump*, which is exactly 0 a little way outside the row's box.
    Elsewhere the outputs are the model's own, bit for bit.

    Parameters
    ----------
    model : ONNX model or path, torch module, scikit-learn classifier, Network or Patched
        Its logits must come from dense layers. It is not changed.
    X : rows, as the model takes them
        Those that must be right. A dict or a tuple holds several inputs.
    y : array of shape (rows,)
        A scikit-learn model's own labels. Otherwise the index of the output that should be largest
        or, for a single output, 1 where it should be positive. An ONNX file's classes also work.
    radius : None, "auto", float, array or dict by column name, default=None
        How far each box extends in each feature. By default, just past the model's own noise.
        "auto" goes halfway to the nearest row of `keep`, so that near copies are corrected too.
    keep : rows, optional
        Those whose outputs must not change: usually the training rows. They also show what new
        rows look like, so that a bump needs fewer neurons to avoid those.
    features : str, optional
        The ONNX tensor that the branch reads, or the submodule or pipeline step whose input it
        reads. By default the inputs of a dense ReLU chain, and else of the last dense layers.

    Returns
    -------
    Patched

    Raises
    ------
    PrecisionError
        If rows of different labels have equal features, or their boxes meet.

    Examples
    --------
    >>> net = Network([], ([1.0], 0.0))
    >>> fixed = patch(net, [[2.0]], [0], radius=0.5, keep=[[1.0], [3.0]])
    >>> fixed.model.answers([[1.0], [1.5], [2.5], [3.0]]).tolist()
    [1, 0, 0, 1]
    """
    imported = import_dense_layers(model, features, X)
    has_fixed_features = imported.host.bumps or isinstance(model, Network | Imported)
    if has_fixed_features and features not in (None, imported.features_name):
        raise PleatnetError(
            t"{Parameter('features')} cannot be {features!r} for a Network or a patched model, "
            t"whose features are already fixed. Omit it."
        )
    dense, earlier_bumps = imported.dense, list(imported.host.bumps)
    rows, labels = imported.extract_features(X), imported.encode_labels(y)
    if not len(rows) or len(labels) != len(rows):
        raise PleatnetError(
            f"X has {len(rows):,} rows and y {len(labels):,} labels. Give at least one row, and "
            "one label for each."
        )
    # A model without names takes those of X, so that `keep` is matched to them.
    imported = replace(imported, feature_names=imported.feature_names or get_column_names(X))
    is_empty = keep is None or (isinstance(keep, list) and not keep)
    keep_rows = rows[:0] if is_empty else imported.extract_features(keep, "keep")
    ambiguous = imported.host.check_logits(imported.prepare_inputs(X), rows)

    earlier_boxes = _compute_support_boxes(earlier_bumps, rows)
    radii, grown = choose_radii(
        radius, imported, X, Boxes.from_rows(rows, labels), earlier_boxes, keep_rows
    )
    is_misclassified = imported.answers(X) != labels
    needs_bump, correct_indices = is_misclassified | ambiguous, np.flatnonzero(~is_misclassified)
    if len(correct_indices):
        proof = prove_with_bumps(
            dense,
            earlier_bumps,
            rows[correct_indices],
            labels[correct_indices],
            radii[correct_indices],
        )
        needs_bump[correct_indices[proof.misclassified]] = True
    if (count := np.count_nonzero(needs_bump)) > MAX_ROWS:
        raise PleatnetError(
            f"X has {count:,} rows to correct, and a patch takes at most {MAX_ROWS:,}. Train the "
            "model on these rows first."
        )
    bumps, keep_inside = _build_bumps(
        dense, Boxes.from_rows(rows, labels, radii), needs_bump, earlier_boxes, keep_rows
    )
    certificate = prove_with_bumps(dense, earlier_bumps + bumps, rows, labels, radii)
    if failed := certificate.misclassified:
        reason = f"cannot be proven, as {dense.precision} may overflow there. Scale them down."
        raise PrecisionError(failed, reason)

    patched = Patched.from_bumps(
        imported,
        bumps,
        certificate,
        radius=radii,
        grown=grown,
        wrong=np.flatnonzero(is_misclassified).tolist(),
        fragile=np.flatnonzero(needs_bump & ~is_misclassified).tolist(),
        n_keep=len(keep_rows),
        keep_inside=keep_inside,
    )
    _check_cases(patched, X, labels, rows)
    return (
        replace(patched, keep_changed=patched.changed(keep).tolist()) if len(keep_rows) else patched
    )


def _check_cases(patched: Patched, X: Any, labels: Ints, features: Floats) -> None:
    """Run the patched model, and raise unless every output gives each row of X its label."""
    failed = patched.host.check_outputs(patched.prepare_inputs(X)) | (patched.answers(X) != labels)
    if not failed.any():
        return
    if not np.array_equal(patched.extract_features(X)[failed], features[failed]):
        reason = "have different features in each run. Disable any randomness."
    else:
        reason = (
            "do not get their labels from every output of the patched model: its scores saturate "
            "and tie, or depend on the other rows of a batch. Make the model return its logits, "
            "computed from each row alone."
        )
    raise PrecisionError(np.flatnonzero(failed), reason)


def _compute_support_boxes(bumps: list[Bump], rows: Floats) -> Boxes:
    """Return the boxes outside which the bumps are 0. Open sides are clipped to `rows`' range."""
    low, high = np.reshape(
        [(bump.low, bump.high) for bump in bumps], (-1, 2, rows.shape[1])
    ).swapaxes(0, 1)
    low = np.where(np.isinf(low), rows.min(axis=0), low)
    high = np.where(np.isinf(high), rows.max(axis=0), high)
    return Boxes(low, high, np.array([bump.label for bump in bumps], np.intp))


def _build_bumps(
    dense: Network, cases: Boxes, needs_bump: Bools, earlier_boxes: Boxes, keep_rows: Floats
) -> tuple[list[Bump], list[int]]:
    """Return bumps for the cases in `needs_bump`, and the indices of `keep_rows` in their boxes.

    Raise `PrecisionError` if such a box meets a case or an earlier bump of another label.
    """
    boxes = replace(cases, labels=np.where(needs_bump, cases.labels, NO_LABEL)) + earlier_boxes
    is_target, margin = (
        np.pad(needs_bump, (0, len(earlier_boxes))),
        np.log(_MIN_ODDS * max(dense.n_outputs - 1, 1)),
    )
    bumps, overlaps = find_bumps(dense, boxes, is_target, keep_rows, local=True, margin=margin)
    for other_index, case_index in overlaps:
        if len(cases) <= other_index < len(boxes):
            remedy = "Patch the original with all the cases."
            raise PrecisionError([case_index], f"meet an earlier patch of another label. {remedy}")
        if other_index < len(cases) and cases.labels[other_index] != cases.labels[case_index]:
            raise build_conflict_error([case_index, other_index], dense.precision)
    return bumps, sorted(
        {other_index - len(boxes) for other_index, _ in overlaps if other_index >= len(boxes)}
    )

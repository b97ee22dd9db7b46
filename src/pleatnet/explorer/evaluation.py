"""The answers and the proof of a model on all rows of a page, from `predict` and `verify`."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import joblib
import numpy as np

from pleatnet.certificate import (
    certify,
    describe_proven_radius,
    describe_radius,
    proven_radius,
    tally_rows,
)
from pleatnet.classifier import PleatClassifier
from pleatnet.explorer.views.dataset import Dataset, Model, compute_input_spreads
from pleatnet.explorer.views.net import build_drawn_nets
from pleatnet.explorer.views.radius import choose_radius_sample_size
from pleatnet.patching import Patched
from pleatnet.utils.arrays import Floats

# The fraction of the budget for proven radii that a model fitted only for comparison gets.
_COMPARISON_BUDGET_FRACTION = 0.01
_MAX_PAPER_LAYERS = 32  # The paper's net proves a radius layer by layer, which is slow.


class Evaluation:
    """A model evaluated on a dataset.

    The user's model (`is_user_model`) is proven again. A model that was just fitted on these rows
    reuses its certificate.

    Attributes
    ----------
    answers : array of shape (rows,)
        The class index that the model predicts.
    tally
        The proven, misclassified and unproven rows.
    failed_indices : array
        The rows that are not proven correct.
    groups : dict of str to array
        The indices of the rows that a reader can step through, by the reason why they are notable.
    was_fitted_on_other_rows : bool
        Whether the stored certificates are known to describe other rows.
    minimal : bool
        Whether it is proven that no net for these rows is smaller.
    """

    def __init__(self, model: Model, dataset: Dataset, is_user_model: bool = True) -> None:
        X, codes, self.nets = dataset.X, dataset.codes, build_drawn_nets(model, dataset)
        self.was_fitted_on_other_rows = self.minimal = self._has_stored_margins = False
        if isinstance(model, PleatClassifier):
            model = model.with_schema(cast(Any, None))  # The rows are already encoded.
            self.answers = model.encode_labels(model.predict(X))
            if is_user_model or len(self.nets) > 1:
                proof: Any = model.verify(X, model.classes_[codes], dataset.weights)
                self.holds, certificates = proof.holds, proof.certificates
            else:  # Its fit has just run the same proof on the same rows.
                self.holds, proof, certificates = True, model.certificate_, model.certificates_
            self.was_fitted_on_other_rows = any(
                (stored.n_rows, len(stored.misclassified))
                != (current.n_rows, len(current.misclassified))
                for stored, current in zip(model.certificates_, certificates, strict=True)
            )
            self._has_stored_margins = all(
                math.isclose(stored.margin, current.margin, rel_tol=1e-6)
                for stored, current in zip(model.certificates_, certificates, strict=True)
            )
            self.minimal = (
                len(self.nets) == 1
                and model.heads_[0].minimal
                and not self.was_fitted_on_other_rows
            )
        else:
            self.answers, proof = model.network.answers(X), certify(model.network, X, codes)
            self.holds, certificates = proof.exact, [proof]
        self.model, self.dataset, self.is_user_model, self.forced = (
            model,
            dataset,
            is_user_model,
            proof.forced,
        )
        self.tally = tally_rows(certificates, np.flatnonzero(self.answers != codes).tolist())
        self.failed_indices = np.union1d(self.tally.misclassified, self.tally.unproven).astype(
            np.intp
        )
        narrowed = {row for certificate in certificates for row in certificate.narrowed}
        self.certificate = replace(
            certificates[0],
            margin=min(certificate.margin for certificate in certificates),
            narrowed=sorted(narrowed.difference(self.failed_indices.tolist())),
        )
        original_answers = model.original.answers(X) if isinstance(model, Patched) else self.answers
        groups = {
            "changed": np.flatnonzero(self.answers != original_answers),
            "wrong": np.array(self.tally.misclassified, np.intp),
            "unproven": np.array(self.tally.unproven, np.intp),
            "overruled": self.nets[0].overruled,
        }
        self.groups = {name: rows for name, rows in groups.items() if len(rows)}

    def describe_lower_bound(self) -> dict[str, Any]:
        """Return the proven bound on the `size` of any net that gets the same rows right.

        `rowsKey` identifies those rows, so that models can share a bound. It is None unless the
        stored certificates match the page's rows. `hasMinDepth` says whether no net of width 2 has
        fewer layers.
        """
        if not isinstance(self.model, PleatClassifier):
            return {"size": 0, "rowsKey": None, "hasMinDepth": False}
        (head, *other_heads), dataset = self.model.heads_, self.dataset
        is_for_these_rows = self._has_stored_margins and not self.was_fitted_on_other_rows
        rows = [np.delete(part, self.failed_indices, axis=0) for part in (dataset.X, dataset.codes)]
        return {
            "size": self.model.least_size_,
            "rowsKey": joblib.hash(rows) if is_for_these_rows else None,
            "hasMinDepth": not other_heads
            and head.network.width == 2
            and head.network.depth == head.least_depth,
        }

    def describe_radii(self) -> str:
        """Describe the boxes that the proof covers, and the minimum and median radius."""
        model, dataset, network = self.model, self.dataset, self.nets[0].network
        is_slow = getattr(model, "method", "") == "paper" and network.depth > _MAX_PAPER_LAYERS
        # A radius is meaningless for integer inputs, and unbounded for a constant answer.
        is_constant = not any(net.network.readout[0].any() for net in self.nets)
        if (
            self.certificate.precision == "int32"
            or is_constant
            or (is_slow and not self.is_user_model)
        ):
            return ""
        max_row_count = choose_radius_sample_size(
            model, 1 if self.is_user_model else _COMPARISON_BUDGET_FRACTION
        )
        rows, scale = (
            dataset.X[dataset.sample_indices(max_row_count)],
            compute_input_spreads(dataset.encoder, dataset.X),
        )
        text = describe_proven_radius(self._compute_proven_radii(rows, scale), advise=False)
        if text and len(rows) < len(dataset.X):
            text = f"Among a sample of {len(rows):,} rows: {text[0].lower()}{text[1:]}"
        certificate = self.certificate
        if certificate.radius and len(dataset.columns) == 2:  # Count the boxes as they are drawn.
            certificate = replace(
                certificate, narrowed=np.flatnonzero(self._box_fractions < 1).tolist()
            )
        box_text = describe_radius(certificate, dataset.columns) if self.holds else ""
        if len(self.failed_indices):
            box_text = box_text.replace("each row", "each row that is proven right")
        return f"{box_text} {text}".strip()

    def compute_boxes(self) -> Floats:
        """Return a patch's bumps, or the rows' proven boxes, shaped (boxes, 2 corners, columns)."""
        if isinstance(self.model, Patched):
            return np.clip([[bump.low, bump.high] for bump in self.model.bumps], -1e300, 1e300)
        if not self.certificate.radius:
            return np.empty(0)
        X, radii = self.dataset.X, np.outer(self._box_fractions, self.certificate.radius)
        return np.delete(np.stack([X - radii, X + radii], axis=1), self.failed_indices, axis=0)

    @cached_property
    def _box_fractions(self) -> Floats:
        """The fraction of the radius that is proven for each row; 1 for `failed_indices`.

        A row that the fit narrowed can reach 1, if the net misclassifies its neighbour.
        """
        X, narrowed = self.dataset.X, self.certificate.narrowed
        fractions = np.ones(len(X))
        if narrowed:
            radius = np.array(self.certificate.radius)
            fractions[narrowed] = self._compute_proven_radii(X[narrowed], radius).clip(max=1)
        return fractions

    def _compute_proven_radii(self, X: Floats, scale: Floats) -> Floats:
        if isinstance(self.model, PleatClassifier):
            return self.model.proven_radius(X, scale)
        return proven_radius(self.model.network, X, scale)

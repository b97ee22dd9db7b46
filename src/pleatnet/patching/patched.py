"""`Patched`, the result of `patch`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from pleatnet.certificate import Certificate
from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network import Bump, Imported, Network, import_dense_layers, is_importable
from pleatnet.patching import report
from pleatnet.patching.branches import replace_bumps
from pleatnet.utils.arrays import Floats, Ints


@dataclass(frozen=True, repr=False, kw_only=True)
class Patched(Imported):
    """A patched model and what was done to it. Printing it gives the report.

    Attributes
    ----------
    model
        The patched model. It has the original's type, and the same inputs and outputs.
    network, original : Network
        The dense layers from the features on, as one chain: with this patch, and as given.
    features_name : str or None
        Where the features are in the model, or None if they are its inputs.
    certificate : Certificate
        The proof that every row of X gets its label, on the whole of its box of features.
    bumps : list of Bump
        Each has its `rows` of X, its `label` as an output index, and the `low` and `high` beyond
        which it is 0.
    radius : array of shape (rows, features)
        The half-widths of each row's box, in the features' units.
    grown : array of shape (rows,) or None
        With ``radius="auto"``, each row's radius in standard deviations.
    wrong : list of int
        The rows of X that the model misclassified, as indices from 0.
    fragile : list of int
        The rows that it classified correctly, but not provably on their whole box, or with tied
        scores in some output. They were patched too.
    n_keep : int
        The number of rows in `keep`.
    keep_inside : list of int
        Those inside a patched row's box. Every other one is outside every new bump.
    keep_changed : list of int
        Those whose answer changed, in the model's own runtime.
    """

    base: Imported
    certificate: Certificate
    bumps: list[Bump]
    radius: Floats | None = None
    grown: Floats | None = None
    wrong: list[int] = field(default_factory=list)
    fragile: list[int] = field(default_factory=list)
    n_keep: int = 0
    keep_inside: list[int] = field(default_factory=list)
    keep_changed: list[int] = field(default_factory=list)

    @classmethod
    def from_bumps(
        cls, base: Imported, bumps: list[Bump], certificate: Certificate, **report_fields: Any
    ) -> Self:
        """Add `bumps` to a copy of the model, in addition to any bumps that it has."""
        imported_fields = base.dense, base.classes, base.feature_names, base.requires_class_labels
        host = replace_bumps(base.host, [*base.host.bumps, *bumps])
        return cls(
            *imported_fields,
            host,
            base=base,
            certificate=certificate,
            bumps=bumps,
            **report_fields,
        )

    @property
    def model(self) -> Any:
        return self.host.model

    @property
    def original(self) -> Network:
        return self.base.network

    @property
    def added(self) -> int:
        """The number of neurons that the patch added: one for each bump, and each of its sides."""
        return sum(1 + len(bump.sides) for bump in self.bumps)

    def changed(self, X: Any) -> Ints:
        """Return the indices of the rows of X whose predicted class this patch changes."""
        inputs = self.prepare_inputs(X)
        return np.flatnonzero(
            self.host.predict_indices(inputs) != self.base.host.predict_indices(inputs)
        )

    def covers(self, bump: Bump) -> str:
        """Return the region in which a bump is not 0, in the features' names."""
        return report.format_region(bump, self.names)

    def get_label(self, bump: Bump) -> Any:
        """Return the class label that `bump` selects."""
        return self.classes_[bump.label]

    def to_onnx_bytes(
        self,
        serialize: Callable[[Network], tuple[bytes, int]],
        output_directory: Path | None = None,
    ) -> tuple[bytes, int]:
        """Return an ONNX file to be saved in `output_directory`, and its weights' size in bytes.

        If the model did not come from ONNX, `serialize` converts its dense layers.
        """
        host = self.host
        if host.weights_directory not in (None, output_directory and output_directory.resolve()):
            raise PleatnetError(
                "The weights are too large for one ONNX file, so the patched file shares the "
                f"original's. Write it beside them, in {host.weights_directory}."
            )
        if type(self.model).__name__ != "ModelProto":
            if self.features_name:
                raise PleatnetError(
                    "Only a chain of dense layers can be written as ONNX. Use the result's .model, "
                    "or export your model to ONNX and patch that."
                )
            converted = import_extra("onnx", "onnx").load_from_string(serialize(self.dense)[0])
            host = replace_bumps(import_dense_layers(converted).host, host.bumps)
        graph = host.model.graph
        constants = [attribute.t for node in graph.node for attribute in node.attribute]
        tensors = [*graph.initializer, *constants]
        return host.model.SerializeToString(), sum(len(tensor.raw_data) for tensor in tensors)

    def report(
        self, lines: report.LineNumbers = None, keep_lines: report.LineNumbers = None
    ) -> str:
        """Return the report, naming the rows of X and `keep` by position, or by these lines."""
        return "\n".join(report.generate_report_lines(self, lines, keep_lines))

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        return (
            f"Patched(rows={self.certificate.n_rows}, wrong={len(self.wrong)}, "
            f"bumps={len(self.bumps)}, added={self.added}, keep_changed={len(self.keep_changed)})"
        )


def to_patched_chain(model: Any, X: Any) -> tuple[Any, Any]:
    """Return a patched model or file as a `Patched` chain, and X as that chain's inputs.

    A model without a patch is returned unchanged, with X.
    """
    if not (isinstance(model, Imported) or is_importable(model)):
        return model, X
    imported = import_dense_layers(model, X=X)
    if not imported.host.bumps or (isinstance(model, Patched) and not model.features_name):
        return model, X
    names = None if imported.features_name else imported.feature_names
    unpatched = Imported(imported.dense, imported.classes, names, imported.requires_class_labels)
    patched = Patched.from_bumps(
        unpatched, list(imported.host.bumps), Certificate(unpatched.dense.precision, 0, 0.0, [])
    )
    return patched, imported.extract_features(X) if imported.features_name else X

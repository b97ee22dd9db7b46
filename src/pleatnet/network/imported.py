"""The entry point for reading a model from another library, and the `Imported` that results."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleatnet.errors import PleatnetError, format_list
from pleatnet.network import importers
from pleatnet.network.branched import BranchedNetwork
from pleatnet.network.importers.rows import (
    as_array,
    as_matrix,
    generate_input_names,
    get_column_names,
    select_named_columns,
)
from pleatnet.network.network import Network
from pleatnet.network.pickle_migration import MigratedOnUnpickle
from pleatnet.utils.arrays import Bools, Floats, Ints
from pleatnet.utils.column_values import order_by_columns


class NetworkHost(importers.Host):
    """The host of a `Network`. Its layers are used directly, so there is no copy to validate."""

    def __init__(self, net: Network) -> None:
        self.model = net
        self.unpatched, self.bumps = (
            (net.dense, net.bumps) if type(net) is BranchedNetwork else (net, ())
        )
        self.n_inputs = self.unpatched.n_inputs

    def run_model(self, X: Any, *_: Any, **__: Any) -> Floats:
        return self.model.forward(X).reshape(len(X), self.unpatched.n_outputs)

    def require_chain(self) -> None:
        pass

    def check_logits(self, X: Any, features: Floats) -> Bools:
        return self.check_outputs(X)

    def check_outputs(self, X: Any) -> Bools:
        return np.zeros(len(X), bool)


@dataclass(frozen=True)
class Imported(MigratedOnUnpickle):
    """A model's dense layers as a `Network`, with its class labels and column names.

    Attributes
    ----------
    dense : Network
        Its dense layers, without any patch. They are the whole model unless `features_name` is set.
    classes : list or None
        The label of each output. For a single output, those of a negative and a positive value.
    feature_names : list of str or None
        The columns that the model reads, in order.
    requires_class_labels : bool
        Whether a number in y is always one of `classes`, as it is for scikit-learn.
    source : Host or None
        The model in its own library, or None if there is only `dense`.
    """

    dense: Network
    classes: list[Any] | None = None
    feature_names: list[str] | None = None
    requires_class_labels: bool = False
    source: importers.Host | None = None

    @cached_property
    def host(self) -> importers.Host:
        """The adapter that runs the model in its own library."""
        return self.source or NetworkHost(self.dense)

    @cached_property
    def network(self) -> Network:
        """The dense layers and their bumps as one chain, built on first access."""
        return self.dense.with_bumps(self.host.bumps)

    @property
    def features_name(self) -> str | None:
        """The tensor, submodule or step of the features, or None if they are the inputs."""
        return self.host.features_name

    @property
    def classes_(self) -> list[Any]:
        """`classes`, or else the outputs' indices."""
        return self.classes or [*range(max(self.dense.n_outputs, 2))]

    @property
    def names(self) -> list[str]:
        """The display name of each feature."""
        count = self.dense.n_inputs
        if self.features_name:
            return [f"feature {index}" for index in range(count)]
        return self.feature_names or generate_input_names(count)

    def extract_features(self, X: Any, name: str = "X") -> Floats:
        """Return X's features, shaped (rows, dense.n_inputs). Raise if one is not finite.

        They are X's columns in the model's order or, if `features_name` is set, the values that
        the model computes from X. `name` is the parameter name for error messages.
        """
        if self.features_name:
            rows = self.host.run_model(self.prepare_inputs(X, name), features=True, argument=name)
        else:
            rows = self.dense.check_rows(as_matrix(X, self.feature_names, name), name)
        max_value = float(np.finfo(self.dense.precision).max)
        if rows.size and not -max_value <= float(rows.min()) <= float(rows.max()) <= max_value:
            row = np.argmin((np.abs(rows) <= np.float64(max_value)).all(axis=1))
            raise PleatnetError(
                f"Row {row} of {name} {'gives' if self.features_name else 'holds'} NaN, infinity "
                f"or a number too large for {self.dense.precision}. Correct or remove that row."
            )
        return rows

    def prepare_inputs(self, X: Any, name: str = "X") -> Any:
        """Return X in the form that `host.run_model` takes."""
        if not self.features_name:
            return self.extract_features(X, name)
        # The host selects columns by name itself, or there are no names to select by.
        if self.host.names or not self.feature_names:
            return X
        return (
            np.column_stack(columns)
            if (columns := select_named_columns(X, self.feature_names, name))
            else X
        )

    def answers(self, X: Any) -> Ints:
        """Return the index of each row's class, shaped (rows,), from the model's own runtime."""
        return self.host.predict_indices(self.prepare_inputs(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label, or its output's index if the model has no labels."""
        return np.array(self.classes_)[self.answers(X)]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, shaped (rows, classes)."""
        return self.host.predict_probabilities(self.prepare_inputs(X))

    def align_with_inputs(self, values: Any, X: Any, parameter: str) -> Any:
        """Return `values` in the order of the inputs, if keyed by column or shaped as X's images.

        Other values are returned unchanged. `parameter` names them in error messages.
        """
        names = None if self.features_name else self.feature_names or get_column_names(X)
        values, shape = order_by_columns(values, names, parameter), getattr(X, "shape", ())
        if len(shape) > 2 and getattr(values, "shape", ()) in (shape, shape[1:]):
            return as_array(values).reshape(-1, self.dense.n_inputs)
        return values

    def encode_labels(self, y: ArrayLike) -> Ints:
        """Return each label's output index, shaped (rows,); for a single output, 1 if positive."""
        label_array = as_array(y, object)
        labels = label_array.ravel().tolist()
        if label_array.shape[1:] not in ((), (1,)) or not all(
            isinstance(v, Hashable) for v in labels
        ):
            raise PleatnetError(
                f"y has shape {label_array.shape}, but must hold one label per row."
            )
        index_by_label = self._build_label_index(list(dict.fromkeys(labels)))
        return np.array([index_by_label[label] for label in labels], np.intp)

    def _build_label_index(self, distinct_labels: list[Any]) -> dict[Any, int]:
        """Map y's distinct values to output indices, as class labels or as literal indices.

        Raise if neither interpretation covers all the values, or if both do and they disagree.
        """
        classes, class_count = self.classes or [], len(self.classes_)
        class_indices = {
            key: index for index, label in enumerate(classes) for key in (label, str(label))
        }
        as_classes = {
            value: class_indices[key]
            for value in distinct_labels
            for key in (str(value), value)
            if key in class_indices
        }
        as_indices = {
            value: int(value)
            for value in distinct_labels
            if value in dict.fromkeys(range(class_count))
        }
        if self.requires_class_labels and (
            as_classes or not all(isinstance(label, str) for label in classes)
        ):
            as_indices = {}
        interpretations = [
            mapping for mapping in (as_classes, as_indices) if len(mapping) == len(distinct_labels)
        ]
        if not interpretations:
            unknown = [
                repr(value)
                for value in distinct_labels
                if value not in (as_classes if classes else as_indices)
            ]
            remedy = (
                f"The net's classes are {format_list([repr(label) for label in classes])}."
                if classes
                else f"Give the index of the output that should be largest, 0 to {class_count - 1}."
                if self.dense.n_outputs > 1
                else "Give booleans: true, or 1, where the output should be positive."
            )
            raise PleatnetError(f"The labels include {format_list(unknown)}. {remedy}")
        if interpretations[0] != interpretations[-1]:
            raise PleatnetError(
                f"y holds only {format_list(distinct_labels)}, which could be the net's classes "
                f"({format_list(classes)}) or its outputs' indices. For classes, "
                "pass y as text, such "
                "as y.astype(str); for indices, pass the model as Network.from_onnx(path)."
            )
        return interpretations[0]


def is_importable(model: object) -> bool:
    """Return whether `model` comes from a library that `import_model` reads."""
    return _find_host_type(model) is not None


def import_model(model: Any) -> Imported:
    """Import a chain of dense layers and ReLUs. Raise, naming the layer, if it is not one."""
    imported = import_dense_layers(model)
    # An `Imported` chain has already been validated.
    if imported.features_name or imported is not model:
        imported.host.require_chain()
    return imported


def import_dense_layers(model: Any, features: str | None = None, X: Any = None) -> Imported:
    """Import any model that ends in dense layers. A torch module is traced by running it on X.

    `features` names the tensor, submodule or pipeline step at which the dense layers start.
    """
    if isinstance(model, Imported):
        return model
    if isinstance(model, Network):
        network_host = NetworkHost(model)
        return Imported(network_host.unpatched, source=network_host)
    if (host_type := _find_host_type(model)) is None:
        raise PleatnetError(
            f"Cannot read a {type(model).__name__} as one net. Pass a Network, such as a "
            "classifier's network_; a scikit-learn classifier; a torch module; or an ONNX model "
            "or its path."
        )
    host = host_type(model, features, X)
    dense = Network(host.layers[:-1], host.layers[-1])
    return Imported(dense, host.classes, host.names, host_type is importers.SklearnHost, host)


def _find_host_type(model: object) -> Any:
    """Return the `Host` subclass that reads `model`, or None."""
    # Compare class names, to avoid importing any of the libraries.
    base_classes = {(base.__module__.split(".")[0], base.__name__) for base in type(model).__mro__}
    if isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto":
        return importers.OnnxHost
    if ("torch", "Module") in base_classes:
        return importers.TorchHost
    is_pleat_classifier = ("pleatnet", "PleatClassifier") in base_classes
    return (
        importers.SklearnHost
        if ("sklearn", "BaseEstimator") in base_classes and not is_pleat_classifier
        else None
    )

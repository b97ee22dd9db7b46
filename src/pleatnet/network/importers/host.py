"""`Host`, the base class of the adapters that read and run another library's model.

A model is split at its *features*. From there, *dense layers* with only ReLUs between them lead to
the logits. Those layers are copied; whatever computes the features is only run. If the whole model
is such a *chain*, the features are its inputs.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from pleatnet.errors import PleatnetError, format_list
from pleatnet.messages import Parameter
from pleatnet.network.bump import Bump
from pleatnet.network.importers.outputs import (
    compare_output,
    compute_probabilities,
    match_output,
    to_class_logits,
)
from pleatnet.network.importers.rows import split_batches, take_rows
from pleatnet.network.importers.steps import Step, merge_steps
from pleatnet.network.pickle_migration import MigratedOnUnpickle
from pleatnet.utils.arrays import Bools, Floats, Ints, Layer

_BATCH_ROWS = 64  # The batch size for a model that computes its features.
_CHAIN_BATCH_ROWS = 4096  # The batch size for a chain, which needs little memory.
_SIDES_PER_BATCH = 1 << 18  # A branch holds a value per row and side; this many fit the CPU cache.
_NOISE_SAMPLE_ROWS = 16  # Rows that are rerun in batches of size 1, to measure rounding noise.
_MAX_SINGLE_ROWS = 64  # Rows whose outputs are also compared in a batch of size 1.
_MAX_VALUES = 500_000_000  # The limit on rows times features.


@contextmanager
def wrap_runtime_errors(input_description: str) -> Iterator[None]:
    """Convert any exception from a model into a `PleatnetError` that names its input."""
    try:
        yield
    except PleatnetError, ImportError, MemoryError:
        raise
    # Each runtime has its own exception types, and a user's code may raise any.
    except Exception as error:
        raise PleatnetError(f"The model cannot run on {input_description}: {error}") from error


class Host(MigratedOnUnpickle):
    """Reads a model's dense layers, runs the model, and validates that the two agree.

    Attributes
    ----------
    model, unpatched
        The model as it is, and without its `bumps`.
    layers : list of (W, b)
        The dense layers; the last gives the logits.
    features_name : str or None
        The tensor, submodule or step of the features, or None if they are the model's inputs.
    obstacle : str
        The operation that prevents the whole model from being a chain, or "".
    classes, names : list or None
        The class labels, and the names of the input columns, if the model stores them.
    auxiliary_outputs : collection of str
        The outputs that are not computed from the logits, such as embeddings.
    """

    model: Any
    unpatched: Any
    layers: list[Layer]
    bumps: Sequence[Bump] = ()
    features_name: str | None = None
    obstacle = ""
    classes: list[Any] | None = None
    names: list[str] | None = None
    weights_directory: Path | None = None  # Of external weights that were too large to load.
    n_inputs = 0  # The number of values in a row, or 0 if that is variable or unknown.
    takes_text: Sequence[bool] = ()  # For each of `names`, whether the input holds strings.
    auxiliary_outputs: Collection[str] = ()
    precision_advice = ""  # Why the runtime may compute at a lower precision than the weights.
    uses_sigmoids = False  # Whether probabilities come from a sigmoid per logit, not a softmax.

    @property
    def n_features(self) -> int:
        return self.layers[0][0].shape[1]

    def _convert_inputs(self, X: Any, argument: str) -> Any:
        """Return X in the form that `_run_batch` takes. `argument` is for error messages."""
        raise NotImplementedError

    def _run_batch(self, inputs: Any, features: bool) -> Any:
        """Run one batch; return its logits, or with `features` its features, as (rows, values)."""
        raise NotImplementedError

    def _run_outputs(self, inputs: Any) -> Mapping[str, Any]:
        """Run `model` on one batch as its user does, and return every output as an array."""
        return {}

    def with_model(self, model: Any, bumps: Sequence[Bump]) -> Self:
        """Return a copy of this host that runs `model`, which is `unpatched` plus `bumps`."""
        host = copy.copy(self)
        host.model, host.bumps = model, bumps
        return host

    def without_bumps(self) -> Self:
        """Return a host that runs the unpatched model."""
        return self.with_model(self.unpatched, []) if self.bumps else self

    def run_model(
        self, X: Any, features: bool = False, argument: str = "X", unbatched: bool = False
    ) -> Floats:
        """Return the logits, or with `features` the features, shaped (rows, values).

        They come from the model's own runtime. With `unbatched`, only the first
        `_NOISE_SAMPLE_ROWS` rows are run, each in a batch of size 1.
        """
        width = self.n_features if features else len(self.layers[-1][1])
        batch_size = 1 if unbatched else self._choose_batch_size()
        with wrap_runtime_errors(argument):
            parts = split_batches(self._convert_inputs(X, argument), batch_size)[
                : _NOISE_SAMPLE_ROWS if unbatched else None
            ]
            if (len(parts) - 1) * batch_size * width > _MAX_VALUES:
                raise PleatnetError(
                    f"{argument} would give over {_MAX_VALUES:,} values, at {width:,} per row. "
                    "Give a sample of its rows."
                )
            results = [self._run_batch(part, features) for part in parts]
        if any(result.shape[1] != width for result in results):
            raise PleatnetError(
                "The model answers for each token or pixel, and only one answer per row can be "
                "proven. Pool its features before the last layer."
            )
        return np.concatenate([np.empty((0, width), self.layers[0][1].dtype), *results])

    def _choose_batch_size(self) -> int:
        side_count = max(1, sum(len(bump.sides) for bump in self.bumps))
        return (
            _BATCH_ROWS
            if self.features_name
            else min(_CHAIN_BATCH_ROWS, _SIDES_PER_BATCH // side_count + 1)
        )

    def check_outputs(self, X: Any) -> Bools:
        """Refuse the model unless every output agrees with its logits on X, batched and singly.

        Return a mask of the rows on which some output does not select the class that the logits
        select in a batch: its scores tie, or the class depends on the batch size.
        """
        with wrap_runtime_errors("X"):
            inputs = self._convert_inputs(X, "X")
            if not (parts := split_batches(inputs, self._choose_batch_size())):
                return np.zeros(0, bool)
            ignored = self._find_unrelated_outputs(parts[0])
            results = [self._compare_outputs(part, ignored) for part in parts]
            answers, ambiguous = map(np.concatenate, zip(*results, strict=True))
            row_count = len(answers)
            for index in range(0, row_count, -(-row_count // _MAX_SINGLE_ROWS)):
                row = take_rows(inputs, slice(index, index + 1))
                (answer,), (is_tied,) = self._compare_outputs(row, ignored)
                ambiguous[index] |= is_tied or answer != answers[index]
            if row_count == 1 and isinstance(inputs, tuple | Mapping):
                # A reduction along the batch axis shows only with several rows.
                self._compare_outputs(take_rows(inputs, [0, 0]), ignored)
        return ambiguous

    def _compare_outputs(self, inputs: Any, ignored: Collection[str]) -> tuple[Ints, Bools]:
        """Return one batch's class indices, and the rows on which an output is tied."""
        logits = self._run_batch(inputs, False)
        tied = np.zeros(len(logits), bool)
        for name, output in self._run_outputs(inputs).items():
            if name not in ignored:
                tied |= compare_output(name, output, logits, self.classes)
        return to_class_logits(logits).argmax(axis=1), tied

    def _find_unrelated_outputs(self, inputs: Any) -> set[str]:
        """Return the auxiliary outputs, except labels and recomputed copies of the scores."""
        if not self.auxiliary_outputs:
            return set()
        unpatched = self.without_bumps()
        logits, unrelated = unpatched._run_batch(inputs, False), set(self.auxiliary_outputs)
        for name, output in unpatched._run_outputs(inputs).items():
            values = np.asarray(output)
            is_label = values.size == len(logits) and values.dtype.kind != "f"
            has_score_shape = values.size in (logits.size, to_class_logits(logits).size)
            is_copy = has_score_shape and match_output(values, logits, self.classes) is not None
            if is_label or is_copy:
                unrelated.discard(name)
        return unrelated

    def predict_indices(self, X: Any) -> Ints:
        """Return the index of each row's class, from the model's own runtime."""
        return to_class_logits(self.run_model(X)).argmax(axis=1)

    def predict_probabilities(self, X: Any) -> Floats:
        """Return the class probabilities, shaped (rows, classes)."""
        return compute_probabilities(self.run_model(X), self.uses_sigmoids)

    def require_chain(self) -> None:
        """Refuse a model that is not one chain, or that disagrees with its copy on random rows."""
        if self.features_name is not None:
            raise PleatnetError(
                f"Only a chain of dense layers and ReLUs can be copied, and this model holds "
                f"{self.obstacle or 'other layers too'}. patch() takes it as it is; keep the "
                "result as its .model, or as ONNX if it came from ONNX."
            )
        scales = np.logspace(-1, 2, 24)[:, None]
        rows: Floats = scales * np.random.default_rng(0).normal(size=(len(scales), self.n_features))
        rows = self._round_to_input_types(rows.astype(self.layers[0][1].dtype))
        self.check_logits(rows, rows)

    def _round_to_input_types(self, rows: Floats) -> Floats:
        """Return random rows rounded to values that the model's input types can hold."""
        return rows

    @np.errstate(all="ignore")
    def check_logits(self, X: Any, features: Floats) -> Bools:
        """Raise unless, on X, the copied layers reproduce the logits and the outputs follow them.

        `features` (rows, n_features) are those of X. Return the mask from `check_outputs`.
        """
        # Rounding errors add in quadrature. A worst-case bound would let any deep net pass.
        eps, values = np.finfo(self.layers[0][1].dtype).eps, features.astype(np.float64)
        error = eps * np.abs(values)
        for index, (weights, bias) in enumerate(self.layers):
            values = np.maximum(values, 0) if index else values
            error = np.sqrt(error**2 @ np.square(weights.T, dtype=np.float64))
            error += eps * (np.abs(values) @ np.abs(weights.T) + np.abs(bias))
            values = values @ weights.T + bias
        unpatched = self.without_bumps()
        logits = unpatched.run_model(X)
        if (mismatched := np.abs(logits - values) > 256 * error).any():
            raise PleatnetError(
                f"The model gives a logit of {logits[mismatched][0]:.6g} where its dense layers "
                f"give {values[mismatched][0]:.6g}. "
                f"{unpatched._diagnose_mismatch(X, logits, 256 * error)}"
            )
        return self.check_outputs(X)

    def _diagnose_mismatch(self, X: Any, logits: Floats, tolerance: Floats) -> str:
        """Return why the model's `logits` on X differ from those of its dense layers."""
        if (np.abs(self.run_model(X) - logits) > tolerance).any():
            return "Its logits differ between runs: disable any randomness."
        if self.precision_advice:
            return self.precision_advice
        precision = self.layers[0][1].dtype
        if (dtype := getattr(X, "dtype", None)) in (np.float16, np.float32) and dtype < precision:
            return (
                f"Its weights are {precision}, but it computes in the dtype of the rows, {dtype}. "
                f"Convert the rows to {precision}."
            )
        single = self.run_model(X, unbatched=True)
        if (np.abs(single - logits[: len(single)]) > tolerance[: len(single)]).any():
            return "Its logits depend on the batch, so it may mix rows: compute each row alone."
        return (
            "It computes at a lower precision than its weights, or does more than apply them. "
            "Make it return the output of its last dense layer, in float32 or float64."
        )

    def _set_layers(
        self,
        steps: list[Step],
        get_names: Callable[[Any], list[str]],
        features: str | None,
        precision: str = "",
    ) -> Any:
        """Set `layers` from the steps that follow the features; return the features' tensor.

        `features` is the name that the user requested, or None for the default. `get_names`
        returns the names by which a tensor can be requested.

        Also sets `features_name`. `precision` defaults to the dtype of the last dense step.
        """
        dense_indices = [index for index, step in enumerate(steps) if step.is_dense]
        index_by_name = {
            name: index
            for index in range(dense_indices[-1] + 1)
            for name in get_names(steps[index].source)
        }
        start = 0
        if features is not None or self.obstacle:
            if not index_by_name:
                raise PleatnetError(
                    "No submodule computes the model's last dense layer, so a branch cannot be "
                    "attached. Make it an nn.Linear, or export the model to ONNX and patch that."
                )
            if features is None:
                features = next(
                    (name for name, index in index_by_name.items() if index in dense_indices), None
                )
            if features not in index_by_name:
                raise PleatnetError(
                    t"{Parameter('features')} must name where dense layers alone lead to the "
                    t"logits: {format_list([*map(repr, index_by_name)])}."
                )
            start = index_by_name[features]
            self.features_name = features if start or self.obstacle else None
        precision = precision or steps[dense_indices[-1]].weights.dtype.name
        self.layers = merge_steps(steps[start:], precision)
        if self.classes is not None and len(self.classes) != max(len(self.layers[-1][1]), 2):
            raise PleatnetError(
                f"The model has {len(self.layers[-1][1])} outputs for {len(self.classes)} classes. "
                "It must give one label per row, from two classes or more."
            )
        return steps[start].source

"""Generate a benchmark for neural network verifiers, in VNN-COMP's format, with known results.

The inputs are a model and sample rows. Each instance is a box around one row, and asks whether
any input in the box gets a different prediction.

1. Round each net to float32, and scale inputs of extreme magnitude by powers of two.
2. For each row, prove a radius. A box within that radius is a safe (unsat) instance.
3. Search outwards from the row for an input with a proven different prediction. A box that
   contains this counter-example is an unsafe (sat) instance.
4. Drop instances with very small margins, and scale the net by a power of two so that the
   smallest remaining margin is at least 1, which exceeds a verifier's tolerances.

Invariant: each written result is proven again on the scaled float32 net that is written.
The cost per row is one radius proof and about 200 point evaluations.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.certificate import Prover, proven_radius, validate_radius
from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError
from pleatnet.exporters.model_card import build_model_card, resolve_model
from pleatnet.exporters.onnx import serialize_chain
from pleatnet.messages import Advice, Parameter
from pleatnet.network import Network, import_model
from pleatnet.utils.arrays import Floats, Ints
from pleatnet.utils.files import StrPath, write_atomically, write_transaction

_MAX_ROWS = 100
_TIMEOUT_SECONDS = 60  # Per instance.
_SAFE_RADIUS_FRACTION = 0.9  # A safe box's radius, relative to the row's proven radius.
_UNSAFE_RADIUS_FACTOR = 1.1  # An unsafe box's radius, relative to its counter-example's distance.
# Distances at which counter-examples are tested, as multiples of the proven radius.
_SEARCH_DISTANCES = 2 ** (np.arange(1, 100) / 4)
# Margins below this fraction of the median are dropped, since the smallest sets the net's scale.
_MIN_RELATIVE_MARGIN = 2.0**-8
# Inputs of magnitudes outside this range are scaled, or a verifier's tolerances would affect them.
_UNSCALED_MAGNITUDE_RANGE = 2.0**-4, 2.0**8


class BenchmarkSummary(NamedTuple):
    """The counts of safe and unsafe instances written, and the depth of the deepest net."""

    safe: int
    unsafe: int
    depth: int


@dataclass(frozen=True)
class _Instance:
    """A box from `lower` to `upper`, each (n_inputs,), around a row with class `prediction`.

    `witness` (n_inputs,) is a counter-example inside an unsafe box, and None for a safe box.
    """

    row: int
    prediction: int
    lower: Floats
    upper: Floats
    margin: float  # Proven over a safe box, or at the witness of an unsafe one.
    witness: Floats | None = None

    @property
    def result(self) -> str:
        return "unsat" if self.witness is None else "sat"


def write_vnnlib(
    clf: Any, X: Any, folder: StrPath, scale: ArrayLike | None = None
) -> BenchmarkSummary:
    """Write ONNX chains, VNN-LIB properties and their known results into a directory.

    Up to 100 evenly spaced rows of `X` each give a box on which the prediction is proven and,
    if the search finds one, a box that contains a counter-example.

    Parameters
    ----------
    clf : any model that `export` takes
    X : table or array of shape (n_rows, n_columns)
    folder : str or path
        A directory that is empty or does not exist yet.
    scale : array of shape (n_inputs,), optional
        The boxes' relative half-widths, in input units; by default each input's standard
        deviation. A model that was fitted with a radius uses that radius instead.

    Returns
    -------
    BenchmarkSummary
    """
    card = build_model_card(model := resolve_model(clf))
    if isinstance(model, PleatClassifier):
        rows = model.encode_rows(X)
        nets = [(head.network, head.score) for head in model.heads_]
        class_indices = model.encode_labels(model.predict(X))
    else:
        net = import_model(model).network
        rows = model.extract_features(X).astype(np.float64)
        nets = [(net, net)]
    fitted_radius = card.radius
    box_shape = fitted_radius or (rows.std(axis=0) if scale is None else scale)
    box_shape = validate_radius(box_shape, (1, rows.shape[1]), "scale")[0]
    if not box_shape.any():
        raise PleatnetError(
            f"No numeric input varies in the {len(rows):,} rows given, so the boxes would have "
            "zero size. Pass more rows."
        )
    if Path(folder).exists() and (Path(folder).is_file() or any(Path(folder).iterdir())):
        raise PleatnetError(f"{str(folder)!r} exists already. Choose a new or empty directory.")
    sample_indices = np.unique(np.linspace(0, len(rows) - 1, _MAX_ROWS).round().astype(int))
    card = replace(card, precision="float32", radius=[], guarantee="See answers.csv.")
    input_factors = _compute_input_factors(rows, box_shape)

    scale_lines = (
        f"X_{column},{factor!r}\n" for column, factor in enumerate(input_factors.tolist())
    )
    files: dict[str, bytes | str] = {"scales.csv": "input,factor\n" + "".join(scale_lines)}
    entries: list[tuple[str, str, _Instance]] = []
    for head_index, net_and_score in enumerate(nets):
        row_indices = (
            sample_indices[class_indices[sample_indices] == head_index]
            if len(nets) > 1
            else sample_indices
        )
        if not len(row_indices):
            continue
        net, score = (_scale_network(network, 1, input_factors) for network in net_and_score)
        instances = list(
            _generate_instances(
                net,
                score,
                rows * input_factors,
                row_indices,
                box_shape * input_factors,
                bool(fitted_radius),
            )
        )
        if not instances:
            continue
        median_margin = np.median([instance.margin for instance in instances])
        instances = [
            instance
            for instance in instances
            if instance.margin >= _MIN_RELATIVE_MARGIN * median_margin
        ]
        net = _scale_network(
            net, 2 ** np.ceil(-np.log2(min(instance.margin for instance in instances)))
        )
        path = f"onnx/net_{head_index if len(nets) > 1 else 1}.onnx"
        files[path] = serialize_chain(
            net, card, card.classes[head_index] if len(nets) > 1 else None
        )[0]
        # Scaling may overflow, so each margin is proven again on the scaled net.
        for instance in [candidate for candidate in instances if _prove_margin(net, candidate) > 0]:
            name = f"row_{instance.row}_{instance.result}"
            files[f"vnnlib/{name}.vnnlib"] = _format_property(instance, net.n_outputs)
            if instance.witness is not None:
                files[f"witnesses/{name}.txt"] = _format_witness(net, instance.witness)
            entries.append((path, f"vnnlib/{name}.vnnlib", instance))
    if not entries:
        remedy = Advice(
            t"{Parameter('precision', 'float32')}", otherwise="`pleatnet fit --precision float32`"
        )
        raise PleatnetError(
            t"No row's answer is proven in float32, which verifiers read. Fit again with {remedy}."
        )
    answer_lines = (
        f"{net},{path},{instance.row},{instance.result}\n" for net, path, instance in entries
    )
    files["answers.csv"] = "onnx,vnnlib,row,result\n" + "".join(answer_lines)
    # Written last, so that its presence implies a complete directory.
    files["instances.csv"] = "".join(
        f"{net},{path},{_TIMEOUT_SECONDS}\n" for net, path, _ in entries
    )
    _write_directory(Path(folder), files)
    safe_count = sum(instance.witness is None for *_, instance in entries)
    return BenchmarkSummary(
        safe_count, len(entries) - safe_count, max(net.depth for net, _ in nets)
    )


def _compute_input_factors(rows: Floats, box_shape: Floats) -> Floats:
    """Return a factor per input, (n_inputs,), for `rows` (n_rows, n_inputs).

    It is 1 if the input's magnitude is in `_UNSCALED_MAGNITUDE_RANGE`, and otherwise the power
    of two that brings the magnitude near 1.
    """
    magnitudes = np.maximum(rows.std(axis=0), np.abs(rows).max(axis=0) * 2.0**-16)
    magnitudes = np.where(
        np.ptp(rows, axis=0) > 0, magnitudes, np.maximum(np.abs(rows[0]), box_shape)
    )
    is_in_range = (magnitudes == 0) | (
        (_UNSCALED_MAGNITUDE_RANGE[0] <= magnitudes) & (magnitudes <= _UNSCALED_MAGNITUDE_RANGE[1])
    )
    return np.where(is_in_range, 1.0, np.ldexp(1.0, -np.frexp(magnitudes)[1]))


def _scale_network(
    net: Network, unit_factor: float, input_factors: Floats | float = 1.0
) -> Network:
    """Return `net` in float32, for inputs times `input_factors`, with units times `unit_factor`.

    A power of two changes no rounding. All units are scaled, not only the output, because a
    verifier's tolerances also apply to hidden units.
    """
    layers = [(weights, bias * unit_factor) for weights, bias in [*net.layers, net.readout]]
    layers[0] = layers[0][0] * (unit_factor / np.asarray(input_factors)), layers[0][1]
    *hidden, output = [(w.astype(np.float32), b.astype(np.float32)) for w, b in layers]
    return Network(hidden, output)


def _generate_instances(
    net: Network,
    score: Network,
    rows: Floats,
    row_indices: Ints,
    box_shape: Floats,
    has_fitted_radius: bool,
) -> Iterator[_Instance]:
    """Yield a safe instance and, if found, an unsafe one for each proven row in `row_indices`.

    `rows` is (n_rows, n_inputs). Radii and distances are multiples of `box_shape`, (n_inputs,).
    `score` is the front of `net`, and only selects the search direction.
    """
    prover = Prover(net)
    radii = proven_radius(net, rows[row_indices], box_shape).tolist()
    predictions = prover.predict_with_margins(rows[row_indices])[0].tolist()
    for row, radius, prediction in zip(row_indices.tolist(), radii, predictions, strict=True):
        x = rows[row]
        safe_radius = 1 if has_fitted_radius and radius >= 1 else _SAFE_RADIUS_FRACTION * radius
        safe_instance = _Instance(
            row, prediction, *_compute_box_bounds(x, safe_radius * box_shape), 0.0
        )
        if not radius or not (margin := _prove_margin(net, safe_instance)) > 0:
            continue
        yield replace(safe_instance, margin=margin)

        # Search towards the two corners at which the gap between the top two outputs changes most.
        steps = np.diag(radius * box_shape)
        gap_change = (score.forward(x + steps) - score.forward(x - steps)).reshape(len(x), -1)
        if net.n_outputs > 1:
            gap_change = np.diff(gap_change[:, np.argsort(score.forward(x[None])[0])[-2:]])
        distances = radius * np.outer(_SEARCH_DISTANCES, [1, -1]).ravel()
        candidates = (x + distances[:, None] * np.sign(gap_change[:, 0]) * box_shape).astype(
            np.float32
        )
        candidate_predictions, margins = prover.predict_with_margins(candidates)
        if len(
            counterexample_indices := np.flatnonzero(
                (candidate_predictions != prediction) & (margins > 0)
            )[:3]
        ):
            best_index = counterexample_indices[margins[counterexample_indices].argmax()]
            bounds = _compute_box_bounds(
                x, _UNSAFE_RADIUS_FACTOR * abs(distances[best_index]) * box_shape
            )
            yield _Instance(
                row, prediction, *bounds, float(margins[best_index]), candidates[best_index]
            )


def _compute_box_bounds(x: Floats, radius: Floats) -> tuple[Floats, Floats]:
    """Return `x - radius` and `x + radius` in float32, so that all verifiers read the same box."""
    return (x - radius).astype(np.float32), (x + radius).astype(np.float32)


def _prove_margin(net: Network, instance: _Instance) -> float:
    """Return the proven margin of the prediction on a safe box, or of that at the witness."""
    if instance.witness is not None:
        return float(Prover(net).predict_with_margins(instance.witness[None])[1][0])
    lower, upper = np.array([[instance.lower], [instance.upper]], np.float64)
    margins = Prover(net).bound_margins(
        (lower + upper) / 2, (upper - lower) / 2, np.array([instance.prediction])
    )
    return float(margins[0])


def _format_number(value: float | np.floating) -> str:
    """Format `value` without an exponent, which SMT-LIB does not support."""
    return np.format_float_positional(float(value), trim="0")


def _format_property(instance: _Instance, n_outputs: int) -> str:
    """Return the VNN-LIB property. It describes a counter-example, so unsat means safe."""
    columns = range(len(instance.lower))
    lines = [f"; Can an input near row {instance.row} get another answer?"]
    lines += [f"(declare-const X_{column} Real)" for column in columns]
    lines += [f"(declare-const Y_{k} Real)" for k in range(n_outputs)]
    for column in columns:
        lines.append(f"(assert (>= X_{column} {_format_number(instance.lower[column])}))")
        lines.append(f"(assert (<= X_{column} {_format_number(instance.upper[column])}))")
    if n_outputs == 1:
        lines.append(f"(assert ({'<=' if instance.prediction else '>='} Y_0 0.0))")
    else:
        other_outputs = (k for k in range(n_outputs) if k != instance.prediction)
        disjuncts = " ".join(f"(and (>= Y_{k} Y_{instance.prediction}))" for k in other_outputs)
        lines.append(f"(assert (or {disjuncts}))")
    return "\n".join(lines) + "\n"


def _format_witness(net: Network, x: Floats) -> str:
    """Return VNN-COMP's result file for the counter-example `x`, of shape (n_inputs,)."""
    pairs = [f"(X_{column} {_format_number(value)})" for column, value in enumerate(x)]
    pairs += [f"(Y_{k} {_format_number(y)})" for k, y in enumerate(net.forward(x[None]).ravel())]
    return "sat\n(" + "\n".join(pairs) + ")\n"


def _write_directory(directory: Path, files: dict[str, bytes | str]) -> None:
    """Write `files`, keyed by relative path, into a new or empty directory; undo on failure."""
    existed = directory.exists()
    directory.mkdir(exist_ok=True)
    try:
        with write_transaction():
            for name, content in files.items():
                (directory / name).parent.mkdir(exist_ok=True)
                write_atomically(directory / name, content)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        if existed:
            directory.mkdir(exist_ok=True)
        raise

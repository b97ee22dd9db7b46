"""`pleatnet export`: write a model, an encoded table or a verifier benchmark."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from pleatnet.cli import options
from pleatnet.cli.options import REQUIRED, ReadingOptions, declare_option
from pleatnet.cli.output import print_line, validate_output_path
from pleatnet.cli.spreadsheet import format_csv
from pleatnet.errors import PleatnetError
from pleatnet.utils.files import write_atomically
from pleatnet.utils.plurals import format_count

if TYPE_CHECKING:
    from pleatnet.cli.classifier_inputs import EncodedInputs

_MAX_VERIFIER_DEPTH = 400  # In layers. A verifier may fail to parse a deeper net.


def run_export(
    context: typer.Context,
    model: Path = options.MODEL,
    output: Path = declare_option(
        "--output -o FILE", ".onnx or .h; for --encode, .csv or .npy.", REQUIRED
    ),
    name: str | None = declare_option(
        "--name", "C: the identifiers' prefix; by default the file's stem."
    ),
    chain: bool = declare_option(
        "--chain", "ONNX: only Gemm and Relu nodes, for verifiers.", False
    ),
    label: str | None = declare_option(
        "--label", "With --chain and a net for each class: which to write."
    ),
    encode: str | None = declare_option(
        "--encode TABLE", "Write these rows as an export takes them."
    ),
    vnnlib: str | None = declare_option(
        "--vnnlib TABLE", "Write a verifier benchmark to directory -o."
    ),
    target: str | None = options.TARGET_OVERRIDE,
) -> None:
    """Write a model as ONNX or a C header, at its certified precision, or encode a table for it."""
    reading_options = options.get_reading_options(context)
    is_matrix = output.suffix.lower() in (".csv", ".npy")
    if vnnlib:
        if encode or name or chain or label:
            raise PleatnetError(
                "--vnnlib cannot be used with --encode, --name, --chain or --label."
            )
        _write_benchmark(_read_classifier_inputs(model, vnnlib, reading_options, target), output)
        return
    validate_output_path(output, model, encode)
    if encode:
        if not is_matrix or name or chain or label:
            raise PleatnetError(
                "--encode writes only a matrix: -o must end in .csv or .npy, and --name, --chain "
                "and --label do not apply. Export the model with a separate command."
            )
        _write_matrix(_read_classifier_inputs(model, encode, reading_options, target), output)
    elif is_matrix:
        raise PleatnetError(f"{output.name} is a matrix file. Name its table with --encode TABLE.")
    else:
        _write_model(model, output, name, chain, label)


def _read_classifier_inputs(
    model: Path, table: str, reading_options: ReadingOptions, target: str | None
) -> EncodedInputs:
    from pleatnet.cli.classifier_inputs import read_inputs
    from pleatnet.model_file import load_classifier

    return read_inputs(load_classifier(model), table, reading_options, target)


def _write_model(
    model_path: Path, output: Path, name: str | None, chain: bool, label: str | None
) -> None:
    """Export the model at `model_path` to `output`, and print how to call it."""
    from pleatnet.cli.model_loading import load_model_file
    from pleatnet.exporters import export
    from pleatnet.lookup import CompressedTable
    from pleatnet.network import Imported

    exported = export(
        model := load_model_file(model_path), output, name=name, chain=chain, label=label
    )
    if isinstance(model, CompressedTable):
        print_line(
            f"Wrote {output}: about {model.cost.flash_bytes:,} bytes of flash on a Cortex-M0, "
            f"{exported.weight_bytes:,} of them constants. Call {exported.function}(x)."
        )
        return
    print_line(
        f"Wrote {output}: {exported.file_bytes:,} bytes, holding {exported.weight_bytes:,} "
        f"bytes of weights, for {exported.precision} arithmetic."
    )
    call_hint = f"Call {exported.function}(x). " if exported.function else ""
    if isinstance(model, Imported):
        print_line(
            f"{call_hint}The file takes the net's {format_count(model.dense.n_inputs, 'input')}."
        )
        return
    print_line(
        f"{call_hint}The file lists its inputs in order; --encode TABLE computes them from a table."
    )
    if exported.function and model.input_names():
        struct_name = exported.function.removesuffix("predict") + "row"
        print_line(f"For raw values, fill a {struct_name} and call {exported.function}_row(&row).")
    if exported.precision == "float64":
        reason = "Verifiers such as Marabou read only float32. " if chain else ""
        print_line(f"{reason}For float32, fit again with `pleatnet fit --precision float32`.")


def _write_matrix(inputs: EncodedInputs, output: Path) -> None:
    """Write the encoded rows, (n_rows, n_inputs), as .npy or CSV in the model's precision."""
    import numpy as np

    # Round once here, so that parsing the decimals cannot cause double rounding.
    matrix = inputs.X.astype(inputs.model.networks_[0].precision)
    if output.suffix.lower() == ".npy":
        np.save(content := BytesIO(), matrix)
        write_atomically(output, content.getvalue())
    else:
        names = inputs.schema.encoder.get_feature_names_out()
        write_atomically(output, format_csv(names, map(np.ndarray.tolist, matrix)))
    shape_text = f"{format_count(len(matrix), 'row')} of {format_count(matrix.shape[1], 'input')}"
    print_line(f"Wrote {output}: {shape_text}, in {matrix.dtype}.")


def _write_benchmark(inputs: EncodedInputs, directory: Path) -> None:
    """Write a benchmark of boxes around the rows. Category and flag inputs have zero radius."""
    from pleatnet.explorer.views import compute_input_spreads
    from pleatnet.exporters import write_vnnlib

    summary = write_vnnlib(
        inputs.model, inputs.X, directory, compute_input_spreads(inputs.schema.encoder, inputs.X)
    )
    print_line(
        f"Wrote {directory}: {format_count(summary.safe + summary.unsafe, 'instance')} in float32, "
        f"{summary.safe:,} proven safe (unsat) and {summary.unsafe:,} with a counter-example "
        "(sat). instances.csv lists them, answers.csv has their answers, and scales.csv the power "
        "of two that each input was multiplied by."
    )
    if summary.depth > _MAX_VERIFIER_DEPTH:
        print_line(
            f"The net has {summary.depth:,} layers, and Marabou's parser overflows near 500. For a "
            "shallow net, fit again with `pleatnet fit --max-width none`."
        )

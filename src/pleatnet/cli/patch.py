"""`pleatnet patch`: make an imported net provably correct on the rows of a table."""

from dataclasses import replace
from pathlib import Path

import typer

from pleatnet.cli import options
from pleatnet.cli.failures import translate_row_indices
from pleatnet.cli.options import declare_argument, declare_option
from pleatnet.cli.output import print_json, print_line, validate_output_path
from pleatnet.errors import PleatnetError


def run_patch(
    context: typer.Context,
    model: Path = declare_argument("MODEL", "An ONNX file, or a saved Network."),
    table: str = options.TABLE,
    target: str = options.TARGET,
    output: Path = declare_option(
        "--output -o FILE", "Ends in .onnx, or .h for C.", options.REQUIRED
    ),
    radius: list[str] = declare_option(
        "--radius auto|VALUE|COLUMN=VALUE|1%", "How far boxes extend.", ()
    ),
    keep_rows: str | None = declare_option(
        "--keep-rows TABLE", "Rows whose outputs must not change: usually the training rows."
    ),
    features: str | None = declare_option("--features TENSOR", "What the branch reads."),
    drop: list[str] = options.DROP,
    indices: bool | None = options.INDICES,
    as_json: bool = options.JSON,
) -> None:
    """Add a branch to your own model, so that every row of this table is provably right.

    The table holds the model's inputs, and each row's label or output index.
    """
    reading_options = options.get_reading_options(context)
    validate_output_path(output, model, table, keep_rows)
    if output.suffix.lower() not in (".onnx", ".h"):
        raise PleatnetError(
            f"{output.name} names no format that patch supports: use .onnx, or .h for C."
        )

    from pleatnet.cli.imported_nets import read_imported_net_rows
    from pleatnet.cli.model_loading import load_model_file
    from pleatnet.cli.radius import compute_patch_radius
    from pleatnet.exporters import export
    from pleatnet.network import Imported
    from pleatnet.patching import patch, report

    if not isinstance(net := load_model_file(model, features), Imported):
        raise PleatnetError(
            f"{model} was built by pleatnet, and is not an imported net. Add the rows to its "
            "table, and fit or compress it again."
        )
    rows = read_imported_net_rows(net, table, reading_options, target, drop, indices)
    X = rows.extract_inputs()
    lines = rows.table.lines.tolist()
    X_keep = X[:0]
    keep_lines = []
    if keep_rows:
        keep_table = reading_options.read(keep_rows, expect=rows.input_columns)
        X_keep = rows.extract_inputs(keep_table)
        keep_lines = keep_table.lines.tolist()
    with translate_row_indices(rows.table.lines):
        patched = patch(
            net, X, rows.y, compute_patch_radius(radius, net, rows.input_columns, X, X_keep), X_keep
        )
    # Set the table's column names after the export: they belong only in the report.
    export(patched, output)
    patched = replace(patched, feature_names=rows.input_columns)
    if as_json:
        print_json(report.build_json_report(patched, lines, keep_lines))
    else:
        for line in [*patched.report(lines, keep_lines).split("\n"), f"Wrote {output}."]:
            print_line(line)

"""`pleatnet predict`: a label for each row of a table."""

import sys
from pathlib import Path
from typing import Any

import typer

from pleatnet.cli import options
from pleatnet.cli.options import declare_option
from pleatnet.cli.output import error_console, escape_control_characters, validate_output_path
from pleatnet.cli.spreadsheet import escape_formulas, format_csv
from pleatnet.errors import PleatnetError
from pleatnet.utils.files import write_atomically
from pleatnet.utils.plurals import format_count

Column = tuple[str, list[Any]]


def run_predict(
    context: typer.Context,
    model: Path = options.MODEL,
    table: str = options.TABLE,
    output: Path | None = declare_option("--output -o OUT.csv", "By default, standard output."),
    keep: list[str] = declare_option(
        "--keep COLUMN", "A column to copy to the output. May be repeated.", ()
    ),
    probabilities: bool = declare_option("--probabilities", "Add each class's probability.", False),
    explain: bool = declare_option("--explain", "Add exceptions, and each column's share.", False),
    target: str | None = options.TARGET_OVERRIDE,
) -> None:
    """Write CSV with a column `prediction`, one row for each row of the table."""
    reading_options = options.get_reading_options(context)
    output = None if str(output) == "-" else output
    validate_output_path(output, model, table)

    from pleatnet.cli.model_loading import load_model_file
    from pleatnet.cli.table_prediction import build_prediction_columns, read_query_frame
    from pleatnet.lookup import CompressedTable
    from pleatnet.network import Imported
    from pleatnet.tables import find_column, make_unique_names

    columns: list[Column]
    if isinstance(net := load_model_file(model), CompressedTable):
        if probabilities or explain:
            raise PleatnetError(
                f"{model} is a compressed table, which has only labels. "
                "Omit --probabilities and --explain."
            )
        X = frame = read_query_frame(net, table, reading_options, target)
        columns = build_prediction_columns(net, frame)
    else:
        if not isinstance(net, Imported):
            from pleatnet.cli.classifier_inputs import read_inputs

            net, _, frame, X = read_inputs(net, table, reading_options, target)
        elif explain:
            raise PleatnetError(
                f"--explain requires a model from `pleatnet fit`, and {model} is an imported net. "
                "Omit --explain."
            )
        else:
            from pleatnet.cli.imported_nets import read_imported_net_rows

            rows = read_imported_net_rows(net, table, reading_options, target, need_labels=False)
            frame = rows.table.frame
            X = rows.extract_inputs()
        columns = [("prediction", escape_formulas(net.predict(X).tolist()))]
    for name in (find_column(frame.columns, requested) for requested in keep):
        columns.append(
            (name, escape_formulas(frame[name].astype("str").fillna("").str.strip().tolist()))
        )
    if probabilities:
        names = [f"probability {label}" for label in net.classes_]
        columns += zip(names, net.predict_proba(X).T.tolist(), strict=True)
    if explain:
        columns += _build_explanation_columns(net, X)

    header, cells = zip(*columns, strict=True)
    text = format_csv(make_unique_names(header), zip(*cells, strict=True))
    if output is not None:
        write_atomically(output, text)
        error_console.print_line(f"Wrote {format_count(len(X), 'prediction')} to {output}.")
    elif sys.stdout.isatty():
        typer.echo("\n".join(map(escape_control_characters, text.split("\n"))), nl=False)
    else:
        typer.echo(text.encode(), nl=False)


def _build_explanation_columns(clf: Any, X: Any) -> list[Column]:
    """Return `clf.explain(X)` as output columns, with training rows given as line numbers."""
    explanation = clf.explain(X)
    lines = clf.schema_.lines
    exception_rows = explanation["exception_row"].fillna(-1).tolist()
    shares = explanation.iloc[:, 1 + list(explanation.columns).index("constant") :]
    return [
        (
            "exception",
            ["yes" if is_exception else "no" for is_exception in explanation["exception"]],
        ),
        # A model fitted from Python stores no line numbers, so use 1-based row indices.
        (
            "training line",
            ["" if row < 0 else lines.get(str(row), row + 1) for row in exception_rows],
        ),
        ("trend", explanation["trend"].tolist()),
        ("constant", explanation["constant"].tolist()),
        *((f"share {name}", share.tolist()) for name, share in shares.items()),
    ]

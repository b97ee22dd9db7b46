"""`pleatnet verify`: prove a saved model again on a table."""

from pathlib import Path
from typing import Any

import typer

from pleatnet.cli import options
from pleatnet.cli.failures import translate_row_indices
from pleatnet.cli.options import ReadingOptions, declare_option
from pleatnet.cli.output import Report, print_json, print_line
from pleatnet.errors import PleatnetError, format_list
from pleatnet.utils.plurals import format_count


def run_verify(
    context: typer.Context,
    model: Path = options.MODEL,
    table: str = options.TABLE,
    targets: list[str] = declare_option(
        "--target -t COLUMN",
        "The label column, if not the model's own; repeat it for a table's outputs.",
        (),
    ),
    drop: list[str] = options.DROP,
    layout: str | None = options.LAYOUT,
    permissive: bool = options.PERMISSIVE,
    weight: str | None = options.WEIGHT_OVERRIDE,
    indices: bool | None = options.INDICES,
    as_json: bool = options.JSON,
) -> None:
    """Prove, from the stored weights or a header's own bytes, that the model classifies this table.

    Exits with 0 if the certificate holds, 1 if it does not, and 2 if a file cannot be used.
    """
    reading_options = options.get_reading_options(context)
    from pleatnet.cli.model_loading import load_model_file
    from pleatnet.cli.table_verification import build_table_report, print_table_report
    from pleatnet.lookup import CompressedTable

    if isinstance(loaded := load_model_file(model), CompressedTable):
        if weight or indices is not None:
            raise PleatnetError(
                f"{model} is a compressed table. Omit --weight, --indices and --classes."
            )
        lookup_options = reading_options.to_lookup_options(
            target=targets, drop=drop, layout=layout, permissive=permissive
        )
        verification = loaded.verify(table, **lookup_options)
        report = build_table_report(verification, loaded.options.dont_care)
        (print_json if as_json else print_table_report)(report)
    else:
        if layout or permissive or len(targets) > 1:
            raise PleatnetError(
                f"{model} is a net, not a compressed table. Omit --layout and --permissive, and "
                "give at most one --target."
            )
        target = targets[0] if targets else None
        report = _verify_net(loaded, model, table, reading_options, target, drop, weight, indices)
        (print_json if as_json else _print_report)(report)
    raise typer.Exit(0 if report["holds"] else 1)


def _verify_net(
    net: Any,
    model: Path,
    table: str,
    reading_options: ReadingOptions,
    target: str | None,
    drop: list[str],
    weight: str | None,
    indices: bool | None,
) -> Report:
    """Return the report for `net`, the classifier or imported net in the file `model`."""
    from pleatnet.cli import report
    from pleatnet.cli.classifier_inputs import read_labelled_inputs
    from pleatnet.cli.imported_nets import read_imported_net_rows
    from pleatnet.network import Imported
    from pleatnet.patching import verify_imported_model

    if not isinstance(net, Imported):
        if drop or indices is not None:
            raise PleatnetError(
                f"{model} stores its columns and classes. Omit --drop, --indices and --classes."
            )
        inputs, rows = read_labelled_inputs(net, table, reading_options, target, weight)
        with translate_row_indices(rows.lines):
            outcome = inputs.model.verify(inputs.X, rows.labels, rows.weights)
        verify_report = {
            "holds": outcome.holds,
            "allowed": outcome.allowed,
        } | report.build_row_report(rows)
        verify_report |= report.build_certificate_report(
            outcome.certificates, outcome, rows, inputs.schema.encoder
        )
        verify_report["forced"] = int(outcome.forced)
        is_out_of_range = net.heads_[0].compute_out_of_range_mask(inputs.X[outcome.out_of_range])
        input_names = inputs.schema.encoder.get_feature_names_out()
        verify_report |= {
            "out_of_range": len(outcome.out_of_range),
            "out_of_range_lines": rows.lines[outcome.out_of_range].tolist(),
            "out_of_range_inputs": input_names[is_out_of_range.any(axis=0)].tolist(),
        }
    elif weight:
        raise PleatnetError(f"{model} is an imported net and has no row weights. Omit --weight.")
    else:
        net_rows = read_imported_net_rows(net, table, reading_options, target, drop, indices)
        verify_report = verify_imported_model(
            net, net_rows.extract_inputs(), net_rows.y, net_rows.table.lines
        )
    return verify_report


def _print_report(report: Report) -> None:
    """Print a classifier's conflicts and radius, or an imported net's features and bumps."""
    from pleatnet.cli.report import print_conflicts, print_excluded_rows, print_failed_rows

    holds = report["holds"]
    radius = report.get("radius")
    scope = f", from the features at {report['features']!r} on" if report.get("features") else ""
    print_line(
        f"The certificate {'holds' if holds else 'does not hold'} for this table: "
        f"{report['proven']:,} of {format_count(report['rows'], 'row')} proven right "
        f"in {report['precision']}{scope}.",
        "green" if holds else "red",
    )
    if holds and radius:
        print_line(report["radius_in_words"])
    print_failed_rows(report)
    if report.get("out_of_range"):
        _print_out_of_range_rows(report)
    if report["proven"] < report["rows"] and "conflicts" in report:
        print_conflicts(report)
        _print_tolerance(report)
    if report.get("bumps"):
        bump_text = format_count(report["bumps"], "bump")
        covered_count = len(report["patched_lines"])
        print_line(
            f"The model is patched with {bump_text}, covering {covered_count:,} of these rows."
        )
    print_excluded_rows(report.get("skipped", 0), report.get("weightless", 0))


def _print_tolerance(report: Report) -> None:
    """Print the errors that the tolerance allows: a count of rows, or their total weight."""
    if not (allowed := report["allowed"]):
        amount = "no errors"
    elif isinstance(allowed, int) and not report["weight"]:
        amount = format_count(allowed, "error")
    else:
        amount = f"errors of total weight {allowed:,.6g}"
    suffix = " beyond the conflicts" if report["conflicts"] else ""
    print_line(f"The model's tolerance allows {amount}{suffix}.")


def _print_out_of_range_rows(report: Report) -> None:
    """Print the line numbers of the rows outside `ranges_`, the inputs at fault and the remedy."""
    lines = report["out_of_range_lines"]
    input_text = format_list([repr(name) for name in report["out_of_range_inputs"]])
    print_line(
        f"Outside the model's range of {input_text}: "
        f"line{'s' * (len(lines) > 1)} {format_list(lines)}."
    )
    print_line(
        f"The C header returns -1 for {format_count(len(lines), 'row')} out of range, which no "
        "tolerance covers. Build the model again from a table that includes every row."
    )

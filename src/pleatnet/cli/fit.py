"""`pleatnet fit`: from a labelled table to a saved, certified net."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import typer

from pleatnet.cli import options
from pleatnet.cli.failures import render_for_command, translate_row_indices
from pleatnet.cli.options import HOLDOUT_PANEL, NET_PANEL, SEARCH_PANEL, declare_option
from pleatnet.cli.output import error_console, print_json, validate_output_path
from pleatnet.errors import ConflictWarning, PleatnetError


def run_fit(
    context: typer.Context,
    table: str = options.TABLE,
    target: str = options.TARGET,
    output: Path = declare_option(
        "--output -o MODEL", "Where to save the model.", options.REQUIRED
    ),
    drop: list[str] = options.DROP,
    keep_identifiers: bool = declare_option(
        "--keep-identifiers", "Keep row numbers, IDs and times.", False
    ),
    as_json: bool = options.JSON,
    method: Literal["pleat", "paper"] = declare_option(
        "--method", "The construction.", "pleat", NET_PANEL
    ),
    projection: str | None = declare_option(
        "--projection W1,W2,...", "A fixed direction, one weight per input.", panel=NET_PANEL
    ),
    max_width: str | None = declare_option(
        "--max-width N|none", "The widest layer, 2 by default; none for any.", panel=NET_PANEL
    ),
    max_bytes: int | None = declare_option(
        "--max-bytes N", "The maximum bytes of constants in the C header.", panel=NET_PANEL
    ),
    objective: Literal["size", "accuracy", "bytes"] = declare_option(
        "--objective", "Few neurons, the best on new rows, or few bytes in C.", "size", NET_PANEL
    ),
    tolerance: float = declare_option(
        "--tolerance SHARE", "Errors allowed for a smaller net.", 0.0, NET_PANEL
    ),
    precision: Literal["float64", "float32", "int32"] = declare_option(
        "--precision",
        "The certified arithmetic; int32 scales decimals to integers.",
        "float64",
        NET_PANEL,
    ),
    radius: list[str] = declare_option(
        "--radius COLUMN=VALUE|1%",
        "Prove each row within this distance: in the column's units, or as a percentage of each "
        "numeric column's standard deviation. May be repeated.",
        default=(),
        panel=NET_PANEL,
    ),
    weight: str | None = declare_option(
        "--weight COLUMN", "The column of row weights.", panel=NET_PANEL
    ),
    balanced: bool = declare_option(
        "--balanced", "Give every class the same total weight.", False, NET_PANEL
    ),
    effort: float = declare_option("--effort", "Scales the work of the search.", 1.0, SEARCH_PANEL),
    seed: int = options.SEED,
    n_jobs: int = options.JOB_COUNT,
    scheduler: str | None = declare_option(
        "--scheduler ADDRESS", "Use this Dask cluster.", panel=SEARCH_PANEL
    ),
    verbose: bool | None = declare_option(
        "--verbose/--quiet", "Show progress; on by default in a terminal.", panel=SEARCH_PANEL
    ),
    holdout: float | None = declare_option(
        "--holdout SHARE", "Test on this share of the rows, at full effort.", panel=HOLDOUT_PANEL
    ),
    no_holdout: bool = declare_option(
        "--no-holdout", "Skip the quick held-out test.", False, HOLDOUT_PANEL
    ),
    split: Literal["stratified", "last", "group"] | None = declare_option(
        "--split",
        "Which rows; stratified by default, last for time-ordered data.",
        panel=HOLDOUT_PANEL,
    ),
    group: str | None = declare_option(
        "--group COLUMN", "Hold out entire groups of this column.", panel=HOLDOUT_PANEL
    ),
    text: list[str] = options.TEXT,
    na_label: bool | None = options.NA_LABEL,
) -> None:
    """Build and certify a small net that classifies every row of a table.

    Ctrl-C ends the search early and keeps the best certified net so far.
    """
    reading_options = options.get_reading_options(context)
    validate_output_path(output, table)
    _validate_holdout_options(holdout, no_holdout, split, group)
    width = _parse_max_width(max_width)
    direction = _parse_projection(projection)
    if radius and precision == "int32":
        raise PleatnetError("--radius needs --precision float64 or float32, not int32.")

    has_search = method == "pleat" and direction is None
    minimises_size = objective == "size" and max_bytes is None
    uses_narrow_search = has_search and effort > 0 and minimises_size and width in ("auto", 2)

    from pleatnet.classifier.search.precompilation import precompile_kernels

    # On a first run, the subprocess compiles while this process imports its libraries.
    context.with_resource(precompile_kernels(enabled=uses_narrow_search))

    from pleatnet import PleatClassifier, save
    from pleatnet.auditing import find_best_single_column
    from pleatnet.cli import fit_text, report
    from pleatnet.cli.holdout_evaluation import HoldoutEvaluation
    from pleatnet.cli.radius import compute_input_radii, parse_radius
    from pleatnet.cli.search import SearchMonitor, connect_cluster
    from pleatnet.cli.weights import extract_weights
    from pleatnet.tables import Schema, TableEncoder, find_column, labelled

    for radius_text in radius:  # Reject a malformed value before the table is read.
        parse_radius(radius_text)
    source = reading_options.read(table, expect=[target], text=text)
    columns = list(source.frame.columns)
    weight = None if weight is None else find_column(columns, weight)
    rows = extract_weights(labelled(source, target, drop, na_label), weight)
    uses_integers = precision == "int32" or objective == "bytes" or max_bytes is not None
    encoder = TableEncoder(keep_identifiers, whole_numbers=uses_integers)
    # The report lists conflicts by line number, with the columns that distinguish their rows.
    warnings.simplefilter("ignore", ConflictWarning)
    X = encoder.fit_encode(rows.features, rows.labels)
    rows = replace(rows, features=encoder.mark_categories(rows.features))
    evaluation = HoldoutEvaluation(rows, encoder, holdout)
    if not no_holdout:
        groups = source.frame.loc[rows.lines, find_column(columns, group)] if group else None
        evaluation.split_rows(objective, split == "last", groups, seed)
    fit_report = report.build_table_report(source, rows, encoder)
    if not as_json:
        fit_text.print_table_report(fit_report)
    best_column = find_best_single_column(rows.features, rows.labels)

    compute_radius = partial(compute_input_radii, radius)
    clf = PleatClassifier(
        method=method,
        projection=direction,
        max_width=width,
        max_bytes=max_bytes,
        objective=objective,
        tolerance=tolerance,
        radius=compute_radius(encoder, X) if radius else 0.0,
        class_weight="balanced" if balanced else None,
        precision=precision,
        effort=effort,
        n_jobs=n_jobs,
        random_state=seed,
        verbose=int(error_console.is_terminal and verbose is not False),
    )
    monitor = SearchMonitor(bool(verbose) and not clf.verbose, has_search)
    with connect_cluster(scheduler), translate_row_indices(rows.lines):
        with monitor:
            clf.fit(X, rows.labels, monitor=monitor, sample_weight=rows.weights)
            assert clf.summary_ is not None
            memorised_rows = [row for entry in clf.summary_.memorised for row in entry.rows]
            exception_lines = {str(row): int(rows.lines[row]) for row in memorised_rows}
            schema = Schema(
                rows.target,
                encoder,
                columns,
                reading_options.missing,
                weight or "",
                exception_lines,
            )
            save(clf.with_schema(schema), output)
        radius_report = None
        # The model is saved, so the report must still be printed.
        with suppress(KeyboardInterrupt):
            radius_report = report.build_radius_report(clf, X, encoder)
            if not monitor.interrupted:
                evaluation.evaluate(clf, compute_radius, monitor)

    if radius_report:
        radius_report["in_words"] = render_for_command(radius_report["in_words"], context.command)
    fit_report |= report.build_model_report(clf, X, rows, encoder, best_column) | {
        "holdout": evaluation.result,
        "holdout_note": render_for_command(evaluation.note, context.command),
        "proven_radius": radius_report,
        "interrupted": monitor.interrupted,
        "model": str(output),
    }
    (print_json if as_json else fit_text.print_model_report)(fit_report)


def _validate_holdout_options(
    fraction: float | None, no_holdout: bool, split: str | None, group: str | None
) -> None:
    if fraction is None and (split or group is not None):
        raise PleatnetError("--split and --group require --holdout. Add --holdout 0.2.")
    if group == "" or (split is not None and (split == "group") != (group is not None)):
        raise PleatnetError("--split group needs --group COLUMN, and no other split takes one.")
    if no_holdout and fraction is not None:
        raise PleatnetError(f"--no-holdout contradicts --holdout {fraction}. Omit one of them.")


def _parse_max_width(text: str | None) -> int | Literal["auto"] | None:
    """Convert the text of --max-width to `max_width`: "auto" if omitted, and None for "none"."""
    if text is None:
        return "auto"
    if text.lower() == "none":
        return None
    if not text.isdecimal() or int(text) < 2:
        raise PleatnetError(f"--max-width takes an integer of at least 2, or none, got {text!r}.")
    return int(text)


def _parse_projection(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(w) for w in text.replace(",", " ").split()]
    except ValueError:
        raise PleatnetError(f"--projection takes numbers such as 1,0,-2.5, got {text!r}.") from None

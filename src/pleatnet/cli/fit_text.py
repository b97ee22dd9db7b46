"""Print the report of `pleatnet fit` as text. The report is built in `report.py`."""

from rich.cells import cell_len, set_cell_size

from pleatnet.cli.output import Report, escape_control_characters, print_line
from pleatnet.cli.report import print_conflicts, print_excluded_rows, print_failed_rows
from pleatnet.errors import format_list
from pleatnet.utils.plurals import format_count

_MAX_LISTED_COLUMNS = 40


def print_table_report(report: Report) -> None:
    """Print how each column was read."""
    columns = report["columns"]
    print_line(
        f"Read {format_count(report['rows'], 'row')} from {report['table']}"
        f"{'' if report['has_header'] else ', which has no header'}: target {report['target']!r}, "
        f"{format_count(len(columns), 'other column')}, "
        f"{format_count(report['inputs'], 'input')} to the net."
    )
    if report["weight"]:
        print_line(f"Rows are weighted by {report['weight']!r}.")
    print_excluded_rows(report["skipped"], report["weightless"])
    if len(columns) <= _MAX_LISTED_COLUMNS:
        _print_aligned([[column["name"], column["reading"]] for column in columns])
        return
    numeric_names = [column["name"] for column in columns if column["reading"] == "number"]
    # Sort unused columns first, so that truncation hides them last.
    other_columns = sorted(
        (column for column in columns if column["reading"] != "number"),
        key=lambda column: bool(column["inputs"]),
    )
    lines = [[column["name"], column["reading"]] for column in other_columns[:_MAX_LISTED_COLUMNS]]
    if numeric_names:
        lines.insert(
            0,
            [
                format_count(len(numeric_names), "column"),
                f"number: {format_list(numeric_names, max_items=4)}",
            ],
        )
    if len(other_columns) > _MAX_LISTED_COLUMNS:
        lines.append([f"{len(other_columns) - _MAX_LISTED_COLUMNS:,} more", "see --json"])
    _print_aligned(lines)


def print_model_report(report: Report) -> None:
    """Print the net's size, its certificate, and its results against the baselines."""
    print_line()
    if report["interrupted"]:
        print_line("The search was interrupted; this is the best net it had found.", "yellow")
    _print_size(report)
    _print_certificate(report)
    _print_class_errors(report)
    print_line()
    if report["holdout"]:
        _print_holdout(report["holdout"], bool(report["weight"]))
    elif report["holdout_note"]:
        print_line(f"No result on new rows. {report['holdout_note']}")
    if best_column := report["best_single_column"]:
        print_line(
            f"Best single column: {best_column['title']}, with held-out ROC AUC "
            f"{best_column['score']:.3f} and accuracy {best_column['accuracy']:.1%}."
        )
        if best_column["nearly_solves"]:
            print_line(
                "It nearly determines the label and may be a leak: run `pleatnet audit`.", "yellow"
            )
    print_line(f"Saved {report['model']}.")


def _print_size(report: Report) -> None:
    nets = report["nets"]
    size = report["size"]
    min_size = report["least_size"]
    statistics = [f"{key} {report[key]:,}" for key in ("depth", "width", "size")]
    statistics.append(format_count(report["parameters"], "parameter"))
    if report["alternations"] is not None:
        statistics.append(format_count(report["alternations"], "alternation"))
    subject = f"{len(nets)} nets, one per class" if len(nets) > 1 else "Net"
    subject += f" for all {len(report['classes'])} classes" * (nets[0]["class"] is None)
    has_unused_columns = (
        any(column["kind"] == "identifier" for column in report["columns"])
        or report["told_apart_by"]
    )
    scope = " for these inputs" if size and has_unused_columns else ""
    minimality = ""
    if report["minimal"]:
        minimality = f" Provably minimal{scope}."
    elif len(nets) == 1 and min_size:
        minimality = f" Any net{scope} provably needs size {min_size:,} or more."
        if nets[0]["least_depth"] == report["depth"]:
            minimality += " At width 2, none is shallower."
    print_line(f"{subject}: {', '.join(statistics)}.{minimality}", "bold")
    if report["bytes"] is not None:
        print_line(f"Its C header holds {format_count(report['bytes'], 'byte')} of constants.")


def _print_holdout(holdout: Report, weighted: bool) -> None:
    low, high = holdout["interval"]
    print_line(
        f"Held out {format_count(holdout['rows'], 'row')} ({holdout['description']}): "
        f"{'weighted ' * weighted}accuracy {holdout['accuracy']:.1%} (95% interval {low:.1%} to "
        f"{high:.1%}), against {holdout['baseline_accuracy']:.1%} for always answering "
        f"{holdout['baseline_class']!r} and {holdout['logistic_accuracy']:.1%} for logistic "
        "regression.",
        "bold",
    )
    baselines = {"baseline": "the commonest class", "logistic": "logistic regression"}
    significantly_better = [
        name for key, name in baselines.items() if holdout[f"against_{key}"] == "worse"
    ]
    higher_scoring = [
        name for key, name in baselines.items() if holdout[f"{key}_accuracy"] > holdout["accuracy"]
    ]
    options = " ".join(holdout["better_options"])
    advice = f" An exact net usually does better with {options}." if options else ""
    if significantly_better:
        print_line(
            f"On new rows the net does worse than {format_list(significantly_better)}.{advice}",
            "yellow",
        )
    elif higher_scoring:
        print_line(
            f"The net scores below {format_list(higher_scoring)}, perhaps by chance.{advice}",
            "yellow",
        )
    recall_rows = [
        [name, f"{holdout['support'][name]:,}", "-" if recall is None else f"{recall:.1%}"]
        for name, recall in holdout["recall"].items()
    ]
    _print_aligned([["class", "held out", "recall"], *recall_rows])
    if holdout["copies"]:
        print_line(
            f"Copies of other rows, kept with them and not counted again: {holdout['copies']:,}."
        )
    quick_note = ", in a quicker fit; --holdout 0.2 tests at full effort" * holdout["quick"]
    print_line(
        f"That net saw {holdout['training_rows']:,} rows{quick_note}. "
        "The saved net is refitted on all rows."
    )
    if holdout["split"] == "stratified":
        print_line(
            "For time-ordered rows, a random split is optimistic: use --holdout 0.2 --split last."
        )
    print_line()


def _print_certificate(report: Report) -> None:
    n_rows = report["rows"]
    proven_count = report["proven"]
    if proven_count == n_rows:
        claim = f"exact on all {n_rows:,} training rows"
    elif report["exact"]:
        forced_errors = format_count(report["forced"], "forced error")
        claim = f"exact on the {n_rows:,} training rows but for {forced_errors}"
    else:
        claim = f"right on {proven_count:,} of the {n_rows:,} training rows"
    print_line(
        f"Certified in {report['precision']}: {claim} (margin {report['margin']:.3g}).", "green"
    )
    if report["radius"]:
        narrowed_lines = report["narrowed_lines"]
        print_line(
            report["radius_in_words"]
            + f" Lines: {format_list(narrowed_lines)}." * bool(narrowed_lines)
        )
    if radius_report := report["proven_radius"]:
        print_line(radius_report["in_words"])
    if report["precision"] == "int32":
        print_line("No input within the ranges that the C header lists can overflow.")
        if scaled_columns := [
            f"{column['name']!r} × {column['scale']:,}"
            for column in report["columns"]
            if column["scale"] > 1
        ]:
            print_line(
                f"The net takes integers, so `predict` scales {format_list(scaled_columns)}."
            )
    print_conflicts(report)
    if tolerated_lines := report["given_up_lines"]:
        line_list = f"line{'s' * (len(tolerated_lines) > 1)} {format_list(tolerated_lines)}"
        print_line(
            f"Gave up {format_count(len(tolerated_lines), 'row')} for a smaller net: {line_list}."
        )
    if report["unproven"]:
        print_failed_rows(report)


def _print_class_errors(report: Report) -> None:
    lines = [["class", "rows", "errors"]]
    lines += [
        [name, f"{class_counts['rows']:,}", f"{class_counts['errors']:,}"]
        for name, class_counts in report["classes"].items()
    ]
    if len(report["nets"]) > 1:
        depths = [f"{net['depth']:,}" + " (minimal)" * net["minimal"] for net in report["nets"]]
        lines = [[*line, depth] for line, depth in zip(lines, ["depth", *depths], strict=True)]
    _print_aligned(lines)
    for name, counts in report["classes"].items():
        if counts["errors"] == counts["rows"]:
            print_line(f"The net gets no row of class {name!r} right.", "yellow")


def _print_aligned(lines: list[list[str]]) -> None:
    """Print cells in aligned columns. Unlike a rich table, never wrap or truncate a cell."""
    cells = [[escape_control_characters(cell) for cell in line] for line in lines]
    widths = [min(48, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = (
            set_cell_size(cell, max(width, cell_len(cell)))
            for cell, width in zip(line, widths, strict=True)
        )
        print_line("  " + "  ".join(padded).rstrip())

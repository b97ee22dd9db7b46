"""The reports of `fit` and `verify`. One dict is both the JSON output and the text's source.

docs/cli-json.md describes its keys. Rows are identified by their line numbers in the file.
"""

from dataclasses import replace

import numpy as np

from pleatnet.auditing import Conflict, Finding, describe_conflicts, explain_conflicts
from pleatnet.certificate import Certificate, RowTally, describe_proven_radius, describe_radius
from pleatnet.classifier import PleatClassifier
from pleatnet.cli.output import Report, print_line
from pleatnet.cli.weights import WeightedRows
from pleatnet.errors import format_list
from pleatnet.explorer.views import compute_input_spreads
from pleatnet.explorer.views.radius import choose_radius_sample_size
from pleatnet.exporters import count_header_bytes
from pleatnet.messages import Message
from pleatnet.tables import Table, TableEncoder
from pleatnet.tables.conflicts import count_forced_errors
from pleatnet.utils.arrays import Floats
from pleatnet.utils.plurals import format_count


def build_row_report(rows: WeightedRows) -> Report:
    """Return the counts of used, unlabelled and zero-weight rows, and the weight column's name."""
    excluded_counts = {"skipped": rows.skipped_count, "weightless": rows.zero_weight_count}
    return {"rows": len(rows.labels), "weight": rows.weight_column, **excluded_counts}


def build_table_report(table: Table, rows: WeightedRows, encoder: TableEncoder) -> Report:
    """Return how the table and each of its columns were read."""
    return {
        "table": table.name,
        "has_header": table.has_header,
        "target": rows.target,
        **build_row_report(rows),
        "inputs": sum(len(column.output_names) for column in encoder.columns_),
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "reading": column.describe(),
                "inputs": column.output_names,
                "scale": 10 ** (column.decimals or 0),
            }
            for column in encoder.columns_
        ],
    }


def build_certificate_report(
    certificates: list[Certificate], tally: RowTally, rows: WeightedRows, encoder: TableEncoder
) -> Report:
    """Return the errors, conflicts and radii that `certificates`, one per head, record."""
    groups = sorted(
        {
            group[0]: group for certificate in certificates for group in certificate.conflicts
        }.values()
    )
    rounding_conflicts = [
        group for certificate in certificates for group in certificate.rounding_conflicts
    ]
    conflicts = explain_conflicts(groups, rounding_conflicts, rows, encoder)
    names = encoder.get_feature_names_out().tolist()
    narrowed_rows = sorted({row for certificate in certificates for row in certificate.narrowed})
    return {
        "precision": certificates[0].precision,
        **tally.to_report(rows.lines),
        "forced": count_forced_errors(groups, rows.labels),
        "conflicts": [conflict.lines for conflict in conflicts],
        "conflict_details": [conflict.to_dict() for conflict in conflicts],
        "told_apart_by": list(
            dict.fromkeys(name for conflict in conflicts for name in conflict.left_out)
        ),
        "radius": {
            name: radius
            for name, radius in zip(names, certificates[0].radius, strict=False)
            if radius
        },
        "narrowed_lines": rows.lines[narrowed_rows].tolist(),
        "radius_in_words": describe_radius(replace(certificates[0], narrowed=narrowed_rows), names),
    }


def build_model_report(
    clf: PleatClassifier,
    X: Floats,
    rows: WeightedRows,
    encoder: TableEncoder,
    best_column: Finding | None,
) -> Report:
    """Return the size, certificate and per-class errors of `clf`, fitted on `X` (n_rows, n_inputs).

    `best_column` is the audit's best single-column predictor, if there is one.
    """
    class_names = [str(label) for label in clf.classes_]
    certificates = clf.certificates_
    certificate_report = build_certificate_report(certificates, tally := clf.tally_, rows, encoder)
    if certificate_report["conflicts"] and (rows.weight_column or clf.class_weight):
        # With weights, a conflict resolves to its heaviest label, not its most frequent.
        certificate_report["forced"] = clf.verify(X, rows.labels, rows.weights).forced
    # Exactness and minimality are claimed only if no unused column could resolve a conflict.
    conflicts_are_inherent = not certificate_report["told_apart_by"]
    is_shared_net = len(clf.heads_) == 1 and len(class_names) > 2
    nets: list[Report] = [
        {
            "class": None if is_shared_net else name,
            "depth": int(head.network.depth),
            "width": int(head.network.width),
            "size": int(head.network.size),
            "parameters": int(head.network.n_parameters),
            "alternations": None if head.alternations is None else int(head.alternations),
            "minimal": bool(head.minimal) and conflicts_are_inherent,
            "least_depth": int(head.least_depth) if head.network.width <= 2 else None,
        }
        for name, head in zip(class_names[-len(clf.heads_) :], clf.heads_, strict=True)
    ]
    # Exclude a row that one head tolerates if a conflict forces another head to misclassify it.
    tolerated_rows = sorted(
        {row for certificate in certificates for row in certificate.given_up}
        - {
            row
            for certificate in certificates
            for row in set(certificate.misclassified) - set(certificate.given_up)
        }
    )
    by_class = zip(class_names, clf.class_counts_, clf.class_errors_, strict=True)
    return {
        **{key: max(net[key] for net in nets) for key in ("depth", "width")},
        **{key: sum(net[key] for net in nets) for key in ("size", "parameters")},
        "alternations": None if is_shared_net else sum(net["alternations"] or 0 for net in nets),
        "least_size": int(clf.least_size_),
        "bytes": None if clf.heads_[0].ranges is None else count_header_bytes(clf),
        "minimal": all(net["minimal"] for net in nets),
        "certified": not any(certificate.unproven for certificate in certificates),
        "exact": len(X) - tally.proven_count == certificate_report["forced"]
        and conflicts_are_inherent,
        "balanced": clf.class_weight is not None,
        "margin": float(min(certificate.margin for certificate in certificates)),
        **certificate_report,
        "given_up_lines": rows.lines[tolerated_rows].tolist(),
        "classes": {
            name: {"rows": int(row_count), "errors": int(error_count)}
            for name, row_count, error_count in by_class
        },
        "nets": nets,
        "best_single_column": best_column
        and {
            "column": best_column.columns[0],
            "title": best_column.title,
            "score": float(best_column.score),
            "accuracy": float(best_column.accuracy),
            "nearly_solves": bool(best_column.nearly_solves),
        },
    }


def build_radius_report(clf: PleatClassifier, X: Floats, encoder: TableEncoder) -> Report | None:
    """Return the minimum and median proven radius of a sample of `X`, in standard deviations.

    Returns None if the radius is unbounded, no numeric input varies, or the model takes integers.
    """
    scale = compute_input_spreads(encoder, X)
    if not scale.any() or clf.heads_[0].ranges is not None:  # Integers have no small perturbations.
        return None
    sample_indices = np.random.default_rng(0).permutation(len(X))[: choose_radius_sample_size(clf)]
    radii = clf.proven_radius(X[np.sort(sample_indices)], scale)
    minimum, median = np.quantile(radii, [0, 0.5], method="lower").tolist()
    description = describe_proven_radius(radii, advise=not clf.certificates_[0].radius)
    if not description or median == np.inf:
        return None
    if len(sample_indices) < len(X):
        sentence, *advice = Message(description).parts
        clause = str(sentence)[0].lower() + str(sentence)[1:]
        description = Message(f"Of {len(sample_indices):,} rows drawn at random: {clause}", *advice)
    return {
        "least": minimum,
        "median": median,
        "rows": len(sample_indices),
        "in_words": description,
    }


def print_failed_rows(report: Report) -> None:
    """Print the line numbers of the misclassified rows, then of the correct but unproven rows."""
    scope = " on the whole box" if report.get("radius") else ""
    for heading, lines in (
        ("Misclassified", report["misclassified_lines"]),
        (f"Predicted correctly, but not proven{scope}", report["unproven_lines"]),
    ):
        if lines:
            print_line(f"{heading}: line{'s' * (len(lines) > 1)} {format_list(lines)}.")


def print_conflicts(report: Report) -> None:
    """Print the conflicts. Errors are called forced only if no unused column resolves them."""
    for sentence in describe_conflicts(
        [Conflict(**details) for details in report["conflict_details"]]
    ):
        print_line(sentence)
    error_text = format_count(report["forced"], "error")
    if names := [repr(name) for name in report["told_apart_by"]]:
        print_line(
            f"They cause {error_text} on the net's inputs. A net that read {format_list(names)} "
            "might make fewer: see `pleatnet fit --keep-identifiers` and `pleatnet fit --drop`."
        )
    elif report["conflicts"]:
        print_line(f"They force {error_text}.")


def print_excluded_rows(unlabelled_count: int, zero_weight_count: int) -> None:
    if unlabelled_count:
        print_line(f"Skipped {format_count(unlabelled_count, 'row')} without a label.")
    if zero_weight_count:
        print_line(f"Left out {format_count(zero_weight_count, 'row')} of weight 0.")

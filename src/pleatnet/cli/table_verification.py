"""`pleatnet verify` for a compressed table: its report, as a JSON object and as text."""

from typing import Any

from pleatnet.cli.output import Report, print_line
from pleatnet.errors import format_list
from pleatnet.lookup.verification import TableVerification
from pleatnet.utils.plurals import format_count


def build_table_report(verification: TableVerification, dont_care: bool) -> Report:
    """Return the object that `--json` prints. docs/cli-json.md lists its keys."""
    return {
        "holds": verification.holds,
        "entries": verification.entry_count,
        "proven": verification.proven_count,
        "out_of_range": verification.out_of_range_count,
        "extra_cells": verification.extra_cell_count,
        "listed_extra_cells": [cell._asdict() for cell in verification.listed_extra_cells],
        "dont_care": dont_care,
        "failures": [
            {
                "values": failure.values,
                "answer": failure.answer,
                "allowed": list(failure.allowed),
                "in_range": failure.is_in_range,
            }
            for failure in verification.failures
        ],
    }


def print_table_report(report: Report) -> None:
    """Print the result of `build_table_report` as text. The first line gives a failure's cause."""
    entry_text = f"{report['proven']:,} of {report['entries']:,} entries get an allowed label"
    cell_text = format_count(report["extra_cells"], "cell")
    extra_text = f"gives a label, and not -1, in {cell_text} without an entry"
    if report["holds"]:
        print_line(f"The proof holds for this table: {entry_text}.", "green")
    elif report["proven"] == report["entries"]:
        print_line(f"The proof does not hold for this table: the header {extra_text}.", "red")
        _print_extra_cells(report)
        print_line(f"There is no other failure: {entry_text}.")
    else:
        print_line(f"The proof does not hold for this table: {entry_text}.", "red")
        _print_failures(report)
        if report["extra_cells"]:
            print_line(f"The header also {extra_text}.")
            _print_extra_cells(report)
    if report["dont_care"]:
        print_line("The header was built to give any label in a cell without an entry.")
    elif report["holds"]:
        print_line("Every other input gives -1.")


def _print_failures(report: Report) -> None:
    if report["out_of_range"]:
        print_line(f"Entries outside the header's range, which get -1: {report['out_of_range']:,}.")
    lines = [_describe_failure(failure) for failure in report["failures"]]
    _print_examples(lines, report["entries"] - report["proven"])


def _print_extra_cells(report: Report) -> None:
    lines = [
        f"{_format_cell(cell['values'])} gets {cell['answer']}, and has no entry."
        for cell in report["listed_extra_cells"]
    ]
    _print_examples(lines, report["extra_cells"])


def _print_examples(lines: list[str], total_count: int) -> None:
    """Print `lines` indented, and how many of `total_count` they omit."""
    for line in lines:
        print_line(f"  {line}")
    if not lines:
        print_line("  The table has too many cells to locate any of them.")
    elif total_count > len(lines):
        print_line(f"  And {total_count - len(lines):,} more.")


def _format_cell(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _describe_failure(failure: dict[str, Any]) -> str:
    cell_text = _format_cell(failure["values"])
    if not failure["in_range"]:
        return f"{cell_text} is out of range."
    answer_text = "no label" if failure["answer"] is None else failure["answer"]
    return f"{cell_text} gets {answer_text}, and allows {format_list(failure['allowed'])}."

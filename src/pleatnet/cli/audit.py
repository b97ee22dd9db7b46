"""`pleatnet audit`: report label leakage and suspect labels in a table."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import typer

from pleatnet.cli import options
from pleatnet.cli.failures import render_for_command
from pleatnet.cli.options import declare_option
from pleatnet.cli.output import error_console, print_json, print_line, validate_output_path
from pleatnet.errors import import_extra
from pleatnet.utils.files import write_atomically, write_transaction


def run_audit(
    context: typer.Context,
    table: str = options.TABLE,
    target: str = options.TARGET,
    drop: list[str] = options.DROP,
    top: int = declare_option("--top", "The maximum findings and exceptions to list.", 10, min=1),
    min_score: float = declare_option(
        "--min-score", "The minimum ROC AUC to list.", 0.7, min=0, max=1
    ),
    max_pairs: int = declare_option(
        "--max-pairs", "The maximum column pairs to test.", 20_000, min=0
    ),
    nets: bool = declare_option(
        "--nets/--no-nets", "Fit nets, for depths, conflicts and exceptions.", True
    ),
    effort: float = declare_option("--effort", "The effort of those fits.", 0.0, min=0),
    seed: int = options.SEED,
    figures: Path | None = declare_option(
        "--figures DIRECTORY", "Where to plot each finding's score."
    ),
    doubts: Path | None = declare_option(
        "--doubts OUT.csv", "Write the doubt about each line's label."
    ),
    as_json: bool = options.JSON,
    text: list[str] = options.TEXT,
    na_label: bool | None = options.NA_LABEL,
) -> None:
    """Find wrong labels, and columns or a row order that leak the label."""
    reading_options = options.get_reading_options(context)
    validate_output_path(doubts, table)
    if figures:
        import_extra("matplotlib", "plot")
        figures.mkdir(parents=True, exist_ok=True)
        validate_output_path(figures / "finding-1.png", table)

    from pleatnet.auditing import audit

    report = audit(
        reading_options.read(table, expect=[target], text=text),
        target,
        drop=drop,
        na_label=na_label,
        top=top,
        min_score=min_score,
        max_pairs=max_pairs,
        nets=nets,
        effort=effort,
        random_state=seed,
    )
    report = replace(
        report, notes=[render_for_command(note, context.command) for note in report.notes]
    )
    figure_paths = []
    with write_transaction():
        if doubts:
            write_atomically(doubts, report.doubt.rename_axis("line").to_csv(lineterminator="\n"))
        if figures:
            for rank, finding in enumerate(report.shortcuts, 1):
                validate_output_path(path := figures / f"finding-{rank}.png", table)
                finding.figure().savefig(image := BytesIO(), format="png", dpi=150)
                write_atomically(path, image.getvalue())
                figure_paths.append(path)
    if as_json:
        print_json(report.to_dict())
    else:
        for index, (level, line) in enumerate(report.format_summary()):
            if index and not level:
                print_line()
            print_line("  " * level + line, None if level else "bold")
    for path in figure_paths:
        error_console.print_line(f"Wrote {path}")

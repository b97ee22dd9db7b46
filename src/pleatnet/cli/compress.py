"""`pleatnet compress`: from a lookup table to a C header."""

import os
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from pleatnet.cli import options
from pleatnet.cli.options import SEARCH_PANEL, declare_argument, declare_option
from pleatnet.cli.output import error_console, print_json, validate_output_path
from pleatnet.errors import PleatnetError
from pleatnet.utils.files import write_atomically, write_transaction

if TYPE_CHECKING:
    from pleatnet.exporters import Exported
    from pleatnet.lookup import CompressedTable, LookupTable
    from pleatnet.utils.arrays import Ints


def run_compress(
    context: typer.Context,
    table: str | None = declare_argument(
        "TABLE", "An array (.npy, .npz), a spreadsheet, or a controller's file.", None
    ),
    output: Path = declare_option("--output -o OUT.h", "The C header.", options.REQUIRED),
    name: str | None = declare_option(
        "--name PREFIX", "The C identifiers' prefix; by default the header's stem."
    ),
    model: Path | None = declare_option("--save MODEL", "Also save the compressed table."),
    self_test: Path | None = declare_option(
        "--self-test OUT.c", "Also write C that checks the header on the target."
    ),
    dont_care: bool = declare_option(
        "--dont-care", "Let a cell without an entry give any label, instead of -1.", False
    ),
    max_instructions: int | None = declare_option(
        "--max-instructions N", "Limit the slowest lookup, on a Cortex-M0."
    ),
    demo: bool = declare_option("--demo", "Compress a built-in table.", False),
    target: list[str] = options.OUTPUT_COLUMNS,
    drop: list[str] = options.DROP,
    layout: str | None = options.LAYOUT,
    permissive: bool = options.PERMISSIVE,
    effort: float = declare_option("--effort", "Scales the search's work.", 1.0, SEARCH_PANEL),
    seed: int = options.SEED,
    n_jobs: int = options.JOB_COUNT,
    scheduler: str | None = declare_option(
        "--scheduler ADDRESS", "Use this Dask cluster.", panel=SEARCH_PANEL
    ),
    as_json: bool = options.JSON,
) -> None:
    """Compress a lookup table into a small C header, with every entry proven."""
    reading_options = options.get_reading_options(context).to_lookup_options(
        target=target, drop=drop, layout=layout, permissive=permissive
    )
    if demo == (table is not None):
        raise PleatnetError("Give either a TABLE, or --demo for the built-in one.")
    _validate_output_paths(table, output, model, self_test)
    prefix = _resolve_prefix(name, output)

    from pleatnet.cli.compress_report import build_report, print_report
    from pleatnet.cli.search import connect_cluster
    from pleatnet.lookup import compress
    from pleatnet.lookup.readers import to_lookup_table

    source = _compute_demo_table() if table is None else table
    lookup_table = to_lookup_table(source, **reading_options)
    with connect_cluster(scheduler):
        compressed = compress(
            lookup_table,
            max_instructions=max_instructions,
            dont_care=dont_care,
            effort=effort,
            random_state=seed,
            n_jobs=n_jobs,
            verbose=int(error_console.is_terminal),
        ).with_reading_options(source, reading_options)
    exported = _write_outputs(compressed, lookup_table, output, prefix, model, self_test)
    report = build_report(compressed, exported, model, self_test)
    (print_json if as_json else print_report)(report)


def _compute_demo_table() -> Ints:
    from pleatnet.lookup.demo import compute_mountain_car_policy  # It imports scipy.

    return compute_mountain_car_policy()


def _validate_output_paths(
    table: str | None, header: Path, model: Path | None, self_test: Path | None
) -> None:
    if header.suffix.lower() != ".h":
        raise PleatnetError(f"The header is {header.name}. End -o in .h.")
    if self_test and self_test.suffix.lower() not in (".c", ".cc", ".cpp"):
        raise PleatnetError(f"The self-test is {self_test.name}. End --self-test in .c.")
    if model and model.suffix.lower() in (".h", ".onnx"):
        raise PleatnetError(
            f"--save writes JSON, and {model.name} names another format. Use a name such as "
            f"{model.stem}.json."
        )
    paths = [path for path in (header, model, self_test) if path]
    for first, second in combinations(paths, 2):
        if first.resolve() == second.resolve():
            raise PleatnetError(f"Two outputs are both {second}. Give each a path of its own.")
    for path in paths:
        validate_output_path(path, table)


def _resolve_prefix(name: str | None, header: Path) -> str:
    """Return the prefix of the C identifiers. An invalid `name` raises before the search starts."""
    from pleatnet.utils.c_source.text import check_prefix, derive_default_name

    if name is None:
        return derive_default_name(header.stem)
    check_prefix(name)
    return name


def _write_outputs(
    compressed: CompressedTable,
    table: LookupTable,
    header: Path,
    name: str,
    model: Path | None,
    self_test: Path | None,
) -> Exported:
    """Write the header and, where they have paths, the model and the self-test: all or none."""
    from pleatnet.exporters import export
    from pleatnet.lookup.c.self_test import render_self_test
    from pleatnet.model_file import save

    with write_transaction():
        exported = export(compressed, header, name=name)
        if model:
            save(compressed, model)
        if self_test:
            include_path = Path(os.path.relpath(header, self_test.parent)).as_posix()
            write_atomically(self_test, render_self_test(compressed, table, include_path, name))
    return exported

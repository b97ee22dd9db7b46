"""`pleatnet explore`: write the explorer page for a model and a table."""

from functools import partial
from pathlib import Path

import typer

from pleatnet.cli import options
from pleatnet.cli.options import declare_argument, declare_option
from pleatnet.cli.output import print_line, save_page, validate_output_path
from pleatnet.errors import PleatnetError
from pleatnet.utils.plurals import format_count


def run_explore(
    context: typer.Context,
    model: Path = options.MODEL,
    table: str | None = declare_argument(
        "[TABLE]", f"{options.TABLE.help} A compressed table needs none.", None
    ),
    output: Path = declare_option("--output -o PAGE.html", "The page to write.", options.REQUIRED),
    target: str | None = options.TARGET_OVERRIDE,
    routes: bool | None = declare_option(
        "--routes/--no-routes", "Fit the other two routes too; on for small two-column tables."
    ),
    drop: list[str] = options.DROP,
    indices: bool | None = options.INDICES,
    beside: list[Path] = declare_option(
        "--beside MODEL", "Another model to show. May be repeated.", ()
    ),
    line: list[int] = declare_option(
        "--line", "A line that the sample must include. May be repeated.", ()
    ),
    weight: str | None = options.WEIGHT_OVERRIDE,
) -> None:
    """Write a page that shows a net, or a compressed table. The page contains the table's data."""
    reading_options = options.get_reading_options(context)
    validate_output_path(output, model, table, *beside)

    from pleatnet.cli.model_loading import load_model_file
    from pleatnet.explorer.table import explore_table
    from pleatnet.lookup import CompressedTable

    title = "Explorer" if table == "-" else Path(table or model).name
    if isinstance(net := load_model_file(model), CompressedTable):
        if beside or line or weight or routes is not None or indices is not None:
            raise PleatnetError(
                f"{model} is a compressed table. Omit --beside, --line, --weight, --routes, "
                "--no-routes, --indices and --classes."
            )
        lookup_options = reading_options.to_lookup_options(target=target, drop=drop)
        explore_table(net, table, None, title, **lookup_options).save(output)
        scope = ", with answers only. Pass the table to check them" if table is None else ""
        print_line(f"Wrote {output}{scope}. Open it in a browser.")
        return
    if table is None:
        raise PleatnetError(f"{model} is a net, and its page needs rows. Pass a TABLE after it.")

    from pleatnet.cli.classifier_inputs import read_labelled_inputs
    from pleatnet.cli.imported_nets import read_imported_net_rows
    from pleatnet.explorer import explore
    from pleatnet.network import Imported

    other_models = {str(path): load_model_file(path) for path in beside}
    build_page = partial(explore, beside=other_models, routes=routes, title=title, include=line)
    if isinstance(net, Imported):
        if weight:
            raise PleatnetError(
                f"{model} is an imported net and has no row weights. Omit --weight."
            )
        net_rows = read_imported_net_rows(net, table, reading_options, target, drop, indices)
        # If the model is not a plain chain, the page shows its last layers. Their inputs are
        # features, not the table's columns.
        if not net.features_name:
            build_page = partial(
                build_page, feature_names=net_rows.input_columns, cells=net_rows.table.frame
            )
        page = build_page(net, net_rows.extract_inputs(), net_rows.y, lines=net_rows.table.lines)
        save_page(page, output, len(net_rows.y))
        return
    if drop or indices is not None:
        raise PleatnetError(
            f"{model} stores its columns and classes. Omit --drop, --indices and --classes."
        )
    (clf, _, cells, X), rows = read_labelled_inputs(net, table, reading_options, target, weight)
    for count, reason in (
        (rows.skipped_count, "without a label"),
        (rows.zero_weight_count, "of weight 0"),
    ):
        if count:
            print_line(f"Skipped {format_count(count, 'row')} {reason}.")
    page = build_page(
        clf, X, rows.labels, lines=rows.lines, cells=cells, sample_weight=rows.weights
    )
    save_page(page, output, len(X))

"""`pleatnet demo`: fit a built-in table and write its explorer page."""

from pathlib import Path
from typing import Any, Literal

from pleatnet.cli.options import declare_argument, declare_option
from pleatnet.cli.output import print_line, save_page, validate_output_path

_NAME_HELP = "iris, example1, example2, xor, moons, circles, spirals, pinwheel or parity."


def run_demo(
    name: str = declare_argument("NAME", _NAME_HELP, "iris"),
    method: Literal["pleat", "paper"] | None = declare_option(
        "--method", "By default, paper for the paper's examples and pleat for the rest."
    ),
    rows: int | None = declare_option("--rows", "The number of rows of a generated shape."),
    noise: float | None = declare_option("--noise", "The noise added to a generated shape."),
    output: Path | None = declare_option(
        "--output -o PAGE.html", "By default, pleatnet-NAME.html."
    ),
) -> None:
    """Fit a built-in table, prove the net, and write a page that shows it folding the rows."""
    from pleatnet.demos import load_demo
    from pleatnet.explorer import explore

    demo = load_demo(name, rows, noise)
    validate_output_path(output := output or Path(f"pleatnet-{name}.html"))
    clf = demo.fit(method)
    nets = clf.networks_
    n_rows = len(demo.X)
    print_line(
        f"{demo.title}: {' or '.join(clf.classes_[::-1])}, from {len(demo.columns)} columns", "bold"
    )
    print_line(
        f"{'Net' if len(nets) == 1 else 'Nets'}: depth {max(net.depth for net in nets)}, "
        f"width {max(net.width for net in nets)}, size {sum(net.size for net in nets)} neurons"
    )
    margin = min(certificate.margin for certificate in clf.certificates_)
    print_line(
        f"Certificate: {clf.tally_.proven_count:,} of {n_rows:,} training rows proven "
        f"right in float64, margin {margin:.2g}"
    )
    page_options: dict[str, Any] = {"title": demo.title, "feature_names": demo.columns}
    if demo.projection:  # The paper calls its points x₁ to x₄.
        page_options |= {"lines": range(1, n_rows + 1), "row_word": "x"}
    save_page(explore(clf, demo.X, demo.y, routes=True, **page_options), output, n_rows)

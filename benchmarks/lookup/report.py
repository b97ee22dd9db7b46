"""Print the stored results as the Markdown tables of docs/benchmarks/lookup.md.

Run as `python -m benchmarks.lookup.report`. A dash marks a result that is missing, was skipped, or
does not fit the chip.
"""

import numpy as np
import pandas as pd

from benchmarks.lookup.peers import PEERS
from benchmarks.lookup.results import read_results
from benchmarks.lookup.tables import TABLE_NAMES

# The smallest of a tree, a table in stages with no bit wasted and a decision diagram, each sized by
# formula, plus 100 bytes of code. These are fixed reference figures, which no run here measures.
FORMULA_PEER_BYTES = {
    "collision": 25_362,
    "pendulum": 7_954,
    "rook_endgame": 14_174,
    "kpk": 8_837,
    "land_sea": 12_385,
    "vehicle": 14_878,
}
AVR_TABLES = ["collision", "rook_endgame", "pendulum", "ten_rooms", "helicopter", "converter"]
_LIMITS = {"pleatnet": "no limit", "pleatnet_2000": "2,000", "pleatnet_500": "500"}
_METHODS = [*_LIMITS, "pleatnet_exact", *PEERS]
_MAX_RATIO, _SLACK_BYTES = 1.1, 64


def print_report():
    results = read_results()

    def get_column(name):
        """Return the column `name`, with a row for each table and a column for each method."""
        values = results.reindex(columns=["table", "method", name])
        values = values.pivot(index="table", columns="method", values=name)
        return values.reindex(index=TABLE_NAMES, columns=_METHODS).astype(float)

    flash, instructions = get_column("flash"), get_column("instructions")
    _print_chip("Cortex-M0: flash (most instructions seen)", flash, instructions)
    best_peer = flash[list(PEERS)].min(axis=1)
    losses = flash.index[flash.pleatnet > _MAX_RATIO * best_peer + _SLACK_BYTES]
    names = ", ".join(losses) or "none"
    print(f"Tables above {_MAX_RATIO} times the best peer plus {_SLACK_BYTES} bytes: {names}.")
    _print_limits(flash, instructions)
    avr_flash = get_column("avr_flash")
    _print_chip("ATmega328P: flash (most cycles seen)", avr_flash, get_column("avr_cycles"))
    # Where no peer fits the chip, the best peer's flash on the Cortex-M0 stands in.
    avr_ratios = avr_flash.pleatnet / avr_flash[list(PEERS)].min(axis=1).fillna(best_peer)
    print(f"Over {', '.join(AVR_TABLES)}: {_format_mean(avr_ratios[AVR_TABLES])}.")
    print("\n### Estimates against measurements, on the Cortex-M0\n")
    flash_ratios = get_column("estimated_flash_bytes") / flash
    instruction_ratios = get_column("estimated_instruction_count") / instructions
    stack_errors = get_column("estimated_stack_bytes") - get_column("stack")
    print(f"- Estimated flash is {_format_range(flash_ratios, '.2f')} times the linked size.")
    print(
        f"- Estimated instructions are {_format_range(instruction_ratios, '.2f')} times the most "
        "seen, which may be fewer than the slowest lookup takes."
    )
    print(f"- Estimated stack differs by {_format_range(stack_errors, '+.0f')} bytes.")


def _print_chip(title, flash, times):
    ratios = flash.pleatnet / flash[list(PEERS)].min(axis=1)
    cells = _format_pairs(flash, times)[["pleatnet", "pleatnet_exact", *PEERS]]
    cells = cells.rename(columns={"pleatnet_exact": "with -1"})
    _print_table(title, cells.assign(ratio=ratios.map(_format_ratio)))
    print(f"Geometric mean of the ratios to the best peer: {_format_mean(ratios)}.")


def _print_limits(flash, instructions):
    formula_bytes = pd.Series(FORMULA_PEER_BYTES)
    flash, instructions = flash.loc[formula_bytes.index], instructions.loc[formula_bytes.index]
    references = {"compiled peer": flash[list(PEERS)].min(axis=1), "peer by formula": formula_bytes}
    cells = _format_pairs(flash, instructions)[list(_LIMITS)].rename(columns=_LIMITS)
    for name, peer_bytes in references.items():
        cells[name] = peer_bytes.map("{:,.0f}".format)
    for name, peer_bytes in references.items():
        means = [_format_mean(flash[method] / peer_bytes) for method in _LIMITS]
        cells.loc[f"geometric mean, against the {name}"] = [*means, "", ""]
    _print_table("Within a limit on instructions", cells)


def _format_pairs(flash, times):
    cells = flash.map("{:,.0f}".format) + times.map(" ({:,.0f})".format)
    return cells.where(flash.notna(), "-")


def _format_ratio(ratio):
    return "-" if np.isnan(ratio) else f"{ratio:.2f}"


def _format_range(values, format_spec):
    return f"{values.min(axis=None):{format_spec}} to {values.max(axis=None):{format_spec}}"


def _format_mean(ratios):
    """Format the geometric mean of `ratios`, and say so if some of them are missing."""
    text, count = _format_ratio(np.exp(np.log(ratios).mean())), ratios.count()
    return text if count == len(ratios) else f"{text} ({count} of {len(ratios)} tables)"


def _print_table(title, cells):
    print(f"\n### {title}\n\n| table | {' | '.join(cells.columns)} |")
    print("|---|" + "--:|" * cells.shape[1])
    for name, row in cells.iterrows():
        print(f"| {name} | {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    print_report()

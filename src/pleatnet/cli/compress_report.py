"""The report of `pleatnet compress`, as a JSON object and as text."""

from pathlib import Path

import numpy as np

from pleatnet.cli.output import Report, print_line
from pleatnet.errors import format_list
from pleatnet.exporters import Exported
from pleatnet.lookup import CompressedTable
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.output_code import compute_output_scales
from pleatnet.lookup.cost import Cost
from pleatnet.utils.plurals import format_count

_MAX_PRINTED_ALTERNATIVES = 5


def build_report(
    compressed: CompressedTable, exported: Exported, model: Path | None, self_test: Path | None
) -> Report:
    """Return the object that `--json` prints. docs/cli-json.md lists its keys."""
    return {
        "axes": [_describe_axis(axis) for axis in compressed.axes],
        "outputs": list(compressed.output_names),
        "output_scales": compute_output_scales(compressed.output_names, compressed.classes_),
        "cells": compressed.cell_count,
        "entries": compressed.entry_count,
        "labels": len(compressed.classes_),
        "digest": compressed.table_digest,
        "dont_care": compressed.options.dont_care,
        "header": str(exported.path),
        "model": model and str(model),
        "self_test": self_test and str(self_test),
        "function": exported.function,
        "bytes": exported.weight_bytes,
        "cost": _describe_cost(compressed.cost),
        "alternatives": [_describe_cost(other.cost) for other in compressed.alternatives],
        "packed_table_bytes": compressed.packed_table_bytes,
        "interrupted": compressed.interrupted,
    }


def _describe_axis(axis: Axis) -> Report:
    if axis.values is None:
        first, last = int(axis.first_input), int(axis.first_input + axis.size - 1)
    else:
        first, last = axis.values[[0, -1]].tolist()
    return {
        "name": axis.name,
        "size": int(axis.size),
        "first": first,
        "last": last,
        "indexed": axis.values is not None,
        "text_values": axis.values.tolist() if axis.values is not None and axis.is_text else None,
    }


def _describe_cost(cost: Cost) -> Report:
    return {
        "constant_bytes": int(cost.constant_bytes),
        "flash_bytes": int(cost.flash_bytes),
        "instruction_count": int(cost.instruction_count),
        "stack_bytes": int(cost.stack_bytes),
    }


def print_report(report: Report) -> None:
    """Print the result of `build_report` as text."""
    _print_table(report)
    print_line()
    _print_result(report)
    if report["alternatives"]:
        print_line()
        _print_alternatives(report)


def _print_table(report: Report) -> None:
    """Print how the table was read, so that a misread layout is visible."""
    entry_text = "1 entry" if report["entries"] == 1 else f"{report['entries']:,} entries"
    print_line(f"Read {entry_text} in {format_count(report['cells'], 'cell')}.")
    for index, axis in enumerate(report["axes"]):
        input_text = f"x[{index}] is its {'index' if axis['indexed'] else 'value'}"
        print_line(f"  Axis {axis['name']}: {_format_axis_values(axis)}. {input_text}.")
    outputs = report["outputs"]
    print_line(
        f"  {'Output' if len(outputs) == 1 else 'Outputs'} {format_list(outputs, len(outputs))}: "
        f"{format_count(report['labels'], 'label')}."
    )


def _format_axis_values(axis: Report) -> str:
    """Return the range of a numeric axis, or the first few values of a text axis."""
    if texts := axis["text_values"]:
        return f"{format_count(axis['size'], 'text value')}, {format_list([*map(repr, texts)])}"
    return f"{format_count(axis['size'], 'value')}, {axis['first']} to {axis['last']}"


def _print_result(report: Report) -> None:
    cost, prefix = report["cost"], report["function"].removesuffix("_predict")
    paths = [report[key] for key in ("header", "model", "self_test") if report[key]]
    interruption_text = ", the best so far when interrupted" if report["interrupted"] else ""
    print_line(f"Wrote {format_list(paths)}{interruption_text}.")
    print_line("Every entry is proven, by decoding the header's own bytes.", "green")
    print_line(f"{report['function']}(x) returns the index of the label, or -1 out of range.")
    for output, scale in zip(report["outputs"], report["output_scales"], strict=True):
        if scale not in (None, 1):
            print_line(
                f"Output {output} is scaled: its value function returns the value times {scale:,}."
            )
    if report["entries"] < report["cells"]:
        print_line(
            "A cell without an entry may give any label."
            if report["dont_care"]
            else "A cell without an entry gives -1. With --dont-care, the header may be smaller."
        )
    print_line(
        f"On a Cortex-M0: about {cost['flash_bytes']:,} bytes of flash "
        f"({cost['constant_bytes']:,} are constants) and {cost['stack_bytes']:,} of stack, "
        f"and at most {cost['instruction_count']:,} instructions."
    )
    print_line(
        f"That excludes converting inputs with {prefix}_index_AXIS or {prefix}_predict_float, "
        "which are linked only if called."
    )
    packed_text = format_count(report["packed_table_bytes"], "byte")
    print_line(f"The packed table would take {packed_text}, plus its code.")


def _print_alternatives(report: Report) -> None:
    """Print the result among evenly spread points of the Pareto front, fastest first."""
    alternatives = report["alternatives"]
    count = min(len(alternatives), _MAX_PRINTED_ALTERNATIVES)
    costs = [alternatives[round(index)] for index in np.linspace(0, len(alternatives) - 1, count)]
    print_line("Flash against speed:")
    print_line(f"  {'flash':>9}  {'stack':>5}  option")
    for cost in sorted([*costs, report["cost"]], key=lambda cost: cost["instruction_count"]):
        marker = " (this header)" if cost is report["cost"] else ""
        print_line(
            f"  {cost['flash_bytes']:>9,}  {cost['stack_bytes']:>5,}  "
            f"--max-instructions {cost['instruction_count']}{marker}"
        )

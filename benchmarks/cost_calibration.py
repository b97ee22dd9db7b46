"""Fit the cost model of compressed tables to gcc's output for a Cortex-M0.

    python -m benchmarks.cost_calibration [--program-count N] [--check] [--seed N]
    python -m benchmarks.cost_calibration --check-tables TABLE...

Random programs are compiled, and some of their cells are looked up in the emulator. Linear programs
then choose the coefficients of cost_terms.py. For flash and stack they minimise the relative error.
For instructions they minimise the excess, such that no measured lookup exceeds its estimate. The
result is written to the package.

With --check nothing is fitted, and the errors of the current coefficients are printed for the
programs of another seed. --check-tables prints them for the programs that `compress` finds.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from lookup import predict_sources  # noqa: E402
from lookup.reference_interpreter import interpret_cells  # noqa: E402

from benchmarks import cost_terms  # noqa: E402
from benchmarks.cortex_m0 import Firmware  # noqa: E402
from pleatnet.lookup.c import cost_features, cost_model  # noqa: E402
from pleatnet.lookup.c.branches import Branch, count_uses, read_branches  # noqa: E402
from pleatnet.lookup.c.variant import Variant  # noqa: E402
from pleatnet.lookup.compressor import compress  # noqa: E402
from pleatnet.lookup.decoder import count_events  # noqa: E402
from pleatnet.lookup.events import Event  # noqa: E402
from pleatnet.lookup.program import Program  # noqa: E402

COEFFICIENTS_PATH = Path(cost_model.__file__).with_name("cost_coefficients.json")
MAX_ERROR, MAX_EXCESS = 0.12, 0.2  # Relative. Beyond these, a fit's penalty is steeper.
OUTLIER_PENALTY = 10


class Sample(NamedTuple):
    """A program, and what was measured for some of its cells."""

    program: Program
    offsets: np.ndarray  # Shaped (cells, axes).
    event_counts: np.ndarray  # Shaped (cells, len(Event)).
    instruction_counts: np.ndarray  # Shaped (cells,).
    max_invalid_instructions: int  # Of an input outside the range.
    flash_bytes: int
    stack_bytes: int


def generate_programs(count, seed, max_cell_counts=(300, 700, 4000, 10**6, 10**9)):
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        max_cell_count = int(rng.choice(max_cell_counts))
        if index % 10 == 0:
            yield predict_sources.make_wide_net_program(rng)
        elif index % 10 < 4:
            yield predict_sources.make_branch_program(rng, max_cell_count)
        elif index % 10 == 4:
            yield predict_sources.make_staged_program(rng, max_cell_count)
        else:
            yield predict_sources.make_varied_program(rng, max_cell_count)


def list_path_offsets(program):
    """Return a cell for each path through the `if` statements, shaped (paths, axes)."""
    first_inputs = program.layout.first_inputs
    rows, pending = [], [(read_branches(program), first_inputs)]
    while pending:
        node, inputs = pending.pop()
        if isinstance(node, Branch):
            right_inputs = (*inputs[: node.axis], node.threshold, *inputs[node.axis + 1 :])
            pending += [(node.left, inputs), (node.right, right_inputs)]
        else:
            rows.append(inputs)
    return np.array(rows) - first_inputs


def measure_program(program, directory):
    layout, rng = program.layout, np.random.default_rng(0)
    shape = (12 if layout.net_format else 60, len(layout.axis_sizes))
    offsets = rng.integers(layout.axis_sizes, size=shape)
    if layout.as_branches:
        offsets = list_path_offsets(program)
    cell_count = len(offsets)
    rows = np.vstack([offsets + layout.first_inputs, predict_sources.list_invalid_rows(layout)])
    firmware = Firmware(directory, predict_sources.render_source(program))
    answers, instruction_counts, stack_bytes = firmware.run_rows(rows.astype(np.int32))
    expected, event_counts = interpret_cells(program, offsets)
    assert (answers[:cell_count] == expected).all()
    assert (answers[cell_count:] == -1).all()
    valid_counts, invalid_counts = np.split(instruction_counts, [cell_count])
    return Sample(
        program,
        offsets,
        event_counts,
        valid_counts,
        invalid_counts.max(),
        firmware.flash_bytes,
        stack_bytes,
    )


def evaluate_terms(terms, features):
    return np.array([cost_features.evaluate_term(term, features) for term in terms.split()], float)


def describe_program(program):
    return cost_features.describe_variant(
        Variant(program.layout), cost_features.is_single_step(program)
    )


def solve_coefficients(terms, rows, targets, tolerance, covered=None):
    """Return the coefficients of `terms` for which `rows`, shaped (n, terms), best give `targets`.

    The loss is the relative error, with a steeper slope beyond `tolerance`. `covered` is a pair of
    rows and values that the estimates must not be below.
    """
    names = [(quantity, term) for quantity, text in terms.items() for term in text.split()]
    scales = np.maximum(targets, 8)[:, None]
    rows, targets = sparse.csr_array(rows / scales), targets / scales[:, 0]
    # The variables are the coefficients, each row's error, and its error beyond `tolerance`.
    identity, row_count = sparse.eye_array(len(targets)), len(targets)
    blocks = [[rows, -identity, -identity], [-rows, -identity, -identity]]
    limits = [targets, -targets]
    bounds = [(cost_terms.MIN_COEFFICIENTS.get(name, 0), None) for name in names]
    if covered:
        blocks.append([-sparse.csr_array(covered[0]), None, None])
        limits.append(-covered[1])
    result = optimize.linprog(
        np.repeat([0, 1, OUTLIER_PENALTY], [len(names), row_count, row_count]),
        sparse.block_array(blocks),
        np.concatenate(limits),
        bounds=bounds + [(0, tolerance)] * row_count + [(0, None)] * row_count,
    )
    assert result.success, result.message
    coefficients = {quantity: {} for quantity in terms}
    for (quantity, term), value in zip(names, result.x.round(2).tolist(), strict=False):
        if value:
            coefficients[quantity][term] = value
    return coefficients


def fit_instructions(terms, samples, build_rows):
    """Fit upper bounds. `build_rows(sample)` gives the terms' values, shaped (cells, terms)."""
    slowest_rows, all_rows, all_counts = [], [], []
    for sample in samples:
        rows, counts = build_rows(sample), sample.instruction_counts.copy()
        slowest = counts.argmax()
        counts[slowest] = max(counts[slowest], sample.max_invalid_instructions)
        slowest_rows.append(np.append(rows[slowest], counts[slowest]))
        distinct_rows, inverse = np.unique(rows, axis=0, return_inverse=True)
        all_rows.append(distinct_rows)
        all_counts += [counts[inverse == index].max() for index in range(len(distinct_rows))]
    table, covered = np.array(slowest_rows), (np.vstack(all_rows), np.array(all_counts))
    return solve_coefficients(terms, table[:, :-1], table[:, -1], MAX_EXCESS, covered)


def build_event_rows(sample):
    features, terms = describe_program(sample.program), cost_terms.INSTRUCTION_TERMS
    return np.hstack(
        [
            np.outer(sample.event_counts[:, Event[name]], evaluate_terms(text, features))
            for name, text in terms.items()
        ]
    )


def build_branch_rows(sample):
    program = sample.program
    lookup_terms, test_terms = cost_terms.BRANCH_INSTRUCTION_TERMS.values()
    variant, root = Variant(program.layout), read_branches(program)
    lookup_row, rows = evaluate_terms(lookup_terms, describe_program(program)), []
    test_rows = {
        node: evaluate_terms(test_terms, cost_features.describe_branch(variant, root, node))
        for node in count_uses(root)
    }
    for inputs in sample.offsets + program.layout.first_inputs:
        node, path_row = root, np.zeros(len(test_terms.split()))
        while isinstance(node, Branch):
            path_row += test_rows[node]
            node = node.left if inputs[node.axis] < node.threshold else node.right
        rows.append(np.append(lookup_row, path_row))
    return np.array(rows)


def fit_flash(samples):
    (code_terms, test_terms), rows, targets = cost_terms.FLASH_TERMS.values(), [], []
    for sample in samples:
        program, variant = sample.program, Variant(sample.program.layout)
        test_row = np.zeros(len(test_terms.split()))
        code_bytes = sample.flash_bytes - variant.range_check.table_bytes
        if program.layout.as_branches:
            for features in cost_features.describe_branches(variant, read_branches(program)):
                test_row += evaluate_terms(test_terms, features)
        else:
            code_bytes -= len(program.data)
        rows.append(np.append(evaluate_terms(code_terms, describe_program(program)), test_row))
        targets.append(code_bytes)
    return solve_coefficients(cost_terms.FLASH_TERMS, np.array(rows), np.array(targets), MAX_ERROR)


def reaches_deepest_call(sample):
    variant, event_counts = Variant(sample.program.layout), sample.event_counts.sum(axis=0)
    if variant.net_format:
        return event_counts[Event.QUERY if variant.has_corrections else Event.NET] > 0
    return variant.field_read_count < 2 or event_counts[[Event.BLOCK, Event.STAGE_TABLE]].any()


def fit_stack(samples):
    samples = list(filter(reaches_deepest_call, samples))
    (terms,) = cost_terms.STACK_TERMS.values()
    rows = np.array([evaluate_terms(terms, describe_program(each.program)) for each in samples])
    targets = np.array([sample.stack_bytes for sample in samples])
    return solve_coefficients(cost_terms.STACK_TERMS, rows, targets, MAX_ERROR)


def fit_coefficients(samples):
    interpreted = [sample for sample in samples if not sample.program.layout.as_branches]
    branched = [sample for sample in samples if sample.program.layout.as_branches]
    return (
        fit_instructions(cost_terms.INSTRUCTION_TERMS, interpreted, build_event_rows)
        | fit_instructions(cost_terms.BRANCH_INSTRUCTION_TERMS, branched, build_branch_rows)
        | fit_flash(samples)
        | fit_stack(samples)
    )


def select_rows(program):
    """Return every input of a small table, or of a large one some that are likely the slowest."""
    layout = program.layout
    if math.prod(layout.axis_sizes) <= 1000:
        return predict_sources.list_rows(layout)
    if layout.as_branches:
        offsets = list_path_offsets(program)
    else:
        shape = (2_000_000 // len(layout.axis_sizes), len(layout.axis_sizes))
        offsets = np.random.default_rng(0).integers(layout.axis_sizes, size=shape)
        estimates = count_events(program, offsets) @ cost_model.estimate_event_costs(layout)
        offsets = np.vstack([offsets[estimates.argsort()[-40:]], offsets[:20]])
    invalid_rows = predict_sources.list_invalid_rows(layout)
    return np.vstack([offsets + layout.first_inputs, invalid_rows]).astype(np.int32)


def compress_tables(paths):
    for path in paths:
        compressed = compress(path, dont_care=True, effort=0.05)
        yield from (each.program for each in (compressed, *compressed.alternatives))


def check_programs(programs, directory):
    """Print the errors of `compute_cost`."""
    groups = {}
    for program in programs:
        layout, cost = program.layout, cost_model.compute_cost(program)
        firmware = Firmware(directory, predict_sources.render_source(program))
        measured = firmware.run_rows(select_rows(program))
        group = "branches" if layout.as_branches else "nets" if layout.net_format else "other"
        groups.setdefault(group, []).append(
            [
                (cost.flash_bytes, firmware.flash_bytes),
                (cost.instruction_count, measured.instruction_counts.max()),
                (cost.stack_bytes, measured.stack_bytes),
            ]
        )
    limits = {"flash": (0.85, 1.15), "instructions": (1, 1.3), "stack": (0.85, 1.15)}
    for group, pairs in groups.items():
        for index, (quantity, (low, high)) in enumerate(limits.items()):
            estimated, actual = np.array(pairs)[:, index].T
            ratios = estimated[actual > 0] / actual[actual > 0]
            print(
                f"{group} {quantity}: of {len(actual)}, {sum(estimated < low * actual)} too low, "
                f"{sum(estimated > high * actual)} too high; ratio {ratios.min():.2f} to "
                f"{ratios.max():.2f}, median {np.median(ratios):.2f}; "
                f"largest difference {abs(estimated - actual).max()}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--program-count", type=int)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--check-tables", nargs="+", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.check_tables:
            check_programs(compress_tables(options.check_tables), directory)
        elif options.check:
            programs = generate_programs(options.program_count or 200, options.seed or 1, [300])
            check_programs(programs, directory)
        else:
            programs = generate_programs(options.program_count or 1000, options.seed or 0)
            coefficients = fit_coefficients([measure_program(each, directory) for each in programs])
            COEFFICIENTS_PATH.write_text(json.dumps(coefficients, indent=2) + "\n")


if __name__ == "__main__":
    main()

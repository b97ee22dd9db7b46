"""The cost model against gcc and an emulated Cortex-M0, on programs that it was not fitted to."""

import numpy as np
import pytest
from lookup import predict_sources

from pleatnet.lookup.c.cost_model import compute_cost
from pleatnet.lookup.c.predict import render_predict
from pleatnet.lookup.compressor import compress
from pleatnet.utils.c_source.constants import ConstantPool


@pytest.fixture
def check_bounds(link_cortex_m0):
    """A function that returns which of a program's estimates are within their tolerances.

    It asserts what holds for every program: no input takes more instructions than the estimate, and
    the bytes of constants are exact.
    """

    def check_program(program):
        firmware = link_cortex_m0(predict_sources.render_source(program))
        measured = firmware.run_rows(predict_sources.list_rows(program.layout))
        cost, max_instructions = compute_cost(program), measured.instruction_counts.max()
        constants = ConstantPool("table")
        render_predict(program, "table", constants)
        assert cost.constant_bytes == constants.n_bytes
        assert cost.instruction_count >= max_instructions
        return {
            "instructions": cost.instruction_count <= 1.3 * max_instructions,
            "flash": cost.flash_bytes == pytest.approx(firmware.flash_bytes, rel=0.15),
            # In a small frame, one more saved register can exceed 15%.
            "stack": cost.stack_bytes == pytest.approx(measured.stack_bytes, rel=0.15, abs=8),
        }

    return check_program


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_for_wide_nets(check_bounds, seed):
    program = predict_sources.make_wide_net_program(np.random.default_rng([2, seed]))
    results = check_bounds(program)
    assert all(results.values()), results


@pytest.mark.parametrize(
    "formula",
    [
        lambda row, column: (row > 7) + 2 * ((column > 11) & (row < 20)),
        lambda row, column: np.hypot(row - 9, column - 13).astype(int) // 4,
        lambda row, column: (row % 4 * 3 + column % 8 * (row // 16 + 1)) % 7,
    ],
    ids=["rectangles", "rings", "periodic"],
)
def test_bounds_hold_for_the_results_of_compress(check_bounds, formula):
    compressed = compress(formula(*np.indices((32, 32))), effort=0, n_jobs=1)
    for result in (compressed, *compressed.alternatives):
        results = check_bounds(result.program)
        assert all(results.values()), (results, result.program.layout)


@pytest.mark.parametrize(
    "make_program", [predict_sources.make_varied_program, predict_sources.make_branch_program]
)
def test_bounds_hold_for_most_random_programs(check_bounds, make_program):
    """gcc removes redundant tests and stages from some random programs, which the model ignores."""
    programs = [make_program(np.random.default_rng([2, seed]), 200) for seed in range(25)]
    results = [check_bounds(program) for program in programs]
    for quantity in results[0]:
        assert np.mean([result[quantity] for result in results]) >= 0.75, quantity


def test_emulator_measures_known_code(link_cortex_m0):
    source = r"""
        __attribute__((naked)) int predict(const int *row) {
            __asm__(".syntax unified; push {r4, lr}; sub sp, #24; ldr r0, [r0]; movs r4, r0;"
                    "1: bl 2f; subs r4, #1; bne 1b; add sp, #24; pop {r4, pc}; 2: bx lr");
        }
    """
    firmware = link_cortex_m0(source)
    answers, instruction_counts, stack_bytes = firmware.run_rows(np.array([[1], [7]], np.int32))
    assert answers.tolist() == [1, 7]
    assert instruction_counts.tolist() == [6 + 4 * 1, 6 + 4 * 7]
    assert (firmware.flash_bytes, stack_bytes) == (22, 32)

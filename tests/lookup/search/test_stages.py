"""Staged programs answer their tables through the decoder, and exploit the tables' structure."""

import math

import numpy as np
import pytest

from pleatnet.lookup.axes import Axis
from pleatnet.lookup.decoder import decode_answers, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout
from pleatnet.lookup.search.stages import search_staged_programs
from pleatnet.lookup.search.stages.completion import Completer
from pleatnet.lookup.search.stages.grouping import find_groupings
from pleatnet.lookup.table import LookupTable


def make_table(shape, allowed, set_indices, states=None):
    axes = tuple(Axis(f"x{index}", size) for index, size in enumerate(shape))
    return LookupTable(axes, ("y",), np.arange(allowed.shape[1]), allowed, set_indices, states)


def make_grid(labels):
    return make_table(labels.shape, np.eye(labels.max() + 1, dtype=bool), labels)


def search_and_check(table, has_empty_code=False):
    """Return the programs, after checking their entries, their domains and their order."""
    layout = Layout((0,) * len(table.axes), table.shape, len(table.classes), has_empty_code)
    programs, step_counts = search_staged_programs(table, layout), []
    step_costs = np.isin(np.arange(len(Event)), [Event.STAGE, Event.STAGE_TABLE]).astype(float)
    for program in programs:
        for offsets, set_indices in table.iterate_entries():
            answers = decode_answers(program, offsets)
            assert (answers >= 0).all()
            assert table.allowed[set_indices, answers].all()
        survey = survey_program(program, step_costs)
        expected_count = table.entry_count if has_empty_code else table.cell_count
        assert survey.answered_cell_count == expected_count
        step_counts.append(survey.max_instructions)
    assert programs
    assert (np.diff(step_counts) > 0).all()
    assert (np.diff([len(program.data) for program in programs]) < 0).all()
    return programs


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_get_allowed_answers(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 5, 8, 13], rng.integers(1, 5)).tolist())
    label_count, set_count = rng.choice([1, 2, 5, 70, 300]), rng.choice([1, 3, 200])
    allowed = rng.random((set_count, label_count)) < rng.choice([0, 0.02, 0.4])
    allowed[np.arange(set_count), rng.integers(label_count, size=set_count)] = True
    allowed = np.unique(allowed, axis=0)
    grid = rng.integers(len(allowed), size=shape)
    grid.flat[1:] = np.where(rng.random(grid.size - 1) < rng.choice([0, 0.7]), -1, grid.flat[1:])
    states = rng.permutation(np.argwhere(grid >= 0))
    for table in (
        make_table(shape, allowed, grid),
        make_table(shape, allowed, grid[*states.T], states),
    ):
        for has_empty_code in {False, table.entry_count < table.cell_count}:
            search_and_check(table, has_empty_code)


@pytest.mark.parametrize("shape", [(7, 11, 13), (799, 3), (70_001,)])
def test_noise_costs_no_more_than_the_packed_array(shape):
    programs = search_and_check(make_grid(np.random.default_rng(0).integers(8, size=shape)))
    assert len(programs[0].data) <= 1.01 * math.prod(shape) * 3 / 8 + 32


def test_repeated_blocks_are_stored_once():
    rng = np.random.default_rng(0)
    labels = rng.integers(16, size=(4, 128))[rng.integers(4, size=256)].ravel()
    programs = search_and_check(make_grid(labels))
    assert len(programs[0].data) > labels.size / 2
    assert len(programs[-1].data) <= 4 * 128 / 2 + 256 / 4 + 20


def test_the_order_of_the_axes_is_searched():
    """In row-major order, the second level has 64 distinct rows of 4,096 cells."""
    first, second, third = np.ogrid[:64, :64, :64]
    permutation = np.random.default_rng(0).permutation(64)
    labels = np.where(first > third, permutation[second] % 4, 4)
    assert len(search_and_check(make_grid(labels))[-1].data) < 200


def test_an_axis_that_the_allowed_sets_make_irrelevant_is_dropped():
    rng = np.random.default_rng(0)
    # Every cell of a row allows the row's label, and one other label at random.
    allowed = (np.eye(8, dtype=bool)[:, None] | np.eye(8, dtype=bool)).reshape(64, 8)
    allowed, set_numbers = np.unique(allowed, axis=0, return_inverse=True)
    grid = set_numbers[8 * rng.integers(8, size=(32, 1)) + rng.integers(8, size=(32, 200))]
    assert len(search_and_check(make_table(grid.shape, allowed, grid))[-1].data) < 100


def test_cells_without_an_entry_let_rows_merge():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((64, 64)) < 0.5, -1, rng.integers(4, size=64))
    assert len(search_and_check(make_grid(labels))[-1].data) < 32
    assert len(search_and_check(make_grid(labels), has_empty_code=True)[-1].data) > 512


@pytest.mark.parametrize("has_empty_code", [False, True])
def test_states_in_a_box_of_more_than_64_bits(has_empty_code):
    rng, shape = np.random.default_rng(0), (2**31 - 1, 1000, 3, 70_000, 2**20, 5)
    states = rng.integers(shape, size=(12, len(shape)))
    table = make_table(shape, np.eye(3, dtype=bool), rng.integers(3, size=12), states)
    # With the empty state, a table for each 2 of the 84 bits has 13 rows of four 4-bit fields.
    assert len(search_and_check(table, has_empty_code)[-1].data) <= 42 * (13 * 2 + 7)


def test_the_search_is_deterministic_and_leaves_the_table_unchanged():
    labels = np.random.default_rng(0).integers(-1, 3, size=(9, 20, 6))
    labels.flags.writeable = False
    assert search_and_check(make_grid(labels)) == search_and_check(make_grid(labels))


def test_a_grouping_is_priced_as_its_tables_are_built():
    shape = np.array([799, 21, 6])
    table = make_grid(np.indices(shape).prod(axis=0) // 500 % 5)
    groupings = find_groupings(Completer(table, has_empty_code=False).fill_diagram(), shape)
    assert len(groupings) > 1
    for grouping in groupings:
        byte_count = step_count = 0
        for digits, states in grouping.build_tables(shape):
            byte_count += math.ceil(states.size * int(states.max()).bit_length() / 8)
            byte_count += 5 * len(digits) + 2
            step_count += len(digits) + 1
        assert (step_count, byte_count) == grouping[:2]

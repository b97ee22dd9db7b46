"""Surveys of boxes that are too large to enumerate, against closed forms."""

import numpy as np
import pytest
from lookup.random_programs import make_random_program, pack_fields
from lookup.reference_interpreter import interpret_cells

from pleatnet.errors import PleatnetError
from pleatnet.lookup.decoder import count_events, decode_answers, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, NodeKind, Program

UNIT_COSTS = np.ones(len(Event))
# The opcodes for one label and the empty code.
STAGED, REFERENCE, LONG_TEST = 5, 6, 7


def make_program(axis_sizes, items):
    layout = Layout(
        (0,) * len(axis_sizes), axis_sizes, 1, True, frozenset(NodeKind) - {NodeKind.NET}, 1, 2, 1
    )
    return Program(layout, bytes(items))


def write_stage(axis, shift, fields, is_last):
    """Return a stage that reads one bit, and looks up `fields[2 * state + bit]`."""
    return [axis + 128 * is_last, shift, 1, 1, 1, 1, 0, *pack_fields([(x, 1) for x in fields])]


def test_shared_subtrees_with_exponentially_many_paths_are_counted_exactly():
    items = []
    for axis in range(63):  # Both children refer to the next axis's test.
        reference = [REFERENCE, *(len(items) + 10).to_bytes(2, "little")]
        items += [LONG_TEST + axis, 3, 2 + 3, 0, *reference, *reference]
    items += [LONG_TEST + 63, 1, 0, 0, 1]
    survey = survey_program(make_program((6,) * 64, items), UNIT_COSTS)
    assert survey.answered_cell_count == 6**63 * 5
    assert survey.max_instructions == 1 + 2 * 63 + 2
    assert survey.test_count == 64


@pytest.mark.parametrize("shifts", [range(31), range(30, -1, -1)])
def test_staged_parity_is_counted_exactly_above_64_bits(shifts):
    sizes = (2**31 - 1, 1_000_000_007, 999_999_999)
    reads = [(axis, shift) for axis in range(3) for shift in shifts]
    items = [STAGED]
    for read in reads:
        items += write_stage(*read, [0, 1, 1, 0], read == reads[-1])
    # The offsets 2k and 2k + 1 differ in parity, so only the last cell of the box is unpaired.
    last_parity = sum((size - 1).bit_count() for size in sizes) % 2
    expected = sizes[0] * sizes[1] * sizes[2] // 2 + last_parity
    assert survey_program(make_program(sizes, items), UNIT_COSTS).answered_cell_count == expected


def test_bit_that_is_read_twice_has_one_value():
    items = [STAGED, *write_stage(0, 20, [0, 1], False), *write_stage(0, 20, [0, 1, 1, 0], True)]
    assert survey_program(make_program((10**9, 10**9), items), UNIT_COSTS).answered_cell_count == 0


@pytest.mark.parametrize("seed", range(6))
def test_sampled_cells_of_a_large_box_match_reference(seed):
    rng, sizes = np.random.default_rng(seed), (2**31 - 1, 70_000, 3)
    kinds = set(NodeKind) - {NodeKind.NET}
    program = make_random_program(rng, kinds, axis_sizes=sizes, first_inputs=(0, -5, 0))
    cells = rng.integers(-1, np.array(sizes) + 1, (200, 3)) >> rng.integers(0, 12, (200, 1))
    answers, events = interpret_cells(program, cells)
    np.testing.assert_array_equal(decode_answers(program, cells), answers)
    np.testing.assert_array_equal(count_events(program, cells), events)
    assert survey_program(program, UNIT_COSTS).max_instructions >= events.sum(axis=1).max()


@pytest.mark.parametrize("kind", [NodeKind.NET, NodeKind.BLOCK])
def test_results_do_not_depend_on_chunk_boundaries(kind):
    rng, sizes = np.random.default_rng(1), (251, 261) if kind == NodeKind.NET else (400, 370)
    kinds = {kind} if kind == NodeKind.NET else {kind, NodeKind.LONG_TEST}
    if kind == NodeKind.NET:
        program = make_random_program(rng, kinds, axis_sizes=sizes, has_empty_code=True)
    else:
        layout = Layout((0, 0), sizes, 1, True, frozenset(kinds), max_field_bits=1)
        program = Program(layout, bytes([3]) + rng.bytes(400 * 370 // 8))
    cells = np.indices(sizes).reshape(2, -1).T
    answers = decode_answers(program, cells)
    sample = rng.choice(len(cells), 100)
    np.testing.assert_array_equal(answers[sample], interpret_cells(program, cells[sample])[0])
    survey = survey_program(program, UNIT_COSTS)
    assert survey.answered_cell_count == np.count_nonzero(answers >= 0)


def test_offset_outside_int32_does_not_wrap_into_range():
    program = make_program((5,), [1])
    assert decode_answers(program, np.array([[2**32], [-(2**32)], [4]])).tolist() == [-1, -1, 0]
    assert decode_answers(program, np.empty((0, 1), int)).shape == (0,)
    with pytest.raises(PleatnetError, match="integers of shape"):
        decode_answers(program, np.array([[0.5]]))

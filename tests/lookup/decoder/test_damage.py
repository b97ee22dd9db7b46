"""A damaged program raises an error that names the cause, or else decodes as the format defines."""

import copy

import numpy as np
import pytest
from lookup.random_programs import make_random_program
from lookup.reference_interpreter import interpret_cells, list_cells

from pleatnet.lookup.decoder import InvalidProgramError, decode_answers, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, NetFormat, NodeKind, Program

COSTS = np.ones(len(Event))
NET_FORMAT = NetFormat(8, 8, 2, 0, length_size=0, max_width=2)
RICE_FORMAT = copy.replace(NET_FORMAT, weight_bits=0)
LAYOUT = Layout((0,), (4,), 3, False, frozenset(NodeKind), 1, 1, 2, NET_FORMAT)
PALETTE, BLOCK, NET, STAGED, REFERENCE, LONG_TEST, SHORT_TEST = 4, 5, 6, 7, 8, 9, 10
VALID_NET = [NET, 2, 129, 0, 1, 1, 0, 1]
ONLY_TESTS = frozenset({NodeKind.SHORT_TEST})


def make_program(items, **layout_changes):
    layout = copy.replace(LAYOUT, **layout_changes)
    return Program(layout, bytes(items) + bytes(2 if layout.net_format == RICE_FORMAT else 1))


@pytest.mark.parametrize(
    ("items", "layout_changes", "message"),
    [
        ([], {}, "outside the array"),
        ([BLOCK], {}, "outside the array"),
        ([BLOCK, 0], {"axis_sizes": (2**31,)}, "outside the array"),
        ([REFERENCE, 200], {}, "outside the array"),
        ([SHORT_TEST, 200, 0], {}, "outside the array"),
        ([0], {"node_kinds": ONLY_TESTS}, "node kind 'constant'"),
        ([SHORT_TEST, 0, 0], {"node_kinds": ONLY_TESTS}, "byte 0: .* node kind 'constant'"),
        ([PALETTE, 0], {"node_kinds": frozenset({NodeKind.BLOCK})}, "node kind 'palette'"),
        ([BLOCK, 0], {"as_branches": True}, "node kind 'block'"),
        ([LONG_TEST, 0, 0, 0], {}, "threshold 0 is outside"),
        ([LONG_TEST, 2, 0, LONG_TEST, 2, 0, 0], {}, "byte 3: threshold 2 is outside"),
        ([REFERENCE, 0], {}, "is a reference"),
        ([SHORT_TEST, 0, REFERENCE, 0], {"axis_sizes": (2**30,)}, "cycle"),
        ([BLOCK, 0], {"max_field_bits": 1}, "max_field_bits=1"),
        ([BLOCK, 0b11000000], {}, "code 3 is no label"),
        ([PALETTE, 0b10001100], {}, "code 3 is no label"),
        ([STAGED, 129, 0, 1, 1, 0], {}, "reads axis 1"),
        ([STAGED, 128, 32, 1, 1, 0], {}, "shift of 32"),
        ([STAGED, 128, 0, 3, 3, 0], {}, "state 3 .* outside"),
        ([STAGED, 128, 0, 3, 3, 2, 0], {}, "state 3 .* outside"),
        ([STAGED, 128, 0, 3, 3, 3, 2, 0, 0], {}, "max_field_bits=2"),
        ([STAGED, 128, 0, 3, 3, 2, 1, 0b1100], {}, "code 3 is no label"),
        ([STAGED, *[0, 0, 1, 255, 0] * 9, 128, 0, 0, 0, 0], {}, "state 257 .* outside"),
        ([*VALID_NET[:-1], 3], {}, "code 3 is no label"),
        (VALID_NET, {"axis_sizes": (65_537,)}, "overflows 32 bits"),
        (VALID_NET, {"axis_sizes": (14,)}, "4 inputs .* max_width=2"),
        ([NET, 2, 130, 0, 1, 1, 1, 1, 0, 1, 2], {}, "3 outputs exceeds max_width=2"),
        ([NET, 2, 128, 0, 0], {}, "width of 0"),
        ([NET, 2, 1, 16, 1, 1, *VALID_NET[2:]], {}, "shift of 16"),
        ([NET, 2, 129, 0, 255, 255, 1, 0, 1], {"net_format": RICE_FORMAT}, "Rice code is longer"),
        (VALID_NET, {"net_format": None}, "no net_format"),
        (VALID_NET, {"net_format": copy.replace(NET_FORMAT, length_size=1)}, "outside the array"),
        ([0], {"first_inputs": (2**31 - 3,)}, r"first_inputs\[0\]"),
        ([0], {"max_field_bits": 26}, "max_field_bits=26"),
    ],
)
def test_damage_raises_its_cause(items, layout_changes, message):
    program = make_program(items, **layout_changes)
    with pytest.raises(InvalidProgramError, match=message):
        survey_program(program, COSTS)
    with pytest.raises(InvalidProgramError, match=message):
        decode_answers(program, list_cells([4]))


def test_longest_rice_code_is_valid():
    program = make_program([NET, 2, 129, 0, 255, 255, 0, 2, 1], net_format=RICE_FORMAT)
    assert decode_answers(program, list_cells([4])).tolist() == [2] * 4


@pytest.mark.parametrize("seed", range(12))
def test_mutated_program_raises_or_matches_reference(seed):
    rng = np.random.default_rng(seed)
    program, cells = make_random_program(rng, axis_sizes=(7, 6)), list_cells((7, 6))
    with pytest.raises(InvalidProgramError, match="outside the array"):
        survey_program(copy.replace(program, data=program.data[:-1]), COSTS)
    for _ in range(25):
        data = bytearray(program.data)
        data[rng.integers(len(data))] ^= 1 << int(rng.integers(8))
        mutant = copy.replace(program, data=bytes(data))
        try:
            survey = survey_program(mutant, COSTS)
        except InvalidProgramError:
            with pytest.raises(InvalidProgramError):
                decode_answers(mutant, cells)
            continue
        answers, events = interpret_cells(mutant, cells)
        np.testing.assert_array_equal(decode_answers(mutant, cells), answers)
        assert survey.answered_cell_count == np.count_nonzero(answers >= 0)
        assert survey.max_instructions == events.sum(axis=1).max()

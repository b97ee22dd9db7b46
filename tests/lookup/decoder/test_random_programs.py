"""The decoder against the reference interpreter, on every cell of random programs."""

import numpy as np
import pytest
from lookup.random_programs import make_random_program
from lookup.reference_interpreter import interpret_cells, list_cells

from pleatnet.lookup.decoder import count_events, decode_answers, survey_program
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import NodeKind


def assert_matches_reference(program, rng):
    cells = list_cells(program.layout.axis_sizes)
    answers, events = interpret_cells(program, cells)
    np.testing.assert_array_equal(decode_answers(program, cells), answers)
    np.testing.assert_array_equal(count_events(program, cells), events)
    event_costs = rng.integers(0, 400, len(Event)) / 8
    survey = survey_program(program, event_costs)
    assert survey.answered_cell_count == np.count_nonzero(answers >= 0)
    assert survey.max_instructions == (events @ event_costs).max()
    assert sum(survey.byte_counts.values()) == len(program.data)


@pytest.mark.parametrize("seed", range(20))
def test_tree_of_all_node_kinds_matches_reference(seed):
    rng = np.random.default_rng(seed)
    assert_matches_reference(make_random_program(rng), rng)


@pytest.mark.parametrize("kind", [NodeKind.NET, NodeKind.STAGED, NodeKind.PALETTE])
@pytest.mark.parametrize("seed", range(20))
def test_single_leaf_matches_reference(kind, seed):
    rng = np.random.default_rng(seed)
    program = make_random_program(rng, {kind}, label_count=2 + seed % 4, has_empty_code=True)
    assert_matches_reference(program, rng)

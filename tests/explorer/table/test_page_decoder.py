"""The page's JavaScript decoder against the compiled header and the Python decoder."""

import json
import subprocess

import numpy as np
from lookup.header_tables import make_mixed_table, store_as_block
from lookup.random_programs import make_random_program
from lookup.reference_interpreter import list_cells

from pleatnet import compress, explore
from pleatnet.explorer.page import to_json
from pleatnet.lookup.c.cost_model import estimate_event_costs
from pleatnet.lookup.c.header import render_header
from pleatnet.lookup.decoder import count_events, decode_answers
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import NodeKind
from pleatnet.lookup.serialisation import encode_layout

DECODE_PROGRAM = """(json) => {
    const [layout, bytes, cells, eventNames] = JSON.parse(json);
    const decoder = new Decoder(layout, Uint8Array.from(bytes));
    return JSON.stringify(cells.map((cell) => {
        const { answer, events } = decoder.traceLookup(cell);
        return [decoder.findAnswer(cell), answer, ...eventNames.map((name) => events[name] ?? 0)];
    }));
}"""


def test_page_answers_equal_compiled_header_on_every_cell(open_page, compile_c):
    rng = np.random.default_rng(0)
    x, y, z = np.indices((24, 20, 3))
    array = np.where(x < 8, rng.integers(0, 5, x.shape), (y > 6) + 2 * (x > 15) * z)
    array[(x > 18) & (y > 14)] = -1
    compressed = compress(array, missing=-1, effort=0, n_jobs=1)
    source = f"""{render_header(compressed, "t")[0]}
        #include <stdio.h>
        int main(void) {{
            for (int cell = 0; cell < {array.size}; cell++) {{
                const t_input x[] = {{cell / 60, cell / 3 % 20, cell % 3}};
                printf("%d ", t_predict(x));
            }}
        }}
    """
    output = subprocess.check_output(compile_c(source, "main"), text=True)
    cells = list_cells(array.shape)
    answers, instruction_counts = open_page(explore(compressed, array)).evaluate(
        """(cells) => [
            cells.map((cell) => store.decoder.findAnswer(cell)),
            cells.map((cell) => estimateInstructions(store.data, store.decoder.traceLookup(cell))),
        ]""",
        cells.tolist(),
    )
    assert answers == list(map(int, output.split()))
    program = compressed.program
    expected = count_events(program, cells) @ estimate_event_costs(program.layout)
    expected = expected.clip(max=compressed.cost.instruction_count)
    np.testing.assert_allclose(instruction_counts, expected, atol=1)


def test_page_decoder_equals_python_decoder_on_random_programs(open_page):
    tab = open_page(explore(store_as_block(make_mixed_table())))
    rng = np.random.default_rng(0)
    programs = [make_random_program(rng) for _ in range(20)]
    programs += [make_random_program(rng, {NodeKind.NET}, label_count=2 + n % 5) for n in range(30)]
    programs += [
        make_random_program(rng, label_count=300),
        make_random_program(rng, as_branches=True),
    ]
    event_totals = np.zeros(len(Event), int)
    for program in programs:
        cells = list_cells(program.layout.axis_sizes)
        arguments = [encode_layout(program.layout), list(program.data), cells, [*Event.__members__]]
        results = np.array(json.loads(tab.evaluate(DECODE_PROGRAM, to_json(arguments))))
        answers, events = decode_answers(program, cells), count_events(program, cells)
        np.testing.assert_array_equal(results, np.column_stack([answers, answers, events]))
        event_totals += events.sum(axis=0)
    assert event_totals.all()
    net_formats = {program.layout.net_format for program in programs} - {None}
    assert {net_format.weight_bits for net_format in net_formats} == {0, 4, 8}

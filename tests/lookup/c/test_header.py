"""The names that a compressed table's header defines."""

import subprocess

import numpy as np
import pytest
from lookup.header_tables import make_mixed_table, make_table, store_as_block

from pleatnet import __version__
from pleatnet.errors import PleatnetError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.c.header import render_header
from pleatnet.lookup.c.header_reader import read_header

PRINT_MACRO = '#include <stdio.h>\n#define PRINT(n) printf("%lld\\n", (long long)(n))\n'
AWKWARD_TEXT = [
    *("a.b", "a b", "float", "*/", "/* x", "年齢", "7", "inputs", "line\nbreak", "ends in \\"),
    *("??/", 'say "%s"', "\u202eevil", "{{ name }}", "other", "/* pleatnet-table-metadata: 1 */"),
]


@pytest.fixture
def run_main(compile_c):
    """A function that compiles `body` as `main` after the table's header, and returns its lines."""

    def run(table, body, language="c99"):
        header = render_header(store_as_block(table), "t")[0]
        source = f"{header}{PRINT_MACRO}int main(void) {{ {body} }}\n"
        program = compile_c(source, "main", language=language)
        return subprocess.run(program, capture_output=True, text=True, check=True).stdout.split()

    return run


@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_documented_names_give_the_table(run_main, language):
    table = make_mixed_table()
    body = """
        const int32_t modes[] = {t_mode_eco, t_mode_normal, t_mode_sport};
        const float speeds[] = {0.09f, 0.2f, 0.4f, 1.6f};
        char label[t_label_size];
        for (int m = 0; m < 3; m++)
            for (int s = t_min_Speed; s <= t_max_Speed; s++)
                for (int g = t_min_gear; g <= t_max_gear; g++) {
                    const float values[] = {(float)modes[m], speeds[s], (float)g};
                    t_row row;
                    t_input x[t_n_inputs];
                    row.mode = x[t_x_mode] = modes[m];
                    row.speed_index = x[t_x_Speed] = s;
                    row.gear = x[t_x_gear] = g;
                    const int k = t_predict(x);
                    printf("%d,%d,%d,%d,%s,%s ", k, t_predict_row(&row), t_predict_float(values),
                        (int)t_value(k), t_label(k), t_copy_label(k, label));
                }
        const t_input unlisted[] = {t_mode_other, 0, 0};
        PRINT(t_predict(unlisted)); PRINT(t_class_minus_3); PRINT(t_class_700);
        PRINT(t_n_classes); PRINT(t_n_outputs); PRINT(t_value_answer(1)); puts(t_labels[2]);
        puts(t_table_digest);
    """
    expected = [
        f"{k},{k},{k},{label or 0},{label},{label}"
        for k in table.set_indices.ravel()
        for label in ["" if k < 0 else table.classes[k]]
    ]
    expected += ["-1", "0", "2", "3", "1", "10", "700", table.digest]
    assert run_main(table, body, language) == expected


def test_each_output_has_a_value_function(run_main):
    dtypes = [("torque", "f4"), ("count", "i8"), ("valve", "U4"), ("lit", "?"), ("huge", "f8")]
    classes = np.array(
        [
            (-0.3, 2**40 + 1, "shut", True, 1e300),
            (0.25, -5, "open", False, 0),
            (7, 3, "shut", 1, 0),
        ],
        dtypes,
    )
    table = make_table([Axis("i", 3)], [0, 1, 2], classes, classes.dtype.names)
    body = """
        PRINT(t_n_outputs); PRINT(t_scale_torque); PRINT(t_scale_count); puts(t_label(1));
        for (int k = 0; k < 3; k++) {
            PRINT(t_value_torque(k)); PRINT(t_value_count(k));
            PRINT(t_value_valve(k) == t_valve_shut); PRINT(t_value_lit(k));
        }
    """
    lines = run_main(table, body)
    assert lines[:4] == ["5", "100", "1", "0.25,-5,open,False,0.0"]
    assert list(map(int, lines[4:])) == [-30, 2**40 + 1, 1, 1, 25, -5, 0, 0, 700, 3, 1, 1]
    with pytest.raises(RuntimeError, match="output_values_exceed_64_bits"):
        run_main(table, "PRINT(t_value_huge(0));")


@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_awkward_text_stays_text(run_main, language, tmp_path):
    texts = sorted(AWKWARD_TEXT)
    axes = [Axis.from_values("n", texts), Axis.from_values("predict", ["float", "row"])]
    axes += [Axis(name, 1) for name in texts]
    axes += [Axis.from_values(name, ["x"]) for name in ("label", "value", "input", "axis", "t")]
    table = make_table(axes, np.arange(2 * len(texts)) // 2, texts, ("float",))
    body = """
        for (int k = 0; k < t_n_classes; k++) {
            for (const char *p = t_label(k); *p; p++) printf("%02x", (unsigned char)*p);
            puts("");
        }
        PRINT(t_n_inputs); PRINT(t_n_other);
    """
    expected = [text.encode().hex() for text in texts] + [len(axes), texts.index("other")]
    assert run_main(table, body, language) == list(map(str, expected))
    (tmp_path / "t.h").write_text(render_header(store_as_block(table), "t")[0], "utf-8")
    assert read_header(tmp_path / "t.h").classes_.tolist() == texts


@pytest.mark.parametrize(("dont_care", "phrase"), [(False, "gives -1"), (True, "may give any")])
def test_opening_comment_states_the_contract(dont_care, phrase):
    compressed = store_as_block(make_mixed_table(), dont_care)
    header, constant_bytes = render_header(compressed, "t")
    comment = header[: header.index("*/")]
    assert f"A cell without an entry {phrase}" in comment
    for fact in ("2,222 bytes", "333 for", "44 bytes", __version__, "effort=0.25", "state=7"):
        assert fact in comment
    assert constant_bytes == len(compressed.program.data)


def test_invalid_prefix_is_refused():
    with pytest.raises(PleatnetError, match="cannot begin a C identifier"):
        render_header(store_as_block(make_mixed_table()), "2nd")

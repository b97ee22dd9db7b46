"""The C identifiers that a header derives from labels, columns and categories."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

from pleatnet import PleatClassifier, TableEncoder, export
from pleatnet.utils.c_source.text import format_identifier

NAMES = {
    **{"-1": "minus_1", "1": "1", "+1": "plus_1", "−2": "minus_2", ".5": "point_5", "0.5": "0_5"},
    **{"<=50K": "at_most_50K", ">50K": "over_50K", "≥ 3": "at_least_3", "<-5": "under_minus_5"},
    **{"A+": "A_plus", "A-": "A_minus", "A": "A", "≠0": "not_0", "!ok": "not_ok", "ok!": "ok"},
    **{"sea-green": "sea_green", "10-19": "10_19", "-9--5": "minus_9_minus_5", "a->b": "a_to_b"},
    **{"after - before": "after_before", "tilt=-1": "tilt_minus_1", "café": "cafe"},
    **{"\u20113": "minus_3", "—4": "minus_4", "5—6": "5_6", "1e-3": "1e_minus_3", "~7": "about_7"},
    **{"≦8": "at_most_8", "⩾9": "at_least_9", "=<2": "at_most_2", "ER-/PR+": "ER_minus_PR_plus"},
}


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_label_identifiers_spell_out_signs(compile_c, tmp_path):
    X = np.arange(len(NAMES))[:, None]
    export(PleatClassifier(effort=0).fit(X, list(NAMES)), tmp_path / "m.h")
    checks = "".join(
        f"x = {row}; putchar(48 + (m_predict(&x) == m_class_{name}));"
        for row, name in enumerate(NAMES.values())
    )
    source = f'#include <stdio.h>\n#include "m.h"\nint main(void) {{ double x; {checks} }}'
    output = subprocess.run([compile_c(source, "main")], capture_output=True, text=True).stdout
    assert output == "1" * len(NAMES)


@pytest.mark.filterwarnings("ignore::pleatnet.ConflictWarning")
def test_colliding_identifiers_get_digests_that_survive_a_refit(compile_c, tmp_path):
    frame = pd.DataFrame({"Age": range(2, 14), "age": np.arange(12) % 5, "t": ["a.b", "a b"] * 6})
    frame["tilt"] = pd.Categorical(["-1", "1", "0"] * 4)

    def export_header(frame, labels):
        model = make_pipeline(TableEncoder(), PleatClassifier(effort=0))
        return export(model.fit(frame, np.resize(labels, 12)), tmp_path / "m.h").path.read_text()

    text = export_header(frame, ["C", "C#", "不明"])
    compile_c(text, "m.o", "-c", "-Wno-unused")
    assert not re.search(r"\b(m_class_C|m_class_\d|m_t_a_b|m_x_t_a_b|m_real age)\b", text)
    assert re.search(r"m_tilt_minus_1, /\* '-1'.*m_tilt_1 /\* '1'", text, re.DOTALL)
    assert "m_x_tilt_minus_1 =" in text
    sharp = r"(m_class_\w+) = \d, /\* C# "
    assert re.search(sharp, text)[1] == re.search(sharp, export_header(frame, ["B", "C", "C#"]))[1]


@given(st.text())
def test_any_text_gives_part_of_an_identifier(text):
    assert re.fullmatch(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*", format_identifier(text))

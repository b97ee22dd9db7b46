"""The struct of raw values against the encoder."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from pleatnet import PleatClassifier, TableEncoder, export

COLOURS = ["red", "sea green", "other", "0"]


def make_table(count=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Mass (kg)": rng.integers(-500, 900, count) / 100,
            "class": rng.choice(COLOURS, count),
            "id": np.arange(count),
            "owner": [f"Owner no. {k}" if k % 11 else None for k in rng.permutation(count)],
            "ok": rng.random(count) < 0.5,
            "born": pd.to_datetime(rng.integers(-900, 9000, count), unit="D"),
            "seen": pd.to_datetime(1_700_000_000 + rng.integers(20, size=count), unit="s"),
            "2nd": rng.integers(-9, 9, count) + 2**60,
            "n": rng.choice(["inputs", "classes"], count),
        }
    )
    frame.loc[::7, "Mass (kg)"], frame.loc[::9, "class"] = np.nan, None
    return frame, rng.integers(2, size=count)


def find_enumerator(text, stem, note):
    """The name that the header lists beside this comment."""
    return re.search(rf"(m_{stem}_\w+),? /\* {note} \*/", text)[1]


def format_assignments(row, is_integer, text):
    """The statements that a user would write, given the names that the docs describe."""
    mass = row["Mass (kg)"]
    colour = repr(row["class"]) if pd.notna(row["class"]) else "a missing value"
    values = {
        "class_": find_enumerator(text, "class", colour),
        "owner_is_missing": str(pd.isna(row["owner"])).lower(),
        "ok": str(row["ok"]).lower(),
        "born": row["born"].value // (86_400 * 10**9),
        "seen": f"{row['seen'].value // 10**9}L",
        "column_2nd": f"{row['2nd']}LL",
        "n": find_enumerator(text, "n", repr(row["n"])),
        "mass_kg_is_missing": str(pd.isna(mass)).lower(),
    }
    if pd.notna(mass):
        values |= (
            {"mass_kg_x100": round(mass * 100)} if is_integer else {"mass_kg": f"(m_real){mass}"}
        )
    return "".join(f"row.{member} = {value};" for member, value in values.items())


@pytest.mark.parametrize(
    ("precision", "language"), [("int32", "c99"), ("float32", "c++11"), ("float64", "c99")]
)
@pytest.mark.filterwarnings("ignore:Left out as identifiers")
def test_raw_rows_are_encoded_as_in_python(precision, language, compile_c, tmp_path):
    (frame, y), is_integer = make_table(), precision == "int32"
    encoder = TableEncoder(whole_numbers=is_integer)
    model = make_pipeline(encoder, PleatClassifier(precision=precision, effort=0)).fit(frame, y)
    text = export(model, tmp_path / "m.h").path.read_text()
    assert not is_integer or not re.search(r"\b(float|double)\b", text)
    # The label 0 collides with the category 0, and the category "other" with the fallback.
    assert not re.search(r"\bm_class_(0|other)\b", text)
    assert "m_class_sea_green," in text
    rows = [format_assignments(row, is_integer, text) for _, row in frame.iterrows()]
    source = f"""
        #include <stdio.h>
        #include "m.h"
        static m_row row;
        static void show(void) {{
            {"m_input" if is_integer else "m_real"} x[m_n_inputs];
            if (m_encode(&row, x)) return;
            for (int i = 0; i < m_n_inputs; i++) printf("%.17g ", (double)x[i]);
            printf("%d\\n", m_predict_row(&row));
        }}
        int main(void) {{
            {"show();".join(rows)} show();
            row.class_ = {find_enumerator(text, "class", "any value that is not listed")}; show();
            row.column_2nd = -row.column_2nd; return m_predict_row(&row) + 1;
        }}
    """
    program = compile_c(source, "main", "-fsanitize=undefined", language=language)
    process = subprocess.run([program], capture_output=True, text=True, check=True)
    output = np.loadtxt(process.stdout.splitlines())
    assert not process.stderr

    frame = pd.concat([frame, frame[-1:].assign(**{"class": "mauve"})], ignore_index=True)
    with pytest.warns(UserWarning, match="mauve"):
        assert np.array_equal(output[:, :-1], encoder.transform(frame).astype(precision))
    assert np.array_equal(output[:-1, -1], y)


def test_a_ranked_column_on_a_chip(chip):
    frame = pd.DataFrame({"code": [f"c{k:04}" for k in range(1200)]})
    y = frame["code"] > "c0700"
    encoder = TableEncoder(keep_identifiers=True, whole_numbers=True)
    model = make_pipeline(encoder, PleatClassifier(precision="int32", effort=0)).fit(frame, y)
    assert encoder.columns_[0].kind == "rank"
    source = export(model, chip.directory / "m.h").path.read_text() + (
        "int predict(const m_row *row) { return m_predict_row(row); }"
    )
    codes = np.array([*range(1202), 2**16 + 1, 1 - 2**16], np.int32)
    answers, _ = chip.run_rows(source, codes[:, None], "-std=c99")
    assert answers.tolist() == [-1, *y, -1, -1, -1]
    assert chip.measure_footprint(source, "-std=c99").ram == 0

"""`verify` and `predict` on a compressed table, as a saved model and as a header."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROWS, COLUMNS = np.ogrid[:20, :10]
TABLE = np.where(ROWS > 16, -1, (ROWS + 2 * COLUMNS) // 14)
FORMAT_3 = Path(__file__).parents[1] / "model_file" / "format_3"


@pytest.fixture
def run_compress(run):
    def run_compress(*arguments):
        outputs = ("-o", "table.h", "--save", "table.model")
        result = run("compress", *arguments, *outputs, "--effort", 0, "--n-jobs", 1)
        assert result.code == 0, result.err

    return run_compress


def write_all_forms(table):
    np.save("table.npy", table)
    np.savez("table.npz", policy=table)
    x, y = np.indices(table.shape).reshape(2, -1)
    pd.DataFrame({"x": x, "y": y, "move": table.ravel()}).to_csv("table.csv", index=False)


@pytest.mark.parametrize("model", ["table.model", "table.h"])
@pytest.mark.parametrize("source", ["table.npy", "table.csv"])
def test_verify_takes_any_form_and_finds_a_changed_entry(run, run_compress, model, source):
    write_all_forms(TABLE)
    run_compress(source, "--missing", -1)
    for form in ("table.npy", "table.npz", "table.csv"):
        assert run("verify", model, form, "--json").json()["proven"] == 170
    write_all_forms(np.where((ROWS == 3) & (COLUMNS == 4), 2, TABLE))
    result = run("verify", model, "table.csv")
    assert result.code == 1
    assert "169 of 170" in result.out
    assert "x=3, y=4 gets 0, and allows 2." in result.out


def test_verify_fails_on_entries_out_of_range(run, run_compress):
    table = np.broadcast_to(COLUMNS // 4, (20, 10))
    np.save("small.npy", table[:10])
    np.save("grown.npy", table)
    run_compress("small.npy")
    result = run("verify", "table.model", "grown.npy", "--json")
    report = json.loads(result.out)
    assert (result.code, report["proven"], report["out_of_range"]) == (1, 100, 100)


@pytest.mark.parametrize(("options", "expected_code"), [((), 1), (("--dont-care",), 0)])
def test_removed_entry_fails_unless_dont_care(run, run_compress, options, expected_code):
    np.save("table.npy", TABLE)
    run_compress("table.npy", "--missing", -1, *options)
    np.save("table.npy", np.where(ROWS == 0, -1, TABLE))
    result = run("verify", "table.h", "table.npy")
    assert result.code == expected_code
    assert ("in 10 cells without an entry" in result.out) == bool(expected_code)


def test_verify_decodes_the_bytes_in_the_header(run, run_compress):
    np.save("table.npy", np.random.default_rng(0).integers(4, size=(30, 30)))
    run_compress("table.npy")
    text = Path("table.h").read_text()
    start = text.index("{", text.index("table_program["))
    literal = list(re.finditer(r"\d+", text[start:]))[100]
    before, after = text[: start + literal.start()], text[start + literal.end() :]
    Path("table.h").write_text(f"{before}{int(literal[0]) ^ 1}{after}")
    result = run("verify", "table.h", "table.npy")
    assert (result.code, "899 of 900" in result.out) == (1, True)


@pytest.mark.parametrize("model", ["table.model", "table.h"])
def test_array_with_a_target_is_read_again_as_rows(run, run_compress, model):
    rows = np.array([[x, y, (x + y) // 5] for x in range(3, 9) for y in range(4)])
    np.save("rows.npy", rows)
    run_compress("rows.npy", "-t", -1)
    assert run("verify", model, "rows.npy", "--json").json()["proven"] == 24
    assert run("predict", model, "rows.npy").out.split()[1:] == [str(y) for y in rows[:, 2]]


def test_verify_repeats_the_reading_options(run, run_compress):
    Path("table.txt").write_text("title\nout|note|x\n1,5|a|0\n2,5|b|1\nn/a|c|2\n1,5|d|3\n")
    reading = ("--separator", "|", "--header", 2, "--decimal", "comma", "--missing", "n/a")
    run_compress("table.txt", "-t", "out", "--drop", "note", *reading)
    assert run("verify", "table.h", "table.txt", "--json").json()["proven"] == 3


def test_predict_reads_values_and_leaves_no_answer_empty(run, run_compress):
    Path("table.csv").write_text("mode,t,u,v\nNA,0.5,1,=a\nNA,1.5,2,b\nmax,0.5,3,b\n")
    run_compress("table.csv", "-t", "u", "-t", "v")
    Path("rows.csv").write_text("id;T;mode\na;0,9;NA\nb;1,1;NA\nc;1,5;max\nd;9;NA\ne;;NA\nf;1;x\n")
    result = run("predict", "table.h", "rows.csv", "--keep", "id")
    assert result.out.splitlines() == [
        "prediction u,prediction v,id",
        *("1,'=a,a", "2,b,b", ",,c", ",,d", ",,e", ",,f"),
    ]


@pytest.mark.parametrize("text", ["3,4\n16,9\n", "3,4,0\n16,9,0\n", "y,x\n0x4,0x3\n0x9,0x10\n"])
def test_predict_matches_columns_by_name_or_position(run, run_compress, text):
    write_all_forms(TABLE)
    run_compress("table.csv", "--missing", -1)
    Path("rows.csv").write_text(text)
    assert run("predict", "table.model", "rows.csv").out.split() == ["prediction", "0", "2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict table.h table.csv --probabilities", "has only labels"),
        ("predict table.h typo.csv", "Line 3, column 'y': 'four' is not a number"),
        ("predict table.h other.csv", "no column 'y'"),
        ("verify table.h table.csv --weight x", "Omit --weight"),
        ("verify table.h other.csv", "axes are"),
        ("verify cut.h table.csv", "cut short"),
        ("patch table.model table.csv -t move -o out.onnx", "not an imported net"),
    ],
)
def test_bad_input_gets_a_message(run, run_compress, arguments, cause):
    write_all_forms(TABLE)
    run_compress("table.csv")
    Path("typo.csv").write_text("x,y\n1,2\n3,four\n")
    Path("other.csv").write_text("x,z\n1,2\n2,4\n")
    Path("cut.h").write_text(Path("table.h").read_text()[:2000])
    result = run(*arguments.split())
    assert result.code == 2
    assert cause in result.err


def test_format_3_table_verifies_against_its_array(run):
    recorded = json.loads((FORMAT_3 / "answers.json").read_text())["lookup"]
    table = np.reshape(recorded["y"], (18, 18))
    np.save("table.npy", table)
    assert run("verify", FORMAT_3 / "lookup.json", "table.npy", "--json").json()["proven"] == 324
    predictions = run("predict", FORMAT_3 / "lookup.json", "table.npy").out.split()[1:]
    assert predictions == list(map(str, recorded["y"]))
    table[0, 0] = (table[0, 0] + 1) % 3
    np.save("table.npy", table)
    assert run("verify", FORMAT_3 / "lookup.json", "table.npy").code == 1

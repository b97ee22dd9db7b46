"""`pleatnet predict` and `pleatnet verify` on saved models and new tables."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pleatnet import Network, PleatClassifier, save

TABLE = "mass,colour,label\n1.5,red,a\n2.5,red,b\n3.5,blue,a\n4.5,blue,b\n"


@pytest.fixture
def run_on_table(run):
    """Run a command with model.json on a table given as text."""

    def run_on_table(command, text, *options):
        Path("new.csv").write_text(text, encoding="utf-8")
        return run(command, "model.json", "new.csv", *options)

    return run_on_table


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Colour;MASS;spare\nRED;2,5;x\nblue;3,5;y\n",
        "2.5,red,b\n3.5,blue,a\n",
        "2.5,red\n3.5,blue\n",
        "mass,colour,label\n2.5,red,\n\n3.5,blue,unheard of\n",
    ],
)
def test_predict_matches_columns_by_name_or_position(run_fit, run_on_table, text):
    run_fit(TABLE)
    assert run_on_table("predict", text) == (0, "prediction\nb\na\n", "")


def test_model_fitted_without_header_matches_columns_by_position(run_fit, run_on_table):
    assert run_fit("red,yes,a\nblue,no,b\nred,no,b\nblue,yes,a\n", "--target", -1).code == 0
    assert run_on_table("predict", "blue,no\n").out == "prediction\nb\n"
    assert run_on_table("verify", "blue,no,b\n").code == 0
    assert "needs 2" in run_on_table("predict", "blue,no,x,y,z\n").err


def test_predict_accepts_unseen_values_and_rejects_missing_column(run_fit, run_on_table):
    run_fit(TABLE)
    result = run_on_table("predict", "mass,colour\n,red\n2,green\n")
    assert (result.code, len(parse_csv(result.out))) == (0, 3)
    assert "'green'" in result.err
    assert "no column 'colour'" in run_on_table("predict", "mass,label\n1,a\n").err


def test_missing_option_is_stored_in_model(run_fit, run_on_table):
    run_fit(TABLE + "lost,red,b\n", "--missing", "lost")
    assert run_on_table("predict", "mass,colour\nlost,red\n").out == "prediction\nb\n"


def test_predict_escapes_formulas_and_preserves_other_labels(run_fit, run):
    harmless = ["-1", "007", "NA", "+", "+1.5", "<=50K", "a, b", "é"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+A1"]
    text = io.StringIO()
    rows = [[f"{n}.5", "=A1", label] for n, label in enumerate(harmless + formulas)]
    csv.writer(text, lineterminator="\n").writerows([["x", "=note", "label"], *rows])
    run_fit(text.getvalue())
    assert run("predict", "model.json", "table.csv", "-o", "out.csv", "--keep", 2).code == 0
    expected = ["prediction", *harmless, *(f"'{formula}" for formula in formulas)]
    written = parse_csv(Path("out.csv").read_text(encoding="utf-8"))
    assert [row[0] for row in written] == expected
    assert {row[1] for row in written} == {"'=note", "'=A1"}


def test_probabilities_agree_with_the_prediction(run_fit, run, noisy_csv):
    run_fit(noisy_csv)
    frame = pd.read_csv(io.StringIO(run("predict", "model.json", noisy_csv, "--probabilities").out))
    assert (
        (frame["probability yes"] > frame["probability no"]) == (frame.prediction == "yes")
    ).all()
    assert frame.prediction.equals(pd.read_csv(noisy_csv).label.rename("prediction"))


def test_predict_reads_gzip_from_standard_input(run_fit, run, monkeypatch):
    run_fit(TABLE)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TABLE.encode()))))
    assert run("predict", "model.json", "-").out.split() == ["prediction", *"abab"]


def test_no_command_overwrites_its_input(run_fit, run):
    run_fit(TABLE)
    Path("link.csv").hardlink_to("table.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output in ("table.csv", "link.csv", "model.json"):
        assert "also an input" in run("predict", "model.json", "table.csv", "-o", output).err
    assert "also an input" in run_fit(Path("table.csv"), "-o", "./link.csv").err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_verify_fails_on_a_changed_label_and_names_its_line(run_fit, run_on_table):
    run_fit(TABLE)
    assert "holds for this table: 4 of 4" in run_on_table("verify", TABLE).out
    result = run_on_table("verify", TABLE.replace("3.5,blue,a", "\n3.5,blue,b"))
    assert result.code == 1
    assert "does not hold" in result.out
    assert "line 5." in result.out


def test_verify_reads_labels_as_fit_did(run_fit, run_on_table):
    run_fit(TABLE)
    text = TABLE.replace("label", "truth").replace(",b\n", ", B\n") + "9,red,\n"
    assert "--target" in run_on_table("verify", text).err
    report = run_on_table("verify", text, "--target", "truth", "--json").json()
    assert (report["holds"], report["rows"], report["skipped"]) == (True, 4, 1)
    assert (
        "Line 6, column 'label': 'c' is not one of"
        in run_on_table("verify", TABLE + "1,red,c\n").err
    )
    assert run_on_table("verify", "mass,colour,label\n1,red,\n").code == 2


@pytest.mark.parametrize("has_feature_names", [True, False])
def test_model_saved_from_python_predicts_and_verifies(run_on_table, has_feature_names):
    X = np.array([[0.5, 9], [1.5, 7], [2.5, 8]])
    X = pd.DataFrame(X, columns=["u", "v"]) if has_feature_names else X
    save(PleatClassifier(effort=0).fit(X, [1.0, 0.0, 1.0]), "model.json")
    text = "y,v,u\n1,9,0.5\n0,7,1.5\n" if has_feature_names else "p,q,y\n0.5,9,1\n1.5,7,0\n"
    assert run_on_table("verify", text).code == 0
    assert run_on_table("predict", text) == (0, "prediction\n1.0\n0.0\n", "")
    assert run_on_table("predict", "1.5,7\n").out == "prediction\n0.0\n"
    assert "Line 3, column 'v': '' is missing" in run_on_table("predict", "u,v\n1,2\n1,\n").err
    assert run_on_table("predict", "id,p,q\n1,0.5,9\n").code == 2


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"red"', '"tan"'), "damaged"),
        (lambda text: text.replace('"format_version":', '"format_version":9'), "newer"),
        (lambda text: "[1, 2]", "not a pleatnet model"),
    ],
)
@pytest.mark.parametrize("command", ["predict", "verify"])
def test_corrupt_model_gives_one_line_error(run_fit, run_on_table, command, corrupt_text, message):
    run_fit(TABLE)
    model = Path("model.json")
    model.write_text(corrupt_text(model.read_text()))
    result = run_on_table(command, TABLE)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize("row_index", range(3))
def test_row_of_empty_cells_is_predicted_at_any_index(run_fit, run_on_table, row_index):
    run_fit("a,b,c,d,label\n1.5,1,1,1,p\n2.5,1,1,1,p\n8.5,1,1,1,q\n")
    rows, expected = ["8.5,1,1,1\n"] * 3, ["q"] * 3
    rows[row_index], expected[row_index] = ",,,\n", "p"
    assert run_on_table("predict", "a,b,c,d\n" + "".join(rows) + "\n").out.split()[1:] == expected


@pytest.mark.parametrize(
    ("row", "code", "message"),
    [
        ("$3,#REF!,usual", 0, "'mass' is missing or unreadable"),
        ("$3,4500,usual", 0, "'mass' may be in another unit"),
        ("$3,4.5,novel", 0, "'note' holds 'novel', unseen"),
        ("¥1000,4.5,usual", 2, "column 'price': '¥1000' is not a number in $"),
        ("$3,£4.5,usual", 0, "'mass' is in £"),
        ("3,4.5,USUAL", 0, ""),
    ],
)
def test_predict_reports_column_mismatches(run_fit, run_on_table, row, code, message):
    notes = ["usual"] * 30 + [f"note {n}" for n in range(60)]
    rows = [f"${n + 1},{n + 1}.5,{note},{int(n > 40)}\n" for n, note in enumerate(notes)]
    run_fit("price,mass,note,label\n" + "".join(rows), "--keep-identifiers")
    result = run_on_table("predict", f"price,mass,note\n{row}\n")
    assert (result.code, bool(result.err)) == (code, bool(message))
    assert message in result.err


def test_explain_reports_training_line_of_exception(run_fit, run):
    rows = [f"{n}.5,{'uv'[n % 2]},{'ab'[n >= 30 and n != 45]}\n" for n in range(60)]
    run_fit("x,=kind,label\n\n" + "".join(rows))
    explanation = pd.read_csv(
        io.StringIO(run("predict", "model.json", "table.csv", "--explain").out)
    )
    assert explanation.loc[explanation.exception == "yes", "training line"].to_dict() == {45: 48}
    total = explanation["constant"] + explanation["share x"] + explanation["share =kind"]
    assert total.tolist() == pytest.approx(explanation["trend"].tolist())


def test_a_saved_network_is_run_and_proven_on_numbers_and_flags(run):
    save(Network([], ([1.0, 2.0], -1.5)), "net.json")
    Path("rows.csv").write_text("x,flag,label\n1,True,1\n1,False,0\n2,False,1\n")
    assert run("predict", "net.json", "rows.csv").out.split() == ["prediction", "1", "0", "1"]
    assert "3 of 3 rows proven right" in run("verify", "net.json", "rows.csv").out


@pytest.mark.parametrize(
    ("extra_row", "options", "expected"),
    [
        ("", [], "allows no errors."),
        ("", ["--tolerance", 0.3], "allows 1 error."),
        ("", ["--tolerance", 0.3, "--balanced"], "allows errors of total weight 1.2."),
        ("1.5,red,b\n", [], "allows no errors beyond the conflicts."),
    ],
)
def test_verify_mentions_conflicts_only_if_there_are_any(
    run_fit, run, extra_row, options, expected
):
    assert run_fit(TABLE, *options).code == 0
    flipped = "mass,colour,label\n1.5,red,a\n2.5,red,a\n3.5,blue,b\n4.5,blue,a\n"
    Path("flipped.csv").write_text(flipped + extra_row)
    assert expected in run("verify", "model.json", "flipped.csv").out

"""Row weights, int32 precision and radii, from the options of `fit` through to `verify`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pleatnet import load

WEIGHTED_CSV = "x,n,label\n0.5,1,a\n1.5,1,a\n1.5,1,a\n1.5,5,b\n2.5,2,b\n3.5,0,a\n"


def test_conflict_resolves_to_label_with_larger_weight(run_fit, run):
    report = run_fit(WEIGHTED_CSV, "--weight", "n", "--json").json()
    assert [column["name"] for column in report["columns"]] == ["x"]
    assert (report["rows"], report["weightless"], report["told_apart_by"]) == (5, 1, [])
    assert (report["misclassified_lines"], report["given_up_lines"]) == ([3, 4], [])
    assert (report["forced"], report["exact"]) == (2, True)
    assert run("predict", "model.json", "table.csv").out.split()[1:] == list("abbbbb")
    verified = run("verify", "model.json", "table.csv", "--json").json()
    assert (verified["holds"], verified["weight"], verified["forced"]) == (True, "n", 2)

    Path("other.csv").write_text(WEIGHTED_CSV.replace(",n,", ",count,"))
    assert run("verify", "model.json", "other.csv", "--weight", "count").code == 0
    unweighted = run("verify", "model.json", "other.csv")
    assert (unweighted.code, "lacks the weights, 'n'" in unweighted.err) == (1, True)


@pytest.mark.parametrize(
    ("cell", "column", "message"),
    [("-5", "n", "line 5"), ("", "n", "line 5"), ("5", "label", "is the target")],
)
def test_invalid_weight_error_names_cause(run_fit, cell, column, message):
    result = run_fit(WEIGHTED_CSV.replace(",5,", f",{cell},"), "--weight", column)
    assert (result.code, message in result.err) == (2, True)


def test_balanced_option_protects_rare_class_from_tolerance(run_fit, run):
    rows = "".join(f"{n}.5,{'rare' if n == 9 else 'usual'}\n" for n in range(20))
    report = run_fit("x,label\n" + rows, "--tolerance", 0.1, "--balanced", "--json").json()
    assert report["classes"]["rare"]["errors"] == 0
    assert run("verify", "model.json", "table.csv").code == 0


def test_holdout_accuracy_uses_row_weights(run_fit):
    rows = "0.5,1,a\n1.5,1,a\n8.5,3,b\n9.5,1,b\n" + "0.25,9,a\n0.75,1,b\n"
    options = "--weight n --holdout 0.33 --split last --json"
    holdout_report = run_fit("x,n,label\n" + rows, *options.split()).json()["holdout"]
    assert (holdout_report["accuracy"], holdout_report["baseline_class"]) == (0.9, "b")


def test_reported_radius_is_sound_and_tight(run_fit):
    x = np.array([0.5, 1.5, 4.5, 5.5, 9.5])
    table = "x,label\n" + "".join(f"{v},{y}\n" for v, y in zip(x, "aabba", strict=True))
    radius_report = run_fit(table, "--json").json()["proven_radius"]
    grid = np.linspace(-5, 15, 200_001)
    predictions = load("model.json").network_.forward(grid[:, None]) > 0
    boundaries = grid[1:][predictions[1:] != predictions[:-1]]
    distance = np.abs(x[:, None] - boundaries).min(axis=1) / x.std()
    for reported, expected in (
        (radius_report["least"], distance.min()),
        (radius_report["median"], np.median(distance)),
    ):
        assert 0.95 * expected < reported <= expected + 1e-4
    assert radius_report["in_words"] in run_fit(table).out


def test_the_radius_of_a_large_table_is_proven_on_a_sample(run_fit):
    table = "x,label\n" + "".join(f"{n}.5,{n > 3000}\n" for n in range(6000))
    radius_report = run_fit(table, "--json", "--no-holdout").json()["proven_radius"]
    assert (
        radius_report["rows"],
        "5,000 rows drawn at random: no row" in radius_report["in_words"],
    ) == (
        5000,
        True,
    )
    assert radius_report["in_words"].endswith("fit with --radius.")


def test_small_proven_radius_suggests_radius_option(run_fit):
    assert "fit with --radius" in run_fit("x,label\n0.5,a\n1.5,a\n1.50001,b\n3.5,b\n").out
    assert run_fit("x,label\np,a\nq,b\n", "--json").json()["proven_radius"] is None


def test_int32_report_lists_column_scales(run_fit, run, noisy_csv):
    pd.read_csv(noisy_csv).round({"a": 2, "b": 1, "c": 0}).to_csv("table.csv", index=False)
    result = run_fit(Path("table.csv"), "--precision", "int32", "--holdout", 0.2)
    assert "Certified in int32" in result.out
    assert "'a' × 100 and 'b' × 10." in result.out
    assert run("verify", "model.json", "table.csv", "--json").json()["precision"] == "int32"


def test_radius_is_fitted_saved_and_verified(run_fit, run):
    table = "x,kind,label\n0.5,p,a\n2.5,q,a\n4.5,p,b\n6.5,p,b\n6.6,p,a\n9.5,q,a\n"
    result = run_fit(table, "--radius", "x=0.25", "--max-width", "none", "--json")
    report = result.json()
    assert (report["radius"], report["narrowed_lines"]) == ({"x": 0.25}, [5, 6])
    assert result.err.count("Warning") == 1
    verified = run("verify", "model.json", "table.csv")
    assert (verified.code, "x ± 0.25" in verified.out) == (0, True)

    for shift in (-0.25, 0.25):
        shifted = pd.read_csv("table.csv").drop([3, 4]).eval(f"x = x + {shift}")
        assert load("model.json").predict(shifted).tolist() == shifted.label.tolist()

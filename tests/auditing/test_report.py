"""Depths, conflicts, exceptions, figures and the command."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context

from pleatnet import audit
from pleatnet.cli import main


@pytest.fixture
def run_audit_command(capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["audit", *map(str, arguments)])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.mark.parametrize("shortcut", ["non_monotone", "text_identifier", "row_order", "ratio"])
def test_shortcut_reduces_the_depth_to_zero(shortcut, audit_benchmark, make_table, rng):
    base_table = make_table(300)
    table, _ = audit_benchmark.add_shortcut(
        base_table, getattr(audit_benchmark, f"plant_{shortcut}"), base_table.label.to_numpy(), rng
    )
    first = audit(table, "label", top=1).shortcuts[0]
    assert first.net_with.depth == 0
    assert first.net_without.depth > 10


def test_errors_forced_by_removing_a_column_are_counted(make_table):
    table = make_table(300)[["colour", "label"]]
    first = audit(table.assign(leak=table.label + table.index / 1000), "label").shortcuts[0]
    forced = pd.crosstab(table.colour, table.label).min(axis=1).sum()
    assert first.net_without.forced_errors == forced


def test_net_without_is_none_for_a_single_column(make_table):
    first = audit(make_table(300)[["signal", "label"]], "label").shortcuts[0]
    assert first.net_with is not None
    assert first.net_without is None


def test_row_order_is_searched_when_all_columns_are_constant():
    report = audit(pd.DataFrame({"x": 1, "label": np.repeat(["a", "b"], 30)}), "label")
    assert [finding.kind for finding in report.shortcuts] == ["row_order"]


def test_no_net_is_fitted_above_the_input_limit(rng):
    table = pd.DataFrame(rng.random((40, 501))).add_prefix("c")
    report = audit(table.assign(label=table.c7 > 0.5), "label", max_pairs=0)
    assert report.shortcuts[0].net_with is None
    assert "501 inputs" in str(report)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_conflicts_and_exceptions_are_named_by_line(n_classes, rng, tmp_path):
    centres = np.array([[0, 0], [10, 0], [0, 10]])
    y = np.arange(150) % n_classes
    X = centres[y] + rng.normal(size=(150, 2))
    X[[42, 60]] = [[11.5, 0], [9, 0]]  # Both belong to class 0.
    X[91] = X[90] = [1.5, 0]
    rows = [f"{a},{b},k{label}" for (a, b), label in zip(X, y, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,label", "", "1,2,", *rows]))

    report = audit(tmp_path / "t.csv", "label")
    assert [(c.lines, c.labels) for c in report.conflicts] == [([94, 95], ["k0", "k1"])]
    exceptions = {
        exception.line: (exception.label, exception.looks_like) for exception in report.exceptions
    }
    assert exceptions == {46: ("k0", "k1"), 64: ("k0", "k1"), 95: ("k1", "k0")}
    assert report.doubt.nlargest(3).index.tolist() == [
        exception.line for exception in report.exceptions
    ]
    assert np.isnan(report.doubt[3])
    assert "lines 94 (k0) and 95 (k1)" in str(report)
    assert "no label: 1" in str(report)


@pytest.fixture
def leaky_csv(make_table, tmp_path):
    table = make_table(200)
    table["[red]$\\x$\x1b[2J"] = np.where(table.label, "gone", "here")
    table.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_json_output_matches_the_python_api(run_audit_command, leaky_csv):
    status, out, _ = run_audit_command(leaky_csv, "--target", "label", "--drop", "noise", "--json")
    report = json.loads(out, parse_constant=pytest.fail)
    assert status == 0
    assert report == audit(leaky_csv, "label", drop=["noise"]).to_dict()
    first, second = report["shortcuts"]
    assert (first["kind"], first["score"], first["depth_with"]) == ("column", 1, 0)
    assert first["depth_without"] > 0
    assert second["columns"] == ["signal"]


def test_summary_includes_the_caution_and_escapes_column_names(
    run_audit_command, leaky_csv, tmp_path
):
    status, out, _ = run_audit_command(leaky_csv, "-t", "label", "--figures", tmp_path / "figures")
    assert status == 0
    assert "legitimate feature looks the same as a leak" in out
    assert "1. [red]$\\x$" in out
    assert "\x1b" not in out
    images = sorted((tmp_path / "figures").iterdir())
    assert [image.read_bytes()[:4] for image in images] == [b"\x89PNG"] * 2


def test_an_unknown_target_gets_a_suggestion(run_audit_command, leaky_csv):
    status, out, err = run_audit_command(leaky_csv, "-t", "lable")
    assert (status, out) == (2, "")
    assert "'label'" in err


@pytest.mark.parametrize("shortcut", ["difference", "xor_of_flags", "text_identifier", "row_order"])
@pytest.mark.parametrize("priors", [(0.5, 0.5), (0.4, 0.3, 0.3)])
def test_each_kind_of_finding_has_a_figure(shortcut, priors, audit_benchmark, make_table, rng):
    base_table = make_table(200, priors)
    table, _ = audit_benchmark.add_shortcut(
        base_table, getattr(audit_benchmark, f"plant_{shortcut}"), base_table.label.to_numpy(), rng
    )
    finding = audit(table, "label", nets=False).shortcuts[0]
    figure = finding.figure()
    assert figure.get_suptitle().startswith(finding.title)
    assert figure.axes[0].get_title("left") in ("Alternations: 1", "Alternations: 2")


def test_target_name_identifies_an_ambiguous_header(run_audit_command, tmp_path):
    (tmp_path / "t.csv").write_text("on,off,kind\n" + "on,off,x\noff,on,y\n" * 30)
    code, out, _ = run_audit_command(tmp_path / "t.csv", "--target", "kind", "--no-nets", "--json")
    assert not code
    assert json.loads(out)["rows"] == 60


@pytest.mark.parametrize(
    "settings",
    [
        {"transform_output": "pandas"},
        {"transform_output": "polars"},
        {"enable_metadata_routing": True, "assume_finite": True, "working_memory": 1},
    ],
)
def test_sklearn_config_and_numpy_scalars_do_not_change_the_report(settings, make_table):
    table = make_table(120).assign(note=[f"seen by {n % 7} on {n}" for n in range(120)])
    expected = audit(table, "label", top=3, min_score=0.5, max_pairs=5, random_state=1)
    with config_context(**settings):
        report = audit(
            table,
            np.int64(4),
            top=np.int8(3),
            min_score=np.float32(0.5),
            max_pairs=np.uint8(5),
            effort=np.float32(0),
            nets=np.True_,
            random_state=np.uint32(1),
        )
        assert json.dumps(report.to_dict()) == json.dumps(expected.to_dict())
        assert report.doubt.equals(expected.doubt)


def make_sorted_table():
    """Return 40 rows in label order. The first and the last have equal `x` and different labels."""
    return pd.DataFrame({"x": [*range(100, 139), 100], "label": ["a"] * 20 + ["b"] * 20})


def test_dropped_column_is_not_the_cause_of_a_conflict():
    table = make_sorted_table()
    report = audit(table.assign(leak=table.label), "label", drop=["leak"])
    assert [conflict.left_out for conflict in report.conflicts] == [[]]
    assert "Dropped, and not compared in conflicts: 'leak'." in report.notes


def test_rows_are_named_by_line_in_a_file_and_by_index_in_a_frame(tmp_path):
    table = make_sorted_table()
    table.to_csv(path := tmp_path / "table.csv", index=False)
    file_text = str(audit(path, "label"))
    for expected in ("lines 2 (a) and 41 (b)", "line 41 is labelled b", "the line is 2 to"):
        assert expected in file_text
    frame_text = str(audit(pd.read_csv(path), "label"))
    for expected in ("indices 0 (a) and 39 (b)", "index 39 is labelled b", "position is 0 to"):
        assert expected in frame_text
    assert not re.search(r"\blines?\b", frame_text)
    dated = audit(table.set_axis(pd.date_range("2020-01-01", periods=40)), "label").to_dict()
    assert json.loads(json.dumps(dated))["conflicts"][0]["indices"][0] == "2020-01-01 00:00:00"

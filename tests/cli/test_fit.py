"""`pleatnet fit`: the saved model, the report, option errors and interruption."""

import csv
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from pleatnet import PleatClassifier, load
from pleatnet.classifier import holdout
from pleatnet.cli.search import SearchMonitor


def read_matrix(path):
    _, *rows = csv.reader(path.read_text().splitlines())
    return np.array([row[:-1] for row in rows], dtype=float), np.array([row[-1] for row in rows])


def find_misclassified_lines(path):
    """Return the line numbers that a numpy forward pass over the saved layers misclassifies."""
    clf, (X, y) = load("model.json"), read_matrix(path)
    for W, b in clf.network_.layers:
        X = np.maximum(X @ W.T + b, 0)
    w, b = clf.network_.output
    return (np.flatnonzero((X @ w + b > 0) != (y == clf.classes_[1])) + 2).tolist()


@pytest.mark.parametrize(
    "options",
    [[], ["--method", "paper"], ["--projection", "1,1,-0.5"], ["--precision", "float32"]],
)
def test_saved_layers_classify_raw_csv_matrix(run_fit, run, noisy_csv, options):
    report = run_fit(noisy_csv, "--json", *options).json()
    net = load("model.json").network_
    assert find_misclassified_lines(noisy_csv) == []
    assert (report["rows"], report["misclassified"], report["certified"]) == (120, 0, True)
    assert (report["depth"], report["size"]) == (
        len(net.layers),
        sum(len(b) for _, b in net.layers),
    )
    assert report["alternations"] == load("model.json").alternations_ > 1
    assert run("verify", "model.json", noisy_csv).code == 0


def test_options_are_passed_to_estimator(run_fit):
    options = "--max-width None --objective accuracy --tolerance 0.1 --seed 7 --n-jobs 2"
    assert run_fit("x,label\n" + "1.5,a\n2.5,b\n" * 6, *options.split()).code == 0
    expected = {"max_width": None, "objective": "accuracy", "tolerance": 0.1, "random_state": 7}
    assert (
        load("model.json").get_params()
        == PleatClassifier(effort=0, n_jobs=2, **expected).get_params()
    )


def test_report_describes_column_encodings(run_fit):
    rows = "".join(f"{n},{n % 5}.5,{'ab'[n % 2]},{'xy'[n % 2]}\n" for n in range(30))
    out = run_fit(f"row,mass,kind,label\n{rows}30,,a,\n", "--drop", "2").out
    for phrase in ("30 rows", "Skipped 1 row", "identifier, left out", "categories 'a' and 'b'"):
        assert phrase in out
    assert "mass" not in out
    assert "exact on all 30 training rows" in out
    assert "Provably minimal" in out
    assert "it follows from 'kind'" in out
    assert "pleatnet audit" in out


def test_weak_best_column_gives_no_leak_warning(run_fit, noisy_csv):
    out = run_fit(noisy_csv).out
    assert "Best single column" in out
    assert "audit" not in out
    assert "minimal" not in out


def test_conflicts_are_named_by_line(run_fit, run):
    result = run_fit("Title\nx,label\n1.5,a\n\n2.5,b\n1.5,b\n1.5,a\n3.5,b\n", "--json")
    report = result.json()
    assert (report["conflicts"], report["misclassified_lines"]) == ([[3, 6, 7]], [6])
    assert (report["forced"], report["exact"], report["given_up_lines"]) == (1, True, [])
    assert run("verify", "model.json", "table.csv").code == 0


def test_tolerated_errors_are_counted_per_class(run_fit, run, noisy_csv):
    report = run_fit(noisy_csv, "--tolerance", 0.1, "--json").json()
    assert report["given_up_lines"] == find_misclassified_lines(noisy_csv) != []
    misclassified_labels = read_matrix(noisy_csv)[1][
        np.array(report["given_up_lines"]) - 2
    ].tolist()
    assert {name: c["errors"] for name, c in report["classes"].items()} == {
        name: misclassified_labels.count(name) for name in ("no", "yes")
    }
    assert not report["exact"]
    assert ": exact" not in run_fit(noisy_csv, "--tolerance", 0.1).out
    assert run("verify", "model.json", noisy_csv).code == 0


def test_fit_warns_on_zero_class_recall(run_fit):
    rows = "".join(f"{n}.5,{'rare' if n == 9 else 'usual'}\n" for n in range(20))
    report = run_fit("x,label\n" + rows, "--tolerance", 0.1).out
    assert "no row of class 'rare'" in report
    assert "column's spread" not in report  # A constant prediction has no finite radius.


def test_multiclass_fit_reports_one_net_per_class(run_fit, run):
    labels = list("abcabcccbb")
    report = run_fit(
        "x,label\n" + "".join(f"{n}.5,{c}\n" for n, c in enumerate(labels)), "--json"
    ).json()
    assert [net["class"] for net in report["nets"]] == ["a", "b", "c"]
    assert report["size"] == sum(net.size for net in load("model.json").networks_)
    assert run("predict", "model.json", "table.csv").out.split() == ["prediction", *labels]


def test_precision_error_names_line_numbers(run_fit):
    result = run_fit("x,label\n\n0.5,a\n1,a\n\n1.00000001,b\n3,b\n", "--precision", "float32")
    assert result.code == 2
    assert "lines 4 and 6" in result.err
    assert not Path("model.json").exists()


@pytest.mark.parametrize(
    ("options", "split"),
    [([], "stratified"), (["--split", "last"], "last"), (["--group", "c"], "group")],
)
def test_holdout_then_refit_on_all_rows(run_fit, run, noisy_csv, options, split):
    holdout_report = run_fit(noisy_csv, "--holdout", 0.25, "--json", *options).json()["holdout"]
    assert (holdout_report["split"], holdout_report["rows"] + holdout_report["training_rows"]) == (
        split,
        120,
    )
    correct_count = sum(
        holdout_report["recall"][name] * n for name, n in holdout_report["support"].items()
    )
    assert holdout_report["accuracy"] == pytest.approx(correct_count / holdout_report["rows"])
    assert holdout_report["accuracy"] < 1
    assert run("verify", "model.json", noisy_csv).code == 0


def test_holdout_accuracy_matches_manual_split(run_fit, noisy_csv):
    X, y = read_matrix(noisy_csv)
    accuracy = PleatClassifier(effort=0).fit(X[:90], y[:90]).score(X[90:], y[90:])
    out = run_fit(noisy_csv, "--holdout", 0.25, "--split", "last").out
    assert f"(the last rows, in file order): accuracy {accuracy:.1%}" in out
    assert "refitted on all rows" in out


def test_progress_goes_to_standard_error(run_fit, noisy_csv):
    result = run_fit(noisy_csv, "--verbose", "--json")
    assert f"best size so far {result.json()['size']}" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "lable"], "Did you mean 'label'"),
        (["--target", "a"], "continuous"),
        (["--drop", "9"], "no column 9"),
        (["--max-width", "wide"], "--max-width takes"),
        (["--projection", "1,x"], "--projection takes"),
        (["--projection", "1,2"], "3 finite numbers"),
        (["--tolerance", "2"], "tolerance must be"),
        (["--radius", "1%", "--precision", "int32"], "not int32"),
        (["--seed", "-1"], "--seed takes"),
        (["--n-jobs", "0"], "--n-jobs takes"),
        (["--split", "last"], "--holdout"),
        (["--holdout", "0.2", "--split", "group"], "--group COLUMN"),
        (["--holdout", "20"], "between 0 and 1"),
        (["-o", "nowhere/model.json"], "Cannot write"),
        (["-o", "."], "is a directory"),
    ],
)
def test_invalid_option_gives_one_line_error(run_fit, noisy_csv, options, message):
    result = run_fit(noisy_csv, "--json", *options)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_an_unwritable_output_is_refused_before_the_table_is_read(run_fit):
    assert "Cannot write" in run_fit(Path("absent.csv"), "-o", "nowhere/model.json").err


def test_markup_and_control_characters_are_not_interpreted(run_fit):
    out = run_fit("[/red]:smile:,label\n1.5,\x1b[2Ja\n2.5,[bold]b\n", "--encoding", "utf-8").out
    assert "[/red]:smile:" in out
    assert "[bold]b" in out
    assert "\x1b" not in out


@pytest.fixture
def inject_sigint(monkeypatch):
    """Return a function that schedules SIGINTs for when the search has a certified net."""

    def install(signal_count):
        original_call = SearchMonitor.__call__
        remaining = [signal_count]

        def call_with_sigint(self, progress):
            while progress.size is not None and remaining[0]:
                remaining[0] -= 1
                signal.raise_signal(signal.SIGINT)
            return original_call(self, progress)

        monkeypatch.setattr(SearchMonitor, "__call__", call_with_sigint)

    return install


def test_ctrl_c_keeps_the_best_net_so_far(run_fit, noisy_csv, inject_sigint):
    handler = signal.getsignal(signal.SIGINT)
    inject_sigint(1)
    report = run_fit(noisy_csv, "--effort", 1000, "--holdout", 0.2, "--json").json()
    assert (report["interrupted"], report["certified"], report["holdout"]) == (True, True, None)
    assert find_misclassified_lines(noisy_csv) == []
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_second_ctrl_c_abandons_the_fit(run_fit, noisy_csv, inject_sigint):
    inject_sigint(2)
    assert run_fit(noisy_csv, "--effort", 1000).code == 130
    assert list(Path().iterdir()) == []


def test_ctrl_c_abandons_a_fit_that_has_no_search(run_fit, noisy_csv, monkeypatch):
    monkeypatch.setattr(SearchMonitor, "__call__", lambda *_: signal.raise_signal(signal.SIGINT))
    assert run_fit(noisy_csv, "--method", "paper").code == 130
    assert list(Path().iterdir()) == []


def test_ctrl_c_during_the_holdout_keeps_the_model_and_its_report(run_fit, noisy_csv, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
    monkeypatch.setattr(holdout, "evaluate_holdout", lambda *_: signal.raise_signal(signal.SIGINT))
    report = run_fit(noisy_csv, "--holdout", 0.2, "--json").json()
    assert (report["interrupted"], report["holdout"]) == (False, None)
    assert find_misclassified_lines(noisy_csv) == []


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX limits")
def test_the_old_model_survives_a_full_disk(run_fit, run_in_subprocess, noisy_csv):
    assert run_fit(noisy_csv).code == 0
    old = Path("model.json").read_bytes()
    setup = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    result = run_in_subprocess(
        setup, "fit", noisy_csv, "-t", "label", "-o", "model.json", "--effort", 0
    )
    assert result.code == 2
    assert result.err.startswith("Error: model.json: File too large. Free some space")
    assert Path("model.json").read_bytes() == old
    assert [path.name for path in Path().iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("conflicting_row", "options", "cause", "told_apart_by"),
    [
        ("0.3,p", [], "that are identical", []),
        ("0.30,p", [], "in how 'x' is written", []),
        ("0.30000000000000004,p", [], "equal but for rounding", []),
        ("0.3,q", ["--drop", "site"], "only in 'site', which the net leaves out", ["site"]),
    ],
)
def test_conflict_report_states_its_cause(
    run_fit, run, conflicting_row, options, cause, told_apart_by
):
    table = f"x,site,label\n0.3,p,a\n{conflicting_row},b\n0.3,p,a\n0.1,p,a\n0.9,p,b\n"
    report, result = run_fit(table, "--json", *options).json(), run_fit(table, *options)
    assert (report["conflicts"], report["told_apart_by"]) == ([[2, 3, 4]], told_apart_by)
    for command_result in (result, run("verify", "model.json", "table.csv")):
        assert f"{cause}: lines 2 (a), 3 (b) and 4 (a)." in command_result.out
        assert ("identical" in command_result.out + command_result.err) == ("identical" in cause)
        assert ("force" in command_result.out) == (not told_apart_by)
    for claim in ("exact", "minimal"):
        assert report[claim] == (claim in result.out) == (not told_apart_by)


def test_identifiers_get_one_warning_that_names_the_missing_flags(run_fit):
    lines = [f"name {n}x,{f'cabin {n}x' * (n > 5)},{n % 3},{n % 2}\n" for n in range(30)]
    result = run_fit("name,cabin,x,label\n" + "".join(lines), "--no-holdout")
    assert result.err.count("Warning:") == 1
    assert "still reads which cells of 'cabin' are missing" in result.err
    assert "name   identifier, left out" in result.out
    assert "cabin  identifier, read only as missing or present" in result.out

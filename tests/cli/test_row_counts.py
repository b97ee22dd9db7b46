"""`fit`, `verify`, the page and an export state one count of a model's proven rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_fixtures import read_payload

from pleatnet import load

ROW_COUNT = 150
TALLY_KEYS = ["proven", "misclassified", "misclassified_lines", "unproven", "unproven_lines"]


def build_table(class_count, conflict_count=0):
    """Return overlapping classes; the last `conflict_count` rows repeat inputs with new labels."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 2)).round(2)
    scores = X @ rng.normal(size=(2, class_count)) + 0.3 * rng.normal(size=(ROW_COUNT, class_count))
    labels = scores.argmax(axis=1)
    if conflict_count:
        X[-conflict_count:] = X[:conflict_count]
        labels[-conflict_count:] = (labels[:conflict_count] + 1) % class_count
    return pd.DataFrame(X, columns=["a", "b"]).assign(label=labels)


@pytest.mark.parametrize(
    ("class_count", "conflict_count", "options", "expects_unproven"),
    [
        (2, 0, "--tolerance 0.05", False),
        (3, 0, "--tolerance 0.1", True),
        (3, 4, "", False),
        (3, 4, "--tolerance 0.1 --weight weight", False),
        (3, 4, "--tolerance 0.1 --balanced --precision float32", True),
        (3, 4, "--tolerance 0.05 --max-width none", False),
        (3, 0, "--tolerance 0.1 --precision int32", True),
        (3, 0, "--tolerance 0.05 --precision int32 --max-width none", False),
        (2, 0, "--tolerance 0.2 --radius 5%", True),
        (3, 0, "--tolerance 0.2 --radius 5% --max-width none", True),
    ],
)
def test_every_report_states_the_same_counts(
    class_count, conflict_count, options, expects_unproven, run, run_fit
):
    table = build_table(class_count, conflict_count)
    if "--weight" in options:
        table["weight"] = np.arange(ROW_COUNT) % 4
    fitted = run_fit(table.to_csv(index=False), *options.split(), "--no-holdout", "--json").json()
    verified = run("verify", "model.json", "table.csv", "--json").json()
    assert [fitted[key] for key in TALLY_KEYS] == [verified[key] for key in TALLY_KEYS]
    assert fitted["forced"] == verified["forced"]
    assert fitted["proven"] + fitted["misclassified"] + fitted["unproven"] == fitted["rows"]
    assert fitted["proven"] + fitted["forced"] + len(fitted["given_up_lines"]) == fitted["rows"]
    assert bool(fitted["unproven"]) == expects_unproven

    is_wrong = load("model.json").predict(table[["a", "b"]]) != table.label
    is_wrong &= table.get("weight", 1) > 0
    assert fitted["misclassified_lines"] == (np.flatnonzero(is_wrong) + 2).tolist()

    assert run("explore", "model.json", "table.csv", "-o", "page.html", "--no-routes").code == 0
    route = read_payload(Path("page.html").read_text(encoding="utf-8"))["routes"][0]
    counts = [route["groups"].get(name, {"count": 0})["count"] for name in ("wrong", "unproven")]
    assert route["proof"]["proven"] == fitted["proven"]
    assert counts == [fitted["misclassified"], fitted["unproven"]]

    assert run("export", "model.json", "-o", "model.h").code == 0
    header = re.sub(r"[\s*/]+", " ", Path("model.h").read_text(encoding="utf-8"))
    assert f"at least {fitted['proven']} of its {fitted['rows']} " in header


def test_text_reports_do_not_call_a_correct_prediction_misclassified(run, run_fit):
    table = build_table(class_count=3)
    fit_output = run_fit(table.to_csv(index=False), "--tolerance", 0.1, "--no-holdout").out
    verify_output = run("verify", "model.json", "table.csv").out
    tally = load("model.json").tally_
    assert f"right on {tally.proven_count} of the {ROW_COUNT} training rows" in fit_output
    assert f"{tally.proven_count} of {ROW_COUNT} rows proven right" in verify_output
    for output in (fit_output, verify_output):
        assert re.search(rf"Misclassified: lines? {tally.misclassified[0] + 2}\b", output)
        assert re.search(rf"but not proven: lines? {tally.unproven[0] + 2}\b", output)

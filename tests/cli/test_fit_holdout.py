"""The report of `fit` on held-out rows, on a shared multiclass net and on header bytes."""

import numpy as np
import pandas as pd
import pytest

from pleatnet import export, load
from pleatnet.classifier import holdout


def test_net_below_baseline_is_reported_and_advised_options_improve_it(run_fit):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    text = table.assign(label=table.a > 0).to_csv(index=False)
    out = run_fit(text, "--projection", "0,1").out
    assert "does worse than logistic regression" in out
    holdout_report = run_fit(text, "--projection", "0,1", "--json").json()["holdout"]
    assert " ".join(holdout_report["better_options"]) in out
    better = run_fit(text, "--json", *holdout_report["better_options"]).json()["holdout"]
    assert better["accuracy"] > holdout_report["interval"][1]


def test_no_holdout_skips_evaluation_and_saves_identical_model(run_fit, noisy_csv, tmp_path):
    assert run_fit(noisy_csv, "--json").json()["holdout"]["quick"]
    saved = (tmp_path / "model.json").read_bytes()
    assert run_fit(noisy_csv, "--json", "--no-holdout").json()["holdout"] is None
    assert (tmp_path / "model.json").read_bytes() == saved
    assert run_fit(noisy_csv, "--no-holdout", "--holdout", 0.2).code == 2


def test_model_is_saved_when_holdout_fit_fails(run_fit, run, noisy_csv, monkeypatch):
    monkeypatch.setattr(holdout, "evaluate_holdout", lambda *_: 1 / 0)
    assert "second fit failed" in run_fit(noisy_csv, "--json").json()["holdout_note"]
    assert run("verify", "model.json", noisy_csv).code == 0


@pytest.mark.parametrize("options", [[], ["--holdout", 0.2]])
def test_truth_table_is_described_instead_of_held_out(run_fit, options):
    out = run_fit("a,b,label\n" + "0,0,n\n0,1,y\n1,0,y\n1,1,y\n" * 30, *options).out
    assert "only 4 distinct rows" in out
    assert "The columns determine the label" in out


def test_shared_net_and_header_bytes_are_reported(run_fit, tmp_path):
    text = "x,z,label\n" + "".join(f"{n / 10},{n % 3},c{n // 10}\n" for n in range(30))
    assert "Net for all 3 classes" in run_fit(text, "--max-width", "none").out
    report = run_fit(text, "--objective", "bytes", "--json").json()
    assert (report["precision"], report["alternations"]) == ("int32", None)
    assert report["bytes"] == export(load("model.json"), tmp_path / "net.h").weight_bytes
    assert report["least_size"] <= report["size"]
    assert run_fit(text, "--max-bytes", 1).code == 2

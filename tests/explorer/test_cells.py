"""The page holds only what the net reads."""

import json

import numpy as np
import pandas as pd
import pytest
from page_fixtures import read_payload
from sklearn.pipeline import make_pipeline

from pleatnet import PleatClassifier, TableEncoder, explore
from pleatnet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_table(seed):
    rng, count = np.random.default_rng(seed), 240
    rare = [f"secret ward {seed} {row}" for row in range(60)]
    return pd.DataFrame(
        {
            "name": [None, *(f"secret person {seed} {row}" for row in range(1, count))],
            "ward": [*rare, *rng.choice(["east", "west"], count - len(rare))],
            "site": "secret hospital",
            "smokes": rng.choice(["yes", "no"], count),
            "dose": rng.normal(size=count),
        }
    )


@pytest.mark.parametrize("rows", ["fitted", "new"])
def test_text_that_the_net_ignores_is_not_in_the_file(rows):
    frame = make_table(0)
    model = make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(frame, frame.dose > 0)
    if rows == "new":
        frame = make_table(1).assign(note="secret note")
        frame.loc[100, ["ward", "smokes"]] = "secret, unseen"
    page = explore(model, frame, frame.dose > 0)
    payload = read_payload(page)
    assert "secret" not in page.html + json.dumps(payload)
    texts = {column["name"]: column["texts"] for column in payload["cells"]}
    assert texts["name"] == ["", *[None] * 239]
    assert texts["ward"] == [ward if ward in ("east", "west") else None for ward in frame.ward]


def test_cells_are_shown_as_written_in_the_file(tmp_path):
    columns = {
        "done": ["Yes", "No", "yes", "NO"] * 5,
        "age": ["31", "unknown", "2.50", "", "NA"] * 4,
        "town": ["Oslo", "OSLO", "Bern", "Bern", "Oslo"] * 4,
    }
    table, model, page = (str(tmp_path / name) for name in ("t.csv", "m.json", "p.html"))
    pd.DataFrame(columns | {"label": ["a", "b"] * 10}).to_csv(table, index=False)
    for arguments in (
        ["fit", table, "--target", "label", "--effort", "0", "-o", model],
        ["explore", model, table, "-o", page],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    payload = read_payload((tmp_path / "p.html").read_text(encoding="utf-8"))
    assert {column["name"]: column["texts"] for column in payload["cells"]} == columns


def test_page_distinguishes_columns_from_encoded_inputs(visit):
    frame = pd.DataFrame({"mass": [1.5, 2, 3, 4], "sugar": [4.5, 1, 3, 2], "skin": list("rgrg")})
    labels = frame.mass > 2
    model = make_pipeline(TableEncoder(), PleatClassifier(effort=0)).fit(frame, labels)
    text = visit(explore(model, frame, labels)).inner_text("body")
    assert "a projection of 4 inputs" in text
    assert "4 columns" not in text

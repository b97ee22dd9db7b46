"""The models, predictions and matrices in format_1/ were written by pleatnet 0.1.0."""

from pathlib import Path

import pandas as pd
import pytest

from pleatnet import load, read_table, save

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|missing or unreadable)")


@pytest.mark.filterwarnings("error:.*unit")
@pytest.mark.parametrize("name", ["plain", "ranked"])
def test_format_1_model_reproduces_its_predictions(name, tmp_path):
    matrix = pd.read_csv(FIXTURE_DIRECTORY / f"{name}_matrix.csv", dtype=str).map(float)
    expected = pd.read_csv(FIXTURE_DIRECTORY / f"{name}_predictions.csv")
    new = read_table(FIXTURE_DIRECTORY / "new.csv")
    training = read_table(FIXTURE_DIRECTORY / "table.csv")
    save(load(FIXTURE_DIRECTORY / f"{name}.json"), tmp_path / "again.json")
    for model in (load(FIXTURE_DIRECTORY / f"{name}.json"), load(tmp_path / "again.json")):
        assert model.input_names() == list(matrix.columns)
        assert model.schema_.transform(new).tolist() == matrix.to_numpy().tolist()
        assert model.predict(new).tolist() == expected["prediction"].tolist()
        assert model.predict_proba(new) == pytest.approx(expected.iloc[:, 1:].to_numpy())
        assert model.verify(training, training.frame["label"]).holds


def test_fixtures_cover_every_column_kind():
    models = [load(FIXTURE_DIRECTORY / f"{name}.json") for name in ("plain", "ranked")]
    kinds = {rule.kind for model in models for rule in model.schema_.encoder.columns_}
    assert kinds == {"number", "boolean", "date", "category", "rank", "identifier", "constant"}

"""The keys of a stored classifier. If a test here fails, the format needs a new version."""

import inspect
import json
from pathlib import Path

import pytest

from pleatnet import load, save
from pleatnet.model_file.keys import KEY_MAPS, get_field_names

HEAD_KEYS = "alternations certificate errors least_depth least_size network ranges score trend"
RECORD_KEYS = [
    f"{HEAD_KEYS} cuts first_positive least_errors run_weights steps tail",
    f"{HEAD_KEYS} corrections slots",
    "conflicts forced fragile given_up margin misclassified n_rows narrowed precision radius "
    "rounding_conflicts unproven",
    "bend cuts first_positive no_start slope yes_start",
    "kinds spans",
    "high key label low sections",
    "borders key of_slot",
    "growth margin_limit shift sieve step verdicts",
    "exceptions importances memorised typical",
    "rows scores",
]


def test_record_keys_match_format_4():
    actual = sorted(sorted(get_field_names(record_type)) for record_type in KEY_MAPS)
    assert actual == sorted(sorted(keys.split()) for keys in RECORD_KEYS)


@pytest.mark.parametrize("record_type", KEY_MAPS)
def test_every_field_has_exactly_one_key(record_type):
    fields = inspect.signature(record_type).parameters
    assert sorted(get_field_names(record_type).values()) == sorted(fields)


@pytest.mark.parametrize("name", ["wide", "from_python", "sections", "lookup"])
def test_resaving_a_released_model_preserves_its_contents(tmp_path, name):
    released_path = Path(__file__).parent / "format_3" / f"{name}.json"
    save(load(released_path), tmp_path / "model.json")
    resaved = json.loads((tmp_path / "model.json").read_text())
    released = json.loads(released_path.read_text())
    for head, released_head in zip(
        resaved["model"]["heads"], released["model"]["heads"], strict=True
    ):
        assert bool(head.pop("corrections", None)) == bool(released_head.pop("filters", None))
    assert resaved["model"] == released["model"]
    assert resaved["format_version"] == 4

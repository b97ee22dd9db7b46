"""Which shortcuts an audit finds, and which it must not report."""

import numpy as np
import pandas as pd
import pytest

from pleatnet import audit
from pleatnet.auditing import find_best_single_column
from pleatnet.errors import PleatnetError, TableError

EXPECTED_KINDS = {
    "monotone": {"column"},
    "non_monotone": {"column"},
    "category": {"column"},
    "numeric_identifier": {"column", "identifier"},
    "text_identifier": {"identifier"},
    "missingness": {"missingness"},
    "row_order": {"row_order"},
    "difference": {"difference"},
    "ratio": {"ratio"},
    "total": {"sum"},
    "equality": {"equality"},
    "xor_of_flags": {"equality", "difference", "combination"},
    "xor_of_thresholds": {"combination"},
    "date_pair": {"difference"},
}
BINARY_ONLY_SHORTCUTS = ("missingness", "equality", "xor_of_thresholds")
CLASS_PRIORS = {"even": (0.5, 0.5), "95:5": (0.95, 0.05), "several": (0.4, 0.3, 0.2, 0.1)}


def find_shortcuts(table, **options):
    return audit(table, "label", nets=False, **options).shortcuts


@pytest.mark.parametrize(
    ("shortcut", "priors"),
    [
        (p, s)
        for p in EXPECTED_KINDS
        for s in CLASS_PRIORS
        if s != "several" or p not in BINARY_ONLY_SHORTCUTS
    ],
)
def test_injected_noisy_shortcut_ranks_first(shortcut, priors, audit_benchmark, make_table, rng):
    base_table = make_table(1000, CLASS_PRIORS[priors])
    y = audit_benchmark.add_label_noise(base_table.label.to_numpy(), rng)
    table, columns = audit_benchmark.add_shortcut(
        base_table, getattr(audit_benchmark, f"plant_{shortcut}"), y, rng
    )
    first = find_shortcuts(table)[0]
    assert set(first.columns) == columns
    assert first.kind in EXPECTED_KINDS[shortcut]
    assert first.score > 0.9


DAYS = np.datetime64("2020-01-06") + 7 * np.random.default_rng(1).integers(200, size=400)
SERIALS = np.random.default_rng(2).permutation(400)


@pytest.mark.parametrize(
    ("title", "make_column"),
    [
        ("the last digit of p", lambda y: 2 * SERIALS + y),
        ("the weekday of p", lambda y: DAYS + 5 * y),
        (
            "a word in p",
            lambda y: [
                f"n{s} {'refund' * k} {s * 7919:x}q" for s, k in zip(SERIALS, y, strict=True)
            ],
        ),
        (
            "the pattern of p",
            lambda y: [f"{s}{'-/'[k]}{s}x" for s, k in zip(SERIALS, y, strict=True)],
        ),
    ],
)
def test_derived_features_of_a_column_are_found(title, make_column, make_table):
    table = make_table()
    first = find_shortcuts(table.assign(p=make_column(table.label.to_numpy())))[0]
    assert first.columns == ["p"]
    assert first.title == title
    assert first.nearly_solves


def test_periodic_labels_are_a_row_order_finding(make_table):
    first = find_shortcuts(make_table(300).assign(label=[0, 0, 1] * 100))[0]
    assert (first.kind, first.score) == ("row_order", 1)
    assert "where the position in each 3 rows is 3: 100% of 100 rows" in " ".join(first.rule)


def test_a_leak_of_one_class_among_many_is_listed(make_table):
    table = make_table(600, [0.1] * 10).drop(columns="signal")
    (finding,) = find_shortcuts(
        table.assign(refund=np.where(table.label == 7, table.noise, np.nan))
    )
    assert (finding.kind, finding.class_scores["7"]) == ("missingness", 1)
    assert finding.score < 0.7


def test_a_leak_is_not_repeated_in_pairs(make_table, audit_benchmark, rng):
    table = make_table(3000)
    table["leak"] = audit_benchmark.add_label_noise(table.label.to_numpy(), rng)
    assert [finding.columns for finding in find_shortcuts(table)] == [["leak"], ["signal"]]


def test_shuffled_labels_get_no_finding(make_table, audit_benchmark, rng):
    n_flagged = 0
    for n_rows, priors in [(30, "even"), (300, "95:5"), (120, "several")] * 7:
        table = make_table(n_rows, CLASS_PRIORS[priors])
        for make_shortcut in (
            audit_benchmark.plant_text_identifier,
            audit_benchmark.plant_date_pair,
            audit_benchmark.plant_category,
        ):
            table[make_shortcut.__name__] = make_shortcut(table.label.to_numpy(), rng)[-1]
        table["label"] = rng.permutation(table.label)
        n_flagged += bool(find_shortcuts(table, min_score=0))
    assert n_flagged <= 1


def test_wide_table_reports_untried_pairs(rng):
    table = pd.DataFrame(rng.normal(size=(300, 100))).add_prefix("c")
    table["label"] = table.c3 * table.c90 > 0
    assert find_shortcuts(table)[0].columns == ["c3", "c90"]

    report = audit(
        table.assign(label=table.c50 * table.c51 > 0), "label", nets=False, max_pairs=300
    )
    assert report.shortcuts[0].columns == ["c50", "c51"]
    assert (report.pairs_tried, report.pairs_untried) == (300, 4650)
    assert "untried: 4,650" in str(report)


def test_rule_description_uses_original_names_and_values():
    table = pd.DataFrame(
        {"dose": [1.5, 20, 300, None] * 25, "label": ["ok", "ill", "ok", "ok"] * 25}
    )
    (finding,) = find_shortcuts(table.sample(frac=1, random_state=0).assign(x=np.sin(range(100))))
    assert "where dose is 20: 100% of 25 rows are labelled ill (25% overall)" in finding.rule
    assert "where dose is missing: 100% of 25 rows are labelled ok (75% overall)" in finding.rule


def test_degenerate_columns_do_not_hide_the_signal(make_table, rng):
    table = make_table(200).assign(
        empty=np.nan,
        constant="same",
        huge=rng.choice([-1.7e308, 1.7e308], 200) * rng.random(200),
        tiny=5e-324 * rng.integers(50, size=200),
        zeros=np.where(rng.random(200) < 0.8, 0, rng.random(200)),
        signs=["".join(rng.choice(list("!#*+"), 6)) for _ in range(200)],
        digits=[f"x{n}{'9' * 400}" for n in range(200)],
        early=np.where(np.arange(200) < 100, rng.random(200), np.nan),
        late=np.where(np.arange(200) < 100, np.nan, rng.random(200)),
    )
    table.loc[0, "label"] = 2
    assert find_shortcuts(table)[0].columns == ["signal"]


@pytest.mark.parametrize("labels", [["a"] * 20, ["a"] * 16 + ["b"] * 4])
def test_too_few_rows_to_hold_out_are_rejected(labels):
    features = pd.DataFrame({"x": np.arange(20.0)})
    assert find_best_single_column(features, labels) is None
    with pytest.raises(TableError, match="two classes with at least 5 rows"):
        audit(features.assign(label=labels), "label")


@pytest.mark.parametrize("options", [{"top": 0}, {"min_score": 70}, {"max_pairs": -1}])
def test_out_of_range_option_is_named_with_its_value(options, make_table):
    ((name, value),) = options.items()
    with pytest.raises(PleatnetError, match=f"`{name}` must be .*, got {value}"):
        find_shortcuts(make_table(), **options)


def test_small_table_gets_a_low_power_note(make_table):
    assert "too few rows" in str(audit(make_table(30), "label", nets=False))
    assert "too few rows" not in str(audit(make_table(300), "label", nets=False))


def test_best_single_column_reweights_its_sample_to_the_class_priors(rng):
    y = rng.random(100_000) < 0.02
    flag = np.where(rng.random(len(y)) < 0.1, ~y, y)
    best = find_best_single_column(pd.DataFrame({"noise": rng.random(len(y)), "flag": flag}), y)
    assert best.columns == ["flag"]
    assert best.score == pytest.approx(0.9, abs=0.01)
    # Most flagged rows are false positives, so the most probable class is always False.
    assert best.accuracy == pytest.approx(1 - y.mean())
    assert not best.nearly_solves


def test_best_single_column_parses_dates_that_are_ambiguous_in_its_sample():
    days = pd.Series(np.tile(["01/02/2020", "03/02/2020"], 200_000))
    labels = days == "03/02/2020"
    days[7] = "25/02/2020"
    assert find_best_single_column(
        days.to_frame("day").assign(x=np.sin(days.index)), labels
    ).nearly_solves


def test_best_single_column_of_constants_is_none():
    assert find_best_single_column(pd.DataFrame({"x": [1] * 20}), [0, 1] * 10) is None


@pytest.mark.parametrize(
    ("name", "target", "leak"),
    [("titanic_seaborn.csv", "survived", "alive"), ("bank-additional.csv", "y", "duration")],
)
def test_known_leaks_rank_first(name, target, leak, public_data):
    assert audit(public_data / "raw" / name, target, nets=False).shortcuts[0].columns == [leak]

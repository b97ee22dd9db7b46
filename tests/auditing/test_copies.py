"""Rows with equal inputs are never split between training and test, and count once."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from pleatnet import PleatClassifier, TableEncoder, audit
from pleatnet.auditing import find_best_single_column
from pleatnet.classifier.holdout import TooFewPointsError, evaluate_holdout, split_rows

NOISE_GENERATORS = {
    "measurements": lambda rng: rng.normal(size=(120, 2)).round(3),
    "one measurement": lambda rng: rng.normal(size=(120, 1)),
    "integers": lambda rng: rng.integers(1000, size=(120, 2)),
    "categories": lambda rng: rng.choice(list("abcd"), (120, 8)),
    "a few discrete columns": lambda rng: rng.integers(6, size=(120, 3)),
}
COPY_STRATEGIES = {
    "thrice": lambda table, rng: table.loc[table.index.repeat(3)],
    "appended": lambda table, rng: pd.concat([table] * 20),
    "resampled": lambda table, rng: table.sample(900, replace=True, random_state=rng),
    "one class": lambda table, rng: table.loc[table.index.repeat(1 + 6 * table.label)],
    "one class appended": lambda table, rng: pd.concat(
        [table, table[table.label == 1].sample(600, replace=True, random_state=rng)]
    ).assign(id=range(720)),
    "uneven": lambda table, rng: table.loc[table.index.repeat(rng.geometric(0.1, len(table)))],
    "renumbered": lambda table, rng: table.sample(900, replace=True, random_state=rng).assign(
        id=range(900)
    ),
}


def make_noise_table(name, rng):
    table = pd.DataFrame(NOISE_GENERATORS[name](rng)).add_prefix("c")
    return table.assign(label=rng.integers(2, size=len(table)))


def run_holdout(table, weights=None, **options):
    features, labels = table.drop(columns="label"), table.label.to_numpy()
    partition = split_rows(features, labels, 0.4, **options)
    encoder = TableEncoder().fit(features)
    clf = PleatClassifier(effort=0)
    return partition, evaluate_holdout(clf, encoder, features, labels, partition, weights=weights)


@pytest.mark.parametrize("strategy", COPY_STRATEGIES)
@pytest.mark.parametrize("name", NOISE_GENERATORS)
def test_duplicated_noise_has_no_finding(name, strategy, rng):
    table = COPY_STRATEGIES[strategy](make_noise_table(name, rng), rng)
    shuffled = table.sample(frac=1, random_state=rng).assign(id=range(len(table)))
    for rows in (table, shuffled):
        report = audit(rows, "label", nets=False, max_pairs=3, min_score=0)
        assert report.shortcuts == []
    assert report.copies == table.filter(like="c").duplicated().sum()
    assert find_best_single_column(table.drop(columns="label"), table.label).score < 0.7


@pytest.mark.parametrize(
    "add_rounding_error", [lambda x: x * 0.1 * 10, lambda x: x.astype(np.float32)]
)
def test_copies_may_differ_by_rounding(add_rounding_error, rng):
    X = rng.normal(size=(100, 3))
    X[::7, 0] = np.nan
    y = np.tile(rng.integers(2, size=100), 2)
    assert audit(np.vstack([X, add_rounding_error(X)]), y, nets=False).copies == 100


@pytest.mark.parametrize("weighted", [False, True])
def test_oversampled_noise_is_held_out_at_chance(weighted, rng):
    table = pd.DataFrame(rng.integers(8, size=(1000, 4))).add_prefix("c")
    table["label"] = np.arange(1000) < 100
    table = pd.concat([table, table[:100].sample(800, replace=True, random_state=rng)])
    result = run_holdout(table, rng.uniform(1, 3, 1800) if weighted else None)[1]
    assert result.accuracy < 0.62
    assert result.against_baseline != "better"
    assert result.interval[1] - result.interval[0] > 0.12  # As for 40 rare rows, not 360.


@pytest.mark.parametrize("options", [{}, {"last": True}, {"groups": pd.Series(range(240))}])
def test_no_held_out_row_has_a_copy_in_training(options, rng):
    table = pd.concat([make_noise_table("measurements", rng)] * 2).sample(frac=1, random_state=rng)
    partition, result = run_holdout(table, **options)
    inputs = (table.c0 + 1j * table.c1).to_numpy()
    assert set(inputs[partition.test_rows]).isdisjoint(inputs[partition.training_rows])
    assert result.copies == 120
    assert result.accuracy < 0.8


def test_holdout_of_only_copies_is_rejected(rng):
    with pytest.raises(TooFewPointsError, match="copies of training rows"):
        run_holdout(pd.concat([make_noise_table("measurements", rng)] * 3), last=True)


def sample_discrete_table(n_levels, rng, probabilities=None):
    return pd.DataFrame(rng.choice(n_levels, (600, 3), p=probabilities), columns=list("abc"))


DISCRETE_TABLES = {
    "flags": lambda rng: sample_discrete_table(2, rng),
    "rare flags": lambda rng: sample_discrete_table(2, rng, [0.9, 0.1]),
    "three levels": lambda rng: sample_discrete_table(3, rng),
    "five levels": lambda rng: sample_discrete_table(5, rng),
    "one-hot": lambda rng: pd.get_dummies(
        sample_discrete_table(2, rng).assign(c=rng.choice(list("wxyz"), 600))
    ),
}


@pytest.mark.parametrize("name", DISCRETE_TABLES)
def test_a_real_rule_among_discrete_columns_is_found(name, rng):
    table = DISCRETE_TABLES[name](rng).sample(frac=1, random_state=rng)
    table["label"] = (table.a + table.b) % 2
    report = audit(table, "label", nets=False)
    assert (report.shortcuts[0].columns, report.shortcuts[0].score > 0.8) == (["a", "b"], True)
    assert bool(report.too_few) == (name != "five levels")


@pytest.mark.parametrize("levels", [2, 6])
def test_too_few_distinct_rows_are_described(levels, rng):
    table = pd.DataFrame([*product(range(levels), repeat=2)] * 25, columns=list("ab"))
    table["label"] = (table.a + table.b) % 2
    report = audit(table.sample(frac=1, random_state=rng), "label")
    assert f"only {levels**2} distinct rows" in str(report)
    assert "determine the label: it follows from 'a' and 'b'" in str(report)
    table.loc[: levels**2 - 1, "label"] ^= 1
    with pytest.raises(TooFewPointsError, match=r"do not determine.* 96\.0%"):
        split_rows(table[["a", "b"]], table.label.to_numpy(), 0.2)


@pytest.mark.parametrize("levels", [(2, 2), (2, 2, 2), (2, 2, 3, 2), (3, 3), (6, 6)])
@pytest.mark.parametrize("rule", [lambda a, b: (a + b) % 2, lambda a, b: (a > 0) & (b > 0)])
def test_a_truth_table_is_a_finding(levels, rule, rng):
    table = pd.DataFrame([*product(*map(range, levels))] * 25).add_prefix("c")
    table = table.assign(label=rule(table.c0, table.c1)).sample(frac=1, random_state=rng)
    first = audit(table, "label", nets=False).shortcuts[0]
    assert (first.columns, first.nearly_solves) == (["c0", "c1"], True)


def test_every_flag_that_determines_the_label_is_listed(rng):
    table = sample_discrete_table(3, rng).assign(a=rng.integers(2, size=600))
    report = audit(table.assign(d=1 - table.a), table.a.to_numpy(), nets=False)
    assert [finding.columns for finding in report.shortcuts] == [["a"], ["d"]]


def test_a_truth_table_claims_no_held_out_score(rng):
    table = sample_discrete_table(2, rng)
    report = audit(table, (table.a ^ table.b) ^ (rng.random(600) < 0.03))
    assert [(f.columns, f.held_out) for f in report.shortcuts] == [(["a", "b"], False)]
    assert "held-out ROC" not in str(report)


@pytest.mark.parametrize(
    "make_inputs",
    [
        lambda rng: rng.integers(2, size=(6, 8)),
        lambda rng: rng.integers(1000, size=(10, 1)),
        lambda rng: rng.normal(size=(10, 2)),
        lambda rng: [*product(range(6), repeat=2)],
    ],
)
def test_a_few_noise_rows_are_not_a_truth_table(make_inputs, rng):
    table = pd.DataFrame(make_inputs(rng)).add_prefix("c")
    table = pd.concat([table.assign(label=rng.permutation(len(table)) % 2)] * 20)
    assert audit(table.sample(frac=1, random_state=rng), "label", nets=False).shortcuts == []


def test_ten_copied_rows_of_three_flags_are_not_a_truth_table(rng):
    """Tables with every combination are skipped, because they are truth tables."""
    for _ in range(40):
        table = pd.DataFrame(rng.integers(2, size=(10, 3)), columns=list("abc"))
        table = table.assign(label=rng.permutation(10) % 2).drop_duplicates(list("abc"))
        if len(table) < table[list("abc")].nunique().prod() and table.label.nunique() == 2:
            table = pd.concat([table] * 20).sample(frac=1, random_state=rng)
            assert audit(table, "label", nets=False).shortcuts == []


@pytest.mark.parametrize("sentinel", [-999, 50, np.nan])
def test_a_sentinel_is_found_beside_one_category(sentinel, rng):
    y = rng.integers(2, size=400)
    table = pd.DataFrame({"x": np.where(y, sentinel, rng.normal(50, 10, 400))})
    table["colour"] = rng.choice(list("rgb"), 400)
    assert audit(table, y, nets=False).shortcuts[0].columns == ["x"]


@pytest.mark.parametrize(
    ("name", "make_identifier"), [("id", int), ("n", int), ("ref", "r{}".format)]
)
def test_copies_may_be_appended_numbered_and_shuffled(name, make_identifier, rng):
    table = COPY_STRATEGIES["one class appended"](make_noise_table("measurements", rng), rng)
    table[name] = table.pop("id").map(make_identifier).to_numpy()
    table = table.sample(frac=1, random_state=rng)
    report = audit(table, "label", nets=False)
    assert (report.shortcuts, report.copies) == ([], 600)


@pytest.mark.parametrize("max_rows", [None, 400])
def test_identifiers_of_appended_copies_do_not_inflate_holdout_accuracy(max_rows, rng):
    table = pd.DataFrame(rng.normal(size=(600, 2))).assign(label=rng.random(600) < 0.15)
    table = pd.concat([table, table[table.label].sample(450, replace=True, random_state=rng)])
    table = table.rename(columns=str).assign(n=range(1050)).sample(frac=1, random_state=rng)
    assert run_holdout(table, max_rows=max_rows)[1].accuracy < 0.65


def test_identifiers_of_appended_copies_do_not_score_in_a_large_table(rng):
    table = pd.DataFrame({"x": rng.normal(size=25_000), "label": rng.random(25_000) < 0.02})
    table = pd.concat([table, table[table.label].sample(25_000, replace=True, random_state=rng)])
    table = table.assign(id=range(50_000))
    assert find_best_single_column(table[["x", "id"]], table.label).score < 0.6


def test_holdout_without_test_rows_of_a_copied_class_is_rejected(rng):
    table = COPY_STRATEGIES["one class appended"](make_noise_table("measurements", rng), rng)
    with pytest.raises(TooFewPointsError, match="copies of training rows"):
        run_holdout(table.drop(columns="id"), groups=pd.Series(rng.integers(20, size=720)))


def test_a_rank_beside_a_few_flags_is_an_input(rng):
    table = sample_discrete_table(2, rng).assign(rank=rng.permutation(600))
    report = audit(table, table["rank"] + rng.normal(0, 150, 600) > 300, nets=False)
    assert (report.shortcuts[0].columns, report.copies) == (["rank"], 0)


def test_an_identifier_leaks_beside_a_few_flags(rng):
    table = sample_discrete_table(2, rng).assign(label=rng.integers(2, size=600))
    table["case_id"] = [f"{'AB'[y]}{n}" for n, y in enumerate(table.label)]
    assert [finding.columns for finding in audit(table, "label").shortcuts] == [["case_id"]]


def test_duplicating_rows_preserves_a_real_finding(make_table):
    table = make_table(200)
    original = audit(table, "label", nets=False).shortcuts[0]
    duplicated = audit(table.loc[table.index.repeat(5)], "label", nets=False).shortcuts[0]
    assert "distinct rows are labelled" in duplicated.rule[0]
    assert (duplicated.columns, duplicated.score) == (
        ["signal"],
        pytest.approx(original.score, abs=0.04),
    )

"""How often the audit ranks a planted shortcut first, beside ppscore.

Run as `python -m benchmarks.audit DATA_DIRECTORY`, which holds `tables/` and `raw/`.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from pleatnet import audit

RESULTS = Path(__file__).parent / "results"
ROWS = 1000
NOISE = 0.02
KNOWN_LEAKS = [
    ("titanic_seaborn.csv", ",", "survived", "alive"),
    ("bank-additional.csv", ";", "y", "duration"),
]

# Each `plant_` function turns class indices into one or two columns that leak them.


def plant_monotone(y, rng):
    return [(40 * (y + rng.random(len(y)))).round(3)]


def plant_non_monotone(y, rng):
    band = y + (y.max() + 1) * rng.integers(3, size=len(y))
    return plant_monotone(band, rng)


def plant_category(y, rng):
    names = rng.permutation(4 * (y.max() + 1))
    return [[f"site {name}" for name in names[4 * y + rng.integers(4, size=len(y))]]]


def plant_numeric_identifier(y, rng):
    return [1 + np.argsort(np.argsort(y + rng.random(len(y))))]


def plant_text_identifier(y, rng):
    style = rng.choice(["{letter}-{serial:05}", "case{batch}", "img_{serial}_{letter}.png"])
    fields = zip(y, rng.permutation(len(y)), *plant_numeric_identifier(y, rng), strict=True)
    return [[style.format(letter=chr(65 + k), serial=s, batch=b) for k, s, b in fields]]


def plant_missingness(y, rng):
    return [np.where(y == rng.integers(2), np.nan, rng.normal(50, 10, len(y)).round(2))]


def plant_difference(y, rng):
    start = rng.uniform(0, 5000, len(y)).round(3)
    return [start, start + plant_monotone(y, rng)[0]]


def plant_ratio(y, rng):
    income = rng.lognormal(8, 1.5, len(y)).round(2)
    return [income, (income * (1 + plant_monotone(y, rng)[0] / 400)).round(2)]


def plant_total(y, rng):
    start, end = plant_difference(y, rng)
    return [start, 5000 - end]


def plant_equality(y, rng):
    sent = rng.integers(40, size=len(y))
    received = (sent + y * rng.integers(1, 40, len(y))) % 40
    style = rng.choice(["town {}", "{}"])
    return [[style.format(code) for code in codes] for codes in (sent, received)]


def plant_xor_of_flags(y, rng):
    flag = rng.integers(y.max() + 1, size=len(y))
    return [flag, (flag + y) % (y.max() + 1)]


def plant_xor_of_thresholds(y, rng):
    return [
        rng.uniform(5, 50) + (2 * flag - 1) * rng.random(len(y))
        for flag in plant_xor_of_flags(y, rng)
    ]


def plant_date_pair(y, rng):
    admitted = np.datetime64("2019-01-01") + rng.integers(1500, size=len(y))
    return [admitted.astype(str), (admitted + 7 * y + rng.integers(7, size=len(y))).astype(str)]


def plant_row_order(y, rng):
    return []


PLANTS = [
    *(
        plant_monotone,
        plant_non_monotone,
        plant_category,
        plant_numeric_identifier,
        plant_text_identifier,
        plant_missingness,
        plant_row_order,
    ),
    *(
        plant_difference,
        plant_ratio,
        plant_total,
        plant_equality,
        plant_xor_of_flags,
        plant_xor_of_thresholds,
        plant_date_pair,
    ),
]
TWO_VALUED = {plant_missingness, plant_equality, plant_xor_of_thresholds}


def add_shortcut(table, plant_shortcut, y, rng):
    """Return the table with a shortcut to `y` at random column indices, and its columns."""
    if plant_shortcut is plant_row_order:
        return table.iloc[np.argsort(y, kind="stable")].reset_index(drop=True), set()
    table, columns = table.copy(), dict(zip(["p", "q"], plant_shortcut(y, rng), strict=False))
    for name, values in columns.items():
        table.insert(rng.integers(table.shape[1]), name, values)
    return table, set(columns)


def add_label_noise(y, rng):
    """Move the fraction `NOISE` of the rows to another class."""
    noisy, rows = y.copy(), rng.choice(len(y), round(NOISE * len(y)), replace=False)
    noisy[rows] = (y[rows] + rng.integers(1, y.max() + 1, len(rows))) % (y.max() + 1)
    return noisy


def subsample_imbalanced(table, rng):
    """Subsample a two-class table to 95:5, or return None if that leaves under ten rare rows."""
    common, rare = (table[table.label == label] for label in table.label.value_counts().index)
    count = min(len(rare), len(common) // 19, ROWS // 20)
    parts = [rare.sample(count, random_state=rng), common.sample(19 * count, random_state=rng)]
    return pd.concat(parts) if count >= 10 else None


def generate_conditions(source, rng):
    """Yield (name, table, the class numbers that the shortcut follows)."""
    is_multiclass = source.label.nunique() > 2
    base_tables = (
        {"several classes": source}
        if is_multiclass
        else {"as is": source, "95:5": subsample_imbalanced(source, rng)}
    )
    for name, base_table in base_tables.items():
        if base_table is None:
            continue
        base_table = base_table.sample(min(len(base_table), ROWS), random_state=rng).reset_index(
            drop=True
        )
        y, classes = pd.factorize(base_table.label)
        yield name, base_table, y
        yield f"{name}, noisy shortcut", base_table, add_label_noise(y, rng)
        if name == "95:5":
            yield (
                f"{name}, noisy labels",
                base_table.assign(label=classes[add_label_noise(y, rng)]),
                y,
            )


def compute_ppscores(table, columns, target="label"):
    """ppscore's score of each column. It gets text labels, or it would run a regression."""
    import ppscore

    table = table.assign(**{target: "class " + table[target].astype(str)})
    with warnings.catch_warnings(action="ignore"):
        return {column: ppscore.score(table, column, target)["ppscore"] for column in columns}


def run_planted_trials(source, rng):
    for condition, base_table, y in generate_conditions(source, rng):
        best_original_score = max(
            compute_ppscores(base_table, base_table.columns.drop("label")).values()
        )
        for plant_shortcut in PLANTS:
            if y.max() > 1 and plant_shortcut in TWO_VALUED:
                continue
            table, columns = add_shortcut(base_table, plant_shortcut, y, rng)
            shortcuts = [
                set(f.columns) for f in audit(table, "label", nets=False, top=100).shortcuts
            ]
            yield {
                "condition": condition,
                "kind": plant_shortcut.__name__.removeprefix("plant_"),
                "rarest_class_rows": base_table.label.value_counts().min(),
                "pleatnet_first": shortcuts[:1] == [columns],
                "pleatnet_listed": columns in shortcuts,
                # Either column of a pair counts, and so does a tie.
                "ppscore_first": any(
                    s > 0 and s >= best_original_score
                    for s in compute_ppscores(table, columns).values()
                ),
            }


def run_shuffled_trials(source, rng):
    """Shuffled labels beside every kind of column, each unrelated to them."""
    for condition, table, y in generate_conditions(source, rng):
        for plant_shortcut in (
            plant_text_identifier,
            plant_numeric_identifier,
            plant_category,
            plant_missingness,
            plant_date_pair,
        ):
            table, columns = add_shortcut(table, plant_shortcut, y, rng)
            kind = plant_shortcut.__name__.removeprefix("plant_")
            table = table.rename(columns={name: f"{kind}_{name}" for name in columns})
        table["label"] = rng.permutation(table.label)
        yield {
            "condition": condition,
            "pleatnet_any": bool(audit(table, "label", nets=False, min_score=0).shortcuts),
            "ppscore_best": round(
                max(compute_ppscores(table, table.columns.drop("label")).values()), 4
            ),
        }


def rank_known_leaks(directory):
    for name, separator, target, leak in KNOWN_LEAKS:
        shortcuts = audit(directory / name, target, nets=False, top=100).shortcuts
        table = pd.read_csv(directory / name, sep=separator)
        peer_scores = compute_ppscores(table, table.columns.drop(target), target)
        yield {
            "table": name,
            "leak": leak,
            "pleatnet_rank": 1
            + [f.columns for f in shortcuts if len(f.columns) == 1].index([leak]),
            "ppscore_rank": 1 + sum(score > peer_scores[leak] for score in peer_scores.values()),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    planted, shuffled = [], []
    for path in sorted((options.data / "tables").glob("*.csv*")):
        source, name = pd.read_csv(path), path.name.split(".")[0]
        for seed in range(options.seed, options.seed + options.repeats):
            rng, key = np.random.default_rng([seed, *name.encode()]), {"table": name, "seed": seed}
            planted += [key | trial for trial in run_planted_trials(source, rng)]
            shuffled += [key | trial for trial in run_shuffled_trials(source, rng)]
        print(name, "done", flush=True)

    planted, shuffled = pd.DataFrame(planted), pd.DataFrame(shuffled)
    known = pd.DataFrame(rank_known_leaks(options.data / "raw"))
    RESULTS.mkdir(exist_ok=True)
    for name, frame in {"planted": planted, "shuffled": shuffled, "known": known}.items():
        frame.to_csv(RESULTS / f"audit_{name}.csv", index=False)

    planted["rarest class"] = np.where(
        planted.rarest_class_rows < 25, "under 25 rows", "25 or more"
    )
    for by in ("kind", "condition", "table", "rarest class"):
        groups = planted.groupby(by, sort=False)
        rates = groups[["pleatnet_first", "pleatnet_listed", "ppscore_first"]].mean()
        print((100 * rates).round(1).assign(trials=groups.size()).to_string(), end="\n\n")
    print(
        f"Shuffled labels, {len(shuffled)} tables: pleatnet finds something in "
        f"{shuffled.pleatnet_any.sum()}; ppscore's best column is above 0.1 in "
        f"{(shuffled.ppscore_best > 0.1).sum()}.\n\n{known.to_string(index=False)}"
    )


if __name__ == "__main__":
    main()

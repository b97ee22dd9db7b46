"""Reading tables: which parser gets most files right, and how long reading and predicting take.

python -m benchmarks.tables parsers RAW_DIRECTORY
python -m benchmarks.tables times
"""

import argparse
import compileall
import csv
import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import pleatnet
from benchmarks.common import measure_time, write_results
from pleatnet.tables import TableEncoder, labelled, read_table

# The encoding, rows and columns of each public file of delimited text.
PUBLIC = {
    "algerian_forest_fires.csv": ("utf-8", 244, 14),
    "bank-additional.csv": ("utf-8", 4119, 21),
    "diagnosis.data": ("utf-16", 120, 8),
    "horse-colic.data": ("utf-8", 300, 28),
    "occupancy_datatest.txt": ("utf-8", 2665, 8),
    "penguins_raw.csv": ("utf-8", 344, 17),
    "titanic_names.csv": ("utf-8", 891, 11),
    "titanic_seaborn.csv": ("utf-8", 891, 15),
}
NAMES = ["mass", "place", "verdict"]
ROWS = [[f"{n}.5", ["Ash, North", "Elm"][n % 2], ["pass", "fail"][n % 3 > 0]] for n in range(12)]


def format_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def replace_cells(**cells):
    return [[row[0], cells.get(f"row{n}", row[1]), row[2]] for n, row in enumerate(ROWS)]


def generate_file_variants():
    """Yield (name, text, rows) for the usual ways of saving a table, and some awkward ones."""
    table, clean = [NAMES, *ROWS], format_csv([NAMES, *ROWS])
    quoted = format_csv(table, quoting=csv.QUOTE_ALL, delimiter="|")
    same = {
        "commas": clean,
        "semicolons": format_csv(table, delimiter=";"),
        "tabs": format_csv(table, delimiter="\t"),
        "bars and quotes": quoted,
        "single quotes": format_csv(table, quotechar="'"),
        "CRLF": format_csv(table, lineterminator="\r\n"),
        "CR": format_csv(table, lineterminator="\r"),
        "mixed line ends": clean.replace("pass\n", "pass\r\n"),
        "byte-order mark": "\ufeff" + clean,
        "blank lines": clean.replace("\n", "\n\n"),
        "trailing separators": clean.replace("\n", ",\n"),
        "no header": format_csv(ROWS),
        "title": "Survey of 2024\n\n" + clean,
        "comments": "# made today\n# by hand\n" + clean,
        "footnote": clean + "\nSource: our own\n",
        "space before quotes": quoted.replace("|", ", "),
        "spaces before quotes": quoted.replace("|", ",   "),
        "aligned with spaces": quoted.replace("|", "   "),
    }
    yield from ((name, text, ROWS) for name, text in same.items())
    for name, cell in {"blank line in a cell": "a\n\nb", "MySQL gap": "\\N"}.items():
        yield name, format_csv([NAMES, *replace_cells(row3=cell)]), replace_cells(row3=cell)
    stray = replace_cells(row2='"special order', row9='pipe 12"')
    yield "stray quotes", "".join("\t".join(row) + "\n" for row in [NAMES, *stray]), stray
    words = [[f"tool{n}", row[2]] for n, row in enumerate(ROWS)]
    yield "words without a header", format_csv(words, delimiter="\t"), words
    yield "a short row", clean.replace("Elm,fail", "Elm", 1), None


def read_with_duckdb(path):
    import duckdb

    return duckdb.read_csv(str(path), all_varchar=True).df()


def read_with_arrow(path):
    import clevercsv

    sample = path.read_text(encoding="utf-8-sig")[:30_000]
    dialect = clevercsv.Detector().detect(sample, list(",;\t| "))
    first = next(csv.reader(io.StringIO(sample), dialect.to_csv_dialect()))
    names = [str(n) for n in range(len(first))]
    parse = pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True)
    parse.quote_char, parse.escape_char = dialect.quotechar or '"', dialect.escapechar or False
    cells = pyarrow.csv.read_csv(
        path,
        read_options=pyarrow.csv.ReadOptions(column_names=names),
        parse_options=parse,
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return cells.to_pandas().iloc[int(clevercsv.Detector().has_header(sample)) :]


def classify_outcome(reader, path, is_right):
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        try:
            frame = reader(path)
        except Exception:
            return "stops"
    return (
        "right"
        if is_right(frame)
        else "wrong, and warns"
        if caught_warnings
        else "wrong in silence"
    )


def compare_parsers(directory, scratch):
    def has_cells(rows):
        return lambda frame: frame.map(lambda cell: str(cell).strip()).to_numpy().tolist() == rows

    def has_shape(shape):
        return lambda frame: frame.shape == shape

    cases = [(name, text, has_cells(rows)) for name, text, rows in generate_file_variants()]
    for name, (encoding, *shape) in PUBLIC.items():
        cases.append(
            (name, (directory / name).read_bytes().decode(encoding), has_shape(tuple(shape)))
        )
    readers = {
        "DuckDB": read_with_duckdb,
        "Arrow": read_with_arrow,
        "pleatnet": lambda p: read_table(p).frame,
    }
    records = []
    for name, text, is_right in cases:
        (path := scratch / "table.csv").write_bytes(text.encode())
        records.append(
            {"file": name} | {k: classify_outcome(r, path, is_right) for k, r in readers.items()}
        )
    frame = write_results("table_parsers", records).set_index("file")
    print(frame.to_string(), frame.apply(pd.Series.value_counts).fillna(0), sep="\n\n")


def read_and_encode(path):
    rows = labelled(read_table(path, expect=["label"]), "label")
    return TableEncoder().fit_transform(rows.features, rows.labels)


def run_python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def generate_clean_frames():
    """Yield (name, frame, how Arrow is to quote it), each of about six million cells."""
    rng, n_rows = np.random.default_rng(0), 300_000
    values = rng.normal(size=(n_rows, 20)).round(5)
    numbers = pd.DataFrame(values).add_prefix("x")
    text = pd.DataFrame(rng.choice([f"kind {n}" for n in range(4)], (n_rows, 8))).add_prefix("k")
    mixed = numbers.iloc[:, :12].join(text)
    yield "numbers", numbers, "none"
    yield "mixed", mixed, "none"
    yield "quoted", mixed, "needed"
    yield "wide", pd.DataFrame(values.reshape(-1, 1000)).add_prefix("x"), "none"


def compare_times(scratch):
    records, path = [], scratch / "table.csv"
    readers = {
        "Arrow": read_arrow_cells,
        "DuckDB": read_duckdb_cells,
        "read_table": read_table,
        "read and encode": read_and_encode,
    }
    for name, frame, quoting in generate_clean_frames():
        frame = frame.assign(label=np.random.default_rng(1).choice(["yes", "no"], len(frame)))
        options = pyarrow.csv.WriteOptions(quoting_style=quoting, quoting_header="none")
        pyarrow.csv.write_csv(pa.table(frame), path, options)
        peer_seconds = measure_time(pd.read_csv, path, repeats=2)[0]
        for work, reader in readers.items():
            ratio = measure_time(reader, path, repeats=2)[0] / peer_seconds
            records.append({"work": f"{name}, {work}", "ratio": ratio})
    frame.iloc[:100, -21:].to_csv(path, index=False)
    model = scratch / "model.json"
    run_python("-m", "pleatnet", "fit", path, "--target", "label", "--effort", 0, "-o", model)
    compileall.compile_dir(Path(pleatnet.__file__).parent, quiet=1)  # As installing does.
    peer_seconds = measure_time(run_python, "-c", "import sklearn, pandas", repeats=3)[0]
    seconds = measure_time(run_python, "-m", "pleatnet", "predict", model, path, repeats=3)[0]
    records.append({"work": "predict", "ratio": seconds / peer_seconds})
    print(write_results("table_times", records).round(2).to_string(index=False))


def read_duckdb_cells(path):
    import duckdb

    return duckdb.read_csv(str(path), all_varchar=True).to_arrow_table()


def read_arrow_cells(path):
    types = dict.fromkeys(pyarrow.csv.open_csv(path).schema.names, pa.large_string())
    return pyarrow.csv.read_csv(
        path, convert_options=pyarrow.csv.ConvertOptions(column_types=types)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["parsers", "times"])
    parser.add_argument("directory", type=Path, nargs="?", help="the public files, for parsers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "parsers":
            compare_parsers(arguments.directory, Path(scratch))
        else:
            compare_times(Path(scratch))

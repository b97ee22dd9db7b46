"""The seconds of each operation on a lookup table, in Python and at the command line.

Run as `python -m benchmarks.lookup.speed [--cells N ...] [--only WORK ...]`; with neither, it
writes results/lookup_speed.csv. A reader's baseline only parses the same file, with numpy, pandas
or json. The work "growth" is the CPU time of `compress` at effort 0 on 10^5 and 10^6 cells of one
rule. No setting of the search was chosen on these generated tables.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import pleatnet
from benchmarks.common import measure_time, write_results
from benchmarks.features import run_command
from benchmarks.lookup import table_files
from benchmarks.lookup.generated_tables import (
    make_noisy_map,
    make_permissive_controller,
    make_policy,
)
from pleatnet import LookupTable, read_lookup_table
from pleatnet.lookup.c.header_reader import read_header
from pleatnet.lookup.decoder.tree import parse_tree
from pleatnet.lookup.readers import to_lookup_table

MAX_CELLS_FOR_SLOW_WORK = 200_000  # For training nets, and for workbooks and JSON.
GROWTH_CELLS = (10**5, 10**6)
GROWTH_TABLES = {
    "policy": make_policy,
    "permissive controller": make_permissive_controller,
    "noisy map": make_noisy_map,
}


class Workload(NamedTuple):
    name: str
    cell_count: int
    call: Callable
    command: str | None = None
    baseline: Callable | None = None


def load_archive(path):
    return dict(np.load(path))


def load_json(path):
    return json.loads(Path(path).read_text())


def parse_scots_matrix(path):
    return np.fromstring(Path(path).read_text().rpartition("#BEGIN:")[2][:-5], int, sep=" ")


def parse_prism_files(path):
    states = pd.read_csv(Path(path).with_suffix(".sta"), skiprows=1, header=None, sep=":")
    return pd.read_csv(path, header=None, sep="="), states


def generate_reader_workloads(grid, slow_grid):
    """Yield a workload for each reader, having written the file that it reads."""

    def describe_reader(name, path, baseline, cell_count=grid.size, **options):
        call = partial(read_lookup_table, path, **options)
        return Workload(f"read, {name}", cell_count, call, baseline=partial(baseline, path))

    np.save("t.npy", grid)
    yield describe_reader("npy", "t.npy", np.load)
    np.savez_compressed("t.npz", grid)
    yield describe_reader("npz", "t.npz", load_archive)
    arrays = table_files.build_allowed_arrays(grid)
    yield Workload("read, from_allowed", grid.size, partial(LookupTable.from_allowed, **arrays))

    frame = table_files.build_long_frame(grid)
    yield Workload("read, DataFrame", grid.size, partial(to_lookup_table, frame))
    records = frame.assign(action=grid.ravel()).to_records(index=False)
    yield Workload("read, record array", grid.size, partial(to_lookup_table, records))
    frame.to_parquet("t.parquet")
    yield describe_reader("Parquet", "t.parquet", pd.read_parquet)
    frame.to_csv("long.csv", index=False)
    yield describe_reader("long CSV", "long.csv", pd.read_csv)
    two_way_frame = table_files.build_two_way_frame(grid)
    two_way_frame.to_csv("two_way.csv")
    yield describe_reader("two-way CSV", "two_way.csv", pd.read_csv)
    two_way_frame.to_csv("matrix.csv", header=False, index=False)
    yield describe_reader("matrix CSV", "matrix.csv", pd.read_csv, layout="matrix")
    table_files.build_two_way_frame(slow_grid).to_excel("t.xlsx")
    read_excel = partial(pd.read_excel, engine="calamine")
    yield describe_reader("workbook", "t.xlsx", read_excel, slow_grid.size)
    table_files.build_long_frame(slow_grid).to_json("records.json", orient="records")
    yield describe_reader("JSON records", "records.json", load_json, slow_grid.size)

    table_files.write_scots(grid, "t.scs")
    yield describe_reader("SCOTS", "t.scs", parse_scots_matrix)
    table_files.write_dtcontrol(grid, "dtcontrol.csv")
    yield describe_reader("dtControl", "dtcontrol.csv", partial(pd.read_csv, skiprows=2))
    table_files.write_prism(grid, "prism.txt")
    yield describe_reader("PRISM", "prism.txt", parse_prism_files)
    table_files.write_storm(slow_grid, "storm.json")
    yield describe_reader("Storm", "storm.json", load_json, slow_grid.size)


def verify_header(path, table):
    return read_header(path).verify(table)


def call_without_cache(function, *arguments):
    """Call `function` as on a model that was just loaded, whose program has not been parsed."""
    parse_tree.cache_clear()
    return function(*arguments)


def generate_model_workloads(grid, slow_grid):
    """Yield the workloads of `compress` and of its result, having written the files they read."""
    np.save("slow.npy", slow_grid)
    call = partial(pleatnet.compress, slow_grid)
    yield Workload("compress", slow_grid.size, call, "compress slow.npy -o slow.h")
    np.save("t.npy", grid)
    call = partial(pleatnet.compress, grid, effort=0)
    yield Workload("compress, effort 0", grid.size, call, "compress t.npy -o t.h --effort 0")

    model = call()
    pleatnet.save(model, "m.json")
    pleatnet.export(model, "m.h")
    queries = np.random.default_rng(0).permutation(table_files.list_states(grid))
    query_frame = pd.DataFrame(queries, columns=[axis.name for axis in model.axes])
    query_frame.to_csv("many.csv", index=False)
    query_frame[:1].to_csv("one.csv", index=False)
    for name, call_with_arguments, command in [
        ("save", (pleatnet.save, model, "m.json"), None),
        ("load", (pleatnet.load, "m.json"), None),
        ("export, C", (pleatnet.export, model, "m.h"), "export m.json -o m.h"),
        ("verify, model", (model.verify, grid), "verify m.json t.npy"),
        ("verify, header", (verify_header, "m.h", grid), "verify m.h t.npy"),
        ("predict, every cell", (model.predict, queries), "predict m.json many.csv -o p.csv"),
        ("explore", (pleatnet.explore, model, grid), "explore m.json t.npy -o m.html"),
    ]:
        yield Workload(name, grid.size, partial(call_without_cache, *call_with_arguments), command)
    call = partial(model.predict, queries[:1])
    yield Workload("predict, one cell", grid.size, call, "predict m.json one.csv -o p.csv")


def measure_warm_time(call, is_first_use):
    """Return the seconds of `call`, which is repeated if it is short or has loaded kernels."""
    seconds = measure_time(call)[0]
    return measure_time(call)[0] if seconds < 1 or is_first_use else seconds


def measure_workloads(cells, selected_names, is_first_use):
    """Yield a record for each selected workload on a table of about `cells` cells."""
    grids = make_policy(cells), make_policy(min(cells, MAX_CELLS_FOR_SLOW_WORK))
    for generate_workloads in generate_reader_workloads, generate_model_workloads:
        for name, cell_count, call, command, baseline in generate_workloads(*grids):
            if selected_names and name not in selected_names:
                continue
            yield {
                "work": name,
                "cells": cell_count,
                "python": measure_warm_time(call, is_first_use),
                "command": measure_time(run_command, command)[0] if command else np.nan,
                "baseline": measure_warm_time(baseline, is_first_use) if baseline else np.nan,
            }


def measure_growth():
    """Yield the CPU seconds of each table at each size, and their ratio to those at the first."""
    for name, make_table in GROWTH_TABLES.items():
        pleatnet.compress(make_table(5_000), effort=0)  # This loads the kernels.
        cpu_seconds = []
        for cells in GROWTH_CELLS:
            table, start = to_lookup_table(make_table(cells)), time.process_time()
            compressed = pleatnet.compress(table, effort=0)
            cpu_seconds.append(time.process_time() - start)
            yield {
                "work": f"growth, {name}",
                "cells": table.cell_count,
                "cpu": cpu_seconds[-1],
                "cpu_ratio": cpu_seconds[-1] / cpu_seconds[0],
                "flash_bytes": compressed.cost.flash_bytes,
            }


def generate_records(cell_counts, selected_names):
    if selected_names != ["growth"]:
        for cells in cell_counts:
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                yield from measure_workloads(cells, selected_names, cells == cell_counts[0])
    if not selected_names or "growth" in selected_names:
        yield from measure_growth()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[5_000, 1_000_000])
    parser.add_argument("--only", nargs="+", metavar="WORK")
    arguments, records = parser.parse_args(), []
    for record in generate_records(arguments.cells, arguments.only):
        records.append(record)
        print(record, flush=True)
    if len(sys.argv) == 1:
        write_results("lookup_speed", records)


if __name__ == "__main__":
    main()

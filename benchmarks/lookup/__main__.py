"""Lookup tables on a Cortex-M0 and an ATmega328P, beside other exact forms.

Run as `python -m benchmarks.lookup DATA_DIRECTORY [--tables NAME ...] [--methods NAME ...]`. Each
result replaces the stored one for its table and method. `python -m benchmarks.lookup.report` prints
the stored results without measuring anything.
"""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path

import pleatnet
from benchmarks.common import measure_time
from benchmarks.lookup.measurement import measure_sources
from benchmarks.lookup.peers import PEERS
from benchmarks.lookup.peers.c_source import TooLargeError
from benchmarks.lookup.report import FORMULA_PEER_BYTES, print_report
from benchmarks.lookup.results import store_record
from benchmarks.lookup.tables import TABLE_NAMES, load_dataset

COMPRESS_OPTIONS = {
    "pleatnet": {"dont_care": True},
    "pleatnet_exact": {"dont_care": False},
    "pleatnet_2000": {"dont_care": True, "max_instructions": 2000},
    "pleatnet_500": {"dont_care": True, "max_instructions": 500},
}
METHOD_GROUPS = {"peers": list(PEERS), "ours": list(COMPRESS_OPTIONS)}
_WRAPPER = "\nint predict(const int32_t *x) { return model_predict(x); }\n"


def is_applicable(method, name, table):
    """Return False for the exact run of a full table, and for a limited run without a target."""
    if method == "pleatnet_exact":
        return table.entry_count < table.cell_count
    return "max_instructions" not in COMPRESS_OPTIONS.get(method, {}) or name in FORMULA_PEER_BYTES


def measure_peer(method, dataset, build_directory):
    try:
        sources = PEERS[method](dataset)
    except TooLargeError as error:
        return {"skipped": str(error)}
    return measure_sources(sources, dataset, build_directory)


def measure_header(method, dataset, build_directory):
    options = COMPRESS_OPTIONS[method]
    seconds, compressed = measure_time(lambda: pleatnet.compress(dataset.table, **options))
    source = pleatnet.export(compressed, build_directory / "model.h").path.read_text() + _WRAPPER
    form = " ".join(sorted(compressed.program.layout.node_kinds))
    estimates = {f"estimated_{name}": value for name, value in asdict(compressed.cost).items()}
    record = measure_sources({form: source}, dataset, build_directory)
    return record | estimates | {"seconds": round(seconds, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds lookup/")
    parser.add_argument("--tables", nargs="+", choices=TABLE_NAMES, default=TABLE_NAMES)
    choices = [*METHOD_GROUPS, *PEERS, *COMPRESS_OPTIONS]
    parser.add_argument("--methods", nargs="+", choices=choices, default=list(METHOD_GROUPS))
    arguments = parser.parse_args()
    methods = [method for name in arguments.methods for method in METHOD_GROUPS.get(name, [name])]
    for name in arguments.tables:
        dataset = load_dataset(arguments.directory / "lookup", name)
        for method in methods:
            if not is_applicable(method, name, dataset.table):
                continue
            measure = measure_peer if method in PEERS else measure_header
            record = {"table": name, "method": method, "entries": len(dataset.offsets)}
            with tempfile.TemporaryDirectory() as build_directory:
                record |= measure(method, dataset, Path(build_directory))
            store_record(record)
            print(*(f"{key}={value}" for key, value in record.items()), flush=True)
    print_report()


if __name__ == "__main__":
    main()

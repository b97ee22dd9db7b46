"""The time and memory of compressing a large table: the highest of five sums of slow waves.

Run as `python -m benchmarks.lookup.large [AXIS_SIZE]`. The table has four axes.
"""

import argparse
import resource

import numpy as np

import pleatnet
from benchmarks.common import measure_time, write_results


def make_table(axis_size):
    rng, points = np.random.default_rng(0), np.linspace(0, 1, axis_size)
    frequencies = rng.normal(0, 2, (5, 3, 4))  # By label, wave and axis.
    table = np.empty((axis_size,) * 4, np.int8)
    for index, point in enumerate(points):
        coordinates = np.stack(np.meshgrid(point, points, points, points, indexing="ij"))[:, 0]
        table[index] = np.sin(np.tensordot(frequencies, coordinates, 1)).sum(axis=1).argmax(axis=0)
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axis_size", type=int, nargs="?", default=100)
    table = make_table(parser.parse_args().axis_size)
    seconds, compressed = measure_time(lambda: pleatnet.compress(table, n_jobs=2))
    record = {
        "entries": table.size,
        "estimated_flash_bytes": compressed.cost.flash_bytes,
        "seconds": seconds,
        "peak_gibibytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    print(write_results("lookup_large", [record]).to_string(index=False))


if __name__ == "__main__":
    main()

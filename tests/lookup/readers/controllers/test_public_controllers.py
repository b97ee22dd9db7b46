"""dtControl's example controllers, against parsers in plain Python."""

import itertools
import json
import re
import zipfile

import pytest

from pleatnet.lookup.readers.controllers import read_controller


def parse_scots(files):
    [text] = files.values()
    blocks = re.findall(r"#BEGIN:.*?\n(.*?)#END", text, re.DOTALL)

    def create_decoder(vectors):
        numbers = ([float(value) for value in vector.split()] for vector in vectors)
        axes = [
            [round(lower + i * step, 9) for i in range(round((upper - lower) / step) + 1)]
            for step, lower, upper in zip(*numbers, strict=True)
        ]

        def decode_index(index):
            point = []
            for values in axes:
                index, offset = divmod(index, len(values))
                point.append(values[offset])
            return tuple(point)

        return decode_index

    decode_state, decode_input = create_decoder(blocks[:3]), create_decoder(blocks[3:6])
    entries, label_sets = {}, {}
    for line in blocks[6].splitlines():
        state, inputs = line.split(" ", 1)
        if inputs not in label_sets:
            points = [decode_input(int(index)) for index in inputs.split()]
            label_sets[inputs] = {point if len(point) > 1 else point[0] for point in points}
        entries[decode_state(int(state))] = label_sets[inputs]
    return entries


def parse_prism(files):
    strategy, states = (files[name].split() for name in sorted(files, key=len))
    values = dict(line.split(":") for line in states[1:])
    choices = (line.split(":") for line in strategy)
    return {tuple(map(int, values[i][1:-1].split(","))): {action} for i, action in choices}


def parse_storm(files):
    unlabelled = "arbiter: ((pMove = 2) & ((steps = 5) | ((xG0 = 0) & (xG1 = 0)))) -> pMove <- 2"
    return {
        tuple(record["s"].values()): {
            choice["origin"]["action-label"] or unlabelled if "origin" in choice else "(self-loop)"
            for choice in record["c"]
        }
        for record in json.loads(files["pacman.5.storm"])
    }


@pytest.mark.parametrize(
    ("name", "parse", "entry_count", "axis_count", "label_count"),
    [
        ("cartpole.scs", parse_scots, 271, 2, 81),
        ("10rooms.scs", parse_scots, 26_244, 10, 9),
        ("dcdc.scs", parse_scots, 593_089, 2, 2),
        ("helicopter.scs", parse_scots, 280_539, 6, 15),
        ("vehicle.scs", parse_scots, 48_018, 3, 18),
        ("firewire_abst.prism", parse_prism, 845, 2, 3),
        ("wlan2.prism", parse_prism, 27_514, 12, 10),
        ("zeroconf.prism", parse_prism, 29_814, 22, 9),
        ("pacman.5.storm", parse_storm, 235, 19, 8),
    ],
)
def test_archive_matches_plain_parser(
    public_data, list_entries, name, parse, entry_count, axis_count, label_count
):
    path = public_data / "lookup" / "controllers" / f"{name}.zip"
    table = read_controller(path)
    assert (table.entry_count, len(table.axes)) == (entry_count, axis_count)
    assert len(table.classes) == label_count
    with zipfile.ZipFile(path) as archive:
        files = {member: archive.read(member).decode() for member in archive.namelist()}
    assert list_entries(table) == parse(files)


def test_csv_matches_plain_parser(public_data, list_entries):
    path = public_data / "lookup" / "controllers" / "golf_multi.csv"
    rows = sorted(tuple(map(float, line.split(","))) for line in path.read_text().splitlines()[2:])
    groups = itertools.groupby(rows, key=lambda row: row[:4])
    expected = {state: {row[4:] for row in group} for state, group in groups}
    assert len(expected) == 14
    assert list_entries(read_controller(path)) == expected

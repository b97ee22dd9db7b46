"""How the explorer's time grows with the rows, and how soon play answers an edit."""

import statistics
import warnings
from dataclasses import asdict

from benchmarks.common import measure_time, write_results
from pleatnet import PleatClassifier, explore
from pleatnet.demos import load_demo
from pleatnet.explorer.play import create_app, create_shape_board

SHAPES = {"moons": 0.2, "circles": 0.15, "xor": 0.1}  # Noise enough for the labels to overlap.
ROWS = 1000
POINTS, EDITS = 200, 15


def time_explore(shape, rows):
    demo = load_demo(shape, rows, SHAPES[shape])
    clf = PleatClassifier(effort=0.1).fit(demo.X, demo.y)
    return measure_time(explore, clf, demo.X, demo.y, repeats=2)[0]


def time_edit(shape):
    """The median time for the server to build and describe the paper's and the pleated net."""
    demo, board = load_demo(shape, POINTS, SHAPES[shape]), create_shape_board(shape)
    codes = demo.y == board.classes[1]
    points = [[x, y, int(code)] for (x, y), code in zip(demo.X.tolist(), codes, strict=True)]
    client, seconds = create_app(board).test_client(), []

    def request_nets():
        answer = client.post("/nets", json=asdict(board) | {"points": points, "width": 2})
        assert all(route["nets"] for route in answer.json["routes"][:2])

    for point in points[:EDITS]:
        point[2] ^= 1
        seconds.append(measure_time(request_nets)[0])
    return statistics.median(seconds)


def time_shape(shape):
    small, large = (time_explore(shape, rows) for rows in (ROWS, 10 * ROWS))
    return {
        "shape": shape,
        "seconds, 1,000 rows": small,
        "seconds, 10,000 rows": large,
        "ratio": large / small,
        "seconds for an edit": time_edit(shape),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        write_results("explorer", [time_shape(shape) for shape in SHAPES])
        .round(3)
        .to_string(index=False)
    )

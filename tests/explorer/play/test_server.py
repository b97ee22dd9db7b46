"""Play's server: what it builds, and what it refuses."""

import itertools
import json
import re
import socket
from dataclasses import asdict
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from pleatnet import PleatClassifier, load
from pleatnet.errors import PleatnetError, RadiusError
from pleatnet.explorer.play import create_shape_board, create_table_board, open_server
from pleatnet.explorer.play.builder import Builder, SupersededError
from pleatnet.explorer.play.server import create_app
from pleatnet.explorer.play.sketch import Sketch
from pleatnet.tables import labelled

MOONS = asdict(create_shape_board("moons")) | {"width": 2}
X, CODES = np.array(MOONS["points"])[:, :2], np.array(MOONS["points"])[:, 2].astype(int)


@pytest.fixture(scope="module")
def client():
    return create_app(create_shape_board("moons")).test_client()


@pytest.mark.parametrize("settings", [{"angle": 30}, {"angle": 30, "tolerance": 0.1, "width": 8}])
def test_server_builds_the_same_nets_as_the_library(client, settings, tmp_path):
    request = MOONS | settings
    routes = client.post("/nets", json=request).json["routes"]
    direction = np.round([np.cos(np.pi / 6), 0.5], 14)
    for route_kind, route in zip(["paper", "pleat"], routes, strict=False):
        options = {"tolerance": request.get("tolerance", 0.0), "max_width": request["width"]}
        expected = PleatClassifier(method=route_kind, projection=direction, **options).fit(X, CODES)
        assert route["size"] == expected.network_.size
        assert route["groups"].get("wrong", {"rows": []})["rows"] == expected.misclassified_
        (tmp_path / "model.json").write_bytes(
            client.post(f"/model/{route_kind}", json=request).data
        )
        saved = load(tmp_path / "model.json")
        assert np.array_equal(saved.network_.forward(X), expected.network_.forward(X))


def test_superseded_search_stops_and_is_not_cached():
    builder, sketch = Builder(), Sketch(MOONS)
    for _ in range(2):
        with pytest.raises(SupersededError):
            builder.build_route(sketch, "search", is_superseded=lambda: True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"points": []}, "no points yet"),
        ({"points": [[0, 0, 1], [1, 1, 1]]}, "No point is “lower moon”"),
        ({"points": [[0, 0, 1]] * 5001}, "at most 5,000 points"),
        ({"points": [[0.123456789, 0.123456789, 1]] * 50_000}, "at most 5,000 points"),
        ({"points": [[0, 0, 2], [1, 1, 0]]}, "not what the page sends"),
        ({"points": [[0, float("nan"), 1], [1, 1, 0]]}, "not what the page sends"),
        ({"points": "table.csv"}, "not what the page sends"),
        ({"angle": "steep"}, "not what the page sends"),
        ({"tolerance": 7}, "not what the page sends"),
    ],
)
def test_invalid_request_gets_an_error_message(client, changes, message):
    response = client.post("/nets", json=MOONS | changes)
    assert response.status_code in (413, 422)
    assert message in response.json["problem"]


def test_an_angle_that_merges_labels_names_the_points(client):
    routes = client.post("/nets", json=asdict(create_shape_board("example2")) | {"angle": 90}).json
    assert routes["routes"][1]["nets"] is None
    assert "points 1, 2, 3 and 4" in routes["routes"][1]["note"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.test"},
        {"Host": "localhost.elsewhere.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers):
    for response in (
        client.get("/", headers=headers),
        client.post("/nets", json=MOONS, headers=headers),
    ):
        assert response.status_code in (400, 403)
        assert list(response.json) == ["problem"]


def test_no_path_names_a_file_and_only_json_is_read(client):
    for path in ("/static/main.js", "/main.js", "/shapes/table.csv", "/shapes/../server.py"):
        assert client.get(path).status_code == 404
    assert (
        client.post("/nets", data=json.dumps(MOONS), content_type="text/plain").status_code == 415
    )


def test_server_listens_on_loopback_and_skips_an_occupied_port():
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        with pytest.raises(OSError, match="in use"):
            open_server(create_shape_board("xor"), [port])
        server = open_server(create_shape_board("xor"), [port, 0])
        assert server.socket.getsockname() == ("127.0.0.1", server.port)
        assert server.port != port
        server.server_close()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2, 3], "kind": list("xyx")}, "needs two columns"),
        ({"a": [1, 2, 3], "b": [4, 5, 7], "c": [1, 1, 2], "kind": list("xyx")}, "`drop`"),
        ({"a": [1, None, 3], "b": [4, 5, 7], "kind": list("xyx")}, "every cell of 'a'"),
        ({"a": [1, 2, 3], "b": list("pqr"), "kind": list("xyx")}, "every cell of 'b'"),
        ({"a": range(30), "b": 0, "kind": list("abcdefghij") * 3}, "at most 9 labels"),
        ({"a": [*"123456789" * 9, "1O"], "b": 0, "kind": list("xy") * 41}, "^(?!.*`text).*1O"),
        ({"a": range(5001), "b": 0, "kind": ["x", "y"] * 2500 + ["x"]}, "at most 5,000"),
    ],
)
def test_a_table_that_is_not_points_is_refused(columns, message):
    with pytest.raises(PleatnetError, match=message):
        create_table_board(labelled(pd.DataFrame(columns), "kind"), "table")


def test_a_radius_is_proven_or_refused_in_the_pages_words(client):
    small, large = (client.post("/nets", json=MOONS | {"radius": r}).json for r in (0.001, 0.1))
    assert "The proof covers a box around each row" in small["routes"][1]["radius"]
    assert "Neurons in a layer" in large["routes"][1]["note"]


@pytest.mark.filterwarnings("ignore::pleatnet.errors.RadiusWarning")
def test_every_box_that_is_drawn_holds_its_points_label(client, tmp_path):
    codes = CODES ^ (np.arange(100) % 9 == 0)
    request = MOONS | {"points": np.column_stack([X, codes]).tolist(), "width": None, "radius": 0.1}
    boxes = np.array(client.post("/search", json=request).json["boxes"])
    (tmp_path / "model.json").write_bytes(client.post("/model/search", json=request).data)
    network = load(tmp_path / "model.json").network_
    shares = (boxes[:, 1] - boxes[:, 0]) / (0.2 * X.std(axis=0))
    assert shares.min() < 0.9 < shares.max() == pytest.approx(1)
    for share in itertools.product(np.linspace(0, 1, 7), repeat=2):
        inputs = boxes[:, 0] + share * (boxes[:, 1] - boxes[:, 0])
        assert np.array_equal(network.answers(inputs), codes)


@pytest.mark.filterwarnings("ignore::pleatnet.errors.RadiusWarning")
@pytest.mark.parametrize("tolerance", [0, 0.05])
def test_stated_count_of_smaller_boxes_is_the_drawn_count(client, tolerance):
    points = [[x, y, int(x > 4)] for x in range(10) for y in range(4)] + [[1.05, 1, 1]]
    settings = {"points": points, "tolerance": tolerance, "radius": 0.05, "width": None}
    route = client.post("/search", json=MOONS | settings).json
    widths = np.diff(route["boxes"], axis=1)[:, 0, 0]
    stated = re.search(r"(\d+) rows? ha\w+ (a )?smaller box", route["radius"])
    drawn_count = np.sum(widths < widths.max() * (1 - 1e-9))
    assert (int(stated[1]) if stated else 0) == drawn_count == (0 if tolerance else 2)


@pytest.mark.parametrize("route_kind", ["pleat", "search"])
@pytest.mark.parametrize("width", [2, None])
def test_radius_advice_omits_remedies_in_use(monkeypatch, route_kind, width):
    monkeypatch.setattr(PleatClassifier, "fit", Mock(side_effect=RadiusError("Too large.")))
    note = Builder().build_route(Sketch(MOONS | {"width": width}), route_kind)["note"]
    assert "Lower “Radius”" in note
    assert ("any number" in note) == (width is not None)
    assert ("searched folds" in note) == (route_kind != "search")


def test_a_constant_net_has_no_radius_and_no_cut(client):
    points = [[x, 0, int(x == 10)] for x in range(21)]
    route = client.post("/nets", json=MOONS | {"points": points, "tolerance": 0.1}).json["routes"][
        1
    ]
    assert (route["radius"], route["nets"][0]["roles"][-1]["title"]) == ("", "No cut")
    assert "cut" not in route["note"]

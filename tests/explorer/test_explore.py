"""The payload that `explore` computes, and the arguments that it rejects."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_fixtures import read_payload
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

from pleatnet import Network, PleatClassifier, TableEncoder, explore, load, patch, save
from pleatnet.errors import PleatnetError


def get_first_route(page):
    return read_payload(page)["routes"][0]


def get_first_net(page):
    return get_first_route(page)["nets"][0]


def get_group_rows(route, group):
    return route["groups"].get(group, {"rows": []})["rows"]


def test_the_routes_that_project_share_the_users_direction(fitted):
    clf, X, y = fitted("paper")
    clf = PleatClassifier(**clf.get_params() | {"effort": 0.05}).fit(X, y)
    payload = read_payload(explore(clf, X, y))
    paper, pleated, searched = payload["routes"]
    assert (payload["firstRoute"], paper["depth"]) == (0, clf.network_.depth)
    assert pleated["depth"] == (clf.alternations_ + 1) // 2
    assert searched["depth"] < pleated["depth"] < paper["depth"]


def test_runs_exclude_the_empty_intervals_of_a_paired_tail(fitted):
    clf, X, y = fitted("paired")
    runs = get_first_net(explore(clf, X, y))["head"]["runs"]
    ordered = y[np.argsort(clf.heads_[0].score.forward(X))]
    expected = [(label, len(list(run))) for label, run in groupby(ordered)]
    assert list(zip(runs["yes"], runs["size"], strict=True)) == expected


def test_the_certificate_is_for_the_rows_shown(fitted):
    clf, X, y = fitted("paired")
    changed = y.copy()
    changed[[3, 8]] ^= True
    route = get_first_route(explore(clf, X, changed))
    assert (get_group_rows(route, "wrong"), route["proof"]["holds"]) == ([3, 8], False)


@pytest.mark.parametrize("width", [2, None])
@pytest.mark.parametrize("load_table", [load_iris, load_wine])
def test_misclassified_and_unproven_rows_are_separate_groups(load_table, width):
    X, y = load_table(return_X_y=True)
    clf = PleatClassifier(effort=0, tolerance=0.05, max_width=width).fit(X[::2], y[::2])
    X, y = X[1::2], y[1::2]
    route, predictions, proof = (
        get_first_route(explore(clf, X, y)),
        clf.predict(X),
        clf.verify(X, y),
    )
    assert get_group_rows(route, "wrong") == np.flatnonzero(predictions != y).tolist()
    assert get_group_rows(route, "wrong") == proof.misclassified
    assert get_group_rows(route, "unproven") == proof.unproven
    assert route["proof"]["proven"] == proof.proven_count
    assert route["answers"] == predictions.tolist()
    assert route["size"] == sum(network.size for network in clf.networks_)
    assert "zigzag" not in route["note"]


def test_size_is_called_minimal_only_if_proven(fitted):
    clf, X, y = fitted("example2")
    paper, _, searched = read_payload(explore(clf, X, y))["routes"]
    assert (paper["size"], paper["minimal"]) == (4, False)
    assert paper["lowerBound"]["size"] == 2
    assert (searched["size"], searched["minimal"]) == (2, True)


def test_lower_bounds_are_shared_only_for_the_same_rows(fitted):
    clf, X, y = fitted("pleat")
    others = {
        "same": PleatClassifier(method="paper", projection=[1.0, 0.5]).fit(X, y),
        "tolerant": PleatClassifier(projection=[1.0, 0.2], tolerance=0.2).fit(X, y),
        "other rows": PleatClassifier(projection=[1.0, 0.2]).fit(X * 1.000_1, y),
    }
    routes = read_payload(explore(clf, X, y, routes=False, beside=others))["routes"]
    key, *other_keys = (route["lowerBound"]["rowsKey"] for route in routes)
    assert [other_key == key for other_key in other_keys] == [True, False, False]


def test_rows_of_weight_0_are_left_out_as_verify_does(noisy):
    (X, y), weights = noisy(90), np.arange(90) % 3
    clf = PleatClassifier(effort=0).fit(X, y, sample_weight=weights)
    payload = read_payload(explore(clf, X, y, sample_weight=weights))
    assert payload["ids"] == np.flatnonzero(weights).tolist()
    proof = payload["routes"][0]["proof"]
    assert (payload["rowCount"], proof["proven"], proof["holds"]) == (60, 60, True)


def test_boxes_are_claimed_only_where_verify_holds(fitted):
    clf, X, y = fitted("radius")
    assert "covers a box" in get_first_route(explore(clf, X, y, routes=False))["radius"]
    assert not clf.verify(X + 0.015, y).holds
    assert "covers a box" not in get_first_route(explore(clf, X + 0.015, y, routes=False))["radius"]


def test_counts_use_all_rows_and_errors_do_not_bias_the_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3)) * [1, 2, 1]
    X[::100, 2] = 300  # A rare, huge value makes most of this column's spread.
    net = Network([([[1, 0.5, 0.01]], [0.0])], ([1.0], -0.5))
    y = net.answers(X) ^ (rng.random(len(X)) < 0.17)
    payload = read_payload(explore(net, X, y, include=[11, 12, 13]))
    route, ids = payload["routes"][0], np.array(payload["ids"])
    assert route["nets"][0]["columnWeights"] == pytest.approx([1, 0.5, 0.01] * X.std(axis=0))
    assert route["nets"][0]["moved"][1] == np.sum(X @ [1, 0.5, 0.01] < 0)
    wrong, drawn = net.answers(X) != y, np.delete(ids, payload["undrawn"])
    assert ids[get_group_rows(route, "wrong")].tolist() == np.flatnonzero(wrong).tolist()
    assert wrong[drawn].mean() == pytest.approx(wrong.mean(), abs=0.02)
    assert {11, 12, 13} <= set(drawn)


def test_a_net_beside_reads_the_rows_through_its_own_encoder():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).round(2), columns=[*"abc"])
    y = frame.a > frame.b
    float_model, integer_model = (
        make_pipeline(
            TableEncoder(whole_numbers=is_integer), PleatClassifier(effort=0, precision=kind)
        )
        for is_integer, kind in [(False, "float64"), (True, "int32")]
    )
    page = explore(
        float_model.fit(frame, y), frame, y, beside={"int32": integer_model.fit(frame, y)}
    )
    beside = read_payload(page)["routes"][1]
    assert (beside["proof"]["proven"], beside["proof"]["precision"]) == (60, "int32")
    assert beside["table"]["values"] == (100 * frame).round().to_numpy().ravel().tolist()


def test_a_route_that_cannot_be_built_keeps_its_card_and_says_why(fitted):
    clf, X, y = fitted("radius")
    routes = read_payload(explore(clf, X, y))["routes"]
    assert [bool(route["nets"]) for route in routes] == [False, False, True]
    assert "radius" in routes[0]["note"]


def test_the_row_nearest_to_the_cut_shows_on_its_own_side():
    X = np.append(np.linspace(-50, 50, 100), [-1e-5, 1e-5])[:, None]
    frames = get_first_net(explore(Network([], ([1.0], 0.0)), X, X[:, 0] > 0))["frames"]
    low, high, linear = frames[-1][1][0]
    assert np.arcsinh(1e-5 / linear) / np.ptp(np.arcsinh(np.divide([low, high], linear))) > 0.02


def test_missed_rows_are_always_in_the_sample(fitted):
    clf, X, y = fitted("separable")
    X = np.random.default_rng(1).normal(size=(20_000, 3))
    y = clf.predict(X) ^ (np.arange(20_000) % 400 == 7)
    payload = read_payload(explore(clf, X, y))
    wrong = get_group_rows(payload["routes"][0], "wrong")
    assert not payload["undrawn"]
    assert [payload["ids"][row] for row in wrong] == list(range(7, 20_000, 400))
    assert len(payload["ids"]) <= 3050


def test_cards_and_captions_describe_the_rows_passed_to_explore(fitted):
    clf, X, y = fitted("front")
    other = X + np.random.default_rng(0).normal(0, 0.2, X.shape)
    routes = read_payload(explore(clf, other, y))["routes"]
    origins = ["fitted on these rows"] * 2 + ["your model, fitted on other rows"]
    assert [route["origin"] for route in routes] == origins
    score = clf.heads_[0].score
    net = routes[2]["nets"][0]
    changes = len(net["head"]["runs"]["size"]) - 1
    ordered = y[np.argsort(score.forward(other))]
    # Rows that the front presses onto one score may be in any order.
    tied = len(y) - len(np.unique(score.forward(other)))
    assert abs(changes - np.sum(ordered[1:] != ordered[:-1])) <= tied
    assert f"changes {changes} times" in net["roles"][net["roleAt"][score.depth]]["caption"]
    assert changes > clf.alternations_ + 5


def test_cards_say_when_a_direction_is_random_and_that_a_net_has_no_front(fitted):
    routes = read_payload(explore(*fitted("separable"), routes=True))["routes"]
    assert ["random direction" in route["note"] for route in routes] == [True, True, False]
    assert routes[2]["title"] == "Searched projection"


def test_a_lift_counts_the_rows_that_it_raises(fitted):
    clf, X, y = fitted("paired")
    head, layer = clf.heads_[0], clf.heads_[0].steps.kinds.index("lift")
    raised = np.sum(head.score.forward(X) <= head.steps.spans[layer, 1])
    assert get_first_net(explore(clf, X, y))["rows"][layer + 1] == raised > 100


def test_torch_net_is_accepted_and_an_unsupported_layer_is_named(fitted):
    nn = pytest.importorskip("torch").nn
    clf, X, y = fitted("example2")
    assert get_first_route(explore(clf.network_.to_torch(), X, y))["proof"]["holds"]
    with pytest.raises(PleatnetError, match="Tanh"):
        explore(nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)), X, y)


def test_the_input_view_ignores_the_columns_units(fitted):
    network, X, y = fitted("thin")
    (W, b), last = network.layers
    coordinates = []
    for unit in (1.0, 1e200):
        scaled = Network([(W / unit, b), last], network.output)
        view = get_first_net(explore(scaled, X * unit, y))["views"]["0"]
        coordinates.append(X * unit @ np.transpose(view["matrix"]) + view["offset"])
    np.testing.assert_allclose(*coordinates, atol=1e-9)


def test_a_very_wide_table_gives_a_small_page():
    X = np.random.default_rng(0).normal(size=(300, 5000))
    page = explore(Network([], (np.eye(5000)[0], 0.0)), X, X[:, 0] > 0)
    assert len(page.html.encode()) < 5e6


def test_adult_fits_in_five_megabytes(public_data):
    X = pd.read_csv(public_data / "tables" / "adult.csv.gz")
    y = X.pop("label")
    with pytest.warns(UserWarning, match="(?i)identical"):
        clf = PleatClassifier(projection=np.random.default_rng(0).normal(size=103)).fit(X, y)
    assert clf.network_.depth > 4000
    assert len(explore(clf, X, y).html.encode()) < 5e6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_refusals_name_their_cause(fitted):
    clf, X, y = fitted("example2")
    frame = pd.DataFrame(X, columns=["a", "b"])
    named = PleatClassifier(projection=[1.0, 0.0]).fit(frame, y)
    broken = Network([], ([np.nan, 1.0], 0.0))
    other_labels = MLPClassifier((2,), max_iter=1).fit(X, [0, 1, 0, 1])
    for message, arguments, options in [
        ("DecisionTreeClassifier", (DecisionTreeClassifier().fit(X, y), X, y), {}),
        ("takes 2 columns, but X has 1", (clf, X[:, :1], y), {}),
        ("4 rows but y has 3", (clf, X, y[:3]), {}),
        ("finite numbers", (clf, X + np.inf, y), {}),
        ("in the order a and b", (named, frame[["b", "a"]], y), {}),
        ("not fitted on c", (named, frame.rename(columns={"a": "c"}), y), {}),
        ("two classes apart", (clf.network_, X, [0, 1, 2, 1]), {}),
        ("not all finite", (broken, X, y), {}),
        ("same classes", (clf, X, y), {"beside": {"other": other_labels}}),
        ("a name", (clf, X, y), {"beside": [clf]}),
        ("2 feature names", (clf, X, y), {"feature_names": ["a"]}),
        ("4 integers", (clf, X, y), {"lines": [1]}),
        ("no row 9", (clf, X, y), {"include": [9]}),
        ("needs a PleatClassifier", (clf.network_, X, y), {"routes": True}),
    ]:
        with pytest.raises(PleatnetError, match=message):
            explore(*arguments, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_patched_net_is_shown_beside_its_original(fitted):
    _, X, y = fitted("pleat")
    mlp = MLPClassifier((4, 4), max_iter=60, random_state=0).fit(X, y)
    wrong = np.flatnonzero(mlp.predict(X) != y)
    fixed = patch(mlp, X[wrong[:3]], y[wrong[:3]], keep=X)
    payload = read_payload(explore(fixed, X, y))
    original, patched = payload["routes"]
    assert (payload["firstRoute"], get_group_rows(original, "wrong")) == (1, wrong.tolist())
    assert get_group_rows(patched, "wrong") == wrong[3:].tolist()
    assert "change the answer on 3 rows" in patched["note"]
    assert get_group_rows(patched, "changed") == wrong[:3].tolist()
    assert patched["boxes"] == [[bump.low.tolist(), bump.high.tolist()] for bump in fixed.bumps]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("widths", [(), (12,), (4, 4, 4)])
def test_neurons_added_by_a_patch_are_the_difference_of_the_cards(fitted, widths):
    _, X, y = fitted("pleat")
    mlp = MLPClassifier(widths, max_iter=20, random_state=0).fit(X, y)
    wrong = np.flatnonzero(mlp.predict(X) != y)[:3]
    original, patched = read_payload(explore(patch(mlp, X[wrong], y[wrong]), X, y))["routes"]
    assert f"with {patched['size'] - original['size']} more neurons" in patched["note"]


def test_a_patch_behind_a_pipeline_is_shown_on_its_features():
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = (X[:, 0] * X[:, 1] > 0) ^ (np.arange(80) < 8)
    model = make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(X, y)
    cases = np.flatnonzero(model.predict(X) != y)[:3]
    payload = read_payload(explore(patch(model, X[cases], y[cases], keep=X).model, X, y))
    assert payload["columns"] == [f"feature {number}" for number in range(1, 7)]
    assert get_group_rows(payload["routes"][1], "changed") == cases.tolist()


def test_bumps_do_not_count_among_the_columns_weights():
    X = np.random.default_rng(0).normal(size=(60, 3)) * [1, 1, 1e4]
    net = Network([([[1, 0, 0], [0, 0.5, 0], [-1, 0, 0]], np.zeros(3))], ([1, 1, -1], 0))
    y = net.answers(X)
    routes = read_payload(explore(patch(net, X[:3], 1 - y[:3], keep=X[3:]), X, y))["routes"]
    original, patched = (route["nets"][0] for route in routes)
    assert (
        patched["columnWeights"]
        == original["columnWeights"]
        == pytest.approx([2**0.5, 0.5, 0], rel=0.2)
    )
    assert patched["views"]["0"] == original["views"]["0"]


def test_huge_rows_are_drawn_and_a_gap_in_y_is_named(fitted):
    net, X, y = fitted("thin")
    assert get_first_net(explore(net, X * 1e300, y))["columnWeights"][0] > 1e298
    with pytest.raises(PleatnetError, match="y has gaps"):
        explore(net, X[:3], [None, "a", "b"])


def test_int32_model_states_no_radius(fitted):
    assert get_first_route(explore(*fitted("whole"), routes=False))["radius"] == ""


def test_page_states_the_minimum_and_median_radius():
    X, y = [[-3.0], [-2.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1, 1]
    text = get_first_route(explore(Network([], ([1.0], 0.0)), X, y))["radius"]
    stated = [float(share) / 100 for share in re.findall(r"([\d.]+)%", text)]
    assert stated == pytest.approx(np.array([2, 3]) / np.std(X), rel=0.1)
    assert (stated <= np.array([2, 3]) / np.std(X)).all()


def test_a_papers_net_that_is_slow_to_prove_is_built_only_on_request(fitted, monkeypatch):
    monkeypatch.setattr("pleatnet.explorer.routes._MAX_PAPER_WORK", 100)
    default_route, requested_route = (
        read_payload(explore(*fitted("front"), routes=routes))["routes"][0]
        for routes in (None, True)
    )
    assert default_route["nets"] is None
    stated = int(re.search(r"at least (\d+) layers", default_route["note"])[1])
    assert stated <= requested_route["depth"] <= 2 * stated


def test_the_cost_curve_is_near_what_a_tolerance_gives(fitted):
    clf, X, y = fitted("paired")
    curve = get_first_net(explore(clf, X, y))["curve"]
    lenient = PleatClassifier(effort=0, tolerance=0.03).fit(X, y)
    affordable = np.array(curve["errors"]) <= len(lenient.misclassified_)
    assert min(np.array(curve["sizes"])[affordable]) == pytest.approx(lenient.network_.size, 0.1)


@pytest.mark.parametrize("case", ["separable", "paper", "paired", "chain", "classes", "whole"])
def test_a_saved_model_gives_the_same_page(fitted, case, tmp_path):
    clf, X, y = fitted(case)
    save(clf, tmp_path / "model.json")
    pages = [explore(model, X, y, routes=False) for model in (clf, load(tmp_path / "model.json"))]
    assert read_payload(pages[0]) == read_payload(pages[1])


def test_a_model_of_format_1_is_drawn_from_its_raw_table():
    directory = Path(__file__).parents[1] / "model_file" / "format_1"
    clf, table = load(directory / "model.json"), pd.read_csv(directory / "table.csv")
    y = table[clf.schema_.target]
    assert (
        get_group_rows(get_first_route(explore(clf, table, y)), "wrong")
        == clf.verify(table, y).misclassified
    )


@pytest.mark.filterwarnings("ignore::pleatnet.errors.ConflictWarning")
@pytest.mark.parametrize("options", [{}, {"tolerance": 0.1}, {"precision": "float32"}])
def test_a_route_fitted_for_the_page_is_described_as_verify_would(noisy, options):
    X, y = noisy(60, 2)
    X, y, weights = np.vstack([X, X[:3]]), np.append(y, 1 - y[:3]), 1 + np.arange(63) % 2
    paper_model, other = (
        PleatClassifier(method=method, projection=[1.0, 0.3], effort=0, **options)
        for method in ("paper", "pleat")
    )
    verified, fitted_for_page = (
        get_first_route(explore(clf.fit(X, y, sample_weight=weights), X, y, sample_weight=weights))
        for clf in (paper_model, other)
    )
    assert verified["proof"]["forced"] == 3
    for fact in ("proof", "groups", "answers", "lowerBound"):
        assert fitted_for_page[fact] == verified[fact]


def test_the_radius_of_a_large_table_is_that_of_a_sample():
    X = np.random.default_rng(0).normal(size=(6000, 1))
    text = get_first_route(explore(Network([], ([1.0], 0.0)), X, X[:, 0] > 0))["radius"]
    assert text.startswith("Among a sample of 5,000 rows")

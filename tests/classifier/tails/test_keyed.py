"""The keyed tail, compared with a reference forward pass in numpy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from pleatnet import Network, certify
from pleatnet.certificate import (
    find_unproven_by_slots,
    prove_integer_rows,
    prove_slots_on_ranges,
    search_proven_radii,
)
from pleatnet.classifier.packing import pack_front
from pleatnet.classifier.tails import (
    Slots,
    estimate_keyed_size,
    generate_integer_keyed_nets,
    generate_keyed_nets,
)
from pleatnet.errors import PrecisionError
from pleatnet.network.deepen import deepen_network

GRID = np.indices((14, 13, 12)).reshape(3, -1).T - 4.0
RANGES = np.column_stack([GRID.min(axis=0), GRID.max(axis=0)]).astype(int)


def predict_reference(net, X):
    values = X.astype(net.precision)
    for weights, bias in net.layers:
        values = np.maximum(values @ weights.T + bias, 0)
    outputs = values @ net.readout[0].T + net.readout[1]
    return outputs.argmax(axis=1) if net.n_outputs > 1 else (outputs[:, 0] > 0).astype(int)


def build_random_front(sizes, precision="float64", scale=None):
    rng = np.random.default_rng(1)
    pairs = pairwise(sizes)
    layers = [(rng.normal(size=(n_out, n_in)), rng.normal(size=n_out)) for n_in, n_out in pairs]
    if scale:
        layers = [(np.rint(scale * weights), np.rint(scale * bias)) for weights, bias in layers]
    stacks = [(weights[None], bias[None]) for weights, bias in layers[:-1]]
    return Network.from_stacks(stacks, layers[-1], precision)


def corrupt_labels(front, X, count):
    """Return labels that differ from the front's on `count` rows, and the misclassified mask."""
    rng, classes = np.random.default_rng(2), max(front.n_outputs, 2)
    labels, misclassified_indices = (
        predict_reference(front, X),
        rng.choice(len(X), count, replace=False),
    )
    labels[misclassified_indices] = (
        labels[misclassified_indices] + rng.integers(1, classes, count)
    ) % classes
    return labels, np.isin(np.arange(len(X)), certify(front, X, labels).misclassified)


def predict_by_lookup(front, slots, X):
    labels = slots.lookup_labels(X)
    return np.where(labels < 0, predict_reference(front, X), labels)


@pytest.mark.parametrize("count", [1, 2, 9, 200])
@pytest.mark.parametrize(
    "sizes", [(3, 1), (3, 12), (3, 7, 4), (3, 9, 2, 9, 26), (3, 5, 5, 5, 5, 1)]
)
@pytest.mark.parametrize("table", ["normal", "grid"])
def test_candidates_correct_rows_and_preserve_new_predictions(table, sizes, count):
    rng = np.random.default_rng(0)
    X = GRID if table == "grid" else rng.normal(size=(1500, 3))
    new_rows = np.vstack(
        [np.add(GRID, [0, 0, 0.5]), np.add(GRID, [0, 13, 0]), 1e6 * rng.normal(size=(300, 3))]
    )
    front = build_random_front(sizes)
    labels, needs_correction = corrupt_labels(front, X, count)
    nets = list(generate_keyed_nets(front, X, labels, needs_correction))
    for network, slots in nets:
        assert certify(network, X, labels).exact
        assert np.array_equal(predict_reference(network, X), labels)
        assert np.array_equal(predict_by_lookup(front, slots, X), labels)
        assert not len(find_unproven_by_slots(front, slots, X, labels))
        assert (slots.find_slot_indices(new_rows) == -1).all()
        assert np.array_equal(
            predict_reference(network, new_rows), predict_reference(front, new_rows)
        )
    added = nets[0].network.size - front.size
    assert added <= estimate_keyed_size(count, sizes[1:-1], 3, sizes[-1], "float64") + 2


@pytest.mark.parametrize("classes", [3, 40])
def test_size_grows_as_sqrt_of_errors_for_any_class_count(classes):
    front = build_random_front((3, 6, 6, 6, 6, classes))
    labels, needs_correction = corrupt_labels(front, GRID, 400)
    assert (
        next(generate_keyed_nets(front, GRID, labels, needs_correction)).network.size
        <= front.size + 2.83 * 20 + 5
    )


@pytest.mark.parametrize(("max_width", "outputs"), [(None, 1), (None, 9), (64, 1), (32, 4)])
def test_sectioned_tail_is_exact_in_float32(max_width, outputs):
    X = np.random.default_rng(0).normal(size=(6000, 5))
    front = build_random_front((5, outputs), "float32")
    labels, needs_correction = corrupt_labels(front, X, 2000)
    network, slots = next(
        generate_keyed_nets(front, X, labels, needs_correction, max_width=max_width)
    )
    assert network.precision == "float32"
    assert certify(network, X, labels).exact
    assert np.array_equal(predict_reference(network, X), labels)
    assert np.array_equal(predict_by_lookup(front, slots, X), labels)
    assert not len(find_unproven_by_slots(front, slots, X, labels))
    assert network.width <= max_width if max_width else network.depth == 5
    estimate = estimate_keyed_size(2000, [], 5, outputs, "float32", max_width)
    assert 0.8 * estimate < network.size < 1.1 * estimate
    assert (
        slots.find_slot_indices(np.random.default_rng(3).normal(size=(20_000, 5))) >= 0
    ).mean() < 1e-3


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("count", [1, 2])
def test_few_errors_cost_three_neurons_each(precision, count):
    X, front = (
        np.random.default_rng(0).normal(size=(3000, 8)),
        build_random_front((8, 9, 9, 30), precision),
    )
    labels, needs_correction = corrupt_labels(front, X, count)
    network, slots = next(generate_keyed_nets(front, X, labels, needs_correction))
    assert network.size == front.size + 3 * needs_correction.sum()
    assert certify(network, X, labels).exact
    assert not len(find_unproven_by_slots(front, slots, X, labels))


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_column_spanning_thirty_orders_of_magnitude_is_exact(precision):
    X = 10 ** np.random.default_rng(0).uniform(-15, 15, (200, 1))
    front = Network.from_stacks([], ([0.0], -1.0), precision)
    labels, needs_correction = corrupt_labels(front, X, 100)
    assert certify(
        next(generate_keyed_nets(front, X, labels, needs_correction)).network, X, labels
    ).exact


def test_inseparable_rows_raise_precision_error():
    X = np.array([[0.5, 1.0], [3.0, 4.0], [3.0, np.nextafter(4.0, 5)], [7.0, 2.0]])
    labels = np.array([0, 0, 1, 0])
    with pytest.raises(PrecisionError) as caught:
        list(generate_keyed_nets(Network([], ([0.0, 0.0], -1.0)), X, labels, labels == 1))
    assert caught.value.rows == [1, 2]


@pytest.mark.parametrize("sizes", [(3, 1), (3, 20), (3, 2, 9), (3, 9, 9, 3)])
def test_deepened_front_preserves_predictions(sizes):
    front, X = build_random_front(sizes, scale=3), np.vstack([GRID, 1e6 * GRID])
    deep = deepen_network(front, 4)
    assert deep.depth == 4
    assert np.array_equal(predict_reference(deep, X), predict_reference(front, X))


def build_integer_case(count, sizes=(3, 8, 8, 5)):
    """Return a front whose sums are near 2**50, and slots that are mostly on adjacent keys."""
    front, rng = build_random_front(sizes, scale=4000), np.random.default_rng(4)
    keys = np.sort(rng.choice(count + count // 2, count, replace=False)).astype(float)
    labels = rng.integers(0, max(sizes[-1], 2), count)
    return front, Slots(Network([], ([156.0, 12.0, 1.0], 676.0)), keys, keys, labels)


@pytest.mark.parametrize(("count", "sizes"), [(1, (3, 4)), (7, (3, 6, 1)), (300, (3, 8, 8, 5))])
def test_integer_nets_match_slots_on_every_input_in_range(count, sizes):
    front, slots = build_integer_case(count, sizes)
    nets = list(generate_integer_keyed_nets(front, slots, RANGES))
    assert len(nets) > 1
    for network, _ in nets:
        assert np.array_equal(
            predict_reference(network, GRID), predict_by_lookup(front, slots, GRID)
        )
        assert prove_slots_on_ranges(network, front, slots, RANGES)


@pytest.mark.parametrize("outputs", [1, 4])
def test_integer_row_proof_matches_full_certificate(outputs):
    front, slots = (
        build_random_front((3, outputs), scale=3),
        build_integer_case(300, (3, outputs))[1],
    )
    network = next(generate_integer_keyed_nets(front, slots, RANGES)).network
    assert prove_slots_on_ranges(network, front, slots, RANGES)
    values = front.forward(GRID)
    margins = np.abs(values) if outputs == 1 else np.diff(np.sort(values))[:, -1]
    tied = (margins == 0) & (slots.find_slot_indices(GRID) < 0)
    X = GRID[~tied]
    labels = np.where(np.arange(len(X)) % 9, predict_reference(network, X), 1)
    row_proof, certificate = (
        prove_integer_rows(front, slots, RANGES, X, labels),
        certify(network, X, labels),
    )
    assert np.flatnonzero(row_proof.misclassified).tolist() == certificate.misclassified != []
    assert row_proof.margin == pytest.approx(certificate.margin)
    for other in (GRID[tied], X[:1] - 1, X[:1] + 0.5):
        assert prove_integer_rows(front, slots, RANGES, other, labels[: len(other)]) is None


def test_integer_key_separates_scattered_rows():
    X = np.random.default_rng(0).integers(-500, 30_000, (800, 6)).astype(float)
    ranges, front = np.tile([-1000, 40_000], (6, 1)), build_random_front((6, 5, 4), scale=100)
    labels, _ = corrupt_labels(front, X, 90)
    packed = pack_front(front, X, labels, ranges)
    slots = Slots(packed.key, 1.0 * packed.keys, 1.0 * packed.keys, packed.labels)
    network = next(generate_integer_keyed_nets(front, slots, ranges)).network
    assert np.array_equal(predict_reference(network, X), labels)
    assert prove_slots_on_ranges(network, front, slots, ranges)


def test_range_proof_rejects_mismatched_inputs():
    front, slots = build_integer_case(100)
    network = next(generate_integer_keyed_nets(front, slots, RANGES)).network
    relabelled = replace(slots, label=np.append(slots.label[:-1], (slots.label[-1] + 1) % 5))
    fewer = Slots(slots.key, slots.low[1:], slots.high[1:], slots.label[1:])
    more = Slots(slots.key, *[np.append(slots.low, 2000)] * 2, np.append(slots.label, 0))
    for mismatched_slots in (relabelled, fewer, more, None):
        assert not prove_slots_on_ranges(network, front, mismatched_slots, RANGES)
    other = Network(front.layers, (front.output[0], front.output[1] + [1, 0, 0, 0, 0]))
    assert not prove_slots_on_ranges(network, other, slots, RANGES)
    assert not prove_slots_on_ranges(network, front, slots, 10**6 * RANGES)


def test_lookup_is_unproven_for_box_crossing_slot_edge():
    front, X = Network([], ([1.0], 0.0)), np.array([[1.0], [2.5], [3.2], [-1.0], [0.05]])
    slots = Slots(front, np.array([2.0]), np.array([3.0]), np.array([0]))
    expected = np.array([1, 0, 1, 1, 1])
    assert find_unproven_by_slots(front, slots, X, expected).tolist() == [3]
    assert find_unproven_by_slots(front, slots, X, expected, 0.3).tolist() == [2, 3, 4]
    assert find_unproven_by_slots(front, slots, X, expected, 0.6).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_predictions_are_constant_within_proven_radius(precision):
    rng = np.random.default_rng(0)
    X, front = rng.normal(size=(150, 3)), build_random_front((3, 6, 4), precision)
    labels, needs_correction = corrupt_labels(front, X, 20)
    network, slots = next(generate_keyed_nets(front, X, labels, needs_correction))

    def find_unproven(rows, radius, expected):
        return find_unproven_by_slots(front, slots, rows, expected, radius)

    answers, radii = search_proven_radii(network, find_unproven, X, np.ones(X.shape))
    assert np.array_equal(answers, labels)
    assert np.median(radii) > 1e-3
    for _ in range(20):
        perturbed = X + radii[:, None] * rng.choice([-1, 1], X.shape)
        assert np.array_equal(predict_reference(network, perturbed), labels)
        assert np.array_equal(predict_by_lookup(front, slots, perturbed), labels)

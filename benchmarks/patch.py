"""Patching 20 wrong rows of a 32 x 32 MLP, beside fine-tuning and a least-change linear program.

python -m benchmarks.patch DIRECTORY    what each repair changes, on every table in the directory
python -m benchmarks.patch              time and memory for many rows of a net with 784 inputs
"""

import sys
import tempfile
import tracemalloc
import warnings

import numpy as np
import onnxruntime
import torch
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.optimize import linprog
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional

from benchmarks.common import load_tables, measure_time, parse_directory_argument, write_results
from pleatnet import Network, export, patch

ROWS, RADIUS, SEEDS, CORNERS = 20, 0.01, 3, 200
MARGIN = 0.01  # By which the linear program makes the target logit exceed the others.


def fine_tune(net, X, y, keep=None):
    """Adam on the rows, stopped as soon as all are right; or None.

    With `keep`, each step also holds 200 of those rows to their old probabilities, with a weight
    that fades until the rows can be made right.
    """
    module, rows, target_labels = net.to_torch(), torch.tensor(X), torch.tensor(y)
    optimiser = torch.optim.Adam(module.parameters(), lr=1e-3)

    def compute_logits(inputs):
        return functional.pad(module(inputs), (int(net.n_outputs == 1), 0))

    if keep is not None:
        retained_rows, rng = torch.tensor(keep), np.random.default_rng(0)
        original_probabilities = compute_logits(retained_rows).detach().softmax(dim=1)
    for step in range(20_000):
        logits = compute_logits(rows)
        if (logits.argmax(dim=1) == target_labels).all():
            return Network.from_torch(module)
        loss = functional.cross_entropy(logits, target_labels)
        if keep is not None:
            batch_indices = rng.integers(len(retained_rows), size=200)
            loss += (
                30
                * 0.998**step
                * functional.cross_entropy(
                    compute_logits(retained_rows[batch_indices]),
                    original_probabilities[batch_indices],
                )
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return None


def solve_least_change(net, X, y):
    """Correct the rows by the smallest L1 change to the last layer, or return None."""
    hidden = np.column_stack([list(net.trace(X))[-1], np.ones(len(X))]).astype(float)
    readout = np.column_stack(net.readout).astype(float)
    class_weights = np.eye(net.n_outputs) if net.n_outputs > 1 else np.array([[0.0], [1.0]])
    margin_rows = np.array(
        [
            np.outer(class_weights[label] - class_weights[rival], row).ravel()
            for row, label in zip(hidden, y, strict=True)
            for rival in range(len(class_weights))
            if rival != label
        ]
    )
    constraints = sparse.csr_array(np.hstack([-margin_rows, margin_rows]))
    solution = linprog(
        np.ones(2 * readout.size), constraints, margin_rows @ readout.ravel() - MARGIN
    )
    if not solution.success:
        return None
    readout = (readout + np.subtract(*solution.x.reshape(2, *readout.shape))).astype(net.precision)
    return Network(net.layers, (readout[:, :-1], readout[:, -1]))


def holds_at_corners(fixed, X, y, radius, rng):
    """Whether onnxruntime and torch give every label at random corners of every box."""
    net = fixed.network
    corners = X + radius * rng.choice([-1, 1], (CORNERS, *X.shape))
    corners = corners.reshape(-1, X.shape[1]).astype(net.precision)
    with tempfile.TemporaryDirectory() as directory:
        session = onnxruntime.InferenceSession(export(fixed, f"{directory}/net.onnx").path)
    with torch.no_grad():
        outputs = [session.run(None, {"input": corners})[0], net.to_torch()(torch.tensor(corners))]
    answers = [out.argmax(1) if net.n_outputs > 1 else out[:, 0] > 0 for out in outputs]
    return all(np.array_equal(runtime_answers, np.tile(y, CORNERS)) for runtime_answers in answers)


def compare_repairs(X, y, precision, seed):
    """Train on half the rows, repair misclassified rows of the other half, and test on the rest."""
    X = X.astype(precision)
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)
    model = make_pipeline(StandardScaler(), MLPClassifier((32, 32), random_state=seed))
    model.fit(train, y_train)
    misclassified_indices = np.flatnonzero(model.predict(test) != y_test)
    misclassified_indices = np.sort(
        misclassified_indices[np.unique(test[misclassified_indices], axis=0, return_index=True)[1]]
    )[:ROWS]
    if len(misclassified_indices) < ROWS:
        return None
    rows, target_labels, unseen = (
        test[misclassified_indices],
        y_test[misclassified_indices],
        np.delete(test, misclassified_indices, axis=0),
    )
    radius = RADIUS * train.std(axis=0)
    fixed = patch(model, rows, target_labels, radius, keep=train)
    record = {
        "proven": fixed.certificate.exact,
        "holds": holds_at_corners(fixed, rows, target_labels, radius, np.random.default_rng(seed)),
        "neurons_a_row": np.median([(len(b.sides) + 1) / len(b.rows) for b in fixed.bumps]),
        "patch": 100 * len(fixed.changed(unseen)) / len(unseen),
    }
    # The baselines work on the scaled rows, which the net was trained on.
    scale, net = model[0].transform, Network.from_sklearn(model[1])
    for name, repaired in {
        "fine_tune": fine_tune(net, scale(rows), target_labels),
        "fine_tune_with_keep": fine_tune(net, scale(rows), target_labels, scale(train)),
        "least_change": solve_least_change(net, scale(rows), target_labels),
    }.items():
        changed = repaired and repaired.answers(scale(unseen)) != net.answers(scale(unseen))
        record[name] = 100 * changed.mean() if repaired else np.nan
    return record


def measure_changes(directory):
    records = [
        {"table": name, "precision": precision, "seed": seed} | record
        for name, X, y in load_tables(directory)
        for precision in ("float32", "float64")
        for seed in range(SEEDS)
        if len(X) < 10_000 and (record := compare_repairs(X, y, precision, seed))
    ]
    frame = write_results("patch", records).drop(columns="seed")
    print(frame.groupby(["table", "precision"]).mean().round(3).to_markdown())


def make_images(rng, count):
    """Smooth 28 x 28 blots of ten kinds, with most pixels 0."""
    kinds = rng.integers(10, size=count)
    noise = 0.25 * rng.normal(size=(10, 28, 28))[kinds] + rng.normal(size=(count, 28, 28))
    blots = gaussian_filter(noise, (0, 2, 2)).reshape(count, -1)
    return np.clip(5 * blots - 0.5, 0, 1).astype(np.float32), kinds


def measure_speed():
    X, y = make_images(np.random.default_rng(0), 20_000)
    mlp = MLPClassifier((32, 32), max_iter=10, random_state=0).fit(X[:10_000], y[:10_000])
    net = Network.from_sklearn(mlp)
    misclassified_indices = 10_000 + np.flatnonzero(net.answers(X[10_000:]) != y[10_000:])[:1000]
    records = [measure_cost(net, X, y, misclassified_indices[:count]) for count in (100, 1000)]
    print(write_results("patch_speed", records).T.to_markdown())


def measure_cost(net, X, y, misclassified_indices):
    train = X[:10_000]
    arguments = (
        net,
        X[misclassified_indices],
        y[misclassified_indices],
        RADIUS * train.std(axis=0),
        train,
    )
    seconds, fixed = measure_time(patch, *arguments, repeats=3)
    tuning_seconds, tuned = measure_time(fine_tune, *arguments[:3], repeats=3)
    tracemalloc.start()
    patch(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    unseen = np.delete(X, misclassified_indices, axis=0)[10_000:12_000]
    return {
        "rows": len(misclassified_indices),
        "patch_seconds": seconds,
        "fine_tune_seconds": tuning_seconds,
        "peak_megabytes": peak / 1e6,
        "branch_megabytes": sum(array.nbytes for array in fixed.model.branch) / 1e6,
        "neurons_a_row": fixed.added / len(misclassified_indices),
        "patch_changed": 100 * len(fixed.changed(unseen)) / len(unseen),
        "fine_tune_changed": 100 * np.mean(tuned.answers(unseen) != net.answers(unseen)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measure_changes(parse_directory_argument(__doc__)) if sys.argv[1:] else measure_speed()

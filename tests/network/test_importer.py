"""Each library's own runtime is the oracle for what was imported."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import preprocessing
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

from pleatnet import Network
from pleatnet.errors import PleatnetError
from pleatnet.network import Imported, import_model

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(0).normal(size=(60, 4)) * [1, 10, 0.1, 3] + [0, 50, 1, -2]
SCALERS = {
    "none": [],
    "standard": [preprocessing.StandardScaler()],
    "uncentred": [preprocessing.StandardScaler(with_mean=False)],
    "unscaled": [preprocessing.RobustScaler(with_scaling=False)],
    "two": [preprocessing.MinMaxScaler((-1, 2)), preprocessing.RobustScaler()],
    "largest": ["passthrough", preprocessing.MaxAbsScaler()],
}


def create_mlp(**options):
    return MLPClassifier((5, 3), max_iter=3, random_state=0, **options)


def compute_probabilities(net, rows):
    logits = net.forward(rows)
    return softmax(logits, axis=1) if logits.ndim == 2 else expit(np.outer(logits, [-1, 1]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [["no", "yes"], [3, 10, 11]])
@pytest.mark.parametrize("scalers", SCALERS)
def test_sklearn_model_and_its_onnx_export_are_imported(scalers, classes, dtype):
    rows, y = X.astype(dtype), np.resize(classes, len(X))
    model = make_pipeline(*SCALERS[scalers], create_mlp()).fit(rows, y)
    sources = [model]
    if scalers in ("none", "standard", "two"):
        options = {"zipmap": dtype == "float32"}  # onnxruntime has no ZipMap for float64.
        sources.append(pytest.importorskip("skl2onnx").to_onnx(model, rows[:1], options=options))
    for imported in map(import_model, sources):
        assert (imported.classes, imported.network.precision) == (classes, dtype)
        actual = compute_probabilities(imported.network, rows)
        np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-4)
        assert np.array_equal(imported.encode_labels(y), np.arange(len(y)) % len(classes))


def test_unmerged_weights_are_bit_identical():
    model = create_mlp().fit(X.astype(np.float32), np.arange(60) % 3)
    net = Network.from_sklearn(model)
    imported_arrays = [
        array for weights, bias in [*net.layers, net.output] for array in (weights.T, bias)
    ]
    original_arrays = [
        array for pair in zip(model.coefs_, model.intercepts_, strict=True) for array in pair
    ]
    assert all(map(np.array_equal, imported_arrays, original_arrays, strict=True))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (create_mlp(activation="tanh"), [0, 1], "tanh"),
        (create_mlp(), [[0, 1], [1, 1]], "multilabel"),
        (create_mlp(), [1], "two classes or more"),
        (create_mlp(), None, "not fitted"),
        (MLPRegressor(max_iter=1), [0, 1], "MLPRegressor"),
        (make_pipeline(RandomForestClassifier(2)), [0, 1], "RandomForestClassifier"),
        (make_pipeline(preprocessing.Normalizer(), create_mlp()), [0, 1], "Normalizer"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), create_mlp()), [0, 1], "clip=True"),
    ],
)
def test_unsupported_sklearn_model_error_names_the_cause(model, y, message):
    if y:
        model.fit(X, y * (len(X) // len(y)))
    with pytest.raises(PleatnetError, match=message):
        import_model(model)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(preprocessing.StandardScaler(), create_mlp()).fit(frame, X[:, 0] > 0)
    onnx = pytest.importorskip("skl2onnx").to_onnx(model, frame[:1].astype("float32"))
    for imported in map(import_model, [model, onnx]):
        rows = imported.extract_features(frame[list("dcab")])
        actual = compute_probabilities(imported.network, rows)
        np.testing.assert_allclose(actual, model.predict_proba(frame), atol=1e-4)
        with pytest.raises(PleatnetError, match="lacks 'c'"):
            imported.extract_features(frame[list("abd")])


THREE_OUTPUT_NET = Network([], (np.eye(3), [0, 0, 0]))


@pytest.mark.parametrize(
    ("classes", "y", "from_sklearn", "from_onnx"),
    [
        ([1, 2, 3], [1, 3], [0, 2], [0, 2]),
        ([1, 2, 3], [0, 2], "labels include 0", [0, 2]),
        ([1, 2, 3], [1, 2], [0, 1], "could be the net's classes"),
        ([1, 2, 3], ["1", "2"], [0, 1], [0, 1]),
        ([1, 2, 3], [0, 3], "labels include 0", "labels include 0"),
        (["1", "2", "3"], [1, 2], [0, 1], "could be the net's classes"),
        ([0, 1, 7], [0, 1], [0, 1], [0, 1]),
        ([-1, 5, 9], [0, 2.0], "labels include 0 and 2.0", [0, 2]),
        (["a", "b", "c"], [2, 0], [2, 0], [2, 0]),
        (["a", "b", "c"], ["a", 2], "labels include 2", "labels include 2"),
        (["a", "b", "c"], [["a"], ["b", "c"]], "one label per row", "one label per row"),
    ],
)
def test_y_is_read_as_classes_or_indices_and_never_guessed(classes, y, from_sklearn, from_onnx):
    for requires_class_labels, expected in [(True, from_sklearn), (False, from_onnx)]:
        model = Imported(THREE_OUTPUT_NET, classes, requires_class_labels=requires_class_labels)
        if isinstance(expected, str):
            with pytest.raises(PleatnetError, match=expected):
                model.encode_labels(y)
        else:
            assert model.encode_labels(y).tolist() == expected


def test_net_without_classes_accepts_only_indices():
    assert Imported(THREE_OUTPUT_NET).encode_labels([True, False]).tolist() == [1, 0]
    for y in [3], [-1], [0.5]:
        with pytest.raises(PleatnetError, match="The labels include"):
            Imported(THREE_OUTPUT_NET).encode_labels(y)


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def export_onnx(torch, model, rows, path, dynamo=False):
    pytest.importorskip("onnxscript" if dynamo else "onnx")
    torch.onnx.export(model, (rows,), path, dynamo=dynamo, verbose=False)
    return path


@pytest.mark.parametrize(
    ("outputs", "final_activation", "dtype", "dynamo"),
    [
        (1, "Sigmoid", "float32", False),
        (2, "Identity", "float64", False),
        (3, "LogSoftmax", "float32", True),
    ],
)
def test_torch_module_and_its_onnx_export_are_imported(
    torch, outputs, final_activation, dtype, dynamo, tmp_path
):
    nn, images = torch.nn, torch.tensor(X.reshape(-1, 2, 2).astype(dtype))
    block = nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout())
    layers = [nn.Flatten(), nn.BatchNorm1d(4, affine=False), block, nn.Linear(6, 5)]
    model = nn.Sequential(*layers, nn.Linear(5, outputs), getattr(nn, final_activation)()).to(
        images.dtype
    )
    nn.init.normal_(block[1].weight), nn.init.normal_(block[1].bias)
    model(images)  # Moves the running statistics.
    logits = model.eval()[:-1](images).detach().numpy().squeeze()
    for source in (model, export_onnx(torch, model, images, tmp_path / "net.onnx", dynamo)):
        imported = import_model(source)
        assert (imported.network.precision, imported.network.depth) == (dtype, 1)
        actual = imported.network.forward(imported.extract_features(images))
        np.testing.assert_allclose(actual, logits, atol=1e-4)


def test_two_logits_round_as_they_do_in_torch(torch):
    """Their difference is 1 in exact arithmetic, and 0 in torch."""
    layer = torch.nn.Linear(1, 2)
    layer.weight.data, layer.bias.data = torch.ones(2, 1), torch.tensor([0.0, 1.0])
    model, rows = torch.nn.Sequential(layer), torch.tensor([[1e9], [1.0]])
    net = Network.from_torch(model)
    assert net.answers(rows.numpy()).tolist() == model(rows).argmax(dim=1).tolist() == [0, 1]


def test_unsupported_torch_model_error_names_the_cause(torch):
    nn = torch.nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    def wrap_in_linear_layers(*layers):
        return nn.Sequential(nn.Linear(4, 4), *layers, nn.Linear(4, 2))

    hooked = wrap_in_linear_layers()
    hooked[0].register_forward_hook(lambda module, arguments, output: -output)
    replaced = wrap_in_linear_layers()
    replaced[0].forward = lambda x: -x

    class Called(nn.Sequential):
        def __call__(self, x):
            return super().__call__(x.abs())

    for model, message in [
        (replaced, "was replaced"),
        (Called(nn.Linear(4, 2)), "was replaced"),
        (wrap_in_linear_layers().half(), "float16"),
        (wrap_in_linear_layers().bfloat16(), "bfloat16"),
        (wrap_in_linear_layers(nn.Linear(4, 4).double()), "same dtype"),
        (wrap_in_linear_layers(nn.Tanh()), "tanh"),
        (wrap_in_linear_layers(nn.Sigmoid()), "sigmoid"),
        (wrap_in_linear_layers(nn.Dropout()), "eval"),
        (wrap_in_linear_layers(nn.BatchNorm1d(4)), "eval"),
        (wrap_in_linear_layers(nn.BatchNorm1d(4, track_running_stats=False)).eval(), "batch_norm"),
        (wrap_in_linear_layers(Residual(nn.Linear(4, 4))), "add"),
        (Residual(nn.Linear(4, 4)), "add"),
        (hooked, "hook"),
        (wrap_in_linear_layers().append(nn.Sigmoid()), "sigmoid on values shaped"),
        (wrap_in_linear_layers().append(nn.Softmax(dim=0)), "axis of any softmax"),
    ]:
        with pytest.raises(PleatnetError, match=message):
            import_model(model)


def test_unsupported_onnx_model_error_names_the_cause(torch, tmp_path):
    class LinearThenFunction(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function, self.linear = function, torch.nn.Linear(4, 4)

        def forward(self, x):
            return self.function(self.linear(x))

    for function, message in [
        (torch.tanh, "Tanh"),
        (lambda z: z + z.relu(), "Add of two"),
        (lambda z: z * z, "Mul of two"),
        (lambda z: z.half().float(), "Cast to float32"),
        (lambda z: z.softmax(0), "is not the class"),
        (lambda z: 1 - z.softmax(1), "come from Softmax"),
    ]:
        path = export_onnx(
            torch, LinearThenFunction(function), torch.zeros(3, 4), tmp_path / "net.onnx"
        )
        with pytest.raises(PleatnetError, match=message):
            Network.from_onnx(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(PleatnetError, match="not a complete ONNX model"):
        Network.from_onnx(path)

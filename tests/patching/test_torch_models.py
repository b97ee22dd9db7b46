"""PyTorch modules of several architectures, and their ONNX exports. The runtime is the oracle."""

import copy
import io

import numpy as np
import pytest
from scipy.special import softmax

from pleatnet import export, patch
from pleatnet.errors import PleatnetError
from pleatnet.patching import to_patched_chain

pytestmark = pytest.mark.filterwarnings("ignore")


def run_onnx(model, *inputs):
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)})


@pytest.fixture(scope="module")
def nets():
    """Each module with its rows, and the submodule that reads its features."""
    torch = pytest.importorskip("torch")
    nn = torch.manual_seed(0) and torch.nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.head = nn.Linear(8, 8), nn.Linear(8, 3)

        def forward(self, x):
            x = x + nn.functional.gelu(self.inner(x))
            return self.head(x).log_softmax(dim=1), x

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(50, 8), nn.Linear(8, 3)
            self.block = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

        def forward(self, tokens, mask):
            states = self.block(self.embed(tokens), src_key_padding_mask=mask == 0)
            return self.head((states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True))

    class Plain(Residual):
        def forward(self, x):
            return self.head(self.inner((x.view(-1, 8) - 0.5) / 2).relu_())

    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    cnn = nn.Sequential(*layers, nn.Linear(8, 9), nn.ReLU(True), nn.Linear(9, 3), nn.Softmax(1))
    mask = 1 * (torch.arange(6) < torch.randint(3, 7, (130, 1)))
    return {
        "cnn": (cnn.eval(), (torch.randn(130, 1, 6, 6),), "5"),
        "residual": (Residual().eval(), (torch.randn(130, 8),), "head"),
        "transformer": (Transformer().eval(), (torch.randint(50, (130, 6)), mask), "head"),
        "plain": (Plain(), (torch.randn(130, 2, 4),), None),
        "linear": (nn.Linear(8, 3), (torch.randn(130, 8),), None),
    }


def select_rows(inputs, rows):
    return tuple(values[rows] for values in inputs) if inputs[1:] else inputs[0][rows]


def assert_drop_in_replacement(model, run, inputs):
    """Patch twice; each case must hold in a batch of 1, and other outputs be bit-identical."""
    before = run(model, *inputs)
    expected = before[:6].argmin(axis=1)
    first = patch(
        model, select_rows(inputs, slice(3)), expected[:3], keep=select_rows(inputs, slice(3, None))
    )
    cases, keep = select_rows(inputs, slice(3, 6)), select_rows(inputs, slice(6, None))
    patched = patch(first.model, cases, expected[3:], radius="auto", keep=keep)
    assert patched.keep_changed == patched.keep_inside == []
    assert run(patched.model, *inputs)[6:].tobytes() == before[6:].tobytes()
    assert run(model, *inputs).tobytes() == before.tobytes()
    single_outputs = np.vstack(
        [run(patched.model, *(x[index : index + 1] for x in inputs)) for index in range(6)]
    )
    probabilities = (
        single_outputs
        if np.allclose(single_outputs.sum(axis=1), 1)
        else softmax(single_outputs, axis=1)
    )
    assert probabilities[range(6), expected].min() >= 0.9
    assert f"box of {'the' if patched.features_name else 'inputs'}" in str(patched)
    return patched


@pytest.mark.parametrize("name", ["cnn", "residual", "transformer", "plain", "linear"])
def test_patched_module_is_a_drop_in_replacement(nets, name):
    import torch

    def run(module, *inputs):
        output = module(*inputs)
        return (output[0] if name == "residual" else output).detach().numpy()

    model, inputs, features = nets[name]
    patched = assert_drop_in_replacement(model, run, inputs)
    assert isinstance(patched.model, type(model))
    assert patched.features_name == features
    duplicate = copy.deepcopy(patched.model)
    if name == "cnn":
        torch.save(patched.model, saved := io.BytesIO())
        duplicate = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    assert np.array_equal(run(duplicate, *inputs), run(patched.model, *inputs))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["cnn", "residual", "transformer"])
def test_output_of_both_torch_onnx_exporters_is_patched(nets, name, dynamo, tmp_path):
    import torch

    onnx, _ = map(pytest.importorskip, ["onnx", "onnxscript"])
    (model, inputs, _), path = nets[name], tmp_path / "net.onnx"
    names = ["x", "mask"][: len(inputs)]
    dynamic_options = {"dynamic_axes": {value: {0: "rows"} for value in names}}
    dynamic_options = {"dynamic_shapes": [{0: "rows"}] * len(names)} if dynamo else dynamic_options
    torch.onnx.export(
        model, inputs, path, input_names=names, dynamo=dynamo, verbose=False, **dynamic_options
    )
    original, inputs = onnx.load(path), [value.numpy() for value in inputs]
    patched = assert_drop_in_replacement(
        original, lambda *arguments: run_onnx(*arguments)[0], inputs
    )
    onnx.checker.check_model(patched.model, full_check=True)

    external_options = {
        "save_as_external_data": True,
        "size_threshold": 200,
        "convert_attribute": True,
    }
    onnx.save(copy.deepcopy(patched.model), path, **external_options)
    named = {key: value[:7] for key, value in zip(names, inputs, strict=True)}
    repatched = patch(path, named, patched.predict(named))
    written = onnx.load(export(repatched, tmp_path / "fixed.onnx").path)
    assert written.graph.input == original.graph.input
    assert written.graph.output == original.graph.output
    assert written.metadata_props == original.metadata_props
    chain, features = to_patched_chain(tmp_path / "fixed.onnx", named)
    assert chain.changed(features).tolist() == [*range(6)]
    with pytest.raises(PleatnetError, match="Only a chain"):
        export(repatched, tmp_path / "fixed.h")


def test_features_can_be_named(nets):
    model, (X,), _ = nets["cnn"]
    assert patch(model, X[:1], [0], features="7").dense.n_inputs == 9
    with pytest.raises(PleatnetError, match="'5', '6' and '7'"):
        patch(model, X[:1], [0], features="0")


def test_large_branch_is_run_on_small_batches():
    """It holds a value for each row and side, so thousands of rows at once would take gigabytes."""
    torch = pytest.importorskip("torch")
    sizes = []

    class RecordingLinear(torch.nn.Linear):
        def forward(self, x):
            sizes.append(len(x))
            return super().forward(x)

    model, X = RecordingLinear(8, 3), torch.randn(5000, 8)
    patched = patch(model, X[:200], model(X[:200]).argmin(dim=1), keep=X[200:999])
    sizes.clear()
    assert patched.predict(X)[:200].tolist() == model(X[:200]).argmin(dim=1).tolist()
    assert max(sizes) * patched.added < 1_000_000


@pytest.mark.parametrize("name", ["single logit", "convolution"])
def test_single_logit_and_convolution_readouts_are_patched(name, tmp_path):
    torch, onnx = map(pytest.importorskip, ["torch", "onnx"])
    nn = torch.manual_seed(0) and torch.nn

    class SingleLogit(nn.Sequential):
        def forward(self, x):
            return super().forward(x)[:, 0]

    pooled = nn.Conv2d(2, 5, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1)
    model, X = nn.Sequential(*pooled, nn.Conv2d(5, 3, 1), nn.Flatten()), torch.randn(50, 2, 4, 4)
    if name == "single logit":
        model = SingleLogit(*pooled, nn.Flatten(), nn.Linear(5, 1))
    dynamic_options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(model, (X,), tmp_path / "net.onnx", dynamo=False, **dynamic_options)
    for source, run in [
        (model, lambda module: module(X).detach().numpy()),
        (onnx.load(tmp_path / "net.onnx"), lambda graph: run_onnx(graph, X.numpy())[0]),
    ]:
        before = run(source)
        expected = before[:3].argmin(axis=1) if before.ndim > 1 else 1 * (before[:3] < 0)
        after = run(patch(source, X[:3], expected, keep=X[3:]).model)
        assert after[3:].tobytes() == before[3:].tobytes()
        logits = after if after.ndim > 1 else np.c_[0 * after, after]
        assert softmax(logits, axis=1)[range(3), expected].min() >= 0.9

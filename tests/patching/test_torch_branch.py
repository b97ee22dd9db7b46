"""Every way to run, copy, trace or cast a patched module keeps the patch, or raises an error."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

from pleatnet import Network, certify, patch, restore_patch
from pleatnet.errors import PleatnetError

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")
CASE_COUNT = 3


class Functional(nn.Module):
    """A chain whose features are read by the root module, and then modified in place."""

    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(4, 6), nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.hidden(x.view(-1, 4).clone().mul_(2)).relu()).softmax(dim=1)

    def predict(self, x):
        return self.forward(x).argmax(dim=1)


class Postprocessed(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.head = function, nn.Linear(4, 6)

    def forward(self, x):
        return self.function(self.head(x))


def create_mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(True), nn.Linear(6, 3), nn.Softmax(1))


ARCHITECTURES = {
    "sequential": create_mlp,
    "nested": lambda: nn.Sequential(nn.Linear(4, 4), nn.Tanh(), create_mlp()),
    "last layer": lambda: nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3)),
    "functional": Functional,
    "linear": lambda: nn.Linear(4, 3),
}


def patch_architecture(name):
    torch.manual_seed(0)
    original, X = ARCHITECTURES[name]().eval(), torch.randn(40, 4)
    labels = original(X[:CASE_COUNT]).argmin(dim=1)
    model = patch(original, X[:CASE_COUNT], labels, keep=X[CASE_COUNT:]).model
    return SimpleNamespace(name=name, original=original, model=model, X=X, labels=labels)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def patched(request):
    return patch_architecture(request.param)


def assert_patched(patched, outputs, tolerance=0.0):
    outputs = torch.as_tensor(outputs).float()
    assert outputs[:CASE_COUNT].argmax(dim=1).tolist() == patched.labels.tolist()
    expected = patched.original(patched.X)[CASE_COUNT:]
    torch.testing.assert_close(outputs[CASE_COUNT:], expected, rtol=tolerance, atol=tolerance)


def save_and_load(value, **options):
    torch.save(value, buffer := io.BytesIO())
    return torch.load(io.BytesIO(buffer.getvalue()), **options)


def export_program(model, X, strict):
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(model, (X[-2:].clone(),), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, buffer := io.BytesIO())
    return torch.export.load(io.BytesIO(buffer.getvalue())).module()


def compile_module(model, X):
    torch.compiler.reset()
    return torch.compile(model, fullgraph=True, backend="aot_eager")


ROUTES = {
    "forward": lambda model, X: model.forward,
    "class forward": lambda model, X: lambda x: type(model).forward(model, x),
    "parent": lambda model, X: nn.Sequential(model),
    "copy": lambda model, X: copy.copy(model),
    "deepcopy": lambda model, X: copy.deepcopy(model),
    "pickle": lambda model, X: pickle.loads(pickle.dumps(model)),
    "torch.save": lambda model, X: save_and_load(model, weights_only=False),
    "fx": lambda model, X: torch.fx.symbolic_trace(model),
    "compile": compile_module,
    "strict export": lambda model, X: export_program(model, X, strict=True),
    "export": lambda model, X: export_program(model, X, strict=False),
    "functional_call": lambda model, X: (
        lambda x: torch.func.functional_call(model, dict(model.named_parameters()), x)
    ),
    "to": lambda model, X: copy.deepcopy(model).to("cpu", torch.float32),
}


@pytest.mark.parametrize("route", ROUTES)
def test_route_keeps_the_patch(patched, route):
    assert_patched(patched, ROUTES[route](patched.model, patched.X)(patched.X))


def test_vmap_keeps_the_patch(patched):
    assert_patched(patched, torch.vmap(patched.model)(patched.X[:, None])[:, 0], 1e-4)


@pytest.mark.parametrize(("name", "dynamo"), [("functional", True), ("nested", False)])
def test_onnx_export_keeps_the_patch(name, dynamo, tmp_path):
    runtime, _ = map(pytest.importorskip, ["onnxruntime", "onnxscript"])
    patched, path = patch_architecture(name), tmp_path / "net.onnx"
    torch.onnx.export(patched.model, (patched.X,), path, input_names=["x"], dynamo=dynamo)
    (outputs,) = runtime.InferenceSession(path).run(None, {"x": patched.X.numpy()})
    assert_patched(patched, outputs, 1e-5)


def test_torchscript_is_refused(patched):
    # torch 2.16 has no public torch.jit.script; earlier versions export this function as that.
    with pytest.raises(PleatnetError, match="TorchScript cannot compile"):
        torch.jit._script.script(patched.model)


def test_method_that_calls_forward_keeps_the_patch():
    patched = patch_architecture("functional")
    assert patched.model.predict(patched.X[:CASE_COUNT]).tolist() == patched.labels.tolist()


@pytest.mark.parametrize("name", ["sequential", "nested", "last layer"])
def test_slices_and_layers_keep_the_patch(name):
    patched = patch_architecture(name)
    model, X = patched.model, patched.X
    assert_patched(patched, model[:](X))
    rebuilt = nn.Sequential(*model)
    for route in ("forward", "fx", "compile"):
        assert_patched(patched, ROUTES[route](rebuilt, X)(X))
    for index in range(1, len(model)):
        hidden = model[:index](X)
        model[:index](X.flip(0))  # Its features must not replace those of the first call.
        assert_patched(patched, model[index:](hidden))


def test_last_layer_without_its_features_raises():
    patched = patch_architecture("functional")
    patched.model(patched.X)
    with pytest.raises(PleatnetError, match="did not run in the same call"):
        patched.model.head(torch.zeros(len(patched.X), 6))


def test_slice_of_a_sequential_that_adds_the_branch_raises():
    class Scaled(nn.Sequential):
        def forward(self, x):
            return super().forward(x) / 2

    model, X = Scaled(nn.Linear(4, 3)), torch.randn(1, 4)
    with pytest.raises(PleatnetError, match="would drop the patch"):
        patch(model, X, model(X).argmin(dim=1)).model[:]


def test_method_that_skips_the_forward_of_the_adder_raises():
    class Calibrated(Functional):
        def forward(self, x):
            return self.compute_logits(x)

        def compute_logits(self, x):
            return self.head(self.hidden(x).tanh()) / 2

    original, X = Calibrated(), torch.randn(1, 4)
    labels = original(X).argmin(dim=1)
    model = patch(original, X, labels).model
    for module in (model, restore_patch(original, model.state_dict())):
        assert module.predict(X) == labels
        with pytest.raises(PleatnetError, match="outside the forward method"):
            module.compute_logits(X)


def test_exported_program_refuses_lower_precision():
    patched = patch_architecture("sequential")
    with pytest.raises(RuntimeError, match="dtype"):
        export_program(patched.model, patched.X, strict=False).half()(patched.X.half())


def test_compile_with_a_graph_break_keeps_the_patch():
    patched = patch_architecture("sequential")
    patched.model[1].register_forward_hook(lambda *_: torch._dynamo.graph_break())
    torch.compiler.reset()
    compiled = torch.compile(patched.model, backend="eager")
    assert_patched(patched, compiled(patched.X.flip(0)).flip(0), 1e-6)
    assert_patched(patched, compiled(patched.X))


def negate_output(layer):
    layer.register_forward_hook(lambda module, inputs, output: -output)


def prune_weights(layer):
    pytest.importorskip("torch.nn.utils.prune").l1_unstructured(layer, "weight", 0.3)


@pytest.mark.parametrize(
    "modify", [negate_output, prune_weights, nn.utils.parametrizations.weight_norm]
)
def test_last_layer_with_hooks_or_parametrizations_is_patched(modify):
    torch.manual_seed(0)
    original, X = ARCHITECTURES["last layer"]().eval(), torch.randn(40, 4)
    modify(original[2])
    labels = original(X[:CASE_COUNT]).argmin(dim=1)
    model = patch(original, X[:CASE_COUNT], labels, keep=X[CASE_COUNT:]).model
    patched = SimpleNamespace(original=original, X=X, labels=labels)
    assert_patched(patched, model.forward(X))
    assert_patched(patched, restore_patch(original, model.state_dict())(X))


def test_threads_do_not_share_features():
    patched, barrier = patch_architecture("sequential"), Barrier(2, timeout=60)

    def wait_for_other_thread(*arguments):
        barrier.wait()

    patched.model[1].register_forward_hook(wait_for_other_thread)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(patched.model, [patched.X, patched.X.flip(0)])
    assert_patched(patched, first)
    assert_patched(patched, second.flip(0), 1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_lower_precision_raises_and_changes_nothing(patched, dtype):
    model = copy.deepcopy(patched.model)
    for cast in (model.to, model.type):
        with pytest.raises(PleatnetError, match=f"In {dtype}"):
            cast(dtype)
    with torch.autocast("cpu", dtype), pytest.raises(PleatnetError, match="autocast"):
        model(patched.X)
    assert_patched(patched, model(patched.X))
    with pytest.raises(PleatnetError, match="patch is proven in"):
        torch.fx.symbolic_trace(model).to(dtype)(patched.X.to(dtype))


def test_double_keeps_the_patch(patched):
    model = copy.deepcopy(patched.model).double()
    assert_patched(patched, model(patched.X.double()), 1e-4)
    assert_patched(patched, model.float()(patched.X))


def test_double_keeps_a_case_that_has_no_radius():
    model, X = create_mlp(), torch.randn(1, 4, dtype=torch.float64)
    labels = model(X.float()).argmin(dim=1)
    assert patch(model, X, labels, radius=0).model.double()(X).argmax(dim=1) == labels


def test_state_dict_is_restored(patched):
    state_dict = save_and_load(patched.model.state_dict(), weights_only=True)
    assert set(patched.original.state_dict()) < set(state_dict)
    for template in (ARCHITECTURES[patched.name]().half(), patched.model):
        assert_patched(patched, restore_patch(template, state_dict)(patched.X))
    with pytest.raises(PleatnetError, match="holds no patch"):
        restore_patch(patched.original, patched.original.state_dict())
    with pytest.raises(PleatnetError, match="was cast to"):
        restore_patch(patched.original, {key: value.half() for key, value in state_dict.items()})
    with pytest.raises(PleatnetError, match="does not match"):
        restore_patch(nn.Sequential(nn.Linear(2, 2)), state_dict)


def test_second_patch_keeps_the_first_inside_a_parent(patched):
    labels = patched.original(patched.X[:5]).argmin(dim=1)
    parent = nn.Sequential(patched.model)
    model = patch(parent, patched.X[3:5], labels[3:], keep=patched.X[5:]).model
    assert model(patched.X[:5]).argmax(dim=1).tolist() == labels.tolist()
    assert torch.equal(model(patched.X)[5:], patched.original(patched.X)[5:])


def test_patch_in_an_earlier_layer_is_refused():
    patched = patch_architecture("linear")
    with pytest.raises(PleatnetError, match="'0' holds a patch"):
        patch(nn.Sequential(patched.model, nn.Linear(3, 2)), patched.X[:1], [0])


@pytest.mark.parametrize("name", ["chain", "features", "linear"])
def test_module_pickled_by_0_3_0_is_migrated(name):
    path = Path(__file__).parent / "data" / "torch_modules_0_3_0.pt"
    stored = torch.load(path, weights_only=False)[name]
    model, X, labels = stored["model"], stored["X"], stored["labels"].tolist()
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in model.modules())
    for route in ("forward", "pickle", "fx"):
        torch.testing.assert_close(ROUTES[route](model, X)(X), stored["outputs"])
    if name != "linear":
        torch.testing.assert_close(nn.Sequential(*model)(X), stored["outputs"])
    labels.append(int(model(X[3:4]).argmin()))
    assert patch(model, X[3:4], labels[3:], keep=X[4:]).predict(X[:4]).tolist() == labels


@dataclass
class Prediction:
    logits: object
    label: object


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z.softmax(axis=0),
        lambda z: torch.log_softmax(z, 0),
        lambda z: z.argmax(axis=0),
        lambda z: z.argmax(),
        lambda z: z.view(-1, 3, 2).softmax(1).flatten(1),
        lambda z: (z, z.softmax(axis=0)),
        lambda z: {"logits": z, "label": z.argmax()},
        lambda z: Prediction(z, z.softmax(1).argmax(axis=0)),
    ],
)
@pytest.mark.parametrize("row_count", [1, 6])
def test_output_that_differs_from_the_logits_is_refused(function, row_count):
    torch.manual_seed(0)
    model, X = Postprocessed(function), torch.randn(row_count, 4)
    labels = model.head(X).argmax(dim=1).numpy()
    for claim in (patch, certify, lambda model, *_: Network.from_torch(model)):
        with pytest.raises(PleatnetError, match="axis of any softmax or argmax"):
            claim(model, X, labels)


@pytest.mark.parametrize(
    ("function", "get_labels"),
    [
        (lambda z: z.softmax(axis=1), lambda output: output.argmax(dim=1)),
        (lambda z: z.argmax(axis=-1), lambda output: output),
        (lambda z: (z, z.argmax(1).tolist(), None), lambda output: output[1]),
        (lambda z: Prediction(z, z.softmax(1).argmax(1)), lambda output: output.label),
    ],
)
def test_output_that_follows_the_logits_is_patched(function, get_labels):
    torch.manual_seed(0)
    model, X = Postprocessed(function), torch.randn(6, 4)
    labels = model.head(X).argmin(dim=1)
    assert np.array_equal(get_labels(patch(model, X, labels).model(X)), labels)

"""Recording one run of a PyTorch module, and reading steps from the record."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.importers.steps import Step, build_arithmetic_step, build_batch_norm_step

# These operations preserve a row's values and their order.
_IDENTITY_OPERATIONS = {
    "flatten",
    "view",
    "reshape",
    "squeeze",
    "unsqueeze",
    "contiguous",
    "clone",
    "detach",
}
_IDENTITY_OPERATIONS |= {"dropout", "float", "double", "to"}
_CLASS_SELECTION_OPERATIONS = {"sigmoid", "softmax", "log_softmax", "argmax"}
_METADATA_OPERATIONS = {"size", "dim", "numel", "len", "shape", "ndim", "dtype", "device"}
TRAINING_MODE_MESSAGE = (
    "The model is in training mode, where a row's outputs vary. Call model.eval() first."
)


@dataclass(eq=False)
class Call:
    """An operation on values that come from the inputs. An input is a call without a name."""

    name: str
    result: Any
    arguments: dict[Any, Any]  # By position or keyword. A computed tensor is replaced by its Call.
    # With more than one use, the result may be modified in place or affect control flow.
    uses: int = 0
    consumers: list[str] = field(default_factory=list)  # The submodules whose input is `result`.
    producers: list[str] = field(default_factory=list)  # The submodules that return `result`.

    @property
    def sources(self) -> list[Call]:
        return [argument for argument in self.arguments.values() if isinstance(argument, Call)]


def call_module(model: Any, inputs: Any) -> Any:
    """Call the model with a dict of keyword arguments, or a tuple of positional ones."""
    with import_extra("torch", "torch").no_grad():
        return model(**inputs) if isinstance(inputs, dict) else model(*inputs)


def flatten_outputs(outputs: Any, prefix: str = "output") -> Iterator[tuple[str, Any]]:
    """Yield each value that a module returned, with a name such as ``output['logits']``."""
    from torch.utils._pytree import keystr, tree_flatten_with_path

    def is_value_list(node: Any) -> bool:  # As from `tolist()`: one output, not one for each row.
        return isinstance(node, list) and all(
            np.isscalar(item) or is_value_list(item) for item in node
        )

    for path, leaf in tree_flatten_with_path(outputs, is_leaf=is_value_list)[0]:
        name = prefix + keystr(path)
        if is_dataclass(leaf):
            for member in fields(leaf):
                yield from flatten_outputs(getattr(leaf, member.name), f"{name}.{member.name}")
        else:
            yield name, leaf


def trace_module(model: Any, inputs: Any) -> tuple[list[Call], dict[str, Call | None]]:
    """Run the model; return its calls, and by output name the call that computed it, if any."""
    torch = import_extra("torch", "torch")
    from torch.utils._pytree import tree_leaves

    calls: list[Call] = []
    call_by_tensor_id: dict[int, Call] = {}  # An in-place operation preserves the id.
    run_counts: Counter[str] = Counter()

    def record_call(name: str, result: Any, arguments: dict[Any, Any]) -> None:
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            calls.append(Call(name, tensor, arguments))
            call_by_tensor_id[id(tensor)] = calls[-1]

    class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
        def __torch_function__(self, function: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
            owner = function.__self__ if function.__name__ == "__get__" else function
            name, kwargs = getattr(owner, "__name__", "").strip("_"), kwargs or {}
            if "dropout" in name and kwargs.get("training") and kwargs.get("p"):
                raise PleatnetError(TRAINING_MODE_MESSAGE)
            arguments_by_key = dict(enumerate(tree_leaves(args))) | kwargs
            call = Call(
                name,
                None,
                {key: call_by_tensor_id.get(id(v), v) for key, v in arguments_by_key.items()},
            )
            result = function(*args, **kwargs)
            if call.sources and name not in _METADATA_OPERATIONS:
                record_call(name, result, call.arguments)
                for source in call.sources:
                    # Logits may be output together with their softmax, so that is not a use.
                    source.uses += name not in _CLASS_SELECTION_OPERATIONS
            return result

    def record_module_input(name: str, module: Any, args: tuple[Any, ...]) -> None:
        run_counts[name] += 1
        if name and args and id(args[0]) in call_by_tensor_id:
            call_by_tensor_id[id(args[0])].consumers.append(name)

    def record_module_output(name: str, module: Any, args: Any, result: Any) -> None:
        if id(result) in call_by_tensor_id:
            call_by_tensor_id[id(result)].producers.append(name)

    record_call("", inputs, {})
    with ExitStack() as hooks, Recorder():
        for name, module in model.named_modules():
            hooks.enter_context(
                module.register_forward_pre_hook(partial(record_module_input, name))
            )
            hooks.enter_context(
                module.register_forward_hook(partial(record_module_output, name), prepend=True)
            )
        outputs = call_module(model, inputs)
    for call in calls:  # A module that runs twice would read or add the branch twice.
        call.consumers = [name for name in call.consumers if run_counts[name] == 1]
        call.producers = [name for name in call.producers if run_counts[name] == 1]
    return calls, {
        name: call_by_tensor_id.get(id(value)) for name, value in flatten_outputs(outputs)
    }


def find_candidate_logits(call: Call) -> Call:
    """Return the call before an output's reshaping, softmax, sigmoid or argmax.

    This only locates the logits: `Host.check_outputs` compares the output's values with them.
    """
    while isinstance(source := call.arguments.get(0), Call) and source.uses <= 1:
        shape = tuple(source.result.shape)
        if call.name == "sigmoid" and np.prod(shape[1:]) > 1:  # A multi-label output.
            call.name += f" on values shaped {shape} (not one class per row)"
        if call.name not in _CLASS_SELECTION_OPERATIONS and not _is_identity(call, source):
            break
        call = source
    return call


def find_dependents(calls: list[Call], source: Call) -> set[Call]:
    """Return `source` and every call that is computed from it."""
    dependents = {source}
    for call in calls:
        if dependents.intersection(call.sources):
            dependents.add(call)
    return dependents


def _is_identity(call: Call, source: Call) -> bool:
    """Whether a call preserves each row's values and order, as `[:, 0]` does with one logit."""
    if call.name == "getitem":
        takes_all_rows = isinstance(call.arguments.get(1), slice | EllipsisType)
        return takes_all_rows and source.result.shape == (call.result.numel(), 1)
    return call.name in _IDENTITY_OPERATIONS


def read_step(call: Call, batch_size: int) -> Step | None:
    """Return `call` as a step, or None if it is not one. `batch_size` is that of the trace."""
    arguments, name, shape = call.arguments, call.name, call.result.shape
    if len(call.sources) != 1 or call.uses > 1:
        return None
    (source,) = call.sources
    if name in ("add", "mul") and arguments.get(1) is source:
        arguments = arguments | {0: source, 1: arguments[0]}
    has_same_dtype_and_rows = (
        call.result.dtype == source.result.dtype and shape[:1] == source.result.shape[:1]
    )
    if not has_same_dtype_and_rows or arguments.get(0) is not source:
        return None

    def get_constant(position: int, keyword: str = "", default: float = 0.0) -> Any:
        value: Any = arguments.get(position, arguments.get(keyword))
        value = value.detach().cpu().double() if hasattr(value, "detach") else value
        return np.asarray(default if value is None else value, np.float64)

    if name == "linear" and shape.numel() == batch_size * shape[-1]:
        return Step(source, get_constant(1, "weight"), get_constant(2, "bias"))
    if name in ("conv1d", "conv2d", "conv3d") and shape.numel() == batch_size * shape[1]:
        kernel = get_constant(1, "weight")
        if kernel.shape[1:] == source.result.shape[1:]:  # It covers its whole input.
            return Step(source, kernel.reshape(len(kernel), -1), get_constant(2, "bias"))
    if shape.numel() != source.result.numel():
        return None
    if _is_identity(call, source) or name in ("relu", "neg"):
        return Step(source, -1.0 if name == "neg" else 1.0, relu=name == "relu")
    if name == "batch_norm" and len(shape) == 2 and arguments.get(1) is not None:
        statistics = (
            get_constant(3, "weight", 1),
            get_constant(4, "bias"),
            get_constant(1),
            get_constant(2),
        )
        return build_batch_norm_step(source, *statistics, epsilon=get_constant(7, "eps"))
    if name in ("add", "sub", "mul", "div") and len(arguments) == 2:
        return build_arithmetic_step(
            source, name, np.broadcast_to(get_constant(1, "other"), shape)[0].ravel()
        )
    return None

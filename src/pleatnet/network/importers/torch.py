"""PyTorch modules, read from one traced run, and networks converted to modules."""

import copy
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.bump import Branch
from pleatnet.network.importers.host import Host, wrap_runtime_errors
from pleatnet.network.importers.rows import as_array, split_batches
from pleatnet.network.importers.steps import Step, find_logits
from pleatnet.network.importers.torch_branch import TorchBranch, find_branch, remove_branch
from pleatnet.network.importers.torch_trace import (
    TRAINING_MODE_MESSAGE,
    Call,
    call_module,
    find_candidate_logits,
    find_dependents,
    flatten_outputs,
    read_step,
    trace_module,
)
from pleatnet.utils.arrays import Layer


class TorchHost(Host):
    """The host of a module. Its features are a submodule's input, and its logits one's output."""

    _readers: Sequence[str] = ()  # The submodules whose input is the features, in call order.
    _guards: Sequence[str] = ()  # See `TorchBranch.guards`.

    def __init__(self, model: Any, features: str | None = None, X: Any = None) -> None:
        self.model, self.unpatched = model, copy_without_branch(model)
        if any(
            m.training and getattr(m, "running_mean", None) is not None for m in model.modules()
        ):
            raise PleatnetError(TRAINING_MODE_MESSAGE)
        branch = find_branch(dict(model.named_buffers()))
        input_sizes = [
            module.in_features for module in model.modules() if hasattr(module, "in_features")
        ]
        with wrap_runtime_errors(
            "X" if X is not None else "flat rows, so it is no chain of dense layers"
        ):
            example = self._convert_to_tensors(np.zeros((2, *input_sizes[:1])) if X is None else X)
            if not (parts := split_batches(example, 2)):
                raise PleatnetError("X has no rows. Give at least one.")
            calls, outputs = trace_module(self.unpatched, _clone_inputs(parts[0]))
        self._shape = calls[0].result.shape
        candidates = {find_candidate_logits(call): name for name, call in outputs.items() if call}
        logits, obstacle, steps = find_logits(
            candidates, self._read_step, {call: call.sources for call in calls}
        )
        dependents = find_dependents(calls, logits)
        self.auxiliary_outputs = {name for name, call in outputs.items() if call not in dependents}
        if not obstacle and (steps[0].source.uses > 1 or not calls[1].name):
            obstacle = "another use of its inputs"
        self.obstacle = _describe_alteration(self.unpatched) or obstacle
        self._logit_producers = logits.producers[:1]
        precision = str(logits.result.dtype).removeprefix("torch.")
        if branch:
            reader, adder = branch.reader, branch.adder
            aliases: list[str] = next(
                (step.source.consumers for step in steps if reader in step.source.consumers), []
            )
            if self._logit_producers != [adder] or not (
                aliases or (reader == "" and not self.obstacle)
            ):
                raise PleatnetError(
                    f"The submodule {adder!r} holds a patch, but dense layers do not lead from its "
                    "features to this model's logits through it. Pass the patched module itself."
                )
            features = features if features in aliases else next(iter(aliases), None)
        features_call = self._set_layers(steps, lambda call: call.consumers, features, precision)
        self._readers = features_call.consumers
        results = [*(step.source for step in steps[1:]), logits]
        *_, dense_result = (
            call for call, step in zip(results, steps, strict=True) if step.is_dense
        )
        # The adder is still running when the last dense layer returns only if it is an ancestor.
        self._guards = [
            name
            for name in dense_result.producers[:1]
            for adder in self._logit_producers
            if name != adder and (not adder or name.startswith(f"{adder}."))
        ]
        if branch:
            self.bumps = Branch(*map(as_array, branch.weights)).to_bumps(self.n_features)

    def _read_step(self, call: Call) -> Step | str:
        """Return `call` as a step, or else a description of its operation; "" for an input."""
        if (step := read_step(call, self._shape[0])) or not call.name:
            return step or ""
        if call.uses > 1:
            return f"{call.name} whose result is used twice"
        if call.name == "linear":
            return "linear on each token or pixel"
        module_types = [
            type(self.unpatched.get_submodule(name)).__name__ for name in call.producers[:1]
        ]
        return " in ".join([call.name, *module_types])

    def _convert_to_tensors(self, X: Any) -> Any:
        """Return X as the module's keyword or positional arguments."""
        torch = import_extra("torch", "torch")
        parameter = next(
            (p for p in self.model.parameters() if p.is_floating_point()), torch.zeros(0)
        )
        # An array's integers are token ids if the model has an embedding, and else measurements.
        has_embedding = any(
            "Embedding" in type(module).__name__ for module in self.unpatched.modules()
        )

        def to_tensor(data: Any) -> Any:
            values = data if torch.is_tensor(data) else torch.tensor(as_array(data).copy())
            keeps_integers = not values.is_floating_point() and (has_embedding or values is data)
            return values.to(parameter.device, values.dtype if keeps_integers else parameter.dtype)

        if isinstance(X, Mapping):
            return {name: to_tensor(values) for name, values in X.items()}
        return tuple(map(to_tensor, X if isinstance(X, tuple) else [X]))

    def _convert_inputs(self, X: Any, argument: str) -> Any:
        return self._convert_to_tensors(
            X if self.features_name else X.reshape(-1, *self._shape[1:])
        )

    def _run_batch(self, inputs: Any, features: bool) -> Any:
        captured, thread, adder = [], threading.get_ident(), self._get_adder()

        def capture(module: Any, arguments: Any, *output: Any) -> None:
            if threading.get_ident() == thread:  # Other threads may be running the same module.
                captured.append((output or arguments)[0].clone())

        if features:
            reader = self.model.get_submodule(self.features_name or "")
            hook = reader.register_forward_pre_hook(capture)
        else:
            hook = self.model.get_submodule(adder).register_forward_hook(capture, prepend=True)
        with hook:
            call_module(self.model, _clone_inputs(inputs))
        first, *_ = inputs.values() if isinstance(inputs, dict) else inputs
        return as_array(captured[0]).reshape(len(first), -1)

    def _run_outputs(self, inputs: Any) -> dict[str, Any]:
        torch = import_extra("torch", "torch")
        arrays: dict[str, Any] = {}
        for name, value in flatten_outputs(call_module(self.model, _clone_inputs(inputs))):
            if torch.is_tensor(value):  # numpy has no bfloat16.
                arrays[name] = as_array(value.float() if value.dtype == torch.bfloat16 else value)
            elif isinstance(value, np.ndarray | list) or np.isscalar(value):
                arrays[name] = value
        return arrays

    def _get_adder(self) -> str:
        """Return the name of the innermost submodule whose output is the logits."""
        if not self._logit_producers:
            raise PleatnetError(
                "The logits are not the output of a submodule, so nothing can be added to them. "
                "Return them from one, or export the model to ONNX."
            )
        return self._logit_producers[0]

    def _find_reader(self) -> str:
        """Return the name of the submodule that reads the features.

        In an nn.Sequential it is the first layer, which a slice shares with the original.
        """
        torch = import_extra("torch", "torch")
        reader = self.features_name or next(iter(self._readers), "")
        for name in self._readers:
            module = self.unpatched.get_submodule(reader)
            if isinstance(module, torch.nn.Sequential) and module[
                0
            ] is self.unpatched.get_submodule(name):
                reader = name
        return reader

    def locate_branch(self, weights: Sequence[Any]) -> TorchBranch:
        """Return `weights`, a tensor per field of `Branch`, with the submodules to run them."""
        reader, adder = self._find_reader(), self._get_adder()
        return TorchBranch(reader, self.n_features, adder, weights, self._guards)


def _clone_inputs(inputs: Any) -> Any:
    """Copy the inputs, as a module may change them in place."""
    from torch.utils._pytree import tree_map

    return tree_map(lambda tensor: tensor.clone(), inputs)


def copy_without_branch(model: Any) -> Any:
    """Return an unpatched deep copy of `model`, which shares no tensors with it."""
    torch = import_extra("torch", "torch")

    if isinstance(model, torch.jit.ScriptModule) or hasattr(model, "_orig_mod"):
        raise PleatnetError("TorchScript or torch.compile hides the layers. Pass the plain module.")
    # Pruning leaves tensors that deepcopy refuses.
    tensors = [t for m in model.modules() for t in vars(m).values() if torch.is_tensor(t)]
    unpatched = copy.deepcopy(model, {id(tensor): tensor.detach().clone() for tensor in tensors})
    remove_branch(unpatched)
    return unpatched


def _describe_alteration(model: Any) -> str:
    """Describe a submodule that has hooks or a replaced `forward` or `__call__`, or return ""."""
    default_call = import_extra("torch", "torch").nn.Module.__call__
    for module in model.modules():
        if module._forward_hooks or module._forward_pre_hooks:
            return f"a hook on {type(module).__name__}"
        if "forward" in vars(module) or type(module).__call__ is not default_call:
            return f"a {type(module).__name__} whose forward or __call__ was replaced"
    return ""


def build_torch_sequential(layers: Iterable[Layer]) -> Any:
    """Return an nn.Sequential that holds copies of the weights and gives (rows, outputs)."""
    torch = import_extra("torch", "torch")
    modules = []
    for weights, bias in layers:
        # The meta device skips initialisation, which would advance the user's random generator.
        linear = torch.nn.Linear(weights.shape[1], len(bias), device="meta")
        linear.weight = torch.nn.Parameter(torch.tensor(weights))
        linear.bias = torch.nn.Parameter(torch.tensor(bias))
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules[:-1])

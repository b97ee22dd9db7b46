"""The branch of a patched PyTorch module, as buffers and `forward` methods in its module tree.

The *reader* is the submodule whose input is the features, and the *adder* is the one whose output
is the logits. They and their common ancestors get a subclass of their own class, so attributes,
indices and `state_dict` keys are unchanged. The buffers that a module holds determine its role.

The user's code runs between the reader and the adder, so the features cannot be passed as an
argument. They are stored per thread, for the duration of the outermost patched `forward`. If that
call returns before the adder runs, as a slice of an nn.Sequential does, they become an attribute of
the tensor that it returns. So the adder never uses the features of another call, and it raises an
error if it has none.

Importing this module imports torch.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from pleatnet.errors import PleatnetError
from pleatnet.network.importers.torch_branch import (
    ADDER_BUFFERS,
    GUARD_BUFFER,
    PATCH_BUFFERS,
    READER_BUFFER,
    TorchBranch,
)

_TENSOR_TYPES = (torch.Tensor, torch.fx.Proxy)


class _CallState(threading.local):
    """`features` is None outside a patched `forward`, and otherwise holds at most one tensor."""

    def __init__(self) -> None:
        self.features: list[Any] | None = None


_CALL_STATE = _CallState()


def _require_precision(dtype: torch.dtype, proven_dtype: torch.dtype) -> None:
    if dtype not in (proven_dtype, torch.float64):
        raise PleatnetError(
            f"This module's patch is proven in {proven_dtype}. In {dtype}, rounding can move a "
            "case out of its box, where it would get the unpatched answer. Keep the module in "
            f"{proven_dtype}, and run it with autocast disabled."
        )


@torch.fx.wrap  # One node in an fx graph, so that the dtype checks run with the graph.
def add_branch(logits: Any, features: Any, weights: list[Any], proven_dtype: torch.dtype) -> Any:
    """Return the logits plus the branch, whose inputs are rounded to `proven_dtype`."""
    columns, starts, slopes, lifts = weights
    _require_precision(features.dtype, proven_dtype)
    _require_precision(logits.dtype, proven_dtype)
    distances = (features[:, columns].to(proven_dtype) - starts) * slopes
    heights = (1 - distances.relu().sum(dim=2)).relu()
    return logits + (heights @ lifts).reshape(logits.shape).to(logits.dtype)


class PatchedModule(torch.nn.Module):
    """The mixin of every module that takes part in a patch."""

    unpatched_class: type[torch.nn.Module]

    def _apply(self, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        """Refuse a narrowing cast before any parameter changes, and never cast the branch."""
        for module in self.modules():
            if (starts := module._buffers.get("pleatnet_starts")) is not None:
                _require_precision(fn(starts).dtype, starts.dtype)
        buffers = {name: self.get_buffer(name) for name in PATCH_BUFFERS if name in self._buffers}
        super()._apply(fn, *args, **kwargs)
        for name, original in buffers.items():
            if (converted := self.get_buffer(name)).dtype != original.dtype:
                self._buffers[name] = original.to(converted.device)
        return self

    def _get_name(self) -> str:
        # Only the repr changes: libraries use `type(module).__name__` to identify an architecture.
        return f"Patched{super()._get_name()}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # pickle cannot find a generated class by name.
        return create_patched_module, (self.unpatched_class,), self.__getstate__()

    def __prepare_scriptable__(self) -> None:
        raise PleatnetError(
            "TorchScript cannot compile the forward method of a patched module. Use "
            "torch.export.export or torch.compile, which keep the patch."
        )


@functools.cache
def _create_patched_class(base: Any) -> type[PatchedModule]:
    @functools.wraps(base.forward)  # Tracers and exporters read the signature.
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        first_input: Any = (*args, *kwargs.values(), None)[0]
        outer_features = features = _CALL_STATE.features
        if features is None:
            if hasattr(self, GUARD_BUFFER):
                raise PleatnetError(
                    f"This {base.__name__} was called outside the forward method of its parent, "
                    "which computes the logits from its output and adds the patch. Call the "
                    "patched module or its forward method."
                )
            carried = getattr(first_input, "_pleatnet_features", None)
            features = list(carried) if isinstance(carried, list) else []
        if hasattr(self, READER_BUFFER):
            rows = first_input.reshape(-1, getattr(self, READER_BUFFER).shape[0])
            features.clear()
            features.append(rows.clone())  # A later operation may be in-place.
        _CALL_STATE.features = features
        try:
            output = base.forward(self, *args, **kwargs)
        finally:
            _CALL_STATE.features = outer_features
        if hasattr(self, "pleatnet_lifts"):
            if not features:
                raise PleatnetError(
                    f"This {base.__name__} adds a patch that reads the input of an earlier layer, "
                    "and that layer did not run in the same call. Call the patched module, or a "
                    "submodule of it that contains both layers."
                )
            weights = [getattr(self, name) for name in ADDER_BUFFERS]
            return add_branch(output, features.pop(), weights, weights[-1].dtype)
        if outer_features is None and features and isinstance(output, _TENSOR_TYPES):
            output._pleatnet_features = features  # type: ignore[union-attr]
        return output

    def get_item(self: Any, index: Any) -> Any:
        # A slice is a new instance: it shares the children, but not the buffers.
        if isinstance(index, slice) and hasattr(self, "pleatnet_lifts"):
            raise PleatnetError(
                f"A slice of this {base.__name__} would drop the patch, which is added to the "
                "result of its own forward method. Call the whole module."
            )
        return base.__getitem__(self, index)

    namespace = {"forward": forward, "unpatched_class": base, "__module__": __name__}
    if issubclass(base, torch.nn.Sequential):
        namespace["__getitem__"] = get_item
    return type(base.__name__, (PatchedModule, base), namespace)


def create_patched_module(base: type) -> PatchedModule:
    """Return an uninitialised instance. Pickles refer to this function by its qualified name."""
    return object.__new__(_create_patched_class(base))


def _list_participants(model: Any, reader: str, adder: str) -> set[str]:
    """Name the reader, the adder, their common ancestors, and Sequential layers between them."""
    reader_path, adder_path = reader.split("."), adder.split(".")
    ancestors = [
        ".".join(adder_path[:depth])
        for depth in range(len(adder_path))
        if adder_path[:depth] == reader_path[:depth]
    ]
    names = [name for name, _ in model.named_modules()]
    layers = [
        name
        for name in names[names.index(reader) : names.index(adder)]
        if isinstance(model.get_submodule(name.rpartition(".")[0]), torch.nn.Sequential)
    ]
    return {reader, adder, *ancestors, *layers}


def attach_branch(model: Any, branch: TorchBranch) -> None:
    """Patch `model` in place."""
    reader, feature_count, adder, weights, guards = branch
    for name in _list_participants(model, reader, adder).union(guards):
        module = model.get_submodule(name)
        # An instance attribute hides the subclass's forward; a GraphModule regenerates its class.
        if "forward" in vars(module) or isinstance(module, torch.fx.GraphModule):
            raise PleatnetError(
                f"The forward method of {name or 'the model'} ({type(module).__name__}) is not "
                "defined by its class, so a patch cannot extend it. Patch the module before "
                "tracing it or replacing its forward method."
            )
        if not isinstance(module, PatchedModule):
            base: Any = type(module)
            module.__class__ = _create_patched_class(base)
    device = next(model.parameters()).device
    marker = torch.zeros(feature_count, dtype=torch.bool, device=device)
    model.get_submodule(reader).register_buffer(READER_BUFFER, marker)
    for name, tensor in zip(ADDER_BUFFERS, weights, strict=True):
        model.get_submodule(adder).register_buffer(name, tensor.to(device, copy=True))
    for name in guards:
        model.get_submodule(name).register_buffer(GUARD_BUFFER, marker.new_zeros(1))

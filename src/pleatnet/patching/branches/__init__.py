"""Adding bumps to a model as a branch, in the form of the model's own library."""

from collections.abc import Callable, Sequence
from typing import Any

from pleatnet.network.branched import BranchedNetwork
from pleatnet.network.bump import Branch, Bump
from pleatnet.network.imported import NetworkHost
from pleatnet.network.importers import Host, OnnxHost, SklearnHost, TorchHost
from pleatnet.patching.branches.onnx import patch_onnx_model
from pleatnet.patching.branches.sklearn import patch_sklearn_model
from pleatnet.patching.branches.torch import patch_torch_model

_PATCHERS: dict[type[Host], Callable[[Any, Branch], Any]] = {
    OnnxHost: patch_onnx_model,
    SklearnHost: patch_sklearn_model,
    TorchHost: patch_torch_model,
}


def replace_bumps(host: Host, bumps: Sequence[Bump]) -> Host:
    """Return a host whose model is the unpatched one plus exactly `bumps`. `host` is unchanged."""
    if not bumps:
        model = host.unpatched
    elif isinstance(host, NetworkHost):
        model = BranchedNetwork(host.unpatched, bumps)
    else:
        model = _PATCHERS[type(host)](host, Branch.from_bumps(bumps, host.layers[-1][1]))
    return host.with_model(model, bumps)

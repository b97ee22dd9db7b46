"""Adding a branch to an ONNX model. `importers.onnx_branch` defines the nodes that store it."""

import copy
from typing import Any

from pleatnet.network.bump import Branch
from pleatnet.network.importers import OnnxHost

_DEFAULT_OPSET = 13  # For a model that has only ai.onnx.ml operators.


def patch_onnx_model(host: OnnxHost, branch: Branch) -> Any:
    """Return a copy of the host's unpatched ModelProto that adds `branch` to its logits."""
    model = copy.deepcopy(host.unpatched)
    del model.graph.node[:]
    model.graph.node.extend(host.list_patched_nodes(branch))
    if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.add(domain="", version=_DEFAULT_OPSET)
    return model

"""Adding a branch to a PyTorch module. `torch_modules` imports torch, so it is imported late."""

from collections.abc import Mapping
from typing import Any

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network.bump import Branch
from pleatnet.network.importers import TorchHost
from pleatnet.network.importers.torch import copy_without_branch
from pleatnet.network.importers.torch_branch import find_branch


def patch_torch_model(host: TorchHost, branch: Branch) -> Any:
    """Return a copy of the host's unpatched module that adds `branch` to its logits."""
    torch = import_extra("torch", "torch")
    from pleatnet.patching.branches.torch_modules import attach_branch

    model = copy_without_branch(host.unpatched)
    attach_branch(model, host.locate_branch([torch.tensor(array) for array in branch]))
    return model


def restore_patch(model: Any, state_dict: Mapping[str, Any]) -> Any:
    """Rebuild a patched PyTorch module from its `state_dict`.

    Parameters
    ----------
    model : torch.nn.Module
        A module of the same architecture, with any weights. It is not changed.
    state_dict : mapping
        The result of ``fixed.model.state_dict()``.

    Returns
    -------
    torch.nn.Module
        A copy of `model` in evaluation mode, with the saved weights and the saved patch.
    """
    import_extra("torch", "torch")
    from pleatnet.patching.branches.torch_modules import attach_branch

    if not (branch := find_branch(state_dict)):
        raise PleatnetError(
            "The state_dict holds no patch. Save the state_dict of the patched module, which is "
            "the model attribute of the result of patch(). If no case needed a bump, that module "
            "is unchanged: use its load_state_dict method."
        )
    restored = copy_without_branch(model).eval()
    try:
        for name in (branch.reader, branch.adder):
            restored.get_submodule(name)  # Raises an AttributeError that names a missing one.
        # Loading casts each saved weight to the module's dtype, which must not round it.
        for name, tensor in restored.state_dict(keep_vars=True).items():
            if hasattr(tensor, "dtype") and name in state_dict:
                tensor.data = tensor.data.to(state_dict[name].dtype)
        attach_branch(restored, branch)
        restored.load_state_dict(state_dict)
    except (AttributeError, RuntimeError) as error:
        raise PleatnetError(
            f"The state_dict does not match this {type(model).__name__}: {error}"
        ) from error
    return restored

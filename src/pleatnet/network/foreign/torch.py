"""The migration of patched PyTorch modules that version 0.3.0 pickled."""

from typing import Any

from pleatnet.errors import PleatnetError, import_extra
from pleatnet.network import importers
from pleatnet.network.importers.torch_branch import ADDER_BUFFERS, TorchBranch
from pleatnet.patching.branches.torch_modules import attach_branch

TorchHost = importers.TorchHost


class Hooks:
    """Migrates a patched module that 0.3.0 pickled, whose patch was a pair of hooks.

    Those pickles refer to this class, and to `read` and `add`, by their qualified names.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch, model = import_extra("torch", "torch"), state["model"]

        def migrate(model_state: dict[str, Any]) -> None:
            del vars(model)["__setstate__"], model_state["pleatnet_hooks"]
            model.__setstate__(model_state)
            (adder,) = (
                name
                for name, module in model.named_modules()
                if self.add in module._forward_hooks.values()
            )
            if next(iter(model.get_submodule(adder)._forward_hooks.values())) != self.add:
                raise PleatnetError(
                    f"The submodule {adder!r} has a forward hook that pleatnet 0.3.0 ran before "
                    "the patch, and that would now run after it. Patch the original module "
                    "again, or remove that hook under 0.3.0 and pickle the module again."
                )
            for handle in state["handles"]:
                handle.remove()
            weights = [model._buffers.pop(name) for name in ADDER_BUFFERS]
            reader = state["features"]
            while type(module := model.get_submodule(reader)) is torch.nn.Sequential:
                first_layer = f"{reader}.{next(iter(module._modules))}".removeprefix(".")
                layers = [layer for _, layer in model.named_modules(remove_duplicate=False)]
                if layers.count(module[0]) > 1:  # A shared layer also reads other tensors.
                    break
                reader = first_layer
            attach_branch(model, TorchBranch(reader, state["width"], adder, weights))

        # The model contains this object, so pickle sets the model's state later, by this attribute.
        vars(model)["__setstate__"] = migrate

    def read(self, *arguments: Any) -> None:
        raise PleatnetError(
            "This patch was pickled by pleatnet 0.3.0 through one of the model's layers, and "
            "cannot be migrated. Pickle the whole model with 0.3.0, and load that file."
        )

    def add(self, *arguments: Any) -> None:
        self.read()

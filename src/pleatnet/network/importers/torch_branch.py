"""Reading and removing the branch of a patched PyTorch module, which is stored in buffers.

The *reader* is the submodule whose input is the features, and the *adder* is the one whose output
is the logits. The buffers' names are a stored format: they are keys of users' `state_dict` files.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pleatnet.errors import PleatnetError
from pleatnet.network.bump import Branch

ADDER_BUFFERS = tuple(f"pleatnet_{field}" for field in Branch._fields)
READER_BUFFER = "pleatnet_features"  # Its length is the feature count; its values are unused.
GUARD_BUFFER = "pleatnet_guard"
PATCH_BUFFERS = (*ADDER_BUFFERS, READER_BUFFER, GUARD_BUFFER)


class TorchBranch(NamedTuple):
    """A branch, and the qualified names of the submodules that run it."""

    reader: str
    feature_count: int
    adder: str
    weights: Sequence[Any]  # A tensor for each field of `Branch`.
    # The last dense layer, if the adder's own code rescales its output into the logits. Called
    # alone, it would select the unpatched class, so it raises an error.
    guards: Sequence[str] = ()


def find_branch(tensors: Mapping[str, Any]) -> TorchBranch | None:
    """Return the branch in a module's named buffers or `state_dict`, or None if there is none."""
    by_owner: dict[str, dict[str, Any]] = {name: {} for name in PATCH_BUFFERS}
    for key, tensor in tensors.items():
        owner, _, name = key.rpartition(".")
        if name in by_owner:
            by_owner[name][owner] = tensor
    if not any(by_owner.values()):
        return None
    for name in (*ADDER_BUFFERS, READER_BUFFER):
        if len(by_owner[name]) != 1:
            raise PleatnetError(
                f"Expected one complete patch, but found {len(by_owner[name])} buffers named "
                f"{name}. Pass one whole patched module, or its whole state_dict."
            )
    ((reader, marker),) = by_owner[READER_BUFFER].items()
    (adder,) = by_owner["pleatnet_lifts"]
    weights = [tensor for name in ADDER_BUFFERS for tensor in by_owner[name].values()]
    if str(dtype := weights[-1].dtype) not in ("torch.float32", "torch.float64"):
        raise PleatnetError(
            f"The patch was cast to {dtype}, which cannot hold its slopes. Save the state_dict "
            "without casting it."
        )
    return TorchBranch(reader, len(marker), adder, weights, list(by_owner[GUARD_BUFFER]))


def remove_branch(model: Any) -> None:
    """Restore the submodules' original classes and delete the branch's buffers, in place."""
    for module in model.modules():
        if hasattr(type(module), "unpatched_class"):
            module.__class__ = module.unpatched_class
        for name in PATCH_BUFFERS:
            module._buffers.pop(name, None)

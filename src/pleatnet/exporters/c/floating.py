"""The constant arrays of floating-point headers: each net's layers, and its cuts or slots."""

from typing import Any, NamedTuple

import numpy as np

from pleatnet.classifier.fit import CutHead, SlotHead
from pleatnet.network import Network
from pleatnet.utils.c_source.constants import ConstantArray, ConstantPool

# A layer is stored sparsely, as non-zero weights with their indices, if its density is below the
# first limit and its weight count reaches the second. Smaller layers save less than the code costs.
_MAX_SPARSE_DENSITY = 0.25
_MIN_SPARSE_WEIGHTS = 256


class LayerBlock(NamedTuple):
    """`depth` consecutive hidden layers of `width` units each.

    In a dense block, `weights` is (depth, width, n_inputs + 1), with each unit's bias last.
    A sparse block is one layer: `weights` is flat, and `sources` has each value's input index,
    which is n_inputs for a bias.
    """

    weights: ConstantArray | None
    depth: int
    width: int
    sources: ConstantArray | None = None


def store_network(net: Network, name_prefix: str, constants: ConstantPool) -> dict[str, Any]:
    """Add the arrays of `net` to `constants`; return the template values that refer to them.

    These are "blocks", a list of `LayerBlock`; "readout", (n_outputs, last_width + 1) with the
    bias last; and "n_outputs".
    """
    blocks: list[LayerBlock] = []
    for weights, biases in net.stacks:
        (depth, width, n_inputs) = weights.shape
        name = f"{name_prefix}_layer_{len(blocks) + 1}"
        matrices = np.concatenate([weights, biases[..., None]], axis=2)
        if width * n_inputs < _MIN_SPARSE_WEIGHTS or np.mean(weights != 0) >= _MAX_SPARSE_DENSITY:
            blocks.append(
                LayerBlock(constants.add_array(name, matrices, net.precision), depth, width)
            )
            continue
        for matrix in matrices:  # Store each unit's non-zero weights, then its bias.
            name = f"{name_prefix}_layer_{len(blocks) + 1}"
            is_stored = matrix != 0
            is_stored[:, -1] = True
            values = constants.add_array(name, matrix[is_stored], net.precision)
            index_type = np.uint16 if n_inputs < 2**16 else np.uint32
            sources = constants.add_array(f"{name}_sources", np.nonzero(is_stored)[1], index_type)
            blocks.append(LayerBlock(values, 1, width, sources))
    readout = constants.add_array(
        f"{name_prefix}_readout", np.column_stack(net.readout), net.precision
    )
    return {"blocks": blocks, "readout": readout, "n_outputs": net.n_outputs}


def store_slots(head: SlotHead, constants: ConstantPool) -> dict[str, Any]:
    """Add the key and the slots of `head` to `constants`; return the arrays by template name.

    The result is empty if the front classifies every row, so that there are no slots.

    "key" and "section_key" are (n_inputs + 1,), with the bias last. "firsts" holds the index of
    each section's first slot, and then the slot count.
    """
    if not (slots := head.slots):
        return {}
    float_arrays = {"key": np.append(*slots.key.output), "low": slots.low, "high": slots.high}
    integer_arrays = {"classes": slots.label}
    if (sections := slots.sections) and len(sections.borders):
        float_arrays |= {
            "section_key": np.append(*sections.key.output),
            "borders": sections.borders,
        }
        integer_arrays["firsts"] = sections.slot_sections.searchsorted(
            np.arange(len(sections.borders) + 2)
        )
    stored = {
        name: constants.add_array(f"slot_{name}", values, head.score.precision)
        for name, values in float_arrays.items()
    }
    return stored | {
        name: constants.add_array(f"slot_{name}", values) for name, values in integer_arrays.items()
    }


def store_cuts(heads: list[CutHead], constants: ConstantPool) -> list[dict[str, Any]]:
    """Add each head's score and cuts to `constants`; return one dict of template values per head.

    With several heads, each one's trend is stored too, to break ties between classes. Its array
    holds the trend's slope, its negative and its positive offset, and then its cuts.
    """
    entries = []
    for head_index, head in enumerate(heads):
        precision = head.score.precision
        trend = head.trend
        entry = store_network(head.score, f"net_{head_index}", constants) | {"fitted": head}
        entry["cuts"] = constants.add_array(f"net_{head_index}_cuts", head.cuts, precision)
        if len(heads) > 1:
            parameters = np.append(
                [trend.slope, trend.negative_offset, trend.positive_offset], trend.cuts
            )
            entry["trend"] = constants.add_array(f"net_{head_index}_trend", parameters, precision)
        entries.append(entry)
    return entries

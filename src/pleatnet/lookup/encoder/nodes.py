"""The tree that the search hands to the assembler. A constant leaf is a plain integer code."""

from typing import NamedTuple

from pleatnet.lookup.program import NodeKind


class Leaf(NamedTuple):
    """An encoded block, net or staged table, and what it requires of the layout."""

    data: bytes  # From its opcode on.
    kinds: frozenset[NodeKind]
    max_field_bits: int = 0
    max_width: int = 0


class Split(NamedTuple):
    """A test. Cells whose offset in the current box is below `threshold` go left."""

    axis: int
    threshold: int
    left: Node
    right: Node


type Node = int | Leaf | Split

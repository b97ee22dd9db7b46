"""A compressed table's bytes and layout, as docs/lookup-format.md defines them.

This module holds data only. The encoder and the decoder each derive the opcodes for themselves.
"""

from dataclasses import dataclass
from enum import StrEnum, auto


class NodeKind(StrEnum):
    """A kind of node. A header has code only for the kinds that its program contains."""

    CONSTANT = auto()
    BLOCK = auto()
    PALETTE = auto()  # A block whose fields index a palette. It implies BLOCK.
    NET = auto()
    STAGED = auto()
    REFERENCE = auto()
    LONG_TEST = auto()
    SHORT_TEST = auto()


@dataclass(frozen=True)
class NetFormat:
    """The constants that all nets of a program share."""

    weight_bits: int  # 4 or 8, or 0 for Rice codes.
    window_size: int
    sieve_limit: int
    rank_limit: int  # 0 for no limit.
    length_size: int = 2  # 0 if no net has corrections.
    max_width: int = 0


@dataclass(frozen=True)
class Layout:
    """The constants that are compiled into a header's code."""

    first_inputs: tuple[int, ...]
    axis_sizes: tuple[int, ...]
    label_count: int
    has_empty_code: bool
    node_kinds: frozenset[NodeKind] = frozenset()
    threshold_size: int = 1
    link_size: int = 1
    max_field_bits: int = 0
    net_format: NetFormat | None = None
    as_branches: bool = False


@dataclass(frozen=True)
class Program:
    """Everything that determines the result of `NAME_predict`."""

    layout: Layout
    data: bytes

"""The cost of a compressed table. `c/cost_model.py` computes it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """What a header costs on a Cortex-M0, compiled by gcc at `-Os`."""

    constant_bytes: int
    flash_bytes: int  # Constants and code.
    instruction_count: int  # Of the slowest lookup.
    stack_bytes: int

"""The steps of a lookup that cost instructions.

The decoder counts them for a cell, and the cost model gives the instructions of each. The product
of those two vectors, both indexed by `Event`, is the cell's instruction count.
"""

from enum import IntEnum


class Event(IntEnum):
    """One execution of a part of the header's code."""

    LOOKUP = 0  # Once: the call, the range check and the return.
    SHORT_TEST = 1
    LONG_TEST = 2
    REFERENCE = 3
    CONSTANT = 4  # Also one that is stored in a test's link.
    BLOCK = 5
    PALETTE = 6  # In addition to BLOCK.
    STAGED = 7
    STAGE = 8
    STAGE_TABLE = 9  # In addition to STAGE, if its width is above 0.
    NET = 10
    FEATURE = 11
    LAYER = 12
    UNIT = 13  # Each output of a layer.
    ROW = 14  # Each input of a layer, the constant included.
    ACTIVE_ROW = 15  # In addition to ROW, if the input is positive.
    WEIGHT = 16  # Each weight of an active row.
    SKIPPED_WEIGHT = 17  # Each weight of an inactive row.
    UNARY_BIT = 18  # Each one bit in the quotient of a Rice code.
    LOGIT = 19  # Each logit, for each evaluation of argmax.
    RANK = 20  # Each iteration of the loop over ranks.
    QUERY = 21
    QUERY_BYTE = 22  # Each byte of a query's window.

"""Other exact forms of a lookup table.

A peer takes a `Dataset`, and returns the C of each of its forms by name. The smallest form counts.
The C defines `int predict(const int32_t *x)`. It does not check the range of `x`, and may give any
answer for a cell without an entry. A peer raises TooLargeError if it is hopeless for the table.
"""

from benchmarks.lookup.peers.arrays import generate_packed_array, generate_packtab
from benchmarks.lookup.peers.diagram import generate_diagram
from benchmarks.lookup.peers.tree import generate_tree

PEERS = {
    "tree": generate_tree,
    "packtab": generate_packtab,
    "diagram": generate_diagram,
    "packed": generate_packed_array,
}

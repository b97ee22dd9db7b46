"""A program of tests and constants, spelled out as C `if` statements.

`read_branches` converts the relative thresholds to absolute ones, and gives equal subtrees one
object. `format_branches` writes each of those once, and a `goto` for each further use. Both take
time linear in the number of distinct pairs of a node and its box's origin.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Program

_INDENT = "    "


@dataclass(frozen=True, eq=False)
class Branch:
    """The test `x[axis] < threshold`. A child that is an integer is an answer."""

    axis: int
    threshold: int
    left: Branch | int
    right: Branch | int
    test_count: int  # In this subtree, with a shared subtree counted at each use.


def get_test_count(node: Branch | int) -> int:
    return node.test_count if isinstance(node, Branch) else 0


def read_branches(program: Program) -> Branch | int:
    """Return the root of a program that holds only tests, references and constants."""
    layout, data, opcodes = program.layout, program.data, Opcodes.from_layout(program.layout)

    def read_number(position: int, size: int) -> int:
        return int.from_bytes(data[position : position + size], "little")

    @cache
    def intern_branch(
        axis: int, threshold: int, left: Branch | int, right: Branch | int
    ) -> Branch | int:
        if left == right:
            return left
        test_count = 1 + get_test_count(left) + get_test_count(right)
        return Branch(axis, threshold, left, right, test_count)

    @cache
    def read_node(position: int, origin: tuple[int, ...]) -> Branch | int:
        opcode = data[position]
        if opcode < opcodes.block:
            return opcode - layout.has_empty_code
        if opcode == opcodes.reference:
            return read_node(read_number(position + 1, layout.link_size), origin)
        if opcode >= opcodes.short_test:
            last_left_offset, axis = divmod(opcode - opcodes.short_test, 1 << opcodes.axis_bits)
            threshold, link = last_left_offset + 1, data[position + 1]
            position += 2
        else:
            axis = opcode - opcodes.long_test
            threshold = read_number(position + 1, layout.threshold_size)
            link = read_number(position + 1 + layout.threshold_size, layout.link_size)
            position += 1 + layout.threshold_size + layout.link_size
        is_left_inline = link < opcodes.block
        left = link - layout.has_empty_code if is_left_inline else read_node(position, origin)
        threshold += origin[axis]
        right_origin = (*origin[:axis], threshold, *origin[axis + 1 :])
        right = read_node(position + max(link - opcodes.block, 0), right_origin)
        return intern_branch(axis, threshold, left, right)

    return read_node(0, layout.first_inputs)


def count_uses(root: Branch | int) -> Counter[Branch]:
    """Return the number of edges into each distinct test. The root has one."""
    use_counts, pending = Counter[Branch](), [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Branch):
            use_counts[node] += 1
            if use_counts[node] == 1:
                pending += [node.left, node.right]
    return use_counts


def format_branches(root: Branch | int) -> str:
    """Return the statements that return the answer for the inputs `x`."""
    use_counts, labels = count_uses(root), dict[Branch, str]()

    def format_exit(node: Branch | int) -> str | None:
        """Return the one statement for `node`, or None if it has yet to be written."""
        if isinstance(node, int):
            return f"return {node};"
        return f"goto {labels[node]};" if node in labels else None

    def generate_lines(node: Branch | int, indent: str) -> Iterator[str]:
        while not (statement := format_exit(node)):
            assert isinstance(node, Branch)
            if use_counts[node] > 1:
                labels[node] = f"subtree_{len(labels) + 1}"
                yield f"{indent.removesuffix(_INDENT)}{labels[node]}:"
            # Nesting the smaller child keeps the depth logarithmic.
            operator, nested, following = "<", node.left, node.right
            if get_test_count(nested) > get_test_count(following):
                operator, nested, following = ">=", following, nested
            condition = f"{indent}if (x[{node.axis}] {operator} {node.threshold})"
            if nested_statement := format_exit(nested):
                yield f"{condition} {nested_statement}"
            else:
                yield f"{condition} {{"
                yield from generate_lines(nested, indent + _INDENT)
                yield f"{indent}}}"
            node = following
        yield indent + statement

    return "\n".join(generate_lines(root, _INDENT))

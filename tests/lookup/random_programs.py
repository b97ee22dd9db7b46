"""A writer of random valid programs, from docs/lookup-format.md and independent of the encoder.

Import it as `lookup.random_programs` from any test directory.
"""

import copy
import math
import random
from typing import NamedTuple

from pleatnet.lookup.program import Layout, NetFormat, NodeKind, Program

ALL_NODE_KINDS = frozenset(NodeKind)
BRANCH_NODE_KINDS = frozenset(
    {NodeKind.CONSTANT, NodeKind.REFERENCE, NodeKind.LONG_TEST, NodeKind.SHORT_TEST}
)
_MAX_BLOCK_CELLS = 4096
_ATTEMPT_COUNT = 200


def make_random_program(
    rng,
    node_kinds=ALL_NODE_KINDS,
    net_format=None,
    *,
    axis_sizes=None,
    first_inputs=None,
    label_count=None,
    has_empty_code=None,
    threshold_size=None,
    link_size=None,
    max_depth=4,
    as_branches=False,
):
    """Return a valid `Program`. Each option that is None is drawn from the numpy generator `rng`.

    The program contains a subset of `node_kinds`, and all of them if an attempt achieves that. The
    layout lists the kinds that it contains. `net_format.max_width` is replaced by the actual width.
    The default box has at most 1,296 cells. `as_branches` restricts the kinds to those it permits.
    """
    generator = random.Random(int(rng.integers(2**62)))
    node_kinds = frozenset(node_kinds) & (BRANCH_NODE_KINDS if as_branches else ALL_NODE_KINDS)
    if axis_sizes is None:
        axis_count = len(first_inputs) if first_inputs else generator.randint(1, 4)
        max_size = {1: 600, 2: 30, 3: 10, 4: 6}.get(axis_count, 2)
        axis_sizes = [generator.randint(max_size // 2, max_size) for _ in range(axis_count)]
    if first_inputs is None:
        first_inputs = [generator.choice([0, 0, 1, -3, 1000]) for _ in axis_sizes]
    if has_empty_code is None:
        has_empty_code = generator.random() < 0.5
    if net_format is None:
        net_format = make_random_net_format(rng)
    min_threshold_size = max(1, ((max(axis_sizes) - 1).bit_length() + 7) // 8)
    layout = Layout(
        tuple(first_inputs),
        tuple(axis_sizes),
        label_count or generator.choice([2, 3, 4, 5, 9, 20, 140]),
        has_empty_code,
        node_kinds,
        threshold_size or generator.randint(1, min_threshold_size),
        net_format=net_format,
        as_branches=as_branches,
    )
    programs = []
    for _ in range(_ATTEMPT_COUNT):
        layout = copy.replace(layout, link_size=link_size or generator.choice([1, 2, 2, 3]))
        try:
            programs.append(_Writer(generator, layout).write_program(max_depth))
        except OverflowError:  # A link or a box is too large for the layout.
            continue
        if programs[-1].layout.node_kinds >= node_kinds:
            break
    assert programs, f"No program of {sorted(node_kinds)} fits {layout}."
    return max(programs, key=lambda program: len(program.layout.node_kinds))


def make_random_net_format(rng):
    return NetFormat(
        weight_bits=int(rng.choice([0, 4, 8])),
        window_size=int(rng.choice([1, 3, 8, 32])),
        sieve_limit=int(rng.choice([0, 1, 3, 12])),
        rank_limit=int(rng.choice([0, 1, 2])),
        length_size=int(rng.choice([0, 1, 2, 2])),
    )


def pack_fields(fields):
    """Return the bytes of `fields`, a list of (value, width), from the lowest bit."""
    packed = bit_count = 0
    for value, width in fields:
        packed |= value % 2**width << bit_count
        bit_count += width
    return packed.to_bytes((bit_count + 7) // 8, "little")


class _AddressByte(NamedTuple):
    """A placeholder for one byte of a shared subtree's position."""

    subtree_index: int
    byte_index: int


class _Writer:
    """Each `write_` method of a node returns a list of bytes and `_AddressByte` placeholders."""

    def __init__(self, generator, layout):
        self.generator, self.layout = generator, layout
        self.code_count = layout.label_count + layout.has_empty_code
        self.code_bits = (self.code_count - 1).bit_length()
        self.inline_count = min(self.code_count, 128)
        self.net_opcode = self.inline_count + self.code_bits + 1
        self.used_kinds, self.max_field_bits, self.max_width = set(), 0, 0
        self.shared_subtrees, self.subtree_indices = [], {}

    def write_program(self, max_depth):
        items = self.write_node(self.layout.axis_sizes, max_depth, self.layout.node_kinds)
        addresses = []
        for subtree in self.shared_subtrees:
            addresses.append(len(items).to_bytes(self.layout.link_size, "little"))
            items += subtree
        data = bytes(
            item if isinstance(item, int) else addresses[item.subtree_index][item.byte_index]
            for item in items
        )
        net_format, padding = None, (self.max_field_bits + 6) // 8
        if NodeKind.NET in self.used_kinds:
            net_format = copy.replace(self.layout.net_format, max_width=self.max_width)
            padding = max(padding, 0 if net_format.weight_bits else 2)
        layout = copy.replace(
            self.layout,
            node_kinds=frozenset(self.used_kinds),
            max_field_bits=self.max_field_bits,
            net_format=net_format,
        )
        return Program(layout, data + bytes(padding))

    def write_node(self, sizes, depth, kinds):
        cell_count = math.prod(sizes)
        inner_kinds = {
            NodeKind.LONG_TEST: cell_count > 1,
            NodeKind.SHORT_TEST: cell_count > 1,
            NodeKind.REFERENCE: self.generator.random() < 0.5,
        }
        leaf_kinds = {
            NodeKind.CONSTANT: True,
            NodeKind.BLOCK: cell_count <= _MAX_BLOCK_CELLS,
            NodeKind.PALETTE: self.code_bits > 0,
            NodeKind.STAGED: self.code_bits > 0,
            NodeKind.NET: self.code_count <= 256 and cell_count <= 2**16,
        }
        inner, leaves = (
            [kind for kind, is_possible in group.items() if is_possible and kind in kinds]
            for group in (inner_kinds, leaf_kinds)
        )
        candidates = inner if inner and depth > 0 and self.generator.random() < 0.85 else leaves
        if not candidates:
            raise OverflowError
        kind = self.generator.choice(candidates)
        self.used_kinds.add(kind)
        write = getattr(self, f"write_{kind}")
        return write(sizes, depth) if kind in inner_kinds else write(sizes)

    def write_integer(self, value, byte_count):
        return list(value.to_bytes(byte_count, "little"))

    def write_reference(self, sizes, depth):
        if sizes not in self.subtree_indices:
            subtree = self.write_node(sizes, depth, self.layout.node_kinds - {NodeKind.REFERENCE})
            self.subtree_indices[sizes] = len(self.shared_subtrees)
            self.shared_subtrees.append(subtree)
        index = self.subtree_indices[sizes]
        address = [_AddressByte(index, byte) for byte in range(self.layout.link_size)]
        return [self.net_opcode + 2, *address]

    def write_long_test(self, sizes, depth):
        axis, threshold = self.choose_split(sizes, 256**self.layout.threshold_size - 1)
        opcode = self.net_opcode + 3 + axis
        head = [opcode, *self.write_integer(threshold, self.layout.threshold_size)]
        return head + self.write_children(sizes, depth, axis, threshold, self.layout.link_size)

    def write_short_test(self, sizes, depth):
        first_opcode, axis_bits = self.net_opcode + 3 + len(sizes), (len(sizes) - 1).bit_length()
        axis, threshold = self.choose_split(sizes, max(1, 256 - first_opcode >> axis_bits))
        head = self.write_integer(first_opcode + (threshold - 1 << axis_bits) + axis, 1)
        return head + self.write_children(sizes, depth, axis, threshold, 1)

    def choose_split(self, sizes, max_threshold):
        axis = self.generator.choice([axis for axis, size in enumerate(sizes) if size > 1])
        max_threshold = min(max_threshold, sizes[axis] - 1)
        # Halving yields equal boxes, which references can share.
        midpoint = min(max_threshold, sizes[axis] // 2)
        return axis, self.generator.choice([midpoint, self.generator.randint(1, max_threshold)])

    def write_children(self, sizes, depth, axis, threshold, link_size):
        left, right = (
            self.write_node(
                (*sizes[:axis], size, *sizes[axis + 1 :]), depth - 1, self.layout.node_kinds
            )
            for size in (threshold, sizes[axis] - threshold)
        )
        if left[0] < self.inline_count and self.generator.random() < 0.8:
            return self.write_integer(left[0], link_size) + right
        link = self.inline_count + len(left)
        return self.write_integer(link, link_size) + left + right

    def write_constant(self, sizes):
        return [self.generator.randrange(self.inline_count)]

    def draw_fields(self, count, limit, width):
        self.max_field_bits = max(self.max_field_bits, width)
        return [(self.generator.randrange(limit), width) for _ in range(count)]

    def write_block(self, sizes):
        fields = self.draw_fields(math.prod(sizes), self.code_count, self.code_bits)
        return [self.inline_count + self.code_bits, *pack_fields(fields)]

    def write_palette(self, sizes):
        self.used_kinds.add(NodeKind.BLOCK)
        cell_count = math.prod(sizes)
        width = self.generator.randrange(self.code_bits) if cell_count <= _MAX_BLOCK_CELLS else 0
        fields = self.draw_fields(2**width, self.code_count, self.code_bits)
        fields += self.draw_fields(cell_count if width else 0, 2**width, width)
        return [self.inline_count + width, *pack_fields(fields)]

    def write_staged(self, sizes):
        """Write stages in any order, whose masks may overlap, have gaps or exceed the radix."""
        generator, items, state_count = self.generator, [self.net_opcode + 1], 1
        for remaining_count in reversed(range(generator.randint(1, 5))):
            axis = generator.randrange(len(sizes))
            shift = generator.randrange(sizes[axis].bit_length())
            mask = generator.choice([0, 1, 1, 3, 3, 5, 7, 15, 255 if state_count < 3 else 6])
            max_digit = min(mask, sizes[axis] - 1 >> shift)
            radix = generator.choice([max_digit + 1, max_digit + 1, generator.randint(1, 4)])
            state_count = (state_count - 1) * radix + max_digit + 1
            items += [axis + (0 if remaining_count else 128), shift, mask, radix - 1]
            if state_count <= (16 if remaining_count else self.code_count) and generator.randrange(
                2
            ):
                items.append(0)
                continue
            limit = generator.randint(2, 9) if remaining_count else self.code_count
            width = max((limit - 1).bit_length(), generator.choice([1, 1, 1, 1, 1, 1, 11, 25]))
            table = pack_fields(self.draw_fields(state_count, limit, width))
            items += [width, *self.write_integer(len(table), self.layout.link_size), *table]
            state_count = limit
        return items

    def write_net(self, sizes):
        generator = self.generator
        max_shifts = [min(15, size.bit_length()) for size in sizes]
        shifts = [generator.randint(max(0, shift - 4), shift) for shift in max_shifts]
        items = [self.net_opcode, *pack_fields([(shift, 4) for shift in shifts])]
        input_count = sum(
            size + 2**shift - 2 >> shift for size, shift in zip(sizes, shifts, strict=True)
        )
        # Without shifts the sums of a deep net wrap around.
        is_wrapping = generator.random() < 0.2
        for remaining_count in reversed(range(generator.randint(1, 4))):
            width = generator.randint(1, 7)
            rice_bits = 0 if self.layout.net_format.weight_bits else generator.randrange(8)
            magnitude_bits = self.layout.net_format.weight_bits or rice_bits + 2
            if remaining_count:
                shift = 0 if is_wrapping else magnitude_bits - generator.randint(1, 2)
            else:
                shift = min(15, magnitude_bits + generator.randint(6, 11))
            items += [width + (0 if remaining_count else 128), shift + 32 * rice_bits]
            items += self.write_weights(input_count + 1, width, rice_bits)
            self.max_width = max(self.max_width, input_count, width + (not remaining_count))
            input_count = width
        items += [generator.randrange(self.code_count) for _ in range(input_count + 1)]
        return items + (self.write_corrections() if self.layout.net_format.length_size else [])

    def write_weights(self, row_count, width, rice_bits):
        generator, weight_bits = self.generator, self.layout.net_format.weight_bits
        fields = []
        for _ in range(row_count):
            for _ in range(width):
                if weight_bits:
                    fields.append((generator.getrandbits(weight_bits), weight_bits))
                else:
                    quotient = generator.choice([0, 0, 0, 1, 1, 2, 3] * 4 + [16 - rice_bits])
                    fields += [(-1, quotient), (0, 1), (generator.getrandbits(7), rice_bits)]
            fields.append((0, -width * weight_bits % 8))
        return list(pack_fields(fields))

    def write_corrections(self):
        generator, length_size = self.generator, self.layout.net_format.length_size
        lengths = generator.choices([0, 1, 2, 5, 9, 20, 40, 150 * length_size], k=2)
        items = [generator.choice([0, 8, 60, 255, 255]), generator.randrange(256)]
        for length in lengths:
            items += self.write_integer(length, length_size)
        return items + list(generator.randbytes(sum(lengths)))

"""docs/lookup-format.md in plain Python, one cell at a time: the oracle for every decoder.

It assumes a valid program. Import it as `lookup.reference_interpreter` from any test directory.
"""

import itertools

import numpy as np

from pleatnet.lookup.events import Event

ONE = 4096
HASH_MULTIPLIER = 0x2C1B3C6D


def list_cells(axis_sizes):
    """Return the offsets of all cells in row-major order, shaped (cells, axes)."""
    return np.array(list(itertools.product(*map(range, axis_sizes))), np.int32)


def interpret_cells(program, offsets):
    """Return the answers, shaped (cells,), and the event counts, shaped (cells, len(Event))."""
    lookups = [_Lookup(program, cell) for cell in np.asarray(offsets).tolist()]
    answers = [lookup.find_answer() for lookup in lookups]
    return np.array(answers), np.array([lookup.events for lookup in lookups])


def _to_signed(value, bit_count):
    half = 1 << bit_count - 1
    return (value + half) % (2 * half) - half


class _Lookup:
    def __init__(self, program, offsets):
        self.layout, self.data, self.position = program.layout, program.data, 0
        self.offsets, self.sizes = list(offsets), list(self.layout.axis_sizes)
        self.code_count = self.layout.label_count + self.layout.has_empty_code
        self.code_bits = (self.code_count - 1).bit_length()
        self.events = [0] * len(Event)

    def read_integer(self, byte_count=1):
        self.position += byte_count
        return int.from_bytes(self.data[self.position - byte_count : self.position], "little")

    def read_bytes(self, byte_count):
        self.position += byte_count
        return self.data[self.position - byte_count : self.position]

    def peek_field(self, bit_offset, width):
        start = self.position + bit_offset // 8
        return (int.from_bytes(self.data[start : start + 5], "little") >> bit_offset % 8) % 2**width

    def compute_index(self):
        index = 0
        for offset, size in zip(self.offsets, self.sizes, strict=True):
            index = index * size + offset
        return index

    def find_answer(self):
        self.events[Event.LOOKUP] += 1
        if not all(0 <= x < size for x, size in zip(self.offsets, self.sizes, strict=True)):
            return -1
        return self.find_code() - self.layout.has_empty_code

    def find_code(self):
        inline_count, axis_count = min(self.code_count, 128), len(self.sizes)
        net_opcode = inline_count + self.code_bits + 1
        short_opcode = net_opcode + 3 + axis_count
        while True:
            opcode = self.read_integer()
            if opcode < inline_count:
                self.events[Event.CONSTANT] += 1
                return opcode
            if opcode < net_opcode:
                return self.evaluate_block(opcode - inline_count)
            if opcode == net_opcode:
                return self.evaluate_net()
            if opcode == net_opcode + 1:
                return self.evaluate_stages()
            if opcode == net_opcode + 2:
                self.events[Event.REFERENCE] += 1
                self.position = self.read_integer(self.layout.link_size)
                continue
            if opcode < short_opcode:
                self.events[Event.LONG_TEST] += 1
                axis = opcode - net_opcode - 3
                threshold = self.read_integer(self.layout.threshold_size)
                link = self.read_integer(self.layout.link_size)
            else:
                self.events[Event.SHORT_TEST] += 1
                quotient, axis = divmod(opcode - short_opcode, 2 ** (axis_count - 1).bit_length())
                threshold, link = quotient + 1, self.read_integer()
            assert 1 <= threshold < self.sizes[axis]
            if self.offsets[axis] >= threshold:
                self.offsets[axis] -= threshold
                self.sizes[axis] -= threshold
                self.position += max(link - inline_count, 0)
            elif link < inline_count:
                self.events[Event.CONSTANT] += 1
                return link
            else:
                self.sizes[axis] = threshold

    def evaluate_block(self, width):
        self.events[Event.BLOCK] += 1
        if width == self.code_bits:
            return self.peek_field(self.compute_index() * width, width)
        self.events[Event.PALETTE] += 1
        field = self.peek_field(2**width * self.code_bits + self.compute_index() * width, width)
        return self.peek_field(field * self.code_bits, self.code_bits)

    def evaluate_stages(self):
        self.events[Event.STAGED] += 1
        state = axis = 0
        while axis < 128:
            self.events[Event.STAGE] += 1
            axis, shift, mask, max_digit, width = self.read_bytes(5)
            state = state * (max_digit + 1) + (self.offsets[axis % 128] >> shift & mask)
            if width:
                self.events[Event.STAGE_TABLE] += 1
                length = self.read_integer(self.layout.link_size)
                state = self.peek_field(state * width, width)
                self.position += length
        return state

    def evaluate_net(self):
        self.events[Event.NET] += 1
        values, is_last = self.compute_features(), False
        while not is_last:
            is_last, width = divmod(self.read_integer(), 128)
            rice_bits, shift = divmod(self.read_integer(), 32)
            rows = self.read_weights(len(values) + 1, width, rice_bits)
            self.events[Event.LAYER] += 1
            self.events[Event.UNIT] += width
            sums = [0] * width
            for value, row in zip([ONE, *values], rows, strict=True):
                self.events[Event.ROW] += 1
                self.events[Event.WEIGHT if value > 0 else Event.SKIPPED_WEIGHT] += width
                if value > 0:
                    self.events[Event.ACTIVE_ROW] += 1
                    sums = [total + value * weight for total, weight in zip(sums, row, strict=True)]
            values = [_to_signed(total, 32) >> (0 if is_last else shift) for total in sums]
        palette = self.read_bytes(len(values) + 1)
        return palette[self.select_logit([*values, 0], shift)]

    def compute_features(self):
        features = []
        for axis, (offset, size) in enumerate(zip(self.offsets, self.sizes, strict=True)):
            shift = self.peek_field(4 * axis, 4)
            for knot in range(1, ((size + 2**shift - 2) >> shift) + 1):
                features.append(ONE - abs((offset << 12 >> shift) - knot * ONE))
        self.position += (len(self.sizes) + 1) // 2
        self.events[Event.FEATURE] += len(features)
        return features

    def read_weights(self, row_count, width, rice_bits):
        weight_bits, rows, bit_offset = self.layout.net_format.weight_bits, [], 0
        for _ in range(row_count):
            rows.append([])
            for _ in range(width):
                if weight_bits:
                    weight = _to_signed(self.peek_field(bit_offset, weight_bits), weight_bits)
                    bit_offset += weight_bits
                else:
                    quotient = 0
                    while self.peek_field(bit_offset + quotient, 1):
                        quotient += 1
                    self.events[Event.UNARY_BIT] += quotient
                    bit_offset += quotient + 1
                    z = (quotient << rice_bits) + self.peek_field(bit_offset, rice_bits)
                    bit_offset += rice_bits
                    weight = -(z + 1) // 2 if z % 2 else z // 2
                rows[-1].append(weight)
            if weight_bits:
                bit_offset += -bit_offset % 8
        self.position += (bit_offset + 7) // 8
        return rows

    def find_argmax(self, logits):
        self.events[Event.LOGIT] += len(logits)
        return logits.index(max(logits))

    def select_logit(self, logits, shift):
        net_format, best = self.layout.net_format, self.find_argmax(logits)
        if not net_format.length_size:
            return best
        margin_limit = self.read_integer()
        growth, step = divmod(self.read_integer(), 16)
        lengths = [self.read_integer(net_format.length_size) for _ in range(2)]
        sieve, verdicts = [self.read_bytes(length) for length in lengths]
        self.seed = self.compute_index()
        for rank in range(1, len(logits)):
            self.events[Event.RANK] += 1
            top, logits[best] = logits[best], -(2**31)
            runner_up = self.find_argmax(logits)
            margin = (top - logits[runner_up]) % 2**32 >> shift
            if margin >= margin_limit * margin_limit:
                return best
            threshold = gap = step
            for _ in range(net_format.sieve_limit):
                if threshold > margin:
                    break
                if not self.query_ribbon(sieve):
                    return best
                gap += growth
                threshold += gap
            if not self.query_ribbon(verdicts):
                return best
            if rank == net_format.rank_limit:
                choice = 0
                for _ in range((len(logits) - 2).bit_length()):
                    choice = 2 * choice + self.query_ribbon(verdicts)
                choice += choice >= best
                return choice if choice < len(logits) else best
            best = runner_up
        return best

    def query_ribbon(self, ribbon):
        self.seed = (self.seed + 2**24) % 2**32
        hash_value = self.seed * HASH_MULTIPLIER % 2**32
        hash_value = (hash_value ^ hash_value >> 16) * HASH_MULTIPLIER % 2**32
        window = min(self.layout.net_format.window_size, len(ribbon))
        start = (hash_value >> 16) * (len(ribbon) - window + 1) >> 16
        self.events[Event.QUERY] += 1
        self.events[Event.QUERY_BYTE] += window
        bits = 0
        for byte in ribbon[start : start + window]:
            hash_value = hash_value * HASH_MULTIPLIER % 2**32
            bits ^= byte & hash_value >> 24
        return bits.bit_count() % 2

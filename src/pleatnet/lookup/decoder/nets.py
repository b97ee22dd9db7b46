"""Net leaves. A net is parsed once into plain arrays, and then evaluated on batches of cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.lookup.decoder.kernels import apply_corrections, compute_logits
from pleatnet.lookup.decoder.reader import ProgramReader, make_error
from pleatnet.lookup.events import Event
from pleatnet.lookup.program import Layout, NetFormat, Program
from pleatnet.utils.arrays import Ints

_MAX_CELLS = 1 << 24
_MAX_AXIS_SIZE = 1 << 16
_MAX_SHIFT = 15
_MAX_RICE_CODE_BITS = 17
_CHUNK_CELLS = 1 << 14
_BATCH_CELLS = 256
# The events of a cell are an affine function of five counters: its active rows but the constant
# ones, the weights of those rows, its ranks, its sieve queries and its verdict queries.
_COUNTER_COUNT = 5


class _Corrections(NamedTuple):
    parameters: tuple[int, ...]  # As `apply_corrections` unpacks them.
    sieve: NDArray[np.uint8]
    verdicts: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Net:
    """A net in a box of `cell_count` cells."""

    cell_count: int
    axes: Ints  # Each row is an axis's size, stride, knot shift and feature count.
    layers: Ints  # Each row is a layer's input count, width and shift.
    weights: NDArray[np.int32]  # All rows of all layers, concatenated.
    palette: NDArray[np.uint8]
    corrections: _Corrections | None
    fixed_events: Ints  # Shaped (len(Event),).
    counter_events: Ints  # Shaped (counters, len(Event)): the events of each counter's increment.
    byte_count: int  # Without the corrections.
    correction_byte_count: int

    def evaluate_cells(
        self, cell_indices: Ints
    ) -> Iterator[tuple[slice, NDArray[np.uint8], NDArray[np.int32]]]:
        """Yield each slice of `cell_indices`, its codes, and its counters as (counters, cells)."""
        buffer_shape = (int(self.layers[:, :2].max()), min(_BATCH_CELLS, len(cell_indices)))
        inputs, sums = np.empty(buffer_shape, np.int32), np.empty(buffer_shape, np.int32)
        for start in range(0, len(cell_indices), _CHUNK_CELLS):
            chunk = slice(start, start + _CHUNK_CELLS)
            indices = cell_indices[chunk]
            logits = np.zeros((len(self.palette), len(indices)), np.int32)
            counts = np.zeros((_COUNTER_COUNT, len(indices)), np.int32)
            compute_logits(
                self.axes, self.layers, self.weights, indices, inputs, sums, logits, counts
            )
            choices = logits.argmax(axis=0)
            if self.corrections:
                apply_corrections(*self.corrections, indices, logits, choices, counts)
            yield chunk, self.palette[choices], counts


def parse_net(reader: ProgramReader, position: int, sizes: tuple[int, ...]) -> Net:
    """Return the net whose opcode is at `position`."""
    net_format, cell_count = reader.layout.net_format, math.prod(sizes)
    assert net_format is not None  # The layout has been checked.
    if cell_count > _MAX_CELLS or max(sizes) > _MAX_AXIS_SIZE:
        raise make_error(
            f"a net's box of shape {sizes} exceeds {_MAX_CELLS:,} cells, or {_MAX_AXIS_SIZE:,} on "
            "one axis, so its arithmetic overflows 32 bits",
            position,
        )
    shift_size = (len(sizes) + 1) // 2
    shifts, axes = reader.read_integer(position + 1, shift_size), []
    for axis, size in enumerate(sizes):
        shift = shifts >> 4 * axis & 15
        axes.append((size, math.prod(sizes[axis + 1 :]), shift, (size + 2**shift - 2) >> shift))
    input_count, events = sum(axis[3] for axis in axes), np.zeros(len(Event), np.int64)
    events[Event.NET], events[Event.FEATURE] = 1, input_count

    layers, weights, end, is_last = [], [], position + 1 + shift_size, 0
    while not is_last:
        width_byte, shift_byte = reader.read_bytes(end, 2)
        (is_last, width), (rice_bits, shift) = divmod(width_byte, 128), divmod(shift_byte, 32)
        _check_layer(net_format, input_count, width + is_last, width, shift, end)
        if net_format.weight_bits:
            layer_weights, end = _read_fixed_weights(
                reader, end + 2, input_count + 1, width, net_format.weight_bits
            )
        else:
            layer_weights, end, unary_bit_count = _read_rice_weights(
                reader, end + 2, (input_count + 1) * width, rice_bits
            )
            events[Event.UNARY_BIT] += unary_bit_count
        weights.append(layer_weights)
        layers.append((input_count, width, shift))
        events[[Event.LAYER, Event.ACTIVE_ROW]] += 1
        events[[Event.UNIT, Event.WEIGHT]] += width
        events[Event.ROW] += input_count + 1
        events[Event.SKIPPED_WEIGHT] += input_count * width
        input_count = width

    palette = reader.read_array(end, input_count + 1)
    reader.check_codes(palette, end)
    events[Event.LOGIT] = len(palette)
    palette_end = end = end + len(palette)
    corrections = None
    if net_format.length_size:
        corrections, end = _parse_corrections(reader, net_format, end, shift, len(palette))
    return Net(
        cell_count,
        np.array(axes, np.int64),
        np.array(layers, np.int64),
        np.concatenate(weights, dtype=np.int32),
        palette,
        corrections,
        events,
        _build_counter_events(net_format, corrections, len(palette)),
        palette_end - position,
        end - palette_end,
    )


def select_logits(
    data: bytes, net_format: NetFormat, shift: int, cell_indices: Ints, logits: NDArray
) -> Ints:
    """Return the logit that the corrections in `data` select for each of `cell_indices`.

    This is `NAME_select_logit` alone, for a net outside a program. `logits` is shaped (cells,
    logits), and holds integers below 2**62 in magnitude.
    """
    reader = ProgramReader(Program(Layout((0,), (1,), logits.shape[1], False), data))
    corrections, _ = _parse_corrections(reader, net_format, 0, shift, logits.shape[1])
    choices, counts = logits.argmax(axis=1), np.zeros((_COUNTER_COUNT, len(logits)), np.int32)
    columns = logits.T.astype(np.int64, order="C")
    apply_corrections(*corrections, cell_indices, columns, choices, counts)
    return choices


def _check_layer(
    net_format: NetFormat,
    input_count: int,
    output_count: int,
    width: int,
    shift: int,
    position: int,
) -> None:
    if width == 0:
        raise make_error("a layer has a width of 0", position)
    if max(input_count, output_count) > net_format.max_width:
        raise make_error(
            f"a layer with {input_count:,} inputs and {output_count} outputs exceeds "
            f"max_width={net_format.max_width}",
            position,
        )
    # The last layer's shift applies to an unsigned margin, for which any 5-bit value is defined.
    if shift > _MAX_SHIFT and output_count == width:
        raise make_error(f"a hidden layer's shift of {shift} exceeds {_MAX_SHIFT}", position)


def _read_fixed_weights(
    reader: ProgramReader, position: int, row_count: int, width: int, weight_bits: int
) -> tuple[NDArray, int]:
    """Return the flattened rows of weights at `position`, and the position after them."""
    byte_count = row_count * ((width * weight_bits + 7) // 8)
    weights = reader.read_array(position, byte_count).view(np.int8)
    if weight_bits == 4:
        halves = np.stack([weights << 4 >> 4, weights >> 4], axis=1)
        weights = halves.reshape(row_count, -1)[:, :width].ravel()
    return weights, position + byte_count


def _read_rice_weights(
    reader: ProgramReader, position: int, weight_count: int, rice_bits: int
) -> tuple[NDArray, int, int]:
    """Return the weights at `position`, the position after them, and their number of one bits."""
    reader.check_range(position, (weight_count * (rice_bits + 1) + 7) // 8)
    max_byte_count = (weight_count * _MAX_RICE_CODE_BITS + 7) // 8
    stream = np.frombuffer(reader.data[position : position + max_byte_count], np.uint8)
    bits = np.unpackbits(stream, bitorder="little").tobytes()
    terminators, start = [], 0
    for _ in range(weight_count):
        terminator = bits.find(0, start, start + _MAX_RICE_CODE_BITS - rice_bits)
        if terminator < 0:
            reader.check_range(position, (start + _MAX_RICE_CODE_BITS + 7) // 8)
            raise make_error(
                f"a Rice code is longer than {_MAX_RICE_CODE_BITS} bits", position + start // 8
            )
        terminators.append(terminator)
        start = terminator + 1 + rice_bits
    byte_count = (start + 7) // 8
    reader.check_range(position, byte_count)
    remainder_starts = np.array(terminators) + 1
    quotients = np.diff(remainder_starts, prepend=-rice_bits) - rice_bits - 1
    z = (quotients << rice_bits) + reader.read_fields(8 * position + remainder_starts, rice_bits)
    return (z >> 1) ^ -(z & 1), position + byte_count, int(quotients.sum())


def _parse_corrections(
    reader: ProgramReader, net_format: NetFormat, position: int, shift: int, logit_count: int
) -> tuple[_Corrections, int]:
    """Return the corrections at `position`, and the position after them."""
    margin_limit, step_byte = reader.read_bytes(position, 2)
    growth, step = divmod(step_byte, 16)
    length_size, ribbons = net_format.length_size, []
    end = position + 2 + 2 * length_size
    for length_position in (position + 2, position + 2 + length_size):
        ribbons.append(reader.read_array(end, reader.read_integer(length_position, length_size)))
        end += len(ribbons[-1])
    limits = (net_format.window_size, net_format.sieve_limit, net_format.rank_limit)
    parameters = (shift, margin_limit, step, growth, *limits, (logit_count - 2).bit_length())
    return _Corrections(tuple(map(int, parameters)), *ribbons), end


def _build_counter_events(
    net_format: NetFormat, corrections: _Corrections | None, logit_count: int
) -> Ints:
    events = np.zeros((_COUNTER_COUNT, len(Event)), np.int64)
    events[0, Event.ACTIVE_ROW] = 1
    events[1, Event.WEIGHT], events[1, Event.SKIPPED_WEIGHT] = 1, -1
    events[2, Event.RANK], events[2, Event.LOGIT] = 1, logit_count
    if corrections:
        for counter, ribbon in ((3, corrections.sieve), (4, corrections.verdicts)):
            events[counter, Event.QUERY] = 1
            events[counter, Event.QUERY_BYTE] = min(net_format.window_size, len(ribbon))
    return events

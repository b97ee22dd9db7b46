"""Reading a static controller of SCOTS 0.2.

The header describes two uniform grids, of states and of inputs. Each line of the matrix that
follows has a state's index and the indices of the inputs that it allows. An index counts along
the grid's first axis fastest.
"""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import TableError
from pleatnet.lookup.axes import Axis
from pleatnet.lookup.chunks import index_distinct_values
from pleatnet.lookup.labels import to_classes
from pleatnet.lookup.limits import check_axis_count, check_label_count
from pleatnet.lookup.readers.controllers import assembly
from pleatnet.lookup.readers.controllers.lines import parse_number, quote_text
from pleatnet.lookup.readers.controllers.sources import Source
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.arrays import Ints

SIGNATURE = re.compile(rb"\s*#SCOTS:")
MAX_AXIS_SIZE = 2**20

_MAX_CELL_COUNT = 2**63 - 1
_MAX_ROUNDING_ULPS = 4
_MAX_STEP_ERROR = 1e-6  # In steps of ETA, between UPPER_RIGHT and the last grid point.
_LINE_END = -1


class _GridAxis(NamedTuple):
    lower: Fraction
    step: Fraction
    size: int

    def compute_values(self, indices: Iterable[int]) -> NDArray:
        """Return `lower + index * step` for each index, computed exactly and rounded once."""
        denominator = math.lcm(self.lower.denominator, self.step.denominator)
        lower, step = int(self.lower * denominator), int(self.step * denominator)
        return np.array([(lower + index * step) / denominator for index in indices])


class _HeaderParser:
    """A cursor over the header. `line_number` is that of the line that was read last."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.content = source.read_content()
        self.position = 0
        self.line_number = 0

    def read_line(self, pattern: str, description: str = "") -> re.Match[str]:
        """Return the match of `pattern` on the next line that is not blank or a comment."""
        description = description or pattern
        line = ""
        while not line or line.startswith("#SCOTS:"):
            self.line_number += 1
            end = self.content.find(b"\n", self.position)
            if end < 0:
                raise self.create_error(f"the file is truncated before {description}")
            line = self.content[self.position : end].decode(errors="replace").strip()
            self.position = end + 1
        if match := re.fullmatch(pattern, line, re.ASCII):
            return match
        raise self.create_error(f"expected {description}, got {quote_text(line)}")

    def read_vector(self, name: str, length: int) -> list[float]:
        self.read_line(f"#VECTOR:{name}")
        self.read_line(f"#BEGIN:{length}")
        values = []
        for _ in range(length):
            text = self.read_line(".*", f"a value of {name}")[0]
            values.append(parse_number(text))
            if math.isnan(values[-1]) or (name == "ETA" and values[-1] <= 0):
                expected = "a positive number" if name == "ETA" else "a number"
                raise self.create_error(f"expected {expected} in {name}, got {quote_text(text)}")
        self.read_line("#END")
        return values

    def read_grid(self) -> list[_GridAxis]:
        self.read_line("#TYPE:UNIFORMGRID")
        self.read_line("#MEMBER:DIM")
        axis_count = int(self.read_line(r"[1-9]\d{0,8}", "the number of dimensions")[0])
        check_axis_count(axis_count)
        vectors = [
            self.read_vector(name, axis_count) for name in ("ETA", "LOWER_LEFT", "UPPER_RIGHT")
        ]
        grid = [self._create_grid_axis(*values) for values in zip(*vectors, strict=True)]
        if _count_cells(grid) > _MAX_CELL_COUNT:
            raise self.create_error("the grid has 2^63 cells or more", "Use a coarser grid.")
        return grid

    def create_error(self, cause: str, *remedy: str) -> TableError:
        return self.source.create_error(self.line_number, cause, *remedy)

    def _create_grid_axis(self, step: float, lower: float, upper: float) -> _GridAxis:
        step_count = (upper - lower) / step
        if step_count + 0.5 >= MAX_AXIS_SIZE:
            cause = f"an axis has more than {MAX_AXIS_SIZE:,} points, which is the limit"
            raise self.create_error(cause, "Use a coarser grid.")
        if upper < lower or abs(step_count - round(step_count)) > _MAX_STEP_ERROR:
            raise self.create_error(
                f"steps of ETA {step} from LOWER_LEFT {lower} do not reach UPPER_RIGHT {upper}"
            )
        exact_step = _recover_decimal(step)
        # SCOTS writes LOWER_LEFT as a rounded multiple of ETA: -17 * 0.2 is -3.4000000000000004.
        exact_lower = round(Fraction(lower) / exact_step) * exact_step
        if not _is_rounding_of(lower, exact_lower):
            exact_lower = _recover_decimal(lower)
        return _GridAxis(exact_lower, exact_step, round(step_count) + 1)


def read_scots(source: Source) -> LookupTable:
    """Return the controller in `source`, on the whole state grid."""
    parser = _HeaderParser(source)
    file_type = parser.read_line(r"#TYPE:(\w+)", "#TYPE:STATICCONTROLLER")[1]
    if file_type != "STATICCONTROLLER":
        raise parser.create_error(
            f"expected the SCOTS type STATICCONTROLLER, got {quote_text(file_type)}",
            "Save a scots::StaticController with write_to_file. BDDs are not supported.",
        )
    state_grid, input_grid = parser.read_grid(), parser.read_grid()
    state_indices, input_indices = _read_matrix(
        parser, _count_cells(state_grid), _count_cells(input_grid)
    )

    used_inputs, action_indices = index_distinct_values(input_indices)
    check_label_count(len(used_inputs))
    outputs = {}
    for index, offsets in enumerate(_unravel_indices(used_inputs, input_grid).T):
        values = to_classes(input_grid[index].compute_values(offsets.tolist()))
        outputs[f"u{index}"] = assembly.EncodedColumn(values, np.arange(len(values)))
    classes, label_indices = assembly.encode_labels(outputs)

    axes = [
        Axis.from_values(f"x{index}", axis.compute_values(range(axis.size)))
        for index, axis in enumerate(state_grid)
    ]
    states = _unravel_indices(state_indices, state_grid)
    return assembly.assemble_table(axes, outputs, classes, states, label_indices[action_indices])


def _read_matrix(parser: _HeaderParser, state_count: int, input_count: int) -> tuple[Ints, Ints]:
    """Return the state index and the input index of each allowed pair."""
    parser.read_line("#TYPE:WINNINGDOMAIN")
    parser.read_line("#MATRIX:DATA")
    # The matrix has one column if the controller is deterministic.
    sizes = parser.read_line(
        rf"#BEGIN:{state_count} +(1|{input_count})",
        f"#BEGIN:{state_count} {input_count}, the sizes of the two grids",
    )
    source, first_line_number = parser.source, parser.line_number + 1
    body = _extract_matrix_body(parser)

    tokens = np.fromstring(b"-1 " + body.replace(b"\n", b" -1 "), np.int64, sep=" ")
    is_line_end = tokens == _LINE_END
    is_state = ~is_line_end & np.roll(is_line_end, 1)
    is_input = ~is_line_end & ~is_state

    def create_error(token_index: int, cause: str) -> TableError:
        return source.create_error(first_line_number + int(is_line_end[1:token_index].sum()), cause)

    is_invalid = (is_state & (tokens >= state_count)) | (is_input & (tokens >= input_count))
    if is_invalid.any():
        index = int(is_invalid.argmax())
        noun, count = ("a state", state_count) if is_state[index] else ("an input", input_count)
        raise create_error(index, f"{noun} index must be below {count}")
    assembly.check_not_empty(source.name, int(is_input.sum()))
    input_counts = np.add.reduceat(is_input, np.flatnonzero(is_state), dtype=np.int64)
    if sizes[1] == "1" and input_counts.max() > 1:
        index = int(np.flatnonzero(is_state)[np.argmax(input_counts > 1)])
        raise create_error(index, "expected one input, as the matrix has one column")
    return np.repeat(tokens[is_state], input_counts), tokens[is_input]


def _extract_matrix_body(parser: _HeaderParser) -> bytes:
    """Return the lines before the final #END, having checked that they hold only indices."""
    body, end_marker, trailer = parser.content[parser.position :].partition(b"#END")

    def create_error(position: int, cause: str) -> TableError:
        line_number = parser.line_number + 1 + body.count(b"\n", 0, position)
        return parser.source.create_error(line_number, cause)

    if invalid_bytes := body.translate(None, b"0123456789 \t\n"):
        character = invalid_bytes[:1]
        cause = f"expected only indices, got the character {character.decode('latin-1')!r}"
        raise create_error(body.index(character), cause)
    if not end_marker or body.rpartition(b"\n")[2].strip():
        raise create_error(len(body.rstrip()), "the file is truncated: no #END line follows")
    if trailer.strip():
        raise create_error(len(body), "expected the end of the file after #END")
    return body


def _count_cells(grid: list[_GridAxis]) -> int:
    return math.prod(axis.size for axis in grid)


def _unravel_indices(indices: Ints, grid: list[_GridAxis]) -> Ints:
    """Return the offsets of the cells `indices`, with the shape (cells, axes)."""
    offsets = np.empty((len(indices), len(grid)), np.int32)
    for axis_index, axis in enumerate(grid):
        indices, offsets[:, axis_index] = np.divmod(indices, axis.size)
    return offsets


def _recover_decimal(value: float) -> Fraction:
    """Return the short decimal that `value` is a rounding of, or else its shortest decimal form."""
    decimal = Fraction(f"{value:.12g}")
    return decimal if _is_rounding_of(value, decimal) else Fraction(repr(value))


def _is_rounding_of(value: float, exact: Fraction) -> bool:
    return abs(Fraction(value) - exact) <= _MAX_ROUNDING_ULPS * math.ulp(value)

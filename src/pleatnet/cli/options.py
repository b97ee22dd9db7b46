"""Helpers that declare options, and the options that several commands share."""

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from pleatnet.errors import PleatnetError
from pleatnet.messages import Parameter
from pleatnet.utils.files import StrPath

if TYPE_CHECKING:
    from pleatnet.tables import Table

REQUIRED = ...
# The panels of the help text.
NET_PANEL = "The net"
SEARCH_PANEL = "The search"
HOLDOUT_PANEL = "Unseen rows"
READING_PANEL = "Reading the table"


def declare_option(
    usage: str, help_text: str, default: Any = None, panel: str | None = None, **settings: Any
) -> Any:
    """Return a typer option. `usage` is its flags and any metavar, as in "--output -o FILE"."""
    names = usage.split()
    metavar = None if names[-1].startswith("-") else names.pop()
    settings |= {"help": help_text, "metavar": metavar, "rich_help_panel": panel}
    return typer.Option(default, *names, show_default=default not in (None, ()), **settings)


def declare_argument(metavar: str, help_text: str, default: Any = REQUIRED) -> Any:
    return typer.Argument(default, metavar=metavar, help=help_text)


def _validate_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise PleatnetError(
            t"{Parameter('seed')} takes an integer from 0 to {2**32 - 1}, got {seed}."
        )
    return seed


def _validate_job_count(n_jobs: int) -> int:
    if n_jobs == 0:
        raise PleatnetError(
            t"{Parameter('n_jobs')} takes a non-zero job count, or -1 for all cores, got 0."
        )
    return n_jobs


MODEL = declare_argument("MODEL", "A saved model, a compressed table's header, or an ONNX file.")
TABLE = declare_argument("TABLE", "CSV, Parquet, xlsx, ARFF, JSON or libsvm; - is standard input.")
TARGET = declare_option(
    "--target -t COLUMN", "The label column: a name or a position from 1.", REQUIRED
)
TARGET_OVERRIDE = declare_option("--target -t COLUMN", "The label column, if not the model's own.")
OPTIONAL_TARGET = declare_option("--target -t COLUMN", "The label column, if not the last.")
WEIGHT_OVERRIDE = declare_option(
    "--weight COLUMN", "The column of weights, if not the model's own."
)
DROP = declare_option("--drop COLUMN", "Leave this column out. May be repeated.", ())
INDICES = declare_option(
    "--indices/--classes", "For ONNX: the target holds outputs' indices, or classes."
)
JSON = declare_option("--json", "Print one JSON object and nothing else.", False)
JOB_COUNT = declare_option(
    "--n-jobs N", "Parallel jobs; -1 for all cores.", -1, SEARCH_PANEL, callback=_validate_job_count
)
SEED = declare_option(
    "--seed --random-state N",
    "The random seed; results are reproducible.",
    0,
    callback=_validate_seed,
)
TEXT = declare_option(
    "--text COLUMN", "Read this column as categories. May be repeated.", (), READING_PANEL
)
NA_LABEL = declare_option(
    "--na-label/--no-na-label", "Whether NA in the target is a class.", panel=READING_PANEL
)
OUTPUT_COLUMNS = declare_option(
    "--target -t COLUMN", "An output column, if not the last. May be repeated.", ()
)
LAYOUT = declare_option(
    "--layout long|two-way|matrix", "How a lookup table is laid out.", panel=READING_PANEL
)
PERMISSIVE = declare_option(
    "--permissive", "A repeated state allows the labels of all its rows.", False, READING_PANEL
)


@dataclass(frozen=True)
class ReadingOptions:
    """The options of every command that reads a table. Each field is a `read_table` parameter."""

    separator: str | None = declare_option(
        "--separator", "One character, tab or space.", panel=READING_PANEL
    )
    quote: str | None = declare_option(
        "--quote double|single|none", "What encloses a cell.", panel=READING_PANEL
    )
    encoding: str | None = declare_option(
        "--encoding", "Such as cp1251 or shift_jis.", panel=READING_PANEL
    )
    header: int | None = declare_option(
        "--header LINE", "The header's line; 0 for none.", panel=READING_PANEL
    )
    all_lines: bool = declare_option(
        "--all-lines", "Skip no line of units, notes or totals.", False, READING_PANEL
    )
    sheet: str | None = declare_option(
        "--sheet", "A workbook's sheet, by name or position.", panel=READING_PANEL
    )
    decimal: str | None = declare_option(
        "--decimal point|comma", "The decimal mark.", panel=READING_PANEL
    )
    day_first: bool | None = declare_option(
        "--day-first/--month-first", "How to read 1/2/24.", panel=READING_PANEL
    )
    missing: list[str] = declare_option(
        "--missing VALUE", "Read as missing. May be repeated.", (), READING_PANEL
    )

    def read(self, source: StrPath, **overrides: Any) -> Table:
        """Read `source` with these options, extended or replaced by `read_table`'s `overrides`."""
        from pleatnet.tables import read_table

        return read_table(source, **asdict(self) | overrides)

    def to_lookup_options(self, **extra_options: Any) -> dict[str, Any]:
        """Return those of these options and of `extra_options` that the user set, by name.

        They are keyword arguments of `read_lookup_table`.
        """
        return {
            name: value
            for name, value in (asdict(self) | extra_options).items()
            # `--header 0` and `--month-first` set values that are false.
            if value or (value is not None and name in ("header", "day_first"))
        }


class TableCommand(TyperCommand):
    """A command that reads a table. The fields of `ReadingOptions` are appended to its options."""

    def __init__(self, name: str | None, **settings: Any) -> None:
        super().__init__(name, **settings)
        reading_app = typer.Typer(add_completion=False)
        reading_app.command()(ReadingOptions)
        self.params += typer.main.get_command(reading_app).params

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = ReadingOptions(
            **{field.name: ctx.params.pop(field.name) for field in fields(ReadingOptions)}
        )
        return super().invoke(ctx)


def get_reading_options(context: typer.Context) -> ReadingOptions:
    """Return the values of the reading options of the running `TableCommand`."""
    reading_options: ReadingOptions = context.obj
    return reading_options

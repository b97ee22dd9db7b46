"""What pleatnet raises and warns about. Every message names a cause and a remedy.

A message that names a parameter is a t-string with a `Parameter` in it: see `pleatnet.messages`.
"""

import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from pleatnet.messages import Message, Text


class PleatnetError(ValueError):
    """Input that pleatnet cannot use."""

    def __init__(self, message: Text = "") -> None:
        super().__init__(Message(message))


class TableError(PleatnetError):
    """A table that cannot be read, or that can be read in more than one way."""


class ModelFileError(PleatnetError):
    """A model file that is damaged, or newer than this release."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class PrecisionError(PleatnetError):
    """Rows with different labels that are indistinguishable at the model's precision.

    Attributes
    ----------
    rows : list of int
        Their indices, from 0.
    reason : str
        The message without the indices, for callers that identify rows in another way.
    """

    def __init__(self, rows: Iterable[int], reason: Text) -> None:
        self.rows = [int(row) for row in rows]
        self.reason = Message(reason)
        super().__init__(t"Rows {format_list(self.rows)} {self.reason}")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.rows, self.reason), self.__dict__


class RadiusError(PleatnetError):
    """No net was found for the requested radius, at the requested width or by the requested method.

    Attributes
    ----------
    reached : float
        The fraction of the radius for which a net was proven.
    """

    def __init__(self, message: Text, reached: float = 0.0) -> None:
        super().__init__(message)
        self.reached = reached


class RadiusWarning(UserWarning):
    """Boxes of different labels overlap, so some rows are proven on a smaller box."""


class ConflictWarning(UserWarning):
    """Identical rows carry different labels, so some errors are forced."""


def format_list(items: Sequence[object], max_items: int = 8) -> str:
    """Join `items` as "1, 2 and 3", or as "1, 2 and 40 more" if there are over `max_items`."""
    words = [str(item) for item in items[:max_items]]
    if len(items) > max_items:
        words.append(f"{len(items) - max_items:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise MissingExtraError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f"In the pleatnet checkout, run: {_format_install_command(extra)}"
        if module == "onnxruntime" and sys.version_info >= (3, 15):
            # The `onnx` extra omits onnxruntime on this Python version; see pyproject.toml.
            remedy = "It has no build for Python 3.15, so run pleatnet with Python 3.14."
        raise MissingExtraError(f"This needs {module}, which is not installed. {remedy}") from error


def _format_install_command(extra: str) -> str:
    """Return the command that installs `extra` into the running environment."""
    if find_spec("pip"):
        return f'pip install ".[{extra}]"'
    if any(Path(sys.prefix).glob("installed-*")):  # The stamp files that run.py writes.
        return f"python3 run.py setup {extra}"
    return f'uv pip install --python "{sys.executable}" ".[{extra}]"'

"""Detecting a controller's format from its first bytes, and rejecting the unsupported formats."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath

from pleatnet.errors import TableError, format_list
from pleatnet.lookup.readers.controllers import dtcontrol, prism, scots, storm
from pleatnet.lookup.readers.controllers.sources import Source, open_sources
from pleatnet.lookup.table import LookupTable
from pleatnet.utils.files import StrPath

type Reader = Callable[[Source], LookupTable]

_READERS: dict[re.Pattern[bytes], Reader] = {
    scots.SIGNATURE: scots.read_scots,
    dtcontrol.SIGNATURE: dtcontrol.read_dtcontrol,
    prism.SIGNATURE: prism.read_prism,
    storm.SIGNATURE: storm.read_storm,
}
# Each description completes the sentence "FILE is ...".
_UPPAAL_DESCRIPTION = (
    "a UPPAAL strategy, which pleatnet does not read. Convert it to a CSV file with one row for "
    "each state and allowed action."
)
_CUBE_DESCRIPTION = (
    "a .cube colour table. Its values are numbers to interpolate, and pleatnet compresses labels. "
    "Store it as a multilinear grid."
)
_UNSUPPORTED_SIGNATURES = {
    rb'(?s)\s*\{.*"state->regressor"': _UPPAAL_DESCRIPTION,
    rb"(?:.*\n)*State: ?\(.*\n(When|While) you are in": _UPPAAL_DESCRIPTION,
    rb"(?:.*\n)*LUT_[13]D_SIZE\s+\d": _CUBE_DESCRIPTION,
    rb"_{20,}\n(Fully|Partially) defined ": (
        "a Storm scheduler in text form. Export it as JSON, by giving --exportscheduler a file "
        "name that ends in .json."
    ),
    prism.STATES_SIGNATURE.pattern: (
        "a PRISM states file, which has no actions. Pass the strategy that -exportstrat writes, "
        "and keep this file beside it."
    ),
}
_UNSUPPORTED_SUFFIXES = {
    ".cube": _CUBE_DESCRIPTION,
    ".tra": (
        "a PRISM transition matrix. Export the strategy as a list of actions, with "
        "-exportstrat FILE:type=actions."
    ),
}


def read_controller(path: StrPath) -> LookupTable | None:
    """Read the controller in the file or ZIP archive `path`, or return None if there is none.

    Raises TableError for a damaged controller, an archive of several controllers, and a format
    that is recognised but unsupported.
    """
    with open_sources(Path(path)) as sources:
        readers = {source: reader for source in sources if (reader := _find_reader(source))}
        if len(readers) > 1:
            names = format_list([source.name for source in readers])
            raise TableError(f"The archive holds several controllers: {names}. Extract one.")
        if readers:
            [(source, reader)] = readers.items()
            return reader(source)
        for source in sources:
            _reject_unsupported_format(source)
    return None


def _find_reader(source: Source) -> Reader | None:
    readers = (reader for signature, reader in _READERS.items() if signature.match(source.prefix))
    return next(readers, None)


def _reject_unsupported_format(source: Source) -> None:
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, source.prefix):
            raise TableError(f"{source.name} is {description}")
    if suffix_description := _UNSUPPORTED_SUFFIXES.get(PurePath(source.name).suffix.lower()):
        raise TableError(f"{source.name} is {suffix_description}")

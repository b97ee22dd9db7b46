"""Shared by all figures: colours, text escaping, and the selection of a class's network."""

from collections.abc import Sequence
from typing import Any

from pleatnet.errors import PleatnetError, format_list

# By class index. The first two differ under every common kind of colour blindness.
_COLOURS = ["#0b6fb8", "#e08300", "#009e73", "#cc5fa0", "#6a4bc4"]
_COLOURS += ["#c62f2f", "#38b6d8", "#8a8a00", "#7a5238"]
TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1d2129", "#667080", "#c9ced6"


def get_class_colour(class_index: int) -> str:
    return _COLOURS[class_index % len(_COLOURS)]


def escape_mathtext(names: list[str]) -> list[str]:
    """Escape `names`, so that matplotlib does not parse them as formulas."""
    return [name.replace("$", r"\$") for name in names]


def select_net[Net](label: Any, classes: list[Any], nets: Sequence[Net]) -> Net:
    """Return the one of `nets` that predicts `label`, or the first if `label` is None."""
    if label is not None and label not in classes:
        raise PleatnetError(f"There is no class {label!r}. Choose from {format_list(classes)}.")
    return nets[0 if label is None or len(nets) == 1 else classes.index(label)]

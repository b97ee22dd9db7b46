"""Small labelled tables that demonstrate the construction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

from pleatnet.classifier import PleatClassifier
from pleatnet.errors import PleatnetError, format_list
from pleatnet.messages import Parameter
from pleatnet.utils.arrays import Floats, Ints

_Dataset = tuple[Floats, Ints]
Method = Literal["pleat", "paper"]
MAX_ROWS = 20_000


@dataclass(frozen=True)
class Demo:
    """A table and its default `method`. The paper's examples also have the paper's `projection`."""

    title: str
    X: Floats = field(repr=False)
    y: NDArray[Any] = field(repr=False)
    columns: list[str] = field(default_factory=lambda: ["x", "y"])
    method: Method = "pleat"
    projection: tuple[float, float] | None = None

    def fit(self, method: Method | None = None) -> PleatClassifier:
        """Return a classifier fitted with `method`, or with `self.method` if that is None."""
        method = method or self.method
        # Without a width limit, several classes share one network.
        max_width = None if method == "pleat" and len(np.unique(self.y)) > 2 else 2
        clf = PleatClassifier(method=method, projection=self.projection, max_width=max_width)
        return clf.fit(self.X, self.y)


def load_demo(name: str, rows: int | None = None, noise: float | None = None) -> Demo:
    """Return a demo. The same arguments always give the same rows.

    Parameters
    ----------
    name : str
        One of `DEMO_NAMES`.
    rows : int, optional
        The row count of a generated demo, from 4 to 20,000.
    noise : float, optional
        The standard deviation of the Gaussian noise added to a generated demo, from 0 to 100.

    Examples
    --------
    >>> load_demo("moons", rows=50).X.shape
    (50, 2)
    """
    if name in _FIXED_DEMOS:
        if rows is not None or noise is not None:
            raise PleatnetError(
                t"The {name} demo has fixed rows. {Parameter('rows')} and {Parameter('noise')} "
                t"apply only to {format_list(list(_GENERATED_DEMOS))}."
            )
        return _FIXED_DEMOS[name]()
    if name not in _GENERATED_DEMOS:
        raise PleatnetError(
            f"There is no demo called {name!r}. Choose from {format_list(DEMO_NAMES)}."
        )
    title, generate_dataset, labels, default_rows, default_noise = _GENERATED_DEMOS[name]
    rows, noise = default_rows if rows is None else rows, default_noise if noise is None else noise
    if not 4 <= rows <= MAX_ROWS:
        raise PleatnetError(t"{Parameter('rows')} must be from 4 to {MAX_ROWS:,}, got {rows:,}.")
    if not 0 <= noise <= 100:
        raise PleatnetError(t"{Parameter('noise')} must be from 0 to 100, got {noise}.")
    rng = np.random.default_rng(0)
    X, codes = generate_dataset(rows, rng)
    columns = ["x", "y"] if X.shape[1] == 2 else [f"bit {bit + 1}" for bit in range(X.shape[1])]
    return Demo(title, X + rng.normal(0, noise, X.shape), np.array(labels)[codes], columns)


def _build_paper_example(
    number: int, bottom_half_width: float, projection: tuple[float, float]
) -> Demo:
    X, y = (
        np.array([[1, 1], [-1, 1], [-bottom_half_width, -1], [bottom_half_width, -1]]),
        np.tile(["label 2", "label 1"], 2),
    )
    return Demo(f"The paper's Example {number}", X, y, method="paper", projection=projection)


def _load_iris() -> Demo:
    iris = datasets.load_iris()
    y = np.where(iris.target == 1, "versicolor", "another iris")
    return Demo("Fisher's irises", iris.data, y, list(iris.feature_names))


def _generate_xor(rows: int, rng: np.random.Generator) -> _Dataset:
    corners = np.resize([[1, 1], [-1, 1], [-1, -1], [1, -1]], (rows, 2))
    return corners * rng.uniform(0.08, 1, (rows, 2)), np.arange(rows) % 2


def _generate_moons(rows: int, _: np.random.Generator) -> _Dataset:
    return datasets.make_moons(rows, shuffle=False)


def _generate_circles(rows: int, _: np.random.Generator) -> _Dataset:
    return datasets.make_circles(rows, shuffle=False, factor=0.5)


def _generate_spirals(
    rows: int, _: np.random.Generator, arms: int = 2, turns: float = 1.25
) -> _Dataset:
    arm = np.arange(rows) % arms
    radius = np.sqrt(np.linspace(0.02, 1, rows))
    angle = 2 * turns * np.pi * radius + 2 * np.pi / arms * arm
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), arm


def _generate_parity(rows: int, _: np.random.Generator) -> _Dataset:
    bits = np.arange(rows)[:, None] >> np.arange((rows - 1).bit_length()) & 1
    return bits.astype(float), bits.sum(axis=1) % 2


_ARM_LABELS = ["first arm", "second arm", "third arm"]
_FIXED_DEMOS: dict[str, Callable[[], Demo]] = {
    "iris": _load_iris,
    "example1": partial(_build_paper_example, 1, 1.0, (0.5, 0.5)),
    # The paper folds from the right, and the tail works from the lowest score up.
    "example2": partial(_build_paper_example, 2, 2.0, (-1.0, 0.0)),
}
# The title, generator, labels, default row count and default noise.
_GENERATED_DEMOS: dict[str, tuple[str, Callable[..., _Dataset], list[str], int, float]] = {
    "xor": ("XOR", _generate_xor, ["same sign", "opposite signs"], 200, 0.0),
    "moons": ("Two moons", _generate_moons, ["upper moon", "lower moon"], 300, 0.1),
    "circles": ("Two circles", _generate_circles, ["outer ring", "inner ring"], 300, 0.05),
    "spirals": ("Two spirals", _generate_spirals, _ARM_LABELS, 160, 0.01),
    "pinwheel": (
        "Three arms",
        partial(_generate_spirals, arms=3, turns=0.5),
        _ARM_LABELS,
        180,
        0.05,
    ),
    "parity": ("Parity", _generate_parity, ["even", "odd"], 256, 0.0),
}
DEMO_NAMES = [*_FIXED_DEMOS, *_GENERATED_DEMOS]

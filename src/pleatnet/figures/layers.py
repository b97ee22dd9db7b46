"""Plots of the rows after each layer: as a strip of panels, and as an animation."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from pleatnet.figures.stages import Stage, StageRenderer, map_to_unit_square
from pleatnet.figures.style import MUTED_COLOUR, TEXT_COLOUR
from pleatnet.utils.arrays import Floats
from pleatnet.utils.files import StrPath, write_atomically

_FRAME_MS, _PAUSE_MS, _END_MS = 60, 600, 1800
_PALETTE_SIZE = 32
_WIDTH, _HEIGHT = 6.1, 3.4  # Of the animation's plot, in inches.


def layer_strip(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    layers: Sequence[int] | None = None,
    label: Any = None,
) -> Figure:
    """Draw the rows at the input, after each of some layers, and at the output, as a figure.

    Parameters
    ----------
    model : PleatClassifier, Network, MLPClassifier or torch.nn.Sequential
    X : array-like of shape (rows, columns)
    y : array-like of shape (rows,)
        At most 2,000 rows are drawn.
    layers : list of int, optional
        The layers to draw, counted from 1; by default up to five, evenly spread.
    label : optional
        If each class has a net of its own, the class whose net is drawn; by default the first.
    """
    renderer = StageRenderer(model, X, y, label)
    stages = list(renderer.generate_stages(layers, max_layers=5))
    figure = Figure((2.15 * len(stages), 2.75), layout="constrained")
    for ax, stage in zip(figure.subplots(1, len(stages)), stages, strict=True):
        axes = stage.frame[1]
        renderer.draw_backdrop(ax, stage, stage.compute_quadrant(axes))
        renderer.draw_rows(
            ax, map_to_unit_square(stage.after, axes), float(stage.has_grid), marker_area=6
        )
        ax.set_title(stage.title, fontsize="medium", pad=15)
        annotation_style = {
            "xycoords": "axes fraction",
            "textcoords": "offset points",
            "ha": "center",
        }
        ax.annotate(
            stage.purpose, (0.5, 1), (0, 4), color=MUTED_COLOUR, fontsize=8, **annotation_style
        )
        ax.tick_params(labelsize=7, colors=MUTED_COLOUR, length=2)
        is_jittered = stage.kind in ("line", "output")
        is_jittered |= stage.kind == "input" and renderer.net.X.shape[1] == 1
        plot_axes, ends = (
            [ax.xaxis] if is_jittered else [ax.xaxis, ax.yaxis],
            map_to_unit_square(axes.T[:2], axes).T,
        )
        for plot_axis, tick_positions, (low, high, linear) in zip(
            plot_axes, ends, axes, strict=False
        ):
            plot_axis.set_ticks(tick_positions, [f"{low:.3g}", f"{high:.3g}"])
            plot_axis.set_label_text("log-like" if linear else "", color=MUTED_COLOUR, fontsize=7)
            plot_axis.labelpad = -8
    renderer.add_legend(figure, "outside lower center")
    return figure


class _Keyframe(NamedTuple):
    """A state of the animation, reached by interpolation in `n_frames` and held for `hold_ms`."""

    stage: Stage
    subtitle: str
    positions: Floats  # (points, 2), in the unit square.
    quadrant: Floats  # (3, 2), from `Stage.compute_quadrant`.
    n_frames: int
    hold_ms: int


def save_animation(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    path: StrPath,
    *,
    layers: Sequence[int] | None = None,
    label: Any = None,
) -> None:
    """Write a GIF of the rows passing through each layer's affine map and ReLU.

    The other arguments are as for `layer_strip`, but by default up to eight layers are drawn.
    """
    renderer = StageRenderer(model, X, y, label)
    keyframes = list(_generate_keyframes(renderer.generate_stages(layers, max_layers=8)))
    figure = Figure((_WIDTH + 0.3, _HEIGHT + 0.8), dpi=100, facecolor="white")
    figure.set_layout_engine("none")
    canvas, ax = FigureCanvasAgg(figure), figure.add_axes((0.025, 0.09, 0.95, 0.81))
    title = figure.text(0.025, 0.93, "", color=TEXT_COLOUR, fontsize=13, fontweight="bold")
    subtitle = figure.text(0.975, 0.93, "", color=MUTED_COLOUR, fontsize=12, ha="right")
    renderer.add_legend(figure, "lower center")

    images, durations = [], []
    for start, end in pairwise([keyframes[0], *keyframes]):
        title.set_text(f"{end.stage.title}: {end.stage.purpose.lower()}")
        subtitle.set_text(end.subtitle)
        for frame in range(1, end.n_frames + 1):
            progress = (1 - np.cos(np.pi * frame / end.n_frames)) / 2
            for artist in [*ax.lines, *ax.patches, *ax.collections]:
                artist.remove()
            quadrant = start.quadrant + progress * (end.quadrant - start.quadrant)
            positions = start.positions + progress * (end.positions - start.positions)
            if start.stage is end.stage:
                renderer.draw_backdrop(ax, end.stage, quadrant)
            else:
                renderer.draw_backdrop(ax, start.stage, start.quadrant, max(0, 1 - 3 * progress))
                renderer.draw_backdrop(ax, end.stage, end.quadrant, max(0, 3 * progress - 2))
            grid_opacity = (
                1.0 if end.stage.has_grid else start.stage.has_grid * max(0, 1 - 4 * progress)
            )
            renderer.draw_rows(ax, positions, grid_opacity, marker_area=26)
            canvas.draw()
            images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
            durations.append(end.hold_ms if frame == end.n_frames else _FRAME_MS)

    # One small palette for all frames keeps the file small and the colours stable.
    swatch = np.vstack([np.asarray(images[index]) for index in (0, len(images) // 3, -1)])
    palette = Image.fromarray(swatch).quantize(_PALETTE_SIZE, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    write_atomically(path, buffer.getvalue())


def _generate_keyframes(stages: Iterable[Stage]) -> Iterator[_Keyframe]:
    """Yield one keyframe for the input and output, and three per layer: affine map, ReLU, zoom."""
    for stage in stages:
        wide_axes, zoomed_axes = stage.frame
        final_state = (
            map_to_unit_square(stage.after, zoomed_axes),
            stage.compute_quadrant(zoomed_axes),
        )
        if stage.kind == "input":
            square = 0.5 + (final_state[0] - 0.5) * [_HEIGHT / _WIDTH, 1]
            yield _Keyframe(stage, "", square, final_state[1], 1, 2 * _PAUSE_MS)
        elif stage.kind == "output":
            yield _Keyframe(stage, "", *final_state, 12, _END_MS)
        else:
            quadrant = stage.compute_quadrant(wide_axes)
            yield _Keyframe(
                stage,
                "affine map",
                map_to_unit_square(stage.before, wide_axes),
                quadrant,
                12,
                _PAUSE_MS,
            )
            yield _Keyframe(
                stage,
                "ReLU",
                map_to_unit_square(stage.after, wide_axes),
                quadrant,
                9,
                _PAUSE_MS // 3,
            )
            yield _Keyframe(stage, "ReLU", *final_state, 6, _PAUSE_MS)

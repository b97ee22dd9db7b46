"""Figures for papers and slides. They need matplotlib, the "plot" extra."""

# ruff: noqa: E402
from pleatnet.errors import import_extra

import_extra("matplotlib", "plot")

from pleatnet.figures.layers import layer_strip, save_animation
from pleatnet.figures.score import depth_curve, score_line

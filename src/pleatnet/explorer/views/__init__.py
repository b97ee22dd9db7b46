"""What the page and the figures share: the rows and nets to draw, their axes and their words."""

from pleatnet.explorer.views.axes import compute_deviation
from pleatnet.explorer.views.dataset import compute_input_spreads

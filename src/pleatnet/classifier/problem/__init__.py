"""The input of a search: distinct rows with their labels, weights and boxes, and the options."""

from pleatnet.classifier.problem.boxes import compute_box_radii, format_narrowing_warning
from pleatnet.classifier.problem.options import Options
from pleatnet.classifier.problem.problem import Problem, build_problems

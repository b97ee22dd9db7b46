"""The paper's definitions, and exact solvers for the best direction and the narrowest layer."""

from pleatnet.geometry.direction import best_direction
from pleatnet.geometry.narrowest import narrowest_layer
from pleatnet.geometry.paper import (
    alternations,
    alternative_points,
    clamp,
    draw_random_direction,
    fold,
    injective_projection,
    is_label_preserving,
)

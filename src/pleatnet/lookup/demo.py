"""A table to try `compress` on."""

import numpy as np
from scipy.ndimage import map_coordinates

from pleatnet.utils.arrays import Ints


def compute_mountain_car_policy(size: int = 160) -> Ints:
    """Return the push, -1, 0 or 1, that gets a weak car up a hill, shaped (positions, speeds)."""
    position, speed = np.ogrid[-1.2 : 0.6 : size * 1j, -0.07 : 0.07 : size * 1j]
    push = np.array([-1, 0, 1])[:, None, None]
    next_speed = np.clip(speed + 0.001 * push - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    next_fractions = [(position + next_speed + 1.2) / 1.8, (next_speed + 0.07) / 0.14]
    next_indices = np.array(next_fractions) * (size - 1)
    costs = np.zeros(next_speed.shape)
    for _ in range(150):  # Value iteration: each step costs 1, and a push a little more.
        future_costs = map_coordinates(costs.min(axis=0), next_indices, order=1, mode="nearest")
        costs = (1 + 0.2 * np.abs(push) + future_costs) * (position < 0.5)
    return costs.argmin(axis=0) - 1

"""Turning a scene upright."""

import numpy as np


def levelling(up: np.ndarray) -> np.ndarray:
    """The smallest rotation (3, 3) that turns the unit vector `up` onto z. Straight down is turned about x."""
    x, y, z = up
    if z < -0.9999:
        return np.diag([1, -1, -1]).astype(np.float32)
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return (np.eye(3) + cross + cross @ cross / (1 + z)).astype(np.float32)

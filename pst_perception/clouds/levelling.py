"""Turning a scene upright."""

import numpy as np

FLAT = 0.95  # The cosine between the normals of a square's two triangles, from which it is one surface
TOLERANCES = np.radians([28, 18, 10])  # In each round, a surface this near to level or upright is taken to be so.
GUESS_WEIGHT = 3.0  # In surfaces


def levelling(up: np.ndarray) -> np.ndarray:
    """The smallest rotation (3, 3) that turns the unit vector `up` onto z. Straight down is turned about x."""
    x, y, z = up
    if z < -0.9999:
        return np.diag([1, -1, -1]).astype(np.float32)
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return (np.eye(3) + cross + cross @ cross / (1 + z)).astype(np.float32)


def square_with_surfaces(guess: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Turn a rough up (3,) until floors and tables are level and walls upright. It keeps its length.

    `grid` (H, W, 3) is a coarse organized cloud, with NaN for none.
    """
    length = np.linalg.norm(guess)
    if not length:
        return guess
    normals = _flat_normals(grid)
    up = guess / length
    for tolerance in TOLERANCES:
        along = np.abs(normals @ up)
        level = normals[along > np.cos(tolerance)]
        upright = normals[along < np.sin(tolerance)]
        inertia = GUESS_WEIGHT + len(upright) * np.sin(tolerance) ** 2  # Or one wall's noise would choose the roll.
        best = np.linalg.eigh(level.T @ level - upright.T @ upright + inertia * np.outer(up, up))[1][:, -1]
        up = best * np.sign(best @ up)
    return up * length


def _flat_normals(grid: np.ndarray) -> np.ndarray:
    diagonal = grid[1:, :-1] - grid[:-1, 1:]
    pair = np.cross(np.stack([grid[:-1, :-1] - grid[:-1, 1:], grid[:-1, 1:] - grid[1:, 1:]]), diagonal)
    pair /= np.linalg.norm(pair, axis=-1, keepdims=True).clip(1e-12)
    normals = pair.sum(0)[(pair[0] * pair[1]).sum(-1) > FLAT]
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)

"""Removing floors, walls and the large flat faces of furniture. The sensor is at the origin, and z is about up."""

import numpy as np
from scipy import ndimage

MAX_PLANES, MAX_MISSES = 8, 2
HYPOTHESES, VOTERS, FITTED = 192, 512, 2000
CELL = 0.15  # Of the grid laid over a plane
UPRIGHT_SHEET, LEVEL_SHEET = 6, 4  # No person fills a square of this many cells.
MAX_TILT = np.radians(40)
# A plane's thickness is BASE + noise · range · distance to the plane, as depth noise grows with range squared.
BASE, LEAST_NOISE, MOST_NOISE = 0.04, 0.003, 0.015


def clear_planes(voxels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which voxels (V, 3) are left, and the floor's upward normal if a floor is seen."""
    keep, floor = np.ones(len(voxels), bool), None
    planar = voxels.T.copy()
    if len(voxels) < VOTERS or np.ptp(planar[:2], axis=1).max() < 1.2:
        return keep, floor
    rng, ranges = np.random.default_rng(0), np.linalg.norm(planar, axis=0)
    untried, misses, floor_depth = keep.copy(), 0, 0.0
    for _ in range(MAX_PLANES):
        rest = np.flatnonzero(untried)
        if len(rest) < 100 or misses == MAX_MISSES:
            break
        rest = rest[:: -(-len(rest) // FITTED)]
        axes, distance = _largest_plane(voxels[rest], weights[rest], ranges[rest], rng)
        normal = axes[0]
        height, spread = normal @ planar + distance, ranges * distance
        on_plane = np.abs(height) < BASE + LEAST_NOISE * spread
        level = abs(normal[2]) > np.cos(MAX_TILT)
        sheet = _sheet((axes[1:] @ planar).compress(on_plane, 1), LEVEL_SHEET if level else UPRIGHT_SHEET)
        untried &= ~on_plane
        if not sheet.any():
            misses += 1
        elif np.mean(height < -BASE - MOST_NOISE * spread) > 0.03:
            keep[np.flatnonzero(on_plane)[sheet]] = False  # Things lie behind it: a table top or a partition.
        else:
            # It bounds the room. What seems to lie behind it is noise, and shows how much lies before it.
            behind = np.sort(((-height - BASE) / spread).compress(height < 0))
            noise = 1.3 * behind[int(0.98 * len(behind))] if len(behind) else 0
            keep &= height > BASE + np.clip(noise, LEAST_NOISE, MOST_NOISE) * spread
            untried &= keep
            if level and normal[2] > 0 and distance > floor_depth:
                floor, floor_depth = normal, distance
    return keep, floor


def _largest_plane(
    voxels: np.ndarray, weights: np.ndarray, ranges: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """RANSAC, then least squares. The rows are the normal, which faces the sensor, and two axes in the plane."""
    a, b, c = voxels[rng.integers(len(voxels), size=(3, HYPOTHESES))]
    normals = np.cross(b - a, c - a) + np.float32(1e-9)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = (normals * a).sum(1)
    votes = (np.abs(voxels[rng.integers(len(voxels), size=VOTERS)] @ normals.T - offsets) < 1.5 * BASE).sum(0)
    normal, offset = normals[votes.argmax()], offsets[votes.argmax()]
    for _ in range(3):
        near = np.abs(voxels @ normal - offset) < BASE + LEAST_NOISE * ranges * abs(offset)
        share = weights * near
        centre = share @ voxels / max(share.sum(), 1)
        offsets = voxels - centre
        axes = np.linalg.eigh((offsets.T * share) @ offsets)[1].T
        normal, offset = axes[0], axes[0] @ centre
    return axes * (-1 if offset > 0 else 1), max(abs(float(offset)), 1e-3)


def _sheet(flat: np.ndarray, side: int) -> np.ndarray:
    """Which of a plane's voxels (2, V) lie in or beside a filled square of `side` cells."""
    if not flat.size:
        return np.zeros(0, bool)
    cells = tuple(((flat - flat.min(1, keepdims=True)) / CELL).astype(int))
    grid = np.zeros([axis.max() + 1 for axis in cells], np.uint8)
    grid[cells] = 1
    return ndimage.maximum_filter(ndimage.minimum_filter(grid, side, mode="constant"), side + 3)[cells] > 0


def levelling(up: np.ndarray) -> np.ndarray:
    """The smallest rotation (3, 3) that turns the unit vector `up` onto z."""
    x, y, z = up
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return (np.eye(3) + cross + cross @ cross / (1 + z)).astype(np.float32)

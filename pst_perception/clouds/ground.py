"""Levelling a LiDAR scan by the plane of its ground."""

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.levelling import levelling
from pst_perception.clouds.sampling import host_sample
from pst_perception.jit import kernel

PLANE_POINTS, SCORING_POINTS, RANSAC_DRAWS = 4000, 384, 3000
NEAREST_M, FARTHEST_M = 0.5, 30.0  # Of the points that count. A far-seeing sensor's nearer two thirds count too.
THICKNESS_M = 0.1  # To either side of a plane
BELOW_M = 0.3  # A point this far under a plane speaks against it.
REFINING_THICKNESSES_M = 0.2, 0.1, 0.05
# The share of the points that a ground must hold, less half of those under it, if it is tilted by up to so many degrees
MIN_SUPPORTS = {35: 0.1, 6: 0.02}
# A sensor is upside down if the only such plane is above it, and is too wide for the ceiling of a room.
FLIP_ADVANTAGE, MIN_FLIPPED_RANGE_M = 3.0, 6.0


def level_by_ground(points: Tensor | np.ndarray, upright: np.ndarray, may_flip: bool) -> np.ndarray:
    """The motion (4, 4) that lays the ground on z = 0. The rotation `upright` (3, 3) is a guess at it.

    Where no ground is seen, the guess stands, and the lowest points are taken to lie on it.
    """
    sample = host_sample(torch.as_tensor(points), PLANE_POINTS) @ upright.T
    ranges = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    near = (ranges > NEAREST_M) & (ranges < max(FARTHEST_M, np.quantile(ranges, 2 / 3)))
    if near.sum() >= 3:
        sample = sample.compress(near, 0)
    plane = _ground_plane(np.ascontiguousarray(sample, np.float32), may_flip)
    motion = np.eye(4)
    motion[:3, :3] = levelling(np.sign(plane[2]) * plane[:3]) @ upright
    if plane[2] < 0:
        motion[1:3] *= -1
    motion[2, 3] = plane[3]
    return motion


def _ground_plane(sample: np.ndarray, may_flip: bool) -> np.ndarray:
    """Its normal, which points up, and the origin's height over it."""
    rng = np.random.default_rng(0)
    scoring = sample[rng.integers(len(sample), size=SCORING_POINTS)].T.copy()
    draws = rng.integers(len(sample), size=(RANSAC_DRAWS, 3))
    for degrees, min_support in MIN_SUPPORTS.items():
        below, above = planes = np.zeros((2, 4))
        supports = np.zeros(2)
        _find_planes(sample, draws, scoring, np.cos(np.radians(degrees)), planes, supports)
        if may_flip and supports[1] > max(min_support, FLIP_ADVANTAGE * supports[0]):
            on_plane = np.abs(sample @ above[:3] + above[3]) < THICKNESS_M
            if np.quantile(np.linalg.norm(sample[on_plane], axis=1), 0.9) > MIN_FLIPPED_RANGE_M:
                return _refined(above, sample)
        if supports[0] > min_support:
            return _refined(below, sample)
    return np.array([0, 0, 1, -np.quantile(sample[:, 2], 0.01)])


@kernel(fastmath=True)
def _find_planes(
    sample: np.ndarray,
    draws: np.ndarray,
    scoring: np.ndarray,
    min_cosine: float,
    planes: np.ndarray,
    supports: np.ndarray,
) -> None:
    """The planes (2, 4) that best bear the scene from below and from above, and their supports."""
    for draw in range(len(draws)):
        first, second, third = draws[draw, 0], draws[draw, 1], draws[draw, 2]
        x, y, z = sample[first, 0], sample[first, 1], sample[first, 2]
        ax, ay, az = sample[second, 0] - x, sample[second, 1] - y, sample[second, 2] - z
        bx, by, bz = sample[third, 0] - x, sample[third, 1] - y, sample[third, 2] - z
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        if abs(nz) <= min_cosine * length:
            continue
        length = np.copysign(length, nz)
        nx, ny, nz = nx / length, ny / length, nz / length
        offset = -(nx * x + ny * y + nz * z)
        on = under = over = 0
        for i in range(scoring.shape[1]):
            height = nx * scoring[0, i] + ny * scoring[1, i] + nz * scoring[2, i] + offset
            on += abs(height) < THICKNESS_M
            under += height < -BELOW_M
            over += height > BELOW_M
        for side, (sign, beyond) in enumerate(((1, under), (-1, over))):
            support = (on - beyond / 2) / scoring.shape[1]
            if support > supports[side] and sign * offset > -THICKNESS_M - BELOW_M:
                supports[side] = support
                for column, value in enumerate((nx, ny, nz, offset)):
                    planes[side, column] = sign * value


def _refined(plane: np.ndarray, sample: np.ndarray) -> np.ndarray:
    planar = np.ascontiguousarray(sample.T, float)
    for thickness in REFINING_THICKNESSES_M:
        near = planar.compress(np.abs(plane[:3] @ planar + plane[3]) < thickness, 1)
        if near.shape[1] < 3:
            break
        centre = near.mean(1)
        near -= centre[:, None]
        # The last term holds the normal where the points lie along a line.
        spread = near @ near.T - np.outer(plane[:3], plane[:3])
        normal = np.linalg.eigh(spread)[1][:, 0]
        normal *= np.copysign(1, normal @ plane[:3])
        plane = np.append(normal, -normal @ centre)
    return plane

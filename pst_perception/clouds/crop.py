"""Keeping the points that count, in one pass."""

import numpy as np

from pst_perception.jit import kernel

MILLIMETRES = 250  # No sensor sees most of its points this many metres away.


def crop(
    xyz: np.ndarray, scale: float, origin: np.ndarray, ranges: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The valid points within `ranges` (2,) and `box` (2, 3); their numbers; and whether most lie too far.

    Points are scaled, and then taken from `origin` (3,).

    Drivers mark a missing return with NaN, infinity or (0, 0, 0), whatever `is_dense` says.
    """
    points = np.empty((len(xyz), 3), np.float32)
    kept = np.empty(len(xyz), np.intp)
    limits = tuple(map(float, (*box.ravel(), *np.square(ranges))))
    count, too_far = _crop(xyz.T, float(scale), tuple(map(float, origin)), limits, points, kept)
    return points[:count], kept[:count], too_far


@kernel
def _crop(
    planar: np.ndarray, scale: float, origin: tuple, limits: tuple, points: np.ndarray, kept: np.ndarray
) -> tuple[int, bool]:
    count = valid = far = 0
    x0, y0, z0, x1, y1, z1, near, reach = limits
    for i in range(planar.shape[1]):
        x, y, z = planar[0, i] * scale, planar[1, i] * scale, planar[2, i] * scale
        returned = (x != 0) | (y != 0) | (z != 0)
        x, y, z = x - origin[0], y - origin[1], z - origin[2]
        squared = x * x + y * y + z * z
        real = returned & (squared > 0) & (squared < np.inf)
        valid += real
        far += real & (squared > MILLIMETRES**2)
        points[count, 0] = x
        points[count, 1] = y
        points[count, 2] = z
        kept[count] = i
        inside = (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1) & (z >= z0) & (z <= z1)
        count += real & inside & (squared >= near) & (squared <= reach)
    return count, far > valid / 2

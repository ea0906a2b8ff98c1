"""The operators on whole scans in Numba."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from pst_perception.jit import kernel
from pst_perception.ops.cpu import rigid
from pst_perception.ops.cpu.cells import Cells, Voxels
from pst_perception.ops.cpu.curve import NUMBER, curve_keys
from pst_perception.ops.scan_twin import CURVE_CELLS, MILLIMETRES


def crop(planar: Tensor, scale: float, origin: tuple, limits: tuple) -> tuple[Tensor, Tensor, bool]:
    points = np.empty((planar.shape[1], 3), np.float32)
    kept = np.empty(len(points), np.int64)
    count, too_far = _crop(planar.numpy(), scale, origin, limits, points, kept)
    return torch.from_numpy(points[:count]), torch.from_numpy(kept[:count]), too_far


def moved(points: Tensor, motion: ndarray) -> Tensor:
    return torch.from_numpy(rigid.moved(points.numpy(), motion))


def voxelize(points: Tensor, size: float) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, Voxels.of(points.numpy(), size)))


def covariances(points: Tensor, places: Tensor, side: float) -> Tensor:
    cells = Cells.of(points.numpy(), side)
    out = np.empty((7, len(places)))
    _sum_moments(points.numpy(), cells.members, cells.around(places.numpy()), np.zeros((cells.size + 1, 10)), out)
    return torch.from_numpy(out)


def column_reaches(points: Tensor, places: Tensor, side: float) -> Tensor:
    cells = Cells.of(points.numpy(), side, columns=True)
    lowest, highest = (np.full(cells.size + 1, end, np.float32) for end in (np.inf, -np.inf))
    out = np.empty((2, len(places)), np.float32)
    _reach(points.numpy(), cells.members, places.numpy(), cells.around(places.numpy()), lowest, highest, out)
    return torch.from_numpy(out)


def curve_order(points: Tensor, cell: float) -> Tensor:
    low, scale = np.array([[-CURVE_CELLS / 2 * cell], [1 / cell]], np.float32)
    return torch.from_numpy(curve_keys(points.numpy()[None], low, scale)[0] & NUMBER)


def quantile(values: Tensor, counted: Tensor, share: float) -> Tensor:
    return torch.tensor(np.quantile(values.numpy()[counted.numpy()], share))


@kernel
def _crop(
    planar: ndarray, scale: float, origin: tuple, limits: tuple, points: ndarray, kept: ndarray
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


@kernel
def _sum_moments(points: ndarray, members: ndarray, around: ndarray, sums: ndarray, out: ndarray) -> None:
    """The last row of `sums` stays zero, for the cells that hold no point."""
    for i in range(len(points)):
        a, b, c = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        terms = 1.0, a, b, c, a * a, b * b, c * c, a * b, a * c, b * c
        for j in range(10):
            sums[members[i], j] += terms[j]
    for i in range(len(around)):
        n = x = y = z = xx = yy = zz = xy = xz = yz = 0.0
        for corner in range(8):
            own = sums[around[i, corner]]
            n, x, y, z = n + own[0], x + own[1], y + own[2], z + own[3]
            xx, yy, zz, xy, xz, yz = xx + own[4], yy + own[5], zz + own[6], xy + own[7], xz + own[8], yz + own[9]
        out[0, i] = n = max(n, 1.0)
        x, y, z = x / n, y / n, z / n
        out[1, i], out[2, i], out[3, i] = xx / n - x * x, yy / n - y * y, zz / n - z * z
        out[4, i], out[5, i], out[6, i] = xy / n - x * y, xz / n - x * z, yz / n - y * z


@kernel
def _reach(
    points: ndarray, members: ndarray, places: ndarray, around: ndarray, lowest: ndarray, highest: ndarray, out: ndarray
) -> None:
    for i in range(len(points)):
        lowest[members[i]] = min(lowest[members[i]], points[i, 2])
        highest[members[i]] = max(highest[members[i]], points[i, 2])
    for i in range(len(places)):
        low = high = places[i, 2]
        for corner in range(4):
            low, high = min(low, lowest[around[i, corner]]), max(high, highest[around[i, corner]])
        out[0, i], out[1, i] = places[i, 2] - low, high - places[i, 2]

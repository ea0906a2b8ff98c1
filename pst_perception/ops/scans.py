"""Operators on one whole scan (N, 3). On the CPU they are Numba kernels. On a GPU their plain torch twins run, as
sorting and scattering need no kernels of their own there. Only `crop` and `voxelize` stall it, to learn a size.
"""

from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.ops import scan_twin
from pst_perception.ops.cpu import scans as on_cpu


def crop(
    xyz: Tensor, scale: float, origin: np.ndarray, ranges: np.ndarray, box: np.ndarray
) -> tuple[Tensor, Tensor, bool]:
    """The valid points within `ranges` (2,) and `box` (2, 3); their numbers; and whether most lie too far.

    Points are scaled, and then taken from `origin` (3,).

    Drivers mark a missing return with NaN, infinity or (0, 0, 0), whatever `is_dense` says.
    """
    limits = tuple(map(float, (*box.ravel(), *np.square(ranges))))
    return _backend(xyz).crop(xyz.T, float(scale), tuple(map(float, origin)), limits)


def moved(points: Tensor, motion: np.ndarray) -> Tensor:
    """Under the affine map (4, 4). A matrix product would round to TF32 on a GPU."""
    return _backend(points).moved(points.contiguous(), motion.astype(np.float32))


def voxelize(points: Tensor, size: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each point's voxel (N,); and the voxels' centroids (V, 3), counts (V,), and sums of squares in z (V,).

    Voxels are numbered in the order in which points first fall into them.
    """
    return _backend(points).voxelize(points.contiguous(), size)


def covariances(points: Tensor, places: Tensor, side: float) -> Tensor:
    """Of the points in the 2 × 2 × 2 cubes nearest to each place: their count, xx, yy, zz, xy, xz and yz, (7, M)."""
    return _backend(points).covariances(points.contiguous(), places.contiguous(), side)


def column_reaches(points: Tensor, places: Tensor, side: float) -> Tensor:
    """How far the points in the 2 × 2 columns nearest to each place reach below and above it, (2, M)."""
    return _backend(points).column_reaches(points.contiguous(), places.contiguous(), side)


def curve_order(points: Tensor, cell: float) -> Tensor:
    """Their numbers along a Morton curve of 1,024 cells a side, about the origin. A tie goes to the lowest."""
    return _backend(points).curve_order(points.contiguous(), cell)


def quantile(values: Tensor, counted: Tensor, share: float) -> Tensor:
    """Of those `values` (N,) that are `counted`, as a scalar."""
    return _backend(values.float()).quantile(values, counted, share)


def _backend(points: Tensor) -> ModuleType:
    if points.dtype != torch.float32:
        raise TypeError(f"expected {torch.float32}, got {points.dtype}")
    return on_cpu if ops.runs_numba(points) else scan_twin

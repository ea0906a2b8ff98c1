"""Operators between a cloud and its range image. As with whole scans, the CPU has Numba kernels, and a GPU the twins.

`polar` (3, N) is each point's elevation, azimuth and range.
"""

from types import ModuleType

import numpy as np
from torch import Tensor

from pst_perception import ops
from pst_perception.ops import image_twin
from pst_perception.ops.cpu import images as on_cpu
from pst_perception.ops.image_twin import View


def planar_rotated(points: Tensor, rotation: np.ndarray) -> Tensor:
    """From (N, 3) to (3, N)."""
    return _backend(points).planar_rotated(points, rotation)


def solid_points(polar: Tensor, low: np.ndarray, high: np.ndarray) -> tuple[Tensor, int]:
    """Which points lie between those angles (2,) and are no strays, and how many columns hold a point."""
    return _backend(polar).solid_points(polar, low, high)


def z_buffer(polar: Tensor, solid: Tensor, view: View, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The range and the number of each pixel's nearest solid point, or 0 and -1. All of those must be in view.

    An empty pixel takes the farthest of its neighbours, so that near things don't grow into their shadows.
    """
    return _backend(polar).z_buffer(polar, solid, view, shape)


def label_points(polar: Tensor, ranges: Tensor, labels: Tensor, view: View) -> Tensor:
    """Each point gets the label of the pixel that shows its surface, its own or one beside it; or else -1."""
    return _backend(polar).label_points(polar, ranges, labels, view)


def _backend(tensor: Tensor) -> ModuleType:
    return on_cpu if ops.runs_numba(tensor) else image_twin

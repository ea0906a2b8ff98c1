"""Moving many points at once. NumPy is slow along an axis of three."""

import numpy as np
from numba import njit


def moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Points (N, 3) under the affine map (4, 4), as float32."""
    return _moved(np.ascontiguousarray(points, np.float32), np.ascontiguousarray(motion, np.float32))


@njit(cache=True, nogil=True)
def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    out = np.empty_like(points)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            out[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
    return out

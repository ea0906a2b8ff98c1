"""Moving many points at once. NumPy is slow along an axis of three."""

import numpy as np

from pst_perception.jit import kernel


def moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Points (N, 3) under the affine map (4, 4), as float32."""
    out = np.empty(points.shape, np.float32)
    _move(np.ascontiguousarray(points, np.float32), np.ascontiguousarray(motion, np.float32), out)
    return out


@kernel
def _move(points: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            out[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]

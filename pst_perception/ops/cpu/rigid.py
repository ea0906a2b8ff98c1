"""Moving many points at once. NumPy is slow along an axis of three."""

import numpy as np

from pst_perception.jit import kernel


def moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Points (N, 3) under the affine map (4, 4), as float32."""
    out = np.empty(points.shape, np.float32)
    _move(np.ascontiguousarray(points, np.float32), tuple(motion[:3].astype(np.float32).flat), out)
    return out


@kernel
def _move(points: np.ndarray, rows: tuple, out: np.ndarray) -> None:
    """The matrix comes as a tuple, which stays in registers."""
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        out[i, 0] = rows[0] * x + rows[1] * y + rows[2] * z + rows[3]
        out[i, 1] = rows[4] * x + rows[5] * y + rows[6] * z + rows[7]
        out[i, 2] = rows[8] * x + rows[9] * y + rows[10] * z + rows[11]

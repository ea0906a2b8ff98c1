"""Drawing shapes into a depth image and an instance image. Coordinates are in optical axes."""

import numpy as np
from numba import njit

NEAR_M = 0.2  # Nothing nearer is drawn.
MAX_EDGE = 0.09  # Of its depth. A longer triangle spans a gap between two things.


@njit(cache=True, nogil=True, fastmath=True)
def draw_spheres(
    depth: np.ndarray, instances: np.ndarray, focal: float, centres: np.ndarray, radii: np.ndarray, instance: int
) -> None:
    height, width = depth.shape
    for i, radius in enumerate(radii):
        x, y, z = centres[i, 0], centres[i, 1], centres[i, 2]
        if z - radius < NEAR_M:
            continue
        squared = x * x + y * y + z * z
        column = x / z * focal + width / 2
        row = y / z * focal + height / 2
        size = radius * focal * np.sqrt(squared) / (z * (z - radius))
        for v in range(max(int(row - size) + 1, 0), min(int(row + size) + 1, height)):
            down = (v - height / 2) / focal
            for u in range(max(int(column - size) + 1, 0), min(int(column + size) + 1, width)):
                right = (u - width / 2) / focal
                length = right * right + down * down + 1
                along = right * x + down * y + z
                discriminant = along * along - length * (squared - radius * radius)
                if discriminant > 0:
                    hit = (along - np.sqrt(discriminant)) / length
                    if hit < depth[v, u]:
                        depth[v, u] = hit
                        instances[v, u] = instance


@njit(cache=True, nogil=True, error_model="numpy")
def draw_boxes(depth: np.ndarray, instances: np.ndarray, focal: float, pose: np.ndarray, boxes: np.ndarray) -> None:
    """The boxes (B, 7) are in the world, in which the camera has `pose`."""
    height, width = depth.shape
    for box in boxes:
        cos, sin = np.cos(box[6]), np.sin(box[6])
        local = pose[:3].copy()  # The camera's pose in the box's own axes
        local[:, 3] -= box[:3]
        local[0], local[1] = cos * local[0] + sin * local[1], cos * local[1] - sin * local[0]
        left, top, right, bottom = _outline(local, box[3:6], focal, width, height)
        for v in range(top, bottom):
            for u in range(left, right):
                near = NEAR_M
                far = np.inf
                for i in range(3):
                    ray = (local[i, 0] * (u - width / 2) + local[i, 1] * (v - height / 2)) / focal + local[i, 2]
                    step = 1 / (ray + 1e-9)
                    middle = -local[i, 3] * step
                    half = abs(box[3 + i] / 2 * step)
                    near = max(near, middle - half)
                    far = min(far, middle + half)
                if NEAR_M < near < min(far, depth[v, u]):
                    depth[v, u] = near
                    instances[v, u] = 0


@njit(cache=True, nogil=True)
def _outline(local: np.ndarray, size: np.ndarray, focal: float, width: int, height: int) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the pixels that a box may cover."""
    left = width
    top = height
    right = 0
    bottom = 0
    for corner in range(8):
        x = y = z = 0.0
        for i in range(3):
            offset = ((corner >> i & 1) - 0.5) * size[i] - local[i, 3]
            x, y, z = x + offset * local[i, 0], y + offset * local[i, 1], z + offset * local[i, 2]
        if z < NEAR_M:
            return 0, 0, width, height
        u, v = int(x / z * focal + width / 2), int(y / z * focal + height / 2)
        left = min(left, u)
        top = min(top, v)
        right = max(right, u + 1)
        bottom = max(bottom, v + 1)
    return max(left, 0), max(top, 0), min(right, width), min(bottom, height)


@njit(cache=True, nogil=True, error_model="numpy")
def draw_surface(
    depth: np.ndarray, instances: np.ndarray, focal: float, points: np.ndarray, labels: np.ndarray
) -> None:
    """Two triangles for each square of neighbouring `points` (H, W, 3)."""
    height, width = depth.shape
    zs = points[..., 2]
    us = points[..., 0] / zs * focal + width / 2
    vs = points[..., 1] / zs * focal + height / 2
    for row in range(len(points) - 1):
        for column in range(points.shape[1] - 1):
            for half in range(2):
                a = (row + half, column + half)
                b = (row, column + 1)
                c = (row + 1, column)
                if not (zs[a] > NEAR_M and zs[b] > NEAR_M and zs[c] > NEAR_M):
                    continue
                if max(zs[a], zs[b], zs[c]) - min(zs[a], zs[b], zs[c]) > MAX_EDGE * zs[a]:
                    continue
                ub = us[b] - us[a]
                vb = vs[b] - vs[a]
                uc = us[c] - us[a]
                vc = vs[c] - vs[a]
                scale = 1 / (ub * vc - uc * vb)
                for v in range(
                    max(int(min(vs[a], vs[b], vs[c])) + 1, 0), min(int(max(vs[a], vs[b], vs[c])) + 1, height)
                ):
                    for u in range(
                        max(int(min(us[a], us[b], us[c])) + 1, 0), min(int(max(us[a], us[b], us[c])) + 1, width)
                    ):
                        of_b = ((u - us[a]) * vc - (v - vs[a]) * uc) * scale
                        of_c = ((v - vs[a]) * ub - (u - us[a]) * vb) * scale
                        hit = zs[a] + of_b * (zs[b] - zs[a]) + of_c * (zs[c] - zs[a])
                        if of_b >= -1e-4 and of_c >= -1e-4 and of_b + of_c <= 1.0001 and hit < depth[v, u]:
                            depth[v, u] = hit
                            instances[v, u] = labels[a]

"""A simulated depth camera that sees boxes and spheres."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from pst_perception.clouds.sampling import OPTICAL_TO_BODY

MAX_DEPTH = 8.0


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float] = (0.0, 0.0, 1.1)
    angles: tuple[float, float, float] = (0.0, 0.0, 0.0)  # Roll, pitch down and yaw, in degrees
    width: int = 320  # Pixels, at 4:3, with a view of 80° × 64°
    noise: float = 0.0015  # Standard deviation of depth at 1 m; it grows with the square of the depth.

    @property
    def focal_length(self) -> float:
        return 0.6 * self.width

    @property
    def pose(self) -> np.ndarray:
        """Optical axes to the world, (4, 4)."""
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xyz", self.angles, degrees=True).as_matrix() @ OPTICAL_TO_BODY
        pose[:3, 3] = self.position
        return pose

    def see_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The depth image of upright boxes (B, 7): centre, size and heading."""
        depth = np.full((self.width * 3 // 4, self.width), np.inf, np.float32)
        _draw_boxes(depth, self.focal_length, self.pose, np.asarray(boxes, float).reshape(-1, 7))
        return depth

    def see(self, spheres: np.ndarray, backdrop: np.ndarray, seed: int) -> np.ndarray:
        """An organized cloud (H, W, 3), in optical axes with NaN for no return, of spheres (S, 4)."""
        depth, pose = backdrop.copy(), self.pose
        centres = (spheres[:, :3] - pose[:3, 3]) @ pose[:3, :3]
        _draw_spheres(depth, self.focal_length, centres, np.array(spheres[:, 3], float))
        start = np.random.default_rng(seed).integers(depth.size)
        return _measure(depth, self.focal_length, self.noise, *(dice[start:] for dice in _dice(depth.size)))


@njit(cache=True, nogil=True, error_model="numpy")
def _draw_boxes(depth: np.ndarray, focal: float, pose: np.ndarray, boxes: np.ndarray) -> None:
    height, width = depth.shape
    for box in boxes:
        cos, sin = np.cos(box[6]), np.sin(box[6])
        local = pose[:3].copy()
        local[:, 3] -= box[:3]
        local[0], local[1] = cos * local[0] + sin * local[1], cos * local[1] - sin * local[0]
        for v in range(height):
            for u in range(width):
                near, far = 0.05, np.inf
                for i in range(3):
                    ray = (local[i, 0] * (u - width / 2) + local[i, 1] * (v - height / 2)) / focal + local[i, 2]
                    middle, half = -local[i, 3] / (ray + 1e-9), abs(box[3 + i] / 2 / (ray + 1e-9))
                    near, far = max(near, middle - half), min(far, middle + half)
                if near < far:
                    depth[v, u] = min(depth[v, u], near)


@njit(cache=True, nogil=True)
def _draw_spheres(depth: np.ndarray, focal: float, centres: np.ndarray, radii: np.ndarray) -> None:
    height, width = depth.shape
    for i, radius in enumerate(radii):
        x, y, z = centres[i]
        if z < 0.3:
            continue
        column, row, size = x / z * focal + width / 2, y / z * focal + height / 2, radius / z * focal
        for v in range(max(int(row - size), 0), min(int(row + size) + 1, height)):
            for u in range(max(int(column - size), 0), min(int(column + size) + 1, width)):
                bulge = size**2 - (u - column) ** 2 - (v - row) ** 2
                if bulge > 0:
                    depth[v, u] = min(depth[v, u], z - np.sqrt(bulge) * z / focal)


@cache
def _dice(pixels: int) -> tuple[np.ndarray, np.ndarray]:
    """Uniform and normal numbers, drawn once. Each image takes a run of them."""
    rng = np.random.default_rng(0)
    return rng.random(2 * pixels, np.float32), rng.standard_normal(2 * pixels, np.float32)


@njit(cache=True, nogil=True)
def _measure(depth: np.ndarray, focal: float, noise: float, uniform: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Add depth noise, holes, and pixels that float between the two sides of an edge."""
    height, width = depth.shape
    cloud = np.empty((height, width, 3), np.float32)
    for v in range(height):
        for u in range(width):
            z, beside, luck = depth[v, u], depth[v, max(u - 1, 0)], uniform[v * width + u]
            if z > MAX_DEPTH or luck < 0.01:
                z = np.nan
            elif 0.1 < abs(beside - z) < MAX_DEPTH and luck > 0.9:
                z += (beside - z) * (luck - 0.9) * 10
            z += noise * z * z * normal[v * width + u]
            side = z / focal
            cloud[v, u, 0], cloud[v, u, 1], cloud[v, u, 2] = (u - width / 2) * side, (v - height / 2) * side, z
    return cloud

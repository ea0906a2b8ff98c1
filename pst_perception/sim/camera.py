"""Where a simulated depth camera is, and what it sees before any noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.sim import raster

NOBODY = 0  # The instance of all that is no person


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float] = (0.0, 0.0, 1.1)
    angles: tuple[float, float, float] = (0.0, 0.0, 0.0)  # Roll, pitch down and yaw, in degrees
    width: int = 320  # Pixels, at 4:3
    zoom: float = 0.6  # The focal length over the width: 0.6 sees 80° × 64°.

    @property
    def height(self) -> int:
        return self.width * 3 // 4

    @property
    def focal_length(self) -> float:
        return self.zoom * self.width

    @property
    def intrinsics(self) -> Intrinsics:
        return Intrinsics(self.focal_length, self.focal_length, self.width / 2, self.height / 2)

    @cached_property
    def pose(self) -> np.ndarray:
        """Optical axes to the world, (4, 4)."""
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xyz", self.angles, degrees=True).as_matrix() @ OPTICAL_TO_BODY
        pose[:3, 3] = self.position
        return pose

    def from_world(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) in optical axes."""
        pose = self.pose.astype(np.float32)
        return (points.astype(np.float32, copy=False) - pose[:3, 3]) @ pose[:3, :3]


class Canvas:
    """A z-buffer: each pixel's true depth, infinite where nothing is, and the instance that it shows."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.depth = np.full((camera.height, camera.width), np.inf, np.float32)
        self.instances = np.full(self.depth.shape, NOBODY, np.uint8)

    def copy(self) -> "Canvas":
        other = Canvas(self.camera)
        other.depth[:] = self.depth
        other.instances[:] = self.instances
        return other

    def draw_spheres(self, spheres: np.ndarray, instance: int = NOBODY) -> None:
        """(S, 4): centre and radius."""
        centres = self.camera.from_world(spheres[:, :3])
        radii = spheres[:, 3].astype(np.float32)
        raster.draw_spheres(self.depth, self.instances, self.camera.focal_length, centres, radii, instance)

    def draw_boxes(self, boxes: np.ndarray) -> None:
        """Upright boxes (B, 7): centre, size and heading."""
        boxes = np.array(boxes, float).reshape(-1, 7)
        raster.draw_boxes(self.depth, self.instances, self.camera.focal_length, self.camera.pose, boxes)

    def draw_surface(self, points: np.ndarray, instances: np.ndarray) -> None:
        """Another camera's organized cloud (H, W, 3), with its instances (H, W)."""
        points = self.camera.from_world(points.reshape(-1, 3)).reshape(points.shape)
        raster.draw_surface(self.depth, self.instances, self.camera.focal_length, points, instances)

    def world_point(self, row: int, column: int) -> np.ndarray:
        """What a pixel shows, (3,). It isn't finite where nothing is."""
        camera = self.camera
        ray = np.array([column - camera.width / 2, row - camera.height / 2, camera.focal_length]) / camera.focal_length
        with np.errstate(invalid="ignore"):
            return camera.pose[:3, 3] + camera.pose[:3, :3] @ ray * self.depth[row, column]

    def visible_share(self, points: np.ndarray) -> float:
        """How many of the points (N, 3) are in the image, with nothing that has been drawn in front of them."""
        camera = self.camera
        x, y, z = camera.from_world(points).T
        scale = camera.focal_length / z.clip(0.01)
        columns = (x * scale + camera.width / 2).astype(int)
        rows = (y * scale + camera.height / 2).astype(int)
        inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
        return np.count_nonzero(z[inside] < self.depth[rows[inside], columns[inside]]) / len(z)

"""A camera's calibration, and the ray that each of its pixels looks along."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds import wire
from pst_perception.errors import PstError

FISHEYE = "equidistant"
DISTORTION_MODELS = ("plumb_bob", "rational_polynomial", FISHEYE)
NEWTON_STEPS = 8
NEWTON_DELTA = 1e-6  # For the derivatives
MAX_MISS_PIXELS = 0.1  # A pixel that no ray hits more exactly lies outside the lens.


class Intrinsics(NamedTuple):
    """Of a pinhole camera, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def slopes(self, height: int, width: int) -> np.ndarray:
        """Each pixel's x / z and y / z in optical axes: (2, height, width)."""
        right = (np.arange(width, dtype=np.float32) - self.cx) / self.fx
        down = (np.arange(height, dtype=np.float32)[:, None] - self.cy) / self.fy
        return np.stack(np.broadcast_arrays(right, down), dtype=np.float32)

    def back_project(self, depth: np.ndarray) -> np.ndarray:
        """Metres (H, W), with 0 for none, to points (H, W, 3) in optical axes, with NaN for none."""
        slopes = torch.from_numpy(self.slopes(*depth.shape))
        return along_rays(torch.from_numpy(depth.astype(np.float32)), slopes).contiguous().numpy()

    def to_message(self, stamp: int, frame_id: str, height: int, width: int) -> wire.Message:
        """A CameraInfo."""
        projection = np.array([[self.fx, 0, self.cx, 0], [0, self.fy, self.cy, 0], [0, 0, 1, 0]], float)
        return wire.new(
            wire.CAMERA_INFO,
            header=wire.header(stamp, frame_id),
            height=height,
            width=width,
            distortion_model=DISTORTION_MODELS[0],
            d=np.zeros(5),
            k=projection[:, :3].ravel(),
            r=np.eye(3).ravel(),
            p=projection.ravel(),
        )


@dataclass(frozen=True)
class Camera:
    """As its images come: after binning, and cut to the region of interest."""

    height: int
    width: int
    intrinsics: Intrinsics
    distortion: tuple[float, ...] = ()  # In OpenCV's order
    fisheye: bool = False

    @classmethod
    def from_message(cls, info: wire.Message, rectified: bool) -> "Camera":
        """From a CameraInfo. Its P describes rectified images, and its K and D raw ones."""
        raw, projection = info.k.reshape(3, 3), info.p.reshape(3, 4)
        use_projection = bool(projection[0, 0] > 0 and (rectified or not raw[0, 0]))
        (fx, _, cx), (_, fy, cy) = (projection if use_projection else raw)[:2, :3].tolist()
        distortion = () if use_projection else tuple(np.trim_zeros(info.d, "b").tolist())
        if not (fx > 0 and fy > 0 and np.isfinite([fx, fy, cx, cy, *distortion]).all()):
            raise PstError("has no valid focal length. Calibrate the camera")
        if distortion and (info.distortion_model not in DISTORTION_MODELS or len(distortion) > 8):
            raise PstError(f"has the unknown distortion model '{info.distortion_model}'. Give rectified images")
        across = max(info.binning_x, 1)
        down = max(info.binning_y, 1)
        region = info.roi
        return cls(
            (region.height or info.height) // down,
            (region.width or info.width) // across,
            Intrinsics(fx / across, fy / down, (cx - region.x_offset) / across, (cy - region.y_offset) / down),
            distortion,
            info.distortion_model == FISHEYE and not use_projection,
        )


def along_rays(depth: Tensor, slopes: Tensor) -> Tensor:
    """Metres (...) and slopes (2, ...) to points (..., 3). What is 0 or not finite becomes NaN."""
    z = torch.where((depth > 0) & (depth < torch.inf), depth, torch.nan)
    return torch.cat([z * slopes, z[None]]).movedim(0, -1)


def ray_slopes(camera: Camera) -> np.ndarray:
    """Each pixel's x / z and y / z, (2, H × W), with the lens's distortion undone by Newton's method."""
    seen = camera.intrinsics.slopes(camera.height, camera.width).reshape(2, -1)
    if not (camera.distortion or camera.fisheye):
        return seen
    slopes = seen.astype(float)
    nudges = NEWTON_DELTA * np.eye(2)[..., None]
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            guess = _distort(camera, slopes)
            (a, c), (b, d) = ((_distort(camera, slopes + nudge) - guess) / NEWTON_DELTA for nudge in nudges)
            miss_x, miss_y = seen - guess
            slopes += np.stack([d * miss_x - b * miss_y, a * miss_y - c * miss_x]) / (a * d - b * c)
        miss = np.abs(_distort(camera, slopes) - seen).max(0) * camera.intrinsics.fx
        folded = (a + d <= 0) | (a * d - b * c <= 0)  # Far out, the polynomial turns back.
        return np.where((miss < MAX_MISS_PIXELS) & ~folded, slopes, np.nan).astype(np.float32)


def _distort(camera: Camera, slopes: np.ndarray) -> np.ndarray:
    coefficients = np.pad(np.array(camera.distortion, float), (0, 8 - len(camera.distortion)))
    x, y = slopes
    squared = x * x + y * y
    if camera.fisheye:
        radius = np.sqrt(squared).clip(1e-9)
        angle = np.arctan(radius)
        return slopes * angle * np.polyval([*coefficients[3::-1], 1], angle**2) / radius
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
    radial = np.polyval([k3, k2, k1, 1], squared) / np.polyval([k6, k5, k4, 1], squared)
    tangential = 2 * p1 * x * y + p2 * (squared + 2 * x * x), p1 * (squared + 2 * y * y) + 2 * p2 * x * y
    return slopes * radial + np.stack(tangential)

"""Any cloud as an image of ranges by azimuth and elevation, which is what the person detector reads."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.sampling import host_sample
from pst_perception.ops import images
from pst_perception.ops.image_twin import COLUMN, View

MARGIN = 0.12  # Radians that the image reaches past 99% of the points
MIN_FOCUS = 0.55  # The length of the mean ray, from which a sensor looks one way and not all around
COARSEST = 1 / 48  # Radians a pixel, for the sparsest clouds


@dataclass(frozen=True)
class RangeImage:
    """On the cloud's device. The view's axes have x ahead, y left and z up."""

    ranges: Tensor  # (H, W), in metres; 0 for none
    sources: Tensor  # (H, W): the number of the point that a pixel shows, or -1
    view: View
    rotation: np.ndarray  # (3, 3), from the cloud's axes to the view's
    polar: Tensor  # (3, N): each point's elevation, azimuth and range

    @property
    def step(self) -> float:
        """Radians a pixel."""
        return self.view.step

    def axes(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Each pixel's unit vectors along its ray, to its left and up the image: (3, 3, P), in the cloud's axes."""
        elevation = self.view.top - (rows + 0.5) * self.step
        azimuth = self.view.left - (columns + 0.5) * self.step
        rise = elevation.sin()
        flat = elevation.cos()
        left = azimuth.sin()
        ahead = azimuth.cos()
        parts = flat * ahead, flat * left, rise, -left, ahead, 0 * rise, -rise * ahead, -rise * left, flat
        return rise.new_tensor(self.rotation.T) @ torch.stack(parts).unflatten(0, (3, 3))

    def to_points(self, labels: Tensor) -> Tensor:
        return images.label_points(self.polar, self.ranges, labels, self.view)


def project(points: Tensor, upright: np.ndarray, finest: float, max_pixels: int) -> RangeImage:
    """`points` (N, 3), N > 0, lie about their sensor, and `upright` (3, 3) turns them so that z is about up.

    The image covers the points, in pixels of `finest` radians. They are larger if the view is so wide that there
    would be more than `max_pixels`, or the cloud so sparse that most would be empty.
    """
    rotation = (_facing(host_sample(points, 1024) @ upright.T) @ upright).astype(np.float32)
    polar = _polar(*images.planar_rotated(points, rotation))
    low, high = _bounds(polar[:2])
    solid, columns = images.solid_points(polar, low, high)
    widest = np.sqrt(np.prod(high - low) / max_pixels)
    sparsest = min(np.sqrt(0.5 * columns * COLUMN**2 / len(points)), COARSEST)
    step = float(max(finest, widest, sparsest))
    view = View(float(high[0]) + step, float(high[1]) + step, step)
    height, width = ((high - low) / step).astype(int).tolist()
    return RangeImage(*images.z_buffer(polar, solid, view, (height + 3, width + 3)), view, rotation, polar)


def _polar(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    polar = x.new_empty(3, len(x))
    elevations, azimuths, distances = polar
    flat = (x * x).addcmul_(y, y)
    torch.addcmul(flat, z, z, out=distances).sqrt_()
    torch.atan2(z, flat.sqrt_(), out=elevations)
    torch.atan2(y, x, out=azimuths)
    return polar


def _bounds(angles: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest elevation and azimuth that the image shows."""
    sample = angles[:, :: angles.shape[1] // 4096 + 1]
    ends = angles.amin(1, keepdim=True), angles.amax(1, keepdim=True)
    ordered = np.sort(torch.cat([sample, *ends], 1).numpy(force=True))
    tail = 1 + sample.shape[1] // 200
    low = np.maximum(ordered[:, tail] - MARGIN, ordered[:, 0])
    return low, np.minimum(ordered[:, -1 - tail] + MARGIN, ordered[:, -1])


def _facing(points: np.ndarray) -> np.ndarray:
    """The rotation that puts the middle of the view ahead, without rolling it."""
    x, y, z = (points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-6)).mean(0)
    yaw = np.arctan2(y, x)
    pitch = np.arctan2(z, np.hypot(x, y)) if np.hypot(np.hypot(x, y), z) > MIN_FOCUS else 0.0
    ahead = np.array([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])
    left = np.array([-np.sin(yaw), np.cos(yaw), 0])
    up = np.array([-np.sin(pitch) * np.cos(yaw), -np.sin(pitch) * np.sin(yaw), np.cos(pitch)])
    return np.stack([ahead, left, up])

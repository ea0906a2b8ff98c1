"""Any cloud as an image of ranges by azimuth and elevation, which is what the person detector reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from pst_perception.jit import kernel

MARGIN = 0.12  # Radians that the image reaches past 99% of the points
MIN_FOCUS = 0.55  # The length of the mean ray, from which a sensor looks one way and not all around
COARSEST = 1 / 48  # Radians a pixel, for the sparsest clouds
# A point is a stray if few of those in its direction lie at about its range.
COLUMN, RANGE_BIN, RANGE_BINS, MIN_SHARE = 0.045, 0.05, 96, 0.09  # Radians, and a share of the range
NO_POINT = np.iinfo(np.int64).max
EMPTY = 0xFFFFFFFF  # The key of a pixel with the range 0 and the point -1
NEAREST_M = 0.2  # Of the first bin
# A point is on a pixel's surface if it is this near to it, plus this share of its range.
SAME_SURFACE_M = 0.06
SAME_SURFACE_SHARE = 0.03


@dataclass(frozen=True)
class RangeImage:
    """Rows run down and columns right. The view's axes have x ahead, y left and z up."""

    ranges: np.ndarray  # (H, W), in metres; 0 for none
    sources: np.ndarray  # (H, W): the number of the point that a pixel shows, or -1
    step: float  # Radians a pixel
    corner: tuple[float, float]  # The elevation and the azimuth of the top left corner
    rotation: np.ndarray  # (3, 3), from the cloud's axes to the view's
    polar: np.ndarray  # (3, N): each point's elevation, azimuth and range

    @cached_property
    def _angles(self) -> list[np.ndarray]:
        starts = zip(self.corner, self.ranges.shape, strict=True)
        return [(start - (np.arange(size) + 0.5) * self.step).astype(np.float32) for start, size in starts]

    def axes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each pixel's unit vectors along its ray, to its left and up the image: (P, 3, 3), in the cloud's axes."""
        elevation = self._angles[0][rows]
        azimuth = self._angles[1][columns]
        rise = np.sin(elevation)
        flat = np.cos(elevation)
        left = np.sin(azimuth)
        ahead = np.cos(azimuth)
        parts = flat * ahead, flat * left, rise, -left, ahead, 0 * rise, -rise * ahead, -rise * left, flat
        return (np.stack(parts, 1).reshape(-1, 3) @ self.rotation).reshape(-1, 3, 3)

    def to_points(self, labels: np.ndarray) -> np.ndarray:
        """Give each point the label of the pixel that shows its surface, its own or one beside it; or else -1."""
        result = np.full(self.polar.shape[1], -1, np.int16)
        _label_points(self.polar, self.ranges, labels, _widened(labels >= 0), (*self.corner, self.step), result)
        return result


def project(points: np.ndarray, upright: np.ndarray, finest: float, max_pixels: int) -> RangeImage:
    """`points` (N, 3), N > 0, lie about their sensor, and `upright` (3, 3) turns them so that z is about up.

    The image covers the points, in pixels of `finest` radians. They are larger if the view is so wide that there
    would be more than `max_pixels`, or the cloud so sparse that most would be empty.
    """
    sample = points[:: len(points) // 1024 + 1] @ upright.T
    rotation = (_facing(sample) @ upright).astype(np.float32)
    x, y, z = torch.from_numpy(rotation @ points.T)
    polar = np.empty((3, len(points)), np.float32)
    elevations, azimuths, distances = torch.from_numpy(polar)
    flat = (x * x).addcmul_(y, y)
    torch.addcmul(flat, z, z, out=distances).sqrt_()
    torch.atan2(z, flat.sqrt_(), out=elevations)
    torch.atan2(y, x, out=azimuths)
    bins = (distances / NEAREST_M).log_().div_(RANGE_BIN).clamp_(1, RANGE_BINS - 2).byte().numpy()

    angles = np.sort(polar[:2, :: len(points) // 4096 + 1])
    tail = angles.shape[1] // 200
    low = np.maximum(angles[:, tail] - MARGIN, polar[:2].min(1))
    high = np.minimum(angles[:, -1 - tail] + MARGIN, polar[:2].max(1))
    solid, covered = _solid_points(polar, bins, low, high)
    widest = np.sqrt(np.prod(high - low) / max_pixels)
    sparsest = min(np.sqrt(0.5 * covered / len(points)), COARSEST)
    step = float(max(finest, widest, sparsest))
    corner = float(high[0]) + step, float(high[1]) + step
    height, width = ((high - low) / step).astype(int) + 3
    nearest = np.full((height, width), NO_POINT)
    _z_buffer(polar, polar[2].view(np.int32), solid, (*corner, step), nearest)
    filled = np.empty_like(nearest)
    _fill_holes(nearest, filled)
    ranges = (filled >> 32).astype(np.int32).view(np.float32)
    return RangeImage(ranges, filled.astype(np.int32), step, corner, rotation, polar)


def _facing(points: np.ndarray) -> np.ndarray:
    """The rotation that puts the middle of the view ahead, without rolling it."""
    x, y, z = (points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-6)).mean(0)
    yaw = np.arctan2(y, x)
    pitch = np.arctan2(z, np.hypot(x, y)) if np.hypot(np.hypot(x, y), z) > MIN_FOCUS else 0.0
    ahead = np.array([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])
    left = np.array([-np.sin(yaw), np.cos(yaw), 0])
    up = np.array([-np.sin(pitch) * np.cos(yaw), -np.sin(pitch) * np.sin(yaw), np.cos(pitch)])
    return np.stack([ahead, left, up])


def _solid_points(polar: np.ndarray, bins: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, float]:
    """Which points are in view and no strays, and the area in which there are points, in square radians."""
    height, width = ((high - low) / COLUMN).astype(int) + 1
    counts = np.zeros((height * width, RANGE_BINS), np.int32)
    totals = np.zeros(height * width, np.int32)
    solid = np.zeros(len(bins), bool)
    _count_in_columns(polar, bins, low, high, (height, width), counts, totals, np.empty(len(bins), np.int32), solid)
    return solid, np.count_nonzero(totals) * COLUMN**2


@kernel
def _count_in_columns(
    polar: np.ndarray,
    bins: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    shape: tuple[int, int],
    counts: np.ndarray,
    totals: np.ndarray,
    columns: np.ndarray,
    solid: np.ndarray,
) -> None:
    height, width = shape
    for i in range(len(bins)):
        columns[i] = -1
        if low[0] <= polar[0, i] <= high[0] and low[1] <= polar[1, i] <= high[1]:
            row = min(int((polar[0, i] - low[0]) * (1 / COLUMN)), height - 1)
            columns[i] = row * width + min(int((polar[1, i] - low[1]) * (1 / COLUMN)), width - 1)
            counts[columns[i], bins[i]] += 1
            totals[columns[i]] += 1
    for i, column in enumerate(columns):
        if column >= 0:
            near = counts[column, bins[i] - 1] + counts[column, bins[i]] + counts[column, bins[i] + 1]
            solid[i] = near >= MIN_SHARE * totals[column]


@kernel
def _z_buffer(polar: np.ndarray, bits: np.ndarray, solid: np.ndarray, view: tuple, nearest: np.ndarray) -> None:
    """The `bits` of a positive float sort as it does, so one minimum finds a pixel's nearest range and its point."""
    top, left, step = view
    scale = 1 / step
    for i in range(len(solid)):
        if solid[i]:
            row, column = int((top - polar[0, i]) * scale), int((left - polar[1, i]) * scale)
            nearest[row, column] = min(nearest[row, column], np.int64(bits[i]) << 32 | i)


@kernel
def _fill_holes(nearest: np.ndarray, filled: np.ndarray) -> None:
    """An empty pixel takes the farthest of its neighbours, so that near things don't grow into their shadows."""
    height, width = nearest.shape
    for row in range(height):
        for column in range(width):
            key = nearest[row, column]
            if key == NO_POINT:
                key = EMPTY
                for v in range(max(row - 1, 0), min(row + 2, height)):
                    for u in range(max(column - 1, 0), min(column + 2, width)):
                        if nearest[v, u] != NO_POINT and nearest[v, u] >> 32 > key >> 32:
                            key = nearest[v, u]
            filled[row, column] = key


@kernel
def _label_points(
    polar: np.ndarray, ranges: np.ndarray, labels: np.ndarray, beside_label: np.ndarray, view: tuple, result: np.ndarray
) -> None:
    height, width = ranges.shape
    top, left, step = view
    scale = 1 / step
    for i in range(len(result)):
        row, column = int((top - polar[0, i]) * scale), int((left - polar[1, i]) * scale)
        if not (0 <= row < height and 0 <= column < width and beside_label[row, column]):
            continue
        best = SAME_SURFACE_M + SAME_SURFACE_SHARE * polar[2, i]
        if abs(ranges[row, column] - polar[2, i]) < best / 2:
            result[i] = labels[row, column]
            continue
        for v in range(max(row - 1, 0), min(row + 2, height)):
            for u in range(max(column - 1, 0), min(column + 2, width)):
                if abs(ranges[v, u] - polar[2, i]) < best:
                    best = abs(ranges[v, u] - polar[2, i])
                    result[i] = labels[v, u]


def _widened(mask: np.ndarray) -> np.ndarray:
    """By a pixel to all sides."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]

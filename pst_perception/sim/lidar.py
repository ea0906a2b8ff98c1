"""LiDARs of many kinds: their rays, shapes cast along them, and another sensor's scan seen through them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

LIVOX_CHANCE = 0.15
PARTIAL_VIEW_CHANCE = 0.2
BEAMS = 16, 16, 16, 32, 32, 64, 128
ROW, COLUMN = np.radians([0.5, 0.25])  # The pixels in which a scan is looked up
NEAREST_M = 0.3


class Returns(NamedTuple):
    """A scan about its sensor, with z up."""

    xyz: np.ndarray  # (M, 3)
    truth: np.ndarray  # (M, C): what each point is, or how it moves

    def take(self, rows: np.ndarray) -> "Returns":
        return Returns(self.xyz.take(rows, 0), self.truth.take(rows, 0))

    def where(self, keep: np.ndarray) -> "Returns":
        return self.take(np.flatnonzero(keep))

    def joined(self, *others: "Returns") -> "Returns":
        return Returns(*map(np.concatenate, zip(self, *others, strict=True)))


@dataclass(frozen=True)
class Lidar:
    elevations: np.ndarray  # Of each ray, in radians
    azimuths: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, most_rays: int = 50_000) -> "Lidar":
        lidar = cls._livox(rng) if rng.random() < LIVOX_CHANCE else cls._spinning(rng, most_rays)
        if rng.random() > PARTIAL_VIEW_CHANCE or np.ptp(lidar.azimuths) < np.pi:
            return lidar
        seen = np.abs(lidar.azimuths) < rng.uniform(0.5, 2.4)
        return cls(lidar.elevations[seen], lidar.azimuths[seen])

    @classmethod
    def _spinning(cls, rng: np.random.Generator, most_rays: int) -> "Lidar":
        beams = rng.choice(BEAMS)
        spacing = np.radians(rng.uniform(22, 42) / beams)
        elevations = spacing * (np.arange(beams) - beams * rng.uniform(0.5, 0.95))
        azimuths = np.linspace(-np.pi, np.pi, min(rng.choice([1024, 1800]), most_rays // beams), endpoint=False)
        return cls(elevations.repeat(len(azimuths)), np.tile(azimuths, beams))

    @classmethod
    def _livox(cls, rng: np.random.Generator) -> "Lidar":
        """A rosette ahead, from two turning prisms, or a wave that winds round the sensor."""
        times = np.arange(24_000) + rng.uniform(0, 1e5)
        if rng.random() < 0.5:
            rays = np.radians(rng.uniform(10, 19)) * (np.exp(0.0077j * times) + np.exp(-0.0049j * times))
            return cls(rays.imag, rays.real)
        elevations = np.radians(rng.uniform(0, 20) + 29 * np.sin(0.00537 * times))
        return cls(elevations, 0.0231 * times % (2 * np.pi) - np.pi)

    @property
    def rays(self) -> np.ndarray:
        level = np.cos(self.elevations)
        rays = level * np.cos(self.azimuths), level * np.sin(self.azimuths), np.sin(self.elevations)
        return np.stack(rays, 1, dtype=np.float32)

    def turned(self, angle: float) -> "Lidar":
        return Lidar(self.elevations, self.azimuths + angle)

    def see(self, scan: Returns) -> Returns:
        """Of a denser scan, the nearest point along each ray."""
        x, y, z = scan.xyz.T
        level = np.sqrt(x * x + y * y)
        pixels = _pixels(np.arctan2(z, level), np.arctan2(y, x))
        return scan.take(_nearest_in_pixels(pixels, level, _pixels(self.elevations, self.azimuths)))


def _pixels(elevations: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    rows = ((elevations + np.pi / 2) / ROW).astype(np.int32)
    return rows * np.int32(2 * np.pi / COLUMN + 2) + ((azimuths + np.pi) / COLUMN).astype(np.int32)


@njit(cache=True, nogil=True)
def _nearest_in_pixels(pixels: np.ndarray, ranges: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    nearest = np.full(max(pixels.max(), wanted.max()) + 1, -1, np.int32)
    for i, pixel in enumerate(pixels):
        if nearest[pixel] < 0 or ranges[i] < ranges[nearest[pixel]]:
            nearest[pixel] = i
    found = nearest[wanted]
    return found[found >= 0]


class Beams:
    """The rays of one scan, into which shapes are cast. Shapes lie about the sensor."""

    def __init__(self, rays: np.ndarray, ranges: np.ndarray, truth: np.ndarray) -> None:
        self.rays = rays.T.copy()
        self.ranges = ranges.astype(np.float32)
        self.truth = truth.copy()

    @classmethod
    def empty(cls, lidar: Lidar, truth: np.ndarray | np.float32) -> "Beams":
        count = len(lidar.azimuths)
        return cls(lidar.rays, np.full(count, np.inf), np.full((count, *truth.shape), truth))

    @classmethod
    def along(cls, scan: Returns) -> "Beams":
        ranges = np.sqrt(np.einsum("ij,ij->i", scan.xyz, scan.xyz)).clip(1e-3)
        return cls(scan.xyz / ranges[:, None], ranges, scan.truth)

    def cast(self, shape: np.ndarray, truth: np.ndarray | float) -> np.ndarray:
        """Spheres (S, 4), or boxes (B, 7) as centre, size and heading. Returns the rays that hit them."""
        reach = shape[:, 3] if shape.shape[1] == 4 else np.linalg.norm(shape[:, 3:6], axis=1) / 2
        centre = shape[:, :3].mean(0).astype(np.float32)
        radius = (np.linalg.norm(shape[:, :3] - centre, axis=1) + reach).max()
        squared_tangent = centre @ centre - radius**2
        rows = np.flatnonzero(centre @ self.rays > (np.sqrt(squared_tangent) if squared_tangent > 0 else -np.inf))
        ranges = (_to_spheres if shape.shape[1] == 4 else _to_boxes)(self.rays.take(rows, 1), shape.astype(np.float32))
        nearer = ranges < self.ranges[rows]
        rows = rows[nearer]
        self.ranges[rows] = ranges[nearer]
        self.truth[rows] = truth
        return rows

    def returns(self) -> Returns:
        return Returns((self.rays * self.ranges.clip(max=1e4)).T, self.truth).where(np.isfinite(self.ranges))


@njit(cache=True, nogil=True, fastmath={"contract", "nsz", "nnan"})
def _to_spheres(rays: np.ndarray, spheres: np.ndarray) -> np.ndarray:
    ranges = np.full(rays.shape[1], np.inf, np.float32)
    for x, y, z, radius in spheres:
        for i in range(len(ranges)):
            along = x * rays[0, i] + y * rays[1, i] + z * rays[2, i]
            dx, dy, dz = x - along * rays[0, i], y - along * rays[1, i], z - along * rays[2, i]
            inside = radius * radius - (dx * dx + dy * dy + dz * dz)
            hit = along - np.sqrt(abs(inside))
            ranges[i] = hit if (inside > 0) & (hit > NEAREST_M) & (hit < ranges[i]) else ranges[i]
    return ranges


@njit(cache=True, nogil=True, error_model="numpy")
def _to_boxes(rays: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    ranges = np.full(rays.shape[1], np.inf, np.float32)
    for x, y, z, length, width, height, heading in boxes:
        cos, sin = np.cos(heading), np.sin(heading)
        ahead, aside = cos * x + sin * y, cos * y - sin * x
        for i in range(len(ranges)):
            near_x, far_x = _slab(ahead, length, cos * rays[0, i] + sin * rays[1, i])
            near_y, far_y = _slab(aside, width, cos * rays[1, i] - sin * rays[0, i])
            near_z, far_z = _slab(z, height, rays[2, i])
            near = max(near_x, near_y, near_z)
            ranges[i] = near if (near > 0) & (near < min(far_x, far_y, far_z, ranges[i])) else ranges[i]
    return ranges


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _slab(middle: np.float32, size: np.float32, ray: np.float32) -> tuple[np.float32, np.float32]:
    """The ranges at which a ray enters and leaves it."""
    step = np.float32(1) / (ray + np.float32(1e-9))
    half = abs(size * step) * np.float32(0.5)
    return middle * step - half, middle * step + half

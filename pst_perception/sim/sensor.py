"""What structured-light, stereo and time-of-flight cameras make of true depth."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter
from scipy.special import ndtri

from pst_perception.sim.camera import NOBODY, Canvas

FIELD_PIXELS, FIELD_BLUR = 512, 6.0  # Of the smooth random field. Its side is a power of two.
EDGE_M = 0.1  # A larger step between two pixels is the edge of a thing.
ASTRAY_M = 0.2  # A pixel that is measured this far from its surface, beyond the noise, belongs to no one.
FAR_M = 30.0  # Stands in for infinity.


class Shot(NamedTuple):
    xyz: np.ndarray  # (H, W, 3), in optical axes, with NaN for no return
    instances: np.ndarray  # (H, W)


@dataclass(frozen=True)
class Sensor:
    """Errors of depth are in metres at 1 m, and grow with its square. Sizes in the image are in radians."""

    noise: float = 0.001  # Of each pixel by itself
    waves: float = 0.0005  # Of patches of pixels
    wave_size: float = 0.02
    depth_step: float = 0.0  # Disparity has whole steps.
    ragged: float = 0.002  # How far outlines wander
    blur: float = 0.0  # Over which matching smears near things into far ones
    fattens: bool = False  # Near things grow by a pixel.
    baseline: float = 0.05  # Metres to the projector or second camera, whose shadows are holes. Negative is left.
    flying: float = 0.1  # The share of edge pixels that float between the two sides
    holes: float = 0.002  # The share of the image that dark or shiny patches take
    hole_size: float = 0.02
    steepest: float = 30.0  # The tangent of the angle of incidence from which a surface gives no return
    reach: float = 8.0  # Metres

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Sensor":
        kinds = cls.structured_light, cls.stereo, cls.time_of_flight
        return kinds[rng.choice(3, p=[0.45, 0.35, 0.2])](rng)

    @classmethod
    def structured_light(cls, rng: np.random.Generator) -> "Sensor":
        return cls(
            noise=rng.uniform(0, 0.001),
            waves=rng.uniform(0.0002, 0.0015),
            wave_size=rng.uniform(0.004, 0.015),
            depth_step=rng.uniform(0.001, 0.004),
            ragged=rng.uniform(0.001, 0.005),
            baseline=rng.choice([-1, 1]) * rng.uniform(0.02, 0.1),
            flying=0.0,
            holes=0.25 * rng.random() ** 3,
            hole_size=rng.uniform(0.008, 0.05),
            steepest=rng.uniform(4, 25),
            reach=rng.uniform(4.5, 11),
        )

    @classmethod
    def stereo(cls, rng: np.random.Generator) -> "Sensor":
        return cls(
            noise=rng.uniform(0, 0.001),
            waves=0.001 * 8 ** rng.random(),
            wave_size=rng.uniform(0.007, 0.03),
            ragged=rng.uniform(0.001, 0.007),
            blur=rng.uniform(0, 0.03),
            fattens=rng.random() < 0.5,
            baseline=rng.choice([-1, 0, 1]) * rng.uniform(0.03, 0.12),
            flying=rng.uniform(0, 0.4),
            holes=0.15 * rng.random() ** 4,
            hole_size=rng.uniform(0.008, 0.05),
            steepest=rng.uniform(10, 200),
            reach=rng.uniform(6, 12),
        )

    @classmethod
    def time_of_flight(cls, rng: np.random.Generator) -> "Sensor":
        return cls(
            noise=rng.uniform(0.0001, 0.002),
            waves=rng.uniform(0, 0.0005),
            wave_size=rng.uniform(0.03, 0.1),
            ragged=rng.uniform(0, 0.001),
            baseline=rng.uniform(-0.02, 0.02),
            flying=rng.uniform(0, 0.8),
            holes=0.2 * rng.random() ** 3,
            hole_size=rng.uniform(0.003, 0.05),
            steepest=rng.uniform(4, 60),
            reach=rng.uniform(4.5, 10),
        )

    def measure(self, canvas: Canvas, seed: int) -> Shot:
        rng = np.random.default_rng(seed)
        focal = canvas.camera.focal_length
        shape = canvas.depth.shape
        wander = [_smooth(shape, 0.007 * focal, rng) * (self.ragged * focal) for _ in range(2)]
        true, instances = _displace(canvas.depth, canvas.instances, *wander)
        if self.fattens:
            true, instances = _fatten(true, instances)
        depth = true
        tolerance = rng.uniform(0.1, 1.5)
        for radius in range(round(self.blur * focal / 2), 0, -1):
            depth = _smear(depth, radius, tolerance)
        uniform, normal = _white(shape, rng)
        depth = _edges(depth, uniform, self.flying, self.baseline * focal, self.steepest / focal)
        instances[np.abs(depth - true) > ASTRAY_M] = NOBODY

        depth += depth**2 * (self.noise * normal + self.waves * _smooth(shape, self.wave_size * focal, rng))
        patches = _smooth(shape, self.hole_size * focal, rng) + 0.3 * normal
        lost = (patches + 0.25 * (4 - true.clip(max=7)) < ndtri(self.holes)) | (
            depth > self.reach * (1 + 0.05 * patches)
        )
        if self.depth_step:
            depth = 1 / (np.round(1 / (depth.clip(0.1) * self.depth_step)).clip(1) * self.depth_step) * (depth > 0)
        depth[lost] = 0
        instances[depth <= 0] = NOBODY
        return Shot(canvas.camera.intrinsics.back_project(depth), instances)


@cache
def _field() -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((FIELD_PIXELS, FIELD_PIXELS), np.float32)
    field = gaussian_filter(white, FIELD_BLUR, mode="wrap")
    return field / field.std()


def _smooth(shape: tuple[int, ...], pixels: float, rng: np.random.Generator) -> np.ndarray:
    """A random image of unit variance, whose hills are about `pixels` in radius."""
    rows, columns = (
        (rng.integers(FIELD_PIXELS) + np.arange(size) * FIELD_BLUR / pixels).astype(int) % FIELD_PIXELS
        for size in shape
    )
    return _field()[rows].take(columns, 1)


@cache
def _draws(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.random(2 * count, np.float32), rng.standard_normal(2 * count, np.float32)


def _white(shape: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
    """A uniform and a normal random image. Each is a run of numbers that were drawn once."""
    count = shape[0] * shape[1]
    start = rng.integers(count)
    return [numbers[start : start + count].reshape(shape) for numbers in _draws(count)]


@njit(cache=True, nogil=True)
def _displace(
    depth: np.ndarray, instances: np.ndarray, down: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Near an edge, each pixel shows what lies `down` and `right` of it."""
    height, width = depth.shape
    moved = np.minimum(depth, np.float32(FAR_M))
    labels = instances.copy()
    for v in range(height):
        for u in range(width):
            row = min(max(int(v + down[v, u] + 0.5), 0), height - 1)
            column = min(max(int(u + right[v, u] + 0.5), 0), width - 1)
            other = min(depth[row, column], FAR_M)
            if abs(other - moved[v, u]) > EDGE_M:
                moved[v, u] = other
                labels[v, u] = instances[row, column]
    return moved, labels


@njit(cache=True, nogil=True)
def _fatten(depth: np.ndarray, instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = depth.shape
    fat = depth.copy()
    labels = instances.copy()
    for v in range(1, height - 1):
        for u in range(1, width - 1):
            for other in ((v - 1, u), (v + 1, u), (v, u - 1), (v, u + 1)):
                if depth[other] < fat[v, u] - EDGE_M:
                    fat[v, u] = depth[other]
                    labels[v, u] = instances[other]
    return fat, labels


@njit(cache=True, nogil=True, fastmath=True)
def _smear(depth: np.ndarray, radius: int, tolerance: float) -> np.ndarray:
    """The mean of the pixels within `radius` whose depth differs by less than `tolerance`."""
    height, width = depth.shape
    smeared = depth.copy()
    for v in range(radius, height - radius):
        for u in range(radius, width - radius):
            total = count = np.float32(0)
            for dv in range(-1, 2):
                for du in range(-1, 2):
                    difference = depth[v + dv * radius, u + du * radius] - depth[v, u]
                    near = np.float32(abs(difference) < tolerance)
                    total += difference * near
                    count += near
            smeared[v, u] += total / count
    return smeared


@njit(cache=True, nogil=True)
def _edges(depth: np.ndarray, luck: np.ndarray, flying: float, disparity: float, steepest: float) -> np.ndarray:
    """Add shadows, holes on steep surfaces and flying pixels. `disparity` is in pixels at 1 m."""
    height, width = depth.shape
    measured = depth.copy()
    for v in range(height):
        horizon = -np.inf  # In the projector's image, the farthest column that nearer things have covered
        for step in range(width):
            u = width - 1 - step if disparity > 0 else step
            z = depth[v, u]
            column = step + abs(disparity) / z
            beside = depth[v, max(u - 1, 0)]
            above = depth[max(v - 1, 0), u]
            other = beside if abs(beside - z) > abs(above - z) else above
            if column < horizon - 0.5 or (other < z and z - other > steepest * z * (0.5 + luck[v, u])):
                measured[v, u] = 0
            elif abs(other - z) > EDGE_M and other < FAR_M and luck[v, u] < flying:
                measured[v, u] += (other - z) * luck[v, u] / flying
            horizon = max(horizon, column)
    return measured

"""A simulated street, and a spinning LiDAR that drives along it."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from pst_perception.clouds.cloud import FLOW, NO_LABEL, Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Scan
from pst_perception.datasets.semantic_kitti import SEVEN

CLASSES = tuple(SEVEN)
ROAD, GROUND, VEGETATION, STRUCTURE, POLE, VEHICLE, PERSON = range(len(CLASSES))
FRAME_ID = "lidar"
RATE = 10
HEIGHT = 1.73
REACH = 80.0


def _street(rng: np.random.Generator) -> np.ndarray:
    """Boxes (B, 7): centre, size and class. Rays go a little way into vegetation."""
    boxes: list[tuple[float, ...]] = [(0, 0, -0.5, 600, 9, 1, ROAD)]
    for side in (-1, 1):
        boxes.append((0, side * 54.5, -0.37, 600, 100, 1, GROUND))
        for x in np.arange(-70.0, 120, 16) + rng.uniform(0, 8):
            depth, height = rng.uniform([9, 5], [13, 11])
            boxes.append((x, side * (depth + 4), height / 2, rng.uniform(9, 14), 8, height, STRUCTURE))
            boxes.append((x + 3, side * 5.2, 3, 0.14, 0.14, 6, POLE))
            boxes.append((x - 4, side * 7.8, 0.8, rng.uniform(3, 7), 1.6, rng.uniform(1.6, 3.4), VEGETATION))
            if rng.random() < 0.7:
                boxes.append((x + 8, side * 3.4, 0.58, 4.3, 1.75, 0.7, VEHICLE))
                boxes.append((x + 7.8, side * 3.4, 1.15, 2.4, 1.55, 0.6, VEHICLE))
    return np.array(boxes, float)


@njit(cache=True, nogil=True, error_model="numpy")
def _cast(rays: np.ndarray, boxes: np.ndarray, luck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ranges = np.full(len(rays), REACH)
    labels = np.full(len(rays), NO_LABEL, np.uint16)
    for i in range(len(rays)):
        steps = 1 / rays[i, 0], 1 / rays[i, 1], 1 / rays[i, 2]
        for box in boxes:
            near = 0.5
            far = np.inf
            for axis in range(3):
                middle = box[axis] * steps[axis]
                half = abs(box[3 + axis] / 2 * steps[axis])
                near = max(near, middle - half)
                far = min(far, middle + half)
            near += luck[i] * (box[6] == VEGETATION)
            if near < min(far, ranges[i]):
                ranges[i] = near
                labels[i] = box[6]
    return ranges, labels


def drive(count: int, speed: float = 8.0, beams: int = 64, columns: int = 1953, seed: int = 0) -> Iterator[Scan]:
    """Organized scans, with NaN for no return, and with their labels and flow. `speed` is in metres a second."""
    rng = np.random.default_rng(seed)
    boxes = _street(rng)
    step = np.array([speed / RATE, 0, 0])
    up, around = np.meshgrid(
        np.radians(np.linspace(2, -24.8, beams)), np.arange(columns) * 2 * np.pi / columns + 1e-3, indexing="ij"
    )
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)
    for number in range(count):
        pose = np.eye(4)
        pose[:3, 3] = number * step + [0, 0, HEIGHT]
        ranges, labels = _cast(rays, boxes - np.pad(pose[:3, 3], (0, 4)), rng.exponential(0.3, len(rays)))
        ranges = np.where(labels == NO_LABEL, np.nan, ranges + rng.normal(0, 0.015, len(rays)))
        flow = dict(
            zip(FLOW, np.tile(-step if number else step * np.nan, (len(rays), 1)).astype(np.float32).T, strict=True)
        )
        xyz = (rays * ranges[:, None]).reshape(beams, columns, 3)
        stamp = 1000 * SECOND + number * SECOND // RATE
        yield Scan(Cloud.from_fields(xyz, stamp, FRAME_ID, label=labels, **flow), pose)

"""What has changed between two aligned scans: the input of a network that finds each point's own motion."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pst_perception import ops
from pst_perception.clouds.ground_profile import GROUND_M
from pst_perception.clouds.rigid import moved
from pst_perception.clouds.shape import column_features
from pst_perception.clouds.voxel_scan import VoxelScan, sample_evenly

MAX_HEIGHT_M = 4.0  # Nothing higher over the ground is taken to move.
SHOULDER_M, HIGH_WEIGHT = 2.0, 0.3  # Over the first, voxels are sampled less.
COLUMNS_M = 0.3, 1.5
PIXELS_A_RADIAN = 64
IMAGE_SHAPE = int(np.pi * PIXELS_A_RADIAN) + 3, int(2 * np.pi * PIXELS_A_RADIAN) + 3


@dataclass(frozen=True)
class Things:
    """The voxels of a scan that stand on its ground, and a sample of them."""

    voxels: np.ndarray  # (T,): their numbers in the scan
    centres: np.ndarray  # (T, 3)
    sample: np.ndarray  # (N,): numbers among them
    shapes: np.ndarray  # (N, 7): the features that no other scan changes
    ranges: np.ndarray  # The scan's range image
    to_sensor: np.ndarray  # (4, 4), from the centres' axes to that image's

    @classmethod
    def of(cls, scan: VoxelScan, count: int, rng: np.random.Generator) -> "Things":
        voxels = np.flatnonzero((scan.heights > GROUND_M) & (scan.heights < MAX_HEIGHT_M))
        if not len(voxels):
            voxels = np.zeros(1, np.intp)
        centres = scan.centres.take(voxels, 0)
        sample = sample_evenly(centres, np.where(scan.heights.take(voxels) > SHOULDER_M, HIGH_WEIGHT, 1), count, rng)
        places = centres.take(sample, 0)
        columns = [column_features(centres, places, side) for side in COLUMNS_M]
        shapes = np.concatenate([scan.place_features(voxels.take(sample)), *columns], 1)
        to_sensor = np.eye(4)
        to_sensor[2, 3] = -scan.level[2, 3]
        return cls(voxels, centres, sample, shapes, _range_image(*_look(moved(scan.centres, to_sensor))), to_sensor)

    @property
    def places(self) -> np.ndarray:
        return self.centres.take(self.sample, 0)

    def moved(self, motion: np.ndarray) -> "Things":
        return replace(self, centres=moved(self.centres, motion), to_sensor=self.to_sensor @ np.linalg.inv(motion))

    def features(self, other: "Things") -> np.ndarray:
        """(N, 16): each place's shape, the way to the other scan's nearest things, and whether that saw through it."""
        places = self.places
        nearest, squared = ops.nearest_three(torch.from_numpy(other.centres)[None], torch.from_numpy(places)[None])
        offsets = places - other.centres.take(nearest[0].numpy().T, 0).mean(0)
        distances = np.log(squared[0, :, :2].numpy() + 1e-3) / 3 + 1
        pixels, ranges = _look(moved(places, other.to_sensor))
        own = other.ranges.take(pixels)
        around = other.ranges.take(pixels + np.array([[-1], [0], [1], [-IMAGE_SHAPE[1]], [IMAGE_SHAPE[1]]])).min(0)
        sights = [
            np.where(np.isfinite(seen), np.arcsinh((seen - ranges).clip(-3, 3) / 0.15) / 2, 0) for seen in (own, around)
        ]
        columns = (
            self.shapes,
            np.arcsinh(offsets.clip(-4, 4) / 0.1),
            distances,
            *sights,
            np.isinf(own),
            np.isinf(around),
        )
        return np.column_stack(columns).astype(np.float32)


def network_inputs(before: Things, now: Things) -> tuple[np.ndarray, np.ndarray]:
    """The points (2, N, 3) and their features, of two scans in the same axes."""
    return np.stack([before.places, now.places]), np.stack([before.features(now), now.features(before)])


def _look(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their pixels' numbers, and their ranges."""
    x, y, z = points.T
    level = x * x + y * y
    rows = (np.arctan2(np.sqrt(level), z) * PIXELS_A_RADIAN).astype(np.intp) + 1
    columns = ((np.arctan2(y, x) + np.pi) * PIXELS_A_RADIAN).astype(np.intp) + 1
    return rows * IMAGE_SHAPE[1] + columns, np.sqrt(level + z * z)


def _range_image(pixels: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    image = np.full(IMAGE_SHAPE[0] * IMAGE_SHAPE[1], np.inf, np.float32)
    np.minimum.at(image, pixels, ranges)
    return image

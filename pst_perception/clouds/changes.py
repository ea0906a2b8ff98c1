"""What has changed between two aligned scans: the input of a network that finds each point's own motion."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.clouds.ground_profile import GROUND_M
from pst_perception.clouds.shape import column_features
from pst_perception.clouds.voxel_scan import VoxelScan, height_features, sample_evenly
from pst_perception.ops.scans import moved
from pst_perception.ops.tensors import asinh, planar
from pst_perception.threads import beside

MAX_HEIGHT_M = 4.0  # Nothing higher over the ground is taken to move.
SHOULDER_M, HIGH_WEIGHT = 2.0, 0.3  # Over the first, voxels are sampled less.
COLUMNS_M = 0.3, 1.5
PIXELS_A_RADIAN = 64
IMAGE_SHAPE = int(np.pi * PIXELS_A_RADIAN) + 3, int(2 * np.pi * PIXELS_A_RADIAN) + 3


@dataclass(frozen=True)
class Things:
    """The voxels of a scan that stand on its ground, and a sample of them."""

    voxels: Tensor  # (T,): their numbers in the scan
    centres: Tensor  # (T, 3)
    sample: Tensor  # (N,): numbers among them
    shapes: Tensor  # (7, N): the features that no other scan changes
    ranges: Tensor  # The scan's range image
    to_sensor: np.ndarray  # (4, 4), from the centres' axes to that image's

    @classmethod
    def of(cls, scan: VoxelScan, count: int, rng: np.random.Generator) -> "Things":
        to_sensor = np.eye(4)
        to_sensor[2, 3] = -scan.level[2, 3]
        image = beside(lambda: _range_image(moved(scan.centres, to_sensor)))
        voxels = ((scan.heights > GROUND_M) & (scan.heights < MAX_HEIGHT_M)).nonzero()[:, 0]
        if not len(voxels):
            voxels = voxels.new_zeros(1)
        centres, heights = scan.take(voxels)
        weights = torch.where(heights > SHOULDER_M, HIGH_WEIGHT, 1)
        sample = sample_evenly(centres, weights, count, rng)
        places = centres.index_select(0, sample)
        columns = [column_features(centres, places, side) for side in COLUMNS_M]
        shapes = torch.cat([height_features(places, heights.index_select(0, sample)), *columns])
        return cls(voxels, centres, sample, shapes, image(), to_sensor)

    @cached_property
    def places(self) -> Tensor:
        return self.centres.index_select(0, self.sample)

    def moved(self, motion: np.ndarray) -> "Things":
        return replace(self, centres=moved(self.centres, motion), to_sensor=self.to_sensor @ np.linalg.inv(motion))

    def features(self, other: "Things") -> Tensor:
        """(N, 16): each place's shape, the way to the other scan's nearest things, and whether that saw through it."""
        places = self.places
        nearest, squared = ops.nearest_three(other.centres[None], places[None])
        offsets = places - ops.interpolate(other.centres[None], nearest, torch.full_like(squared, 1 / 3))[0]
        distances = (planar(squared[0, :, :2]) + 1e-3).log() / 3 + 1
        pixels, ranges = _look(moved(places, other.to_sensor))
        steps = 0, -1, 1, -IMAGE_SHAPE[1], IMAGE_SHAPE[1]
        around = torch.stack([other.ranges.index_select(0, pixels + step) for step in steps])
        seen = torch.stack([around[0], around.amin(0)])
        sights = asinh((seen - ranges).clamp(-3, 3) / 0.15) / 2 * seen.isfinite()
        return torch.cat([self.shapes, asinh(planar(offsets).clamp(-4, 4) / 0.1), distances, sights, seen.isinf()]).T


def network_inputs(before: Things, now: Things) -> tuple[Tensor, Tensor]:
    """The points (2, N, 3) and their features, of two scans in the same axes."""
    earlier = beside(lambda: before.features(now))
    later = now.features(before)
    return torch.stack([before.places, now.places]), torch.stack([earlier(), later])


def _range_image(points: Tensor) -> Tensor:
    pixels, ranges = _look(points)
    return ranges.new_full((math.prod(IMAGE_SHAPE),), torch.inf).scatter_reduce_(0, pixels, ranges, "amin")


def _look(points: Tensor) -> tuple[Tensor, Tensor]:
    """Their pixels' numbers, and their ranges."""
    x, y, z = planar(points)
    level = x * x + y * y
    rows = (level.sqrt().atan2(z) * PIXELS_A_RADIAN).long() + 1
    columns = ((y.atan2(x) + math.pi) * PIXELS_A_RADIAN).long() + 1
    return rows * IMAGE_SHAPE[1] + columns, (level + z * z).sqrt()

"""A levelled scan as voxels, and a sample of them that is even in space. Streams and training share this.

All stays on the device of the scan's points.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.ground_profile import GROUND_M, USUAL_ROUGHNESS_M, Ground, Profile
from pst_perception.clouds.shape import column_features, over_lane, surface_features
from pst_perception.ops import scans
from pst_perception.ops.tensors import asinh, planar
from pst_perception.threads import beside

VOXEL_M = 0.15
OVERHEAD_M = 2.3
LOW_THING_WEIGHT = 4.0  # A voxel between the ground and that height, where people are, is sampled so much more often.
DENSE_POINTS = 5  # Any other voxel with so many is sampled twice as often: it labels more.
CUBES_M, COLUMNS_M = (0.3, 0.8), (0.2, 0.6, 2.0)  # The cells of the shape features
CURVE_CELL_M = 0.3


@dataclass(frozen=True)
class VoxelScan:
    level: np.ndarray  # (4, 4), from the points' axes to those with the ground's plane at z = 0
    members: Tensor  # (M,): each point's voxel
    centres: Tensor  # (V, 3), in the levelled axes
    counts: Tensor  # (V,)
    scatters: Tensor  # (V,): the sum of squares of its points' heights
    ground: Ground
    heights: Tensor  # (V,), over that ground

    @classmethod
    def of(cls, points: Tensor | np.ndarray, level: np.ndarray) -> "VoxelScan":
        lifted = level.copy()
        lifted[2, 3] += VOXEL_M / 2  # So that level ground lies in one layer of voxels.
        levelled = scans.moved(torch.as_tensor(points).float(), lifted)
        members, centres, counts, scatters = scans.voxelize(levelled, VOXEL_M)
        centres[:, 2] -= VOXEL_M / 2
        ground = Ground.under(centres)
        return cls(level, members, centres, counts, scatters, ground, centres[:, 2] - ground.at(ground.heights))

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        low_thing = (self.heights > GROUND_M) & (self.heights < OVERHEAD_M)
        weights = (1.0 + (self.counts >= DENSE_POINTS)).masked_fill(low_thing, LOW_THING_WEIGHT)
        return sample_evenly(self.centres, weights, count, rng)

    def take(self, voxels: Tensor) -> tuple[Tensor, Tensor]:
        """Their centres, and their heights over the ground."""
        return self.centres.index_select(0, voxels), self.heights.index_select(0, voxels)

    def network_inputs(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        """The sampled voxels (N, 3), and features (N, 28) that don't change when the scan is turned about z.

        Those tell of their places, of the ground on the way to them, and of the shape of all voxels around them.
        """
        places, heights = self.take(sample)
        shapes = beside(lambda: self._shape_features(places))
        features = height_features(places, heights), self._ground_features(sample, places), *shapes()
        return places, torch.cat(features).T

    def _shape_features(self, places: Tensor) -> list[Tensor]:
        surfaces = [surface_features(self.centres, places, side) for side in CUBES_M]
        return surfaces + [column_features(self.centres, places, side) for side in COLUMNS_M]

    def _ground_features(self, sample: Tensor, places: Tensor) -> Tensor:
        x, y, _ = places.T
        profile = Profile.of(self.ground, self.centres[:, 2].contiguous(), self.counts, self.scatters)
        way = profile.smoothest_way()
        cells = self.ground.cells.index_select(0, sample)
        own = Profile(*(grid.flatten().index_select(0, cells) for grid in profile))
        counts = self.counts.index_select(0, sample)
        rows = (
            over_lane(places, way),
            ((y * way.cos() - x * way.sin()).abs() / 3).log1p() - 1,
            ((self.scatters.index_select(0, sample) + 1e-5) / counts).log() / 3 + 3,
            counts.clamp(max=4).log(),
            (own.roughness / USUAL_ROUGHNESS_M).log(),
            own.cost - 1,
            (own.highest_step / 0.08).tanh(),
            2 * own.mean_cost - 2,
            (own.obstacles / 3).tanh(),
        )
        return torch.stack(rows)

    def point_of(self, voxels: Tensor) -> np.ndarray:
        """The number of one point in each, for a scan on the CPU."""
        points = np.empty(len(self.centres), np.intp)
        points[self.members.numpy()] = np.arange(len(self.members))
        return points[voxels.numpy()]


def height_features(places: Tensor, heights: Tensor) -> Tensor:
    """(3, N): the range, and the heights over the ground and over its plane."""
    x, y, z = planar(places)
    ranges = ((x * x + y * y).sqrt() / 3).log1p() - 1.5
    return torch.stack([ranges, asinh(heights / 0.1) / 2, asinh(z)])


def sample_evenly(places: Tensor, weights: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """The numbers of `count` places, at even steps of weight along a Morton curve. Each prefix is as even.

    So a network takes its anchors from the front, and needs no farthest point sampling.
    """
    order = scans.curve_order(places, CURVE_CELL_M)
    totals = weights.index_select(0, order).cumsum(0, dtype=torch.float64)
    steps = (torch.arange(count, dtype=totals.dtype, device=totals.device) + rng.random()) * (totals[-1] / count)
    along = torch.searchsorted(totals[:-1], steps)
    return order.index_select(0, along.index_select(0, _halving_order(count, places.device)))


@cache
def _halving_order(count: int, device: torch.device) -> Tensor:
    """0, then the middle, then the quarters, and so on."""
    bits = np.unpackbits(np.arange(count, dtype="<u4").view(np.uint8), bitorder="little")
    return torch.from_numpy(np.argsort(np.packbits(bits).view(">u4"))).to(device)

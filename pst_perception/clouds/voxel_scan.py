"""A levelled scan as voxels, and a sample of them that is even in space. Streams and training share this."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pst_perception.clouds import ground_profile as ground
from pst_perception.clouds.ground_profile import GROUND_M
from pst_perception.clouds.rigid import moved
from pst_perception.clouds.shape import column_features, over_lane, surface_features
from pst_perception.clouds.voxels import packed, voxelize
from pst_perception.jit import kernel
from pst_perception.ops.cpu.tree import CURVE_CELLS, NUMBER, curve_keys

VOXEL_M = 0.15
OVERHEAD_M = 2.3
LOW_THING_WEIGHT = 4.0  # A voxel between the ground and that height, where people are, is sampled so much more often.
DENSE_POINTS = 5  # Any other voxel with so many is sampled twice as often: it labels more.
CUBES_M, COLUMNS_M = (0.3, 0.8), (0.2, 0.6, 2.0)  # The cells of the shape features
CURVE_CELL_M = 0.3


@dataclass(frozen=True)
class VoxelScan:
    level: np.ndarray  # (4, 4), from the points' axes to those with the ground's plane at z = 0
    centres: np.ndarray  # (V, 3), in the levelled axes
    members: np.ndarray  # (M,): each point's voxel
    counts: np.ndarray  # (V,)
    scatters: np.ndarray  # (V,): the sum of squares of its points' heights
    cells: np.ndarray  # (V,), of the profile
    profile: np.ndarray  # The ground's
    heights: np.ndarray  # (V,), over that ground

    @classmethod
    def of(cls, points: np.ndarray, level: np.ndarray) -> "VoxelScan":
        lifted = level.copy()
        lifted[2, 3] += VOXEL_M / 2  # So that level ground lies in one layer of voxels.
        points = moved(points, lifted)
        centres, counts, members = voxelize(points, VOXEL_M)
        scatters = np.zeros_like(counts)
        _add_scatters(points, members, centres, scatters)
        centres[:, 2] -= VOXEL_M / 2
        cells = ground.polar_cells(centres)
        profile = ground.ground_profile(cells, centres[:, 2].copy(), counts, scatters)
        heights = centres[:, 2] - profile[:, ground.GROUND].take(cells)
        return cls(level, centres, members, counts, scatters, cells, profile, heights)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        low_thing = (self.heights > GROUND_M) & (self.heights < OVERHEAD_M)
        weights = np.where(low_thing, LOW_THING_WEIGHT, 1 + (self.counts >= DENSE_POINTS))
        return sample_evenly(self.centres, weights, count, rng)

    def place_features(self, sample: np.ndarray) -> np.ndarray:
        """(N, 3), of the voxels `sample`. Like all features, they don't change when the scan is turned about z."""
        x, y, z = self.centres.take(sample, 0).T
        ranges = np.log1p(np.sqrt(x * x + y * y) / 3) - 1.5
        return np.stack([ranges, np.arcsinh(self.heights.take(sample) / 0.1) / 2, np.arcsinh(z)], 1)

    def features(self, sample: np.ndarray) -> np.ndarray:
        """(N, 28): their places, the ground on the way to them, and the shape of all voxels around them."""
        places = self.centres.take(sample, 0)
        surfaces = [surface_features(self.centres, places, side) for side in CUBES_M]
        columns = [column_features(self.centres, places, side) for side in COLUMNS_M]
        parts = self.place_features(sample), self._ground_features(sample, places), *surfaces, *columns
        return np.concatenate(parts, 1, dtype=np.float32)

    def _ground_features(self, sample: np.ndarray, places: np.ndarray) -> np.ndarray:
        x, y, _ = places.T
        profiles = self.profile.take(self.cells.take(sample), 0)
        way = ground.smoothest_way(self.profile)
        counts = self.counts.take(sample)
        columns = (
            np.tanh(over_lane(places, way) / 0.2),
            np.log1p(np.abs(y * np.cos(way) - x * np.sin(way)) / 3) - 1,
            np.log((self.scatters.take(sample) + 1e-5) / counts) / 3 + 3,
            np.log(counts.clip(max=4)),
            np.log(profiles[:, ground.ROUGHNESS] / ground.USUAL_ROUGHNESS_M),
            profiles[:, ground.COST] - 1,
            np.tanh(profiles[:, ground.HIGHEST_STEP] / 0.08),
            2 * profiles[:, ground.MEAN_COST] - 2,
            np.tanh(profiles[:, ground.OBSTACLES] / 3),
        )
        return np.stack(columns, 1)

    def point_of_each_voxel(self) -> np.ndarray:
        points = np.empty(len(self.centres), np.intp)
        points[self.members] = np.arange(len(self.members))
        return points


def sample_evenly(places: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The numbers of `count` places, at even steps of weight along a Morton curve. Each prefix is as even.

    So a network takes its anchors from the front, and needs no farthest point sampling.
    """
    keys = np.empty((1, len(places)), np.int64)
    low, scale = np.array([[-CURVE_CELLS / 2 * CURVE_CELL_M], [1 / CURVE_CELL_M]], np.float32)
    curve_keys(packed(places)[None], low, scale, keys)
    order = np.sort(keys[0]) & NUMBER
    totals = weights.take(order).cumsum(dtype=float)
    steps = (np.arange(count) + rng.random()) * (totals[-1] / count)
    return order.take(np.searchsorted(totals[:-1], steps).take(_halving_order(count)))


@kernel
def _add_scatters(points: np.ndarray, members: np.ndarray, centres: np.ndarray, scatters: np.ndarray) -> None:
    for i in range(len(members)):
        scatters[members[i]] += (points[i, 2] - centres[members[i], 2]) ** 2


@cache
def _halving_order(count: int) -> np.ndarray:
    """0, then the middle, then the quarters, and so on."""
    bits = np.unpackbits(np.arange(count, dtype="<u4").view(np.uint8), bitorder="little")
    return np.argsort(np.packbits(bits).view(">u4"))

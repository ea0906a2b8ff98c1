"""Drawing augmented windows of scans. All runs on the device, with no stall.

Tensors broadcast against points (..., L, N): a number for each window or scene is (..., 1, 1).
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pst_perception.clouds.sampling import ground_level, place_features, turn
from pst_perception.stream.points import MARGIN
from pst_perception.stream.specs import PointInfo
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.store import FrameStore

BEAM = math.radians(0.42)  # Between two beams of a 64-beam sensor
Batch = tuple[tuple[Tensor, ...], Tensor]


def _slope(points: Tensor) -> Tensor:
    """Nearly the elevation, in radians, plus 2 to keep it positive."""
    x, y, z = points.unbind(-1)
    return z * (x * x + y * y + z * z + 1e-6).rsqrt() + 2


class ScanSampler:
    """Draws windows that end with one of the scans `rows` of the store."""

    def __init__(self, store: FrameStore, rows: Sequence[int], info: PointInfo) -> None:
        self.store, self.info, self.device = store, info, store.device

        def column(name: str) -> Tensor:
            return torch.tensor([item[name] for item in store.items], device=self.device)

        self.rows = torch.tensor(rows, device=self.device)
        self.position, self.origin, self.heading, self.posed = map(column, ("position", "origin", "heading", "posed"))
        self.ages = torch.arange(info.window - 1, -1, -1, device=self.device)[:, None]  # (L, 1)

    def random(self, shape: Sequence[int], low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(*shape, 1, 1, device=self.device)

    def pick(self, shape: Sequence[int]) -> Tensor:
        return self.rows[self.random(shape, 0, len(self.rows)).long().clamp(max=len(self.rows) - 1)]

    def load(self, rows: Tensor, newest: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Twice the points of scans (..., L, 1), and where their sensors stood, in the newest's heading.

        Then the points' last column, and their numbers in the store.
        """
        size = self.store.frames.shape[1]
        points = torch.arange(2 * self.info.points, device=self.device) + torch.randint(size, (1,), device=self.device)
        numbers, angle = rows * size + points % size, -self.heading[newest]
        xyz, last = self.store.points(numbers, slice(3)), self.store.points(numbers, slice(-1, None))
        return turn(xyz, angle), turn(self.origin[rows] - self.origin[newest], angle), last[..., 0], numbers[..., None]

    def distortion(self, shape: Sequence[int], limits: ScanAugmentation, spin: Any = False) -> Any:
        """A random linear map of points, which leaves a street about along x unless it spins."""
        back, flip = (torch.where((self.random(shape) < 0.5) & limits.mirror, -1, 1) for _ in range(2))
        scale = (
            torch.stack([back, flip, torch.ones_like(back)], -1)
            * self.random(shape, 1 - limits.size, 1 + limits.size)[..., None]
        )
        reach = torch.where((self.random(shape) < limits.spin) | spin, math.pi, math.radians(limits.yaw))
        yaw = self.random(shape, -1, 1) * reach
        pitch, roll = (self.random(shape, -1, 1) * math.radians(limits.tilt) for _ in range(2))
        return lambda points: turn(turn(turn(points * scale, yaw), pitch, (0, 2)), roll, (1, 2))

    def visible(self, points: Tensor, limits: ScanAugmentation) -> Tensor:
        """Which points (B, ..., 3) a lesser sensor would see."""
        shape = (len(points),) + (1,) * (points.ndim - 4)
        x, y, _ = points.unbind(-1)
        every = torch.where(self.random(shape) < limits.fewer_beams, 2 + 2 * (self.random(shape) < 0.3), 1)
        seen = (_slope(points) / BEAM).int() & every - 1 == 0
        seen &= (self.random(shape) >= limits.fewer_beams / 2) | (x > y.abs() * self.random(shape, -0.5, 0.6))
        return seen & (y * (self.random(shape) - 0.5).sign() > -MARGIN) if self.info.halves else seen

    def choose(self, keep: Tensor, *values: Tensor) -> list[Tensor]:
        """Of each of `values` (B, L, P, ·), the first points that `keep` (B, L, P) has. Too few are repeated."""
        counts = keep.cumsum(2)
        wanted = torch.arange(self.info.points, device=self.device) % counts[..., -1:].clamp(min=1) + 1
        order = torch.searchsorted(counts, wanted).clamp(max=keep.shape[2] - 1)[..., None]
        return [value.take_along_dim(order, 2) for value in values]

    def inputs(self, points: Tensor, about_sensor: Tensor, rest: Tensor, angle: Tensor) -> tuple[Tensor, ...]:
        """The network's inputs, in a fixed frame at `angle` to the sensor's heading."""
        features = rest[..., : self.info.field_channels]
        if self.info.place_features:
            features = torch.cat([features, place_features(about_sensor)], -1)
        return turn(points, angle), features, points.new_zeros(*points.shape[:2], 3)

    def segmentation(self, batch: int, limits: ScanAugmentation, pasted: Tensor) -> Batch:
        """With labels (B, N). `pasted` says of each class, and last of no label, whether it is pasted in."""
        scenes = 4 if limits.paste else 2 if limits.mix else 1
        newest, one = self.pick((batch, scenes)), (batch, 1)
        known = torch.where(self.random(one) < limits.no_poses / 2, 0, self.position[newest])  # As at a fresh start
        points, origins, labels, numbers = self.load(newest - self.ages.minimum(known), newest)
        scene = torch.arange(scenes, device=self.device)[:, None, None]
        distort = self.distortion((batch, scenes), limits, spin=scene > 1)
        points, origins = distort(points), distort(origins) * (self.random(one) >= limits.no_poses)[..., None]

        x, y, _ = points.unbind(-1)
        begin = self.random(one, 0, 2 * math.pi)
        end = begin + self.random(one, 1, math.pi)
        sector = (y * begin.cos() > x * begin.sin()) & (y * end.cos() < x * end.sin())
        band = (_slope(points) / self.random(one, 0.06, 0.16)).int() & 1 == 0
        second = torch.where(self.random(one) < 0.7, sector, band) & (self.random(one) < limits.mix)
        extra = pasted[labels.long()] & (self.random((batch, scenes)) < 0.4)
        keep = torch.where(scene > 1, extra, second == (scene == 1)) & self.visible(points, limits)

        parts = (part.movedim(1, 3).flatten(2, 3) for part in (keep, points, points + origins, numbers))
        about_sensor, points, numbers = self.choose(*parts)
        rest = self.store.points(numbers[..., 0], slice(3, None))
        points = points + torch.randn_like(points) * limits.noise * self.random((batch,))[..., None]
        angle = self.random((batch,), 0, 2 * math.pi) * limits.mirror
        return self.inputs(points, about_sensor, rest, angle), rest[:, -1, :, -1].long()

    def flow(self, batch: int, limits: ScanAugmentation) -> Batch:
        """With flow (B, N, 3). The earlier frames are seen from where the sensor was, or is simulated to have been."""
        shape, rate = (batch,), self.info.rate
        newest = self.pick(shape)
        rows = newest - self.ages.minimum(self.position[newest])
        points, origins, _, numbers = self.load(rows, newest)
        points, numbers = self.choose(self.visible(points, limits), points, numbers)
        rest = self.store.points(numbers[..., 0], slice(3, None))

        speed = self.random(shape, -0.1, 1).clamp(min=0) * limits.speed / rate
        velocity = turn(torch.cat([speed, 0 * speed, 0 * speed], 2)[:, None], self.random(shape, -0.1, 0.1))
        simulated = self.random(shape) < limits.simulated_motion
        aligned = self.posed[newest] & (self.random(shape) >= limits.no_poses)
        simulated, still = simulated & ~aligned, aligned[..., None]
        place = torch.where(simulated[..., None], -self.ages[..., None] * velocity, origins) * ~still
        swing = self.random(shape, -0.04, 0.04) * self.random(shape) * self.ages
        yaw = torch.where(simulated, swing, self.heading[rows] - self.heading[newest]) * ~aligned
        pitch = simulated * self.random(shape, -0.003, 0.003) * self.ages

        instance = rest[..., -1].long()
        motions = (torch.rand(batch, 64, 3, device=self.device) * 2 - 1) * limits.speed / rate / 1.5
        motions = motions * (torch.rand_like(motions[..., :1]) < limits.simulated_motion)
        motions = torch.stack([motions[..., 0], motions[..., 1] / 4, 0 * motions[..., 2]], -1)
        own = motions[:, None].take_along_dim(instance[..., None] % 64, 2) * (instance[..., None] > 0)
        seen = turn(turn(points + origins - own * self.ages[..., None] - place, -yaw), pitch, (0, 2))
        # Level ground looks the same from everywhere, so its rings stay with the sensor.
        ground = simulated & (points[..., 2] < ground_level(points) + 0.25)
        seen = torch.where(ground[..., None], turn(points, pitch, (0, 2)), seen)

        before = (points - own - turn(rest[..., -4:-1], -self.heading[newest]))[:, -1:] - place[:, -2:-1]
        flow = points[:, -1:] - turn(turn(before, -yaw[:, -2:-1]), pitch[:, -2:-1], (0, 2))
        distort, angle = self.distortion(shape, limits), self.random(shape, 0, 2 * math.pi) * aligned
        seen = distort(seen) + torch.randn_like(seen) * limits.noise * self.random(shape)[..., None]
        return self.inputs(seen, seen - distort(origins * still), rest, angle), turn(distort(flow), angle)[:, 0]

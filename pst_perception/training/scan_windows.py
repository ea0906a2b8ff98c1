"""Drawing augmented windows of scans. All runs on the device, with no stall.

Tensors broadcast against points (..., L, N): a number for each window or scene is (..., 1, 1).
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pst_perception.clouds.sampling import place_features, turn
from pst_perception.stream.scans import HALF_OVERLAP_M
from pst_perception.stream.specs import PointInfo
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.store import FrameStore

BEAM = math.radians(0.42)  # Between two beams of a 64-beam sensor
PITCH = 0, 2  # The axes that turn
ROLL = 1, 2


def slope(points: Tensor) -> Tensor:
    """Nearly the elevation, in radians, plus 2 to keep it positive."""
    x, y, z = points.unbind(-1)
    return z * (x * x + y * y + z * z + 1e-6).rsqrt() + 2


class ScanSampler:
    """Draws windows that end with one of the scans `rows` of the store."""

    def __init__(self, store: FrameStore, rows: Sequence[int], info: PointInfo) -> None:
        self.store = store
        self.info = info
        self.device = store.device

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
        numbers = rows * size + points % size
        angle = -self.heading[newest]
        xyz = self.store.points(numbers, slice(3))
        last = self.store.points(numbers, slice(-1, None))
        return turn(xyz, angle), turn(self.origin[rows] - self.origin[newest], angle), last[..., 0], numbers[..., None]

    def distortion(
        self, shape: Sequence[int], limits: ScanAugmentation, spin: Tensor | bool = False
    ) -> Callable[[Tensor], Tensor]:
        """A random linear map of points, which leaves a street about along x unless it spins."""
        back, flip = (torch.where((self.random(shape) < 0.5) & limits.mirror, -1, 1) for _ in range(2))
        scale = (
            torch.stack([back, flip, torch.ones_like(back)], -1)
            * self.random(shape, 1 - limits.size, 1 + limits.size)[..., None]
        )
        reach = torch.where((self.random(shape) < limits.spin) | spin, math.pi, math.radians(limits.yaw))
        yaw = self.random(shape, -1, 1) * reach
        pitch, roll = (self.random(shape, -1, 1) * math.radians(limits.tilt) for _ in range(2))
        return lambda points: turn(turn(turn(points * scale, yaw), pitch, PITCH), roll, ROLL)

    def visible(self, points: Tensor, limits: ScanAugmentation) -> Tensor:
        """Which points (B, ..., 3) a lesser sensor would see."""
        shape = (len(points),) + (1,) * (points.ndim - 4)
        x, y, _ = points.unbind(-1)
        every = torch.where(self.random(shape) < limits.fewer_beams, 2 + 2 * (self.random(shape) < 0.3), 1)
        seen = (slope(points) / BEAM).int() & every - 1 == 0
        seen &= (self.random(shape) >= limits.fewer_beams / 2) | (x > y.abs() * self.random(shape, -0.5, 0.6))
        return seen & (y * (self.random(shape) - 0.5).sign() > -HALF_OVERLAP_M) if self.info.halves else seen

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

    def add_noise(self, points: Tensor, metres: float) -> Tensor:
        """Each window gets its own strength."""
        return points + torch.randn_like(points) * metres * self.random((len(points),))[..., None]

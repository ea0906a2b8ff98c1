"""What the streams of models on voxels share: read, gather slices, level, and merge into voxels."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.nn.graphs import Graphed
from pst_perception.stream.base import Result
from pst_perception.stream.frames import Reading
from pst_perception.stream.gathering import Gatherer, Sweep
from pst_perception.stream.model import PointModel
from pst_perception.stream.per_point import PerPointStream
from pst_perception.stream.settings import PointSettings
from pst_perception.threads import overlapping_stages


class VoxelStream(PerPointStream[Result]):
    def __init__(self, model: PointModel, settings: PointSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self.intake.device = model.device
        self.intake.gathers = True
        self._gatherer = Gatherer()
        self._network = Graphed(model.network, model.device)
        self._window: list[Sweep] = []

    def _step(self, readings: list[Reading]) -> list[Result]:
        return self._conclude([sweep for reading in readings for sweep in self._gather(reading)])

    def _conclude(self, sweeps: list[Sweep]) -> list[Result]:
        """Only the newest sweep gets results. While no one wants results, sweeps are only kept."""
        for sweep in sweeps:
            self._extend_window(sweep)
        if not sweeps or not self._window or self._window[-1] is not sweeps[-1]:
            return []
        self.health.status = self._why_no_result()
        with overlapping_stages(self.model.device):
            return [] if self.health.status else self._results()

    def finish(self) -> list[Result]:
        return self._conclude(self._gatherer.flush()) + self.abandon()

    def abandon(self) -> list[Result]:
        self._start_afresh()
        return super().abandon()

    def _gather(self, reading: Reading) -> list[Sweep]:
        if self._breaks(reading.frame):
            self._start_afresh()
        self._follow(reading.frame)
        return self._gatherer.add(reading)

    def _start_afresh(self) -> None:
        self._gatherer = Gatherer()
        self._window = []

    def _extend_window(self, sweep: Sweep) -> None:
        if self._has_enough(sum(one.count for one in sweep.readings)):
            self.health.usable = True
            self._window = [*self._window, sweep][-self.model.info.window :]

    def _infer(self, points: Tensor, features: Tensor) -> Tensor:
        """From frames (L, N, ·) to the newest's outputs (N, C)."""
        origins = points.new_zeros(1, len(points), 3)
        return self._network(points[None], features[None], origins)[0]

    @abstractmethod
    def _results(self) -> list[Result]:
        """One for each cloud of the newest sweep."""


def example_scan(device: torch.device) -> VoxelScan:
    """A floor and a post, on which a stream compiles its kernels."""
    points = np.random.default_rng(0).uniform(-4, 4, (2000, 3)).astype(np.float32)
    points[:1600, 2] = -1
    points[1600:] = points[1600:] / [16, 16, 5] + [2, 0, 0]
    return VoxelScan.of(torch.from_numpy(points).to(device), level_by_ground(points, np.eye(3), may_flip=False))

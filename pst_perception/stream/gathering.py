"""Gathering the slices that some LiDAR drivers send at a high rate into whole scans."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.rotations import pose_about_z
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.clouds.wire import SECOND
from pst_perception.ops.scans import moved
from pst_perception.stream.frames import Reading

SWEEP = 0.095 * SECOND  # Slices are gathered until they span this.


@dataclass
class Sweep:
    """One cloud, or several slices. It is merged and levelled only once a result needs it."""

    readings: list[Reading]
    turn: float = 0.0  # Radians about z, of its voxels' axes

    @property
    def newest(self) -> Reading:
        return self.readings[-1]

    @cached_property
    def points(self) -> Tensor:
        """All of them, as the newest reading has its own."""
        if len(self.readings) == 1:
            return self.newest.device_points
        return torch.cat([moved(one.device_points, self.to_newest(one)) for one in self.readings])

    @cached_property
    def voxels(self) -> VoxelScan:
        return VoxelScan.of(self.points, pose_about_z(self.turn) @ self.newest.level(self.points))

    def to_newest(self, reading: Reading) -> np.ndarray:
        return np.linalg.solve(self.newest.pose, reading.pose)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values of all points to those of each reading's."""
        return np.split(values, np.cumsum([one.count for one in self.readings[:-1]], dtype=int))


class Gatherer:
    def __init__(self) -> None:
        self._waiting: list[Reading] = []
        self._last_stamp: int | None = None  # Of the last sweep

    def add(self, reading: Reading) -> list[Sweep]:
        """The sweep that it completes, if any."""
        self._waiting.append(reading)
        frame = reading.frame
        if frame.is_slice and self._last_stamp is not None and frame.stamp - self._last_stamp < SWEEP:
            return []
        return self.flush()

    def flush(self) -> list[Sweep]:
        waiting = self._waiting
        self._waiting = []
        if not waiting:
            return []
        self._last_stamp = waiting[-1].frame.stamp
        return [Sweep(waiting)]

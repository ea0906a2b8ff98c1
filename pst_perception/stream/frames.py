"""A message that a stream will use, before and after its points are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.rotations import about_z
from pst_perception.clouds.source import SensorData, Source
from pst_perception.stream.pacing import Slot


@dataclass
class Frame:
    """A cloud or a depth image that the window will use."""

    data: SensorData
    source: Source
    slot: Slot
    arrival: int
    fixed_frame: str | None = None
    pose: np.ndarray | None = None  # (4, 4), of the cloud's frame in the fixed frame
    is_slice: bool = False  # It follows the last so closely, and is so small, that it is a part of a scan.

    @property
    def stamp(self) -> int:
        return self.data.stamp

    @property
    def frame_id(self) -> str:
        return self.data.frame_id


@dataclass(frozen=True)
class Reading:
    """The tensors lie on the model's device. `points`, `kept` and `xyz` fetch them, for results and for training."""

    frame: Frame
    device_points: Tensor  # (M, 3): the valid ones inside the crop, in metres from the sensor along the cloud's axes
    device_kept: Tensor  # (M,): their numbers in `xyz`
    device_xyz: Tensor  # (N, 3): all that were looked at, as the cloud has them
    pose: np.ndarray  # (4, 4): of `points` in the fixed frame, or else their mount
    heading: float  # Where the sensor faces, as an angle about that frame's z
    origin: np.ndarray  # (3,): the sensor's place in the cloud's frame

    @property
    def count(self) -> int:
        return len(self.device_points)

    @cached_property
    def points(self) -> np.ndarray:
        return self.device_points.numpy(force=True)

    @cached_property
    def kept(self) -> np.ndarray:
        return self.device_kept.numpy(force=True)

    @cached_property
    def xyz(self) -> np.ndarray:
        return self.device_xyz.numpy(force=True)

    @cached_property
    def cloud(self) -> Cloud:
        """That of a depth image is organized, unless it was thinned."""
        data = self.frame.data
        if isinstance(data, Cloud):
            return data
        is_whole = len(self.xyz) == data.height * data.width
        return Cloud.from_xyz(self.xyz.reshape(data.height if is_whole else 1, -1, 3), data.stamp, data.frame_id)

    @property
    def view_rotation(self) -> np.ndarray:
        """From the cloud's axes to those with x ahead of the sensor and z up."""
        return about_z(-self.heading) @ self.pose[:3, :3]

    def metres(self, scale: float) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.xyz if scale == 1 else self.xyz * np.float32(scale)

    def of_all_points(self, values: np.ndarray, missing: float) -> np.ndarray:
        """From values of `points` to those of `xyz`."""
        if len(values) == len(self.device_xyz):
            return values
        filled = np.full((len(self.device_xyz), *values.shape[1:]), missing, values.dtype)
        filled[self.kept] = values
        return filled

    def cloud_pose_in(self, earlier: "Reading") -> np.ndarray | None:
        """The pose (4, 4) of its cloud's frame in that of an earlier cloud, if poses are known."""
        return None if self.frame.pose is None else np.linalg.solve(earlier.to_fixed, self.to_fixed)

    def level(self, points: Tensor | None = None) -> np.ndarray:
        """The motion (4, 4) that lays the ground of its points, or of others in its axes, on z = 0."""
        points = self.device_points if points is None else points
        return level_by_ground(points, self.pose[:3, :3], may_flip=self.frame.pose is None)

    @property
    def to_fixed(self) -> np.ndarray:
        """From the cloud's frame to the fixed frame, (4, 4). Without poses they are the same."""
        matrix = np.eye(4)
        if self.frame.pose is not None:
            matrix[:3, :3] = self.pose[:3, :3]
            matrix[:3, 3] = self.pose[:3, 3] - self.pose[:3, :3] @ self.origin
        return matrix

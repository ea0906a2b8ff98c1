"""From a message to points in metres with a pose. This is the same for every task."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds.cloud import MAX_POINTS, Cloud
from pst_perception.clouds.crop import crop
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.errors import PstError
from pst_perception.stream.health import Health
from pst_perception.stream.pacing import Pacer, Slot
from pst_perception.stream.settings import InputSettings


@dataclass
class Frame:
    """A cloud that the window will use."""

    cloud: Cloud
    slot: Slot
    arrival: int
    fixed_frame: str | None = None
    pose: np.ndarray | None = None  # (4, 4), of the cloud's frame in the fixed frame


class Reading(NamedTuple):
    points: np.ndarray  # (M, 3): the valid ones inside the crop, in metres along the cloud's axes
    kept: np.ndarray  # (M,): their numbers in `xyz`
    xyz: np.ndarray  # (N, 3): all that were looked at, as the cloud has them
    pose: np.ndarray  # (4, 4): of the cloud in the fixed frame, or else its mount


class Intake:
    """`admit` is cheap and belongs to reception; `read` belongs to inference."""

    def __init__(self, rate: float, settings: InputSettings, poses: Poses, health: Health) -> None:
        self.settings, self.poses, self.health = settings, poses, health
        self.pacer = Pacer(rate, settings.max_gap)
        self.newest: tuple[Cloud, Reading] | None = None  # For display
        self._axes: tuple[int, np.ndarray] | None = None  # An epoch, and the mount that holds for it

    def warm_up(self) -> None:
        crop(np.ones((3, 2), np.float32).T, 1.0, np.ones(2), np.ones((2, 3)))

    def admit(self, message: Cloud | bytes | memoryview, arrival: int) -> Frame | None:
        """The frame, or None if it is skipped, dropped or refused. `arrival` stands in for a zero stamp."""
        self.health.count("received")
        try:
            cloud = message if isinstance(message, Cloud) else Cloud.from_bytes(message)
        except PstError as error:
            self.health.refuse(error)
            return None
        if cloud.stamp == 0 and arrival != 0:
            self.health.say("The clouds' stamps are zero, so their arrival times are used.")
            cloud = replace(cloud, stamp=arrival)
        if self.pacer.jumps_back(cloud.stamp, cloud.frame_id):
            self.poses.rewind(cloud.stamp)
        slot = self.pacer.place(cloud.stamp, cloud.frame_id)
        if not isinstance(slot, Slot):
            self.health.count(slot)
            return None
        frame = Frame(cloud, slot, arrival)
        self.find_pose(frame)
        return frame

    def find_pose(self, frame: Frame) -> bool:
        """Look for the frame's pose. False means that it needs one which hasn't come."""
        source, wanted = frame.cloud.frame_id, self.settings.fixed_frame
        if frame.pose is not None or wanted == "none":
            return True
        if self.poses.awaited_odometry:
            return False
        frame.fixed_frame = self.poses.fixed_frame(source) if wanted == "auto" else wanted
        if frame.fixed_frame is None:
            return not self.poses.tf_problem
        frame.pose = self.poses.lookup(frame.fixed_frame, source, frame.cloud.stamp)
        return frame.pose is not None

    def _why_no_pose(self, frame: Frame) -> str:
        source = frame.cloud.frame_id
        if topic := self.poses.awaited_odometry:
            return f"there is no pose, as no odometry has come on {topic}. Check the parameter odom_topic."
        if self.poses.tf_problem:
            return self.poses.tf_problem
        problem = f"there is no pose of '{source}' in '{frame.fixed_frame}' at the cloud's stamp."
        if conflict := self.poses.second_parent(source):
            child, parents = conflict
            return f"{problem} In tf, '{child}' has the parents {' and '.join(parents)}. Publish only one."
        return f"{problem} Check tf and the clocks, or set the parameter fixed_frame to none."

    def read(self, frame: Frame, limit: int = MAX_POINTS) -> Reading:
        """A cloud of more than `limit` points is thinned first."""
        reading = self._read(frame, limit)
        self.health.usable |= len(reading.points) >= self.settings.min_points
        self.newest = frame.cloud, reading
        return reading

    def _read(self, frame: Frame, limit: int) -> Reading:
        settings, source = self.settings, frame.cloud.frame_id
        if not self.find_pose(frame):
            raise PstError(self._why_no_pose(frame))
        xyz, box = frame.cloud.xyz(limit), np.array([settings.crop_min, settings.crop_max])
        points, kept, too_far = crop(xyz, settings.scale, np.array([settings.min_range, settings.max_range]), box)
        if too_far:
            raise PstError("the cloud seems to be in millimetres. Set the parameter scale to 0.001.")
        if frame.pose is None:
            return Reading(points, kept, xyz, self._mount(frame, points))
        self.health.say(f"Poses of '{source}' are taken in '{frame.fixed_frame}'.", logging.INFO)
        return Reading(points, kept, xyz, frame.pose)

    def _mount(self, frame: Frame, points: np.ndarray) -> np.ndarray:
        """The pose that stands in for tf: the sensor is still, and its axes follow a convention."""
        if self._axes and self._axes[0] == frame.slot.epoch:
            return self._axes[1]
        settings, source = self.settings, frame.cloud.frame_id
        axes = settings.axes
        if axes == "auto":
            axes = "optical" if "optical" in source or _is_view_along_z(points) else "body"
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("xy", [settings.roll, settings.pitch], degrees=True).as_matrix()
        if axes == "optical":
            pose[:3, :3] = pose[:3, :3] @ OPTICAL_TO_BODY
        if len(points) >= 50:
            self._axes = frame.slot.epoch, pose
            self.health.say(f"No poses are used: '{source}' is taken to stand still, with {axes} axes.", logging.INFO)
        return pose


def _is_view_along_z(points: np.ndarray) -> bool:
    """Some drivers and data sets have optical axes without saying so: all their points lie in a cone about z."""
    x, y, z = points.T
    return bool(len(z) and z.min() > 0.2 and np.mean(np.hypot(x, y) < z) > 0.6)

"""From a message to points in metres with a pose. This is the same for every task."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.axes import (
    Axes,
    guess_axes,
    heading,
    is_base_frame,
    is_world_frame,
    mislabelling,
    mount,
    only_sensor,
)
from pst_perception.clouds.cloud import MAX_POINTS, Cloud
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.source import Source
from pst_perception.clouds.wire import CLOUD, SECOND
from pst_perception.errors import PstError
from pst_perception.ops.scans import crop
from pst_perception.stream.frames import Frame, Reading
from pst_perception.stream.health import Health
from pst_perception.stream.pacing import Pacer, Slot
from pst_perception.stream.settings import InputSettings

MIN_POINTS_FOR_AXES = 50
NO_LIMIT_M = 300  # A side of the crop box this far out, as by default, moves with the sensor.
SLICE_PERIOD = 0.04 * SECOND  # A slice follows the cloud before it sooner,
SLICE_POINTS = 65_536  # and has no more points.
FARTHEST_ORIGIN_M = 20_000  # There, float32 has steps of 2 mm.


class _Sensor(NamedTuple):
    frame_id: str
    pose: np.ndarray  # (4, 4), in the cloud's frame


class Intake:
    """`admit` is cheap and belongs to reception; `read` belongs to inference."""

    def __init__(self, rate: float, settings: InputSettings, poses: Poses, health: Health) -> None:
        self.settings = settings
        self.poses = poses
        self.health = health
        self.source = Source()
        self.pacer = Pacer(rate, settings.max_gap)
        self.device = torch.device("cpu")  # To which points are read
        self.gathers = False  # Whether the slices of a scan are all admitted
        self.newest: Reading | None = None  # For display
        self._axes: tuple[int, Axes] | None = None  # An epoch, and the axes that hold for it

    def warm_up(self) -> None:
        crop(torch.ones(3, 2, device=self.device).T, 1.0, np.zeros(3), np.ones(2), np.ones((2, 3)))

    def admit(self, message: Cloud | bytes | memoryview, arrival: int) -> Frame | None:
        """The frame, or None if it is skipped, dropped or refused. `arrival` stands in for a zero stamp."""
        self.health.count("received")
        try:
            data = message if isinstance(message, Cloud) else self.source.decode(message)
        except PstError as error:
            self.health.refuse(error)
            return None
        if not isinstance(data.stamp, int):
            data = replace(data, stamp=round(data.stamp))
        if data.stamp == 0 and arrival != 0:
            self.health.say("The clouds' stamps are zero, so their arrival times are used.")
            data = replace(data, stamp=arrival)
        if self.pacer.jumps_back(data.stamp, data.frame_id):
            self.poses.rewind(data.stamp)
        is_small = self.gathers and isinstance(data, Cloud) and data.points.size <= SLICE_POINTS
        is_slice = is_small and self.pacer.follows_within(SLICE_PERIOD, data.stamp, data.frame_id)
        slot = self.pacer.place(data.stamp, data.frame_id, shares_slots=is_slice)
        if not isinstance(slot, Slot):
            self.health.count(slot)
            return None
        frame = Frame(data, self.source, slot, arrival, is_slice=is_slice)
        self.is_ready(frame)
        return frame

    def is_ready(self, frame: Frame) -> bool:
        """Look for the frame's pose, its sensor's and its CameraInfo. False means that it needs one still to come."""
        if not (self._find_cloud_pose(frame) and frame.source.is_ready(frame.data)):
            return False
        name = self._sensor_frame(frame)
        return name == frame.frame_id or bool(name and self.poses.lookup(frame.frame_id, name, frame.stamp) is not None)

    def _find_cloud_pose(self, frame: Frame) -> bool:
        source = frame.frame_id
        wanted = self.settings.fixed_frame
        if frame.pose is not None or wanted == "none":
            return True
        if self.poses.awaited_odometry:
            return False
        frame.fixed_frame = self.poses.fixed_frame(source) if wanted == "auto" else wanted
        if frame.fixed_frame is None:
            return not self.poses.tf_problem
        frame.pose = self.poses.lookup(frame.fixed_frame, source, frame.stamp)
        return frame.pose is not None

    def _why_no_pose(self, frame: Frame) -> str:
        source = frame.frame_id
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
        self.health.usable |= reading.count >= self.settings.min_points
        self.newest = reading
        return reading

    def _read(self, frame: Frame, limit: int) -> Reading:
        settings = self.settings
        if not self._find_cloud_pose(frame):
            raise PstError(self._why_no_pose(frame))
        sensor = self._sensor(frame)
        origin = np.zeros(3, np.float32) if sensor is None else sensor.pose[:3, 3].astype(np.float32)
        xyz = frame.source.xyz(frame.data, limit, self.device)
        box = np.array([settings.crop_min, settings.crop_max])
        ranges = np.array([settings.min_range, settings.max_range])
        points, kept, too_far = crop(xyz, settings.scale, origin, ranges, box - origin * (np.abs(box) < NO_LIMIT_M))
        if too_far:
            raise PstError(
                "the cloud seems to be in millimetres. Set the parameter scale to 0.001. "
                "If it is in a world frame, set sensor_frame instead."
            )
        if sensor is None:
            return Reading(frame, points, kept, xyz, *self._own_pose(frame, points), origin)
        pose = np.eye(4) if frame.pose is None else frame.pose.copy()
        facing = heading(pose @ sensor.pose, "optical" if "optical" in sensor.frame_id else "body")
        pose[:3, 3] += pose[:3, :3] @ origin
        return Reading(frame, points, kept, xyz, pose, facing, origin)

    def _sensor(self, frame: Frame) -> _Sensor | None:
        """Where the sensor is in the cloud's frame, unless it is that frame's origin."""
        source = frame.frame_id
        stamp = frame.stamp
        name = self._sensor_frame(frame)
        if name is None:
            raise PstError(
                f"the cloud is in '{source}', which doesn't say where its sensor is. Set the parameter sensor_frame "
                f"to the sensor's frame in tf, or to '{source}' if the sensor is at its origin."
            )
        if name.lstrip("/") == source.lstrip("/"):
            return None
        pose = self.poses.lookup(source, name, stamp)
        if pose is None:
            raise PstError(f"there is no pose of the sensor '{name}' in '{source}' at the cloud's stamp. Check tf.")
        if np.linalg.norm(pose[:3, 3]) > FARTHEST_ORIGIN_M:
            raise PstError(f"the origin of '{source}' is too far away for exact points. Send clouds in a nearer frame.")
        self.health.say(f"The clouds in '{source}' are taken to be seen from '{name}'.", logging.INFO)
        return _Sensor(name, pose)

    def _sensor_frame(self, frame: Frame) -> str | None:
        """A robot's base stands in for a sensor that isn't known. The origin of a world doesn't."""
        source = frame.frame_id
        stamp = frame.stamp
        if self.settings.sensor_frame != "auto":
            return self.settings.sensor_frame
        if is_world_frame(source, self.poses):
            return only_sensor(source, stamp, self.poses)
        return only_sensor(source, stamp, self.poses) or source if is_base_frame(source) else source

    def _own_pose(self, frame: Frame, points: Tensor) -> tuple[np.ndarray, float]:
        """The pose and the heading of a cloud that is in its sensor's frame."""
        settings = self.settings
        source = frame.frame_id
        axes = self._resolve_axes(frame, points)
        if frame.pose is None:
            self.health.say(f"No poses are used: '{source}' is taken to stand still, with {axes} axes.", logging.INFO)
            return mount(axes, settings.roll, settings.pitch), 0.0
        self.health.say(f"Poses of '{source}' are taken in '{frame.fixed_frame}'.", logging.INFO)
        pose = frame.pose.copy()
        if settings.axes == "auto" and (turn := mislabelling(source, axes, pose)) is not None:
            self.health.say(f"The points in '{source}' have {axes} axes, unlike that frame in tf. That is corrected.")
            pose[:3, :3] = pose[:3, :3] @ turn
        return pose, heading(pose, axes)

    def _resolve_axes(self, frame: Frame, points: Tensor) -> Axes:
        """A guess holds until the stream starts afresh."""
        if frame.source.kind != CLOUD:
            return "optical"
        if self.settings.axes != "auto":
            return self.settings.axes
        if self._axes and self._axes[0] == frame.slot.epoch:
            return self._axes[1]
        axes = guess_axes(frame.frame_id, points)
        if len(points) >= MIN_POINTS_FOR_AXES:
            self._axes = frame.slot.epoch, axes
        return axes

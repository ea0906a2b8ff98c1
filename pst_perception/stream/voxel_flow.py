"""The flow stream of a model on voxels: take out the sensor's motion, find what else moves, and fit its motion."""

import numpy as np
import torch

from pst_perception.clouds.changes import Things, network_inputs
from pst_perception.clouds.movers import rigid_motions
from pst_perception.clouds.poses import Poses
from pst_perception.ops.cpu.rigid import moved
from pst_perception.stream.frames import Reading
from pst_perception.stream.gathering import Sweep
from pst_perception.stream.model import PointModel
from pst_perception.stream.results import FlowStep
from pst_perception.stream.sensor_motion import SensorMotion, has_odometry, levelled
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.voxels import VoxelStream, example_scan


class VoxelFlowStream(VoxelStream[FlowStep]):
    def __init__(self, model: PointModel, settings: PointSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._sensor_motion = SensorMotion()
        self._last_things: tuple[Sweep, Things] | None = None  # They serve again when their sweep is the one before.

    def _results(self) -> list[FlowStep]:
        before, now = self._window
        with self.health.timing("voxels"):
            earlier, things = self._things(before), self._things(now)
        with self.health.timing("registration"):
            motion = self._sensor_motion.between(before, now)
        if motion is None:
            self.health.status = "this scan doesn't match the one before, so the sensor's motion is unknown"
            return []
        own = self._own_motions(earlier.moved(levelled(motion, before, now)), things)
        return self._spread_to_points(things, own, motion)

    def warm_up(self) -> None:
        super().warm_up()
        things = Things.of(example_scan(self.model.device), self.model.info.points, np.random.default_rng(0))
        self._own_motions(things, things)
        rigid_motions(things.centres, things.centres, things.places, things.places.new_ones(len(things.sample), 4))
        self.health.forget_timings()

    def _why_no_result(self) -> str:
        if len(self._window) < 2:
            return "the window is filling: flow needs a previous cloud"
        return super()._why_no_result()

    def _things(self, sweep: Sweep) -> Things:
        if not (self._last_things and self._last_things[0] is sweep):
            self._last_things = sweep, Things.of(sweep.voxels, self.model.info.points, np.random.default_rng(0))
        return self._last_things[1]

    @torch.inference_mode()
    def _own_motions(self, before: Things, now: Things) -> np.ndarray:
        """Of the newest's things, (T, 3)."""
        with self.health.timing("features"):
            inputs = network_inputs(before, now)
        with self.health.timing("network"):
            outputs = self._infer(*inputs)
        with self.health.timing("fit"):
            return rigid_motions(now.centres, before.centres, now.places, outputs)

    def _spread_to_points(self, things: Things, own: np.ndarray, motion: np.ndarray) -> list[FlowStep]:
        before, sweep = self._window
        voxels = sweep.voxels
        movers = np.flatnonzero(own[:, 0] ** 2 + own[:, 1] ** 2)
        mover_of_voxel = np.full(len(voxels.centres), -1, np.int32)
        mover_of_voxel[things.voxels.numpy(force=True)[movers]] = movers
        steps = []
        for reading, members in zip(sweep.readings, sweep.split(voxels.members.numpy(force=True)), strict=True):
            to_newest = sweep.to_newest(reading)
            mover = mover_of_voxel.take(members)
            moving = mover >= 0
            motions = own[mover[moving]] @ voxels.level[:3, :3] @ to_newest[:3, :3]
            steps.append(self._flow_step(before, reading, motion @ to_newest, moving, motions))
        return steps

    def _flow_step(
        self, before: Sweep, reading: Reading, to_before: np.ndarray, moving: np.ndarray, motions: np.ndarray
    ) -> FlowStep:
        """The flow is taken in the fixed frame, or without one in the sensor's. `motions` are the `moving` points'."""
        earlier = before.newest
        by_poses = np.linalg.solve(earlier.pose, reading.pose)  # Without poses, that is no motion.
        unexplained = np.eye(4) if has_odometry(before) else np.linalg.solve(by_poses, to_before)
        flow = moved(reading.points, np.eye(4) - unexplained)
        flow[moving] += motions @ unexplained[:3, :3].T
        previous = earlier.points if len(before.readings) == 1 else before.points.numpy(force=True)
        return FlowStep(
            reading.cloud,
            reading.metres(self.settings.scale),
            reading.of_all_points(flow, np.nan),
            previous + earlier.origin if earlier.origin.any() else previous,
            reading.cloud_pose_in(earlier),
            reading.of_all_points(moving, False),
        )

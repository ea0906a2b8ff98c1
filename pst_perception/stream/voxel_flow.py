"""The flow stream of a model on voxels: take out the sensor's motion, find what else moves, and fit its motion."""

from functools import cached_property

import numpy as np
import torch

from pst_perception.clouds.axes import is_base_frame
from pst_perception.clouds.changes import Things, moved, network_inputs
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.movers import rigid_motions
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.scan_matching import MatchedScan
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.stream.gathering import Sweep
from pst_perception.stream.intake import Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.results import FlowStep
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.voxels import VoxelStream, example_scan


class Prepared:
    """What is made of a sweep serves twice: when it is the newest, and when it is the one before."""

    def __init__(self, sweep: Sweep, points: int) -> None:
        self.sweep = sweep
        self.things = Things.of(sweep.voxels, points, np.random.default_rng(0))

    @cached_property
    def matched(self) -> MatchedScan:
        return MatchedScan(self.sweep.voxels.centres)


class VoxelFlowStream(VoxelStream[FlowStep]):
    def __init__(self, model: PointModel, settings: PointSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._prepared: Prepared | None = None  # The newest that had a result
        self._last_motion: np.ndarray | None = None  # The sensor's, if it was registered

    def _results(self) -> list[FlowStep]:
        with self.health.timing("voxels"):
            before, now = self._prepare()
        with self.health.timing("registration"):
            motion = self._sensor_motion(before, now)
        if motion is None:
            self.health.status = "this scan doesn't match the one before, so the sensor's motion is unknown"
            return []
        levelled_motion = before.sweep.voxels.level @ motion @ np.linalg.inv(now.sweep.voxels.level)
        own = self._own_motions(before.things.moved(np.linalg.inv(levelled_motion)), now.things)
        return self._spread_to_points(before.sweep, now, own, motion)

    def warm_up(self) -> None:
        super().warm_up()
        points = example_scan()
        voxels = VoxelScan.of(points, level_by_ground(points, np.eye(3), may_flip=False))
        things = Things.of(voxels, self.model.info.points, np.random.default_rng(0))
        self._own_motions(things, things)
        rigid_motions(things.centres, things.centres, things.centres, np.ones(len(things.centres)))
        self.health.forget_timings()

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._prepared = None
        self._last_motion = None

    def _why_no_result(self) -> str:
        if len(self._window) < 2:
            return "the window is filling: flow needs a previous cloud"
        return super()._why_no_result()

    def _prepare(self) -> tuple[Prepared, Prepared]:
        before = self._prepared
        if before is None or before.sweep is not self._window[0]:
            before = Prepared(self._window[0], self.model.info.points)
            self._last_motion = None
        self._prepared = Prepared(self._window[1], self.model.info.points)
        return before, self._prepared

    def _sensor_motion(self, before: Prepared, now: Prepared) -> np.ndarray | None:
        """The pose (4, 4) of the newest points among those before. A pose on the robot's base says nothing of it."""
        reading = now.sweep.newest
        if reading.frame.pose is not None and not is_base_frame(reading.frame.fixed_frame or ""):
            return np.linalg.solve(before.sweep.newest.pose, reading.pose)
        earlier, level = before.sweep.voxels.level, now.sweep.voxels.level
        guess = None if self._last_motion is None else earlier @ self._last_motion @ np.linalg.inv(level)
        levelled = now.matched.pose_in(before.matched, guess)
        self._last_motion = None if levelled is None else np.linalg.solve(earlier, levelled @ level)
        return self._last_motion

    @torch.inference_mode()
    def _own_motions(self, before: Things, now: Things) -> np.ndarray:
        """Of the newest's things, (T, 3)."""
        with self.health.timing("features"):
            inputs = network_inputs(before, now)
        with self.health.timing("network"):
            outputs = self._infer(*inputs)
            guesses = torch.cat([outputs[:, :3], outputs[:, 3:].sigmoid()], 1)
            spread = self._spread(now.places, guesses, now.centres).cpu().numpy()
        with self.health.timing("fit"):
            return rigid_motions(now.centres, before.centres, spread[:, :3], spread[:, 3])

    def _spread_to_points(self, before: Sweep, now: Prepared, own: np.ndarray, motion: np.ndarray) -> list[FlowStep]:
        sweep = now.sweep
        voxels = sweep.voxels
        motions = np.zeros_like(voxels.centres)
        motions[now.things.voxels] = own @ voxels.level[:3, :3]
        moves = np.zeros(len(motions), bool)
        moves[now.things.voxels] = own.any(1)
        return [
            self._flow_step(
                before, reading, sweep.to_newest(reading), motion, motions.take(members, 0), moves.take(members)
            )
            for reading, members in zip(sweep.readings, sweep.split(voxels.members), strict=True)
        ]

    def _flow_step(
        self,
        before: Sweep,
        reading: Reading,
        to_newest: np.ndarray,
        motion: np.ndarray,
        own: np.ndarray,
        moves: np.ndarray,
    ) -> FlowStep:
        """The flow is taken in the fixed frame, or without one in the sensor's. `own` is along the newest's axes."""
        earlier = before.newest
        by_poses = np.linalg.solve(earlier.pose, reading.pose)  # Without poses, that is no motion.
        unexplained = np.linalg.solve(by_poses, motion @ to_newest)
        flow = own @ (to_newest[:3, :3] @ unexplained[:3, :3].T).astype(np.float32)
        if self._last_motion is not None:
            flow += moved(reading.points, np.eye(4) - unexplained)
        return FlowStep(
            reading.cloud,
            reading.metres(self.settings.scale),
            reading.of_all_points(flow, np.nan),
            before.points + earlier.origin,
            reading.cloud_pose_in(earlier),
            reading.of_all_points(moves, False),
        )

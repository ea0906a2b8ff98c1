"""Training a model for scene flow."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.cloud import FLOW
from pst_perception.clouds.registration import own_flow
from pst_perception.clouds.sampling import ground_level, turn
from pst_perception.evaluation.tables import Figures
from pst_perception.stream.frames import Reading
from pst_perception.stream.specs import PointInfo
from pst_perception.training.points import PointObjective
from pst_perception.training.recipe import ScanAugmentation
from pst_perception.training.scan_windows import PITCH, ScanSampler
from pst_perception.training.trainer import Batch

# Of a simulated sensor, in radians
SIDESLIP = 0.1
YAW_A_FRAME = 0.04
PITCH_A_FRAME = 0.003
INSTANCE_MOTIONS = 64  # In a window. Further instances share them.
INSTANCE_SLOWNESS = 1.5  # Against the sensor's top speed
ASIDE_SLOWNESS = 4  # Things move mostly along the street.
GROUND_THICKNESS_M = 0.25


class SensorPath(NamedTuple):
    """Where each frame of a window is seen from, in the newest's axes."""

    place: Tensor
    yaw: Tensor
    pitch: Tensor
    simulated: Tensor  # For each window: whether the path is made up,
    aligned: Tensor  # and whether poses take it out.

    def see(self, points: Tensor, frames: slice = slice(None)) -> Tensor:
        return turn(turn(points - self.place[:, frames], -self.yaw[:, frames]), self.pitch[:, frames], PITCH)


class FlowObjective(PointObjective):
    learns_classes = False

    @staticmethod
    def truth(info: PointInfo, reading: Reading, order: np.ndarray, pose_before: np.ndarray | None) -> np.ndarray:
        """The flow and the instance."""
        cloud = reading.cloud
        kept = reading.kept[order]
        flow = np.stack([cloud.field(name)[kept] for name in FLOW], 1)
        if reading.frame.pose is not None and pose_before is not None:  # Then the sensor's own motion is no flow.
            flow = own_flow(reading.points[order], flow, np.linalg.solve(pose_before, reading.pose))
        instances = cloud.field("instance")[kept] if "instance" in cloud.names else np.zeros(len(kept))
        return np.column_stack([flow @ reading.pose[:3, :3].T, instances])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The end-point error."""
        known = targets.isfinite().all(2)
        errors = ((outputs.float() - targets.nan_to_num()).square().sum(2) + 1e-6).sqrt()
        return (errors * known).sum() / known.sum().clamp(min=1)

    def validate(self) -> Figures:
        """Without poses."""
        if not self.held_out:
            return {}
        flow, truth = self._run_held_out(ScanAugmentation(no_poses=1))
        errors = {"end_point_error": flow - truth, "zero_flow_error": truth}
        return {name: float(error.norm(dim=2).nanmean()) for name, error in errors.items()}

    def _has_truth(self, row: int) -> bool:
        item = self.store.items[row]
        return item["position"] > 0 and bool(self.store.frames[item["offset"], :256, -2].isfinite().any())

    def _draw(self, sampler: ScanSampler, limits: ScanAugmentation) -> Batch:
        """With flow (B, N, 3). The earlier frames are seen from where the sensor was, or is simulated to have been."""
        shape = (self.recipe.batch,)
        newest = sampler.pick(shape)
        rows = newest - sampler.ages.minimum(sampler.position[newest])
        points, origins, _, numbers = sampler.load(rows, newest)
        points, numbers = sampler.choose(sampler.visible(points, limits), points, numbers)
        rest = sampler.store.points(numbers[..., 0], slice(3, None))
        recorded_flow = turn(rest[..., -4:-1], -sampler.heading[newest])

        path = _sensor_path(sampler, rows, origins, limits)
        added_flow = _instance_motions(rest[..., -1].long(), limits, self.info.rate)
        seen = path.see(points + origins - added_flow * sampler.ages[..., None])
        seen = _keep_ground_rings(seen, points, path)
        flow = points[:, -1:] - path.see((points - added_flow - recorded_flow)[:, -1:], slice(-2, -1))

        distort = sampler.distortion(shape, limits)
        angle = sampler.random(shape, 0, 2 * math.pi) * path.aligned
        seen = sampler.add_noise(distort(seen), limits.noise)
        about_sensor = seen - distort(origins * path.aligned[..., None])
        return sampler.inputs(seen, about_sensor, rest, angle), turn(distort(flow), angle)[:, 0]


def _sensor_path(sampler: ScanSampler, rows: Tensor, origins: Tensor, limits: ScanAugmentation) -> SensorPath:
    """As it was recorded, or simulated, or with poses none."""
    shape = (len(rows),)
    newest = rows[:, -1:]
    ages = sampler.ages
    speed = sampler.random(shape, -0.1, 1).clamp(min=0) * limits.speed / sampler.info.rate  # Some stand still.
    velocity = turn(torch.cat([speed, 0 * speed, 0 * speed], 2)[:, None], sampler.random(shape, -SIDESLIP, SIDESLIP))
    simulated = sampler.random(shape) < limits.simulated_motion
    aligned = sampler.posed[newest] & (sampler.random(shape) >= limits.no_poses)
    simulated = simulated & ~aligned
    place = torch.where(simulated[..., None], -ages[..., None] * velocity, origins) * ~aligned[..., None]
    swing = sampler.random(shape, -YAW_A_FRAME, YAW_A_FRAME) * sampler.random(shape) * ages
    yaw = torch.where(simulated, swing, sampler.heading[rows] - sampler.heading[newest]) * ~aligned
    pitch = simulated * sampler.random(shape, -PITCH_A_FRAME, PITCH_A_FRAME) * ages
    return SensorPath(place, yaw, pitch, simulated, aligned)


def _instance_motions(instances: Tensor, limits: ScanAugmentation, rate: float) -> Tensor:
    """A made-up flow (B, L, N, 3) for the points of some instances."""
    motions = torch.rand(len(instances), INSTANCE_MOTIONS, 3, device=instances.device) * 2 - 1
    motions = motions * limits.speed / rate / INSTANCE_SLOWNESS
    ahead, aside, _ = (motions * (torch.rand_like(motions[..., :1]) < limits.simulated_motion)).unbind(-1)
    motions = torch.stack([ahead, aside / ASIDE_SLOWNESS, torch.zeros_like(ahead)], -1)
    return motions[:, None].take_along_dim(instances[..., None] % INSTANCE_MOTIONS, 2) * (instances[..., None] > 0)


def _keep_ground_rings(seen: Tensor, points: Tensor, path: SensorPath) -> Tensor:
    """Level ground looks the same from everywhere, so its rings stay with a simulated sensor."""
    ground = path.simulated & (points[..., 2] < ground_level(points) + GROUND_THICKNESS_M)
    return torch.where(ground[..., None], turn(points, path.pitch, PITCH), seen)

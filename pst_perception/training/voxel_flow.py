"""Training a network to find each voxel's own motion."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pst_perception.clouds.changes import Things, network_inputs
from pst_perception.clouds.cloud import FLOW
from pst_perception.clouds.registration import own_flow
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.evaluation.tables import Figures
from pst_perception.sim.passers_by import walkers
from pst_perception.stream.gathering import Sweep
from pst_perception.stream.reading import ReadingStep
from pst_perception.stream.sensor_motion import SensorMotion
from pst_perception.stream.specs import PointInfo
from pst_perception.training.flow_scenes import Pair, Pairs
from pst_perception.training.recipe import PointRecipe
from pst_perception.training.store import FrameStore, Item
from pst_perception.training.voxel_objective import Example, Props, VoxelObjective

WALKERS = 1000
MOVING_M = 0.04  # From one scan to the next
MOVING_WEIGHT = 2.0  # Of a voxel that moves, against a still one
MOVING_LOSS = 4.0  # The weight of telling the two apart
ERROR_FLOOR_M = 0.3  # An error counts against the motion's length plus this.
POSE_ERROR_M, POSE_ERROR_RADIANS = 0.015, 0.0005


class VoxelFlowObjective(VoxelObjective):
    learns_classes = False

    def __init__(
        self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int], props: Props
    ) -> None:
        super().__init__(recipe, info, store, held_out, props)
        rate = recipe.augmentation.scan_rate
        bodies = walkers(self.clips, WALKERS, rate, np.random.default_rng(0)) if self.clips else []
        self.pairs = Pairs(store, self.rows, rate, recipe.augmentation, bodies)

    @staticmethod
    def items(steps: Iterable[ReadingStep], name: str, info: PointInfo) -> Iterator[Item]:
        """A point's row is x, y and z and its own motion, levelled and about the sensor, and its instance."""
        earlier: tuple[Sweep, np.ndarray] | None = None
        sensor_motion = SensorMotion()
        for reading, fresh in steps:
            cloud = reading.cloud
            sweep = Sweep([reading])
            level = sweep.voxels.level
            rotation = np.eye(4)
            rotation[:3, :3] = level[:3, :3]
            flow = np.stack([cloud.field(field)[reading.kept] for field in FLOW], 1)
            facts = {"drive": name, "height": level[2, 3], "has_truth": False}
            if earlier and not fresh and (motion := sensor_motion.between(earlier[0], sweep)) is not None:
                flow = own_flow(reading.points, flow, motion)
                facts["has_truth"] = bool(np.isfinite(flow).any())
                facts["from_before"] = (rotation @ np.linalg.solve(motion, earlier[1].T)).tolist()
            instances = cloud.field("instance")[reading.kept] if "instance" in cloud.names else np.zeros(len(flow))
            earlier = sweep, rotation
            yield facts, np.column_stack([reading.points @ level[:3, :3].T, flow @ level[:3, :3].T, instances])[:, None]

    def example(self, rng: np.random.Generator) -> Example:
        return self._example(self.pairs.draw(rng), rng)

    def _example(self, pair: Pair, rng: np.random.Generator) -> Example:
        """The earlier scan is aligned with a small error, as by real poses."""
        level = np.eye(4)
        level[2, 3] = pair.height
        earlier, voxels = VoxelScan.of(pair.before.xyz, level), VoxelScan.of(pair.now.xyz, level)
        motion = np.eye(4)
        motion[:3, :3] = Rotation.from_rotvec(rng.normal(0, POSE_ERROR_RADIANS, 3)).as_matrix()
        motion[:3, 3] = pair.origin + rng.normal(0, POSE_ERROR_M, 3)
        before, now = (Things.of(one, self.info.points, rng) for one in (earlier, voxels))
        points = voxels.point_of(now.voxels[now.sample])
        return *network_inputs(before.moved(motion), now), torch.from_numpy(pair.now.truth[points, :3])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Whether a voxel moves, and if so the error of its motion."""
        known = targets.isfinite().all(2)
        targets = targets.nan_to_num()
        lengths = targets.norm(dim=2)
        moving = (lengths > MOVING_M).float()
        weights = known * (1 + (MOVING_WEIGHT - 1) * moving)
        entropy = binary_cross_entropy_with_logits(outputs[..., 3].float(), moving, weights)
        errors = ((outputs[..., :3].float() - targets).square().sum(2) + 1e-6).sqrt() / (lengths + ERROR_FLOOR_M)
        return MOVING_LOSS * entropy + (errors * moving).sum() / moving.sum().clamp(min=1)

    def validate(self) -> Figures:
        """Of the network alone, on the held-out scans with simulated motion."""
        if not self.held_out:
            return {}
        rng = np.random.default_rng(0)
        pairs = Pairs(self.store, self.held_out, self.pairs.rate, self.pairs.limits, self.pairs.walkers)
        results = (self._run(self._example(pairs.draw(rng), rng)) for _ in range(4 * len(self.held_out)))
        outputs, truth = map(torch.cat, zip(*results, strict=True))
        errors = (outputs[:, :3] * (outputs[:, 3:] > 0) - truth).norm(dim=1)
        lengths = truth.norm(dim=1)
        moving = lengths > MOVING_M
        return {
            "still_error": float(errors[lengths <= MOVING_M].mean()),
            "moving_error": float(errors[moving].sum() / moving.sum().clamp(min=1)),
            "moving_zero_flow_error": float(lengths[moving].sum() / moving.sum().clamp(min=1)),
        }

"""Training segmentation on voxels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pst_perception.clouds.cloud import OBJECT_CLASSES
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.datasets import nyu
from pst_perception.evaluation.segmentation import class_iou
from pst_perception.evaluation.tables import Figures
from pst_perception.sim.lidar import Returns
from pst_perception.sim.passers_by import people
from pst_perception.stream.reading import ReadingStep
from pst_perception.stream.specs import PointInfo
from pst_perception.training.recipe import PointRecipe
from pst_perception.training.scan_scenes import Scenes
from pst_perception.training.scans import STORED_NO_OBJECT, stored_labels
from pst_perception.training.store import FrameStore, Item
from pst_perception.training.voxel_objective import Example, Props, VoxelObjective

BODIES = 1500
TEMPERATURES = np.geomspace(0.7, 4, 20).round(2).tolist()
COUNTED_SCENES = 12  # For the classes' shares
RAREST_SHARE = 0.01  # A rarer class weighs no more.


class VoxelSegmentationObjective(VoxelObjective):
    learns_classes = True

    def __init__(
        self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int], props: Props
    ) -> None:
        super().__init__(recipe, info, store, held_out, props)
        rng = np.random.default_rng(0)
        bodies = people(self.clips, BODIES, rng) if self.clips else []
        rooms = [view.halved() for view in nyu.read_views(props.rooms)] if props.rooms else []
        self.scenes = Scenes(store, self.rows, info.classes, recipe.augmentation, bodies, rooms)
        labels = torch.cat([self.example(rng)[2] for _ in range(COUNTED_SCENES)])
        counts = labels[labels >= 0].bincount(minlength=len(info.classes)).to(store.device)
        self.weights = (counts / counts.sum().clamp(min=1)).clamp(min=RAREST_SHARE) ** -recipe.class_balance
        self.is_object = torch.tensor([name in OBJECT_CLASSES for name in info.classes], device=store.device)

    @staticmethod
    def items(steps: Iterable[ReadingStep], name: str, info: PointInfo) -> Iterator[Item]:
        """A point's row is x, y and z, levelled and about the sensor, and its label."""
        for reading, _ in steps:
            level = reading.level()
            labels = stored_labels(reading, slice(None), info.classes)
            facts = {"drive": name, "height": level[2, 3], "has_truth": bool((labels >= 0).any())}
            yield facts, np.column_stack([reading.points @ level[:3, :3].T, labels])[:, None]

    def example(self, rng: np.random.Generator) -> Example:
        return self._example(self.scenes.draw(rng), rng)

    def _example(self, scan: Returns, rng: np.random.Generator) -> Example:
        voxels = VoxelScan.of(scan.xyz, level_by_ground(scan.xyz, np.eye(3), may_flip=False))
        sample = voxels.sample(self.info.points, rng)
        labels = scan.truth[voxels.point_of(sample)].astype(np.int64)
        points, features = voxels.network_inputs(sample)
        return points[None], features[None], torch.from_numpy(labels)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The weighted cross-entropy, and what a soft IoU lacks. A point of no object counts against the objects."""
        log_guess = outputs.float().flatten(0, 1).T.contiguous().log_softmax(0)  # It is slow along a short last axis.
        labels = targets.flatten()
        known = labels >= 0
        no_object = labels == STORED_NO_OBJECT
        truth = labels == torch.arange(len(log_guess), device=labels.device)[:, None]
        guess = log_guess.exp()
        weights = self.weights[:, None] * truth
        entropy = -(log_guess * weights).sum() - (((~self.is_object).float() @ guess + 1e-6).log() * no_object).sum()
        guess = guess * (known | (no_object & self.is_object[:, None]))
        both = (truth * guess).sum(1)
        soft_iou = (both + 1) / ((truth + guess).sum(1) - both + 1)
        return entropy / (weights.sum() + no_object.sum()).clamp(min=1) + 1 - soft_iou.mean()

    def validate(self) -> Figures:
        """At the sampled voxels."""
        if not self.held_out:
            return {}
        logits, labels = self._run_held_out()
        count = len(self.info.classes)
        confusion = (labels * count + logits.argmax(1)).bincount(minlength=count**2).view(count, count).numpy()
        return {"miou": float(class_iou(confusion)[confusion.any(1)].mean()), "confusion": confusion.tolist()}

    def calibrated(self) -> PointInfo:
        """With the temperature that has the least log loss on the held-out scans."""
        if not self.held_out:
            return self.info
        logits, labels = self._run_held_out()
        best = min(TEMPERATURES, key=lambda value: float(cross_entropy(logits / value, labels)))
        return self.info.model_copy(update={"temperature": best})

    def _run_held_out(self) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng(0)
        results = (self._run(self._example(self.scenes.load(row).scan, rng)) for row in self.held_out)
        logits, labels = map(torch.cat, zip(*results, strict=True))
        return logits[labels >= 0], labels[labels >= 0]

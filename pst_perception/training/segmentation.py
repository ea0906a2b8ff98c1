"""Training a model for segmentation."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from pst_perception.evaluation.segmentation import class_iou
from pst_perception.evaluation.tables import Figures
from pst_perception.stream.frames import Reading
from pst_perception.stream.specs import PointInfo
from pst_perception.training.points import PointObjective
from pst_perception.training.recipe import PointRecipe, ScanAugmentation
from pst_perception.training.scan_windows import ScanSampler, slope
from pst_perception.training.scans import STORED_NO_LABEL, stored_labels
from pst_perception.training.store import FrameStore
from pst_perception.training.trainer import Batch

COUNTED_SCANS = 200  # For the classes' shares
RAREST_SHARE = 0.002  # A rarer class weighs no more.
SECTOR_CHANCE = 0.7  # That scenes are mixed by a sector, and not by bands of beams
BAND_RADIANS = 0.06, 0.16
PASTE_CHANCE = 0.4  # For each of the two scenes that are pasted from


class SegmentationObjective(PointObjective):
    learns_classes = True

    def __init__(self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int]) -> None:
        super().__init__(recipe, info, store, held_out)
        pasted = [name in recipe.augmentation.paste for name in info.classes]
        self.pasted = torch.tensor([*pasted, False], device=store.device)  # The last is for no label.
        labels = store.take(torch.tensor(self.rows[:: len(self.rows) // COUNTED_SCANS + 1]))[..., -1].flatten().long()
        counts = (labels + 1).bincount(minlength=len(info.classes) + 1)[1:]
        self.weights = (counts / counts.sum()).clamp(min=RAREST_SHARE) ** -recipe.class_balance

    @staticmethod
    def truth(info: PointInfo, reading: Reading, order: np.ndarray, pose_before: np.ndarray | None) -> np.ndarray:
        """The label, or -1."""
        return stored_labels(reading, order, info.classes).clip(min=STORED_NO_LABEL)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The weighted cross-entropy, and what a soft IoU lacks."""
        logits = outputs.float().flatten(0, 1)
        labels = targets.flatten()
        known = labels >= 0
        weights = self.weights[labels] * known
        entropy = (cross_entropy(logits, labels.clamp(min=0), reduction="none") * weights).sum()
        truth = one_hot(labels + 1, logits.shape[1] + 1)[:, 1:]
        guess = logits.softmax(1) * known[:, None]
        both = (truth * guess).sum(0)
        return entropy / weights.sum().clamp(min=1) + 1 - ((both + 1) / ((truth + guess).sum(0) - both + 1)).mean()

    def validate(self) -> Figures:
        if not self.held_out:
            return {}
        logits, labels = self._run_held_out(ScanAugmentation())
        count = len(self.info.classes)
        cells = (labels * count + logits.argmax(2))[labels >= 0]
        confusion = cells.bincount(minlength=count**2).view(count, count).cpu().numpy()
        return {"miou": float(class_iou(confusion)[confusion.any(1)].mean()), "confusion": confusion.tolist()}

    def _draw(self, sampler: ScanSampler, limits: ScanAugmentation) -> Batch:
        """With labels (B, N). A window is made of up to four scenes: its own, one mixed in, and two to paste from."""
        batch = self.recipe.batch
        scenes = 4 if limits.paste else 2 if limits.mix else 1
        scene = torch.arange(scenes, device=sampler.device)[:, None, None]
        newest = sampler.pick((batch, scenes))
        rows = _fresh_starts(sampler, newest, limits.no_poses / 2)
        points, origins, labels, numbers = sampler.load(rows, newest)

        distort = sampler.distortion((batch, scenes), limits, spin=scene > 1)
        points = distort(points)
        origins = _forget_poses(sampler, distort(origins), limits.no_poses)
        from_second = _mixed_in(sampler, points, limits.mix)
        pasted = self.pasted[labels.long()] & (sampler.random((batch, scenes)) < PASTE_CHANCE)
        keep = torch.where(scene > 1, pasted, from_second == (scene == 1)) & sampler.visible(points, limits)

        joined = (part.movedim(1, 3).flatten(2, 3) for part in (keep, points, points + origins, numbers))
        about_sensor, points, numbers = sampler.choose(*joined)
        rest = sampler.store.points(numbers[..., 0], slice(3, None))
        points = sampler.add_noise(points, limits.noise)
        angle = sampler.random((batch,), 0, 2 * math.pi) * limits.mirror
        return sampler.inputs(points, about_sensor, rest, angle), rest[:, -1, :, -1].long()


def _fresh_starts(sampler: ScanSampler, newest: Tensor, chance: float) -> Tensor:
    """The rows of each window. Some have only their newest scan, as a stream has at its start."""
    known = torch.where(sampler.random((len(newest), 1)) < chance, 0, sampler.position[newest])
    return newest - sampler.ages.minimum(known)


def _forget_poses(sampler: ScanSampler, origins: Tensor, chance: float) -> Tensor:
    return origins * (sampler.random((len(origins), 1)) >= chance)[..., None]


def _mixed_in(sampler: ScanSampler, points: Tensor, chance: float) -> Tensor:
    """Where the second scene takes the first one's place: in a sector, or in every other band of beams."""
    shape = len(points), 1
    x, y, _ = points.unbind(-1)
    begin = sampler.random(shape, 0, 2 * math.pi)
    end = begin + sampler.random(shape, 1, math.pi)
    sector = (y * begin.cos() > x * begin.sin()) & (y * end.cos() < x * end.sin())
    band = (slope(points) / sampler.random(shape, *BAND_RADIANS)).int() & 1 == 0
    return torch.where(sampler.random(shape) < SECTOR_CHANCE, sector, band) & (sampler.random(shape) < chance)

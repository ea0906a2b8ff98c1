"""What the training of segmentation and of flow on voxels share: whole scans are stored, and scenes made of them."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.datasets import motion, nyu
from pst_perception.errors import PstError
from pst_perception.nn.points import PerPointNet
from pst_perception.stream.model import PointModel
from pst_perception.stream.reading import ReadingStep
from pst_perception.stream.specs import PointInfo
from pst_perception.training import scans
from pst_perception.training.recipe import PointRecipe
from pst_perception.training.run import VALIDATED, Run, Trained, TrainingData, start_weights
from pst_perception.training.store import FrameStore, Item, fingerprint
from pst_perception.training.trainer import Batch, Objective

VALIDATION_SCANS = 100  # At most
Example = tuple[Tensor, Tensor, Tensor]  # Points (L, N, 3), their features, and the newest's targets
log = logging.getLogger(__name__)


class Props(NamedTuple):
    """The folders, beside the scans, that scenes are made with."""

    motion: Path | None
    rooms: Path | None


class VoxelObjective(Objective):
    network: PerPointNet
    learns_classes: bool  # Or else flow

    def __init__(
        self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int], props: Props
    ) -> None:
        self.recipe = recipe
        self.info = info
        self.store = store
        self.data_key = fingerprint(store.key, *props)
        self.data_on_device = False
        self.network = info.build().to(store.device)
        start_weights(self.network, info.outputs, recipe)
        usable = {row for row, item in enumerate(store.items) if item["has_truth"]}
        self.rows = sorted(usable - set(held_out))
        self.held_out = sorted(usable & set(held_out))[:: len(held_out) // VALIDATION_SCANS + 1]
        if not self.rows:
            raise PstError("no scan with its truth is left to train on")
        self.windows = len(self.rows)
        self.clips = motion.read_clips(props.motion) if props.motion and recipe.augmentation.people else []

    @classmethod
    def train(cls, recipe: PointRecipe, data: TrainingData, run: Run) -> Trained:
        """The model after the last epoch, and a record of the run."""
        data, clips = data.without(motion.is_dataset)
        data, rooms = data.without(nyu.is_dataset)
        props = Props(clips, rooms)
        if recipe.augmentation.people and not clips:
            log.warning("--data names no recorded motion, so no people are cast into the scans.")
        info, store = scans.read_scans(recipe, data, run, cls.learns_classes, cls.items)
        held_out = scans.hold_out(store, recipe.validation_drives)
        objective, history = run.fit(lambda: cls(recipe, info, store, held_out, props), recipe, "fit")
        record = {"epochs": history, "validation": objective.validate()}
        calibrated = objective.calibrated()
        if held_out and recipe.refit_epochs:
            PointModel("validated", calibrated, objective.network).save(run.folder / VALIDATED)
            objective, record["refit_epochs"] = run.refit(
                objective, lambda: cls(recipe, info, store, [], props), recipe, recipe.refit_epochs
            )
        return Trained(PointModel("trained", calibrated, objective.network), record)

    def draw(self) -> Batch:
        rng = np.random.default_rng(int(torch.randint(1 << 62, ())))
        return self._batch([self.example(rng) for _ in range(self.recipe.batch)])

    def calibrated(self) -> PointInfo:
        return self.info

    def _batch(self, examples: Sequence[Example]) -> Batch:
        points, features, targets = (torch.stack(part).to(self.store.device) for part in zip(*examples, strict=True))
        return (points, features, points.new_zeros(*points.shape[:2], 3)), targets

    @torch.no_grad()
    def _run(self, example: Example) -> tuple[Tensor, Tensor]:
        """Its outputs and targets, on the CPU."""
        inputs, targets = self._batch([example])
        return self.network.eval()(*inputs)[0].cpu(), targets[0].cpu()

    @staticmethod
    @abstractmethod
    def items(steps: Iterable[ReadingStep], name: str, info: PointInfo) -> Iterator[Item]:
        """A drive's scans, each with a row for every point, and the fact `has_truth`."""

    @abstractmethod
    def example(self, rng: np.random.Generator) -> Example: ...

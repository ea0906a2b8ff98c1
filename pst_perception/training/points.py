"""What the training of segmentation and of flow share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pst_perception.errors import PstError
from pst_perception.nn.points import PerPointNet
from pst_perception.stream.frames import Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.specs import PointInfo
from pst_perception.training import scans
from pst_perception.training.recipe import PointRecipe, ScanAugmentation
from pst_perception.training.run import Run, Trained, TrainingData, start_weights
from pst_perception.training.scan_windows import ScanSampler
from pst_perception.training.store import FrameStore
from pst_perception.training.trainer import Batch, Objective

VALIDATION_WINDOWS = 400  # At most


class PointObjective(Objective):
    network: PerPointNet
    learns_classes: bool  # Or else flow

    def __init__(self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int]) -> None:
        self.recipe = recipe
        self.info = info
        self.store = store
        self.data_key = store.key
        self.data_on_device = store.on_device
        self.network = info.build().to(store.device)
        start_weights(self.network, info.outputs, recipe)
        usable = set(filter(self._has_truth, range(len(store.items))))
        self.rows = sorted(usable - set(held_out))
        self.held_out = sorted(usable & set(held_out))
        if not self.rows:
            raise PstError("no scan with its truth is left to train on")
        self.sampler = ScanSampler(store, self.rows, info)
        self.windows = len(self.rows)

    @classmethod
    def train(cls, recipe: PointRecipe, data: TrainingData, run: Run) -> Trained:
        """The model after the last epoch, and a record of the run."""
        info, store = cls.read_scans(recipe, data, run)
        held_out = scans.hold_out(store, recipe.validation_drives)
        objective, history = run.fit(lambda: cls(recipe, info, store, held_out), recipe, "fit")
        record = {"epochs": history, "validation": objective.validate()}
        if held_out and recipe.refit_epochs:
            objective, record["refit_epochs"] = run.refit(
                objective, lambda: cls(recipe, info, store, []), recipe, recipe.refit_epochs
            )
        return Trained(PointModel("trained", info, objective.network), record)

    @classmethod
    def read_scans(cls, recipe: PointRecipe, data: TrainingData, run: Run) -> tuple[PointInfo, FrameStore]:
        return scans.read_scans(recipe, data, run, cls.learns_classes, partial(scans.sampled_items, truth=cls.truth))

    def draw(self) -> Batch:
        return self._draw(self.sampler, self.recipe.augmentation)

    @torch.no_grad()
    def _run_held_out(self, limits: ScanAugmentation) -> tuple[Tensor, Tensor]:
        """The outputs and the targets at the sampled points of windows that are drawn from the held-out scans."""
        self.network.eval()
        sampler = ScanSampler(self.store, self.held_out, self.info)
        count = min(2 * len(self.held_out), VALIDATION_WINDOWS) // self.recipe.batch + 1
        batches = (self._draw(sampler, limits) for _ in range(count))
        outputs, targets = zip(*((self.network(*inputs), truth) for inputs, truth in batches), strict=True)
        return torch.cat(outputs), torch.cat(targets)

    def _has_truth(self, row: int) -> bool:
        return True

    @staticmethod
    @abstractmethod
    def truth(info: PointInfo, reading: Reading, order: np.ndarray, pose_before: np.ndarray | None) -> np.ndarray:
        """The last columns of the stored points `order`."""

    @abstractmethod
    def _draw(self, sampler: ScanSampler, limits: ScanAugmentation) -> Batch: ...

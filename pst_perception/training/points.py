"""Training a model for segmentation or flow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from pst_perception import datasets
from pst_perception.data.bags import Bag
from pst_perception.data.truth import bag_classes
from pst_perception.errors import PstError
from pst_perception.nn.points import PointNet
from pst_perception.stream.model import PointModel
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.specs import PointInfo
from pst_perception.training import scans
from pst_perception.training.recipe import PointRecipe, ScanAugmentation
from pst_perception.training.run import Run, start_weights
from pst_perception.training.scan_windows import Batch, ScanSampler
from pst_perception.training.store import FrameStore, fingerprint
from pst_perception.training.trainer import Task


class PointTask(Task):
    network: PointNet

    def __init__(self, recipe: PointRecipe, info: PointInfo, store: FrameStore, held_out: Sequence[int]) -> None:
        self.recipe, self.info, self.store = recipe, info, store
        self.data_key, self.data_on_device = store.key, store.on_device
        self.network = info.build().to(store.device)
        start_weights(self.network, info.outputs, recipe)
        usable = {row for row, item in enumerate(store.items) if info.task != "flow" or _has_flow(item, store)}
        if not (rows := sorted(usable - set(held_out))):
            raise PstError("no scan with its truth is left to train on")
        self.sampler, self.windows, self.held_out = (
            ScanSampler(store, rows, info),
            len(rows),
            sorted(usable - set(rows)),
        )
        self.pasted = torch.tensor(
            [name in recipe.augmentation.paste for name in (*info.classes, "")], device=store.device
        )
        if info.task == "segmentation":
            labels = store.take(torch.tensor(rows[:: len(rows) // 200 + 1]))[..., -1].flatten().long()
            counts = (labels + 1).bincount(minlength=len(info.classes) + 1)[1:]
            self.weights = (counts / counts.sum()).clamp(min=0.002) ** -recipe.class_balance

    def draw(self) -> Batch:
        return self._draw(self.sampler, self.recipe.augmentation)

    def _draw(self, sampler: ScanSampler, limits: ScanAugmentation) -> Batch:
        if self.info.task == "flow":
            return sampler.flow(self.recipe.batch, limits)
        return sampler.segmentation(self.recipe.batch, limits, self.pasted)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The end-point error; or the weighted cross-entropy, and what a soft IoU lacks."""
        outputs = outputs.float()
        if self.info.task == "flow":
            known = targets.isfinite().all(2)
            errors = ((outputs - targets.nan_to_num()).square().sum(2) + 1e-6).sqrt()
            return (errors * known).sum() / known.sum().clamp(min=1)
        outputs, targets = outputs.flatten(0, 1), targets.flatten()
        known = targets >= 0
        weights = self.weights[targets] * known
        entropy = (cross_entropy(outputs, targets.clamp(min=0), reduction="none") * weights).sum()
        truth, guess = one_hot(targets + 1, outputs.shape[1] + 1)[:, 1:], outputs.softmax(1) * known[:, None]
        both = (truth * guess).sum(0)
        return entropy / weights.sum().clamp(min=1) + 1 - ((both + 1) / ((truth + guess).sum(0) - both + 1)).mean()

    @torch.no_grad()
    def validate(self) -> dict[str, Any]:
        """On the sampled points of windows drawn from the held-out scans. Flow is judged without poses."""
        if not self.held_out:
            return {}
        self.network.eval()
        flow, count = self.info.task == "flow", len(self.info.classes)
        sampler, limits = ScanSampler(self.store, self.held_out, self.info), ScanAugmentation(no_poses=float(flow))
        batches = (
            self._draw(sampler, limits) for _ in range(min(2 * len(self.held_out), 400) // self.recipe.batch + 1)
        )
        outputs, targets = map(torch.cat, zip(*((self.network(*x), y) for x, y in batches), strict=True))
        if flow:
            errors = {"end_point_error": outputs - targets, "zero_flow_error": targets}
            return {name: float(error.norm(dim=2).nanmean()) for name, error in errors.items()}
        confusion = (targets * count + outputs.argmax(2))[targets >= 0].bincount(minlength=count**2).view(count, count)
        iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
        return {"miou": float(iou[confusion.sum(1) > 0].mean()), "confusion": confusion.tolist()}


def _has_flow(item: dict[str, Any], store: FrameStore) -> bool:
    return item["position"] > 0 and bool(store.frames[item["offset"], :256, -2].isfinite().any())


def read_scans(
    recipe: PointRecipe, data: Sequence[Path], topic: str | None, settings: PointSettings, run: Run
) -> tuple[PointInfo, FrameStore]:
    flow = recipe.model.task == "flow"
    sources: Sequence[Any]
    if datasets.has_drives(data[0]):
        classes, sources = datasets.find_drives(data[0], "train", recipe.classes, flow)
        files = [file for drive in sources for file in drive.files]
    else:
        sources = [(bag, bag.cloud_topic(topic)) for bag in map(Bag, data)]
        classes, files = recipe.classes or bag_classes(sources[0][0]), [bag.path for bag, _ in sources]
        if not recipe.classes and len({bag_classes(bag) for bag, _ in sources}) > 1:
            raise PstError("the bags name their classes differently. Set `classes` in the configuration.")
    if not flow and not classes:
        raise PstError("the data don't name their labels. List the names in the configuration, as `classes`.")
    info = PointInfo(**dict(recipe.model), classes=() if flow else classes)
    key = fingerprint(
        files,
        topic,
        settings,
        info.model_dump(include={"task", "classes", "fields", "shape_features", "points", "rate"}),
    )
    return info, FrameStore(run.cache, key, lambda: scans.prepare(sources, info, settings), run.device)


def hold_out(store: FrameStore, drives: Sequence[str] | None) -> list[int]:
    if drives is None:
        return list(range(len(store.items) - len(store.items) // 5, len(store.items)))
    if missing := set(drives) - (present := {item["drive"] for item in store.items}):
        raise PstError(f"validation_drives has '{missing.pop()}', but the data have: {', '.join(sorted(present))}")
    return [row for row, item in enumerate(store.items) if item["drive"] in drives]


def train(recipe: PointRecipe, info: PointInfo, store: FrameStore, run: Run) -> tuple[PointModel, dict[str, Any]]:
    """The model after the last epoch, and a record of the run."""
    held_out = hold_out(store, recipe.validation_drives)
    task, history = run.fit(lambda: PointTask(recipe, info, store, held_out), recipe, "fit")
    record: dict[str, Any] = {"epochs": history, "validation": task.validate()}
    if held_out and recipe.refit_epochs:
        task, record["refit_epochs"] = run.refit(
            task, lambda: PointTask(recipe, info, store, []), recipe, recipe.refit_epochs
        )
    return PointModel("trained", info, task.network), record

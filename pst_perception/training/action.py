"""Training an action model: fit, validate, calibrate."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pst_perception import datasets
from pst_perception.datasets import motion, nyu
from pst_perception.datasets.common import VIDEO_RATE
from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures
from pst_perception.io.bags import Bag
from pst_perception.io.labels import respell
from pst_perception.io.truth import bag_spans
from pst_perception.nn.action import ActionNet, PstActionNet
from pst_perception.stream.action import ActionStream
from pst_perception.stream.model import ActionModel, load_model, model_path
from pst_perception.stream.settings import ActionNodeSettings, ActionSettings
from pst_perception.stream.specs import BACKGROUND, ActionInfo
from pst_perception.training import takes as sources
from pst_perception.training.fine_tuning import NewOutputs, say_what_is_dropped, unlike_classes
from pst_perception.training.joints import WithJoints, joint_loss
from pst_perception.training.recipe import ActionRecipe, Augmentation
from pst_perception.training.room_takes import Scenery, film_in_rooms
from pst_perception.training.run import Run, Trained, TrainingData, start_weights
from pst_perception.training.store import FrameStore, Item, fingerprint
from pst_perception.training.takes import Take
from pst_perception.training.trainer import Batch, Objective
from pst_perception.training.windows import WindowSampler

log = logging.getLogger(__name__)


class ActionObjective(Objective):
    def __init__(self, recipe: ActionRecipe, info: ActionInfo, store: FrameStore, held_out: Sequence[Take]) -> None:
        self.recipe = recipe
        self.info = info
        self.store = store
        self.held_out = held_out
        self.data_key = store.key
        self.data_on_device = store.on_device
        self.scorer: ActionNet | NewOutputs = info.build().to(store.device)  # From windows to logits
        start_weights(self.scorer, info.outputs, recipe)
        if recipe.keep_classes:
            known = load_model(str(recipe.start_from)).info.learnt
            new = [row for row, name in enumerate(info.classes) if name not in known]
            self.scorer = NewOutputs(self.scorer, new)
        self.network = self.scorer
        apart = {take.offset for take in held_out}
        takes = [take for take in takes_of(store) if take.offset not in apart]
        self.sampler = WindowSampler(store, takes, info, recipe.simulated_share, recipe.balanced, recipe.everyday_share)
        self.windows = sum(max(take.length - info.window + 1, 1) for take in takes if take.subject is not None)

    def draw(self) -> Batch:
        windows, targets = self.sampler.draw(self.recipe.batch, self.recipe.augmentation)
        return (windows,), targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(outputs.float(), targets, label_smoothing=self.recipe.label_smoothing)

    def validate(self) -> Figures:
        return score_takes(self.scorer, self.info, self.store, self.held_out) if self.held_out else {}

    @torch.no_grad()
    def calibrate(self) -> float:
        """The temperature with the least log loss on windows of the held-out takes."""
        torch.manual_seed(0)
        sampler = WindowSampler(self.store, self.held_out, self.info, 0)
        batches = (sampler.draw(16, Augmentation()) for _ in range(min(2 * len(self.held_out), 200)))
        logits, targets = map(torch.cat, zip(*((self.scorer(x), y) for x, y in batches), strict=True))
        candidates = torch.logspace(-0.3, 0.6, 91).tolist()
        return round(min(candidates, key=lambda value: float(cross_entropy(logits / value, targets))), 3)


class JointKeepingObjective(ActionObjective):
    """Recordings have no joints, so the network is held to those that it read at the start."""

    def __init__(self, recipe: ActionRecipe, info: ActionInfo, store: FrameStore, held_out: Sequence[Take]) -> None:
        super().__init__(recipe, info, store, held_out)
        if not (recipe.start_from and isinstance(self.scorer, PstActionNet)):
            raise PstError("a network with `joints` learns them from recorded motion, or keeps those of start_from")
        self.network = WithJoints(self.scorer)
        self.teacher = deepcopy(self.network).eval().requires_grad_(False)

    def draw(self) -> Batch:
        (windows,), probabilities = super().draw()
        _, joints = self.teacher(windows)
        return (windows,), torch.cat([probabilities, joints.flatten(1)], 1)

    def loss(self, outputs: Any, targets: Tensor) -> Tensor:
        logits, joints = outputs
        probabilities, truth = targets.tensor_split([logits.shape[1]], 1)
        straying = joint_loss(joints, truth.reshape(joints.shape))
        return super().loss(logits, probabilities) + self.recipe.joint_weight * straying


def takes_of(store: FrameStore) -> list[Take]:
    return [Take(**item) for item in store.items]


@torch.no_grad()
def score_takes(network: nn.Module, info: ActionInfo, store: FrameStore, takes: Sequence[Take]) -> Figures:
    """Accuracy over takes, by their windows' mean scores, and over windows; and the takes' confusion matrix."""
    network.eval()
    confusion = torch.zeros((len(info.classes),) * 2, dtype=torch.long)
    windows = []
    for take in takes:
        times = torch.arange(max(take.length, info.window)).clamp(max=take.length - 1).unfold(0, info.window, 1)
        clips = (store.take(take.offset + part)[:, :, : info.points] for part in times.split(16))
        scores = info.probabilities(torch.cat([network(part) for part in clips]))[0].cpu()
        truth = info.classes.index(take.label)
        confusion[truth, scores.mean(0).argmax()] += 1
        windows.append(scores.argmax(1) == truth)
    return {
        "video_accuracy": int(confusion.trace()) / len(takes),
        "window_accuracy": float(torch.cat(windows).float().mean()),
        "confusion": confusion.tolist(),
    }


def split_scenery(
    recipe: ActionRecipe, data: Sequence[Path], settings: ActionSettings
) -> tuple[list[Path], Scenery | None]:
    """The recordings to learn from, and the rooms and the motion that `data` names beside them."""
    rooms, clips = (datasets.find_folder(data, kind.is_dataset) for kind in (nyu, motion))
    recordings = [path for path in data if path not in (rooms, clips)]
    wanted = recipe.room_takes or recipe.everyday_takes
    if not (rooms or clips):
        if wanted:
            log.warning("--data names no rooms and no recorded motion, so room_takes and everyday_takes are left out.")
        return recordings, None
    if not (rooms and clips and wanted and any(map(datasets.has_videos, recordings))):
        raise PstError(
            "rooms and recorded motion go together, with a data set of videos and room_takes or everyday_takes"
        )
    return recordings, Scenery(rooms, clips, model_path(settings.people_model))


def read_videos(
    recipe: ActionRecipe, data: Path, split: str, run: Run, scenery: Scenery | None = None
) -> tuple[ActionInfo, FrameStore]:
    if recipe.model.rate != VIDEO_RATE:
        raise PstError(f"model.rate is {recipe.model.rate}, but the data have {VIDEO_RATE} frames a second")
    classes, videos = datasets.find_videos(data, split, recipe.protocol)
    info = ActionInfo(**dict(recipe.model), classes=classes)
    extra = recipe.simulated_takes if split == "train" else 0
    if info.tracked and not videos[0].ordered:
        raise PstError(f"tracked tubes need points that keep their order, which {data} doesn't have")

    def prepare() -> Iterator[Item]:
        real = (sources.from_video(video, info) for video in run.progress.track(videos, description="Reading"))
        filmed = film_in_rooms(scenery, videos, recipe, run) if scenery else ()
        return chain(real, sources.simulated(info, extra, classes, others=True), filmed)

    in_rooms = scenery and (scenery, recipe.room_takes, recipe.everyday_takes, info.window)
    key = fingerprint(
        sorted({video.path for video in videos}), split, info.points, extra, extra and info.outputs, in_rooms
    )
    return info, FrameStore(run.cache, key, prepare, run.device)


def read_bags(
    recipe: ActionRecipe,
    bags: Sequence[Bag],
    labels: Sequence[Path],
    topic: str | None,
    settings: ActionSettings,
    run: Run,
) -> tuple[ActionInfo, FrameStore]:
    spans = bag_spans(bags, topic, labels)
    spans = [respell(own, [*BACKGROUND, *(span.label for span in chain(*spans))]) for own in spans]
    classes = tuple(sorted({span.label for span in chain(*spans)} - set(BACKGROUND)))
    if not classes:
        raise PstError("the labels name no action, only idle or unknown")
    start = load_model(recipe.start_from, task="action") if recipe.start_from else None
    info = _with_kept_classes(recipe, classes, start)
    if start:
        say_what_is_dropped(start, info.classes)

    def prepare() -> Iterator[Item]:
        model = ActionModel("untrained", info, info.build().eval())
        takes: list[Item] = []
        for bag, own in zip(bags, spans, strict=True):
            if own := [span for span in own if span.label in info.outputs]:
                takes += sources.from_bag(bag, bag.sensor_topic(topic), own, ActionStream(model, settings))
        unlike = unlike_classes(start, takes) if start else []
        return chain(takes, sources.simulated(info, recipe.simulated_takes, unlike, others=False))

    facts = [[(span.start, span.end, span.label, span.where) for span in own] for own in spans]
    key = fingerprint(
        [bag.path for bag in bags],
        model_path(settings.people_model),
        recipe.start_from and model_path(recipe.start_from),
        facts,
        topic,
        settings,
        info,
        recipe.simulated_takes,
    )
    return info, FrameStore(run.cache, key, prepare, run.device)


def _with_kept_classes(recipe: ActionRecipe, labelled: tuple[str, ...], start: ActionModel | None) -> ActionInfo:
    if not recipe.keep_classes:
        return ActionInfo(**dict(recipe.model), classes=labelled)
    if not start or set(labelled) <= set(start.info.learnt):
        raise PstError("keep_classes needs start_from, and a label that is new to that model")
    kept = start.info
    classes = tuple(dict.fromkeys(kept.learnt + labelled))
    others = tuple(name for name in kept.others if name not in labelled)
    steady = tuple(name for name in kept.steady if name in classes)
    return ActionInfo(**dict(recipe.model), classes=classes, others=others, steady=steady, temperature=kept.temperature)


def hold_out_subjects(store: FrameStore, subjects: Sequence[int]) -> list[Take]:
    present = sorted({take.subject for take in takes_of(store) if take.subject is not None})
    if subjects and not set(subjects) < set(present):
        raise PstError(f"validation_subjects must name some, but not all, of the training subjects {present}")
    return [take for take in takes_of(store) if take.subject in subjects]


def hold_out_takes(store: FrameStore, classes: Sequence[str]) -> list[Take]:
    """Of each class, the third take and every fifth after it."""
    counts = Counter[str]()
    held_out = []
    for take in takes_of(store):
        if take.subject is not None and take.label in classes:
            counts[take.label] += 1
            if counts[take.label] % 5 == 3:
                held_out.append(take)
    if rare := [name for name in counts if counts[name] < 3]:
        raise PstError(f"each class needs 3 takes, and 12 are advised. Too few, or misspelt: {', '.join(rare)}")
    return held_out


def train(recipe: ActionRecipe, data: TrainingData, run: Run) -> Trained:
    settings = ActionNodeSettings.parse(dict(data.settings))
    recordings, scenery = split_scenery(recipe, data.paths, settings)
    if folder := replace(data, paths=recordings).data_set():
        if recipe.keep_classes:
            raise PstError("keep_classes is for training on bags")
        info, store = read_videos(recipe, folder, "train", run, scenery)
        held_out = hold_out_subjects(store, recipe.validation_subjects)
    else:
        info, store = read_bags(
            recipe, [Bag(path, run.progress) for path in recordings], data.labels, data.topic, settings, run
        )
        held_out = hold_out_takes(store, info.classes)
    return fit(recipe, info, store, held_out, run)


def fit(recipe: ActionRecipe, info: ActionInfo, store: FrameStore, held_out: Sequence[Take], run: Run) -> Trained:
    """The model after the last epoch, and a record of the run."""
    keeps_joints = getattr(info.network, "joints", False) and not recipe.keep_classes
    kind = JointKeepingObjective if keeps_joints else ActionObjective
    objective, history = run.fit(lambda: kind(recipe, info, store, held_out), recipe, "fit")
    record: Figures = {"epochs": history, "validation": objective.validate()}
    if held_out:
        if not recipe.keep_classes:
            info = info.model_copy(update={"temperature": objective.calibrate()})
        if recipe.refit_epochs:
            objective, record["refit_epochs"] = run.refit(
                objective, lambda: kind(recipe, info, store, []), recipe, recipe.refit_epochs
            )
    network = objective.scorer.merged() if isinstance(objective.scorer, NewOutputs) else objective.scorer
    return Trained(ActionModel("trained", info, network), record | {"temperature": info.temperature})

"""Training the person detector, on simulated people in real rooms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pst_perception import datasets
from pst_perception.datasets import motion, msr, nyu
from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures
from pst_perception.nn import people as outputs
from pst_perception.nn.people import TYPICAL_SPREAD_M, UP_STRIDE, PeopleNet
from pst_perception.people.detector import Detector
from pst_perception.sim.crowds import Crowds
from pst_perception.sim.cut_outs import standing
from pst_perception.sim.postures import Postures
from pst_perception.sim.stage import RESIDENT, Stages
from pst_perception.stream.model import PeopleModel, load_model
from pst_perception.training import people_examples as examples
from pst_perception.training.recipe import PeopleRecipe
from pst_perception.training.run import Run, Trained
from pst_perception.training.store import fingerprint
from pst_perception.training.trainer import Batch, Objective

MASK_LOSS, OFFSET_LOSS, UP_LOSS = 6.0, 0.25, 1.0  # Their weights
REAL_PERSON_EVERY = 5  # Frames of a video
VALIDATION_CONFIDENCE, VALIDATION_POINTS = 0.6, 150  # From which a detection, and a person, counts


class PeopleObjective(Objective):
    network: PeopleNet

    def __init__(self, recipe: PeopleRecipe, crowds: Crowds, held_out: Crowds, key: str, device: torch.device) -> None:
        self.recipe = recipe
        self.crowds = crowds
        self.held_out = held_out
        self.device = device
        self.data_key = key
        self.data_on_device = False
        self.windows = recipe.epoch_steps * recipe.batch
        self.network = recipe.model.build().to(device)
        if recipe.start_from:
            self.network.load_state_dict(load_model(recipe.start_from, task="people").network.state_dict())
        count = max(round(self.windows / recipe.scene_uses), 1)
        self.examples = torch.empty(count, examples.CHANNELS, *examples.CROP, dtype=torch.float16)
        self.steps = torch.empty(count)
        self.batches: list[Tensor] = []

    def draw(self) -> Batch:
        if not self.batches:
            self._simulate_epoch()
        picks = self.batches.pop()
        batch = self.examples[picks].to(self.device).float()
        mirrored = batch[: len(batch) // 2]
        mirrored[:, : examples.UP.start] = mirrored[:, : examples.UP.start].flip(3)
        mirrored[:, examples.UP] = mirrored[:, examples.UP].flip(3).roll(1, 3)  # Back onto the cells' middles
        mirrored[:, examples.LEFTWARD] *= -1
        return (batch[:, examples.RANGE], self.steps[picks].to(self.device)), batch

    def _simulate_epoch(self) -> None:
        rng = np.random.default_rng(int(torch.randint(1 << 62, ())))
        for i in range(len(self.steps)):
            example, step = examples.example(examples.draw_scene(self.crowds, rng), self.recipe.model.network, rng)
            self.examples[i] = torch.from_numpy(example)
            self.steps[i] = step
        self.batches = list((torch.randperm(self.windows) % len(self.steps)).split(self.recipe.batch))

    def loss(self, predicted: tuple[Tensor, Tensor], targets: Tensor) -> Tensor:
        people, up = predicted
        mask_loss = binary_cross_entropy_with_logits(
            people[:, outputs.PERSON].float(), targets[:, examples.IS_PERSON], targets[:, examples.WEIGHT]
        )

        # The offsets' errors are taken to follow a Laplace distribution, whose spread is predicted too.
        image, row, column = targets[:, examples.OFFSET_WEIGHT].nonzero(as_tuple=True)
        said = people[image, :, row, column].float()
        truth = targets[image, :, row, column]
        error = (said[:, outputs.OFFSET] - truth[:, examples.OFFSET]).abs().mean(1) / TYPICAL_SPREAD_M
        spread = said[:, outputs.SPREAD].clamp(min=-1.5)
        weights = truth[:, examples.OFFSET_WEIGHT]
        offset_loss = ((error * (-spread).exp() + spread) * weights).sum() / weights.sum().clamp(min=1)

        true_up = targets[:, examples.UP, UP_STRIDE // 2 :: UP_STRIDE, UP_STRIDE // 2 :: UP_STRIDE]
        up_loss = ((up.float() - true_up).square().sum(1) * true_up.any(1)).mean()
        return MASK_LOSS * mask_loss + OFFSET_LOSS * offset_loss + UP_LOSS * up_loss

    def validate(self) -> Figures:
        """On simulated scenes of held-out rooms and motion. A mask finds the person whom it overlaps by half."""
        detector = Detector(self.network, self.recipe.model.network)
        rng = np.random.default_rng(0)
        overlaps = []
        false = 0
        for _ in range(self.recipe.validation_scenes):
            scene = examples.draw_scene(self.held_out, rng)
            sizes = np.bincount(scene.instances, minlength=RESIDENT + 1)
            best = np.zeros(len(sizes))
            for person in detector.detect(torch.from_numpy(scene.points).to(self.device), np.eye(3)).people:
                if person.confidence >= VALIDATION_CONFIDENCE:
                    shared = np.bincount(scene.instances[person.members.numpy(force=True)], minlength=len(sizes))
                    best = np.maximum(best, shared / (sizes + len(person.members) - shared))
                    false += bool(shared.argmax() == 0)
            overlaps += list(best[1:RESIDENT][sizes[1:RESIDENT] >= VALIDATION_POINTS])
        return {
            "people_found": float(np.mean(np.greater(overlaps, 0.5))),
            "mask_iou": float(np.mean(overlaps)),
            "false_people_a_frame": false / self.recipe.validation_scenes,
        }


def train(recipe: PeopleRecipe, data: Sequence[Path], run: Run) -> Trained:
    """`data` are the folders of the rooms and the motion, and of MSR-Action3D if its people are to be pasted too."""
    rooms, clips, videos = (datasets.find_folder(data, kind.is_dataset) for kind in (nyu, motion, msr))
    if not rooms or not clips:
        raise PstError(f"--data must name a folder with {nyu.FILE_NAME} and one of recorded motion")
    crowds, held_out = _crowds(rooms, clips, videos, recipe.validation_share)
    crowds = replace(crowds, **recipe.model_dump(include={"decoys", "bending", "lying", "falling", "signalling"}))
    key = fingerprint(rooms, clips, videos)
    objective, history = run.fit(lambda: PeopleObjective(recipe, crowds, held_out, key, run.device), recipe, "fit")
    model = PeopleModel("trained", recipe.model, objective.network)
    return Trained(model, {"epochs": history, "validation": objective.validate()})


def _crowds(rooms: Path, clips: Path, videos: Path | None, share: float) -> tuple[Crowds, Crowds]:
    """For training and for validation."""
    views = nyu.read_views(rooms)
    if len(views) < 2:
        raise PstError(f"{rooms} must hold two views or more: the last validate")
    last = max(round(share * len(views)), 1)
    kept = list[motion.Clip]()
    held_out = list[motion.Clip]()
    for _, group in groupby(motion.read_clips(clips), lambda clip: clip.source):
        own = list(group)
        split = len(own) - max(round(share * len(own)), 1)
        kept += own[: split or 1]
        held_out += own[split:]
    real_people = [
        frame.astype(np.float32)
        for video in (msr.find_videos(videos, "train") if videos else ())
        for frame in standing(video.frames()[::REAL_PERSON_EVERY], mirror=False)
    ]
    return Crowds(Stages(views[:-last]), Postures(kept), real_people), Crowds(
        Stages(views[-last:]), Postures(held_out), []
    )

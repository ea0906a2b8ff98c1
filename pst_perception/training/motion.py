"""Training an action model on recorded motion. It learns every activity there, and names only some."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from pst_perception import datasets
from pst_perception.datasets import motion, msr, nyu
from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures
from pst_perception.nn.action import PstActionNet
from pst_perception.people.skeleton import JOINTS
from pst_perception.sim.performances import activities
from pst_perception.sim.stage import Stages
from pst_perception.stream.action import open_detector
from pst_perception.stream.model import ActionModel, model_path
from pst_perception.stream.specs import BACKGROUND, ActionInfo
from pst_perception.training.joints import WithJoints, joint_loss
from pst_perception.training.motion_scores import score_events
from pst_perception.training.motion_takes import Repertoire, takes_alone, takes_in_rooms
from pst_perception.training.motion_windows import MotionSampler
from pst_perception.training.recipe import MotionRecipe
from pst_perception.training.room_takes import Scenery, Studio
from pst_perception.training.run import Run, Trained, TrainingData, start_weights
from pst_perception.training.store import FrameStore, Item, fingerprint
from pst_perception.training.trainer import Batch, Objective

ROOM_SHARE = 0.25  # Of the refit's windows
REFIT_SHARE = 1 / 8  # Of the learning rate. With more, the embedding parts taught gestures less well.
COSINE_SCALE = 16.0
DIRECTION_WINDOWS = 20  # For each label, to find the directions that `start_from` doesn't store
VALIDATE_EVERY = 6  # Of the held-out takes without a room, while training goes on


class WithDirections(WithJoints):
    """Also each label's cosine with the centred embedding, which is how taught gestures are compared."""

    def __init__(self, inner: PstActionNet, labels: int) -> None:
        super().__init__(inner)
        self.direction_head = nn.Linear(inner.head.in_features, labels, bias=False)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        embeddings, joints = self.read(windows)
        centred = embeddings - embeddings.mean(0)
        cosines = linear(normalize(centred), normalize(self.direction_head.weight))
        return self.logits(embeddings), joints, cosines


class MotionObjective(Objective):
    network: WithDirections

    def __init__(self, recipe: MotionRecipe, info: ActionInfo, alone: FrameStore, rooms: FrameStore | None) -> None:
        self.recipe = recipe
        self.info = info
        self.alone = alone
        self.rooms = rooms
        stores = [alone, rooms] if rooms and recipe.room_takes else [alone]
        self.data_key = "".join(store.key for store in stores)
        self.data_on_device = all(store.on_device for store in stores)
        inner = info.build()
        if not (isinstance(inner, PstActionNet) and inner.config.joints and info.background):
            raise PstError("training on motion needs a PSTNet with `joints` and `background`")
        labels = (*info.outputs, *sorted({take["label"] for take in alone.items if take["kind"] == "invented"}))
        self.network = WithDirections(inner, len(labels)).to(alone.device)
        self.has_direction = torch.tensor([name not in BACKGROUND for name in labels], device=alone.device)
        self.samplers = [MotionSampler(store, info, labels) for store in stores]
        in_rooms = max(round(ROOM_SHARE * recipe.batch), 1)
        self.batches = [recipe.batch - in_rooms, in_rooms] if len(stores) > 1 else [recipe.batch]
        self.windows = sum(take["length"] for take in alone.items if not take["held_out"])

    def started(self) -> "MotionObjective":
        """With the weights of `start_from`, if there is one. A label's direction is then its mean embedding's."""
        if self.recipe.start_from:
            start_weights(self.network.inner, self.info.outputs, self.recipe)
            self._find_directions()
        return self

    @torch.no_grad()
    def _find_directions(self) -> None:
        directions = self.network.eval().direction_head.weight
        for _ in range(DIRECTION_WINDOWS * len(directions) // self.recipe.batch):
            (windows,), targets = self.draw()
            embeddings = self.network.inner.embed(windows)
            directions += targets[:, : len(directions)].T @ (embeddings - embeddings.mean(0))
        directions.copy_(normalize(directions))

    def draw(self) -> Batch:
        parts = [
            one.draw(batch, self.recipe.augmentation) for one, batch in zip(self.samplers, self.batches, strict=True)
        ]
        windows, probabilities, joints = map(torch.cat, zip(*parts, strict=True))
        return (windows,), torch.cat([probabilities, joints.flatten(1)], 1)

    def loss(self, outputs: tuple[Tensor, Tensor, Tensor], targets: Tensor) -> Tensor:
        logits, joints, cosines = outputs
        probabilities, truth = targets.tensor_split([cosines.shape[1]], 1)
        truth = truth.unflatten(1, (-1, len(JOINTS), 3))
        margin = (truth.shape[1] - joints.shape[1]) // 2  # A tube describes its middle frame.
        truth = truth[:, margin : margin + joints.shape[1]]
        named = probabilities[:, : logits.shape[1]]
        entropy = cross_entropy(logits.float(), named, label_smoothing=self.recipe.label_smoothing)
        direction_entropy = cross_entropy(COSINE_SCALE * cosines.float(), probabilities * self.has_direction)
        return entropy + direction_entropy / 2 + self.recipe.joint_weight * joint_loss(joints, truth)

    @property
    def model(self) -> ActionModel:
        return ActionModel("trained", self.info, self.network.inner.eval())

    def validate(self) -> Figures:
        """On held-out people: in real rooms, if there are takes of that."""
        if self.rooms:
            return score_events(self.model, self.rooms, _held_out(self.rooms))
        return score_events(self.model, self.alone, _held_out(self.alone)[::VALIDATE_EVERY])


def train(recipe: MotionRecipe, data: TrainingData, run: Run) -> Trained:
    """The data are the folders of the rooms and the motion, and perhaps of MSR-Action3D."""
    rooms, clips, videos = (datasets.find_folder(data.paths, kind.is_dataset) for kind in (nyu, motion, msr))
    if not rooms or not clips:
        raise PstError(f"--data must name a folder with {nyu.FILE_NAME} and one of recorded motion")
    scenery = Scenery(rooms, clips, model_path(dict(data.settings)["people_model"]))
    repertoire = cache(lambda: Repertoire(motion.read_clips(clips), recipe))  # Only takes that aren't cached need it.
    alone = _film_alone(recipe, repertoire, clips, videos, run)
    info = _info(recipe, alone)
    objective, history = run.fit(lambda: MotionObjective(recipe, info, alone, None).started(), recipe, "fit")
    record: Figures = {"epochs": history}
    if recipe.refit_epochs:
        in_rooms = _film_in_rooms(recipe, repertoire, scenery, run) if recipe.films_in_rooms else None
        objective, record["refit_epochs"] = run.refit(
            objective,
            lambda: MotionObjective(recipe, info, alone, in_rooms),
            recipe,
            recipe.refit_epochs,
            rate_share=REFIT_SHARE,
        )
    validation = objective.validate() if objective.rooms else {}
    figures = score_events(objective.model, alone, _held_out(alone))
    validation |= {f"alone_{name}": value for name, value in figures.items()}
    return Trained(objective.model, record | {"validation": validation})


def _held_out(store: FrameStore) -> list[Figures]:
    return [take for take in store.items if take["held_out"]]


def _info(recipe: MotionRecipe, store: FrameStore) -> ActionInfo:
    labels = {take["label"] for take in store.items if not take["held_out"] and take["kind"] != "invented"}
    if missing := [name for name in recipe.classes if name not in labels]:
        raise PstError(f"the motion has no take of: {', '.join(missing)}")
    others = tuple(sorted(labels - {*recipe.classes, *BACKGROUND}))
    steady = tuple(name for name in recipe.classes if name in activities()["steady"])
    return ActionInfo(**dict(recipe.model), classes=recipe.classes, others=others, steady=steady)


def _film_alone(
    recipe: MotionRecipe, repertoire: Callable[[], Repertoire], clips: Path, videos: Path | None, run: Run
) -> FrameStore:
    def takes() -> Iterator[Item]:
        real = msr.find_videos(videos, "train") if videos else []
        filmed = takes_alone(repertoire(), real, recipe)
        return filter(None, run.progress.track(filmed, description="Takes"))

    counts = recipe.takes_a_class, recipe.made_up_takes, recipe.invented_gestures
    key = fingerprint(clips, videos, recipe.classes, counts, recipe.model.points, recipe.model.rate)
    return FrameStore(run.cache, key, takes, run.device)


def _film_in_rooms(
    recipe: MotionRecipe, repertoire: Callable[[], Repertoire], scenery: Scenery, run: Run
) -> FrameStore:
    def takes() -> Iterator[Item]:
        detector = open_detector(str(scenery.detector), run.device)
        studio = Studio(Stages(nyu.read_views(scenery.rooms)), detector, recipe.model)
        filmed = takes_in_rooms(repertoire(), studio, recipe)
        return filter(None, run.progress.track(filmed, description="Takes in rooms"))

    counts = recipe.made_up_takes, recipe.room_takes, recipe.validation_room_takes
    key = fingerprint(scenery, recipe.classes, counts, recipe.model.points, recipe.model.rate)
    return FrameStore(run.cache, key, takes, run.device)

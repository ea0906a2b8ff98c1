"""Training an action model on recorded motion. It learns every activity there, and names only some."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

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
from pst_perception.training.motion_takes import Repertoire, prepare
from pst_perception.training.motion_windows import MotionSampler
from pst_perception.training.recipe import MotionRecipe
from pst_perception.training.room_takes import Studio
from pst_perception.training.run import Run, Trained, TrainingData
from pst_perception.training.store import FrameStore, Item, fingerprint
from pst_perception.training.trainer import Batch, Objective


class MotionObjective(Objective):
    network: WithJoints

    def __init__(self, recipe: MotionRecipe, info: ActionInfo, store: FrameStore) -> None:
        self.recipe = recipe
        self.info = info
        self.store = store
        self.data_key = store.key
        self.data_on_device = store.on_device
        inner = info.build()
        if not (isinstance(inner, PstActionNet) and inner.config.joints and info.background):
            raise PstError("training on motion needs a PSTNet with `joints` and `background`")
        self.network = WithJoints(inner).to(store.device)
        takes = [take for take in store.items if not take["held_out"]]
        self.sampler = MotionSampler(store, takes, info)
        self.windows = sum(take["length"] for take in takes)

    def draw(self) -> Batch:
        windows, probabilities, joints = self.sampler.draw(self.recipe.batch, self.recipe.augmentation)
        return (windows,), torch.cat([probabilities, joints.flatten(1)], 1)

    def loss(self, outputs: tuple[Tensor, Tensor], targets: Tensor) -> Tensor:
        logits, joints = outputs
        probabilities = targets[:, : logits.shape[1]]
        truth = targets[:, logits.shape[1] :].unflatten(1, (-1, len(JOINTS), 3))
        margin = (truth.shape[1] - joints.shape[1]) // 2  # A tube describes its middle frame.
        truth = truth[:, margin : margin + joints.shape[1]]
        entropy = cross_entropy(logits.float(), probabilities, label_smoothing=self.recipe.label_smoothing)
        return entropy + self.recipe.joint_weight * joint_loss(joints, truth)

    @property
    def model(self) -> ActionModel:
        return ActionModel("trained", self.info, self.network.inner.eval())

    def validate(self) -> Figures:
        """On held-out people in real rooms."""
        return score_events(self.model, self.store, self.held_out("room"))

    def held_out(self, *kinds: str) -> list[Figures]:
        return [take for take in self.store.items if take["held_out"] and take["kind"] in kinds]


def train(recipe: MotionRecipe, data: TrainingData, run: Run) -> Trained:
    """The data are the folders of the rooms and the motion, and perhaps of MSR-Action3D."""
    store = read_takes(recipe, data, run)
    labels = {take["label"] for take in store.items if not take["held_out"]}
    if missing := [name for name in recipe.classes if name not in labels]:
        raise PstError(f"the motion has no take of: {', '.join(missing)}")
    others = tuple(sorted(labels - {*recipe.classes, *BACKGROUND}))
    steady = tuple(name for name in recipe.classes if name in activities()["steady"])
    info = ActionInfo(**dict(recipe.model), classes=recipe.classes, others=others, steady=steady)
    objective, history = run.fit(lambda: MotionObjective(recipe, info, store), recipe, "fit")
    alone = score_events(objective.model, store, objective.held_out("alone"))
    validation = objective.validate() | {f"alone_{name}": value for name, value in alone.items()}
    return Trained(objective.model, {"epochs": history, "validation": validation})


def read_takes(recipe: MotionRecipe, data: TrainingData, run: Run) -> FrameStore:
    rooms, clips, videos = (datasets.find_folder(data.paths, kind.is_dataset) for kind in (nyu, motion, msr))
    if not rooms or not clips:
        raise PstError(f"--data must name a folder with {nyu.FILE_NAME} and one of recorded motion")
    detector = model_path(dict(data.settings)["people_model"])

    def takes() -> Iterator[Item]:
        rng = np.random.default_rng(0)
        repertoire = Repertoire(motion.read_clips(clips), recipe, rng)
        studio = Studio(Stages(nyu.read_views(rooms)), open_detector(str(detector), run.device), recipe.model)
        real = msr.find_videos(videos, "train") if videos else []
        return filter(None, run.progress.track(prepare(repertoire, real, studio, recipe, rng), description="Takes"))

    counts = recipe.takes_a_class, recipe.made_up_takes, recipe.room_takes, recipe.validation_room_takes
    key = fingerprint(rooms, clips, videos, detector, recipe.classes, counts, recipe.model.points, recipe.model.rate)
    return FrameStore(run.cache, key, takes, run.device)

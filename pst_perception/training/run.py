"""A training run: its epochs, logs and checkpoints, in one process or in those of torchrun."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from rich.progress import Progress
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import distributed

from pst_perception import datasets
from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures
from pst_perception.files import replacing
from pst_perception.ops.device import Device, choose_device
from pst_perception.stream.model import AnyModel, load_model
from pst_perception.stream.settings import InputSettings
from pst_perception.training.recipe import Recipe
from pst_perception.training.store import fingerprint
from pst_perception.training.trainer import Objective, Trainer

CHECKPOINT_VERSION = "2"
CACHE = ".pst-cache"  # In a run's folder, unless another is given
VALIDATED = "validated.safetensors"  # A model on voxels, before it is trained on the validation data too
log = logging.getLogger(__name__)
History = list[Figures]
T = TypeVar("T", bound=Objective)


class Trained(NamedTuple):
    model: AnyModel
    record: Figures  # As in training.json


@dataclass(frozen=True)
class TrainingData:
    paths: Sequence[Path]
    labels: Sequence[Path]
    topic: str | None
    settings: InputSettings  # With which bags are read

    def data_set(self) -> Path | None:
        """None if the paths are bags."""
        if not any(datasets.has_videos(path) or datasets.has_drives(path) for path in self.paths):
            return None
        if len(self.paths) > 1:
            raise PstError("--data takes one data set, or several bags")
        self.refuse_labels()
        return self.paths[0]

    def without(self, is_dataset: Callable[[Path], bool]) -> tuple["TrainingData", Path | None]:
        """The data less a set of that kind, and its folder."""
        folder = datasets.find_folder(self.paths, is_dataset)
        return replace(self, paths=[path for path in self.paths if path != folder]), folder

    def refuse_labels(self) -> None:
        if self.labels:
            raise PstError("--labels is for actions in bags: data sets and scans bring their own truth")


@contextmanager
def ranks(wanted: Device) -> Iterator[torch.device]:
    """Join the other processes if torchrun started this one, and yield its device. Each touches only its own GPU."""
    if "LOCAL_RANK" in os.environ and wanted != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = choose_device(wanted)
    if "RANK" not in os.environ:
        yield device
        return
    # One process may take hours to prepare a large data set while the others wait.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def start_weights(network: torch.nn.Module, outputs: tuple[str, ...], recipe: Recipe) -> None:
    """Take the weights of `start_from`. Of its last layer, only the rows of the outputs that keep their names."""
    if not recipe.start_from:
        return
    start = load_model(recipe.start_from)
    weights = {key: value for key, value in start.network.state_dict().items() if not key.startswith("memory.")}
    own = network.state_dict()
    for key in ("head.weight", "head.bias"):
        rows = dict(zip(start.info.outputs, weights[key], strict=True))
        weights[key] = torch.stack([rows.get(name, row.cpu()) for name, row in zip(outputs, own[key], strict=True)])
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise PstError(f"the weights of '{recipe.start_from}' don't fit the configuration's network") from None


@dataclass
class Run:
    folder: Path
    cache: Path
    device: torch.device
    seed: int
    progress: Progress

    @property
    def rank(self) -> int:
        return distributed.get_rank() if distributed.is_initialized() else 0

    def refit(
        self,
        fitted: Objective,
        make_objective: Callable[[], T],
        recipe: Recipe,
        epochs: int,
        stage: str = "refit",
        rate_share: float = 0.5,
    ) -> tuple[T, History]:
        """Train on from a fitted task's weights, through the whole schedule again at a share of the rate."""

        def continued() -> T:
            objective = make_objective()
            objective.network.load_state_dict(fitted.network.state_dict())
            return objective

        warm_up = recipe.warm_up_epochs * epochs / recipe.epochs
        changes = {"epochs": epochs, "warm_up_epochs": warm_up, "learning_rate": recipe.learning_rate * rate_share}
        return self.fit(continued, recipe.model_copy(update=changes), stage)

    def fit(self, make_objective: Callable[[], T], recipe: Recipe, stage: str) -> tuple[T, History]:
        """Train, from the stage's checkpoint if there is one. Each epoch has a seed, so a break changes nothing."""
        from torch.utils.tensorboard import SummaryWriter  # Slow to import

        torch.manual_seed(self.seed)
        objective = make_objective()
        trainer = Trainer(objective, recipe)
        checkpoint = self.folder / f"checkpoint-{stage}.safetensors"
        identity = fingerprint(recipe, self.seed, objective.data_key, trainer.ranks)
        found = [_read(checkpoint, identity) if checkpoint.exists() and not self.rank else ([], {})]
        if trainer.ranks > 1:
            distributed.broadcast_object_list(found)
        history, state = found[0]
        if history:
            try:
                trainer.restore(state, len(history))
            except (KeyError, RuntimeError):
                raise PstError(f"{checkpoint} doesn't fit the network. Pass --force to start again.") from None
        bar = self.progress.add_task(stage, total=recipe.epochs * trainer.epoch_steps, completed=trainer.steps)
        with (
            nullcontext()
            if self.rank
            else SummaryWriter(self.folder / "logs" / stage, purge_step=len(history) + 1) as board
        ):
            for epoch in range(len(history) + 1, recipe.epochs + 1):
                seeds = np.random.SeedSequence([self.seed, self.rank, epoch, len(stage)])
                torch.manual_seed(int(seeds.generate_state(1)[0]))
                for _ in range(trainer.epoch_steps):
                    trainer.step()
                    self.progress.advance(bar)
                figures = {"epoch": epoch, "loss": trainer.epoch_loss()}
                if not figures["loss"] < torch.inf:
                    raise PstError(f"training diverged in epoch {epoch}. Lower learning_rate.")
                if board and (recipe.epochs - epoch) % max(recipe.epochs // 5, 1) == 0:
                    figures |= {f"validation_{k}": v for k, v in objective.validate().items() if isinstance(v, float)}
                history.append(figures)
                if board:
                    _write(checkpoint, identity, history, trainer)
                    for name, value in list(figures.items())[1:]:
                        board.add_scalar(name, value, epoch)
                    line = "  ".join(f"{name} {value:.4g}" for name, value in figures.items())
                    self.progress.console.print(f"{stage}  {line}", soft_wrap=True)
        objective.network.eval()
        return objective, history


def _write(path: Path, identity: str, history: History, trainer: Trainer) -> None:
    metadata = {"checkpoint_version": CHECKPOINT_VERSION, "run": identity, "history": json.dumps(history)}
    with replacing(path) as scratch:
        scratch.write_bytes(save(trainer.state(), metadata))


def _read(path: Path, identity: str) -> tuple[History, dict[str, torch.Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("checkpoint_version") == "1":  # Its `run` was made from settings that have since changed.
                log.warning("%s is from release 0.1.0: only its network is checked against the configuration.", path)
            elif (metadata.get("checkpoint_version"), metadata.get("run")) != (CHECKPOINT_VERSION, identity):
                raise PstError(
                    f"{path} is from a run with another configuration, seed, data or number of processes. "
                    "Data files must have kept their times. Resume with the same, or pass --force to start again."
                )
            return json.loads(metadata["history"]), {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise PstError(f"{path} is damaged ({error}). Pass --force to start again.") from None

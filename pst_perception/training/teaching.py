"""Adding gestures to an action model from a few takes. No weight changes: their windows' embeddings are stored."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.rotations import about_z
from pst_perception.clouds.sampling import OPTICAL_TO_BODY, sample_points
from pst_perception.datasets import msr
from pst_perception.errors import PstError
from pst_perception.nn.memory import NO_GESTURE, Memory
from pst_perception.sim.clips import simulate_clips
from pst_perception.stream.classifier import Classifier
from pst_perception.stream.model import ActionModel
from pst_perception.stream.specs import BACKGROUND, MAX_EXEMPLARS, UNKNOWN, ActionInfo
from pst_perception.training.store import Item

MIN_TAKES = 3
TEMPOS = 0.8, 1.0, 1.25
WINDOWS_A_TAKE = 5  # At each tempo, spread over its motion
SIZES, TURN = (0.88, 1.12), np.radians(20)  # Each window gets another body's size, and is turned by up to this.
LEAST_SHARE = 0.75  # Of a window or of the motion, that must lie in the other
BACKGROUND_STEP = 6  # Frames between the windows of a span of idle or unknown
ALIKE_SHARE = 0.2  # Of a gesture's scores. If another class gets as much, they look alike.


class Exemplars(NamedTuple):
    """Of one take."""

    label: str
    embeddings: Tensor  # (W, C)
    plain: Tensor  # Those of its windows that were neither mirrored nor changed in tempo


@dataclass(frozen=True)
class Lesson:
    model: ActionModel
    right: dict[str, tuple[int, int]]  # For each gesture: its takes that the others' exemplars recognise, and all
    alike: dict[str, list[str]]  # For each gesture, the classes that it is taken for


def embed_takes(model: ActionModel, takes: Sequence[Item], mirror: bool) -> list[Exemplars]:
    rng = np.random.default_rng(0)
    return [_embed_take(model, facts["label"], facts["motion"], frames, mirror, rng) for facts, frames in takes]


def teach(model: ActionModel, takes: Sequence[Exemplars], removed: Collection[str] = ()) -> Lesson:
    """A gesture that was taught before is replaced. One that the network knows gains the takes as examples."""
    gestures = list(dict.fromkeys(take.label for take in takes if take.label not in BACKGROUND))
    _check(model.info, takes, gestures, removed)
    memory = model.network.memory or _new_memory(model)
    names = [*model.info.classes, *BACKGROUND, None]  # The last is that of NO_GESTURE.
    old_names = [names[label] for label in memory.labels.tolist()]
    kept = [row for row, name in enumerate(old_names) if name not in (*gestures, *removed)]
    exemplars = torch.cat([memory.exemplars[kept], *(memory.directions(take.embeddings) for take in takes)])
    labels = [old_names[row] for row in kept] + [take.label for take in takes for _ in take.embeddings]
    if len(labels) > MAX_EXEMPLARS:
        raise PstError(f"the takes give more than {MAX_EXEMPLARS:,} windows. For so many, use action-finetune.")
    taught = _with_memory(model, gestures, removed, memory.centre, exemplars, labels)
    return Lesson(taught, *_leave_one_out(taught, takes, len(kept)))


def _check(info: ActionInfo, takes: Sequence[Exemplars], gestures: list[str], removed: Collection[str]) -> None:
    if not info.background:
        raise PstError("the model knows no idle or unknown, so it would take everything for a gesture")
    for name in removed:
        if name in gestures:
            raise PstError(f"'{name}' is both labelled and removed. To replace a gesture, only label it.")
        if name not in info.classes:
            raise PstError(f"the model has no class '{name}' to remove. It has: {', '.join(info.classes)}")
    if not gestures and set(info.classes) <= set(removed):
        raise PstError("no class would be left")
    if rare := [name for name in gestures if sum(take.label == name for take in takes) < MIN_TAKES]:
        raise PstError(f"each gesture needs {MIN_TAKES} takes. Too few, or misspelt: {', '.join(rare)}")


def _windows(frames: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Those at `times` (W, L) of a take, which stands still past its ends."""
    return frames[times.round().astype(int).clip(0, len(frames) - 1)]


def _varied(window: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Mirrored if `side` is -1. Its points are shuffled, so the network reads other ones."""
    matrix = about_z(rng.uniform(-TURN, TURN), np.float32) * rng.uniform(*SIZES) * np.array([1, side, 1], np.float32)
    return rng.permutation(window, axis=1) @ matrix


@torch.inference_mode()
def _embed(model: ActionModel, windows: np.ndarray) -> Tensor:
    inputs = torch.from_numpy(windows[:, :, : model.info.points]).to(model.device)
    return torch.cat([model.network.embed(part) for part in inputs.split(16)]).cpu()


def _embed_take(
    model: ActionModel, label: str, motion: tuple[int, int], frames: np.ndarray, mirror: bool, rng: np.random.Generator
) -> Exemplars:
    steps = np.arange(model.info.window) - (model.info.window - 1) / 2
    if label in BACKGROUND:
        embeddings = _embed(model, _windows(frames, _middles_throughout(len(frames), steps)[:, None] + steps))
        return Exemplars(label, embeddings, embeddings)
    variants = {}
    for side, tempo in product((1, -1) if mirror else (1,), TEMPOS):
        lengths = motion[1] - motion[0], tempo * np.ptp(steps)
        slack = (max(lengths) + min(lengths)) / 2 - LEAST_SHARE * min(lengths)
        middles = np.mean(motion) + np.linspace(-slack, slack, WINDOWS_A_TAKE)
        windows = _windows(frames, middles[:, None] + tempo * steps)
        variants[side, tempo] = _embed(model, np.stack([_varied(window, side, rng) for window in windows]))
    return Exemplars(label, torch.cat(list(variants.values())), variants[1, 1.0])


def _middles_throughout(length: int, steps: np.ndarray) -> np.ndarray:
    return np.arange(min(steps[-1], length / 2), max(length - steps[-1], length / 2 + 1), BACKGROUND_STEP)


def _new_memory(model: ActionModel) -> Memory:
    """Its centre is the mean of simulated motion. Standing and walking become its first exemplars."""
    steps = np.arange(model.info.window) - (model.info.window - 1) / 2
    gestures, background = list[Tensor](), list[Tensor]()
    for label, clip in simulate_clips(msr.CLASSES, 1, model.info.rate, 0, others=False):
        frames = np.stack([sample_points(frame, model.info.points, i) for i, frame in enumerate(clip)])
        times = _middles_throughout(len(frames), steps)[:, None] + steps
        embeddings = _embed(model, _windows(frames @ OPTICAL_TO_BODY.T, times))
        (background if label in BACKGROUND else gestures).append(embeddings)
    memory = Memory(0, model.network.head.in_features)
    memory.centre = torch.cat(gestures + background).mean(0)
    memory.exemplars = memory.directions(torch.cat(background))
    memory.labels = torch.full((len(memory.exemplars),), NO_GESTURE)
    return memory


def _with_memory(
    model: ActionModel,
    gestures: list[str],
    removed: Collection[str],
    centre: Tensor,
    exemplars: Tensor,
    labels: list[str | None],
) -> ActionModel:
    """A class of the network's own that is removed keeps its output, which then counts as unknown."""
    old = model.info
    classes = tuple(dict.fromkeys(name for name in (*old.classes, *gestures) if name not in removed))
    demoted = {f"{UNKNOWN} {len(old.others) + i}": name for i, name in enumerate(old.learnt) if name in removed}
    changes = {
        "classes": classes,
        "taught": sum(name not in old.learnt for name in classes),
        "others": (*old.others, *demoted),
        "steady": tuple(name for name in old.steady if name not in removed),
        "exemplars": len(labels),
    }
    info = ActionInfo(**dict(old) | changes)
    places = {name: row for row, name in reversed(list(enumerate(old.outputs)))}
    rows = [places[name] for name in (*info.learnt, *BACKGROUND)]
    rows += [*range(len(old.learnt) + len(BACKGROUND), len(old.outputs)), *(places[name] for name in demoted.values())]
    numbers = {name: number for number, name in enumerate((*classes, *BACKGROUND))}
    weights = deepcopy(model.network.state_dict())
    weights |= {name: weights[name][rows] for name in ("head.weight", "head.bias")}
    weights |= {
        "memory.centre": centre,
        "memory.exemplars": exemplars,
        "memory.labels": torch.tensor([NO_GESTURE if name is None else numbers[name] for name in labels]),
    }
    network = info.build()
    network.load_state_dict(weights)
    return ActionModel("taught", info, network.eval())


def _leave_one_out(
    model: ActionModel, takes: Sequence[Exemplars], first_row: int
) -> tuple[dict[str, tuple[int, int]], dict[str, list[str]]]:
    """Each take is judged with its own exemplars hidden."""
    names = [*model.info.classes, *BACKGROUND]
    scores: dict[str, list[Tensor]] = {}
    ends = first_row + np.cumsum([len(take.embeddings) for take in takes])
    for take, end in zip(takes, ends, strict=True):
        if take.label not in BACKGROUND:
            classifier = Classifier(model)
            classifier.forget(slice(end - len(take.embeddings), end))
            scores.setdefault(take.label, []).append(classifier.probabilities(take.plain).mean(0))
    right = {}
    alike = {}
    for name, own in scores.items():
        right[name] = sum(names[int(one.argmax())] == name for one in own), len(own)
        shares = torch.stack(own).mean(0).tolist()
        alike[name] = [
            other for other, share in zip(names, shares, strict=True) if other != name and share >= ALIKE_SHARE
        ]
    return right, alike

"""Training an action model: fit, validate, calibrate."""

from collections.abc import Sequence
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn.functional import cross_entropy

from pst_perception.data import msr
from pst_perception.data.sim.clips import simulate_clips
from pst_perception.errors import PstError
from pst_perception.nn.action import ActionNet
from pst_perception.stream.model import ActionInfo, Model
from pst_perception.training.recipe import Augmentation, Recipe
from pst_perception.training.takes import Take
from pst_perception.training.trainer import Trainer
from pst_perception.training.windows import WindowSampler

History = list[dict[str, float]]


def train(recipe: Recipe, data: Path, device: torch.device, seed: int, progress: Progress) -> tuple[Model, dict]:
    """The model after the last epoch, and a record of the run. Test subjects are never read."""
    videos = msr.find_videos(data, "train")
    held_out = [video.subject in recipe.validation_subjects for video in videos]
    if all(held_out) or (recipe.validation_subjects and not any(held_out)):
        subjects = sorted({video.subject for video in videos})
        raise PstError(f"validation_subjects must name some, but not all, of the training subjects {subjects}")
    if recipe.model.rate != msr.RATE:
        raise PstError(f"model.rate is {recipe.model.rate}, but the data have {msr.RATE} frames a second")
    classes = tuple(name for name in msr.CLASSES if any(video.label == name for video in videos))
    info = ActionInfo(**dict(recipe.model), classes=classes)
    takes = [
        Take.prepare(video.label, video.frames(), info, video.subject)
        for video in progress.track(videos, description="Reading")
    ]
    takes += simulated_takes(info, recipe.simulated_takes, seed)
    validation = [take for take in takes if take.subject in recipe.validation_subjects]
    training = [take for take in takes if take.subject not in recipe.validation_subjects]

    network, history = _fit(recipe, info, training, validation, device, seed, progress)
    record = {"recipe": recipe.model_dump(), "seed": seed, "device": device.type, "epochs": history}
    if validation:
        info = info.model_copy(update={"temperature": calibrate(network, info, validation)})
        if recipe.refit:
            network, record["refit_epochs"] = _fit(recipe, info, takes, [], device, seed, progress)
    return Model("trained", info, network.eval()), record | {"temperature": info.temperature}


def simulated_takes(info: ActionInfo, count: int, seed: int) -> list[Take]:
    clips = simulate_clips(info.classes, count, info.rate, seed)
    wanted = (clip for clip in clips if info.background or clip[0] in info.classes)
    return [Take.prepare(label, frames, info, None) for label, frames in wanted]


def make_trainer(recipe: Recipe, info: ActionInfo, takes: Sequence[Take], network: ActionNet) -> Trainer:
    sampler = WindowSampler(takes, info, recipe.simulated_share, network.head.weight.device)

    def loss() -> Tensor:
        windows, targets = sampler.draw(recipe.batch, recipe.augmentation)
        return cross_entropy(network(windows), targets, label_smoothing=recipe.label_smoothing)

    windows = sum(max(len(take.frames) - info.window + 1, 1) for take in takes if take.subject is not None)
    return Trainer(network, loss, recipe, max(windows // recipe.batch, 1))


def _fit(
    recipe: Recipe,
    info: ActionInfo,
    training: Sequence[Take],
    validation: Sequence[Take],
    device: torch.device,
    seed: int,
    progress: Progress,
) -> tuple[ActionNet, History]:
    torch.manual_seed(seed)
    network = info.build().to(device)
    trainer = make_trainer(recipe, info, training, network)
    bar = progress.add_task("Training", total=recipe.epochs * trainer.epoch_steps)
    history: History = []
    for epoch in range(1, recipe.epochs + 1):
        for _ in range(trainer.epoch_steps):
            trainer.step()
            progress.advance(bar)
        figures = {"epoch": epoch, "loss": trainer.epoch_loss()}
        if not figures["loss"] < torch.inf:
            raise PstError(f"training diverged in epoch {epoch}. Lower learning_rate.")
        if validation and (recipe.epochs - epoch) % max(recipe.epochs // 10, 1) == 0:
            figures |= validate(network, info, validation)
        history.append(figures)
        progress.console.print("  ".join(f"{name} {value:.4g}" for name, value in figures.items()), soft_wrap=True)
    return network, history


@torch.no_grad()
def validate(network: ActionNet, info: ActionInfo, takes: Sequence[Take]) -> dict[str, float]:
    """Accuracy over videos, by their windows' mean scores, and over windows."""
    network.eval()
    videos, windows = [], []
    for take in takes:
        times = torch.arange(max(len(take.frames), info.window)).clamp(max=len(take.frames) - 1)
        clips = take.frames[:, : info.points].to(network.head.weight.device)[times.unfold(0, info.window, 1)]
        scores = info.probabilities(torch.cat([network(part) for part in clips.split(16)]))[0]
        truth = info.classes.index(take.label)
        videos.append(scores.mean(0).argmax() == truth)
        windows.append(scores.argmax(1) == truth)
    return {
        "validation_video_accuracy": float(torch.stack(videos).float().mean()),
        "validation_window_accuracy": float(torch.cat(windows).float().mean()),
    }


@torch.no_grad()
def calibrate(network: ActionNet, info: ActionInfo, takes: Sequence[Take]) -> float:
    """The temperature with the least log loss on windows of held-out takes."""
    network.eval()
    sampler = WindowSampler(takes, info, 0, network.head.weight.device)
    batches = (sampler.draw(16, Augmentation()) for _ in range(2 * len(takes)))
    logits, targets = map(torch.cat, zip(*((network(x), y) for x, y in batches), strict=True))
    candidates = torch.logspace(-0.6, 0.6, 121).tolist()
    return round(min(candidates, key=lambda value: float(cross_entropy(logits / value, targets))), 3)

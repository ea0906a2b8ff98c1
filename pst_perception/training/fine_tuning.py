"""What becomes of a starting model's classes when it is trained on other ones."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pst_perception.nn.action import ActionNet
from pst_perception.stream.model import ActionModel
from pst_perception.stream.specs import BACKGROUND
from pst_perception.training.store import Item

ALIKE_SCORE = 0.15  # A class that gets this score on a take may be the take's gesture, by another name.
log = logging.getLogger(__name__)


class NewOutputs(nn.Module):
    """A network of which only the last layer's `rows` learn."""

    def __init__(self, network: ActionNet, rows: Sequence[int]) -> None:
        super().__init__()
        self._frozen = (network.eval().requires_grad_(False),)  # In a tuple, it doesn't follow `train()`.
        self.rows = torch.tensor(rows, device=network.head.weight.device)
        self.head = nn.Linear(network.head.in_features, len(rows), device=self.rows.device)

    def forward(self, windows: Tensor) -> Tensor:
        (network,) = self._frozen
        embeddings = network.embed(windows)
        return network.head(embeddings).index_copy(1, self.rows, self.head(embeddings))

    @torch.no_grad()
    def merged(self) -> ActionNet:
        (network,) = self._frozen
        network.head.weight[self.rows] = self.head.weight
        network.head.bias[self.rows] = self.head.bias
        return network


def say_what_is_dropped(start: ActionModel, classes: Sequence[str]) -> None:
    if dropped := [name for name in start.info.classes if name not in classes]:
        log.warning(
            "The new model won't know these classes of '%s': %s. To keep them, use `pst teach`, or "
            "--set keep_classes=true for those that weren't taught.",
            start.name,
            ", ".join(dropped),
        )


@torch.inference_mode()
def unlike_classes(start: ActionModel, takes: Sequence[Item]) -> list[str]:
    """The start's classes that none of the user's takes looks like. They are safe to show as other motion."""
    info = start.info
    best = torch.zeros(len(info.classes))
    for facts, frames in takes:
        if facts["label"] not in BACKGROUND:
            rows = (np.arange(info.window) + (sum(facts["motion"]) - info.window) // 2).clip(0, len(frames) - 1)
            window = torch.from_numpy(frames[rows, : info.points])[None]
            best = best.maximum(info.probabilities(start.network(window))[0][0])
    labelled = {facts["label"] for facts, _ in takes}
    return [
        name for name, score in zip(info.classes, best, strict=True) if score < ALIKE_SCORE and name not in labelled
    ]

"""Recordings as the trainer holds them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.clouds.sampling import OPTICAL_TO_BODY, sample_points
from pst_perception.stream.model import ActionSpec


@dataclass(frozen=True)
class Take:
    """One performance of one action, or a stretch of background."""

    label: str
    frames: Tensor  # (T, P, 3): shuffled points, in the network's axes, about the person's centre
    motion: tuple[int, int]  # The first and the last frame in which the person moves
    subject: int | None  # None for a simulated take

    @classmethod
    def prepare(cls, label: str, frames: Sequence[np.ndarray], spec: ActionSpec, subject: int | None) -> "Take":
        """From cut-out frames in optical axes. More points are kept than a window takes, to draw from."""
        count = max(2 * spec.points, 2048)
        points = np.stack([sample_points(frame, count, seed) for seed, frame in enumerate(frames)])
        points = (points - points.mean((0, 1), dtype=float).astype(np.float32)) @ OPTICAL_TO_BODY.T
        tensor = torch.from_numpy(points)
        return cls(label, tensor, _motion(tensor), subject)


def _motion(frames: Tensor) -> tuple[int, int]:
    """A point has moved if nothing was near it two frames earlier or later."""
    time = torch.arange(len(frames), dtype=torch.int32)
    around = torch.stack([time - 2, time + 2], 1).clamp(0, len(frames) - 1)
    moved = (ops.ball_query(frames, frames[:, :512], around, 0.07, 1) < 0).float().mean((1, 2, 3))
    moving = (moved >= moved.min() + 0.2 * (moved.max() - moved.min())).nonzero()
    return int(moving[0]), int(moving[-1])

"""Random changes to batches of windows (B, L, P, 3). All runs on the device, with no stall."""

import math

import torch
from torch import Tensor

from pst_perception.training.recipe import Augmentation

CELL, CELLS = 0.04, 64  # The grid in which nearer points hide farther ones


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One number for each window, (B, 1, 1)."""
    return low + (high - low) * torch.rand(len(like), 1, 1, device=like.device)


def spread(like: Tensor, limit: float) -> Tensor:
    """Within ±limit, and more often near zero."""
    return uniform(like, 0, limit) - uniform(like, 0, limit)


def chance(like: Tensor, probability: float) -> Tensor:
    return uniform(like, 0, 1) < probability


def _turn(a: Tensor, b: Tensor, degrees: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return cos * a - sin * b, sin * a + cos * b


def set_walking(windows: Tensor, which: Tensor, seconds: Tensor) -> Tensor:
    """Make the still people in `which` (B, 1, 1) swing their legs and arms and walk forward."""
    x, y, z = windows.unbind(-1)
    speed, cadence = uniform(x, 0.3, 1.5) * which, uniform(x, 0.7, 1.1)
    phase = 2 * math.pi * (cadence * seconds + uniform(x, 0, 1))
    across = y - y.mean((1, 2), keepdim=True)
    side, arm = (across / 0.03).tanh(), ((across.abs() - 0.2) / 0.015).sigmoid() * (z > -0.35)
    leg = (-0.1 - z).clamp(min=0) * (1 - arm)
    swing = leg - arm * (0.4 - z).clamp(min=0) * uniform(x, 0.1, 1)
    x = x + side * swing * phase.sin() * speed / cadence * 0.3 - speed * seconds
    z = z + leg * (side * phase.cos()).clamp(min=0) * 0.12 * which + 0.02 * speed * (2 * phase).cos()
    return torch.stack([x, y, z], -1)


def augment(windows: Tensor, points: int, seconds: Tensor, limits: Augmentation) -> Tensor:
    """Change each window and draw `points` from each frame. `seconds` (L, 1) are the frames' times."""
    x, y, z = windows.unbind(-1)
    size = 1 + spread(x, limits.size)
    x, y, z = (axis * size * uniform(x, 1 - limits.stretch, 1 + limits.stretch) for axis in (x, y, z))
    if limits.mirror:
        y = torch.where(chance(y, 0.5), y, -y)
    x, y = _turn(x, y, spread(x, limits.yaw))
    x, z = _turn(x, z, spread(x, limits.pitch))
    y, z = _turn(y, z, spread(x, limits.roll))

    # The points that are seen come first, in random order.
    seen = _unhidden(x, y, z) if limits.yaw else torch.ones_like(x, dtype=torch.bool)
    seen &= ~chance(z, limits.mishaps) | (z > uniform(z, -1.0, -0.45))
    seen &= ~chance(z, limits.mishaps) | (z < uniform(z, 0.6, 1.2))
    order = (torch.rand_like(x) + seen).topk(points).indices
    few = torch.where(chance(x, limits.mishaps), uniform(x, 0.3, 1) * points, points).long()
    place = torch.arange(points, device=x.device)
    drawn = place % seen.sum(2, keepdim=True).clamp(min=1).minimum(few)
    order = order.gather(2, drawn)
    x, y, z = (axis.gather(2, order) for axis in (x, y, z))

    clutter = chance(x, limits.mishaps) & (torch.rand_like(x) < uniform(x, 0, 0.2))
    x, y, z = (
        torch.where(clutter, uniform(x, *centre) + uniform(x, 0, 0.6) * (torch.rand_like(x) - 0.5), axis)
        for axis, centre in ((x, (-0.4, 0.4)), (y, (-0.6, 0.6)), (z, (-1.0, -0.3)))
    )
    x = x + torch.randn_like(x) * limits.noise * uniform(x, 0, 1) ** 2
    drift = chance(x, 0.3) * seconds
    return torch.stack([x + spread(x, limits.drift) * drift, y + spread(x, limits.drift) * drift, z], -1)


def _unhidden(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    cell = (y / CELL).floor().long() % CELLS * CELLS + (z / CELL).floor().long() % CELLS
    front = x.new_full((*x.shape[:2], CELLS**2), torch.inf).scatter_reduce_(2, cell, x, "amin")
    return x < front.gather(2, cell) + 0.15

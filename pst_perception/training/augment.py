"""Random changes to batches of windows (B, L, P, 3). All runs on the device, with no stall."""

import math

import torch
from torch import Tensor

from pst_perception.training.recipe import Augmentation

CELL, CELLS = 0.04, 64  # The grid in which nearer points hide farther ones. CELLS is a power of two.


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


def warp_time(steps: Tensor, like: Tensor, limit: float) -> Tensor:
    """Frame numbers (L, 1) from 0, made uneven for each window: (B, L, 1). The first and the last stay."""
    waves = (number * math.pi / steps[-1].clamp(min=1) for number in (1, 2, 3))
    return steps + sum(uniform(like, -limit, limit) * (wave * steps).sin() / wave for wave in waves)


def _bend(windows: Tensor, metres: float) -> Tensor:
    """Four random plane waves, a metre or two long, displace all frames of a window alike."""
    batch, points = len(windows), windows.flatten(1, 2)
    phases = 2 * math.pi * torch.rand(batch, 1, 4, device=points.device)
    waves, shifts = torch.randn(2, batch, 4, 3, device=points.device)
    sines = torch.baddbmm(phases, points, 2.5 * waves.mT).sin()
    return torch.baddbmm(points, sines, shifts, alpha=metres / math.sqrt(2)).view_as(windows)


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

    seen = _unhidden(x, y, z) if limits.yaw else torch.ones_like(x, dtype=torch.bool)
    seen &= ~chance(z, limits.mishaps) | (z > uniform(z, -1.0, -0.45))
    seen &= ~chance(z, limits.mishaps) | (z < uniform(z, 0.6, 1.2))
    few = torch.where(chance(x, limits.mishaps), uniform(x, 0.3, 1) * points, points).int()
    order = _draw(seen, points, few)
    x, y, z = (axis.gather(2, order) for axis in (x, y, z))

    clutter = chance(x, limits.mishaps) & (torch.rand_like(x) < uniform(x, 0, 0.2))
    x, y, z = (
        torch.where(clutter, uniform(x, *centre) + uniform(x, 0, 0.6) * (torch.rand_like(x) - 0.5), axis)
        for axis, centre in ((x, (-0.4, 0.4)), (y, (-0.6, 0.6)), (z, (-1.0, -0.3)))
    )
    x = x + torch.randn_like(x) * limits.noise * uniform(x, 0, 1) ** 2
    drift = chance(x, 0.3) * seconds
    windows = torch.stack([x + spread(x, limits.drift) * drift, y + spread(x, limits.drift) * drift, z], -1)
    return _bend(windows, limits.bend) if limits.bend else windows


def _draw(seen: Tensor, points: int, few: Tensor) -> Tensor:
    """The indices of a run of seen points from a random start, repeated after `few`. Stored frames are shuffled."""
    rank = seen.cumsum(2, dtype=torch.int32)
    count = rank[..., -1:].clamp(min=1)
    every = torch.arange(seen.shape[2], dtype=torch.int32, device=seen.device)
    by_rank = rank.new_zeros(*seen.shape[:2], len(every) + 1).scatter_(2, (rank * seen).long(), every.expand_as(rank))
    start = (torch.rand(count.shape, device=seen.device) * count).int()
    return by_rank.gather(2, ((start + every[:points] % few) % count + 1).long()).long()


def _unhidden(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    cell = (((y / CELL).floor().int() & CELLS - 1) * CELLS + ((z / CELL).floor().int() & CELLS - 1)).long()
    front = x.new_full((*x.shape[:2], CELLS**2), torch.inf).scatter_reduce_(2, cell, x, "amin")
    return x < front.gather(2, cell) + 0.15

"""Random changes to batches of windows (B, L, P, 3). All runs on the device, with no stall."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pst_perception.training.recipe import Augmentation

CELL_M = 0.04  # Of the grid in which nearer points hide farther ones
CELLS = 64  # Along its sides; a power of two
BODY_DEPTH_M = 0.15  # What lies so far behind a cell's front is hidden.
FEET_CUT_M = -1.0, -0.45  # The heights over the body's centre at which the view may begin,
HEAD_CUT_M = 0.6, 1.2  # and end
CLUTTER_PLACES_M = (-0.4, 0.4), (-0.6, 0.6), (-1.0, -0.3)  # Along each axis: beside the legs
CLUTTER_SIZE_M = 0.6
CLUTTER_SHARE = 0.2  # Of the points, at most
DRIFT_CHANCE = 0.3


class Axes(NamedTuple):
    """The coordinates of windows, each (B, L, P)."""

    x: Tensor
    y: Tensor
    z: Tensor


def augment(windows: Tensor, points: int, seconds: Tensor, limits: Augmentation) -> Tensor:
    """Change each window and draw `points` from each frame. `seconds` (L, 1) are the frames' times."""
    axes = Axes(*windows.unbind(-1))
    axes = resize(axes, limits.size, limits.stretch)
    if limits.mirror:
        axes = mirror(axes)
    axes = rotate(axes, limits.yaw, limits.pitch, limits.roll)
    seen = unhidden(axes) if limits.yaw else torch.ones_like(axes.x, dtype=torch.bool)
    seen &= in_view(axes, limits.mishaps)
    axes = resample(axes, seen, points, limits.mishaps)
    axes = add_clutter(axes, limits.mishaps)
    axes = add_noise(axes, limits.noise)
    axes = drift(axes, seconds, limits.drift)
    windows = torch.stack(axes, -1)
    return bend(windows, limits.bend) if limits.bend else windows


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One number for each window, (B, 1, 1)."""
    return low + (high - low) * torch.rand(len(like), 1, 1, device=like.device)


def triangular_noise(like: Tensor, limit: float) -> Tensor:
    """Within ±limit, and more often near zero."""
    return uniform(like, 0, limit) - uniform(like, 0, limit)


def chance(like: Tensor, probability: float) -> Tensor:
    return uniform(like, 0, 1) < probability


def resize(axes: Axes, size: float, stretch: float) -> Axes:
    scale = 1 + triangular_noise(axes.x, size)
    return Axes(*(axis * scale * uniform(axis, 1 - stretch, 1 + stretch) for axis in axes))


def mirror(axes: Axes) -> Axes:
    return axes._replace(y=torch.where(chance(axes.y, 0.5), axes.y, -axes.y))


def rotate(axes: Axes, yaw: float, pitch: float, roll: float) -> Axes:
    x, y, z = axes
    x, y = _turn(x, y, triangular_noise(x, yaw))
    x, z = _turn(x, z, triangular_noise(x, pitch))
    y, z = _turn(y, z, triangular_noise(x, roll))
    return Axes(x, y, z)


def unhidden(axes: Axes) -> Tensor:
    """Which points the turned body doesn't hide."""
    column, row = ((axis / CELL_M).floor().int() & CELLS - 1 for axis in (axes.y, axes.z))
    cell = (column * CELLS + row).long()
    front = axes.x.new_full((*cell.shape[:2], CELLS**2), torch.inf).scatter_reduce_(2, cell, axes.x, "amin")
    return axes.x < front.gather(2, cell) + BODY_DEPTH_M


def in_view(axes: Axes, probability: float) -> Tensor:
    """Which points are left if the feet or the head are cut off, each with that probability."""
    z = axes.z
    above_feet = ~chance(z, probability) | (z > uniform(z, *FEET_CUT_M))
    below_head = ~chance(z, probability) | (z < uniform(z, *HEAD_CUT_M))
    return above_feet & below_head


def resample(axes: Axes, seen: Tensor, points: int, few_probability: float) -> Axes:
    """A run of seen points from a random start: stored frames are shuffled. Some windows repeat a shorter run."""
    distinct = torch.where(chance(seen, few_probability), uniform(seen, 0.3, 1) * points, points).int()
    rank = seen.cumsum(2, dtype=torch.int32)
    count = rank[..., -1:].clamp(min=1)
    every = torch.arange(seen.shape[2], dtype=torch.int32, device=seen.device)
    by_rank = rank.new_zeros(*seen.shape[:2], len(every) + 1).scatter_(2, (rank * seen).long(), every.expand_as(rank))
    start = (torch.rand(count.shape, device=seen.device) * count).int()
    order = by_rank.gather(2, ((start + every[:points] % distinct) % count + 1).long()).long()
    return Axes(*(axis.gather(2, order) for axis in axes))


def add_clutter(axes: Axes, probability: float) -> Axes:
    """Some points become a box of strays."""
    x = axes.x
    is_clutter = chance(x, probability) & (torch.rand_like(x) < uniform(x, 0, CLUTTER_SHARE))
    strays = [
        uniform(x, *place) + uniform(x, 0, CLUTTER_SIZE_M) * (torch.rand_like(x) - 0.5) for place in CLUTTER_PLACES_M
    ]
    return Axes(*(torch.where(is_clutter, stray, axis) for stray, axis in zip(strays, axes, strict=True)))


def add_noise(axes: Axes, metres: float) -> Axes:
    """Along the line of sight, and mostly far less."""
    return axes._replace(x=axes.x + torch.randn_like(axes.x) * metres * uniform(axes.x, 0, 1) ** 2)


def drift(axes: Axes, seconds: Tensor, speed: float) -> Axes:
    x, y, z = axes
    time = chance(x, DRIFT_CHANCE) * seconds
    return Axes(x + triangular_noise(x, speed) * time, y + triangular_noise(x, speed) * time, z)


def bend(windows: Tensor, metres: float) -> Tensor:
    """Four random plane waves, a metre or two long, displace all frames of a window alike."""
    points = windows.flatten(1, 2)
    phases = 2 * math.pi * torch.rand(len(windows), 1, 4, device=points.device)
    waves, shifts = torch.randn(2, len(windows), 4, 3, device=points.device)
    sines = torch.baddbmm(phases, points, 2.5 * waves.mT).sin()
    return torch.baddbmm(points, sines, shifts, alpha=metres / math.sqrt(2)).view_as(windows)


def set_walking(windows: Tensor, which: Tensor, seconds: Tensor) -> Tensor:
    """Make the still people in `which` (B, 1, 1) swing their legs and arms and walk forward."""
    x, y, z = windows.unbind(-1)
    speed = uniform(x, 0.3, 1.5) * which
    cadence = uniform(x, 0.7, 1.1)
    phase = 2 * math.pi * (cadence * seconds + uniform(x, 0, 1))
    across = y - y.mean((1, 2), keepdim=True)
    side = (across / 0.03).tanh()
    arm = ((across.abs() - 0.2) / 0.015).sigmoid() * (z > -0.35)
    leg = (-0.1 - z).clamp(min=0) * (1 - arm)
    swing = leg - arm * (0.4 - z).clamp(min=0) * uniform(x, 0.1, 1)
    x = x + side * swing * phase.sin() * speed / cadence * 0.3 - speed * seconds
    z = z + leg * (side * phase.cos()).clamp(min=0) * 0.12 * which + 0.02 * speed * (2 * phase).cos()
    return torch.stack([x, y, z], -1)


def warp_time(steps: Tensor, like: Tensor, limit: float) -> Tensor:
    """Frame numbers (L, 1) from 0, made uneven for each window: (B, L, 1). The first and the last stay."""
    waves = (number * math.pi / steps[-1].clamp(min=1) for number in (1, 2, 3))
    return steps + sum(uniform(like, -limit, limit) * (wave * steps).sin() / wave for wave in waves)


def _turn(a: Tensor, b: Tensor, degrees: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return cos * a - sin * b, sin * a + cos * b

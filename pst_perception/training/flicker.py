"""The person detector's faults, which come and go from frame to frame, for windows that were cut out without it."""

import math

import torch
from torch import Tensor

from pst_perception.people.skeleton import JOINTS
from pst_perception.training.augment import Axes, chance, uniform

HOLE_CHANCE = 0.2
HOLE_M = 0.15, 0.35  # The radius about a joint
HOLE_TIME = 0.4  # The share of the frames that have it, at most
FURNITURE_CHANCE = 0.25
FURNITURE_PLACES_M = (-0.6, 0.4), (-0.6, 0.6), (-0.8, 0.8)  # From the body's centre, along each axis
FURNITURE_SIZES_M = 0.25, 0.7, 0.6  # At most
FURNITURE_SHARE = 0.22  # Of the points, at most


def in_hole(axes: Axes, joints: Tensor) -> Tensor:
    """Which points are lost, around one of the `joints` (B, L, 15, 3). Where those are NaN, none is."""
    joint = uniform(joints, 0, len(JOINTS)).long()[..., None]
    centre = joints.take_along_dim(joint, 2).unbind(-1)
    squared = sum((axis - middle).square() for axis, middle in zip(axes, centre, strict=True))
    return (squared < uniform(joints, *HOLE_M).square()) & _at_times(axes.x, HOLE_CHANCE, HOLE_TIME)


def add_furniture(axes: Axes) -> Axes:
    """Some points become a box that stands still beside the body."""
    x = axes.x
    is_furniture = _at_times(x, FURNITURE_CHANCE, 1) & (torch.rand_like(x) < uniform(x, 0, FURNITURE_SHARE))
    box = [
        axis.mean((1, 2), keepdim=True) + uniform(x, *place) + uniform(x, 0, size) * (torch.rand_like(x) - 0.5)
        for axis, place, size in zip(axes, FURNITURE_PLACES_M, FURNITURE_SIZES_M, strict=True)
    ]
    return Axes(*(torch.where(is_furniture, own, axis) for own, axis in zip(box, axes, strict=True)))


def _at_times(like: Tensor, probability: float, most: float) -> Tensor:
    """Frames (B, L, 1), in long runs or short: up to the share `most` of them, in windows of that `probability`."""
    frames = torch.arange(like.shape[1], device=like.device)[:, None]
    phases = (uniform(like, 0, 1) + frames * uniform(like, 0.2, math.sqrt(0.5)).square()) % 1
    return chance(like, probability) & (phases < uniform(like, 0, most))

"""The person detector's faults, as training makes them up."""

import torch

from pst_perception.training import flicker
from pst_perception.training.augment import Axes


def bodies():
    """200 windows of 12 frames, in which a cloud stands still, and joints among its points."""
    torch.manual_seed(0)
    points = (0.3 * torch.randn(200, 1, 256, 3)).expand(-1, 12, -1, -1)
    return Axes(*points.unbind(-1)), points[:, :, :15]


def test_a_hole_lies_about_one_joint_and_leaves_most_frames_whole():
    axes, joints = bodies()
    lost = flicker.in_hole(axes, joints)
    assert 10 < lost.any((1, 2)).sum() < 60
    assert lost.any(2).float().mean() < 0.1
    distances = torch.cdist(torch.stack(axes, -1)[:, 0], joints[:, 0])
    farthest = (distances * lost.any(1)[..., None]).amax(1)
    assert (farthest.amin(1) < flicker.HOLE_M[1]).all()


def test_a_take_without_joints_gets_no_hole():
    axes, joints = bodies()
    assert not flicker.in_hole(axes, joints * torch.nan).any()


def test_furniture_comes_and_goes_in_one_place():
    axes, _ = bodies()
    changed = flicker.add_furniture(axes)
    is_furniture = changed.x != axes.x
    frames = is_furniture.any(2).sum(1)
    assert ((frames > 0) & (frames < 12)).sum() > 20
    assert is_furniture.float().mean(2).max() < 1.5 * flicker.FURNITURE_SHARE
    for axis, size in zip(changed, flicker.FURNITURE_SIZES_M, strict=True):
        high, low = (torch.where(is_furniture, sign * axis, -torch.inf).amax((1, 2)) for sign in (1, -1))
        assert (high + low <= size).all()

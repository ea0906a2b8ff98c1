"""How a LiDAR has moved from one sweep to the next: by its poses, or else by matching the two."""

from typing import NamedTuple

import numpy as np

from pst_perception.clouds.axes import is_base_frame
from pst_perception.clouds.rotations import pose_about_z
from pst_perception.clouds.scan_matching import MatchedScan
from pst_perception.stream.gathering import Sweep


class _Match(NamedTuple):
    sweep: Sweep
    scan: MatchedScan
    motion: np.ndarray | None  # That led to it, if it is known


class SensorMotion:
    """A `coarseness` over 1 matches faster, and less exactly."""

    def __init__(self, coarseness: float = 1.0) -> None:
        self._coarseness = coarseness
        self._last: _Match | None = None

    def between(self, before: Sweep, now: Sweep) -> np.ndarray | None:
        """The pose (4, 4) of the newest points among those before, or None if the two don't match."""
        if has_odometry(now):
            return np.linalg.solve(before.newest.pose, now.newest.pose)
        last = self._last
        if not (last and last.sweep is before):
            last = _Match(before, MatchedScan(before.voxels, self._coarseness), None)
        earlier, level = before.voxels.level, now.voxels.level
        scan = MatchedScan(now.voxels, self._coarseness)
        if last.motion is None:
            guess = scan.rough_pose_in(last.scan, pose_about_z(before.turn - now.turn))
        else:
            guess = earlier @ last.motion @ np.linalg.inv(level)
        levelled = scan.pose_in(last.scan, guess)
        self._last = _Match(now, scan, None if levelled is None else np.linalg.solve(earlier, levelled @ level))
        return self._last.motion


def has_odometry(sweep: Sweep) -> bool:
    """A pose on the robot's base says nothing of its motion."""
    frame = sweep.newest.frame
    return frame.pose is not None and not is_base_frame(frame.fixed_frame or "")


def levelled(motion: np.ndarray, before: Sweep, now: Sweep) -> np.ndarray:
    """What carries the voxels before into the newest's levelled axes."""
    return now.voxels.level @ np.linalg.inv(before.voxels.level @ motion)

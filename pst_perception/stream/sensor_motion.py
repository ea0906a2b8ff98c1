"""How a LiDAR has moved from one sweep to the next: by its poses, or else by matching the two."""

import numpy as np

from pst_perception.clouds.axes import is_base_frame
from pst_perception.stream.gathering import Sweep


class SensorMotion:
    def __init__(self) -> None:
        self._last: tuple[Sweep, np.ndarray] | None = None  # The last motion that was matched, and where it led

    def between(self, before: Sweep, now: Sweep) -> np.ndarray | None:
        """The pose (4, 4) of the newest points among those before, or None if the two don't match."""
        if has_odometry(now):
            return np.linalg.solve(before.newest.pose, now.newest.pose)
        earlier, level = before.voxels.level, now.voxels.level
        guess = earlier @ self._last[1] @ np.linalg.inv(level) if self._last and self._last[0] is before else None
        levelled = now.matched.pose_in(before.matched, guess)
        if levelled is None:
            return None
        self._last = now, np.linalg.solve(earlier, levelled @ level)
        return self._last[1]


def has_odometry(sweep: Sweep) -> bool:
    """A pose on the robot's base says nothing of its motion."""
    frame = sweep.newest.frame
    return frame.pose is not None and not is_base_frame(frame.fixed_frame or "")


def levelled(motion: np.ndarray, before: Sweep, now: Sweep) -> np.ndarray:
    """What carries the voxels before into the newest's levelled axes."""
    return now.voxels.level @ np.linalg.inv(before.voxels.level @ motion)

"""Recorded motion as labelled performances, each with the frames in which its action happens."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pst_perception.datasets.motion import Clip
from pst_perception.people.skeleton import ANKLES, ELBOWS, PELVIS, SHOULDERS, WRISTS
from pst_perception.sim.postures import facing_x
from pst_perception.stream.specs import UNKNOWN

MIN_PERFORMERS, MIN_CLIPS = 5, 12  # For a label to be an activity of its own
MIN_FRAMES = 10
ACTIVE_SHARE = 0.25  # Of its largest distance from the first and the last pose, from which a body is in action
WRONG_WAY_M = 0.1
T_POSE_RISE = -0.75  # The sine of the arms' slope, above which both are spread
T_POSE_SECONDS = 2.0  # It is over by then.


@dataclass(frozen=True)
class Performance:
    label: str
    performer: str
    joints: np.ndarray  # (T, 15, 3), at the origin and facing +x

    @property
    def is_steady(self) -> bool:
        return self.label == UNKNOWN or self.label in activities()["steady"]

    @property
    def motion(self) -> tuple[int, int]:
        """The first and the last frame of the action. A pose that is held between them is a part of it."""
        if self.is_steady:
            return 0, len(self.joints) - 1
        poses = self.joints - self.joints[:, None, PELVIS] * [1, 1, 0]
        from_first, from_last = (np.linalg.norm(poses - poses[end], axis=2).max(1) for end in (0, -1))
        away = np.minimum(from_first, from_last)
        active = np.flatnonzero(away >= ACTIVE_SHARE * away.max())
        return int(active[0]), int(active[-1])


@cache
def activities() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("activities.yaml").read_bytes())


def activity_of(label: str) -> str | None:
    """The name that the table gives a clip's label."""
    patterns = activities()["activities"].items()
    return next((name for name, pattern in patterns if re.search(pattern, label, re.IGNORECASE)), None)


def recorded(clips: Sequence[Clip], rate: float) -> Iterator[Performance]:
    performers = defaultdict(list)
    for clip in clips:
        performers[clip.label].append(clip.subject)
    for clip in clips:
        label = activity_of(clip.label)
        if label is None and re.search(activities()["doubtful"], clip.label, re.IGNORECASE):
            continue
        if label is None:
            own = performers[clip.label]
            label = clip.label if len(own) >= MIN_CLIPS and len(set(own)) >= MIN_PERFORMERS else UNKNOWN
        joints = _without_t_pose(clip.resampled(rate), rate)
        if len(joints) >= MIN_FRAMES and not _is_mislabelled(label, joints):
            yield Performance(label, f"{clip.source} {clip.subject}", facing_x(joints, joints[:1]))


def _is_mislabelled(label: str, joints: np.ndarray) -> bool:
    """A few clips of sitting down and of standing up have each other's label."""
    heights = joints[:, PELVIS, 2] - joints[:, ANKLES, 2].min(1)
    return (heights[-1] - heights[0]) * {"sit_down": 1, "stand_up": -1}.get(label, 0) > WRONG_WAY_M


def _without_t_pose(joints: np.ndarray, rate: float) -> np.ndarray:
    """Some recordings begin with both arms spread, to calibrate."""
    arms = joints[:, WRISTS] - joints[:, SHOULDERS]
    rises = arms[..., 2] / np.linalg.norm(arms, axis=2).clip(1e-3)
    reach = np.linalg.norm(joints[0, ELBOWS] - joints[0, SHOULDERS], axis=1).mean()
    if np.linalg.norm(np.diff(joints[0, WRISTS], axis=0)) < 3 * reach or rises[0].min() < T_POSE_RISE - 0.15:
        return joints
    first = rises[: round(T_POSE_SECONDS * rate)].max(1)
    return joints[int(np.argmax(first <= min(first.min() + 0.05, 0))) :]

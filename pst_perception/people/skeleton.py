"""A body's 15 joints, and what they say of its posture, facing and pointing. z is up."""

from typing import Literal, NamedTuple

import numpy as np

JOINTS = (
    "pelvis", "neck", "head",
    "left_shoulder", "left_elbow", "left_wrist", "right_shoulder", "right_elbow", "right_wrist",
    "left_hip", "left_knee", "left_ankle", "right_hip", "right_knee", "right_ankle",
)  # fmt: skip
PELVIS, NECK, HEAD = range(3)
SHOULDERS, ELBOWS, WRISTS = [3, 6], [4, 7], [5, 8]  # Left, then right
HIPS, KNEES, ANKLES = [9, 12], [10, 13], [11, 14]
LEGS = KNEES + ANKLES
MIRRORED = [0, 1, 2, 6, 7, 8, 3, 4, 5, 12, 13, 14, 9, 10, 11]  # Each joint's twin on the other side

# Heights, over the length of the trunk from the pelvis to the head
LYING_HEIGHT = 0.7  # Of the head and the pelvis over the ankles
SITTING_THIGH = 0.33  # Of the hips over the knees, at most
STANDING_THIGH = 0.42  # And at least
MIN_WIDTH_M = 0.12  # Of the shoulders and hips together. A network that can't tell front from back gives none.
HIDDEN_ANKLES_M = 0.25  # Under the lowest point that is seen
SEEN_LEGS_SHARE, HIDDEN_LEGS_SHARE = 0.3, 0.04  # Of the way to a frame's own legs, that the steadied ones go
Posture = Literal["standing", "sitting", "lying", "unknown"]


class Ray(NamedTuple):
    origin: np.ndarray
    direction: np.ndarray  # Of unit length


class SteadyLegs:
    """A running mean of one person's legs. Those that are hidden for a moment are only guessed, and count little."""

    def __init__(self) -> None:
        self._legs = np.zeros((len(LEGS), 3))  # From the pelvis
        self._weight = 0.0  # Of all frames so far, so that the first counts no more than the next

    def steadied(self, joints: np.ndarray, lowest: float) -> np.ndarray:
        """`lowest` is the height of the lowest point that is seen."""
        is_hidden = joints[ANKLES, 2].min() < lowest - HIDDEN_ANKLES_M
        share = HIDDEN_LEGS_SHARE if is_hidden else SEEN_LEGS_SHARE
        self._weight += share * (1 - self._weight)
        self._legs += share / self._weight * (joints[LEGS] - joints[PELVIS] - self._legs)
        steady = joints.copy()
        steady[LEGS] = joints[PELVIS] + self._legs
        return steady


def posture(joints: np.ndarray) -> Posture:
    heights = joints[:, 2] / max(np.linalg.norm(joints[HEAD] - joints[PELVIS]), 0.3)
    if heights[[HEAD, PELVIS]].max() - heights[ANKLES].min() < LYING_HEIGHT:
        return "lying"
    thigh = (heights[HIPS] - heights[KNEES]).max()
    if thigh < SITTING_THIGH:
        return "sitting"
    return "standing" if thigh > STANDING_THIGH else "unknown"


def facing(joints: np.ndarray) -> np.ndarray:
    """The level unit vector ahead of the chest and hips, or zero if it isn't known."""
    x, y, _ = joints[SHOULDERS[0]] - joints[SHOULDERS[1]] + joints[HIPS[0]] - joints[HIPS[1]]
    width = np.hypot(x, y)
    return np.array([y, -x, 0]) / width if width > MIN_WIDTH_M else np.zeros(3)


def pointing(skeletons: np.ndarray) -> Ray:
    """Of skeletons (T, 15, 3): from the wrist along the arm, in the third of them in which an arm reaches out most."""
    arms = (skeletons[:, WRISTS] - skeletons[:, SHOULDERS]).reshape(-1, 3)
    farthest = np.argsort(-np.linalg.norm(arms[:, :2], axis=1))[: len(skeletons) // 3 + 1]
    direction = np.median(arms[farthest], axis=0)
    origin = np.median(skeletons[:, WRISTS].reshape(-1, 3)[farthest], axis=0)
    return Ray(origin, direction / max(np.linalg.norm(direction), 1e-6))

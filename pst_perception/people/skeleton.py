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

LYING_HEIGHT_M = 0.85  # Of the head and the pelvis over the ankles, at most
LYING_FLATNESS = 0.6  # The points' standard deviation in height, over their level one, at most
SITTING_THIGH = 0.33  # The height of the hips over the knees, over the trunk's length, at most
STANDING_THIGH = 0.42  # And at least
MIN_WIDTH_M = 0.12  # Of the shoulders and hips together. A network that can't tell front from back gives none.
HIDDEN_ANKLES_M = 0.25  # Under the lowest point that is seen
TORSO_SHARE, SEEN_LEGS_SHARE, HIDDEN_LEGS_SHARE = 0.5, 0.3, 0.04  # Of the way to a frame's joints, that steady ones go
Posture = Literal["standing", "sitting", "lying", "unknown"]


class Ray(NamedTuple):
    origin: np.ndarray
    direction: np.ndarray  # Of unit length


class SteadyJoints:
    """A running mean of one person's torso and legs. Legs that are hidden are only guessed, and count little."""

    def __init__(self) -> None:
        self._offsets = np.zeros((len(JOINTS), 3), np.float32)  # From the pelvis
        self._weights = np.zeros((len(JOINTS), 1))  # Of all frames so far, so that the first counts like the next

    def steadied(self, joints: np.ndarray, lowest: float) -> np.ndarray:
        """`lowest` is the height of the lowest point that is seen."""
        is_hidden = joints[ANKLES, 2].min() < lowest - HIDDEN_ANKLES_M
        shares = np.ones_like(self._weights)
        shares[SHOULDERS + HIPS] = TORSO_SHARE
        shares[LEGS] = HIDDEN_LEGS_SHARE if is_hidden else SEEN_LEGS_SHARE
        self._weights += shares * (1 - self._weights)
        self._offsets += shares / self._weights * (joints - joints[PELVIS] - self._offsets)
        return joints[PELVIS] + self._offsets


def posture(joints: np.ndarray, points: np.ndarray) -> Posture:
    """A network that can't tell which end of someone who lies is the head gives a crumpled skeleton, as if they sat.

    So the points (N, 3) tell lying from sitting, and the joints tell it from a head and shoulders over a desk.
    """
    x, y, z = points.var(0)
    height = joints[[HEAD, PELVIS], 2].max() - joints[ANKLES, 2].min()
    if height < LYING_HEIGHT_M and z < LYING_FLATNESS**2 * (x + y):
        return "lying"
    trunk = max(np.linalg.norm(joints[HEAD] - joints[PELVIS]), 0.3)
    thigh = (joints[HIPS, 2] - joints[KNEES, 2]).max() / trunk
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

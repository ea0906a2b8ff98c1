"""Single poses, drawn from recorded motion."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.datasets.motion import Clip
from pst_perception.errors import PstError
from pst_perception.people.skeleton import ANKLES, ELBOWS, HEAD, HIPS, KNEES, NECK, PELVIS, SHOULDERS, WRISTS
from pst_perception.sim.falls import fall
from pst_perception.sim.signals import SIGNALS, give_signal

Posture = Literal["walking", "carrying", "sitting", "lying", "bending", "falling", "any"]
EVERY = 3  # Of a clip's frames, so many are alike.
MADE_UP_RATE = 30  # Poses a second of a fall or a signal, to draw one from
LIFTED_M = 0.25  # A hand that is so far over the pelvis is lifted.
BORROWED_ARMS = 0.3  # The chance that someone who walks or sits moves their arms as another did
RECORDED_SIGNAL = 0.4  # The chance that a lifted hand is as someone was recorded, and not made up


def facing_x(joints: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Skeletons (T, 15, 3), moved and turned as `like` (T or 1, 15, 3) must be to stand at the origin and face +x."""
    left = (like[:, HIPS[0]] - like[:, HIPS[1]]) + (like[:, SHOULDERS[0]] - like[:, SHOULDERS[1]])
    turn = np.exp(1j * (np.pi / 2 - np.arctan2(left[:, 1], left[:, 0])))
    flat = joints[..., :2] - like[:, None, PELVIS, :2]
    turned = (flat[..., 0] + 1j * flat[..., 1]) * turn[:, None]
    return np.stack([turned.real, turned.imag, joints[..., 2]], -1, dtype=np.float32)


def is_lifted(joints: np.ndarray) -> np.ndarray:
    """For each hand (..., 2) of skeletons (..., 15, 3)."""
    return joints[..., WRISTS, 2] - joints[..., [PELVIS], 2] > LIFTED_M


class Postures:
    def __init__(self, clips: Sequence[Clip]) -> None:
        joints = np.concatenate([clip.joints[::EVERY] for clip in clips])
        self.joints = facing_x(joints, joints)
        counts = [len(clip.joints[::EVERY]) for clip in clips]

        def named(pattern: str) -> np.ndarray:
            return np.repeat([bool(re.search(pattern, clip.label, re.IGNORECASE)) for clip in clips], counts)

        thighs = _rise(joints[:, KNEES], joints[:, HIPS])
        shins = _rise(joints[:, ANKLES], joints[:, KNEES])
        trunk = _rise(joints[:, PELVIS], joints[:, NECK])
        self.upright = np.flatnonzero((trunk > 0.9) & (thighs.min(1) > 0.8))
        if not len(self.upright):
            raise PstError("no one stands upright in the recorded motion. Its z must point up.")
        hands_down = (_rise(joints[:, WRISTS], joints[:, SHOULDERS]) > 0.85).all(1)
        feet_together = np.linalg.norm(np.diff(joints[:, ANKLES], axis=1)[:, 0], axis=1) < 0.4
        self._at_ease = np.intersect1d(self.upright, np.flatnonzero(hands_down & feet_together))
        self._lifting = np.intersect1d(self.upright, np.flatnonzero(is_lifted(joints).any(1)))
        found: dict[Posture, np.ndarray] = {
            "walking": named("walk|stand|wait") & (trunk > 0.8),
            "carrying": named("carry|box") & (trunk > 0.7),
            "sitting": (thighs.max(1) < 0.5) & (shins.min(1) > 0.6) & (trunk > 0.6),
            "lying": joints[:, [PELVIS, HEAD], 2].max(1) < 0.4,
            "bending": (trunk < 0.6) & (joints[:, PELVIS, 2] > 0.4),
            "any": np.ones(len(joints), bool),
        }
        self.numbers = {name: np.flatnonzero(mask if mask.any() else found["any"]) for name, mask in found.items()}

    def draw(self, posture: Posture, rng: np.random.Generator) -> np.ndarray:
        """A skeleton (15, 3) at the origin, facing +x."""
        if posture == "falling":
            return _in_a_fall(self._one_of(self.upright, rng), rng)
        joints = self._one_of(self.numbers[posture], rng)
        if posture == "lying" and rng.random() < 0.6:  # Few were recorded lying, so lay down some who stood.
            return _laid_down(self._one_of(self.upright, rng), rng.uniform(-np.pi, np.pi))
        if posture == "bending" and rng.random() < 0.4:  # Few were recorded bending far.
            return _bent_over(self._one_of(self.upright, rng), np.radians(rng.uniform(35, 125)), rng.random())
        if posture in ("walking", "sitting") and rng.random() < BORROWED_ARMS:
            return _with_arms_of(self._one_of(self.upright, rng), joints)
        return joints

    def signalling(self, joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """That skeleton with a hand lifted: as someone was recorded, or in a made-up signal."""
        if len(self._lifting) and rng.random() < RECORDED_SIGNAL:
            return _with_arms_of(self._one_of(self._lifting, rng), joints)
        poses = give_signal(rng.choice(list(SIGNALS)), joints, MADE_UP_RATE, rng)
        return poses[int(rng.uniform(0.25, 0.75) * len(poses))]

    def at_ease(self, rng: np.random.Generator) -> np.ndarray:
        """Someone who stands with their arms down."""
        return self._one_of(self._at_ease if len(self._at_ease) else self.upright, rng)

    def _one_of(self, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.joints[numbers[rng.integers(len(numbers))]].copy()


def _rise(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The sine of a bone's slope."""
    return (high - low)[..., 2] / np.linalg.norm(high - low, axis=-1).clip(1e-3)


def _with_arms_of(other: np.ndarray, joints: np.ndarray) -> np.ndarray:
    changed = joints.copy()
    for part in (ELBOWS, WRISTS):
        changed[part] = joints[SHOULDERS] + other[part] - other[SHOULDERS]
    return changed


def _in_a_fall(joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At any height of the head, from the start of a fall to its end."""
    poses = fall(np.stack([joints, joints]), MADE_UP_RATE, rng)
    heights = poses[:, HEAD, 2]
    pose = poses[np.abs(heights - rng.uniform(0, 0.9) * heights[0]).argmin()]
    return pose - pose[PELVIS] * np.array([1, 1, 0], np.float32)


def _bent_over(joints: np.ndarray, angle: float, hanging: float) -> np.ndarray:
    """Forward, at the hips. The arms turn with the trunk, or by the share `hanging` keep their direction."""

    def turned(offsets: np.ndarray, by: float) -> np.ndarray:
        return Rotation.from_euler("y", by).apply(offsets)

    bent = joints.copy()
    trunk = [NECK, HEAD, *SHOULDERS]
    bent[trunk] = joints[PELVIS] + turned(joints[trunk] - joints[PELVIS], angle)
    for part in (ELBOWS, WRISTS):
        bent[part] = bent[SHOULDERS] + turned(joints[part] - joints[SHOULDERS], angle * (1 - hanging) ** 2)
    return bent


def _laid_down(joints: np.ndarray, roll: float) -> np.ndarray:
    """On the back, a side or the front, by `roll` about the body's long axis."""
    x, y, z = (joints - joints[PELVIS]).T
    height = np.cos(roll) * x - np.sin(roll) * y
    flattened = 0.4 * height  # The limbs rest on the floor.
    flattened[SHOULDERS + HIPS] = height[SHOULDERS + HIPS]
    return np.stack([-z, np.sin(roll) * x + np.cos(roll) * y, flattened - flattened.min()], 1)

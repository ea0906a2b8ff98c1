"""Made-up falls, since few are recorded; and lying down on purpose, which is none."""

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.people.skeleton import ANKLES, ELBOWS, HEAD, HIPS, KNEES, NECK, PELVIS, SHOULDERS, WRISTS

FALL_SECONDS = 0.55, 1.3
LYING_DOWN_SECONDS = 3.0, 4.5
AFTER_SECONDS = 1.3  # On the floor
FLOOR_M = 0.07  # The height of a joint that rests on it


def fall(before: np.ndarray, rate: float, rng: np.random.Generator, on_purpose: bool = False) -> np.ndarray:
    """The joints `before` (T, 15, 3), of someone who stands, walks or sits facing +x, and then their way down.

    They trip, slip, faint or slide off a seat, by the direction and by how far their knees give way.
    """
    frames = round(rate * rng.uniform(*(LYING_DOWN_SECONDS if on_purpose else FALL_SECONDS)))
    time = np.minimum(np.arange(1, frames + AFTER_SECONDS * rate) / frames, 1)
    buckling = rng.uniform(0.8, 1) if on_purpose else rng.choice([rng.uniform(0, 0.3), rng.uniform(0.3, 1)])
    crouch = buckling * np.interp(time, [0, 0.45, 0.7, 1], [0, 1, 1, rng.uniform(0.1, 0.7)])
    tipped = _ease(np.clip((time - 0.35) / 0.65, 0, 1)) if on_purpose else time ** rng.uniform(1.6, 3)

    place = before[-1, PELVIS] * [1, 1, 0]
    start = before[-1] - place
    poses = start + crouch[:, None, None] * (_crouched(start, rng) - start)
    bracing = rng.normal([0.5, 0, 0], 0.6, (2, 2, 3))  # The directions of both upper arms and forearms
    _reach(poses, bracing, rng.uniform(0.2, 1) * _ease(np.minimum(1.6 * time, 1)))

    direction = rng.uniform(0, 2 * np.pi)
    axis = np.array([-np.sin(direction), np.cos(direction), 0])
    twist = Rotation.from_rotvec(np.outer(tipped * rng.normal(0, 0.5), [0, 0, 1]))
    turns = (Rotation.from_rotvec(np.outer(tipped * np.pi / 2, axis)) * twist).as_matrix()
    pivot = poses[:, ANKLES].mean(1, keepdims=True)
    poses = np.einsum("tij,tkj->tki", turns, poses - pivot) + start[ANKLES].mean(0)
    poses[..., :2] -= rng.uniform(0, 0.7) * poses[:, None, PELVIS, :2]  # The feet slide away.
    poses[..., 2] -= poses[..., 2].min(1, keepdims=True)
    poses[..., 2] = FLOOR_M + poses[..., 2] * (1 - 0.55 * tipped[:, None] ** 6)  # The limbs come to rest.
    momentum = (before[-1, PELVIS] - before[-2, PELVIS]) * [1, 1, 0] * frames
    return np.concatenate([before, poses + place + np.outer(time - time**2 / 2, momentum)[:, None]], dtype=np.float32)


def _ease(share: np.ndarray) -> np.ndarray:
    return share * share * (3 - 2 * share)


def _crouched(pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the knees bent and the trunk leaning forward."""
    shin = np.linalg.norm(pose[KNEES] - pose[ANKLES], axis=1).mean()
    crouched = pose.copy()
    crouched[KNEES] = pose[ANKLES] + shin * np.array([0.7, 0, 0.7])
    crouched[HIPS] = crouched[KNEES] + shin * np.array([-0.99, 0, 0.1])
    crouched[PELVIS] = crouched[HIPS].mean(0)
    upper = [NECK, HEAD, *SHOULDERS, *ELBOWS, *WRISTS]
    crouched[upper] = crouched[PELVIS] + Rotation.from_euler("y", rng.uniform(0, 0.8)).apply(pose[upper] - pose[PELVIS])
    return crouched


def _reach(poses: np.ndarray, directions: np.ndarray, shares: np.ndarray) -> None:
    """Move the arms of `poses` toward `directions`, by each frame's share."""
    bones = np.diff(poses[:, [SHOULDERS, ELBOWS, WRISTS]], axis=1)
    wanted = directions / np.linalg.norm(directions, axis=-1, keepdims=True) * np.linalg.norm(bones, axis=-1)[..., None]
    bones += shares[:, None, None, None] * (wanted - bones)
    poses[:, [ELBOWS, WRISTS]] = poses[:, None, SHOULDERS] + bones.cumsum(1)

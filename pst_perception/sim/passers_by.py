"""Simulated people and street furniture, to be cast into real scans. Each stands at the origin and faces +x."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pst_perception.datasets.motion import Clip
from pst_perception.errors import PstError
from pst_perception.sim import things
from pst_perception.sim.body import SPHERES_A_BONE, Body
from pst_perception.sim.interiors import Shape
from pst_perception.sim.performances import activity_of
from pst_perception.sim.postures import Posture, Postures, facing_x

POSTURES: dict[Posture, float] = {
    "walking": 0.7,
    "carrying": 0.05,
    "any": 0.1,
    "sitting": 0.08,
    "bending": 0.05,
    "lying": 0.02,
}
CYCLIST_SHARE = 0.12
WHEEL_M = 0.34  # Its radius
KEPT_SPHERES = [0, 2, 4, 6, 9]  # Of each bone's. A LiDAR sees no finer.


class Walker(NamedTuple):
    before: np.ndarray  # Spheres (S, 4), a scan earlier
    now: np.ndarray


def people(clips: Sequence[Clip], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    postures = Postures(clips)
    names = list(POSTURES)
    bodies = []
    for _ in range(count):
        cycles = rng.random() < CYCLIST_SHARE
        posture = "walking" if cycles else names[rng.choice(len(names), p=list(POSTURES.values()))]
        spheres = _coarse(Body.random(rng).spheres(postures.draw(posture, rng)[None]))[0]
        bodies.append(_on_a_bicycle(spheres, rng) if cycles else spheres)
    return bodies


def walkers(clips: Sequence[Clip], count: int, rate: float, rng: np.random.Generator) -> list[Walker]:
    """They step on the spot."""
    walks = [clip for clip in clips if activity_of(clip.label) == "walk" and len(clip.joints) > 3 * clip.rate / rate]
    if not walks:
        raise PstError("no clip of the recorded motion is labelled as walking")
    pairs = []
    for number in rng.integers(len(walks), size=count):
        joints = walks[number].resampled(rate)
        joints = joints[rng.integers(len(joints) - 1) :][:2]
        pairs.append(Walker(*_coarse(Body.random(rng).spheres(facing_x(joints, joints)))))
    return pairs


def street_furniture(rng: np.random.Generator) -> Shape:
    """What stands about as people do, and is none."""
    kind = rng.random()
    if kind < 0.2:
        return things.plant(rng), "vegetation"
    if kind < 0.55:
        return _post(rng), "pole"
    if kind < 0.62:
        return _bicycle() * [1, 1, rng.uniform(0.9, 1.1), 1], "vehicle"
    return things.KINDS[rng.integers(len(things.KINDS))](rng), "structure"


def vehicle(rng: np.random.Generator) -> np.ndarray:
    """A car, or now and then a van or a bus, of boxes."""
    length, width, waist = rng.uniform([3.6, 1.6, 0.5], [5, 2, 0.8])
    if rng.random() < 0.15:
        return things.block(np.array([rng.uniform(4.5, 11), width + 0.4, rng.uniform(1.7, 3)]), 0.3)
    cabin = np.array([rng.uniform(0.4, 0.7) * length, width - 0.3, rng.uniform(0.35, 0.65)])
    parts = [
        things.block(np.array([length, width - 0.4, waist - 0.15]), 0.25),
        things.block(np.array([length - 0.5, width, waist]), 0.2),
        things.block(cabin, 0.2 + waist, rng.uniform(-0.15, 0) * length),
    ]
    return np.vstack(parts)


def _post(rng: np.random.Generator) -> np.ndarray:
    """A bollard or a lamp post, perhaps with a sign, a beacon's board or a bin on it."""
    width = rng.uniform(0.05, 0.25)
    height = rng.uniform(0.8, 2) if rng.random() < 0.5 else rng.uniform(2, 6)
    parts = [things.block(np.array([width, width, height]))]
    if rng.random() < 0.6:
        size = rng.uniform([0.02, 0.2, 0.3], [0.4, 0.7, min(height, 1.2)])
        parts.append(
            things.block(size, rng.uniform(0.1, 1) * (min(height, 3) - size[2]), rng.uniform(0, 0.5) * size[0])
        )
    return np.vstack(parts)


def _coarse(spheres: np.ndarray) -> np.ndarray:
    return spheres.reshape(len(spheres), -1, SPHERES_A_BONE, 4)[:, :, KEPT_SPHERES].reshape(len(spheres), -1, 4)


def _on_a_bicycle(body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The class `person` includes riders, with what they ride."""
    rider = body.copy()
    rider[:, 0] += rng.uniform(0.1, 0.7) * np.abs(rider[:, 2] - 0.95) - 0.25
    rider[:, 2] = 0.25 + rng.uniform(0.8, 0.92) * rider[:, 2]
    return np.vstack([rider, _bicycle()])


def _bicycle() -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 28)
    wheel = np.stack([WHEEL_M * np.cos(angles), 0 * angles, WHEEL_M * (1 + np.sin(angles)), 0 * angles + 0.04], 1)
    frame = np.linspace([-0.5, 0, WHEEL_M, 0.04], [0.45, 0, 1, 0.04], 14)
    return np.vstack([wheel - [0.53, 0, 0, 0], wheel + np.array([0.53, 0, 0, 0]), frame])

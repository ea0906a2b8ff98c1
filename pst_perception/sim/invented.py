"""Invented gestures: random paths of the hands. Telling hundreds apart prepares a network for taught ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pst_perception.sim import scripted
from pst_perception.sim.signals import seated

PREFIX = "invented "  # Of their labels
REACH = [0.05, -0.6, -0.55], [0.95, 0.9, 0.9]  # The corners of where a hand goes, as in motions.yaml
DRAWING_CHANCE = 0.4  # That the hand stays in an upright plane
REPEAT_CHANCE = 0.3
SECOND_HAND_CHANCES = 0.7, 0.2, 0.1  # That it rests, mirrors the first, or has a path of its own
TRUNK_CHANCE = 0.3
BACKWARDS_CHANCE = 0.35  # That a gesture is followed by its reverse
REST_SECONDS = 0.4  # Before and after
Gesture = dict[str, Any]  # Like an entry of motions.yaml


def invent(rng: np.random.Generator) -> Iterator[Gesture]:
    """Without end."""
    while True:
        gesture = _gesture(rng)
        yield gesture
        if rng.random() < BACKWARDS_CHANCE:
            yield gesture | {part: gesture[part][::-1] for part in scripted.PARTS if part in gesture}


def perform(gesture: Gesture, stance: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """The joints (T, 15, 3) of one take, in someone's own style and on the legs of the pose `stance`."""
    before, after = (scripted.stand(REST_SECONDS, rate, rng) for _ in range(2))
    poses = np.concatenate([before, scripted.play(scripted.in_own_style(gesture, rng), rate, rng), after])
    poses[:, :2] += rng.normal(0, 0.05, (2, 3))  # Everyone carries their arms,
    poses[:, 4] += rng.normal(0, 4, 3)  # and their trunk, in their own way.
    return seated(scripted.joints(poses), stance)


def _gesture(rng: np.random.Generator) -> Gesture:
    repeat = 1 + (rng.random() < REPEAT_CHANCE)
    count = int(rng.integers(3, 7) if repeat == 1 else rng.integers(2, 4))
    gesture = {"seconds": 0.8 + count * repeat * rng.uniform(0.2, 0.35), "repeat": repeat, "right": _path(count, rng)}
    second_hand = rng.choice(3, p=SECOND_HAND_CHANCES)
    if second_hand:
        gesture["left"] = gesture["right"] if second_hand == 1 else _path(count, rng)
    if rng.random() < TRUNK_CHANCE:
        gesture["trunk"] = list(rng.normal([4, 0, 0], [6, 3, 18], (count, 3)))
    return gesture


def _path(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    if rng.random() < DRAWING_CHANCE:
        middle = rng.uniform([0.5, -0.15, -0.1], [0.8, 0.35, 0.35])
        turn = rng.choice([-1, 1]) * rng.uniform(1.0, np.pi)
        angles = rng.uniform(0, 2 * np.pi) + turn * np.arange(count) + rng.normal(0, 0.3, count)
        keys = middle + rng.uniform(0.3, 0.6) * np.stack([0 * angles, np.cos(angles), np.sin(angles)], 1)
    else:
        keys = rng.uniform(*REACH, (count, 3))
    lengths = np.linalg.norm(keys, axis=1, keepdims=True)
    return list(keys * lengths.clip(0.35, 1) / lengths)

"""Motion that needs no recordings: standing, walking and the key poses of motions.yaml.

A pose holds three numbers for each of PARTS, and `joints` makes a skeleton of it.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from pst_perception.people.skeleton import ANKLES, ELBOWS, HEAD, HIPS, JOINTS, KNEES, NECK, PELVIS, SHOULDERS, WRISTS

PARTS = ("right", "left", "right_foot", "left_foot", "trunk")
REST = np.array([[0.06, 0.1, -0.97], [0.06, 0.1, -0.97], [0, 0, 0], [0, 0, 0], [0, 0, 0]])
JITTER = np.array([0.06, 0.06, 0.02, 0.02, 2.5])[:, None]  # How far one take's key pose is from another's.
ARM, LEG, HIP_HEIGHT = 0.62, 0.86, 0.92  # Of a person of 1.75 m


@cache
def motions() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name("motions.yaml").read_text(encoding="utf-8"))


def stand(seconds: float, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Poses (T, parts, 3) of someone who stands and sways a little."""
    time = np.arange(round(seconds * rate))[:, None, None] / rate
    sway = np.sin(time * rng.uniform(0.5, 2, REST.shape) + rng.uniform(0, 2 * np.pi, REST.shape))
    return REST + sway * JITTER * np.array([0.3, 0.3, 0, 0, 0.4])[:, None]


def perform(name: str, rate: float, rng: np.random.Generator, freely: bool = False) -> np.ndarray:
    """Poses (T, parts, 3) of one take of a motion in motions.yaml. `freely` is in some performer's own style."""
    motion = (motions()["actions"] | motions()["others"])[name]
    return play(in_own_style(motion, rng) if freely else motion, rate, rng)


def play(motion: dict[str, Any], rate: float, rng: np.random.Generator) -> np.ndarray:
    poses = stand(motion["seconds"] * rng.uniform(0.85, 1.15), rate, rng)
    progress = np.linspace(0, 1, len(poses)) ** rng.uniform(0.85, 1.15)
    for i, part in enumerate(PARTS):
        if part in motion:
            keys = np.array(motion[part] * motion.get("repeat", 1)) - REST[i]
            keys = keys * rng.uniform(0.9, 1.1) + rng.normal(size=keys.shape) * JITTER[i]
            keys = np.pad(keys, ((1, 1), (0, 0)))
            poses[:, i] += PchipInterpolator(np.linspace(0, 1, len(keys)), keys)(progress)
    return poses


def in_own_style(motion: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """One of its ways, with the hands' paths larger or smaller and elsewhere. Only a trunk that leads must follow."""
    ways: list[dict[str, Any]] = [{}, *motion.get("or", ())]
    motion = motion | ways[rng.integers(len(ways))]
    size = rng.uniform(0.6, 1.1)
    shift = rng.normal(0, 0.09, 3)
    for hand in (hand for hand in PARTS[:2] if hand in motion):
        keys = np.array(motion[hand])
        motion[hand] = list(keys.mean(0) + (keys - keys.mean(0)) * size + shift * [1, "left" not in motion, 1])
    if "trunk" in motion:
        keys = np.array(motion["trunk"])
        motion["trunk"] = list(keys * (rng.uniform(0.75, 1.05) if abs(keys).max() > 30 else rng.uniform(0, 1.5)))
    return motion


def walk(speeds: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Poses (T, parts, 3) of someone who walks at `speeds` (T,), in metres a second."""
    poses = stand(len(speeds) / rate, rate, rng)
    cadence = rng.uniform(0.85, 1.15) * (0.6 + 0.28 * speeds)  # Strides a second
    phase = 2 * np.pi * (np.cumsum(cadence) / rate + rng.random())
    reach = speeds / cadence / 4
    lift = rng.uniform(0.05, 0.14)
    swing = rng.uniform(0.2, 1.3)
    for side, sign in enumerate((1, -1)):
        poses[:, side, 0] -= sign * swing * reach * np.sin(phase)
        poses[:, 2 + side, 0] += sign * reach * np.sin(phase)
        poses[:, 2 + side, 2] += lift * np.minimum(speeds * 3, 1) * np.maximum(sign * np.cos(phase), 0)
    return poses


def march(rate: float, rng: np.random.Generator) -> np.ndarray:
    """Poses (T, parts, 3) of someone who walks on the spot. It may be as brisk as jogging, but the arms hang."""
    poses = stand(rng.uniform(2, 3.2), rate, rng)
    time = np.arange(len(poses)) / rate
    wave = np.sin(2 * np.pi * (rng.uniform(0.7, 1.7) * time + rng.random())) * (3 * np.minimum(time, time[::-1])).clip(
        0, 1
    )
    swing, lift, ahead, bend = rng.uniform([0.1, 0.05, -0.7, 0], [1.1, 0.3, 0.5, 0.35])
    for side, sign in enumerate((1, -1)):
        angle = sign * swing * wave + 0.1
        length = 0.97 - bend * np.sin(angle).clip(0)  # The elbow bends a little as the arm comes forward.
        poses[:, side] += np.stack([np.sin(angle) * length, -0.2 * angle, 0.97 - np.cos(angle) * length], 1)
        poses[:, 2 + side] += np.outer(lift * (-sign * wave).clip(0), [ahead, 0, 1])
    poses[:, 4, 2] += rng.uniform(0, 12) * wave
    return poses


def wander(
    seconds: float, rate: float, area: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Poses, places (T, 2) and headings (T,) of someone who walks about in `area` (2 corners), with stops."""
    place, goal = rng.uniform(area[0], area[1], (2, 2))
    heading = rng.uniform(-np.pi, np.pi)
    speed = 0.0
    pace = rng.uniform(0.5, 1.4)
    wait = 0.0
    path = []
    for _ in range(round(seconds * rate)):
        if np.linalg.norm(goal - place) < 0.35:
            goal = rng.uniform(*area)
            pace = rng.uniform(0.5, 1.4)
            wait = rng.choice([0, 0, rng.uniform(1, 4)])
        wait -= 1 / rate
        turn = 0.0 if wait > 0 else np.angle(complex(*(goal - place)) * np.exp(-1j * heading))
        heading += np.clip(4 * turn, -2.5, 2.5) / rate
        speed += ((0 if wait > 0 else pace * max(np.cos(turn), 0.2)) - speed) * 3 / rate
        place = place + speed / rate * np.array([np.cos(heading), np.sin(heading)])
        path.append((*place, heading, speed))
    track = np.array(path)
    return walk(track[:, 3], rate, rng), track[:, :2], track[:, 2]


def joints(poses: np.ndarray) -> np.ndarray:
    """The skeleton (T, 15, 3) of a person who stands at the origin and faces +x."""
    bend, lean, turn = poses[:, 4].T
    trunk = Rotation.from_euler("zxy", np.stack([turn, -lean, bend], 1), degrees=True)
    pelvis = [0, 0, HIP_HEIGHT] - np.sin(np.radians(bend))[:, None].clip(0) * [0.2, 0, 0.08]
    skeleton = np.empty((len(poses), len(JOINTS), 3))
    skeleton[:, PELVIS] = pelvis
    skeleton[:, NECK] = pelvis + trunk.apply([0, 0, 0.5])
    skeleton[:, HEAD] = pelvis + trunk.apply([0.02, 0, 0.71])
    for part, side, outward in ((0, 1, -1), (1, 0, 1)):  # PARTS has the right side first, and JOINTS the left.
        flip = np.array([1, outward, 1])
        shoulder = pelvis + trunk.apply(flip * [0, 0.185, 0.48])
        elbow, wrist = _limb(shoulder, poses[:, part] * flip * ARM, ARM, flip * [-0.4, 0.5, -0.7])
        hip = pelvis + flip * [0, 0.09, 0]
        foot = flip * (poses[:, 2 + part] + [0, 0.11, 0.06])
        foot[:, 2] = foot[:, 2].clip(0.06)
        knee, ankle = _limb(hip, foot - hip, LEG, flip * [1, 0.1, 0.2])
        numbers = [pair[side] for pair in (SHOULDERS, ELBOWS, WRISTS, HIPS, KNEES, ANKLES)]
        skeleton[:, numbers] = np.stack([shoulder, elbow, wrist, hip, knee, ankle], 1)
    return skeleton


def _limb(root: np.ndarray, reach: np.ndarray, length: float, pole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle joint and the end of a limb of two equal bones, which bends toward `pole`."""
    distance = np.linalg.norm(reach, axis=1, keepdims=True)
    along = reach / distance
    distance = distance.clip(max=length)
    across = pole - along * (along @ pole)[:, None]
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    return root + along * distance / 2 + across * np.sqrt(length**2 - distance**2) / 2, root + along * distance

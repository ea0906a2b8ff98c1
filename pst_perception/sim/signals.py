"""Made-up hand signals, for those that few people were recorded giving. Directions are x ahead, y left and z up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pst_perception.people.skeleton import ANKLES, ELBOWS, HIPS, KNEES, PELVIS, SHOULDERS, WRISTS

REST_SECONDS = 0.4  # Before and after
LIFT_SECONDS = 0.35, 0.7
HOLD_SECONDS = 0.7, 2.0
BRISK_LIFT_SECONDS = 0.25, 0.45
BRISK_HOLD_SECONDS = 0.5, 1.4
BRISK_CHANCE = 0.6  # Of a wave


class Signal(NamedTuple):
    """Of the left arm: the directions of its upper arm and forearm while it is held up."""

    upper: np.ndarray
    lower: np.ndarray
    swing: np.ndarray = np.zeros(3)  # Added to the forearm's, times a sine
    hertz: float = 0.0
    both_arms: bool = False
    brisk: bool = False  # It is lifted fast, and soon dropped.


def _direction(outward: float, up: float) -> np.ndarray:
    """From degrees."""
    yaw, rise = np.radians([outward, up])
    return np.array([np.cos(rise) * np.cos(yaw), np.cos(rise) * np.sin(yaw), np.sin(rise)])


def _point(rng: np.random.Generator) -> Signal:
    outward, up = rng.uniform([-15, -25], [95, 30])
    return Signal(_direction(outward + rng.uniform(0, 10), up - rng.uniform(0, 12)), _direction(outward, up))


def _stop(rng: np.random.Generator) -> Signal:
    upper = _direction(rng.uniform(0, 25), rng.uniform(-35, 10))
    return Signal(upper, _direction(rng.uniform(-15, 10), rng.uniform(15, 60)))


def _raise_hand(rng: np.random.Generator) -> Signal:
    return Signal(
        _direction(rng.uniform(10, 90), rng.uniform(20, 80)), _direction(rng.uniform(-90, 90), rng.uniform(70, 90))
    )


def _wave(rng: np.random.Generator) -> Signal:
    if rng.random() < BRISK_CHANCE:
        return _greeting(rng)
    upper = _direction(rng.uniform(30, 90), rng.uniform(-60, 55))
    swing = np.array([0, rng.uniform(0.25, 0.8), 0])
    return Signal(upper, _direction(rng.uniform(0, 70), rng.uniform(60, 88)), swing, rng.uniform(1, 2.6))


def _greeting(rng: np.random.Generator) -> Signal:
    """A quick wave beside the head or before it."""
    upper = _direction(rng.uniform(-5, 55), rng.uniform(-60, 35))
    lower = _direction(rng.uniform(-70, 40), rng.uniform(55, 85))
    swing = np.array([0, rng.uniform(0.2, 0.65), 0])
    return Signal(upper, lower, swing, rng.uniform(2, 5), brisk=True)


def _clap(rng: np.random.Generator) -> Signal:
    upper = _direction(rng.uniform(-5, 30), rng.uniform(-80, -45))
    up = rng.uniform(5, 45)
    shut = _direction(rng.uniform(-55, -42), up)
    apart = _direction(rng.uniform(-25, 15), up)
    return Signal(upper, (shut + apart) / 2, (apart - shut) / 2, rng.uniform(1.8, 4.5), both_arms=True)


def _hold(rng: np.random.Generator) -> Signal:
    """The hands rest before the body, as with a phone or a book. It keeps that pose alone from being a clap."""
    clap = _clap(rng)
    return Signal(clap.upper, clap.lower + rng.uniform(-1, 1) * clap.swing, both_arms=True)


def _beckon(rng: np.random.Generator) -> Signal:
    upper = _direction(rng.uniform(0, 35), rng.uniform(-65, -10))
    up = rng.uniform(35, 70)
    swing = _direction(rng.uniform(-10, 25), up - 90) * rng.uniform(0.45, 1.2)
    return Signal(upper, _direction(rng.uniform(-25, 10), up), swing, rng.uniform(1, 2.2))


SIGNALS: dict[str, Callable[[np.random.Generator], Signal]] = {
    "point": _point,
    "stop": _stop,
    "raise_hand": _raise_hand,
    "wave": _wave,
    "beckon": _beckon,
    "clap": _clap,
    "hold": _hold,
}


def give_signal(name: str, pose: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """The joints (T, 15, 3) of someone in `pose`, facing +x, who gives a signal with their left arm or with both."""
    signal = SIGNALS[name](rng)
    times = np.cumsum([REST_SECONDS, *_durations(signal, rng), REST_SECONDS])
    time = np.arange(0, times[-1], 1 / rate)
    raised = np.interp(time, times[:4], [0, 1, 1, 0])[:, None]
    raised = raised * raised * (3 - 2 * raised)
    swing = signal.swing * np.sin(2 * np.pi * signal.hertz * (time - times[1]))[:, None] * raised**3

    joints = np.tile(pose, (len(time), 1, 1))
    joints += rng.normal(0, 0.002, (len(time), 1, 3)).cumsum(0) * pose[:, 2:] * [1, 1, 0]  # The body sways.
    through_the_front = np.array([1.2, 0, 0]) * raised * (1 - raised)
    for side in (0, 1) if signal.both_arms else (0,):
        arm = SHOULDERS[side], ELBOWS[side], WRISTS[side]
        mirror = [1, -1 if side else 1, 1]
        for start, end, wanted in zip(arm, arm[1:], (signal.upper, signal.lower + swing), strict=False):
            length = np.linalg.norm(pose[end] - pose[start])
            bone = (pose[end] - pose[start]) / length * (1 - raised) + wanted * mirror * raised + through_the_front
            joints[:, end] = joints[:, start] + length * bone / np.linalg.norm(bone, axis=1, keepdims=True)
    return joints


def _durations(signal: Signal, rng: np.random.Generator) -> tuple[float, float, float]:
    """The seconds in which the arm is lifted, held and dropped."""
    if signal.brisk:
        lift, drop = rng.uniform(*BRISK_LIFT_SECONDS, 2)
        return lift, rng.uniform(*BRISK_HOLD_SECONDS), drop
    lift, drop = rng.uniform(*LIFT_SECONDS, 2)
    return lift, max(rng.uniform(*HOLD_SECONDS), 2 / signal.hertz if signal.hertz else 0), drop


def seated(joints: np.ndarray, sitting: np.ndarray) -> np.ndarray:
    """The upper body of `joints` (T, 15, 3), on the legs of the pose `sitting`."""
    result = joints - joints[:, None, PELVIS] + sitting[PELVIS]
    result[:, HIPS + KNEES + ANKLES] = sitting[HIPS + KNEES + ANKLES]
    return result

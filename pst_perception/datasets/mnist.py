"""Moving MNIST as point clouds (Fan et al., 2021): a digit of 128 points moves and bounces for 16 frames."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from pst_perception.datasets.common import Video, archive_keys, reading

FRAMES = 16
POINTS = 128
AREA = 64
DIGIT = 28
PIXEL = 1 / 32  # Metres
VELOCITIES = [(speed * x, speed * y) for speed in (1, 2) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
MOTIONS = list(product(product((1, 3, 5), repeat=2), VELOCITIES, "xy"))  # Places count in sixths of the free range.
CLASSES = tuple(f"from {x},{y} by {u},{v} squeezing {axis}" for (x, y), (u, v), axis in MOTIONS)
TAKES = {"train": 50, "test": 10}  # Of each motion


def move(digit: np.ndarray, motion: int, seed: int) -> np.ndarray:
    """The clip (FRAMES, POINTS, 2), in pixels of the area."""
    (place, velocity, axis) = MOTIONS[motion]
    free = AREA - DIGIT
    ink = np.argwhere(digit.T > 16)
    points = ink[np.resize(np.random.default_rng(seed).permutation(len(ink)), POINTS)] - DIGIT / 2
    time = np.arange(1, FRAMES + 1)[:, None, None]
    corner = free - abs((np.multiply(place, free / 6) + (time - 1) * velocity) % (2 * free) - free)
    squeeze = np.where(np.array(["x", "y"]) == axis, abs(0.4 - 0.05 * time) + 0.6, 1)
    return points * squeeze + DIGIT / 2 + corner


def _frames(digit: np.ndarray, motion: int, seed: int, _: Path) -> list[np.ndarray]:
    return list(np.insert((move(digit, motion, seed) - AREA / 2) * PIXEL, 2, 0, axis=2).astype(np.float32))


def is_dataset(path: Path) -> bool:
    return path.is_file() and path.suffix == ".npz" and bool(archive_keys(path) & {"x_train", "x_test"})


def find_videos(path: Path, split: str) -> list[Video]:
    """Each clip has a digit of its own. Subjects 1 to 5 are fifths of the training digits."""
    videos = []
    for part in TAKES if split == "all" else [split]:
        with reading(path, "MNIST file with x_train and x_test"), np.load(path) as file:
            digits = file[f"x_{part}"].reshape(-1, DIGIT, DIGIT)[: TAKES[part] * len(MOTIONS)]
        for number, digit in enumerate(digits):
            take, motion = divmod(number, len(MOTIONS))
            read = partial(_frames, digit, motion, number)
            videos.append(Video(path, CLASSES[motion], 1 + take % 5 + 5 * (part == "test"), read, ordered=True))
    return videos

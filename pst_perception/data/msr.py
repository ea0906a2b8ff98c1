"""MSR-Action3D (Li, Zhang and Liu, 2010): depth videos of one person, with the background cut away."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.io import loadmat

from pst_perception.errors import PstError

CLASSES = (
    "high_arm_wave", "horizontal_arm_wave", "hammer", "hand_catch", "forward_punch", "high_throw", "draw_x",
    "draw_tick", "draw_circle", "hand_clap", "two_hand_wave", "side_boxing", "bend", "forward_kick",
    "side_kick", "jogging", "tennis_swing", "tennis_serve", "golf_swing", "pickup_throw",
)  # fmt: skip
RATE = 15.0
FOCAL_LENGTH = 280.0
METRES_PER_UNIT = 0.00514  # Estimated from the set's metric skeletons.
LAST_TRAINING_SUBJECT = 5
Split = Literal["train", "test", "all"]
_NAME = re.compile(r"a(\d\d)_s(\d\d)_e\d\d_sdepth\.(mat|bin)")


@dataclass(frozen=True)
class Video:
    path: Path
    label: str
    subject: int

    def frames(self) -> list[np.ndarray]:
        """Each frame's points (N, 3), in metres and optical axes."""
        try:
            depths = _read_depths(self.path)
        except Exception as error:  # SciPy raises many kinds for a damaged file.
            raise PstError(f"{self.path} is damaged or is no MSR-Action3D depth video ({error!r})") from None
        frames = [_back_project(depth) for depth in depths]
        if not frames or not all(map(len, frames)):
            raise PstError(f"{self.path} has no frames, or an empty one")
        return frames


def _read_depths(path: Path) -> np.ndarray:
    if path.suffix == ".mat":
        return np.ascontiguousarray(loadmat(path)["depth"].transpose(2, 0, 1))
    words = np.fromfile(path, "<u4")
    frames, width, height = words[:3]
    return words[3:].reshape(frames, height, width)


def _back_project(depth: np.ndarray) -> np.ndarray:
    rows, columns = np.divmod(np.flatnonzero(depth != 0), depth.shape[1])
    z = depth[rows, columns] * METRES_PER_UNIT
    x, y = (columns - depth.shape[1] / 2) * z / FOCAL_LENGTH, (rows - depth.shape[0] / 2) * z / FOCAL_LENGTH
    return np.stack([x, y, z], 1, dtype=np.float32)


def is_dataset(folder: Path) -> bool:
    return folder.is_dir() and any(_NAME.fullmatch(path.name) for path in folder.iterdir())


def find_videos(folder: Path, split: Split) -> list[Video]:
    if not is_dataset(folder):
        raise PstError(f"{folder} is no folder of MSR-Action3D videos, named like a01_s01_e01_sdepth.mat")
    videos = {}
    for path in sorted(folder.iterdir()):
        if match := _NAME.fullmatch(path.name):
            action, subject = int(match[1]), int(match[2])
            if not 1 <= action <= len(CLASSES):
                raise PstError(f"{path} names action {action}, but MSR-Action3D has 1 to {len(CLASSES)}")
            if split in ("all", "train" if subject <= LAST_TRAINING_SUBJECT else "test"):
                videos[path.stem] = Video(path, CLASSES[action - 1], subject)
    if not videos:
        raise PstError(f"{folder} has no {split} videos: subjects 1 to 5 train, and the others test")
    return list(videos.values())

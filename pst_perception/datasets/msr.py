"""MSR-Action3D (Li, Zhang and Liu, 2010): depth videos of one person, with the background cut away."""

import re
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from pst_perception.datasets.common import Video, back_project
from pst_perception.errors import PstError

CLASSES = (
    "high_arm_wave", "horizontal_arm_wave", "hammer", "hand_catch", "forward_punch", "high_throw", "draw_x",
    "draw_tick", "draw_circle", "hand_clap", "two_hand_wave", "side_boxing", "bend", "forward_kick",
    "side_kick", "jogging", "tennis_swing", "tennis_serve", "golf_swing", "pickup_throw",
)  # fmt: skip
FOCAL_LENGTH = 280.0
METRES_PER_UNIT = 0.00514  # Estimated from the set's metric skeletons.
LAST_TRAINING_SUBJECT = 5
_NAME = re.compile(r"a(\d\d)_s(\d\d)_e\d\d_sdepth\.(mat|bin)")


def _read(path: Path) -> list[np.ndarray]:
    if path.suffix == ".mat":
        depths = np.ascontiguousarray(loadmat(path)["depth"].transpose(2, 0, 1))
    else:
        words = np.fromfile(path, "<u4")
        depths = words[3:].reshape(words[[0, 2, 1]])
    return [back_project(depth, FOCAL_LENGTH, METRES_PER_UNIT) for depth in depths]


def is_dataset(folder: Path) -> bool:
    return folder.is_dir() and any(_NAME.fullmatch(path.name) for path in folder.iterdir())


def find_videos(folder: Path, split: str) -> list[Video]:
    videos = {}
    for path in sorted(folder.iterdir()):
        if match := _NAME.fullmatch(path.name):
            action = int(match[1])
            subject = int(match[2])
            if not 1 <= action <= len(CLASSES):
                raise PstError(f"{path} names action {action}, but MSR-Action3D has 1 to {len(CLASSES)}")
            if split in ("all", "train" if subject <= LAST_TRAINING_SUBJECT else "test"):
                videos[path.stem] = Video(path, CLASSES[action - 1], subject, _read)
    return list(videos.values())

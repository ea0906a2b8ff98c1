"""NTU RGB+D 60 and 120 (Shahroudy et al., 2016; Liu et al., 2019): masked depth images at 30 Hz."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from pst_perception.datasets.common import Video, back_project, reading

CLASSES = tuple(f"A{number:03}" for number in range(1, 121))
FOCAL_LENGTH = 280.0  # As the PSTNet authors back-project
TRAINING_SUBJECTS = {
    *(1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38),
    *(45, 46, 47, 49, 50, *range(52, 60), 70, 74, 78, *range(80, 87), 89, *range(91, 96), 97, 98, 100, 103),
}
_NAME = re.compile(r"S(\d{3})C(\d{3})P(\d{3})R\d{3}A(?!000)(0\d\d|1[01]\d|120)")


def _read(folder: Path) -> list[np.ndarray]:
    frames = []
    for path in sorted(folder.glob("MDepth-*.png"))[::2]:
        with reading(path, "depth image"), Image.open(path) as image:
            frames.append(back_project(np.asarray(image), FOCAL_LENGTH, 0.001))
    return frames


def is_dataset(folder: Path) -> bool:
    return folder.is_dir() and any(_NAME.fullmatch(path.name) for path in folder.iterdir())


def find_videos(folder: Path, split: str, protocol: str) -> list[Video]:
    """`protocol` is 60-subject, 60-view, 120-subject or 120-setup."""
    (count, rule) = protocol.split("-")
    videos = []
    for path in sorted(folder.iterdir()):
        if match := _NAME.fullmatch(path.name):
            setup, camera, subject, action = map(int, match.groups())
            trains = {"subject": subject in TRAINING_SUBJECTS, "view": camera != 1, "setup": setup % 2 == 0}[rule]
            if action <= int(count) and split in ("all", "train" if trains else "test"):
                videos.append(Video(path, CLASSES[action - 1], subject, _read))
    return videos

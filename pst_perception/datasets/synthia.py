"""Synthia 4D (Ros et al., 2016; Choy et al., 2019), as MeteorNet's scripts write it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from pst_perception.clouds.cloud import NO_LABEL, Cloud, pack_colours
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Drive, Scan, read_list, reading
from pst_perception.errors import PstError

CLASSES = (
    "building", "road", "sidewalk", "fence", "vegetation", "pole", "car", "traffic_sign", "pedestrian", "bicycle",
    "lane_marking", "traffic_light",
)  # fmt: skip
RAW_IDS = (*range(2, 13), 15)
RATE = 5
# MeteorNet's script negates the points and the cameras' places in Synthia's world, so y points down in its files.
Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def is_dataset(folder: Path) -> bool:
    return any(folder.glob("*-" + "[0-9]" * 6 + ".npz"))


def find_drives(folder: Path, split: str) -> list[Drive]:
    """A drive is a run of listed frames that follow one another."""
    frames = []
    for line in read_list(folder, split):
        if not (match := re.fullmatch(r"([^/]+)/point_clouds/(\d+)\.ply", line)):
            raise PstError(f"{folder}: '{line}' in the {split} list isn't like SEQUENCE/point_clouds/000418.ply")
        frames.append((match[1], int(match[2])))
    drives = []
    start = 1000
    for (name, _), run in groupby(enumerate(sorted(frames)), lambda item: (item[1][0], item[1][1] - item[0])):
        files = [folder / f"{name}-{number:06}.npz" for _, (_, number) in run]
        drives.append(Drive(name, files, partial(_scans, files, start)))
        start += len(files) // RATE + 10
    return drives


def _scans(files: list[Path], start: int) -> Iterator[Scan]:
    table = np.full(256, NO_LABEL, np.uint16)
    table[list(RAW_IDS)] = range(len(CLASSES))
    for number, path in enumerate(files):
        with reading(path, "Synthia frame"), np.load(path) as file:
            pose = np.eye(4)
            stamp = start * SECOND + number * SECOND // RATE
            pose[:3, 3] = Z_UP @ file["center"]
            fields = {"rgb": pack_colours(file["rgb"]), "label": table[file["semantic"].round().astype(np.uint8)]}
            cloud = Cloud.from_fields((file["pc"] - file["center"]) @ Z_UP.T, stamp, "synthia", **fields)
        yield Scan(cloud, pose)

"""Labelled scans that don't follow one another, in .npz files with `xyz` in centimetres, `label` and `starts`.

A file with `first`, `second`, `flow`, `moving` and `poses` holds two scans with their flow instead.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pst_perception.clouds.cloud import FLOW, NO_LABEL, NO_OBJECT, Cloud
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Drive, Scan, archive_keys, reading
from pst_perception.datasets.semantic_kitti import SEVEN

FRAME_ID = "lidar"
LABELS = np.array([*range(254), NO_OBJECT, NO_LABEL], np.uint16)
TEST_SCANS = slice(2, None, 3)
SECONDS_APART = 10
PAIR_RATE = 10
TERRAIN_IS_VEGETATION = ("nuscenes",)  # We call it ground, so in these files low vegetation has no label.
VEGETATION = list(SEVEN).index("vegetation")
LOW_M = 0.3


def is_dataset(path: Path) -> bool:
    return any(archive_keys(file) & {"xyz", "first"} for file in _files(path)[:1])


def find_drives(path: Path, split: str, flow: bool) -> tuple[tuple[str, ...], list[Drive]]:
    """Every third labelled scan is for testing, and so is every pair."""
    drives = []
    for number, file in enumerate(_files(path)):
        start = (number + 1) * 100_000 * SECOND
        if flow and "first" in archive_keys(file) and split != "train":
            drives.append(Drive(file.stem, [file], partial(_pair, file, start)))
        elif not flow and "xyz" in archive_keys(file):
            drives.append(Drive(file.stem, [file], partial(_scans, file, split, start)))
    return tuple(SEVEN), drives


def _files(path: Path) -> list[Path]:
    return [path] if path.suffix == ".npz" and path.is_file() else sorted(path.glob("*.npz"))


def _scans(file: Path, split: str, start: int) -> Iterator[Scan]:
    with reading(file, "archive of scans"), np.load(file) as archive:
        cuts = archive["starts"][1:-1]
        points = np.split(archive["xyz"].astype(np.float32) / 100, cuts)
        labels = np.split(LABELS[archive["label"].reshape(len(archive["xyz"]))], cuts)
    tested = range(len(points))[TEST_SCANS]
    for number, xyz in enumerate(points):
        if split in ("all", "test" if number in tested else "train"):
            if file.stem in TERRAIN_IS_VEGETATION:
                labels[number][(labels[number] == VEGETATION) & _is_low(xyz)] = NO_LABEL
            yield Scan(
                Cloud.from_fields(xyz, start + number * SECONDS_APART * SECOND, FRAME_ID, label=labels[number]), None
            )


def _is_low(xyz: np.ndarray) -> np.ndarray:
    voxels = VoxelScan.of(xyz, level_by_ground(xyz, np.eye(3), may_flip=False))
    return voxels.heights[voxels.members].numpy() < LOW_M


def _pair(file: Path, start: int) -> Iterator[Scan]:
    """The file's flow leads forward and ours back, so the pair is played in reverse."""
    with reading(file, "pair of scans"), np.load(file) as archive:
        first, second, flow = (archive[name].astype(np.float32) for name in ("first", "second", "flow"))
        poses = np.linalg.solve(archive["poses"][1], archive["poses"])
        truth = dict(zip(FLOW, -flow.reshape(first.shape).T, strict=True))
        truth["moving"] = archive["moving"].astype(np.uint8).reshape(len(first))
    unknown = {name: np.full(len(second), np.nan, np.float32) for name in FLOW}
    yield Scan(Cloud.from_fields(second, start, FRAME_ID, **unknown), poses[1])
    yield Scan(Cloud.from_fields(first, start + SECOND // PAIR_RATE, FRAME_ID, **truth), poses[0])

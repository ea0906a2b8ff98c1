"""SemanticKITTI (Behley et al., 2019; scans by Geiger et al., 2012), with flow derived from poses and instances."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pst_perception.clouds.cloud import FLOW, NO_LABEL, Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Drive, Scan, reading
from pst_perception.errors import PstError

SEVEN = {
    "road": (40, 44, 60), "ground": (48, 49, 72), "vegetation": (70, 71), "structure": (50, 51, 52), "pole": (80, 81),
    "vehicle": (10, 11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259), "person": (30, 31, 32, 253, 254, 255),
}  # fmt: skip
NINETEEN = {
    "car": (10, 252), "bicycle": (11,), "motorcycle": (15,), "truck": (18, 258),
    "other-vehicle": (13, 16, 20, 256, 257, 259), "person": (30, 254), "bicyclist": (31, 253),
    "motorcyclist": (32, 255), "road": (40, 60), "parking": (44,), "sidewalk": (48,), "other-ground": (49,),
    "building": (50,), "fence": (51,), "vegetation": (70,), "trunk": (71,), "terrain": (72,), "pole": (80,),
    "traffic-sign": (81,),
}  # fmt: skip
FIRST_MOVING = 252  # Raw ids from here on
FRAME_ID = "velodyne"
TEST_SEQUENCE = "08"


def is_dataset(folder: Path) -> bool:
    return (folder / "sequences").is_dir() or any(folder.glob("[0-9][0-9].tar.*"))


def find_drives(folder: Path, split: str, classes: Sequence[str], flow: bool) -> tuple[tuple[str, ...], list[Drive]]:
    """With the standard 19 classes if `classes` has as many, and otherwise with seven."""
    if not (folder / "sequences").is_dir():
        raise PstError(f"{folder} holds archives. Unpack them into one folder, and give that: it will hold sequences/.")
    scheme = NINETEEN if len(classes) == len(NINETEEN) else SEVEN
    table = np.full(1 << 16, NO_LABEL, np.uint16)
    for label, ids in enumerate(scheme.values()):
        table[list(ids)] = label
    drives = []
    for number, sequence in enumerate(sorted(path.parent for path in folder.glob("sequences/*/labels"))):
        if split in ("all", "test" if sequence.name == TEST_SEQUENCE else "train"):
            files = sorted(sequence.glob("velodyne/*.bin"))
            scans = partial(_scans, sequence, files, table, 1000 * (number + 1), flow)
            drives.append(Drive(sequence.name, files + sorted(sequence.glob("labels/*")), scans))
    return tuple(scheme), drives


def _matrices(rows: np.ndarray) -> np.ndarray:
    return np.insert(rows.reshape(-1, 3, 4), 3, [0, 0, 0, 1], axis=1)


def _scans(sequence: Path, files: list[Path], table: np.ndarray, start: float, flow: bool) -> Iterator[Scan]:
    with reading(sequence, "sequence with calib.txt, poses.txt and times.txt"):
        calibration = dict(line.split(":") for line in (sequence / "calib.txt").read_text().strip().splitlines())
        (to_camera,) = _matrices(np.array(calibration["Tr"].split(), float))
        numbers = [int(path.stem) for path in files]
        poses = np.linalg.inv(to_camera) @ _matrices(np.loadtxt(sequence / "poses.txt"))[numbers] @ to_camera
        times = np.loadtxt(sequence / "times.txt", ndmin=1)[numbers]
    previous = None
    for path, pose, time in zip(files, poses, times, strict=True):
        with reading(path, "scan"):
            points = np.fromfile(path, "<f4").reshape(-1, 4)
        with reading(label_file := sequence / "labels" / f"{path.stem}.label", "labels file of its scan"):
            words = np.fromfile(label_file, "<u4").reshape(len(points))
        xyz = points[:, :3]
        raw = words & 0xFFFF
        fields = {"intensity": points[:, 3], "label": table[raw], "instance": (words >> 16).astype(np.uint16)}
        if flow:
            current = xyz, np.where(raw >= FIRST_MOVING, words, 0), pose
            fields |= dict(zip(FLOW, _flow(current, previous).T, strict=True))
            fields["moving"] = (raw >= FIRST_MOVING).view(np.uint8)
            previous = current
        yield Scan(Cloud.from_fields(xyz, round((start + time) * SECOND), FRAME_ID, **fields), pose)


def _flow(current: tuple[np.ndarray, ...], previous: tuple[np.ndarray, ...] | None) -> np.ndarray:
    """The sensor's own motion, and for each moving instance that of its centroid. NaN if it wasn't seen before."""
    xyz, movers, pose = current
    if previous is None:
        return np.full_like(xyz, np.nan)
    motion = np.linalg.solve(previous[2], pose)
    before = xyz @ motion[:3, :3].T + motion[:3, 3]
    for mover in np.unique(movers[movers > 0]):
        now = movers == mover
        then = previous[0][previous[1] == mover]
        before[now] += then.mean(0) - before[now].mean(0) if min(len(then), now.sum()) >= 10 else np.nan
    return (xyz - before).astype(np.float32)

"""KITTI scene flow (Menze and Geiger, 2015), as MeteorNet's script writes it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pst_perception.clouds.cloud import FLOW, Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Drive, Scan, read_list, reading


def is_dataset(folder: Path) -> bool:
    return any(folder.glob("*.npz"))


def find_drives(folder: Path, split: str) -> list[Drive]:
    files = [folder / Path(name).with_suffix(".npz").name for name in read_list(folder, split)]
    return [Drive(path.stem, [path], partial(_scans, path, 1000 + 10 * number)) for number, path in enumerate(files)]


def _scans(path: Path, start: int) -> Iterator[Scan]:
    """A file's flow leads from its first frame to its second. Played backward, that is the newest frame's."""
    for step, number in enumerate((4, 3, 2, 1)):
        with reading(path, "KITTI scene flow file"), np.load(path) as file:
            xyz = file[f"points{number}"]
            flow = np.where(file["mask"][:, None], -file["flow"], np.nan) if number == 1 else np.full(xyz.shape, np.nan)
            fields = dict(zip(FLOW, flow.astype(np.float32).T, strict=True))
            cloud = Cloud.from_fields(xyz, start * SECOND + step * SECOND // 10, "camera_optical_frame", **fields)
        yield Scan(cloud, None)

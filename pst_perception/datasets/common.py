"""What data sets are made of."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pst_perception.clouds.cloud import Cloud
from pst_perception.errors import PstError

VIDEO_RATE = 15.0
# The lists of files that make up a split, each as NAME.txt or NAME_raw.txt. MeteorNet trains on `trainval`.
SPLIT_LISTS = {"train": ("train", "trainval"), "test": ("test",), "all": ("train", "trainval", "val", "test")}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong in this block is reported as damage to `path`."""
    try:
        yield
    except PstError:
        raise
    except Exception as error:  # NumPy, SciPy and Pillow each raise many kinds for a damaged file.
        raise PstError(f"{path} is damaged or is no {kind} ({error!r})") from None


def archive_keys(file: Path) -> set[str]:
    with reading(file, "NumPy archive"), np.load(file) as archive:
        return set(archive)


@dataclass(frozen=True)
class Video:
    """One cut-out performance, at VIDEO_RATE."""

    path: Path
    label: str
    subject: int
    read: Callable[[Path], list[np.ndarray]]
    ordered: bool = False  # Each point keeps its place from frame to frame, and where it lies matters.

    def frames(self) -> list[np.ndarray]:
        """Each frame's points (N, 3), in metres and optical axes."""
        with reading(self.path, "depth video"):
            frames = self.read(self.path)
        if not frames or not all(map(len, frames)):
            raise PstError(f"{self.path} has no frames, or an empty one")
        return frames


def back_project(depth: np.ndarray, focal_length: float, metres: float) -> np.ndarray:
    rows, columns = np.divmod(np.flatnonzero(depth != 0), depth.shape[1])
    z = depth[rows, columns] * metres
    x, y = (columns - depth.shape[1] / 2) * z / focal_length, (rows - depth.shape[0] / 2) * z / focal_length
    return np.stack([x, y, z], 1, dtype=np.float32)


class Scan(NamedTuple):
    """A cloud with its truth as fields: `label` and `instance`, or the flow in the sensor's frame and `moving`."""

    cloud: Cloud
    pose: np.ndarray | None  # (4, 4), in a fixed frame with z up


@dataclass(frozen=True)
class Drive:
    """Scans that follow one another. Those of different drives lie far apart in time."""

    name: str
    files: list[Path]
    scans: Callable[[], Iterator[Scan]]


def read_list(folder: Path, split: str) -> list[str]:
    """The first word of each line of a split's list."""
    lists = sorted(path for path in folder.glob("*.txt") if path.stem.removesuffix("_raw") in SPLIT_LISTS[split])
    if not lists:
        raise PstError(f"{folder} has no list of its {split} files. Put {SPLIT_LISTS[split][0]}.txt there.")
    with reading(lists[0], "list of files"):
        lines = [line.split() for path in lists for line in path.read_text(encoding="utf-8-sig").splitlines()]
    return sorted({words[0] for words in lines if words})

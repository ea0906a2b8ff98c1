"""Public data sets, told apart by their files. A split is train, test or all."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pst_perception.datasets import kitti_flow, mnist, msr, ntu, scan_archives, semantic_kitti, synthia
from pst_perception.datasets.common import Drive, Video
from pst_perception.errors import PstError


def has_videos(path: Path) -> bool:
    return msr.is_dataset(path) or ntu.is_dataset(path) or mnist.is_dataset(path)


def has_drives(path: Path) -> bool:
    return any(kind.is_dataset(path) for kind in (semantic_kitti, synthia, kitti_flow, scan_archives))


def find_folder(paths: Sequence[Path], is_dataset: Callable[[Path], bool]) -> Path | None:
    return next(filter(is_dataset, paths), None)


def find_videos(path: Path, split: str, protocol: str = "60-subject") -> tuple[tuple[str, ...], list[Video]]:
    """The classes that occur, in the set's order, and the videos. `protocol` is for NTU."""
    classes: tuple[str, ...]
    if msr.is_dataset(path):
        classes = msr.CLASSES
        videos = msr.find_videos(path, split)
    elif ntu.is_dataset(path):
        classes = ntu.CLASSES
        videos = ntu.find_videos(path, split, protocol)
    elif mnist.is_dataset(path):
        classes = mnist.CLASSES
        videos = mnist.find_videos(path, split)
    else:
        raise PstError(f"{path} is no set of videos: a folder of MSR-Action3D or NTU RGB+D, or mnist.npz")
    if not videos:
        raise PstError(f"{path} has no videos of the {split} split")
    labels = {video.label for video in videos}
    return tuple(name for name in classes if name in labels), videos


def find_drives(
    path: Path, split: str, classes: Sequence[str] = (), flow: bool = False
) -> tuple[tuple[str, ...], list[Drive]]:
    """The classes and the drives. Where a set has several lists of classes, `classes` chooses."""
    if semantic_kitti.is_dataset(path):
        names, drives = semantic_kitti.find_drives(path, split, classes, flow)
    elif synthia.is_dataset(path):
        names = synthia.CLASSES
        drives = synthia.find_drives(path, split)
    elif scan_archives.is_dataset(path):
        names, drives = scan_archives.find_drives(path, split, flow)
    elif kitti_flow.is_dataset(path):
        names = ()
        drives = kitti_flow.find_drives(path, split)
    else:
        raise PstError(f"{path} is no set of scans: SemanticKITTI, Synthia 4D, KITTI scene flow or .npz archives")
    if not drives:
        raise PstError(f"{path} has no scans of the {split} split")
    return names, drives

"""A folder of depth PNGs or of scans, as a recording with one frame for each file."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
from rich.progress import Progress

from pst_perception.clouds import wire
from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.cloud import MAX_BYTES, Cloud
from pst_perception.clouds.depth import png_message, png_size
from pst_perception.datasets.common import reading
from pst_perception.datasets.rooms import CAMERA_FILE, FRAME_ID, read_camera
from pst_perception.errors import PstError
from pst_perception.files import natural_order
from pst_perception.io.bags import Bag, holds_bag
from pst_perception.io.recording import Record, Recording

DEPTH_TOPIC = "/depth/image_rect/compressedDepth"
CAMERA_INFO_TOPIC = "/depth/camera_info"
SCAN_TOPIC = "/points"
SCAN_FRAME_ID = "sensor"
SUBFOLDERS = ("depth", "velodyne")  # Where a room and a KITTI sequence keep their frames
NAMED_FILES = 5  # Of those that can't be read
log = logging.getLogger(__name__)


def open_recording(
    path: Path, rate: float | None = None, intrinsics: Intrinsics | None = None, progress: Progress | None = None
) -> Recording:
    """A bag, or a folder of files that were taken at `rate` Hz."""
    files = [] if holds_bag(path) else _frame_files(path)
    if not files:
        if rate or intrinsics:
            raise PstError("--rate and --intrinsics are for folders of files: a bag has its own stamps and CameraInfo")
        return Bag(path, progress)
    if len(suffixes := sorted({file.suffix.lower() for file in files})) > 1:
        raise PstError(f"{path} holds {' and '.join(suffixes)} files. Give each kind a folder of its own.")
    if suffixes == [".png"]:
        return DepthFolder(path, files, rate, intrinsics, progress)
    return ScanFolder(path, files, rate, progress)


def _frame_files(path: Path) -> list[Path]:
    for folder in (*(path / name for name in SUBFOLDERS), path):
        files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in (".png", *SCAN_READERS)]
        if files:
            return sorted(files, key=natural_order)
    return []


class Folder(Recording):
    """The first file's stamp is zero. A file that can't be read is left out, with a warning."""

    def __init__(self, path: Path, files: list[Path], rate: float | None, progress: Progress | None) -> None:
        super().__init__(path, progress)
        if rate is None or not 0 < rate <= 1000:
            raise PstError(f"files have no stamps. Give --rate: the frames a second of {path}, above 0 and up to 1000.")
        self.files = files
        self.rate = rate
        self._left_out: set[Path] = set()

    def _read(self, topics: Collection[str]) -> Iterator[Record]:
        for number, file in enumerate(self.files):
            stamp = round(number * wire.SECOND / self.rate)
            try:
                with reading(file, f"{file.suffix} file"):
                    if file.stat().st_size > MAX_BYTES:
                        raise PstError(f"it is past the limit of {MAX_BYTES >> 20} MiB. Decimate it.")
                    messages = self._messages(file, stamp)
            except PstError as error:
                self._leave_out(file, error)
                continue
            for topic, message in messages.items():
                if topic in topics:
                    yield Record(topic, self.topics[topic], stamp, wire.encode(message))

    def _leave_out(self, file: Path, error: PstError) -> None:
        if file in self._left_out:  # A command may read the folder several times.
            return
        self._left_out.add(file)
        if len(self._left_out) == len(self.files):
            raise PstError(f"no file in {self.path} can be read. The last, {file.name}: {error}")
        if len(self._left_out) <= NAMED_FILES:
            log.warning("Left out %s: %s", file.name, error)
        elif len(self._left_out) == NAMED_FILES + 1:
            log.warning("Further files are left out, and not named.")

    @abstractmethod
    def _messages(self, file: Path, stamp: int) -> dict[str, wire.Message]:
        """By topic."""


class DepthFolder(Folder):
    """16 bits of millimetres, with 0 for none."""

    def __init__(
        self,
        path: Path,
        files: list[Path],
        rate: float | None,
        intrinsics: Intrinsics | None,
        progress: Progress | None,
    ) -> None:
        folder = files[0].resolve().parent
        described = [one / CAMERA_FILE for one in (path, folder.parent) if (one / CAMERA_FILE).exists()]
        camera = read_camera(described[0]) if described and not (intrinsics and rate) else None
        super().__init__(path, files, rate or (camera.rate if camera else None), progress)
        self.size = (camera.height, camera.width) if camera and not intrinsics else None
        intrinsics = intrinsics or (camera.intrinsics if camera else None)
        if intrinsics is None:
            raise PstError(
                f"depth images need intrinsics. Give --intrinsics FX,FY,CX,CY, or a {CAMERA_FILE} in {path}."
            )
        self.intrinsics = intrinsics
        self.topics = {CAMERA_INFO_TOPIC: wire.CAMERA_INFO, DEPTH_TOPIC: wire.COMPRESSED_IMAGE}
        self.message_counts[DEPTH_TOPIC] = len(files)

    def _messages(self, file: Path, stamp: int) -> dict[str, wire.Message]:
        png = file.read_bytes()
        height, width = png_size(png)
        if self.size not in (None, (height, width)):
            raise PstError(f"it has {width} × {height} pixels, unlike the camera in {CAMERA_FILE}.")
        return {
            CAMERA_INFO_TOPIC: self.intrinsics.to_message(stamp, FRAME_ID, height, width),
            DEPTH_TOPIC: png_message(png, stamp, FRAME_ID),
        }


class ScanFolder(Folder):
    def __init__(self, path: Path, files: list[Path], rate: float | None, progress: Progress | None) -> None:
        super().__init__(path, files, rate, progress)
        self.topics = {SCAN_TOPIC: wire.CLOUD}
        self.message_counts[SCAN_TOPIC] = len(files)

    def _messages(self, file: Path, stamp: int) -> dict[str, wire.Message]:
        xyz, fields = SCAN_READERS[file.suffix.lower()](file)
        return {SCAN_TOPIC: Cloud.from_fields(xyz, stamp, SCAN_FRAME_ID, **fields).to_message()}


Scan = tuple[np.ndarray, dict[str, np.ndarray]]  # Coordinates, and further fields


def _read_pcd(file: Path) -> Scan:
    from pypcd4 import PointCloud  # Slow to import

    cloud = PointCloud.from_path(file)
    points = cloud.pc_data.reshape(cloud.metadata.height, cloud.metadata.width)
    fields: dict[str, np.ndarray] = {
        name: points[name] for name in ("rgb", "rgba", "intensity", "label") if name in cloud.fields
    }
    return np.stack([points[axis] for axis in "xyz"], -1), fields


def _read_ply(file: Path) -> Scan:
    from trimesh.exchange.ply import load_ply  # Slow to import

    with file.open("rb") as opened:
        return np.asarray(load_ply(opened, skip_materials=True)["vertices"]), {}


def _read_kitti(file: Path) -> Scan:
    columns = 5 if file.name.endswith(".pcd.bin") else 4  # nuScenes adds the beam's number.
    values = np.frombuffer(file.read_bytes(), "<f4").reshape(-1, columns)
    return values[:, :3], {"intensity": values[:, 3]}


SCAN_READERS: dict[str, Callable[[Path], Scan]] = {".pcd": _read_pcd, ".ply": _read_ply, ".bin": _read_kitti}

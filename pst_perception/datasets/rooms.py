"""Recordings of whole rooms. Each is a folder with camera.json, depth/*.png and perhaps poses and a list of people."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.cloud import MAX_POINTS, Cloud
from pst_perception.clouds.levelling import levelling
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Scan, reading
from pst_perception.errors import PstError, explain
from pst_perception.files import natural_order

CAMERA_FILE = "camera.json"
FRAME_ID = "camera_depth_optical_frame"
START, PAUSE = 1000 * SECOND, 60 * SECOND  # The first stamp, and the time between two rooms


class RoomCamera(BaseModel):
    fx: FiniteFloat = Field(gt=0)
    fy: FiniteFloat = Field(gt=0)
    cx: FiniteFloat
    cy: FiniteFloat
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    rate: float = Field(gt=0, le=1000)

    @property
    def intrinsics(self) -> Intrinsics:
        return Intrinsics(self.fx, self.fy, self.cx, self.cy)


@dataclass(frozen=True)
class Room:
    folder: Path
    start: int  # The first frame's stamp
    camera: RoomCamera
    images: list[Path]
    people: dict[int, list[np.ndarray]]  # By frame, where each listed person is, in optical axes
    poses: np.ndarray | None  # (T, 4, 4), of the camera in a frame with z up

    def stamp(self, frame: int) -> int:
        return self.start + round(frame * SECOND / self.camera.rate)

    @property
    def frame_id(self) -> str:
        """A camera with poses has a frame of its own, as tf would link another room's to them too."""
        return FRAME_ID if self.poses is None else f"moving_{FRAME_ID}"

    def scans(self) -> Iterator[Scan]:
        for frame, path in enumerate(self.images):
            xyz = self.camera.intrinsics.back_project(_depth(path, self.camera))
            cloud = Cloud.from_xyz(xyz, self.stamp(frame), self.frame_id)
            yield Scan(cloud, None if self.poses is None else self.poses[frame])


def is_dataset(folder: Path) -> bool:
    return bool(_folders(folder))


def find_rooms(folder: Path) -> list[Room]:
    """The room in that folder, or those in its subfolders."""
    rooms: list[Room] = []
    for one in _folders(folder):
        rooms.append(_room(one, rooms[-1].stamp(len(rooms[-1].images)) + PAUSE if rooms else START))
    return rooms


def _folders(folder: Path) -> list[Path]:
    return [path.parent for path in sorted(folder.glob(CAMERA_FILE)) or sorted(folder.glob(f"*/{CAMERA_FILE}"))]


def read_camera(path: Path) -> RoomCamera:
    with reading(path, "description of a camera"):
        try:
            return RoomCamera.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            raise PstError(f"{path}: {explain(error)}") from None


def _room(folder: Path, start: int) -> Room:
    camera = read_camera(folder / CAMERA_FILE)
    if camera.width * camera.height > MAX_POINTS:
        raise PstError(f"{folder}'s images are past the limit of {MAX_POINTS:,} pixels")
    images = sorted((folder / "depth").glob("[!.]*.png"), key=natural_order)
    if not images:
        raise PstError(f"{folder} has no depth/*.png")
    return Room(folder, start, camera, images, _people(folder / "people.csv", len(images)), _poses(folder, len(images)))


def _depth(path: Path, camera: RoomCamera) -> np.ndarray:
    with reading(path, "PNG image"), Image.open(path) as image:
        if image.size != (camera.width, camera.height) or not image.mode.startswith("I"):
            raise PstError(f"{path} must hold {camera.width} × {camera.height} depths, in 16 bits of millimetres")
        return np.asarray(image, np.float32) / 1000


def _people(path: Path, frames: int) -> dict[int, list[np.ndarray]]:
    people = defaultdict(list)
    if path.exists():
        with reading(path, "table of frame,x,y,z"), path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                people[int(row["frame"])].append(np.array([float(row[axis]) for axis in "xyz"]))
    if outside := people.keys() - range(frames):
        raise PstError(f"{path} names frame {min(outside)}, but the frames are 0 to {frames - 1}")
    return dict(people)


def _poses(folder: Path, frames: int) -> np.ndarray | None:
    if not (folder / "poses.txt").exists():
        return None
    with reading(folder / "gravity.txt", "vector that points down"):
        down = np.loadtxt(folder / "gravity.txt").reshape(3)
    poses = np.tile(np.eye(4), (frames, 1, 1))
    with reading(folder / "poses.txt", "list of one 3 × 4 pose for each frame"):
        poses[:, :3] = levelling(-down / np.linalg.norm(down)) @ np.loadtxt(folder / "poses.txt").reshape(frames, 3, 4)
    return poses

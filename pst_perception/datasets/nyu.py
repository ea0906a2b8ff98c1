"""NYU Depth v2 (Silberman et al., 2012): labelled depth images of real rooms, in one .npz file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numba import njit

from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.levelling import levelling
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.datasets.common import reading

FILE_NAME = "nyu_rooms.npz"
CAMERA = Intrinsics(259.0, 259.0, 160.0, 120.0)
STEPS_A_METRE = 25.5
WALL, FLOOR, CEILING, PERSON = 0, 1, 21, 30  # Of the 40 classes
FLOOR_MAT = 19
BORDER_PIXELS = 6  # The images' rim holds filled-in depth, not measured.
MIN_FLOOR_PIXELS = 1000
USUAL_UP, USUAL_HEIGHT_M = np.array([-0.2, 0, 0.98]), 1.35  # For a view that shows no floor


@dataclass(frozen=True)
class View:
    points: np.ndarray  # (H, W, 3), with z up and the floor at 0. The camera is above the origin and faces +x.
    labels: np.ndarray  # (H, W)
    camera_height: float
    has_floor: bool  # Without one, up and the height are guesses.

    def halved(self) -> "View":
        return replace(self, points=self.points[::2, ::2].copy(), labels=self.labels[::2, ::2])


def is_dataset(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def read_views(folder: Path) -> list[View]:
    """Neighbouring views often show one room."""
    with reading(folder / FILE_NAME, "NYU Depth v2 archive"), np.load(folder / FILE_NAME) as archive:
        return [_view(depth, labels) for depth, labels in zip(archive["depth"], archive["labels"], strict=True)]


def _view(steps: np.ndarray, labels: np.ndarray) -> View:
    inner = np.s_[BORDER_PIXELS:-BORDER_PIXELS, BORDER_PIXELS:-BORDER_PIXELS]
    points = CAMERA.back_project(_without_steps(steps) / STEPS_A_METRE)[inner] @ OPTICAL_TO_BODY.T
    labels = labels[inner]
    floor = _fit_floor(points[labels == FLOOR])
    up, height = floor or (USUAL_UP, USUAL_HEIGHT_M)
    points = points @ levelling(up).T
    points[..., 2] += height
    return View(points, labels, height, floor is not None)


def _fit_floor(points: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The upward normal and the camera's height, if they are those of a hand-held camera."""
    points = points[np.isfinite(points[:, 0])]
    if len(points) < MIN_FLOOR_PIXELS:
        return None
    points = points[:: len(points) // MIN_FLOOR_PIXELS]
    for _ in range(3):
        centre = points.mean(0)
        normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
        distances = np.abs((points - centre) @ normal)
        points = points[distances <= np.quantile(distances, 0.85)]
    up = normal * np.sign(normal[2])
    height = float(-centre @ up)
    return (up, height) if up[2] > 0.75 and 0.7 < height < 2.0 else None


@njit(cache=True, nogil=True)
def _without_steps(steps: np.ndarray) -> np.ndarray:
    """Each pixel becomes the mean of those around it that differ by one step at most."""
    height, width = steps.shape
    smooth = steps.astype(np.float32)
    for v in range(2, height - 2):
        for u in range(2, width - 2):
            total = count = np.int32(0)
            for dv in range(-2, 3):
                for du in range(-2, 3):
                    difference = np.int32(steps[v + dv, u + du]) - np.int32(steps[v, u])
                    near = abs(difference) <= 1
                    total += difference * near
                    count += np.int32(near)
            smooth[v, u] += total / count
    return smooth

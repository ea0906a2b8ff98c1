"""Real people and furniture, cut out of depth images, as one small sphere for each pixel.

Each stands at the origin, and must be seen from -x: it has no back.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.datasets import msr, nyu
from pst_perception.sim.body import place

PIXEL_RADIUS = 0.8  # Of a sphere, in pixels: its neighbours then leave no gap.
# NYU's classes that can stand alone: cabinets, chairs, sofas, tables, curtains, clothes, lamps, bags and so on
FURNITURE = (2, 4, 5, 6, 9, 13, 14, 15, 16, 17, 20, 23, 24, 26, 28, 31, 32, 34, 36, 37, 38, 39)
FURNITURE_PIXELS = (150, 4000)  # The fewest and the most, of every second row and column
FURNITURE_HEIGHT_M = 0.35


def standing(frames: list[np.ndarray], mirror: bool) -> list[np.ndarray]:
    """The frames of an MSR-Action3D video, in optical axes, with the person's feet on the floor."""
    first = frames[0] @ OPTICAL_TO_BODY.T
    foot = np.append(np.median(first[:, :2], axis=0), np.quantile(first[:, 2], 0.002))
    flip = np.array([1, -1 if mirror else 1, 1])
    radius = PIXEL_RADIUS * foot[0] / msr.FOCAL_LENGTH
    return [np.insert((frame @ OPTICAL_TO_BODY.T - foot) * flip, 3, radius, axis=1) for frame in frames]


def furniture(view: nyu.View) -> Iterator[np.ndarray]:
    """The pieces of a view, each as high above the floor as it was."""
    points = view.points[::2, ::2]
    labels = view.labels[::2, ::2]
    for label in np.intersect1d(FURNITURE, np.flatnonzero(np.bincount(labels.ravel()) >= FURNITURE_PIXELS[0])):
        pieces, _ = ndimage.label(labels == label)
        sizes = np.bincount(pieces.ravel())[1:]
        for number in np.flatnonzero((sizes >= FURNITURE_PIXELS[0]) & (sizes <= FURNITURE_PIXELS[1])):
            own = points[pieces == number + 1]
            own = own[own[:, 0] < np.quantile(own[:, 0], 0.85) + 0.15]  # At its outline, the wall shows through.
            if len(own) and np.ptp(own[:, 2]) > FURNITURE_HEIGHT_M:
                centre = np.median(own[:, :2], axis=0)
                spheres = np.column_stack([own - [*centre, 0], 2 * PIXEL_RADIUS * own[:, 0] / nyu.CAMERA.fx])
                yield place(spheres, np.zeros(2), -np.arctan2(centre[1], centre[0])).astype(np.float32)

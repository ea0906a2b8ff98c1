"""Simulated crowds as the person detector reads them, with what it should say at each pixel."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.nn.config import PeopleNetwork
from pst_perception.nn.people import UP_STRIDE
from pst_perception.ops.cpu.cells import Voxels
from pst_perception.people.range_image import RangeImage, project
from pst_perception.sim.camera import NOBODY
from pst_perception.sim.crowds import Crowd, Crowds

CAMERA_WIDTH = 176  # Enough pixels to fill the range image
CROP = (104, 128)  # Rows and columns
MIN_POINTS = 100
MIN_VISIBLE_M2 = 0.04  # Of a person. With less, nothing is asked of the network.
HAND_M, HAND_WEIGHT = 0.22, 6.0  # A lifted hand has few pixels, and a gesture is lost with them.
THINNED_CHANCE = 0.12
FOG_CHANCE = 0.08
# The channels of an example. Vectors are along the pixel's ray, to its left and up the image.
RANGE, IS_PERSON, WEIGHT, OFFSET_WEIGHT = range(4)
OFFSET, UP = slice(4, 7), slice(7, 10)  # Up is given at the middle of each cell of UP_STRIDE, if it is known.
LEFTWARD = [5, 8]
CHANNELS = 10


@dataclass(frozen=True)
class Scene:
    """A crowd's valid points, in the camera's body axes."""

    points: np.ndarray
    instances: np.ndarray
    centres: np.ndarray
    on_hand: np.ndarray  # Whether a point is of a lifted hand or its forearm
    up: np.ndarray  # Zero if it isn't known


def draw_scene(crowds: Crowds, rng: np.random.Generator) -> Scene:
    while True:
        scene = _scene(crowds.draw(rng, CAMERA_WIDTH), rng)
        if len(scene.points) >= MIN_POINTS:
            return scene


def _scene(crowd: Crowd, rng: np.random.Generator) -> Scene:
    xyz, instances = crowd.shot
    kept = np.flatnonzero(xyz[..., 2] > 0)
    if rng.random() < THINNED_CHANCE:
        kept = _thinned(kept, xyz.reshape(-1, 3), rng)
    points = xyz.reshape(-1, 3).take(kept, 0)
    instances = instances.take(kept)
    if rng.random() < FOG_CHANCE:
        reach = rng.uniform(2, 6)
        strays = rng.uniform([-0.5, -0.35, 0.1], [0.5, 0.35, 1], (int(len(points) * rng.random() ** 2), 3)) * reach
        points = np.concatenate([points, strays], dtype=np.float32)
        instances = np.pad(instances, (0, len(strays)), constant_values=NOBODY)
    up = OPTICAL_TO_BODY @ crowd.camera.pose[2, :3] * crowd.level_known
    on_hand = instances != NOBODY
    on_hand[on_hand] = (cdist(points[on_hand], crowd.lifted_wrists) < HAND_M).any(1)
    return Scene(points @ OPTICAL_TO_BODY.T, instances, crowd.centres @ OPTICAL_TO_BODY.T, on_hand, up)


def _thinned(kept: np.ndarray, xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At random, to the beams of a LiDAR, or by a voxel filter."""
    kind = rng.integers(3)
    if kind == 0:
        return kept[rng.random(len(kept)) < rng.uniform(0.1, 0.6)]
    if kind == 1:
        return kept[kept // CAMERA_WIDTH % rng.integers(2, 5) == 0]
    return kept[np.unique(Voxels.of(xyz[kept], rng.uniform(0.02, 0.06)).members, return_index=True)[1]]


def example(scene: Scene, config: PeopleNetwork, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A crop (CHANNELS, *CROP), and its radians a pixel."""
    max_pixels = int(CROP[0] * CROP[1] * rng.uniform(0.8, 1.8))
    image = project(torch.from_numpy(scene.points), np.eye(3), config.pixel * rng.uniform(0.95, 1.1), max_pixels)
    channels = _targets(scene, image)
    result = np.zeros((CHANNELS, *CROP), np.float32)
    (from_rows, to_rows), (from_columns, to_columns) = (
        _window(size, wanted, rng) for size, wanted in zip(image.ranges.shape, CROP, strict=True)
    )
    result[: UP.start, to_rows, to_columns] = channels[:, from_rows, from_columns]

    rows, columns = np.nonzero(result[RANGE, UP_STRIDE // 2 :: UP_STRIDE, UP_STRIDE // 2 :: UP_STRIDE])
    rows, columns = rows * UP_STRIDE + UP_STRIDE // 2, columns * UP_STRIDE + UP_STRIDE // 2
    axes = _axes(image, rows - to_rows.start + from_rows.start, columns - to_columns.start + from_columns.start)
    result[UP, rows, columns] = (axes @ scene.up).T
    return result, image.step


def _targets(scene: Scene, image: RangeImage) -> np.ndarray:
    """All channels but UP, for the whole image."""
    channels = np.zeros((UP.start, *image.ranges.shape), np.float32)
    channels[RANGE] = image.ranges.numpy()
    channels[WEIGHT] = channels[RANGE] > 0
    sources = image.sources.numpy()
    rows, columns = np.nonzero((sources >= 0) & (scene.instances[sources] != NOBODY))
    ranges = channels[RANGE, rows, columns]
    instances = scene.instances[sources[rows, columns]]
    visible = np.bincount(instances, np.square(ranges * image.step))[instances] >= MIN_VISIBLE_M2
    balance = (600 / np.bincount(instances)[instances]).clip(0.1, 9) ** 0.5  # Far people count as much as near.
    channels[IS_PERSON, rows, columns] = 1
    emphasis = np.where(scene.on_hand[sources[rows, columns]], HAND_WEIGHT, 1)
    channels[WEIGHT, rows, columns] = visible * balance.clip(1) * emphasis

    own = visible & (instances <= len(scene.centres))
    rows, columns = rows[own], columns[own]
    offsets = np.einsum("pij,pj->ip", _axes(image, rows, columns), scene.centres[instances[own] - 1])
    offsets[0] -= ranges[own]
    channels[OFFSET, rows, columns] = offsets
    channels[OFFSET_WEIGHT, rows, columns] = (balance * np.sqrt(emphasis))[own]
    return channels


def _axes(image: RangeImage, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(P, 3, 3)."""
    return image.axes(torch.from_numpy(rows), torch.from_numpy(columns)).permute(2, 0, 1).numpy()


def _window(size: int, wanted: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """Which part of a side of `size` goes where in one of `wanted`."""
    start = int(rng.integers(abs(size - wanted) + 1))
    length = min(size, wanted)
    shifted = slice(start, start + length)
    whole = slice(0, length)
    return (shifted, whole) if size > wanted else (whole, shifted)

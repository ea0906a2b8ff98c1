"""Simulated rooms, corridors and halls for a LiDAR, of boxes (B, 7) and spheres (S, 4). The floor is at z = 0."""

from collections.abc import Iterator

import numpy as np

from pst_perception.sim import things
from pst_perception.sim.things import block

Shape = tuple[np.ndarray, str]  # With its class
FURNITURE = [kind for kind in things.KINDS if kind not in (things.stand, things.plant)] + [things.table, things.chair]
CLEARANCE_M = 0.5  # Around the sensor, which stands at the origin
WALL_M = 0.15


def interior(rng: np.random.Generator, sensor_height: float) -> Iterator[Shape]:
    size = np.exp(rng.uniform(np.log([4, 2]), np.log([45, 25])))
    ceiling = max(rng.uniform(2.3, 3.2) if rng.random() < 0.65 else rng.uniform(3, 9), sensor_height + 0.4)
    middle = rng.uniform(-1, 1, 2) * (size / 2 - CLEARANCE_M)
    yield block(np.array([*size + 12, 1]), -1, *middle), "ground"
    yield block(np.array([*size + 12, 1]), ceiling, *middle), "structure"
    yield np.vstack([*_walls(middle, size + 10, ceiling, 0, rng), *_walls(middle, size, ceiling, 2, rng)]), "structure"
    for _ in range(rng.poisson(min(2 + size.prod() / 5, 30))):
        spot = (middle + rng.uniform(-0.5, 0.5, 2) * size) * rng.uniform(0.4, 1)
        if rng.random() < 0.4:  # Against a wall
            axis = rng.integers(2)
            spot[axis] = middle[axis] + rng.choice([-1, 1]) * (size[axis] / 2 - 0.35)
        thing, name = _furnishing(rng, ceiling)
        heading = rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else rng.integers(4) * np.pi / 2
        thing = things.moved(thing, spot, heading)
        if np.linalg.norm(thing[:, :2], axis=1).min() > CLEARANCE_M + thing[:, 3:5].max() / 2:
            yield thing, name


def _walls(
    middle: np.ndarray, size: np.ndarray, ceiling: float, doors: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each has up to `doors` openings."""
    for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1)):
        length = size[1 - axis]
        openings = np.sort(rng.uniform(-0.5, 0.5, rng.integers(doors + 1))) * length
        starts, ends = [-length / 2, *openings + 0.5], [*openings - 0.5, length / 2]
        pieces = [(start, end, 0.0) for start, end in zip(starts, ends, strict=True) if end > start]
        for start, end, bottom in [*pieces, (-length / 2, length / 2, 2.1)]:
            extent = np.roll([WALL_M, end - start], axis)
            place = middle + np.roll([side * size[axis] / 2, (start + end) / 2], axis)
            yield block(np.array([*extent, ceiling - bottom]), bottom, *place)


def _furnishing(rng: np.random.Generator, ceiling: float) -> Shape:
    kind = rng.random()
    if kind < 0.06:
        return things.plant(rng), "vegetation"
    if kind < 0.2:  # A partition, a counter, a machine or a stack of pallets
        return block(rng.uniform([0.1, 1, 0.8], [2, 5, 2.2])), "structure"
    if kind < 0.3:
        return _shelves(rng, ceiling), "structure"
    if kind < 0.36:  # A beam, a duct or a lamp
        return block(rng.uniform([0.1, 1, 0.1], [0.6, 8, 0.4]), ceiling - rng.uniform(0.3, 0.5)), "structure"
    return FURNITURE[rng.integers(len(FURNITURE))](rng), "structure"


def _shelves(rng: np.random.Generator, ceiling: float) -> np.ndarray:
    depth, length, top = rng.uniform([0.3, 0.8, 1.2], [1.1, 6, ceiling])
    boards = np.arange(0.1, top, rng.uniform(0.35, 1.2))
    parts = [block(np.array([depth, length, 0.05]), bottom) for bottom in boards]
    parts += [block(np.array([depth, 0.05, top]), y=side * length / 2) for side in (-1, 1)]
    for bottom in rng.choice(boards, 2 * len(boards)):
        parts.append(block(rng.uniform(0.2, [depth, 1.0, 0.5]), bottom, y=rng.uniform(-0.4, 0.4) * length))
    return np.vstack(parts)

"""Merging points into voxels, through a hash table of cells."""

from typing import NamedTuple

import numpy as np

from pst_perception.jit import helper, kernel


class Cells(NamedTuple):
    """The occupied cells of a grid, numbered in the order in which points first fall into them."""

    members: np.ndarray  # (N,): each point's cell
    size: int  # How many there are
    table: np.ndarray  # Holds cell numbers, or -1.
    keys: np.ndarray  # Of each cell

    @classmethod
    def of(cls, points: np.ndarray, scales: tuple[float, float, float]) -> "Cells":
        """`scales` are cells a metre. Along an axis with 0 the cells have no end."""
        table = np.full(2 << (len(points) + 1).bit_length() - 1, -1, np.int32)
        keys = np.empty(len(points), np.int64)
        members = np.empty(len(points), np.int32)
        return cls(members, _number_cells(packed(points), scales, table, keys, members), table, keys)

    def around(self, places: np.ndarray, scales: tuple[float, float, float]) -> np.ndarray:
        """The 2 × 2 × 2 cells nearest to each place, or 2 × 2 if they have no end in z. -1 stands for none."""
        found = np.empty((len(places), 8 if scales[2] else 4), np.int32)
        _find_corners(packed(places), scales, self.table, self.keys, found)
        return found


def packed(points: np.ndarray) -> np.ndarray:
    """A kernel is compiled once for each kind of array."""
    return np.ascontiguousarray(points, np.float32)


def voxelize(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centroids (V, 3) and point counts (V,) of the occupied voxels, and each point's voxel (N,)."""
    points = packed(points)
    cells = Cells.of(points, (1 / size,) * 3)
    centres = np.zeros((cells.size, 3), np.float32)
    counts = np.zeros(cells.size, np.float32)
    _average(points, cells.members, centres, counts)
    return centres, counts, cells.members


@helper
def _key(x: float, y: float, z: float) -> int:
    return (int(np.floor(x)) & 0x1FFFFF) << 42 | (int(np.floor(y)) & 0x1FFFFF) << 21 | int(np.floor(z)) & 0x1FFFFF


@helper
def _place(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Where the table holds that cell's number, or else a free place."""
    place = ((key ^ key >> 29) * 0x61C8864680B583EB) >> 38 & (len(table) - 1)
    while table[place] >= 0 and keys[table[place]] != key:
        place = (place + 1) & (len(table) - 1)
    return place


@kernel
def _number_cells(points: np.ndarray, scales: tuple, table: np.ndarray, keys: np.ndarray, members: np.ndarray) -> int:
    count = 0
    for i in range(len(points)):
        key = _key(points[i, 0] * scales[0], points[i, 1] * scales[1], points[i, 2] * scales[2])
        place = _place(table, keys, key)
        if table[place] < 0:
            table[place] = count
            keys[count] = key
            count += 1
        members[i] = table[place]
    return count


@kernel
def _find_corners(places: np.ndarray, scales: tuple, table: np.ndarray, keys: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(places)):
        x, y = places[i, 0] * scales[0] - 0.5, places[i, 1] * scales[1] - 0.5
        z = places[i, 2] * scales[2] - 0.5 if scales[2] else 0.0
        for corner in range(found.shape[1]):
            found[i, corner] = table[
                _place(table, keys, _key(x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2)))
            ]


@kernel
def _average(points: np.ndarray, members: np.ndarray, centres: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(points)):
        counts[members[i]] += 1
        for axis in range(3):
            centres[members[i], axis] += points[i, axis]
    for voxel in range(len(counts)):
        for axis in range(3):
            centres[voxel, axis] /= counts[voxel]

"""Sorting points into the cells of a grid, through a hash table."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel


class Cells(NamedTuple):
    """The occupied cells, numbered in the order in which points first fall into them."""

    members: ndarray  # (N,): each point's cell
    size: int  # How many there are
    scales: tuple[float, float, float]  # Cells a metre
    table: ndarray  # Holds cell numbers, or -1.
    keys: ndarray  # Of each cell

    @classmethod
    def of(cls, points: ndarray, side: float, columns: bool = False) -> "Cells":
        scales = 1 / side, 1 / side, 0.0 if columns else 1 / side
        table = np.full(1 << (len(points) + 1).bit_length(), -1, np.int32)
        keys = np.empty(len(points), np.int64)
        members = np.empty(len(points), np.int64)
        return cls(members, _number_cells(points, scales, table, keys, members), scales, table, keys)

    def around(self, places: ndarray) -> ndarray:
        """The 2 × 2 × 2 cubes, or the 2 × 2 columns, nearest to each place. -1 stands for an empty one."""
        found = np.empty((len(places), 8 if self.scales[2] else 4), np.int32)
        _find_corners(places, self.scales, self.table, self.keys, found)
        return found


class Voxels(NamedTuple):
    members: ndarray  # (N,): each point's voxel
    centres: ndarray  # (V, 3)
    counts: ndarray
    scatters: ndarray  # The sum of squares of its points' heights

    @classmethod
    def of(cls, points: ndarray, size: float) -> "Voxels":
        points = np.ascontiguousarray(points, np.float32)
        cells = Cells.of(points, size)
        centres = np.empty((cells.size, 3), np.float32)
        counts, scatters = np.empty((2, cells.size), np.float32)
        _average(points, cells.members, np.zeros((cells.size, 5)), centres, counts, scatters)
        return cls(cells.members, centres, counts, scatters)


@helper
def _key(x: int, y: int, z: int) -> int:
    return (x & 0x1FFFFF) << 42 | (y & 0x1FFFFF) << 21 | z & 0x1FFFFF


@helper
def _floor(value: float) -> int:
    return int(np.floor(value))


@helper
def _place(table: ndarray, keys: ndarray, key: int) -> np.uintp:
    """Where the table holds that cell's number, or else a free place. Unsigned indices need no check of their sign."""
    place = np.uintp(((key ^ key >> 29) * 0x61C8864680B583EB) >> 38 & (len(table) - 1))
    while table[place] >= 0 and keys[np.uintp(table[place])] != key:
        place = np.uintp(np.intp(place) + 1 & len(table) - 1)
    return place


@kernel
def _number_cells(points: ndarray, scales: tuple, table: ndarray, keys: ndarray, members: ndarray) -> int:
    """`members` first holds the keys, as a loop without branches is vectorised."""
    for i in range(len(points)):
        x, y, z = points[i, 0] * scales[0], points[i, 1] * scales[1], points[i, 2] * scales[2]
        members[i] = _key(_floor(x), _floor(y), _floor(z))
    count = 0
    for i in range(len(points)):
        key = members[i]
        place = _place(table, keys, key)
        if table[place] < 0:
            table[place] = count
            keys[count] = key
            count += 1
        members[i] = table[place]
    return count


@kernel
def _find_corners(places: ndarray, scales: tuple, table: ndarray, keys: ndarray, found: ndarray) -> None:
    for i in range(len(places)):
        x, y = _floor(places[i, 0] * scales[0] - 0.5), _floor(places[i, 1] * scales[1] - 0.5)
        z = _floor(places[i, 2] * scales[2] - 0.5) if scales[2] else 0
        for corner in range(found.shape[1]):
            key = _key(x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2))
            found[i, corner] = table[_place(table, keys, key)]


@kernel
def _average(
    points: ndarray, members: ndarray, sums: ndarray, centres: ndarray, counts: ndarray, scatters: ndarray
) -> None:
    for i in range(len(points)):
        own = sums[members[i]]
        for axis in range(3):
            own[axis] += points[i, axis]
        own[3] += 1
        own[4] += np.float64(points[i, 2]) * points[i, 2]
    for voxel in range(len(sums)):
        own = sums[voxel]
        for axis in range(3):
            centres[voxel, axis] = own[axis] / own[3]
        counts[voxel] = own[3]
        scatters[voxel] = max(own[4] - own[2] * own[2] / own[3], 0.0)

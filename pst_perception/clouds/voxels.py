"""Merging points into voxels, through a hash table of cells."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def new_table(cells: int) -> tuple[np.ndarray, np.ndarray]:
    """For up to `cells`: the table, which holds cell numbers or -1, and each cell's key."""
    return np.full(1 << int(np.log2(cells + 1)) + 1, -1, np.int32), np.empty(cells + 1, np.int64)


@njit(cache=True, nogil=True, inline="always")
def find_cell(table: np.ndarray, keys: np.ndarray, count: int, x: float, y: float, z: float) -> int:
    """The place in the table of the cell at x, y and z, in cells. If that holds -1, `count` may be put there."""
    key = (int(np.floor(x)) & 0x1FFFFF) << 42 | (int(np.floor(y)) & 0x1FFFFF) << 21 | int(np.floor(z)) & 0x1FFFFF
    place = ((key ^ key >> 29) * 0x61C8864680B583EB) >> 38 & (len(table) - 1)
    keys[count] = key
    while table[place] >= 0 and keys[table[place]] != key:
        place = (place + 1) & (len(table) - 1)
    return place


@njit(cache=True, nogil=True)
def voxelize(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centroids (V, 3) and point counts (V,) of the occupied voxels, and each point's voxel (N,)."""
    (table, keys) = new_table(len(points))
    members = np.empty(len(points), np.int32)
    sums = np.zeros((len(points), 4), np.float32)
    count = 0
    scale = 1 / size
    for i in range(len(points)):
        place = find_cell(table, keys, count, points[i, 0] * scale, points[i, 1] * scale, points[i, 2] * scale)
        if table[place] < 0:
            table[place] = count
            count += 1
        members[i] = voxel = table[place]
        for axis in range(3):
            sums[voxel, axis] += points[i, axis]
        sums[voxel, 3] += 1
    return sums[:count, :3] / sums[:count, 3:], sums[:count, 3].copy(), members

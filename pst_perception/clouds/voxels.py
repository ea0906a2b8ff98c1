"""Merging points into voxels."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def voxelize(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centroids (V, 3) and point counts (V,) of the occupied voxels, and each point's voxel (N,)."""
    bits = int(np.log2(len(points) + 1)) + 2
    table = np.full(1 << bits, -1, np.int32)
    keys, members = np.empty(len(points), np.int64), np.empty(len(points), np.int32)
    sums, count = np.empty((len(points), 4), np.float32), 0
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            key = key << 21 | int(np.floor(points[i, axis] / size)) & 0x1FFFFF
        place = (key * 0x61C8864680B583EB) >> (64 - bits) & (len(table) - 1)
        while table[place] >= 0 and keys[table[place]] != key:
            place = (place + 1) & (len(table) - 1)
        if table[place] < 0:
            table[place], keys[count], sums[count] = count, key, 0
            count += 1
        members[i] = voxel = table[place]
        for axis in range(3):
            sums[voxel, axis] += points[i, axis]
        sums[voxel, 3] += 1
    return sums[:count, :3] / sums[:count, 3:], sums[:count, 3].copy(), members

"""Voxels as a graph. A link is a pair of voxel numbers and its length."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Links(NamedTuple):
    ends: np.ndarray  # (E, 2)
    lengths: np.ndarray  # (E,)


@njit(cache=True, nogil=True, fastmath=True)
def link(voxels: np.ndarray, order: np.ndarray, reach: float) -> Links:
    """All pairs within `reach`, by a sweep in the `order` of their heights."""
    xs, ys, zs = voxels[order, 0], voxels[order, 1], voxels[order, 2]
    ends, lengths = np.empty((32 * len(zs), 2), np.int32), np.empty(32 * len(zs), np.float32)
    squared, limit, count, stop = np.empty(len(zs), np.float32), np.float32(reach * reach), 0, 0
    for i in range(len(zs)):
        while stop < len(zs) and zs[stop] <= zs[i] + reach:
            stop += 1
        x, y, z = xs[i + 1 : stop], ys[i + 1 : stop], zs[i + 1 : stop]
        for j in range(len(z)):
            squared[j] = (x[j] - xs[i]) ** 2 + (y[j] - ys[i]) ** 2 + (z[j] - zs[i]) ** 2
        if count + len(z) >= len(ends):
            ends, lengths = np.concatenate((ends, ends)), np.concatenate((lengths, lengths))
        for j in range(len(z)):
            if squared[j] <= limit:
                ends[count, 0], ends[count, 1], lengths[count] = order[i], order[i + 1 + j], squared[j]
                count += 1
    return Links(ends[:count], np.sqrt(lengths[:count]))


@njit(cache=True, nogil=True)
def components(links: Links, within: np.ndarray) -> np.ndarray:
    """Numbers the connected parts of the voxels that are `within` (V,). The others get -1."""
    parents, ends = np.arange(len(within)), links.ends
    for e in range(len(ends)):
        a, b = ends[e, 0], ends[e, 1]
        if within[a] and within[b]:
            while parents[a] != parents[b]:  # Rem's union: the higher parent is hung under the lower.
                if parents[a] < parents[b]:
                    a, b = b, a
                parents[a], a = parents[b], parents[a]
    labels, count = np.full(len(within), -1), 0
    for i in np.flatnonzero(within):
        labels[i] = count if parents[i] == i else labels[parents[i]]
        count += parents[i] == i
    return labels


@njit(cache=True, nogil=True)
def grow(links: Links, owners: np.ndarray, limit: float) -> np.ndarray:
    """Each voxel whose owner is -1 takes that of the nearest one along the links, up to `limit` away."""
    owners, distances, changed = owners.copy(), np.where(owners < 0, limit, 0.0), True
    ends, lengths = links
    while changed:
        changed = False
        for step in range(2 * len(ends)):  # Upward, then downward
            up = step < len(ends)
            e = step if up else 2 * len(ends) - 1 - step
            a, b = ends[e, 0], ends[e, 1]
            if distances[b] < distances[a]:
                a, b = b, a
            if distances[a] + lengths[e] < distances[b] - 0.01:
                distances[b], owners[b], changed = distances[a] + lengths[e], owners[a], True
    return owners

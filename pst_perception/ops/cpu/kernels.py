"""Numba kernels. Outer loops run on all threads, and inner loops are kept simple enough to vectorise.

Distances get no fast-math: they must round as the twin's do.
"""

import numpy as np
from numba import njit, prange
from numpy import ndarray

BLOCK = 64  # Points whose distances are taken in one vectorised pass before the hits are picked out.


@njit(cache=True, nogil=True, inline="always")
def _squared(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z


@njit(cache=True, nogil=True, parallel=True)
def farthest_points(planar: ndarray, count: int) -> ndarray:
    frames, _, n = planar.shape
    chosen = np.zeros((frames, count), np.int32)
    for f in prange(frames):
        xs, ys, zs = planar[f, 0], planar[f, 1], planar[f, 2]
        # Non-negative floats order as their bits do, and integer reductions vectorise.
        nearest = np.full(n, np.inf, np.float32).view(np.int32)
        last = 0
        for step in range(1, count):
            x, y, z = xs[last], ys[last], zs[last]
            best = np.int32(0)
            for i in range(n):
                bits = np.float32(_squared(xs[i] - x, ys[i] - y, zs[i] - z)).view(np.int32)
                bits = min(nearest[i], bits)
                nearest[i] = bits
                best = max(best, bits)
            last = 0
            while nearest[last] != best:
                last += 1
            chosen[f, step] = last
    return chosen


@njit(cache=True, nogil=True, parallel=True)
def ball_query(points: ndarray, anchors: ndarray, tubes: ndarray, r2: float, k: int) -> ndarray:
    n, m, length = points.shape[1], anchors.shape[1], tubes.shape[1]
    out = np.empty((len(tubes), m, length, k), np.int32)
    for job in prange(len(tubes) * length):
        t, j = job // length, job % length
        planar = points[tubes[t, j]].T.copy()
        inside, hits = np.empty(BLOCK, np.int32), np.empty(k + BLOCK, np.int32)
        for a in range(m):
            x, y, z = anchors[t, a, 0], anchors[t, a, 1], anchors[t, a, 2]
            found, start = 0, 0
            while found < k and start < n:
                stop = min(start + BLOCK, n)
                xs, ys, zs = planar[0, start:stop], planar[1, start:stop], planar[2, start:stop]
                for i in range(len(xs)):
                    inside[i] = _squared(xs[i] - x, ys[i] - y, zs[i] - z) < r2
                for i in range(len(xs)):
                    hits[found] = start + i
                    found += inside[i]
                start = stop
            for i in range(k):
                out[t, a, j, i] = hits[i] if i < found else hits[0] if found else -1
    return out


@njit(cache=True, nogil=True, inline="always")
def _offset(points: ndarray, f: int, i: int, anchors: ndarray, t: int, a: int) -> tuple[float, float, float]:
    return (
        points[f, i, 0] - anchors[t, a, 0],
        points[f, i, 1] - anchors[t, a, 1],
        points[f, i, 2] - anchors[t, a, 2],
    )


@njit(cache=True, nogil=True, parallel=True, fastmath={"contract"})
def aggregate(
    points: ndarray,
    anchors: ndarray,
    tubes: ndarray,
    neighbours: ndarray,
    weight: ndarray,
    features: ndarray,
    winners: ndarray,
    out: ndarray,
    product: bool,
    pool_max: bool,
    pool_mean: bool,
) -> None:
    count, m, length, k = neighbours.shape
    channels = weight.shape[1]
    for job in prange(count * length):
        t, j = job // length, job % length
        f = tubes[t, j]
        wx, wy, wz = weight[0], weight[1], weight[2]
        absent = np.full(channels, 1 if product else 0, np.float32)
        values, best = np.empty(channels, np.float32), np.zeros(channels, np.int32)
        for a in range(m):
            row = out[t, a, j]
            empty = neighbours[t, a, j, 0] < 0
            start = np.float32(-np.inf if pool_max and not empty else 0)
            for c in range(channels):
                row[c] = start
            for n in range(0 if empty else k):
                i = neighbours[t, a, j, n]
                if pool_max and n and i == neighbours[t, a, j, 0]:
                    break  # The rest is filling.
                x, y, z = _offset(points, f, i, anchors, t, a)
                own = features[f, i] if features.size else absent
                if product:
                    for c in range(channels):
                        values[c] = (wx[c] * x + wy[c] * y + wz[c] * z) * own[c]
                else:
                    for c in range(channels):
                        values[c] = wx[c] * x + wy[c] * y + wz[c] * z + own[c]
                if winners.size:
                    for c in range(channels):
                        best[c] = n if values[c] > row[c] else best[c]
                if pool_max:
                    for c in range(channels):
                        row[c] = max(row[c], values[c])
                else:
                    for c in range(channels):
                        row[c] += values[c]
            if pool_mean:
                for c in range(channels):
                    row[c] /= np.float32(k)
            if winners.size:
                for c in range(channels):
                    winners[t, a, j, c] = best[c]


@njit(cache=True, nogil=True, parallel=True, fastmath={"contract"})
def aggregate_backward(
    points: ndarray,
    anchors: ndarray,
    tubes: ndarray,
    neighbours: ndarray,
    weight: ndarray,
    features: ndarray,
    winners: ndarray,
    grad: ndarray,
    product: bool,
    pool_max: bool,
    pool_mean: bool,
) -> tuple[ndarray, ndarray]:
    """One thread takes all the balls that read a frame, so no two write to one place and sums repeat."""
    count, m, length, k = neighbours.shape
    channels = weight.shape[1]
    grad_weight = np.zeros((len(points), 3, channels), np.float32)
    grad_features = np.zeros_like(features)
    share = np.float32(1 / k if pool_mean else 1)
    for f in prange(len(points)):
        gx, gy, gz = grad_weight[f, 0], grad_weight[f, 1], grad_weight[f, 2]
        wx, wy, wz = weight[0], weight[1], weight[2]
        g = np.empty(channels, np.float32)
        for job in range(count * length):
            t, j = job // length, job % length
            for a in range(m if tubes[t, j] == f else 0):
                upstream = grad[t, a, j]
                for n in range(k if neighbours[t, a, j, 0] >= 0 else 0):
                    i = neighbours[t, a, j, n]
                    if pool_max:
                        if n and i == neighbours[t, a, j, 0]:
                            break
                        won = winners[t, a, j]
                        for c in range(channels):
                            g[c] = upstream[c] * np.float32(won[c] == n)
                    else:
                        for c in range(channels):
                            g[c] = upstream[c] * share
                    x, y, z = _offset(points, f, i, anchors, t, a)
                    if features.size:
                        own, own_grad = features[f, i], grad_features[f, i]
                        if product:
                            for c in range(channels):
                                own_grad[c] += g[c] * (wx[c] * x + wy[c] * y + wz[c] * z)
                                g[c] *= own[c]
                        else:
                            for c in range(channels):
                                own_grad[c] += g[c]
                    for c in range(channels):
                        gx[c] += g[c] * x
                        gy[c] += g[c] * y
                        gz[c] += g[c] * z
    return grad_weight, grad_features

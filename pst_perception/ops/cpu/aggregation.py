"""Gather, combine and pool in Numba, LANES channels at a time. Channels must be a multiple of LANES."""

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.simd import LANES, if_equal, if_greater, load, splat, store


@helper
def _ball(points: ndarray, anchor: ndarray, members: ndarray, pool_max: bool, offsets: ndarray) -> int:
    """Fill `offsets` (K, 3) and return how many neighbours count: none if empty, and for a max no filling."""
    if members[0] < 0:
        return 0
    for n in range(len(members)):
        if pool_max and n and members[n] == members[0]:
            return n
        for axis in range(3):
            offsets[n, axis] = points[members[n], axis] - anchor[axis]
    return len(members)


@kernel(fastmath={"contract"})
def forward(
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
    offsets: ndarray,
    start: int,
    stop: int,
) -> None:
    _, m, length, k = neighbours.shape
    channels = weight.shape[1]
    for job in range(start, stop):
        t = job // length
        j = job % length
        f = np.intp(tubes[t, j])
        for a in range(m):
            members = neighbours[t, a, j]
            row = ((t * m + a) * length + j) * channels
            size = _ball(points[f], anchors[t, a], members, pool_max, offsets)
            for c in range(0, channels, LANES):
                wx, wy, wz = load(weight, c), load(weight, channels + c), load(weight, 2 * channels + c)
                pooled = splat(-np.inf if pool_max and size else 0.0)
                winner = splat(0)
                for n in range(size):
                    value = wx * splat(offsets[n, 0]) + wy * splat(offsets[n, 1]) + wz * splat(offsets[n, 2])
                    if features.size:
                        own = load(features, (f * points.shape[1] + members[n]) * channels + c)
                        value = value * own if product else value + own
                    if pool_max:
                        winner = if_greater(value, pooled, splat(n), winner)
                        pooled = if_greater(value, pooled, value, pooled)
                    else:
                        pooled = pooled + value
                store(out, row + c, pooled * splat(1 / k if pool_mean else 1.0))
                if winners.size:
                    store(winners, row + c, winner)


@kernel(fastmath={"contract"})
def backward(
    points: ndarray,
    anchors: ndarray,
    tubes: ndarray,
    neighbours: ndarray,
    weight: ndarray,
    features: ndarray,
    winners: ndarray,
    grad: ndarray,
    grad_weight: ndarray,
    grad_features: ndarray,
    product: bool,
    pool_max: bool,
    pool_mean: bool,
    offsets: ndarray,
    start: int,
    stop: int,
) -> None:
    """Adds to `grad_weight` (F, 3, C) and `grad_features`.

    One thread takes all the balls that read a frame, so no two write to one place, and sums repeat exactly.
    """
    count, m, length, k = neighbours.shape
    channels = weight.shape[1]
    for f in range(start, stop):
        for job in range(count * length):
            t = job // length
            j = job % length
            for a in range(m if tubes[t, j] == f else 0):
                members = neighbours[t, a, j]
                row = ((t * m + a) * length + j) * channels
                size = _ball(points[f], anchors[t, a], members, pool_max, offsets)
                for c in range(0, channels, LANES):
                    upstream = load(grad, row + c) * splat(1 / k if pool_mean else 1.0)
                    winner = load(winners, row + c) if pool_max else splat(0)
                    gx = gy = gz = splat(0)
                    for n in range(size):
                        x, y, z = splat(offsets[n, 0]), splat(offsets[n, 1]), splat(offsets[n, 2])
                        g = if_equal(winner, splat(n), upstream, splat(0)) if pool_max else upstream
                        if features.size:
                            place = (f * points.shape[1] + members[n]) * channels + c
                            passed = g
                            if product:
                                term = load(weight, c) * x + load(weight, channels + c) * y
                                passed = g * (term + load(weight, 2 * channels + c) * z)
                                g = g * load(features, place)
                            store(grad_features, place, load(grad_features, place) + passed)
                        gx, gy, gz = gx + g * x, gy + g * y, gz + g * z
                    for axis, total in enumerate((gx, gy, gz)):
                        place = (f * 3 + axis) * channels + c
                        store(grad_weight, place, load(grad_weight, place) + total)

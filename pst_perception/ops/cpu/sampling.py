"""Farthest point sampling and ball queries in Numba.

Distances get no fast-math: they must round as the twin's do. A `hits` integer has a bit for each lane.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from pst_perception.ops.cpu.simd import LANES, at_most, if_greater, largest, load, splat, store
from pst_perception.ops.cpu.tree import Tree, build, to_boxes, to_points

RUN = 1024  # Anchors that a thread takes at a time


@njit(cache=True, nogil=True, inline="always")
def _next(hits: int, start: int) -> tuple[int, int]:
    """The number of the first lane that is set, counted from `start`, and the other hits."""
    return start + trailing_zeros(hits), hits & (hits - 1)


@njit(cache=True, nogil=True, inline="always")
def _vectors(point: ndarray) -> Any:
    return splat(point[0]), splat(point[1]), splat(point[2])


@njit(cache=True, nogil=True, parallel=True)
def farthest_points(points: ndarray, sorted_keys: ndarray, count: int) -> ndarray:
    chosen = np.zeros((len(points), count), np.int32)
    for f in prange(len(points)):
        _sample(points[f], build(points[f], sorted_keys[f]), chosen[f])
    return chosen


@njit(cache=True, nogil=True)
def _sample(points: ndarray, tree: Tree, chosen: ndarray) -> None:
    """Each point has its distance to the nearest chosen one, each box the largest of its points', and filling -1."""
    order, planar, leaves, branches = tree
    of_point = np.full(planar.shape[1], -1, np.float32)
    of_leaf = np.full(leaves.shape[1], -1, np.float32)
    of_branch = np.full(branches.shape[1], -1, np.float32)
    n = len(points)
    of_point[:n] = of_leaf[: -(-n // LANES)] = of_branch[: -(-n // LANES**2)] = np.inf
    for step in range(1, len(chosen)):
        x, y, z = _vectors(points[chosen[step - 1]])
        farthest = splat(0)
        for top in range(0, len(of_branch), LANES):
            near = at_most(to_boxes(branches, top, x, y, z), load(of_branch, top))
            while near:
                branch, near = _next(near, top)
                hits = at_most(to_boxes(leaves, branch * LANES, x, y, z), load(of_leaf, branch * LANES))
                while hits:
                    leaf, hits = _next(hits, branch * LANES)
                    old = load(of_point, leaf * LANES)
                    new = to_points(planar, leaf * LANES, x, y, z)
                    new = if_greater(old, new, new, old)
                    store(of_point, leaf * LANES, new)
                    of_leaf[leaf] = largest(new)
                of_branch[branch] = largest(load(of_leaf, branch * LANES))
            farthest = if_greater(farthest, load(of_branch, top), farthest, load(of_branch, top))
        if largest(farthest) == 0:  # Only duplicates are left, and point 0 wins every tie.
            return
        farthest = splat(largest(farthest))
        first = n - 1
        for top in range(0, len(of_branch), LANES):
            far = at_most(farthest, load(of_branch, top))
            while far:
                branch, far = _next(far, top)
                hits = at_most(farthest, load(of_leaf, branch * LANES))
                while hits:
                    leaf, hits = _next(hits, branch * LANES)
                    ties = at_most(farthest, load(of_point, leaf * LANES))
                    while ties:
                        place, ties = _next(ties, leaf * LANES)
                        first = min(first, order[place])
        chosen[step] = first


@njit(cache=True, nogil=True, inline="always")
def _planar(points: ndarray) -> ndarray:
    planar = np.full((3, -(-len(points) // LANES) * LANES), np.inf, np.float32)
    for i in range(len(points)):
        for axis in range(3):
            planar[axis, i] = points[i, axis]
    return planar


@njit(cache=True, nogil=True, inline="always")
def _fill(planar: ndarray, limits: ndarray, anchor: ndarray, ball: ndarray) -> None:
    """`limits` has each point's squared radius."""
    (x, y, z) = _vectors(anchor)
    found = 0
    for start in range(0, planar.shape[1], LANES):
        hits = at_most(load(limits, start), to_points(planar, start, x, y, z)) ^ (1 << LANES) - 1
        while hits and found < len(ball):
            ball[found], hits = _next(hits, start)
            found += 1
        if found == len(ball):
            break
    for place in range(found, len(ball)):
        ball[place] = ball[0] if found else -1


@njit(cache=True, nogil=True, parallel=True)
def ball_query(points: ndarray, anchors: ndarray, tubes: ndarray, r2: float, k: int) -> ndarray:
    m = anchors.shape[1]
    length = tubes.shape[1]
    out = np.empty((len(tubes), m, length, k), np.int32)
    runs = -(-m // RUN)
    for job in prange(len(tubes) * length * runs):
        t = job // runs // length
        j = job // runs % length
        run = job % runs
        _balls(points[tubes[t, j]], anchors[t, run::runs], r2, out[t, run::runs, j])
    return out


@njit(cache=True, nogil=True)
def _balls(points: ndarray, anchors: ndarray, r2: float, out: ndarray) -> None:
    planar = _planar(points)
    limits = np.full(planar.shape[1], r2, np.float32)
    for a in range(len(anchors)):
        _fill(planar, limits, anchors[a], out[a])


@njit(cache=True, nogil=True, parallel=True)
def window_query(
    points: ndarray, times: ndarray, anchors: ndarray, anchor_times: ndarray, r2: ndarray, k: int
) -> ndarray:
    out = np.empty((*anchor_times.shape, k), np.int32)
    frames = len(r2)
    for job in prange(len(points) * frames):
        b = job // frames
        time = job % frames
        _balls_at(points[b], times[b], anchors[b], anchor_times[b], np.intp(time), r2, out[b])
    return out


@njit(cache=True, nogil=True)
def _balls_at(
    points: ndarray, times: ndarray, anchors: ndarray, anchor_times: ndarray, time: int, r2: ndarray, out: ndarray
) -> None:
    planar = _planar(points)
    limits = np.zeros(planar.shape[1], np.float32)
    for i in range(len(times)):
        limits[i] = r2[abs(times[i] - time)]
    for a in range(len(anchors)):
        if anchor_times[a] == time:
            _fill(planar, limits, anchors[a], out[a])

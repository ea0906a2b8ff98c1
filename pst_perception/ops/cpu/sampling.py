"""Farthest point sampling and ball queries in Numba.

Distances get no fast-math: they must round as the twin's do. A `hits` integer has a bit for each lane.
"""

from functools import partial
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from pst_perception.jit import helper, in_parallel, kernel
from pst_perception.ops.cpu.simd import LANES, at_most, if_greater, largest, load, splat, store
from pst_perception.ops.cpu.tree import NUMBER, build, to_boxes, to_points

RUN = 1024  # Anchors that a thread takes at a time
Levels = tuple[ndarray, ndarray, ndarray]  # Of a tree: for its points, its leaves and its branches


@helper
def _next(hits: int, start: int) -> tuple[int, int]:
    """The number of the first lane that is set, counted from `start`, and the other hits."""
    return start + trailing_zeros(hits), hits & (hits - 1)


@helper
def _vectors(point: ndarray) -> Any:
    return splat(point[0]), splat(point[1]), splat(point[2])


def farthest_points(points: ndarray, count: int) -> ndarray:
    """Each point has its distance to the nearest chosen one, each box the largest of its points', and filling -1."""
    trees = build(points)
    n = points.shape[1]
    distances = [np.full_like(boxes[:, 0], -1) for boxes in (trees.points, trees.leaves, trees.branches)]
    for level, one in enumerate(distances):
        one[:, : -(-n // LANES**level)] = np.inf
    chosen = np.zeros((len(points), count), np.int32)
    in_parallel(partial(_sample_all, points, *trees, *distances, chosen), len(points), 16 * points.nbytes)
    return chosen


@kernel
def _sample_all(
    points: ndarray,
    keys: ndarray,
    planar: ndarray,
    leaves: ndarray,
    branches: ndarray,
    of_point: ndarray,
    of_leaf: ndarray,
    of_branch: ndarray,
    chosen: ndarray,
    start: int,
    stop: int,
) -> None:
    for f in range(start, stop):
        for step in range(1, chosen.shape[1]):
            tree = planar[f], leaves[f], branches[f]
            distances = of_point[f], of_leaf[f], of_branch[f]
            farthest = _come_nearer(tree, distances, points[f, chosen[f, step - 1]])
            if farthest == 0:  # Only duplicates are left, and point 0 wins every tie.
                break
            chosen[f, step] = _first_at(farthest, distances, keys[f])


@helper
def _come_nearer(tree: Levels, distances: Levels, point: ndarray) -> float:
    """Lower the distances by a newly chosen point, and return the largest."""
    planar, leaves, branches = tree
    of_point, of_leaf, of_branch = distances
    x, y, z = _vectors(point)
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
    return largest(farthest)


@helper
def _first_at(distance: float, distances: Levels, keys: ndarray) -> int:
    """The lowest number among the points at the largest `distance`."""
    of_point, of_leaf, of_branch = distances
    farthest = splat(distance)
    first = len(keys) - 1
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
                    first = min(first, keys[place] & NUMBER)
    return first


@helper
def _lay_out(points: ndarray, planar: ndarray) -> None:
    for i in range(len(points)):
        for axis in range(3):
            planar[axis, i] = points[i, axis]


def _blank_planar(points: ndarray) -> ndarray:
    """For one of the clouds (F, N, 3), in whole vectors."""
    return np.full((3, -(-points.shape[1] // LANES) * LANES), np.inf, np.float32)


@helper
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


def ball_query(r2: float, k: int, points: ndarray, anchors: ndarray, tubes: ndarray) -> ndarray:
    out = np.empty((*anchors.shape[:2], tubes.shape[1], k), np.int32)

    def work(start: int, stop: int) -> None:
        planar = _blank_planar(points)
        _balls(points, anchors, tubes, planar, np.full_like(planar[0], r2), out, start, stop)

    runs = -(-anchors.shape[1] // RUN)
    in_parallel(work, tubes.size * runs, out.nbytes * points.shape[1] // 256)
    return out


@kernel
def _balls(
    points: ndarray,
    anchors: ndarray,
    tubes: ndarray,
    planar: ndarray,
    limits: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    m = anchors.shape[1]
    length = tubes.shape[1]
    runs = -(-m // RUN)
    for job in range(start, stop):
        t = job // runs // length
        j = job // runs % length
        _lay_out(points[tubes[t, j]], planar)
        for a in range(job % runs, m, runs):
            _fill(planar, limits, anchors[t, a], out[t, a, j])


def window_query(
    k: int, points: ndarray, times: ndarray, anchors: ndarray, anchor_times: ndarray, r2: ndarray
) -> ndarray:
    out = np.empty((*anchor_times.shape, k), np.int32)

    def work(start: int, stop: int) -> None:
        planar = _blank_planar(points)
        _window_balls(points, times, anchors, anchor_times, r2, planar, np.zeros_like(planar[0]), out, start, stop)

    in_parallel(work, len(points) * len(r2), out.nbytes * points.shape[1] // 256)
    return out


@kernel
def _window_balls(
    points: ndarray,
    times: ndarray,
    anchors: ndarray,
    anchor_times: ndarray,
    r2: ndarray,
    planar: ndarray,
    limits: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    for job in range(start, stop):
        b = job // len(r2)
        time = job % len(r2)
        _lay_out(points[b], planar)
        for i in range(times.shape[1]):
            limits[i] = r2[abs(times[b, i] - time)]
        for a in range(anchors.shape[1]):
            if anchor_times[b, a] == time:
                _fill(planar, limits, anchors[b, a], out[b, a])

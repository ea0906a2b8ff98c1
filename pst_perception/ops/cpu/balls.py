"""Ball queries in Numba. Distances get no fast-math: they must round as the twin's do."""

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.curve import NUMBER, sorted_keys
from pst_perception.ops.cpu.distances import box_of, box_to_points, fill_block, next_hit, to_point, to_points, vectors
from pst_perception.ops.cpu.simd import LANES, below, load, splat
from pst_perception.threads import in_parallel


def ball_query(r2: float, k: int, points: ndarray, anchors: ndarray, tubes: ndarray) -> ndarray:
    """LANES anchors that are neighbours on a Morton curve go through the points together."""
    out = np.empty((*anchors.shape[:2], tubes.shape[1], k), np.int32)
    keys = sorted_keys(anchors, anchors)

    def work(start: int, stop: int) -> None:
        scratch = _blank_planar(points), np.empty((3, LANES), np.float32), np.empty(LANES, np.intp)
        _balls(points, anchors, keys, tubes, np.float32(r2), *scratch, out, start, stop)

    in_parallel(work, tubes.size * -(-anchors.shape[1] // LANES), out.nbytes * points.shape[1] // 1024)
    return out


@kernel
def _balls(
    points: ndarray,
    anchors: ndarray,
    keys: ndarray,
    tubes: ndarray,
    r2: float,
    planar: ndarray,
    block: ndarray,
    found: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None:
    """A job is one block of anchors in one frame of their tube."""
    _, m, length, k = out.shape
    blocks = -(-m // LANES)
    limit = splat(r2)
    for job in range(start, stop):
        t = job // blocks // length
        j = job // blocks % length
        begin = job % blocks * LANES
        if job == start or not begin:
            _lay_out(points[tubes[t, j]], planar)
        count = fill_block(anchors[t], keys[t], begin, block)
        x, y, z = load(block, 0), load(block, LANES), load(block, 2 * LANES)
        low, high = box_of(x, y, z)
        for lane in range(count):
            found[lane] = 0
        unfilled = (1 << count) - 1
        for first in range(0, planar.shape[1], LANES):
            near = below(box_to_points(planar, first, low, high), limit)
            while near:
                point, near = next_hit(near, first)
                hits = below(to_point(planar, point, x, y, z), limit) & unfilled
                while hits:
                    lane, hits = next_hit(hits, 0)
                    out[t, keys[t, begin + lane] & NUMBER, j, found[lane]] = point
                    found[lane] += 1
                    unfilled ^= (found[lane] == k) << lane
            if not unfilled:
                break
        for lane in range(count):
            _fill_up(out[t, keys[t, begin + lane] & NUMBER, j], found[lane])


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
    x, y, z = vectors(anchor)
    found = 0
    for start in range(0, planar.shape[1], LANES):
        hits = below(to_points(planar, start, x, y, z), load(limits, start))
        while hits and found < len(ball):
            ball[found], hits = next_hit(hits, start)
            found += 1
        if found == len(ball):
            break
    _fill_up(ball, found)


@helper
def _fill_up(ball: ndarray, found: int) -> None:
    for place in range(found, len(ball)):
        ball[place] = ball[0] if found else -1

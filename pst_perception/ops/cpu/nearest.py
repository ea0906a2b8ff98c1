"""The three nearest points, in Numba. LANES queries that are neighbours on a Morton curve walk the tree together.

Each lane keeps its three best distances, and their points' numbers as floats, which are exact up to 2²⁴.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.curve import NUMBER, sorted_keys
from pst_perception.ops.cpu.distances import box_of, fill_block, next_hit, to_box, to_boxes, to_point
from pst_perception.ops.cpu.simd import LANES, at_most, if_equal, if_greater, largest, load, splat, store
from pst_perception.ops.cpu.tree import build
from pst_perception.threads import in_parallel


def nearest_three(points: ndarray, queries: ndarray) -> tuple[ndarray, ndarray]:
    trees = build(points)
    query_keys = sorted_keys(queries, points)
    indices = np.empty_like(queries, np.int32)
    squared = np.empty_like(queries)

    def work(start: int, stop: int) -> None:
        block = np.empty((3, LANES), np.float32)
        best = np.empty((6, LANES), np.float32)  # Three rows of squared distances, then three of numbers
        _search_all(*trees, queries, query_keys, block, best, indices, squared, start, stop)

    in_parallel(work, len(queries) * -(-queries.shape[1] // LANES), 8 * queries.nbytes)
    return indices, squared


@kernel
def _search_all(
    keys: ndarray,
    planar: ndarray,
    leaves: ndarray,
    branches: ndarray,
    queries: ndarray,
    query_keys: ndarray,
    block: ndarray,
    best: ndarray,
    indices: ndarray,
    squared: ndarray,
    start: int,
    stop: int,
) -> None:
    """A job is one block of queries."""
    blocks = -(-queries.shape[1] // LANES)
    last = 0
    for job in range(start, stop):
        f = job // blocks
        begin = job % blocks * LANES
        count = fill_block(queries[f], query_keys[f], begin, block)
        for row in range(3):
            store(best, row * LANES, splat(np.inf))
            store(best, (3 + row) * LANES, splat(0))
        first = _leaf_at(keys[f], query_keys[f, begin], last if begin else 0)
        last = _leaf_at(keys[f], query_keys[f, begin + count - 1], first)
        _search(keys[f], planar[f], leaves[f], branches[f], first, last, block, best)
        for lane in range(count):
            query = query_keys[f, begin + lane] & NUMBER
            for row in range(3):
                squared[f, query, row] = best[row, lane]
                indices[f, query, row] = best[3 + row, lane]


@helper
def _search(
    keys: ndarray,
    planar: ndarray,
    leaves: ndarray,
    branches: ndarray,
    first: int,
    last: int,
    block: ndarray,
    best: ndarray,
) -> None:
    """The leaves at the first and the last query go first, so that the bounds are tight for the rest."""
    x, y, z = load(block, 0), load(block, LANES), load(block, 2 * LANES)
    count = -(-len(keys) // LANES)
    for leaf in range(first, last + 1, max(last - first, 1)):
        _visit(keys, planar, leaf, block, best)
    low, high = box_of(x, y, z)
    for top in range(0, branches.shape[1], LANES):
        near = at_most(to_boxes(branches, top, low, high), splat(largest(load(best, 2 * LANES))))
        while near:
            branch, near = next_hit(near, top)
            if branch * LANES >= count:
                break
            hits = at_most(to_boxes(leaves, branch * LANES, low, high), splat(largest(load(best, 2 * LANES))))
            while hits:
                leaf, hits = next_hit(hits, branch * LANES)
                if at_most(to_box(leaves, leaf, x, y, z), load(best, 2 * LANES)) and first != leaf != last:
                    _visit(keys, planar, leaf, block, best)


@helper
def _leaf_at(keys: ndarray, key: int, leaf: int) -> int:
    """The leaf that holds `key`'s place on the curve, which is `leaf` or a later one."""
    while (leaf + 1) * LANES < len(keys) and keys[(leaf + 1) * LANES] < key:
        leaf += 1
    return leaf


@helper
def _visit(keys: ndarray, planar: ndarray, leaf: int, block: ndarray, best: ndarray) -> None:
    x, y, z = load(block, 0), load(block, LANES), load(block, 2 * LANES)
    first = load(best, 0), load(best, 3 * LANES)
    second = load(best, LANES), load(best, 4 * LANES)
    third = load(best, 2 * LANES), load(best, 5 * LANES)
    hits = 0
    for lane in range(min(LANES, len(keys) - leaf * LANES)):
        hits |= (at_most(to_point(planar, leaf * LANES + lane, x, y, z), third[0]) != 0) << lane
    while hits:
        place, hits = next_hit(hits, leaf * LANES)
        new = to_point(planar, place, x, y, z), splat(keys[place] & NUMBER)
        first, new = _ordered(first, new)
        second, new = _ordered(second, new)
        third, new = _ordered(third, new)
    for row, (distances, numbers) in enumerate((first, second, third)):
        store(best, row * LANES, distances)
        store(best, (3 + row) * LANES, numbers)


@helper
def _ordered(a: Any, b: Any) -> Any:
    """Two pairs of distances and numbers, with the nearer first in each lane. A tie goes to the lower number."""
    swap = if_equal(a[0], b[0], a[1] - b[1], a[0] - b[0])
    zero = splat(0)
    nearer = if_greater(a[0], b[0], b[0], a[0]), if_greater(swap, zero, b[1], a[1])
    farther = if_greater(a[0], b[0], a[0], b[0]), if_greater(swap, zero, a[1], b[1])
    return nearer, farther

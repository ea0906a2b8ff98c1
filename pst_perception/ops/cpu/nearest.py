"""The three nearest points, in Numba. LANES queries that are neighbours on a Morton curve walk the tree together.

Each lane keeps its three best distances, and their points' numbers as floats, which are exact up to 2²⁴.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy import ndarray

from pst_perception.ops.cpu.simd import LANES, at_most, if_equal, if_greater, load, splat, store
from pst_perception.ops.cpu.tree import Tree, build, to_box


@njit(cache=True, nogil=True, parallel=True)
def nearest_three(
    points: ndarray,
    keys: ndarray,
    queries: ndarray,
    query_keys: ndarray,
    indices: ndarray,
    squared: ndarray,
    parts: int,
) -> None:
    """The keys are sorted, and on one curve. Each cloud's queries are split into so many jobs."""
    size = -(-queries.shape[1] // parts)
    for job in prange(len(points) * parts):
        f = job // parts
        start = job % parts * size
        _search(points[f], keys[f], queries[f], query_keys[f][start : start + size], indices[f], squared[f])


@njit(cache=True, nogil=True)
def _search(
    points: ndarray, keys: ndarray, queries: ndarray, query_keys: ndarray, indices: ndarray, squared: ndarray
) -> None:
    """The leaves at the first and the last query go first, so that the bounds are tight for the rest."""
    tree = build(points, keys)
    block = np.empty((3, LANES), np.float32)
    best = np.empty((6, LANES), np.float32)  # Three rows of squared distances, then three of numbers
    leaves = -(-len(tree.order) // LANES)
    last = 0
    for start in range(0, len(query_keys), LANES):
        count = min(LANES, len(query_keys) - start)
        for lane in range(LANES):
            for row in range(3):
                block[row, lane] = queries[query_keys[start + min(lane, count - 1)] & 0xFFFFFFFF, row]
                best[row, lane] = np.inf
                best[3 + row, lane] = 0
        x, y, z = load(block, 0), load(block, LANES), load(block, 2 * LANES)
        first = _leaf_at(keys, query_keys[start], last)
        last = _leaf_at(keys, query_keys[start + count - 1], first)
        _visit(tree, first, block, best)
        if last != first:
            _visit(tree, last, block, best)
        for branch in range(-(-leaves // LANES)):
            if at_most(to_box(tree.branches, branch, x, y, z), load(best, 2 * LANES)):
                for leaf in range(branch * LANES, min((branch + 1) * LANES, leaves)):
                    if at_most(to_box(tree.leaves, leaf, x, y, z), load(best, 2 * LANES)) and first != leaf != last:
                        _visit(tree, leaf, block, best)
        for lane in range(count):
            query = query_keys[start + lane] & 0xFFFFFFFF
            for row in range(3):
                squared[query, row] = best[row, lane]
                indices[query, row] = best[3 + row, lane]


@njit(cache=True, nogil=True)
def _leaf_at(keys: ndarray, key: int, leaf: int) -> int:
    """The leaf that holds `key`'s place on the curve, which is `leaf` or a later one."""
    while (leaf + 1) * LANES < len(keys) and keys[(leaf + 1) * LANES] < key:
        leaf += 1
    return leaf


@njit(cache=True, nogil=True)
def _visit(tree: Tree, leaf: int, block: ndarray, best: ndarray) -> None:
    x, y, z = load(block, 0), load(block, LANES), load(block, 2 * LANES)
    first = load(best, 0), load(best, 3 * LANES)
    second = load(best, LANES), load(best, 4 * LANES)
    third = load(best, 2 * LANES), load(best, 5 * LANES)
    for place in range(leaf * LANES, min((leaf + 1) * LANES, len(tree.order))):
        dx = splat(tree.points[0, place]) - x
        dy = splat(tree.points[1, place]) - y
        dz = splat(tree.points[2, place]) - z
        new = dx * dx + dy * dy + dz * dz, splat(tree.order[place])
        if at_most(new[0], third[0]):
            first, new = _ordered(first, new)
            second, new = _ordered(second, new)
            third, new = _ordered(third, new)
    for row, (distances, numbers) in enumerate((first, second, third)):
        store(best, row * LANES, distances)
        store(best, (3 + row) * LANES, numbers)


@njit(cache=True, nogil=True)
def _ordered(a: Any, b: Any) -> Any:
    """Two pairs of distances and numbers, with the nearer first in each lane. A tie goes to the lower number."""
    swap = if_equal(a[0], b[0], a[1] - b[1], a[0] - b[0])
    zero = splat(0)
    nearer = if_greater(a[0], b[0], b[0], a[0]), if_greater(swap, zero, b[1], a[1])
    farther = if_greater(a[0], b[0], a[0], b[0]), if_greater(swap, zero, a[1], b[1])
    return nearer, farther

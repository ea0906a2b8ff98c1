"""Farthest point sampling in Numba. Distances get no fast-math: they must round as the twin's do."""

from functools import partial

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.curve import NUMBER
from pst_perception.ops.cpu.distances import next_hit, to_boxes, to_points, vectors
from pst_perception.ops.cpu.simd import LANES, at_most, if_greater, largest, load, splat, store
from pst_perception.ops.cpu.tree import build
from pst_perception.threads import in_parallel

Levels = tuple[ndarray, ndarray, ndarray]  # Of a tree: for its points, its leaves and its branches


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
    x, y, z = place = vectors(point)
    farthest = splat(0)
    for top in range(0, len(of_branch), LANES):
        near = at_most(to_boxes(branches, top, place, place), load(of_branch, top))
        while near:
            branch, near = next_hit(near, top)
            hits = at_most(to_boxes(leaves, branch * LANES, place, place), load(of_leaf, branch * LANES))
            while hits:
                leaf, hits = next_hit(hits, branch * LANES)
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
            branch, far = next_hit(far, top)
            hits = at_most(farthest, load(of_leaf, branch * LANES))
            while hits:
                leaf, hits = next_hit(hits, branch * LANES)
                ties = at_most(farthest, load(of_point, leaf * LANES))
                while ties:
                    place, ties = next_hit(ties, leaf * LANES)
                    first = min(first, keys[place] & NUMBER)
    return first

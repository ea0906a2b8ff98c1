"""Points sorted into a shallow tree of boxes, so that a search looks at few of them.

A leaf holds LANES points that are neighbours along a Morton curve, and a branch LANES leaves. One vector
operation measures the distance to all points of a leaf, all leaves of a branch, or LANES branches. The
distance to a box rounds as that to a point does and is never larger, so skipping boxes changes no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import ndarray

from pst_perception.ops.cpu.simd import LANES, if_greater, load, splat


class Tree(NamedTuple):
    order: ndarray  # (N,): each place's point
    points: ndarray  # (3, places), with infinity past N
    leaves: ndarray  # (6, leaves): low and high corners
    branches: ndarray  # (6, branches)


@njit(cache=True, nogil=True)
def morton_keys(points: ndarray, spanning: ndarray) -> ndarray:
    """For (F, N, 3): keys that sort along the curve, with the point's number in the low 32 bits.

    Each frame's curve fills the cube around that frame of `spanning`.
    """
    keys = np.empty(points.shape[:2], np.int64)
    for f, frame in enumerate(points):
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for value in spanning[f].flat:
            low, high = min(low, value), max(high, value)
        scale = 1023 / max(float(high - low), 1e-20)
        for i in range(len(frame)):
            key = 0
            for axis in range(3):
                cell = int(min(max((frame[i, axis] - low) * scale, 0), 1023)) & 1023
                cell = (cell | cell << 16) & 0x030000FF
                cell = (cell | cell << 8) & 0x0300F00F
                cell = (cell | cell << 4) & 0x030C30C3
                key |= ((cell | cell << 2) & 0x09249249) << axis
            keys[f, i] = key << 32 | i
    return keys


@njit(cache=True, nogil=True)
def build(points: ndarray, sorted_keys: ndarray) -> Tree:
    branches = -(-len(points) // LANES**2)
    tree = Tree(
        (sorted_keys & 0xFFFFFFFF).astype(np.int32),
        np.full((3, branches * LANES**2), np.inf, np.float32),
        np.full((6, branches * LANES), np.inf, np.float32),
        np.full((6, -(-branches // LANES) * LANES), np.inf, np.float32),
    )
    tree.leaves[3:] = tree.branches[3:] = -np.inf
    for axis in range(3):
        for start in range(0, len(points), LANES):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for place in range(start, min(start + LANES, len(points))):
                tree.points[axis, place] = value = points[tree.order[place], axis]
                low, high = min(low, value), max(high, value)
            leaf = start // LANES
            branch = start // LANES**2
            tree.leaves[axis, leaf], tree.leaves[3 + axis, leaf] = low, high
            tree.branches[axis, branch] = min(tree.branches[axis, branch], low)
            tree.branches[3 + axis, branch] = max(tree.branches[3 + axis, branch], high)
    return tree


@njit(cache=True, nogil=True, inline="always")
def to_points(planar: ndarray, start: int, x: Any, y: Any, z: Any) -> Any:
    """Squared distances from a place, given as vectors, to the LANES points of (3, N) from `start` on."""
    n = planar.shape[1]
    dx, dy, dz = load(planar, start) - x, load(planar, n + start) - y, load(planar, 2 * n + start) - z
    return dx * dx + dy * dy + dz * dz


@njit(cache=True, nogil=True)
def _squared_gap(low: Any, high: Any, value: Any) -> Any:
    below = low - value
    above = value - high
    gap = if_greater(below, above, below, above)
    gap = if_greater(gap, splat(0), gap, splat(0))
    return gap * gap


@njit(cache=True, nogil=True)
def to_boxes(boxes: ndarray, start: int, x: Any, y: Any, z: Any) -> Any:
    """From one place to LANES boxes."""
    n = boxes.shape[1]
    along_x = _squared_gap(load(boxes, start), load(boxes, 3 * n + start), x)
    along_y = _squared_gap(load(boxes, n + start), load(boxes, 4 * n + start), y)
    return along_x + along_y + _squared_gap(load(boxes, 2 * n + start), load(boxes, 5 * n + start), z)


@njit(cache=True, nogil=True)
def to_box(boxes: ndarray, box: int, x: Any, y: Any, z: Any) -> Any:
    """From LANES places to one box."""
    along_x = _squared_gap(splat(boxes[0, box]), splat(boxes[3, box]), x)
    along_y = _squared_gap(splat(boxes[1, box]), splat(boxes[4, box]), y)
    return along_x + along_y + _squared_gap(splat(boxes[2, box]), splat(boxes[5, box]), z)

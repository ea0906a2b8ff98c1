"""Points sorted into a shallow tree of boxes, so that a search looks at few of them.

A leaf holds LANES points that are neighbours along a Morton curve, and a branch LANES leaves. One vector
operation measures the distance to all points of a leaf, all leaves of a branch, or LANES branches. The
distance to a box rounds as that to a point does and is never larger, so skipping boxes changes no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.simd import LANES, if_greater, load, splat
from pst_perception.ops.scan_twin import CURVE_CELLS

NUMBER = 0xFFFFFFFF  # The bits of a key that hold its point's number


class Trees(NamedTuple):
    """One for each of F clouds."""

    keys: ndarray  # (F, N), sorted
    points: ndarray  # (F, 3, places), with infinity past N
    leaves: ndarray  # (F, 6, leaves): low and high corners
    branches: ndarray  # (F, 6, branches)


def sorted_keys(points: ndarray, spanning: ndarray) -> ndarray:
    """For (F, N, 3): keys along the curve. Each frame's curve fills the cube around that frame of `spanning`."""
    keys = np.empty(points.shape[:2], np.int64)
    values = spanning.reshape(len(spanning), 3 * spanning.shape[1])
    low = values.min(1)
    curve_keys(points, low, np.float32(CURVE_CELLS - 1) / (values.max(1) - low).clip(1e-20), keys)
    keys.sort()
    return keys


@kernel
def curve_keys(points: ndarray, low: ndarray, scale: ndarray, keys: ndarray) -> None:
    """Each frame's cells begin at `low`, and `scale` of them make a metre. A key's low bits are its point's number."""
    for f in range(len(points)):
        for i in range(points.shape[1]):
            key = 0
            for axis in range(3):
                cell = int(min(max((points[f, i, axis] - low[f]) * scale[f], 0), CURVE_CELLS - 1)) & CURVE_CELLS - 1
                cell = (cell | cell << 16) & 0x030000FF
                cell = (cell | cell << 8) & 0x0300F00F
                cell = (cell | cell << 4) & 0x030C30C3
                key |= ((cell | cell << 2) & 0x09249249) << axis
            keys[f, i] = key << 32 | i


def build(points: ndarray) -> Trees:
    branches = -(-points.shape[1] // LANES**2)
    shapes = (3, branches * LANES**2), (6, branches * LANES), (6, -(-branches // LANES) * LANES)
    trees = Trees(sorted_keys(points, points), *(np.full((len(points), *one), np.inf, np.float32) for one in shapes))
    trees.leaves[:, 3:] = trees.branches[:, 3:] = -np.inf
    _fill(points, *trees)
    return trees


@kernel
def _fill(points: ndarray, keys: ndarray, planar: ndarray, leaves: ndarray, branches: ndarray) -> None:
    n = points.shape[1]
    for f in range(len(points)):
        for axis in range(3):
            for start in range(0, n, LANES):
                low, high = np.float32(np.inf), np.float32(-np.inf)
                for place in range(start, min(start + LANES, n)):
                    planar[f, axis, place] = value = points[f, keys[f, place] & NUMBER, axis]
                    low, high = min(low, value), max(high, value)
                leaf = start // LANES
                branch = start // LANES**2
                leaves[f, axis, leaf], leaves[f, 3 + axis, leaf] = low, high
                branches[f, axis, branch] = min(branches[f, axis, branch], low)
                branches[f, 3 + axis, branch] = max(branches[f, 3 + axis, branch], high)


@helper
def to_points(planar: ndarray, start: int, x: Any, y: Any, z: Any) -> Any:
    """Squared distances from a place, given as vectors, to the LANES points of (3, N) from `start` on."""
    n = planar.shape[1]
    dx, dy, dz = load(planar, start) - x, load(planar, n + start) - y, load(planar, 2 * n + start) - z
    return dx * dx + dy * dy + dz * dz


@helper
def _squared_gap(low: Any, high: Any, value: Any) -> Any:
    below = low - value
    above = value - high
    gap = if_greater(below, above, below, above)
    gap = if_greater(gap, splat(0), gap, splat(0))
    return gap * gap


@helper
def to_boxes(boxes: ndarray, start: int, x: Any, y: Any, z: Any) -> Any:
    """From one place to LANES boxes."""
    n = boxes.shape[1]
    along_x = _squared_gap(load(boxes, start), load(boxes, 3 * n + start), x)
    along_y = _squared_gap(load(boxes, n + start), load(boxes, 4 * n + start), y)
    return along_x + along_y + _squared_gap(load(boxes, 2 * n + start), load(boxes, 5 * n + start), z)


@helper
def to_box(boxes: ndarray, box: int, x: Any, y: Any, z: Any) -> Any:
    """From LANES places to one box."""
    along_x = _squared_gap(splat(boxes[0, box]), splat(boxes[3, box]), x)
    along_y = _squared_gap(splat(boxes[1, box]), splat(boxes[4, box]), y)
    return along_x + along_y + _squared_gap(splat(boxes[2, box]), splat(boxes[5, box]), z)

"""Points sorted into a shallow tree of boxes, so that a search looks at few of them.

A leaf holds LANES points that are neighbours along a Morton curve, and a branch LANES leaves. One vector
operation measures the distance to all points of a leaf, all leaves of a branch, or LANES branches. The
distance to a box rounds as that to a point does and is never larger, so skipping boxes changes no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.simd import LANES, if_greater, largest, load, splat
from pst_perception.ops.scan_twin import CURVE_CELLS

NUMBER_BITS, CELL_BITS = 32, 10  # A key has its point's number in the low bits, and over them three cells' interleaved.
NUMBER = (1 << NUMBER_BITS) - 1
SPREAD_BITS = np.array([int(f"{cell:b}", 8) for cell in range(CURVE_CELLS)])  # With two zeros between each two


class Trees(NamedTuple):
    """One for each of F clouds."""

    keys: ndarray  # (F, N), sorted
    points: ndarray  # (F, 3, places), with infinity past N
    leaves: ndarray  # (F, 6, leaves): low and high corners
    branches: ndarray  # (F, 6, branches)


def sorted_keys(points: ndarray, spanning: ndarray) -> ndarray:
    """For (F, N, 3): keys along the curve. Each frame's curve fills the cube around that frame of `spanning`."""
    values = spanning.reshape(len(spanning), 3 * spanning.shape[1])
    low = values.min(1)
    return curve_keys(points, low, np.float32(CURVE_CELLS - 1) / (values.max(1) - low).clip(1e-20))


def curve_keys(points: ndarray, low: ndarray, scale: ndarray) -> ndarray:
    """Sorted, (F, N). Each frame's cells begin at `low`, and `scale` of them make a metre."""
    keys = np.empty(points.shape[:2], np.int64)
    _encode(points, low, scale, keys)
    if points.shape[1] < CURVE_CELLS:  # Too few for a radix sort
        keys.sort()
        return keys
    ordered = np.empty_like(keys)
    for shift in range(NUMBER_BITS, NUMBER_BITS + 3 * CELL_BITS, CELL_BITS):
        _sort_by_digit(keys, shift, np.zeros((len(keys), CURVE_CELLS), np.uint32), ordered)
        keys, ordered = ordered, keys
    return keys


@kernel
def _encode(points: ndarray, low: ndarray, scale: ndarray, keys: ndarray) -> None:
    for f in range(len(points)):
        for i in range(points.shape[1]):
            key = 0
            for axis in range(3):
                cell = int(min(max((points[f, i, axis] - low[f]) * scale[f], 0), CURVE_CELLS - 1)) & CURVE_CELLS - 1
                key |= SPREAD_BITS[cell] << axis
            keys[f, i] = key << NUMBER_BITS | i


@kernel
def _sort_by_digit(keys: ndarray, shift: int, places: ndarray, ordered: ndarray) -> None:
    """One pass of a radix sort."""
    for f in range(len(keys)):
        for i in range(keys.shape[1]):
            places[f, keys[f, i] >> shift & CURVE_CELLS - 1] += 1
        total = 0
        for digit in range(CURVE_CELLS):
            places[f, digit], total = total, total + places[f, digit]
        for i in range(keys.shape[1]):
            digit = keys[f, i] >> shift & CURVE_CELLS - 1
            ordered[f, places[f, digit]] = keys[f, i]
            places[f, digit] += 1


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
def vectors(point: ndarray) -> Any:
    return splat(point[0]), splat(point[1]), splat(point[2])


@helper
def fill_block(points: ndarray, keys: ndarray, begin: int, block: ndarray) -> int:
    """Lay the points of LANES keys from `begin` on into `block` (3, LANES), and count them. The last may repeat."""
    count = min(LANES, len(keys) - begin)
    for lane in range(LANES):
        for axis in range(3):
            block[axis, lane] = points[keys[begin + min(lane, count - 1)] & NUMBER, axis]
    return count


@helper
def box_of(x: Any, y: Any, z: Any) -> Any:
    """The low and the high corner around LANES places, each as three vectors."""
    zero = splat(0)
    low = splat(-largest(zero - x)), splat(-largest(zero - y)), splat(-largest(zero - z))
    return low, (splat(largest(x)), splat(largest(y)), splat(largest(z)))


@helper
def to_point(planar: ndarray, place: int, x: Any, y: Any, z: Any) -> Any:
    """Squared distances from LANES places to one point of (3, N)."""
    dx, dy, dz = splat(planar[0, place]) - x, splat(planar[1, place]) - y, splat(planar[2, place]) - z
    return dx * dx + dy * dy + dz * dz


@helper
def to_points(planar: ndarray, start: int, x: Any, y: Any, z: Any) -> Any:
    """Squared distances from a place, given as vectors, to the LANES points of (3, N) from `start` on."""
    n = planar.shape[1]
    dx, dy, dz = load(planar, start) - x, load(planar, n + start) - y, load(planar, 2 * n + start) - z
    return dx * dx + dy * dy + dz * dz


@helper
def next_hit(hits: int, start: int) -> tuple[int, int]:
    """`hits` has a bit for each lane. The number of the first that is set, counted from `start`, and the others."""
    return start + trailing_zeros(hits), hits & (hits - 1)


@helper
def _squared_gap(low: Any, high: Any, other_low: Any, other_high: Any) -> Any:
    below = low - other_high
    above = other_low - high
    gap = if_greater(below, above, below, above)
    gap = if_greater(gap, splat(0), gap, splat(0))
    return gap * gap


@helper
def box_to_points(planar: ndarray, start: int, low: Any, high: Any) -> Any:
    n = planar.shape[1]
    x, y, z = load(planar, start), load(planar, n + start), load(planar, 2 * n + start)
    along_x = _squared_gap(x, x, low[0], high[0])
    along_y = _squared_gap(y, y, low[1], high[1])
    return along_x + along_y + _squared_gap(z, z, low[2], high[2])


@helper
def to_boxes(boxes: ndarray, start: int, low: Any, high: Any) -> Any:
    """From one box to LANES boxes."""
    n = boxes.shape[1]
    along_x = _squared_gap(load(boxes, start), load(boxes, 3 * n + start), low[0], high[0])
    along_y = _squared_gap(load(boxes, n + start), load(boxes, 4 * n + start), low[1], high[1])
    return along_x + along_y + _squared_gap(load(boxes, 2 * n + start), load(boxes, 5 * n + start), low[2], high[2])


@helper
def to_box(boxes: ndarray, box: int, x: Any, y: Any, z: Any) -> Any:
    """From LANES places to one box."""
    along_x = _squared_gap(splat(boxes[0, box]), splat(boxes[3, box]), x, x)
    along_y = _squared_gap(splat(boxes[1, box]), splat(boxes[4, box]), y, y)
    return along_x + along_y + _squared_gap(splat(boxes[2, box]), splat(boxes[5, box]), z, z)

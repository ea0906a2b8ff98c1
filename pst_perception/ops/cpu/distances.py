"""Squared distances among points and boxes, LANES at a time.

The distance to a box rounds as that to a point does and is never larger, so skipping boxes changes no result.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from pst_perception.jit import helper
from pst_perception.ops.cpu.curve import NUMBER
from pst_perception.ops.cpu.simd import LANES, if_greater, largest, load, splat


@helper
def next_hit(hits: int, start: int) -> tuple[int, int]:
    """`hits` has a bit for each lane. The number of the first that is set, counted from `start`, and the others."""
    return start + trailing_zeros(hits), hits & (hits - 1)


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

"""Sorting points along a Morton curve. A key has its point's number in the low bits, and its cell in those above."""

import numpy as np
from numpy import ndarray

from pst_perception.jit import kernel
from pst_perception.ops.scan_twin import CURVE_CELLS

CELL_BITS = (CURVE_CELLS - 1).bit_length()  # For each axis
NUMBER_BITS = 32
NUMBER = (1 << NUMBER_BITS) - 1
SPREAD_BITS = np.array([int(f"{cell:b}", 8) for cell in range(CURVE_CELLS)])  # Each bit, with two zeros before it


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

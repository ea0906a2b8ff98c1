"""Points sorted into a shallow tree of boxes, so that a search looks at few of them.

A leaf holds LANES points that are neighbours along a Morton curve, and a branch LANES leaves. One vector
operation measures the distance to all points of a leaf, all leaves of a branch, or LANES branches.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from pst_perception.jit import kernel
from pst_perception.ops.cpu.curve import NUMBER, sorted_keys
from pst_perception.ops.cpu.simd import LANES


class Trees(NamedTuple):
    """One for each of F clouds."""

    keys: ndarray  # (F, N), sorted
    points: ndarray  # (F, 3, places), with infinity past N
    leaves: ndarray  # (F, 6, leaves): low and high corners
    branches: ndarray  # (F, 6, branches)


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

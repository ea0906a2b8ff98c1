"""Parting points into things that stand apart."""

import numpy as np
from scipy.spatial import cKDTree

from pst_perception.jit import helper, kernel
from pst_perception.ops.cpu.cells import Voxels


def cluster(points: np.ndarray, gap: float) -> list[np.ndarray]:
    """The numbers of each thing's points (N, 3). Seen from above, things lie more than about `gap` apart."""
    if not len(points):
        return []
    members, cells, *_ = Voxels.of(points * np.array([1, 1, 0], np.float32), gap / 2)
    firsts = np.arange(len(cells))
    _join(cKDTree(cells).query_pairs(gap, output_type="ndarray"), firsts)
    numbers = firsts[members]
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


@kernel
def _join(pairs: np.ndarray, firsts: np.ndarray) -> None:
    """Union-find: each cell gets the first of those that the `pairs` link it to. SciPy's takes 0.5 ms to start."""
    for pair in range(len(pairs)):
        one, other = _first(firsts, pairs[pair, 0]), _first(firsts, pairs[pair, 1])
        firsts[max(one, other)] = min(one, other)
    for cell in range(len(firsts)):
        firsts[cell] = _first(firsts, cell)


@helper
def _first(firsts: np.ndarray, cell: int) -> int:
    while firsts[cell] != cell:
        firsts[cell] = firsts[firsts[cell]]
        cell = firsts[cell]
    return cell

"""Parting points into things that stand apart."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from pst_perception.ops.cpu.cells import Voxels


def cluster(points: np.ndarray, gap: float) -> list[np.ndarray]:
    """The numbers of each thing's points (N, 3). Seen from above, things lie more than about `gap` apart."""
    if not len(points):
        return []
    members, cells, *_ = Voxels.of(points * np.array([1, 1, 0], np.float32), gap / 2)
    pairs = cKDTree(cells).query_pairs(gap, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), (len(cells),) * 2)
    numbers = connected_components(links, directed=False)[1][members]
    return np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])

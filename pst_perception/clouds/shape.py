"""The fine shape of a scan around its sampled points, which the sample alone no longer shows. z is up.

Cells gather the moments of all points. A place looks at the 2 × 2 (× 2) cells nearest to it.
"""

import numpy as np
from numba import njit

from pst_perception.clouds.voxels import find_cell, new_table

CUBES, COLUMNS = (0.15, 0.45), (0.15, 0.6, 2.0)  # The cells' sides, in metres
LANE = 15.0, 1.5  # How far ahead and aside the ground is taken to be what the sensor drives on


def shape_features(points: np.ndarray, sample: np.ndarray, heading: float) -> np.ndarray:
    """Of `points` (M, 3) about the sensor, at `sample` (N, 3). No feature changes when the scan is turned about z."""
    surfaces = [surface_features(points, sample, side) for side in CUBES]
    columns = [column_features(points, sample, side) for side in COLUMNS]
    return np.column_stack([*surfaces, *columns, np.tanh(over_lane(sample, heading) / 0.2)]).astype(np.float32)


@njit(cache=True, nogil=True)
def _covariances(points: np.ndarray, sample: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts (N,) of the points near each sampled one, and their xx, yy, zz, xy, xz and yz (N, 6)."""
    table, keys = new_table(len(points))
    sums = np.empty((len(points) + 1, 10))
    count = 0
    for i in range(len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        place = find_cell(table, keys, count, x / side, y / side, z / side)
        if table[place] < 0:
            table[place] = count
            sums[count] = 0
            count += 1
        for j, term in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
            sums[table[place], j] += term
    counts = np.empty(len(sample))
    out = np.empty((len(sample), 6))
    total = np.empty(10)
    for i in range(len(sample)):
        total[:] = 0
        x, y, z = sample[i, 0] / side - 0.5, sample[i, 1] / side - 0.5, sample[i, 2] / side - 0.5
        for corner in range(8):
            cell = table[find_cell(table, keys, count, x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2))]
            for j in range(10 if cell >= 0 else 0):
                total[j] += sums[cell, j]
        counts[i] = n = max(total[0], 1.0)
        for j, (a, b) in enumerate(((1, 1), (2, 2), (3, 3), (1, 2), (1, 3), (2, 3))):
            out[i, j] = (total[4 + j] - total[a] * total[b] / n) / n
    return counts, out


def surface_features(points: np.ndarray, sample: np.ndarray, side: float) -> np.ndarray:
    """How many points, how thick and how wide they lie, how tall, and how level their plane is."""
    counts, covariances = _covariances(points, sample, side)
    xx, yy, zz, xy, xz, yz = covariances.T / side**2 + np.array([1e-4] * 3 + [0] * 3)[:, None]
    minors = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    determinant = xx * minors[0] - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    # These ratios come near the least and the middle eigenvalue, and the square of the normal's z.
    pairs = np.maximum(sum(minors), 1e-12)
    spreads = np.maximum([determinant / pairs, pairs / (xx + yy + zz), zz], 1e-6)
    return np.column_stack([np.log(counts) / 3, *(np.log(spreads) / 3 + 1.5), minors[2] / pairs])


def column_features(points: np.ndarray, sample: np.ndarray, side: float) -> np.ndarray:
    return np.log(_column(points, sample, side) + 0.03) / 2


@njit(cache=True, nogil=True)
def _column(points: np.ndarray, sample: np.ndarray, side: float) -> np.ndarray:
    """How far the points around each sampled one reach below and above it, (N, 2)."""
    table, keys = new_table(len(points))
    ends = np.empty((len(points) + 1, 2), np.float32)
    count = 0
    for i in range(len(points)):
        place = find_cell(table, keys, count, points[i, 0] / side, points[i, 1] / side, 0.0)
        z = points[i, 2]
        if table[place] < 0:
            table[place] = count
            ends[count] = z
            count += 1
        cell = table[place]
        ends[cell, 0], ends[cell, 1] = min(ends[cell, 0], z), max(ends[cell, 1], z)
    out = np.zeros((len(sample), 2), np.float32)
    for i in range(len(sample)):
        x, y, z = sample[i, 0] / side - 0.5, sample[i, 1] / side - 0.5, sample[i, 2]
        for corner in range(4):
            cell = table[find_cell(table, keys, count, x + (corner & 1), y + (corner >> 1), 0.0)]
            if cell >= 0:
                out[i, 0], out[i, 1] = max(out[i, 0], z - ends[cell, 0]), max(out[i, 1], ends[cell, 1] - z)
    return out


def over_lane(sample: np.ndarray, heading: float) -> np.ndarray:
    """Heights over the plane of the ground before and behind the sensor. Kerbs show in them."""
    x, y, z = sample.T.astype(float)
    ahead = x * np.cos(heading) + y * np.sin(heading)
    aside = y * np.cos(heading) - x * np.sin(heading)
    terms = np.stack([np.ones_like(x), ahead, aside], 1)
    lane = (abs(ahead) < LANE[0]) & (abs(aside) < LANE[1])
    heights = z - np.quantile(z[lane] if lane.sum() >= 20 else z, 0.2)
    for thickness in (0.4, 0.15, 0.06):
        near = lane & (abs(heights) < thickness)
        heights = heights - terms @ np.linalg.solve(
            terms[near].T @ terms[near] + np.eye(3), heights[near] @ terms[near]
        )
    return heights

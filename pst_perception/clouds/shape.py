"""The fine shape of a scan around its sampled points, which the sample alone no longer shows. z is up.

Cells gather the moments of all points. A place looks at the 2 × 2 (× 2) cells nearest to it.
"""

import numpy as np

from pst_perception.clouds.voxels import Cells, packed
from pst_perception.jit import kernel

CUBES, COLUMNS = (0.15, 0.45), (0.15, 0.6, 2.0)  # The cells' sides, in metres
LANE = 15.0, 1.5  # How far ahead and aside the ground is taken to be what the sensor drives on


def shape_features(points: np.ndarray, sample: np.ndarray, heading: float) -> np.ndarray:
    """Of `points` (M, 3) about the sensor, at `sample` (N, 3). No feature changes when the scan is turned about z."""
    surfaces = [surface_features(points, sample, side) for side in CUBES]
    columns = [column_features(points, sample, side) for side in COLUMNS]
    return np.column_stack([*surfaces, *columns, np.tanh(over_lane(sample, heading) / 0.2)]).astype(np.float32)


def _covariances(points: np.ndarray, sample: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts (N,) of the points near each sampled one, and their xx, yy, zz, xy, xz and yz (N, 6)."""
    scales = (1 / side,) * 3
    cells = Cells.of(points, scales)
    totals = np.zeros((len(sample), 10))
    _sum_moments(packed(points), cells.members, cells.around(sample, scales), np.zeros((cells.size, 10)), totals)
    return totals[:, 0], totals[:, 4:]


@kernel
def _sum_moments(
    points: np.ndarray, members: np.ndarray, around: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    """A row holds the count, the three sums, and the six of products. In `totals`, those become covariances."""
    for i in range(len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        terms = 1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z
        for j in range(10):
            sums[members[i], j] += terms[j]
    for i in range(len(around)):
        for corner in range(8):
            if around[i, corner] >= 0:
                for j in range(10):
                    totals[i, j] += sums[around[i, corner], j]
        totals[i, 0] = n = max(totals[i, 0], 1.0)
        x, y, z = totals[i, 1], totals[i, 2], totals[i, 3]
        products = x * x, y * y, z * z, x * y, x * z, y * z
        for j in range(6):
            totals[i, 4 + j] = (totals[i, 4 + j] - products[j] / n) / n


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
    """How far the points around each sampled one reach below and above it, (N, 2)."""
    scales = 1 / side, 1 / side, 0.0
    cells = Cells.of(points, scales)
    lowest, highest = (np.full(cells.size, end, np.float32) for end in (np.inf, -np.inf))
    reaches = np.zeros((len(sample), 2), np.float32)
    _reach(packed(points), cells.members, packed(sample), cells.around(sample, scales), lowest, highest, reaches)
    return np.log(reaches + 0.03) / 2


@kernel
def _reach(
    points: np.ndarray,
    members: np.ndarray,
    sample: np.ndarray,
    around: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    reaches: np.ndarray,
) -> None:
    for i in range(len(points)):
        lowest[members[i]] = min(lowest[members[i]], points[i, 2])
        highest[members[i]] = max(highest[members[i]], points[i, 2])
    for i in range(len(sample)):
        for corner in range(4):
            cell = around[i, corner]
            if cell >= 0:
                reaches[i, 0] = max(reaches[i, 0], sample[i, 2] - lowest[cell])
                reaches[i, 1] = max(reaches[i, 1], highest[cell] - sample[i, 2])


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

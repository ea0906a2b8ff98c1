"""The ground of a levelled scan, on a polar grid: its height, its steps and its roughness, outward from the sensor."""

from functools import cache

import numpy as np

from pst_perception.jit import kernel

SECTORS, RINGS = 180, 128
RINGS_AN_E_FOLD, RING_OFFSET_M = 24, 2.0  # Of range. At 10 m, a ring is 0.5 m wide.
RANGES_M = RING_OFFSET_M * np.expm1((np.arange(RINGS) + 0.5) / RINGS_AN_E_FOLD)
MAX_STEP_M, MAX_SLOPE, MAX_SLOPE_RUN_M = 0.2, 0.06, 8.0  # Of ground, from one cell to the next
MAX_DROP_M = 0.5  # More than it may rise. What lies deeper is a reflection.
GENTLE_SLOPE = 0.015  # A road's camber, which is no step
GROUND_M = 0.15  # What is lower than this over the ground is a part of it.
USUAL_ROUGHNESS_M = 0.008
LANE_M = 20.0, 1.5  # How far ahead and aside the way that the sensor stands on is sought
OBSTACLE_COST, UNSEEN_COST, UNSEEN_CELLS = 2.0, 1.0, 20  # For that. A step of 5 cm costs 1.
# A profile's columns. The last three sum up the way from the sensor to the cell.
GROUND, COST, ROUGHNESS, HIGHEST_STEP, MEAN_COST, OBSTACLES = range(6)


def polar_cells(points: np.ndarray) -> np.ndarray:
    x, y, _ = points.T
    sectors = ((np.arctan2(y, x) + np.pi) * (SECTORS / (2 * np.pi))).astype(np.int32).clip(max=SECTORS - 1)
    rings = (RINGS_AN_E_FOLD * np.log1p(np.sqrt(x * x + y * y) / RING_OFFSET_M)).astype(np.int32).clip(max=RINGS - 1)
    return sectors * RINGS + rings


def ground_profile(cells: np.ndarray, heights: np.ndarray, counts: np.ndarray, scatters: np.ndarray) -> np.ndarray:
    """(cells, 6), with NaN as the cost of an empty cell. `scatters` are the voxels' sums of squares in z.

    The ground is followed outward in each sector. A kerb is a step in it, and what it can't climb is an obstacle.
    """
    summary = np.array([np.inf, -np.inf, USUAL_ROUGHNESS_M**2, 1], np.float32)[:, None].repeat(SECTORS * RINGS, 1)
    profile = np.empty((SECTORS * RINGS, 6), np.float32)
    _summarise(cells, heights, counts, scatters, *summary)
    _follow(*summary, profile)
    return profile


@kernel
def _summarise(
    cells: np.ndarray,
    heights: np.ndarray,
    counts: np.ndarray,
    scatters: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    squares: np.ndarray,
    freedoms: np.ndarray,
) -> None:
    for i, cell in enumerate(cells):
        lowest[cell] = min(lowest[cell], heights[i])
        highest[cell] = max(highest[cell], heights[i] if heights[i] < 2 else -np.inf)
    for i, cell in enumerate(cells):
        if heights[i] < lowest[cell] + GROUND_M:
            squares[cell] += scatters[i]
            freedoms[cell] += counts[i] - 1


@kernel
def _follow(
    lowest: np.ndarray, highest: np.ndarray, squares: np.ndarray, freedoms: np.ndarray, profile: np.ndarray
) -> None:
    for sector in range(SECTORS):
        ground = last_range = highest_step = costs = obstacles = seen = 0.0
        for ring in range(RINGS):
            cell = sector * RINGS + ring
            rise = lowest[cell] - ground
            run = RANGES_M[ring] - last_range
            limit = MAX_STEP_M + MAX_SLOPE * min(run, MAX_SLOPE_RUN_M)
            roughness = np.sqrt(np.float64(squares[cell]) / freedoms[cell])
            cost = np.nan
            if -limit - MAX_DROP_M < rise < limit:
                step = max(abs(rise) - GENTLE_SLOPE * run, highest[cell] - lowest[cell], 0.0)
                cost = min(step / 0.05 + roughness / 0.02, OBSTACLE_COST)
                highest_step = max(highest_step, abs(rise) - GENTLE_SLOPE * run if seen else 0.0)
                costs += cost
                seen += 1
                ground = lowest[cell]
                last_range = RANGES_M[ring]
            elif rise < np.inf:
                cost = OBSTACLE_COST
                obstacles += 1
            for column, value in enumerate((ground, cost, roughness, highest_step, costs / max(seen, 1), obstacles)):
                profile[cell, column] = value


def smoothest_way(profile: np.ndarray) -> float:
    """The angle of the straight lane through the sensor that has the evenest ground. In a street, that is the road."""
    lane = _lane()
    costs = profile[:, COST].reshape(SECTORS, RINGS)[:, : lane.shape[1]]
    spectra = np.fft.rfft([np.nan_to_num(costs), np.isfinite(costs)], axis=1) * lane
    totals, counts = np.fft.irfft(spectra.sum(2), SECTORS)
    best = np.argmin((totals + UNSEEN_COST * UNSEEN_CELLS) / (counts + UNSEEN_CELLS))
    return float((best + 0.5) * 2 * np.pi / SECTORS - np.pi)


@cache
def _lane() -> np.ndarray:
    """The spectrum, round each ring, of the cells' weights in the lane along the first sector."""
    ranges = RANGES_M[np.less(RANGES_M, LANE_M[0])]
    aside = np.abs(np.sin(np.arange(SECTORS) * 2 * np.pi / SECTORS))[:, None] * ranges
    return np.fft.rfft((aside < LANE_M[1]) * ranges / ranges.mean(), axis=0)

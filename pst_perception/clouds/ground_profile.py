"""The ground of a levelled scan, on a polar grid: its height, its steps and its roughness, outward from the sensor."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from pst_perception import ops
from pst_perception.ops.tensors import planar

SECTORS, RINGS = 180, 128
RINGS_AN_E_FOLD, RING_OFFSET_M = 24, 2.0  # Of range. At 10 m, a ring is 0.5 m wide.
MAX_STEP_M, MAX_SLOPE, MAX_SLOPE_RUN_M = 0.2, 0.06, 8.0  # Of ground, from one cell to the next
MAX_DROP_M = 0.5  # More than it may rise. What lies deeper is a reflection.
GENTLE_SLOPE = 0.015  # A road's camber, which is no step
GROUND_M = 0.15  # What is lower than this over the ground is a part of it.
OVERHANG_M = 2.0  # What is higher makes no step.
USUAL_ROUGHNESS_M = 0.008
LANE_M = 20.0, 1.5  # How far ahead and aside the way that the sensor stands on is sought
OBSTACLE_COST, UNSEEN_COST, UNSEEN_CELLS = 2.0, 1.0, 20  # For that. A step of 5 cm costs 1.


class Ground(NamedTuple):
    """It is followed outward in each sector. All but `cells` are (SECTORS, RINGS)."""

    cells: Tensor  # (V,): each voxel's
    lowest: Tensor  # Of a cell's voxels; infinite without any
    last: Tensor  # The ring in which ground was last seen, up to this one, or -1
    heights: Tensor  # Of that ground

    @classmethod
    def under(cls, centres: Tensor) -> "Ground":
        x, y, z = planar(centres)
        sectors = ((y.atan2(x) + math.pi) * (SECTORS / (2 * math.pi))).clamp(max=SECTORS - 1).long()
        rings = (RINGS_AN_E_FOLD * ((x * x + y * y).sqrt() / RING_OFFSET_M).log1p()).clamp(max=RINGS - 1).long()
        cells = sectors * RINGS + rings
        lowest = _in_cells(cells, z, "amin", torch.inf)
        last = ops.follow_ground(lowest, _rises(z.device), MAX_DROP_M).long()
        return cls(cells, lowest, last, pad(lowest, (1, 0)).gather(1, last + 1))

    def at(self, grid: Tensor) -> Tensor:
        """Each voxel's value."""
        return grid.flatten().index_select(0, self.cells)


class Profile(NamedTuple):
    """Each is (SECTORS, RINGS). A kerb is a step in the ground, and what that can't climb is an obstacle."""

    roughness: Tensor
    cost: Tensor  # NaN for an empty cell
    # These sum up the way from the sensor to the cell:
    highest_step: Tensor
    mean_cost: Tensor
    obstacles: Tensor

    @classmethod
    def of(cls, ground: Ground, z: Tensor, counts: Tensor, scatters: Tensor) -> "Profile":
        """From the voxels' heights, their numbers of points, and those points' sums of squares in z."""
        cells, lowest, last, heights = ground
        highest = _in_cells(cells, z.masked_fill(z >= OVERHANG_M, -torch.inf), "amax", -torch.inf)
        is_low = z < ground.at(lowest) + GROUND_M
        squares = _in_cells(cells, scatters * is_low, "sum", USUAL_ROUGHNESS_M**2)
        roughness = (squares / _in_cells(cells, (counts - 1) * is_low, "sum", 1)).sqrt()

        before = pad(last, (1, -1), value=-1)
        is_ground = last != before
        is_obstacle = ~is_ground & (lowest < torch.inf)
        steps = (heights - pad(heights, (1, -1))).abs() - GENTLE_SLOPE * _runs(z.device).gather(0, before + 1)
        unevenness = steps.maximum(highest - heights).clamp(min=0)
        costs = (unevenness / 0.05 + roughness / 0.02).clamp(max=OBSTACLE_COST) * is_ground
        return cls(
            roughness,
            costs.masked_fill(~is_ground, torch.nan).masked_fill(is_obstacle, OBSTACLE_COST),
            (steps * (is_ground & (before >= 0))).cummax(1).values.clamp(min=0),
            costs.cumsum(1) / is_ground.cumsum(1, dtype=z.dtype).clamp(min=1),
            is_obstacle.cumsum(1, dtype=z.dtype),
        )

    def smoothest_way(self) -> Tensor:
        """The angle of the straight lane through the sensor with the evenest ground. In a street, it is the road."""
        lanes = _lanes(self.cost.device)
        costs = self.cost[:, : len(lanes)]
        both = torch.stack([costs.nan_to_num(), costs.isfinite()])
        sums = both.double() @ lanes  # Of each sector's cells, for each angle from a lane
        totals, counts = sums.gather(2, _turns(costs.device).expand(2, -1, -1)).sum(1)
        best = ((totals + UNSEEN_COST * UNSEEN_CELLS) / (counts + UNSEEN_CELLS))[: SECTORS // 2].argmin()
        return (best + 0.5) * (2 * math.pi / SECTORS) - math.pi


def _in_cells(cells: Tensor, values: Tensor, reduce: str, start: float) -> Tensor:
    return values.new_full((SECTORS * RINGS,), start).scatter_reduce_(0, cells, values, reduce).view(SECTORS, RINGS)


def _ranges() -> Tensor:
    return RING_OFFSET_M * ((torch.arange(RINGS, dtype=torch.float64) + 0.5) / RINGS_AN_E_FOLD).expm1()


@cache
def _runs(device: torch.device) -> Tensor:
    """From the sensor, and from each ring, to each ring: (1 + RINGS, RINGS)."""
    return (_ranges() - pad(_ranges(), (1, 0))[:, None]).to(device, torch.float32)


@cache
def _rises(device: torch.device) -> Tensor:
    return MAX_STEP_M + MAX_SLOPE * _runs(device).clamp(max=MAX_SLOPE_RUN_M)


@cache
def _lanes(device: torch.device) -> Tensor:
    """The weight of each of the nearer rings' cells in the lane along the first sector: (rings, SECTORS)."""
    ranges = _ranges()[_ranges() < LANE_M[0], None]
    aside = (torch.arange(SECTORS, dtype=torch.float64) * 2 * math.pi / SECTORS).sin().abs() * ranges
    return ((aside < LANE_M[1]) * ranges / ranges.mean()).to(device)


@cache
def _turns(device: torch.device) -> Tensor:
    """From each sector to each lane, in sectors."""
    sectors = torch.arange(SECTORS, device=device)
    return (sectors - sectors[:, None]) % SECTORS

"""The fine shape of a scan around its sampled points, which the sample alone no longer shows. z is up.

Features are (C, N), on the scan's device. None changes when the scan is turned about z.
"""

import torch
from torch import Tensor

from pst_perception.ops import scans
from pst_perception.ops.tensors import planar

CUBES, COLUMNS = (0.15, 0.45), (0.15, 0.6, 2.0)  # The cells' sides, in metres
LANE = 15.0, 1.5  # How far ahead and aside the ground is taken to be what the sensor drives on
MIN_LANE_POINTS = 20


def shape_features(points: Tensor, sample: Tensor, heading: float) -> Tensor:
    """Of `points` (M, 3) about the sensor, at `sample` (N, 3)."""
    surfaces = [surface_features(points, sample, side) for side in CUBES]
    columns = [column_features(points, sample, side) for side in COLUMNS]
    return torch.cat([*surfaces, *columns, over_lane(sample, sample.new_full((), heading))[None]])


def surface_features(points: Tensor, sample: Tensor, side: float) -> Tensor:
    """How many points, how thick and how wide they lie, how tall, and how level their plane is."""
    moments = scans.covariances(points, sample, side)
    xx, yy, zz = moments[1:4] / side**2 + 1e-4
    xy, xz, yz = moments[4:] / side**2
    minors = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    determinant = xx * minors[0] - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    # These ratios come near the least and the middle eigenvalue, and the square of the normal's z.
    pairs = (minors[0] + minors[1] + minors[2]).clamp(min=1e-12)
    spreads = torch.stack([determinant / pairs, pairs / (xx + yy + zz), zz]).float().clamp(min=1e-6)
    return torch.cat([moments[:1].float().log() / 3, spreads.log() / 3 + 1.5, (minors[2] / pairs).float()[None]])


def column_features(points: Tensor, sample: Tensor, side: float) -> Tensor:
    return (scans.column_reaches(points, sample, side) + 0.03).log() / 2


def over_lane(sample: Tensor, heading: Tensor) -> Tensor:
    """Heights (N,) over the plane of the ground before and behind the sensor, from -1 to 1. Kerbs show in them."""
    x, y, z = planar(sample).double()
    ahead = x * heading.cos() + y * heading.sin()
    aside = y * heading.cos() - x * heading.sin()
    terms = torch.stack([torch.ones_like(x), ahead, aside])
    lane = (ahead.abs() < LANE[0]) & (aside.abs() < LANE[1])
    heights = z - scans.quantile(z, lane | (lane.sum() < MIN_LANE_POINTS), 0.2)
    damping = torch.eye(3, dtype=z.dtype, device=z.device)
    for thickness in (0.4, 0.15, 0.06):
        near = terms * (lane & (heights.abs() < thickness))
        heights = heights - _solve(near @ terms.T + damping, near @ heights) @ terms
    return (heights.float() / 0.2).tanh()


def _solve(matrix: Tensor, values: Tensor) -> Tensor:
    """Of a symmetric (3, 3), by Cramer's rule. On a GPU, torch's solver would load a large library for it."""
    cofactors = torch.linalg.cross(matrix.roll(-1, 0), matrix.roll(-2, 0))
    return cofactors @ values / (matrix[0] @ cofactors[0])

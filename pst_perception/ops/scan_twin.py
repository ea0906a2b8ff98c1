"""The operators on whole scans in plain torch. A cell's points are found among the sorted keys of all."""

import numpy as np
import torch
from torch import Tensor

CURVE_CELLS = 1024  # Of a Morton curve, along each axis
MILLIMETRES = 250  # No sensor sees most of its points this many metres away.


def crop(planar: Tensor, scale: float, origin: tuple, limits: tuple) -> tuple[Tensor, Tensor, bool]:
    x0, y0, z0, x1, y1, z1, near, reach = limits
    scaled = planar.double() * scale
    x, y, z = (values - start for values, start in zip(scaled, origin, strict=True))
    squared = x * x + y * y + z * z
    real = scaled.any(0) & (squared > 0) & (squared < torch.inf)
    inside = (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1) & (z >= z0) & (z <= z1)
    kept = (real & inside & (squared >= near) & (squared <= reach)).nonzero()[:, 0]
    too_far = 2 * (real & (squared > MILLIMETRES**2)).sum() > real.sum()
    return torch.stack([x, y, z], 1).float()[kept], kept, bool(too_far)


def moved(points: Tensor, motion: np.ndarray) -> Tensor:
    x, y, z = points.T
    return torch.stack([a * x + b * y + c * z + d for a, b, c, d in motion[:3].tolist()], 1)


def voxelize(points: Tensor, size: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    keys, members = _keys(points.double() * (1 / size)).unique(return_inverse=True)
    numbers = torch.arange(len(points), device=points.device)
    firsts = torch.empty_like(keys).scatter_reduce_(0, members, numbers, "amin", include_self=False)
    members = firsts.argsort().argsort()[members]
    terms = _moments(points)
    counts, x, y, z, zz = terms.new_zeros(len(terms), len(keys)).index_add_(1, members, terms)[[0, 1, 2, 3, 6]]
    centres = torch.stack([x, y, z], 1) / counts[:, None]
    return members, centres.float(), counts.float(), (zz - z * z / counts).clamp(min=0).float()


def covariances(points: Tensor, places: Tensor, side: float) -> Tensor:
    keys, order = _keys(points.double() * (1 / side)).sort()
    running = torch.nn.functional.pad(_moments(points[order]).cumsum(1), (1, 0))
    corners = _corner_keys(places.double() * (1 / side))
    starts, ends = (torch.searchsorted(keys, corners, right=right) for right in (False, True))
    totals = (running[:, ends] - running[:, starts]).sum(2)
    counts = totals[:1].clamp(min=1)
    means = totals[1:4] / counts
    return torch.cat([counts, totals[4:] / counts - _products(*means)])


def column_reaches(points: Tensor, places: Tensor, side: float) -> Tensor:
    own = _keys(points[:, :2].double() * (1 / side))
    keys = own.sort().values
    cells = torch.searchsorted(keys, own)
    corners = _corner_keys(places[:, :2].double() * (1 / side))
    around = torch.searchsorted(keys, corners).clamp(max=len(keys) - 1)
    reaches = []
    for sign in (-1, 1):
        heights = sign * points[:, 2]
        ends = torch.full_like(heights, -torch.inf).scatter_reduce_(0, cells, heights, "amax")
        farthest = ends[around].masked_fill(keys[around] != corners, -torch.inf).amax(1)
        reaches.append((farthest - sign * places[:, 2]).clamp(min=0))
    return torch.stack(reaches)


def curve_order(points: Tensor, cell: float) -> Tensor:
    cells = ((points + CURVE_CELLS / 2 * cell) * (1 / cell)).clamp(0, CURVE_CELLS - 1).long()
    for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & mask
    x, y, z = cells.T
    return (x | y << 1 | z << 2).argsort(stable=True)


def quantile(values: Tensor, counted: Tensor, share: float) -> Tensor:
    return values.masked_fill(~counted, torch.nan).nanquantile(share)


def _keys(cells: Tensor) -> Tensor:
    """Of coordinates (..., 2 or 3), in cells."""
    shifts = 21 * torch.arange(cells.shape[-1], device=cells.device)
    return ((cells.floor().long() & 0x1FFFFF) << shifts).sum(-1)


def _corner_keys(cells: Tensor) -> Tensor:
    """From (M, D) to the keys of the 2^D nearest cells of each."""
    axes = torch.arange(cells.shape[1], device=cells.device)
    corners = torch.arange(1 << cells.shape[1], device=cells.device)[:, None] >> axes & 1
    return _keys(cells[:, None] - 0.5 + corners)


def _moments(points: Tensor) -> Tensor:
    """1, x, y, z, and their products: (10, N), in float64."""
    x, y, z = points.T.double()
    return torch.cat([torch.stack([torch.ones_like(x), x, y, z]), _products(x, y, z)])


def _products(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return torch.stack([x * x, y * y, z * z, x * y, x * z, y * z])

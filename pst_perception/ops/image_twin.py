"""The operators on range images in plain torch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.ops.scan_twin import moved
from pst_perception.ops.tensors import planar

# A point is a stray if few of those in its column of directions lie at about its range.
COLUMN, RANGE_BIN, RANGE_BINS, MIN_SHARE = 0.045, 0.05, 96, 0.09  # Radians, and a share of the range
NEAREST_M = 0.2  # Of the first bin
# A point is on a pixel's surface if it is this near to it, plus this share of its range.
SAME_SURFACE_M = 0.06
SAME_SURFACE_SHARE = 0.03
# A pixel's key is the bits of a range, which sort as it does, and then the number of its point.
NO_POINT = np.iinfo(np.int64).max
EMPTY = 0xFFFFFFFF  # The range 0 and the point -1
OWN_PIXEL = 4  # Among the nine around it


class View(NamedTuple):
    """In radians. Rows run down and columns right."""

    top: float
    left: float
    step: float


def range_bins(polar: Tensor) -> Tensor:
    return (polar[2] / NEAREST_M).log_().div_(RANGE_BIN).clamp_(1, RANGE_BINS - 2).byte()


def column_grid(low: np.ndarray, high: np.ndarray) -> tuple[int, int]:
    height, width = ((high - low) / COLUMN).astype(int).tolist()
    return height + 1, width + 1


def around(rows: Tensor, columns: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The numbers (9, P) of those pixels and their neighbours, row by row. At a border, some repeat."""
    steps = torch.arange(-1, 2, device=rows.device)[:, None]
    near_rows = (rows + steps).clamp_(0, shape[0] - 1)
    near_columns = (columns + steps).clamp_(0, shape[1] - 1)
    return (near_rows[:, None] * shape[1] + near_columns).flatten(0, 1)


def unpacked(keys: Tensor) -> tuple[Tensor, Tensor]:
    return (keys >> 32).int().view(torch.float32), keys.int()


def planar_rotated(points: Tensor, rotation: np.ndarray) -> Tensor:
    return planar(moved(points, np.pad(rotation, (0, 1))))


def solid_points(polar: Tensor, low: np.ndarray, high: np.ndarray) -> tuple[Tensor, int]:
    height, width = column_grid(low, high)
    in_view = torch.ones_like(polar[0], dtype=torch.bool)
    columns = torch.zeros_like(polar[0], dtype=torch.long)
    for angles, least, most, size in zip(polar, low.tolist(), high.tolist(), (height, width), strict=False):
        in_view &= (angles >= least) & (angles <= most)
        columns = columns * size + ((angles - least).double() * (1 / COLUMN)).long().clamp(0, size - 1)
    cells = columns * RANGE_BINS + range_bins(polar)
    counts = cells.new_zeros(height * width * RANGE_BINS).scatter_add_(0, cells, in_view.long())
    totals = counts.view(-1, RANGE_BINS).sum(1)
    near = counts[cells - 1] + counts[cells] + counts[cells + 1]
    return in_view & (near >= MIN_SHARE * totals[columns].double()), int(totals.count_nonzero())


def z_buffer(polar: Tensor, solid: Tensor, view: View, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    height, width = shape
    rows, columns = _pixels(polar, view)
    keys = polar[2].view(torch.int32).long() << 32 | torch.arange(len(solid), device=solid.device)
    nearest = keys.new_full((height * width,), NO_POINT)
    nearest.scatter_reduce_(0, (rows * width + columns) * solid, keys.masked_fill(~solid, NO_POINT), "amin")

    pixels = torch.arange(height * width, device=solid.device)
    beside = nearest.masked_fill(nearest == NO_POINT, EMPTY)[around(pixels // width, pixels % width, shape)]
    farthest, which = (beside >> 32).max(0)
    filling = beside.gather(0, which[None])[0].masked_fill(farthest == 0, EMPTY)
    return unpacked(torch.where(nearest == NO_POINT, filling, nearest).view(shape))


def label_points(polar: Tensor, ranges: Tensor, labels: Tensor, view: View) -> Tensor:
    height, width = ranges.shape
    rows, columns = _pixels(polar, view)
    in_view = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    pixels = around(rows, columns, ranges.shape)
    gaps = (ranges.take(pixels) - polar[2]).abs()
    limit = SAME_SURFACE_M + SAME_SURFACE_SHARE * polar[2].double()
    least, which = gaps.min(0)
    which = which.masked_fill(gaps[OWN_PIXEL] < limit / 2, OWN_PIXEL)
    return labels.take(pixels.gather(0, which[None])[0]).masked_fill(~in_view | (least >= limit), -1)


def _pixels(polar: Tensor, view: View) -> tuple[Tensor, Tensor]:
    elevations, azimuths = polar[:2].double()
    return ((view.top - elevations) * (1 / view.step)).long(), ((view.left - azimuths) * (1 / view.step)).long()

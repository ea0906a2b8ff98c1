"""The operators on range images in Numba."""

import numpy as np
import torch
from torch import Tensor

from pst_perception.jit import kernel
from pst_perception.ops.image_twin import (
    COLUMN,
    EMPTY,
    MIN_SHARE,
    NO_POINT,
    RANGE_BINS,
    SAME_SURFACE_M,
    SAME_SURFACE_SHARE,
    View,
    column_grid,
    range_bins,
    unpacked,
)


def planar_rotated(points: Tensor, rotation: np.ndarray) -> Tensor:
    return torch.from_numpy(rotation @ points.numpy().T)


def solid_points(polar: Tensor, low: np.ndarray, high: np.ndarray) -> tuple[Tensor, int]:
    height, width = column_grid(low, high)
    bins = range_bins(polar).numpy()
    counts = np.zeros((height * width, RANGE_BINS), np.int32)
    totals = np.zeros(height * width, np.int32)
    columns = np.empty(len(bins), np.int32)
    solid = np.zeros(len(bins), bool)
    _count_in_columns(polar.numpy(), bins, low, high, (height, width), counts, totals, columns, solid)
    return torch.from_numpy(solid), int(np.count_nonzero(totals))


def z_buffer(polar: Tensor, solid: Tensor, view: View, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    nearest = np.full(shape, NO_POINT)
    _z_buffer(polar.numpy(), polar[2].numpy().view(np.int32), solid.numpy(), tuple(view), nearest)
    filled = np.empty_like(nearest)
    _fill_holes(nearest, filled)
    return unpacked(torch.from_numpy(filled))


def label_points(polar: Tensor, ranges: Tensor, labels: Tensor, view: View) -> Tensor:
    result = np.full(polar.shape[1], -1, np.int32)
    _label_points(polar.numpy(), ranges.numpy(), labels.numpy(), _widened(labels.numpy() >= 0), tuple(view), result)
    return torch.from_numpy(result)


@kernel
def _count_in_columns(
    polar: np.ndarray,
    bins: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    shape: tuple[int, int],
    counts: np.ndarray,
    totals: np.ndarray,
    columns: np.ndarray,
    solid: np.ndarray,
) -> None:
    height, width = shape
    for i in range(len(bins)):
        columns[i] = -1
        if low[0] <= polar[0, i] <= high[0] and low[1] <= polar[1, i] <= high[1]:
            row = min(int((polar[0, i] - low[0]) * (1 / COLUMN)), height - 1)
            columns[i] = row * width + min(int((polar[1, i] - low[1]) * (1 / COLUMN)), width - 1)
            counts[columns[i], bins[i]] += 1
            totals[columns[i]] += 1
    for i, column in enumerate(columns):
        if column >= 0:
            near = counts[column, bins[i] - 1] + counts[column, bins[i]] + counts[column, bins[i] + 1]
            solid[i] = near >= MIN_SHARE * totals[column]


@kernel
def _z_buffer(polar: np.ndarray, bits: np.ndarray, solid: np.ndarray, view: tuple, nearest: np.ndarray) -> None:
    top, left, step = view
    scale = 1 / step
    for i in range(len(solid)):
        if solid[i]:
            row, column = int((top - polar[0, i]) * scale), int((left - polar[1, i]) * scale)
            nearest[row, column] = min(nearest[row, column], np.int64(bits[i]) << 32 | i)


@kernel
def _fill_holes(nearest: np.ndarray, filled: np.ndarray) -> None:
    height, width = nearest.shape
    for row in range(height):
        for column in range(width):
            key = nearest[row, column]
            if key == NO_POINT:
                key = EMPTY
                for v in range(max(row - 1, 0), min(row + 2, height)):
                    for u in range(max(column - 1, 0), min(column + 2, width)):
                        if nearest[v, u] != NO_POINT and nearest[v, u] >> 32 > key >> 32:
                            key = nearest[v, u]
            filled[row, column] = key


@kernel
def _label_points(
    polar: np.ndarray, ranges: np.ndarray, labels: np.ndarray, beside_label: np.ndarray, view: tuple, result: np.ndarray
) -> None:
    height, width = ranges.shape
    top, left, step = view
    scale = 1 / step
    for i in range(len(result)):
        row, column = int((top - polar[0, i]) * scale), int((left - polar[1, i]) * scale)
        if not (0 <= row < height and 0 <= column < width and beside_label[row, column]):
            continue
        best = SAME_SURFACE_M + SAME_SURFACE_SHARE * polar[2, i]
        if abs(ranges[row, column] - polar[2, i]) < best / 2:
            result[i] = labels[row, column]
            continue
        for v in range(max(row - 1, 0), min(row + 2, height)):
            for u in range(max(column - 1, 0), min(column + 2, width)):
                if abs(ranges[v, u] - polar[2, i]) < best:
                    best = abs(ranges[v, u] - polar[2, i])
                    result[i] = labels[v, u]


def _widened(mask: np.ndarray) -> np.ndarray:
    """By a pixel to all sides."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]

"""Bringing points to a network's axes, size and features. Streams and training share this."""

import numpy as np
import torch
from torch import Tensor

# Optical axes (x right, y down, z forward) to body axes (x forward, y left, z up).
OPTICAL_TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], np.float32)


def sample_order(size: int, count: int, seed: int) -> np.ndarray:
    """`count` of `size` numbers, shuffled. Too few are each used about equally often."""
    return np.resize(np.random.default_rng(seed).choice(size, min(count, size), replace=False), count)


def sample_points(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    return points.take(sample_order(len(points), count, seed), 0)


def host_sample(points: Tensor, most: int) -> np.ndarray:
    """Evenly spaced rows, for what a few points decide as well as all."""
    return points[:: len(points) // most + 1].numpy(force=True)


def turn(points: Tensor, angle: Tensor, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """Points (..., 3) turned by `angle` (...), from the first of `axes` toward the second."""
    parts = list(points.unbind(-1))
    (a, b) = axes
    parts[a], parts[b] = (
        angle.cos() * parts[a] - angle.sin() * parts[b],
        angle.sin() * parts[a] + angle.cos() * parts[b],
    )
    return torch.stack(parts, -1)


def ground_level(points: Tensor) -> Tensor:
    """Of shuffled scans (..., N, 3): the height (..., 1) that a fifth of the points lie under."""
    heights = points[..., :1024, 2].sort().values
    return heights[..., heights.shape[-1] // 5, None]


def place_features(points: Tensor) -> Tensor:
    """Of shuffled scans about the sensor, with x ahead and z up: height, range, and distance ahead and aside."""
    flat = points[..., :2].abs()
    heights = points[..., 2] - ground_level(points)
    distances = torch.cat([flat.norm(dim=-1, keepdim=True), flat], -1)
    return torch.cat([(heights.sign() * heights.abs().log1p())[..., None], (distances / 3).log1p()], -1)
